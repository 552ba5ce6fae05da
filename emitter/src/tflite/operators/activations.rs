//! Functions of one element, and conversions. On eight bits each is a table, which is filled here.

use arenite_runtime::DType;
use arenite_runtime::fixed::{self, Multiplier, shift_right};

use super::Build::One;
use super::Entry;
use crate::error::{Result, invalid, unsupported};
use crate::graph::layer::{FixedPoint, Kind, Layer};
use crate::graph::{Builder, Constant, ValueId};
use crate::passes::constant_value;
use crate::tflite::op::{Coding, Op};
use crate::tflite::schema::Tensor;

pub(super) const ALL: &[Entry] = &[
    (
        "CEIL COS EXP FLOOR LOG LOGICAL_NOT NEG ROUND SIGN SIN SQRT",
        One(|op| {
            let name = op.operator.name.to_lowercase();
            function(op, &|b, x| b.unary(&name, x))
        }),
    ),
    ("SQUARE", One(|op| function(op, &|b, x| b.mul(x, x)))),
    (
        "GELU",
        One(|op| {
            let form = if op.options.flag(0)? { "tanh" } else { "none" };
            function(op, &|b, x| b.call("gelu", args![x, form], b.ty(x)?))
        }),
    ),
    ("ELU", One(|op| function(op, &|b, x| b.unary("elu", x)))),
    (
        "ABS",
        One(|op| {
            if op.is_quantized(0)? {
                scaled_sides(op, [1.0, -1.0], None)
            } else {
                function(op, &|b, x| b.unary("abs", x))
            }
        }),
    ),
    ("RELU", One(|op| relu(op, [0.0, f32::INFINITY]))),
    ("RELU_0_TO_1", One(|op| relu(op, [0.0, 1.0]))),
    ("RELU_N1_TO_1", One(|op| relu(op, [-1.0, 1.0]))),
    ("RELU6", One(relu6)),
    ("LEAKY_RELU", One(leaky_relu)),
    ("HARD_SWISH", One(hard_swish)),
    ("LOGISTIC", One(|op| sigmoid(op, false))),
    ("TANH", One(|op| sigmoid(op, true))),
    ("RSQRT", One(rsqrt)),
    ("QUANTIZE", One(quantize)),
    (
        "DEQUANTIZE",
        One(|op| {
            let (x, stored) = (op.input(0)?, op.tensor(0)?);
            let y = dequantized(op, x, stored, stored.quantized_axis)?;
            op.importer.widened.extend(stored.data.as_ref().map(|_| (y, stored)));
            Ok(y)
        }),
    ),
];

/// The result for each integer of the input, less its zero point.
fn table(op: &mut Op<'_, '_>, level: impl Fn(i32) -> i32) -> Result<ValueId> {
    let (x, center, [min, max]) = (op.input(0)?, op.coding(0)?.zero_point, op.range()?);
    let [low, high] =
        op.b.ty(x)?.integers().ok_or_else(|| invalid!("its input is not of integers"))?;
    op.importer.constants.spend(4 * 256)?;
    let entries =
        (low..=high).take(256).map(|it| level(it - center).clamp(min, max) as f32).collect();
    op.layer(Layer::new(Kind::Table(entries), [x]), op.result_like(x)?)
}

