//! Each routine against the reference for PyTorch's layout.

use std::vec::Vec;

use proptest::prelude::*;

use super::*;
use crate::cores::{Cores, Matrix};
use crate::linalg::testing::{
    assert_close, assert_on_all_cores, axis, config, junk, length, whole_numbers,
};
use crate::linalg::{Axis, Conv, Divisor, Pool, Softmax, Window};
use crate::simd::Level;

fn transposed(values: &[f32], rows: usize) -> Vec<f32> {
    (0..values.len()).map(|i| values[i % rows * (values.len() / rows) + i / rows]).collect()
}

fn packed(depth: usize, columns: usize, weight: impl Fn(usize, usize) -> f32) -> Vec<f32> {
    let mut values = Vec::new();
    pack(depth, columns, weight, |row| values.extend(row));
    values
}

const RELU_CAPPED: Activation = Activation { bounds: [0.0, 300.0], function: Function::Identity };

/// A convolution's operands, and its answer with channels last.
struct Case {
    image: Vec<f32>,
    /// As PyTorch has them.
    weights: Vec<f32>,
    bias: Vec<f32>,
    /// The output before the call.
    start: Vec<f32>,
    residual: bool,
    want: Vec<f32>,
}

impl Case {
    fn new(
        axes: [Axis; 2],
        [groups, inputs, outputs]: [usize; 3],
        residual: bool,
        seed: u64,
    ) -> Self {
        let window = Window([Axis::UNIT, axes[0], axes[1]]);
        let conv = Conv {
            groups,
            group_inputs: inputs,
            group_outputs: outputs,
            window,
            transposed: false,
        };
        let planes = whole_numbers(groups * inputs * window.inputs(), seed);
        let weights = whole_numbers(groups * inputs * outputs * window.taps(), !seed);
        let bias = whole_numbers(groups * outputs, seed / 2);
        let mut sums = junk(bias.len() * window.outputs());
        conv.reference(&planes, &weights, Some(&bias), &mut sums);
        let start = if residual { whole_numbers(sums.len(), seed / 3) } else { junk(sums.len()) };
        let finish = |(sum, extra): (f32, &f32)| {
            (sum + if residual { *extra } else { 0.0 }).clamp(0.0, 300.0)
        };
        let want = transposed(&sums, bias.len()).into_iter().zip(&start).map(finish).collect();
        Self { image: transposed(&planes, groups * inputs), weights, bias, start, residual, want }
    }

    fn check(&self, tolerance: f32, run: impl Fn(Cores<'_>, Epilogue<'_>, &mut [f32])) {
        let run = |cores: Cores<'_>| {
            let mut out = self.start.clone();
            let epilogue =
                Epilogue { bias: &self.bias, residual: self.residual, activation: RELU_CAPPED };
            run(cores, epilogue, &mut out);
            out
        };
        assert_on_all_cores(run, &self.want, tolerance);
    }
}

/// What a row or a column of a kernel is multiplied by to give its value at one of Winograd's points.
fn kernel_factors(side: usize, point: usize) -> [f64; 3] {
    let finite: &[f64] =
        if side == 4 { &[0.0, 1.0, -1.0] } else { &[0.0, 0.625, -0.625, 1.5, -1.5] };
    let Some(&x) = finite.get(point) else { return [0.0, 0.0, 1.0] };
    let scale: f64 = finite.iter().filter(|&&other| other != x).map(|other| x - other).product();
    [1.0, x, x * x].map(|power| power / scale)
}

fn check_winograd(side: usize, conv: Dense, columns: usize, residual: bool, seed: u64) {
    let case = Case::new([conv.height, conv.width], [1, conv.channels, columns], residual, seed);
    let at_point = |point: usize| {
        let [down, across] = [point / side, point % side].map(|i| kernel_factors(side, i));
        packed(conv.channels, columns, |k, column| {
            let kernel = case.weights[(column * conv.channels + k) * 9..][..9].iter().enumerate();
            kernel.map(|(i, &weight)| f64::from(weight) * down[i / 3] * across[i % 3]).sum::<f64>()
                as f32
        })
    };
    let weights: Vec<f32> = (0..side * side).flat_map(at_point).collect();
    // The stored values are rounded, unless the points are 0 and ±1. Sums are in the hundreds.
    case.check(if side == 4 { 0.0 } else { 5e-4 }, |cores, epilogue, out| {
        let points = Points::with_side(side).unwrap();
        points.run(cores.level, (&conv, &case.image), &weights, epilogue, out);
    });
}

