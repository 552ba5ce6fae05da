//! Tensors that fill several chunks, vectors and tiles, against plain loops.

use arenite_runtime::{DType, Scalar, Shape};

use crate::invocation::{Arg, Array, Invocation, operator};

fn floats(shape: &[usize], element: impl Fn(usize) -> f64) -> Array {
    Array::from_fn(DType::F32, shape, |at| Scalar::Float(element(at)))
}

fn counting(dtype: DType, shape: &[usize]) -> Array {
    Array::from_fn(dtype, shape, |at| Scalar::Int(at as i64 % 2039))
}

/// Calls an operator with `args` and an output like `expected`, and compares the bytes.
#[track_caller]
fn assert_gives(name: &str, args: &[Arg], expected: &Array) {
    let out = Arg::Tensor(Array::junk(expected.dtype, &expected.shape));
    let found = Invocation::new(operator(name), [args, &[out]].concat()).run().unwrap();
    assert!(found[0] == *expected, "{name} to {} {:?}", expected.dtype, expected.shape);
}

/// Where the element `at` of `shape` is, if each dimension has another stride.
fn restride(at: usize, shape: &[usize], stride: impl Fn(usize) -> usize) -> usize {
    let strides = Shape::new(shape).unwrap().strides();
    (0..shape.len()).map(|axis| at / strides[axis] % shape[axis] * stride(axis)).sum()
}

/// `shape` with a size of one wherever `kept` has no bit.
fn masked(shape: [usize; 3], kept: usize) -> [usize; 3] {
    std::array::from_fn(|axis| if kept >> axis & 1 == 1 { shape[axis] } else { 1 })
}

/// The element of `masked(shape, kept)` that broadcasts to the element `at` of `shape`.
fn project(at: usize, shape: [usize; 3], kept: usize) -> usize {
    let strides = Shape::new(&masked(shape, kept)).unwrap().strides();
    restride(at, &shape, |axis| (kept >> axis & 1) * strides[axis])
}

#[test]
fn every_pair_of_broadcasts_meets_the_right_elements() {
    const SHAPE: [usize; 3] = [3, 5, 67];
    for dtype in [DType::F32, DType::I32] {
        for (left, right) in (0..8).flat_map(|left| (0..8).map(move |right| (left, right))) {
            let shape = masked(SHAPE, left | right);
            let [a, b] =
                [left, right].map(|kept| Arg::Tensor(counting(dtype, &masked(SHAPE, kept))));
            let expected = |sign: i64| {
                Array::from_fn(dtype, &shape, |at| {
                    Scalar::Int(
                        project(at, shape, left) as i64 + sign * project(at, shape, right) as i64,
                    )
                })
            };
            let args = [a, b, Arg::int(1)];
            assert_gives("aten::add.out", &args, &expected(1));
            assert_gives("aten::sub.out", &args, &expected(-1));
        }
    }
}

#[test]
fn every_permutation_moves_elements_of_every_width() {
    const SHAPE: [usize; 3] = [18, 3, 37];
    let strides = Shape::new(&SHAPE).unwrap().strides();
    for dtype in [DType::U8, DType::F16, DType::F32, DType::I64] {
        for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
            let (input, shape) = (counting(dtype, &SHAPE), order.map(|axis| SHAPE[axis]));
            let elements = input.elements();
            let expected = Array::from_fn(dtype, &shape, |at| {
                elements[restride(at, &shape, |axis| strides[order[axis]])]
            });
            let args = [Arg::Tensor(input), Arg::ints(order.map(|axis| axis as i64))];
            assert_gives("aten::permute_copy.out", &args, &expected);
        }
    }
}

