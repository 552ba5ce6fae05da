//! The copy of an image that vectors read: padded, and with 128 added to each level.

use super::{Layer, LayerShape};

impl LayerShape {
    /// Where an output's window starts, in bytes of the padded image.
    #[inline(always)]
    pub(super) fn corner(&self, pixel: usize) -> usize {
        let Self { height, width, inputs, .. } = self;
        let (row, column) = (pixel / width.output, pixel % width.output);
        (row * height.stride * width.padded() + column * width.stride) * inputs
    }

    /// In bytes, from one tap to the next: down, and across.
    #[inline(always)]
    pub(super) fn tap_steps(&self) -> [usize; 2] {
        let Self { height, width, inputs, .. } = self;
        [height.dilation * width.padded() * inputs, width.dilation * inputs]
    }
}

/// Writes the part of the copy that the outputs from `first` to `last` read to the start of `scratch`.
#[inline(always)]
pub(super) fn stage(
    layer: &Layer<'_>,
    image: &[i8],
    [first, last]: [usize; 2],
    scratch: &mut [u8],
) {
    let shape @ LayerShape { height, width, inputs, .. } = layer.shape;
    let ([down, across], start) = (shape.tap_steps(), shape.corner(first));
    let end =
        shape.corner(last) + (height.kernel - 1) * down + (width.kernel - 1) * across + inputs;
    // The last quad may reach three bytes further.
    let scratch = &mut scratch[..end - start + 3];
    if !height.is_padded() && !width.is_padded() {
        scratch[end - start..].fill(0);
        return copy_unsigned(&image[start..], scratch);
    }
    scratch.fill(unsigned(layer.input_zero_point));
    let (line, padded_line) = (width.input * inputs, width.padded() * inputs);
    for y in (start / padded_line).saturating_sub(height.padding)..height.input {
        let place = (y + height.padding) * padded_line + width.padding * inputs;
        let Some(target) = scratch.get_mut(place.saturating_sub(start)..) else { break };
        copy_unsigned(&image[y * line..][start.saturating_sub(place).min(line)..line], target);
    }
}

#[inline(always)]
fn unsigned(value: i8) -> u8 {
    value.cast_unsigned() ^ 0x80
}

#[inline(always)]
fn copy_unsigned(values: &[i8], target: &mut [u8]) {
    for (slot, &value) in target.iter_mut().zip(values) {
        *slot = unsigned(value);
    }
}
