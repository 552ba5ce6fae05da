//! Convolutions, products and pools.

use arenite_runtime::DType;
use arenite_runtime::fixed::Multiplier;

use super::Build::One;
use super::Entry;
use crate::error::{Result, invalid, unsupported};
use crate::graph::layer::{
    Conv, FixedPoint, Kind, Layer, Narrow, Pool, Reduction, Weights, Window,
};
use crate::graph::{Constant, Dim, ValueId, broadcast};
use crate::passes::constant_value;
use crate::tflite::op::Op;
use crate::tflite::schema::Element;

pub(super) const ALL: &[Entry] = &[
    ("CONV_2D", One(|op| convolution(op, false))),
    ("DEPTHWISE_CONV_2D", One(|op| convolution(op, true))),
    ("TRANSPOSE_CONV", One(transposed)),
    ("FULLY_CONNECTED", One(fully_connected)),
    ("BATCH_MATMUL", One(batch_matmul)),
    ("AVERAGE_POOL_2D MAX_POOL_2D L2_POOL_2D", One(pool)),
];

const NO_ACTIVATION: [f32; 2] = [f32::NEG_INFINITY, f32::INFINITY];
/// The code of `int32`, in an option that says what a missing bias would be.
const INT32: u8 = 2;

/// A layer with weights, apart from its kind.
struct Weighted {
    /// The positions of the input, the weights and the bias.
    operands: [usize; 3],
    /// What brings the weights' dimensions into a layer's order.
    order: &'static [usize],
    bounds: [f32; 2],
    /// Whether sums of `i16` have 32 bits, when there is no bias to tell by.
    sums_in_words: bool,
}

impl Weighted {
    fn build(
        &self,
        op: &mut Op<'_, '_>,
        x: ValueId,
        shape: &[usize],
        kind: impl FnOnce(Weights) -> Kind,
    ) -> Result<ValueId> {
        let [input, weights, bias] = self.operands;
        let (given, outputs) = (op.input(weights)?, shape[shape.len() - 1]);
        let stored =
            op.importer.widened.get(&given).copied().map_or_else(|| op.tensor(weights), Ok)?;
        let values = match op.importer.constants.of(stored)? {
            Some(values) => values,
            None => op.constant(weights)?,
        };
        op.importer.constants.spend(values.byte_len())?;
        let (values, dtype) = (values.permuted(self.order), values.tensor_type().dtype);
        let scales = match dtype {
            DType::I8 => per_output(stored.scales().map(f64::from), outputs)?,
            _ => Vec::new(),
        };
        let is_int4 = stored.element == Element::Int4;
        let zero_point = stored.zero_points().take(outputs).find(|&it| it != 0);
        if op.is_quantized(input)? {
            let is_linear = self.order.len() == 2 && stored.scales().len() == 1;
            // Only a linear layer with one scale heeds its weights' zero point.
            let zero_points =
                zero_point.filter(|_| is_linear).map_or(Vec::new(), |it| vec![it as i8; outputs]);
            let fixed = self.fixed_point(op, &scales)?;
            let layer = Layer::new(kind(Weights { values, scales, zero_points }), [x]);
            return op.fixed_layer(
                Layer { narrow: is_int4.then_some(Narrow::Nibbles), ..layer },
                fixed,
                self.bounds,
                shape,
            );
        } else if zero_point.is_some() && dtype == DType::I8 {
            return Err(unsupported!(
                "its weights have a zero point, though its input is of floats; quantize them symmetrically"
            ));
        }

        // Weights of fewer bits are widened just before each use, and their scales applied after it.
        let narrow = match dtype {
            DType::F32 => None,
            DType::I8 if is_int4 => Some(Narrow::Nibbles),
            DType::I8 | DType::F16 | DType::BF16 => Some(Narrow::As(dtype)),
            _ => {
                return Err(unsupported!(
                    "its weights are {dtype}; convert the model to float32 or int8"
                ));
            }
        };
        let values = if narrow.is_some() {
            Constant::new(values.shape(), &values.to_vec::<f32>()?)?
        } else {
            values
        };
        let mut bias = op.has(bias).then(|| op.input(bias)).transpose()?;
        bias = bias.map(|bias| op.view(bias, &[outputs])).transpose()?;
        let own_bias = bias.take_if(|_| scales.is_empty());
        let layer =
            Layer { narrow, bias: own_bias, ..Layer::new(kind(Weights::floats(values)), [x]) };
        let mut y = op.layer(layer, op.result(shape)?)?;
        if !scales.is_empty() {
            let scales = op.b.constant(Constant::new(
                &[outputs],
                &Vec::from_iter(scales.iter().map(|&it| it as f32)),
            )?);
            y = op.b.mul(y, scales)?;
        }
        let y = bias.map_or(Ok(y), |bias| op.b.add(y, bias))?;
        op.clamp(y, self.bounds)
    }

