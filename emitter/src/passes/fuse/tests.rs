//! Each test builds a graph, checks that its programs for a host and for a microcontroller give the
//! portable one's answers, and says which calls are left.

use arenite_runtime::{Bytes, DType, Model, Tensor, ops};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::error::Result;
use crate::graph::{Arg, Builder, Constant, Dim, Graph, TensorType, ValueId};
use crate::{Options, Target, compile, passes};

fn noise(len: usize, seed: usize) -> Vec<f32> {
    (0..len).map(|i| ((i * i + 7 * seed * (i + 1)) as f64).sin() as f32).collect()
}

fn floats(dims: &[usize]) -> TensorType {
    TensorType::new(DType::F32, dims.iter().map(|&size| size as i64))
}

/// Scaled so that a layer keeps its values of order one.
fn weight(b: &mut Builder, shape: &[usize]) -> ValueId {
    let len: usize = shape.iter().product();
    let scale = ((len / shape[0]) as f32).sqrt().recip();
    let values: Vec<_> =
        noise(len, b.fresh(floats(&[])).index()).iter().map(|x| x * scale).collect();
    b.constant(Constant::new(shape, &values).unwrap())
}

/// A convolution that is padded by half its kernel.
fn conv(
    b: &mut Builder,
    x: ValueId,
    [outputs, kernel, stride, groups]: [usize; 4],
) -> Result<ValueId> {
    let mut ty = b.ty(x)?;
    let shape = [vec![outputs, ty.bounds()[1] / groups], vec![kernel; ty.rank() - 2]].concat();
    ty.dims[1] = (outputs as i64).into();
    for size in &mut ty.dims[2..] {
        *size = (size.clone() + Dim::from(stride as i64 - 1)).floor_div(&(stride as i64).into());
    }
    let (kernels, bias) = (weight(b, &shape), weight(b, &[outputs]));
    let args =
        args![x, kernels, bias, vec![stride], vec![kernel / 2], vec![1], false, vec![0], groups];
    b.call("convolution", args, ty)
}

fn linear(b: &mut Builder, x: ValueId, outputs: usize) -> Result<ValueId> {
    let [rows, _] = b.ty(x)?.exactly()?;
    let matrix = weight(b, &[outputs, b.ty(x)?.bounds()[1]]);
    let (matrix, bias) = (b.transpose(matrix, 0, 1)?, weight(b, &[outputs]));
    b.call(
        "addmm",
        args![bias, x, matrix],
        TensorType::new(DType::F32, [rows, (outputs as i64).into()]),
    )
}

fn batch_norm(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let channels = b.ty(x)?.bounds()[1];
    let variance = b.constant(Constant::new(&[channels], &vec![2.0_f32; channels])?);
    let args =
        args![x, weight(b, &[channels]), Arg::None, weight(b, &[channels]), variance, 0.1, 1e-5];
    let results = vec![b.ty(x)?, floats(&[0]), floats(&[0])];
    Ok(b.call_many("_native_batch_norm_legit_no_training", args, results)?[0])
}

fn answers(graph: &Graph, options: &Options, shapes: &[Vec<usize>]) -> Vec<f32> {
    let program = compile([("forward", graph.clone())], options).unwrap().to_bytes();
    let mut model = Model::load(Bytes::copy_of(&program).unwrap(), "forward", ops::ALL).unwrap();
    for (input, shape) in shapes.iter().enumerate() {
        let values = noise(shape.iter().product(), 100 + input);
        model.set_input(input, Tensor::new(shape, &values).unwrap()).unwrap();
    }
    model.execute().unwrap();
    let output = |index| model.output_tensor(index).unwrap().data::<f32>().unwrap().to_vec();
    (0..graph.outputs.len()).flat_map(output).collect()
}

fn host_calls(
    inputs: &[TensorType],
    build: impl FnOnce(&mut Builder, &[ValueId]) -> Result<Vec<ValueId>>,
) -> String {
    calls(Target::Host, inputs, build)
}