fn three_taps(input: usize, padding: usize) -> Axis {
    Axis { input, kernel: 3, padding, end_padding: padding, ..Axis::UNIT }.fit(false).unwrap()
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn dense_convolution_matches_the_reference(
        (height, width) in (axis(6), axis(12)), (channels, columns) in (1..7usize, 1..100usize),
        residual: bool, seed: u64,
    ) {
        let case = Case::new([height, width], [1, channels, columns], residual, seed);
        let (conv, taps) = (Dense { height, width, channels }, height.kernel * width.kernel);
        let weights = packed(taps * channels, columns, |k, column| {
            case.weights[(column * channels + k % channels) * taps + k / channels]
        });
        case.check(0.0, |cores, epilogue, out| {
            conv.run(cores, &case.image, &weights, epilogue, out, &mut junk(conv.scratch_len()));
        });
    }

    #[test]
    fn depthwise_convolution_matches_the_reference(
        (height, width) in (axis(6), axis(20)), square: bool, channels in 1..40usize, seed: u64,
    ) {
        let height = if square { width } else { height };
        let case = Case::new([height, width], [channels, 1, 1], false, seed);
        let weights = transposed(&case.weights, channels);
        case.check(0.0, |cores, Epilogue { bias, activation, .. }, out| {
            depthwise(cores, [height, width], &case.image, (&weights, bias), activation, out);
        });
    }

    #[test]
    fn a_kernel_stored_at_winograds_points_matches_the_reference(
        side in prop::sample::select(&[4_usize, 6]),
        (height, width, padding) in (3..9usize, 3..12usize, [0..3usize, 0..3usize]),
        (channels, columns) in (1..20usize, 1..40usize), residual: bool, seed: u64,
    ) {
        let (height, width) = (three_taps(height, padding[0]), three_taps(width, padding[1]));
        check_winograd(side, Dense { height, width, channels }, columns, residual, seed);
    }

    #[test]
    fn pooling_matches_the_reference(
        (height, width) in (axis(6), axis(9)), channels in 1..80usize, adaptive: bool, seed: u64,
        divisor in prop::sample::select(&[None, Some(Divisor::Inputs), Some(Divisor::Padded)]),
    ) {
        let plain = adaptive || divisor.is_some();
        let axes = [Axis::UNIT, height, width].map(|a| if plain { Axis { dilation: 1, ..a } } else { a });
        prop_assume!(axes.iter().all(|axis| axis.padding.max(axis.end_padding) <= axis.kernel / 2));
        let pool = Pool { window: Window(axes), adaptive };
        let divisor = if adaptive { divisor.and(Some(Divisor::Inputs)) } else { divisor };
        let mut planes = whole_numbers(channels * pool.window.inputs(), seed);
        planes[seed as usize % (channels * pool.window.inputs())] = f32::NAN;
        let mut want = junk(channels * pool.window.outputs());
        match divisor {
            Some(divisor) => pool.average(&planes, divisor, &mut want),
            None => pool.max(&planes, &mut want, &mut std::vec![0; channels * pool.window.outputs()]),
        }
        let run = |cores: Cores<'_>| {
            let mut out = junk(want.len());
            pool.channels_last(cores, (&transposed(&planes, channels), channels), divisor, &mut out);
            out
        };
        assert_on_all_cores(run, &transposed(&want, channels), 0.0);
    }

    #[test]
    fn attention_matches_two_products_and_a_softmax(
        (queries, keys, key_len, value_len) in (length(30), 1..40usize, 1..20usize, 1..20usize),
        masked: bool, seed: u64,
    ) {
        const STEP: usize = 41;
        let [query, key, value, mut mask] = [1, 2, 3, 4].map(|i| whole_numbers(40 * STEP, seed ^ i));
        mask.iter_mut().for_each(|x| *x = if *x < 0.0 { f32::NEG_INFINITY } else { *x });
        let mut want = junk(queries * STEP);
        for (i, want) in want.chunks_exact_mut(STEP).enumerate() {
            let score = |j: usize| {
                let dot: f32 = (0..key_len).map(|k| query[i * STEP + k] * key[j * STEP + k]).sum();
                dot / 32.0 + if masked { mask[i * STEP + j] } else { 0.0 }
            };
            let mut weights: Vec<f32> = (0..keys).map(score).collect();
            Softmax { len: keys, inner: 1, log: false }.reference(&mut weights);
            for (k, want) in want[..value_len].iter_mut().enumerate() {
                *want = (0..keys).map(|j| weights[j] * value[j * STEP + k]).sum();
            }
        }
        let attention = Attention { queries, keys, key_len, value_len, zeroes_the_blind: false };
        let [query, key, value, mask] = [&query, &key, &value, &mask].map(|values| Strided { values: &values[..], step: STEP });
        for level in Level::available() {
            let (mut out, mut scratch) = (junk(want.len()), junk(attention.scratch_len()));
            let (scoring, rows) = ((1.0 / 32.0, masked.then_some(Mask::Added(mask))), Matrix::with_step([queries, value_len], STEP, &mut out));
            attention.run(level, [query, key, value], scoring, rows, &mut scratch);
            assert_close(&out, &want, 1e-5);
        }
    }
}

