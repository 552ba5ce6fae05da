//! What a program needs of a firmware, whatever the language.

use std::collections::BTreeMap;
use std::fmt;

use arenite_emitter::verify::{Verdict, verify};
use arenite_emitter::{Ram, Streaming};
use arenite_runtime::format::{Indices, Value};
use arenite_runtime::{
    ALIGNMENT, DType, Method, MethodMeta, Model, Operator, Program, ProgramFiles, Scalar, ops,
};

use super::bind::bind;
use super::{EmbedError, Embedding};
use crate::session::default_method;
use crate::{Error, Names, Source, Text, open_source};

/// No 32-bit machine holds an object of more bytes than this.
const MAX_BYTES: u64 = i32::MAX as u64;

/// A program that is ready to be written as source. It displays as what it takes of a firmware.
#[derive(Debug)]
pub struct Embedded {
    /// Whether the source was a program, and not an export.
    pub(crate) came_compiled: bool,
    pub(super) program: Vec<u8>,
    /// The method in less flash, unless the firmware is to load others too.
    pub(super) bound: Option<Vec<u8>>,
    pub(super) method: String,
    /// Of arenite's own, in the order of their names.
    pub(super) operators: Vec<&'static Operator>,
    /// The name of one operator that is not arenite's, and the path of them all.
    pub(super) own_operators: Option<(String, String)>,
    pub(super) dtypes: Vec<DType>,
    pub(super) arenas: Vec<Arena>,
    pub(super) table_bytes: ByWidth,
    pub(super) scratch_bytes: ByWidth,
    pub(super) inputs: Vec<End>,
    pub(super) outputs: Vec<End>,
    pub(super) streaming: Option<Streaming>,
}

#[derive(Debug)]
pub(super) struct Arena {
    pub(super) bank: String,
    pub(super) bytes: u64,
    pub(super) align: u64,
    pub(super) section: Option<String>,
}

/// A size with 32-bit pointers, and with 64-bit ones for a firmware's tests on a host.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct ByWidth {
    pub(super) narrow: u64,
    pub(super) wide: u64,
}

/// An input or an output.
#[derive(Debug)]
pub(super) enum End {
    Tensor { name: String, dtype: DType, shape: Vec<usize> },
    Scalar(Scalar),
    Str(String),
    None,
}

impl Embedded {
    pub(super) fn of(embedding: &Embedding) -> Result<Self, Error> {
        let Embedding { source, import, options, .. } = embedding;
        let opened = open_source(source, import)?;
        Error::in_file(source, || {
            let has_flags = options.quantized_io
                || options.require_integer
                || options.stream.is_some()
                || !options.banks.is_empty();
            let came_compiled = matches!(opened, Source::Program(_));
            if has_flags && came_compiled {
                return Err(EmbedError::AlreadyCompiled.into());
            }
            let mut options = options.clone();
            if let (Some(bytes), false) = (embedding.ram_bytes, options.ram == Some(Ram::Least)) {
                let spare = u64::from(embedding.spare_percent);
                options.ram = Some(Ram::AtMost(bytes.saturating_mul(100) / (100 + spare)));
            }
            Ok(Self { came_compiled, ..Self::survey(&opened.into_program(&options)?, embedding)? })
        })
    }

    /// The bytes of the program.
    pub fn program(&self) -> &[u8] {
        &self.program
    }

    /// What a firmware keeps of it.
    pub fn flash(&self) -> &[u8] {
        self.bound.as_deref().unwrap_or(&self.program)
    }

    /// The RAM of its arenas, its tables and its scratch on a 32-bit machine.
    pub fn ram_bytes(&self) -> u64 {
        self.arena_bytes() + self.table_bytes.narrow + self.scratch_bytes.narrow
    }

    pub(super) fn arena_bytes(&self) -> u64 {
        self.arenas.iter().map(|arena| arena.bytes).sum()
    }

