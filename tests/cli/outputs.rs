//! Printing, saving and comparing outputs.

use std::io::{self, Write};

use crate::harness::{Folder, Said, filled};

const RUN: &str = "run model.pte --calls calls.npz";

#[test]
fn outputs_print_readably_when_no_file_is_asked_for() {
    Folder::with(&["fixed_integer", "numpy_arrays"]).succeeds("run model.pte plain.npy").printing(
        &[
            "call 0 (forward)\n  out0: float32[2, 4] =\n",
            "    [[0.0000, 0.7500, 1.5000, 2.2500],\n     [3.0000, 3.7500, 4.5000, 5.2500]]\n",
            "arena 80 bytes",
        ],
    );
}

#[test]
fn a_mutated_input_comes_first_among_the_outputs() {
    let folder = Folder::with(&["mutated_input"]);
    folder.matches(RUN);
    folder.write_array("x.npy", &filled(&[2, 4], 2.0));
    folder.succeeds("run model.pte x.npy -o out.npz");
    let outputs = &folder.read_calls("out.npz")[0].recorded;
    assert_eq!(*outputs, [filled(&[2, 4], 3.0), filled(&[2, 4], 6.0)]);
}

#[test]
fn a_recording_of_only_the_first_output_is_compared_with_that() {
    let folder = Folder::with_sample();
    let mut calls = folder.read_calls("calls.npz");
    calls.iter_mut().for_each(|call| call.recorded.truncate(1));
    folder.write_calls("first.npz", calls);
    folder.matches("run digits.pt2 --calls first.npz");
}

#[test]
fn an_output_outside_the_tolerance_is_a_finding() {
    let folder = Folder::with(&["fixed_integer"]);
    let mut calls = folder.read_calls("calls.npz");
    calls[2].inputs[0].1 = filled(&[2, 4], 1.0);
    calls[2].recorded[0] = filled(&[2, 4], 3.25);
    folder.write_calls("calls.npz", calls);

    folder.exits(1, RUN).saying(&["call 2", "it is 3.0, but 3.25 was recorded"]);
    folder.exits(1, &format!("{RUN} --atol 0.2"));
    folder.matches(&format!("{RUN} --atol 0.3"));
    folder.matches(&format!("{RUN} --rtol 0.1"));
    folder.refuses(&format!("{RUN} --rtol nan"));
}

#[test]
fn an_output_of_another_shape_than_was_recorded_is_a_finding() {
    let folder = Folder::with(&["fixed_integer"]);
    let mut calls = folder.read_calls("calls.npz");
    calls[0].recorded[0] = filled(&[8], 0.0);
    folder.write_calls("calls.npz", calls);
    folder.exits(1, RUN).saying(&["float32[2, 4], but float32[8] was recorded"]);
}

#[test]
fn a_failed_run_leaves_an_existing_output_untouched() {
    let folder = Folder::with(&["fixed_integer", "numpy_arrays"]);
    folder.write("out.npz", "earlier");
    folder.refuses("run model.pte float64.npy -o out.npz");
    assert_eq!(folder.read("out.npz"), b"earlier");
}

#[test]
fn an_output_may_not_replace_an_input() {
    let folder = Folder::with(&["fixed_integer", "pte_external_weights"]);
    folder.write("chip.json", r#"{"banks": [{"name": "sram", "bytes": 4096}]}"#);
    for arguments in [
        &format!("{RUN} -o ./calls.npz"),
        "inspect model.pte --data model.ptd --html model.ptd",
        "inspect model.pt2 --banks chip.json --trace chip.json",
        "compile model.pt2 --banks chip.json -o chip.json",
    ] {
        folder.refuses(arguments).saying(&["also an input"]);
    }
}

#[test]
fn an_output_may_not_replace_another() {
    let folder = Folder::with(&["fixed_integer"]);
    for arguments in [&format!("{RUN} -o a --dump ./a"), "inspect model.pte --html a --trace a"] {
        folder.refuses(arguments).saying(&["also another output"]);
    }
}

#[test]
fn an_output_in_a_missing_folder_is_an_ordinary_error() {
    Folder::with(&["fixed_integer"])
        .refuses(&format!("{RUN} -o absent/out.npz"))
        .saying(&["cannot write absent/out.npz"]);
}

#[test]
fn a_closed_pipe_is_an_ordinary_error() {
    let folder = Folder::with(&["fixed_integer"]);
    for arguments in [RUN, "inspect model.pte", "inspect model.pte --json", "--help"] {
        let (_, mut writer) = io::pipe().unwrap();
        // A child of another test may hold the reading end until it has started.
        while writer.write_all(b" ").is_ok() {}
        let output = folder.command(arguments).stdout(writer).output().unwrap();
        Said::of(output, 2).saying(&["cannot write to standard output"]);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_disk_that_fills_up_halfway_leaves_the_old_file_and_no_other() {
    let folder = Folder::with_sample();
    folder.write("old", "earlier");
    let count_files = || std::fs::read_dir(folder.path("")).unwrap().count();
    let before = count_files();
    for arguments in [
        "compile digits.pt2 -o old",
        "run digits.pt2 --calls calls.npz -o old",
        "inspect digits.pt2 --html old",
    ] {
        let mut command = crate::harness::under("ulimit -f 1", env!("CARGO_BIN_EXE_arenite"));
        command.args(arguments.split(' ')).current_dir(folder.path(""));
        Said::of(command.output().unwrap(), 2).saying(&["cannot write old"]);
        assert_eq!((folder.read("old"), count_files()), (b"earlier".to_vec(), before));
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_full_disk_is_an_ordinary_error() {
    Folder::with(&["fixed_integer"])
        .refuses(&format!("{RUN} -o /dev/full"))
        .saying(&["cannot write /dev/full", "No space left"]);
}
