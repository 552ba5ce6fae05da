//! The fuzz targets. Each takes a file as a user would give it, so a finding can be replayed with the
//! command. The command's tests give each some seeded mutants too.

#![allow(unreachable_pub, reason = "only the fuzzers export them")]

use std::hint::black_box;
use std::sync::{Arc, LazyLock};

use arenite::emitter::{Graph, Target};
use arenite::planner::pack::{Budget, minimize, validate};
use arenite::runtime::format::Value;
use arenite::runtime::{Bytes, DType, EValue, Model, ProgramFiles, ops};
use arenite::{Array, BufferTable, Call, Calls, Page, Summary};
use zip::CompressionMethod::Stored;

use crate::common;
use crate::mutate::archive::{Member, members, zipped};

/// A method that may honestly take longer than a fuzzer's patience is loaded no further.
const MAX_TENSOR_BYTES: usize = 1 << 16;
const MAX_STEPS: usize = 500;

/// Reads a `.npy` or an `.npz`, and prints, converts and saves what it holds.
pub fn arrays(bytes: &[u8]) -> Option<()> {
    let calls = match Array::read_npy(bytes) {
        Ok(array) => Calls::from_iter([Call::new([array])]),
        Err(_) => Calls::from_npz(bytes).ok()?,
    };
    for (_, array) in calls.iter().flat_map(|call| &call.inputs) {
        black_box((array.to_string(), array.converted(DType::I32).ok()));
    }
    calls.write_npz(std::io::sink()).ok()
}

/// Reads the test cases of a `.bpte`, and runs its program.
pub fn bpte(bytes: &[u8]) -> Option<()> {
    let files = files(bytes)?;
    Calls::from_bundle(&files.bundle().ok()??).ok()?;
    call_each(&files)
}

/// Reads a table of buffers, packs it, and writes it.
pub fn csv(bytes: &[u8]) -> Option<()> {
    let table = BufferTable::parse(bytes).ok()?;
    let packing = minimize(table.buffers(), Budget::steps(2000)).map_err(|it| table.locate(it));
    let offsets = packing.ok()?.offsets;
    validate(table.buffers(), &offsets).unwrap();
    table.write(&offsets, std::io::sink()).ok()
}

static EXPORT: LazyLock<Vec<Member>> = LazyLock::new(|| {
    members(include_bytes!("../../tests/fixtures/forms/pt2_older_layouts/flat.pt2")).unwrap()
});

fn content<'m>(members: &'m mut [Member], ending: &str) -> &'m mut Vec<u8> {
    &mut members.iter_mut().find(|(name, _)| name.ends_with(ending)).unwrap().1
}

/// Imports an export of the oldest layout, with these bytes for the pickle of its weights.
pub fn pickle(bytes: &[u8]) -> Option<()> {
    let mut export = EXPORT.clone();
    let checkpoint = content(&mut export, "state_dict.pt");
    let mut parts = members(checkpoint)?;
    *content(&mut parts, "data.pkl") = bytes.to_vec();
    *checkpoint = zipped(&parts, Stored);
    Graph::from_pt2(Arc::new(zipped(&export, Stored)), &Default::default()).ok().map(drop)
}

/// Imports a `.pt2`, compiles it, and runs the program.
pub fn pt2(bytes: &[u8]) -> Option<()> {
    let graph = Graph::from_pt2(Arc::new(bytes.to_vec()), &Default::default()).ok()?;
    call_each(&compile(vec![("forward".to_owned(), graph)], bytes.len())?)
}

const PROGRAM: &[u8] = include_bytes!("../../tests/fixtures/forms/pte_external_weights/model.pte");

/// Runs a program on the weights in a `.ptd`.
pub fn ptd(bytes: &[u8]) -> Option<()> {
    call_each(&files(PROGRAM)?.with_weights(Bytes::copy_of(bytes).ok()?).ok()?)
}

/// Verifies, inspects and repairs a `.pte`.
pub fn pte(bytes: &[u8]) -> Option<()> {
    let files = files(bytes)?;
    inspect(&files);
    let lifted = arenite::emitter::lift(&files, ops::ALL).ok()?;
    compile(lifted.methods, bytes.len() / 4).map(drop)
}

/// Loads a `.pte`, and runs it.
pub fn run(bytes: &[u8]) -> Option<()> {
    call_each(&files(bytes)?)
}

/// Imports a `.tflite`, compiles it, and runs the program.
pub fn tflite(bytes: &[u8]) -> Option<()> {
    let methods = Graph::from_tflite(Arc::new(bytes.to_vec()), &Default::default()).ok()?;
    call_each(&compile(methods, bytes.len())?)
}

fn files(bytes: &[u8]) -> Option<ProgramFiles> {
    let files = ProgramFiles::from(Bytes::copy_of(bytes).ok()?);
    files.program().is_ok().then_some(files)
}

/// Verifies a program too.
fn inspect(files: &ProgramFiles) -> Option<()> {
    let summary = Summary::of(files).ok()?;
    black_box(format!("{summary:#}{}", Page::new([("", &summary)])));
    Some(())
}

/// Any number picks a target.
fn compile(methods: Vec<(String, Graph)>, turn: usize) -> Option<ProgramFiles> {
    let mut options = common::quick();
    options.planning.search_steps = 1000;
    options.target = [Target::Portable, Target::Host, Target::Mcu][turn % 3];
    let compiled = arenite::emitter::compile(methods, &options).ok()?;
    let is_small = compiled.footprints().all(|it| it.arena_bytes < 1 << 24);
    is_small.then(|| files(&compiled.to_bytes()).expect("arenite reads what it writes"))
}

/// Calls each method twice, plainly and checked, with inputs whose lowest bytes are one.
fn call_each(files: &ProgramFiles) -> Option<()> {
    for meta in files.program().ok()?.methods().ok()?.take(4) {
        let meta = meta.ok()?;
        if meta.tensors().flatten().any(|tensor| tensor.bytes() > MAX_TENSOR_BYTES) {
            return None;
        }
        let mut model = Model::load(files.clone(), meta.name(), ops::ALL).ok()?;
        model.limit_steps(MAX_STEPS);
        for checked in [false, true] {
            for (position, value) in meta.inputs().iter().enumerate() {
                set_input(&mut model, position, meta.value(value).ok()?);
            }
            if if checked { model.execute_checked().is_ok() } else { model.execute().is_ok() } {
                (0..meta.outputs().len()).for_each(|at| _ = black_box(model.output(at)));
            }
        }
        model.reset().ok()?;
    }
    Some(())
}

fn set_input(model: &mut Model, position: usize, value: Value<'_>) {
    let _ = match value {
        Value::Tensor(tensor) => model.input_mut(position, &tensor.shape()).map(|input| {
            input.bytes().iter_mut().step_by(tensor.dtype().size()).for_each(|byte| *byte = 1);
        }),
        Value::Scalar(fixed) => model.set_input(position, fixed),
        Value::Str(fixed) => model.set_input(position, EValue::Str(fixed)),
        _ => model.set_input(position, EValue::None),
    };
}
