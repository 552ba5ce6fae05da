//! The loops in which chains of layers run a row at a time.

use std::fmt;
use std::ops::Range;

use arenite_runtime::ops::bands::{ADVANCE, DUE};
use serde::Serialize;

use super::{MethodSummary, Region, RegionKind, Step};
use crate::Text;

/// A chain of layers that runs a row at a time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Band {
    /// The steps of its loop.
    pub steps: Range<usize>,
    /// The nodes that it runs, in their order.
    pub layers: Vec<String>,
    /// The values that hold the latest rows of a layer.
    pub line_buffers: Vec<usize>,
}

pub(super) fn find(instructions: &[Step], regions: &[Region]) -> Vec<Band> {
    let asks = |step: &Step| [DUE.name(), ADVANCE.name()].contains(&&*step.operator);
    let band = |region: &Region| {
        let body = instructions.get(region.steps.start.checked_sub(1)?..region.steps.end - 1)?;
        body.first().filter(|first| asks(first))?;
        let names = body
            .iter()
            .filter(|step| !asks(step))
            .filter_map(|step| step.node.as_deref()?.strip_suffix(".row"));
        let mut layers: Vec<_> = names.map(str::to_owned).collect();
        layers.dedup();
        let advances = body.iter().filter(|step| step.operator == ADVANCE.name());
        let line_buffers = advances.filter_map(|step| step.results.first().copied()).collect();
        Some(Band { steps: region.steps.clone(), layers, line_buffers })
    };
    // No band is inside another, so a file in which they seem to be gets the outermost.
    let mut loops: Vec<_> =
        regions.iter().filter(|region| region.kind == RegionKind::Loop).collect();
    loops.sort_by_key(|region| region.steps.start);
    let mut bands = Vec::<Band>::new();
    for region in loops {
        if bands.last().is_none_or(|last| last.steps.end <= region.steps.start) {
            bands.extend(band(region));
        }
    }
    bands
}

/// A band in words, and then a line for each of its line buffers.
pub(super) struct BandLines<'a> {
    pub(super) method: &'a MethodSummary,
    pub(super) band: &'a Band,
}

impl fmt::Display for BandLines<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Band { layers, line_buffers, .. } = self.band;
        let [first, last] =
            [layers.first(), layers.last()].map(|it| Text(it.map_or("", String::as_str)));
        write!(f, "band from {first} to {last}, with {} line buffers", line_buffers.len())?;
        for buffer in line_buffers.iter().filter_map(|&value| self.method.tensor(value)) {
            write!(f, "\n    {:>10} bytes  {buffer}", buffer.bytes.unwrap_or_default())?;
        }
        Ok(())
    }
}