    fn survey(files: &ProgramFiles, embedding: &Embedding) -> Result<Self, Error> {
        let (program, known) = (files.program()?, embedding.options.operators);
        files.check_integrity()?;
        let chosen =
            files.method(embedding.method.as_deref().unwrap_or(default_method(&program)?))?;
        let names = Names::of(&chosen);
        let mut embedded = Self {
            came_compiled: false,
            program: files.bundle()?.map_or(&files.bytes()[..], |it| it.program()).to_vec(),
            bound: None,
            method: chosen.name().to_owned(),
            operators: Vec::new(),
            own_operators: None,
            dtypes: Vec::new(),
            arenas: Vec::new(),
            table_bytes: ByWidth::default(),
            scratch_bytes: ByWidth::default(),
            inputs: ends(&chosen, chosen.inputs(), |at| names.input(at))?,
            outputs: ends(&chosen, chosen.outputs(), |at| names.output(at))?,
            streaming: names.streaming().cloned(),
        };
        let methods: Vec<_> = program.methods()?.collect::<Result<_, _>>()?;
        for meta in &methods {
            check_self_contained(meta)?;
            embedded.make_room_for(files, meta, embedding)?;
        }
        embedded.link(&methods, embedding)?;
        embedded.place_banks(&embedding.sections)?;
        embedded.check_fit(embedding.ram_bytes.unwrap_or(MAX_BYTES).min(MAX_BYTES))?;

        // What would go wrong on the board had better go wrong here.
        check_plan(&program, embedding)?;
        for meta in &methods {
            Model::load(files.clone(), meta.name(), known)?;
        }
        let takes_updates = embedding.spare_percent > 0 || !embedding.spare_operators.is_empty();
        if program.is_made_by_arenite() && methods.len() == 1 && !takes_updates {
            let (tables, scratch) = (embedded.table_bytes, embedded.scratch_bytes);
            embedded.bound =
                bind(&chosen, [tables.narrow, scratch.narrow, tables.wide, scratch.wide]);
        }
        Ok(embedded)
    }

    fn make_room_for(
        &mut self,
        files: &ProgramFiles,
        meta: &MethodMeta<'_>,
        embedding: &Embedding,
    ) -> Result<(), Error> {
        let grow = |room: &mut u64, needed: u64| {
            let needed = needed.min(u32::MAX.into());
            let spare = (needed * u64::from(embedding.spare_percent)).div_ceil(100);
            *room = (*room).max(needed + spare);
        };
        let wide = files.requirements(meta.name(), embedding.options.operators)?;
        let narrow = Method::requirements_on_32_bits(meta, embedding.options.operators)?;
        grow(&mut self.table_bytes.narrow, narrow.table_bytes as u64);
        grow(&mut self.table_bytes.wide, wide.table_bytes as u64);
        grow(&mut self.scratch_bytes.narrow, narrow.scratch_bytes as u64);
        grow(&mut self.scratch_bytes.wide, wide.scratch_bytes as u64);

        let names = Names::of(meta);
        for (position, bytes) in meta.arenas().enumerate() {
            if position == self.arenas.len() {
                let notes = names.arena(position);
                let align = notes.map(|it| it.align).filter(|align| align.is_power_of_two());
                self.arenas.push(Arena {
                    bank: notes.map_or_else(|| position.to_string(), |it| it.bank.clone()),
                    bytes: 0,
                    align: align.unwrap_or(1).max(ALIGNMENT as u64),
                    section: None,
                });
            }
            grow(&mut self.arenas[position].bytes, bytes);
        }
        for tensor in meta.tensors() {
            self.dtypes.push(tensor?.dtype());
        }
        self.dtypes = DType::ALL.iter().copied().filter(|it| self.dtypes.contains(it)).collect();
        Ok(())
    }

