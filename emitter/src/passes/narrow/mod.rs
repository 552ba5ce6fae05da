//! Keeps the weights of linear layers and embeddings as narrow as they are stored, or can be with no loss.
//!
//! A model spells such a weight as a conversion to floats, which would otherwise be done in every call, or
//! else once and into a larger program.

mod rows;
mod stored;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arenite_runtime::DType::{BF16, F16, F32, I32};
use arenite_runtime::ops::fused::Format;
use stored::Packer;

use super::matching::{MOST_BYTES, call, layer_of, product, terms, viewed, weight};
use super::pattern::Match;
use super::{Context, simplify};
use crate::error::Result;
use crate::graph::layer::{Kind, Layer, NarrowWeights};
use crate::graph::{Arg, Builder, Constant, Graph, Node, TensorType, ValueId};

pub(super) fn keep_narrow(graph: Graph, context: &Context<'_>) -> Result<Graph> {
    let mut constants = graph.values.ids().filter_map(|it| graph.values[it].constant.as_ref());
    if graph.keeps_storage || !constants.any(stored::may_be_narrow) {
        return Ok(graph);
    }
    let graph = simplify::tidy_without_widening(graph, context.operators)?;
    let (mut multiplied, uses) =
        (HashSet::new(), graph.values.ids().zip(graph.use_counts()).collect());
    graph.for_each_node(&mut |node| {
        if let Some(
            ("aten::mm", &[_, Arg::Value(matrix)])
            | ("aten::addmm", &[_, _, Arg::Value(matrix), ..]),
        ) = call(node)
        {
            multiplied.extend(graph.values[matrix].constant.as_ref().map(Constant::address));
        }
    });
    let mut pass = Narrower { packer: Packer::default(), multiplied, uses };
    graph.rewrite(context.operators, |b, node| {
        let Some(result) = node.outputs.first().and_then(|&output| b.ty(output).ok()) else {
            return Ok(None);
        };
        if !matches!(result.dtype, F32 | F16 | BF16) || result.bytes() >= MOST_BYTES {
            return Ok(None);
        }
        let y = match pass.linear(b, node, &result)?.or_else(|| pass.absorbing(b, node, &result)) {
            Some(layer) => {
                let outputs = result.dim(-1)?;
                let ty = TensorType::new(F32, [b.ty(layer.input())?.dim(0)?, outputs]);
                b.layer(layer, ty)?
            }
            None => match pass.embedding(b, node, &result)? {
                Some(rows) => rows,
                None => return Ok(None),
            },
        };
        let shaped = b.view(y, result.dims)?;
        pass.uses.extend([(y, 1), (shaped, pass.uses[&node.outputs[0]])]);
        Ok(Some(vec![b.cast(shaped, result.dtype)?]))
    })
}

/// `source` in the shape of what it is quantized to. With the node's name, a trace would take it for that.
fn unnamed_view(b: &mut Builder, node: &Node, source: ValueId, like: ValueId) -> Result<ValueId> {
    b.set_origin(Arc::default());
    let view = b.view(source, b.ty(like)?.dims);
    b.set_origin(node.origin.clone());
    view
}

struct Narrower {
    packer: Packer,
    /// The addresses of the constants that products read. A table among them is tied.
    multiplied: HashSet<usize>,
    uses: HashMap<ValueId, usize>,
}

impl Narrower {
    /// A product with a narrow matrix. One of integers, as `_int_mm` makes, counts once it is cast to floats.
    fn linear(
        &mut self,
        b: &mut Builder,
        node: &Node,
        result: &TensorType,
    ) -> Result<Option<Layer>> {
        let operands = match call(node) {
            Some(("aten::_to_copy", [Arg::Value(sums), ..])) if b.ty(*sums)?.dtype == I32 => {
                rows::factors(b, *sums).map(|[x, matrix]| (x, matrix, None))
            }
            found => found
                .and_then(|call| product(b, call))
                .and_then(|[x, matrix, bias]| Some((x.value()?, matrix.value()?, bias.value()))),
        };
        let Some((x, matrix, bias)) = operands else { return Ok(None) };
        let is_row = |bias| b.ty(bias).is_ok_and(|ty| ty.dims[..] == result.dims[1..]);
        let found = self.packer.pack(b, matrix, true, false).filter(|_| bias.is_none_or(is_row));
        let Some(mut weights) = found else { return Ok(None) };
        let quantized =
            rows::fake_quantized(b, x, weights.depth).filter(|_| weights.format.is_integer());
        let input = match quantized {
            Some((source, quantization)) => {
                weights.input = Some(quantization);
                unnamed_view(b, node, source, x)?
            }
            None => b.cast(x, F32)?,
        };
        let bias = bias.map(|bias| b.cast(bias, F32)).transpose()?;
        Ok(Some(Layer { bias, ..Layer::new(Kind::NarrowLinear(Arc::new(weights)), [input]) }))
    }

    /// A layer that also does the node's work: the scales of its rows or of its outputs, or its bias.
    fn absorbing(&self, b: &mut Builder, node: &Node, result: &TensorType) -> Option<Layer> {
        let (name, args) = call(node).filter(|_| result.dtype == F32)?;
        let [y, other] = match (name, args) {
            ("aten::mul", [y, other]) => [y, other],
            call => terms(b, call)?,
        };
        let y = y.value()?;
        let is_private =
            [y, viewed(b, y)].iter().all(|&it| self.uses.get(&it) == Some(&1) && b.is_local(it));
        let mut layer =
            layer_of(b, viewed(b, y)).filter(|it| is_private && it.bias.is_none())?.clone();
        let Kind::NarrowLinear(weights) = &mut layer.kind else { return None };
        if b.ty(y).ok()? != *result || !result.dim(-1).ok()?.is(weights.outputs as i64) {
            return None;
        }
        let row = weight(b, other).filter(|it| it.shape() == [weights.outputs]);
        match (name, row) {
            ("aten::add", Some(_)) => layer.bias = other.value(),
            (_, Some(factors)) => Arc::make_mut(weights).scale(&factors.to_vec().ok()?),
            ("aten::mul", None) if weights.format.is_integer() && weights.input.is_none() => {
                let input = layer.inputs[0].value;
                Match::by_rows(b, result.dim(-1).ok()?).node("mul(_, _)", node)?;
                let (source, quantization) = rows::levels_for(b, input, other, weights.depth)?;
                Arc::make_mut(weights).input = Some(quantization);
                layer.inputs[0].value = unnamed_view(b, node, source, input).ok()?;
            }
            _ => return None,
        }
        Some(layer)
    }

    fn embedding(
        &mut self,
        b: &mut Builder,
        node: &Node,
        result: &TensorType,
    ) -> Result<Option<ValueId>> {
        let Some(("aten::embedding", &[Arg::Value(table), Arg::Value(indices), ..])) = call(node)
        else {
            return Ok(None);
        };
        let constant = b.constant_of(table);
        let is_tied = constant.is_some_and(|it| self.multiplied.contains(&it.address()));
        // A table of 16-bit floats is read as it is stored already.
        let is_gain = |it: &NarrowWeights| {
            is_tied || constant.is_none() || result.dtype == F32 && it.format != Format::F32
        };
        let Some(weights) = self.packer.pack(b, table, false, is_tied).filter(is_gain) else {
            return Ok(None);
        };
        let stored = weights.arguments(b)?.map(|(_, arg)| arg);
        let args = [args![indices], stored.into(), args![weights.outputs, weights.depth]].concat();
        b.call("arenite::narrow_embedding", args, result.with_dtype(F32)).map(Some)
    }
}
