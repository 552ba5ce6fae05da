//! Finding the first wrong layer: `run --dump` and `run --against`.

use std::io::Cursor;

use arenite::emitter::image::Program;
use arenite::emitter::{Builder, Options, TensorType, args, compile};
use arenite::runtime::DType;
use arenite::{Array, Call, InputKey, Names, open_program};

use crate::harness::{Folder, filled};

fn keys(folder: &Folder, name: &str) -> Vec<String> {
    let archive = zip::ZipArchive::new(Cursor::new(folder.read(name))).unwrap();
    archive.file_names().map(|name| name.trim_end_matches(".npy").to_owned()).collect()
}

fn dumped(folder: &Folder, call: usize, name: &str) -> Array {
    let mut arrays = folder.read_calls("dump.npz").swap_remove(call).inputs.into_iter();
    arrays.find(|(key, _)| *key == InputKey::Name(name.to_owned())).expect(name).1
}

fn no_reuse() -> Options {
    let mut options = Options::default();
    (options.planning.reuse, options.planning.in_place) = (false, false);
    options
}

/// `-x * (x * x)`, with no reuse. Its values are named `neg`, `square` and `product`.
fn cube() -> Program {
    let mut b = Builder::new();
    let x = b.input("x", TensorType::new(DType::F32, [4]));
    let neg = b.pointwise("neg", args![x]).unwrap();
    let square = b.pointwise("mul", args![x, x]).unwrap();
    let product = b.pointwise("mul", args![neg, square]).unwrap();
    let y = b.pointwise("abs", args![product]).unwrap();
    [(neg, "neg"), (square, "square"), (product, "product")]
        .into_iter()
        .for_each(|(value, name)| b.name(value, name));
    b.output("y", y);
    compile([("forward", b.finish().unwrap())], &no_reuse()).unwrap().into_image()
}

#[test]
fn a_corrupted_plan_is_traced_to_the_first_value_that_it_spoils() {
    let (folder, mut program) = (Folder::with(&[]), cube());
    folder.write("right.pte", program.to_bytes());
    let files = open_program(folder.path("right.pte")).unwrap();
    let names = Names::of(&files.method("forward").unwrap());
    let values = &mut program.methods[0].values;
    let [neg, square] = ["neg", "square"]
        .map(|name| (0..values.len()).find(|&value| names.value(value) == Some(name)).unwrap());
    values[square] = values[neg].clone();
    folder.write("wrong.pte", program.to_bytes());

    folder.refuses("compile wrong.pte -o new.pte").saying(&["has changed since"]);

    // On zeros the corruption does not show.
    folder.write_calls("calls.npz", [0.0, 2.0].map(|x| Call::new([filled(&[4], x)])));
    folder
        .succeeds("run right.pte --calls calls.npz --against right.pte")
        .saying(&["8 values agree"]);
    folder.exits(1, "run wrong.pte --calls calls.npz --against right.pte").saying(&[
        "call 1: the first to differ is product (instruction 2)",
        "it is 16.0, not -8.0",
    ]);
}

#[test]
fn a_stock_program_is_compared_with_its_repair_by_its_own_numbers() {
    let folder = Folder::with(&["pte_sibling_conds"]);
    folder.succeeds("compile model.pte -o new.pte");
    let said = folder.exits(1, "run model.pte --calls calls.npz --against new.pte");
    let listing = folder.succeeds("inspect model.pte --json").json();
    let steps = listing["methods"][0]["instructions"].as_array().unwrap();
    let sum = steps.iter().position(|step| step.to_string().contains("aten::sum")).unwrap();
    said.saying(&["the first to differ is %", &format!("(instruction {sum})")]);
}

#[test]
fn layers_that_quantize_their_own_inputs_agree_with_their_export() {
    let folder = Folder::with(&["../exports/narrow_weights"]);
    folder.succeeds("compile model.pt2 -o host.pte --target host");
    folder.succeeds("run host.pte --calls calls.npz --against model.pt2").saying(&["values agree"]);
}

#[test]
fn a_planned_program_has_the_bits_of_one_with_no_reuse() {
    let folder = Folder::with(&["pt2_cache"]);
    folder.succeeds("compile model.pt2 -o planned.pte");
    folder.succeeds("compile model.pt2 -o plain.pte --no-reuse");
    let arena = |program: &str| {
        folder.succeeds(&format!("inspect {program} --json")).json()["methods"][0]["arena_bytes"]
            .as_u64()
    };
    assert!(arena("planned.pte") < arena("plain.pte"));
    for reference in ["plain.pte", "model.pt2"] {
        let run = format!("run planned.pte --calls calls.npz --against {reference}");
        folder.matches(&run).saying(&["values agree"]);
    }
}

#[test]
fn a_dump_has_each_value_by_its_name_and_its_call() {
    let folder = Folder::with(&[]);
    folder.write("model.pte", cube().to_bytes());
    folder.write_calls("calls.npz", [2.0, 3.0].map(|x| Call::new([filled(&[4], x)])));
    folder.succeeds("run model.pte --calls calls.npz --dump dump.npz");
    assert_eq!(dumped(&folder, 0, "square"), filled(&[4], 4.0));
    assert_eq!(dumped(&folder, 1, "product"), filled(&[4], -27.0));
    folder.refuses("run model.pte --calls calls.npz --dump calls.npz");
}

#[test]
fn a_dump_tells_the_trips_of_nested_loops_and_the_steps_of_a_node_apart() {
    let mut b = Builder::new();
    let x = b.input("x", TensorType::new(DType::F32, [2, 3]));
    let negate = |b: &mut Builder, _: &[_], element: &[_]| {
        let first = b.pointwise("abs", args![element[0]])?;
        let second = b.pointwise("neg", args![first])?;
        [first, second].into_iter().for_each(|value| b.name(value, "../neg"));
        Ok(vec![second])
    };
    let y = b.scan(&[], &[x], |b, _, row| b.scan(&[], row, negate)).unwrap();
    b.output("y", y[0]);
    let folder = Folder::with(&[]);
    let program = compile([("forward", b.finish().unwrap())], &no_reuse()).unwrap();
    folder.write("model.pte", program.to_bytes());
    folder.write_array("x.npy", &Array::new(&[2, 3], &[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0]).unwrap());

    folder.succeeds("run model.pte x.npy --dump dump.npz");
    assert_eq!(keys(&folder, "dump.npz").len(), 12);
    assert_eq!(dumped(&folder, 0, ".._neg[0][2]#0"), filled(&[], 3.0));
    assert_eq!(dumped(&folder, 0, ".._neg[1][0]"), filled(&[], -4.0));
}

#[test]
fn a_fused_convolution_is_dumped_in_the_layout_of_pytorch() {
    let folder = Folder::with(&["pte_channels_last_input"]);
    folder.succeeds("compile model.pte -o host.pte --target host");
    folder.succeeds("inspect host.pte").printing(&["arenite::"]);
    folder.matches("run host.pte --calls calls.npz --against model.pte --dump dump.npz -o out.npz");
    let output = &folder.read_calls("out.npz")[0].recorded[0];
    let dumped = &folder.read_calls("dump.npz")[0].inputs;
    // The convolution has it first, and then the permutation that makes the output.
    assert_eq!(dumped.iter().filter(|(_, array)| array == output).count(), 2);
}

#[test]
fn one_method_of_several_is_compared_with_its_own_export() {
    let folder = Folder::with_sample();
    folder.succeeds("compile a=digits.pt2 b=digits.pt2 -o two.pte");
    folder
        .matches("run two.pte --calls calls.npz --method b --against digits.pt2")
        .saying(&["values agree with digits.pt2"]);
}
