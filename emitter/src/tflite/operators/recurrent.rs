//! Layers whose state is in variable tensors.

use arenite_runtime::DType;
use arenite_runtime::fixed::Multiplier;

use super::Build::One;
use super::Entry;
use super::activations::{curve, dequantized};
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Constant, TensorType, ValueId};
use crate::tflite::op::Op;

pub(super) const ALL: &[Entry] = &[
    ("UNIDIRECTIONAL_SEQUENCE_LSTM", One(lstm)),
    ("SVDF", One(svdf)),
    ("CIRCULAR_BUFFER", One(circular_buffer)),
];

/// The positions of an LSTM's inputs. Weights and biases are four each, one for each gate.
const WEIGHTS: usize = 1;
const HIDDEN_WEIGHTS: usize = 5;
const BIASES: usize = 12;
const HIDDEN: usize = 18;
const CELL: usize = 19;
/// The code of that activation.
const TANH: u8 = 4;

/// Weights of floats, also if the file has them in fewer bits.
fn float_weights(op: &mut Op<'_, '_>, nth: usize) -> Result<ValueId> {
    let (x, stored) = (op.input(nth)?, op.tensor(nth)?);
    dequantized(op, x, stored, 0)
}

/// The four tensors from this position on, as `[units, gates, ..]`.
fn gates(op: &mut Op<'_, '_>, first: usize, shape: &[usize]) -> Result<ValueId> {
    let mut parts = Vec::new();
    for nth in first..first + 4 {
        let part = if op.is_quantized(0)? { op.input(nth)? } else { float_weights(op, nth)? };
        parts.push(op.view(part, shape)?);
    }
    let Some(constants) =
        parts.iter().map(|&it| crate::passes::constant_value(op.b, it)).collect::<Option<Vec<_>>>()
    else {
        return op.b.stack(&parts, 1);
    };
    op.importer.constants.spend(4 * constants[0].byte_len())?;
    let (dtype, bytes) =
        (constants[0].tensor_type().dtype, constants.iter().flat_map(|it| it.bytes().into_owned()));
    let stacked = Constant::from_bytes(dtype, &[&[4], shape].concat(), bytes.collect())?;
    Ok(op.b.constant(stacked.permuted(&[1, 0, 2][..=shape.len()])))
}

fn lstm(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let is_plain =
        [9, 10, 11, 16, 17, 20, 21, 22, 23].into_iter().all(|nth| !op.has(nth)) && op.has(WEIGHTS);
    if !is_plain || op.options.byte(0)? != TANH || op.options.flag(5)? {
        return Err(unsupported!(
            "it takes four gates and tanh, with no peepholes, projection or layer norm, as in Micro"
        ));
    }
    let (is_time_major, (mut x, [mut batch, mut time, inputs])) =
        (op.options.flag(3)?, op.exactly(0)?);
    if is_time_major {
        (x, batch, time) = (op.b.transpose(x, 0, 1)?, time, batch);
    }
    let [units, _] = op.exactly(WEIGHTS)?.1;
    let (hidden, cell) = (op.input(HIDDEN)?, op.input(CELL)?);
    let (hidden, cell) = (op.view(hidden, &[batch, units])?, op.view(cell, &[batch, units])?);
    let mut args = args![
        cell,
        hidden,
        x,
        gates(op, WEIGHTS, &[units, inputs])?,
        gates(op, HIDDEN_WEIGHTS, &[units, units])?,
        gates(op, BIASES, &[units])?
    ];
    let (clip, results) =
        (op.options.float(1)?, vec![op.b.ty(cell)?, op.result(&[batch, time, units])?]);
    let operator = if op.is_quantized(0)? {
        let clip = if clip > 0.0 {
            (f64::from(clip) / op.coding(CELL)?.wide()).min(32767.0) as i32
        } else {
            32768
        };
        let multipliers = lstm_multipliers(op)?;
        args.extend(args![
            clip,
            op.multipliers(&multipliers)?,
            curve(op.b)?,
            op.coding(0)?.zero_point,
            op.coding(HIDDEN)?.zero_point
        ]);
        "arenite::fixed_lstm"
    } else {
        args.push(if clip > 0.0 { clip.into() } else { f64::INFINITY }.into());
        "arenite::lstm"
    };
    let made = op.b.call_many(operator, args, results)?;
    let last = op.b.select(made[1], 1, -1)?;
    op.write_variable(HIDDEN, last)?;
    op.write_variable(CELL, made[0])?;
    if is_time_major { op.b.transpose(made[1], 0, 1) } else { Ok(made[1]) }
}

