//! Fuses `softmax(scale × query × keyᵀ + mask) × value`, however the model spelled it.

use arenite_runtime::ops::fused::attention_scratch_len;
use arenite_runtime::{DType, OperatorSet};

use super::matching::{
    call, cast_from, is_f32, maker, number, permuted, terms, unpermuted, unscaled, viewed,
};
use crate::error::Result;
use crate::graph::{Arg, Builder, Dim, Graph, Node, TensorType, ValueId};
use crate::passes::pattern::Match;

/// Between `[batch, heads, length, _]` and `[batch, length, heads, _]`, either way.
pub(super) const SWAP_HEADS: [usize; 4] = [0, 2, 1, 3];

pub(super) fn fuse_attention(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    let uses = graph.use_counts();
    graph.rewrite(operators, |b, node| {
        if let Some((args, results)) = zeroing_the_blind(b, node) {
            let y = b.call_many("arenite::attention.safe_out", args, results)?[0];
            return Ok(Some(vec![b.permute(y, &SWAP_HEADS)?]));
        }
        let Some(("aten::bmm", &[Arg::Value(weights), Arg::Value(value)])) = call(node) else {
            return Ok(None);
        };
        // If the weights are wanted too, they would be computed twice.
        let is_private = |value: ValueId| uses.get(value.index()) == Some(&1);
        match Attention::of(b, weights, value) {
            Some(attention) if is_private(weights) && is_private(viewed(b, weights)) => {
                let result = attention.build(b)?;
                Ok(Some(vec![b.view(result, b.ty(node.outputs[0])?.dims)?]))
            }
            _ => Ok(None),
        }
    })
}

/// The arguments and the results of an attention, if the node zeroes it where a query may see no key.
fn zeroing_the_blind(b: &Builder, node: &Node) -> Option<(Vec<Arg>, Vec<TensorType>)> {
    let patterns = ["where(any(ne(mask, -inf), last, _), y, 0)", "where(any(mask, last, _), y, 0)"];
    let (nth, found) =
        (0..2).find_map(|nth| Some((nth, Match::new(b).node(patterns[nth], node)?)))?;
    let (mask, y) =
        (found.tensor("mask", [DType::F32, DType::Bool][nth])?, found.tensor("y", DType::F32)?);
    let heads_first = viewed(b, viewed(b, y));
    let (fused, order) = permuted(b, heads_first)?;
    let ("arenite::attention", args @ &[_, _, _, Arg::Value(own), ..]) = maker(b, fused)? else {
        return None;
    };
    let keeps_dims = |x| b.type_of(x) == b.type_of(node.outputs[0]);
    let fits = order == SWAP_HEADS
        && keeps_dims(heads_first)
        && keeps_dims(y)
        && (own == mask || viewed(b, own) == mask)
        && at_rank_4(&b.ty(own).ok()?)? == at_rank_4(&b.ty(mask).ok()?)?
        && b.ty(node.operands()[0]).ok()?.rank() == b.ty(mask).ok()?.rank();
    let results = b.producer(fused)?.outputs.iter().map(|&output| b.ty(output).ok());
    fits.then_some((args.to_vec(), results.collect::<Option<_>>()?))
}

struct Attention {
    /// The operands of the two `bmm`s.
    query: ValueId,
    transposed_key: ValueId,
    value: ValueId,
    mask: Option<Mask>,
    scale: f64,
    /// Batch, heads, queries and keys.
    scores: [Dim; 4],
}