    fn fixed_point(&self, op: &mut Op<'_, '_>, scales: &[f64]) -> Result<FixedPoint> {
        let [input, _, bias] = self.operands;
        let (from, to) = (op.coding(input)?, op.result_coding()?);
        let multipliers =
            scales.iter().map(|&scale| Multiplier::of(from.wide() * scale / to.wide())).collect();
        let (bias, sums_in_words) = match op.has(bias) {
            true => (op.constant(bias)?.to_vec()?, op.tensor(bias)?.dtype()? == DType::I32),
            false => (Vec::new(), self.sums_in_words),
        };
        if scales.is_empty() || !bias.is_empty() && bias.len() != scales.len() && scales.len() > 1 {
            return Err(invalid!("its weights are not int8, or its bias does not fit them"));
        }
        Ok(FixedPoint { multipliers, bias, is_wide: op.is_wide(input)? && !sums_in_words })
    }
}

/// One scale may serve all outputs. Micro ignores the dimension that a file names for them.
fn per_output(
    scales: impl ExactSizeIterator<Item = f64> + Clone,
    outputs: usize,
) -> Result<Vec<f64>> {
    match [1, outputs].contains(&scales.len())
        && scales.clone().all(|it| it.is_finite() && it >= 0.0)
    {
        true => Ok(scales.cycle().take(outputs).collect()),
        false => {
            Err(invalid!("its weights need one valid scale, or one for each of {outputs} outputs"))
        }
    }
}

/// From the options `padding, stride_w, stride_h`, with which every such operator starts. Also gives
/// the height and the width of the result.
fn window(
    op: &Op<'_, '_>,
    image: [usize; 2],
    kernel: [usize; 2],
    dilation: [usize; 2],
) -> Result<(Window, [usize; 2])> {
    let (is_valid, stride) =
        (op.options.flag(0)?, [op.options.positive(2)?, op.options.positive(1)?]);
    let (mut padding, mut result) = ([[0; 2]; 2], [0; 2]);
    for axis in [0, 1] {
        let span = (kernel[axis] - 1) * dilation[axis] + 1;
        let starts = if is_valid { (image[axis] + 1).saturating_sub(span) } else { image[axis] };
        result[axis] = starts.div_ceil(stride[axis]);
        let last = result[axis]
            .checked_sub(1)
            .ok_or_else(|| invalid!("its window is larger than its input"))?;
        let total = (last * stride[axis] + span).saturating_sub(image[axis]);
        (padding[0][axis], padding[1][axis]) = (total / 2, total - total / 2);
    }
    Ok((Window { kernel, stride, dilation, padding }, result))
}

