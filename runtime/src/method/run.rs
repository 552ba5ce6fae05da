//! The instruction loop. It knows no operator by name.

use super::step::{Action, Step};
use super::{Method, Phase};
use crate::memory::{Frame, Slot};
use crate::{Bool, KernelError, RunError, Scalar};

/// How far a call has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Progress {
    /// It has finished, and its outputs can be read.
    Finished,
    /// Its budget ran out.
    Paused {
        /// The instruction that will run next.
        next: usize,
    },
}

impl<'a> Method<'a> {
    /// Makes a call with the inputs that have been set, or finishes one that is paused.
    ///
    /// A call that fails may have written some of the state. Later calls are then refused until that
    /// is [set](Self::set_state) or [reset](Self::reset).
    pub fn execute(&mut self) -> Result<(), RunError> {
        while self.execute_at_most(usize::MAX)? != Progress::Finished {}
        Ok(())
    }

    /// Starts or resumes a call, and pauses it after `budget` instructions.
    pub fn execute_at_most(&mut self, budget: usize) -> Result<Progress, RunError> {
        let mut next = match self.phase {
            Phase::Paused { next } => next,
            _ => self.use_up_inputs().map(|()| 0)?,
        };
        let steps = self.steps;
        for _ in 0..budget {
            let Some(step) = steps.get(next) else { break };
            #[cfg(target_pointer_width = "64")]
            if let Step::Shortcut(_, shortcut) = step
                && let Some(following) = self.frame.take(shortcut, next)
            {
                next = following;
                continue;
            }
            match self.run(step, next) {
                Ok(following) => next = following,
                Err(cause) => {
                    self.phase = Phase::Paused { next };
                    self.cancel();
                    return Err(RunError::Instruction {
                        instruction: next,
                        operator: self.name_at(next),
                        cause,
                    });
                }
            }
        }
        let finished = next >= self.steps.len();
        self.phase = if finished { Phase::Finished } else { Phase::Paused { next } };
        Ok(if finished { Progress::Finished } else { Progress::Paused { next } })
    }

    /// Starts a call, and pauses it ahead of its first instruction.
    pub(crate) fn begin(&mut self) -> Result<(), RunError> {
        match self.phase {
            Phase::Paused { .. } => Err(RunError::CallUnderWay),
            _ => self.execute_at_most(0).map(drop),
        }
    }

    /// Counts one more instruction, or cancels the call if it has taken its `limit`.
    pub(crate) fn count_step(
        &mut self,
        taken: &mut usize,
        limit: Option<usize>,
    ) -> Result<(), RunError> {
        if limit == Some(*taken) {
            self.cancel();
            return Err(RunError::StepLimit { limit: *taken });
        }
        *taken = taken.wrapping_add(1);
        Ok(())
    }

    /// The condition that an instruction would find now, if it is a jump.
    pub(crate) fn condition_at(&self, instruction: usize) -> Option<bool> {
        // A call is told apart first, which spares reading it again.
        let step = self.steps.get(instruction).filter(|step| step.operator().is_none())?;
        match self.action(step, instruction).ok()? {
            Action::JumpFalse { condition, .. } => is_true(&self.frame, condition).ok(),
            _ => None,
        }
    }

    fn use_up_inputs(&mut self) -> Result<(), RunError> {
        if self.is_spoiled {
            return Err(RunError::SpoiledState);
        } else if let Some(input) = self.input_is_set.iter().position(|set| !set) {
            return Err(RunError::InputNotSet { input });
        }
        self.input_is_set.fill(false);
        Ok(())
    }

    /// Runs the step at position `at` with no shortcut, and gives the position of the next. It is
    /// out of line so that its errors leave the registers to the loop.
    #[inline(never)]
    fn run(&mut self, step: &Step<'a>, at: usize) -> Result<usize, KernelError> {
        match self.action(step, at)? {
            Action::Kernel(site) => self.frame.call(&site)?,
            Action::Move { from, to } => self.frame.move_value(from, to)?,
            Action::JumpFalse { condition, destination } => {
                if !is_true(&self.frame, condition)? {
                    return Ok(destination);
                }
            }
            Action::Free => {}
        }
        Ok(at + 1)
    }
}

#[inline]
fn is_true(frame: &Frame<'_>, condition: usize) -> Result<bool, KernelError> {
    match frame.slot(condition).and_then(Slot::scalar) {
        Some(Scalar::Bool(truth)) => Ok(truth),
        Some(_) => Err(KernelError::Invalid("a condition is no bool")),
        None => Ok(frame.read(condition)?.data::<Bool>()?.iter().all(|&truth| truth.into())),
    }
}
