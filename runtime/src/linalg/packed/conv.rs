//! Linear layers and dense convolution.

use super::Epilogue;
use super::product::{Product, Rows};
use crate::cores::{Cores, Matrix, PER_VALUE};
use crate::linalg::Axis;

/// `out[_, column] = input[_, k] × weights[k, column]`. The bias is not empty.
pub(crate) fn linear(
    cores: Cores<'_>,
    (input, depth): (&[f32], usize),
    weights: &[f32],
    epilogue: Epilogue<'_>,
    out: &mut [f32],
) {
    finish(cores, (input, Rows::plain(depth, depth)), weights, epilogue, out);
}

fn finish(
    cores: Cores<'_>,
    (left, rows): (&[f32], Rows),
    weights: &[f32],
    epilogue: Epilogue<'_>,
    out: &mut [f32],
) {
    let Epilogue { bias, residual, activation } = epilogue;
    let product =
        Product { bias: Some(bias), residual, activation, ..Product::new(left, rows, weights) };
    product.run(cores, Matrix::of(out, bias.len()));
}

/// A convolution of one `[height, width, channels]` image, with one group. The rows of its weights
/// are in the same order: kernel row, kernel column, channel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Dense {
    pub(crate) height: Axis,
    pub(crate) width: Axis,
    pub(crate) channels: usize,
}

impl Dense {
    /// The floats of scratch that it needs: room for the image with its padding, if it has any.
    pub(crate) fn scratch_len(&self) -> usize {
        let padded = self.height.is_padded() || self.width.is_padded();
        let pixels = self.height.padded().saturating_mul(self.width.padded());
        if padded { pixels.saturating_mul(self.channels) } else { 0 }
    }

    pub(crate) fn run(
        &self,
        cores: Cores<'_>,
        image: &[f32],
        weights: &[f32],
        epilogue: Epilogue<'_>,
        out: &mut [f32],
        scratch: &mut [f32],
    ) {
        let Dense { height, width, channels } = *self;
        let image = match self.scratch_len() {
            0 => image,
            len => self.pad(cores, image, &mut scratch[..len]),
        };
        if height.is_pointwise() && width.is_pointwise() {
            return linear(cores, (image, channels), weights, epilogue, out);
        }
        let line = width.padded() * channels;
        // Without dilation, a row of the window is a single run.
        let down = (height.kernel, height.dilation.min(height.padded()) * line);
        let (runs, run_len) = match width.dilation {
            1 => ([(1, 0), down], width.kernel * channels),
            dilation => ([down, (width.kernel, dilation.min(width.padded()) * channels)], channels),
        };
        let rows = Rows {
            per_line: width.output,
            line_step: height.stride.min(height.padded()) * line,
            step: width.stride.min(width.padded()) * channels,
            runs,
            run_len,
        };
        finish(cores, (image, rows), weights, epilogue, out);
    }

    /// A copy costs less than telling every tile where the edges are.
    fn pad<'s>(&self, cores: Cores<'_>, image: &[f32], padded: &'s mut [f32]) -> &'s [f32] {
        let (len, margin) = (self.width.input * self.channels, self.width.padding * self.channels);
        let line_len = self.width.padded() * self.channels;
        cores.for_work(padded.len() * PER_VALUE).runs(padded, line_len, |first, lines| {
            for (y, line) in (first..).zip(lines.chunks_exact_mut(line_len)) {
                let Some(y) = y.checked_sub(self.height.padding).filter(|&y| y < self.height.input)
                else {
                    line.fill(0.0);
                    continue;
                };
                line[..margin].fill(0.0);
                line[margin..][..len].copy_from_slice(&image[y * len..][..len]);
                line[margin + len..].fill(0.0);
            }
        });
        padded
    }
}
