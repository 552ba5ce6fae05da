//! Convolution in tiles of a few pixels by a few panels, whose sums stay in registers.

#![allow(clippy::needless_range_loop, reason = "counted loops are sure to be unrolled")]

use core::ops::Range;

use super::scaling::Scaling;
use super::staging::stage;
use super::{Layer, LayerShape, Rescales, Staging};
use crate::cores::{Cores, PER_VALUE};
use crate::linalg::blocks;
use crate::simd::integer::{IntegerKernel, Integers, PANEL, Sums, slice_at};
use crate::simd::{Level, vectorized};

/// Each panel passes over a block of pixels, which had better stay in the first cache meanwhile.
const BLOCK_BYTES: usize = 24 * 1024;
/// The fewest pixels that repay reading all the weights.
const LEAST_BLOCK: usize = 72;

/// Multiples of the pixels and of the panels in a tile at every level.
const BATCH: usize = 48;
const TILE_PANELS: usize = 4;

/// Where sums wait to be scaled, so that neither job takes registers from the other.
#[repr(align(64))]
struct Batch([Sums; BATCH * TILE_PANELS]);

/// The level has vectors of integers. Each thread stages what it reads, which so stays in its own cache.
pub(super) fn convolve(
    cores: Cores<'_>,
    layer: &Layer<'_>,
    image: &[i8],
    Staging { corrections, scratch }: &mut Staging<'_>,
    out: &mut [i8],
) {
    let (level, shape @ LayerShape { inputs, outputs, .. }) = (cores.level, layer.shape);
    let crew = cores.for_work(out.len().saturating_mul(shape.panel_len() / PANEL + 4 * PER_VALUE));
    let share = match out.len() / outputs {
        1 => crew.share(outputs, PANEL),
        pixels => crew.share(pixels, 1) * outputs,
    };
    let block = (BLOCK_BYTES / (inputs + outputs)).max(LEAST_BLOCK).next_multiple_of(BATCH);
    crew.each_with(out.chunks_mut(share).enumerate(), scratch, |(part, out), scratch| {
        let mut batch = Batch([[0; PANEL]; _]);
        for (nth, out) in out.chunks_mut(block * outputs).enumerate() {
            let (first, count) =
                (part * share / outputs + nth * block, out.len().div_ceil(outputs));
            vectorized(
                #[inline(always)]
                || stage(layer, image, [first, first + count - 1], scratch),
            );
            let first_panel = part * share % outputs / PANEL;
            let panels = first_panel..first_panel + out.len().min(outputs).div_ceil(PANEL);
            let block = Block { layer, corrections, image: scratch, pixels: first..first + count };
            block.run(level, panels, &mut batch, out);
        }
    });
}

/// Some pixels of the output, with the staged image from the first one's window on.
struct Block<'a> {
    layer: &'a Layer<'a>,
    corrections: &'a [Sums],
    image: &'a [u8],
    pixels: Range<usize>,
}

impl Block<'_> {
    fn run(&self, level: Level, all: Range<usize>, Batch(sums): &mut Batch, out: &mut [i8]) {
        let Self { layer, .. } = *self;
        let from = Windows::new(&layer.shape, self.image, self.pixels.start);
        for group in (0..all.len().div_ceil(TILE_PANELS)).rev() {
            let first_panel = all.start + group * TILE_PANELS;
            let count = TILE_PANELS.min(all.end - first_panel);
            let batch = [4, 2, 1, 1][count - 1] * BATCH;
            let (corrections, sums) =
                (&self.corrections[first_panel..][..count], &mut sums[..count * batch]);
            let mut windows = from;
            for pixels in blocks(0..self.pixels.len(), batch) {
                let (count, windows) = (pixels.len(), &mut windows);
                let it = Summing { layer, first_panel, corrections, windows, count, batch, sums };
                match layer.shape.depthwise {
                    true => level.run_integers(Tiled::<true>(it)),
                    false => level.run_integers(Tiled::<false>(it)),
                }
                let corner = pixels.start * layer.shape.outputs + (first_panel - all.start) * PANEL;
                let out = &mut out[corner..];
                level.run_integers(Scaling { layer, first_panel, sums, batch, out });
            }
        }
    }
}

/// Some panels of the next `count` pixels.
struct Summing<'a, 'w> {
    layer: &'a Layer<'a>,
    first_panel: usize,
    /// One for each of the panels.
    corrections: &'a [Sums],
    windows: &'a mut Windows<'w>,
    count: usize,
    /// Each panel has this many of the sums.
    batch: usize,
    sums: &'a mut [Sums],
}

struct Tiled<'a, 'w, const DEPTHWISE: bool>(Summing<'a, 'w>);

