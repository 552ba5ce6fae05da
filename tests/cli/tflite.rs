//! TensorFlow Lite's files. `fixtures/make_tflite.py` makes them, with the answers of Micro's interpreter.

use std::fs;
use std::path::{Path, PathBuf};

use arenite::emitter::{ImportOptions, Options};
use arenite::{Array, Call, Calls, Session};

use crate::harness::{Folder, filled};

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/tflite")
}

fn case(name: &str) -> Folder {
    Folder::copying([root().join(name)])
}

#[test]
fn every_target_gives_micros_answers_with_a_proved_plan() {
    let cases = fs::read_dir(root()).unwrap().map(|case| case.unwrap().path());
    let recorded: Vec<_> = cases.filter(|case| case.join("calls.npz").exists()).collect();
    assert!(recorded.len() > 15);
    for folder in recorded.into_iter().map(|case| Folder::copying([case])) {
        for target in ["portable", "host", "mcu"] {
            folder.succeeds(&format!("compile model.tflite -o model.pte --target {target}"));
            folder.succeeds("verify model.pte --strict");
            folder.matches("run model.pte --calls calls.npz");
            folder.matches("run model.pte --calls calls.npz --checked");
        }
    }
}

#[test]
fn each_subcommand_knows_a_model_by_its_content() {
    let folder = case("float_ends");
    fs::rename(folder.path("model.tflite"), folder.path("model.bin")).unwrap();
    folder.matches("run model.bin --calls calls.npz");
    folder.succeeds("bench model.bin --calls calls.npz --seconds 0.01");
    folder.succeeds("inspect model.bin").printing(&["int8_linear"]);
    folder.succeeds("embed model.bin -o model.c");
    assert!(String::from_utf8(folder.read("model.h")).unwrap().contains("model"));
}

#[test]
fn the_c_array_of_a_model_gives_the_same_program() {
    let folder = case("float_ends");
    let model = folder.read("model.tflite");
    let rows =
        model.chunks(12).map(|row| row.iter().map(|byte| format!(" {byte:#04x},")).collect());
    let rows: Vec<String> = rows.collect();
    let source = format!(
        "unsigned char model[] = {{\n{}\n}};\nunsigned int model_len = {};\n",
        rows.join("\n"),
        model.len()
    );
    let from_windows = format!("\u{feff}{}", source.replace('\n', "\r\n"));
    let from_powershell = from_windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    folder.succeeds("compile model.tflite -o plain.pte");
    for saved in [source.clone().into_bytes(), from_windows.into_bytes(), from_powershell] {
        folder.write("model.cc", saved);
        folder.succeeds("compile model.cc -o array.pte");
        assert_eq!(folder.read("array.pte"), folder.read("plain.pte"));
    }
    folder.write("two.cc", source.repeat(2));
    folder.refuses("compile two.cc -o two.pte").saying(&["several"]);
}

#[test]
fn signatures_are_methods_that_share_their_variables() {
    let path = root().join("signatures/model.tflite");
    let files = arenite::open_or_compile(path, &ImportOptions::default(), &Options::default());
    let mut session = Session::new(files.unwrap(), Some("add")).unwrap();
    let mut call = |method: &str, inputs: Vec<Array>| {
        let mut call = Call::new(inputs);
        call.method = Some(method.into());
        session.call(&call).unwrap().remove(0)
    };
    let total = |values: [f32; 3]| Array::new(&[3], &values).unwrap();
    assert_eq!(call("peek", vec![]), total([1.0, 2.0, 3.0]));
    assert_eq!(call("add", vec![filled(&[3], 10.0)]), total([11.0, 12.0, 13.0]));
    assert_eq!(call("peek", vec![]), total([11.0, 12.0, 13.0]));
}

#[test]
fn reset_restores_what_a_model_initializes() {
    for name in ["control", "recurrent_int8", "signal"] {
        let calls = Calls::read(root().join(name).join("calls.npz")).unwrap().to_vec();
        let path = root().join(name).join("model.tflite");
        let files = arenite::open_or_compile(path, &ImportOptions::default(), &Options::default());
        let mut session = Session::new(files.unwrap(), None).unwrap();
        let first = session.call(&calls[0]).unwrap();
        assert_ne!(session.call(&calls[0]).unwrap(), first, "{name}");
        session.model_mut().reset().unwrap();
        assert_eq!(session.call(&calls[0]).unwrap(), first, "{name}");
    }
}

#[test]
fn quantized_io_drops_the_conversions_and_reports_their_scales() {
    let folder = case("float_ends");
    folder
        .succeeds("compile model.tflite -o model.pte --target mcu --quantized-io")
        .printing(&["0.03125", "0.0625"]);
    let listing = folder.succeeds("inspect model.pte").printing(&["int8[1, 16]", "int8[1, 4]"]);
    assert!(!listing.stdout.contains("float32"), "{}", listing.stdout);
}

#[test]
fn narrow_weights_stay_narrow() {
    let folder = case("narrow_weights");
    folder.succeeds("compile model.tflite -o model.pte --target mcu");
    let (program, model) = (folder.read("model.pte").len(), folder.read("model.tflite").len());
    assert!(program < model + model / 2, "{program} bytes from {model}");
}

#[test]
fn all_that_is_lacking_is_named_at_once_with_its_cure() {
    case("lacking").refuses("compile model.tflite -o model.pte").saying(&[
        "FlexErf",
        "without SELECT_TF_OPS",
        "ethos-u",
        "Vela",
        "UNIQUE",
        "TensorFlow 1",
    ]);
}

#[test]
fn a_file_that_is_cut_short_is_refused() {
    let folder = case("layers_int8");
    let model = folder.read("model.tflite");
    for len in [16, model.len() / 2, model.len() - 100] {
        folder.write("short.tflite", &model[..len]);
        folder.refuses("compile short.tflite -o model.pte").saying(&["damaged"]);
    }
}

#[test]
fn a_budget_is_met_in_bands_or_refused_with_the_least() {
    let folder = case("chain");
    let compile =
        |budget: &str| format!("compile model.tflite -o model.pte --target mcu --ram {budget}");
    let said =
        folder.exits(1, &compile("1K")).saying(&["does not fit in 1024 bytes", "the layers from"]);
    let least = said.stderr.split("it takes is ").nth(1).unwrap().split(',').next().unwrap();
    assert!(!folder.path("model.pte").exists());
    for budget in ["min", least, "8K"] {
        folder.succeeds(&compile(budget));
        folder.succeeds("verify model.pte --strict");
        folder.matches("run model.pte --calls calls.npz --checked");
        folder.succeeds("inspect model.pte").printing(&["band_advance"]);
    }
    folder.succeeds(&format!("embed model.tflite -o model.rs --ram {least}")).printing(&[least]);
}

#[test]
fn a_stream_says_when_it_is_ready_and_which_steps_it_can_take() {
    let folder = case("chain");
    let compile = "compile model.tflite -o model.pte --target mcu";
    folder.succeeds(&format!("{compile} --feed 1=1"));
    folder.succeeds("verify model.pte --strict");
    folder
        .succeeds("inspect model.pte")
        .printing(&["each call takes 1 of the", "ready after every"]);
    folder.succeeds("embed model.tflite -o model.rs --feed 1=1");
    assert!(String::from_utf8(folder.read("model.rs")).unwrap().contains("CALLS_UNTIL_READY"));
    folder.refuses(&format!("{compile} --feed 9=1")).saying(&["axis"]);
}