/// A target's calls other than views, with `+` before arenite's own. A dynamic size is tried at its
/// least.
fn calls(
    target: Target,
    inputs: &[TensorType],
    build: impl FnOnce(&mut Builder, &[ValueId]) -> Result<Vec<ValueId>>,
) -> String {
    let mut b = Builder::new();
    let values: Vec<_> = inputs.iter().map(|ty| b.input("x", ty.clone())).collect();
    build(&mut b, &values).unwrap().into_iter().for_each(|value| b.output("y", value));
    let (graph, options) = (b.finish().unwrap(), |target| Options { target, ..Options::default() });
    let least = |ty: &TensorType| ty.dims.iter().map(|dim| *dim.range().start() as usize).collect();
    let shapes: Vec<_> = inputs.iter().map(least).collect();
    let want = answers(&graph, &Options::default(), &shapes);
    // Without reuse, a microcontroller gets the fused operators even if they take more memory.
    let mut fused = options(Target::Mcu);
    fused.planning.reuse = false;
    for options in [options(Target::Host), options(Target::Mcu), fused] {
        let got = answers(&graph, &options, &shapes);
        assert_eq!(got.len(), want.len());
        for (got, want) in got.into_iter().zip(&want) {
            let agree =
                (got - want).abs() <= 2e-5 * (1.0 + want.abs()) || got.is_nan() && want.is_nan();
            assert!(agree, "{got} is not {want}");
        }
    }
    let nodes = passes::optimize(graph, &options(target)).unwrap().graph.nodes;
    let names = nodes.iter().filter_map(super::matching::call).map(|(name, _)| name);
    let names = names.filter(|name| {
        !matches!(*name, "aten::view_copy" | "aten::sym_size") && !name.contains("prim")
    });
    names
        .collect::<Vec<_>>()
        .join(" ")
        .replace("aten::", "")
        .replace("arenite::", "+")
        .replace("_copy", "")
}

#[test]
fn a_residual_network_is_reordered_once_and_keeps_only_its_layers() {
    let calls = host_calls(&[floats(&[2, 3, 22, 18])], |b, x| {
        let stem = conv(b, x[0], [16, 5, 1, 1])?;
        let stem = b.unary("relu", stem)?;
        let pooled = floats(&[2, 16, 11, 9]);
        let results = vec![pooled.clone(), pooled.with_dtype(DType::I64)];
        let skip = b.call_many("max_pool2d_with_indices", args![stem, vec![2]], results)?[0];
        let y = conv(b, skip, [16, 3, 1, 16])?;
        let y = b.pointwise("hardtanh", args![y, 0, 1])?;
        let y = conv(b, y, [16, 3, 1, 1])?;
        let y = b.add(skip, y)?;
        let y = b.unary("relu", y)?;
        let y = b.call("mean.out", args![y, vec![-1, -2], false], floats(&[2, 16]))?;
        Ok(vec![linear(b, y, 5)?])
    });
    let want = "permute +conv2d +max_pool2d +depthwise_conv2d +conv2d +avg_pool2d +linear";
    assert_eq!(calls, want);
}

#[test]
fn a_microcontroller_reads_its_image_as_it_comes_and_folds_only_clamps() {
    let calls = calls(Target::Mcu, &[floats(&[1, 3, 9, 11])], |b, x| {
        let y = conv(b, x[0], [5, 3, 2, 1])?;
        let y = b.unary("relu", y)?;
        let y = conv(b, y, [5, 3, 1, 5])?;
        let y = b.unary("tanh", y)?;
        let args = args![y, vec![3], vec![2], vec![1], true, true];
        let y = b.call("avg_pool2d", args, floats(&[1, 5, 3, 4]))?;
        let args = args![y, vec![2], vec![1], vec![1], false, false];
        let y = b.call("avg_pool2d", args, floats(&[1, 5, 4, 5]))?;
        let y = b.call("_adaptive_avg_pool2d", args![y, vec![2, 1]], floats(&[1, 5, 2, 1]))?;
        let y = b.call("mean.out", args![y, vec![2, 3], false], floats(&[1, 5]))?;
        let y = linear(b, y, 1)?;
        Ok(vec![b.unary("relu", y)?])
    });
    let pools = "+avg_pool2d ".repeat(4);
    assert_eq!(calls.replace("mcu_", ""), format!("+conv2d +depthwise_conv2d tanh {pools}+linear"));
    assert_eq!(calls.matches("+mcu_").count(), 7);
}

