//! Runs each of the runtime's DSP loops beside its plain twin, on random sizes, alignments and
//! bytes. Both start from the same junk and whole buffers are compared, so a stray write shows.

#![no_std]
#![no_main]

/// The loops are private to the runtime, so their source is compiled here.
#[path = "../../../runtime/src/simd"]
#[allow(unused, reason = "only the loops that have twins are run")]
mod simd {
    #[path = "integer/levels.rs"]
    pub(crate) mod integer;
    pub(crate) mod quads;
}
#[path = "../../../runtime/src/fixed.rs"]
#[allow(unused, reason = "only its multiplier is needed")]
mod fixed;

use bytemuck::{Pod, Zeroable, bytes_of, cast_slice};
use semihosting::{println, process};
use simd::integer::Levels;
use simd::quads::{self, BLOCK, Multipliers, Quad, Rescale, Rounding, Staged, Sums, plain};

const ROUNDS: usize = 2_000;

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut dice = Dice(0x9E37_79B9);
    for check in [stage, multiply, dot, depthwise, requantize, requantize_fixed] {
        (0..ROUNDS).for_each(|_| check(&mut dice));
    }
    println!("The DSP loops give the bits of the plain ones, in {ROUNDS} rounds each.");
    process::exit(0)
}

fn stage(dice: &mut Dice) {
    let (input, zero_point) = (dice.bytes::<[Quad; 12]>(), dice.bytes());
    let input = &cast_slice(&input)[dice.misalignment()..];
    let offsets = [(); 9].map(|()| [dice.below(14) as u32, u32::MAX][dice.below(5) / 4]);
    let (len, pixel) = (dice.below(9), dice.below(2));
    let [mut got, mut want] = [dice.bytes::<[Staged; 10]>(); 2];
    quads::stage(input, &offsets[..len], zero_point, &mut got[1..=len], pixel);
    plain::stage(input, &offsets[..len], zero_point, &mut want[1..=len], pixel);
    assert_eq!(bytes_of(&got), bytes_of(&want));
}

fn multiply(dice: &mut Dice) {
    let (input, zero_point) = (dice.bytes::<[i8; 32]>(), dice.bytes());
    let mut staged = [Staged::zeroed(); 7];
    for (pixel, offsets) in [[0, 1, 2, 3, 4, 5, 6], [7, 6, 5, 4, 3, 2, 1]].iter().enumerate() {
        plain::stage(&input, offsets, zero_point, &mut staged, pixel);
    }
    let weights = dice.bytes::<[[[Quad; 2]; 7]; BLOCK / 2]>();
    let (staged, pairs) = (&staged[..=dice.below(7)], 1 + dice.below(BLOCK / 2));
    let [mut got, mut want] = [dice.bytes::<[Sums; 2]>(); 2];
    quads::multiply(staged, weights.as_flattened(), pairs, &mut got);
    plain::multiply(staged, weights.as_flattened(), pairs, &mut want);
    assert_eq!(got, want);
}

fn dot(dice: &mut Dice) {
    let (input, [first, second]) = (dice.bytes::<[Quad; 8]>(), dice.bytes::<[[[Quad; 2]; 8]; 2]>());
    let (input, zero_point) = (&input[..dice.below(9)], dice.bytes());
    let [mut got, mut want] = [dice.bytes(); 2];
    quads::dot(input, zero_point, [&first, &second], &mut got);
    plain::dot(input, zero_point, [&first, &second], &mut want);
    assert_eq!(got, want);
}

fn depthwise(dice: &mut Dice) {
    let (input, weights) = (dice.bytes::<[Quad; 128]>(), dice.bytes::<[Quad; 128]>());
    let (input, zero_point) = (&cast_slice(&input)[dice.misalignment()..], dice.bytes());
    let [height, width] = [(); 2].map(|()| 1 + dice.below(4));
    let ranges = [height, width].map(|len| {
        let start = dice.below(len);
        start..start + dice.below(len - start + 1).max(dice.below(2))
    });
    let steps = [24, 8].map(|most| 4 * (1 + dice.below(most)) + dice.misalignment());
    let (kernel, groups) = ([width, height * width], 1 + dice.below(7));
    let [mut got, mut want] = [dice.bytes::<Sums>(); 2];
    quads::Taps::new(ranges.clone(), steps, kernel, zero_point).sum(
        input,
        &weights,
        &mut got[..groups],
    );
    plain::Taps::new(ranges, steps, kernel, zero_point).sum(input, &weights, &mut want[..groups]);
    assert_eq!(got, want);
}

