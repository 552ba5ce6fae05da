//! A method bound to memory: sizing it, loading it, its inputs and outputs, and running it.

mod failure;
mod io;
mod link;
mod load;
mod observe;
mod requirements;
mod run;
mod spoiling;
mod state;
mod step;
#[cfg(feature = "std")]
mod threads;

use core::mem::MaybeUninit;

pub use io::EValue;
pub use link::Kernels;
pub use observe::Executed;
pub use requirements::Requirements;
pub use run::Progress;
use step::Step;

use crate::MethodMeta;
use crate::memory::Frame;

/// The memory that a caller lends to a [`Method`], all of it aligned to
/// [`ALIGNMENT`](crate::ALIGNMENT). What it holds beforehand does not matter.
#[derive(Debug)]
pub struct MemoryManager<'a, 'list> {
    tables: &'a mut [MaybeUninit<u8>],
    arenas: &'list mut [&'a mut [u8]],
    scratch: &'a mut [u8],
    keep_state: bool,
}

impl<'a, 'list> MemoryManager<'a, 'list> {
    /// Lends [`Requirements::table_bytes`] for the method's tables, and an arena for each of
    /// [`MethodMeta::arenas`].
    pub fn new(tables: &'a mut [MaybeUninit<u8>], arenas: &'list mut [&'a mut [u8]]) -> Self {
        Self { tables, arenas, scratch: &mut [], keep_state: false }
    }

    /// Also lends [`Requirements::scratch_bytes`] for kernels to work in.
    pub fn with_scratch(self, scratch: &'a mut [u8]) -> Self {
        Self { scratch, ..self }
    }

    /// Takes the state as it is in the arenas, where another method of the program has left it.
    pub fn keeping_state(self) -> Self {
        Self { keep_state: true, ..self }
    }
}

/// A method that is ready to run. Its state lasts from one call to the next.
pub struct Method<'a> {
    meta: MethodMeta<'a>,
    frame: Frame<'a>,
    steps: &'a [Step<'a>],
    input_is_set: &'a mut [bool],
    phase: Phase,
    /// Whether any of its state is spoiled.
    is_spoiled: bool,
}

impl<'a> Method<'a> {
    /// What the program says about this method.
    pub fn meta(&self) -> &MethodMeta<'a> {
        &self.meta
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    AwaitingInputs,
    Paused { next: usize },
    Finished,
}
