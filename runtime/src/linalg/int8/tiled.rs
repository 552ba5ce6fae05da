//! Convolution in tiles of a few pixels by a few panels, whose sums stay in registers.

#![allow(clippy::needless_range_loop, reason = "counted loops are sure to be unrolled")]

use super::{Layer, LayerShape, Rescales, Staging};
use crate::cores::{Cores, PER_VALUE};
use crate::simd::integer::{FixedRescale, IntegerKernel, Integers, Levels, PANEL};
use crate::simd::vectorized;

const BLOCK_BYTES: usize = 24 * 1024;
/// The fewest pixels that repay reading all the weights.
const LEAST_BLOCK: usize = 72;

/// The level has vectors of integers.
pub(super) fn convolve(
    cores: Cores<'_>,
    layer: &Layer<'_>,
    image: &[i8],
    Staging { corrections, scratch }: &mut Staging<'_>,
    out: &mut [i8],
) {
    vectorized(
        #[inline(always)]
        || stage(layer, image, scratch),
    );
    let (level, layer, image, shape) = (cores.level, *layer, &**scratch, &layer.shape);
    let crew = cores.for_work(out.len().saturating_mul(shape.panel_len() / PANEL + PER_VALUE));
    // A choice of scaling inside the tile would keep its sums out of registers.
    let is_fixed = matches!(layer.rescale, Rescales::Fixed(_));
    let run = |first, out: &mut [i8]| match (shape.depthwise, is_fixed) {
        (true, true) => {
            level.run_integers(Tiled::<true, true> { layer, image, corrections, first, out })
        }
        (true, false) => {
            level.run_integers(Tiled::<true, false> { layer, image, corrections, first, out })
        }
        (false, true) => {
            level.run_integers(Tiled::<false, true> { layer, image, corrections, first, out })
        }
        (false, false) => {
            level.run_integers(Tiled::<false, false> { layer, image, corrections, first, out })
        }
    };
    // Each panel passes over a block of pixels, which had better stay in the first cache meanwhile.
    let block =
        (BLOCK_BYTES / (shape.inputs + shape.outputs)).max(LEAST_BLOCK).next_multiple_of(24);
    crew.runs(out, shape.outputs, |first, out| {
        let blocks = out.chunks_mut(block * shape.outputs).enumerate();
        blocks.for_each(|(nth, out)| run(first + nth * block, out));
    });
}

/// Copies the image to the scratch, padded and unsigned.
#[inline(always)]
fn stage(layer: &Layer<'_>, image: &[i8], scratch: &mut [u8]) {
    let LayerShape { height, width, inputs, .. } = layer.shape;
    if !height.is_padded() && !width.is_padded() {
        return copy_unsigned(image, scratch);
    }
    scratch.fill(unsigned(layer.input_zero_point));
    for (y, row) in image.chunks_exact(width.input * inputs).enumerate() {
        let start = ((y + height.padding) * width.padded() + width.padding) * inputs;
        copy_unsigned(row, &mut scratch[start..]);
    }
}

/// The pixels of the output from `first` on, given a staged image.
struct Tiled<'a, const DEPTHWISE: bool, const FIXED: bool> {
    layer: Layer<'a>,
    image: &'a [u8],
    corrections: &'a [[i32; PANEL]],
    first: usize,
    out: &'a mut [i8],
}

impl<const DEPTHWISE: bool, const FIXED: bool> IntegerKernel for Tiled<'_, DEPTHWISE, FIXED> {
    #[inline(always)]
    fn run<I: Integers>(mut self, simd: I) {
        let (panels, mut panel) = (self.corrections.len(), 0);
        while panel < panels {
            panel += match panels - panel {
                _ if I::REGISTERS < 4 => self.sweep::<I, 2, 1>(simd, panel),
                _ if I::REGISTERS < 32 => self.sweep::<I, 4, 1>(simd, panel),
                4.. => self.sweep::<I, 6, 4>(simd, panel),
                2.. => self.sweep::<I, 8, 2>(simd, panel),
                _ => self.sweep::<I, 8, 1>(simd, panel),
            };
        }
    }
}

