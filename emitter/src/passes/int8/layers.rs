//! Linear layers and convolutions with constant integer weights.

use arenite_runtime::DType;
use arenite_runtime::ops::int8::{PANEL, scratch_len};
use arenite_runtime::ops::mcu;

use super::images::with_channels_last;
use super::patterns::{Quantized, Requantize};
use super::weights::{Weights, in_panels, numbers};
use crate::Target;
use crate::error::Result;
use crate::graph::{Arg, Builder, Constant, TensorType, ValueId};
use crate::passes::matching::{MOST_BYTES, height_and_width, product};

/// What linear layers and convolutions have in common.
struct Layer {
    input: Quantized,
    weights: Weights,
    rescale: Vec<[f32; 2]>,
    to: Requantize,
}

impl Layer {
    /// The weight has its outputs along `axis`.
    fn of(b: &Builder, [x, weight, bias]: [&Arg; 3], axis: usize, to: Requantize) -> Option<Self> {
        let (input, weights) =
            (Quantized::of(b, x.value()?)?, Weights::of(b, weight.value()?, axis)?);
        let bias = match bias {
            Arg::None => vec![0.0; weights.outputs()],
            _ if b.constant_of(bias.value()?)?.shape() == [weights.outputs()] => numbers(b, bias)?,
            _ => return None,
        };
        let rescale = weights.rescale(&bias, [input.quantization.scale, to.quantization.scale])?;
        Some(Self { input, weights, rescale, to })
    }

    /// `scratch` is in bytes.
    fn for_host(
        &self,
        b: &mut Builder,
        (operator, window): (&str, Vec<Arg>),
        (x, packed): (ValueId, Constant),
        result: TensorType,
        scratch: usize,
    ) -> Result<ValueId> {
        let Self { input, weights, rescale, to } = self;
        let (packed, rescale) = (b.constant(packed), b.constant(in_panels(rescale, PANEL)?));
        let corrections = b.constant(weights.corrections(input.zero_point())?);
        let args = args![x, packed, rescale, corrections, weights.outputs(), input.zero_point()];
        let scratch = TensorType::new(DType::U8, [scratch.min(i64::MAX as usize) as i64]);
        Ok(b.call_many(operator, [args, to.args(), window].concat(), vec![result, scratch])?[0])
    }

    /// A microcontroller's arguments from `weight` on.
    fn mcu_args(&self, b: &mut Builder, packed: Constant) -> Result<Vec<Arg>> {
        let (packed, rescale) = (b.constant(packed), b.constant(in_panels(&self.rescale, 4)?));
        Ok([args![packed, rescale, self.input.zero_point()], self.to.args()].concat())
    }

    fn dense_for_mcu(
        &self,
        b: &mut Builder,
        (operator, window): (&str, Vec<Arg>),
        x: ValueId,
        result: TensorType,
    ) -> Result<ValueId> {
        let outputs = self.weights.outputs();
        let depth = self.weights.levels.byte_len() / outputs;
        let (packed, quads) = (self.weights.in_quads(depth, 2)?, depth.div_ceil(4));
        let packed = packed.reshaped(&[packed.shape()[0], quads, 2, 4])?;
        // Scratch is faster only for two pixels or more, and must leave it smaller than in floats.
        let is_staged =
            result.bytes() > outputs && 16 * quads <= self.input.ty.bytes() + result.bytes();
        let is_in_quads = self.input.ty.bounds()[1].is_multiple_of(4);
        let words = if is_staged { mcu::scratch_len(depth, is_in_quads) } else { 0 };
        let scratch = TensorType::new(DType::I32, [words as i64]);
        let args = [args![x], window, self.mcu_args(b, packed)?].concat();
        Ok(b.call_many(operator, args, vec![result, scratch])?[0])
    }
}

