//! A method's values and instructions, decoded once, with every index checked.

use std::cell::Cell;
use std::collections::HashMap;
use std::ops::Index;

use arenite_runtime::format::{Indices, Instruction, TensorMeta, Value};
use arenite_runtime::{MethodMeta, Operator, OperatorSet, Program, Role, Scalar};

use super::Refusal;
use crate::Notes;
use crate::error::{Result, invalid};

/// The index of one of the method's values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Slot(pub(super) usize);

/// Where stock's `share_mutable_buffers` puts the state, which need have no names there.
pub(super) const SHARED_ARENA: usize = 1;

/// Whether a foreign program's methods all end with a [`SHARED_ARENA`] of one size.
pub(super) fn has_shared_arena(
    program: &Program<'_>,
) -> std::result::Result<bool, arenite_runtime::LoadError> {
    let mut sizes = Vec::new();
    for meta in program.methods()? {
        let meta = meta?;
        let mut last = meta.arenas().skip(SHARED_ARENA);
        // A constant getter has no arena at all.
        if meta.arenas().next().is_some() {
            sizes.push(last.next().filter(|_| last.next().is_none()));
        }
    }
    let agree = sizes.iter().all(|size| size.is_some() && *size == sizes[0]);
    Ok(agree && sizes.len() > 1 && !program.is_made_by_arenite())
}

/// How far lifting has got.
pub(super) struct Progress {
    pub(super) work_left: Cell<usize>,
    /// The instruction that an error would be about.
    pub(super) at: Cell<Option<usize>>,
}

impl Progress {
    pub(super) fn spend(&self, work: usize) -> Result<()> {
        let left = self.work_left.get().checked_sub(work);
        self.work_left.set(left.ok_or(Refusal::TooLarge("2^24 steps of work"))?);
        Ok(())
    }
}

pub(super) struct Listing<'a> {
    pub(super) meta: MethodMeta<'a>,
    pub(super) notes: Notes,
    pub(super) inputs: Vec<Slot>,
    pub(super) outputs: Vec<Slot>,
    pub(super) steps: Vec<Step>,
    pub(super) progress: &'a Progress,
    values: Vec<Value<'a>>,
    uses: Vec<Uses>,
    /// Whether [`SHARED_ARENA`] is that of all the methods, and holds nothing but their state.
    shares_state: bool,
}

/// What the method as a whole does with a value.
#[derive(Clone, Copy, Default)]
pub(super) struct Uses {
    pub(super) writes: usize,
    pub(super) is_input: bool,
    /// A move or a view points it at another tensor's bytes.
    pub(super) is_alias: bool,
    /// It is the target of `copy_` or of another operator that works in place.
    pub(super) is_updated: bool,
}

pub(super) struct Step {
    pub(super) action: Action,
    pub(super) reads: Vec<Slot>,
    pub(super) writes: Vec<Slot>,
}

pub(super) enum Action {
    /// `args` has an entry for each parameter.
    Call {
        operator: &'static Operator,
        args: Vec<Slot>,
    },
    Move {
        from: Slot,
        to: Slot,
    },
    JumpFalse {
        condition: Slot,
        destination: usize,
    },
    Free,
}

impl Step {
    /// Its operator's name and its arguments, if it is a call.
    pub(super) fn as_call(&self) -> Option<(&'static str, &[Slot])> {
        match &self.action {
            Action::Call { operator, args } => Some((operator.name(), args)),
            _ => None,
        }
    }
}

impl<'a> Listing<'a> {
    pub(super) fn read(
        meta: MethodMeta<'a>,
        operators: OperatorSet<'_>,
        has_shared_arena: bool,
        progress: &'a Progress,
    ) -> Result<Self> {
        let values: Vec<_> = meta.values().collect::<std::result::Result<_, _>>()?;
        let mut listing = Self {
            meta,
            notes: Notes::read(&meta).unwrap_or_default(),
            inputs: Vec::new(),
            outputs: Vec::new(),
            steps: Vec::new(),
            progress,
            uses: vec![Uses::default(); values.len()],
            values,
            shares_state: false,
        };
        listing.inputs = listing.slots(meta.inputs())?;
        listing.outputs = listing.slots(meta.outputs())?;
        listing.inputs.iter().for_each(|input| listing.uses[input.0].is_input = true);

        let mut known = HashMap::new();
        let mut find = |index: usize| -> Result<_> {
            let (name, overload) = meta.operator(index)?;
            let found =
                known.entry(index).or_insert_with(|| Operator::find(operators, name, overload));
            found.ok_or_else(|| invalid!("there is no kernel for {name:?}"))
        };
        for (at, instruction) in meta.instructions().enumerate() {
            progress.at.set(Some(at));
            let step = listing.decode(instruction?, &mut find)?;
            step.writes.iter().for_each(|slot| listing.uses[slot.0].writes += 1);
            listing.steps.push(step);
        }
        let is_working_memory = |(slot, tensor): (Slot, TensorMeta<'_>)| {
            let uses = listing.uses(slot);
            tensor.allocation().is_some_and(|at| at.arena == SHARED_ARENA)
                && (uses.is_input || uses.writes > 0 && !uses.is_updated && !uses.is_alias)
        };
        listing.shares_state = has_shared_arena && !listing.tensors().any(is_working_memory);
        Ok(listing)
    }

