//! What a failed call, a damaged file or a changed file can do to later answers.

use std::fs;

use arenite::emitter::{Builder, Constant, Graph, Options, Target, TensorType, args, compile};
use arenite::runtime::{Bytes, DType, LoadError, Model, ModelError, RunError, Tensor, ops};

use crate::plans::floats;

/// Adds 1 to `h` and to `g`, and gives `table[i]`, before that or after it.
fn counter(looks_up_first: bool) -> Graph {
    let mut b = Builder::new();
    let [h, g] = ["h", "g"].map(|name| b.weight(name, Constant::new(&[1], &[0.0_f32]).unwrap()));
    let i = b.input("i", TensorType::new(DType::I64, [1]));
    let mut table = b.constant(Constant::new(&[1], &[1.0_f32]).unwrap());
    if looks_up_first {
        table = b.call("index_select", args![table, 0, i], floats(&[1])).unwrap();
    }
    let [next, other] = [h, g].map(|state| b.pointwise("add", args![state, table]).unwrap());
    b.assign(h, next).and(b.assign(g, other)).unwrap();
    let sum = b.pointwise("add", args![next, other]).unwrap();
    let y = b.call("index_select", args![sum, 0, i], floats(&[1])).unwrap();
    b.output("y", y);
    b.finish().unwrap()
}

fn program<const N: usize>(methods: [(&str, Graph); N]) -> Vec<u8> {
    let mut options = Options::default();
    options.target = Target::Host;
    compile(methods, &options).unwrap().to_bytes()
}

fn load(program: &[u8]) -> Result<Model, ModelError> {
    Model::load(Bytes::copy_of(program).unwrap(), "forward", ops::ALL)
}

fn call(model: &mut Model, index: i64) -> Result<f32, RunError> {
    model.set_input(0, Tensor::new(&[1], &[index]).unwrap())?;
    model.execute()?;
    Ok(model.output_tensor(0)?.data::<f32>().unwrap()[0])
}

#[test]
fn a_call_that_fails_before_it_writes_state_changes_nothing() {
    let mut model = load(&program([("forward", counter(true))])).unwrap();
    assert!(matches!(call(&mut model, 9), Err(RunError::Instruction { .. })));
    assert_eq!(call(&mut model, 0), Ok(2.0));
}

#[test]
fn state_that_a_failed_call_wrote_must_all_be_set_or_reset() {
    let mut model = load(&program([("forward", counter(false))])).unwrap();
    call(&mut model, 9).unwrap_err();
    let tensors = model.method().meta().tensors().flatten();
    let states: Vec<_> = tensors.filter(|it| it.name().is_some()).map(|it| it.index()).collect();
    for state in states {
        assert_eq!(call(&mut model, 0), Err(RunError::SpoiledState));
        model.set_state(state, Tensor::new(&[1], &[4.0_f32]).unwrap()).unwrap();
    }
    assert_eq!(call(&mut model, 0), Ok(10.0));

    call(&mut model, 9).unwrap_err();
    model.reset().unwrap();
    assert_eq!(call(&mut model, 0), Ok(2.0));
}

#[test]
fn a_cancelled_call_spoils_state_for_every_method_that_shares_it() {
    let program = program([("forward", counter(false)), ("other", counter(true))]);
    let mut model = load(&program).unwrap();
    model.limit_steps(1);
    assert_eq!(call(&mut model, 0), Err(RunError::StepLimit { limit: 1 }));
    model.select("other").unwrap();
    assert_eq!(call(&mut model, 0), Err(RunError::SpoiledState));
}

#[test]
fn a_flipped_bit_in_a_weight_keeps_a_model_from_loading() {
    let mut program = program([("forward", counter(true))]);
    let one = program.windows(4).rposition(|bytes| bytes == 1.0_f32.to_le_bytes()).unwrap();
    program[one + 3] ^= 0x40;
    assert!(matches!(load(&program), Err(ModelError::Load(LoadError::WrongChecksum))));
}

#[test]
fn a_model_does_not_depend_on_its_file() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, program([("forward", counter(true))])).unwrap();
    let mut model = Model::open(&file).unwrap();
    fs::write(&file, []).unwrap();
    assert_eq!(call(&mut model, 0), Ok(2.0));
}
