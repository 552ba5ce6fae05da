//! The packer on its own.

use std::path::PathBuf;

use arenite::planner::pack::{self, Budget, Buffer, Fit};
use arenite::runtime::Bytes;
use arenite::{BufferTable, Error};
use pyo3::prelude::*;

use crate::error::{self, Result};

#[derive(FromPyObject)]
pub(crate) enum Buffers {
    Csv(PathBuf),
    /// Each with its first and its end step, its size, its alignment and any fixed offset.
    Rows(Vec<(u64, u64, u64, u64, Option<u64>)>),
}

/// The offsets, the height, the lower bound and any warnings.
#[pyfunction]
pub(crate) fn plan(
    py: Python<'_>,
    buffers: Buffers,
    capacity: Option<u64>,
    budget: Option<u64>,
) -> Result<(Vec<u64>, u64, u64, Vec<String>)> {
    let budget = budget.map(Budget::steps);
    let solve = |buffers: &[Buffer]| match capacity {
        Some(capacity) => pack::fit(buffers, capacity, budget.unwrap_or(Budget::FITTING))
            .map(|(Fit::Fits(best) | Fit::Impossible(best) | Fit::Undecided(best))| best),
        None => pack::minimize(buffers, budget.unwrap_or(Budget::DEFAULT)),
    };
    let mut warnings = Vec::new();
    let packing = match buffers {
        Buffers::Csv(path) => py.detach(|| {
            Error::in_file(&path, || {
                let table = BufferTable::parse(&Bytes::open(&path)?)?;
                warnings.extend(table.warnings());
                Ok(solve(table.buffers()).map_err(|error| table.locate(error))?)
            })
        })?,
        Buffers::Rows(rows) => {
            let buffer = |(lower, upper, size, alignment, offset)| {
                let mut buffer = Buffer::new(lower..upper, size).aligned(alignment);
                buffer.pin = offset;
                buffer
            };
            let buffers: Vec<_> = rows.into_iter().map(buffer).collect();
            py.detach(|| solve(&buffers))
                .map_err(|cause| error::Error::new_err(cause.to_string()))?
        }
    };
    Ok((packing.offsets, packing.height, packing.lower_bound, warnings))
}
