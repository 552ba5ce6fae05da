//! Whether a program that arrived later can take the place of the one that a firmware came with.

use core::fmt::{self, Write};

use crate::format::{Indices, OperatorNames, Value};
use crate::method::Kernels;
use crate::{ALIGNMENT, LoadError, MethodMeta, Program, Requirements};

/// What a firmware was built with.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "each is as in the generated source")]
pub struct Capacity<'f, 'k> {
    pub original: &'f MethodMeta<'f>,
    pub kernels: Kernels<'k>,
    pub arena_bytes: &'f [usize],
    pub table_bytes: usize,
    pub scratch_bytes: usize,
}

impl<'k> Capacity<'_, 'k> {
    /// Checks an update from its bytes alone, so that the method that is loaded can run on.
    #[allow(clippy::result_large_err, reason = "there is no allocator to box it with")]
    pub fn check_update(&self, bytes: &'k [u8]) -> Result<MethodMeta<'k>, UpdateError<'k>> {
        if !bytes.as_ptr().addr().is_multiple_of(ALIGNMENT) {
            return Err(LoadError::Misaligned("the program").into());
        }
        let program = Program::parse(bytes)?;
        program.check_integrity()?;
        let update = program.method(self.original.name())?;
        let needs = Requirements::of(&update, self.kernels)
            .map_err(|cause| UpdateError::new(cause, &update, self.kernels))?;
        let arenas = self.arena_bytes.iter().copied();
        needs.check_sizes(&update, arenas, self.table_bytes, self.scratch_bytes)?;

        let original = self.original;
        for ends in [MethodMeta::inputs, MethodMeta::outputs] {
            if !are_alike((original, ends(original)), (&update, ends(&update)))? {
                return Err(LoadError::OtherInterface.into());
            }
        }
        Ok(update)
    }
}

type Ends<'m> = (&'m MethodMeta<'m>, Indices<'m>);

fn are_alike((a, a_values): Ends<'_>, (b, b_values): Ends<'_>) -> Result<bool, LoadError> {
    for (a_value, b_value) in a_values.iter().zip(b_values.iter()) {
        match (a.value(a_value)?, b.value(b_value)?) {
            (Value::Tensor(a), Value::Tensor(b))
                if a.dtype() == b.dtype() && a.sizes == b.sizes => {}
            (Value::Tensor(_), _) | (_, Value::Tensor(_)) => return Ok(false),
            _ => {}
        }
    }
    Ok(a_values.len() == b_values.len())
}

/// Why a program cannot be an update. Its message names every operator that the firmware lacks.
#[derive(Clone)]
pub struct UpdateError<'a> {
    cause: LoadError,
    called: OperatorNames<'a>,
    kernels: Kernels<'a>,
}

impl<'a> UpdateError<'a> {
    #[doc(hidden)]
    pub fn new(cause: LoadError, meta: &MethodMeta<'a>, kernels: Kernels<'a>) -> Self {
        Self { cause, called: meta.operator_names(), kernels }
    }

    /// The first thing that was found to be wrong.
    pub fn cause(&self) -> LoadError {
        self.cause
    }

    /// The name and the overload of each operator that the program calls and the firmware lacks.
    pub fn missing_operators(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.kernels.lacking(self.called.clone())
    }
}

impl From<LoadError> for UpdateError<'_> {
    fn from(cause: LoadError) -> Self {
        Self { cause, called: OperatorNames::default(), kernels: Kernels::Groups(&[]) }
    }
}

impl fmt::Display for UpdateError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let LoadError::MissingOperator { .. } = self.cause else { return self.cause.fmt(f) };
        let mut before = "the firmware has no kernel for ";
        for (name, overload) in self.missing_operators() {
            f.write_str(before)?;
            // A name comes from outside, and must not steer the terminal that shows it.
            for byte in name.bytes().chain([b'.']).chain(overload.bytes()) {
                f.write_char(if byte.is_ascii_graphic() { byte.into() } else { '?' })?;
            }
            before = ", ";
        }
        f.write_str("; build it with each as a spare operator")
    }
}

impl fmt::Debug for UpdateError<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl core::error::Error for UpdateError<'_> {}