#[test]
fn slices_joins_norms_and_broadcasts_keep_the_channels_last() {
    let calls = host_calls(&[floats(&[1, 4, 6, 5]), floats(&[5])], |b, x| {
        let y = conv(b, x[0], [12, 1, 1, 1])?;
        let part = b.slice(y, 1, 2, 9)?;
        let part = b.mul(part, x[1])?;
        let joined = b.cat(&[y, part, x[0]], -3)?;
        let y = batch_norm(b, joined)?;
        let y = b.unary("relu", y)?;
        Ok(vec![b.call(
            "avg_pool2d",
            args![y, vec![2], vec![2], vec![0], true],
            floats(&[1, 23, 3, 3]),
        )?])
    });
    assert_eq!(calls, "permute +conv2d slice mul cat +depthwise_conv2d +avg_pool2d permute");
}

#[test]
fn a_shared_weight_may_have_another_norm_folded_into_each_of_its_layers() {
    let calls = host_calls(&[floats(&[3, 4])], |b, x| {
        let matrix = weight(b, &[4, 8]);
        let layer = |b: &mut Builder| b.call("mm", args![x[0], matrix], floats(&[3, 8]));
        let layers = [layer(b)?, layer(b)?, layer(b)?];
        Ok(vec![layers[0], batch_norm(b, layers[1])?, batch_norm(b, layers[2])?])
    });
    assert_eq!(calls, "+linear +linear +linear");
}

#[test]
fn convolutions_in_one_dimension_may_have_a_dynamic_length() {
    let input = TensorType::new(DType::F32, [1.into(), 16.into(), Dim::dynamic("n", 7..=30)]);
    let calls = host_calls(&[input], |b, x| {
        let y = conv(b, x[0], [9, 3, 2, 1])?;
        let y = b.unary("gelu", y)?;
        Ok(vec![conv(b, y, [9, 5, 1, 9])?])
    });
    assert_eq!(calls, "permute +conv2d +depthwise_conv2d permute");
}

#[test]
fn a_transposed_convolution_whose_blocks_tile_is_a_linear_layer() {
    let calls = host_calls(&[floats(&[2, 5, 3, 4])], |b, x| {
        let (kernels, bias) = (weight(b, &[5, 6, 2, 3]), weight(b, &[6]));
        let args = args![x[0], kernels, bias, vec![2, 3], vec![0], vec![1], true, vec![0], 1];
        Ok(vec![b.call("convolution", args, floats(&[2, 6, 6, 12]))?])
    });
    assert_eq!(calls, "permute +linear permute permute");
}

#[test]
fn grouped_convolutions_and_pools_whose_indices_are_read_stay_as_they_are() {
    let calls = host_calls(&[floats(&[1, 4, 4, 4])], |b, x| {
        let y = conv(b, x[0], [6, 3, 1, 2])?;
        let y = conv(b, y, [8, 1, 1, 1])?;
        let results = vec![floats(&[1, 8, 2, 2]), floats(&[1, 8, 2, 2]).with_dtype(DType::I64)];
        let indices = b.call_many("max_pool2d_with_indices", args![y, vec![2]], results)?[1];
        Ok(vec![b.cast(indices, DType::F32)?])
    });
    assert_eq!(calls, "convolution permute +conv2d permute max_pool2d_with_indices _to");
}

