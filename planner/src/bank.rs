//! Memories, and sets of them.

use crate::BankId;

/// The most banks that a problem may have.
pub(crate) const MAX_BANKS: usize = 64;

/// A memory that can hold buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bank {
    pub(crate) capacity: u64,
    pub(crate) align: u64,
    pub(crate) is_reserved: bool,
}

impl Bank {
    /// The only bank of a problem that declares none.
    pub(crate) const UNLIMITED: Self = Self::new(u64::MAX, 1);

    /// A memory of `capacity` bytes. Its buffers start at multiples of `align`, a power of two,
    /// except where a wish puts one inside another.
    pub const fn new(capacity: u64, align: u64) -> Self {
        Self { capacity, align, is_reserved: false }
    }

    /// Keeps the bank for buffers [pinned](crate::Problem::pin) to it, and those that wishes tie to
    /// them. With all state in such a bank, the others can be shared between programs.
    #[must_use]
    pub const fn reserved(self) -> Self {
        Self { is_reserved: true, ..self }
    }
}

/// Where a buffer, or several that are tied, may go. Each field has a bit for each bank.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Rules {
    pinned: u64,
    barred: u64,
}

impl Rules {
    pub(crate) fn pin(&mut self, bank: BankId) {
        self.pinned |= 1 << bank.0;
    }

    pub(crate) fn bar(&mut self, bank: BankId) {
        self.barred |= 1 << bank.0;
    }

    pub(crate) fn and(self, other: Self) -> Self {
        Self { pinned: self.pinned | other.pinned, barred: self.barred | other.barred }
    }

    /// Whether no pin and no bar speaks against `bank`.
    pub(crate) fn admit(self, bank: BankId) -> bool {
        let bit = 1 << bank.0;
        self.pinned & !bit == 0 && self.barred & bit == 0
    }

    /// The banks that these rules allow, best first.
    pub(crate) fn allowed(self, banks: &[Bank]) -> impl Iterator<Item = BankId> + '_ {
        let is_open = move |bank: BankId| self.pinned != 0 || !banks[bank.0].is_reserved;
        (0..banks.len()).map(BankId).filter(move |&bank| self.admit(bank) && is_open(bank))
    }
}
