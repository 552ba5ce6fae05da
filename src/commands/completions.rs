//! `arenite completions`

use std::io::Write;

use clap::CommandFactory;
use clap_complete::Shell;

use super::entry::Command;
use super::{Outcome, Result};

#[derive(clap::Args)]
pub(super) struct Args {
    /// The shell that will read the script
    shell: Shell,
}

pub(super) fn execute(args: &Args, out: &mut dyn Write) -> Result<Outcome> {
    // The generator panics if it cannot write, so it gets memory and not a pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Command::command(), "arenite", &mut script);
    out.write_all(&script)?;
    Ok(Outcome::Fine)
}
