//! `i8` layers. Sums are exact, and are scaled as on a host, so the bits are the same.

use super::sweep::Strip;
use super::{Result, Sweep};
use crate::memory::Stream;
use crate::simd::quads::{self, BLOCK, Multipliers, Quad, Rescale, Rounding, Staged, Sums, Taps};

/// The offset of a tap in the padding, which no input has.
const PADDING: u32 = u32::MAX;

/// The words of scratch with which a dense layer takes two pixels at a time, given the products in
/// each output, and whether its input has its channels last and a multiple of four of them.
pub fn scratch_len(depth: usize, is_in_quads: bool) -> usize {
    // Each quad has a `Staged`, and an offset for itself or for each of its bytes.
    depth.div_ceil(4).saturating_mul(if is_in_quads { 4 + 1 } else { 4 + 4 })
}

/// Outputs come in groups of four, and the last is filled up with zeros.
pub(crate) struct Layer<'a> {
    pub(crate) sweep: &'a Sweep,
    pub(crate) weights: &'a [Quad],
    pub(crate) rescale: Rescales<'a>,
    pub(crate) input_zero_point: i8,
    pub(crate) rounding: Rounding,
}

/// How sums become steps of the result.
#[derive(Clone, Copy)]
pub(crate) enum Rescales<'a> {
    /// For each group.
    Floats(&'a [Rescale]),
    Fixed(Multipliers<'a>),
}

impl Layer<'_> {
    /// For the outputs from `first` on.
    #[inline(always)]
    fn requantize(&self, sums: &Sums, first: usize, out: &mut [i8]) {
        match self.rescale {
            Rescales::Floats(all) => {
                quads::requantize(sums, &all[first / 4..], &self.rounding, out)
            }
            Rescales::Fixed(all) => {
                quads::requantize_fixed(sums, all.from(first), &self.rounding, out)
            }
        }
    }

    /// Copies the windows of two pixels into [scratch](scratch_len), so that each weight is loaded
    /// and widened once for both. The weights are `[outputs / 2, depth / 4, 2]`.
    pub(crate) fn dense_in_pairs(
        &self,
        scratch: &mut [u32],
        stream: &mut Stream<'_, i8, i8>,
    ) -> Result {
        let Sweep { batch, height, width, outputs, .. } = *self.sweep;
        let (staged, offsets) = scratch.split_at_mut(4 * self.sweep.depth().div_ceil(4));
        let (staged, sums) = (bytemuck::cast_slice_mut(staged), &mut [Sums::default(); 2]);
        let (total, mut done) = (batch * height.output * width.output, 0);
        self.sweep.for_each_strip(&mut |strip| {
            self.find_offsets(strip, offsets);
            let (zero_point, is_in_quads) = (self.input_zero_point, self.sweep.is_in_quads());
            for nth in 0..strip.pixels {
                // A last pixel with no twin is multiplied beside whatever the scratch holds.
                let (place, ready) =
                    (done % 2, if done % 2 == 1 || done + 1 == total { done % 2 + 1 } else { 0 });
                let (input, out) =
                    stream.next(strip.start + nth * strip.advance, ready * outputs)?;
                match is_in_quads {
                    true => quads::stage(input, offsets, zero_point, staged, place),
                    false => {
                        quads::stage_bytes(input, offsets.as_chunks().0, zero_point, staged, place)
                    }
                }
                if ready > 0 {
                    self.multiply(staged, sums, out);
                }
                done += 1;
            }
            Ok(())
        })
    }

    /// Notes where each quad of a window is, or else each byte, from its first tap on.
    #[inline(never)]
    fn find_offsets(&self, strip: &Strip, offsets: &mut [u32]) {
        let (step, shift) =
            (self.sweep.channel_step(), if self.sweep.is_in_quads() { 2 } else { 0 });
        offsets.fill(PADDING);
        self.sweep.for_each_run(strip, |start, depth| {
            for (nth, offset) in
                offsets[depth.start >> shift..depth.end >> shift].iter_mut().enumerate()
            {
                *offset = ((start >> shift) + nth * step) as u32;
            }
        });
    }

    /// `out` is for one pixel or both.
    #[inline(always)]
    fn multiply(&self, staged: &[Staged], sums: &mut [Sums; 2], out: &mut [i8]) {
        let (outputs, mut first) = (self.sweep.outputs, 0);
        while first < outputs {
            let len = BLOCK.min(outputs - first);
            quads::multiply(
                staged,
                self.weights[first * staged.len()..].as_chunks().0,
                len.div_ceil(2),
                sums,
            );
            self.requantize(&sums[0], first, &mut out[first..][..len]);
            if out.len() > outputs {
                self.requantize(&sums[1], first, &mut out[outputs + first..][..len]);
            }
            first += len;
        }
    }

    /// The same as [`dense_in_pairs`](Self::dense_in_pairs), with no scratch.
    pub(crate) fn dense(&self, stream: &mut Stream<'_, i8, i8>) -> Result {
        let (sweep, zero_point) = (self.sweep, self.input_zero_point);
        let (quads, step) = (sweep.depth().div_ceil(4), sweep.channel_step());
        sweep.for_each_strip(&mut |strip| {
            self.for_each_block(strip, stream, |input, first, sums| {
                sums.fill([0; 4]);
                sweep.for_each_run(strip, |start, depth| {
                    let is_packed = step == 1 && depth.start.is_multiple_of(4);
                    let whole =
                        Quad::prefix(if is_packed { &input[start..][..depth.len()] } else { &[] });
                    for (group, sums) in sums.iter_mut().enumerate() {
                        let pairs = self.weights[(first + 4 * group) * quads..].as_chunks().0;
                        let rows = [&pairs[depth.start / 4..], &pairs[quads + depth.start / 4..]];
                        quads::dot(whole, zero_point, rows, sums);
                        for at in depth.start + 4 * whole.len()..depth.end {
                            let value = i32::from(input[start + (at - depth.start) * step])
                                - i32::from(zero_point);
                            for (output, sum) in sums.iter_mut().enumerate() {
                                let weight =
                                    pairs[output / 2 * quads + at / 4][output % 2].0[at % 4];
                                *sum = sum.wrapping_add(value * i32::from(weight));
                            }
                        }
                    }
                });
            })
        })
    }

    /// The weights are `[groups, taps]`.
    pub(crate) fn depthwise(&self, stream: &mut Stream<'_, i8, i8>) -> Result {
        let kernel = [self.sweep.width.kernel, self.sweep.taps()];
        self.sweep.for_each_strip(&mut |strip| {
            let ranges = [strip.rows.clone(), strip.columns.clone()];
            let taps = Taps::new(ranges, strip.steps, kernel, self.input_zero_point);
            self.for_each_block(strip, stream, |input, first, sums| {
                let input = input.get(first..).unwrap_or_default();
                taps.sum(input, &self.weights[first / 4 * kernel[1]..], sums);
            })
        })
    }

    /// Has `sum` fill in the groups of each block of each pixel, given the block's first output.
    #[inline(always)]
    fn for_each_block(
        &self,
        strip: &Strip,
        stream: &mut Stream<'_, i8, i8>,
        sum: impl Fn(&[i8], usize, &mut [[i32; 4]]),
    ) -> Result {
        let sums = &mut Sums::default();
        strip.for_each_pixel(stream, self.sweep.outputs, |input, out| {
            let mut first = 0;
            while first < out.len() {
                let len = BLOCK.min(out.len() - first);
                sum(input, first, &mut sums[..len.div_ceil(4)]);
                self.requantize(sums, first, &mut out[first..][..len]);
                first += len;
            }
        })
    }
}