impl<const DEPTHWISE: bool> IntegerKernel for Tiled<'_, '_, DEPTHWISE> {
    #[inline(always)]
    fn run<I: Integers>(mut self, simd: I) {
        let (from, mut done) = (*self.0.windows, 0);
        while done < self.0.corrections.len() {
            done += match self.0.corrections.len() - done {
                _ if I::REGISTERS < 4 => self.sweep::<I, 2, 1>(simd, from, done),
                _ if I::REGISTERS < 32 => self.sweep::<I, 4, 1>(simd, from, done),
                4.. => self.sweep::<I, 6, 4>(simd, from, done),
                2.. => self.sweep::<I, 8, 2>(simd, from, done),
                _ => self.sweep::<I, 8, 1>(simd, from, done),
            };
        }
    }
}

impl<'w, const DEPTHWISE: bool> Tiled<'_, 'w, DEPTHWISE> {
    /// Sums `PANELS` more panels of every pixel, and gives that number.
    #[inline(always)]
    fn sweep<I: Integers, const PIXELS: usize, const PANELS: usize>(
        &mut self,
        simd: I,
        mut windows: Windows<'w>,
        done: usize,
    ) -> usize {
        let Summing { layer, first_panel, corrections, count, batch, .. } = self.0;
        let (panel, panel_len) = (first_panel + done, layer.shape.panel_len());
        let mut group = Group::<I, PANELS, DEPTHWISE> {
            simd,
            walk: Walk::new(&layer.shape),
            weights: [&[]; PANELS],
            starts: [simd.splat(0); PANELS],
        };
        for i in 0..PANELS {
            group.weights[i] = &layer.weights[(panel + i) * panel_len..][..panel_len];
            let mut start = bytemuck::cast(corrections[done + i]);
            if let Rescales::Fixed(all) = layer.rescale {
                start = simd.add(start, bytemuck::cast(all[panel + i][0]));
            }
            group.starts[i] = group.reorder(start);
        }
        let (first, last_run) =
            if DEPTHWISE { (panel * PANEL, PANELS * PANEL) } else { (0, 4 * group.walk.quads) };
        let (reach, mut pixel) = ([first, group.walk.last + last_run], 0);
        while pixel < count {
            let out = &mut self.0.sums[done * batch + pixel..];
            pixel += if count - pixel >= PIXELS {
                group.store(group.sum(windows.take::<PIXELS>(reach)), batch, out)
            } else {
                group.store(group.sum(windows.take::<1>(reach)), batch, out)
            };
        }
        *self.0.windows = windows;
        PANELS
    }
}

/// Where the runs of a window are, in bytes from its corner.
#[derive(Clone, Copy)]
struct Walk {
    /// Down and across.
    runs: [usize; 2],
    steps: [usize; 2],
    /// The start of the last run.
    last: usize,
    quads: usize,
}

impl Walk {
    #[inline(always)]
    fn new(shape: &LayerShape) -> Self {
        let (runs, steps) = (shape.runs(), shape.tap_steps());
        let last = (runs[0] - 1) * steps[0] + (runs[1] - 1) * steps[1];
        Self { runs, steps, last, quads: shape.quads_per_run() }
    }
}

/// The window of each output in turn.
#[derive(Clone, Copy)]
struct Windows<'a> {
    image: &'a [u8],
    next: usize,
    /// The outputs in a row, and how many of this row's are left.
    columns: usize,
    left: usize,
    /// In bytes, to the next window of a row, and from a row's last to the next row's first.
    steps: [usize; 2],
}

impl<'a> Windows<'a> {
    /// `image` starts with the window of the output `first`.
    fn new(shape: &LayerShape, image: &'a [u8], first: usize) -> Self {
        let columns = shape.width.output;
        let steps =
            [shape.width.stride * shape.inputs, shape.corner(columns) - shape.corner(columns - 1)];
        // Evenly spaced windows may as well be one row.
        let left = if steps[0] == steps[1] { usize::MAX } else { columns - first % columns };
        Self { image, next: 0, columns, left, steps }
    }

    /// So many bytes of each, from so far into it. All have one length, so one bounds check serves a tile.
    #[inline(always)]
    fn take<const PIXELS: usize>(&mut self, [skipped, len]: [usize; 2]) -> [&'a [u8]; PIXELS] {
        let (mut starts, mut windows) = ([0; PIXELS], [self.image; PIXELS]);
        if self.left > PIXELS {
            for start in &mut starts {
                (*start, self.next) = (self.next, self.next + self.steps[0]);
            }
            self.left -= PIXELS;
        } else {
            for start in &mut starts {
                (*start, self.next, self.left) = match self.left {
                    1 => (self.next, self.next + self.steps[1], self.columns),
                    left => (self.next, self.next + self.steps[0], left - 1),
                };
            }
        }
        let image = &self.image[skipped..];
        for i in 0..PIXELS {
            windows[i] = slice_at(image, starts[i], len);
        }
        windows
    }
}

