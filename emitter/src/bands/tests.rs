//! Random networks give the bits of their plain programs, under any ceiling.

use arenite_runtime::{Bytes, DType, Model, Tensor, ops};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::error::Result;
use crate::graph::{Builder, Constant, Graph, TensorType, ValueId};
use crate::image::{Instruction, Value};
use crate::verify::{Verdict, verify};
use crate::{Compiled, Error, Options, Ram, Target, compile};

/// A kernel's size, a stride, a dilation, and how much of its reach is padding.
type Geometry = (usize, usize, usize, usize);

#[derive(Clone, Debug)]
enum Block {
    Dense(usize, Geometry),
    Depthwise(Geometry),
    Max(Geometry),
    Average(usize),
    Residual(usize),
    /// Two convolutions of these sizes, joined along the channels.
    Branches(usize, usize),
    Tanh,
}

struct Network {
    b: Builder,
    is_quantized: bool,
}

fn noise(len: usize) -> Vec<f32> {
    (0..len).map(|at| ((at * at + len) as f32).sin()).collect()
}

impl Network {
    fn round(&mut self, x: ValueId) -> Result<ValueId> {
        if !self.is_quantized {
            return Ok(x);
        }
        let (ty, coding) = (self.b.ty(x)?, args![0.03, -9, -128, 127, 1]);
        let args = [args![x], coding.clone()].concat();
        let levels = self.b.call(
            "quantized_decomposed::quantize_per_tensor",
            args,
            ty.with_dtype(DType::I8),
        )?;
        self.b.call(
            "quantized_decomposed::dequantize_per_tensor",
            [args![levels], coding].concat(),
            ty,
        )
    }

    fn weight(&mut self, shape: &[usize]) -> Result<ValueId> {
        let (values, scale) = (
            noise(shape.iter().product()),
            (shape[1..].iter().product::<usize>() as f32).powf(-0.5),
        );
        if !self.is_quantized {
            return Ok(self.b.constant(Constant::new(
                shape,
                &Vec::from_iter(values.iter().map(|it| it * scale)),
            )?));
        }
        let levels =
            Constant::new(shape, &Vec::from_iter(values.iter().map(|it| (it * 127.0) as i8)))?;
        let ty = levels.tensor_type().with_dtype(DType::F32);
        let args = args![self.b.constant(levels), f64::from(scale) / 127.0, 0, -128, 127, 1];
        self.b.call("quantized_decomposed::dequantize_per_tensor", args, ty)
    }

    /// A window that fits the image, as its four lists, and the type of its result.
    fn window(
        &self,
        x: ValueId,
        channels: usize,
        geometry: Geometry,
    ) -> Result<([Vec<usize>; 4], TensorType)> {
        let (ty, (kernel, stride, dilation, padding)) = (self.b.ty(x)?, geometry);
        let (mut lists, mut dims) = (<[Vec<usize>; 4]>::default(), vec![ty.bounds()[0], channels]);
        for size in &ty.bounds()[2..] {
            let kernel = kernel.min((size - 1) / dilation + 1);
            let padding = padding.min(kernel / 2);
            lists
                .iter_mut()
                .zip([kernel, stride, padding, dilation])
                .for_each(|(list, it)| list.push(it));
            dims.push((size + 2 * padding - (kernel - 1) * dilation - 1) / stride + 1);
        }
        Ok((lists, ty.with_dims(dims.into_iter().map(|size| size as i64))))
    }

    fn conv(
        &mut self,
        x: ValueId,
        outputs: usize,
        groups: usize,
        geometry: Geometry,
    ) -> Result<ValueId> {
        let ([kernel, stride, padding, dilation], ty) = self.window(x, outputs, geometry)?;
        let weight =
            self.weight(&[vec![outputs, self.b.ty(x)?.bounds()[1] / groups], kernel].concat())?;
        let args =
            args![x, weight, None::<ValueId>, stride, padding, dilation, false, vec![0], groups];
        let y = self.b.call("convolution", args, ty)?;
        self.round(y)
    }

