//! Which instruction sets the CPU has, and running a kernel with one of them.

use super::scalar::Scalar;
use super::vector::Simd;

/// Whether the target can have a level above the scalar one. Where it cannot, memory is scarce
/// too, and kernels that need scratch give way to plain loops.
pub(crate) const HAS_VECTORS: bool = cfg!(any(
    all(target_arch = "x86_64", target_feature = "sse2"),
    all(target_arch = "aarch64", target_feature = "neon"),
    all(target_arch = "wasm32", target_feature = "simd128")
));

/// An algorithm and its arguments, written once for all levels.
pub(crate) trait Kernel {
    type Output;

    /// Must be `#[inline(always)]`, as must all that it calls.
    fn run<S: Simd>(self, simd: S) -> Self::Output;
}

/// A set of vector instructions that this CPU has.
///
/// Kernels use the best one unless [`Level::force`] says otherwise. With `std`, the environment
/// variable `ARENITE_SIMD` does the same: set it to a [name](Level::name), and it is ignored unless
/// the CPU has that level. Levels round differently, so results may differ in their last bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Level(pub(super) Kind);

/// The levels of this target, from worst to best. A CPU that has one has all before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Scalar,
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    Neon,
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    Simd128,
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx2,
    /// The lanes, tiles and tails of AVX-512 in the instructions of AVX2, so that they are tested
    /// on a CPU without it.
    #[cfg(all(test, target_arch = "x86_64", target_feature = "sse2"))]
    Doubled,
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    Avx512,
}

/// With their names and their numbers of lanes.
const KINDS: &[(Kind, &str, usize)] = &[
    (Kind::Scalar, "scalar", Scalar::LANES),
    #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
    (Kind::Neon, "neon", super::neon::Neon::LANES),
    #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
    (Kind::Simd128, "simd128", super::wasm::Simd128::LANES),
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    (Kind::Avx2, "avx2", super::avx2::Avx2::LANES),
    #[cfg(all(test, target_arch = "x86_64", target_feature = "sse2"))]
    (Kind::Doubled, "doubled", 2 * super::avx2::Avx2::LANES),
    #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
    (Kind::Avx512, "avx512", super::avx512::Avx512::LANES),
];

/// One more than the current level's place in `KINDS`, or zero before the first use. Detection is
/// too slow to repeat: under a hypervisor `cpuid` takes microseconds.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
static CURRENT: core::sync::atomic::AtomicU8 = core::sync::atomic::AtomicU8::new(0);

impl Level {
    /// The levels that this CPU has, from worst to best.
    pub fn available() -> impl Iterator<Item = Level> {
        KINDS[..=best() as usize].iter().map(|&(kind, ..)| Level(kind))
    }

    /// The level that kernels use.
    #[inline]
    pub fn current() -> Level {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        if let Some(place) = CURRENT.load(core::sync::atomic::Ordering::Relaxed).checked_sub(1) {
            return Level(KINDS[usize::from(place)].0);
        }
        if cfg!(target_arch = "wasm32") { Level(best()) } else { Self::choose() }
    }

    #[cold]
    fn choose() -> Level {
        let level = Level(best());
        #[cfg(feature = "std")]
        let level = std::env::var_os("ARENITE_SIMD")
            .and_then(|name| Self::available().find(|level| name == level.name()))
            .unwrap_or(level);
        level.force();
        level
    }

    /// Makes every kernel in the process use this level from now on.
    pub fn force(self) {
        #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
        CURRENT.store(self.0 as u8 + 1, core::sync::atomic::Ordering::Relaxed);
    }

