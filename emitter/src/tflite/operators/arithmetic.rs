//! Functions of two elements or more, which broadcast.

use arenite_runtime::DType;
use arenite_runtime::fixed::{Multiplier, headroom};

use super::Build::One;
use super::Entry;
use crate::error::{Result, invalid, unsupported};
use crate::graph::layer::{FixedPoint, Kind, Layer};
use crate::graph::{Builder, Constant, TensorType, ValueId, broadcast};
use crate::tflite::op::Op;

pub(super) const ALL: &[Entry] = &[
    ("ADD", One(|op| arithmetic(op, "add", |b, x, y| b.add(x, y)))),
    ("SUB", One(|op| arithmetic(op, "sub", |b, x, y| b.sub(x, y)))),
    ("MUL", One(|op| arithmetic(op, "mul", |b, x, y| b.mul(x, y)))),
    ("DIV", One(|op| arithmetic(op, "div", |b, x, y| quotient(b, x, y, "trunc")))),
    (
        "SQUARED_DIFFERENCE",
        One(|op| {
            arithmetic(op, "squared_difference", |b, x, y| b.sub(x, y).and_then(|it| b.mul(it, it)))
        }),
    ),
    (
        "PRELU",
        One(|op| {
            arithmetic(op, "prelu", |b, x, slope| {
                let (is_above, below) =
                    (b.pointwise_to(DType::Bool, "gt", args![x, 0])?, b.mul(x, slope)?);
                b.choose(is_above, x, below)
            })
        }),
    ),
    (
        "FLOOR_DIV",
        One(|op| {
            let [x, y] = plain(op)?;
            let quotient = quotient(op.b, x, y, "floor")?;
            if op.b.ty(x)?.dtype.is_float() { op.b.unary("floor", quotient) } else { Ok(quotient) }
        }),
    ),
    ("FLOOR_MOD", One(|op| plain(op).and_then(|[x, y]| op.b.pointwise("remainder", args![x, y])))),
    ("POW", One(|op| plain(op).and_then(|[x, y]| op.b.pointwise("pow", args![x, y])))),
    // On quantized tensors Micro heeds no scales in these, nor in a selection.
    (
        "MAXIMUM MINIMUM LOGICAL_AND LOGICAL_OR",
        One(|op| {
            let args = args![op.input(0)?, op.input(1)?];
            op.b.pointwise(&op.operator.name.to_lowercase(), args)
        }),
    ),
    ("EQUAL", One(|op| compare(op, "eq"))),
    ("NOT_EQUAL", One(|op| compare(op, "ne"))),
    ("GREATER", One(|op| compare(op, "gt"))),
    ("GREATER_EQUAL", One(|op| compare(op, "ge"))),
    ("LESS", One(|op| compare(op, "lt"))),
    ("LESS_EQUAL", One(|op| compare(op, "le"))),
    ("SELECT SELECT_V2", One(select)),
    ("ADD_N", One(add_all)),
];

/// Both operands, which must stand for themselves.
fn plain(op: &mut Op<'_, '_>) -> Result<[ValueId; 2]> {
    match op.is_quantized(0)? {
        true => Err(unsupported!("it takes no quantized tensors; leave it in floats")),
        false => Ok([op.input(0)?, op.input(1)?]),
    }
}

/// Integers are rounded in this way, and floats not at all.
fn quotient(b: &mut Builder, x: ValueId, y: ValueId, rounding: &str) -> Result<ValueId> {
    match b.ty(x)?.dtype.is_float() {
        true => b.pointwise("div", args![x, y]),
        false => b.pointwise("div.out_mode", args![x, y, rounding]),
    }
}

