//! Outputs that run into their inputs, and mutants in which they come too close.

use arenite::emitter::image::{Instruction, Program, Value};
use arenite::emitter::verify::Verdict;
use arenite::emitter::{Builder, Constant, Graph, Options, Target, TensorType, args};
use arenite::runtime::check::{CheckError, FaultKind};
use arenite::runtime::{
    Bytes, DType, KernelError, LoadError, Model, ModelError, Scalar, Tensor, ops,
};

use crate::common::{call, image_of, oracle, with_method};
use crate::verify::{report, tensor};

const IMAGE: [usize; 4] = [1, 12, 10, 4];
const BYTES: u64 = 12 * 10 * 4;

fn image(dtype: DType) -> TensorType {
    TensorType::new(dtype, IMAGE.map(|size| size as i64))
}

fn mcu(mut options: Options) -> Options {
    options.target = Target::Mcu;
    options
}

/// One `i8` convolution of 3 × 3 with scratch, whose lead is a row and two pixels.
fn layer() -> Program {
    let mut b = Builder::new();
    let x = b.input("x", image(DType::I8));
    let weight = b.constant(Constant::new(&[2, 9, 2, 4], &[1_i8; 144]).unwrap());
    let rescale = b.constant(Constant::new(&[1, 2, 4], &[0.1_f32; 8]).unwrap());
    let window = args![x, vec![3, 3], vec![1, 1], vec![1, 1], vec![1, 1], false];
    let args = [window, args![weight, rescale, 0, 0, -128, 127]].concat();
    let results = vec![image(DType::I8), TensorType::new(DType::I32, [45])];
    let y = b.call_many("arenite::mcu_int8_conv2d.out", args, results).unwrap()[0];
    b.output("y", y);
    image_of(&b.finish().unwrap(), &mcu(Options::default()))
}

fn argument(program: &Program, position: usize) -> usize {
    let Instruction::Kernel { args, .. } = &program.methods[0].instructions[0] else { panic!() };
    args[position]
}

/// The layer in a roomy arena, with its input, its output and its scratch at these offsets.
fn placed(layer: &Program, offsets: [u64; 3]) -> Program {
    let mut program = layer.clone();
    program.methods[0].arenas[0] = 4 * BYTES;
    for (position, offset) in [0, 12, 13].into_iter().zip(offsets) {
        let value = argument(&program, position);
        tensor(&mut program.methods[0], value).allocation.as_mut().unwrap().offset = offset;
    }
    program
}

fn checked_call(program: &Program) -> Result<Result<(), CheckError>, ModelError> {
    let mut model = Model::load(Bytes::copy_of(&program.to_bytes()).unwrap(), "forward", ops::ALL)?;
    model.set_input(0, Tensor::new(&IMAGE, &[1_i8; BYTES as usize]).unwrap()).unwrap();
    Ok(model.execute_checked())
}

fn findings(program: &Program) -> Vec<&'static str> {
    report(program).findings.iter().map(|finding| finding.kind).collect()
}

#[test]
fn a_layer_takes_one_image_its_lead_and_its_scratch() {
    let program = layer();
    assert_eq!(program.methods[0].arenas, [BYTES + 48 + 180]);
    assert_eq!(report(&program).verdict, Verdict::Proved);
    assert_eq!(checked_call(&program).unwrap(), Ok(()));
}

#[test]
fn one_byte_too_close_is_rejected_by_the_verifier_and_by_the_loader() {
    let (layer, input, scratch) = (layer(), BYTES + 8, 3 * BYTES + 16);
    for output in 0..=input + BYTES + 1 {
        let program = placed(&layer, [input, output, scratch]);
        if output + 48 <= input || output >= input + BYTES {
            assert_eq!(report(&program).verdict, Verdict::Proved, "{output}");
            assert_eq!(checked_call(&program).unwrap(), Ok(()));
        } else {
            assert_eq!(findings(&program), ["overlap"], "{output}");
            let Err(ModelError::Load(LoadError::BadCall { cause, .. })) = checked_call(&program)
            else {
                panic!("an output at {output} was loaded");
            };
            assert_eq!(cause, KernelError::Overlap);
        }
    }
}

