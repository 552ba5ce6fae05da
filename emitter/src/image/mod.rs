//! A program as plain data, one step from its bytes. Nothing here checks that it makes sense, so
//! tests use it to write the programs that the emitter never would. It is no part of the public API.

#![allow(missing_docs, reason = "`schema/program.fbs` describes the same things")]

mod checksum;
mod flatbuffer;
mod segments;

use std::io::{self, Write};

use arenite_runtime::format::Allocation;
use arenite_runtime::format::fields::{CHECKSUM_BYTES, HEADER_MAGIC, HEADER_OFFSET};
use arenite_runtime::{DType, Scalar};
use checksum::Summed;
use segments::{SEGMENT_ALIGNMENT, Segments};

use crate::Constant;

#[derive(Clone, Debug, Default)]
pub struct Program {
    pub methods: Vec<Method>,
    pub named_data: Vec<(String, Vec<u8>)>,
}

#[derive(Clone, Debug, Default)]
pub struct Method {
    pub name: String,
    pub trees: Option<(String, String)>,
    pub values: Vec<Value>,
    pub inputs: Vec<usize>,
    pub outputs: Vec<usize>,
    pub instructions: Vec<Instruction>,
    /// By instruction.
    pub sources: Vec<Option<SourceLine>>,
    pub arenas: Vec<u64>,
}

#[derive(Clone, Debug)]
pub enum Value {
    None,
    Scalar(Scalar),
    Str(String),
    Tensor(Tensor),
    Ints(Vec<usize>),
    Floats(Vec<f64>),
    Bools(Vec<bool>),
    Tensors(Vec<usize>),
    OptionalTensors(Vec<usize>),
}

#[derive(Clone, Debug)]
pub struct Tensor {
    pub dtype: DType,
    pub sizes: Vec<usize>,
    pub dynamic: bool,
    pub allocation: Option<Allocation>,
    /// The constant, or with an allocation the initial value.
    pub data: Option<Constant>,
    pub name: Option<String>,
    /// Whether stock ExecuTorch is not to find the initial value.
    pub hides_data: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Instruction {
    Kernel { operator: String, args: Vec<usize> },
    Move { from: usize, to: usize },
    JumpFalse { condition: usize, destination: usize },
    Free { value: usize },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub file: String,
    pub line: u32,
    pub function: String,
    pub code: String,
}

impl SourceLine {
    /// The last part of a path from any system. The rest would tell of the machine that exported.
    pub(crate) fn file_name(path: &str) -> String {
        arenite_runtime::limits::clipped(path.rsplit(['/', '\\']).next().unwrap_or(path)).to_owned()
    }
}

const HEADER_BYTES: usize = 32;

impl Program {
    pub fn write_to(&self, out: impl io::Write) -> io::Result<()> {
        self.write_with(Segments::new(&self.named_data), out)
    }

    fn write_with<'p>(&'p self, mut segments: Segments<'p>, out: impl io::Write) -> io::Result<()> {
        let mut out = Summed::new(out);
        let flatbuffer = flatbuffer::build(self, &mut segments);
        let size = flatbuffer.len() + HEADER_BYTES;
        let base = size.next_multiple_of(SEGMENT_ALIGNMENT);

        // The header goes between the identifier and the rest, so only the root offset changes.
        let (start, rest) = flatbuffer.split_at(HEADER_OFFSET);
        let root = u32::from_le_bytes([start[0], start[1], start[2], start[3]]);
        out.write_all(&(root + HEADER_BYTES as u32).to_le_bytes())?;
        out.write_all(&start[4..])?;
        out.write_all(HEADER_MAGIC)?;
        out.write_all(&(HEADER_BYTES as u32).to_le_bytes())?;
        for word in [size, base, segments.total_bytes() + CHECKSUM_BYTES] {
            out.write_all(&(word as u64).to_le_bytes())?;
        }
        out.write_all(rest)?;
        out.write_all(&[0; SEGMENT_ALIGNMENT][..base - size])?;
        segments.write_to(&mut out)?;
        out.finish()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes).expect("a vector takes every write");
        bytes
    }

    /// The same program with no bytes for its constants and its initial values.
    pub(crate) fn to_bytes_without_weights(&self) -> Vec<u8> {
        let (segments, mut bytes) = (Segments::new(&self.named_data).hollow(), Vec::new());
        self.write_with(segments, &mut bytes).expect("a vector takes every write");
        bytes
    }
}
