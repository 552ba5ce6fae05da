//! What a program holds, as plain data. It serialises to JSON, and prints for people.

mod bands;
mod listing;
mod memory;
mod page;
mod print;
mod ram;
mod trace;

use std::collections::HashMap;
use std::ops::Range;

use arenite_emitter::verify::{Finding, verify};
use arenite_emitter::{Budget, FloatLayer, QuantizedIo, Streaming};
use arenite_runtime::format::Value;
use arenite_runtime::{LoadError, MethodMeta, Program, ProgramFiles, ops};
pub use bands::Band;
pub use listing::Step;
pub use memory::{ArenaSummary, Occupant, Peak, Region, RegionKind};
pub use page::Page;
pub(crate) use ram::Ram;
use serde::Serialize;

use crate::names::type_name;
use crate::{Error, Names};

/// A program.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The size of its file.
    pub file_bytes: usize,
    /// The part of that which is weights and initial values, each stored tensor counted once.
    pub weight_bytes: usize,
    /// Whether arenite wrote it.
    pub made_by_arenite: bool,
    /// The budgets of RAM that its model can meet, smallest first, if it notes them.
    pub budgets: Vec<Budget>,
    /// Its methods.
    pub methods: Vec<MethodSummary>,
}

/// One method.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MethodSummary {
    /// Its name.
    pub name: String,
    /// Its inputs.
    pub inputs: Vec<ValueSummary>,
    /// Its outputs, mutated inputs first.
    pub outputs: Vec<ValueSummary>,
    /// The scales and zero points of those that were compiled to be integers.
    pub quantized: QuantizedIo,
    /// The layers that run in floats, if its model is quantized.
    pub float_layers: Vec<FloatLayer>,
    /// When its outputs are ready, if it takes its first input in pieces.
    pub streaming: Option<Streaming>,
    /// Its chains of layers that run a row at a time.
    pub bands: Vec<Band>,
    /// The bytes of all its arenas together.
    pub arena_bytes: u64,
    /// The bytes of each arena.
    pub arenas: Vec<u64>,
    /// The bytes of its tables on this machine, if arenite has its kernels.
    pub table_bytes: Option<usize>,
    /// The bytes of scratch that its kernels need, if arenite has them.
    pub scratch_bytes: Option<usize>,
    /// The bytes of its arenas that last from one call to the next.
    pub state_bytes: u64,
    /// All the RAM that it needs on this machine, if arenite has its kernels: arenas, tables,
    /// scratch, and any inputs and outputs that the plan leaves out.
    pub total_ram_bytes: Option<u64>,
    /// Why each arena is as large as it is.
    pub arena_summaries: Vec<ArenaSummary>,
    /// Its loops and the arms of its conds.
    pub regions: Vec<Region>,
    /// Where its plan corrupts a value.
    pub faults: Vec<Fault>,
    /// Why arenite cannot run it with the files at hand, if so.
    pub cannot_run: Option<String>,
    /// All of its tensors.
    pub tensors: Vec<ValueSummary>,
    /// Its instructions.
    pub instructions: Vec<Step>,
}

/// Bytes that do not hold what they should when they are read.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Fault {
    /// Their arena.
    pub arena: usize,
    /// Their offsets.
    pub bytes: Range<u64>,
    /// From the step that overwrites them to the one that reads them.
    pub steps: Range<usize>,
    /// The verifier's finding.
    pub text: String,
}

/// One of a method's values.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ValueSummary {
    /// Its index among the values.
    pub value: usize,
    /// Its name in PyTorch.
    pub name: Option<String>,
    /// A tensor's type in words, or the value of anything else.
    pub text: String,
    /// A tensor's dtype.
    pub dtype: Option<&'static str>,
    /// A tensor's sizes.
    pub shape: Option<Vec<usize>>,
    /// Whether the sizes are upper bounds.
    pub dynamic: bool,
    /// Whether it is a constant, or state with an initial value.
    pub has_data: bool,
    /// The most bytes that a tensor takes.
    pub bytes: Option<usize>,
    /// The arena that holds it, from 0.
    pub arena: Option<usize>,
    /// Its offset there.
    pub offset: Option<u64>,
}

impl Summary {
    /// Summarises a program, whether or not arenite can run it.
    pub fn of(files: &ProgramFiles) -> Result<Self, Error> {
        let program = files.program()?;
        let findings = verify(&program, ops::ALL).map(|report| report.findings).unwrap_or_default();
        let methods = program.methods()?.map(|meta| {
            let mut method = MethodSummary::of(files, &meta?)?;
            let own = findings.iter().filter(|finding| finding.method == method.name);
            method.faults = own.filter_map(|finding| Fault::of(finding, &method)).collect();
            Ok::<_, Error>(method)
        });
        Ok(Self {
            file_bytes: files.bytes().len(),
            weight_bytes: weight_bytes(&program, files.bytes())?,
            made_by_arenite: program.is_made_by_arenite(),
            budgets: Budget::read(&program),
            methods: methods.collect::<Result<_, _>>()?,
        })
    }
}

