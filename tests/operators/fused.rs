//! Calls of the `host` target's operators, whose arguments junk alone would never make agree.

use arenite_runtime::{DType, Operator, Role, Scalar, ops};

use crate::invocation::{Arg, Array, Invocation};
use crate::leads::noise;

const IMAGE: &[usize] = &[2, 4, 5, 9];

/// The shapes of an operator's first argument, its weight and its output.
fn shapes(name: &str) -> [&'static [usize]; 3] {
    match name {
        "activation" | "int8_add" => [IMAGE, &[], IMAGE],
        "rms_norm" => [IMAGE, &[9], IMAGE],
        "rotate" => [&[2, 3, 8], &[], &[2, 3, 8]],
        "narrow_linear" | "dynamic_linear" => [&[3, 40], &[1, 16, 16], &[3, 5]],
        "narrow_embedding" => [&[], &[1, 16, 16], &[2, 40]],
        "adaptive_avg_pool2d" | "int8_adaptive_avg_pool2d" => [IMAGE, &[], &[2, 3, 2, 9]],
        "avg_pool2d" | "max_pool2d" | "int8_avg_pool2d" => [IMAGE, &[], &[2, 2, 6, 9]],
        "attention" => [&[2, 4, 3, 5], &[], &[2, 3, 4, 5]],
        "chain" => [&[3, 8], &[], &[3, 4]],
        "conv2d" => [IMAGE, &[1, 3, 2, 9, 16], &[2, 2, 6, 5]],
        "depthwise_conv2d" => [IMAGE, &[3, 2, 9], &[2, 2, 6, 9]],
        "linear" => [IMAGE, &[1, 9, 16], &[2, 4, 5, 5]],
        "winograd_conv2d" => [IMAGE, &[4, 4, 1, 9, 16], &[2, 4, 5, 5]],
        "int8_conv2d" => [IMAGE, &[1, 3, 5, 16, 4], &[2, 2, 6, 5]],
        "int8_depthwise_conv2d" => [IMAGE, &[1, 6, 16], &[2, 2, 6, 9]],
        "int8_linear" => [&[3, 12], &[1, 1, 3, 16, 4], &[3, 5]],
        _ => panic!("give {name} its shapes here"),
    }
}

fn call(operator: &'static Operator) -> Invocation {
    let name = operator.name_and_overload().0.trim_start_matches("arenite::");
    let ([input, weight, out], is_int8) = (shapes(name), name.starts_with("int8"));
    let (dtype, scratch) = if is_int8 { (DType::I8, DType::U8) } else { (DType::F32, DType::F32) };
    let (tensor, outputs) = (|shape: &[usize]| noise(dtype, shape, 100.0), out[out.len() - 1]);
    let arg = |parameter| match parameter {
        "input" | "self" | "other" | "query" => tensor(input),
        "weight" if weight == [1, 16, 16] => noise(DType::I32, weight, 1e9),
        "weight" => tensor(weight),
        "scales" => tensor(&[1, 2, 16]),
        "zero_points" => noise(DType::I8, &[1, 2, 16], 9.0),
        "indices" => noise(DType::I64, &[2], 0.0),
        "cosines" | "sines" => tensor(&[3, 8]),
        "format" => Arg::Text("int8".into()),
        "group" => Arg::int(32),
        "width" => Arg::int(40),
        "bias" => tensor(&[outputs]),
        "residual" => tensor(out),
        "key" | "value" => tensor(&[2, 2, 6, 5]),
        "mask" => tensor(&[1, 4, 3, 6]),
        "others" => Arg::List(vec![tensor(&[3, 1]), tensor(&[4])]),
        "rescale" => noise(DType::F32, &[1, 2, 16], 0.002),
        "corrections" => noise(DType::I32, &[1, 16], 1000.0),
        "out" => Arg::Tensor(Array::junk(dtype, out)),
        "scratch" => Arg::Tensor(Array::junk(scratch, &[4096])),
        "function" => Arg::Text("silu".into()),
        "steps" => Arg::Text("sa *Ab +Bc".into()),
        "windows" => Arg::ints([4, 4, 0, -1, 0, -1]),
        "head_dims" => Arg::ints([1, 1, 1, 2]),
        "kernel_size" | "output_size" => Arg::ints([3, 2]),
        "stride" => Arg::ints([2, 1]),
        "padding" | "dilation" => Arg::ints([1, 1]),
        "ceil_mode" => Arg::Number(Scalar::Bool(false)),
        "outputs" => Arg::int(outputs as i64),
        "min" | "lowest" => Arg::int(-100),
        _ => Arg::int(3),
    };
    Invocation::new(operator, operator.parameters().map(|parameter| arg(parameter.name)).collect())
}

/// A call of each operator that succeeds.
pub(crate) fn good_calls() -> impl Iterator<Item = Invocation> {
    ops::fused::ALL.iter().chain(ops::int8::ALL).map(call)
}

#[test]
fn no_result_depends_on_what_the_output_or_the_scratch_held() {
    for call in good_calls() {
        let mut other = call.clone();
        for position in call.positions_of(&[Role::Out]) {
            if let Arg::Tensor(out) = &mut other.args[position] {
                out.bytes.fill(0xff);
            }
        }
        let name = call.operator.name();
        assert_eq!(call.run().expect(name)[0], other.run().expect(name)[0], "{name}");
    }
}
