//! Instructions as a loaded method keeps them.

use super::Method;
use crate::memory::{Frame, Site};
use crate::{KernelError, Operator};

/// An instruction with everything looked up.
pub(super) enum Step<'a> {
    /// With its operator, if it is a call.
    #[cfg(target_pointer_width = "64")]
    Shortcut(Option<&'static Operator>, crate::memory::Shortcut<'a>),
    Plain(Action<'a>),
}

/// Apart from [`Step`], whose shortcut then needs no room for a tag.
#[derive(Clone, Copy)]
pub(super) enum Action<'a> {
    Kernel(Site<'a>),
    Move {
        from: usize,
        to: usize,
    },
    JumpFalse {
        condition: usize,
        destination: usize,
    },
    /// An arena has nothing to free.
    Free,
}

const _: () = assert!(size_of::<Step<'_>>() <= 8 + 5 * size_of::<usize>());

impl<'a> Step<'a> {
    #[cfg_attr(not(target_pointer_width = "64"), allow(unused_variables))]
    pub(super) fn new(action: Action<'a>, frame: &Frame<'a>) -> Self {
        #[cfg(target_pointer_width = "64")]
        if let (operator, Some(shortcut)) = match action {
            Action::Kernel(site) => (Some(site.operator()), frame.shortcut(&site)),
            Action::Move { from, to } => (None, frame.move_shortcut(from, to)),
            Action::JumpFalse { condition, destination } => {
                (None, frame.jump_shortcut(condition, destination))
            }
            Action::Free => (None, None),
        } {
            return Self::Shortcut(operator, shortcut);
        }
        Self::Plain(action)
    }

    /// What it calls, if it is a call.
    #[inline]
    pub(super) fn operator(&self) -> Option<&'static Operator> {
        match *self {
            #[cfg(target_pointer_width = "64")]
            Self::Shortcut(operator, _) => operator,
            Self::Plain(Action::Kernel(site)) => Some(site.operator()),
            Self::Plain(_) => None,
        }
    }

    #[cfg(feature = "std")]
    pub(super) fn site(&self) -> Option<&Site<'a>> {
        if let Self::Plain(Action::Kernel(site)) = self { Some(site) } else { None }
    }
}

impl<'a> Method<'a> {
    /// What the step at position `at` does. A shortcut has no room for that, so it is read again.
    #[inline(always)]
    #[cfg_attr(not(target_pointer_width = "64"), allow(unused_variables))]
    pub(super) fn action(&self, step: &Step<'a>, at: usize) -> Result<Action<'a>, KernelError> {
        match *step {
            Step::Plain(action) => Ok(action),
            #[cfg(target_pointer_width = "64")]
            Step::Shortcut(operator, _) => self.read_action(operator, at),
        }
    }

    #[cfg(target_pointer_width = "64")]
    #[cold]
    fn read_action(
        &self,
        operator: Option<&'static Operator>,
        at: usize,
    ) -> Result<Action<'a>, KernelError> {
        use crate::format::Instruction::{JumpFalse, Kernel, Move};

        match (self.meta.instruction(at), operator) {
            (Ok(Kernel { args, .. }), Some(operator)) => {
                self.frame.admit(operator, args).map(Action::Kernel)
            }
            (Ok(Move { from, to }), _) => Ok(Action::Move { from, to }),
            (Ok(JumpFalse { condition, destination }), _) => {
                Ok(Action::JumpFalse { condition, destination })
            }
            _ => Err(KernelError::Invalid("the program has changed since it was loaded")),
        }
    }

    /// The operator of the step at position `at`, or else its kind.
    pub(super) fn name_at(&self, at: usize) -> &'static str {
        let step = self.steps.get(at);
        if let Some(operator) = step.and_then(Step::operator) {
            return operator.name();
        }
        match step.map(|step| self.action(step, at)) {
            Some(Ok(Action::Move { .. })) => "move",
            Some(Ok(Action::JumpFalse { .. })) => "jump",
            _ => "free",
        }
    }
}
