//! How much memory a method needs beside its arenas.

use super::link::Linker;
use super::{Kernels, Method, Step};
use crate::format::{Instruction, TensorMeta, Value};
use crate::memory::{Region, Slot, Tables, TensorSlot};
use crate::simd::HAS_VECTORS;
use crate::{ALIGNMENT, LoadError, MethodMeta, OperatorSet, StaticCall};

/// The exact memory that a method needs beside its arenas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Requirements {
    /// For its values and its bound instructions.
    pub table_bytes: usize,
    /// For kernels to work in. Nothing in it outlasts an instruction, so methods may share it.
    pub scratch_bytes: usize,
    /// The part of the scratch that holds an output which overlaps an input.
    pub(super) staging_bytes: usize,
}

/// What the requirements depend on, beside the program.
#[derive(Clone, Copy)]
struct Machine {
    region_bytes: usize,
    slot_bytes: usize,
    step_bytes: usize,
    has_vectors: bool,
}

impl Machine {
    const THIS: Self = Self {
        region_bytes: size_of::<Region<'_>>(),
        slot_bytes: size_of::<Slot<'_>>(),
        step_bytes: size_of::<Step<'_>>(),
        has_vectors: HAS_VECTORS,
    };

    const NARROW: Self =
        Self { region_bytes: 12, slot_bytes: 20, step_bytes: 20, has_vectors: false };
}

// A host sizes a firmware's memory by these figures, so a firmware does not build if they are wrong.
#[cfg(all(target_pointer_width = "32", not(target_arch = "wasm32")))]
const _: () = {
    assert!(Machine::THIS.region_bytes == Machine::NARROW.region_bytes);
    assert!(Machine::THIS.slot_bytes == Machine::NARROW.slot_bytes);
    assert!(Machine::THIS.step_bytes == Machine::NARROW.step_bytes);
    assert!(Machine::THIS.has_vectors == Machine::NARROW.has_vectors);
};

impl Method<'_> {
    /// The memory that [`load`](Self::load) will need on this machine.
    pub fn requirements(
        meta: &MethodMeta<'_>,
        operators: OperatorSet<'_>,
    ) -> Result<Requirements, LoadError> {
        Requirements::of(meta, Kernels::Groups(operators))
    }

    /// The memory that [`load`](Self::load) will need on any machine with 32-bit pointers.
    pub fn requirements_on_32_bits(
        meta: &MethodMeta<'_>,
        operators: OperatorSet<'_>,
    ) -> Result<Requirements, LoadError> {
        Requirements::on(Machine::NARROW, meta, Kernels::Groups(operators))
    }
}

impl Requirements {
    #[doc(hidden)]
    pub fn of(meta: &MethodMeta<'_>, kernels: Kernels<'_>) -> Result<Self, LoadError> {
        Self::on(Machine::THIS, meta, kernels)
    }

    /// Those that `embed` found, for a method that it has bound.
    pub(super) fn recorded(bound: &MethodMeta<'_>) -> Result<Self, LoadError> {
        let [table_bytes, scratch_bytes] = crate::format::bound::needs(bound)?;
        Ok(Self { table_bytes, scratch_bytes, staging_bytes: 0 })
    }

    /// Checks that memory of these sizes is enough.
    pub(crate) fn check_sizes(
        &self,
        meta: &MethodMeta<'_>,
        arenas: impl ExactSizeIterator<Item = usize>,
        tables: usize,
        scratch: usize,
    ) -> Result<(), LoadError> {
        let (needed, given) = (meta.arenas().len(), arenas.len());
        if given < needed {
            return Err(LoadError::TooFewArenas { needed, given });
        }
        for (arena, (needed, given)) in meta.arenas().zip(arenas).enumerate() {
            if (given as u64) < needed {
                return Err(LoadError::ArenaTooSmall { arena, needed, given });
            }
        }
        if tables < self.table_bytes {
            Err(LoadError::TablesTooSmall { needed: self.table_bytes, given: tables })
        } else if scratch < self.scratch_bytes {
            Err(LoadError::ScratchTooSmall { needed: self.scratch_bytes, given: scratch })
        } else {
            Ok(())
        }
    }

    #[inline(never)]
    fn on(
        machine: Machine,
        meta: &MethodMeta<'_>,
        kernels: Kernels<'_>,
    ) -> Result<Self, LoadError> {
        let mut table_bytes = Tables::bytes_of(meta.arenas().len(), machine.region_bytes)
            .saturating_add(Tables::bytes_of(meta.values().len(), machine.slot_bytes))
            .saturating_add(Tables::bytes_of(meta.instructions().len(), machine.step_bytes))
            .saturating_add(Tables::bytes::<bool>(meta.inputs().len()));
        for index in 0..meta.values().len() {
            let Value::Tensor(ref tensor) = meta.value(index)? else { continue };
            if !tensor.dtype().is_linked() {
                return Err(LoadError::UnlinkedDType(tensor.dtype()));
            }
            let copy = if needs_row_major_copy(tensor) { tensor.bytes() } else { 0 };
            table_bytes = table_bytes
                .saturating_add(TensorSlot::table_bytes(tensor))
                .saturating_add(Tables::bytes::<u8>(copy));
        }

        let is_foreign = !meta.program().is_made_by_arenite();
        let mut linker = Linker::new(meta, kernels);
        let (mut kernel_bytes, mut largest_output, mut has_moves) = (0, 0, false);
        for instruction in 0..meta.instructions().len() {
            match meta.instruction(instruction)? {
                Instruction::Kernel { operator, args } => {
                    let (operator, call) = (
                        linker.get(operator)?,
                        StaticCall { method: meta, args, has_vectors: machine.has_vectors },
                    );
                    let bytes = operator.scratch.map_or(Ok(0), |bytes| bytes(&call));
                    kernel_bytes = kernel_bytes.max(bytes.map_err(|cause| LoadError::BadCall {
                        instruction,
                        operator: operator.name(),
                        cause,
                    })?);
                    if is_foreign
                        && let Some(output) = args.get(operator.first_output())
                        && let Ok(Value::Tensor(ref output)) = meta.value(output)
                    {
                        largest_output = largest_output.max(output.bytes());
                    }
                }
                Instruction::Delegate { .. } => return Err(LoadError::Delegate { instruction }),
                Instruction::Move { .. } => has_moves = true,
                Instruction::JumpFalse { .. } | Instruction::Free { .. } => {}
            }
        }
        let staging_bytes = if has_moves { largest_output.next_multiple_of(ALIGNMENT) } else { 0 };
        let scratch_bytes = staging_bytes.saturating_add(kernel_bytes);
        Ok(Self { table_bytes, scratch_bytes, staging_bytes })
    }
}

/// Kernels know one layout, so a constant stored in another is copied into the tables. Other
/// tensors need nothing: whatever their dim order says, our kernels write and read them row-major.
pub(super) fn needs_row_major_copy(tensor: &TensorMeta<'_>) -> bool {
    tensor.allocation().is_none() && tensor.has_data() && !tensor.is_row_major()
}