/// Panels that are summed together.
struct Group<'a, I: Integers, const PANELS: usize, const DEPTHWISE: bool> {
    simd: I,
    walk: Walk,
    weights: [&'a [i8]; PANELS],
    starts: [I::Lanes; PANELS],
}

impl<I: Integers, const PANELS: usize, const DEPTHWISE: bool> Group<'_, I, PANELS, DEPTHWISE> {
    #[inline(always)]
    fn reorder(&self, sums: I::Lanes) -> I::Lanes {
        if DEPTHWISE { self.simd.reorder(sums) } else { sums }
    }

    #[inline(always)]
    fn sum<const PIXELS: usize>(&self, windows: [&[u8]; PIXELS]) -> [[I::Lanes; PANELS]; PIXELS] {
        let Walk { runs, steps, quads, .. } = self.walk;
        let (mut sums, mut step) = ([self.starts; PIXELS], 0);
        // A narrow tile has too few sums to hide the latency of a product, so odd quads get their own.
        let is_narrow = !DEPTHWISE && I::REGISTERS >= 32 && PIXELS * PANELS <= 8;
        let mut odd_sums = [[self.simd.splat(0); PANELS]; PIXELS];
        for down in 0..runs[0] {
            for across in 0..runs[1] {
                let start = down * steps[0] + across * steps[1];
                if DEPTHWISE {
                    self.add_tap(&mut sums, &windows, start, step);
                    step += 1;
                } else {
                    let pairs = if is_narrow { quads / 2 } else { 0 };
                    for quad in (0..pairs).map(|pair| 2 * pair) {
                        self.add_quad(&mut sums, &windows, start + 4 * quad, step + quad);
                        self.add_quad(
                            &mut odd_sums,
                            &windows,
                            start + 4 * quad + 4,
                            step + quad + 1,
                        );
                    }
                    for quad in (2 * pairs..quads).take(if is_narrow { 1 } else { quads }) {
                        self.add_quad(&mut sums, &windows, start + 4 * quad, step + quad);
                    }
                    step += quads;
                }
            }
        }
        if is_narrow {
            for (sum, odd) in sums.as_flattened_mut().iter_mut().zip(odd_sums.as_flattened()) {
                *sum = self.simd.add(*sum, *odd);
            }
        }
        sums
    }

    /// Gives the number of pixels.
    #[inline(always)]
    fn store<const PIXELS: usize>(
        &self,
        sums: [[I::Lanes; PANELS]; PIXELS],
        batch: usize,
        out: &mut [Sums],
    ) -> usize {
        for i in 0..PANELS {
            let out = &mut out[i * batch..][..PIXELS];
            for pixel in 0..PIXELS {
                out[pixel] = bytemuck::cast(self.reorder(sums[pixel][i]));
            }
        }
        PIXELS
    }

    /// Multiplies the four inputs at `start` by the weights of every output.
    #[inline(always)]
    fn add_quad<const PIXELS: usize>(
        &self,
        sums: &mut [[I::Lanes; PANELS]; PIXELS],
        windows: &[&[u8]; PIXELS],
        start: usize,
        step: usize,
    ) {
        let (simd, mut weights) = (self.simd, self.starts);
        for i in 0..PANELS {
            weights[i] = simd.load(&self.weights[i].as_chunks().0[step]);
        }
        for pixel in 0..PIXELS {
            let inputs =
                simd.splat(i32::from_le_bytes(slice_at(windows[pixel], start, 4).as_chunks().0[0]));
            for i in 0..PANELS {
                sums[pixel][i] = simd.dot(sums[pixel][i], inputs, weights[i]);
            }
        }
    }

    /// Multiplies each channel from `start` on by its own weight.
    #[inline(always)]
    fn add_tap<const PIXELS: usize>(
        &self,
        sums: &mut [[I::Lanes; PANELS]; PIXELS],
        windows: &[&[u8]; PIXELS],
        start: usize,
        step: usize,
    ) {
        let (simd, mut weights) = (self.simd, self.starts);
        for i in 0..PANELS {
            weights[i] = simd.widen_signed(&self.weights[i].as_chunks().0[step]);
        }
        for pixel in 0..PIXELS {
            let inputs = slice_at(windows[pixel], start, PANELS * PANEL).as_chunks().0;
            for i in 0..PANELS {
                let inputs = simd.widen_unsigned(&inputs[i]);
                sums[pixel][i] = simd.mul_add(sums[pixel][i], inputs, weights[i]);
            }
        }
    }
}
