//! A hook after each instruction, on which profilers rest. It costs nothing unless it is used.

use super::{Method, Progress};
use crate::RunError;

/// An instruction that has just run.
#[derive(Clone, Copy)]
pub struct Executed<'m> {
    method: &'m Method<'m>,
    instruction: usize,
}

impl Method<'_> {
    /// As [`execute`](Self::execute), with a call of `hook` after each instruction.
    ///
    /// The runtime has no clock, so a profiler reads its own there:
    ///
    /// ```
    /// # fn cycle_count() -> u32 { 0 }
    /// # fn profile(method: &mut arenite_runtime::Method) -> Result<(), arenite_runtime::RunError> {
    /// let (mut cycles, mut last) = ([0; 64], cycle_count());
    /// method.execute_observed(|executed| {
    ///     cycles[executed.instruction()] += cycle_count().wrapping_sub(last);
    ///     last = cycle_count();
    /// })?;
    /// # Ok(()) }
    /// ```
    pub fn execute_observed(&mut self, hook: impl FnMut(Executed<'_>)) -> Result<(), RunError> {
        self.observe_within(None, hook)
    }

    /// The multiply-adds of an instruction at its tensors' present sizes, if it is a matrix
    /// product, a convolution or attention. It need not have run.
    #[cfg(feature = "std")]
    pub fn multiply_adds(&self, instruction: usize) -> Option<u64> {
        let site = self.steps.get(instruction)?.site()?;
        self.frame.probe(site, site.operator().multiply_adds?).ok()
    }

    /// As `execute_observed`, but cancels a call that would take more instructions than `limit`.
    pub(crate) fn observe_within(
        &mut self,
        limit: Option<usize>,
        mut hook: impl FnMut(Executed<'_>),
    ) -> Result<(), RunError> {
        let (mut progress, mut taken) = (self.execute_at_most(0)?, 0);
        while let Progress::Paused { next: instruction } = progress {
            self.count_step(&mut taken, limit)?;
            progress = self.execute_at_most(1)?;
            hook(Executed { method: self, instruction });
        }
        Ok(())
    }
}

impl Executed<'_> {
    /// Its position in the method.
    pub fn instruction(&self) -> usize {
        self.instruction
    }

    /// Its operator's name, or else `move`, `jump` or `free`.
    pub fn operator(&self) -> &'static str {
        self.method.name_at(self.instruction)
    }

    /// The multiply-adds in its definition at the sizes that it had, if it is a matrix product, a
    /// convolution or attention.
    #[cfg(feature = "std")]
    pub fn multiply_adds(&self) -> Option<u64> {
        self.method.multiply_adds(self.instruction)
    }
}
