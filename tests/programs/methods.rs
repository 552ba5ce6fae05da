//! Several methods in one program, with their weights stored once and their state shared.

use std::mem::MaybeUninit;

use arenite::emitter::image::Value;
use arenite::emitter::{
    Bank, Builder, Constant, Graph, Options, StateSharing, Target, args, compile,
};
use arenite::runtime::{Aligned, Bytes, MemoryManager, Method, Model, Program, ops};

use crate::common::call;
use crate::plans::floats;
use crate::verify::{report, tensor};

const WEIGHTS: usize = 4096;

/// Gives `total + x * mean(weight)`, and if it `writes` keeps that as the total.
fn method(start: f32, writes: bool) -> Graph {
    let mut b = Builder::new();
    let total = b.weight("total", Constant::new(&[1], &[start]).unwrap());
    let weight = b.weight("weight", Constant::new(&[WEIGHTS], &[2.0_f32; WEIGHTS]).unwrap());
    let x = b.input("x", floats(&[1]));
    let scaled = b.pointwise("mul", args![weight, x]).unwrap();
    let mean = b.call("mean.out", args![scaled, vec![0], true], floats(&[1])).unwrap();
    let sum = b.pointwise("add", args![total, mean]).unwrap();
    if writes {
        b.assign(total, sum).unwrap();
    }
    b.output("sum", sum);
    b.finish().unwrap()
}

#[test]
fn methods_share_their_state_through_one_arena_and_their_weights_in_the_file() {
    let methods = [("add", method(5.0, true)), ("peek", method(5.0, false))];
    let bytes = Bytes::copy_of(&compile(methods, &Options::default()).unwrap().to_bytes()).unwrap();
    assert!(bytes.len() < 2 * 4 * WEIGHTS);

    let (mut work, mut state) = (Aligned([0; 5 * WEIGHTS]), Aligned([0; 12]));
    let mut tables = Aligned([MaybeUninit::uninit(); 4096]);
    for (nth, (name, expected)) in
        [("add", 7.0), ("peek", 9.0), ("add", 9.0), ("peek", 11.0)].into_iter().enumerate()
    {
        work.0.fill(0xFF);
        let arenas = &mut [&mut work.0[..], &mut state.0[..]];
        let memory = MemoryManager::new(&mut tables.0, arenas);
        let memory = if nth == 0 { memory } else { memory.keeping_state() };
        let meta = Program::parse(&bytes).unwrap().method(name).unwrap();
        let mut method = Method::load(meta, ops::ALL, memory).unwrap();
        assert_eq!(call(&mut method, &[(&[1], &[1.0])]), [[expected]], "call {nth}");
    }
}

#[test]
fn shared_state_that_one_method_keeps_elsewhere_is_a_violation() {
    let mut state = Bank::new("state", 64);
    state.state = true;
    let mut state_first = Options::default();
    state_first.banks = vec![state, Bank::new("work", 1 << 20)];
    for (mut options, arena) in [(Options::default(), 1), (state_first, 0)] {
        options.target = Target::Host;
        let methods = [("add", method(5.0, true)), ("peek", method(5.0, false))];
        let mut program = compile(methods, &options).unwrap().into_image();
        let peek = &mut program.methods[1];
        let is_state = |value: &Value| matches!(value, Value::Tensor(it) if it.name.is_some());
        let total = peek.values.iter().position(is_state).unwrap();
        tensor(peek, total).allocation.as_mut().unwrap().offset = 4;
        peek.arenas[arena] = 8;
        let kinds: Vec<_> = report(&program).findings.iter().map(|it| it.kind).collect();
        assert_eq!(kinds, ["shared-state"]);
    }
}

#[test]
fn a_program_with_no_method_is_an_error() {
    let error = compile(Vec::<(&str, Graph)>::new(), &Options::default()).unwrap_err();
    assert!(error.to_string().contains("at least one method"), "{error}");
}

#[test]
fn an_operator_that_the_options_lack_is_named() {
    let mut b = Builder::new();
    let x = b.input("x", floats(&[1]));
    let y = b.pointwise("neg", args![x]).unwrap();
    b.output("y", y);
    let mut options = Options::default();
    options.operators = &[];
    let error = compile([("forward", b.finish().unwrap())], &options).unwrap_err();
    assert!(error.to_string().contains("calls aten::neg.out; add it"), "{error}");
}

#[test]
fn state_of_one_name_with_two_initial_values_is_an_error() {
    let methods = [("add", method(5.0, true)), ("peek", method(6.0, false))];
    let error = compile(methods, &Options::default()).unwrap_err().to_string();
    assert!(
        error.contains("\"total\" has another type or initial value in method \"peek\""),
        "{error}"
    );
}

/// Adds `step` to its total.
fn counter(step: f32) -> Graph {
    let mut b = Builder::new();
    let total = b.weight("total", Constant::new(&[1], &[0.0_f32]).unwrap());
    let step = b.weight("step", Constant::new(&[1], &[step]).unwrap());
    let sum = b.pointwise("add", args![total, step]).unwrap();
    b.assign(total, sum).unwrap();
    b.output("sum", sum);
    b.finish().unwrap()
}

#[test]
fn two_models_share_a_buffer_only_if_the_user_says_so() {
    let totals = |state| {
        let mut options = Options::default();
        options.state = state;
        let compiled = compile([("ones", counter(1.0)), ("tens", counter(10.0))], &options)?;
        let bytes = Bytes::copy_of(&compiled.to_bytes()).unwrap();
        let mut model = Model::load(bytes, "ones", ops::ALL).unwrap();
        let totals = ["ones", "tens", "ones"].map(|method| {
            model.select(method).unwrap();
            model.execute().unwrap();
            model.output_tensor(0).unwrap().data::<f32>().unwrap()[0]
        });
        Ok::<_, arenite::emitter::Error>((totals, compiled.shared_state().len()))
    };
    let error = totals(StateSharing::default()).unwrap_err().to_string();
    assert!(error.contains("\"step\" differ") && error.contains("--state separate"), "{error}");
    assert_eq!(totals(StateSharing::Shared).unwrap(), ([1.0, 11.0, 12.0], 1));
    assert_eq!(totals(StateSharing::Separate).unwrap(), ([1.0, 10.0, 2.0], 0));
}

#[test]
fn state_is_apart_from_the_arena_that_another_method_overwrites() {
    let mut b = Builder::new();
    let x = b.input("x", floats(&[1]));
    b.output("x", x);
    let methods = [("count", counter(1.0)), ("echo", b.finish().unwrap())];
    let program = compile(methods, &Options::default()).unwrap().into_image();
    let arenas = |is_state: bool| {
        let values = program.methods.iter().flat_map(|method| &method.values);
        let arena = |value: &Value| match value {
            Value::Tensor(it) if it.name.is_some() == is_state => Some(it.allocation?.arena),
            _ => None,
        };
        values.filter_map(arena).collect::<Vec<_>>()
    };
    assert_eq!(arenas(true), [1]);
    assert!(arenas(false).contains(&0));
}
