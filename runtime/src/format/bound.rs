//! A method as `arenite embed` binds it: all that running takes, and nothing that proves or names it.
//!
//! It is made for the library that is built beside it, so it is no file format and may change in any
//! release. A firmware that loads nothing else links no reader of flatbuffers.
//!
//! It is a run of little-endian words, and starts with a [`Header`]. An *entry* is a word with a tag in
//! its low [`TAG_BITS`], and above that the index of another word. There a *list* starts with its length
//! in bytes. Weights come last.

#![allow(missing_docs, reason = "only `embed` sees it")]

use super::flatbuffer::{Damaged, Table, Tables, read};
use super::method::Encoding;
use super::value::{Data, checked_numel};
use super::{Allocation, Indices, Instruction, MethodMeta, Program, TensorMeta, Value};
use crate::{DType, LoadError, MAX_RANK, Scalar};

pub const MAGIC: [u8; 4] = *b"arnB";
pub const TAG_BITS: u32 = 12;

/// The words at the start. Those from `Name` to `Operators` are entries for lists.
#[derive(Clone, Copy, Debug)]
pub enum Header {
    Magic,
    /// Four bytes that tell one release's encoding from another's.
    Release,
    Name,
    Inputs,
    Outputs,
    Arenas,
    Quantization,
    Values,
    Instructions,
    /// An entry for each name, and one for its overload.
    Operators,
    /// The bytes of tables and of scratch with 32-bit pointers, then the same with 64-bit ones.
    Needs,
}

pub const HEADER_WORDS: usize = Header::Needs as usize + 4;
pub const RELEASE: u32 = {
    let (mut hash, mut rest) = (0_u32, env!("CARGO_PKG_VERSION").as_bytes());
    while let [byte, later @ ..] = rest {
        (hash, rest) = (hash.wrapping_mul(31).wrapping_add(*byte as u32), later);
    }
    hash
};

/// The tags of values. The first three hold a signed number in place of an index.
pub mod value {
    pub const NONE: u32 = 0;
    pub const BOOL: u32 = 1;
    pub const SMALL_INT: u32 = 2;
    /// An entry for its sizes, whose tag is its dtype, [`DYNAMIC`] and [`ARENA`]. Then its offset in that
    /// arena, or else that of its data.
    pub const TENSOR: u32 = 3;
    /// The same, then the offset of its initial value or zero, and an entry for its name.
    pub const STATE: u32 = 4;
    pub const INT: u32 = 5;
    pub const FLOAT: u32 = 6;
    pub const STR: u32 = 7;
    pub const INTS: u32 = 8;
    pub const FLOATS: u32 = 9;
    pub const BOOLS: u32 = 10;
    pub const TENSORS: u32 = 11;

    pub const DYNAMIC: u32 = 16;
    /// Times the arena's position, counted from one.
    pub const ARENA: u32 = 32;
}

/// The tags of instructions, whose lists are their operands.
pub mod instruction {
    pub const MOVE: u32 = 0;
    pub const JUMP_FALSE: u32 = 1;
    pub const FREE: u32 = 2;
    /// Plus the operator's index.
    pub const KERNEL: u32 = 3;
}

static BOUND: Encoding = Encoding {
    value: parse_value,
    instruction: parse_instruction,
    operator: |names, index| {
        let text = |nth| text(names.bytes, entry(names, 2 * index + nth)?);
        Ok((text(0)?, text(1)?))
    },
    data: |meta, tensor| {
        let Data::Constant { index } = tensor.data else { return Ok(None) };
        let data = meta.values.bytes.get(index..).and_then(|rest| rest.get(..tensor.bytes()));
        Ok(Some(data.ok_or(Damaged)?))
    },
    copy_row_major: |_, stored, row_major| row_major.copy_from_slice(stored),
};

/// Whether `bytes` start as a bound method does.
pub fn is_in(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC)
}

/// Reads the header of a bound method.
pub fn parse(bytes: &[u8]) -> Result<MethodMeta<'_>, LoadError> {
    if !is_in(bytes) || word(bytes, Header::Release as usize)? != RELEASE {
        return Err(LoadError::OtherRelease);
    }
    if !bytes.as_ptr().addr().is_multiple_of(crate::ALIGNMENT) {
        return Err(LoadError::Misaligned("the program"));
    }
    let mut lists = [&bytes[..0]; Header::Needs as usize - Header::Name as usize];
    for (at, found) in (Header::Name as usize..).zip(&mut lists) {
        *found = list(bytes, word(bytes, at)?)?;
    }
    let [name, inputs, outputs, arenas, quantization, values, instructions, operators] = lists;
    let entries = |list: &[u8], width: usize| Tables {
        bytes,
        start: list.as_ptr().addr() - bytes.as_ptr().addr(),
        len: list.len() / width,
    };
    Ok(MethodMeta {
        encoding: &BOUND,
        program: Program::EMPTY,
        table: Table::EMPTY,
        name: str::from_utf8(name).map_err(|_| Damaged)?,
        values: entries(values, 4),
        instructions: entries(instructions, 4),
        operators: entries(operators, 8),
        inputs: Indices::narrow(inputs.as_chunks().0),
        outputs: Indices::narrow(outputs.as_chunks().0),
        arena_sizes: arenas.as_chunks().0,
        quantization,
    })
}

