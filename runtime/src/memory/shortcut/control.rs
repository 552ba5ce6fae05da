//! Shortcuts for jumps and moves.

use super::Shortcut;
use crate::memory::{Frame, Slot};
use crate::{DType, Scalar};

impl<'a> Frame<'a> {
    /// For a jump on a number, or on one truth value that stays put.
    pub(crate) fn jump_shortcut(
        &self,
        condition: usize,
        destination: usize,
    ) -> Option<Shortcut<'a>> {
        let unless = move |truth: bool, at: usize| Some(if truth { at + 1 } else { destination });
        match self.slots.get(condition)? {
            Slot::Literal(number) | Slot::Variable(number) => {
                Some(Shortcut::branching(move |_, at| match number.get() {
                    Scalar::Bool(truth) => unless(truth, at),
                    _ => None,
                }))
            }
            Slot::Tensor(tensor) if tensor.dtype == DType::Bool => {
                let flag = tensor.fixed_region().filter(|flag| flag.len == 1)?.start;
                // SAFETY: it has a byte.
                Some(Shortcut::branching(move |_, at| unless(unsafe { flag.read() } != 0, at)))
            }
            _ => None,
        }
    }

    /// For a move of a tensor.
    pub(crate) fn move_shortcut(&self, from: usize, to: usize) -> Option<Shortcut<'a>> {
        let (Slot::Tensor(from), Slot::Tensor(to)) = (self.slots.get(from)?, self.slots.get(to)?)
        else {
            return None;
        };
        to.is_movable().then(|| {
            Shortcut::new(move |_| {
                to.stands_for.set(from.stands_for.get());
                true
            })
        })
    }
}
