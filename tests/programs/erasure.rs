//! Cat, slice and select cost no instruction where placement can do their work.

use arenite::emitter::{Builder, Dim, Error, Graph, Options, TensorType, ValueId, args, compile};
use arenite::runtime::DType;

use crate::common::{call, image_of, nops, oracle, with_method};
use crate::plans::{Result, called, floats};

const X: [f32; 8] = [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0];

fn graph(body: impl FnOnce(&mut Builder, ValueId) -> Result<ValueId>) -> Graph {
    let mut b = Builder::new();
    let x = b.input("x", floats(&[4, 2]));
    let y = body(&mut b, x).unwrap();
    b.output("y", y);
    b.finish().unwrap()
}

/// Checks the answer, and gives the operators that the planned program calls.
fn calls_for(graph: &Graph, expected: &[f32]) -> Vec<String> {
    for options in [oracle(), Options::default()] {
        let outputs =
            with_method(&image_of(graph, &options), |method| call(method, &[(&[4, 2], &X)]));
        assert_eq!(outputs, [expected]);
    }
    called(&image_of(graph, &Options::default()).methods[0])
        .into_iter()
        .map(str::to_owned)
        .collect()
}

/// `cat([x[2:] * x[-4], -x[:2]])`
fn shuffled(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let (tail, row, head) = (b.slice(x, 0, 2, 100)?, b.select(x, 0, -4)?, b.slice(x, 0, 0, -2)?);
    let parts = [b.pointwise("mul", args![tail, row])?, b.pointwise("neg", args![head])?];
    b.cat(&parts, 0)
}

const SHUFFLED: [f32; 8] = [5.0, 12.0, 7.0, 16.0, -1.0, -2.0, -3.0, -4.0];

#[test]
fn outer_cats_slices_and_selects_are_erased() {
    assert_eq!(calls_for(&graph(shuffled), &SHUFFLED), ["mul", "neg"]);
}

#[test]
fn inner_slices_and_cats_stay_as_copies() {
    let graph = graph(|b, x| {
        let columns = [b.slice(x, 1, 1, 2)?, b.slice(x, 1, 0, 1)?];
        b.cat(&columns, 1)
    });
    let swapped = [2.0, 1.0, 4.0, 3.0, 6.0, 5.0, 8.0, 7.0];
    assert_eq!(calls_for(&graph, &swapped), ["slice_copy", "slice_copy", "cat"]);
}

#[test]
fn one_tensor_cannot_sit_twice_in_a_cat() {
    let graph = graph(|b, x| b.cat(&[x, x], 0));
    assert_eq!(calls_for(&graph, &[X, X].concat()), ["cat"]);
}

#[test]
fn a_slice_keeps_its_elements_when_its_base_is_overwritten() {
    let graph = graph(|b, x| {
        let row = b.select(x, 0, 0)?;
        let negated = b.pointwise("neg", args![x])?;
        b.pointwise("add", args![negated, row])
    });
    calls_for(&graph, &[0.0, 0.0, -2.0, -2.0, -4.0, -4.0, -6.0, -6.0]);
}

#[test]
fn a_slice_of_fixed_size_waits_for_an_end_that_is_computed() {
    let (mut b, length) = (Builder::new(), Dim::dynamic("length", 8..=16));
    let x = b.input("x", floats(&[4]));
    b.input("y", TensorType::new(DType::F32, [length.clone()]));
    let tail = b.call("slice_copy", args![x, 0, 1, length], floats(&[3])).unwrap();
    b.output("tail", tail);
    let graph = b.finish().unwrap();
    for options in [oracle(), Options::default()] {
        let inputs: [(&[_], &[_]); 2] = [(&[4], &X[..4]), (&[8], &X)];
        let outputs = with_method(&image_of(&graph, &options), |method| call(method, &inputs));
        assert_eq!(outputs, [[2.0, 3.0, 4.0]]);
    }
}

#[test]
fn the_runtime_runs_a_program_with_its_nops_left_in() {
    let program = nops::shuffle(1);
    assert_eq!(
        called(&program.methods[0]),
        ["_slice_copy_nop", "_select_copy_nop", "_slice_copy_nop", "mul", "neg", "_cat_nop"]
    );
    let x: Vec<_> = (1..=16).map(|x| x as f32).collect();
    let expected =
        [9, 20, 33, 48, 13, 28, 45, 64, -1, -2, -3, -4, -5, -6, -7, -8].map(|x| x as f32);
    assert_eq!(with_method(&program, |method| call(method, &[(&[4, 4], &x)])), [expected]);
}

#[test]
fn a_nop_that_reaches_the_emitter_is_an_error() {
    let graph = graph(|b, x| b.call("_cat_nop", args![vec![x]], floats(&[4, 2])));
    let error = compile([("forward", graph)], &Options::default()).unwrap_err();
    assert!(matches!(error, Error::Nop("aten::_cat_nop.out")), "{error}");
}

#[test]
fn a_long_chain_of_shifts_does_not_walk_through_the_arena() {
    let graph = graph(|b, x| (0..3000).try_fold(x, |x, _| shuffled(b, x)));
    let method = &image_of(&graph, &Options::default()).methods[0];
    assert_eq!(called(method), ["mul", "neg"].repeat(3000));
    assert!(method.arenas[0] <= 2 * 32, "{:?}", method.arenas);
}