/// The bytes of tables and of scratch that a bound method needs on this machine.
pub(crate) fn needs(meta: &MethodMeta<'_>) -> Result<[usize; 2], Damaged> {
    let at = Header::Needs as usize + if usize::BITS == 32 { 0 } else { 2 };
    Ok([word(meta.values.bytes, at)? as usize, word(meta.values.bytes, at + 1)? as usize])
}

fn word(bytes: &[u8], index: usize) -> Result<u32, Damaged> {
    bytes.as_chunks().0.get(index).map(|&word| u32::from_le_bytes(word)).ok_or(Damaged)
}

fn entry(entries: &Tables<'_>, index: usize) -> Result<u32, Damaged> {
    word(entries.bytes, entries.start / 4 + index)
}

fn split(entry: u32) -> (u32, usize) {
    (entry % (1 << TAG_BITS), (entry >> TAG_BITS) as usize)
}

#[inline(never)]
fn list(bytes: &[u8], entry: u32) -> Result<&[u8], Damaged> {
    let (_, at) = split(entry);
    let len = word(bytes, at)? as usize;
    bytes.get(4 * at + 4..).and_then(|rest| rest.get(..len)).ok_or(Damaged)
}

#[inline(never)]
fn text(bytes: &[u8], entry: u32) -> Result<&str, Damaged> {
    str::from_utf8(list(bytes, entry)?).map_err(|_| Damaged)
}

fn parse_value<'a>(values: &Tables<'a>, index: usize) -> Result<Value<'a>, LoadError> {
    let (bytes, entry) = (values.bytes, values.checked(index).and_then(|at| entry(values, at))?);
    let ((tag, at), number) = (split(entry), entry.cast_signed() >> TAG_BITS);
    let items = if tag > value::STATE { list(bytes, entry)? } else { &[] };
    Ok(match tag {
        value::NONE => Value::None,
        value::BOOL => Value::Scalar(Scalar::Bool(number != 0)),
        value::SMALL_INT => Value::Scalar(Scalar::Int(number.into())),
        value::TENSOR | value::STATE => Value::Tensor(parse_tensor(bytes, tag, at, index)?),
        value::INT => Value::Scalar(Scalar::Int(i64::from_le_bytes(read(items, 0)?))),
        value::FLOAT => Value::Scalar(Scalar::Float(f64::from_le_bytes(read(items, 0)?))),
        value::STR => Value::Str(text(bytes, entry)?),
        value::INTS => Value::Ints(Indices::narrow(items.as_chunks().0)),
        value::FLOATS => Value::Floats(items.as_chunks().0),
        value::BOOLS => Value::Bools(items),
        _ => Value::OptionalTensors(Indices::narrow(items.as_chunks().0)),
    })
}

#[inline(always)]
fn parse_tensor(
    bytes: &[u8],
    tag: u32,
    at: usize,
    index: usize,
) -> Result<TensorMeta<'_>, Damaged> {
    const AXES: &[u8; MAX_RANK] = &[0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11];
    let (first, place) = (word(bytes, at)?, word(bytes, at + 1)?);
    let (flags, sizes) = (split(first).0, list(bytes, first)?.as_chunks().0);
    let dtype = DType::from_code((flags % value::DYNAMIC).into()).ok_or(Damaged)?;
    let numel = checked_numel(sizes, dtype).map_err(|_| Damaged)?;
    let arena = (flags / value::ARENA).checked_sub(1);
    let (data, name) = match (tag, arena) {
        (value::STATE, _) => (word(bytes, at + 2)?, text(bytes, word(bytes, at + 3)?)?),
        (_, None) => (place, ""),
        _ => (0, ""),
    };
    Ok(TensorMeta {
        index,
        sizes,
        data: if data == 0 { Data::None } else { Data::Constant { index: data as usize } },
        dtype,
        numel,
        dim_order: AXES.get(..sizes.len()).unwrap_or(AXES),
        dynamic: flags & value::DYNAMIC != 0,
        allocation: arena.map(|arena| Allocation { arena: arena as usize, offset: place.into() }),
        name,
    })
}

fn parse_instruction<'a>(all: &Tables<'a>, index: usize) -> Result<Instruction<'a>, LoadError> {
    let entry = entry(all, all.checked(index)?)?;
    let args = Indices::narrow(list(all.bytes, entry)?.as_chunks().0);
    let [first, second] = [0, 1].map(|nth| args.get(nth).unwrap_or(Indices::ABSENT));
    Ok(match split(entry).0 {
        instruction::MOVE => Instruction::Move { from: first, to: second },
        instruction::JUMP_FALSE => Instruction::JumpFalse { condition: first, destination: second },
        instruction::FREE => Instruction::Free { value: first },
        tag => Instruction::Kernel { operator: (tag - instruction::KERNEL) as usize, args },
    })
}
