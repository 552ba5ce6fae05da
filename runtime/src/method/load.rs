//! Binds a method to memory and to kernels, checking all that can be checked before a call.
//!
//! The phases are not inlined, so that a microcontroller's stack holds one of them at a time, and
//! none while kernels run.

use core::mem;

use super::failure::{Brief, Failure};
use super::link::Linker;
use super::requirements::needs_row_major_copy;
use super::state::initialise_state;
use super::step::{Action, Step};
use super::{Kernels, MemoryManager, Method, Phase, Requirements};
use crate::error::NO_SUCH_VALUE;
use crate::format::flatbuffer::Damaged;
use crate::format::{Instruction, TensorMeta, Value};
use crate::memory::{Frame, Number, Region, Slot, Tables, TensorSlot};
use crate::{ALIGNMENT, LoadError, MethodMeta, OperatorSet};

impl<'a> Method<'a> {
    /// Binds a method to `memory` and to its kernels, and gives its state the initial values.
    #[inline]
    pub fn load(
        meta: MethodMeta<'a>,
        operators: OperatorSet<'_>,
        memory: MemoryManager<'a, '_>,
    ) -> Result<Self, LoadError> {
        Self::load_with(&meta, Kernels::Groups(operators), memory)
    }

    #[doc(hidden)]
    #[inline(always)]
    pub fn load_with(
        meta: &MethodMeta<'a>,
        kernels: Kernels<'_>,
        memory: MemoryManager<'a, '_>,
    ) -> Result<Self, LoadError> {
        let needs = &Requirements::of(meta, kernels)?;
        check_memory(meta, needs, &memory)?;
        Self::bind(meta, needs, kernels, memory)
    }

    /// Loads a method that `embed` has bound, and so has checked.
    #[doc(hidden)]
    #[inline(always)]
    pub fn load_bound(
        meta: &MethodMeta<'a>,
        kernels: Kernels<'_>,
        memory: MemoryManager<'a, '_>,
    ) -> Result<Self, LoadError> {
        let needs = &Requirements::recorded(meta)?;
        check_memory(meta, needs, &memory)?;
        Self::bind(meta, needs, kernels, memory).map_err(|Brief(missing)| match missing {
            Some(index) => LoadError::MissingOperator { index },
            None => Damaged.into(),
        })
    }

    #[inline(never)]
    fn bind<E: Failure>(
        meta: &MethodMeta<'a>,
        needs: &Requirements,
        kernels: Kernels<'_>,
        memory: MemoryManager<'a, '_>,
    ) -> Result<Self, E> {
        let MemoryManager { tables, arenas, scratch, keep_state } = memory;
        let tables = &mut Tables::new(tables);
        let linker = &mut Linker::new(meta, kernels);

        let mut sizes = meta.arenas();
        let arenas = tables.take_or(sizes.len(), |_, index| {
            let size = sizes.next().unwrap_or_default() as usize;
            Ok::<_, E>(Region::writable(&mut mem::take(&mut arenas[index])[..size]))
        })?;
        let slots = tables.take_or(meta.values().len(), |tables, index| {
            bind_value::<E>(meta, index, arenas, tables)
        })?;
        let ends = [meta.inputs(), meta.outputs()];
        if ends.iter().any(|ends| ends.iter().any(|value| value >= slots.len())) {
            return Err(NO_SUCH_VALUE.into());
        }
        mark_changing::<E>(meta, linker, slots)?;

        let (staging, scratch) = scratch.split_at_mut(needs.staging_bytes);
        let mut frame = Frame::new(slots, scratch, staging);
        let steps = tables.take_or(meta.instructions().len(), |_, index| {
            bind_instruction::<E>(meta, index, linker, &frame)
                .map(|action| Step::new(action, &frame))
        })?;
        let input_is_set = tables.take(meta.inputs().len(), |_, _| Ok(false))?;

        if !keep_state {
            initialise_state::<E>(meta, &mut frame)?;
        }
        Ok(Self {
            meta: *meta,
            frame,
            steps,
            input_is_set,
            phase: Phase::AwaitingInputs,
            is_spoiled: false,
        })
    }
}

fn check_memory(
    meta: &MethodMeta<'_>,
    needs: &Requirements,
    memory: &MemoryManager<'_, '_>,
) -> Result<(), LoadError> {
    let arenas = memory.arenas.iter().map(|arena| arena.len());
    needs.check_sizes(meta, arenas, memory.tables.len(), memory.scratch.len())?;
    let start = |bytes: &[u8]| if bytes.is_empty() { 0 } else { bytes.as_ptr().addr() };
    if memory.arenas.iter().take(meta.arenas().len()).any(|it| start(it) % ALIGNMENT != 0) {
        Err(LoadError::Misaligned("an arena"))
    } else if start(memory.scratch) % ALIGNMENT != 0 {
        Err(LoadError::Misaligned("the scratch"))
    } else if needs.table_bytes > 0 && !memory.tables.as_ptr().addr().is_multiple_of(Tables::GRAIN)
    {
        Err(LoadError::Misaligned("the table memory"))
    } else {
        Ok(())
    }
}

