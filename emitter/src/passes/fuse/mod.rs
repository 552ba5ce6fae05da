//! Joins calls into fewer, where the target has one kernel for them all.

mod attention;
mod chains;
mod epilogue;
mod functions;
#[cfg(test)]
mod tests;

use arenite_runtime::DType;

use super::{Context, matching};
use crate::error::Result;
use crate::graph::{Graph, TensorType};

/// Finds the activation functions and the attention that arrive spelled out.
pub(super) fn gather(graph: Graph, context: &Context<'_>) -> Result<Graph> {
    let graph = functions::recognize_functions(graph, context.operators)?;
    if !context.kernels.spend_memory_on_speed() {
        return Ok(graph);
    }
    attention::fuse_attention(context.tidy(graph)?, context.operators)
}

pub(super) fn fuse(graph: Graph, context: &Context<'_>) -> Result<Graph> {
    let graph = epilogue::fuse_epilogues(graph, context)?;
    if !context.kernels.spend_memory_on_speed() {
        return Ok(graph);
    }
    chains::fuse_chains(context.tidy(graph)?, context.operators)
}

fn scratch(len: usize) -> TensorType {
    TensorType::new(DType::F32, [i64::try_from(len).unwrap_or(i64::MAX)])
}
