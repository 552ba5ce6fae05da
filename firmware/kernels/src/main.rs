//! Runs each of the runtime's loops for this core beside its plain twin, on random sizes, alignments and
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
#[path = "../../../runtime/src/whole.rs"]
#[allow(unused, reason = "only `Levels` needs it")]
mod whole;

use bytemuck::{Pod, bytes_of, cast_slice, cast_slice_mut};
use fixed::{Fraction, Multiplier};
use semihosting::{println, process};
use simd::integer::Levels;
use simd::quads::{
    self, Addition, BLOCK, Fractions, Offsets, PIXELS, Quad, Rectangle, Rescale, Rounding,
};
use simd::quads::{Staged, Sums, Tile, plain};

const ROUNDS: usize = 2_000;

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut dice = Dice(0x9E37_79B9);
    for check in [multiply, dot, depthwise, requantize, requantize_fixed, add, rows] {
        (0..ROUNDS).for_each(|_| check(&mut dice));
    }
    let loops = if cfg!(cortex_m_helium) { "Helium" } else { "DSP" };
    println!("The {loops} loops give the bits of the plain ones, in {ROUNDS} rounds each.");
    process::exit(0)
}

/// Each core stages in its own way, so only the sums can be compared.
fn multiply(dice: &mut Dice) {
    const MOST: usize = 11;
    let (input, padding, len) = (dice.bytes::<[Quad; 12]>(), dice.bytes(), 1 + dice.below(MOST));
    let junk = dice.bytes::<[Staged; MOST + 2]>();
    let [mut own, mut plain] = [junk; 2];
    for pixel in 0..PIXELS {
        let (kind, mut words) = (dice.below(3), dice.bytes::<[u32; 64]>());
        let offsets = &mut Offsets::new(&mut words[..if kind == 0 { 4 * len } else { len }]);
        // Some have padding, and some reach past the input.
        let (gap, most) = (dice.below(2), [50, 13][kind.min(1)] + dice.below(2) - 2);
        offsets.clear(true);
        for at in 0..offsets.len() {
            if gap == 0 || dice.below(5) > 0 {
                offsets.set(at..at + 1, dice.below(most) as u32, 1);
            }
        }
        let (own, plain, bytes) =
            (&mut own[1..=len], &mut plain[1..=len], &cast_slice(&input)[dice.misalignment()..]);
        if kind == 0 {
            quads::stage_bytes(bytes, offsets, padding, own, pixel);
            plain::stage_bytes(bytes, offsets, padding, plain, pixel);
        } else if kind == 1 {
            quads::stage(&input, offsets, padding, own, pixel);
            plain::stage(&input, offsets, padding, plain, pixel);
        } else {
            let pixels = pixel.saturating_sub(usize::from(2 * len <= input.len()))..pixel + 1;
            quads::stage_rows(&input, own, pixels.clone());
            plain::stage_rows(&input, plain, pixels);
        }
    }
    assert!([0, len + 1].iter().all(|&at| bytes_of(&own[at]) == bytes_of(&junk[at])));
    let (weights, groups) =
        (dice.bytes::<[[[Quad; 2]; MOST]; BLOCK / 2]>(), 1 + dice.below(BLOCK / 4));
    let [mut got, mut want] = [dice.bytes::<[Sums; plain::PIXELS]>(); 2];
    quads::multiply(&own[1..=len], weights.as_flattened(), groups, got.first_chunk_mut().unwrap());
    plain::multiply(&plain[1..=len], weights.as_flattened(), groups, &mut want);
    assert_eq!(got[..PIXELS], want[..PIXELS]);
}

fn dot(dice: &mut Dice) {
    let (input, weights) = (dice.bytes::<[Quad; 128]>(), dice.bytes::<[[[Quad; 2]; 64]; 8]>());
    let (input, groups) = (&input[..=dice.below(72)], 1 + dice.below(3));
    let stride = input.len() + dice.below(3);
    let [mut got, mut want] = [dice.bytes::<Sums>(); 2];
    quads::dot(input, weights.as_flattened(), stride, &mut got[..groups]);
    plain::dot(input, weights.as_flattened(), stride, &mut want[..groups]);
    assert_eq!(got, want);
}

fn depthwise(dice: &mut Dice) {
    let (input, weights) = (dice.bytes::<[Quad; 128]>(), dice.bytes::<[Quad; 128]>());
    let (input, zero_point) = (&cast_slice(&input)[dice.misalignment()..], dice.bytes());
    let is_square = dice.below(4) == 0;
    let [height, width] = [(); 2].map(|()| if is_square { 3 } else { 1 + dice.below(4) });
    let ranges = [height, width].map(|len| {
        let start = dice.below(len);
        if is_square { 0..3 } else { start..start + dice.below(len - start + 1).max(dice.below(2)) }
    });
    let steps = [24, 8].map(|most| 4 * (1 + dice.below(most)) + dice.misalignment());
    let (kernel, counts) = ([width, height * width], [1 + dice.below(3), 1 + dice.below(7)]);
    let advance = 4 * dice.below(8) + dice.misalignment();
    let rectangle = || Rectangle { ranges: ranges.clone(), steps, advance, kernel, zero_point };
    let [mut got, mut plain, mut want] = [dice.bytes::<[[i32; 4]; 24]>(); 3];
    quads::Taps::new(rectangle()).sum(input, &weights, counts, &mut got);
    plain::Taps::new(rectangle()).sum(input, &weights, counts, &mut plain);
    rectangle().sum_with_checks(input, &weights, counts, &mut want);
    // The one after the last may be junk.
    got[counts[0] * counts[1]] = want[counts[0] * counts[1]];
    assert_eq!([got, plain], [want; 2]);
}

