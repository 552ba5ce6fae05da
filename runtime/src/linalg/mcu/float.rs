//! `f32` layers, on weights that are not padded and with no scratch.

use super::sweep::Strip;
use super::{Result, Sweep};
use crate::linalg::sum::{SHORT, Total};
use crate::memory::Stream;

/// How many outputs of a dense layer share each load of an input.
const ROWS: usize = 4;

/// `clamp(sum + bias, min, max)`.
pub(crate) struct Layer<'a> {
    pub(crate) sweep: Sweep,
    pub(crate) weights: &'a [f32],
    pub(crate) bias: Option<&'a [f32]>,
    pub(crate) bounds: [f32; 2],
}

impl Layer<'_> {
    /// The weights are `[outputs, depth]`.
    pub(crate) fn dense(&self, stream: &mut Stream<'_, f32, f32>) -> Result {
        let sweep = &self.sweep;
        let (depth, step) = (sweep.depth(), sweep.channel_step());
        sweep.for_each_pixel(stream, |strip, input, out| {
            if depth > SHORT {
                return self.long_dense(strip, input, out);
            }
            for (block, out) in out.chunks_mut(ROWS).enumerate() {
                // A short block does its last row again.
                let starts =
                    [0, 1, 2, 3].map(|row| (block * ROWS + row).min(sweep.outputs - 1) * depth);
                let mut sums = [0.0; ROWS];
                sweep.for_each_run(strip, |start, part| {
                    let row = |nth: usize| &self.weights[starts[nth]..][part.clone()];
                    let rows = [row(0), row(1), row(2), row(3)];
                    for at in 0..part.end - part.start {
                        let value = input[start + at * step];
                        let sum = |nth: usize| sums[nth] + value * rows[nth][at];
                        sums = [sum(0), sum(1), sum(2), sum(3)];
                    }
                });
                out.iter_mut().zip(sums).for_each(|(slot, sum)| *slot = sum);
            }
            self.finish(out);
        })
    }

    /// One pixel of a layer whose running sums would drift.
    #[inline(never)]
    fn long_dense(&self, strip: &Strip, input: &[f32], out: &mut [f32]) {
        let step = self.sweep.channel_step();
        for (slot, row) in out.iter_mut().zip(self.weights.chunks(self.sweep.depth())) {
            let mut total = Total::default();
            self.sweep.for_each_run(strip, |mut at, part| {
                for weights in row[part].chunks(SHORT) {
                    total.add(weights.iter().fold(0.0, |sum, weight| {
                        at += step;
                        sum + input[at - step] * weight
                    }));
                }
            });
            *slot = total.value();
        }
        self.finish(out);
    }

    /// The weights are `[taps, channels]`.
    pub(crate) fn depthwise(&self, stream: &mut Stream<'_, f32, f32>) -> Result {
        self.sweep.for_each_pixel(stream, |strip, input, sums| {
            if self.sweep.taps() > SHORT {
                let (columns, channels) = (self.sweep.width.kernel, sums.len());
                let weight = |[row, column]: [usize; 2], channel: usize| {
                    self.weights[(row * columns + column) * channels + channel]
                };
                strip.long_sums(input, weight, sums);
                return self.finish(sums);
            }
            sums.fill(0.0);
            strip.for_each_tap(|start, [row, column]| {
                let tap = row * self.sweep.width.kernel + column;
                let factors = input[start..].iter().zip(&self.weights[tap * sums.len()..]);
                sums.iter_mut()
                    .zip(factors)
                    .for_each(|(sum, (value, weight))| *sum += value * weight);
            });
            self.finish(sums);
        })
    }

    fn finish(&self, sums: &mut [f32]) {
        let [min, max] = self.bounds;
        sums.iter_mut().zip(self.bias.unwrap_or_default()).for_each(|(sum, bias)| *sum += bias);
        for sum in sums {
            // Not `clamp`, which panics on bounds that are out of order.
            *sum = if *sum < min {
                min
            } else if *sum > max {
                max
            } else {
                *sum
            };
        }
    }
}