#[test]
fn an_epilogue_is_fused_only_in_its_own_order_and_only_if_nothing_else_reads_the_layer() {
    let calls = |build: fn(&mut Builder, ValueId, ValueId) -> Result<Vec<ValueId>>| {
        host_calls(&[floats(&[3, 20])], |b, x| linear(b, x[0], 20).and_then(|y| build(b, x[0], y)))
    };
    let in_order = calls(|b, x, y| {
        let y = b.add(y, x)?;
        let y = b.unary("relu", y)?;
        Ok(vec![b.unary("tanh", y)?])
    });
    assert_eq!(in_order, "+linear");
    assert_eq!(
        calls(|b, x, y| b.unary("relu", y).and_then(|y| Ok(vec![b.add(y, x)?]))),
        "+linear add"
    );
    assert_eq!(
        calls(|b, _, y| b.unary("tanh", y).and_then(|y| Ok(vec![b.unary("relu", y)?]))),
        "+linear relu"
    );
    assert_eq!(calls(|b, _, y| Ok(vec![b.unary("relu", y)?, y])), "+linear relu");
    assert_eq!(calls(|b, _, y| Ok(vec![b.add(y, y)?])), "+linear add");
    assert_eq!(calls(|b, x, y| Ok(vec![b.pointwise("add", args![y, x, 2])?])), "+linear add");
}

#[test]
fn spelled_out_activations_become_one_call_unless_a_constant_is_off() {
    let hardswish = |top: f64| {
        host_calls(&[floats(&[37])], |b, x| {
            let y = b.add(x[0], 3)?;
            let y = b.pointwise("clamp", args![y, 0, top])?;
            let y = b.mul(x[0], y)?;
            Ok(vec![b.pointwise("div", args![y, 6])?])
        })
    };
    assert_eq!((&*hardswish(6.0), &*hardswish(3.5)), ("+activation", "add clamp mul div"));
    let gelu = |coefficient: f64| {
        host_calls(&[floats(&[37])], |b, x| {
            let (half, cube) = (b.mul(x[0], 0.5)?, b.pointwise("pow", args![x[0], 3.0])?);
            let y = b.mul(cube, coefficient)?;
            let y = b.add(x[0], y)?;
            let y = b.mul(y, 0.7978845608028654)?;
            let y = b.unary("tanh", y)?;
            let y = b.add(y, 1.0)?;
            Ok(vec![b.mul(half, y)?])
        })
    };
    assert_eq!((&*gelu(0.044715), gelu(0.05).contains('+')), ("+activation", false));
    let silu = |gated: usize| {
        host_calls(&[floats(&[37]), floats(&[37])], |b, x| {
            b.unary("sigmoid", x[0]).and_then(|gate| Ok(vec![b.mul(gate, x[gated])?]))
        })
    };
    assert_eq!((&*silu(0), &*silu(1)), ("+activation", "sigmoid mul"));
}

/// Attention of 2 × 3 heads over `[batch, length, heads, 4]`, with a softmax along `dim`.
fn attention(length: Dim, dim: i64, hide_all: bool) -> String {
    let ty = |dims: &[&Dim]| TensorType::new(DType::F32, dims.iter().map(|&dim| dim.clone()));
    let [one, batch, heads, width, flat] = [1, 2, 3, 4, 6].map(Dim::from);
    let input = ty(&[&batch, &length, &heads, &width]);
    let inputs = [input.clone(), input.clone(), input, ty(&[&batch, &one, &one, &length])];
    host_calls(&inputs, |b, x| {
        let (query, key) = (b.permute(x[0], &[0, 2, 1, 3])?, b.permute(x[1], &[0, 2, 3, 1])?);
        let (query, value) = (b.mul(query, 0.7)?, b.permute(x[2], &[0, 2, 1, 3])?);
        let (rows, square) = (ty(&[&flat, &length, &width]), ty(&[&flat, &length, &length]));
        let (query, value) = (b.view(query, rows.dims.clone())?, b.view(value, rows.dims.clone())?);
        let key = b.view(key, ty(&[&flat, &width, &length]).dims)?;
        let scores = b.call("bmm", args![query, key], square.clone())?;
        let scores = b.view(scores, ty(&[&batch, &heads, &length, &length]).dims)?;
        let scores = b.pointwise("div", args![scores, 2.0])?;
        let mask = if hide_all { b.add(x[3], f64::NEG_INFINITY)? } else { x[3] };
        let scores = b.add(scores, mask)?;
        let weights = b.call("_softmax", args![scores, dim, false], b.ty(scores)?)?;
        let weights = b.view(weights, square.dims)?;
        let y = b.call("bmm", args![weights, value], rows)?;
        let y = b.view(y, ty(&[&batch, &heads, &length, &width]).dims)?;
        Ok(vec![b.permute(y, &[0, 2, 1, 3])?])
    })
}

