//! Embeds each model that is at hand, with the calls that PyTorch or TensorFlow Lite Micro answered for it.
//!
//! `MODELS` narrows the list to the names in it. `CORPUS` is the reference corpus's folder. With
//! `LEAST_RAM` set, each is compiled as by `--ram min`.

use std::error::Error;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

use arenite::emitter::Ram;
use arenite::{Array, Calls, Embedding, Tolerance};

/// Folders of the corpus. Those that `../models` has too are taken from there.
const CASES: &[&str] = &[
    "tflite/models/keyword_spotting",
    "tflite/models/resnet8",
    "tflite/models/visual_wake_words",
    "tflite/models/anomaly_detection",
    "tflite/models/okay_nabu",
    "models/ds_cnn_int8",
    "models/resnet8_int8",
    "models/streaming_gru",
    "models/streaming_tcn",
    "aliasing/cond_siblings",
    "aliasing/cond_siblings_state",
    "aliasing/cond_nested",
    "aliasing/cond_result_reshaped",
];

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    println!("cargo::rerun-if-env-changed=MODELS");
    println!("cargo::rerun-if-env-changed=CORPUS");
    println!("cargo::rerun-if-env-changed=LEAST_RAM");
    let corpus = PathBuf::from(env::var_os("CORPUS").unwrap_or("../../../shared/corpus".into()));
    let mut known = vec![("digits", PathBuf::from("../../sample/digits.pt2"))];
    for case in CASES {
        let name = case.rsplit('/').next().unwrap_or(case);
        let ours = Path::new("../models").join(name);
        let file = if case.starts_with("tflite") { "model.tflite" } else { "model.pt2" };
        known.push((name, if ours.exists() { ours } else { corpus.join(case) }.join(file)));
    }

    if let Ok(wanted) = env::var("MODELS") {
        let names = Vec::from_iter(known.iter().map(|(name, _)| *name));
        if let Some(stray) = wanted.split_whitespace().find(|name| !names.contains(name)) {
            return Err(format!("MODELS names {stray}, which is none of {names:?}").into());
        }
        known.retain(|(name, _)| wanted.split_whitespace().any(|it| it == *name));
    }
    let (present, absent): (Vec<_>, Vec<_>) = known.iter().partition(|(_, path)| path.exists());

    let (mut modules, mut cases) = (String::new(), String::new());
    for (name, path) in present {
        let mut embedding = Embedding::new(path);
        embedding.options.quantized_io = name.ends_with("_int8");
        embedding.options.ram = env::var_os("LEAST_RAM").map(|_| Ram::Least);
        let flash = embedding.build(format!("{name}.rs")).flash().len();
        writeln!(modules, "mod {name} {{ include!(\"{name}.rs\"); }}")?;
        writeln!(cases, "{},", case(name, path, flash)?)?;
    }
    let absent = Vec::from_iter(absent.iter().map(|(name, _)| name));
    let lists =
        format!("static CASES: &[Case] = &[{cases}];\nstatic ABSENT: &[&str] = &{absent:?};");
    Ok(fs::write(out_dir()?.join("cases.rs"), modules + &lists)?)
}

/// The source of a `Case`.
fn case(name: &str, model: &Path, flash: usize) -> Result<String> {
    let (mut calls, mut files, mut recorded_bytes) = (String::new(), 0.., 0);
    let mut list = |arrays: Vec<&Array>| -> Result<String> {
        let mut list = String::new();
        for array in arrays {
            let file = format!("{name}.{}.bin", files.next().unwrap_or(0));
            let (dtype, shape, bytes) = (array.dtype(), array.shape(), array.tensor().bytes()?);
            fs::write(out_dir()?.join(&file), bytes)?;
            recorded_bytes += bytes.len();
            let bytes = format!("bytes: include_bytes!({file:?})");
            write!(list, "Recorded {{ dtype: DType::{dtype:?}, shape: &{shape:?}, {bytes} }},")?;
        }
        Ok(list)
    };
    for call in Calls::read(model.with_file_name("calls.npz"))? {
        let mut inputs = call.inputs;
        inputs.sort_by(|(a, _), (b, _)| a.cmp(b));
        let inputs = list(inputs.iter().map(|(_, array)| array).collect())?;
        let outputs = list(call.recorded.iter().collect())?;
        writeln!(calls, "Call {{ inputs: &[{inputs}], outputs: &[{outputs}] }},")?;
    }
    let Tolerance { rtol, atol } = tolerance(&model.with_file_name("case.json"))?;
    Ok(format!(
        "Case {{
            name: {name:?},
            load: {name}::load,
            program_bytes: {flash},
            recorded_bytes: {recorded_bytes},
            arena_bytes: {name}::RAM_BYTES - {name}::TABLE_BYTES,
            table_bytes: {name}::TABLE_BYTES,
            tolerance: Tolerance {{ rtol: {rtol:?}, atol: {atol:?} }},
            calls: &[{calls}],
        }}"
    ))
}

fn tolerance(facts: &Path) -> Result<Tolerance> {
    if !facts.exists() {
        return Ok(Tolerance::default());
    }
    let facts: serde_json::Value = serde_json::from_slice(&fs::read(facts)?)?;
    let number = |key| facts[key].as_f64().ok_or("case.json lacks a tolerance");
    Ok(Tolerance { rtol: number("rtol")?, atol: number("atol")? })
}

fn out_dir() -> Result<PathBuf> {
    Ok(env::var("OUT_DIR")?.into())
}
