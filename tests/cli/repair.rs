//! `arenite compile` on programs.

use arenite::Call;

use crate::harness::{Folder, filled};

const COMPILE: &str = "compile model.pte -o new.pte";
const RUN: &str = "run new.pte --calls calls.npz";

#[test]
fn a_program_that_corrupts_a_moved_result_gives_the_right_answers_afterwards() {
    let folder = Folder::with(&["pte_sibling_conds"]);
    folder.exits(1, "run model.pte --calls calls.npz --checked");
    folder.matches("run model.pte --calls calls.npz").saying(&["repaired in memory"]);
    let said = folder.succeeds(COMPILE).printing(&["forward: arena "]);
    folder.matches(RUN);

    let numbers: Vec<u64> = said.stdout.split(' ').filter_map(|word| word.parse().ok()).collect();
    let facts = |program: &str| {
        let summary = folder.succeeds(&format!("inspect {program} --json")).json();
        let method = &summary["methods"][0];
        (
            method["arena_bytes"].as_u64().unwrap(),
            method["instructions"].as_array().unwrap().len() as u64,
        )
    };
    let (old, new) = (facts("model.pte"), facts("new.pte"));
    assert_eq!(numbers, [old.0, new.0, old.1, new.1]);
    assert!(new.0 < old.0 && new.1 < old.1);
}

#[test]
fn every_form_gives_the_same_answers_after_one_compile_and_after_two() {
    let forms = [
        "fixed_integer",
        "mutated_input",
        "pte_arenas",
        "pte_channels_last_input",
        "pte_dynamic_scan",
        "pte_unplanned_io",
    ];
    for form in forms {
        let folder = Folder::with(&[form]);
        folder.succeeds(COMPILE);
        folder.matches(&format!("{RUN} --against model.pte"));
        folder.succeeds("compile new.pte -o newer.pte --target host");
        folder.matches("run newer.pte --calls calls.npz");
    }
}

#[test]
fn methods_keep_their_names_their_constants_and_their_shared_state() {
    for form in ["pte_methods", "pte_shared_state"] {
        let folder = Folder::with(&[form]);
        folder.succeeds(COMPILE);
        folder.matches(&format!("{RUN} --methods methods.txt"));
        folder.succeeds("compile new.pte -o newer.pte");
        folder.matches("run newer.pte --calls calls.npz --methods methods.txt");
    }
}

#[test]
fn external_weights_must_be_given_and_move_into_the_program() {
    let folder = Folder::with(&["pte_external_weights"]);
    folder.refuses(COMPILE).saying(&["\"first.weight\"", "--data"]);
    folder.succeeds(&format!("{COMPILE} --data model.ptd"));
    folder.matches(RUN);
}

#[test]
fn state_without_an_initial_value_starts_at_zero_with_a_warning() {
    let folder = Folder::with(&["pte_state_without_initial_value"]);
    folder.succeeds(COMPILE).saying(&["warning", "starts at zero"]);
    let x = filled(&[2, 4], 1.0);
    folder.write_calls("calls.npz", [x.clone(), x].map(|x| Call::new([x])));
    folder.succeeds("run model.pte --calls calls.npz -o old.npz");
    folder.succeeds(&format!("{RUN} -o new.npz"));
    assert_eq!(folder.read_calls("new.npz"), folder.read_calls("old.npz"));
}

#[test]
fn a_view_whose_base_a_scan_does_not_record_is_neither_guessed_nor_run() {
    for form in ["pte_view_of_carry", "pte_view_of_outside"] {
        let folder = Folder::with(&[form]);
        folder.refuses(COMPILE).saying(&["from outside the loop", ".pt2"]);
        folder.refuses("run model.pte --calls calls.npz").saying(&["cannot be repaired", ".pt2"]);
    }
}

#[test]
fn strides_of_a_channels_last_input_count_its_elements_as_stock_stores_them() {
    let folder = Folder::with(&["pte_strided_channels_last"]);
    folder.matches("run model.pte --calls calls.npz").saying(&["repaired in memory"]);
}

#[test]
fn a_change_of_dim_order_gets_a_warning() {
    Folder::with(&["pte_channels_last_input"]).succeeds(COMPILE).saying(&["now row-major"]);
}

#[test]
fn a_delegate_is_refused_by_name() {
    Folder::with(&["pte_xnnpack"]).refuses(COMPILE).saying(&["XnnpackBackend", ".pt2"]);
}

#[test]
fn a_program_is_compiled_alone() {
    let folder = Folder::with(&["fixed_integer"]);
    folder.refuses("compile a=model.pt2 b=model.pte -o new.pte").saying(&["give it alone"]);
    folder.refuses("compile model.pte -o model.pte").saying(&["also an input"]);
}
