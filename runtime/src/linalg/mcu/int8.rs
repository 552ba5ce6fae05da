//! `i8` layers. Sums are exact, and are scaled as on a host, so the bits are the same.
//!
//! A dense layer sums its inputs as they are, with the zero point for padding, and its scaling makes up
//! for that. A depthwise one subtracts the zero point, and skips the padding.

use core::ops::Range;

use super::scaling::Scaling;
use super::sweep::Strip;
use super::{Result, Sweep};
use crate::memory::Stream;
use crate::simd::quads::{self, BLOCK, Offsets, PIXELS, Quad, ROOM, Rectangle, Staged, Sums, Taps};

/// The words of scratch with which a dense layer takes several pixels at a time, given the products in
/// each output, and whether its input has its channels last and a multiple of four of them.
pub fn scratch_len(depth: usize, is_in_quads: bool) -> usize {
    // Each quad has a `Staged`, and an offset for itself or for each of its bytes.
    depth.div_ceil(4).saturating_mul(if is_in_quads { 4 + 1 } else { 4 + 4 })
}

/// Outputs come in groups of four, and the last is filled up with zeros.
pub(crate) struct Layer<'a, S> {
    pub(crate) sweep: &'a Sweep,
    pub(crate) weights: &'a [Quad],
    pub(crate) input_zero_point: i8,
    pub(crate) scaling: S,
}

