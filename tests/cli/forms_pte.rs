//! The forms in which stock ExecuTorch's programs come.

use arenite::runtime::{Bytes, Model, Scalar, Tensor, ops};
use arenite::{Array, Call};

use crate::harness::{Folder, filled, form};

const RUN: &str = "run model.pte --calls calls.npz";
const RUN_METHODS: &str = "run model.pte --calls calls.npz --methods methods.txt";

#[test]
fn external_weights_come_from_the_data_file() {
    Folder::with(&["pte_external_weights"]).matches(&format!("{RUN} --data model.ptd"));
}

#[test]
fn a_missing_or_mismatched_external_weight_is_named() {
    let folder = Folder::with(&["pte_external_weights"]);
    folder.refuses(RUN).saying(&["\"first.weight\"", "--data"]);
    folder.refuses(&format!("{RUN} --data other.ptd")).saying(&[
        "\"first.weight\"",
        "float32[5, 4]",
        "float32[8, 4]",
    ]);
}

#[test]
fn a_data_file_that_is_cut_or_of_another_kind_is_refused() {
    let folder = Folder::with(&["pte_external_weights"]);
    folder.write("cut.ptd", &folder.read("model.ptd")[..1000]);
    folder.refuses(&format!("{RUN} --data cut.ptd")).saying(&["cut.ptd", "truncated"]);
    folder.refuses(&format!("{RUN} --data calls.npz")).saying(&["not a .ptd file"]);
}

#[test]
fn every_method_runs_and_keeps_its_state_while_others_do() {
    let said = Folder::with(&["pte_methods"]).matches(RUN_METHODS);
    assert!(!said.stderr.contains("warning"));
}

#[test]
fn a_constant_getter_needs_no_calls() {
    Folder::with(&["pte_methods"])
        .succeeds("run model.pte --method get_stop_ids")
        .printing(&["out0: int64[] = 2", "out1: int64[] = 7"]);
}

#[test]
fn an_unknown_method_is_refused_with_the_known_ones() {
    Folder::with(&["pte_methods"]).refuses("run model.pte --method decode").saying(&[
        "\"decode\"",
        "\"describe\"",
        "\"get_table\"",
    ]);
}

#[test]
fn a_list_of_methods_must_cover_every_call() {
    let folder = Folder::with(&["pte_methods"]);
    folder.write("methods.txt", "forward\n");
    folder.refuses(RUN_METHODS).saying(&["8 calls but only 1 method"]);
}

#[test]
fn methods_share_named_state() {
    Folder::with(&["pte_shared_state"]).matches(RUN_METHODS);
}

#[test]
fn a_reset_reaches_the_methods_that_are_not_selected() {
    let program = Bytes::open(form("pte_shared_state/model.pte")).unwrap();
    let mut model = Model::load(program, "load", ops::ALL).unwrap();
    let call = |model: &mut Model, method| {
        model.select(method).unwrap();
        model.set_input(0, Tensor::new(&[2, 4], &[1.0_f32; 8]).unwrap()).unwrap();
        model.execute().unwrap();
        model.output_tensor(0).unwrap().data::<f32>().unwrap()[0]
    };
    call(&mut model, "load");
    assert_eq!(call(&mut model, "peek"), 4.0);
    model.reset().unwrap();
    assert_eq!(call(&mut model, "forward"), 2.0);

    call(&mut model, "load");
    model.select("peek").unwrap();
    model.reset().unwrap();
    model.select("load").unwrap();
    assert_eq!(call(&mut model, "peek"), 1.0);
}

#[test]
fn state_without_an_initial_value_starts_at_zero_with_a_warning() {
    ["pte_state_without_initial_value", "pte_unplanned_state"].into_iter().for_each(starts_at_zero);
}

fn starts_at_zero(form: &str) {
    let folder = Folder::with(&[form]);
    let calls = [2.0, 4.0].map(|doubled_total| {
        let mut call = Call::new([filled(&[2, 4], 1.0)]);
        call.recorded.push(filled(&[2, 4], doubled_total));
        call
    });
    folder.write_calls("calls.npz", calls);
    let said = folder.matches(RUN).saying(&["warning", "initial value", "starts at zero"]);
    assert!(!said.stderr.contains("corrupt"), "{}", said.stderr);
}

