//! Every target gives the same answers, from a graph or from another target's program.

use arenite::emitter::image::Program;
use arenite::emitter::{
    Arg, Bank, Builder, Constant, Dim, Graph, Options, Target, TensorType, ValueId, args, compile,
    lift,
};
use arenite::runtime::{Bytes, DType, Tensor, ops};

use crate::common::random::Random;
use crate::common::{oracle, with_method};
use crate::networks::network;
use crate::plans::floats;

const TARGETS: [Target; 3] = [Target::Portable, Target::Host, Target::Mcu];

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;
/// The shape and the elements of each output of each call.
type Answers = Vec<(Vec<usize>, Vec<f32>)>;

fn options(target: Target) -> Options {
    let mut options = Options::default();
    (options.target, options.planning.search_steps) = (target, 0);
    options
}

fn varied(target: Target, random: &mut Random) -> Options {
    let mut options = options(target);
    match random.below(4) {
        // A microcontroller then gets its own layers even where they take more memory.
        0 => options.planning.reuse = false,
        1 => options.banks = vec![Bank::new("fast", 600), Bank::new("slow", 1 << 30)],
        _ => {}
    }
    options
}

fn compiled(graph: Graph, options: &Options) -> Outcome<Program> {
    Ok(compile([("forward", graph)], options)?.into_image())
}

fn lifted(program: &Program) -> Outcome<Graph> {
    let files = Bytes::copy_of(&program.to_bytes())?.into();
    Ok(lift(&files, ops::ALL)?.methods.remove(0).1)
}

/// Makes calls with the least sizes, the greatest, and some between.
fn answers(program: &Program, image: &TensorType) -> Outcome<Answers> {
    with_method(program, |method| {
        let (mut random, mut answers) = (Random(0), Vec::new());
        for halves in [0, 2, 1] {
            let ranges = image.dims().iter().map(|size| size.range().into_inner());
            let shape: Vec<_> =
                ranges.map(|(min, max)| (min + (max - min) * halves / 2) as usize).collect();
            let element = |_| random.below(257) as f32 / 64.0 - 2.0;
            let x: Vec<_> = (0..shape.iter().product()).map(element).collect();
            method.set_input(0, Tensor::new(&shape, &x)?)?;
            method.set_input(1, Tensor::new(&[], &[(halves % 2) as f32])?)?;
            method.execute()?;
            for index in 0..method.meta().outputs().len() {
                let output = method.output_tensor(index)?;
                answers.push((output.shape().to_vec(), output.data()?.to_vec()));
            }
        }
        Ok(answers)
    })
}

fn compare(got: &Answers, want: &Answers) -> Outcome<()> {
    for ((shape, got), (wanted_shape, want)) in got.iter().zip(want) {
        if shape != wanted_shape {
            return Err(format!("the shape {shape:?} is not {wanted_shape:?}").into());
        }
        let tolerance = 1e-4 * want.iter().fold(1.0, |most, x| x.abs().max(most));
        let agree = |got: f32, want: f32| (got - want).abs() <= tolerance;
        if let Some((got, want)) = got.iter().zip(want).find(|pair| !agree(*pair.0, *pair.1)) {
            return Err(format!("{got} is not {want}").into());
        }
    }
    Ok(())
}

fn check(seed: u64) -> Result<(), String> {
    let ((graph, image), mut random) = (network(seed), Random(seed));
    let plain = compiled(graph.clone(), &oracle()).unwrap();
    let want = answers(&plain, &image).unwrap();
    let tried = |graph: Outcome<Graph>, options| {
        let program = compiled(graph?, &options)?;
        compare(&answers(&program, &image)?, &want).map(|()| program)
    };
    for target in TARGETS {
        let next = TARGETS[random.below(3)];
        let program = tried(Ok(graph.clone()), varied(target, &mut random))
            .map_err(|error| format!("seed {seed}, {target:?}: {error}"))?;
        tried(lifted(&program), varied(next, &mut random))
            .map_err(|error| format!("seed {seed}, {target:?} and then {next:?}: {error}"))?;
    }
    Ok(())
}

/// `PROPTEST_CASES` asks for more of them, as it does of the other random tests.
#[test]
fn a_random_network_gives_the_same_answers_for_every_target_and_when_compiled_anew() {
    let cases = std::env::var("PROPTEST_CASES").map_or(50, |cases| cases.parse().unwrap());
    let failures: Vec<_> = (0..cases).filter_map(|seed| check(seed).err()).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

/// Compiles what `build` makes of an input for one target, and that program for another.
fn survives(
    targets: [Target; 2],
    input: TensorType,
    build: impl FnOnce(&mut Builder, ValueId) -> Outcome<ValueId>,
) -> Outcome<()> {
    let mut b = Builder::new();
    let x = b.input("x", input.clone());
    b.input("flag", TensorType::scalar(DType::F32));
    let y = build(&mut b, x)?;
    b.output("y", y);
    let first = compiled(b.finish()?, &options(targets[0]))?;
    let second = compiled(lifted(&first)?, &options(targets[1]))?;
    compare(&answers(&second, &input)?, &answers(&first, &input)?)
}

#[test]
fn a_convolution_that_reads_planes_reads_the_same_ones_when_compiled_anew() -> Outcome<()> {
    survives([Target::Mcu; 2], floats(&[1, 16, 16]), |b, tokens| {
        let planes = b.call("permute_copy", args![tokens, vec![0, 2, 1]], floats(&[1, 16, 16]))?;
        let image = b.view(planes, [1, 16, 1, 16])?;
        let weights: Vec<_> = (0..48).flat_map(|seed| Random(seed).elements()).collect();
        let weight = b.constant(Constant::new(&[16, 16, 1, 3], &weights)?);
        let args = args![image, weight, Arg::None, vec![1], vec![0, 1], vec![1], false, vec![0], 1];
        Ok(b.call("convolution", args, b.ty(image)?)?)
    })
}

#[test]
fn a_quantized_program_with_dynamic_sizes_compiles_anew_for_a_host() -> Outcome<()> {
    let rows = TensorType::new(DType::F32, [Dim::dynamic("rows", 1..=3), 4.into()]);
    survives([Target::Portable, Target::Host], rows.clone(), |b, mut x| {
        for _ in 0..2 {
            let levels = TensorType::new(DType::I8, rows.dims().to_vec());
            let args = |x: ValueId| args![x, 0.125, 3, -128, 127, 1];
            x = b.call("quantized_decomposed::quantize_per_tensor", args(x), levels)?;
            x = b.call("quantized_decomposed::dequantize_per_tensor", args(x), rows.clone())?;
        }
        Ok(x)
    })
}
