//! Why a problem has no plan.

use crate::bank::MAX_BANKS;
use crate::problem::MAX_TOTAL_BYTES;
use crate::{BankId, BufferId, StepId};

/// Why [`plan`](crate::plan()) failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum PlanError {
    /// No placement within the banks' capacities was found.
    #[error(
        "{bank} is {shortfall} bytes too small {}, where it holds {} buffers; \
         enlarge it, or let them spill to another bank",
        moment(*.step, "before or after the steps"),
        .live.len()
    )]
    #[non_exhaustive]
    DoesNotFit {
        /// The bank that overflows in the best placement found.
        bank: BankId,
        /// The bytes that it lacks.
        shortfall: u64,
        /// The step at its peak, or none if the inputs or the outputs alone make the peak.
        step: Option<StepId>,
        /// Its buffers that are live there.
        live: Vec<BufferId>,
    },
    /// Pins and bars leave a buffer nowhere to go.
    #[error("no bank may hold {buffer}; lift one of its pins or bars")]
    NoBank {
        /// The buffer.
        buffer: BufferId,
    },
    /// A [required](crate::Wish::required) wish cannot be honoured.
    #[error("the required wish of {step} cannot be honoured; make it optional and keep the copy")]
    WishRefused {
        /// The step that carries the wish.
        step: StepId,
    },
    /// An id comes from another problem.
    #[error("{buffer} is not part of this problem; use the ids that it returned")]
    UnknownBuffer {
        /// The id.
        buffer: BufferId,
    },
    /// An id comes from another problem.
    #[error("{bank} is not part of this problem; use the ids that it returned")]
    UnknownBank {
        /// The id.
        bank: BankId,
    },
    /// There are more than 64 banks.
    #[error("there are more than {MAX_BANKS} banks; merge some")]
    TooManyBanks,
    /// Two steps have one id.
    #[error("{step} appears twice; give each step an id of its own")]
    DuplicateStep {
        /// The id.
        step: StepId,
    },
    /// A reference is written, updated, an input or state.
    #[error("{buffer} is a reference and has no bytes to write; write a buffer and bind it")]
    WrittenReference {
        /// The reference.
        buffer: BufferId,
    },
    /// A step binds a buffer that has an address of its own.
    #[error("{step} binds {buffer}, which is not a reference; declare it as one")]
    NotAReference {
        /// The binding step.
        step: StepId,
        /// What it binds.
        buffer: BufferId,
    },
    /// An alignment is not a power of two.
    #[error("an alignment of {align} bytes is not a power of two")]
    BadAlignment {
        /// The alignment.
        align: u64,
    },
    /// The buffers add up to more than 2⁵⁶ bytes, padding included.
    #[error("the buffers add up to more than {MAX_TOTAL_BYTES} bytes; check their sizes")]
    TooLarge,
}

/// Says when something happens, in a message.
pub(crate) fn moment(step: Option<StepId>, otherwise: &str) -> String {
    step.map_or_else(|| otherwise.to_owned(), |step| format!("in {step}"))
}
