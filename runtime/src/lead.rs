//! How far ahead of its input an operator's output must start, to overlap it.
//!
//! A kernel that works through both from the front never needs the input that it has passed:
//!
//! ```text
//! input            ░░░░░░░░░░░░░░░░████████████████     ░ passed     █ still needed
//! output   ▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒▒···········             ▒ written    · to be written
//!          ├─ lead ┤
//! ```
//!
//! The *lead* is the least distance at which the writing never catches up with the reading. An
//! operator declares it as a function of its [`Arguments`], which the compiler gives from a graph,
//! the verifier from a file, and the loader from a method's values.

use crate::{Call, Shape};

/// The bytes of a call's lead, given its arguments and the shape of its output.
pub(crate) type LeadFn = fn(&dyn Arguments, &[usize]) -> Option<usize>;

/// What a lead may depend on, by position in the operator's schema. Each gives `None` for an
/// argument of another kind, or one that it cannot know.
pub trait Arguments {
    /// The sizes of a tensor.
    fn shape(&self, position: usize) -> Option<Shape>;
    /// A truth value.
    fn flag(&self, position: usize) -> Option<bool>;
    /// An item of a list of integers, and the list's length.
    fn item(&self, position: usize, nth: usize) -> Option<(i64, usize)>;

    /// A list for the top, the left, the bottom and the right. One of two items, or of one, repeats.
    fn sides(&self, position: usize, sides: &mut [usize; 4]) -> Option<()> {
        let (_, len) = self.item(position, 0).filter(|(_, len)| 4_usize.is_multiple_of(*len))?;
        for (nth, side) in sides.iter_mut().enumerate() {
            *side = self.item(position, nth % len)?.0.try_into().ok()?;
        }
        Some(())
    }
}

impl Arguments for Call<'_> {
    fn shape(&self, position: usize) -> Option<Shape> {
        self.tensor(position).ok().map(|tensor| tensor.shape())
    }

    fn flag(&self, position: usize) -> Option<bool> {
        self.bool(position).ok()
    }

    fn item(&self, position: usize, nth: usize) -> Option<(i64, usize)> {
        let mut items = self.int_items(position).ok()?;
        let len = items.len();
        Some((items.nth(nth)?.ok()?, len))
    }

    /// Every layer's call reads these, so the list is opened only once.
    fn sides(&self, position: usize, sides: &mut [usize; 4]) -> Option<()> {
        self.small_sides(position, sides)
    }
}
