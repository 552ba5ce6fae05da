//! Linear layers and convolutions with packed weights.

use super::{PANEL, function};
use crate::linalg::packed::{self, Activation, Dense, Epilogue, Points};
use crate::ops::dense::{EMPTY, planned_scratch};
use crate::ops::engine::{Result, expect_size};
use crate::ops::window::{DILATION, PADDING, STRIDE, Window};
use crate::{Call, KernelError, Tensor};

pub(super) fn linear(call: &Call<'_>) -> Result {
    let (input, weight, epilogue) = (call.tensor(0)?, call.tensor(1)?, epilogue(call)?);
    let ([panels, depth, panel], mut shape) = (weight.dims()?, input.shape());
    check_packing(&weight, [panels, panel], &epilogue)?;
    let last = shape.last_mut().ok_or(KernelError::RankMismatch { expected: 1, found: 0 })?;
    expect_size(depth, core::mem::replace(last, epilogue.bias.len()))?;
    let out = output(call, 7, &shape)?;
    packed::linear(call.cores(), (input.data()?, depth), weight.data()?, epilogue, out);
    Ok(())
}

pub(super) fn conv2d(call: &Call<'_>) -> Result {
    let (weight, epilogue) = (call.tensor(1)?, epilogue(call)?);
    let [panels, height, width, channels, panel] = weight.dims()?;
    check_packing(&weight, [panels, panel], &epilogue)?;
    let images = Images::new(call, channels, window(call, [height, width], 7)?)?;
    let out = output(call, 10, &images.output_shape(epilogue.bias.len()))?;
    let (weights, scratch) =
        (weight.data()?, planned_scratch(call, 11, images.conv.scratch_len())?);
    for (image, out) in images.with(out) {
        images.conv.run(call.cores(), image, weights, epilogue, out, scratch);
    }
    Ok(())
}

pub(super) fn winograd_conv2d(call: &Call<'_>) -> Result {
    let (weight, epilogue) = (call.tensor(1)?, epilogue(call)?);
    let [side, other_side, panels, channels, panel] = weight.dims()?;
    check_packing(&weight, [panels, panel], &epilogue)?;
    let points = Points::with_side(side).ok_or(KernelError::BadArgument(1))?;
    expect_size(side, other_side)?;
    let images =
        Images::new(call, channels, Window::of_size([3, 3]).read(call, 7, PADDING..DILATION)?)?;
    let out = output(call, 8, &images.output_shape(epilogue.bias.len()))?;
    for (image, out) in images.with(out) {
        points.run(call.cores().level, (&images.conv, image), weight.data()?, epilogue, out);
    }
    Ok(())
}

pub(super) fn depthwise_conv2d(call: &Call<'_>) -> Result {
    let (weight, bias, activation) =
        (call.tensor(1)?, call.tensor(2)?.data()?, activation(call, 3)?);
    let [height, width, channels] = weight.dims()?;
    expect_size(channels, bias.len())?;
    let images = Images::new(call, channels, window(call, [height, width], 6)?)?;
    let axes = [images.conv.height, images.conv.width];
    for (image, out) in images.with(call.output(9, &images.output_shape(channels))?.data()?) {
        packed::depthwise(call.cores(), axes, image, (weight.data()?, bias), activation, out);
    }
    Ok(())
}

fn activation(call: &Call<'_>, position: usize) -> Result<Activation> {
    let bounds = [call.float(position)? as f32, call.float(position + 1)? as f32];
    Ok(Activation { bounds, function: function(call, position + 2)? })
}

const RESIDUAL: usize = 3;

pub(super) fn epilogue<'c>(call: &'c Call<'_>) -> Result<Epilogue<'c>> {
    let (bias, residual) =
        (call.tensor(2)?.data()?, call.optional(RESIDUAL, Call::tensor)?.is_some());
    Ok(Epilogue { bias, residual, activation: activation(call, 4)? })
}

/// The output, holding the residual if there is one. Only the residual's element count matters.
pub(super) fn output<'c>(
    call: &'c Call<'_>,
    position: usize,
    shape: &[usize],
) -> Result<&'c mut [f32]> {
    let residual = call.optional(RESIDUAL, Call::tensor)?;
    let out = call.output(position, shape)?.data()?;
    if let Some(residual) = residual {
        expect_size(out.len(), residual.numel())?;
        if !residual.is_in_place() {
            out.copy_from_slice(residual.data()?);
        }
    }
    Ok(out)
}

fn check_packing(
    weight: &Tensor<'_>,
    [panels, panel]: [usize; 2],
    epilogue: &Epilogue<'_>,
) -> Result {
    expect_size(PANEL, panel)?;
    expect_size(epilogue.bias.len().div_ceil(PANEL), panels)?;
    if weight.numel() == 0 { Err(EMPTY) } else { Ok(()) }
}

/// From the stride, the padding and the dilation at this position.
fn window(call: &Call<'_>, kernel: [usize; 2], position: usize) -> Result<Window> {
    Window::of_size(kernel).read(call, position, STRIDE..DILATION + 1)
}

/// A convolution's input, checked against its window.
struct Images<'c> {
    values: &'c [f32],
    batch: usize,
    conv: Dense,
}

impl<'c> Images<'c> {
    fn new(call: &'c Call<'_>, channels: usize, window: Window) -> Result<Self> {
        let input = call.tensor(0)?;
        let [batch, rows, columns, found] = input.dims()?;
        expect_size(channels, found)?;
        if channels == 0 {
            return Err(EMPTY);
        }
        let [height, width] = window.convolving([rows, columns])?;
        Ok(Self { values: input.data()?, batch, conv: Dense { height, width, channels } })
    }

    fn output_shape(&self, channels: usize) -> [usize; 4] {
        [self.batch, self.conv.height.output, self.conv.width.output, channels]
    }

    /// Each image, with its part of the output.
    fn with<'o>(&self, out: &'o mut [f32]) -> impl Iterator<Item = (&'c [f32], &'o mut [f32])> {
        let each = |len: usize| len.checked_div(self.batch).unwrap_or(1);
        self.values.chunks_exact(each(self.values.len())).zip(out.chunks_exact_mut(each(out.len())))
    }
}