#[test]
fn attention_is_one_call_that_reads_its_heads_where_they_lie() {
    assert_eq!(attention(29.into(), -1, false), "+attention");
    assert_eq!(attention(Dim::dynamic("n", 5..=40), 3, false), "+attention");
    assert_eq!(attention(Dim::dynamic("n", 0..=40), 3, false), "+attention");
    assert_eq!(attention(5.into(), -1, true), "add +attention");
}

#[test]
fn a_softmax_along_the_queries_is_not_attention() {
    assert!(!attention(5.into(), 2, false).contains('+'));
}

/// One step of a random network whose values all have one shape.
fn step(b: &mut Builder, kind: u8, [x, y]: [ValueId; 2]) -> Result<ValueId> {
    let ty = b.ty(x)?;
    let [_, channels, _, width] = ty.bounds()[..] else { unreachable!() };
    match kind {
        0 => conv(b, x, [channels, 1, 1, 1]),
        1 => conv(b, x, [channels, 3, 1, 1]),
        2 => conv(b, x, [channels, 3, 1, channels]),
        3 => {
            let rows = b.view(x, [(ty.bytes() / 4 / width) as i64, width as i64])?;
            let rows = linear(b, rows, width)?;
            b.view(rows, ty.dims)
        }
        4 => b.unary("relu", x),
        5 => b.unary("tanh", x),
        6 => {
            let both = b.cat(&[x, y], 1)?;
            b.slice(both, 1, 1, channels as i64 + 1)
        }
        7 => {
            let turned = b.transpose(x, 2, 3)?;
            b.view(turned, ty.dims)
        }
        8 => {
            let total = b.call("sum.IntList_out", args![y, Arg::None], floats(&[]))?;
            let predicate = b.pointwise_to(DType::Bool, "gt", args![total, 0])?;
            let arm = |kind| move |b: &mut Builder| Ok(vec![step(b, kind, [x, y])?]);
            Ok(b.cond(predicate, arm(1), arm(9))?[0])
        }
        _ => b.add(x, y),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_random_network_keeps_its_answers(
        channels in prop::sample::select(&[1, 3, 8, 17]),
        (batch, height, width) in (1..3usize, 1..7usize, 1..7usize),
        steps in prop::collection::vec((0..12u8, 0..3usize, any::<Index>()), 1..10),
        extra_output: Index,
    ) {
        host_calls(&[floats(&[batch, channels, height, width])], |b, x| {
            let mut values = x.to_vec();
            for (kind, back, other) in steps {
                let recent = values[values.len().saturating_sub(1 + back / 2)];
                values.push(step(b, kind, [recent, *other.get(&values)])?);
            }
            Ok(vec![values[values.len() - 1], *extra_output.get(&values)])
        });
    }
}

#[test]
fn the_gates_of_an_lstm_cell_become_two_chains() {
    let calls = host_calls(&[floats(&[8, 1024]), floats(&[8, 256])], |b, x| {
        let mut gate = |nth: i64, function| {
            let part = b.slice(x[0], 1, 256 * nth, 256 * nth + 256)?;
            b.unary(function, part)
        };
        let (input, forget) = (gate(0, "sigmoid")?, gate(1, "sigmoid")?);
        let (new, output) = (gate(2, "tanh")?, gate(3, "sigmoid")?);
        let (kept, added) = (b.mul(forget, x[1])?, b.mul(input, new)?);
        let cell = b.add(kept, added)?;
        let squashed = b.unary("tanh", cell)?;
        Ok(vec![b.mul(output, squashed)?, cell])
    });
    assert_eq!(calls, "+chain +chain");
}

#[test]
fn a_chain_is_cut_where_it_would_be_too_long_and_left_out_where_runs_are_short() {
    let chain_of = |steps, inputs: &[TensorType]| {
        host_calls(inputs, |b, x| Ok(vec![(0..steps).try_fold(x[0], |y, _| b.mul(y, x[1]))?]))
    };
    assert_eq!(chain_of(13, &[floats(&[5, 900]), floats(&[5, 1])]), "+chain +chain");
    assert_eq!(chain_of(2, &[floats(&[900, 5]), floats(&[5])]), "mul mul");
}

#[test]
fn a_chain_on_a_size_with_no_bound_is_refused_by_that_size() {
    let mut b = Builder::new();
    let x = b.input("x", TensorType::new(DType::F32, [Dim::dynamic("n", 0..=i64::MAX), 4.into()]));
    let y = b.unary("exp", x).and_then(|y| b.mul(y, x)).unwrap();
    b.output("y", y);
    let options = Options { target: Target::Host, ..Options::default() };
    let error = compile([("forward", b.finish().unwrap())], &options).unwrap_err();
    assert!(error.to_string().contains("no upper bound"), "{error}");
}

#[test]
fn nearest_upsampling_keeps_the_channels_last() {
    let calls = host_calls(&[floats(&[2, 3, 4, 5])], |b, x| {
        let y = conv(b, x[0], [8, 1, 1, 1])?;
        let y = b.call(
            "upsample_nearest2d",
            args![y, Arg::None, vec![2.0, 4.0]],
            floats(&[2, 8, 8, 20]),
        )?;
        Ok(vec![conv(b, y, [8, 1, 1, 1])?])
    });
    assert_eq!(calls, "permute +conv2d expand expand +conv2d permute");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 150,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    /// `host_calls` compares the answers.
    #[test]
    fn chains_of_any_shape_give_the_portable_answers(
        steps in prop::collection::vec((0..16_usize, any::<Index>(), any::<Index>()), 2..30),
        also_wanted: Index,
    ) {
        let inputs = [&[5, 3, 300][..], &[300], &[5, 1, 1], &[3, 1], &[5, 3, 700]].map(floats);
        host_calls(&inputs, |b, x| {
            let mut values = vec![b.slice(x[4], 2, 7, 8)?, b.slice(x[4], -1, 400, 700)?];
            values.extend(x[..4].iter().rev());
            for (kind, x, y) in steps {
                // Mostly recent values, so that chains grow long.
                let (x, y) = (*x.get(&values[values.len() - 2..]), *y.get(&values));
                values.push(match kind {
                    0..5 => b.pointwise(["add", "sub", "mul", "maximum", "minimum"][kind], args![x, y])?,
                    5..10 => b.unary(["neg", "abs", "relu", "tanh", "sigmoid"][kind - 5], x)?,
                    10 => b.pointwise("rsub", args![y, 0.5])?,
                    11 => b.pointwise("div", args![x, 3])?,
                    12 => b.pointwise("pow", args![y, 2])?,
                    13 => b.pointwise("clamp", args![x, -0.5, 0.25])?,
                    _ => {
                        let positive = b.unary("sigmoid", x)?;
                        let root = b.unary(["sqrt", "exp"][kind - 14], positive)?;
                        b.unary(["reciprocal", "rsqrt"][kind - 14], root)?
                    }
                });
            }
            Ok(vec![values[values.len() - 1], *also_wanted.get(&values)])
        });
    }
}
