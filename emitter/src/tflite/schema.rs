//! Reads the flatbuffer of a `.tflite`. Every index in the result is in range.

use std::ops::Range;

use arenite_runtime::DType;
use arenite_runtime::format::flatbuffer::{Damaged, Table, Tables, read};

use super::names::BUILTINS;
use crate::Error;
use crate::error::{Result, unsupported};
use crate::graph::{Quantized, TensorType, integers_of};

/// Tables may share their parts, so a small file can list any number of them.
const MAX_ENTRIES: usize = 1 << 22;
const MAX_RANK: usize = 12;
const MAX_NAME_BYTES: usize = 512;
const MAX_ELEMENTS: usize = i32::MAX as usize;

/// An [`Error::DamagedTfLite`] with a formatted message.
macro_rules! damaged {
    ($($message:tt)*) => { $crate::Error::DamagedTfLite(format!($($message)*)) };
}

pub(super) use damaged;

impl From<Damaged> for Error {
    fn from(_: Damaged) -> Self {
        damaged!("it is cut short, or an offset in it is wrong")
    }
}

pub(super) struct Model<'a> {
    pub(super) subgraphs: Vec<Subgraph<'a>>,
    pub(super) signatures: Vec<Signature>,
}

pub(super) struct Signature {
    pub(super) name: String,
    pub(super) subgraph: usize,
    /// Of the inputs and of the outputs, by tensor.
    pub(super) names: [Vec<(usize, String)>; 2],
}

pub(super) struct Subgraph<'a> {
    pub(super) tensors: Vec<Tensor<'a>>,
    pub(super) inputs: Vec<usize>,
    pub(super) outputs: Vec<usize>,
    pub(super) operators: Vec<Operator<'a>>,
}

pub(super) struct Tensor<'a> {
    pub(super) name: String,
    pub(super) element: Element,
    pub(super) shape: Vec<usize>,
    /// Whether the converter left a size open, so that `shape` may have a 1 in its place.
    pub(super) is_open: bool,
    /// Its bytes in the file, if it is a constant.
    pub(super) data: Option<Range<usize>>,
    pub(super) is_variable: bool,
    /// Whether it is sparse, quantized in blocks, or kept in another file.
    pub(super) is_exotic: bool,
    scales: &'a [[u8; 4]],
    zero_points: &'a [[u8; 8]],
    pub(super) quantized_axis: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Element {
    Plain(DType),
    /// Unsigned, and kept in this signed dtype of its size.
    Unsigned(DType),
    /// Two to a byte.
    Int4,
    Other(&'static str),
}

pub(super) struct Operator<'a> {
    /// A builtin's in capitals, or a custom one's own.
    pub(super) name: String,
    pub(super) inputs: Vec<Option<usize>>,
    pub(super) outputs: Vec<usize>,
    pub(super) options: Options<'a>,
    /// A FlexBuffer.
    pub(super) custom: &'a [u8],
}

/// A builtin operator's, by the numbers of their fields. An absent one is zero.
#[derive(Clone, Copy)]
pub(super) struct Options<'a>(Option<Table<'a>>);

impl Options<'_> {
    pub(super) fn byte(self, field: u8) -> Result<u8> {
        Ok(self.0.map_or(Ok(0), |table| table.u8(field))?)
    }

    pub(super) fn flag(self, field: u8) -> Result<bool> {
        Ok(self.byte(field)? != 0)
    }

    pub(super) fn int(self, field: u8) -> Result<i64> {
        Ok((self.0.map_or(Ok(0), |table| table.u32(field))? as i32).into())
    }

    pub(super) fn float(self, field: u8) -> Result<f32> {
        let value = f32::from_bits(self.int(field)? as u32);
        value.is_finite().then_some(value).ok_or_else(|| damaged!("an option is {value}"))
    }

    pub(super) fn text(self, field: u8) -> Result<String> {
        self.0.map_or(Ok(String::new()), |table| text(table, field))
    }

    /// A size or a stride.
    pub(super) fn positive(self, field: u8) -> Result<usize> {
        match self.int(field)? {
            size @ 1..0x10_0000 => Ok(size as usize),
            other => Err(damaged!("a size or a stride is {other}")),
        }
    }

    /// The same for a field whose default is one.
    pub(super) fn dilation(self, field: u8) -> Result<usize> {
        if self.int(field)? == 0 { Ok(1) } else { self.positive(field) }
    }
}

