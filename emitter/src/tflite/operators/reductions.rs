//! Operators that go along whole dimensions.

use arenite_runtime::DType;
use arenite_runtime::fixed::Multiplier;

use super::Build::One;
use super::Entry;
use super::activations::radius;
use super::arithmetic::{TERM_BITS, from_terms, widened};
use crate::error::{Result, unsupported};
use crate::graph::{Constant, Dim, TensorType, ValueId};
use crate::tflite::op::Op;

pub(super) const ALL: &[Entry] = &[
    ("MEAN", One(|op| sum(op, true))),
    ("SUM", One(|op| sum(op, false))),
    ("REDUCE_MAX", One(|op| reduce(op, |op, x, axes| op.b.reduce("amax", x, axes)))),
    ("REDUCE_MIN", One(|op| reduce(op, |op, x, axes| op.b.reduce("amin", x, axes)))),
    ("REDUCE_ANY", One(|op| reduce(op, |op, x, axes| op.b.reduce("any", x, axes)))),
    (
        "REDUCE_ALL",
        One(|op| {
            reduce(op, |op, x, axes| {
                let fails = op.b.unary("logical_not", x)?;
                let any = op.b.reduce("any", fails, axes)?;
                op.b.unary("logical_not", any)
            })
        }),
    ),
    ("ARG_MAX", One(|op| position(op, "argmax"))),
    ("ARG_MIN", One(|op| position(op, "argmin"))),
    ("CUMSUM", One(running_sum)),
    ("SOFTMAX", One(softmax)),
    ("LOG_SOFTMAX", One(log_softmax)),
    ("L2_NORMALIZATION", One(l2_normalize)),
];

/// `build` leaves the reduced dimensions with size one.
fn reduce(
    op: &mut Op<'_, '_>,
    build: impl FnOnce(&mut Op<'_, '_>, ValueId, &[usize]) -> Result<ValueId>,
) -> Result<ValueId> {
    let (x, _) = op.sized(0)?;
    let ty = op.b.ty(x)?;
    let mut axes = op.ints(1)?.into_iter().map(|dim| ty.axis(dim)).collect::<Result<Vec<_>>>()?;
    axes.sort_unstable();
    axes.dedup();
    axes.retain(|&axis| axis < ty.rank());
    let (y, keeps) = (build(op, x, &axes)?, op.options.flag(0)?);
    let dims =
        op.b.ty(y)?.dims.into_iter().enumerate().filter(|(axis, _)| keeps || !axes.contains(axis));
    op.b.view(y, dims.map(|(_, size)| size))
}

fn sum(op: &mut Op<'_, '_>, is_mean: bool) -> Result<ValueId> {
    reduce(op, |op, x, axes| {
        let ty = op.b.ty(x)?;
        if ty.dtype.is_float() {
            return op.b.reduce(if is_mean { "mean" } else { "sum" }, x, axes);
        }
        let count: usize = axes.iter().map(|&axis| ty.bounds()[axis]).product();
        let dims = (0..ty.rank())
            .map(|axis| if axes.contains(&axis) { Dim::from(1) } else { ty.dims[axis].clone() });
        let words = TensorType::new(ty.dtype.promote(DType::I32), dims);
        let sum = match axes {
            [] => op.b.cast(x, words.dtype)?,
            _ => op.b.call("sum.IntList_out", args![x, axes, true, words.dtype as i64], words)?,
        };
        if !op.is_quantized(0)? {
            return op.b.pointwise("div", args![sum, if is_mean { count } else { 1 }, "trunc"]);
        }
        let (from, to, [min, max]) = (op.coding(0)?, op.result_coding()?, op.range()?);
        let mut scale = Multiplier::of(from.wide() / to.wide());
        if is_mean && count > 0 {
            // The division goes into the mantissa, which is first shifted as far as it will then fit.
            let bits = (count.ilog2() as i32).min(31 + scale.shift);
            scale = Multiplier {
                mantissa: ((i64::from(scale.mantissa) << bits) / count as i64) as i32,
                shift: scale.shift - bits,
            };
        }
        let center = from.zero_point.wrapping_mul(count as i32);
        let args = args![sum, op.multipliers(&[scale; 2])?, center, to.zero_point, min, max];
        op.b.call("arenite::fixed_rescale", args, op.result_like(sum)?)
    })
}

fn position(op: &mut Op<'_, '_>, operator: &str) -> Result<ValueId> {
    let (x, dim) = (op.input(0)?, op.int(1)?);
    let mut ty = op.b.ty(x)?.with_dtype(DType::I64);
    ty.dim(dim)?;
    ty.dims.remove(ty.axis(dim)?);
    let positions = op.b.call(operator, args![x, dim], ty)?;
    op.b.cast(positions, op.output(0)?.dtype()?)
}