#[test]
fn scratch_may_not_lie_on_the_end_of_the_input_that_the_output_never_reaches() {
    assert!(findings(&placed(&layer(), [48, 0, BYTES + 48])).is_empty());
    let program = placed(&layer(), [48, 0, BYTES + 44]);
    assert_eq!(findings(&program), ["overlap"]);
    assert!(checked_call(&program).is_err());
}

#[test]
fn a_lead_that_could_change_between_calls_is_not_granted() {
    let mut dynamic = layer();
    let input = argument(&dynamic, 0);
    tensor(&mut dynamic.methods[0], input).dynamic = true;

    // Without its witness, a program may have a further instruction, which sets a stride.
    let mut moved = layer();
    moved.named_data.clear();
    assert_eq!(report(&moved).verdict, Verdict::Assumed);
    let strides = argument(&moved, 2);
    let method = &mut moved.methods[0];
    let Value::Ints(strides) = method.values[strides].clone() else { panic!() };
    method.values.push(Value::Scalar(Scalar::Int(1)));
    method.instructions.push(Instruction::Move { from: method.values.len() - 1, to: strides[0] });
    method.sources.clear();

    for program in [dynamic, moved] {
        assert_eq!(findings(&program), ["overlap"]);
        let outcome = checked_call(&program).unwrap();
        assert!(
            matches!(outcome, Err(CheckError::Fault(fault)) if fault.kind == FaultKind::Overlap)
        );
    }
}

/// Depthwise and dense layers on an image with its channels first, and maybe a sum with that image.
fn network(is_residual: bool) -> Graph {
    let (mut b, ty) = (Builder::new(), TensorType::new(DType::F32, [1, 4, 12, 10]));
    let x = b.input("x", ty.clone());
    let mut y = x;
    for (groups, kernel) in [(1, 3), (4, 3), (1, 1), (4, 3)] {
        let shape = [4, 4 / groups, kernel, kernel];
        let values: Vec<_> =
            (0..shape.iter().product()).map(|at: usize| (at as f32).sin()).collect();
        let weight = b.constant(Constant::new(&shape, &values).unwrap());
        let window = args![vec![1], vec![kernel / 2], vec![1], false, vec![0], groups];
        y = b
            .call("convolution", [args![y, weight, None::<i64>], window].concat(), ty.clone())
            .unwrap();
    }
    if is_residual {
        y = b.call("add", args![x, y], ty).unwrap();
    } else {
        y = b
            .call("mean.out", args![y, vec![2, 3], false], TensorType::new(DType::F32, [1, 4]))
            .unwrap();
    }
    b.output("y", y);
    b.finish().unwrap()
}

#[test]
fn a_network_needs_less_than_two_images_and_gives_the_bits_of_a_plan_with_no_reuse() {
    let [tight, apart] =
        [Options::default(), oracle()].map(|it| image_of(&network(false), &mcu(it)));
    assert!(tight.methods[0].arenas[0] < 2 * 4 * BYTES, "{:?}", tight.methods[0].arenas);
    let input: Vec<_> = (0..BYTES).map(|at| (at as f32).cos()).collect();
    let answer =
        |program| with_method(program, |method| call(method, &[(&[1, 4, 12, 10], &input)]));
    assert_eq!(answer(&tight), answer(&apart));
}

#[test]
fn no_arena_is_larger_than_the_portable_one() {
    // With its channels last, this wide output would be held twice while they are put first again.
    let mut b = Builder::new();
    let x = b.input("x", TensorType::new(DType::F32, [1, 1, 8, 8]));
    let weight = b.constant(Constant::new(&[6, 1, 1, 1], &[1.0_f32; 6]).unwrap());
    let args = args![x, weight, None::<i64>, vec![1], vec![0], vec![1], false, vec![0], 1];
    let y = b.call("convolution", args, TensorType::new(DType::F32, [1, 6, 8, 8])).unwrap();
    b.output("y", y);
    for graph in [network(true), b.finish().unwrap()] {
        let arena = |options| image_of(&graph, &options).methods[0].arenas[0];
        assert!(arena(mcu(Options::default())) <= arena(Options::default()));
    }
}
