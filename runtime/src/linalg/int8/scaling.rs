//! Turning a batch of sums into levels.

use super::{Layer, Rescales};
use crate::simd::integer::{Fractions, IntegerKernel, Integers, PANEL, Sums, fixed_steps};

/// Some panels of some pixels.
pub(super) struct Scaling<'a> {
    pub(super) layer: &'a Layer<'a>,
    pub(super) first_panel: usize,
    /// Each panel has `batch` of them, which is a multiple of four.
    pub(super) sums: &'a [Sums],
    pub(super) batch: usize,
    /// It starts at the first pixel's first panel, and has no room for sums that are left over.
    ///
    /// A panel is written whole, so a last one that is not full spills into the next pixel. Panels go from
    /// last to first, which mends that.
    pub(super) out: &'a mut [i8],
}

impl IntegerKernel for Scaling<'_> {
    #[inline(always)]
    fn run<I: Integers>(mut self, simd: I) {
        let Layer { rescale, levels, .. } = *self.layer;
        for nth in (0..self.sums.len() / self.batch).rev() {
            macro_rules! write_steps {
                (|$sums:ident| $steps:expr) => {
                    self.write(
                        simd,
                        nth,
                        #[inline(always)]
                        |$sums| $steps,
                    )
                };
            }
            match rescale {
                Rescales::Floats(all) => {
                    let rescale = all[self.first_panel + nth];
                    write_steps!(|sums| simd.nearest_steps(sums, &rescale, levels));
                }
                Rescales::Fixed(all) => {
                    let [_, multipliers @ ..] = &all[self.first_panel + nth];
                    match &Fractions::like(multipliers) {
                        Some(it) if levels.has_negatives() => {
                            write_steps!(|sums| simd.fraction_steps(sums, it, true));
                        }
                        Some(it) => write_steps!(|sums| simd.fraction_steps(sums, it, false)),
                        None => write_steps!(|sums| bytemuck::cast(fixed_steps(sums, multipliers))),
                    }
                }
            }
        }
    }
}

impl Scaling<'_> {
    #[inline(always)]
    fn write<I: Integers>(&mut self, simd: I, nth: usize, steps: impl Fn(&Sums) -> I::Lanes) {
        let (levels, outputs) = (self.layer.levels.as_integers(), self.layer.shape.outputs);
        let (mut at, out) = (nth * PANEL, &mut *self.out);
        let mut fours = self.sums[nth * self.batch..][..self.batch].as_chunks().0.iter();
        while let Some(out) = out.get_mut(at..at + 3 * outputs + PANEL) {
            let Some([a, b, c, d]) = fours.next() else { return };
            let four = simd.levels([steps(a), steps(b), steps(c), steps(d)], levels);
            for (pixel, levels) in four.iter().enumerate() {
                out[pixel * outputs..][..PANEL].copy_from_slice(levels);
            }
            at += 4 * outputs;
        }
        // The last few have a loop of their own, since its call would cost the other its registers.
        for sums in fours.flatten() {
            let Some(out) = out.get_mut(at..) else { return };
            let [levels, ..] = simd.levels([steps(sums); 4], levels);
            match out.first_chunk_mut() {
                Some(whole) => *whole = levels,
                None => out.copy_from_slice(&levels[..out.len()]),
            }
            at += outputs;
        }
    }
}
