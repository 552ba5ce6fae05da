//! Trims a front end for audio: the scaling of samples, magnitudes, their squares, and a bank of filters.

use arenite_runtime::{DType, ops};

use super::Context;
use super::matching::{call, is_f32, maker, number, offers, permuted, viewed, weight};
use crate::error::Result;
use crate::graph::{Arg, Builder, Constant, Graph, TensorType, ValueId};

/// The sizes of matrix that are searched for zeros. A smaller one gains nothing, and no bank is larger.
const WEIGHTS: std::ops::RangeInclusive<usize> = 256..=1 << 20;

pub(super) fn trim_front_end(graph: Graph, context: &Context<'_>) -> Result<Graph> {
    if !offers(context.operators, ops::spectrum::ALL) {
        return Ok(graph);
    }
    graph.rewrite(context.operators, |b, node| {
        let (Some(call), &[output]) = (call(node), &node.outputs[..]) else { return Ok(None) };
        let y = match call {
            ("arenite::magnitude", &[Arg::Value(z)]) => match permuted(b, z) {
                // Magnitudes are half as much to move.
                Some((z, order)) if order.last() == Some(&(order.len() - 1)) => {
                    let magnitudes = of_pairs(b, "arenite::magnitude", z)?;
                    Some(b.permute(magnitudes, &order[..order.len() - 1])?)
                }
                _ => None,
            },
            // A call on mixed dtypes converts a few elements at a time, which is far slower.
            (name @ ("aten::mul" | "aten::div"), [Arg::Value(samples), by])
                if !context.is_portable
                    && is_f32(b, output)
                    && number(b, by).is_some()
                    && b.ty(*samples)?.integers().is_some() =>
            {
                let (floats, by) = (b.cast(*samples, DType::F32)?, number(b, by));
                Some(b.pointwise(name, args![floats, by])?)
            }
            ("aten::mul", &[Arg::Value(x), Arg::Value(y)]) if x == y => power(b, x)?,
            ("aten::pow", [Arg::Value(x), exponent]) if number(b, exponent) == Some(2.0) => {
                power(b, *x)?
            }
            ("aten::mm" | "aten::bmm", &[Arg::Value(left), Arg::Value(right)])
                if !context.is_portable =>
            {
                filter_bank(b, left, right)?
            }
            _ => None,
        };
        Ok(y.filter(|&y| b.type_of(y) == b.type_of(output)).map(|y| vec![y]))
    })
}

fn of_pairs(b: &mut Builder, operator: &str, z: ValueId) -> Result<ValueId> {
    let mut ty = b.ty(z)?;
    ty.dims.pop();
    b.call(operator, args![z], ty)
}

/// The square of `x` with no root taken, if it is magnitudes.
fn power(b: &mut Builder, x: ValueId) -> Result<Option<ValueId>> {
    let (base, order) = permuted(b, x).map_or((x, None), |(base, order)| (base, Some(order)));
    let Some(("arenite::magnitude", &[Arg::Value(z)])) = maker(b, base) else { return Ok(None) };
    let squares = of_pairs(b, "arenite::power", z)?;
    order.map_or(Ok(squares), |order| b.permute(squares, &order)).map(Some)
}

/// A product with a constant matrix, on either side, that is mostly zeros.
fn filter_bank(b: &mut Builder, left: ValueId, right: ValueId) -> Result<Option<ValueId>> {
    if let Some(bank) = matrix(b, right).and_then(|matrix| Bank::of(&matrix.permuted(&[1, 0]))) {
        return bank.apply(b, left).map(Some);
    }
    let Some(bank) = matrix(b, left).as_ref().and_then(Bank::of) else { return Ok(None) };
    let rows = b.transpose(right, -2, -1)?;
    let y = bank.apply(b, rows)?;
    b.transpose(y, -2, -1).map(Some)
}

/// A constant matrix, or the one that every matrix of a batch is.
fn matrix(b: &Builder, x: ValueId) -> Option<Constant> {
    let shape = b.ty(x).ok()?.bounds();
    let (&shape, source) = (shape.last_chunk::<2>()?, viewed(b, x));
    let count = Some(shape[0].saturating_mul(shape[1])).filter(|count| WEIGHTS.contains(count))?;
    let all = match maker(b, source) {
        Some(("aten::expand_copy", [base, ..]))
            if b.ty(source).ok()?.bounds().ends_with(&shape) =>
        {
            weight(b, base)?
        }
        _ => weight(b, &x.into())?,
    };
    if all.shape() == shape {
        return Some(all);
    } else if !all.shape().ends_with(&shape) {
        return None;
    }
    let values = all.to_vec::<f32>().ok()?;
    values
        .chunks(count)
        .all(|each| *each == values[..count])
        .then(|| Constant::new(&shape, &values[..count]).ok())?
}

/// The arguments of the runtime's `filter_bank`.
struct Bank {
    weights: Vec<f32>,
    runs: Vec<[i32; 2]>,
}

impl Bank {
    /// Takes a row for each filter. Its plain loop wins only if it skips three quarters of them.
    fn of(filters: &Constant) -> Option<Self> {
        let (values, mut bank) =
            (filters.to_vec::<f32>().ok()?, Self { weights: Vec::new(), runs: Vec::new() });
        for row in values.chunks(filters.shape()[1]) {
            let start = row.iter().position(|&weight| weight != 0.0).unwrap_or(0);
            let end = row.iter().rposition(|&weight| weight != 0.0).map_or(0, |last| last + 1);
            bank.weights.extend(&row[start..end]);
            bank.runs.push([start as i32, (end - start) as i32]);
        }
        (!bank.weights.is_empty() && 4 * (bank.weights.len() + 2 * bank.runs.len()) <= values.len())
            .then_some(bank)
    }

    fn apply(&self, b: &mut Builder, x: ValueId) -> Result<ValueId> {
        let weights = b.constant(Constant::new(&[self.weights.len()], &self.weights)?);
        let runs = b.constant(Constant::new(&[self.runs.len(), 2], self.runs.as_flattened())?);
        let TensorType { dtype, mut dims, .. } = b.ty(x)?;
        dims.splice(dims.len() - 1.., [(self.runs.len() as i64).into()]);
        b.call("arenite::filter_bank", args![x, weights, runs], TensorType::new(dtype, dims))
    }
}
