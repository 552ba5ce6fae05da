//! The flags that say how to compile a model. Every subcommand that takes one has them.

use std::path::Path;

use arenite_emitter::{ImportOptions, Options, Ram, StateSharing, Stream, Target};

use super::banks::BankArgs;
use super::numbers::size;
use super::{Result, terminal};

#[derive(clap::Args)]
pub(super) struct CompileFlags {
    /// What to compile a model for [default: portable for `compile`, mcu for `embed`, else host]
    #[arg(long)]
    target: Option<TargetName>,
    /// An upper bound for a size that the .pt2 leaves open, such as x:0=16 for input x's first dimension; may be repeated
    #[arg(long, value_name = "SIZE=N", value_parser = bound)]
    bound: Vec<(String, i64)>,
    /// Give every tensor bytes of its own and erase no step, as a reference for other plans
    #[arg(long)]
    no_reuse: bool,
    /// Make the inputs and outputs of a quantized model integers, and report their scales
    #[arg(long)]
    quantized_io: bool,
    /// Fail if any layer of a quantized model would run in floats
    #[arg(long)]
    require_integer: bool,
    /// Fit arenas, tables and scratch in this much, such as 64K, as fast as can be; or `min` for the least
    #[arg(long, value_name = "SIZE|min", value_parser = ram)]
    ram: Option<Ram>,
    /// Take the next N rows of input 0 along this axis in each call, so that the image is never whole
    #[arg(long, value_name = "AXIS=N", value_parser = step)]
    feed: Option<(usize, usize)>,
    /// Take N new frames of input 0's window along this axis in each call, and compute only what is new
    #[arg(long, value_name = "AXIS=N", value_parser = step, conflicts_with = "feed")]
    slide: Option<(usize, usize)>,
    /// What buffers of one name in several exports are [default: shared, unless other weights of one name differ]
    #[arg(long)]
    state: Option<StateName>,
    #[command(flatten)]
    banks: BankArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum TargetName {
    /// Runs on arenite and on stock ExecuTorch
    Portable,
    /// The least time, on arenite
    Host,
    /// The least RAM and flash, on arenite
    Mcu,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum StateName {
    /// One buffer, as in the methods of one model
    Shared,
    /// A buffer for each method
    Separate,
}

impl CompileFlags {
    pub(super) fn import(&self) -> ImportOptions {
        let mut options = ImportOptions::default();
        options.bounds.extend(self.bound.iter().cloned());
        options
    }

    pub(super) fn options(&self, default_target: Target) -> Result<Options> {
        let mut options = Options::default();
        options.target = match self.target {
            None => default_target,
            Some(TargetName::Portable) => Target::Portable,
            Some(TargetName::Host) => Target::Host,
            Some(TargetName::Mcu) => Target::Mcu,
        };
        options.quantized_io = self.quantized_io;
        options.require_integer = self.require_integer;
        options.ram = self.ram;
        let feed = self.feed.map(|(axis, rows)| Stream::Feed { axis, rows });
        options.stream = feed.or(self.slide.map(|(axis, frames)| Stream::Slide { axis, frames }));
        options.state = match self.state {
            None => StateSharing::IfOneModel,
            Some(StateName::Shared) => StateSharing::Shared,
            Some(StateName::Separate) => StateSharing::Separate,
        };
        options.banks = self.banks.banks()?;
        Ok(if self.no_reuse { options.without_reuse() } else { options })
    }

    /// The file that it reads, if any.
    pub(super) fn path(&self) -> Option<&Path> {
        self.banks.path()
    }

    /// Says which of the flags were given in vain, since `program` is already compiled.
    pub(super) fn warn_unused(&self, program: &Path) {
        self.warn_of(program, self.ram.is_some());
    }

    /// The same where a compiled program is held to a size of RAM too.
    pub(super) fn warn_unused_beside_a_limit(&self, program: &Path) {
        self.warn_of(program, self.ram == Some(Ram::Least));
    }

    fn warn_of(&self, program: &Path, is_ram_unused: bool) {
        let flags = [
            ("--target", self.target.is_some()),
            ("--bound", !self.bound.is_empty()),
            ("--no-reuse", self.no_reuse),
            ("--quantized-io", self.quantized_io),
            ("--require-integer", self.require_integer),
            ("--ram", is_ram_unused),
            ("--feed", self.feed.is_some()),
            ("--slide", self.slide.is_some()),
            ("--state", self.state.is_some()),
        ];
        let given = flags.into_iter().chain(self.banks.flags()).filter(|&(_, is_given)| is_given);
        let given: Vec<_> = given.map(|(flag, _)| flag).collect();
        if !given.is_empty() {
            terminal::warn(format_args!(
                "{} is already compiled, and is used as it is; to apply {}, give the model's .pt2",
                program.display(),
                given.join(", ")
            ));
        }
    }

    /// The same for a program that is planned anew, which keeps only its bounds.
    pub(super) fn warn_unused_bounds(&self, program: &Path) {
        if !self.bound.is_empty() {
            let program = program.display();
            terminal::warn(format_args!(
                "{program} keeps the bounds that it has; to apply --bound, give the model's .pt2"
            ));
        }
    }
}

fn bound(text: &str) -> std::result::Result<(String, i64), &'static str> {
    let parsed = text
        .rsplit_once('=')
        .and_then(|(size, limit)| Some((size.to_owned(), limit.parse::<u32>().ok()?.into())));
    parsed.ok_or("expected a size's name and a whole number, such as s0=16")
}

fn ram(text: &str) -> std::result::Result<Ram, &'static str> {
    if text == "min" { Ok(Ram::Least) } else { size(text).map(Ram::AtMost) }
}

fn step(text: &str) -> std::result::Result<(usize, usize), &'static str> {
    let parsed = text.split_once('=').and_then(|(axis, n)| axis.parse().ok().zip(n.parse().ok()));
    parsed.ok_or("expected an axis, counted from 0, and the rows in a call, such as 1=4")
}
