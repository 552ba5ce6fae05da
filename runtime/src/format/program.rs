//! A whole file: its header, its methods and its segments.

use core::fmt;

use super::fields::{self, FORMAT_KEY, FORMAT_VERSION, HEADER_MAGIC, HEADER_OFFSET, IDENTIFIER};
use super::flatbuffer::{Damaged, Table, read};
use super::value::Data;
use super::{MethodMeta, TensorMeta, checksum};
use crate::{LoadError, Tensor};

/// Weights that are kept outside a program, by name.
pub trait ExternalData {
    /// The tensor of this name. Its bytes are in the order that the program gives for it.
    fn tensor(&self, name: &str) -> Option<Tensor<'_>>;
}

/// An ExecuTorch program, read in place.
#[derive(Clone, Copy)]
pub struct Program<'a> {
    root: Table<'a>,
    bytes: &'a [u8],
    /// Where the segments start.
    base: usize,
    /// The function is here so that only a firmware with external data links it.
    external: Option<(&'a (dyn ExternalData + Sync), FindExternal)>,
    made_by_arenite: bool,
}

impl<'a> Program<'a> {
    /// What a bound method belongs to.
    pub(super) const EMPTY: Self =
        Self { root: Table::EMPTY, bytes: &[], base: 0, external: None, made_by_arenite: true };

    /// Whether `bytes` start as a `.pte` file does.
    pub fn is_in(bytes: &[u8]) -> bool {
        bytes.get(4..8) == Some(IDENTIFIER.as_bytes())
    }