#[test]
fn a_linear_layer_applies_its_function_once_across_blocks_of_rows() {
    let (rows, depth, columns) = (2500, 30, 19);
    let (input, matrix) = (whole_numbers(rows * depth, 1), whole_numbers(depth * columns, 2));
    let weights = packed(depth, columns, |k, column| matrix[k * columns + column] / 64.0);
    let want = |i: usize| {
        let terms =
            (0..depth).map(|k| input[i / columns * depth + k] * matrix[k * columns + i % columns]);
        let x = terms.sum::<f32>() / 64.0 + 1.0;
        x * (x + 3.0).clamp(0.0, 6.0) / 6.0
    };
    let activation = Activation { function: Function::Hardswish, ..Activation::NONE };
    let epilogue = Epilogue { bias: &[1.0; 19], residual: false, activation };
    let run = |cores: Cores<'_>| {
        let mut out = junk(rows * columns);
        linear(cores, (&input, depth), &weights, epilogue, &mut out);
        out
    };
    assert_on_all_cores(run, &(0..rows * columns).map(want).collect::<Vec<_>>(), 1e-6);
}

#[test]
fn the_average_of_a_large_flat_image_does_not_drift_whatever_its_shape() {
    let image = std::vec![0.7; 500 * 500];
    for sizes in [[1, 500, 500], [1, 1, 250_000], [1, 250_000, 1]] {
        let window = Window(sizes.map(|input| Axis { input, ..Axis::UNIT }));
        let run = |cores: Cores<'_>| {
            let mut out = junk(1);
            let pool = Pool { window, adaptive: true };
            pool.channels_last(cores, (&image, 1), Some(Divisor::Inputs), &mut out);
            out
        };
        assert_on_all_cores(run, &[0.7], 1e-5);
    }
}

#[test]
fn a_large_window_takes_each_pixel_once() {
    let (channels, sizes) = (19, [1, 7, 301]);
    let window = Window(sizes.map(|input| Axis { input, ..Axis::UNIT }));
    let (pool, planes) = (Pool { window, adaptive: true }, whole_numbers(channels * 7 * 301, 1));
    let mut want = junk(channels);
    pool.average(&planes, Divisor::Inputs, &mut want);
    let run = |cores: Cores<'_>| {
        let (image, mut out) = (transposed(&planes, channels), junk(channels));
        pool.channels_last(cores, (&image, channels), Some(Divisor::Inputs), &mut out);
        out
    };
    assert_on_all_cores(run, &want, 0.0);
}

#[test]
fn a_long_sum_keeps_terms_that_a_running_sum_would_drop() {
    let mut input = [1.0; 1024];
    input[..128].fill(131_072.0);
    let weights = packed(1024, 1, |_, _| 1.0);
    let epilogue = Epilogue { bias: &[0.0], residual: true, activation: Activation::NONE };
    for level in Level::available() {
        let mut out = [4.0];
        linear(Cores::one(level), (&input, 1024), &weights, epilogue, &mut out);
        assert_eq!(out, [16_777_216.0 + 896.0 + 4.0], "{level:?}");
    }
}
