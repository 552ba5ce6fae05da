//! How the sums of an `i8` layer become its levels.

use core::cell::Cell;
use core::ops::Range;

use crate::fixed::Multiplier;
use crate::simd::quads::{self, BLOCK, Fractions, Quad, Rescale, Rounding, Sums, Tile};

pub(crate) trait Scaling {
    /// Writes a tile whose groups are those from `first` on.
    fn write_tile(&self, tile: Tile<'_>, first: usize);

    /// Writes these channels of each pixel of `out`, which have so many `outputs`. Each pixel's sums are a
    /// `step` after the last one's.
    #[inline(always)]
    fn write(
        &self,
        sums: (&[[i32; 4]], usize),
        channels: Range<usize>,
        outputs: usize,
        out: &mut [i8],
    ) {
        let (pixels, first, groups) =
            (out.len() / outputs, channels.start / 4, (channels.end - channels.start) / 4);
        match bytemuck::try_cast_slice_mut(out) {
            Ok(out) if outputs.is_multiple_of(4) => {
                self.write_tile(
                    Tile { pixels, groups, sums, out: (&mut out[first..], outputs / 4) },
                    first,
                );
            }
            _ => self.write_ragged(sums, channels, outputs, out),
        }
    }

    #[inline(never)]
    fn write_ragged(
        &self,
        (sums, step): (&[[i32; 4]], usize),
        channels: Range<usize>,
        outputs: usize,
        out: &mut [i8],
    ) {
        for (pixel, out) in out.chunks_exact_mut(outputs).enumerate() {
            for (block, out) in out[channels.clone()].chunks_mut(BLOCK).enumerate() {
                let (skipped, whole) = (block * BLOCK / 4, &mut [Quad([0; 4]); BLOCK / 4]);
                let (groups, sums) = (out.len().div_ceil(4), (&sums[pixel * step + skipped..], 0));
                self.write_tile(
                    Tile { pixels: 1, groups, sums, out: (whole, 0) },
                    channels.start / 4 + skipped,
                );
                quads::copy(bytemuck::cast_slice_mut(out), bytemuck::cast_slice(whole));
            }
        }
    }
}

/// As TensorFlow Lite Micro rounds.
pub(crate) struct Fixed<'a> {
    pub(crate) table: &'a [Fractions],
    /// If not, each mantissa and shift are those of a [`Multiplier`].
    pub(crate) are_fractions: bool,
    pub(crate) rounding: Rounding,
}

impl Scaling for Fixed<'_> {
    #[inline(never)]
    fn write_tile(&self, tile: Tile<'_>, first: usize) {
        match self.are_fractions {
            true => quads::requantize_fixed(tile, &self.table[first..], &self.rounding),
            false => self.by_multipliers(tile, &self.table[first..]),
        }
    }
}

impl Fixed<'_> {
    #[cold]
    #[inline(never)]
    fn by_multipliers(&self, Tile { pixels, groups, sums, out }: Tile<'_>, table: &[Fractions]) {
        for at in 0..4 * pixels * groups {
            let (pixel, group, lane) = (at / 4 / groups, at / 4 % groups, at % 4);
            let (sum, it) = (sums.0[pixel * sums.1 + group][lane], &table[group]);
            let multiplier =
                Multiplier { mantissa: it.mantissas[lane], shift: (it.shifts[lane] as i8).into() };
            out.0[pixel * out.1 + group].0[lane] =
                self.rounding.level(multiplier.apply(sum.wrapping_add(it.biases[lane])));
        }
    }
}

/// As PyTorch rounds.
pub(crate) struct Floats<'a> {
    pub(crate) table: &'a [Rescale],
    pub(crate) rounding: Rounding,
}

impl Scaling for Floats<'_> {
    #[inline(never)]
    fn write_tile(&self, tile: Tile<'_>, first: usize) {
        quads::requantize(tile, &self.table[first..], &self.rounding)
    }
}

/// The same for a program of format 1, whose table has no corrections.
pub(crate) struct Uncorrected<'a> {
    pub(crate) table: &'a [[[f32; 4]; 2]],
    pub(crate) rounding: Rounding,
    /// Those of a dense layer, with the quads of each output. A depthwise one has none to correct for.
    pub(crate) weights: (&'a [Quad], usize),
    pub(crate) input_zero_point: i8,
    /// What the zero point adds to the sums of the latest block, with its first group.
    pub(crate) excess: Cell<Option<(usize, Sums)>>,
}

impl Scaling for Uncorrected<'_> {
    #[inline(never)]
    fn write_tile(&self, Tile { pixels, groups, sums, out }: Tile<'_>, first: usize) {
        let excess = self.excess(first, groups);
        for (group, &[scales, offsets]) in self.table[first..][..groups].iter().enumerate() {
            let corrections = excess.get(group).map_or([0; 4], |it| it.map(i32::wrapping_neg));
            let tile = Tile {
                pixels,
                groups: 1,
                sums: (&sums.0[group..], sums.1),
                out: (&mut out.0[group..], out.1),
            };
            Floats { table: &[Rescale { corrections, scales, offsets }], rounding: self.rounding }
                .write_tile(tile, 0);
        }
    }
}

impl Uncorrected<'_> {
    fn excess(&self, first: usize, groups: usize) -> Sums {
        if let Some((_, known)) = self.excess.get().filter(|known| known.0 == first) {
            return known;
        }
        let ((weights, quads), mut excess) = (self.weights, Sums::default());
        let zeros = [Quad([self.input_zero_point; 4]); 16];
        for done in (0..quads).step_by(zeros.len()) {
            let weights = &weights[4 * first * quads..].as_chunks().0[done..];
            quads::dot(
                &zeros[..zeros.len().min(quads - done)],
                weights,
                quads,
                &mut excess[..groups],
            );
        }
        self.excess.set(Some((first, excess)));
        excess
    }
}