    /// `scalar`, `neon`, `simd128`, `avx2` or `avx512`.
    pub fn name(self) -> &'static str {
        KINDS[self.0 as usize].1
    }

    /// How many floats a vector holds.
    pub(crate) fn lanes(self) -> usize {
        KINDS[self.0 as usize].2
    }

    /// Runs at the best level, up to this one, whose vectors hold at most `lanes` floats.
    #[inline(always)]
    pub(crate) fn run_within<K: Kernel>(self, lanes: usize, kernel: K) -> K::Output {
        match KINDS[..=self.0 as usize][1..].iter().rfind(|kind| kind.2 <= lanes) {
            Some(&(kind, ..)) => Level(kind).run(kernel),
            None => run_baseline(kernel, Scalar),
        }
    }

    #[inline(always)]
    pub(crate) fn run<K: Kernel>(self, kernel: K) -> K::Output {
        match self.0 {
            #[cfg(not(all(target_arch = "wasm32", target_feature = "simd128")))]
            Kind::Scalar => run_baseline(kernel, Scalar),
            #[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
            Kind::Neon => run_baseline(kernel, super::neon::Neon),
            #[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
            // The build has chosen, so the scalar kernels need not be linked.
            Kind::Scalar | Kind::Simd128 => run_baseline(kernel, super::wasm::Simd128),
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            // SAFETY: a `Level` is only ever made for instructions that the CPU has.
            Kind::Avx2 => unsafe { super::avx2::run(kernel) },
            #[cfg(all(test, target_arch = "x86_64", target_feature = "sse2"))]
            // SAFETY: as above.
            Kind::Doubled => unsafe { super::avx2::run_doubled(kernel) },
            #[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
            // SAFETY: as above.
            Kind::Avx512 => unsafe { super::avx512::run(kernel) },
        }
    }
}

/// Out of line, as the other levels are, so that a kernel that runs another does not swallow it.
#[inline(never)]
fn run_baseline<K: Kernel, S: Simd>(kernel: K, simd: S) -> K::Output {
    kernel.run(simd)
}

/// A closure, compiled for each level.
pub(super) struct Plain<F>(pub(super) F);

impl<T, F: FnOnce() -> T> Kernel for Plain<F> {
    type Output = T;

    #[inline(always)]
    fn run<S: Simd>(self, _: S) -> T {
        self.0()
    }
}

/// Runs a plain loop that the compiler has vectorised for the current level. Mark the closure
/// `#[inline(always)]`. Its results do not depend on the level.
#[inline(always)]
pub(crate) fn vectorized<T>(body: impl FnOnce() -> T) -> T {
    Level::current().run(Plain(body))
}

#[cfg(not(all(target_arch = "x86_64", target_feature = "sse2")))]
fn best() -> Kind {
    KINDS[KINDS.len() - 1].0
}

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
#[allow(unused_unsafe, reason = "`cpuid` is safe only in recent versions of Rust")]
fn best() -> Kind {
    use core::arch::x86_64::{__cpuid_count, _xgetbv};

    const FMA_OSXSAVE_AVX_F16C: u32 = 1 << 12 | 1 << 27 | 1 << 28 | 1 << 29;
    const AVX2: u32 = 1 << 5;
    const BMI2_AVX512_F_DQ_BW_VL: u32 = 1 << 8 | 1 << 16 | 1 << 17 | 1 << 30 | 1 << 31;
    const SAVES_YMM: u32 = 0b110;
    const SAVES_ZMM: u32 = 0b1110_0000;

    let has = |bits: u32, wanted: u32| bits & wanted == wanted;
    // SAFETY: every x86-64 CPU has `cpuid`.
    let leaf = |number| unsafe { __cpuid_count(number, 0) };
    if leaf(0).eax < 7 || !has(leaf(1).ecx, FMA_OSXSAVE_AVX_F16C) {
        return Kind::Scalar;
    }
    // SAFETY: OSXSAVE says that the operating system has enabled `xgetbv`.
    let saved = unsafe { _xgetbv(0) } as u32;
    let extended = leaf(7).ebx;
    if !has(extended, AVX2) || !has(saved, SAVES_YMM) {
        Kind::Scalar
    } else if !has(extended, BMI2_AVX512_F_DQ_BW_VL) || !has(saved, SAVES_ZMM) {
        #[cfg(test)]
        return Kind::Doubled;
        #[cfg(not(test))]
        Kind::Avx2
    } else {
        Kind::Avx512
    }
}
