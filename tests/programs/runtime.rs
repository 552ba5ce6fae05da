//! The runtime's contract with its caller, and with programs that are wrong.

use std::mem::MaybeUninit;

use arenite::emitter::image::{self, Instruction, Program, Value};
use arenite::emitter::{Builder, Options, args};
use arenite::runtime::format::Allocation;
use arenite::runtime::{
    self, Aligned, Bytes, DType, KernelError, LoadError, MemoryManager, Method, Progress, RunError,
    Tensor, ops,
};

use crate::common::random::{self, Random};
use crate::common::{call, image_of, quick, with_method};
use crate::plans::floats;

/// `-flip(x)` on four floats, in two instructions and 32 bytes.
fn program() -> Program {
    let mut b = Builder::new();
    let x = b.input("x", floats(&[4]));
    let reversed = b.call("flip", args![x, vec![0]], floats(&[4])).unwrap();
    let y = b.pointwise("neg", args![reversed]).unwrap();
    b.output("y", y);
    image_of(&b.finish().unwrap(), &Options::default())
}

const X: [f32; 4] = [1.0, 2.0, 3.0, 4.0];

/// Why a program does not load into an arena and tables of these sizes, with these operators.
fn load_error(
    program: &[u8],
    arena: usize,
    tables: usize,
    operators: runtime::OperatorSet<'_>,
) -> Option<LoadError> {
    let (mut arena_bytes, mut table_bytes) =
        (Aligned([0; 64]), Aligned([MaybeUninit::uninit(); 1024]));
    let arenas = &mut [&mut arena_bytes.0[..arena]];
    let memory = MemoryManager::new(&mut table_bytes.0[..tables], arenas);
    runtime::Program::parse(program)
        .and_then(|program| Method::load(program.method("forward")?, operators, memory))
        .err()
}

#[test]
fn too_little_memory_or_a_missing_operator_is_named() {
    let bytes = Bytes::copy_of(&program().to_bytes()).unwrap();
    let meta = runtime::Program::parse(&bytes).unwrap().method("forward").unwrap();
    let needed = Method::requirements(&meta, ops::ALL).unwrap().table_bytes;

    assert_eq!(load_error(&bytes, 32, needed, ops::ALL), None);
    let short = LoadError::ArenaTooSmall { arena: 0, needed: 32, given: 31 };
    assert_eq!(load_error(&bytes, 31, needed, ops::ALL), Some(short));
    let short = LoadError::TablesTooSmall { needed, given: needed - 1 };
    assert_eq!(load_error(&bytes, 32, needed - 1, ops::ALL), Some(short));
    let missing = LoadError::MissingOperator { index: 0 };
    assert_eq!(load_error(&bytes, 32, needed, &[ops::primitive::ALL]), Some(missing));
}

#[test]
fn each_call_needs_its_inputs_anew_and_of_the_right_type() {
    with_method(&program(), |method| {
        assert_eq!(method.execute(), Err(RunError::InputNotSet { input: 0 }));
        assert_eq!(call(method, &[(&[4], &X)]), [[-4.0, -3.0, -2.0, -1.0]]);
        assert_eq!(method.execute(), Err(RunError::InputNotSet { input: 0 }));

        let wrong = RunError::InputDType { input: 0, expected: DType::F32, found: DType::F64 };
        assert_eq!(method.set_input(0, Tensor::new(&[4], &[0.0_f64; 4]).unwrap()), Err(wrong));
        let wrong = RunError::InputSize { input: 0, axis: 0, expected: 4, found: 3 };
        assert_eq!(method.set_input(0, Tensor::new(&[3], &X[..3]).unwrap()), Err(wrong));
        let wrong = RunError::InputRank { input: 0, expected: 1, found: 2 };
        assert_eq!(method.set_input(0, Tensor::new(&[2, 2], &X).unwrap()), Err(wrong));
    });
}

#[test]
fn a_call_pauses_when_its_budget_runs_out_and_then_resumes() {
    with_method(&program(), |method| {
        method.input_mut(0, &[4]).unwrap().data().unwrap().copy_from_slice(&X);
        assert_eq!(method.execute_at_most(1), Ok(Progress::Paused { next: 1 }));
        assert_eq!(method.output(0).err(), Some(RunError::NoOutputsYet));
        assert_eq!(method.input_mut(0, &[4]).err(), Some(RunError::CallUnderWay));
        assert_eq!(method.execute_at_most(1), Ok(Progress::Finished));
        assert_eq!(method.output_tensor(0).unwrap().data(), Ok(&[-4.0_f32, -3.0, -2.0, -1.0][..]));
    });
}

#[test]
fn a_free_instruction_changes_nothing() {
    let mut program = program();
    let method = &mut program.methods[0];
    method.instructions.insert(1, Instruction::Free { value: method.inputs[0] });
    with_method(&program, |method| {
        for _ in 0..2 {
            assert_eq!(call(method, &[(&[4], &X)]), [[-4.0, -3.0, -2.0, -1.0]]);
        }
    });
}

#[test]
fn an_output_planned_over_an_input_is_refused_at_load() {
    let mut program = program();
    for value in &mut program.methods[0].values {
        if let Value::Tensor(tensor) = value {
            tensor.allocation.as_mut().unwrap().offset = 0;
        }
    }
    let overlap = LoadError::BadCall {
        instruction: 0,
        operator: "aten::flip.out",
        cause: KernelError::Overlap,
    };
    assert_eq!(
        load_error(&Bytes::copy_of(&program.to_bytes()).unwrap(), 32, 1024, ops::ALL),
        Some(overlap)
    );
}

#[test]
fn a_damaged_program_fails_or_runs_but_never_panics() {
    let (mut refused, mut ran) = (0, 0);
    for seed in 0..20 {
        let (whole, mut random) =
            (image_of(&random::graph(seed), &quick()).to_bytes(), Random(seed));
        for _ in 0..200 {
            let mut damaged = whole.clone();
            damaged[random.below(whole.len())] ^= 1 << random.below(8);
            // With its old checksum it would never get as far as loading.
            let (content, checksum) = damaged.split_last_chunk_mut().unwrap();
            *checksum = crc32fast::hash(content).to_le_bytes();
            let outcome =
                runtime::Model::load(Bytes::copy_of(&damaged).unwrap(), "forward", ops::ALL)
                    .ok()
                    .and_then(|mut model| {
                        model
                            .set_input(0, Tensor::new(&random::SHAPE, &random.elements()).unwrap())
                            .ok()?;
                        model.execute_at_most(10_000).ok()
                    });
            *if outcome.is_some() { &mut ran } else { &mut refused } += 1;
        }
    }
    assert!(refused > 500 && ran > 500, "{refused} refused, {ran} ran");
}

#[test]
fn an_input_that_a_move_has_made_another_dtype_is_an_error() {
    let mut program = program();
    let method = &mut program.methods[0];
    let Value::Tensor(input) = method.values[method.inputs[0]].clone() else { panic!("no tensor") };
    method.values.push(Value::Tensor(image::Tensor {
        dtype: DType::F64,
        allocation: input.allocation.map(|at| Allocation { offset: 0, ..at }),
        ..input
    }));
    method
        .instructions
        .push(Instruction::Move { from: method.values.len() - 1, to: method.inputs[0] });
    with_method(&program, |method| {
        call(method, &[(&[4], &X)]);
        let error = method.set_input(0, Tensor::new(&[4], &X).unwrap()).unwrap_err();
        assert!(matches!(error, RunError::Value { cause: KernelError::DTypeMismatch { .. }, .. }));
    });
}
