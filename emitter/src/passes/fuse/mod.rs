//! Joins calls into fewer, where the target has one kernel for them all.

mod attention;
mod chains;
mod decoder;
mod epilogue;
mod functions;
mod rows;
#[cfg(test)]
mod tests;

use arenite_runtime::DType;

use super::{Context, matching};
use crate::error::Result;
use crate::graph::{Graph, TensorType};

/// Finds the activation functions, the norms and the attention that arrive spelled out.
pub(super) fn gather(graph: Graph, context: &Context<'_>) -> Result<Graph> {
    let graph = functions::recognize_functions(graph, context.operators)?;
    if !context.kernels.spend_memory_on_speed() {
        return Ok(graph);
    }
    let graph = decoder::fuse_decoder_steps(graph, context.operators)?;
    attention::fuse_attention(context.tidy(graph)?, context.operators)
}

pub(super) fn fuse(graph: Graph, context: &Context<'_>) -> Result<Graph> {
    let graph = context.tidy(rows::take_rows_first(graph, context.operators)?)?;
    let graph = epilogue::fuse_epilogues(graph, context)?;
    if !context.kernels.spend_memory_on_speed() {
        return Ok(graph);
    }
    chains::fuse_chains(context.tidy(graph)?, context.operators)
}

fn scratch(len: usize) -> TensorType {
    TensorType::new(DType::F32, [i64::try_from(len).unwrap_or(i64::MAX)])
}
