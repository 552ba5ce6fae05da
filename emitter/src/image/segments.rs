//! The data that follows the flatbuffer: constants, initial values, and named blobs.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::ops::Range;

use arenite_runtime::ops::bands::Schedule;

use crate::Constant;

/// A cache line, so that vector loads of large weights do not straddle two.
pub(super) const SEGMENT_ALIGNMENT: usize = 64;
/// What stock ExecuTorch expects of every constant.
const TENSOR_ALIGNMENT: usize = 16;

pub(super) const CONSTANTS: u32 = 0;
pub(super) const INITIAL_VALUES: u32 = 1;
pub(super) const FIRST_NAMED: u32 = 2;

pub(super) struct Segments<'p> {
    pub(super) constants: Pool<'p>,
    pub(super) initial_values: Pool<'p>,
    named: &'p [(String, Vec<u8>)],
}

impl<'p> Segments<'p> {
    pub(super) fn new(named: &'p [(String, Vec<u8>)]) -> Self {
        Self { constants: Pool::default(), initial_values: Pool::default(), named }
    }

    /// The same, but keeping no tensor's bytes, other than the schedules of bands.
    pub(super) fn hollow(mut self) -> Self {
        (self.constants.hollow, self.initial_values.hollow) = (true, true);
        self
    }

    /// Where each segment lies, from the base.
    pub(super) fn extents(&self) -> Vec<Range<usize>> {
        let sizes = [self.constants.bytes(), self.initial_values.bytes()].into_iter();
        let mut end = 0_usize;
        let place = |size| {
            let start = end.next_multiple_of(SEGMENT_ALIGNMENT);
            end = start + size;
            start..end
        };
        sizes.chain(self.named.iter().map(|(_, blob)| blob.len())).map(place).collect()
    }

    pub(super) fn total_bytes(&self) -> usize {
        self.extents().last().map_or(0, |extent| extent.end)
    }

    pub(super) fn write_to(&self, mut out: impl Write) -> io::Result<()> {
        let (extents, mut written) = (self.extents(), 0);
        let mut write_at = |offset: usize, bytes: &[u8]| {
            out.write_all(&vec![0; offset - written])?;
            written = offset + bytes.len();
            out.write_all(bytes)
        };
        for (pool, extent) in [&self.constants, &self.initial_values].into_iter().zip(&extents) {
            for (offset, tensor) in pool.placed() {
                write_at(extent.start + offset, &tensor.bytes())?;
            }
        }
        for ((_, blob), extent) in self.named.iter().zip(&extents[FIRST_NAMED as usize..]) {
            write_at(extent.start, blob)?;
        }
        write_at(self.total_bytes(), &[])
    }
}

/// The tensors of one segment. Equal bytes are stored once, and all zeros as the longest run of them.
#[derive(Default)]
pub(super) struct Pool<'p> {
    tensors: Vec<&'p Constant>,
    zeros: Option<usize>,
    by_fingerprint: HashMap<u64, Vec<usize>>,
    hasher: RandomState,
    hollow: bool,
}

impl<'p> Pool<'p> {
    /// The tensor's data index, which counts from one.
    pub(super) fn add(&mut self, tensor: &'p Constant) -> u32 {
        if self.hollow && tensor.byte_len() != size_of::<Schedule>() {
            return 1;
        }
        let (bytes, next) = (tensor.bytes(), self.tensors.len());
        let index = if bytes.iter().all(|&byte| byte == 0) {
            *self.zeros.get_or_insert(next)
        } else {
            let ends =
                (&bytes[..bytes.len().min(1024)], &bytes[bytes.len().saturating_sub(1024)..]);
            let alike =
                self.by_fingerprint.entry(self.hasher.hash_one((bytes.len(), ends))).or_default();
            let twin = alike.iter().copied().find(|&index| self.tensors[index].bytes() == bytes);
            alike.extend(twin.is_none().then_some(next));
            twin.unwrap_or(next)
        };
        match self.tensors.get_mut(index) {
            Some(known) if known.byte_len() < bytes.len() => *known = tensor,
            Some(_) => {}
            None => self.tensors.push(tensor),
        }
        index as u32 + 1
    }

    /// Each tensor with its offset.
    fn placed(&self) -> impl Iterator<Item = (usize, &'p Constant)> {
        self.tensors.iter().scan(0_usize, |end, &tensor| {
            let is_large = tensor.byte_len() >= 1024;
            let offset =
                end.next_multiple_of(if is_large { SEGMENT_ALIGNMENT } else { TENSOR_ALIGNMENT });
            *end = offset + tensor.byte_len();
            Some((offset, tensor))
        })
    }

    fn bytes(&self) -> usize {
        self.placed().last().map_or(0, |(offset, tensor)| offset + tensor.byte_len())
    }

    /// The offset for each data index.
    pub(super) fn offsets(&self) -> Vec<u64> {
        [0].into_iter().chain(self.placed().map(|(offset, _)| offset as u64)).collect()
    }
}
