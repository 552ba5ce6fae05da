//! The planner's output.

use std::ops::Range;

use crate::spans::Spans;
use crate::{BankId, BufferId, StepId};

/// Where every buffer sits, and which steps are left.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    pub(crate) addresses: Vec<Option<(BankId, u64)>>,
    pub(crate) lifetimes: Vec<Spans>,
    pub(crate) steps: Vec<StepId>,
    /// Sorted.
    pub(crate) erased: Vec<StepId>,
    pub(crate) arenas: Vec<Arena>,
    pub(crate) peak: Peak,
}

/// The part of one bank that a plan uses, from offset zero up.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Arena {
    /// The bank.
    pub bank: BankId,
    /// Its size: a multiple of the strictest alignment among its buffers.
    pub bytes: u64,
    /// Its buffers, tied as they are, fit in no fewer bytes. This is the heaviest set of bytes that
    /// all conflict, with their padding, or more where a search has proved that.
    pub lower_bound: u64,
    /// The moment at which it is fullest.
    pub peak: Peak,
}

impl Arena {
    /// Whether it is proved that its buffers fit in no smaller one.
    pub fn is_optimal(&self) -> bool {
        self.bytes == self.lower_bound
    }
}

/// The moment at which the most bytes are live.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Peak {
    /// A position in [`Plan::steps`]. A peak before the first step is at zero.
    pub position: usize,
    /// The buffers live there. Of exclusive arms' results, only the heaviest arm's are listed.
    pub buffers: Vec<BufferId>,
    /// Their size, with no padding. Each byte that is aliased, or may overlap, counts once.
    pub bytes: u64,
}

impl Plan {
    /// The buffer's offset in its bank. References and buffers that nothing touches have none.
    pub fn offset(&self, buffer: BufferId) -> Option<u64> {
        self.address(buffer).map(|(_, offset)| offset)
    }

    /// The bank that holds the buffer, if it has an [offset](Self::offset).
    pub fn bank(&self, buffer: BufferId) -> Option<BankId> {
        self.address(buffer).map(|(bank, _)| bank)
    }

    /// One arena for each bank, in the order of the banks.
    pub fn arenas(&self) -> &[Arena] {
        &self.arenas
    }

    /// The size of all [`arenas`](Self::arenas) together.
    pub fn arena_bytes(&self) -> u64 {
        self.arenas.iter().map(|arena| arena.bytes).sum()
    }

    /// No plan that honours the same wishes, in the same banks, needs fewer bytes than this.
    pub fn lower_bound(&self) -> u64 {
        self.arenas.iter().map(|arena| arena.lower_bound).sum()
    }

    /// Whether it is proved that no such plan is smaller.
    pub fn is_optimal(&self) -> bool {
        self.arenas.iter().all(Arena::is_optimal)
    }

    /// Whether the step's wish was honoured, so that the step must be left out.
    pub fn is_erased(&self, step: StepId) -> bool {
        self.erased.binary_search(&step).is_ok()
    }

    /// The steps that were not erased, in graph order.
    pub fn steps(&self) -> &[StepId] {
        &self.steps
    }

    /// The positions in [`steps`](Self::steps) at which the buffer is touched or holds a value that
    /// may yet be read. State is live throughout.
    pub fn lifetime(&self, buffer: BufferId) -> &[Range<usize>] {
        self.lifetimes.get(buffer.0).map_or(&[], Spans::ranges)
    }

    /// The moment at which the most bytes are live.
    pub fn peak(&self) -> &Peak {
        &self.peak
    }

    pub(crate) fn address(&self, buffer: BufferId) -> Option<(BankId, u64)> {
        *self.addresses.get(buffer.0)?
    }
}
