//! Each test builds a graph as PT2E would, and checks that its integer programs give the portable
//! one's answers. Scales are powers of two, so the floats are exact and the bits must be equal.

use arenite_runtime::{Bytes, DType, Model, Tensor, ops};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::error::Result;
use crate::graph::{Builder, Constant, Dim, Graph, TensorType, ValueId};
use crate::passes::matching::call;
use crate::{Error, Options, Quantization, Target, compile, passes};

const QUANTIZE: &str = "quantized_decomposed::quantize_per_tensor";
const DEQUANTIZE: &str = "quantized_decomposed::dequantize_per_tensor";
/// PyTorch's number for `i8`.
const CHAR: i32 = 1;
const INPUT: (f64, i32) = (0.0625, 7);

fn noise(len: usize, seed: usize) -> Vec<i8> {
    (0..len).map(|i| (((i * i + 7 * seed * (i + 1)) as f64).sin() * 128.0) as i8).collect()
}

fn floats(dims: &[usize]) -> TensorType {
    TensorType::new(DType::F32, dims.iter().map(|&size| size as i64))
}

fn dequantize(b: &mut Builder, x: ValueId, (scale, zero_point): (f64, i32)) -> Result<ValueId> {
    let ty = b.ty(x)?.with_dtype(DType::F32);
    b.call(DEQUANTIZE, args![x, scale, zero_point, -128, 127, CHAR], ty)
}

/// Quantizes and dequantizes.
fn observe(b: &mut Builder, x: ValueId, (scale, zero_point): (f64, i32)) -> Result<ValueId> {
    let ty = b.ty(x)?.with_dtype(DType::I8);
    let levels = b.call(QUANTIZE, args![x, scale, zero_point, -128, 127, CHAR], ty)?;
    dequantize(b, levels, (scale, zero_point))
}

/// A weight with a scale for each output, and a bias.
fn parameters(b: &mut Builder, shape: &[usize], zero_point: i64) -> Result<[ValueId; 2]> {
    let (len, outputs) = (shape.iter().product(), shape[0]);
    let levels = b.constant(Constant::new(shape, &noise(len, outputs))?);
    let scales: Vec<_> = (0..outputs).map(|output| 1.0 / (256 << (output % 3)) as f32).collect();
    let scales = b.constant(Constant::new(&[outputs], &scales)?);
    let zero_points = b.constant(Constant::new(&[outputs], &vec![zero_point; outputs])?);
    let args = args![levels, scales, zero_points, 0, -128, 127, CHAR];
    let weight = b.call("quantized_decomposed::dequantize_per_channel", args, floats(shape))?;
    let bias: Vec<_> = noise(outputs, 3).into_iter().map(|x| f32::from(x) / 64.0).collect();
    Ok([weight, b.constant(Constant::new(&[outputs], &bias)?)])
}

/// A convolution that is padded by half its reach. The kernel's size is odd.
fn conv(b: &mut Builder, x: ValueId, sizes: [usize; 5]) -> Result<ValueId> {
    let ([outputs, kernel, stride, dilation, groups], mut ty) = (sizes, b.ty(x)?);
    let shape = [vec![outputs, ty.bounds()[1] / groups], vec![kernel; ty.rank() - 2]].concat();
    let [weight, bias] = parameters(b, &shape, 0)?;
    ty.dims[1] = (outputs as i64).into();
    for size in &mut ty.dims[2..] {
        *size = (size.clone() + (stride as i64 - 1)).floor_div(&(stride as i64).into());
    }
    let window = args![vec![stride], vec![kernel / 2 * dilation], vec![dilation]];
    b.call(
        "convolution",
        [args![x, weight, bias], window, args![false, vec![0], groups]].concat(),
        ty,
    )
}

fn linear(b: &mut Builder, x: ValueId, [weight, bias]: [ValueId; 2]) -> Result<ValueId> {
    let ty = TensorType::new(DType::F32, [b.ty(x)?.dim(0)?, b.ty(weight)?.dim(0)?]);
    let matrix = b.transpose(weight, 0, 1)?;
    b.call("addmm", args![bias, x, matrix], ty)
}

/// `build` is given a dequantized input, and its result is quantized as `output` says.
fn graph(
    input: TensorType,
    output: (f64, i32),
    build: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>,
) -> Graph {
    let mut b = Builder::new();
    let x = b.input("x", input);
    let y = observe(&mut b, x, INPUT).and_then(|x| build(&mut b, x)).unwrap();
    let y = observe(&mut b, y, output).unwrap();
    b.output("y", y);
    b.finish().unwrap()
}

fn answer<T: arenite_runtime::Element>(program: &[u8], shape: &[usize], input: &[T]) -> Vec<T> {
    let mut model = Model::load(Bytes::copy_of(program).unwrap(), "forward", ops::ALL).unwrap();
    model.set_input(0, Tensor::new(shape, input).unwrap()).unwrap();
    model.execute().unwrap();
    model.output_tensor(0).unwrap().data().unwrap().to_vec()
}

