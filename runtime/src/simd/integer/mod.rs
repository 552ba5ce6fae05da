//! Sums of products of bytes, sixteen at a time. No step saturates, so every level gives the bits
//! of a plain loop.

#![cfg_attr(
    not(any(
        all(target_arch = "x86_64", target_feature = "sse2"),
        target_arch = "aarch64",
        target_feature = "simd128"
    )),
    allow(dead_code, unused_variables, reason = "the target has no vectors")
)]

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod avx2;
mod levels;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod vnni;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod wasm;

pub(crate) use levels::Levels;

use super::level::{Kind, Level};
use crate::fixed::Multiplier;

/// How many output channels are summed side by side.
pub const PANEL: usize = 16;

/// For each channel of a panel a scale, and then for each an offset.
pub(crate) type Rescale = [Floats; 2];
type Floats = [f32; PANEL];

/// A number for each channel of a panel.
pub(crate) type Sums = [i32; PANEL];

/// The biases, and the mantissas and the shifts of the multipliers.
pub(crate) type FixedRescale = [Sums; 3];

/// Applies a multiplier to each sum.
#[inline(always)]
pub(crate) fn fixed_steps(sums: &Sums, [mantissas, shifts]: &[Sums; 2]) -> Sums {
    let mut steps = *sums;
    for lane in 0..PANEL {
        steps[lane] =
            Multiplier { mantissa: mantissas[lane], shift: shifts[lane] }.apply(sums[lane]);
    }
    steps
}

/// Multipliers from zero to a half, as nearly all are. One addition does both of their roundings: the steps
/// are the high half of `sum × mantissa + 2³⁰ + (2³¹ << bits)`, less 2³¹ below zero, shifted down by `bits`.
/// That is `!shift`, up to 30.
#[derive(Clone, Copy)]
pub(crate) struct Fractions {
    mantissas: Sums,
    shifts: Sums,
}

impl Fractions {
    #[inline(always)]
    pub(crate) fn like([mantissas, shifts]: &[Sums; 2]) -> Option<Self> {
        let signs = mantissas.iter().zip(shifts).fold(0, |signs, (mantissa, shift)| {
            signs | mantissa | mantissa.wrapping_neg() & !shift
        });
        (signs >= 0).then_some(Self { mantissas: *mantissas, shifts: *shifts })
    }
}

/// `&bytes[at..][..len]` in one comparison, for a `len` that is not zero.
#[inline(always)]
pub(crate) fn slice_at(bytes: &[u8], at: usize, len: usize) -> &[u8] {
    assert!(at < bytes.len().saturating_sub(len.wrapping_sub(1)));
    // SAFETY: `at + len` is at most the length.
    unsafe { bytes.get_unchecked(at..at + len) }
}

/// An instruction set for integers. A value of this type proves that the CPU has it.
pub(crate) trait Integers: Copy {
    /// [`PANEL`] lanes of 32 bits.
    type Lanes: bytemuck::Pod;
    /// How many `Lanes` the register file holds.
    const REGISTERS: usize;

    fn splat(self, value: i32) -> Self::Lanes;
    /// Four bytes to a lane.
    fn load(self, bytes: &[i8; 4 * PANEL]) -> Self::Lanes;
    /// A byte to a lane, in the form and the [order](Self::reorder) that [`mul_add`](Self::mul_add) takes.
    fn widen_signed(self, bytes: &[i8; PANEL]) -> Self::Lanes;
    fn widen_unsigned(self, bytes: &[u8; PANEL]) -> Self::Lanes;

    /// From the order of channels to that of widened bytes, or back.
    #[inline(always)]
    fn reorder(self, lanes: Self::Lanes) -> Self::Lanes {
        lanes
    }

    /// Adds to each sum the four products of its lane's bytes.
    fn dot(self, sums: Self::Lanes, unsigned: Self::Lanes, signed: Self::Lanes) -> Self::Lanes;
    /// Adds to each sum the product of its lane's widened bytes.
    fn mul_add(self, sums: Self::Lanes, unsigned: Self::Lanes, signed: Self::Lanes) -> Self::Lanes;

    /// The low half of each byte, and the high one.
    #[inline(always)]
    fn nibbles(self, bytes: Self::Lanes) -> [Self::Lanes; 2] {
        let mut halves: [[u32; PANEL]; 2] = bytemuck::cast([bytes; 2]);
        let [low, high] = &mut halves;
        low.iter_mut().for_each(|word| *word &= 0x0F0F_0F0F);
        high.iter_mut().for_each(|word| *word = *word >> 4 & 0x0F0F_0F0F);
        bytemuck::cast(halves)
    }