impl Attention {
    fn of(b: &Builder, weights: ValueId, value: ValueId) -> Option<Self> {
        let ("aten::_softmax", [Arg::Value(input), dim, _]) = maker(b, viewed(b, weights))? else {
            return None;
        };
        let ty = b.ty(*input).ok().filter(|ty| ty.dtype == DType::F32)?;
        let (scores, mask) = Mask::of(b, *input).map_or((*input, None), |(x, it)| (x, Some(it)));
        let (scores, scale) = unscaled(b, scores);
        let product = viewed(b, scores);
        let ("aten::bmm", &[Arg::Value(query), Arg::Value(transposed_key)]) = maker(b, product)?
        else {
            return None;
        };
        let dims = at_rank_4(&ty)?;
        let flat = [Dim::product(&dims[..2]), dims[2].clone(), dims[3].clone()];
        let has_flat_dims = |value| b.ty(value).is_ok_and(|ty| ty.dims == flat);
        let is_filled = |dim: &Dim| *dim.range().start() > 0;
        let fits = ty.axis(dim.int()?).ok()? + 1 == ty.rank()
            && b.type_of(scores) == b.type_of(*input)
            && has_flat_dims(product)
            && has_flat_dims(weights)
            && is_filled(&dims[1])
            && is_filled(&b.ty(query).ok()?.dim(2).ok()?)
            && mask.is_none_or(|mask| {
                b.ty(mask.tensor).is_ok_and(|ty| ty.dims.last() == Some(&dims[3]))
            });
        fits.then_some(Self { query, transposed_key, value, mask, scale, scores: dims })
    }

    fn build(self, b: &mut Builder) -> Result<ValueId> {
        let [batch, heads, queries, keys] = self.scores;
        let (key_len, value_len) = (b.ty(self.query)?.dim(2)?, b.ty(self.value)?.dim(2)?);
        let dims = |rows: &Dim, columns: &Dim| [&batch, &heads, rows, columns].map(Dim::clone);
        let query = Operand::of(b, self.query, dims(&queries, &key_len), [0, 1, 2, 3])?;
        let mut key = Operand::of(b, self.transposed_key, dims(&key_len, &keys), [0, 1, 3, 2])?;
        let mut value = Operand::of(b, self.value, dims(&keys, &value_len), [0, 1, 2, 3])?;
        // A cache is read where it lies, in its own dtype and with its own heads.
        for dtype in [DType::F16, DType::BF16] {
            if let [Some(k), Some(v)] = [&key, &value].map(|it| cast_from(b, it.tensor, &[dtype])) {
                (key.tensor, value.tensor) = (k, v);
            }
        }
        if let [Some((k, heads)), Some((v, others))] = [&key, &value].map(|it| it.unrepeated(b))
            && heads[1] == others[1]
        {
            (key.tensor, value.tensor) = (b.view(k, heads)?, b.view(v, others)?);
        }
        let mask = self.mask.map(|mask| mask.build(b)).transpose()?;

        let bounds =
            TensorType::new(DType::F32, [queries.clone(), keys, key_len, value_len.clone()])
                .bounds();
        let scratch = attention_scratch_len(
            [bounds[0], bounds[1]],
            [bounds[2], bounds[3]],
            b.ty(key.tensor)?.dtype,
        );
        // What follows nearly always wants the heads of a position side by side.
        let result = TensorType::new(DType::F32, [batch, queries, heads, value_len]);
        let head_dims = vec![query.head_dim, key.head_dim, value.head_dim, 2];
        let scale = self.scale * query.scale * key.scale;
        let args = args![query.tensor, key.tensor, value.tensor, mask, scale, head_dims];
        let outputs =
            b.call_many("arenite::attention.out", args, vec![result, super::scratch(scratch)])?;
        let result = b.permute(outputs[0], &SWAP_HEADS)?;
        if value.scale == 1.0 { Ok(result) } else { b.mul(result, value.scale) }
    }
}

/// Floats that are added to the scores, or truths that choose between them and -∞.
#[derive(Clone, Copy)]
struct Mask {
    tensor: ValueId,
    /// Whether a truth hides its score, as in `masked_fill`.
    hides: bool,
}