fn convolution(op: &mut Op<'_, '_>, is_depthwise: bool) -> Result<ValueId> {
    let ((x, [batch, height, width, channels]), (_, [first, rows, columns, last])) =
        (op.exactly(0)?, op.exactly(1)?);
    let (outputs, each, field) = if is_depthwise { (last, first, 4) } else { (first, last, 3) };
    let groups = channels / each;
    if groups * each != channels || !outputs.is_multiple_of(groups) {
        return Err(invalid!("its weights do not fit {channels} channels"));
    }
    let dilation = [op.options.dilation(field + 2)?, op.options.dilation(field + 1)?];
    let (window, [height, width]) = window(op, [height, width], [rows, columns], dilation)?;
    let weighted = Weighted {
        operands: [0, 1, 2],
        order: if is_depthwise { &[3, 1, 2, 0] } else { &[0, 1, 2, 3] },
        bounds: op.activation(field)?,
        sums_in_words: !is_depthwise && op.options.byte(6)? == INT32,
    };
    let kind =
        |weights| Kind::Conv(Conv { window, groups, weights, output_padding: None, planar: false });
    weighted.build(op, x, &[batch, height, width, outputs], kind)
}

/// Its padding is that of the convolution from its result back to its input.
fn transposed(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let ((x, [batch, height, width, channels]), (_, [outputs, rows, columns, inputs])) =
        (op.exactly(2)?, op.exactly(1)?);
    let said = &op.output(0)?.shape;
    let &[_, down @ (1..), across @ (1..), _] = &said[..] else {
        return Err(invalid!("its result has the shape {said:?}"));
    };
    if inputs != channels {
        return Err(invalid!("its weights do not fit {channels} channels"));
    }
    let ((mut window, _), mut extra) =
        (window(op, [down, across], [rows, columns], [1; 2])?, [0; 2]);
    for (axis, (from, to)) in [(height, down), (width, across)].into_iter().enumerate() {
        let (full, end) =
            ((from - 1) * window.stride[axis] + window.kernel[axis], window.padding[0][axis] + to);
        (window.padding[1][axis], extra[axis]) =
            (full.saturating_sub(end), end.saturating_sub(full));
    }
    let weighted = Weighted {
        operands: [2, 1, 3],
        order: &[0, 1, 2, 3],
        bounds: op.activation(3)?,
        sums_in_words: false,
    };
    let kind = |weights| {
        Kind::Conv(Conv { window, groups: 1, weights, output_padding: Some(extra), planar: false })
    };
    weighted.build(op, x, &[batch, down, across, outputs], kind)
}

fn fully_connected(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let ((x, mut shape), (weights, [outputs, depth])) = (op.sized(0)?, op.exactly(1)?);
    if op.options.flag(1)? {
        return Err(unsupported!("its weights are shuffled; convert the model without that"));
    }
    let rows = shape.iter().product::<usize>() / depth;
    let x = op.view(x, &[rows, depth])?;
    let (bounds, sums_in_words) = (op.activation(0)?, op.options.byte(4)? == INT32);
    let weighted = Weighted { operands: [0, 1, 2], order: &[0, 1], bounds, sums_in_words };
    let y = if is_constant(op, weights) {
        weighted.build(op, x, &[rows, outputs], Kind::Linear)?
    } else {
        let right = op.b.transpose(weights, 0, 1)?;
        product(op, &weighted, [x, right])?
    };
    match shape.last_mut().filter(|last| **last == depth) {
        Some(last) if op.options.flag(2)? => *last = outputs,
        _ => shape = vec![rows, outputs],
    }
    op.view(y, &shape)
}

fn is_constant(op: &Op<'_, '_>, value: ValueId) -> bool {
    op.importer.widened.contains_key(&value) || constant_value(op.b, value).is_some()
}

fn batch_matmul(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let mut factors = [op.sized(0)?.0, op.sized(1)?.0];
    let order: &[usize] = if op.options.flag(1)? { &[0, 1] } else { &[1, 0] };
    let weighted =
        Weighted { operands: [0, 1, 2], order, bounds: NO_ACTIVATION, sums_in_words: false };
    let is_linear =
        op.tensor(1)?.shape.len() == 2 && is_constant(op, factors[1]) && !op.is_wide(1)?;
    for (field, factor) in (0..).zip(&mut factors) {
        if op.b.ty(*factor)?.rank() < 2 {
            return Err(invalid!("a factor is no matrix"));
        } else if op.options.flag(field)? {
            *factor = op.b.transpose(*factor, -1, -2)?;
        }
    }
    let (mut shape, right) = (op.b.ty(factors[0])?.bounds(), op.b.ty(factors[1])?.bounds());
    if !is_linear || right.contains(&0) || shape.last() != right.first() {
        return product(op, &weighted, factors);
    }
    shape.pop();
    let x = op.view(factors[0], &[shape.iter().product(), right[0]])?;
    let y = weighted.build(op, x, &[shape.iter().product(), right[1]], Kind::Linear)?;
    op.view(y, &[&shape[..], &right[1..]].concat())
}

