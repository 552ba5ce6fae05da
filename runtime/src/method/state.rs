//! What lasts from one call to the next.

use super::failure::Failure;
use super::{Method, Phase};
use crate::format::Value;
use crate::memory::{Frame, Slot};
use crate::{KernelError, LoadError, MethodMeta, RunError, Tensor};

impl Method<'_> {
    /// Gives the state its initial values again, and cancels any call that is under way.
    ///
    /// Stock ExecuTorch leaves initial values out by default. Such state starts at zero.
    pub fn reset(&mut self) -> Result<(), LoadError> {
        self.cancel();
        (0..self.meta.values().len()).for_each(|value| self.frame.set_spoiled(value, false));
        self.is_spoiled = false;
        initialise_state(&self.meta, &mut self.frame)
    }

    /// Overwrites a piece of state, which [`value`](Self::value) reads, between two calls.
    pub fn set_state(&mut self, value: usize, state: Tensor<'_>) -> Result<(), RunError> {
        let mut overwrite = || -> Result<(), KernelError> {
            let bytes = self.frame.write(value, &state.shape())?.bytes_of(state.dtype())?;
            bytes.copy_from_slice(state.bytes()?);
            Ok(())
        };
        overwrite().map_err(|cause| RunError::Value { value, cause })?;
        if self.is_spoiled {
            self.frame.set_spoiled(value, false);
            self.is_spoiled = (0..self.meta.values().len()).any(|it| self.frame.is_spoiled(it));
        }
        Ok(())
    }

    /// Abandons any call that is under way, and forgets the inputs that have been set. State that
    /// the call may have written must be set or reset before the next.
    #[inline(never)]
    pub fn cancel(&mut self) {
        let phase = core::mem::replace(&mut self.phase, Phase::AwaitingInputs);
        #[cfg(feature = "std")]
        if let Phase::Paused { next } = phase {
            self.spoil_state(next);
        }
        self.input_is_set.fill(false);
        for index in 0..self.meta.values().len() {
            match self.meta.value(index) {
                // Stock programs rewind a loop's counter only when the loop ends.
                Ok(Value::Scalar(initial)) => {
                    if let Some(Slot::Variable(slot)) = self.frame.slot(index) {
                        slot.set(initial);
                    }
                }
                #[cfg(not(feature = "std"))]
                Ok(Value::Tensor(ref tensor))
                    if matches!(phase, Phase::Paused { .. }) && self.may_be_state(tensor) =>
                {
                    self.spoil(index)
                }
                _ => {}
            }
        }
    }
}

#[inline(never)]
pub(super) fn initialise_state<E: Failure>(
    meta: &MethodMeta<'_>,
    frame: &mut Frame<'_>,
) -> Result<(), E> {
    if E::TAKES_FOREIGN && !meta.program().is_made_by_arenite() {
        frame.zero();
    }
    for index in 0..meta.values().len() {
        if let Value::Tensor(ref tensor) = meta.value(index)?
            && tensor.allocation().is_some()
            && let Some(initial) = meta.data_of(tensor)?
        {
            let state = frame.write(index, &tensor.shape());
            let Ok(bytes) = state.and_then(|state| state.bytes_of(tensor.dtype())) else {
                return Err(LoadError::Malformed("its state has no arena").into());
            };
            meta.copy_row_major(tensor, initial, bytes);
        }
    }
    Ok(())
}