/// A gate's sum has steps of 2⁻¹², and what it gives has steps of 2⁻¹⁵.
fn lstm_multipliers(op: &Op<'_, '_>) -> Result<Vec<Multiplier>> {
    let (mut multipliers, gate, cell) = (Vec::new(), 2_f64.powi(-15), op.coding(CELL)?.wide());
    for (input, first) in [(0, WEIGHTS), (HIDDEN, HIDDEN_WEIGHTS)] {
        for nth in first..first + 4 {
            let weights = op.tensor(nth)?.coding().filter(|&(_, zero_point)| zero_point == 0);
            let (scale, _) = weights.ok_or_else(|| {
                unsupported!("each of its weights needs one scale, and no zero point")
            })?;
            multipliers.push(Multiplier::of(op.coding(input)?.wide() * f64::from(scale) * 4096.0));
        }
    }
    multipliers.extend(
        [gate, gate * gate / cell, gate * gate / op.coding(HIDDEN)?.wide()].map(Multiplier::of),
    );
    let shift = (cell.log2().round() as i32 + 12).clamp(-31, 15);
    multipliers.push(Multiplier { mantissa: 3 << shift.max(0), shift: (-shift).max(0) });
    Ok(multipliers)
}

fn svdf(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let ((x, [batch, _]), (time_weights, [filters, memory]), state) =
        (op.exactly(0)?, op.exactly(2)?, op.input(4)?);
    let (rank, state) = (op.options.positive(0)?, op.view(state, &[batch, filters, memory])?);
    let (result, bias) =
        (op.result(&[batch, filters / rank])?, op.has(3).then(|| op.input(3)).transpose()?);
    if op.is_quantized(0)? {
        let [from, weights, time, kept, to] =
            [op.coding(0)?, op.coding(1)?, op.coding(2)?, op.coding(4)?, op.result_coding()?];
        let factors =
            [from.wide() * weights.wide() / kept.wide(), kept.wide() * time.wide() / to.wide()];
        let bias =
            bias.map_or_else(|| op.b.full(TensorType::new(DType::I32, [result.dim(1)?]), 0), Ok)?;
        let multipliers = op.multipliers(&factors.map(Multiplier::of))?;
        let args = args![
            state,
            x,
            op.input(1)?,
            time_weights,
            bias,
            multipliers,
            from.zero_point,
            kept.zero_point,
            to.zero_point
        ];
        // Micro applies no activation here, and leaves a ReLU to the result's range.
        let made = op.b.call_many("arenite::fixed_svdf", args, vec![op.b.ty(state)?, result])?;
        op.write_variable(4, made[0])?;
        return Ok(made[1]);
    }
    let (weights, time_weights) = (float_weights(op, 1)?, float_weights(op, 2)?);
    let weights = op.b.transpose(weights, 0, 1)?;
    let newest = op.b.call("mm", args![x, weights], op.result(&[batch, filters])?)?;
    let parts = [op.b.slice(state, 2, 1, memory as i64)?, op.b.unsqueeze(newest, 2)?];
    let state = op.b.cat(&parts, 2)?;
    op.write_variable(4, state)?;
    let products = op.b.mul(state, time_weights)?;
    let products = op.view(products, &[batch, filters / rank, rank * memory])?;
    let sums = op.b.reduce("sum", products, &[2])?;
    let y = op.b.view(sums, result.dims)?;
    let y = bias.map_or(Ok(y), |bias| op.b.add(y, bias))?;
    if op.options.byte(1)? == TANH { op.b.unary("tanh", y) } else { op.clamp(y, op.activation(1)?) }
}

/// Its output is its last inputs.
fn circular_buffer(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (x, ty) = (op.input(0)?, op.output(0)?.ty()?);
    let slots = ty
        .dim(1)?
        .fixed()
        .filter(|_| ty.rank() == 4)
        .ok_or_else(|| invalid!("its result needs 4 dimensions"))?;
    // Without the option, Micro goes by the number of slots.
    let usual = if [5, 13, 25].contains(&slots) { 1.0 } else { 2.0 };
    if op.custom("cycles_max")?.filter(|&cycles| cycles > 0.0).unwrap_or(usual) > 1.0 {
        return Err(unsupported!(
            "it abandons some calls half-way, which then have no outputs; convert the model with resource variables, or with cycles_max=1"
        ));
    }
    let (name, state) = op.own_state("buffer", &ty)?;
    let parts = [op.b.slice(state, 1, 1, slots)?, x];
    let state = op.b.cat(&parts, 1)?;
    op.write(&name, state)?;
    Ok(state)
}
