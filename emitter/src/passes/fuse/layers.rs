//! Linear layers and convolutions with constant weights, as fused operators with no epilogue yet.

use arenite_runtime::DType;
use arenite_runtime::ops::fused::{Function, conv2d_scratch_len};

use super::matching::{MOST_BYTES, height_and_width, is_f32, product, weight};
use super::weights::Packer;
use crate::Target;
use crate::error::Result;
use crate::graph::{Arg, Builder, Constant, Dim, TensorType, ValueId};

/// With fewer channels than this, vectors along them are mostly empty.
pub(super) const FEW_CHANNELS: usize = 8;

pub(super) fn scratch(len: usize) -> TensorType {
    TensorType::new(DType::F32, [i64::try_from(len).unwrap_or(i64::MAX)])
}

/// The arguments `min`, `max` and `function` that leave a result as it is.
fn no_activation() -> Vec<Arg> {
    args![f64::NEG_INFINITY, f64::INFINITY, Function::Identity.name()]
}

/// A layer's bias, which is zeros if it has none.
fn bias_or_zeros(b: &mut Builder, bias: &Arg, len: usize) -> Result<ValueId> {
    match bias.value() {
        Some(bias) => b.view(bias, [len as i64]),
        None => Ok(b.constant(Constant::new(&[len], &vec![0.0_f32; len])?)),
    }
}

fn is_bias(b: &Builder, bias: &Arg, len: usize) -> bool {
    let is_row = |ty: TensorType| {
        ty.numel().is(len as i64) && ty.dim(-1).is_ok_and(|dim| dim.is(len as i64))
    };
    *bias == Arg::None
        || bias.value().is_some_and(|bias| is_f32(b, bias) && b.ty(bias).is_ok_and(is_row))
}

/// The input, the weight as `[outputs, inputs]` and the bias of a [`product`] by a constant.
pub(in crate::passes) fn linear_parts<'a>(
    b: &Builder,
    call: (&str, &'a [Arg]),
) -> Option<(ValueId, Constant, &'a Arg)> {
    let [x, matrix, bias] = product(b, call)?;
    let (x, matrix) = (x.value()?, weight(b, matrix)?);
    let &[_, columns] = matrix.shape() else { return None };
    is_bias(b, bias, columns).then(|| (x, matrix.permuted(&[1, 0]), bias))
}

/// Replaces a [`product`] by a constant.
pub(super) fn matrix_product(
    b: &mut Builder,
    packer: &mut Packer,
    call: (&str, &[Arg]),
) -> Result<Option<ValueId>> {
    // A single column is better off as dot products.
    let wide = linear_parts(b, call).filter(|(_, weight, _)| weight.shape()[0] > 1);
    let Some((x, weight, bias)) = wide else { return Ok(None) };
    let bias = bias_or_zeros(b, bias, weight.shape()[0])?;
    linear(b, packer, x, &weight, bias).map(Some)
}

/// The weight is `[outputs, inputs]`.
fn linear(
    b: &mut Builder,
    packer: &mut Packer,
    x: ValueId,
    weight: &Constant,
    bias: ValueId,
) -> Result<ValueId> {
    let (packed, mut result) = (packer.pack(b, weight)?, b.ty(x)?);
    result.dims.pop();
    result.dims.push((weight.shape()[0] as i64).into());
    b.call("arenite::linear", [args![x, packed, bias, Arg::None], no_activation()].concat(), result)
}

/// `x × scale + shift` along the last dimension of an image.
pub(super) fn per_channel(
    b: &mut Builder,
    x: ValueId,
    [scale, shift]: [&[f32]; 2],
) -> Result<ValueId> {
    let scale = b.constant(Constant::new(&[1, 1, scale.len()], scale)?);
    let shift = b.constant(Constant::new(&[shift.len()], shift)?);
    let args = [args![x, scale, shift], no_activation(), args![vec![1], vec![0], vec![1]]].concat();
    b.call("arenite::depthwise_conv2d", args, b.ty(x)?)
}

/// A convolution that a fused operator can do. One in a single dimension has a height of one.
pub(in crate::passes) struct Convolution {
    /// As PyTorch has it, with four dimensions.
    pub(in crate::passes) weight: Constant,
    pub(in crate::passes) bias: Arg,
    pub(in crate::passes) stride: [usize; 2],
    pub(in crate::passes) padding: [usize; 2],
    pub(in crate::passes) dilation: [usize; 2],
    pub(in crate::passes) kind: Kind,
}

