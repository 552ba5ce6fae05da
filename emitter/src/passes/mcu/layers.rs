//! `f32` layers with constant weights, as yet with no clamp.

use crate::error::Result;
use crate::graph::{Arg, Builder, Constant, TensorType, ValueId};
use crate::passes::fuse::{Convolution, Kind, linear_parts};

const DEPTHWISE: &str = "arenite::mcu_depthwise_conv2d";

/// The arguments `weight, bias, min, max`.
fn parameters(b: &mut Builder, weight: Constant, bias: &Arg) -> Vec<Arg> {
    args![b.constant(weight), bias.clone(), f64::NEG_INFINITY, f64::INFINITY]
}

/// Replaces `mm` or `addmm`. The weight stays as PyTorch stores it, so a tied one is stored once.
pub(in crate::passes) fn linear(
    b: &mut Builder,
    call: (&str, &[Arg]),
    result: TensorType,
) -> Result<Option<ValueId>> {
    let Some((x, weight, bias)) = linear_parts(b, call) else { return Ok(None) };
    let args = [args![x], parameters(b, weight, bias)].concat();
    b.call("arenite::mcu_linear", args, result).map(Some)
}

/// `x` and `result` are `[batch, height, width, channels]`.
pub(in crate::passes) fn convolution(
    b: &mut Builder,
    Convolution { weight, bias, stride, padding, dilation, kind }: &Convolution,
    x: ValueId,
    result: TensorType,
) -> Result<ValueId> {
    let (outputs, kernel) = (weight.shape()[0], &weight.shape()[2..]);
    let window = args![x, kernel, &stride[..], &padding[..], &dilation[..]];
    if let Kind::Depthwise = kind {
        let weight = weight.permuted(&[2, 3, 0, 1]).reshaped(&[kernel[0], kernel[1], outputs])?;
        let args = [window, parameters(b, weight, bias)].concat();
        return b.call(DEPTHWISE, args, result);
    }
    let args = [window, args![false], parameters(b, weight.permuted(&[0, 2, 3, 1]), bias)];
    b.call("arenite::mcu_conv2d", args.concat(), result)
}

/// `x × scale + shift` along the last dimension of an image.
pub(in crate::passes) fn per_channel(
    b: &mut Builder,
    x: ValueId,
    [scale, shift]: [&[f32]; 2],
) -> Result<ValueId> {
    let shift = b.constant(Constant::new(&[shift.len()], shift)?).into();
    let parameters = parameters(b, Constant::new(&[1, 1, scale.len()], scale)?, &shift);
    let window = args![x, vec![1, 1], vec![1, 1], vec![0, 0], vec![1, 1]];
    b.call(DEPTHWISE, [window, parameters].concat(), b.ty(x)?)
}
