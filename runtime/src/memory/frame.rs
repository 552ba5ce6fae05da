//! A loaded method's values and the memory behind them.

use super::{Region, Slot, TensorSlot};
use crate::{KernelError, Tensor, TensorMut};

/// The sole owner of a method's slots and regions: borrowing it borrows all of their bytes.
pub(crate) struct Frame<'a> {
    pub(super) slots: &'a [Slot<'a>],
    pub(super) scratch: Region<'a>,
    /// Holds an output that overlaps an input until its kernel has finished.
    pub(super) staging: Region<'a>,
    #[cfg(feature = "std")]
    pub(crate) pool: Option<crate::cores::Pool>,
}

// SAFETY: the frame alone reaches its cells and its writable regions, and the rest is immutable.
unsafe impl Send for Frame<'_> {}

const NOT_A_TENSOR: KernelError = KernelError::Invalid("a tensor was expected");
const MIXED_MOVE: KernelError = KernelError::Invalid("a move mixes kinds");

impl<'a> Frame<'a> {
    pub(crate) fn new(
        slots: &'a mut [Slot<'a>],
        scratch: &'a mut [u8],
        staging: &'a mut [u8],
    ) -> Self {
        Self {
            slots,
            scratch: Region::writable(scratch),
            staging: Region::writable(staging),
            #[cfg(feature = "std")]
            pool: None,
        }
    }

    #[cfg(feature = "std")]
    pub(crate) fn scratch_bytes(&self) -> usize {
        self.scratch.len
    }

    #[inline]
    pub(crate) fn slot(&self, value: usize) -> Option<&Slot<'a>> {
        self.slots.get(value)
    }

    /// The descriptor that a value stands for.
    #[cfg_attr(target_os = "none", inline(never))]
    #[cfg_attr(not(target_os = "none"), inline)]
    pub(super) fn descriptor(&self, value: usize) -> Result<&TensorSlot<'a>, KernelError> {
        let own = self.own_descriptor(value)?;
        if own.is_movable() { self.own_descriptor(own.stands_for.get() as usize) } else { Ok(own) }
    }

    #[inline]
    pub(super) fn own_descriptor(&self, value: usize) -> Result<&TensorSlot<'a>, KernelError> {
        match self.slots.get(value) {
            Some(Slot::Tensor(tensor)) => Ok(tensor),
            _ => Err(NOT_A_TENSOR),
        }
    }

    #[inline]
    pub(crate) fn read(&self, value: usize) -> Result<Tensor<'_>, KernelError> {
        // SAFETY: every write needs `&mut self`, directly or for a loan.
        unsafe { self.descriptor(value)?.read() }
    }

    pub(crate) fn write(
        &mut self,
        value: usize,
        shape: &[usize],
    ) -> Result<TensorMut<'_>, KernelError> {
        let tensor = self.descriptor(value)?;
        tensor.resize(shape)?;
        // SAFETY: the result holds `&mut self`.
        unsafe { tensor.write() }
    }

    /// Fills every writable tensor with zeros, but for those that only borrow their bytes.
    pub(crate) fn zero(&mut self) {
        for slot in self.slots {
            if let Slot::Tensor(tensor) = slot
                && !tensor.is_movable()
                // SAFETY: this holds `&mut self`.
                && let Ok(tensor) = unsafe { tensor.write() }
            {
                tensor.bytes().fill(0);
            }
        }
    }

    pub(crate) fn is_spoiled(&self, value: usize) -> bool {
        self.own_descriptor(value).is_ok_and(TensorSlot::is_spoiled)
    }

    pub(crate) fn set_spoiled(&self, value: usize, is_spoiled: bool) {
        if let Some(Slot::Tensor(tensor)) = self.slots.get(value) {
            tensor.set_spoiled(is_spoiled);
        }
    }

    /// Gives memory to a tensor that has none planned.
    pub(crate) fn attach(&mut self, value: usize, bytes: &'a mut [u8]) -> Result<(), KernelError> {
        self.own_descriptor(value)?.point_at(Region::writable(bytes))
    }

    /// Makes `to` stand for whatever `from` does.
    #[inline]
    pub(crate) fn move_value(&mut self, from: usize, to: usize) -> Result<(), KernelError> {
        match (self.slots.get(from), self.slots.get(to)) {
            (Some(Slot::Tensor(from)), Some(Slot::Tensor(to))) if to.is_movable() => {
                to.stands_for.set(from.stands_for.get());
            }
            (Some(from), Some(Slot::Variable(to))) => to.set(from.scalar().ok_or(MIXED_MOVE)?),
            _ => return Err(MIXED_MOVE),
        }
        Ok(())
    }
}
