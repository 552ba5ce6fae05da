//! Aligned bytes that the runtime owns: a mapped file, or memory from the heap.

#![allow(unsafe_code, reason = "mapping files")]

use core::mem::MaybeUninit;
use core::ops::{Deref, DerefMut};
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::vec::Vec;

use memmap2::{Mmap, MmapMut};

/// What has no length may never end.
const MAX_PIPED_BYTES: u64 = 1 << 30;

/// The content of a file, at an address that suits a program.
#[derive(Debug)]
pub struct Bytes(Mmap);

impl Bytes {
    /// Reads a file or a pipe. What later becomes of the file does not matter.
    pub fn open(path: impl AsRef<Path>) -> io::Result<Self> {
        let mut file = File::open(path)?;
        // The files of `/proc` give no length.
        if let len @ 1.. = file.metadata().map(|it| if it.is_file() { it.len() } else { 0 })? {
            let mut pages = Pages::zeroed(len.try_into().map_err(io::Error::other)?)?;
            file.read_exact(&mut pages)?;
            return pages.0.make_read_only().map(Self);
        }
        let mut content = Vec::new();
        if file.take(MAX_PIPED_BYTES + 1).read_to_end(&mut content)? as u64 > MAX_PIPED_BYTES {
            let why = "it is past the limit of 1 GiB for a pipe or a device; save it to a file";
            return Err(io::Error::new(io::ErrorKind::FileTooLarge, why));
        }
        Self::copy_of(&content)
    }

    /// Maps a file, so that processes share its pages and the system may drop them.
    ///
    /// # Safety
    ///
    /// Nothing may write to the file or shorten it while the bytes live, as `cp` over it would. That
    /// changes a model's answers, or kills the process. Renaming another file over it is fine.
    pub unsafe fn map(path: impl AsRef<Path>) -> io::Result<Self> {
        // SAFETY: the caller's promise.
        unsafe { Mmap::map(&File::open(path)?) }.map(Self)
    }

    /// An aligned copy of `bytes`.
    pub fn copy_of(bytes: &[u8]) -> io::Result<Self> {
        let mut pages = Pages::zeroed(bytes.len())?;
        pages.copy_from_slice(bytes);
        pages.0.make_read_only().map(Self)
    }
}

impl Deref for Bytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl AsRef<[u8]> for Bytes {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

/// Page-aligned memory that costs nothing until it is touched, and whose lack is an error.
pub(super) struct Pages(MmapMut);

impl Pages {
    pub(super) fn zeroed(len: usize) -> io::Result<Self> {
        let pages = MmapMut::map_anon(len)?;
        // Huge pages spare the TLB, and lie evenly in the cache. A refusal only costs that speed.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        Ok(Self(pages))
    }
}

impl Deref for Pages {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.0
    }
}

/// Pages for a method's tables. These have padding, so they are never read as plain bytes.
pub(super) struct TablePages(MmapMut);

impl TablePages {
    pub(super) fn new(len: usize) -> io::Result<Self> {
        MmapMut::map_anon(len).map(Self)
    }

    pub(super) fn as_uninit(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the layouts are the same, and this type never reads the bytes as initialised.
        unsafe { core::slice::from_raw_parts_mut(self.0.as_mut_ptr().cast(), self.0.len()) }
    }
}