#[inline(never)]
fn bind_value<'a, E: Failure>(
    meta: &MethodMeta<'a>,
    index: usize,
    arenas: &[Region<'a>],
    tables: &mut Tables<'a>,
) -> Result<Slot<'a>, E> {
    let value = meta.value(index);
    Ok(match *value.as_ref().map_err(|error| *error)? {
        Value::None => Slot::None,
        Value::Scalar(scalar) => Slot::Literal(Number::new(scalar)),
        Value::Str(text) => Slot::Str(text),
        Value::Ints(items) => Slot::Ints(items),
        Value::Floats(items) => Slot::Floats(items),
        Value::Bools(items) => Slot::Bools(items),
        Value::Tensors(items) | Value::OptionalTensors(items) => Slot::Tensors(items),
        Value::Tensor(ref tensor) => {
            let bytes = locate::<E>(meta, tensor, arenas, tables)?;
            Slot::Tensor(TensorSlot::new(tensor, bytes, tables)?)
        }
    })
}

fn locate<'a, E: Failure>(
    meta: &MethodMeta<'a>,
    tensor: &TensorMeta<'a>,
    arenas: &[Region<'a>],
    tables: &mut Tables<'a>,
) -> Result<Region<'a>, E> {
    let (len, width) = (tensor.bytes(), tensor.dtype().size());
    if let Some(place) = tensor.allocation().filter(|_| len > 0) {
        let bytes = arenas.get(place.arena).and_then(|arena| arena.part(place.offset, len));
        let bytes = bytes.filter(|_| place.offset % width as u64 == 0);
        return Ok(bytes.ok_or(LoadError::Malformed("a tensor is misplaced"))?);
    }
    match meta.data_of(tensor)? {
        _ if len == 0 => Ok(Region::writable(&mut [])),
        None => Ok(Region::UNBOUND),
        Some(stored) if E::TAKES_FOREIGN && needs_row_major_copy(tensor) => {
            let copy = tables.take(len, |_, _| Ok(0))?;
            meta.copy_row_major(tensor, stored, copy);
            Ok(Region::constant(copy))
        }
        Some(stored) if stored.as_ptr().addr() % width == 0 => Ok(Region::constant(stored)),
        Some(_) => Err(LoadError::Misaligned("the program").into()),
    }
}

/// Marks the numbers that instructions write, and the tensors that they redirect.
fn mark_changing<E: Failure>(
    meta: &MethodMeta<'_>,
    linker: &mut Linker<'_>,
    slots: &mut [Slot<'_>],
) -> Result<(), E> {
    for index in 0..meta.instructions().len() {
        match meta.instruction(index)? {
            Instruction::Move { to, .. } => slots.get_mut(to).ok_or(NO_SUCH_VALUE)?.allow_change(),
            Instruction::Kernel { operator, args } => {
                let rebound = linker.get(operator)?.rebound;
                for (position, value) in (0..u32::BITS).zip(args.iter()) {
                    let slot = slots.get_mut(value).ok_or(NO_SUCH_VALUE)?;
                    if rebound >> position & 1 != 0 {
                        slot.allow_change();
                    }
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn bind_instruction<'a, E: Failure>(
    meta: &MethodMeta<'a>,
    instruction: usize,
    linker: &mut Linker<'_>,
    frame: &Frame<'a>,
) -> Result<Action<'a>, E> {
    let exists = |value| frame.slot(value).map(|_| value).ok_or(NO_SUCH_VALUE);
    Ok(match meta.instruction(instruction)? {
        Instruction::Kernel { operator, args } => {
            let operator = linker.get(operator)?;
            let bad = |cause| LoadError::BadCall { instruction, operator: operator.name(), cause };
            Action::Kernel(frame.admit(operator, args).map_err(bad)?)
        }
        Instruction::Move { from, to } => Action::Move { from: exists(from)?, to: exists(to)? },
        Instruction::JumpFalse { destination, .. } if destination > meta.instructions().len() => {
            return Err(LoadError::Malformed("a jump goes too far").into());
        }
        Instruction::JumpFalse { condition, destination } => {
            Action::JumpFalse { condition: exists(condition)?, destination }
        }
        Instruction::Free { value } => exists(value).map(|_| Action::Free)?,
        Instruction::Delegate { .. } => return Err(LoadError::Delegate { instruction }.into()),
    })
}
