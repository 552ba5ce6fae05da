//! What the verifier says of programs with known faults, and of shapes that could make it slow.

use arenite::emitter::image::{Instruction, Method, Program, Tensor, Value};
use arenite::emitter::verify::{Finding, Report, Verdict, verify};
use arenite::emitter::{Builder, Constant, Options, ValueId, args};
use arenite::runtime::check::CheckError;
use arenite::runtime::format::Allocation;
use arenite::runtime::{self, Bytes, DType, Model, Scalar, ops};

use crate::common::{image_of, nops};
use crate::plans::{Result, flag, floats};

pub(crate) fn report(program: &Program) -> Report {
    verify(&runtime::Program::parse(&program.to_bytes()).unwrap(), ops::ALL).unwrap()
}

fn kinds(methods: impl Into<Vec<Method>>) -> Vec<&'static str> {
    let report = report(&Program { methods: methods.into(), ..Program::default() });
    report.findings.iter().map(|finding| finding.kind).collect()
}

/// A foreign method with four floats at each offset, then a truth value, then `false`. Its inputs
/// are the first tensor and the truth value, and its output is the last tensor.
fn foreign(offsets: &[u64], instructions: impl Into<Vec<Instruction>>) -> Method {
    let tensor = |dtype, size, offset| {
        let allocation = Some(Allocation { arena: 0, offset });
        let (sizes, dynamic) = (vec![size], false);
        Value::Tensor(Tensor {
            hides_data: false,
            dtype,
            sizes,
            dynamic,
            allocation,
            data: None,
            name: None,
        })
    };
    let floats = offsets.iter().map(|&offset| tensor(DType::F32, 4, offset));
    let rest = [tensor(DType::Bool, 1, 127), Value::Scalar(Scalar::Bool(false))];
    Method {
        name: "forward".to_owned(),
        values: floats.chain(rest).collect(),
        inputs: vec![0, offsets.len()],
        outputs: vec![offsets.len() - 1],
        instructions: instructions.into(),
        arenas: vec![128],
        ..Method::default()
    }
}

fn neg(from: usize, to: usize) -> Instruction {
    Instruction::Kernel { operator: "aten::neg.out".to_owned(), args: vec![from, to, to] }
}

fn jump(condition: usize, destination: usize) -> Instruction {
    Instruction::JumpFalse { condition, destination }
}

pub(crate) fn tensor(method: &mut Method, value: usize) -> &mut Tensor {
    let Value::Tensor(tensor) = &mut method.values[value] else { panic!("no tensor") };
    tensor
}

fn with_state(mut method: Method, value: usize) -> Method {
    tensor(&mut method, value).data = Some(Constant::new(&[4], &[1.0_f32; 4]).unwrap());
    method
}

/// The result of the false arm is at 32, and a later tensor is at `later`.
fn escaping(later: u64) -> Program {
    let moved = |from| Instruction::Move { from, to: 3 };
    let arms = [jump(6, 4), neg(0, 1), moved(1), jump(7, 6), neg(0, 2), moved(2)];
    let instructions = [&arms[..], &[neg(0, 4), neg(3, 5)]].concat();
    let method = foreign(&[0, 16, 32, 48, later, 80], instructions);
    Program { methods: vec![method], ..Program::default() }
}

#[test]
fn a_finding_names_the_producer_the_overwriter_the_reader_and_the_branch() {
    assert_eq!(report(&escaping(48)).verdict, Verdict::Assumed);
    assert_eq!(
        report(&escaping(32)).findings[0].to_string().lines().map(str::trim).collect::<Vec<_>>()
            [..8],
        [
            "error[overwritten]: %3 is overwritten by %4 before it is read",
            "method | forward",
            "value | %3: float32[4]",
            "bytes | 32..48 of arena 0",
            "produced by | instruction 4: aten::neg.out",
            "overwritten by | instruction 6: aten::neg.out",
            "read by | instruction 7: aten::neg.out",
            "when | the condition of instruction 0 is false",
        ]
    );
}

#[test]
fn a_checked_call_stops_only_on_the_branch_that_corrupts_and_with_the_same_finding() {
    let bytes = Bytes::copy_of(&escaping(32).to_bytes()).unwrap();
    let mut model = Model::load(bytes, "forward", ops::ALL).unwrap();
    let mut call = |truth: bool| {
        model.set_input(0, runtime::Tensor::new(&[4], &[1.0_f32; 4]).unwrap()).unwrap();
        model.input_mut(1, &[1]).unwrap().bytes().fill(truth.into());
        model.execute_checked()
    };
    assert_eq!(call(true), Ok(()));
    let Err(CheckError::Fault(fault)) = call(false) else { panic!("no fault") };
    let finding = Finding::of(model.method().meta(), &fault, model.branches());
    assert_eq!(report(&escaping(32)).findings, [finding]);
}

