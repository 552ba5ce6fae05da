//! `arenite bench`

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use super::numbers::non_negative;
use super::shared::{MAX_STEPS, Plan, SessionArgs, check_outputs};
use super::{Outcome, Result, print_json, terminal};
use crate::{Profile, Timing};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    session: SessionArgs,
    /// How long to repeat the first call
    #[arg(long, default_value_t = 2.0, value_parser = non_negative)]
    seconds: f64,
    /// Print one JSON object, with median_ms and min_ms
    #[arg(long)]
    json: bool,
    /// Then spend as long again, to give the time of each operator and each PyTorch node
    #[arg(long)]
    profile: bool,
    /// Write one call as a Chrome trace
    #[arg(long, value_name = "FILE.json")]
    trace: Option<PathBuf>,
}

#[derive(serde::Serialize)]
struct Report {
    #[serde(flatten)]
    timing: Timing,
    #[serde(skip_serializing_if = "Option::is_none")]
    profile: Option<Profile>,
}

pub(super) fn execute(args: &Args, out: &mut dyn Write) -> Result<Outcome> {
    check_outputs(&args.trace, args.session.paths())?;
    let (mut session, calls) = args.session.open(MAX_STEPS, Plan::Sound)?;
    let duration = Duration::from_secs_f64(args.seconds);
    let progress = terminal::spinner("timing");
    let timing = session.time(&calls[0], duration)?;
    let wants_profile = args.profile || args.trace.is_some();
    let profile = wants_profile.then(|| session.profile(&calls[0], duration)).transpose()?;
    drop(progress);

    if let (Some(path), Some(profile)) = (&args.trace, &profile) {
        crate::write_atomically(path, |file| profile.write_trace(file))?;
    }
    let profile = profile.filter(|_| args.profile);
    if args.json {
        print_json(out, &Report { timing, profile })?;
        return Ok(Outcome::Fine);
    }
    let Timing { median_ms, min_ms, calls, .. } = timing;
    let [median, min] = [median_ms, min_ms].map(|ms| Duration::from_secs_f64(ms / 1e3));
    writeln!(out, "median {median:.2?}, min {min:.2?}, over {calls} calls")?;
    if let Some(profile) = profile {
        write!(out, "{profile}")?;
    }
    Ok(Outcome::Fine)
}