impl Fault {
    /// The part of a value's bytes that a finding is about, if it is about any.
    fn of(finding: &Finding, method: &MethodSummary) -> Option<Self> {
        let own = finding.bytes?;
        let other = finding.other.as_ref().and_then(|other| {
            let tensor = method.tensor(other.index?)?;
            let (start, len) = (tensor.offset?, tensor.bytes? as u64);
            Some(start.max(own.start)..start.saturating_add(len).min(own.end))
        });
        let read = finding.at.instruction.unwrap_or(method.instructions.len()) + 1;
        let overwritten = finding
            .overwritten
            .as_ref()
            .and_then(|event| event.instruction)
            .map_or(read, |at| at + 1);
        Some(Self {
            arena: own.arena,
            bytes: other.filter(|shared| !shared.is_empty()).unwrap_or(own.start..own.end),
            // In a loop, the write may stand after the read that it spoils.
            steps: overwritten.min(read)..overwritten.max(read) + 1,
            text: finding.to_string(),
        })
    }
}

fn weight_bytes(program: &Program<'_>, file: &[u8]) -> Result<usize, LoadError> {
    // Tensors of zeros share the bytes of the longest.
    let mut stored = HashMap::new();
    for method in program.methods()? {
        let data =
            method?.tensors().filter_map(|tensor| program.tensor_data(&tensor.ok()?).ok()?);
        let in_file = data.filter(|bytes| file.as_ptr_range().contains(&bytes.as_ptr()));
        for bytes in in_file {
            let longest = stored.entry(bytes.as_ptr()).or_default();
            *longest = bytes.len().max(*longest);
        }
    }
    Ok(stored.into_values().sum())
}

impl MethodSummary {
    fn tensor(&self, value: usize) -> Option<&ValueSummary> {
        self.tensors.get(self.tensors.binary_search_by_key(&value, |tensor| tensor.value).ok()?)
    }

    fn of(files: &ProgramFiles, meta: &MethodMeta<'_>) -> Result<Self, Error> {
        let names = Names::of(meta);
        let value =
            |index, name| Ok::<_, LoadError>(ValueSummary::new(index, meta.value(index)?, name));
        let inputs = meta.inputs().iter().enumerate().map(|(at, it)| value(it, names.input(at)));
        let outputs = meta.outputs().iter().enumerate().map(|(at, it)| value(it, names.output(at)));
        let tensors = meta.tensors().map(|it| value(it?.index(), names.value(it?.index())));
        let (arena_summaries, regions) = memory::analyse(meta, &names)?;
        let (ram, instructions) = (Ram::of(meta)?, listing::steps(meta, &names)?);
        Ok(Self {
            name: meta.name().to_owned(),
            inputs: inputs.collect::<Result<_, _>>()?,
            outputs: outputs.collect::<Result<_, _>>()?,
            quantized: names.quantized().clone(),
            float_layers: names.float_layers().to_vec(),
            streaming: names.streaming().cloned(),
            bands: bands::find(&instructions, &regions),
            arena_bytes: ram.arena_bytes,
            arenas: ram.arenas,
            table_bytes: ram.table_bytes,
            scratch_bytes: ram.scratch_bytes,
            state_bytes: ram.state_bytes,
            total_ram_bytes: ram.total_ram_bytes,
            arena_summaries,
            regions,
            faults: Vec::new(),
            cannot_run: files.requirements(meta.name(), ops::ALL).err().map(|why| why.to_string()),
            tensors: tensors.collect::<Result<_, _>>()?,
            instructions,
        })
    }
}

impl ValueSummary {
    fn new(index: usize, value: Value<'_>, name: Option<&str>) -> Self {
        let tensor = value.tensor();
        let place = tensor.and_then(|tensor| tensor.allocation());
        Self {
            value: index,
            name: name.map(str::to_owned),
            text: type_name(&value),
            dtype: tensor.map(|tensor| tensor.dtype().name()),
            shape: tensor.map(|tensor| tensor.shape().to_vec()),
            dynamic: tensor.is_some_and(|tensor| tensor.is_dynamic()),
            has_data: tensor.is_some_and(|tensor| tensor.has_data()),
            bytes: tensor.map(|tensor| tensor.bytes()),
            arena: place.map(|place| place.arena),
            offset: place.map(|place| place.offset),
        }
    }
}