fn running_sum(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (is_quantized, dim, is_reversed) = (op.is_quantized(0)?, op.int(1)?, op.options.flag(1)?);
    let turned = |op: &mut Op<'_, '_>, x| if is_reversed { op.b.flip(x, &[dim]) } else { Ok(x) };
    let terms =
        if is_quantized { widened(op, 0, 0, |steps| steps << TERM_BITS)? } else { op.input(0)? };
    let (mut terms, ty) = (turned(op, terms)?, op.b.ty(terms)?);
    if op.options.flag(0)? {
        // Each sum leaves out its own term.
        let earlier = op.b.slice(terms, dim, 0, -1)?;
        terms = op.b.pad(earlier, dim, [1.into(), 0.into()])?;
    }
    let sums = op.b.call("cumsum", args![terms, dim, ty.dtype as i64], ty)?;
    let sums = turned(op, sums)?;
    if is_quantized { from_terms(op, sums) } else { Ok(sums) }
}

/// What gives `i8` logits five integer bits.
fn into_logits(op: &Op<'_, '_>, beta: f32) -> Result<Multiplier> {
    Ok(Multiplier::of(
        (f64::from(beta) * op.coding(0)?.wide() * f64::from(1 << 26)).min(i32::MAX.into()),
    ))
}

fn softmax(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (x, beta) = (op.input(0)?, op.options.float(0)?);
    let ty = op.result_like(x)?;
    if !op.is_quantized(0)? {
        let x = op.b.mul(x, f64::from(beta))?;
        return op.b.call("_softmax", args![x, -1, false], ty);
    } else if !op.is_wide(0)? {
        let scale = into_logits(op, beta)?;
        let args = args![op.b.cast(x, ty.dtype)?, op.multipliers(&[scale])?, radius(5, scale)];
        return op.b.call("arenite::fixed_softmax", args, ty);
    }
    let scale = Multiplier::of(op.coding(0)?.wide() * f64::from(beta) / (10.0 / 65535.0));
    let tables = [lines(10.0, 32767, f32::exp), lines(1.0, -32768, |x| 1.0 / (1.0 + x))];
    let args = args![
        x,
        op.multipliers(&[scale])?,
        op.b.constant(Constant::new(&[2, 513], &tables.concat())?)
    ];
    op.b.call("arenite::fixed_int16_softmax", args, ty)
}

/// The ends of 512 straight pieces over all of `i16`, which spans `width` and has this zero point. Each
/// is moved by half of what its piece would be off in the middle.
fn lines(width: f32, zero_point: i32, function: fn(f32) -> f32) -> Vec<i16> {
    let ends = |scale: f32, zero_point: i32| {
        [-32768, 32767].map(|level: i32| scale * (level - zero_point) as f32)
    };
    let ([first, last], [low, high]) = (ends(width / 65535.0, zero_point), ends(2.0 / 65535.0, 0));
    let (step, steps) = ((last - first) / 512.0, |x| function(x) * (65536.0 / (high - low)));
    let entry = |nth: i16| {
        let (start, end) = (first + f32::from(nth) * step, first + f32::from(nth + 1) * step);
        let own = steps(start).round();
        let error = ((steps(end) + own) / 2.0).round() - steps(start + step / 2.0).round();
        (own - (error / 2.0).round()) as i16
    };
    (0..512).map(entry).chain([steps(last).round() as i16]).collect()
}

fn log_softmax(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let x = op.input(0)?;
    if !op.is_quantized(0)? {
        return op.b.call("_log_softmax", args![x, -1, false], op.result_like(x)?);
    }
    only_int8(op)?;
    let scale = into_logits(op, 1.0)?;
    let back = Multiplier::of(2_f64.powi(31 - scale.shift) / f64::from(scale.mantissa.max(1)));
    let args = args![x, op.multipliers(&[scale, back])?, radius(5, scale)];
    op.b.call("arenite::fixed_log_softmax", args, op.result_like(x)?)
}

fn l2_normalize(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let x = op.input(0)?;
    if op.is_quantized(0)? {
        only_int8(op)?;
        return op.b.call(
            "arenite::fixed_l2_normalize",
            args![x, op.coding(0)?.zero_point],
            op.result_like(x)?,
        );
    }
    let (squares, last) = (op.b.mul(x, x)?, op.b.ty(x)?.axis(-1)?);
    let sum = op.b.reduce("sum", squares, &[last])?;
    let norm = op.b.unary("sqrt", sum)?;
    let norm = op.b.pointwise("clamp.out", args![norm, 1e-6])?;
    op.b.pointwise("div", args![x, norm])
}

fn only_int8(op: &Op<'_, '_>) -> Result<()> {
    if op.is_wide(0)? {
        Err(unsupported!("of quantized tensors it takes only int8"))
    } else {
        Ok(())
    }
}