    fn decode(
        &mut self,
        instruction: Instruction<'_>,
        find: &mut impl FnMut(usize) -> Result<&'static Operator>,
    ) -> Result<Step> {
        let (action, reads, writes) = match instruction {
            Instruction::Kernel { operator, args } => {
                return self.decode_call(find(operator)?, args);
            }
            Instruction::Move { from, to } => {
                let (from, to) = (self.slot(from)?, self.slot(to)?);
                if self.tensor(from).is_some() != self.tensor(to).is_some() {
                    return Err(invalid!("a move needs two tensors or two numbers"));
                }
                self.uses[to.0].is_alias = true;
                (Action::Move { from, to }, vec![from], vec![to])
            }
            Instruction::JumpFalse { condition, destination } => {
                let condition = self.slot(condition)?;
                (Action::JumpFalse { condition, destination }, vec![condition], vec![])
            }
            Instruction::Free { .. } => (Action::Free, vec![], vec![]),
            _ => return Err(invalid!("only ExecuTorch knows what this instruction does")),
        };
        Ok(Step { action, reads, writes })
    }

    fn decode_call(&mut self, operator: &'static Operator, args: Indices<'_>) -> Result<Step> {
        let mut args = self.slots(args)?;
        if args.len() < operator.arity() {
            return Err(invalid!("{} is given too few arguments", operator.name()));
        }
        args.truncate(operator.arity());
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        for (parameter, &arg) in operator.parameters().zip(&args) {
            let slots = self.entries(arg)?.unwrap_or_else(|| vec![Some(arg)]);
            for slot in slots.into_iter().flatten() {
                let uses = &mut self.uses[slot.0];
                uses.is_alias |= parameter.role == Role::View;
                uses.is_updated |= parameter.role == Role::InOut
                    || parameter.role == Role::Out && operator.name() == "aten::copy_";
                match parameter.role {
                    Role::Out | Role::InOut | Role::View => writes.push(slot),
                    _ => reads.push(slot),
                }
            }
        }
        Ok(Step { action: Action::Call { operator, args }, reads, writes })
    }

    /// The instruction at this position, which errors are about from now on.
    pub(super) fn visit(&self, at: usize) -> Result<&Step> {
        let step = &self.steps[at];
        self.progress.at.set(Some(at));
        self.progress.spend(1 + step.reads.len() + step.writes.len()).map(|()| step)
    }

    /// The entries of a list of values, or `None` for anything else.
    pub(super) fn entries(&self, list: Slot) -> Result<Option<Vec<Option<Slot>>>> {
        let (Value::Ints(items) | Value::Tensors(items) | Value::OptionalTensors(items)) =
            self[list]
        else {
            return Ok(None);
        };
        self.progress.spend(items.len())?;
        let entry = |index| (index != Indices::ABSENT).then(|| self.slot(index)).transpose();
        items.iter().map(entry).collect::<Result<_>>().map(Some)
    }

    pub(super) fn tensor(&self, slot: Slot) -> Option<TensorMeta<'a>> {
        self[slot].tensor()
    }

    pub(super) fn tensors(&self) -> impl Iterator<Item = (Slot, TensorMeta<'a>)> {
        let tensors = self.values.iter().filter_map(|value| value.tensor());
        tensors.map(|tensor| (Slot(tensor.index()), tensor))
    }

    pub(super) fn uses(&self, slot: Slot) -> Uses {
        self.uses[slot.0]
    }

    /// Whether a value is this number at load, and no instruction changes it.
    pub(super) fn is_always(&self, slot: Slot, number: Scalar) -> bool {
        self.starts_as(slot, number) && self.uses(slot).writes == 0
    }

    pub(super) fn starts_as(&self, slot: Slot, number: Scalar) -> bool {
        matches!(self[slot], Value::Scalar(initial) if initial == number)
    }

    /// Whether arenite wrote the program.
    pub(super) fn is_ours(&self) -> bool {
        self.meta.program().is_made_by_arenite()
    }

    /// The name by which methods share a tensor: its own, or else its place in an arena of theirs.
    pub(super) fn shared_name(&self, tensor: &TensorMeta<'_>) -> Option<String> {
        let is_shared = self.shares_state && tensor.bytes() > 0;
        let place = tensor.allocation().filter(|at| is_shared && at.arena == SHARED_ARENA);
        tensor.name().map(str::to_owned).or_else(|| Some(format!("shared@{}", place?.offset)))
    }

    /// PyTorch's name for a value, or else its index, by which a trace of the program knows it.
    pub(super) fn name(&self, slot: Slot) -> String {
        let noted = self.notes.values.get(slot.0).filter(|name| !name.is_empty());
        noted.cloned().unwrap_or_else(|| format!("%{}", slot.0))
    }

    fn slots(&self, indices: Indices<'_>) -> Result<Vec<Slot>> {
        self.progress.spend(indices.len())?;
        indices.iter().map(|index| self.slot(index)).collect()
    }

    fn slot(&self, index: usize) -> Result<Slot> {
        (index < self.values.len())
            .then_some(Slot(index))
            .ok_or_else(|| invalid!("there is no %{index}"))
    }
}

impl<'a> Index<Slot> for Listing<'a> {
    type Output = Value<'a>;

    fn index(&self, slot: Slot) -> &Value<'a> {
        &self.values[slot.0]
    }
}
