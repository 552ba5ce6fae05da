//! Turns float calls between dequantizing and quantizing into calls on `i8`.
//!
//! PyTorch's PT2E exports spell an integer layer as `quantize(relu(layer(dequantize(x), ..)))`.
//! This pass starts at each `quantize` and looks back. What it does not fully understand it leaves
//! in floats. Each call on images stands between a permutation that puts the channels last and its
//! inverse, and simplifying then cancels those of neighbours.

mod ends;
mod images;
mod layers;
mod patterns;
#[cfg(test)]
mod tests;
mod weights;

use arenite_runtime::{DType, ops};
pub(crate) use ends::quantize_ends;
pub(super) use patterns::{Quantized, Requantize};

use super::matching::{call, clamped, is_f32, maker, offers};
use super::simplify::keep_call;
use crate::error::Result;
use crate::graph::{Builder, Graph, Node, ValueId};
use crate::{Options, Target};

pub(super) fn use_integers(graph: Graph, options: &Options) -> Result<Graph> {
    let uses = graph.use_counts();
    let is_offered = offers(options.operators, ops::int8::ALL)
        && (options.target != Target::Mcu || offers(options.operators, ops::mcu::ALL));
    if !is_offered {
        return Ok(graph);
    }
    graph.rewrite(options.operators, |b, node| {
        let Some((x, to)) = last_call(b, node, &uses) else { return Ok(None) };
        let mut replace = || {
            let Some(y) = integer_call(b, x, to, options.target)? else { return Ok(None) };
            Ok(Some(vec![b.view(y, b.ty(node.outputs[0])?.dims)?]))
        };
        replace().or_else(keep_call)
    })
}

/// What a node quantizes, seen through views and clamps, and the levels that those leave.
fn last_call(b: &Builder, node: &Node, uses: &[usize]) -> Option<(ValueId, Requantize)> {
    let (mut x, mut to) = Requantize::of(b, node)?;
    loop {
        let made @ (name, _) = maker(b, x).filter(|_| is_f32(b, x))?;
        if name == patterns::DEQUANTIZE {
            return Some((x, to));
        }
        // Another reader would have it computed twice, and a loop would compute it again and again.
        if uses.get(x.index()) != Some(&1) || !b.is_local(x) {
            return None;
        }
        match (patterns::viewed(made), clamped(b, made)) {
            (Some(base), _) => x = base,
            (_, Some((base, bounds))) => (x, to) = (base, to.after_clamping(bounds)),
            _ => return Some((x, to)),
        }
    }
}

/// The levels for the float tensor `x`, computed from integers alone.
fn integer_call(
    b: &mut Builder,
    x: ValueId,
    to: Requantize,
    target: Target,
) -> Result<Option<ValueId>> {
    let Some(node) = b.producer(x).cloned() else { return Ok(None) };
    let Some(made) = call(&node) else { return Ok(None) };
    let result = b.ty(x)?.with_dtype(DType::I8);
    match made.0 {
        patterns::DEQUANTIZE => {
            Ok(Quantized::of(b, x).filter(|from| to.keeps(from)).map(|from| from.levels))
        }
        "aten::mm" | "aten::addmm" => layers::linear(b, made, to, result, target),
        "aten::convolution" => layers::convolution(b, made.1, to, result, target),
        "aten::add" => images::add(b, made, to, result),
        "aten::max_pool2d_with_indices" => images::max(b, made.1, to, result),
        _ => images::average(b, made, to, result),
    }
}
