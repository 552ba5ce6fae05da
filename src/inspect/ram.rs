//! All the RAM that a method needs. Unlike a summary, it takes no analysis of lifetimes.

use std::collections::HashSet;
use std::fmt;

use arenite_runtime::{LoadError, Method, MethodMeta, ops};

use super::MethodSummary;
use super::memory::state_bytes;

/// The fields of [`MethodSummary`] that have these names. It displays as one line.
pub(crate) struct Ram {
    pub(super) arenas: Vec<u64>,
    pub(super) arena_bytes: u64,
    pub(super) state_bytes: u64,
    pub(super) table_bytes: Option<usize>,
    pub(super) scratch_bytes: Option<usize>,
    pub(super) total_ram_bytes: Option<u64>,
}

impl Ram {
    pub(crate) fn of(meta: &MethodMeta<'_>) -> Result<Self, LoadError> {
        let needs = Method::requirements(meta, ops::ALL).ok();
        let arena_bytes = meta.arenas().fold(0, u64::saturating_add);
        let total_ram_bytes = needs.map(|needs| {
            let parts =
                [needs.table_bytes as u64, needs.scratch_bytes as u64, unplanned_bytes(meta)];
            parts.into_iter().fold(arena_bytes, u64::saturating_add)
        });
        Ok(Self {
            arenas: meta.arenas().collect(),
            arena_bytes,
            state_bytes: state_bytes(meta)?.into_iter().fold(0, u64::saturating_add),
            table_bytes: needs.map(|needs| needs.table_bytes),
            scratch_bytes: needs.map(|needs| needs.scratch_bytes),
            total_ram_bytes,
        })
    }
}

impl MethodSummary {
    pub(super) fn ram(&self) -> Ram {
        let &Self { arena_bytes, state_bytes, table_bytes, scratch_bytes, total_ram_bytes, .. } =
            self;
        let arenas = self.arenas.clone();
        Ram { arenas, arena_bytes, state_bytes, table_bytes, scratch_bytes, total_ram_bytes }
    }
}

/// The bytes of the inputs and the outputs for which a caller must find memory outside the arenas.
fn unplanned_bytes(meta: &MethodMeta<'_>) -> u64 {
    let ends: HashSet<_> = meta.inputs().iter().chain(meta.outputs().iter()).collect();
    let tensors = ends.into_iter().filter_map(|value| meta.value(value).ok()?.tensor());
    tensors
        .filter(|it| it.allocation().is_none() && !it.has_data())
        .map(|it| it.bytes() as u64)
        .sum()
}

impl fmt::Display for Ram {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "arena {} bytes", self.arena_bytes)?;
        if self.arenas.len() > 1 {
            write!(f, " {:?}", self.arenas)?;
        }
        if self.state_bytes > 0 {
            write!(f, " (state {})", self.state_bytes)?;
        }
        if let (Some(tables), Some(scratch), Some(total)) =
            (self.table_bytes, self.scratch_bytes, self.total_ram_bytes)
        {
            write!(f, ", tables {tables}, scratch {scratch}, total RAM {total}")?;
        }
        Ok(())
    }
}