fn real(levels: &[i8], (scale, zero_point): (f64, i32)) -> Vec<f32> {
    levels.iter().map(|&level| (f64::from(i32::from(level) - zero_point) * scale) as f32).collect()
}

/// The calls for a microcontroller other than views, once both targets have answered right.
fn calls(graph: &Graph, shape: &[usize]) -> String {
    let input = real(&noise(shape.iter().product(), 1), INPUT);
    let options = |target| Options { target, ..Options::default() };
    let [want, host, mcu] = [Target::Portable, Target::Host, Target::Mcu].map(|target| {
        let compiled = compile([("forward", graph.clone())], &options(target)).unwrap();
        answer(&compiled.to_bytes(), shape, &input)
    });
    assert_eq!((&host, &mcu), (&want, &want));
    let nodes = passes::optimize(graph.clone(), &options(Target::Mcu)).unwrap().graph.nodes;
    let names = nodes.iter().filter_map(call).filter_map(|(name, _)| name.split("::").nth(1));
    let names: Vec<_> = names.filter(|name| !matches!(*name, "view_copy" | "sym_size")).collect();
    names.join(" ").replace("_per_tensor", "").replace("mcu_", "")
}

#[test]
fn a_residual_network_is_never_reordered_and_has_no_float_inside() {
    let shape = [2, 3, 8, 8];
    let graph = graph(floats(&shape), (0.125, -5), |b, x| {
        let stem = conv(b, x, [20, 3, 1, 1, 1])?;
        let stem = b.unary("relu", stem)?;
        let stem = observe(b, stem, (0.125, -100))?;
        let y = conv(b, stem, [20, 3, 1, 1, 20])?;
        let y = b.pointwise("hardtanh", args![y, -1.3, 6])?;
        let y = observe(b, y, (0.0625, 3))?;
        let y = b.add(y, stem)?;
        let y = observe(b, y, (0.25, -31))?;
        let results = vec![b.ty(y)?, b.ty(y)?.with_dtype(DType::I64)];
        let y =
            b.call_many("max_pool2d_with_indices", args![y, vec![3], vec![1], vec![1]], results)?
                [0];
        let y = observe(b, y, (0.25, -31))?;
        let y = b.call("avg_pool2d", args![y, vec![2]], floats(&[2, 20, 4, 4]))?;
        let y = observe(b, y, (0.125, -77))?;
        let y = b.call("mean.out", args![y, vec![-1, -2], true], floats(&[2, 20, 1, 1]))?;
        let y = observe(b, y, (0.125, -77))?;
        let y = b.view(y, [2, 20])?;
        let y = observe(b, y, (0.125, -77))?;
        let parameters = parameters(b, &[5, 20], 0)?;
        linear(b, y, parameters)
    });
    assert_eq!(
        calls(&graph, &shape),
        "quantize int8_conv2d int8_depthwise_conv2d int8_add int8_max_pool2d int8_avg_pool2d \
         int8_mean int8_linear dequantize"
    );
}

#[test]
fn channels_that_are_constant_or_unread_are_dropped_and_change_no_bit() {
    let shape = [1, 3, 6, 6];
    let graph = graph(floats(&shape), (0.125, -5), |b, x| {
        let mut dense = |x, [outputs, inputs]: [usize; 2], is_zero: fn(usize, usize) -> bool| {
            let mut levels = noise(outputs * inputs, 2);
            (0..levels.len())
                .filter(|at| is_zero(at / inputs, at % inputs))
                .for_each(|at| levels[at] = 0);
            let levels = b.constant(Constant::new(&[outputs, inputs, 1, 1], &levels)?);
            let weight = dequantize(b, levels, (1.0 / 256.0, 0))?;
            let args =
                args![x, weight, crate::Arg::None, vec![1], vec![0], vec![1], false, vec![0], 1];
            let y = b.call("convolution", args, floats(&[1, outputs, 6, 6]))?;
            observe(b, y, (0.125, -5))
        };
        let stem = dense(x, [4, 3], |_, _| false)?;
        let wide = dense(stem, [16, 4], |output, _| output % 4 == 1)?;
        dense(wide, [5, 16], |_, input| input % 4 == 2)
    });
    calls(&graph, &shape);
    let options = Options { target: Target::Mcu, ..Options::default() };
    let pruned = passes::optimize(graph, &options).unwrap().graph;
    let results = pruned.nodes.iter().filter_map(|node| pruned.values[node.outputs[0]].ty.tensor());
    let widths = Vec::from_iter(results.filter_map(|ty| ty.bounds().pop()));
    assert!(widths.contains(&8) && !widths.contains(&16), "{widths:?}");
}

#[test]
fn a_weight_may_have_one_scale_and_the_rows_may_be_dynamic() {
    let input = TensorType::new(DType::F32, [Dim::dynamic("rows", 1..=9), 7.into()]);
    let graph = graph(input, (0.125, 0), |b, x| {
        let [_, bias] = parameters(b, &[33, 7], 0)?;
        let levels = b.constant(Constant::new(&[33, 7], &noise(33 * 7, 2))?);
        let weight = dequantize(b, levels, (1.0 / 256.0, 0))?;
        linear(b, x, [weight, bias])
    });
    for rows in [1, 9] {
        assert_eq!(calls(&graph, &[rows, 7]), "quantize int8_linear dequantize");
    }
}

