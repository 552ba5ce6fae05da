//! With inputs that stay floats.

#![allow(clippy::needless_range_loop, reason = "counted loops are sure to be unrolled")]

use super::{Format, PANEL, Panel, STREAMS, Weights, for_each_stripe};
use crate::cores::{Cores, Matrix};
use crate::linalg::blocks;
use crate::linalg::packed::{BLOCK_VALUES, Epilogue, Product, Rows};
use crate::simd::{Kernel, Level, Simd, Vector};

/// Up to this many rows, converting each weight for each row costs less than converting it to memory once.
const FEW_ROWS: usize = 2;
/// The most panels that are converted at once, which fill a tile of AVX-512.
const STRIPE: usize = 3;
/// The most terms in a running sum.
const TERMS: usize = 256;

/// Evaluates `$body` with `$FORMAT` as a constant: the number of a [`Format`].
macro_rules! with_format {
    ($format:expr, $FORMAT:ident => $body:expr) => {
        with_format!($format, $FORMAT => $body; F32, BF16, F16, Int8, Int4)
    };
    ($format:expr, $FORMAT:ident => $body:expr; $($variant:ident),*) => {
        match $format {
            $(Format::$variant => {
                const $FORMAT: usize = Format::$variant as usize;
                $body
            })*
        }
    };
}

impl Weights<'_> {
    /// The floats of scratch for [`multiply`](Self::multiply), given the [padded](Self::padded) inputs.
    pub(crate) fn scratch_len(rows: usize, padded: usize) -> usize {
        padded.saturating_mul(if rows <= FEW_ROWS { 1 } else { STRIPE * PANEL })
    }

    /// `out[row, output] = input[row, _] · weights[output, _]`. The bias is not empty.
    pub(crate) fn multiply(
        &self,
        cores: Cores<'_>,
        input: &[f32],
        epilogue: Epilogue<'_>,
        out: &mut [f32],
        scratch: &mut [f32],
    ) {
        let (level, rows, outputs) = (cores.level, input.len() / self.depth, epilogue.bias.len());
        let crew = cores.for_work(rows.max(4).saturating_mul(outputs * self.depth));
        let height = (BLOCK_VALUES / self.depth).max(1).next_multiple_of(24);
        let parts = Matrix::of(out, outputs).pieces([height, crew.share(outputs, PANEL)]);
        crew.each_with(parts, scratch, |([row, first], mut out), scratch| {
            let input = &input[row * self.depth..];
            if rows > FEW_ROWS {
                return self.by_stripes(level, input, epilogue, (out, first), scratch);
            }
            for (row, input) in input.chunks_exact(self.depth).enumerate() {
                let (padded, out) = (&mut scratch[..self.padded()], out.row(row));
                padded[..self.depth].copy_from_slice(input);
                padded[self.depth..].fill(0.0);
                let (weights, input) = (self, &*padded);
                with_format!(self.format, FORMAT => {
                    level.run(OneRow::<FORMAT> { weights, input, epilogue, first, out })
                });
                epilogue.activation.function.apply(level, out);
            }
        });
    }

    /// Converts a few panels at a time, which then serve every row from the cache.
    fn by_stripes(
        &self,
        level: Level,
        input: &[f32],
        epilogue: Epilogue<'_>,
        (out, first): (Matrix<'_>, usize),
        scratch: &mut [f32],
    ) {
        let (rows, panels) = (out.rows(), if level.lanes() == 8 { 1 } else { STRIPE });
        for ([_, column], out) in out.pieces([rows, panels * PANEL]) {
            let (panel, count) = ((first + column) / PANEL, out.columns().div_ceil(PANEL));
            for nth in 0..count {
                // Each panel's padding is overwritten by the next.
                let (panel, out) =
                    (self.panel(panel + nth), &mut scratch[nth * self.depth * PANEL..]);
                let (group, out) = (self.group, out.as_chunks_mut().0);
                with_format!(self.format, FORMAT => level.run(Convert::<FORMAT> { panel, group, out }));
            }
            let lines = self.format.lines(self.depth);
            let later = self.lines.get((panel + count) * lines..).unwrap_or_default();
            let product = Product {
                bias: Some(&epilogue.bias[first + column..]),
                residual: epilogue.residual,
                activation: epilogue.activation,
                upcoming: Some(bytemuck::cast_slice(&later[..later.len().min(count * lines)])),
                ..Product::new(input, Rows::plain(self.depth, self.depth), scratch)
            };
            product.run(Cores::one(level), out);
        }
    }
}

/// Writes the weights of a panel as floats.
struct Convert<'a, const FORMAT: usize> {
    panel: Panel<'a>,
    group: usize,
    out: &'a mut [[f32; PANEL]],
}

