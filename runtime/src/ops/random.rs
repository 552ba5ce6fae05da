//! Random numbers, each a hash of where it stands, so that a generator's whole state is one counter.

use super::engine::{Result, require, to_shape};
use crate::{Call, Operator};

operators! {
    /// Uniform from zero up to but not including one, in steps that the output's dtype holds exactly. Each
    /// call of a program has its own `counter`, and each instruction its own `stream`.
    UNIFORM = Operator::new(
        "arenite::uniform.out(Tensor counter, int stream, int[] size, out Tensor out)",
        uniform,
    )
    .not_in_stock();
}

fn uniform(call: &Call<'_>) -> Result {
    use crate::DType::{BF16, F16, F64};
    let counter = call.tensor(0)?.get(0)?.to_i64();
    let key = split_mix(split_mix(0, counter.cast_unsigned()), call.int(1)?.cast_unsigned());
    let mut out = call.output(3, &to_shape(&call.ints(2)?)?)?;
    require(out.dtype().is_float(), "random numbers are floats")?;
    for at in 0..out.numel() {
        let bits = split_mix(key, at as u64);
        let fraction = |width: u32| (bits >> (64 - width)) as u32 as f32 / (1 << width) as f32;
        match out.dtype() {
            F64 if F64.is_linked() => out.set(at, (bits >> 11) as f64 / (1_u64 << 53) as f64),
            F16 => out.set(at, fraction(11)),
            BF16 => out.set(at, fraction(8)),
            _ => out.set(at, fraction(24)),
        }
    }
    Ok(())
}

/// The `nth` output of SplitMix64 (Steele, Lea and Flood, 2014) from this seed.
fn split_mix(seed: u64, nth: u64) -> u64 {
    let state = seed.wrapping_add(nth.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15));
    let rounds = [(30, 0xBF58_476D_1CE4_E5B9), (27, 0x94D0_49BB_1331_11EB), (31, 1)];
    rounds
        .into_iter()
        .fold(state, |bits, (shift, factor)| (bits ^ bits >> shift).wrapping_mul(factor))
}