/// Of two batches of matrices, which broadcast.
fn product(op: &mut Op<'_, '_>, weighted: &Weighted, mut factors: [ValueId; 2]) -> Result<ValueId> {
    let [left, right] = [op.b.ty(factors[0])?, op.b.ty(factors[1])?];
    let batch = broadcast(&left.dims[..left.rank() - 2], &right.dims[..right.rank() - 2])?;
    if left.dim(-1)? != right.dim(-2)? {
        return Err(invalid!("{:?} cannot be multiplied by {:?}", left.dims, right.dims));
    } else if left.dtype.is_float() != right.dtype.is_float() {
        return Err(unsupported!(
            "only one of its factors is quantized; convert the model to float32 or int8"
        ));
    }
    for (factor, ty) in factors.iter_mut().zip([&left, &right]) {
        let matrix = &ty.dims[ty.rank() - 2..];
        let whole = op.b.expand(*factor, &[&batch, matrix].concat())?;
        *factor = op.b.view(whole, [&[Dim::product(&batch)], matrix].concat())?;
    }
    let ty = left.with_dims([Dim::product(&batch), left.dim(-2)?, right.dim(-1)?]);
    let y = if op.is_quantized(0)? {
        let fixed = weighted.fixed_point(op, &[op.coding(1)?.wide()])?;
        op.fixed_layer(Layer::new(Kind::MatMul, factors), fixed, weighted.bounds, &ty.bounds())?
    } else {
        let (y, bias) = (
            op.b.call("bmm", args![factors[0], factors[1]], ty.clone())?,
            op.has(2).then(|| op.input(2)).transpose()?,
        );
        let y = bias.map_or(Ok(y), |bias| op.b.add(y, bias))?;
        op.clamp(y, weighted.bounds)?
    };
    op.b.view(y, [&batch, &ty.dims[1..]].concat())
}

fn pool(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let ((mut x, [batch, height, width, channels]), name) = (op.exactly(0)?, &*op.operator.name);
    let kernel = [op.options.positive(4)?, op.options.positive(3)?];
    let (window, [height, width]) = window(op, [height, width], kernel, [1; 2])?;
    let (shape, bounds) = ([batch, height, width, channels], op.activation(5)?);
    let layer = |x: ValueId, reduction| {
        Layer::new(
            Kind::Pool(Pool {
                window: Some(window),
                is_adaptive: false,
                ceil_mode: false,
                reduction,
            }),
            [x],
        )
    };
    let average = Reduction::Average { counts_padding: false, divisor: None };
    match (name, op.is_quantized(0)?) {
        ("AVERAGE_POOL_2D", true) => {
            op.fixed_layer(layer(x, average), FixedPoint::default(), bounds, &shape)
        }
        ("MAX_POOL_2D", true) => {
            let (y, levels) =
                (op.layer(layer(x, Reduction::Max), op.result(&shape)?)?, op.levels(bounds)?);
            if levels == op.range()? { Ok(y) } else { op.clamp(y, levels.map(|it| it as f32)) }
        }
        (_, true) => Err(unsupported!("it takes only floats")),
        _ => {
            let is_norm = name == "L2_POOL_2D";
            if is_norm {
                x = op.b.mul(x, x)?;
            }
            let y = op.layer(
                layer(x, if name == "MAX_POOL_2D" { Reduction::Max } else { average }),
                op.result(&shape)?,
            )?;
            let y = if is_norm { op.b.unary("sqrt", y)? } else { y };
            op.clamp(y, bounds)
        }
    }
}