    /// A convolution that keeps the image's size.
    fn same(&mut self, x: ValueId, outputs: usize, reach: usize) -> Result<ValueId> {
        let sizes = self.b.ty(x)?.bounds().split_off(2);
        let reach = sizes
            .iter()
            .filter(|&&size| size > 1)
            .fold(reach, |reach, size| reach.min((size - 1) / 2));
        self.conv(x, outputs, 1, (2 * reach + 1, 1, 1, reach))
    }

    fn block(&mut self, x: ValueId, block: &Block) -> Result<ValueId> {
        let channels = self.b.ty(x)?.bounds()[1];
        let y = match *block {
            Block::Dense(outputs, geometry) => return self.conv(x, outputs, 1, geometry),
            Block::Depthwise(geometry) => return self.conv(x, channels, channels, geometry),
            Block::Max(geometry) => {
                let ([kernel, stride, padding, dilation], ty) =
                    self.window(x, channels, geometry)?;
                let results = vec![ty.clone(), ty.with_dtype(DType::I64)];
                self.b.call_many(
                    "max_pool2d_with_indices",
                    args![x, kernel, stride, padding, dilation],
                    results,
                )?[0]
            }
            Block::Average(size) => {
                let ([kernel, stride, ..], ty) = self.window(x, channels, (size, 2, 1, 0))?;
                self.b.call("avg_pool2d", args![x, kernel, stride], ty)?
            }
            Block::Residual(reach) => {
                let wide = self.same(x, 3 * channels, 0)?;
                let narrow = self.same(wide, channels, reach)?;
                self.b.add(x, narrow)?
            }
            Block::Branches(one, other) => {
                let parts = vec![self.same(x, 4, one)?, self.same(x, 3, other)?];
                let mut ty = self.b.ty(x)?;
                ty.dims[1] = 7.into();
                self.b.call("cat", args![parts, 1], ty)?
            }
            Block::Tanh => self.b.unary("tanh", x)?,
        };
        self.round(y)
    }
}

fn graph(shape: [usize; 4], blocks: &[Block], is_quantized: bool) -> Graph {
    let mut network = Network { b: Builder::new(), is_quantized };
    let x = network.b.input("x", TensorType::new(DType::F32, shape.map(|size| size as i64)));
    let x = network.round(x).unwrap();
    let y = blocks.iter().try_fold(x, |x, block| network.block(x, block)).unwrap();
    network.b.output("y", y);
    network.b.finish().unwrap()
}

fn fitted(graph: &Graph, ram: Option<Ram>) -> Result<Compiled> {
    compile(
        [("forward", graph.clone())],
        &Options { target: Target::Mcu, ram, ..Options::default() },
    )
}

/// Of a second call, which finds what the first left in the arena.
fn answer(program: &Compiled, shape: [usize; 4]) -> Vec<f32> {
    let mut model =
        Model::load(Bytes::copy_of(&program.to_bytes()).unwrap(), "forward", ops::ALL).unwrap();
    for offset in [1, 0] {
        let input = noise(shape.iter().product::<usize>() + offset);
        model.set_input(0, Tensor::new(&shape, &input[offset..]).unwrap()).unwrap();
        model.execute_checked().unwrap();
    }
    model.output_tensor(0).unwrap().data().unwrap().to_vec()
}

fn arena(program: &Compiled) -> u64 {
    program.footprints().map(|it| it.arena_bytes).sum()
}

