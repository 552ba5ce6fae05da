//! Makes layers of the convolutions and the products on floats that the target has a kernel for.
//!
//! A convolution comes to stand between a permutation that puts the channels last and its inverse,
//! for [`layout`](super::layout) to remove.

use super::Context;
use super::layers::{Weighted, finish};
use super::matching::{call, is_f32, weight};
use crate::error::Result;
use crate::graph::layer::Weights;
use crate::graph::{Graph, ValueId};

pub(super) fn recognize(graph: Graph, context: &Context<'_>) -> Result<Graph> {
    graph.rewrite(context.operators, |b, node| {
        let (Some(call), &[output]) = (call(node), &node.outputs[..]) else { return Ok(None) };
        let Some(result) = b.ty(output).ok().filter(|_| is_f32(b, output)) else { return Ok(None) };
        let floats = |value: ValueId, _| weight(b, &value.into()).map(Weights::floats);
        let Some(found) = Weighted::of(b, call, &result, &floats) else { return Ok(None) };
        let input = found.input;
        let (layer, ty) = found.layer(b, input, &result)?;
        if !context.kernels.serve(b, &layer, &ty) {
            return Ok(None);
        }
        Ok(Some(vec![finish(b, (layer, ty), &result)?]))
    })
}
