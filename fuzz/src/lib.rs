//! What the fuzz targets share. Each takes a file as a user would give it, so a finding can be
//! replayed with the command.

#[path = "../../tests/common/mod.rs"]
mod common;
#[path = "../../tests/mutate/mod.rs"]
mod mutate;

use std::hint::black_box;

use arenite::emitter::{Graph, Target};
use arenite::runtime::format::Value;
use arenite::runtime::{Bytes, EValue, Model, ProgramFiles, ops};
use arenite::{Page, Summary};
pub use mutate::archive;

/// A method that may honestly take longer than a fuzzer's patience is loaded no further.
const MAX_TENSOR_BYTES: usize = 1 << 16;
const MAX_STEPS: usize = 500;

/// Declares a target, whose inputs are mutated with regard to their structure.
#[macro_export]
macro_rules! target {
    (|$bytes:ident| $body:expr) => {
        libfuzzer_sys::fuzz_target!(|$bytes: &[u8]| {
            let _: Option<()> = (|| $body)();
        });
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
            $crate::mutate_in_place(data, size, max, seed)
        });
    };
}

pub fn mutate_in_place(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut mutator = mutate::Mutator::new(seed.into());
    mutator.blind = |bytes, _| {
        let (size, room) = (bytes.len(), bytes.len() + 64);
        bytes.resize(room, 0);
        let size = libfuzzer_sys::fuzzer_mutate(bytes, size, room);
        bytes.truncate(size);
    };
    let mutant = mutator.mutant(&data[..size]);
    let size = mutant.len().min(max_size);
    data[..size].copy_from_slice(&mutant[..size]);
    size
}

pub fn files(bytes: &[u8]) -> Option<ProgramFiles> {
    let files = ProgramFiles::from(Bytes::copy_of(bytes).ok()?);
    files.program().is_ok().then_some(files)
}

/// Verifies a program too.
pub fn inspect(files: &ProgramFiles) -> Option<()> {
    let summary = Summary::of(files).ok()?;
    black_box(format!("{summary:#}{}", Page::new([("", &summary)])));
    Some(())
}

/// Any number picks a target.
pub fn compile(methods: Vec<(String, Graph)>, turn: usize) -> Option<ProgramFiles> {
    let mut options = common::quick();
    options.planning.search_steps = 1000;
    options.target = [Target::Portable, Target::Host, Target::Mcu][turn % 3];
    let compiled = arenite::emitter::compile(methods, &options).ok()?;
    let is_small = compiled.footprints().all(|it| it.arena_bytes < 1 << 24);
    is_small.then(|| files(&compiled.to_bytes()).expect("arenite reads what it writes"))
}

/// Calls each method twice, plainly and checked, with inputs whose lowest bytes are one.
pub fn run(files: &ProgramFiles) -> Option<()> {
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
