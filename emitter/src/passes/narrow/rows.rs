//! Activations that are quantized as they come, each row by its own range, as torchao spells that.

use arenite_runtime::DType::{self, F32, I8, I32, U8};
use arenite_runtime::ops::fused::RowQuantization;

use super::stored;
use crate::graph::{Arg, Builder, ValueId};
use crate::passes::matching::{cast_from, maker, number, viewed};
use crate::passes::pattern::Match;

const DEQUANTIZED: &str = "mul(sub(widened, taken), scale)";
const LEVELS: &str = "_to_copy(clamp(add(round(mul(div(1, scale), x)), added), min, max))";
const SCALE: &str =
    "clamp(div(sub(clamp(amax(x, last, _), 0), clamp(amin(x, last, _), None, 0)), span), epsilon)";
const SYMMETRIC_SCALE: &str = "clamp(div(maximum(neg(clamp(amin(x, last, _), None, 0)), clamp(amax(x, last, _), 0)), span), epsilon)";
const ZERO_POINT: &str =
    "clamp(sub(min, round(div(clamp(amin(x, last, _), None, 0), scale))), min, max)";

/// The floats that `x` is made from by quantizing and dequantizing.
pub(super) fn fake_quantized(
    b: &Builder,
    x: ValueId,
    depth: usize,
) -> Option<(ValueId, RowQuantization)> {
    let found = Match::by_rows(b, (depth as i64).into()).arg(DEQUANTIZED, &x.into())?;
    let widened = found.tensor("widened", I32).or_else(|| found.tensor("widened", F32))?;
    quantization(b, &found, cast_from(b, widened, &[I8])?, found.get("taken")?)
}

/// The floats that `levels × scale` stands for, where the levels have been cast to floats.
pub(super) fn levels_for(
    b: &Builder,
    levels: ValueId,
    scale: &Arg,
    depth: usize,
) -> Option<(ValueId, RowQuantization)> {
    let found = Match::by_rows(b, (depth as i64).into()).arg("scale", scale)?;
    let is_by_row = b.ty(scale.value()?).ok()?.dim(-1).ok()?.is(1);
    quantization(b, &found, cast_from(b, levels, &[I8]).filter(|_| is_by_row)?, &0.into())
}

/// The levels and the matrix whose product some sums are. For a CPU with VNNI, torchao makes the levels
/// unsigned first, and takes what that added from the sums.
pub(super) fn factors(b: &Builder, sums: ValueId) -> Option<[ValueId; 2]> {
    if let Some(found) = Match::new(b).arg("mm(_to_copy(levels), matrix)", &sums.into()) {
        return Some([found.tensor("levels", I8)?, found.tensor("matrix", I32)?]);
    }
    let found = Match::new(b).arg("sub(mm(_to_copy(bytes), matrix), excess)", &sums.into())?;
    let found = found.arg("_to_copy(add(widened, 128))", &found.tensor("bytes", U8)?.into())?;
    let (matrix, excess) =
        (found.tensor("matrix", I32)?, b.constant_of(found.tensor("excess", I32)?)?);
    let weights = stored::constant(b, matrix)?;
    let outputs = *weights.shape().last()?;
    let mut added = vec![0_i64; outputs];
    for (output, weight) in (0..outputs).cycle().zip(weights.to_vec::<i32>().ok()?) {
        added[output] += 128 * i64::from(weight);
    }
    let is_taken = excess.shape().last() == Some(&outputs) && excess.to_vec::<i64>().ok()? == added;
    Some([cast_from(b, found.tensor("widened", I32).filter(|_| is_taken)?, &[I8])?, matrix])
}

fn quantization(
    b: &Builder,
    found: &Match<'_>,
    levels: ValueId,
    taken: &Arg,
) -> Option<(ValueId, RowQuantization)> {
    let found = found.arg(LEVELS, &levels.into())?;
    let symmetric = found.arg(SYMMETRIC_SCALE, found.get("scale")?);
    let (is_symmetric, found) =
        (symmetric.is_some(), symmetric.or_else(|| found.arg(SCALE, found.get("scale")?))?);
    let level = |name| found.number(name).filter(|&it| f64::from(it as i8) == it);
    let (min, max) = (level("min")?, level("max")?);
    let is_zero_point = |arg: &Arg| {
        let source = arg.value().map_or_else(|| arg.clone(), |x| whole_numbers_behind(b, x).into());
        match is_symmetric {
            true => uniform(b, &source) == Some(((min + max + 1.0) / 2.0).trunc()),
            false => found.arg(ZERO_POINT, &source).is_some(),
        }
    };
    let fits = min < max
        && found.number("span")? == (max - min) / if is_symmetric { 2.0 } else { 1.0 }
        && is_zero_point(found.get("added")?)
        && is_zero_point(taken);
    let (range, epsilon) = ([min as i8, max as i8], found.number("epsilon")? as f32);
    Some((
        found.tensor("x", F32).filter(|_| fits)?,
        RowQuantization { is_symmetric, range, epsilon },
    ))
}

/// Looks through views, and casts that keep any `i8`.
fn whole_numbers_behind(b: &Builder, x: ValueId) -> ValueId {
    match maker(b, viewed(b, x)) {
        Some(("aten::_to_copy", &[Arg::Value(source), ..]))
            if b.ty(x).is_ok_and(|ty| !matches!(ty.dtype, U8 | DType::Bool)) =>
        {
            whole_numbers_behind(b, source)
        }
        _ => viewed(b, x),
    }
}

/// The value that a tensor has throughout.
fn uniform(b: &Builder, arg: &Arg) -> Option<f64> {
    let Some(x) = arg.value() else { return number(b, arg) };
    if let Some(("aten::full", [_, value])) = maker(b, x) {
        return number(b, value);
    }
    let values = b.constant_of(x)?.to_vec::<f64>().ok()?;
    values.first().copied().filter(|first| values.iter().all(|value| value == first))
}
