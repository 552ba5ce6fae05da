//! The part of FlatBuffers that a reader needs, with no alignment assumed and nothing trusted.

#![allow(missing_docs, missing_debug_implementations, reason = "only the compiler sees it")]

use crate::LoadError;

type Result<T> = core::result::Result<T, Damaged>;

/// The bytes are no flatbuffer. This has no size, since a firmware pays in flash for every word of
/// an error at each place that passes it on.
#[derive(Clone, Copy, Debug)]
pub struct Damaged;

impl From<Damaged> for LoadError {
    fn from(_: Damaged) -> Self {
        Self::Malformed("an offset or name is bad")
    }
}

/// The `N` bytes at `at`.
pub fn read<const N: usize>(bytes: &[u8], at: usize) -> Result<[u8; N]> {
    bytes.get(at..).and_then(<[u8]>::first_chunk).copied().ok_or(Damaged)
}

/// Follows the offset at `at`.
fn follow(bytes: &[u8], at: usize) -> Result<usize> {
    at.checked_add(u32::from_le_bytes(read(bytes, at)?) as usize).ok_or(Damaged)
}

/// A table. An absent number reads as zero, and an absent vector as empty.
#[derive(Clone, Copy)]
pub struct Table<'a> {
    bytes: &'a [u8],
    start: usize,
}

impl<'a> Table<'a> {
    /// With no fields.
    pub(super) const EMPTY: Self = Self { bytes: &[4, 0, 4, 0, 4, 0, 0, 0], start: 4 };

    pub fn root(bytes: &'a [u8]) -> Result<Self> {
        Self::behind(bytes, 0)
    }

    fn behind(bytes: &'a [u8], offset_at: usize) -> Result<Self> {
        Ok(Self { bytes, start: follow(bytes, offset_at)? })
    }

    /// Where a field is, unless it is absent.
    pub fn locate(&self, field: u8) -> Result<Option<usize>> {
        let back = i32::from_le_bytes(read(self.bytes, self.start)?) as isize;
        let vtable = self.start.checked_add_signed(back.wrapping_neg()).ok_or(Damaged)?;
        let entry = 4 + 2 * usize::from(field);
        if entry + 2 > u16::from_le_bytes(read(self.bytes, vtable)?).into() {
            return Ok(None);
        }
        let offset = u16::from_le_bytes(read(self.bytes, vtable + entry)?);
        Ok((offset != 0).then_some(self.start + usize::from(offset)))
    }

    fn number<const N: usize>(&self, field: u8) -> Result<[u8; N]> {
        self.locate(field)?.map_or(Ok([0; N]), |at| read(self.bytes, at))
    }

    pub fn u8(&self, field: u8) -> Result<u8> {
        self.number(field).map(u8::from_le_bytes)
    }

    pub fn u32(&self, field: u8) -> Result<u32> {
        self.number(field).map(u32::from_le_bytes)
    }

    pub fn u64(&self, field: u8) -> Result<u64> {
        self.number(field).map(u64::from_le_bytes)
    }

    /// An index. A negative one comes out too large for any vector.
    pub fn index(&self, field: u8) -> Result<usize> {
        Ok(self.u32(field)? as usize)
    }

    pub fn table(&self, field: u8) -> Result<Option<Self>> {
        self.locate(field)?.map(|at| Self::behind(self.bytes, at)).transpose()
    }

    /// A union's tag and content.
    pub fn union(&self, field: u8) -> Result<(u8, Self)> {
        let content = self.table(field)?.ok_or(Damaged)?;
        Ok((self.u8(field - 1)?, content))
    }

    /// Where a vector's elements start, and their bytes.
    pub fn elements(&self, field: u8, width: usize) -> Result<(usize, &'a [u8])> {
        let Some(at) = self.locate(field)? else { return Ok((0, &[])) };
        let header = follow(self.bytes, at)?;
        let count = u32::from_le_bytes(read(self.bytes, header)?) as usize;
        let elements =
            self.bytes.get(header + 4..).and_then(|rest| rest.get(..count.checked_mul(width)?));
        Ok((header + 4, elements.ok_or(Damaged)?))
    }

    /// A vector of little-endian numbers of `N` bytes each.
    pub fn vector<const N: usize>(&self, field: u8) -> Result<&'a [[u8; N]]> {
        Ok(self.elements(field, N)?.1.as_chunks().0)
    }

    pub fn bytes(&self, field: u8) -> Result<&'a [u8]> {
        Ok(self.elements(field, 1)?.1)
    }

    pub fn string(&self, field: u8) -> Result<&'a str> {
        str::from_utf8(self.bytes(field)?).map_err(|_| Damaged)
    }

    pub fn tables(&self, field: u8) -> Result<Tables<'a>> {
        let (start, offsets) = self.elements(field, 4)?;
        Ok(Tables { bytes: self.bytes, start, len: offsets.len() / 4 })
    }
}

/// A vector of tables.
#[derive(Clone, Copy, Default)]
pub struct Tables<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) start: usize,
    pub(super) len: usize,
}

impl<'a> Tables<'a> {
    #[allow(clippy::len_without_is_empty, reason = "nothing asks")]
    pub fn len(self) -> usize {
        self.len
    }

    pub fn get(&self, index: usize) -> Result<Table<'a>> {
        Table::behind(self.bytes, self.start + 4 * self.checked(index)?)
    }

    pub(super) fn checked(&self, index: usize) -> Result<usize> {
        if index < self.len { Ok(index) } else { Err(Damaged) }
    }

    pub fn iter(
        self,
    ) -> impl ExactSizeIterator<Item = core::result::Result<Table<'a>, LoadError>> + Clone {
        (0..self.len).map(move |index| Ok(self.get(index)?))
    }
}