impl<const DEPTHWISE: bool, const FIXED: bool> Tiled<'_, DEPTHWISE, FIXED> {
    /// Computes `PANELS` panels of every pixel, and gives that number.
    #[inline(always)]
    fn sweep<I: Integers, const PIXELS: usize, const PANELS: usize>(
        &mut self,
        simd: I,
        panel: usize,
    ) -> usize {
        let Layer { shape, weights, rescale, levels, .. } = self.layer;
        let mut group = Group::<I, PANELS, DEPTHWISE, FIXED> {
            simd,
            walk: Walk::new(&shape),
            weights: [&[]; PANELS],
            corrections: [simd.splat(0); PANELS],
            rescale: match rescale {
                Rescales::Floats(all) => Rescales::Floats(&all[panel..][..PANELS]),
                Rescales::Fixed(all) => Rescales::Fixed(&all[panel..][..PANELS]),
            },
            levels,
            integer_levels: levels.as_integers(),
            outputs: shape.outputs,
            width: (shape.outputs - panel * PANEL).min(PANELS * PANEL),
        };
        let panel_len = shape.panel_len();
        for i in 0..PANELS {
            group.weights[i] = &weights[(panel + i) * panel_len..][..panel_len];
            group.corrections[i] = simd.load(bytemuck::cast_ref(&self.corrections[panel + i]));
        }
        let (first, last_run) =
            if DEPTHWISE { (panel * PANEL, PANELS * PANEL) } else { (0, 4 * group.walk.quads) };
        let mut windows =
            Windows::new(&shape, &self.image[first..], group.walk.last + last_run, self.first);

        let (pixels, mut pixel) = (self.out.len() / shape.outputs, 0);
        while pixel < pixels {
            let out = &mut self.out[pixel * shape.outputs + panel * PANEL..];
            pixel += if pixels - pixel >= PIXELS {
                group.store(group.sum(windows.take::<PIXELS>()), out)
            } else {
                group.store(group.sum(windows.take::<1>()), out)
            };
        }
        PANELS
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
        let LayerShape { height, width, inputs, .. } = shape;
        let runs = [height.kernel, width.kernel / shape.taps_per_run()];
        let steps = [height.dilation * width.padded() * inputs, width.dilation * inputs];
        let last = (runs[0] - 1) * steps[0] + (runs[1] - 1) * steps[1];
        Self { runs, steps, last, quads: shape.quads_per_run() }
    }
}

/// The window of each output in turn. All have one length, so one bounds check serves a tile.
struct Windows<'a> {
    image: &'a [u8],
    len: usize,
    columns: usize,
    /// In bytes, down and across.
    strides: [usize; 2],
    row_start: usize,
    column: usize,
}

impl<'a> Windows<'a> {
    #[inline(always)]
    fn new(
        LayerShape { height, width, inputs, .. }: &LayerShape,
        image: &'a [u8],
        len: usize,
        first: usize,
    ) -> Self {
        let strides = [height.stride * width.padded() * inputs, width.stride * inputs];
        let (row_start, column) = (first / width.output * strides[0], first % width.output);
        Self { image, len, columns: width.output, strides, row_start, column }
    }

    #[inline(always)]
    fn take<const PIXELS: usize>(&mut self) -> [&'a [u8]; PIXELS] {
        let mut windows = [self.image; PIXELS];
        for i in 0..PIXELS {
            windows[i] = &self.image[self.row_start + self.column * self.strides[1]..][..self.len];
            self.column += 1;
            if self.column == self.columns {
                (self.row_start, self.column) = (self.row_start + self.strides[0], 0);
            }
        }
        windows
    }
}

/// Panels that are summed together.
struct Group<'a, I: Integers, const PANELS: usize, const DEPTHWISE: bool, const FIXED: bool> {
    simd: I,
    walk: Walk,
    weights: [&'a [i8]; PANELS],
    corrections: [I::Lanes; PANELS],
    rescale: Rescales<'a>,
    levels: Levels,
    integer_levels: (i8, [i8; 2]),
    /// The channels of a pixel, and how many of them are in these panels.
    outputs: usize,
    width: usize,
}

