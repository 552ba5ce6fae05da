//! How much a loader says of what went wrong.

use crate::LoadError;

pub(super) trait Failure: From<LoadError> {
    /// Whether the method may be another compiler's.
    const TAKES_FOREIGN: bool;
}

impl Failure for LoadError {
    const TAKES_FOREIGN: bool = true;
}

/// Only the index of an operator that is missing. Nothing else is expected of a bound method, and its
/// firmware is spared the messages and the code that would pass them on.
pub(super) struct Brief(pub(super) Option<usize>);

impl From<LoadError> for Brief {
    #[inline(always)]
    fn from(error: LoadError) -> Self {
        Self(if let LoadError::MissingOperator { index } = error { Some(index) } else { None })
    }
}

impl Failure for Brief {
    const TAKES_FOREIGN: bool = false;
}