impl Tensor<'_> {
    pub(super) fn dtype(&self) -> Result<DType> {
        match self.element {
            Element::Plain(dtype) | Element::Unsigned(dtype) => Ok(dtype),
            Element::Int4 => Ok(DType::I8),
            Element::Other(kind) => Err(unsupported!("arenite has no tensors of {kind}")),
        }
    }

    pub(super) fn ty(&self) -> Result<TensorType> {
        let ty = TensorType::new(self.dtype()?, self.shape.iter().map(|&size| size as i64));
        let quantized = self.coding().zip(integers_of(ty.dtype));
        let quantized = quantized.map(|((scale, zero_point), range)| Quantized {
            scale: scale.into(),
            zero_point,
            range,
        });
        Ok(TensorType { quantized, ..ty })
    }

    /// Its scale and its zero point, if it has just one of each and they can be used.
    pub(super) fn coding(&self) -> Option<(f32, i32)> {
        let zero_point = self.zero_points().next().unwrap_or(0);
        let [low, high] =
            integers_of(self.dtype().ok()?).unwrap_or([i16::MIN.into(), i16::MAX.into()]);
        let scale =
            self.scales().next().filter(|it| it.is_normal() && *it > 0.0 && self.scales.len() == 1);
        scale.zip(i32::try_from(zero_point).ok().filter(|it| (low..=high).contains(it)))
    }

    pub(super) fn scales(&self) -> impl ExactSizeIterator<Item = f32> + Clone {
        self.scales.iter().map(|&bytes| f32::from_le_bytes(bytes))
    }

    pub(super) fn zero_points(&self) -> impl ExactSizeIterator<Item = i64> + Clone {
        self.zero_points.iter().map(|&bytes| i64::from_le_bytes(bytes))
    }
}

impl<'a> Model<'a> {
    pub(super) fn read(file: &'a [u8]) -> Result<Self> {
        let root = Table::root(file)?;
        if read(file, 4)? != *b"TFL3" || root.u32(0)? != 3 {
            return Err(damaged!("it does not begin as version 3 of the format does"));
        }
        let mut reader =
            Reader { file, codes: root.tables(1)?, buffers: root.tables(4)?, entries: 0 };
        let subgraphs = reader.each(root.tables(2)?, Reader::subgraph)?;
        let signatures = reader.each(root.tables(7)?, |reader, table| {
            let mut names = |field| {
                reader.each(table.tables(field)?, |_, map| Ok((map.index(1)?, text(map, 0)?)))
            };
            Ok(Signature {
                name: text(table, 2)?,
                subgraph: table.index(4)?,
                names: [names(0)?, names(1)?],
            })
        })?;
        Ok(Self { subgraphs, signatures })
    }

    pub(super) fn subgraph(&self, index: i64) -> Result<&Subgraph<'a>> {
        let found = usize::try_from(index).ok().and_then(|index| self.subgraphs.get(index));
        found.ok_or_else(|| damaged!("it has no subgraph {index}"))
    }

    pub(super) fn operators(&self) -> impl Iterator<Item = &Operator<'a>> {
        self.subgraphs.iter().flat_map(|subgraph| &subgraph.operators)
    }
}

struct Reader<'a> {
    file: &'a [u8],
    codes: Tables<'a>,
    buffers: Tables<'a>,
    entries: usize,
}

impl<'a> Reader<'a> {
    fn count(&mut self, entries: usize) -> Result<()> {
        self.entries = self.entries.saturating_add(entries);
        // Each takes four bytes at least, unless it is listed twice.
        match self.entries <= MAX_ENTRIES.min(self.file.len()) {
            true => Ok(()),
            false => Err(Error::PastLimit(
                "it lists too many tensors, operators and operands".to_owned(),
            )),
        }
    }