    fn link(&mut self, methods: &[MethodMeta<'_>], embedding: &Embedding) -> Result<(), Error> {
        let mut wanted = embedding.spare_operators.clone();
        for meta in methods {
            for index in 0..meta.operator_count()? {
                let (name, overload) = meta.operator(index)?;
                wanted.push([name, overload].join(if overload.is_empty() { "" } else { "." }));
            }
        }
        wanted.sort();
        wanted.dedup();
        for full in wanted {
            let (name, overload) = full.split_once('.').unwrap_or((&full, ""));
            let find = |set| Operator::find(set, name, overload);
            let given = find(embedding.options.operators);
            // The application may have put a kernel of its own under one of arenite's names.
            let ours = find(ops::ALL).filter(|&ours| given.is_none_or(|it| std::ptr::eq(it, ours)));
            match (ours, given, &embedding.own_operators) {
                (Some(operator), ..) => self.operators.push(operator),
                (None, Some(_), Some(path)) => self.own_operators = Some((full, path.clone())),
                (None, Some(_), None) => return Err(EmbedError::OwnOperator(full).into()),
                (None, None, _) => return Err(EmbedError::NoSuchOperator(full).into()),
            }
        }
        Ok(())
    }

    fn place_banks(&mut self, sections: &BTreeMap<String, String>) -> Result<(), EmbedError> {
        for (bank, section) in sections {
            // A C compiler hands the name to its assembler as it is.
            let is_plain = |letter: char| letter.is_ascii_alphanumeric() || "._$,".contains(letter);
            if section.is_empty() || !section.chars().all(is_plain) {
                return Err(EmbedError::BadSection(section.clone()));
            }
            let Some(arena) = self.arenas.iter_mut().find(|arena| arena.bank == *bank) else {
                let known = self.arenas.iter().map(|arena| arena.bank.clone()).collect();
                return Err(EmbedError::NoSuchBank { wanted: bank.clone(), known });
            };
            arena.section = Some(section.clone());
        }
        Ok(())
    }

    fn check_fit(&self, limit: u64) -> Result<(), EmbedError> {
        if self.ram_bytes() <= limit {
            return Ok(());
        }
        let (tables, scratch) = (self.table_bytes.narrow, self.scratch_bytes.narrow);
        Err(EmbedError::DoesNotFit { arenas: self.arena_bytes(), tables, scratch, limit })
    }
}

fn ends<'n>(
    meta: &MethodMeta<'_>,
    values: Indices<'_>,
    name: impl Fn(usize) -> Option<&'n str>,
) -> Result<Vec<End>, Error> {
    let end = |(position, value)| {
        Ok(match meta.value(value)? {
            Value::Tensor(tensor) => End::Tensor {
                name: name(position).unwrap_or_default().to_owned(),
                dtype: tensor.dtype(),
                shape: tensor.shape().to_vec(),
            },
            Value::Scalar(scalar) => End::Scalar(scalar),
            Value::Str(text) => End::Str(text.to_owned()),
            _ => End::None,
        })
    };
    values.iter().enumerate().map(end).collect()
}

/// The source has the program's bytes and its arenas, and nothing else for a tensor to lie in.
fn check_self_contained(meta: &MethodMeta<'_>) -> Result<(), Error> {
    if meta.tensors().flatten().any(|tensor| tensor.is_external()) {
        return Err(EmbedError::Unsuitable("it keeps weights in another file").into());
    }
    let ends = meta.inputs().iter().chain(meta.outputs().iter());
    let mut tensors = ends.filter_map(|value| meta.value(value).ok()?.tensor());
    if tensors.any(|it| it.allocation().is_none() && !it.has_data() && it.bytes() > 0) {
        return Err(EmbedError::Unsuitable("its plan leaves out an input or an output").into());
    }
    Ok(())
}

fn check_plan(program: &Program<'_>, embedding: &Embedding) -> Result<(), Error> {
    if program.is_made_by_arenite() {
        program.check_integrity()?;
    }
    match verify(program, embedding.options.operators)?.verdict {
        Verdict::Violation => Err(EmbedError::Unsuitable("its plan can corrupt a value").into()),
        _ => Ok(()),
    }
}

impl fmt::Display for Embedded {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let operators: Vec<_> = self.operators.iter().map(|operator| operator.name()).collect();
        let dtypes: Vec<_> = self.dtypes.iter().map(|dtype| dtype.name()).collect();
        writeln!(f, "program    {} bytes", self.flash().len())?;
        writeln!(f, "operators  {}", operators.join(", "))?;
        writeln!(f, "dtypes     {}", dtypes.join(", "))?;
        self.streaming.iter().try_for_each(|streaming| writeln!(f, "stream     {streaming}"))?;
        for Arena { bank, bytes, section, .. } in &self.arenas {
            let section = section.as_ref().map(|name| format!(" in {name}")).unwrap_or_default();
            writeln!(f, "arena      {bytes} bytes, bank {}{section}", Text(bank))?;
        }
        writeln!(f, "tables     {} bytes", self.table_bytes.narrow)?;
        writeln!(f, "scratch    {} bytes", self.scratch_bytes.narrow)?;
        write!(f, "RAM        {} bytes with 32-bit pointers, beside the stack", self.ram_bytes())
    }
}
