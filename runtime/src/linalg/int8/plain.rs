//! Plain loops, which need no scratch and little stack.

use super::{Layer, LayerShape, Rescales};
use crate::linalg::{Divisor, Pool};
use crate::simd::integer::{Levels, PANEL, Sums, fixed_steps};
use crate::simd::vectorized;

pub(super) fn convolve(layer: &Layer<'_>, image: &[i8], out: &mut [i8]) {
    let shape = &layer.shape;
    for (pixel, out) in out.chunks_exact_mut(shape.outputs).enumerate() {
        let position = [pixel / shape.width.output, pixel % shape.width.output];
        for (panel, out) in out.chunks_mut(PANEL).enumerate() {
            let sums = sum_window(layer, image, position, panel);
            let levels = match layer.rescale {
                Rescales::Fixed(all) => {
                    let [biases, multipliers @ ..] = &all[panel];
                    let sums = core::array::from_fn(|lane| sums[lane].wrapping_add(biases[lane]));
                    fixed_steps(&sums, multipliers).map(|steps| layer.levels.at(steps))
                }
                Rescales::Floats(all) => core::array::from_fn(|lane| {
                    let [scales, offsets] = &all[panel];
                    layer.levels.nearest(sums[lane] as f32 * scales[lane] + offsets[lane])
                }),
            };
            out.copy_from_slice(&levels[..out.len()]);
        }
    }
}

/// Padding stands for zero, so it is skipped.
fn sum_window(layer: &Layer<'_>, image: &[i8], [y, x]: [usize; 2], panel: usize) -> Sums {
    let shape @ LayerShape { height, width, inputs, .. } = &layer.shape;
    let weights = &layer.weights[panel * shape.panel_len()..];
    let centered = |&value: &i8| i32::from(value) - i32::from(layer.input_zero_point);
    let mut sums = [0_i32; PANEL];
    for down in 0..height.kernel {
        let Some(row) = height.source(y, down) else { continue };
        for across in 0..width.kernel {
            let Some(column) = width.source(x, across) else { continue };
            let pixel = &image[(row * width.input + column) * inputs..][..*inputs];
            let tap = down * width.kernel + across;
            if shape.depthwise {
                let values = pixel[panel * PANEL..].iter().map(centered);
                accumulate(&mut sums, values, weights[tap * PANEL..].iter());
                continue;
            }
            let (run, tap) = (tap / shape.taps_per_run(), tap % shape.taps_per_run());
            let first = run * shape.quads_per_run() * 4 + tap * inputs;
            for (depth, value) in (first..).zip(pixel.iter().map(centered)) {
                let quads = &weights.as_chunks::<4>().0[depth / 4 * PANEL..][..PANEL];
                let weights = quads.iter().map(|quad| &quad[depth % 4]);
                accumulate(&mut sums, core::iter::repeat(value), weights);
            }
        }
    }
    sums
}

/// The compiler makes no layer whose sums could wrap.
#[inline(always)]
fn accumulate<'a>(
    sums: &mut Sums,
    values: impl Iterator<Item = i32>,
    weights: impl Iterator<Item = &'a i8>,
) {
    for ((sum, &weight), value) in sums.iter_mut().zip(weights).zip(values) {
        *sum = sum.wrapping_add(value * i32::from(weight));
    }
}

/// What the integers of an operand stand for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Term {
    pub(crate) scale: f32,
    pub(crate) zero_point: i8,
}

impl Term {
    #[inline(always)]
    pub(crate) fn centered(self, level: i8) -> i32 {
        i32::from(level) - i32::from(self.zero_point)
    }
}

/// Adds `others` to `values`, with the very roundings of dequantizing, adding and quantizing.
pub(crate) fn add(
    (values, own): (&mut [i8], Term),
    (others, theirs): (&[i8], Term),
    inverse_scale: f32,
    levels: Levels,
) {
    vectorized(
        #[inline(always)]
        move || {
            for (value, &other) in values.iter_mut().zip(others) {
                let sum = own.centered(*value) as f32 * own.scale
                    + theirs.centered(other) as f32 * theirs.scale;
                *value = levels.nearest(sum * inverse_scale);
            }
        },
    );
}

/// Divides by the scale. A tie goes away from zero, and NaN to the zero point.
pub(crate) fn quantize(values: &[f32], scale: f32, levels: Levels, out: &mut [i8]) {
    vectorized(
        #[inline(always)]
        move || {
            for (slot, value) in out.iter_mut().zip(values) {
                let steps = (value / scale).clamp(-1e9, 1e9);
                // The last bit of a tie is clear, so setting it moves only ties across a boundary.
                *slot = levels.nearest(if steps.is_nan() {
                    0.0
                } else {
                    f32::from_bits(steps.to_bits() | 1)
                });
            }
        },
    );
}

/// Averages windows of pixels. The term's scale is in steps of the output.
pub(crate) fn average(
    (pool, divisor): (&Pool, Divisor),
    (images, term): (&[i8], Term),
    channels: usize,
    levels: Levels,
    out: &mut [i8],
) {
    const BLOCK: usize = 4 * PANEL;
    let (width, mut pixels) = (pool.window.0[2].input, out.chunks_exact_mut(channels));
    pool.for_each_window(images, channels, |position, image, ranges| {
        let divisor: f32 = pool.divisor(divisor, position, &ranges);
        let [_, rows, columns] = ranges;
        for (block, out) in pixels.next().unwrap_or_default().chunks_mut(BLOCK).enumerate() {
            let taps = (rows.len() * columns.len()) as i32;
            let mut sums = [term.centered(0).wrapping_mul(taps); BLOCK];
            for row in rows.clone() {
                for column in columns.clone() {
                    let pixel = &image[(row * width + column) * channels + block * BLOCK..];
                    for (sum, &value) in sums.iter_mut().zip(&pixel[..out.len()]) {
                        *sum = sum.wrapping_add(value.into());
                    }
                }
            }
            for (slot, sum) in out.iter_mut().zip(sums) {
                *slot = levels.nearest(sum as f32 * term.scale / divisor);
            }
        }
    });
}
