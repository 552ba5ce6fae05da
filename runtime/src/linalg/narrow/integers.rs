//! With inputs that are quantized to bytes, each row by a scale of its own.

#![allow(clippy::needless_range_loop, reason = "counted loops are sure to be unrolled")]

use super::{BLOCK, Format, PANEL, Panel, STREAMS, Weights, for_each_stripe};
use crate::cores::{Cores, Matrix};
use crate::linalg::packed::Epilogue;
use crate::simd::integer::{IntegerKernel, Integers};
use crate::simd::vectorized;
use crate::whole::{nearest_integer, nearest_whole};

/// How a row gets its scale and its zero point, with the bits of torchao's `choose_qparams_affine`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RowQuantization {
    /// Whether the zero point is the middle of the range, whatever the row.
    pub is_symmetric: bool,
    /// The lowest and the highest level.
    pub range: [i8; 2],
    /// The least scale.
    pub epsilon: f32,
}

/// The levels of [`BLOCK`] inputs in quads.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Block {
    quads: [i32; BLOCK / 4],
    zero_point: f32,
    /// The sum of their steps from the zero point.
    steps: f32,
}

impl RowQuantization {
    /// The floats of scratch for so many rows of so many inputs.
    pub fn scratch_len(rows: usize, depth: usize) -> usize {
        let quantized = rows.saturating_mul(depth.div_ceil(BLOCK) * (size_of::<Block>() / 4) + 1);
        // Without vectors, one row at a time goes back to floats, and is multiplied as such.
        quantized.saturating_add(2 * depth.next_multiple_of(BLOCK))
    }

    /// The scale and the zero point. The scale is NaN for a row that is not finite.
    #[inline(always)]
    fn choose(self, row: &[f32]) -> [f32; 2] {
        let mut lanes = [[0.0_f32; PANEL]; 3];
        let mut see = |lane: usize, value: f32| {
            let [low, high, poison] = &mut lanes;
            low[lane] = if value < low[lane] { value } else { low[lane] };
            high[lane] = if value > high[lane] { value } else { high[lane] };
            poison[lane] += value * 0.0;
        };
        let (whole, rest) = row.as_chunks::<PANEL>();
        whole.iter().for_each(|values| (0..PANEL).for_each(|lane| see(lane, values[lane])));
        rest.iter().for_each(|&value| see(0, value));
        let (low, high) =
            (lanes[0].into_iter().fold(0.0, f32::min), lanes[1].into_iter().fold(0.0, f32::max));

        let [min, max] = self.range.map(f32::from);
        let step = if self.is_symmetric {
            high.max(-low) / ((max - min) / 2.0)
        } else {
            (high - low) / (max - min)
        };
        let scale = step.max(self.epsilon) + lanes[2].iter().sum::<f32>();
        let middle = (i32::from(self.range[0]) + i32::from(self.range[1]) + 1) / 2;
        [
            scale,
            if self.is_symmetric {
                middle as f32
            } else {
                (min - nearest_whole(low / scale)).max(min).min(max)
            },
        ]
    }

    /// Gives the scale.
    #[inline(always)]
    fn quantize(self, row: &[f32], blocks: &mut [Block]) -> f32 {
        let ([scale, zero_point], [min, max]) = (self.choose(row), self.range.map(f32::from));
        let (inverse, low, high) = (1.0 / scale, min - zero_point, max - zero_point);
        for (values, block) in row.chunks(BLOCK).zip(blocks) {
            let (mut padded, mut levels, mut sum) = ([0.0; BLOCK], [0_i8; BLOCK], 0);
            let values = values.first_chunk().unwrap_or_else(|| {
                padded[..values.len()].copy_from_slice(values);
                &padded
            });
            for at in 0..BLOCK {
                let steps = values[at] * inverse;
                let steps = if steps > low { steps } else { low };
                let steps = if steps < high { steps } else { high };
                let level = nearest_integer(steps) + zero_point as i32;
                (levels[at], sum) = (level as i8, sum + level);
            }
            let steps = sum as f32 - zero_point * BLOCK as f32;
            *block = Block { quads: bytemuck::cast(levels), zero_point, steps };
        }
        scale
    }
}

