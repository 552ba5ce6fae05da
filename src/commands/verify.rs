//! `arenite verify`

use std::io::Write;

use arenite_emitter::verify::{Verdict, verify};
use arenite_runtime::ops;

use super::shared::ProgramArgs;
use super::{Outcome, Result, print_json, terminal};
use crate::Error;

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    program: ProgramArgs,
    /// Accept only a proof, and no assumptions
    #[arg(long)]
    strict: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn execute(args: &Args, out: &mut dyn Write) -> Result<Outcome> {
    let files = args.program.open()?;
    let report = Error::in_file(&args.program.path, || Ok(verify(&files.program()?, ops::ALL)?))?;
    if args.json {
        print_json(out, &report)?;
    } else {
        writeln!(out, "{report}")?;
    }
    Ok(match report.verdict {
        Verdict::Proved => Outcome::Fine,
        Verdict::Assumed if !args.strict => Outcome::Fine,
        Verdict::Assumed => {
            out.flush()?;
            terminal::say("error", "--strict needs a proof, which `arenite compile` writes");
            Outcome::Finding
        }
        Verdict::Violation | Verdict::Unknown => Outcome::Finding,
    })
}