/// A function that has no arithmetic of its own on integers.
fn function(
    op: &mut Op<'_, '_>,
    apply: &dyn Fn(&mut Builder, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    let x = op.input(0)?;
    if !op.is_quantized(0)? {
        return apply(op.b, x);
    } else if op.is_wide(0)? {
        let floats = dequantized(op, x, op.tensor(0)?, 0)?;
        let y = apply(op.b, floats)?;
        return quantized(op, y);
    }
    let (from, to) = (op.coding(0)?, op.result_coding()?);
    let values: Vec<_> =
        (-128..128).map(|level| from.scale * (level - from.zero_point) as f32).collect();
    let values = op.b.constant(Constant::new(&[256], &values)?);
    let results = apply(op.b, values)?;
    let results = constant_value(op.b, results)
        .ok_or_else(|| unsupported!("it takes no int8"))?
        .to_vec::<f32>()?;
    let steps = |result: f32| (result * to.scale.recip()).round() as i32;
    table(op, |centered| {
        steps(results[(centered + from.zero_point + 128) as usize]).saturating_add(to.zero_point)
    })
}

/// Multiplies what is above the zero point by one factor, and what is below by another.
fn rescale(op: &mut Op<'_, '_>, sides: [Multiplier; 2], [min, max]: [i32; 2]) -> Result<ValueId> {
    let (x, from, to) = (op.input(0)?, op.coding(0)?, op.result_coding()?);
    if op.b.ty(x)?.dtype.size() == 1 && op.output(0)?.dtype()?.size() < 4 {
        return table(op, |steps| {
            sides[usize::from(steps < 0)].apply(steps).wrapping_add(to.zero_point).clamp(min, max)
        });
    }
    let args = args![x, op.multipliers(&sides)?, from.zero_point, to.zero_point, min, max];
    op.b.call("arenite::fixed_rescale", args, op.result_like(x)?)
}

fn side(op: &Op<'_, '_>, slope: f32) -> Result<Multiplier> {
    Ok(Multiplier::of(op.coding(0)?.wide() * f64::from(slope) / op.result_coding()?.wide()))
}

/// A line on each side of zero.
fn scaled_sides(
    op: &mut Op<'_, '_>,
    slopes: [f32; 2],
    bounds: Option<[f32; 2]>,
) -> Result<ValueId> {
    let range = bounds.map_or_else(|| op.range(), |bounds| op.levels(bounds))?;
    rescale(op, [side(op, slopes[0])?, side(op, slopes[1])?], range)
}

fn relu(op: &mut Op<'_, '_>, bounds: [f32; 2]) -> Result<ValueId> {
    let x = op.input(0)?;
    if op.is_quantized(0)? { scaled_sides(op, [1.0; 2], Some(bounds)) } else { op.clamp(x, bounds) }
}

/// Micro clamps by the input's scale, and ignores the result's.
fn relu6(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let x = op.input(0)?;
    if !op.is_quantized(0)? {
        return op.clamp(x, [0.0, 6.0]);
    }
    let from = op.coding(0)?;
    let [zero, six] = [from.zero_point, from.level(6.0).min(op.range()?[1]).max(from.zero_point)];
    if op.is_wide(0)? {
        op.clamp(x, [zero as f32, six as f32])
    } else {
        table(op, |steps| (steps + zero).clamp(zero, six))
    }
}

fn leaky_relu(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (x, slope) = (op.input(0)?, op.options.float(0)?);
    if !op.is_quantized(0)? {
        return op.b.call("leaky_relu", args![x, f64::from(slope)], op.b.ty(x)?);
    } else if slope >= 0.0 {
        return scaled_sides(op, [1.0, slope], None);
    }
    // Micro changes the sign after it has rounded, which matters at a tie.
    let (sides, to) = ([side(op, 1.0)?, side(op, -slope)?], op.result_coding()?);
    let args = args![x, op.multipliers(&sides)?, op.coding(0)?.zero_point, 0, i32::MIN, i32::MAX];
    let steps = op.b.call("arenite::fixed_rescale", args, op.b.ty(x)?.with_dtype(DType::I32))?;
    let (steps, [min, max]) = (op.b.unary("abs", steps)?, op.range()?);
    let args = args![steps, op.multipliers(&[Multiplier::of(1.0); 2])?, 0, to.zero_point, min, max];
    op.b.call("arenite::fixed_rescale", args, op.result_like(x)?)
}

fn hard_swish(op: &mut Op<'_, '_>) -> Result<ValueId> {
    if !op.is_quantized(0)? || op.is_wide(0)? {
        return function(op, &|b, x| {
            let raised = b.add(x, 3.0)?;
            let gate = b.pointwise("clamp.out", args![raised, 0.0, 6.0])?;
            let product = b.mul(x, gate)?;
            b.pointwise("div", args![product, 6.0])
        });
    }
    // In 16 bits: the input times a gate that goes from 0 at -3 to 1 at 3.
    let (fine, to) = (op.coding(0)?.scale / 128.0, op.result_coding()?);
    let [out, gating] =
        [fine / to.scale, fine / (3.0 / 32768.0)].map(|it| Multiplier::of(it.into()));
    let times = |value: i32, by: Multiplier| (value * by.short_mantissa() + (1 << 14)) >> 15;
    let doubled = |value: i32, times: i32| {
        (i64::from(value) << times.clamp(0, 16)).clamp(-32768, 32767) as i32
    };
    let halved = |value: i32, times: i32| shift_right(value, times.clamp(0, 31) as u32);
    table(op, |steps| {
        let gate = times(doubled(steps << 7, gating.shift - 1), gating);
        let gate = (halved(doubled(gate, gating.shift.min(1)), -gating.shift) + (1 << 15)) >> 1;
        halved(gate * times(steps << 7, out) / (1 << 15), -out.shift) + to.zero_point
    })
}

fn sigmoid(op: &mut Op<'_, '_>, is_tanh: bool) -> Result<ValueId> {
    let x = op.input(0)?;
    if !op.is_quantized(0)? {
        return op.b.unary(if is_tanh { "tanh" } else { "sigmoid" }, x);
    } else if op.is_wide(0)? {
        let args =
            args![x, op.multipliers(&[into_curve(op.coding(0)?, is_tanh)])?, curve(op.b)?, is_tanh];
        return op.b.call("arenite::fixed_sigmoid", args, op.result_like(x)?);
    }
    let scale = Multiplier::of(op.coding(0)?.wide() * f64::from(1 << 27));
    let radius = radius(4, scale);
    table(op, |steps| {
        // The function of the input's size, with no integer bits.
        let (size, sign) = (scale.apply(steps).wrapping_abs(), steps.signum());
        match (is_tanh, sign) {
            _ if steps.abs() >= radius => {
                if steps > -radius {
                    127
                } else {
                    -128
                }
            }
            (_, 0) => 0,
            (true, _) => {
                shift_right(sign * fixed::one_less_over_one_plus(fixed::exp(-size, 5)), 24)
            }
            (false, _) => {
                let above = fixed::inverse_of_one_plus(fixed::exp(-size, 4));
                shift_right(if sign > 0 { above } else { i32::MAX - above }, 23) - 128
            }
        }
    })
}

/// The most steps that a multiplier can bring to a number with so many integer bits.
pub(super) fn radius(integer_bits: i32, scale: Multiplier) -> i32 {
    (f64::from((1 << integer_bits) - 1) * 2_f64.powi(31 - integer_bits - scale.shift)) as i32
}

/// What brings `i16` to the steps of [`curve`].
fn into_curve(from: Coding, is_tanh: bool) -> Multiplier {
    let (power, mut factor, mut shift) = (from.scale.log2() + 12.0, from.wide() * 12288.0, 0);
    if (power - power.round()).abs() < 1e-3
        && (power.round() == 0.0 || power.round() == 1.0 && is_tanh)
    {
        return Multiplier { mantissa: 3 << power.round() as i32, shift };
    }
    while factor <= 32767.0 / 2.0 && shift <= 30 {
        (factor, shift) = (2.0 * factor, shift + 1);
    }
    Multiplier { mantissa: factor as i32, shift }
}

/// The sigmoid at steps of 1/24, in 65536ths.
pub(super) fn curve(b: &mut Builder) -> Result<ValueId> {
    /// A bit for each entry that Micro has one above the nearest, to make up for interpolating.
    const RAISED: [u64; 4] = [0xC046_7BAE_FA7B_D110, 0x0011_0090_2044_0005, 0x80, 1 << 63];
    let entry = |nth: usize| {
        let nearest = (65536.0 / (1.0 + (nth as f64 / -24.0).exp())).round() as i32;
        nearest + (RAISED[nth / 64] >> (nth % 64) & 1) as i32
    };
    Ok(b.constant(Constant::of_integers(DType::I16, &[256], (0..256).map(entry))?))
}

fn rsqrt(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let x = op.input(0)?;
    if !op.is_quantized(0)? {
        return op.b.unary("rsqrt", x);
    }
    let (from, to, [min, max]) = (op.coding(0)?, op.result_coding()?, op.range()?);
    let scale = op.multipliers(&[Multiplier::of((from.wide().sqrt() * to.wide()).recip())])?;
    op.b.call(
        "arenite::fixed_rsqrt",
        args![x, scale, from.zero_point, to.zero_point, min, max],
        op.result_like(x)?,
    )
}

fn quantize(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let x = op.input(0)?;
    if op.b.ty(x)?.dtype.is_float() {
        return quantized(op, x);
    }
    rescale(op, [Multiplier::of(op.coding(0)?.wide() / op.result_coding()?.wide()); 2], op.range()?)
}

fn quantized(op: &mut Op<'_, '_>, floats: ValueId) -> Result<ValueId> {
    let layer =
        Layer { fixed: Some(FixedPoint::default().into()), ..Layer::new(Kind::Quantize, [floats]) };
    op.layer(layer, op.result_like(floats)?)
}

/// `x` as `f32`, where it holds elements of `stored`, whose scales go along this dimension.
pub(super) fn dequantized(
    op: &mut Op<'_, '_>,
    x: ValueId,
    stored: &Tensor<'_>,
    axis: usize,
) -> Result<ValueId> {
    let (ty, count) = (op.b.ty(x)?, stored.scales().len());
    if ty.dtype.is_float() {
        return op.b.cast(x, DType::F32);
    } else if count == 1 {
        let x = op.b.reinterpret(x, stored.ty()?.quantized.or(ty.quantized))?;
        return op.layer(Layer::new(Kind::Dequantize, [x]), ty.with_dtype(DType::F32));
    } else if !ty.dim(axis as i64)?.is(count as i64) || stored.zero_points().len() != count {
        return Err(invalid!("its scales do not fit its input"));
    }
    op.importer.constants.spend(8 * count)?;
    let mut along = |values: Vec<f32>| {
        let values = op.b.constant(Constant::new(&[count], &values)?);
        op.b.along(values, axis, ty.rank())
    };
    let (scales, centers) = (
        along(stored.scales().collect())?,
        along(stored.zero_points().map(|it| it as f32).collect())?,
    );
    let floats = op.b.cast(x, DType::F32)?;
    let steps = op.b.sub(floats, centers)?;
    op.b.mul(steps, scales)
}
