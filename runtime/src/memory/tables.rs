//! Carves a method's tables out of the caller's bytes.

use core::mem::{self, MaybeUninit};
use core::slice;

use crate::LoadError;

/// The bytes not yet handed out.
pub(crate) struct Tables<'a>(&'a mut [MaybeUninit<u8>]);

impl<'a> Tables<'a> {
    /// Every table starts at a multiple of this, so that their sizes simply add up.
    pub(crate) const GRAIN: usize = 8;

    pub(crate) fn new(bytes: &'a mut [MaybeUninit<u8>]) -> Self {
        Self(bytes)
    }

    /// The bytes that a table of `len` entries takes.
    pub(crate) const fn bytes<T>(len: usize) -> usize {
        Self::bytes_of(len, size_of::<T>())
    }

    /// The same, for entries of `size` bytes.
    #[inline(never)]
    pub(crate) const fn bytes_of(len: usize, size: usize) -> usize {
        len.saturating_mul(size).saturating_add(Self::GRAIN - 1) & !(Self::GRAIN - 1)
    }

    /// Hands out the next bytes. It is not generic, so that a firmware has it once.
    #[inline(never)]
    fn split_off(&mut self, needed: usize) -> Option<*mut MaybeUninit<u8>> {
        let start = self.0.split_off_mut(..needed)?.as_mut_ptr();
        start.addr().is_multiple_of(Self::GRAIN).then_some(start)
    }

    /// A table of `len` entries, which `entry` makes and may give tables of their own.
    pub(crate) fn take<T>(
        &mut self,
        len: usize,
        entry: impl FnMut(&mut Self, usize) -> Result<T, LoadError>,
    ) -> Result<&'a mut [T], LoadError> {
        self.take_or(len, entry)
    }

    /// The same, with another type of error.
    pub(crate) fn take_or<T, E: From<LoadError>>(
        &mut self,
        len: usize,
        mut entry: impl FnMut(&mut Self, usize) -> Result<T, E>,
    ) -> Result<&'a mut [T], E> {
        const { assert!(align_of::<T>() <= Self::GRAIN && !mem::needs_drop::<T>()) };
        if len == 0 {
            return Ok(&mut []);
        }
        let (needed, given) = (Self::bytes::<T>(len), self.0.len());
        let start =
            self.split_off(needed).ok_or(LoadError::TablesTooSmall { needed, given })?.cast::<T>();
        for index in 0..len {
            let value = entry(self, index)?;
            // SAFETY: the split-off bytes are ours alone, aligned, and hold `len` entries.
            unsafe { start.add(index).write(value) };
        }
        // SAFETY: as above, and every entry is now initialised.
        Ok(unsafe { slice::from_raw_parts_mut(start, len) })
    }
}
