//! Passes that trade stock ExecuTorch's operators for arenite's fused ones, for a host or for a
//! microcontroller.
//!
//! They touch only `f32` calls that they fully understand, and leave the rest as it is. Each
//! makes a plain replacement and lets the ones after it tidy up. For a microcontroller the layers
//! are those of [`mcu`](super::mcu).

mod attention;
mod chains;
mod epilogue;
mod functions;
mod layers;
mod layout;
#[cfg(test)]
mod tests;
mod weights;

use arenite_runtime::{OperatorSet, ops};
pub(super) use layers::{Convolution, Kind, linear_parts};

use super::matching::{self, offers};
use super::{dead, simplify};
use crate::error::Result;
use crate::{Graph, Options, Target};

type Pass = fn(Graph, OperatorSet<'_>) -> Result<Graph>;

pub(super) fn fuse(mut graph: Graph, options: &Options) -> Result<Graph> {
    let (operators, is_mcu) = (options.operators, options.target == Target::Mcu);
    if !offers(operators, ops::fused::ALL) || is_mcu && !offers(operators, ops::mcu::ALL) {
        return Ok(graph);
    }
    let passes: &[Pass] = match is_mcu {
        true => &[
            functions::recognize_functions,
            |graph, operators| layout::move_channels_last(graph, operators, Target::Mcu),
            epilogue::fuse_epilogues,
        ],
        false => &[
            functions::recognize_functions,
            attention::fuse_attention,
            |graph, operators| layout::move_channels_last(graph, operators, Target::Host),
            epilogue::fuse_epilogues,
            chains::fuse_chains,
        ],
    };
    for pass in passes {
        graph = simplify::simplify(pass(graph, operators)?, operators)?;
        dead::remove_dead_code(&mut graph);
    }
    Ok(graph)
}
