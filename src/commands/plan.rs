//! `arenite plan`

use std::cmp::Reverse;
use std::io::Write;
use std::path::{Path, PathBuf};

use arenite_planner::pack::{self, Budget, Fit, Packing};
use arenite_runtime::Bytes;

use super::numbers::size;
use super::shared::check_outputs;
use super::{Outcome, Result, terminal};
use crate::{BufferTable, Error, Text};

/// How many of the buffers at the peak are listed.
const MAX_LISTED: usize = 10;

#[derive(clap::Args)]
pub(super) struct Args {
    /// Buffers in MiniMalloc's format, with the columns id, lower, upper and size
    #[arg(value_name = "BUFFERS.csv")]
    path: PathBuf,
    /// Stop at the first packing within this size, such as 65536 or 64K [default: minimise]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    capacity: Option<u64>,
    /// Write the buffers here, with an offset column
    #[arg(short, long, value_name = "OUT.csv")]
    output: Option<PathBuf>,
    /// How much work to do at most [default: 300000000, or ten times that with --capacity]
    #[arg(long, value_name = "STEPS")]
    budget: Option<u64>,
}

pub(super) fn execute(args: &Args, out: &mut dyn Write) -> Result<Outcome> {
    check_outputs(&args.output, [args.path.as_path()])?;
    let table = read(&args.path)?;
    let fit = Error::in_file(&args.path, || {
        Ok(solve(&table, args).map_err(|error| table.locate(error))?)
    })?;
    let capacity = args.capacity.unwrap_or_default();
    match fit {
        Fit::Fits(packing) => {
            if let Some(output) = &args.output {
                crate::write_atomically(output, |file| table.write(&packing.offsets, file))?;
            }
            print_success(&packing, out)?;
            return Ok(Outcome::Fine);
        }
        Fit::Impossible(Packing { lower_bound, .. }) => writeln!(
            out,
            "does not fit in {capacity} bytes: at least {lower_bound} are needed, {} more",
            lower_bound - capacity
        )?,
        Fit::Undecided(Packing { height, .. }) => writeln!(
            out,
            "found no packing that fits in {capacity} bytes, and no proof that there is none: the \
             best takes {height}, {} more; a larger --budget may decide it",
            height - capacity
        )?,
    }
    print_peak(&table, out)?;
    Ok(Outcome::Finding)
}

fn read(path: &Path) -> Result<BufferTable> {
    let table = Error::in_file(path, || Ok(BufferTable::parse(&Bytes::open(path)?)?))?;
    table.warnings().for_each(terminal::warn);
    Ok(table)
}

fn solve(table: &BufferTable, args: &Args) -> std::result::Result<Fit, pack::Error> {
    let _progress = terminal::spinner("packing");
    let budget = args.budget.map(Budget::steps);
    match args.capacity {
        Some(capacity) => pack::fit(table.buffers(), capacity, budget.unwrap_or(Budget::FITTING)),
        None => pack::minimize(table.buffers(), budget.unwrap_or(Budget::DEFAULT)).map(Fit::Fits),
    }
}

fn print_success(packing: &Packing, out: &mut dyn Write) -> Result<()> {
    let Packing { offsets, height, lower_bound, .. } = packing;
    let subject = if offsets.len() == 1 { "buffer fits" } else { "buffers fit" };
    write!(out, "{} {subject} in {height} bytes, ", offsets.len())?;
    if packing.is_optimal() {
        writeln!(out, "which is optimal")?;
    } else {
        // Rounded up, so that a gap never reads as none.
        let percent = (1e4 * (height - lower_bound) as f64 / *lower_bound as f64).ceil() / 100.0;
        writeln!(out, "{percent:.2}% above the lower bound of {lower_bound}")?;
    }
    Ok(())
}

fn print_peak(table: &BufferTable, out: &mut dyn Write) -> Result<()> {
    let peak = pack::peak(table.buffers()).map_err(|error| Error::from(table.locate(error)))?;
    let sizes = table.buffers().iter().map(|buffer| buffer.bytes_at(peak.step));
    let mut live: Vec<_> = sizes.zip(table.ids()).filter(|&(bytes, _)| bytes > 0).collect();
    live.sort_by_key(|&(bytes, _)| Reverse(bytes));
    writeln!(out, "the peak is at step {}, with {} bytes live:", peak.step, peak.bytes)?;
    for (bytes, id) in live.iter().take(MAX_LISTED) {
        writeln!(out, "{bytes:>12}  {}", Text(id))?;
    }
    if live.len() > MAX_LISTED {
        let rest: u64 = live[MAX_LISTED..].iter().map(|(bytes, _)| bytes).sum();
        writeln!(out, "{rest:>12}  in {} more", live.len() - MAX_LISTED)?;
    }
    Ok(())
}
