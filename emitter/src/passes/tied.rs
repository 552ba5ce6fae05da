//! Keeps a tied weight from being stored both as it is and transposed.
//!
//! A matrix product takes a linear layer's weight transposed, which for a weight that is also an
//! embedding table would be a second copy. `linear` takes it as it is.

use std::collections::HashSet;

use arenite_runtime::OperatorSet;

use super::dead::remove_dead_code;
use super::matching::{call, product};
use crate::error::Result;
use crate::graph::{Builder, Constant, Graph, Node, ValueId};

pub(super) fn store_once(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    let constants = graph.values.ids().filter_map(|value| graph.values[value].constant.as_ref());
    let stored: HashSet<_> =
        constants.filter(|constant| constant.is_row_major()).map(place).collect();
    let mut graph = graph.rewrite(operators, |b, node| {
        let Some((x, matrix, bias)) = as_layer(b, node) else { return Ok(None) };
        let weight = b
            .constant_of(matrix)
            .filter(|matrix| matrix.shape().len() == 2 && !matrix.is_row_major());
        match weight.map(|matrix| matrix.permuted(&[1, 0])) {
            Some(weight)
                if weight.is_row_major()
                    && stored.contains(&place(&weight))
                    && b.has_operator("linear") =>
            {
                let args = args![x, b.constant(weight), bias];
                b.call_many("linear", args, vec![b.ty(node.outputs[0])?]).map(Some)
            }
            _ => Ok(None),
        }
    })?;
    remove_dead_code(&mut graph);
    Ok(graph)
}

fn place(constant: &Constant) -> (usize, usize) {
    (constant.address(), constant.byte_len())
}

/// The input, the matrix and the bias of a product that `linear` can compute.
fn as_layer(b: &Builder, node: &Node) -> Option<(ValueId, ValueId, Option<ValueId>)> {
    let [x, matrix, bias] = product(b, call(node)?)?;
    let is_vector = |bias| b.ty(bias).is_ok_and(|ty| ty.rank() == 1);
    bias.value().is_none_or(is_vector).then_some((x.value()?, matrix.value()?, bias.value()))
}