impl<const FORMAT: usize> Kernel for Convert<'_, FORMAT> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let format = const { Format::ALL[FORMAT].0 };
        let (per_word, is_scaled) = (format.per_word(), !self.panel.scales.is_empty());
        let mut out = self.out.chunks_exact_mut(per_word);
        for (group, lines) in self.panel.lines.chunks(self.group / per_word).enumerate() {
            let (scales, zero_points) = (self.panel.scales(group), self.panel.zero_points(group));
            for (line, out) in lines.iter().zip(&mut out) {
                for vector in 0..PANEL / S::LANES {
                    let lane = vector * S::LANES;
                    for nth in 0..per_word {
                        let mut weights = simd.unpack(&line[lane..], format.field(nth));
                        if format.is_integer() || is_scaled {
                            weights = (weights - simd.load(&zero_points[lane..]))
                                * simd.load(&scales[lane..]);
                        }
                        simd.store(weights, &mut out[nth][lane..]);
                    }
                }
            }
        }
    }
}

/// The outputs from `first` on, for a row that is padded.
struct OneRow<'a, const FORMAT: usize> {
    weights: &'a Weights<'a>,
    input: &'a [f32],
    epilogue: Epilogue<'a>,
    first: usize,
    out: &'a mut [f32],
}

impl<const FORMAT: usize> Kernel for OneRow<'_, FORMAT> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { weights, input, epilogue, first, out } = self;
        for_each_stripe::<STREAMS>(
            out.len(),
            #[inline(always)]
            |places| {
                let mut panels = [weights.panel(0); STREAMS];
                for stream in 0..STREAMS {
                    let place = places[stream].min((out.len() - 1) / PANEL);
                    panels[stream] = weights.panel(first / PANEL + place);
                }
                let mut totals = [[0.0; PANEL]; STREAMS];
                for (group, inputs) in blocks(0..input.len(), weights.group).enumerate() {
                    for terms in blocks(inputs, TERMS) {
                        Self::add(
                            simd,
                            &panels,
                            (&input[terms.clone()], terms.start),
                            group,
                            &mut totals,
                        );
                    }
                }
                for (totals, place) in totals.iter().zip(places) {
                    epilogue.finish(totals, (out, first), place);
                }
            },
        );
    }
}

impl<const FORMAT: usize> OneRow<'_, FORMAT> {
    /// Adds the products of some inputs of one group, of which the first is at `start`.
    #[inline(always)]
    fn add<S: Simd>(
        simd: S,
        panels: &[Panel<'_>; STREAMS],
        (inputs, start): (&[f32], usize),
        group: usize,
        totals: &mut [[f32; PANEL]; STREAMS],
    ) {
        let format = const { Format::ALL[FORMAT].0 };
        let (per_word, vectors) = (format.per_word(), PANEL / S::LANES);
        let (mut lines, mut sums) = ([&[][..]; STREAMS], [[simd.zero(); PANEL]; STREAMS]);
        for stream in 0..STREAMS {
            lines[stream] = &panels[stream].lines[start / per_word..][..inputs.len() / per_word];
        }
        for (at, inputs) in (0..inputs.len() / per_word).zip(inputs.chunks_exact(per_word)) {
            for stream in 0..STREAMS {
                let line = &lines[stream][at];
                simd.prefetch(line.as_ptr().wrapping_add(8 * PANEL).cast());
                for vector in 0..vectors {
                    for nth in 0..per_word {
                        let weights = simd.unpack(&line[vector * S::LANES..], format.field(nth));
                        let sum = weights.mul_add(simd.splat(inputs[nth]), sums[stream][vector]);
                        sums[stream][vector] = simd.pinned(sum);
                    }
                }
            }
        }
        let mut input_sum = simd.zero();
        if !panels[0].zero_points.is_empty() {
            simd.for_each_vector(
                inputs.len(),
                #[inline(always)]
                |lanes| input_sum = input_sum + simd.load_partial(&inputs[lanes]),
            );
        }
        let excess = simd.splat(-input_sum.sum());
        for stream in 0..STREAMS {
            let (scales, zero_points) =
                (panels[stream].scales(group), panels[stream].zero_points(group));
            for vector in 0..vectors {
                let (lane, total) = (vector * S::LANES, &mut totals[stream]);
                let sum = simd.load(&zero_points[lane..]).mul_add(excess, sums[stream][vector]);
                let sum = sum.mul_add(simd.load(&scales[lane..]), simd.load(&total[lane..]));
                simd.store(sum, &mut total[lane..]);
            }
        }
    }
}