fn block() -> impl Strategy<Value = Block> {
    let geometry = || (1..6_usize, 1..4_usize, 1..3_usize, 0..3_usize);
    prop_oneof![
        3 => (1..24_usize, geometry()).prop_map(|(outputs, it)| Block::Dense(outputs, it)),
        1 => geometry().prop_map(Block::Depthwise),
        1 => geometry().prop_map(Block::Max),
        1 => prop_oneof![Just(2), Just(3), Just(99)].prop_map(Block::Average),
        2 => (0..3_usize).prop_map(Block::Residual),
        1 => (0..3_usize, 0..3_usize).prop_map(|(one, other)| Block::Branches(one, other)),
        1 => Just(Block::Tanh),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 80,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_network_has_the_same_bits_under_any_budget(
        shape in prop_oneof![3 => [1..3_usize, 1..4, 16..40, 5..12], 1 => [1..2_usize, 1..4, 1..2, 90..200]],
        blocks in prop::collection::vec(block(), 2..6),
        (is_quantized, share) in (any::<bool>(), 0.0..1.0),
    ) {
        let widening = Block::Dense(16, (3, 1, 1, 1));
        let graph = graph(shape, &[&[widening], &blocks[..]].concat(), is_quantized);
        let Err(Error::TooLittleRam { least, .. }) = fitted(&graph, Some(Ram::AtMost(1))) else { panic!() };
        let plain = fitted(&graph, None).unwrap();
        let between = least + (share * arena(&plain).saturating_sub(least) as f64) as u64;
        // For floats, a plain program may keep PyTorch's layout, whose kernels sum in another order.
        let kept_layout = !is_quantized && fitted(&graph, None).unwrap().into_image().methods[0].instructions.iter().any(|it| format!("{it:?}").contains("aten::convolution"));
        let want = answer(&plain, shape);
        for ram in [Ram::Least, Ram::AtMost(least), Ram::AtMost(between)] {
            for (got, want) in answer(&fitted(&graph, Some(ram)).unwrap(), shape).into_iter().zip(&want) {
                prop_assert!(got == *want || kept_layout && (got - want).abs() < 1e-4, "{got} for {want}");
            }
        }
    }
}

#[test]
fn a_wide_image_between_two_layers_is_never_whole() {
    let (shape, same) = ([1, 1, 64, 64], (3, 1, 1, 1));
    for is_quantized in [false, true] {
        let blocks = [Block::Dense(32, same), Block::Depthwise(same), Block::Dense(1, same)];
        let graph = graph(shape, &blocks, is_quantized);
        let [plain, least] = [None, Some(Ram::Least)].map(|ram| fitted(&graph, ram).unwrap());
        assert!(4 * arena(&least) < arena(&plain), "{} of {}", arena(&least), arena(&plain));
        let roomy = fitted(&graph, Some(Ram::AtMost(1 << 20))).unwrap();
        assert_eq!(roomy.to_bytes(), plain.to_bytes());
    }
}

#[test]
fn a_window_that_is_moved_onto_anything_else_is_not_proved() {
    let same = (3, 1, 1, 1);
    let blocks = [
        Block::Dense(16, same),
        Block::Depthwise(same),
        Block::Dense(16, same),
        Block::Dense(1, same),
    ];
    let program =
        fitted(&graph([1, 1, 32, 32], &blocks, true), Some(Ram::Least)).unwrap().into_image();
    let windows =
        program.methods[0].instructions.iter().filter_map(|instruction| match instruction {
            Instruction::Kernel { operator, args } if operator == ops::bands::ADVANCE.name() => {
                Some(args[0])
            }
            _ => None,
        });
    let windows: Vec<_> = windows.collect();
    assert!(windows.len() >= 3);
    let place = |value: usize| match &program.methods[0].values[value] {
        Value::Tensor(tensor) => tensor.allocation,
        _ => None,
    };
    for (&moved, &onto) in windows.iter().zip(windows.iter().cycle().skip(1)) {
        let mut mutant = program.clone();
        let Value::Tensor(tensor) = &mut mutant.methods[0].values[moved] else { panic!() };
        tensor.allocation = place(onto);
        let bytes = Bytes::copy_of(&mutant.to_bytes()).unwrap();
        let report = verify(&arenite_runtime::Program::parse(&bytes).unwrap(), ops::ALL).unwrap();
        assert_eq!(report.verdict, Verdict::Violation);
    }
}
