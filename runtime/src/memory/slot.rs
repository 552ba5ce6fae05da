//! The run-time form of a method's values.

use core::cell::Cell;
use core::marker::PhantomData;
use core::ops::Range;
use core::{ptr, slice};

use super::Tables;
use crate::format::{Indices, TensorMeta};
use crate::{DType, KernelError, LoadError, MAX_RANK, Scalar, Tensor, TensorMut, shape};

/// Bytes that the caller has lent for `'a`. All copies of a writable one go to a single `Frame`.
#[derive(Clone, Copy)]
pub(crate) struct Region<'a> {
    pub(super) start: *mut u8,
    pub(super) len: usize,
    pub(super) writable: bool,
    lent: PhantomData<&'a mut [u8]>,
}

impl<'a> Region<'a> {
    /// No bytes, for a tensor that gets its own at run time.
    pub(crate) const UNBOUND: Self =
        Self { start: ptr::null_mut(), len: 0, writable: true, lent: PhantomData };

    pub(crate) fn writable(bytes: &'a mut [u8]) -> Self {
        Self { start: bytes.as_mut_ptr(), len: bytes.len(), writable: true, lent: PhantomData }
    }

    pub(crate) fn constant(bytes: &'a [u8]) -> Self {
        let start = bytes.as_ptr().cast_mut();
        Self { start, len: bytes.len(), writable: false, lent: PhantomData }
    }

    /// The `len` bytes from `offset`, if it has them.
    pub(crate) fn part(self, offset: u64, len: usize) -> Option<Self> {
        let offset = usize::try_from(offset).ok()?;
        let fits = offset.checked_add(len)? <= self.len;
        fits.then_some(Self { start: self.start.wrapping_add(offset), len, ..self })
    }
}