#[test]
fn what_has_no_tuned_kernel_has_a_general_one() {
    let off_center = graph(floats(&[2, 7]), (0.125, 0), |b, x| {
        let parameters = parameters(b, &[3, 7], 1)?;
        linear(b, x, parameters)
    });
    assert_eq!(calls(&off_center, &[2, 7]), "quantize quantized_int8_conv2d dequantize");
    let grouped = graph(floats(&[1, 4, 5]), (0.125, 0), |b, x| conv(b, x, [4, 3, 1, 1, 2]));
    assert_eq!(
        calls(&grouped, &[1, 4, 5]),
        "quantize permute_copy quantized_int8_conv2d permute_copy dequantize"
    );
    let product = graph(floats(&[6, 6]), (0.5, 3), |b, x| b.call("mm", args![x, x], b.ty(x)?));
    assert_eq!(calls(&product, &[6, 6]), "quantize quantized_matmul dequantize");
    let broadcast = graph(floats(&[6, 1]), (0.25, 3), |b, x| {
        let row = b.view(x, [1, 6])?;
        b.mul(x, row)
    });
    assert_eq!(calls(&broadcast, &[6, 1]), "quantize quantized_binary dequantize");
}

#[test]
fn any_function_of_one_tensor_is_one_table() {
    let graph = graph(floats(&[300]), (0.03125, -20), |b, x| {
        let (size, kept) = (b.unary("abs", x)?, b.pointwise("hardtanh", args![x, -1, 0.5])?);
        b.mul(size, kept)
    });
    assert_eq!(calls(&graph, &[300]), "quantize quantized_lookup dequantize");
}

#[test]
fn a_layer_that_stays_in_floats_is_reported_or_refused() {
    let graph = graph(floats(&[9]), (0.25, 0), |b, x| b.call("cumsum", args![x, 0], b.ty(x)?));
    assert_eq!(calls(&graph, &[9]), "quantize dequantize cumsum quantize dequantize");
    let mut options = Options { target: Target::Mcu, ..Options::default() };
    let compiled = compile([("forward", graph.clone())], &options).unwrap();
    assert!(compiled.warnings()[0].to_string().contains("72 bytes"), "{:?}", compiled.warnings());
    options.require_integer = true;
    assert!(
        compile([("forward", graph)], &options)
            .err()
            .unwrap()
            .to_string()
            .contains("no integer kernel")
    );
}

#[test]
fn quantized_inputs_and_outputs_give_the_same_answers_through_their_noted_scales() {
    let (shape, output) = ([1, 3, 5, 4], (0.125, -9));
    let graph = graph(floats(&shape), output, |b, x| conv(b, x, [6, 3, 2, 1, 1]));
    let levels = noise(60, 1);
    let plain = compile([("forward", graph.clone())], &Options::default()).unwrap();
    let want = answer(&plain.to_bytes(), &shape, &real(&levels, INPUT));

    let options = Options { target: Target::Mcu, quantized_io: true, ..Options::default() };
    let compiled = compile([("forward", graph)], &options).unwrap();
    let (_, ends) = compiled.quantized_io().next().unwrap();
    assert_eq!(
        ends.inputs[&0],
        Quantization { scale: INPUT.0, zero_point: 7, dtype: DType::I8, divides: false }
    );
    assert_eq!(
        ends.outputs[&0],
        Quantization { scale: output.0, zero_point: -9, dtype: DType::I8, divides: false }
    );
    assert_eq!(real(&answer(&compiled.to_bytes(), &shape, &levels), output), want);
}

#[test]
fn an_input_that_is_also_read_as_floats_is_no_quantized_end() {
    let mut b = Builder::new();
    let x = b.input("x", floats(&[4]));
    let y = observe(&mut b, x, INPUT).and_then(|rounded| b.add(x, rounded)).unwrap();
    b.output("y", y);
    let options = Options { quantized_io: true, ..Options::default() };
    let outcome = compile([("forward", b.finish().unwrap())], &options);
    assert!(matches!(outcome, Err(Error::NoQuantizedIo)));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_dense_or_depthwise_convolution_is_exact(
        (batch, inputs, outputs) in (1..3_usize, 1..20_usize, 1..70_usize),
        image in prop::collection::vec(1..8_usize, 1..3),
        (reach, stride, dilation) in (0..3_usize, 1..4_usize, 1..3_usize),
        (depthwise, zero_point) in any::<(bool, i8)>(),
    ) {
        let (inputs, groups) = if depthwise { (outputs, outputs) } else { (inputs, 1) };
        let shape = [vec![batch, inputs], image].concat();
        let graph = graph(floats(&shape), (0.25, zero_point.into()), |b, x| {
            conv(b, x, [outputs, 2 * reach + 1, stride, dilation, groups])
        });
        let calls = calls(&graph, &shape);
        prop_assert!(calls.contains("conv2d") || reach == 0 && calls.contains("int8_linear"));
    }
}