    fn each<T>(
        &mut self,
        tables: Tables<'a>,
        read: impl Fn(&mut Self, Table<'a>) -> Result<T>,
    ) -> Result<Vec<T>> {
        self.count(tables.len().saturating_mul(8))?;
        (0..tables.len()).map(|index| read(self, tables.get(index)?)).collect()
    }

    /// Of tensors, of which there are so many. An absent one is -1.
    fn indices(
        &mut self,
        table: Table<'a>,
        field: u8,
        tensors: usize,
    ) -> Result<Vec<Option<usize>>> {
        let words = table.vector(field)?;
        self.count(words.len())?;
        let index = |&word| match i32::from_le_bytes(word) {
            -1 => Ok(None),
            index if (index as usize) < tensors => Ok(Some(index as usize)),
            index => Err(damaged!("it has no tensor {index}")),
        };
        words.iter().map(index).collect()
    }

    fn present(&mut self, table: Table<'a>, field: u8, tensors: usize) -> Result<Vec<usize>> {
        let indices = self.indices(table, field, tensors)?.into_iter().collect::<Option<_>>();
        indices.ok_or_else(|| damaged!("an input or an output is left out"))
    }

    fn subgraph(&mut self, table: Table<'a>) -> Result<Subgraph<'a>> {
        let tensors = self.each(table.tables(0)?, Self::tensor)?;
        let operators = self.each(table.tables(3)?, |reader, operator| {
            Ok(Operator {
                name: operator_name(reader.codes.get(operator.index(0)?)?)?,
                inputs: reader.indices(operator, 1, tensors.len())?,
                outputs: reader.present(operator, 2, tensors.len())?,
                options: Options(operator.table(4)?),
                custom: &reader.file[reader.bytes(operator, 5, 9)?],
            })
        })?;
        let (inputs, outputs) =
            (self.present(table, 1, tensors.len())?, self.present(table, 2, tensors.len())?);
        Ok(Subgraph { tensors, inputs, outputs, operators })
    }

    /// A vector of bytes, or else what an offset and a size name after the flatbuffer.
    fn bytes(&self, table: Table<'a>, inside: u8, outside: u8) -> Result<Range<usize>> {
        let (start, len) = match table.u64(outside)? {
            0 | 1 => table.elements(inside, 1).map(|(start, bytes)| (start, bytes.len()))?,
            offset => (offset as usize, table.u64(outside + 1)? as usize),
        };
        let range = start..start.saturating_add(len);
        Ok(self.file.get(range.clone()).map(|_| range).ok_or(Damaged)?)
    }

    fn tensor(&mut self, table: Table<'a>) -> Result<Tensor<'a>> {
        let (name, sizes) = (text(table, 3)?, table.vector(0)?);
        let shape: Vec<_> =
            sizes.iter().take(MAX_RANK).map(|&it| u32::from_le_bytes(it) as usize).collect();
        if sizes.len() > MAX_RANK
            || shape.iter().fold(1_usize, |all, &it| all.saturating_mul(it.max(1))) > MAX_ELEMENTS
        {
            return Err(Error::TooLarge {
                value: name,
                limit: "it may have 12 dimensions and 2³¹ elements",
            });
        }
        let data = match table.index(2)? {
            0 if self.buffers.len() == 0 => None,
            buffer => Some(self.bytes(self.buffers.get(buffer)?, 0, 1)?),
        };
        let (mut scales, mut zero_points, mut details, mut quantized_axis) = Default::default();
        if let Some(it) = table.table(4)? {
            (scales, zero_points, details, quantized_axis) =
                (it.vector(2)?, it.vector(3)?, it.u8(4)?, it.index(6)?);
        }
        Ok(Tensor {
            name,
            element: element(table.u8(1)?),
            data: data.filter(|bytes| !bytes.is_empty() || shape.contains(&0)),
            shape,
            is_open: table.vector(7)?.iter().take(MAX_RANK).any(|&it| i32::from_le_bytes(it) < 0),
            is_variable: table.u8(5)? != 0,
            is_exotic: details != 0 || table.table(6)?.is_some() || table.u32(10)? != 0,
            scales,
            zero_points,
            quantized_axis,
        })
    }
}

fn text(table: Table<'_>, field: u8) -> Result<String> {
    let bytes = table.bytes(field)?;
    Ok(String::from_utf8_lossy(&bytes[..bytes.len().min(MAX_NAME_BYTES)]).into_owned())
}

/// Old files have the code in a byte only, and new ones put at most 127 there.
fn operator_name(code: Table<'_>) -> Result<String> {
    let number = code.index(3)?.max(code.u8(0)?.into());
    match BUILTINS.get(number) {
        Some(&"CUSTOM") => text(code, 1),
        Some(&name) => Ok(name.to_owned()),
        None => Ok(format!("builtin {number}")),
    }
}

fn element(code: u8) -> Element {
    use {DType::*, Element::*};
    match code {
        0 => Plain(F32),
        1 => Plain(F16),
        2 => Plain(I32),
        3 => Plain(U8),
        4 => Plain(I64),
        5 => Other("strings"),
        6 => Plain(Bool),
        7 => Plain(I16),
        8 | 11 => Other("complex numbers"),
        9 => Plain(I8),
        10 => Plain(F64),
        12 => Unsigned(I64),
        13 => Other("resources"),
        14 => Other("variants"),
        15 => Unsigned(I32),
        16 => Unsigned(I16),
        17 => Int4,
        18 => Plain(BF16),
        _ => Other("2-bit or unsigned 4-bit integers, or 8-bit floats"),
    }
}
