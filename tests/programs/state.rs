//! State between calls, and inputs that the model changes.

use arenite::emitter::{Builder, Constant, Options, ValueId, args, compile};

use crate::common::{call, image_of, with_method};
use crate::plans::{called, floats};

fn state(b: &mut Builder, name: &str, initial: f32) -> ValueId {
    b.weight(name, Constant::new(&[1], &[initial]).unwrap())
}

#[test]
fn state_starts_at_its_initial_value_is_updated_in_place_and_resets() {
    let mut b = Builder::new();
    let (total, x) = (state(&mut b, "total", 5.0), b.input("x", floats(&[1])));
    let sum = b.pointwise("add", args![total, x]).unwrap();
    b.assign(total, sum).unwrap();
    b.output("sum", sum);
    let program = image_of(&b.finish().unwrap(), &Options::default());

    assert_eq!(called(&program.methods[0]), ["add"]);
    with_method(&program, |method| {
        assert_eq!(call(method, &[(&[1], &[1.0])]), [[6.0]]);
        assert_eq!(call(method, &[(&[1], &[2.0])]), [[8.0]]);
        method.reset().unwrap();
        assert_eq!(call(method, &[(&[1], &[2.0])]), [[7.0]]);
    });
}

#[test]
fn buffers_that_swap_and_an_output_of_old_state_see_no_new_value() {
    let mut b = Builder::new();
    let (front, back) = (state(&mut b, "front", 1.0), state(&mut b, "back", 2.0));
    b.assign(front, back).unwrap();
    b.assign(back, front).unwrap();
    b.output("old", front);
    with_method(&image_of(&b.finish().unwrap(), &Options::default()), |method| {
        assert_eq!([(); 4].map(|()| call(method, &[])[0][0]), [1.0, 2.0, 1.0, 2.0]);
    });
}

#[test]
fn two_buffers_of_one_name_are_an_error() {
    let mut b = Builder::new();
    let [first, second] = [(); 2].map(|()| state(&mut b, "total", 1.0));
    b.assign(first, second).unwrap();
    let error = compile([("forward", b.finish().unwrap())], &Options::default()).unwrap_err();
    assert!(error.to_string().contains("are named \"total\""), "{error}");
}

#[test]
fn a_mutated_input_comes_first_among_the_outputs() {
    let mut b = Builder::new();
    let x = b.input("x", floats(&[1]));
    let negated = b.pointwise("neg", args![x]).unwrap();
    b.assign(x, negated).unwrap();
    b.output("before", x);
    with_method(&image_of(&b.finish().unwrap(), &Options::default()), |method| {
        assert_eq!(call(method, &[(&[1], &[3.0])]), [[-3.0], [3.0]]);
    });
}
