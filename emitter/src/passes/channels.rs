//! Moves the channels of an image, or of a sequence, from second place to last and back.

use crate::graph::TensorType;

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
