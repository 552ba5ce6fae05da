//! What the planner may do.

use crate::Wish;
use crate::step::WishKind;

/// What the planner may do. With the three switches off no two buffers share a byte, which makes
/// an oracle for any other plan.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// Give the bytes of dead buffers to others.
    pub reuse: bool,
    /// Honour [`Wish::erase`].
    pub erase: bool,
    /// Honour [`Wish::in_place`] and [`Step::overlap`](crate::Step::overlap).
    pub in_place: bool,
    /// The most work to spend where the first heuristics miss the lower bound. A step is about one
    /// look at one conflict. A problem of fewer than 2,000 steps gets its share of this, and at
    /// least a tenth.
    pub search_steps: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self { reuse: true, erase: true, in_place: true, search_steps: 40_000_000 }
    }
}

impl Options {
    pub(crate) fn allow(&self, wish: &Wish) -> bool {
        wish.required
            || match wish.kind {
                WishKind::Erase(_) => self.erase,
                WishKind::InPlace { .. } => self.in_place,
            }
    }
}
