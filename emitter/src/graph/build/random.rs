//! Draws random numbers from a generator that is part of the model's state.

use super::Builder;
use crate::error::{Result, unsupported};
use crate::graph::{Constant, TensorType, ValueId};

/// The name of the state that counts the calls. Setting it seeds the generator.
const COUNTER: &str = "arenite.generator";

pub(super) struct Generator {
    counter: ValueId,
    streams: i64,
}

impl Builder {
    /// Floats from zero up to but not including one, which are new in each call.
    pub(crate) fn uniform(&mut self, ty: TensorType) -> Result<ValueId> {
        if self.scopes.iter().any(|scope| scope.is_loop) {
            return Err(unsupported!("it draws random numbers in a loop; draw them all before it"));
        }
        let Generator { counter, streams } = match self.generator.take() {
            Some(generator) => generator,
            None => Generator {
                counter: self.weight(COUNTER, Constant::new(&[], &[0_i64])?),
                streams: 0,
            },
        };
        self.generator = Some(Generator { counter, streams: streams + 1 });
        self.call("arenite::uniform", args![counter, streams, ty.dims()], ty)
    }

    pub(super) fn advance_generator(&mut self) -> Result<()> {
        let Some(Generator { counter, .. }) = self.generator.take() else { return Ok(()) };
        let next = self.add(counter, 1)?;
        self.assign(counter, next)
    }
}
