//! Why a program cannot be lifted.

use thiserror::Error;

/// Why a program cannot be compiled anew. Numbers are indices among the method's values.
#[derive(Debug, Error)]
pub(super) enum Refusal {
    #[error("%{value} is read, but on some path nothing has given it a value")]
    Undefined { value: usize },
    #[error(
        "%{view} is never written, and could be a view of %{} or of %{}, which have its bytes",
        .bases[0], .bases[1]
    )]
    AmbiguousView { view: usize, bases: [usize; 2] },
    #[error(
        "%{view} is never written, and could be a view of its loop's carry or of any tensor from \
         outside the loop"
    )]
    ViewOfParameter { view: usize },
    #[error(
        "the view %{view} is taken before %{base} is overwritten and read afterwards, so it could \
         mean the old elements or the new"
    )]
    StaleView { view: usize, base: usize },
    #[error(
        "%{value} has the very bytes of the state %{state}, which could be an update or corruption"
    )]
    SharesState { value: usize, state: usize },
    #[error("%{value} stands for another tensor, and is written through")]
    WriteThroughAlias { value: usize },
    #[error("%{value} is read from bytes that were written with another dtype")]
    Reinterpreted { value: usize },
    #[error("its jumps form no cond, while loop, map or scan: {0}")]
    Unstructured(&'static str),
    #[error("it is past the limit of {0}")]
    TooLarge(&'static str),
    #[error("it makes no sense: {0}")]
    Malformed(String),
}

/// [`lift`](super::lift) fills in the place.
impl From<Refusal> for crate::Error {
    fn from(reason: Refusal) -> Self {
        Self::Refused { method: String::new(), instruction: None, reason: reason.to_string() }
    }
}