/// One or two pixels, whose outputs have a gap between them.
fn tile<'t>(sums: &'t Sums, [pixels, groups]: [usize; 2], out: &'t mut [Quad; 12]) -> Tile<'t> {
    Tile { pixels, groups, sums: (sums, 4), out: (&mut out[1..], 5) }
}

/// This one is held to the host's formula, as its plain twin is by the runtime's own tests.
fn requantize(dice: &mut Dice) {
    let (zero_point, bounds) = dice.levels();
    let sums: Sums =
        dice.bytes::<Sums>().map(|sums| sums.map(|sum| sum >> [0, 16, 20, 24][dice.below(4)]));
    let rescale = [(); BLOCK / 4].map(|()| {
        let corrections = dice.bytes::<[i32; 4]>().map(|it| it >> 22);
        // Powers of two make ties, and the rest make products that are rounded.
        let mut number =
            || [1.0, 0.7, -1.3, 1e30][dice.below(10) / 3] / (1 << dice.below(14)) as f32;
        let [scales, offsets] = [(); 2].map(|()| [(); 4].map(|()| number()));
        Rescale { corrections, scales, offsets }
    });
    let (levels, counts) =
        (Levels::new(zero_point, bounds).unwrap(), [1 + dice.below(2), 1 + dice.below(4)]);
    let [mut got, mut want] = [dice.bytes::<[Quad; 12]>(); 2];
    quads::requantize(tile(&sums, counts, &mut got), &rescale, &Rounding::new(zero_point, bounds));
    for (pixel, group) in (0..counts[0] * counts[1]).map(|at| (at / counts[1], at % counts[1])) {
        let (Quad(out), sums, it) =
            (&mut want[1 + 5 * pixel + group], sums[4 * pixel + group], rescale[group]);
        let sum = |lane: usize| sums[lane].wrapping_add(it.corrections[lane]) as f32;
        *out =
            [0, 1, 2, 3].map(|lane| levels.nearest(sum(lane) * it.scales[lane] + it.offsets[lane]));
    }
    assert_eq!(bytes_of(&got), bytes_of(&want));
}

fn requantize_fixed(dice: &mut Dice) {
    let (zero_point, bounds) = dice.levels();
    let sums: Sums = dice.bytes::<Sums>().map(|sums| sums.map(|sum| sum >> (2 + dice.below(28))));
    let table = [(); BLOCK / 4].map(|()| {
        let fractions = [(); 4].map(|()| dice.fraction(31));
        let biases = dice.bytes::<[i32; 4]>().map(|bias| bias >> (2 + dice.below(28)));
        Fractions {
            biases,
            mantissas: fractions.map(|it| it.mantissa),
            shifts: fractions.map(|it| it.shift),
        }
    });
    let (rounding, counts) =
        (Rounding::new(zero_point, bounds), [1 + dice.below(2), 1 + dice.below(4)]);
    let [mut got, mut want] = [dice.bytes::<[Quad; 12]>(); 2];
    quads::requantize_fixed(tile(&sums, counts, &mut got), &table, &rounding);
    plain::requantize_fixed(tile(&sums, counts, &mut want), &table, &rounding);
    assert_eq!(bytes_of(&got), bytes_of(&want));
}

fn add(dice: &mut Dice) {
    let (zero_point, bounds) = dice.levels();
    let fractions = [Fraction::HALF_OF_EVEN, dice.fraction(3), dice.fraction(24)];
    let addition = Addition { zero_points: dice.bytes::<[i8; 2]>().map(i32::from), fractions };
    let (others, len, rounding) =
        (dice.bytes::<[i8; 32]>(), dice.below(30), Rounding::new(zero_point, bounds));
    let [mut got, mut want] = [dice.bytes::<[i8; 32]>(); 2];
    quads::add(&mut got[1..][..len], &others, &addition, &rounding);
    plain::add(&mut want[1..][..len], &others, &addition, &rounding);
    assert_eq!(got, want);
}

fn rows(dice: &mut Dice) {
    let (from, start, len) = (dice.bytes::<[Quad; 32]>(), dice.misalignment(), dice.below(100));
    let (from, by) = (
        &cast_slice::<_, i8>(&from)[dice.misalignment()..][..dice.below(120)],
        dice.below(len + 1),
    );
    let [mut got, mut want] = [dice.bytes::<[i32; 128]>(); 2];
    quads::add_up(&mut got[..len], from);
    plain::add_up(&mut want[..len], from);
    assert_eq!(got, want);

    let [got, want] = [&mut got, &mut want].map(|words| cast_slice_mut::<_, u8>(words));
    quads::keep_greater(cast_slice_mut(&mut got[start..][..len]), from);
    plain::keep_greater(cast_slice_mut(&mut want[start..][..len]), from);
    quads::shift(&mut got[start..][..len], by);
    plain::shift(&mut want[start..][..len], by);
    quads::copy(&mut got[128 + start..][..len], cast_slice(from));
    plain::copy(&mut want[128 + start..][..len], cast_slice(from));
    assert_eq!(got, want);
}

struct Dice(u32);

impl Dice {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (self.0 >> 12) as usize % limit
    }

    /// A zero point, a minimum and a maximum.
    fn levels(&mut self) -> (i8, [i8; 2]) {
        let [zero_point, one, other] = self.bytes::<[i8; 3]>();
        (zero_point, [one.min(other), one.max(other)])
    }

    /// Some are zero, and some are powers of two, which make ties.
    fn fraction(&mut self, most_bits: usize) -> Fraction {
        let mantissa = [self.bytes::<i32>() & i32::MAX | 1 << 30, 1 << 30, 0][self.below(21) / 10];
        Fraction::like(Multiplier { mantissa, shift: -1 - self.below(most_bits) as i32 }).unwrap()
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