#[test]
fn inputs_and_outputs_may_live_outside_the_arena() {
    Folder::with(&["pte_unplanned_io"]).matches(RUN);
}

#[test]
fn a_plan_may_have_several_arenas_and_an_empty_one() {
    let folder = Folder::with(&["pte_arenas"]);
    folder.matches(RUN);
    let arenas = &folder.succeeds("inspect model.pte --json").json()["methods"][0]["arenas"];
    assert_eq!((arenas.as_array().unwrap().len(), &arenas[1]), (3, &0.into()));
}

#[test]
fn a_listing_shows_the_source_lines_that_a_program_has() {
    let folder = Folder::with(&["pte_stack_traces"]);
    folder.matches(RUN);
    folder.succeeds("inspect model.pte").printing(&["make_forms.py:", "self.first(x).relu()"]);
}

#[test]
fn a_failed_instruction_is_traced_to_its_source_line() {
    let folder = Folder::with(&["index_out_of_range"]);
    folder.write_array("ids.npy", &Array::new(&[2], &[0_i64, 6]).unwrap());
    folder.refuses("run model.pte ids.npy -o out.npz").saying(&[
        "index 6 is out of range",
        "make_forms.py:",
        "return self.table(ids)",
    ]);
}

#[test]
fn a_channels_last_input_takes_a_row_major_array() {
    Folder::with(&["pte_channels_last_input"]).matches(RUN);
}

#[test]
fn a_delegate_is_refused_by_name_but_can_be_inspected() {
    let folder = Folder::with(&["pte_xnnpack"]);
    folder.refuses(RUN).saying(&["XnnpackBackend", "compile the model's .pt2"]);
    folder.succeeds("inspect model.pte").printing(&["delegate XnnpackBackend(", "cannot run"]);
}

#[test]
fn a_bundle_runs_given_calls_or_else_its_own() {
    let folder = Folder::with(&["bpte_bundled"]);
    folder.matches("run model.bpte --calls calls.npz");
    folder.matches("run model.bpte").saying(&["all 3 recorded outputs"]);
}

#[test]
fn a_bundled_case_that_fails_is_a_finding() {
    let folder = Folder::with(&["bpte_bundled"]);
    let calls = folder.read_calls("calls.npz");
    let expected = calls[1].recorded[0].tensor().bytes().unwrap();
    let mut bundle = folder.read("model.bpte");
    let at = bundle.windows(expected.len()).position(|bytes| bytes == expected).unwrap();
    bundle[at..][..4].copy_from_slice(&99.0_f32.to_le_bytes());
    folder.write("model.bpte", bundle);
    folder.exits(1, "run model.bpte").saying(&["call 1", "99.0 was recorded"]);
}

#[test]
fn no_change_of_one_byte_in_a_bundle_or_a_data_file_causes_a_panic() {
    use arenite::runtime::format::{Bundle, WeightFile};

    let refusals = |name, read: fn(&[u8]) -> Option<()>| {
        let whole = std::fs::read(form(name)).unwrap();
        assert_eq!(read(&whole), Some(()));
        let changes = (0..whole.len()).flat_map(|at| [0, 0x7f, 0xff].map(|byte| (at, byte)));
        let changed = changes.map(|(at, byte)| [&whole[..at], &[byte], &whole[at + 1..]].concat());
        changed.filter(|file| read(file).is_none()).count()
    };
    let bundles = refusals("bpte_bundled/model.bpte", |file| {
        arenite::Calls::from_bundle(&Bundle::parse(file).ok()?).ok().map(drop)
    });
    let weights = refusals("pte_external_weights/model.ptd", |file| {
        Array::try_from(WeightFile::parse(file).ok()?.get("second.weight").ok()??).ok().map(drop)
    });
    assert!(bundles > 0 && weights > 0);
}

#[test]
fn an_integer_that_was_fixed_at_export_keeps_its_value() {
    let folder = Folder::with(&["fixed_integer", "numpy_arrays"]);
    folder.matches(RUN);
    folder.succeeds("run model.pte plain.npy").printing(&["5.2500"]);
    folder.write_array("four.npy", &Array::of_scalar(Scalar::Int(4)));
    folder
        .refuses("run model.pte plain.npy four.npy")
        .saying(&["input 1 (3) was fixed at export, and was given 4"]);
}
