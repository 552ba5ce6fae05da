//! Holds each kernel to the lead that its operator declares.

use arenite_runtime::{Arguments, DType, KernelError, Operator, Scalar, Shape, ops};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::invocation::{Arg, Array, Invocation};

impl Arguments for Invocation {
    fn shape(&self, position: usize) -> Option<Shape> {
        let Arg::Tensor(array) = &self.args[position] else { return None };
        Shape::new(&array.shape).ok()
    }

    fn flag(&self, position: usize) -> Option<bool> {
        let Arg::Number(number) = self.args[position] else { return None };
        Some(number.to_bool())
    }

    fn item(&self, position: usize, nth: usize) -> Option<(i64, usize)> {
        let Arg::List(items) = &self.args[position] else { return None };
        let Arg::Number(item) = items.get(nth)? else { return None };
        Some((item.to_i64(), items.len()))
    }
}

/// Enough to make a call of any of the operators.
#[derive(Clone, Debug)]
struct Sizes {
    batch: usize,
    inputs: usize,
    outputs: usize,
    /// For each axis: the input's length, and the kernel's size, stride, padding and dilation.
    axes: [[usize; 5]; 2],
    planar: bool,
    staged: bool,
}

fn sizes() -> impl Strategy<Value = Sizes> {
    let axis = || [1..9_usize, 1..4, 1..4, 0..4, 1..3];
    let channels = || prop_oneof![1..10_usize, Just(8), 31..38_usize];
    let fits = |[input, kernel, _, padding, dilation]: [usize; 5]| {
        input + 2 * padding > (kernel - 1) * dilation
    };
    (1..3_usize, channels(), channels(), [axis(), axis()], any::<(bool, bool)>())
        .prop_map(|(batch, inputs, outputs, axes, (planar, staged))| Sizes {
            batch,
            inputs,
            outputs,
            axes,
            planar,
            staged,
        })
        .prop_filter("no window fits", move |sizes| sizes.axes.into_iter().all(fits))
}

pub(crate) fn noise(dtype: DType, shape: &[usize], scale: f64) -> Arg {
    let element = |at: usize| Scalar::Float(((at * at + at) as f64).sin() * scale);
    Arg::Tensor(Array::from_fn(dtype, shape, element))
}

fn call(operator: &'static Operator, sizes: &Sizes) -> Invocation {
    let has = |name| operator.parameters().any(|parameter| parameter.name == name);
    let is = |kind| operator.name().contains(kind);
    let is_integer = is("int8") || is("fixed");
    let Sizes { batch, inputs, axes: [down, across], .. } = *sizes;
    let (is_dense, planar) = (is("linear") || has("planar"), has("planar") && sizes.planar);
    let outputs = if is_dense { sizes.outputs } else { inputs };
    let length = |[input, kernel, stride, padding, dilation]: [usize; 5]| {
        let dilation = if has("dilation") { dilation } else { 1 };
        (input + 2 * padding - (kernel - 1) * dilation - 1) / stride + 1
    };
    let (input, out, taps) = match (has("kernel_size"), batch * down[0]) {
        (false, rows) => (vec![rows, inputs], vec![rows, outputs], 1),
        _ => (
            if planar {
                vec![batch, inputs, down[0], across[0]]
            } else {
                vec![batch, down[0], across[0], inputs]
            },
            vec![batch, length(down), length(across), outputs],
            down[1] * across[1],
        ),
    };
    let dtype = |is_whole| if is_whole { DType::I8 } else { DType::F32 };
    let (groups, quads) = (outputs.div_ceil(4), (taps * inputs).div_ceil(4));
    let weights = match (is_integer, is_dense) {
        (true, true) => 16 * groups * quads,
        (true, false) => 4 * groups * taps,
        (false, true) => outputs * taps * inputs,
        (false, false) => outputs * taps,
    };
    let scratch = ops::mcu::scratch_len(taps * inputs, !planar && inputs.is_multiple_of(4));
    let list = |nth: usize| Arg::ints([down[nth] as i64, across[nth] as i64]);
    let arg = |name| match name {
        "input" => noise(dtype(is_integer || is("_dequantize")), &input, 127.0),
        "out" => Arg::Tensor(Array::junk(dtype(is_integer || is("_quantize")), &out)),
        "scratch" => Arg::Tensor(Array::junk(DType::I32, &[scratch * usize::from(sizes.staged)])),
        "weight" if is_integer && is_dense => {
            let Arg::Tensor(mut weight) = noise(DType::I8, &[weights], 127.0) else {
                unreachable!()
            };
            // Each output's last quad is filled up with zeros.
            let is_filler = |at: &usize| at / 8 % quads * 4 + at % 4 >= taps * inputs;
            (0..weights).filter(is_filler).for_each(|at| weight.bytes[at] = 0);
            Arg::Tensor(weight)
        }
        "weight" => noise(dtype(is_integer), &[weights], 127.0),
        "bias" => noise(DType::F32, &[outputs], 1.0),
        "rescale" if is("fixed") => {
            let row = [
                7,
                -7,
                90,
                0,
                1 << 30,
                3 << 29,
                5 << 28,
                1 << 30,
                i64::from(i32::from_le_bytes([0xF7; 4])),
            ];
            Arg::Tensor(Array::from_fn(DType::I32, &[groups, 9], |at| Scalar::Int(row[at % 9])))
        }
        "rescale" if is("corrected") => {
            let row = [-300, 0.001_f32.to_bits().into(), 0.5_f32.to_bits().into()];
            Arg::Tensor(Array::from_fn(DType::I32, &[groups, 12], |at| {
                Scalar::Int(row[at / 4 % 3])
            }))
        }
        "fractions" => Arg::Number(Scalar::Bool(false)),
        "rescale" => noise(DType::F32, &[groups, 2, 4], 0.002),
        "kernel_size" => list(1),
        "stride" => list(2),
        "padding" => list(3),
        "dilation" => list(4),
        "planar" => Arg::Number(Scalar::Bool(planar)),
        "ceil_mode" | "count_include_pad" => Arg::Number(Scalar::Bool(name != "ceil_mode")),
        "ratio" | "input_scale" | "inverse_scale" => Arg::Number(Scalar::Float(0.7)),
        "min" => Arg::int(if has("bias") { i64::MIN } else { -128 }),
        "max" => Arg::int(if has("bias") { i64::MAX } else { 127 }),
        _ => Arg::int(3),
    };
    Invocation::new(operator, operator.parameters().map(|parameter| arg(parameter.name)).collect())
}

