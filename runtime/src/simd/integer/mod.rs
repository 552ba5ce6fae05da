//! Sums of products of bytes, sixteen at a time. No step saturates, so every level gives the bits
//! of a plain loop.

#![cfg_attr(
    not(any(all(target_arch = "x86_64", target_feature = "sse2"), target_arch = "aarch64")),
    allow(dead_code, unused_variables, reason = "the target has no vectors")
)]

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod avx2;
mod levels;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod vnni;

pub(crate) use levels::Levels;

use super::level::{Kind, Level};

/// How many output channels are summed side by side.
pub const PANEL: usize = 16;

/// For each channel of a panel a scale, and then for each an offset.
pub(crate) type Rescale = [[f32; PANEL]; 2];

/// An instruction set for integers. A value of this type proves that the CPU has it.
pub(crate) trait Integers: Copy {
    /// [`PANEL`] lanes of 32 bits.
    type Lanes: bytemuck::Pod;
    /// How many `Lanes` the register file holds.
    const REGISTERS: usize;

    fn splat(self, value: i32) -> Self::Lanes;
    /// Four bytes to a lane.
    fn load(self, bytes: &[i8; 4 * PANEL]) -> Self::Lanes;
    fn widen_signed(self, bytes: &[i8; PANEL]) -> Self::Lanes;
    fn widen_unsigned(self, bytes: &[u8; PANEL]) -> Self::Lanes;

    /// Adds to each sum the four products of its lane's bytes.
    fn dot(self, sums: Self::Lanes, unsigned: Self::Lanes, signed: Self::Lanes) -> Self::Lanes;
    /// Adds to each sum the product of its lane's widened bytes.
    fn mul_add(self, sums: Self::Lanes, unsigned: Self::Lanes, signed: Self::Lanes) -> Self::Lanes;

    /// Overwrites as many of the first [`PANEL`] values as there are, each with the level
    /// [nearest](Levels::nearest) to `sum × scale + offset`. Product and sum are each rounded.
    fn requantize(self, sums: Self::Lanes, rescale: &Rescale, levels: Levels, out: &mut [i8]);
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