impl<S: Scaling> Layer<'_, S> {
    /// Copies the windows of several pixels into [scratch](scratch_len), if there is any, so that each
    /// weight is loaded once for all. The weights are `[outputs / 2, depth / 4, 2]`.
    pub(crate) fn dense(&self, scratch: &mut [u32], stream: &mut Stream<'_, i8, i8>) -> Result {
        let Sweep { batch, height, width, outputs, .. } = *self.sweep;
        let (total, is_in_quads) = (batch * height.output * width.output, self.sweep.is_in_quads());
        let is_aligned = !is_in_quads || stream.next(0, 0)?.0.as_ptr().cast::<Quad>().is_aligned();
        let (staged, offsets) =
            scratch.split_at_mut(scratch.len().min(4 * self.sweep.depth().div_ceil(4)));
        let (staged, offsets) =
            (bytemuck::cast_slice_mut::<_, Staged>(staged), &mut Offsets::new(offsets));
        let (sums, mut done, mut found) = (&mut [Sums::default(); PIXELS], 0, [0; 4]);
        self.sweep.for_each_strip(&mut |strip| {
            // A last tile with room to spare is multiplied beside whatever the scratch holds, unless one
            // pixel is all that it has.
            let is_one_run = self.sweep.is_one_run(strip);
            let spare = usize::from(total % PIXELS == 1 && (total == 1 || is_one_run));
            let tiled = if staged.is_empty() || !is_aligned { 0 } else { total - spare };
            let taps =
                [strip.rows.start, strip.rows.end + 1, strip.columns.start, strip.columns.end];
            let is_in_rows = is_one_run && is_in_quads && strip.advance == 4 * staged.len();
            if done < tiled && !is_in_rows && (0..4).any(|at| taps[at] != found[at]) {
                found = taps;
                self.sweep.find_offsets(strip, offsets);
            }
            let (end, mut start) = (done + strip.pixels, strip.start);
            while done < end.min(tiled) {
                let places = done % PIXELS..PIXELS.min(done % PIXELS + end.min(tiled) - done);
                let last = start + (places.len() - 1) * strip.advance;
                let input = stream.next(start, 0)?.0;
                match is_in_rows {
                    true => quads::stage_rows(Quad::prefix(input), staged, places.clone()),
                    false => self.stage(input, strip.advance, offsets, staged, places.clone()),
                }
                (done, start) = (done + places.len(), last + strip.advance);
                if places.end == PIXELS || done == tiled {
                    self.multiply(staged, sums, stream.next(last, places.end * outputs)?.1);
                }
            }
            while done < end {
                let (input, out) = stream.next(start, outputs)?;
                self.alone(strip, input, &mut sums[0], out);
                (done, start) = (done + 1, start + strip.advance);
            }
            Ok(())
        })
    }

    #[inline(always)]
    fn stage(
        &self,
        mut input: &[i8],
        advance: usize,
        offsets: &Offsets<'_>,
        staged: &mut [Staged],
        places: Range<usize>,
    ) {
        let (padding, is_in_quads) = (self.input_zero_point, offsets.len() == staged.len());
        for place in places {
            match is_in_quads {
                true => quads::stage(Quad::prefix(input), offsets, padding, staged, place),
                false => quads::stage_bytes(input, offsets, padding, staged, place),
            }
            input = input.get(advance..).unwrap_or_default();
        }
    }

    /// `out` is for the first pixels of the tile.
    #[inline(always)]
    fn multiply(&self, staged: &[Staged], sums: &mut [Sums; PIXELS], out: &mut [i8]) {
        let (outputs, mut first) = (self.sweep.outputs, 0);
        while first < outputs {
            let len = BLOCK.min(outputs - first);
            quads::multiply(
                staged,
                self.weights[first * staged.len()..].as_chunks().0,
                len.div_ceil(4),
                sums,
            );
            self.scaling.write((sums.as_flattened(), BLOCK / 4), first..first + len, outputs, out);
            first += len;
        }
    }

    /// One pixel, with no scratch.
    #[inline(never)]
    fn alone(&self, strip: &Strip, input: &[i8], sums: &mut Sums, out: &mut [i8]) {
        let (depth, mut first) = (self.sweep.depth(), 0);
        let window = Quad::prefix(if self.sweep.is_one_run(strip) { &input[..depth] } else { &[] });
        while first < out.len() {
            let (len, quads) = (BLOCK.min(out.len() - first), depth.div_ceil(4));
            let (weights, groups) =
                (self.weights[first * quads..].as_chunks().0, &mut sums[..len.div_ceil(4)]);
            groups.iter_mut().for_each(|group| *group = [0; 4]);
            match window.len() == quads {
                true => quads::dot(window, weights, quads, groups),
                false => self.in_pieces(strip, input, weights, groups),
            }
            self.scaling.write((sums, 0), first..first + len, out.len(), out);
            first += len;
        }
    }

    /// Takes a window's runs as they lie if they are of whole quads, and gathers all else onto the stack.
    #[inline(never)]
    fn in_pieces(&self, strip: &Strip, input: &[i8], weights: &[[Quad; 2]], sums: &mut [[i32; 4]]) {
        const PIECE: usize = 16;
        let (quads, step) = (self.sweep.depth().div_ceil(4), self.sweep.channel_step());
        let padding = Quad([self.input_zero_point; 4]);
        // The piece starts at the first quad that has not been added up.
        let (mut piece, mut done) = ([padding; PIECE], 0);
        let mut add_up_to =
            |piece: &mut [Quad; PIECE], done: &mut usize, end: usize, run: &[Quad]| {
                while *done < end {
                    let len = PIECE.min(end - *done);
                    quads::dot(&piece[..len], &weights[*done..], quads, sums);
                    (*piece, *done) = ([padding; PIECE], *done + len);
                }
                if !run.is_empty() {
                    quads::dot(run, &weights[end..], quads, sums);
                    *done += run.len();
                }
            };
        self.sweep.for_each_run(strip, |mut from, depth| {
            let run = Quad::prefix(if self.sweep.is_in_quads() {
                &input[from..][..depth.len()]
            } else {
                &[]
            });
            if !run.is_empty() {
                return add_up_to(&mut piece, &mut done, depth.start / 4, run);
            }
            for at in depth {
                if at / 4 >= done + PIECE {
                    add_up_to(&mut piece, &mut done, at / 4, &[]);
                }
                piece[at / 4 - done].0[at % 4] = input[from];
                from += step;
            }
        });
        add_up_to(&mut piece, &mut done, quads, &[]);
    }

    /// The weights are `[groups, taps]`. It takes as many pixels at once as it has room for the sums of.
    pub(crate) fn depthwise(&self, stream: &mut Stream<'_, i8, i8>) -> Result {
        let (kernel, outputs) = ([self.sweep.width.kernel, self.sweep.taps()], self.sweep.outputs);
        let (groups, sums) = (outputs.div_ceil(4), &mut [[0; 4]; ROOM + 1]);
        self.sweep.for_each_strip(&mut |strip| {
            let (ranges, zero_point) =
                ([strip.rows.clone(), strip.columns.clone()], self.input_zero_point);
            let taps = Taps::new(Rectangle {
                ranges,
                steps: strip.steps,
                advance: strip.advance,
                kernel,
                zero_point,
            });
            let (mut start, mut left) = (strip.start, strip.pixels);
            while left > 0 {
                let pixels = left.min(ROOM / groups).max(1);
                let last = start + (pixels - 1) * strip.advance;
                taps.sum(stream.next(start, 0)?.0, self.weights, [pixels, groups.min(ROOM)], sums);
                let ((input, out), mut first) = (stream.next(last, pixels * outputs)?, 0);
                loop {
                    let end = outputs.min(first + 4 * ROOM);
                    self.scaling.write((sums, groups), first..end, outputs, out);
                    if end == outputs {
                        break;
                    }
                    // Only a lone pixel has more.
                    first = end;
                    let (input, weights) = (
                        input.get(first..).unwrap_or_default(),
                        &self.weights[first / 4 * kernel[1]..],
                    );
                    taps.sum(input, weights, [1, ROOM.min(groups - first / 4)], sums);
                }
                (start, left) = (last + strip.advance, left - pixels);
            }
            Ok(())
        })
    }
}
