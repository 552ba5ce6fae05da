//! Pooling with channels last.

use core::ops::Range;

use crate::cores::{Cores, PER_VALUE};
use crate::linalg::pool::every;
use crate::linalg::{Axis, Divisor, Pool, blocks};
use crate::simd::{Kernel, Simd, Vector};

/// Vectors of channels that are folded side by side, to hide the latency.
const GROUP: usize = 4;

/// A larger window is summed in blocks, since one long running sum would drift.
const TERMS: usize = 256;

impl Pool {
    /// Pools `[_, height, width, channels]`: the average if there is a divisor, and else the maximum.
    pub(crate) fn channels_last(
        &self,
        cores: Cores<'_>,
        (input, channels): (&[f32], usize),
        divisor: Option<Divisor>,
        out: &mut [f32],
    ) {
        let [_, height, width] = self.window.0;
        let (level, line_len) = (cores.level, width.output * channels);
        let image_len = height.input * width.input * channels;
        cores.for_work(input.len() * PER_VALUE).runs(out, line_len, |first, lines| {
            for (line, out) in (first..).zip(lines.chunks_exact_mut(line_len)) {
                let (image, y) = (&input[line / height.output * image_len..], line % height.output);
                level.run_within(channels, Line { pool: self, image, channels, divisor, y, out });
            }
        });
    }
}

/// Line `y` of the output. There is at least a vector of channels.
struct Line<'a> {
    pool: &'a Pool,
    image: &'a [f32],
    y: usize,
    channels: usize,
    divisor: Option<Divisor>,
    out: &'a mut [f32],
}

impl Kernel for Line<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        match self.divisor {
            Some(_) => self.fold(
                simd,
                0.0,
                #[inline(always)]
                |sum, x| sum + x,
            ),
            None => self.fold(
                simd,
                f32::NEG_INFINITY,
                #[inline(always)]
                |max: S::F32, x| x.select(x.is_nan(), max.at_least(x)),
            ),
        }
    }
}

impl Line<'_> {
    #[inline(always)]
    fn fold<S: Simd>(self, simd: S, start: f32, combine: impl Fn(S::F32, S::F32) -> S::F32 + Copy) {
        let Line { pool, image, y, channels, divisor, out } = self;
        let [_, height, width] = pool.window.0;
        let rows = pool.sources(&height, y);
        for (x, out) in out.chunks_exact_mut(channels).enumerate() {
            let ranges = [0..1, rows.clone(), pool.sources(&width, x)];
            let divisor = divisor.map(|divisor| pool.divisor::<f32>(divisor, [0, y, x], &ranges));
            for group in 0..channels.div_ceil(GROUP * S::LANES) {
                // Vectors that would overhang the pixel overlap earlier ones instead.
                let firsts: [usize; GROUP] = core::array::from_fn(|i| {
                    ((group * GROUP + i) * S::LANES).min(channels - S::LANES)
                });
                let pixels = Pixels { image, height, width, channels, firsts };
                let [_, rows, columns] = &ranges;
                let results = if divisor.is_some() && rows.len() * columns.len() > TERMS {
                    pixels.sum_in_blocks(simd, [rows, columns])
                } else {
                    pixels.fold(simd, [rows, columns], start, combine)
                };
                for (mut result, first) in results.into_iter().zip(firsts) {
                    if let Some(divisor) = divisor {
                        result = result / simd.splat(divisor);
                    }
                    simd.store(result, &mut out[first..]);
                }
            }
        }
    }
}

/// A group of vectors in each pixel of an image.
struct Pixels<'a> {
    image: &'a [f32],
    height: Axis,
    width: Axis,
    channels: usize,
    /// The first channel of each vector.
    firsts: [usize; GROUP],
}

impl Pixels<'_> {
    #[inline(always)]
    fn fold<S: Simd>(
        &self,
        simd: S,
        [rows, columns]: [&Range<usize>; 2],
        start: f32,
        combine: impl Fn(S::F32, S::F32) -> S::F32,
    ) -> [S::F32; GROUP] {
        let Self { image, height, width, channels, firsts } = *self;
        let mut results = [simd.splat(start); GROUP];
        for y in every(height.dilation, rows) {
            for x in every(width.dilation, columns) {
                let pixel = &image[(y * width.input + x) * channels..][..channels];
                for (result, first) in results.iter_mut().zip(firsts) {
                    *result = combine(*result, simd.load(&pixel[first..]));
                }
            }
        }
        results
    }

    /// The sums of a window that is not dilated, in blocks of about the square root of its size.
    #[inline(always)]
    fn sum_in_blocks<S: Simd>(
        &self,
        simd: S,
        [rows, columns]: [&Range<usize>; 2],
    ) -> [S::F32; GROUP] {
        let terms = (rows.len() * columns.len()).isqrt().max(TERMS);
        let mut totals = [simd.zero(); GROUP];
        for rows in blocks(rows.clone(), terms.div_ceil(columns.len())) {
            for columns in blocks(columns.clone(), terms) {
                let sums = self.fold(
                    simd,
                    [&rows, &columns],
                    0.0,
                    #[inline(always)]
                    |sum, x| sum + x,
                );
                for (total, sum) in totals.iter_mut().zip(sums) {
                    *total = *total + sum;
                }
            }
        }
        totals
    }
}
