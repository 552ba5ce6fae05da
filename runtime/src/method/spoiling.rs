//! Which state a call that ends early may have left half-way between two values.

use super::Method;

impl Method<'_> {
    /// Spoils the state that any instruction up to this one writes.
    #[cfg(feature = "std")]
    pub(super) fn spoil_state(&mut self, reached: usize) {
        use crate::usage;

        // What cannot be read could not have been loaded.
        let written = usage::written_by(&self.meta, reached).unwrap_or_default();
        for state in usage::state_of(&self.meta).unwrap_or_default() {
            if written.iter().any(|tensor| usage::overlap(tensor, &state)) {
                self.spoil(state.index());
            }
        }
    }

    /// Without `std` all state is spoiled, since telling which was written would cost every firmware
    /// flash. A foreign program does not mark its state, so any of its tensors may be some.
    #[cfg(not(feature = "std"))]
    pub(super) fn may_be_state(&self, tensor: &crate::format::TensorMeta<'_>) -> bool {
        tensor.allocation().is_some()
            && (tensor.has_data() || !self.meta.program().is_made_by_arenite())
    }

    pub(crate) fn spoil(&mut self, value: usize) {
        self.frame.set_spoiled(value, true);
        self.is_spoiled = true;
    }

    /// Whether a piece of state must be set or reset before the next call.
    #[cfg(feature = "std")]
    pub(crate) fn has_spoiled(&self, value: usize) -> bool {
        self.frame.is_spoiled(value)
    }
}