/// Calls of each operator that succeed.
pub(crate) fn good_calls() -> impl Iterator<Item = Invocation> {
    let sizes =
        [(4, false, true), (3, true, true), (4, false, false)].map(|(inputs, planar, staged)| {
            Sizes {
                batch: 2,
                inputs,
                outputs: 5,
                axes: [[4, 3, 2, 1, 1], [5, 2, 1, 2, 2]],
                planar,
                staged,
            }
        });
    streaming().flat_map(move |operator| sizes.each_ref().map(|sizes| call(operator, sizes)))
}

fn streaming() -> impl Iterator<Item = &'static Operator> {
    let is_whole = |name: &str| name.ends_with("_mean.out") || name.ends_with("_sums.out");
    ops::mcu::ALL.iter().filter(move |operator| !is_whole(operator.name()))
}

fn output(call: &Invocation, lead: Option<usize>) -> Result<Array, Option<KernelError>> {
    Invocation { lead, ..call.clone() }.run().map(|mut outputs| outputs.swap_remove(0))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn an_output_gets_the_same_bits_from_its_lead_on_and_is_refused_any_closer(sizes in sizes()) {
        for operator in streaming() {
            let call = call(operator, &sizes);
            let (apart, lead) = (output(&call, None).unwrap(), operator.lead(&call).unwrap());
            let step = if operator.name().contains("quantize") { 1 } else { apart.dtype.size() };
            for lead in [lead, lead + step] {
                prop_assert_eq!(&output(&call, Some(lead)).unwrap(), &apart, "{}", operator.name());
            }
            prop_assert_eq!(output(&call, Some(lead - step)), Err(None));
        }
    }

    #[test]
    fn scratch_changes_no_bit(sizes in sizes()) {
        for operator in [&ops::mcu::INT8_CONV2D, &ops::mcu::INT8_LINEAR] {
            let [with, without] = [true, false].map(|staged| call(operator, &Sizes { staged, ..sizes.clone() }));
            prop_assert_eq!(output(&with, None).unwrap(), output(&without, None).unwrap());
        }
    }
}

#[test]
fn a_lead_is_as_short_as_the_window_allows() {
    let lead = |operator, outputs, axis| {
        let sizes =
            Sizes { batch: 1, inputs: 8, outputs, axes: [axis; 2], planar: false, staged: true };
        call(operator, &sizes).operator.lead(&call(operator, &sizes))
    };
    let (dense, depthwise) = (&ops::mcu::INT8_CONV2D, &ops::mcu::INT8_DEPTHWISE_CONV2D);
    assert_eq!(lead(dense, 8, [10, 1, 1, 0, 1]), Some(8), "one pixel");
    assert_eq!(lead(dense, 16, [10, 1, 1, 0, 1]), Some(800 + 8), "and what the image grows by");
    assert_eq!(lead(depthwise, 8, [10, 3, 1, 1, 1]), Some(12 * 8), "a row and two pixels");
}