    /// Reads the header of a program, and checks that the file is whole.
    #[inline(never)]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, LoadError> {
        if !Self::is_in(bytes) {
            return Err(LoadError::NotAProgram);
        }
        let require = |needed: u64| match usize::try_from(needed) {
            Ok(end) if end <= bytes.len() => Ok(end),
            _ => Err(LoadError::Truncated { needed, found: bytes.len() }),
        };
        let (mut flatbuffer_end, mut base) = (bytes.len(), bytes.len());
        if bytes[HEADER_OFFSET..].starts_with(HEADER_MAGIC) {
            let word =
                |index: usize| read(bytes, HEADER_OFFSET + 8 * index).map(u64::from_le_bytes);
            require(HEADER_OFFSET as u64 + 24)?;
            (flatbuffer_end, base) = (require(word(1)?)?, require(word(2)?)?);
        }
        let root = Table::root(&bytes[..flatbuffer_end])?;
        let segments = root.tables(fields::Program::SEGMENTS)?;
        for index in 0..segments.len() {
            if let (offset, size @ 1..) = extent(segments.get(index)?)? {
                require((base as u64).saturating_add(offset).saturating_add(size))?;
            }
        }
        let program = Self { root, bytes, base, external: None, made_by_arenite: false };
        let Some(mark) = program.named_data(FORMAT_KEY)? else { return Ok(program) };
        match u32::from_le_bytes(read(mark, 0)?) {
            ..=FORMAT_VERSION => Ok(Self { made_by_arenite: true, ..program }),
            newer => Err(LoadError::NewerFormat(newer)),
        }
    }

    /// Checks that no byte has changed since arenite wrote the program, as after an update over the
    /// air. This reads every weight, so a host does it once, and a firmware chooses when. Bytes past the program's end, such
    /// as the rest of a flash slot, do not count.
    ///
    /// The checksum finds accidents. It is no signature: whoever alters a program can renew it.
    pub fn check_integrity(&self) -> Result<(), LoadError> {
        match checksum::is_right(self.bytes) {
            Some(true) => Ok(()),
            None if !self.made_by_arenite => Err(LoadError::NoChecksum),
            _ => Err(LoadError::WrongChecksum),
        }
    }

    /// The same program, with a source for the weights that it keeps outside.
    pub fn with_external_data(self, data: &'a (dyn ExternalData + Sync)) -> Self {
        Self { external: Some((data, find_external)), ..self }
    }

    /// Whether arenite wrote it.
    pub fn is_made_by_arenite(&self) -> bool {
        self.made_by_arenite
    }

    /// Its methods.
    pub fn methods(
        &self,
    ) -> Result<impl Iterator<Item = Result<MethodMeta<'a>, LoadError>> + use<'a>, LoadError> {
        let program = *self;
        let tables = self.root.tables(fields::Program::METHODS)?;
        Ok(tables.iter().map(move |table| MethodMeta::parse(&program, table?)))
    }

    /// The method of this name.
    pub fn method(&self, name: &str) -> Result<MethodMeta<'a>, LoadError> {
        let methods = self.root.tables(fields::Program::METHODS)?;
        for index in 0..methods.len() {
            let table = methods.get(index)?;
            if table.string(fields::Method::NAME)? == name {
                return MethodMeta::parse(self, table);
            }
        }
        Err(LoadError::NoSuchMethod)
    }

    /// The blob stored under this key.
    pub fn named_data(&self, key: &str) -> Result<Option<&'a [u8]>, LoadError> {
        self.find_named_data(key, "")
    }

    /// The blob whose key is these two parts, one after the other.
    pub(super) fn find_named_data(
        &self,
        prefix: &str,
        rest: &str,
    ) -> Result<Option<&'a [u8]>, LoadError> {
        let entries = self.root.tables(fields::Program::NAMED_DATA)?;
        for index in 0..entries.len() {
            let entry = entries.get(index)?;
            if entry.bytes(fields::NamedData::KEY)?.strip_prefix(prefix.as_bytes())
                == Some(rest.as_bytes())
            {
                return Ok(Some(self.segment(entry.index(fields::NamedData::SEGMENT)?)?));
            }
        }
        Ok(None)
    }

    /// The bytes of a constant, or the initial value of state, in the tensor's own dim order.
    pub fn tensor_data(&self, tensor: &TensorMeta<'_>) -> Result<Option<&'a [u8]>, LoadError> {
        let bytes = match tensor.data {
            Data::None => return Ok(None),
            Data::External => match self.external {
                Some((data, find)) => find(data, tensor)?,
                None => return Err(LoadError::MissingExternalData { value: tensor.index }),
            },
            Data::Constant { index } => {
                match self.root.tables(fields::Program::INLINE_CONSTANTS)? {
                    inline if inline.len() > 0 => {
                        inline.get(index)?.bytes(fields::InlineBuffer::BYTES)?
                    }
                    _ => {
                        let offsets = self.root.table(fields::Program::CONSTANTS)?;
                        self.tail_of_segment(offsets.ok_or(MISSING_DATA)?, index)?
                    }
                }
            }
            Data::Initial { group, index } => {
                let groups = self.root.tables(fields::Program::INITIAL_VALUES)?;
                self.tail_of_segment(groups.get(group)?, index)?
            }
        };
        bytes.get(..tensor.bytes()).map(Some).ok_or(MISSING_DATA)
    }

    fn tail_of_segment(&self, offsets: Table<'a>, index: usize) -> Result<&'a [u8], Damaged> {
        let segment = self.segment(offsets.index(fields::SegmentOffsets::SEGMENT)?)?;
        let offset = offsets.vector(fields::SegmentOffsets::OFFSETS)?.get(index);
        let offset = offset.and_then(|&bytes| usize::try_from(u64::from_le_bytes(bytes)).ok());
        offset.and_then(|offset| segment.get(offset..)).ok_or(Damaged)
    }

    fn segment(&self, index: usize) -> Result<&'a [u8], Damaged> {
        // `parse` has seen that every segment with any bytes ends inside the file.
        match extent(self.root.tables(fields::Program::SEGMENTS)?.get(index)?)? {
            (_, 0) => Ok(&[]),
            (offset, size) => {
                let rest = self.bytes.get(self.base + offset as usize..);
                rest.and_then(|rest| rest.get(..size as usize)).ok_or(Damaged)
            }
        }
    }
}

type FindExternal =
    for<'a> fn(&'a dyn ExternalData, &TensorMeta<'_>) -> Result<&'a [u8], LoadError>;

fn find_external<'a>(
    data: &'a dyn ExternalData,
    tensor: &TensorMeta<'_>,
) -> Result<&'a [u8], LoadError> {
    let value = tensor.index;
    let found = tensor.name().and_then(|name| data.tensor(name));
    let found = found.ok_or(LoadError::MissingExternalData { value })?;
    let matches = found.dtype() == tensor.dtype() && found.shape() == tensor.shape();
    found.bytes().ok().filter(|_| matches).ok_or(LoadError::ExternalDataMismatch { value })
}

const MISSING_DATA: LoadError = LoadError::Malformed("a tensor lacks data");

pub(super) fn extent(segment: Table<'_>) -> Result<(u64, u64), Damaged> {
    Ok((segment.u64(fields::Segment::OFFSET)?, segment.u64(fields::Segment::SIZE)?))
}

impl fmt::Debug for Program<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program").finish_non_exhaustive()
    }
}
