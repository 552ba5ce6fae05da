//! One register of sixteen lanes, with AVX-512 and its VNNI extension.

use core::arch::x86_64::*;
use core::sync::atomic::{AtomicU8, Ordering};

use bytemuck::cast;

use super::{IntegerKernel, Integers, Levels, PANEL, Rescale};

#[derive(Clone, Copy)]
struct Vnni(());

/// Whether a CPU that has AVX-512 also has VNNI. It is asked once, since `cpuid` is slow.
#[allow(unused_unsafe, reason = "`cpuid` is safe only in recent versions of Rust")]
pub(super) fn is_present() -> bool {
    const VNNI: u32 = 1 << 11;
    /// One more than the answer, or zero before the first use.
    static ANSWER: AtomicU8 = AtomicU8::new(0);

    if ANSWER.load(Ordering::Relaxed) == 0 {
        // SAFETY: every x86-64 CPU has `cpuid`.
        let features = unsafe { __cpuid_count(7, 0) }.ecx;
        ANSWER.store(1 + u8::from(features & VNNI != 0), Ordering::Relaxed);
    }
    ANSWER.load(Ordering::Relaxed) == 2
}

#[target_feature(enable = "avx2,bmi2,avx512f,avx512dq,avx512bw,avx512vl,avx512vnni")]
pub(super) fn run(kernel: impl IntegerKernel) {
    kernel.run(Vnni(()));
}

impl Integers for Vnni {
    type Lanes = __m512i;
    const REGISTERS: usize = 32;

    #[inline(always)]
    fn load(self, bytes: &[i8; 4 * PANEL]) -> __m512i {
        // SAFETY: the CPU has AVX-512, and there are 64 bytes.
        unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) }
    }

    intrinsics! {
        fn splat(self, value: i32) -> __m512i { _mm512_set1_epi32(value) }
        fn prefetch(self, address: *const i8) -> () { _mm_prefetch::<_MM_HINT_T1>(address) }
        fn widen_signed(self, bytes: &[i8; PANEL]) -> __m512i { _mm512_cvtepi8_epi32(cast(*bytes)) }
        fn widen_unsigned(self, bytes: &[u8; PANEL]) -> __m512i {
            _mm512_cvtepu8_epi32(cast(*bytes))
        }
        fn dot(self, sums: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
            _mm512_dpbusd_epi32(sums, unsigned, signed)
        }
    }

    /// The upper three bytes of each unsigned lane are zero.
    #[inline(always)]
    fn mul_add(self, sums: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
        self.dot(sums, unsigned, signed)
    }

    #[inline(always)]
    fn requantize(self, sums: __m512i, rescale: &Rescale, levels: Levels, out: &mut [i8]) {
        let present = ((1_u32 << out.len().min(PANEL)) - 1) as __mmask16;
        // SAFETY: the CPU has AVX-512, each load has sixteen floats, and lanes past the end of
        // `out` are masked.
        unsafe {
            let scales = _mm512_loadu_ps(rescale[0].as_ptr());
            let offsets = _mm512_loadu_ps(rescale[1].as_ptr());
            let steps = _mm512_add_ps(_mm512_mul_ps(_mm512_cvtepi32_ps(sums), scales), offsets);
            let steps = _mm512_max_ps(steps, _mm512_set1_ps(levels.low));
            let steps = _mm512_min_ps(steps, _mm512_set1_ps(levels.high));
            let bytes = _mm512_cvtepi32_epi8(_mm512_cvtps_epi32(steps));
            let bytes = _mm_add_epi8(bytes, _mm_set1_epi8(levels.zero_point));
            _mm_mask_storeu_epi8(out.as_mut_ptr(), present, bytes);
        }
    }
}
