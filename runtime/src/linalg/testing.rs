//! Inputs for comparing tuned routines with their references.

use std::vec::Vec;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::Axis;
use crate::cores::{Cores, Pool};
use crate::simd::Level;

pub(crate) fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() }
}

/// Values so small that their products sum exactly in any order, so tests need no tolerance.
pub(crate) fn whole_numbers(len: usize, mut seed: u64) -> Vec<f32> {
    let next = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        ((seed >> 40) % 15) as f32 - 7.0
    };
    core::iter::repeat_with(next).take(len).collect()
}

/// Memory that spoils any result that depends on it.
pub(crate) fn junk(len: usize) -> Vec<f32> {
    std::vec![f32::NAN; len]
}

/// A length up to `most`, often a tiny one.
pub(crate) fn length(most: usize) -> impl Strategy<Value = usize> {
    prop_oneof![1 => 0..3usize, 4 => 1..=most]
}

/// An axis with up to `most` inputs, often pointwise or padded to keep its length.
pub(crate) fn axis(most: usize) -> impl Strategy<Value = Axis> {
    let any = (1..6usize, 1..4usize, 0..4usize, 1..3usize);
    let common = (prop::sample::select(&[3, 5]), 1..3usize, 0..3usize, Just(1));
    let parameters = prop_oneof![Just((1, 1, 0, 1)), Just((3, 1, 1, 1)), common, any.clone(), any];
    (1..=most, parameters).prop_filter_map("no window fits", |(input, parameters)| {
        let (kernel, stride, padding, dilation) = parameters;
        // A third are padded unevenly.
        let end_padding = if input % 3 == 0 { (padding + 1) % 3 } else { padding };
        Axis { input, output: 0, kernel, stride, padding, end_padding, dilation }.fit(false)
    })
}

/// Asserts that at every level a routine comes close to `want`, and that threads change no bit.
#[track_caller]
pub(crate) fn assert_on_all_cores(
    run: impl Fn(Cores<'_>) -> Vec<f32>,
    want: &[f32],
    tolerance: f32,
) {
    std::thread_local!(static POOL: Pool = Pool::eager(3));
    let bits = |values: Vec<f32>| values.into_iter().map(f32::to_bits).collect::<Vec<_>>();
    for cores in Level::available().map(Cores::one) {
        let alone = run(cores);
        assert_close(&alone, want, tolerance);
        assert_eq!(bits(POOL.with(|pool| run(cores.with(Some(pool))))), bits(alone), "{cores:?}");
    }
}

/// Asserts that each value is within `tolerance`, absolute plus relative, or is the same non-number.
#[track_caller]
pub(crate) fn assert_close(got: &[f32], want: &[f32], tolerance: f32) {
    assert_eq!(got.len(), want.len());
    for (i, (&got, &want)) in got.iter().zip(want).enumerate() {
        let near = want.is_finite() && (got - want).abs() <= tolerance * (1.0 + want.abs());
        assert!(
            near || got == want || (got.is_nan() && want.is_nan()),
            "[{i}] is {got}, not {want}"
        );
    }
}
