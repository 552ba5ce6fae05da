//! The order in which a window visits its pixels, and the lead that this order needs.

use core::ops::Range;

use super::Result;
use crate::Element;
use crate::linalg::{Axis, Total};
use crate::memory::Stream;
use crate::simd::quads::Offsets;

/// A window that slides over a batch of images, row by row. Only the batch may be empty.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sweep {
    pub(crate) batch: usize,
    pub(crate) height: Axis,
    pub(crate) width: Axis,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
    /// Whether the input has its channels first. The output always has them last.
    pub(crate) planar: bool,
}

/// Neighbours in a row of the output, whose windows have the same taps outside the padding.
pub(crate) struct Strip {
    /// The first one's row and column.
    pub(super) position: [usize; 2],
    pub(super) pixels: usize,
    /// The element at the first one's first tap, and from there to the next pixel's.
    pub(super) start: usize,
    pub(super) advance: usize,
    /// The taps' rows and columns of the kernel. If there is no column, there is no row.
    pub(super) rows: Range<usize>,
    pub(super) columns: Range<usize>,
    /// The elements from one row of taps to the next, and from one column to the next.
    pub(super) steps: [usize; 2],
}

impl Sweep {
    /// The positions in the kernel.
    pub(crate) fn taps(&self) -> usize {
        self.height.kernel.saturating_mul(self.width.kernel)
    }

    /// The products in one output of a dense layer: each tap's channels in turn.
    pub(crate) fn depth(&self) -> usize {
        self.taps().saturating_mul(self.inputs)
    }

    /// The elements from one channel of the input to the next.
    #[inline(always)]
    pub(super) fn channel_step(&self) -> usize {
        if self.planar { self.height.input * self.width.input } else { 1 }
    }

    /// Whether a window is made of whole quads of the input.
    pub(crate) fn is_in_quads(&self) -> bool {
        !self.planar && self.inputs.is_multiple_of(4)
    }

    #[inline(always)]
    fn pixel_step(&self) -> usize {
        if self.planar { 1 } else { self.inputs }
    }

    /// The first element that a pixel or any after it reads: the corner of its window, unless that
    /// is above the image, when the next row of windows may read the image from its start.
    fn floor(&self, image: usize, y: usize, x: usize) -> usize {
        let Self { height, width, .. } = self;
        let pixels = height.input * width.input;
        let corner = (y * height.stride).checked_sub(height.padding).map_or(0, |row| {
            let column = (x * width.stride).saturating_sub(width.padding);
            (row.min(height.input) * width.input + column).min(pixels)
        });
        image * pixels * self.inputs + corner * self.pixel_step()
    }

    /// The most elements by which the end of an output pixel is past that pixel's floor.
    pub(crate) fn lead(&self) -> usize {
        // Along each axis, that distance rises through the leading padding and is convex after it.
        let peaks = |axis: &Axis| {
            let (inside, last) = (axis.padding.div_ceil(axis.stride), axis.output - 1);
            [inside.saturating_sub(1).min(last), inside.min(last), last]
        };
        let (rows, columns) = (peaks(&self.height), peaks(&self.width));
        let distance = |nth: usize| {
            let image = nth / 9 * self.batch.saturating_sub(1);
            let (y, x) = (rows[nth / 3 % 3], columns[nth % 3]);
            let pixel = (image * self.height.output + y) * self.width.output + x;
            ((pixel + 1) * self.outputs).saturating_sub(self.floor(image, y, x))
        };
        (0..2 * 9).map(distance).fold(0, usize::max)
    }

    /// Visits the strips in order. All kernels share this one copy of the loop.
    #[inline(never)]
    pub(super) fn for_each_strip(&self, visit: &mut dyn FnMut(&Strip) -> Result) -> Result {
        let Self { height, width, .. } = self;
        let (across, down) = (self.pixel_step(), self.pixel_step() * width.input);
        let steps =
            [down * height.dilation.min(height.input), across * width.dilation.min(width.input)];
        let (advance, reach) =
            (across * width.stride.min(width.input), (width.kernel - 1) * width.dilation);
        let image_len = height.input * width.input * self.inputs;
        for line in 0..self.batch * height.output {
            let (origin, y, mut x) = (line / height.output * image_len, line % height.output, 0);
            let (row, rows) = inside(height, y);
            while x < width.output {
                let (column, columns) = inside(width, x);
                let is_whole = columns == (0..width.kernel);
                let pixels = if is_whole {
                    (width.input - 1 - reach - column) / width.stride + 1
                } else {
                    1
                };
                let (start, advance, rows) = match rows.is_empty() || columns.is_empty() {
                    true => (origin + image_len, 0, 0..0),
                    false => (origin + row * down + column * across, advance, rows.clone()),
                };
                visit(&Strip { position: [y, x], pixels, start, advance, rows, columns, steps })?;
                x += pixels;
            }
        }
        Ok(())
    }