fn arithmetic(
    op: &mut Op<'_, '_>,
    operation: &'static str,
    plainly: fn(&mut Builder, ValueId, ValueId) -> Result<ValueId>,
) -> Result<ValueId> {
    let (operands, bounds) = ([op.input(0)?, op.input(1)?], op.activation(0)?);
    if !op.is_quantized(0)? {
        let y = plainly(op.b, operands[0], operands[1])?;
        return op.clamp(y, bounds);
    }
    let (a, b, to) = (op.coding(0)?, op.coding(1)?, op.result_coding()?);
    // Sums are made at twice the larger scale, so that they cannot overflow.
    let (common, room) =
        (2.0 * a.scale.max(b.scale), (1 << headroom(operation, op.is_wide(0)?)) as f32);
    let aligned = |last: f64| [a.wide() / f64::from(common), b.wide() / f64::from(common), last];
    let factors = match operation {
        "add" | "sub" => aligned(f64::from(common) / f64::from(room) / to.wide()),
        "squared_difference" => {
            aligned(f64::from(common).powi(2) / f64::from(room * room * to.scale))
        }
        "div" => [0.0, 0.0, a.wide() / (b.wide() * to.wide())],
        _ => [a.wide() / to.wide(), 0.0, a.wide() * b.wide() / to.wide()],
    };
    let (shapes, multipliers) = (
        [op.sized(0)?.0, op.sized(1)?.0].map(|it| op.b.ty(it)),
        factors.map(Multiplier::of).into(),
    );
    let [first, second] = shapes;
    let shape = TensorType::new(DType::I8, broadcast(&first?.dims, &second?.dims)?).bounds();
    op.fixed_layer(
        Layer::new(Kind::Binary(operation), operands),
        FixedPoint { multipliers, ..Default::default() },
        bounds,
        &shape,
    )
}

/// An input of `i8` as `i32`, by a function of its steps from the zero point of input `like`.
pub(super) fn widened(
    op: &mut Op<'_, '_>,
    nth: usize,
    like: usize,
    word: impl Fn(i32) -> i32,
) -> Result<ValueId> {
    let (x, center) = (op.input(nth)?, op.coding(like)?.zero_point);
    if op.b.ty(x)?.dtype != DType::I8 {
        return Err(unsupported!("of quantized tensors it takes only int8"));
    }
    op.importer.constants.spend(4 * 256)?;
    let entries: Vec<_> = (0..=u8::MAX).map(|byte| word(i32::from(byte as i8) - center)).collect();
    let table = op.b.constant(Constant::new(&[256], &entries)?);
    op.b.call("arenite::quantized_lookup", args![x, table], op.b.ty(x)?.with_dtype(DType::I32))
}

fn compare(op: &mut Op<'_, '_>, operator: &str) -> Result<ValueId> {
    let mut operands = [op.input(0)?, op.input(1)?];
    if op.b.ty(operands[0])?.dtype != DType::U8 && op.is_quantized(0)? {
        for (nth, operand) in operands.iter_mut().enumerate() {
            let (coding, is_wide) = (op.coding(nth)?, op.is_wide(nth)?);
            *operand = match is_wide {
                true => op.layer(
                    Layer::new(Kind::Dequantize, [*operand]),
                    op.b.ty(*operand)?.with_dtype(DType::F32),
                )?,
                false => {
                    widened(op, nth, nth, |steps| Multiplier::of(coding.wide()).apply(steps << 8))?
                }
            };
        }
    }
    op.b.pointwise_to(DType::Bool, operator, args![operands[0], operands[1]])
}

fn select(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (mut condition, yes, no) = (op.input(0)?, op.input(1)?, op.input(2)?);
    // The older form's vector chooses whole rows.
    if op.operator.name == "SELECT" && op.b.ty(condition)?.rank() == 1 {
        condition = op.b.along(condition, 0, op.b.ty(yes)?.rank().max(1))?;
    }
    op.b.choose(condition, yes, no)
}

/// The terms of a sum of many `i8` have 20 bits of room, less one for their halved scale.
pub(super) const TERM_BITS: u32 = 19;

/// From a sum of such terms to the result. Micro starts that sum at the input's zero point, negated.
pub(super) fn from_terms(op: &mut Op<'_, '_>, sum: ValueId) -> Result<ValueId> {
    let (from, to, [min, max]) = (op.coding(0)?, op.result_coding()?, op.range()?);
    let scale =
        op.multipliers(&[Multiplier::of(from.wide() / f64::from(1 << TERM_BITS) / to.wide()); 2])?;
    let args = args![sum, scale, from.zero_point << TERM_BITS, to.zero_point, min, max];
    op.b.call("arenite::fixed_rescale", args, op.result_like(sum)?)
}

fn add_all(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (is_quantized, mut sum) = (op.is_quantized(0)?, None);
    for nth in 0..op.operator.inputs.len() {
        let term = if is_quantized {
            widened(op, nth, 0, |steps| steps << TERM_BITS)?
        } else {
            op.input(nth)?
        };
        sum = Some(sum.map_or(Ok(term), |sum| op.b.add(sum, term))?);
    }
    let sum = sum.ok_or_else(|| invalid!("it has no input"))?;
    if is_quantized { from_terms(op, sum) } else { Ok(sum) }
}