/// Replaces `mm` or `addmm`.
pub(super) fn linear(
    b: &mut Builder,
    call: (&str, &[Arg]),
    to: Requantize,
    result: TensorType,
    target: Target,
) -> Result<Option<ValueId>> {
    let Some(layer) = product(b, call).and_then(|operands| Layer::of(b, operands, 1, to)) else {
        return Ok(None);
    };
    let (&[rows, _], &[_, inputs]) = (&layer.input.ty.bounds()[..], layer.weights.levels.shape())
    else {
        return Ok(None);
    };
    let x = layer.input.shaped(b)?;
    if target == Target::Mcu {
        return layer
            .dense_for_mcu(b, ("arenite::mcu_int8_linear", Vec::new()), x, result)
            .map(Some);
    }
    let (operands, scratch) =
        ((x, layer.weights.in_quads(inputs, PANEL)?), scratch_len([1, rows, inputs]));
    layer.for_host(b, ("arenite::int8_linear", Vec::new()), operands, result, scratch).map(Some)
}

/// Replaces a dense or a depthwise `convolution`, in one dimension or two.
pub(super) fn convolution(
    b: &mut Builder,
    args: &[Arg],
    to: Requantize,
    result: TensorType,
    target: Target,
) -> Result<Option<ValueId>> {
    let Some((mut layer, window)) = Window::of(b, args, to, &result) else { return Ok(None) };
    let Window { kernel, stride, padding, dilation, inputs, depthwise } = window;
    let shape = [layer.weights.outputs(), inputs, kernel[0], kernel[1]];
    layer.weights.levels = layer.weights.levels.reshaped(&shape)?.permuted(&[0, 2, 3, 1]);
    let window = args![&kernel[..], &stride[..], &padding[..], &dilation[..]];
    let y = with_channels_last(b, &layer.input, &result, |b, x, result| {
        let (operator, packed) = match (target, depthwise) {
            (Target::Mcu, true) => {
                let args = [args![x], window, layer.mcu_args(b, layer.weights.in_taps(4)?)?];
                return b.call("arenite::mcu_int8_depthwise_conv2d", args.concat(), result);
            }
            (Target::Mcu, false) => {
                let window = [window, args![false]].concat();
                return layer.dense_for_mcu(b, ("arenite::mcu_int8_conv2d", window), x, result);
            }
            (_, true) => ("arenite::int8_depthwise_conv2d", layer.weights.in_taps(PANEL)?),
            (_, false) => {
                let taps = if dilation[1] > 1 { 1 } else { kernel[1] };
                ("arenite::int8_conv2d", layer.weights.in_quads(taps * inputs, PANEL)?)
            }
        };
        let image = b.ty(x)?.bounds();
        let padded = |axis: usize| image[axis + 1].saturating_add(padding[axis].saturating_mul(2));
        let scratch = scratch_len([padded(0), padded(1), image[3]]);
        layer.for_host(b, (operator, window), (x, packed), result, scratch)
    });
    y.map(Some)
}

/// A convolution's geometry. One in a single dimension has a height of one.
struct Window {
    kernel: [usize; 2],
    stride: [usize; 2],
    padding: [usize; 2],
    dilation: [usize; 2],
    /// The channels that one output reads.
    inputs: usize,
    depthwise: bool,
}

impl Window {
    fn of(b: &Builder, args: &[Arg], to: Requantize, result: &TensorType) -> Option<(Layer, Self)> {
        let [x, weight, bias, stride, padding, dilation, transposed, _, groups] = args else {
            return None;
        };
        let layer = Layer::of(b, [x, weight, bias], 0, to)?;
        let (outputs, inputs, kernel) =
            match (layer.weights.levels.shape(), layer.input.ty.rank(), result.rank()) {
                (&[outputs, inputs, width], 3, 3) => (outputs, inputs, [1, width]),
                (&[outputs, inputs, height, width], 4, 4) => (outputs, inputs, [height, width]),
                _ => return None,
            };
        let depthwise = match (transposed.int()?, usize::try_from(groups.int()?).ok()?) {
            (0, 1) => false,
            (0, groups) if (outputs, inputs) == (groups, 1) => true,
            _ => return None,
        };
        let pair = |arg, unit| height_and_width(arg, result.rank(), unit);
        let (stride, padding, dilation) = (pair(stride, 1)?, pair(padding, 0)?, pair(dilation, 1)?);
        let window = Self { kernel, stride, padding, dilation, inputs, depthwise };
        (result.bytes() < MOST_BYTES).then_some((layer, window))
    }
}
