use std::vec::Vec;

use super::*;

/// Floats of every magnitude and both signs, a dense sweep of the busy range, and special values.
fn arguments() -> Vec<f32> {
    let everywhere = (0..u32::MAX).step_by(131_071).map(f32::from_bits);
    let busy = (-60_000..60_000).map(|i| i as f32 / 541.0);
    let special = [0.0, -0.0, f32::INFINITY, f32::NEG_INFINITY, f32::NAN, f32::MAX, f32::MIN];
    everywhere.chain(busy).chain(special).collect()
}

fn ulp(value: f64) -> f64 {
    let magnitude = (value as f32).abs();
    f64::from(magnitude.next_up() - magnitude).min(f64::from(f32::MAX))
}

/// `tolerance` is given the argument and the exact result.
fn assert_tracks(
    function: fn(Level, &mut [f32]),
    exact: fn(f64) -> f64,
    tolerance: fn(f64, f64) -> f64,
) {
    let arguments = arguments();
    for level in Level::available() {
        let mut results = arguments.clone();
        function(level, &mut results);
        for (&x, &got) in arguments.iter().zip(&results) {
            let want = exact(x.into());
            let right = match want as f32 {
                want if want.is_nan() => got.is_nan(),
                want if want.is_infinite() || x == 0.0 => got.to_bits() == want.to_bits(),
                _ => (f64::from(got) - want).abs() <= tolerance(x.into(), want),
            };
            assert!(right, "{level:?}: {got:e} at {x:e}, not {want:e}");
        }
    }
}

fn logistic(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

#[test]
fn exp_tanh_and_erf_are_within_two_ulp() {
    assert_tracks(exp, f64::exp, |_, y| 2.0 * ulp(y));
    assert_tracks(tanh, f64::tanh, |_, y| 2.0 * ulp(y));
    assert_tracks(erf, libm::erf, |_, y| 2.0 * ulp(y));
}

#[test]
fn sigmoid_and_silu_are_within_four_ulp() {
    assert_tracks(sigmoid, logistic, |_, y| 4.0 * ulp(y));
    assert_tracks(silu, |x| x * logistic(x), |x, y| 4.0 * ulp(y) + x.abs() * ulp(0.0));
}

#[test]
fn both_gelus_are_within_an_epsilon_of_their_argument() {
    let tolerance = |x: f64, y| x.abs() * f64::from(f32::EPSILON) + ulp(y);
    assert_tracks(gelu, |x| x * libm::erfc(-x / 2f64.sqrt()) / 2.0, tolerance);
    let approximation =
        |x: f64| x * logistic((8.0 / core::f64::consts::PI).sqrt() * (x + 0.044715 * x * x * x));
    assert_tracks(gelu_tanh, approximation, tolerance);
}

#[test]
fn a_slice_of_any_length_is_mapped_and_its_neighbours_are_left_alone() {
    let values: Vec<f32> = (0..40).map(|i| i as f32 / 7.0).collect();
    for level in Level::available() {
        let mut whole = values.clone();
        exp(level, &mut whole);
        for end in 1..40 {
            let mut part = values.clone();
            exp(level, &mut part[1..end]);
            assert_eq!(part, [&values[..1], &whole[1..end], &values[end..]].concat(), "{level:?}");
        }
    }
}

#[test]
fn a_gather_gives_zero_for_an_index_out_of_range() {
    struct Check;
    impl Kernel for Check {
        type Output = ();
        fn run<S: Simd>(self, simd: S) {
            let mut cases = [(2, 7.0), (3, 0.0), (u32::MAX, 0.0), (0, 5.0), (1 << 31, 0.0)];
            for _ in 0..cases.len() {
                let indices = core::array::from_fn(|lane| cases[lane % 5].0);
                let got = simd.to_array(simd.gather(&[5.0, 6.0, 7.0], &indices));
                assert!((0..S::LANES).all(|lane| got[lane] == cases[lane % 5].1), "{got:?}");
                cases.rotate_left(1);
            }
        }
    }
    Level::available().for_each(|level| level.run(Check));
}

#[test]
fn a_transpose_swaps_rows_and_lanes() {
    struct Check;
    impl Kernel for Check {
        type Output = ();
        fn run<S: Simd>(self, simd: S) {
            let values: Vec<f32> = (0..256).map(|i| i as f32).collect();
            let mut rows = core::array::from_fn(|row| simd.load(&values[16 * row..]));
            simd.transpose(&mut rows);
            for (row, &vector) in rows[..S::LANES].iter().enumerate() {
                let got = simd.to_array(vector);
                assert!((0..S::LANES).all(|lane| got[lane] == values[16 * lane + row]), "{got:?}");
            }
        }
    }
    Level::available().for_each(|level| level.run(Check));
}

#[test]
#[should_panic = "< right.len()"]
fn a_tile_refuses_to_read_past_its_operand() {
    let mut tile = Tile::<scalar::Scalar, 1, 1>([[0.0]]);
    tile.accumulate(scalar::Scalar, (3, [1, 0]), (&[0.0; 3], [0]), (&[0.0; 4], [0], 2), || {});
}

#[test]
#[cfg(target_arch = "x86_64")]
fn detection_agrees_with_the_standard_library() {
    use std::is_x86_feature_detected as has;
    let offers = |name| Level::available().any(|level| level.name() == name);
    assert_eq!(offers("avx2"), has!("avx2") && has!("fma"));
    assert_eq!(offers("avx512"), has!("avx512dq") && has!("avx512bw") && has!("avx512vl"));
}
