//! Reads a program back into graphs, so that it can be planned anew.
//!
//! ```text
//! .pte ─ listing ─ structure ─ views ─ method, control, calls ─ Graph
//!                                            └ values ─ memory
//! ```
//!
//! The instructions are run once on paper: each write records a graph value in [`memory`], and
//! each read looks one up. What a read means depends on who wrote the program.
//!
//! - In a foreign program every tensor has memory of its own, wherever the plan put it. So a read
//!   sees what was written to that very descriptor, and a wrong plan leaves no trace. Only
//!   [`views`] looks at addresses.
//! - In our own programs placement does the work of erased steps, so a read sees the bytes at its
//!   address, and becomes a slice or a cat where they were written in other pieces.
//!
//! A program does not list a cond's results, a loop's carries or its own state. So all that such a
//! region writes is marked as changed by it, and a read that finds the mark makes a *demand* of the
//! region. The run is repeated with the demands met, until there are no new ones.

mod calls;
mod constants;
mod control;
mod listing;
mod memory;
mod method;
mod refusal;
mod structure;
mod values;
mod views;

use std::cell::Cell;
use std::collections::HashSet;

use arenite_runtime::format::TensorMeta;
use arenite_runtime::limits::Allowance;
use arenite_runtime::{LoadError, MethodMeta, OperatorSet, Program, ProgramFiles};
use listing::{Listing, SHARED_ARENA};
use refusal::Refusal;

use crate::error::Result;
use crate::verify::{Verdict, verify};
use crate::{Error, Footprint, Graph, Warning};

/// The most values, operands and pieces of memory that lifting one program looks at. A small file
/// can describe far more, by pointing at one table from many places.
const MAX_WORK: usize = 1 << 24;

/// A program as graphs.
#[derive(Debug)]
#[non_exhaustive]
pub struct Lifted {
    /// Each method with its name, ready to [`compile`](crate::compile).
    pub methods: Vec<(String, Graph)>,
    /// What each method took in the old program.
    pub footprints: Vec<Footprint>,
    /// What the user should know about them.
    pub warnings: Vec<Warning>,
}

/// Recovers what each method of a program was meant to compute, whatever its memory plan does.
///
/// The weights stay in their files. Where the meaning is in doubt, it gives [`Error::Refused`].
pub fn lift(files: &ProgramFiles, operators: OperatorSet<'_>) -> Result<Lifted> {
    let mut lifted = Lifted { methods: Vec::new(), footprints: Vec::new(), warnings: Vec::new() };
    let progress = listing::Progress { work_left: Cell::new(MAX_WORK), at: Cell::new(None) };
    let program = files.program()?;
    // Our own programs are read by address, which would keep any corruption.
    if program.is_made_by_arenite() {
        let report = verify(&program, operators)?;
        if report.verdict == Verdict::Violation {
            return Err(Error::Altered(report.to_string()));
        }
        files.check_integrity()?;
    }
    let (allowance, mut counted) = (Allowance::for_data(files.bytes().len()), HashSet::new());
    let has_shared_arena = listing::has_shared_arena(&program)?;
    for meta in program.methods()? {
        let meta = meta?;
        // Weights that overlap in the old file are written apart in the new.
        let own = meta.tensors().flatten().filter(|tensor| !tensor.is_external());
        for bytes in own.filter_map(|tensor| program.tensor_data(&tensor).ok()?) {
            if counted.insert(bytes.as_ptr_range()) {
                let past = |why| Error::PastLimit(format!("{why}; compile the model's .pt2"));
                allowance.spend(bytes.len() as u64).map_err(past)?;
            }
        }
        let graph =
            lift_method(files, meta, operators, has_shared_arena, &progress, &mut lifted.warnings);
        let graph = graph.map_err(|error| locate(error, meta.name(), progress.at.get()))?;
        lifted.methods.push((meta.name().to_owned(), graph));
        lifted.footprints.push(Footprint::new(meta.arenas(), meta.instructions().len()));
    }
    Ok(lifted)
}

fn lift_method(
    files: &ProgramFiles,
    meta: MethodMeta<'_>,
    operators: OperatorSet<'_>,
    has_shared_arena: bool,
    progress: &listing::Progress,
    warnings: &mut Vec<Warning>,
) -> Result<Graph> {
    progress.at.set(None);
    progress.spend(meta.values().len() + meta.instructions().len() + method::COST_OF_A_RUN)?;
    // This names any delegate, kernel or external weight that is lacking.
    files.requirements(meta.name(), operators)?;
    let listing = Listing::read(meta, operators, has_shared_arena, progress)?;
    let body = structure::recover(&listing)?;
    let bases = views::find_bases(&listing, &body)?;
    method::lift(&values::Source { files, operators, listing, body, bases }, warnings)
}

/// Whether a program's methods share state only by its place in an arena, as stock's
/// `share_mutable_buffers` has it unless it is asked for names. Lifting names it.
pub fn has_unnamed_shared_state(program: &Program<'_>) -> std::result::Result<bool, LoadError> {
    let is_unnamed = |tensor: TensorMeta<'_>| {
        tensor.name().is_none() && tensor.allocation().is_some_and(|at| at.arena == SHARED_ARENA)
    };
    Ok(listing::has_shared_arena(program)?
        && program.methods()?.flatten().any(|meta| meta.tensors().flatten().any(is_unnamed)))
}

/// Says where in the program an error arose.
fn locate(error: Error, method: &str, instruction: Option<usize>) -> Error {
    let reason = match error {
        Error::Program(_) => return error,
        Error::Refused { reason, .. } => reason,
        other => Refusal::Malformed(other.to_string()).to_string(),
    };
    Error::Refused { method: method.to_owned(), instruction, reason }
}
