//! Depthwise convolution, with a vector of channels at a time.

#![allow(clippy::needless_range_loop, reason = "counted loops are sure to be unrolled")]

use super::activation::clamp;
use super::{Activation, vector_starts};
use crate::cores::{Cores, PER_VALUE};
use crate::linalg::Axis;
use crate::simd::{Kernel, Simd, Vector};

/// Convolves one `[height, width, channels]` image with `[height, width, channels]` weights.
pub(crate) fn depthwise(
    cores: Cores<'_>,
    [height, width]: [Axis; 2],
    image: &[f32],
    (weights, bias): (&[f32], &[f32]),
    activation: Activation,
    out: &mut [f32],
) {
    let (level, bounds, line_len) = (cores.level, activation.bounds, width.output * bias.len());
    let work = out.len().saturating_mul(2 * (height.kernel * width.kernel + PER_VALUE));
    cores.for_work(work).runs(out, line_len, |first, lines| {
        for (y, out) in (first..).zip(lines.chunks_exact_mut(line_len)) {
            level.run_within(
                bias.len(),
                Line { height, width, y, image, weights, bias, bounds, out },
            );
            activation.function.apply(level, out);
        }
    });
}

/// Line `y` of the output. There is at least a vector of channels.
struct Line<'a> {
    height: Axis,
    width: Axis,
    y: usize,
    image: &'a [f32],
    weights: &'a [f32],
    bias: &'a [f32],
    bounds: [f32; 2],
    out: &'a mut [f32],
}

impl Kernel for Line<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Axis { kernel, stride, dilation, .. } = self.width;
        match (self.height.kernel, kernel, stride, dilation) {
            (1, 1, 1, 1) => self.slide::<S, 1, 1>(simd),
            (3, 3, 1, 1) => self.slide::<S, 3, 1>(simd),
            (3, 3, 2, 1) => self.slide::<S, 3, 2>(simd),
            (5, 5, 1, 1) => self.slide::<S, 5, 1>(simd),
            (5, 5, 2, 1) => self.slide::<S, 5, 2>(simd),
            _ => self.tap_by_tap(simd),
        }
    }
}

impl<'a> Line<'a> {
    /// The line of the image that a row of the kernel reads, which is empty in the padding.
    #[inline(always)]
    fn source(&self, down: usize) -> &'a [f32] {
        let len = self.width.input * self.bias.len();
        self.height.source(self.y, down).map_or(&[], |row| &self.image[row * len..][..len])
    }

    /// Where a channel is in the padded line's first pixel. Positions in the left padding wrap, and
    /// so are out of range like those in the right.
    #[inline(always)]
    fn origin(&self, channel: usize) -> usize {
        channel.wrapping_sub(self.width.padding.wrapping_mul(self.bias.len()))
    }

    /// Holds a square kernel in registers and loads each input once, adding it to the sums of all
    /// the outputs whose windows are open.
    #[inline(always)]
    fn slide<S: Simd, const SIDE: usize, const STRIDE: usize>(self, simd: S) {
        let (channels, open) = (self.bias.len(), const { SIDE.div_ceil(STRIDE) });
        let mut lines = [&[][..]; SIDE];
        for (down, line) in lines.iter_mut().enumerate() {
            *line = self.source(down);
        }
        // The walk below is too scattered for a CPU to see which lines of the image come next.
        let next_row = (self.y * self.height.stride + SIDE).wrapping_sub(self.height.padding);
        let mut ahead =
            self.image.as_ptr().wrapping_add(next_row.wrapping_mul(self.width.input * channels));
        for channel in vector_starts::<S>(channels) {
            let bias = simd.load(&self.bias[channel..]);
            let mut kernel = [[simd.zero(); SIDE]; SIDE];
            for (i, tap) in kernel.as_flattened_mut().iter_mut().enumerate() {
                *tap =
                    simd.load_within(self.weights, i * channels + channel).unwrap_or(simd.zero());
            }
            // `sums[age]` belongs to the window that opened `age` steps ago.
            let mut sums = [bias; SIDE];
            let mut read = self.origin(channel);
            let mut write = channel.wrapping_sub((open - 1) * channels);
            for _ in 0..self.width.output + open - 1 {
                for phase in 0..STRIDE {
                    for down in 0..SIDE {
                        let Some(input) = simd.load_within(lines[down], read) else { continue };
                        for age in 0..SIDE {
                            if age * STRIDE + phase < SIDE {
                                sums[age] =
                                    input.mul_add(kernel[down][age * STRIDE + phase], sums[age]);
                            }
                        }
                    }
                    read = read.wrapping_add(channels);
                    for _ in 0..STRIDE {
                        simd.prefetch(ahead);
                        ahead = ahead.wrapping_add(S::LANES);
                    }
                }
                simd.store_within(clamp(simd, sums[open - 1], self.bounds), self.out, write);
                write = write.wrapping_add(channels);
                // A plain shift may become a `memmove`, which keeps the sums out of registers.
                let mut younger = bias;
                for sum in &mut sums {
                    core::mem::swap(sum, &mut younger);
                }
            }
        }
    }

    /// Any kernel, for a few neighbouring outputs at a time.
    #[inline(always)]
    fn tap_by_tap<S: Simd>(self, simd: S) {
        const PIXELS: usize = 4;

        let (channels, width) = (self.bias.len(), self.width);
        for first in (0..width.output).step_by(PIXELS) {
            for channel in vector_starts::<S>(channels) {
                let mut sums = [simd.load(&self.bias[channel..]); PIXELS];
                for down in 0..self.height.kernel {
                    let line = self.source(down);
                    for across in 0..width.kernel {
                        let tap = simd.load(
                            &self.weights[(down * width.kernel + across) * channels + channel..],
                        );
                        for (pixel, sum) in sums.iter_mut().enumerate() {
                            let x = (first + pixel)
                                .saturating_mul(width.stride)
                                .saturating_add(across * width.dilation);
                            let read = self.origin(channel).wrapping_add(x.wrapping_mul(channels));
                            if let Some(input) = simd.load_within(line, read) {
                                *sum = input.mul_add(tap, *sum);
                            }
                        }
                    }
                }
                for (pixel, sum) in sums.into_iter().enumerate() {
                    let write = (first + pixel) * channels + channel;
                    simd.store_within(clamp(simd, sum, self.bounds), self.out, write);
                }
            }
        }
    }
}