#[test]
fn a_sum_over_any_dimensions_takes_each_element_once() {
    const SHAPE: [usize; 3] = [19, 3, 290];
    for kept in 0..7 {
        let mut sums = vec![0; masked(SHAPE, kept).iter().product()];
        (0..SHAPE.iter().product())
            .for_each(|at| sums[project(at, SHAPE, kept)] += at as i64 % 2039);
        let dims = Arg::ints((0..3).filter(|axis| kept >> axis & 1 == 0));
        let args = [Arg::Tensor(counting(DType::I16, &SHAPE)), dims, Arg::int(1), Arg::None];
        let expected = Array::from_fn(DType::I64, &masked(SHAPE, kept), |at| Scalar::Int(sums[at]));
        assert_gives("aten::sum.IntList_out", &args, &expected);
    }
}

#[test]
fn a_long_mean_does_not_drift_along_rows_or_down_columns() {
    for dtype in [DType::F16, DType::BF16, DType::F32] {
        for (shape, dim) in [([4, 100_000], 1), ([100_000, 4], 0)] {
            let input = Array::from_fn(dtype, &shape, |_| Scalar::Float(0.1));
            let tenth = input.elements()[0].to_f64();
            let out = Arg::Tensor(Array::junk(dtype, &[4]));
            let args = vec![Arg::Tensor(input), Arg::ints([dim]), Arg::int(0), Arg::None, out];
            let means =
                Invocation::new(operator("aten::mean.out"), args).run().unwrap()[0].elements();
            assert!(
                means.iter().all(|mean| (mean.to_f64() / tenth - 1.0).abs() < 1e-5),
                "{dtype} {means:?}"
            );
        }
    }
}

#[test]
fn quantizing_rounds_ties_to_even_and_saturates() {
    let value = |at: usize| (at as f64 - 600.0) / 8.0;
    let args = [Arg::Tensor(floats(&[1200], value)), Arg::Number(Scalar::Float(0.25))];
    let args = [&args[..], &[3, -128, 127, DType::I8 as i64].map(Arg::int)].concat();
    let level =
        |at| Scalar::Float(((value(at) * 4.0).round_ties_even() + 3.0).clamp(-128.0, 127.0));
    for dtype in [DType::I8, DType::I32] {
        assert_gives(
            "quantized_decomposed::quantize_per_tensor.out",
            &args,
            &Array::from_fn(dtype, &[1200], level),
        );
    }
}

#[test]
fn a_quantized_sum_is_the_sum_of_what_its_terms_stand_for() {
    let bytes = |element: fn(i64) -> i64| {
        Array::from_fn(DType::U8, &[300], |at| Scalar::Int(element(at as i64 % 256)))
    };
    let affine = |scale, zero_point| {
        [Arg::Number(Scalar::Float(scale)), Arg::int(zero_point), Arg::int(0), Arg::int(255)]
    };
    let term = [Arg::Tensor(bytes(|x| x))];
    let args = [&term[..], &affine(0.5, 10), &term, &affine(1.0, 50), &affine(0.5, 7)].concat();
    assert_gives(
        "quantized_decomposed::add.out",
        &args,
        &bytes(|x| (x - 10 + 2 * (x - 50) + 7).clamp(0, 255)),
    );
}

#[test]
fn mixed_products_scale_their_integer_weights() {
    let (input, weight) = (
        Arg::Tensor(floats(&[1, 2], |k| [1.0, 10.0][k])),
        Arg::Tensor(counting(DType::I8, &[2, 2])),
    );
    let scales = |shape: &[usize]| Arg::Tensor(floats(shape, |at| at as f64 + 1.0));
    let args = [input.clone(), weight.clone(), scales(&[2]), Arg::None];
    assert_gives(
        "quantized_decomposed::mixed_mm.out",
        &args,
        &floats(&[1, 2], |at| [40.0, 61.0][at]),
    );
    let args = [input, weight, scales(&[2, 2]), Arg::None, Arg::None];
    assert_gives(
        "quantized_decomposed::mixed_linear.out",
        &args,
        &floats(&[1, 2], |at| [20.0, 126.0][at]),
    );
}