impl Weights<'_> {
    /// As [`multiply`](Self::multiply), for integers in groups of whole [`BLOCK`]s.
    pub(crate) fn multiply_quantized(
        &self,
        cores: Cores<'_>,
        (input, quantization): (&[f32], RowQuantization),
        epilogue: Epilogue<'_>,
        out: &mut [f32],
        scratch: &mut [f32],
    ) {
        let (level, rows, outputs) = (cores.level, input.len() / self.depth, epilogue.bias.len());
        let (spare, scratch) = scratch.split_at_mut(2 * self.padded());
        let ((scales, blocks), per_row) = (scratch.split_at_mut(rows), self.padded() / BLOCK);
        let blocks =
            bytemuck::cast_slice_mut(&mut blocks[..rows * per_row * size_of::<Block>() / 4]);
        vectorized(
            #[inline(always)]
            || {
                for (row, blocks) in blocks.chunks_exact_mut(per_row).enumerate() {
                    scales[row] =
                        quantization.quantize(&input[row * self.depth..][..self.depth], blocks);
                }
            },
        );
        let (blocks, scales) = (&*blocks, &*scales);
        if !level.has_integers() {
            let (values, scratch) = spare.split_at_mut(self.padded());
            let rows = blocks.chunks_exact(per_row).zip(scales).zip(out.chunks_exact_mut(outputs));
            for ((blocks, scale), out) in rows {
                let zero_point = blocks[0].zero_point;
                let levels =
                    blocks.iter().flat_map(|block| bytemuck::cast::<_, [i8; BLOCK]>(block.quads));
                values
                    .iter_mut()
                    .zip(levels)
                    .for_each(|(to, it)| *to = (f32::from(it) - zero_point) * scale);
                self.multiply(cores, &values[..self.depth], epilogue, out, scratch);
            }
            return;
        }
        let crew = cores.for_work(rows.max(4).saturating_mul(outputs * self.depth));
        let parts = Matrix::of(out, outputs).pieces([rows, crew.share(outputs, PANEL)]);
        crew.each(parts, |([_, first], mut out)| {
            let part = Part { weights: self, blocks, scales, epilogue, first, out: &mut out };
            match self.format {
                Format::Int4 => level.run_integers(Tiled::<true>(part)),
                _ => level.run_integers(Tiled::<false>(part)),
            }
            out.for_each_slice(|values| epilogue.activation.function.apply(level, values));
        });
    }
}

/// The outputs from `first` on, of every row.
struct Part<'a, 'o> {
    weights: &'a Weights<'a>,
    blocks: &'a [Block],
    /// Of each row.
    scales: &'a [f32],
    epilogue: Epilogue<'a>,
    first: usize,
    out: &'a mut Matrix<'o>,
}

struct Tiled<'a, 'o, const NIBBLES: bool>(Part<'a, 'o>);

impl<const NIBBLES: bool> IntegerKernel for Tiled<'_, '_, NIBBLES> {
    #[inline(always)]
    fn run<I: Integers>(mut self, simd: I) {
        match self.0.out.rows() {
            1 => self.sweep::<I, 1, STREAMS>(simd),
            _ if I::REGISTERS < 32 => self.sweep::<I, 4, 1>(simd),
            _ => self.sweep::<I, 4, STREAMS>(simd),
        }
    }
}