/// This one is held to the host's formula, as its plain twin is by the runtime's own tests.
fn requantize(dice: &mut Dice) {
    let [zero_point, one, other] = dice.bytes::<[i8; 3]>();
    let levels = Levels::new(zero_point, [one.min(other), one.max(other)]).unwrap();
    let sums: Sums =
        dice.bytes::<Sums>().map(|sums| sums.map(|sum| sum >> [0, 16, 20, 24][dice.below(4)]));
    // Powers of two make ties, and the rest make products that are rounded.
    let mut number = || [1.0, 0.7, -1.3, 1e30][dice.below(10) / 3] / (1 << dice.below(14)) as f32;
    let rescale: [Rescale; BLOCK / 4] =
        [(); _].map(|()| [(); 2].map(|()| [(); 4].map(|()| number())));

    let (start, len) = (
        4 + dice.misalignment(),
        4 * dice.below(BLOCK / 4) + dice.misalignment().max(dice.below(2) * 4),
    );
    let [mut got, mut want] = [dice.bytes::<[Quad; 12]>(); 2];
    let [got, want] = [&mut got, &mut want].map(|quads| bytemuck::cast_slice_mut::<_, i8>(quads));
    quads::requantize(&sums, &rescale, &Rounding::new(levels), &mut got[start..][..len]);
    for (at, slot) in want[start..][..len].iter_mut().enumerate() {
        let ([scales, offsets], lane) = (rescale[at / 4], at % 4);
        *slot = levels.nearest(sums[at / 4][lane] as f32 * scales[lane] + offsets[lane]);
    }
    assert_eq!(got, want);
}

fn requantize_fixed(dice: &mut Dice) {
    let [zero_point, one, other] = dice.bytes::<[i8; 3]>();
    let (min, max) = (one.min(other), one.max(other));
    let rounding = Rounding::new(Levels::new(zero_point, [min, max]).unwrap());
    let sums: Sums = dice.bytes::<Sums>().map(|sums| sums.map(|sum| sum >> (2 + dice.below(28))));
    let rows = [(); BLOCK].map(|()| {
        let [bias, mantissa] = dice.bytes::<[i32; 2]>();
        // A power of two makes ties.
        let mantissa = [mantissa & i32::MAX, 0][dice.below(2)] | 1 << 30;
        match dice.below(100) {
            0 => [bias >> 8, mantissa, 0],
            1..5 => [bias, 0, 0],
            _ => [bias >> (2 + dice.below(28)), mantissa, -1 - dice.below(31) as i32],
        }
    });
    let (start, len) = (4 + dice.misalignment(), 4 * dice.below(BLOCK / 4) + dice.misalignment());
    let [mut got, mut want] = [dice.bytes::<[Quad; 12]>(); 2];
    let [got, want] = [&mut got, &mut want].map(|quads| bytemuck::cast_slice_mut::<_, i8>(quads));
    quads::requantize_fixed(&sums, Multipliers::new(&rows), &rounding, &mut got[start..][..len]);
    for ((slot, sum), [bias, mantissa, shift]) in
        want[start..][..len].iter_mut().zip(sums.as_flattened()).zip(rows)
    {
        let steps = fixed::Multiplier { mantissa, shift }.apply(sum.wrapping_add(bias));
        *slot = (steps + i32::from(zero_point)).clamp(min.into(), max.into()) as i8;
    }
    assert_eq!(got, want);
}

struct Dice(u32);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (self.0 >> 12) as usize % limit
    }

    /// Mostly none.
    fn misalignment(&mut self) -> usize {
        self.below(16).saturating_sub(12)
    }

    /// Half of them are extremes, at which a saturating step would show.
    fn bytes<T: Pod>(&mut self) -> T {
        let mut value = T::zeroed();
        for byte in bytemuck::bytes_of_mut(&mut value) {
            *byte = [0x80, 0x7F, self.below(256) as u8][self.below(4).min(2)];
        }
        value
    }
}

#[panic_handler]
fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
    println!("{info}");
    process::exit(101)
}