impl Mask {
    /// The scores before their mask, and the mask.
    fn of(b: &Builder, masked: ValueId) -> Option<(ValueId, Self)> {
        let is_hidden = |arg| number(b, arg) == Some(f64::NEG_INFINITY);
        let (scores, tensor, hides) = match maker(b, masked)? {
            ("aten::where", [mask, scores, other]) if is_hidden(other) => (scores, mask, false),
            ("aten::where", [mask, other, scores]) if is_hidden(other) => (scores, mask, true),
            call => {
                let [scores, mask] = terms(b, call)?;
                let tensor = mask.value().filter(|&mask| is_f32(b, mask))?;
                let truths = Match::new(b).arg("where(seen, 0, -inf)", mask);
                let tensor = truths.and_then(|it| it.tensor("seen", DType::Bool)).unwrap_or(tensor);
                return Some((scores.value()?, Self { tensor, hides: false }));
            }
        };
        let tensor =
            tensor.value().filter(|&it| b.ty(it).is_ok_and(|ty| ty.dtype == DType::Bool))?;
        Some((scores.value()?, Self { tensor, hides }))
    }

    fn build(self, b: &mut Builder) -> Result<ValueId> {
        let mask = if self.hides { b.unary("logical_not", self.tensor)? } else { self.tensor };
        b.view(mask, at_rank_4(&b.ty(mask)?).into_iter().flatten())
    }
}

fn at_rank_4(ty: &TensorType) -> Option<[Dim; 4]> {
    let ones = std::iter::repeat_n(Dim::from(1), 4_usize.checked_sub(ty.rank())?);
    ones.chain(ty.dims.iter().cloned()).collect::<Vec<_>>().try_into().ok()
}

/// An operand as it was before the model scaled it and moved its heads to the front.
struct Operand {
    tensor: ValueId,
    head_dim: usize,
    scale: f64,
}

impl Operand {
    /// `flat` is viewed as `dims`, and then permuted by `order`.
    fn of(b: &mut Builder, flat: ValueId, dims: [Dim; 4], order: [usize; 4]) -> Result<Self> {
        let (x, scale) = unscaled(b, viewed(b, flat));
        let x = b.view(viewed(b, x), dims)?;
        let (tensor, head_dim) = match unpermuted(b, x, &order) {
            (base, order) if order == SWAP_HEADS => (base, 2),
            (base, order) => match sequence_first(b, base).filter(|_| order.is_sorted()) {
                Some((source, dims)) => (b.view(source, dims)?, 2),
                None if order.is_sorted() => (base, 1),
                None => (b.permute(base, &order)?, 1),
            },
        };
        Ok(Self { tensor, head_dim, scale })
    }

    /// The tensor of which it has each head several times in a row, and that one's sizes.
    fn unrepeated(&self, b: &Builder) -> Option<(ValueId, [Dim; 4])> {
        let repeated = viewed(b, self.tensor);
        let ("aten::expand_copy", &[Arg::Value(source), ..]) = maker(b, repeated)? else {
            return None;
        };
        let [batch, heads, once, rows, len] = b.ty(source).ok()?.exactly().ok()?;
        let [a, h, times, r, l] = b.ty(repeated).ok()?.exactly().ok()?;
        let (dims, own) =
            ([batch, heads, rows, len], [a.clone(), h.clone() * times, r.clone(), l.clone()]);
        let fits = self.head_dim == 1
            && once.is(1)
            && dims == [a, h, r, l]
            && b.ty(self.tensor).ok()?.dims == own;
        fits.then_some((viewed(b, source), dims))
    }
}

/// The `[length, heads, _]` tensor that a batch of one was permuted from, as `nn.MultiheadAttention`
/// does it, and its sizes with a batch in front.
fn sequence_first(b: &Builder, x: ValueId) -> Option<(ValueId, [Dim; 4])> {
    let [batch, heads, length, width] = b.ty(x).ok()?.exactly().ok()?;
    let permuted = Some(viewed(b, x)).filter(|&base| b.ty(base).is_ok_and(|ty| ty.rank() == 3))?;
    let (source, order) = unpermuted(b, permuted, &[0, 1, 2]);
    let dims = [batch, length, heads, width];
    (dims[0].is(1) && order == [1, 0, 2] && b.ty(source).ok()?.dims == dims[1..])
        .then_some((source, dims))
}
