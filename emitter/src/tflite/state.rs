//! What lasts from call to call: resource variables, variable tensors, and what an operator keeps.

use std::collections::HashMap;

use super::schema::damaged;
use crate::error::Result;
use crate::graph::{Builder, Constant, ValueId};

/// Each piece of a method's state, and what it holds at the point that importing has reached.
#[derive(Default)]
pub(super) struct State {
    /// What `CALL_ONCE` gives the variables.
    pub(super) initial: HashMap<String, Constant>,
    positions: HashMap<String, usize>,
    buffers: Vec<ValueId>,
    current: Vec<ValueId>,
}

impl State {
    /// `blank` gives what it starts as, if nothing else has said.
    pub(super) fn read(
        &mut self,
        b: &mut Builder,
        name: &str,
        blank: impl FnOnce() -> Result<Constant>,
    ) -> Result<ValueId> {
        if let Some(&position) = self.positions.get(name) {
            return Ok(self.current[position]);
        }
        let buffer = b.weight(name, self.initial.get(name).cloned().map_or_else(blank, Ok)?);
        b.assign(buffer, buffer)?;
        self.positions.insert(name.to_owned(), self.buffers.len());
        self.buffers.push(buffer);
        self.current.push(buffer);
        Ok(buffer)
    }

    /// It has been read.
    pub(super) fn write(&mut self, b: &mut Builder, name: &str, value: ValueId) -> Result<()> {
        let position = self.positions[name];
        let (kept, given) = (b.ty(self.buffers[position])?, b.ty(value)?);
        if (kept.dtype, kept.numel()) != (given.dtype, given.numel()) {
            return Err(damaged!("the variable {name:?} is given another dtype or size"));
        }
        self.current[position] = b.view(value, kept.dims)?;
        Ok(())
    }

    /// Runs `work` in an arm or a loop. Gives the state that it changed, by position, and forgets that.
    pub(super) fn tentatively<T, R>(
        owner: &mut T,
        state: fn(&mut T) -> &mut Self,
        work: impl FnOnce(&mut T) -> Result<R>,
    ) -> Result<(R, Vec<(usize, ValueId)>)> {
        let mut before = state(owner).current.clone();
        let result = work(owner)?;
        let this = state(owner);
        before.extend(&this.buffers[before.len()..]);
        let after = std::mem::replace(&mut this.current, before);
        Ok((
            result,
            after.into_iter().enumerate().filter(|&(at, it)| it != this.current[at]).collect(),
        ))
    }

    /// Keeps only the initial values, for another builder.
    pub(super) fn forget_buffers(&mut self) {
        *self = Self { initial: std::mem::take(&mut self.initial), ..Self::default() };
    }

    pub(super) fn at(&mut self, position: usize) -> &mut ValueId {
        &mut self.current[position]
    }

    pub(super) fn finish(self, b: &mut Builder) -> Result<()> {
        self.buffers
            .into_iter()
            .zip(self.current)
            .try_for_each(|(buffer, last)| b.assign(buffer, last))
    }
}