#[test]
fn a_value_that_is_lost_on_one_trip_of_a_loop_is_missed_on_the_next() {
    let body = [neg(0, 1), neg(1, 2), neg(2, 3)];
    assert!(kinds([foreign(&[0, 16, 32, 16], body.clone())]).is_empty());
    let looped = [&body[..], &[jump(4, 1)]].concat();
    assert_eq!(kinds([foreign(&[0, 16, 32, 16], looped)]), ["overwritten"]);
}

#[test]
fn state_must_last_until_the_next_call() {
    let method = |last| with_state(foreign(&[0, 16, 32, last], [neg(1, 2), neg(2, 3)]), 1);
    assert!(kinds([method(48)]).is_empty());
    assert_eq!(kinds([method(16)]), ["overwritten"]);
}

#[test]
fn each_other_fault_of_a_foreign_program_has_its_kind() {
    let moved = Instruction::Move { from: 0, to: 1 };
    let cases = [
        ("undefined", foreign(&[0, 16, 32], [neg(1, 2)])),
        ("undefined", foreign(&[0, 16], [jump(2, 2), neg(0, 1)])),
        ("no-initial-value", foreign(&[0, 16, 32], [neg(1, 2), neg(0, 1)])),
        ("overlap", foreign(&[0, 8], [neg(0, 1)])),
        ("view-of-moved", foreign(&[0, 16, 16, 32], [moved.clone(), neg(2, 3)])),
        ("out-of-range", foreign(&[0, 120], [neg(0, 1)])),
        ("misaligned", foreign(&[0, 18], [neg(0, 1)])),
        ("redirected", with_state(foreign(&[0, 16], [moved]), 1)),
    ];
    for (kind, method) in cases {
        assert_eq!(kinds([method]), [kind]);
    }
}

#[test]
fn a_nop_must_find_its_pieces_in_place() {
    let mut program = nops::shuffle(2);
    assert_eq!(report(&program).verdict, Verdict::Assumed);
    tensor(&mut program.methods[0], 5).allocation = Some(Allocation { arena: 0, offset: 16 });
    assert_eq!(report(&program).findings[0].kind, "misplaced");
}

#[test]
fn a_method_may_not_use_the_bytes_of_state_that_others_share() {
    let in_second_arena = |name: &str, mut method: Method| {
        (method.name, method.arenas) = (name.to_owned(), vec![128, 16]);
        tensor(&mut method, 1).allocation = Some(Allocation { arena: 1, offset: 0 });
        method
    };
    let [first, second] = ["first", "second"].map(|name| {
        let mut method = with_state(foreign(&[0, 16, 32], [neg(1, 2)]), 1);
        tensor(&mut method, 1).name = Some("total".to_owned());
        in_second_arena(name, method)
    });
    let careless = in_second_arena("careless", foreign(&[0, 16], [neg(0, 1)]));
    assert!(kinds([first.clone(), second.clone()]).is_empty());
    assert_eq!(kinds([first, second, careless]), ["shared-state"]);
}

#[test]
fn an_undeclared_operator_leaves_the_verdict_unknown() {
    let call = Instruction::Kernel { operator: "mine::twist.out".to_owned(), args: vec![0, 1] };
    let report = report(&Program { methods: vec![foreign(&[0, 16], [call])], named_data: vec![] });
    assert_eq!(report.verdict, Verdict::Unknown);
    assert!(report.unknown[0].contains("mine::twist.out"));
}

fn nested(b: &mut Builder, x: ValueId, depth: usize) -> Result<Vec<ValueId>> {
    let y = b.call("flip", args![x, vec![0]], floats(&[4]))?;
    if depth == 0 {
        return Ok(vec![y]);
    }
    let predicate = flag(b, y, 0)?;
    b.cond(predicate, |b| nested(b, y, depth - 1), |_| Ok(vec![x]))
}

#[test]
fn forty_conds_are_proved_in_a_row_or_nested_without_trying_each_path() {
    for (in_a_row, depth) in [(40, 1), (1, 40)] {
        let mut b = Builder::new();
        let x = b.input("x", floats(&[4]));
        let y = (0..in_a_row).fold(x, |x, _| nested(&mut b, x, depth).unwrap()[0]);
        b.output("y", y);
        let program = image_of(&b.finish().unwrap(), &Options::default());
        assert_eq!(report(&program).verdict, Verdict::Proved);
    }
}