impl<const NIBBLES: bool> Tiled<'_, '_, NIBBLES> {
    #[inline(always)]
    fn sweep<I: Integers, const ROWS: usize, const PANELS: usize>(&mut self, simd: I) {
        let Part { weights, blocks, scales, epilogue, first, ref mut out } = self.0;
        let (per_row, last) = (weights.padded() / BLOCK, (out.columns() - 1) / PANEL);
        for_each_stripe::<PANELS>(
            out.columns(),
            #[inline(always)]
            |places| {
                let mut panels = [weights.panel(0); PANELS];
                for nth in 0..PANELS {
                    panels[nth] = weights.panel(first / PANEL + places[nth].min(last));
                }
                for top in (0..scales.len()).step_by(ROWS) {
                    // A tile that overhangs repeats the last row.
                    let mut rows = [blocks; ROWS];
                    for row in 0..ROWS {
                        rows[row] =
                            &blocks[(top + row).min(scales.len() - 1) * per_row..][..per_row];
                    }
                    let mut totals = Self::tile(simd, rows, &panels, weights.group / BLOCK);
                    for ((row, scale), totals) in (top..).zip(&scales[top..]).zip(&mut totals) {
                        for (totals, place) in totals.iter_mut().zip(places) {
                            totals.iter_mut().for_each(|total| *total *= scale);
                            epilogue.finish(totals, (out.row(row), first), place);
                        }
                    }
                }
            },
        );
    }

    /// The sums of each input's steps times what its weight stands for. Those of a block are exact.
    #[inline(always)]
    fn tile<I: Integers, const ROWS: usize, const PANELS: usize>(
        simd: I,
        rows: [&[Block]; ROWS],
        panels: &[Panel<'_>; PANELS],
        blocks_in_a_group: usize,
    ) -> [[[f32; PANEL]; PANELS]; ROWS] {
        let (lines, middle) = if NIBBLES { (BLOCK / 8, 8.0) } else { (BLOCK / 4, 128.0) };
        let (mut totals, mut group, mut left) =
            ([[[0.0; PANEL]; PANELS]; ROWS], 0, blocks_in_a_group);
        for block in 0..rows[0].len() {
            for (nth, panel) in panels.iter().enumerate() {
                let (words, mut sums) =
                    (&panel.lines[block * lines..][..lines], [simd.splat(0); ROWS]);
                let (ones, mut all) = (simd.splat(0x0101_0101), simd.splat(0));
                for line in 0..lines {
                    simd.prefetch(words[line].as_ptr().wrapping_add(16 * PANEL).cast());
                    let weights = simd.load(bytemuck::cast_ref(&words[line]));
                    let [low, high] = simd.nibbles(weights);
                    all = if NIBBLES {
                        simd.add(simd.add(all, low), high)
                    } else {
                        simd.dot(all, weights, ones)
                    };
                    for row in 0..ROWS {
                        let quads = &rows[row][block].quads;
                        sums[row] = if NIBBLES {
                            let sum =
                                simd.dot_nibbles(sums[row], low, simd.splat(quads[2 * line % 8]));
                            simd.dot_nibbles(sum, high, simd.splat(quads[2 * line % 8 + 1]))
                        } else {
                            simd.dot(sums[row], weights, simd.splat(quads[line]))
                        };
                    }
                }
                let all = simd.floats(if NIBBLES {
                    simd.settle(simd.dot_nibbles(simd.splat(0), all, ones))
                } else {
                    all
                });
                let (scales, mut centers) = (panel.scales(group), [middle; PANEL]);
                if let Some(zero_points) = panel.zero_points.get(group) {
                    (0..PANEL).for_each(|lane| centers[lane] += f32::from(zero_points[lane]));
                }
                for row in 0..ROWS {
                    let sums = if NIBBLES { simd.settle(sums[row]) } else { sums[row] };
                    let Block { zero_point, steps, .. } = rows[row][block];
                    simd.weigh(
                        &mut totals[row][nth],
                        sums,
                        [(&all, zero_point), (&centers, steps)],
                        scales,
                    );
                }
            }
            (group, left) =
                if left == 1 { (group + 1, blocks_in_a_group) } else { (group, left - 1) };
        }
        totals
    }
}