    /// As [`dot`](Self::dot) for up to eight [nibbles](Self::nibbles) in all, from zero. The result is in a
    /// form of its own until it is [settled](Self::settle).
    #[inline(always)]
    fn dot_nibbles(
        self,
        sums: Self::Lanes,
        nibbles: Self::Lanes,
        signed: Self::Lanes,
    ) -> Self::Lanes {
        self.dot(sums, nibbles, signed)
    }

    #[inline(always)]
    fn settle(self, sums: Self::Lanes) -> Self::Lanes {
        sums
    }

    #[inline(always)]
    fn add(self, left: Self::Lanes, right: Self::Lanes) -> Self::Lanes {
        let [mut left, right]: [[i32; PANEL]; 2] = bytemuck::cast([left, right]);
        left.iter_mut().zip(right).for_each(|(left, right)| *left = left.wrapping_add(right));
        bytemuck::cast(left)
    }

    #[inline(always)]
    fn floats(self, lanes: Self::Lanes) -> Floats {
        let mut floats = [0.0; PANEL];
        floats
            .iter_mut()
            .zip(bytemuck::cast::<_, [i32; PANEL]>(lanes))
            .for_each(|(to, it)| *to = it as f32);
        floats
    }

    /// Takes from each sum two products, which are whole and below 2²⁴. Scales it, and adds it to its total.
    #[inline(always)]
    fn weigh(
        self,
        totals: &mut Floats,
        sums: Self::Lanes,
        excesses: [(&Floats, f32); 2],
        scales: &Floats,
    ) {
        let (sums, [(a, m), (b, n)]) = (self.floats(sums), excesses);
        for lane in 0..PANEL {
            totals[lane] += (sums[lane] - a[lane] * m - b[lane] * n) * scales[lane];
        }
    }

    /// Hints that the cache line at `address`, which may be anywhere, will be read soon.
    #[inline(always)]
    fn prefetch(self, _address: *const i8) {}

    /// Steps to the level [nearest](Levels::nearest) to `sum × scale + offset`, or past it if it is the
    /// lowest. Product and sum are each rounded.
    #[inline(always)]
    fn nearest_steps(
        self,
        sums: &Sums,
        [scales, offsets]: &Rescale,
        levels: Levels,
    ) -> Self::Lanes {
        let mut steps = *sums;
        for lane in 0..PANEL {
            steps[lane] = levels.nearest_steps(sums[lane] as f32 * scales[lane] + offsets[lane]);
        }
        bytemuck::cast(steps)
    }

    /// As [`fixed_steps`]. Unless `is_signed`, a sum below zero gives any steps that are not above zero.
    fn fraction_steps(self, sums: &Sums, fractions: &Fractions, is_signed: bool) -> Self::Lanes;

    /// The levels nearest to so many steps, given the zero point, and the lowest and the highest level.
    fn levels(self, steps: [Self::Lanes; 4], levels: (i8, [i8; 2])) -> [[i8; PANEL]; 4];
}

/// An algorithm on integers and its arguments, written once for all levels.
pub(crate) trait IntegerKernel {
    /// Must be `#[inline(always)]`, as must all that it calls.
    fn run<I: Integers>(self, simd: I);
}

impl Level {
    /// Whether it has vectors of integers.
    pub(crate) fn has_integers(self) -> bool {
        self.lanes() > 1
    }

    /// Panics unless it [has them](Self::has_integers).
    pub(crate) fn run_integers(self, kernel: impl IntegerKernel) {
        match self.0 {
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Kind::Neon => neon::run(kernel),
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            Kind::Simd128 => kernel.run(wasm::Simd128),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            // SAFETY: a `Level` is only ever made for instructions that the CPU has.
            Kind::Avx512 if vnni::is_present() => unsafe { vnni::run(kernel) },
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            // SAFETY: as above, and a CPU that has one level has all before it.
            Kind::Avx2 | Kind::Avx512 => unsafe { avx2::run::<8>(kernel) },
            #[cfg(all(test, target_arch = "x86_64", target_feature = "sse2"))]
            // SAFETY: as above.
            Kind::Doubled => unsafe { avx2::run::<32>(kernel) },
            Kind::Scalar => unreachable!(),
        }
    }
}