#[derive(Clone, Copy)]
pub(in crate::passes) enum Kind {
    Dense,
    Depthwise,
    /// Transposed, with a stride of its kernel's size: each input makes its own block of outputs.
    Blocks,
}

impl Convolution {
    /// From the arguments of `aten::convolution`.
    pub(super) fn of(
        b: &Builder,
        args: &[Arg],
        result: &TensorType,
        target: Target,
    ) -> Option<Self> {
        let [Arg::Value(x), kernel, bias, stride, padding, dilation, transposed, extra, groups] =
            args
        else {
            return None;
        };
        let (weight, input) = (weight(b, kernel)?, b.ty(*x).ok()?);
        let (first, second, size) = match *weight.shape() {
            [first, second, width] => (first, second, [1, width]),
            [first, second, height, width] => (first, second, [height, width]),
            _ => return None,
        };
        let pair = |arg, unit| height_and_width(arg, input.rank(), unit);
        let (stride, padding, dilation) = (pair(stride, 1)?, pair(padding, 0)?, pair(dilation, 1)?);
        let tiles =
            (stride, padding, dilation, pair(extra, 0)) == (size, [0; 2], [1; 2], Some([0; 2]));
        let is_mcu = target == Target::Mcu;
        let (kind, outputs) = match (transposed.int()?, usize::try_from(groups.int()?).ok()?) {
            (0, 1) => (Kind::Dense, first),
            (0, groups) if (first, second) == (groups, 1) && (is_mcu || groups >= FEW_CHANNELS) => {
                (Kind::Depthwise, first)
            }
            (1, 1) if tiles && input.is_static() && !is_mcu => (Kind::Blocks, second),
            _ => return None,
        };
        let is_modest =
            |ty: &TensorType| ty.rank() == weight.shape().len() && ty.bytes() < MOST_BYTES;
        let fits = is_modest(&input)
            && is_modest(result)
            && result.dims[1].is(outputs as i64)
            && is_bias(b, bias, outputs);
        let weight = if input.rank() == 3 {
            weight.reshaped(&[first, second, 1, size[1]]).ok()?
        } else {
            weight
        };
        fits.then(|| Self { weight, bias: bias.clone(), stride, padding, dilation, kind })
    }

    /// `x` and `result` are `[batch, height, width, channels]`.
    pub(super) fn build(
        &self,
        b: &mut Builder,
        packer: &mut Packer,
        x: ValueId,
        result: TensorType,
    ) -> Result<ValueId> {
        let (input, output) = (b.ty(x)?.bounds(), result.bounds());
        let bias = bias_or_zeros(b, &self.bias, output[3])?;
        let window = args![&self.stride[..], &self.padding[..], &self.dilation[..]];
        let weight = match self.kind {
            Kind::Dense => packer.pack(b, &self.weight.permuted(&[0, 2, 3, 1]))?,
            Kind::Depthwise => {
                let &[channels, _, height, width] = self.weight.shape() else { unreachable!() };
                let weight = b.constant(
                    self.weight.permuted(&[2, 3, 0, 1]).reshaped(&[height, width, channels])?,
                );
                let args = [args![x, weight, bias], no_activation(), window].concat();
                return b.call("arenite::depthwise_conv2d", args, result);
            }
            Kind::Blocks => return self.blocks(b, packer, [x, bias], result),
        };
        let len = conv2d_scratch_len([input[1], input[2], input[3]], self.padding);
        let args = [args![x, weight, bias, Arg::None], no_activation(), window].concat();
        // Sizes that have no scratch are refused when the call is made, as they would be unfused.
        Ok(b.call_many("arenite::conv2d", args, vec![result, scratch(len.unwrap_or(0))])?[0])
    }

    fn blocks(
        &self,
        b: &mut Builder,
        packer: &mut Packer,
        [x, bias]: [ValueId; 2],
        result: TensorType,
    ) -> Result<ValueId> {
        let &[inputs, outputs, height, width] = self.weight.shape() else { unreachable!() };
        let weight =
            self.weight.permuted(&[2, 3, 1, 0]).reshaped(&[height * width * outputs, inputs])?;
        let bias = b.cat(&vec![bias; height * width], 0)?;
        let blocks = linear(b, packer, x, &weight, bias)?;
        let [batch, rows, columns, _] = b.ty(x)?.exactly()?;
        let block = [height, width * outputs].map(|size| Dim::from(size as i64));
        let blocks = b.view(blocks, [batch, rows, columns].into_iter().chain(block))?;
        let lines = b.permute(blocks, &[0, 1, 3, 2, 4])?;
        b.view(lines, result.dims)
    }
}
