//! The channels of an image or a sequence: their place among its dimensions, and a batch norm of them.

use crate::error::Result;
use crate::graph::{Arg, Builder, Constant, TensorType, ValueId};

/// The order that makes `[batch, height, width, channels]` of PyTorch's.
pub(super) const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];

/// The order that puts the channels of an image or a sequence last.
pub(super) fn channels_last(ty: &TensorType) -> &'static [usize] {
    if ty.rank() == 3 { &[0, 2, 1] } else { &CHANNELS_LAST }
}

pub(super) fn inverse(order: &[usize]) -> Vec<usize> {
    let mut inverse = vec![0; order.len()];
    order.iter().enumerate().for_each(|(place, &axis)| inverse[axis] = place);
    inverse
}

pub(super) fn reordered(ty: &TensorType, order: &[usize]) -> TensorType {
    ty.with_dims(order.iter().map(|&axis| ty.dims[axis].clone()))
}

/// Gives `[batch, length, channels]` a height of one.
pub(super) fn as_image(ty: &TensorType) -> TensorType {
    let mut image = ty.clone();
    if image.rank() == 3 {
        image.dims.insert(1, 1.into());
    }
    image
}

/// What a batch norm does to each channel: `x * scale + shift`.
pub(super) struct Affine {
    pub(super) scale: Vec<f64>,
    pub(super) shift: Vec<f64>,
}

impl Affine {
    pub(super) fn of(b: &Builder, args: &[Arg]) -> Option<Self> {
        let [_, weight, bias, Arg::Value(mean), variance, _, eps] = args else { return None };
        let mean = b.constant_of(*mean)?.to_vec::<f64>().ok()?;
        let read = |arg, default| per_channel(b, arg, mean.len(), default);
        let (eps, weight, bias) = (eps.scalar()?.to_f64(), read(weight, 1.0)?, read(bias, 0.0)?);
        let deviations = read(variance, 1.0)?.into_iter().map(|variance| (variance + eps).sqrt());
        let scale: Vec<_> =
            weight.iter().zip(deviations).map(|(weight, deviation)| weight / deviation).collect();
        let shift =
            (0..mean.len()).map(|channel| bias[channel] - mean[channel] * scale[channel]).collect();
        scale.iter().all(|scale| scale.is_finite()).then_some(Self { scale, shift })
    }

    pub(super) fn narrowed(values: &[f64]) -> Vec<f32> {
        values.iter().map(|&value| value as f32).collect()
    }

    pub(super) fn bias(&self, b: &mut Builder) -> Result<ValueId> {
        Ok(b.constant(Constant::new(&[self.shift.len()], &Self::narrowed(&self.shift))?))
    }
}

/// A constant with an element for each channel, or `default` throughout for `None`.
pub(super) fn per_channel(
    b: &Builder,
    arg: &Arg,
    channels: usize,
    default: f64,
) -> Option<Vec<f64>> {
    match arg {
        Arg::None => Some(vec![default; channels]),
        _ => b
            .constant_of(arg.value()?)
            .filter(|constant| constant.shape() == [channels])?
            .to_vec()
            .ok(),
    }
}