impl<I: Integers, const PANELS: usize, const DEPTHWISE: bool, const FIXED: bool>
    Group<'_, I, PANELS, DEPTHWISE, FIXED>
{
    #[inline(always)]
    fn sum<const PIXELS: usize>(&self, windows: [&[u8]; PIXELS]) -> [[I::Lanes; PANELS]; PIXELS] {
        let Walk { runs, steps, quads, .. } = self.walk;
        let (mut sums, mut step) = ([self.corrections; PIXELS], 0);
        for down in 0..runs[0] {
            for across in 0..runs[1] {
                let start = down * steps[0] + across * steps[1];
                if DEPTHWISE {
                    self.add_tap(&mut sums, &windows, start, step);
                    step += 1;
                } else {
                    self.add_run(&mut sums, &windows, start, step);
                    step += quads;
                }
            }
        }
        sums
    }

    /// Gives the number of pixels.
    #[inline(always)]
    fn store<const PIXELS: usize>(
        &self,
        sums: [[I::Lanes; PANELS]; PIXELS],
        out: &mut [i8],
    ) -> usize {
        let rescale = match self.rescale {
            Rescales::Floats(rescale) if !FIXED => &rescale[..PANELS],
            Rescales::Fixed(rescale) if FIXED => {
                self.store_fixed(bytemuck::cast_slice({ sums }.as_flattened()), rescale, out);
                return PIXELS;
            }
            _ => unreachable!("`FIXED` is chosen by the scaling"),
        };
        for pixel in 0..PIXELS {
            let out = &mut out[pixel * self.outputs..][..self.width];
            for i in 0..PANELS {
                self.simd.requantize(
                    sums[pixel][i],
                    &rescale[i],
                    self.levels,
                    &mut out[i * PANEL..],
                );
            }
        }
        PIXELS
    }

    #[inline(always)]
    fn store_fixed(&self, sums: &[[i32; PANEL]], rescale: &[FixedRescale], out: &mut [i8]) {
        for (i, rescale) in rescale[..PANELS].iter().enumerate() {
            let len = PANEL.min(self.width - i * PANEL);
            for pixel in 0..sums.len() / PANELS {
                let levels =
                    self.simd.fixed_levels(&sums[pixel * PANELS + i], rescale, self.integer_levels);
                let out = &mut out[pixel * self.outputs + i * PANEL..];
                // Where one panel is all, what is written past a pixel is overwritten by the next.
                match out.first_chunk_mut().filter(|_| len == PANEL || len == self.outputs) {
                    Some(whole) => *whole = levels,
                    None => out[..len].copy_from_slice(&levels[..len]),
                }
            }
        }
    }

    /// Multiplies the run of inputs at `start` by the weights of every output.
    #[inline(always)]
    fn add_run<const PIXELS: usize>(
        &self,
        sums: &mut [[I::Lanes; PANELS]; PIXELS],
        windows: &[&[u8]; PIXELS],
        start: usize,
        step: usize,
    ) {
        // Slices of one length leave the loop no bounds to check.
        let (simd, quads) = (self.simd, self.walk.quads);
        let (mut runs, mut panels) = ([&[][..]; PIXELS], [&[][..]; PANELS]);
        for pixel in 0..PIXELS {
            runs[pixel] = &windows[pixel][start..].as_chunks().0[..quads];
        }
        for i in 0..PANELS {
            panels[i] = &self.weights[i].as_chunks().0[step..][..quads];
        }
        for quad in 0..quads {
            let mut weights = self.corrections;
            for i in 0..PANELS {
                weights[i] = simd.load(&panels[i][quad]);
            }
            for pixel in 0..PIXELS {
                let inputs = simd.splat(i32::from_le_bytes(runs[pixel][quad]));
                for i in 0..PANELS {
                    sums[pixel][i] = simd.dot(sums[pixel][i], inputs, weights[i]);
                }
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
        let (simd, mut weights) = (self.simd, self.corrections);
        for i in 0..PANELS {
            weights[i] = simd.widen_signed(&self.weights[i].as_chunks().0[step]);
        }
        for pixel in 0..PIXELS {
            let inputs = windows[pixel][start..][..PANELS * PANEL].as_chunks().0;
            for i in 0..PANELS {
                let inputs = simd.widen_unsigned(&inputs[i]);
                sums[pixel][i] = simd.mul_add(sums[pixel][i], inputs, weights[i]);
            }
        }
    }
}
