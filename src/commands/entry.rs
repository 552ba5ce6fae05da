//! From a command line to an exit status. Each subcommand is one file beside this, and one entry
//! in each of the two lists below.

use std::ffi::OsString;
use std::io::{self, BufWriter, Write};

use clap::Parser;

use super::{
    Failure, Outcome, Result, bench, compile, completions, embed, inspect, plan, run, terminal,
    verify,
};

/// Help that ends in these lines. The tests of the manual run them.
macro_rules! examples {
    ($($line:literal),+ $(,)?) => { concat!("Examples:", $("\n  ", $line),+) };
}

/// Compiles PyTorch models into fixed-arena programs, and runs them.
#[derive(Parser)]
#[command(name = "arenite", bin_name = "arenite", version, after_help = concat!(
    examples!("arenite compile model.pt2 -o model.pte", "arenite run model.pte input.npy"),
    "\n\nExit status: 0 fine, 1 a finding, 2 bad input or usage."
))]
pub(super) enum Command {
    /// Compile a PyTorch export or a .tflite into a program, or repair a program
    #[command(after_help = examples!(
        "arenite compile model.pt2 -o model.pte",
        "arenite compile model.pt2 -o model.pte --target mcu --bank sram=256K",
        "arenite compile prefill.pt2 decode=one_token.pt2 -o llm.pte",
        "arenite compile stock.pte -o repaired.pte",
    ))]
    Compile(compile::Args),
    /// Run a program, and print, save or check its outputs
    #[command(after_help = examples!(
        "arenite run model.pte input.npy",
        "arenite run model.pte --calls calls.npz -o out.npz",
        "arenite run model.pte --calls calls.npz --against model.pt2",
    ))]
    Run(run::Args),
    /// Show that a program's memory plan cannot corrupt a value, or how it can
    #[command(after_help = examples!(
        "arenite verify model.pte --strict",
        "arenite verify model.pte --json",
    ))]
    Verify(verify::Args),
    /// Show a program's methods, memory and instructions
    #[command(after_help = examples!(
        "arenite inspect model.pte --brief",
        "arenite inspect stock.pte --beside model.pte --html memory.html",
    ))]
    Inspect(inspect::Args),
    /// Time one call of a program
    #[command(after_help = examples!(
        "arenite bench model.pte input.npy",
        "arenite bench model.pt2 --calls calls.npz --seconds 0.5 --json",
    ))]
    Bench(bench::Args),
    /// Write a program as Rust or C source for a firmware
    #[command(after_help = examples!(
        "arenite embed model.tflite -o model.rs --ram 64K",
        "arenite embed model.pt2 -o model.c --bank dtcm=64K --section dtcm=.dtcm",
    ))]
    Embed(embed::Args),
    /// Give offsets to the buffers of a CSV file, in as few bytes as possible
    #[command(after_help = examples!(
        "arenite plan buffers.csv -o offsets.csv",
        "arenite plan buffers.csv --capacity 65536",
    ))]
    Plan(plan::Args),
    /// Print a script that completes this command in a shell
    #[command(after_help = examples!(
        "arenite completions bash > ~/.local/share/bash-completion/completions/arenite",
        "arenite completions fish > ~/.config/fish/completions/arenite.fish",
    ))]
    Completions(completions::Args),
}

impl Command {
    fn execute(self, out: &mut dyn Write) -> Result<Outcome> {
        match self {
            Self::Compile(args) => compile::execute(&args, out),
            Self::Run(args) => run::execute(&args, out),
            Self::Verify(args) => verify::execute(&args, out),
            Self::Inspect(args) => inspect::execute(&args, out),
            Self::Bench(args) => bench::execute(&args, out),
            Self::Embed(args) => embed::execute(&args, out),
            Self::Plan(args) => plan::execute(&args, out),
            Self::Completions(args) => completions::execute(&args, out),
        }
    }
}

/// Is the `arenite` command, for a process that does nothing else. Gives its exit status.
pub fn run_command(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let mut out = BufWriter::new(io::stdout());
    let outcome = match Command::try_parse_from(arguments) {
        Ok(command) => command.execute(&mut out),
        Err(misuse) if misuse.use_stderr() => {
            let _ = misuse.print();
            return 2;
        }
        Err(help) => help.print().map(|()| Outcome::Fine).map_err(Failure::Stdout),
    };
    let flushed = out.flush();
    match outcome.and_then(|outcome| Ok(flushed.map(|()| outcome)?)) {
        Ok(Outcome::Fine) => 0,
        Ok(Outcome::Finding) => 1,
        Err(failure) => {
            terminal::report(&failure);
            failure.exit_status()
        }
    }
}
