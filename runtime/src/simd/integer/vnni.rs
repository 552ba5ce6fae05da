//! One register of sixteen lanes, with AVX-512 and its VNNI extension.

use core::arch::x86_64::*;
use core::sync::atomic::{AtomicU8, Ordering};

use bytemuck::cast;

use super::{Floats, Fractions, IntegerKernel, Integers, Levels, PANEL, Rescale, Sums};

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

impl Vnni {
    intrinsics! {
        fn nudged(self, lanes: [__m512i; 3], is_signed: bool) -> __m512i {
            let [sums, mantissas, shifts] = lanes;
            let half = _mm512_sllv_epi64(_mm512_set1_epi64(1 << 31), _mm512_maskz_mov_epi32(0x5555, shifts));
            let signs = _mm512_and_si512(sums, _mm512_set1_epi64(i64::from(is_signed) << 31));
            let nudges = _mm512_sub_epi64(_mm512_or_si512(half, _mm512_set1_epi64(1 << 30)), signs);
            _mm512_add_epi64(_mm512_mul_epi32(sums, mantissas), nudges)
        }
        fn odd(self, lanes: __m512i) -> __m512i { _mm512_shuffle_epi32::<0xF5>(lanes) }
    }
}

/// A load repeats sixteen bytes in each quarter at no cost. So that is how inputs are widened, and the
/// weights of the `n`th quarter are zero but for the `n`th byte of each lane.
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
        fn widen_signed(self, bytes: &[i8; PANEL]) -> __m512i {
            _mm512_maskz_mov_epi8(0x8888_4444_2222_1111, _mm512_broadcast_i32x4(cast(*bytes)))
        }
        fn widen_unsigned(self, bytes: &[u8; PANEL]) -> __m512i { _mm512_broadcast_i32x4(cast(*bytes)) }
        fn reorder(self, lanes: __m512i) -> __m512i {
            _mm512_permutexvar_epi32(_mm512_setr_epi32(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15), lanes)
        }
        fn dot(self, sums: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
            _mm512_dpbusd_epi32(sums, unsigned, signed)
        }
        fn mul_add(self, sums: __m512i, unsigned: __m512i, signed: __m512i) -> __m512i {
            self.dot(sums, unsigned, signed)
        }
        fn add(self, left: __m512i, right: __m512i) -> __m512i { _mm512_add_epi32(left, right) }
        fn floats(self, lanes: __m512i) -> Floats { cast(_mm512_cvtepi32_ps(lanes)) }
        fn nearest_steps(self, sums: &Sums, rescale: &Rescale, levels: Levels) -> __m512i {
            let steps = _mm512_add_ps(_mm512_mul_ps(_mm512_cvtepi32_ps(cast(*sums)), cast(rescale[0])), cast(rescale[1]));
            // NaN stays, and becomes the lowest integer.
            _mm512_cvtps_epi32(_mm512_min_ps(_mm512_set1_ps(levels.high), steps))
        }
        fn fraction_steps(self, sums: &Sums, fractions: &Fractions, is_signed: bool) -> __m512i {
            let [sums, mantissas, shifts] = cast([*sums, fractions.mantissas, fractions.shifts]);
            let shifts = _mm512_min_epu32(_mm512_xor_si512(shifts, self.splat(-1)), self.splat(30));
            let even = self.nudged([sums, mantissas, shifts], is_signed);
            let odd = self.nudged([self.odd(sums), self.odd(mantissas), self.odd(shifts)], is_signed);
            _mm512_srav_epi32(_mm512_mask_blend_epi32(0xAAAA, self.odd(even), odd), shifts)
        }
        fn levels(self, steps: [__m512i; 4], levels: (i8, [i8; 2])) -> [[i8; PANEL]; 4] {
            let (zero_point, [min, max]) = (_mm512_set1_epi16(levels.0.into()), levels.1);
            let low = _mm512_adds_epi16(_mm512_packs_epi32(steps[0], steps[1]), zero_point);
            let high = _mm512_adds_epi16(_mm512_packs_epi32(steps[2], steps[3]), zero_point);
            // Packing works within each quarter of a register.
            let bytes = self.reorder(_mm512_packs_epi16(low, high));
            cast(_mm512_min_epi8(_mm512_max_epi8(bytes, _mm512_set1_epi8(min)), _mm512_set1_epi8(max)))
        }
    }
}