    /// Whether each window of a strip is one run of the input, with no padding.
    pub(super) fn is_one_run(&self, strip: &Strip) -> bool {
        let (rows, columns) = (self.height.kernel, self.width.kernel);
        !self.planar
            && strip.taps() == self.taps()
            && (columns == 1 || strip.steps[1] == self.inputs)
            && (rows == 1 || strip.steps[0] == columns * self.inputs)
    }

    /// Notes where each quad of a strip's windows is, or else each byte, from its first tap on.
    #[inline(never)]
    pub(super) fn find_offsets(&self, strip: &Strip, offsets: &mut Offsets<'_>) {
        let (step, shift) = (self.channel_step() as u32, if self.is_in_quads() { 2 } else { 0 });
        offsets.clear(strip.taps() < self.taps());
        self.for_each_run(strip, |start, depth| {
            offsets.set(depth.start >> shift..depth.end >> shift, (start >> shift) as u32, step);
        });
        // Any byte will do for the rest of the last quad, whose weights are zeros.
        offsets.set(self.depth() >> shift..offsets.len(), 0, 0);
    }

    /// [`Strip::for_each_pixel`] for every strip.
    #[inline(always)]
    pub(crate) fn for_each_pixel<T: Element>(
        &self,
        stream: &mut Stream<'_, T, T>,
        mut compute: impl FnMut(&Strip, &[T], &mut [T]),
    ) -> Result {
        self.for_each_strip(&mut |strip| {
            strip.for_each_pixel(stream, self.outputs, |input, out| compute(strip, input, out))
        })
    }

    /// Visits a dense layer's window in runs of elements that are a [channel](Self::channel_step)
    /// apart, giving the first element of each and its part of the [depth](Self::depth).
    #[inline(always)]
    pub(super) fn for_each_run(&self, strip: &Strip, mut visit: impl FnMut(usize, Range<usize>)) {
        let (runs, len) = match !self.planar && self.width.dilation == 1 {
            true => (1, strip.columns.len() * self.inputs),
            false => (strip.columns.len(), self.inputs),
        };
        for (down, row) in strip.rows.clone().enumerate() {
            let first = (row * self.width.kernel + strip.columns.start) * self.inputs;
            for run in 0..runs {
                let depth = first + run * len;
                visit(down * strip.steps[0] + run * strip.steps[1], depth..depth + len);
            }
        }
    }
}

impl Strip {
    /// Those of each window that are not in the padding.
    pub(crate) fn taps(&self) -> usize {
        self.rows.len() * self.columns.len()
    }

    /// Gives `compute` the input from each pixel's first tap on, and that pixel's outputs.
    #[inline(always)]
    pub(super) fn for_each_pixel<T: Element>(
        &self,
        stream: &mut Stream<'_, T, T>,
        outputs: usize,
        mut compute: impl FnMut(&[T], &mut [T]),
    ) -> Result {
        for nth in 0..self.pixels {
            let (input, out) = stream.next(self.start + nth * self.advance, outputs)?;
            compute(input, out);
        }
        Ok(())
    }

    /// Each channel's sum over a window too large for a running one. `weight` takes a tap's row and
    /// column, and the channel.
    pub(super) fn long_sums(
        &self,
        input: &[f32],
        weight: impl Fn([usize; 2], usize) -> f32,
        sums: &mut [f32],
    ) {
        for (channel, sum) in sums.iter_mut().enumerate() {
            let mut total = Total::default();
            self.for_each_tap(|start, tap| {
                total.add(input[start + channel] * weight(tap, channel))
            });
            *sum = total.value();
        }
    }

    /// Visits each tap of a window, giving its first element, and its row and column.
    #[inline(always)]
    pub(crate) fn for_each_tap(&self, mut visit: impl FnMut(usize, [usize; 2])) {
        for (down, row) in self.rows.clone().enumerate() {
            for (across, column) in self.columns.clone().enumerate() {
                visit(down * self.steps[0] + across * self.steps[1], [row, column]);
            }
        }
    }
}

/// The first input that an output reads, and the taps that are not in the padding.
fn inside(axis: &Axis, output: usize) -> (usize, Range<usize>) {
    let Axis { input, kernel, padding, dilation, .. } = *axis;
    let start = output * axis.stride;
    if start >= padding && start + (kernel - 1) * dilation < padding + input {
        return (start - padding, 0..kernel);
    }
    let taps_before = |end: usize| end.saturating_sub(start).div_ceil(dilation).min(kernel);
    let first = taps_before(padding);
    ((start + first * dilation).wrapping_sub(padding), first..taps_before(padding + input))
}