/// One of a method's values. Lists and strings stay in the program.
pub(crate) enum Slot<'a> {
    None,
    Literal(Number),
    /// A number that some instruction writes.
    Variable(Number),
    Tensor(TensorSlot<'a>),
    Str(&'a str),
    Ints(Indices<'a>),
    Floats(&'a [[u8; 8]]),
    Bools(&'a [u8]),
    Tensors(Indices<'a>),
}

impl Slot<'_> {
    #[inline]
    pub(crate) fn scalar(&self) -> Option<Scalar> {
        match self {
            Self::Literal(number) | Self::Variable(number) => Some(number.get()),
            _ => None,
        }
    }

    /// Lets instructions change a number, or where a tensor is. Only the loader has `&mut` to a slot.
    pub(crate) fn allow_change(&mut self) {
        match self {
            Self::Literal(number) => *self = Self::Variable(number.clone()),
            Self::Tensor(tensor) => *tensor.flags.get_mut() |= MOVABLE,
            _ => {}
        }
    }
}

// A method has thousands of these.
const _: () = assert!(size_of::<Slot<'_>>() <= 8 + 3 * size_of::<usize>());

/// A number in a slot.
#[derive(Clone)]
pub(crate) struct Number(Cell<Packed>);

/// Aligned no more than a pointer is, so that a 32-bit machine's slots need no padding.
#[derive(Clone, Copy)]
#[cfg_attr(target_pointer_width = "32", repr(C, packed(4)))]
struct Packed(Scalar);

impl Number {
    pub(crate) fn new(scalar: Scalar) -> Self {
        Self(Cell::new(Packed(scalar)))
    }

    #[inline]
    pub(crate) fn get(&self) -> Scalar {
        self.0.get().0
    }

    #[inline]
    pub(crate) fn set(&self, scalar: Scalar) {
        self.0.set(Packed(scalar));
    }
}

/// A tensor's descriptor.
///
/// Invariant: `data` is null, or the start of `capacity()` elements lent for `'a`, which may be
/// written if `writable`. Also `numel <= capacity()`. Unless the tensor `is_movable`, its `data`,
/// `capacity()` and `stands_for` never change, so that what is checked at load stays true.
pub(crate) struct TensorSlot<'a> {
    data: Cell<*mut u8>,
    /// `rank` little-endian sizes: in the program if the tensor is static, and otherwise in cells
    /// of the tables, followed by the capacity.
    sizes: *const [u8; 4],
    numel: Cell<u32>,
    /// The value whose descriptor this one stands for: itself, until a move says otherwise.
    pub(super) stands_for: Cell<u32>,
    pub(super) dtype: DType,
    rank: u8,
    flags: Cell<u8>,
    lent: PhantomData<Region<'a>>,
}

type SizeCell = Cell<[u8; 4]>;

const DYNAMIC: u8 = 1;
const WRITABLE: u8 = 2;
const MOVABLE: u8 = 4;
/// It is state that an unfinished call may have written.
const SPOILED: u8 = 8;

impl<'a> TensorSlot<'a> {
    /// The bytes of the tables that `new` takes.
    pub(crate) fn table_bytes(meta: &TensorMeta<'_>) -> usize {
        if meta.is_dynamic() { Tables::bytes::<[u8; 4]>(meta.sizes.len() + 1) } else { 0 }
    }

    pub(crate) fn new(
        meta: &TensorMeta<'a>,
        bytes: Region<'a>,
        tables: &mut Tables<'a>,
    ) -> Result<Self, LoadError> {
        let unbound = bytes.start.is_null();
        if !unbound && bytes.len < meta.bytes() {
            return Err(LoadError::Malformed("a tensor overflows"));
        }
        let numel = meta.numel() as u32;
        let sizes = if meta.is_dynamic() {
            let word = |at| meta.sizes.get(at).copied().unwrap_or(numel.to_le_bytes());
            tables.take(meta.sizes.len() + 1, |_, at| Ok(Cell::new(word(at))))?.as_ptr().cast()
        } else {
            meta.sizes.as_ptr()
        };
        let flag = |bit, set: bool| if set { bit } else { 0 };
        let flags = flag(DYNAMIC, meta.is_dynamic())
            | flag(WRITABLE, bytes.writable)
            | flag(MOVABLE, unbound);
        Ok(Self {
            data: Cell::new(bytes.start),
            sizes,
            numel: Cell::new(numel),
            stands_for: Cell::new(meta.index() as u32),
            dtype: meta.dtype(),
            rank: meta.sizes.len() as u8,
            flags: Cell::new(flags),
            lent: PhantomData,
        })
    }

    #[inline]
    fn has(&self, flag: u8) -> bool {
        self.flags.get() & flag != 0
    }

    #[inline]
    pub(super) fn is_movable(&self) -> bool {
        self.has(MOVABLE)
    }

    pub(super) fn is_spoiled(&self) -> bool {
        self.has(SPOILED)
    }

    pub(super) fn set_spoiled(&self, is_spoiled: bool) {
        self.flags.set(self.flags.get() & !SPOILED | if is_spoiled { SPOILED } else { 0 });
    }

    pub(super) fn is_dynamic(&self) -> bool {
        self.has(DYNAMIC)
    }

    /// The tensor's bytes, if they are the same in every call.
    pub(super) fn fixed_region(&self) -> Option<Region<'a>> {
        self.region().ok().filter(|_| !self.has(DYNAMIC | MOVABLE))
    }

    /// The current sizes and the capacity of a dynamic tensor.
    #[inline]
    fn cells(&self) -> Option<(&[SizeCell], &SizeCell)> {
        // SAFETY: `new` took `rank + 1` cells for a dynamic tensor.
        let cells =
            || unsafe { slice::from_raw_parts(self.sizes.cast(), usize::from(self.rank) + 1) };
        let (capacity, sizes) = self.has(DYNAMIC).then(cells)?.split_last()?;
        Some((sizes, capacity))
    }

    #[inline]
    fn dims(&self) -> Dims<'_> {
        match self.cells() {
            Some((sizes, _)) => Dims::Dynamic(sizes),
            // SAFETY: `new` took this slice from the program.
            None => Dims::Static(unsafe { slice::from_raw_parts(self.sizes, self.rank.into()) }),
        }
    }

    #[inline]
    fn capacity(&self) -> usize {
        self.cells().map_or(self.numel.get(), |(_, cell)| u32::from_le_bytes(cell.get())) as usize
    }

    /// Every address that the tensor may cover.
    #[inline]
    pub(super) fn extent(&self) -> Range<usize> {
        match self.data.get().addr() {
            0 => 0..0,
            start => start..start + self.capacity() * self.dtype.size(),
        }
    }

    /// Whether each element of the one lies exactly on the same element of the other.
    pub(super) fn coincides_with(&self, other: &Self) -> bool {
        (self.data.get(), self.dtype.size()) == (other.data.get(), other.dtype.size())
            && (self.numel == other.numel || self.has(DYNAMIC) || other.has(DYNAMIC))
    }

    /// Sets the sizes, or for a static tensor checks them.
    #[inline]
    pub(super) fn resize(&self, shape: &[usize]) -> Result<(), KernelError> {
        if shape.len() != usize::from(self.rank) {
            return Err(KernelError::RankMismatch {
                expected: self.rank.into(),
                found: shape.len(),
            });
        }
        let Some((sizes, _)) = self.cells() else {
            let dims = self.dims();
            return match (0..shape.len()).find(|&axis| dims.get(axis) != shape[axis]) {
                Some(at) => {
                    Err(KernelError::SizeMismatch { expected: dims.get(at), found: shape[at] })
                }
                None => Ok(()),
            };
        };
        let (needed, bound) = (shape::numel(shape), self.capacity());
        // An empty tensor passes any bound, but kernels still multiply and count up to its sizes.
        let span = shape.iter().fold(1_usize, |span, &size| span.saturating_mul(size.max(1)));
        if needed > bound || span > i32::MAX as usize && needed == 0 {
            return Err(KernelError::PastBound { needed: needed.max(span), bound });
        }
        sizes.iter().zip(shape).for_each(|(cell, &size)| cell.set((size as u32).to_le_bytes()));
        self.numel.set(needed as u32);
        Ok(())
    }

    /// Makes row `index`, of `row_numel` elements, the last of a dynamic tensor that may be written,
    /// and gives the tensor's start.
    #[inline(always)]
    pub(super) fn end_with_row(&self, index: i64, row_numel: u32) -> Option<*mut u8> {
        let ([rows, inner @ ..], capacity) = self.cells()? else { return None };
        let size = |cell: &SizeCell| u32::from_le_bytes(cell.get());
        let row = match inner {
            [only] => size(only),
            _ => inner.iter().map(size).fold(1, u32::saturating_mul),
        };
        let count = u32::try_from(index).ok()?.checked_add(1)?;
        let numel = count.checked_mul(row_numel).filter(|&numel| numel <= size(capacity))?;
        (row == row_numel && self.has(WRITABLE) && !self.data.get().is_null()).then(|| {
            rows.set(count.to_le_bytes());
            self.numel.set(numel);
            self.data.get()
        })
    }

    /// The bytes that the tensor has now.
    #[inline]
    pub(super) fn region(&self) -> Result<Region<'a>, KernelError> {
        let len = self.numel.get() as usize * self.dtype.size();
        let start = match self.data.get() {
            start if !start.is_null() => start,
            _ if len == 0 => ptr::dangling_mut(),
            _ => return Err(KernelError::Unbound),
        };
        Ok(Region { start, len, writable: self.has(WRITABLE), lent: PhantomData })
    }

    /// Points a movable tensor at other bytes, which it must fit at its present size.
    pub(super) fn point_at(&self, bytes: Region<'a>) -> Result<(), KernelError> {
        let (needed, bound) = (self.numel.get() as usize, bytes.len / self.dtype.size());
        if !self.is_movable() {
            return Err(KernelError::Invalid("a planned tensor cannot be given other memory"));
        } else if needed > bound {
            return Err(KernelError::PastBound { needed, bound });
        }
        if let Some((_, capacity)) = self.cells() {
            capacity.set(u32::try_from(bound).unwrap_or(u32::MAX).to_le_bytes());
        }
        self.data.set(bytes.start);
        self.flags.set(self.flags.get() & !WRITABLE | if bytes.writable { WRITABLE } else { 0 });
        Ok(())
    }

    /// Makes a movable tensor a view of `bytes` with the given shape.
    pub(super) fn view(&self, bytes: Region<'a>, shape: &[usize]) -> Result<(), KernelError> {
        if let (true, Some(([first, ..], _))) = (self.is_movable(), self.cells()) {
            // The old size has no bearing on the new bytes.
            first.set([0; 4]);
            self.numel.set(0);
        }
        self.point_at(bytes)?;
        self.resize(shape)
    }

    /// Runs `work` with the tensor in `spare`, then moves its bytes back.
    ///
    /// # Safety
    ///
    /// No tensor lies in `spare`, and no slice of either memory is alive before or after.
    pub(super) unsafe fn staged_in(
        &self,
        spare: Region<'a>,
        work: impl FnOnce() -> Result<(), KernelError>,
    ) -> Result<(), KernelError> {
        /// Restores the address even if a kernel unwinds.
        struct Home<'s>(&'s Cell<*mut u8>, *mut u8);
        impl Drop for Home<'_> {
            fn drop(&mut self) {
                self.0.set(self.1);
            }
        }

        let len = self.extent().len();
        if len == 0 || len > spare.len || !self.has(WRITABLE) {
            return Err(KernelError::Overlap);
        }
        let home = Home(&self.data, self.data.replace(spare.start));
        // SAFETY: both have `len` writable bytes, and the caller vouches that they are apart and
        // that nothing borrows them.
        unsafe { ptr::copy_nonoverlapping(home.1, spare.start, len) };
        work()?;
        // SAFETY: as above.
        unsafe { ptr::copy_nonoverlapping(spare.start, home.1, self.region()?.len.min(len)) };
        Ok(())
    }

    /// The tensor's dtype and sizes, without its elements.
    #[inline]
    pub(super) fn describe(&self) -> Tensor<'_> {
        Tensor {
            dtype: self.dtype,
            dims: self.dims(),
            numel: self.numel.get() as usize,
            bytes: None,
        }
    }

    /// # Safety
    ///
    /// Nothing writes the tensor's bytes while the result lives.
    #[inline]
    pub(super) unsafe fn read(&self) -> Result<Tensor<'_>, KernelError> {
        let Region { start, len, .. } = self.region()?;
        // SAFETY: the bytes are lent by the type's invariant, and left alone by the caller's word.
        let bytes = unsafe { slice::from_raw_parts(start, len) };
        Ok(Tensor { bytes: Some(bytes), ..self.describe() })
    }

    /// # Safety
    ///
    /// Nothing else reads or writes the tensor's bytes while the result lives.
    #[inline]
    pub(super) unsafe fn write(&self) -> Result<TensorMut<'_>, KernelError> {
        let Region { start, len, writable: true, .. } = self.region()? else {
            return Err(KernelError::ReadOnly);
        };
        // SAFETY: the bytes are lent and writable by the type's invariant, and ours by the caller's word.
        Ok(TensorMut { dtype: self.dtype, bytes: unsafe { slice::from_raw_parts_mut(start, len) } })
    }
}

/// A tensor's sizes, wherever they are kept. There are at most [`MAX_RANK`].
#[derive(Clone, Copy, Debug)]
pub(crate) enum Dims<'a> {
    Static(&'a [[u8; 4]]),
    Dynamic(&'a [SizeCell]),
    Borrowed(&'a [usize]),
}

impl<'a> Dims<'a> {
    pub(crate) fn borrowed(sizes: &'a [usize]) -> Result<Self, KernelError> {
        if sizes.len() <= MAX_RANK {
            Ok(Self::Borrowed(sizes))
        } else {
            Err(KernelError::RankTooHigh)
        }
    }

    #[inline]
    pub(crate) fn rank(self) -> usize {
        match self {
            Self::Static(sizes) => sizes.len(),
            Self::Dynamic(sizes) => sizes.len(),
            Self::Borrowed(sizes) => sizes.len(),
        }
    }

    #[inline]
    pub(crate) fn get(self, axis: usize) -> usize {
        match self {
            Self::Static(sizes) => u32::from_le_bytes(sizes[axis]) as usize,
            Self::Dynamic(sizes) => u32::from_le_bytes(sizes[axis].get()) as usize,
            Self::Borrowed(sizes) => sizes[axis],
        }
    }
}
