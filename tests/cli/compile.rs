//! `arenite compile`, and the commands that compile a `.pt2` on their way.

use std::fs;

use arenite::Array;

use crate::harness::{Folder, filled};

const COMPILE: &str = "compile model.pt2 -o out.pte";

#[test]
fn a_compiled_program_gives_pytorchs_answers_on_every_target() {
    let folder = Folder::with(&["pt2_non_persistent"]);
    for target in ["portable", "host", "mcu"] {
        folder.succeeds(&format!("{COMPILE} --target {target}"));
        folder.matches("run out.pte --calls calls.npz");
    }
}

#[test]
fn quantized_io_is_refused_for_a_float_model() {
    let folder = Folder::with(&["pt2_non_persistent"]);
    folder.refuses(&format!("{COMPILE} --quantized-io")).saying(&["quantize it first"]);
    assert!(!folder.path("out.pte").exists());
}

#[test]
fn the_same_export_gives_the_same_bytes_under_any_name() {
    let folder = Folder::with_sample();
    fs::copy(folder.path("digits.pt2"), folder.path("copy.pt2")).unwrap();
    folder.succeeds("compile digits.pt2 -o first.pte");
    folder.succeeds("compile copy.pt2 -o second.pte");
    assert!(folder.read("first.pte") == folder.read("second.pte"));
}

#[test]
fn every_unsupported_operator_is_listed_with_its_node() {
    Folder::with(&["pt2_unsupported"]).refuses(COMPILE).saying(&[
        "aten.linalg_det.default (node \"linalg_det\")",
        "aten.linalg_eigvalsh.default (node \"linalg_eigvalsh\")",
    ]);
}

#[test]
fn a_failed_compile_leaves_an_existing_output_untouched() {
    let folder = Folder::with(&["pt2_unsupported"]);
    folder.write("out.pte", "earlier");
    folder.refuses(COMPILE);
    assert_eq!(folder.read("out.pte"), b"earlier");
}

#[test]
fn the_output_may_not_replace_the_export() {
    Folder::with(&["fixed_integer"])
        .refuses("compile model.pt2 -o model.pt2")
        .saying(&["also an input"]);
}

#[test]
fn several_exports_become_methods_that_share_their_state() {
    let folder = Folder::with(&["pt2_methods", "pte_shared_state"]);
    folder.succeeds("compile forward.pt2 peek.pt2 load=load.pt2 -o out.pte");
    folder.matches("run out.pte --calls calls.npz --methods methods.txt");
}

#[test]
fn a_list_of_methods_has_a_name_on_each_line_however_it_was_saved() {
    let folder = Folder::with(&["pt2_methods", "pte_shared_state"]);
    folder.write("peek in.pt2", folder.read("peek.pt2"));
    let mut compile = folder.command("compile forward.pt2 load.pt2 -o out.pte");
    assert!(compile.arg("peek in.pt2").status().unwrap().success());

    let list = String::from_utf8(folder.read("methods.txt")).unwrap().replace("peek", "peek in");
    let marked = format!("\u{feff}{}\r\n", list.replace('\n', " \r\n"));
    let utf16 = marked.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for file in [list.into_bytes(), marked.into_bytes(), utf16] {
        folder.write("methods.txt", file);
        folder.matches("run out.pte --calls calls.npz --methods methods.txt");
    }
}

#[test]
fn a_flag_that_cannot_change_a_compiled_program_gets_a_warning() {
    let folder = Folder::with(&["fixed_integer"]);
    for (arguments, flags) in [
        ("inspect model.pte --target mcu --bank sram=1K", "--target, --bank,"),
        ("run model.pte --calls calls.npz --no-reuse", "--no-reuse"),
        ("embed model.pte -o model.rs --target mcu", "--target"),
        ("compile model.pte -o out.pte --bound x:0=1", "--bound"),
    ] {
        folder.succeeds(arguments).saying(&["warning: model.pte", flags]);
    }
    for arguments in ["inspect model.pte", "inspect model.pt2 --target mcu"] {
        assert_eq!(folder.succeeds(arguments).stderr, "");
    }
}

#[test]
fn a_name_that_an_unset_variable_has_left_empty_is_refused() {
    let folder = Folder::with(&["fixed_integer"]);
    folder.refuses("compile =model.pt2 -o out.pte").saying(&["=model.pt2"]);
    folder.refuses("compile model.pt2 -o out.pte --bank =64K").saying(&["expected a name"]);
}

#[test]
fn methods_store_their_common_weights_once() {
    let folder = Folder::with_sample();
    folder.succeeds("compile digits.pt2 -o one.pte");
    folder.succeeds("compile a=digits.pt2 b=digits.pt2 -o two.pte");
    folder.matches("run two.pte --method b --calls calls.npz");
    let largest_weight = 10 * 256 * size_of::<f32>();
    assert!(folder.read("two.pte").len() < folder.read("one.pte").len() + largest_weight);
}

#[test]
fn two_methods_may_not_have_one_name() {
    Folder::with(&["pt2_methods"])
        .refuses("compile step=peek.pt2 step=load.pt2 -o out.pte")
        .saying(&["two methods are named \"step\""]);
}

#[test]
fn a_mutated_input_comes_first_among_the_outputs_as_in_stock() {
    let folder = Folder::with(&["mutated_input"]);
    folder.write_array("x.npy", &filled(&[2, 4], 2.0));
    folder.succeeds("run model.pt2 x.npy -o ours.npz");
    folder.succeeds("run model.pte x.npy -o stock.npz");
    assert_eq!(folder.read_calls("ours.npz"), folder.read_calls("stock.npz"));
}

#[test]
fn inputs_go_by_their_names_in_pytorch() {
    let folder = Folder::with(&["fixed_integer", "numpy_arrays"]);
    folder.succeeds("run model.pt2 x=plain.npy").printing(&["5.2500"]);
    folder.succeeds("run model.pt2 --calls named.npz").printing(&["5.2500"]);
    folder
        .refuses("run model.pt2 plain.npy x=plain.npy")
        .saying(&["(x: float32[2, 4]) is given twice"]);
}

#[test]
fn a_failed_instruction_is_traced_to_its_node() {
    let folder = Folder::with(&["index_out_of_range"]);
    folder.write_array("ids.npy", &Array::new(&[2], &[0_i64, 6]).unwrap());
    folder
        .refuses("run model.pt2 ids.npy")
        .saying(&["index 6 is out of range", "in node embedding"]);
}
