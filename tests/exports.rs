//! Exports that lean on the importer give PyTorch's answers. `fixtures/make_exports.py` makes them.

use std::fs;
use std::io::{Cursor, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arenite::emitter::{self, Compiled, Graph, ImportOptions, Options, Target, compile};
use arenite::runtime::Bytes;
use arenite::{Array, Call, Calls, Session, Summary, Tolerance};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

fn fixture(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(path)
}

fn export(case: &str) -> Vec<u8> {
    fs::read(fixture(&format!("exports/{case}/model.pt2"))).unwrap()
}

fn import(export: Vec<u8>, bounds: &[(&str, i64)]) -> Result<Graph, emitter::Error> {
    let mut options = ImportOptions::default();
    options.bounds.extend(bounds.iter().map(|&(name, bound)| (name.to_owned(), bound)));
    Graph::from_pt2(Arc::new(export), &options)
}

fn program(graph: Graph, target: Target) -> Compiled {
    let mut options = Options::default();
    options.target = target;
    compile([("forward", graph)], &options).unwrap()
}

fn load(program: Compiled) -> Session {
    Session::new(Bytes::copy_of(&program.to_bytes()).unwrap().into(), None).unwrap()
}

/// Also holds a portable program to the operators of stock ExecuTorch.
fn session(program: Compiled) -> Session {
    assert_eq!(program.warnings(), []);
    load(program)
}

/// Each export of a case, as saved and decomposed, for each target.
fn programs(case: &str) -> impl Iterator<Item = Compiled> {
    let core = fs::read(fixture(&format!("exports/{case}/core.pt2")));
    [export(case)].into_iter().chain(core).flat_map(|export| {
        let graph = import(export, &[]).unwrap();
        [Target::Portable, Target::Host, Target::Mcu].map(|target| program(graph.clone(), target))
    })
}

fn assert_answers(case: &str, open: fn(Compiled) -> Session) {
    let calls = Calls::read(fixture(&format!("exports/{case}/calls.npz"))).unwrap();
    for (nth, mut session) in programs(case).map(open).enumerate() {
        for call in &calls {
            let outputs = session.call(call).unwrap();
            assert_eq!(
                Tolerance::default().compare_all(&outputs, &call.recorded),
                [],
                "{case} {nth}"
            );
        }
    }
}

fn gives_pytorchs_answers(case: &str) {
    assert_answers(case, session);
}

/// For a case that stock ExecuTorch has no operators for.
fn gives_pytorchs_answers_on_our_runtime(case: &str) {
    assert_answers(case, load);
}

fn refuses(case: &str, inputs: [Array; 2], saying: &str) {
    for mut session in programs(case).map(session) {
        let message = session.call(&Call::new(inputs.clone())).unwrap_err().to_string();
        assert!(message.contains(saying), "{message}");
    }
}

fn filled(shape: &[usize], value: f32) -> Array {
    Array::new(shape, &vec![value; shape.iter().product()]).unwrap()
}

fn ones(shape: &[usize]) -> Array {
    filled(shape, 1.0)
}

fn integer(value: i64) -> Array {
    Array::new(&[], &[value]).unwrap()
}

#[test]
fn composite_operators_give_pytorchs_answers() {
    ["elementwise", "reductions", "products", "attention", "windows", "indexing", "blockwise"]
        .into_iter()
        .for_each(gives_pytorchs_answers);
}

#[test]
fn medians_and_losses_give_pytorchs_answers() {
    gives_pytorchs_answers("scores");
}

#[test]
fn decompositions_keep_their_precision_at_the_extremes() {
    gives_pytorchs_answers("extremes");
}

#[test]
fn a_narrow_operand_does_not_narrow_the_steps_or_the_other_operands() {
    gives_pytorchs_answers("narrow_operands");
}

#[test]
fn odd_arguments_mean_what_they_do_in_pytorch() {
    ["odd_arguments", "stretched"].into_iter().for_each(gives_pytorchs_answers);
}

#[test]
fn a_view_may_start_where_the_data_says_and_be_empty() {
    gives_pytorchs_answers("data_dependent_views");
}

#[test]
fn a_write_to_several_tensors_by_out_is_refused() {
    let message = import(export("several_outs"), &[]).unwrap_err().to_string();
    assert!(message.contains("`out=` has several tensors"), "{message}");
}

#[test]
fn a_write_through_any_view_shows_in_every_other() {
    gives_pytorchs_answers("writes");
}

#[test]
fn autocast_narrows_the_operands_of_a_product() {
    gives_pytorchs_answers("autocast");
}

#[test]
fn a_loop_may_carry_integers() {
    gives_pytorchs_answers("counted_loop");
}

#[test]
fn a_dynamic_input_must_keep_its_fixed_sizes_its_minimums_and_its_shared_sizes() {
    gives_pytorchs_answers("shared_size");
    refuses("shared_size", [ones(&[4, 1]), ones(&[4])], r#"dimension 1 of input "x" must be 2"#);
    refuses("shared_size", [ones(&[2, 2]), ones(&[2])], r#"input "x" must be at least 3"#);
    refuses(
        "shared_size",
        [ones(&[4, 2]), ones(&[1])],
        r#""y" must equal dimension 0 of input "x""#,
    );
    refuses("shared_size", [ones(&[9, 2]), ones(&[9])], "past its bound of 8");
}

#[test]
fn derived_sizes_must_have_their_form() {
    gives_pytorchs_answers("derived_sizes");
    refuses("derived_sizes", [ones(&[7]), ones(&[4])], r#"input "x" must have the form 2*"#);
    refuses("derived_sizes", [ones(&[8]), ones(&[4])], r#"input "y" must be s"#);
}

#[test]
fn inputs_must_take_the_branches_that_were_traced() {
    gives_pytorchs_answers("traced_branch");
    refuses("traced_branch", [ones(&[3]), ones(&[6])], "(L['x'].size()[0] % 2) == 0");
    refuses("traced_branch", [ones(&[6]), ones(&[4])], "L['x'].size()[0] < L['y'].size()[0]");
}

#[test]
fn a_dynamic_integer_must_keep_to_its_range_and_its_branch() {
    gives_pytorchs_answers("traced_integer");
    refuses("traced_integer", [ones(&[3]), integer(1)], r#"input "y" must be at least 3"#);
    refuses("traced_integer", [ones(&[3]), integer(9)], r#"input "y" must be at most 8"#);
    refuses("traced_integer", [ones(&[3]), integer(4)], "(L['y'] % 2) != 0");
}

#[test]
fn the_exports_assertions_stay_in_force() {
    gives_pytorchs_answers("assertions");
    refuses("assertions", [filled(&[6], f32::NAN), integer(2)], "x must be finite");
    refuses("assertions", [ones(&[6]), integer(0)], ">= 1");
    refuses("assertions", [ones(&[6]), integer(5)], "<= 4");
}

#[test]
fn a_selection_that_pytorch_leaves_open_is_bounded_by_its_input() {
    gives_pytorchs_answers("small_selections");
}

#[test]
fn a_number_that_an_assertion_pins_is_still_checked() {
    gives_pytorchs_answers("pinned_number");
    refuses("pinned_number", [ones(&[3]), integer(3)], "assertion");
}

#[test]
fn a_bound_on_one_dimension_narrows_all_that_share_its_size() {
    let mut session =
        session(program(import(export("derived_sizes"), &[("x:0", 9)]).unwrap(), Target::Host));
    session.call(&Call::new([ones(&[8]), ones(&[5])])).unwrap();
    let error = session.call(&Call::new([ones(&[8]), ones(&[6])])).unwrap_err();
    assert!(error.to_string().contains("past its bound of 5"), "{error}");
}

#[test]
fn a_bound_must_name_a_dimension_and_leave_it_room() {
    let error = |bound| import(export("shared_size"), &[bound]).unwrap_err().to_string();
    assert!(error(("z:0", 4)).contains(r#"["x:0", "y:0"]"#));
    assert!(error(("x:0", 2)).contains("at least 3"));
}

#[test]
fn state_that_shares_its_storage_with_another_buffer_is_refused() {
    let message = import(export("shared_storage"), &[]).unwrap_err().to_string();
    assert!(message.contains(r#""whole", which shares its memory with "part""#), "{message}");
}

#[test]
fn a_custom_operator_with_no_kernel_is_named() {
    for file in ["model", "core"] {
        let export = fs::read(fixture(&format!("exports/custom_operator/{file}.pt2"))).unwrap();
        assert!(import(export, &[]).unwrap_err().to_string().contains("mine.accumulate"));
    }
}

#[test]
fn the_library_says_what_a_near_miss_is() {
    for (file, saying) in [
        ("state_dict.pt", "weights but no graph"),
        ("torchscript.pt", "TorchScript"),
        ("meta_weights.pt2", "meta device"),
        ("training_mode.pt2", "training mode"),
    ] {
        let bytes = fs::read(fixture(&format!("forms/near_misses/{file}"))).unwrap();
        let message = import(bytes, &[]).unwrap_err().to_string();
        assert!(message.contains(saying), "{message}");
    }
}

#[test]
fn a_newer_schema_is_named() {
    let mut graph = String::new();
    let mut archive = ZipArchive::new(Cursor::new(export("autocast"))).unwrap();
    archive.by_name("archive/models/model.json").unwrap().read_to_string(&mut graph).unwrap();
    let mut newer = ZipWriter::new(Cursor::new(Vec::new()));
    newer.start_file("archive/models/model.json", SimpleFileOptions::default()).unwrap();
    newer.write_all(graph.replace(r#""major": 8"#, r#""major": 9"#).as_bytes()).unwrap();
    let message = import(newer.finish().unwrap().into_inner(), &[]).unwrap_err().to_string();
    assert!(message.contains("schema version 9."), "{message}");
}

#[test]
fn a_result_shares_memory_exactly_where_pytorchs_does() {
    gives_pytorchs_answers("unusual_views");
}

#[test]
fn a_guard_with_bits_or_powers_is_checked() {
    gives_pytorchs_answers("power_of_two");
    refuses("power_of_two", [ones(&[15]), ones(&[3])], "&");
    refuses("power_of_two", [ones(&[4]), ones(&[3])], "**");
}

#[test]
fn a_size_at_which_pytorch_would_squeeze_is_refused() {
    gives_pytorchs_answers("squeezed_row");
    refuses("squeezed_row", [ones(&[1, 3]), ones(&[3])], "squeeze drops it");
}

#[test]
fn a_size_at_which_a_written_copy_is_a_view_is_refused_if_that_would_show() {
    ["written_copy", "written_columns", "unseen_write"]
        .into_iter()
        .for_each(gives_pytorchs_answers);
    refuses("written_copy", [ones(&[1, 3]), ones(&[1, 3])], "is no copy");
    refuses("written_columns", [ones(&[2, 3]), integer(3)], "is no copy");
}

#[test]
fn a_list_of_slices_takes_no_negative_index() {
    gives_pytorchs_answers("listed_slices");
    for (index, operator) in [([-1_i64, 0], "index_copy"), ([0, -1], "index_add")] {
        refuses("listed_slices", [ones(&[3, 2]), Array::new(&[2], &index).unwrap()], operator);
    }
}

#[test]
fn memory_formats_nans_and_narrow_sums_are_as_in_pytorch() {
    gives_pytorchs_answers_on_our_runtime("corners");
}

#[test]
fn transforms_of_any_length_and_complex_arithmetic_give_pytorchs_answers() {
    ["transforms", "spectrogram", "complex_numbers", "complex_writes"]
        .into_iter()
        .for_each(gives_pytorchs_answers_on_our_runtime);
}

#[test]
fn boxes_and_labels_give_pytorchs_answers_however_few_are_kept() {
    ["boxes", "labels"].into_iter().for_each(gives_pytorchs_answers_on_our_runtime);
}

#[test]
fn rarer_dtypes_and_control_flow_give_pytorchs_answers() {
    ["rare_dtypes", "rare_control"].into_iter().for_each(gives_pytorchs_answers_on_our_runtime);
}

#[test]
fn samples_have_their_distribution_and_repeat_only_after_a_reset() {
    let call = Call::new([Array::new(&[4], &[0.0_f32, 1.0, 3.0, 0.0]).unwrap(), ones(&[4000])]);
    for mut session in programs("samples").map(load) {
        let first = session.call(&call).unwrap();
        let means = first[0].tensor().data::<f32>().unwrap().to_vec();
        for (mean, expected) in
            means.iter().zip([0.5, 0.25, 0.0, 1.0, 1.75, 1.5, 0.3, 4.5, 1.0, 1.0])
        {
            assert!((mean - expected).abs() < 0.1, "{means:?}");
        }
        assert_ne!(session.call(&call).unwrap(), first);
        session.model_mut().reset().unwrap();
        assert_eq!(session.call(&call).unwrap(), first);
        let error = session.call(&Call::new([filled(&[4], 0.0), ones(&[4000])])).unwrap_err();
        assert!(error.to_string().contains("not all zero"), "{error}");
    }
}

/// The operators that the `host` program of a case calls.
fn host_operators(case: &str) -> String {
    let compiled = program(import(export(case), &[]).unwrap(), Target::Host);
    let files = Bytes::copy_of(&compiled.to_bytes()).unwrap().into();
    format!("{:#}", Summary::of(&files).unwrap())
}

#[test]
fn a_host_reads_narrow_weights_as_they_are_stored() {
    gives_pytorchs_answers_on_our_runtime("narrow_weights");
    let operators = host_operators("narrow_weights");
    for operator in ["narrow_linear", "dynamic_linear", "narrow_embedding"] {
        assert!(operators.contains(operator), "{operators}");
    }
    assert!(!operators.contains("aten::mm") && !operators.contains("addmm"), "{operators}");
}

#[test]
fn what_only_looks_like_a_fused_layer_keeps_its_meaning() {
    gives_pytorchs_answers_on_our_runtime("near_misses");
}

#[test]
fn a_decoder_is_fused_and_its_grouped_heads_are_not_expanded() {
    gives_pytorchs_answers_on_our_runtime("decoder");
    let operators = host_operators("decoder");
    for operator in ["rms_norm", "rotate", "attention"] {
        assert!(operators.contains(&format!("arenite::{operator}")), "{operators}");
    }
    assert!(!operators.contains("expand_copy"), "{operators}");
}
