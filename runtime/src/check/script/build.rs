//! Turns values into entries and instructions into accesses, with or without a witness.

use core::mem;

use super::{Access, Cells, Entry, Jump, Kind, Script, Sizes, Step};
use crate::check::{CheckError, Fault, FaultKind, Moment, Span};
use crate::error::NO_SUCH_VALUE;
use crate::format::{Indices, Instruction, TensorMeta, Value};
use crate::memory::Tables;
use crate::{LoadError, MethodMeta, Operator, OperatorSet, ParamType, Role, Scalar};

type Result<T = ()> = core::result::Result<T, CheckError>;

/// Is told of the values that a witness lists for a step, as the step is added.
pub(super) type Observer<'o> = &'o mut dyn FnMut(usize);

pub(super) struct Builder<'m, 'a> {
    pub(super) method: &'m MethodMeta<'m>,
    pub(super) values: &'a mut [Entry],
    pub(super) steps: List<'a, Step>,
    pub(super) accesses: List<'a, Access>,
    /// That of the step being added.
    pub(super) moment: Moment,
    pub(super) operators: &'a [Option<&'static Operator>],
}

impl<'m, 'a> Builder<'m, 'a> {
    pub(super) fn new(
        method: &'m MethodMeta<'m>,
        operators: OperatorSet<'_>,
        sizes: &Sizes<'_>,
        tables: &mut Tables<'a>,
    ) -> Result<Self> {
        let operators = tables.take(sizes.operators, |_, index| {
            method.operator(index).map(|(name, overload)| Operator::find(operators, name, overload))
        })?;
        let values = tables.take(sizes.values, |_, _| Ok(Entry::new(Kind::Other, 0)))?;
        for tensor in method.tensors() {
            let tensor = tensor?;
            values[tensor.index()] = describe(method, &tensor)?;
        }
        let step = Step { moment: Moment::Entry, jump: None, accesses_end: 0 };
        let steps = List::new(tables, sizes.steps, step)?;
        let accesses = List::new(tables, sizes.accesses, Access::Declare(0))?;
        Ok(Self { method, values, steps, accesses, moment: Moment::Entry, operators })
    }

    pub(super) fn entry(&mut self, observe: Observer<'_>) -> Result {
        self.states(observe, |value| Access::Write { value, update: false })?;
        for value in self.method.inputs().iter() {
            let entry = self.value(value)?;
            entry.written = true;
            if entry.kind == Kind::Temporary {
                entry.kind = Kind::Input;
                self.accesses.push(Access::Write { value, update: false })?;
            }
            if self.values[value].kind != Kind::Other {
                observe(value);
            }
        }
        self.end_step(None)
    }

    pub(super) fn exit(&mut self, observe: Observer<'_>) -> Result {
        self.moment = Moment::Exit;
        for value in self.method.outputs().iter() {
            self.operand(Role::Read, value, observe)?;
        }
        self.states(observe, |value| Access::Read { value, reuse: false })?;
        self.end_step(None)
    }

    fn states(&mut self, observe: Observer<'_>, access: fn(usize) -> Access) -> Result {
        for value in (0..self.values.len()).filter(|&value| self.values[value].kind == Kind::State)
        {
            observe(value);
            self.accesses.push(access(value))?;
        }
        Ok(())
    }

    /// Adds the step of an instruction. A jump's destination is left as an instruction's index.
    pub(super) fn instruction(&mut self, index: usize, observe: Observer<'_>) -> Result {
        self.moment = Moment::Instruction(index);
        match self.method.instruction(index)? {
            Instruction::Kernel { operator, args } => self.kernel(operator, args, observe)?,
            Instruction::Move { from, to } => {
                [from, to].into_iter().for_each(observe);
                self.bind(from, to, true)?;
            }
            Instruction::JumpFalse { condition, destination } => {
                observe(condition);
                self.operand(Role::Read, condition, &mut drop)?;
                if destination > self.method.instructions().len() {
                    return Err(LoadError::Malformed("a jump leaves its method").into());
                }
                return self.end_step(Some(Jump { condition: Some(condition), destination }));
            }
            Instruction::Free { .. } => {}
            Instruction::Delegate { .. } => Err(LoadError::Delegate { instruction: index })?,
        }
        self.end_step(None)
    }

    fn kernel(&mut self, index: usize, args: Indices<'_>, observe: Observer<'_>) -> Result {
        let operator = self.operators.get(index).copied().flatten();
        let operator = operator.ok_or(LoadError::MissingOperator { index })?;
        if args.len() < operator.arity() {
            return Err(LoadError::Malformed("a call has too few arguments").into());
        } else if self.nop(operator.name(), args)? {
            return Ok(());
        }
        // A view needs only the address of its first argument.
        let is_view = operator.unread != 0 && operator.parameters().any(|p| p.role == Role::View);
        let first = args.get(0).unwrap_or_default();
        for (parameter, arg) in operator.parameters().zip(args.iter()) {
            let role = if is_view && arg == first { Role::Meta } else { parameter.role };
            if parameter.role == Role::View {
                self.bind(first, arg, false)?;
            }
            if matches!(parameter.kind, ParamType::Tensors | ParamType::OptionalTensors)
                && let Value::Tensors(list) | Value::OptionalTensors(list) =
                    self.method.value(arg)?
            {
                let mut members = list.iter().filter(|&member| member != Indices::ABSENT);
                members.try_for_each(|member| self.operand(role, member, observe))?;
            } else {
                self.operand(role, arg, observe)?;
            }
        }
        Ok(())
    }

    fn operand(&mut self, role: Role, value: usize, observe: Observer<'_>) -> Result {
        let entry = self.value(value)?;
        entry.written |= role == Role::Out;
        entry.varies |= role == Role::Out;
        let Entry { kind, bytes, .. } = *entry;
        if kind != Kind::Other || role == Role::Out {
            observe(value);
        }
        match (kind, role) {
            (Kind::Constant, Role::Out | Role::InOut) if bytes > 0 => {
                Err(self.fault(FaultKind::ConstantWritten, value).into())
            }
            (Kind::Other, _) | (_, Role::Meta | Role::View) => Ok(()),
            (_, Role::Read | Role::Reuse) => {
                self.accesses.push(Access::Read { value, reuse: role == Role::Reuse })
            }
            (_, Role::Out | Role::InOut) => {
                self.accesses.push(Access::Write { value, update: role == Role::InOut })
            }
        }
    }

    fn bind(&mut self, from: usize, to: usize, moved: bool) -> Result {
        let (source, target) = (self.value(from)?.kind, self.value(to)?);
        (target.written, target.varies) = (true, true);
        match (source, target.kind, target.bytes) {
            (Kind::Other, Kind::Other, _) => Ok(()),
            (Kind::Other, ..) | (_, Kind::Other, _) => {
                Err(LoadError::Malformed("a move or a view mixes tensors with other values").into())
            }
            (_, Kind::Input | Kind::State, _) | (_, Kind::Constant, 1..) => {
                Err(self.fault(FaultKind::Redirected, to).into())
            }
            _ => {
                target.kind = Kind::Reference { moved };
                self.accesses.push(Access::Bind { from, to })
            }
        }
    }

    /// Adds a copy that is left out because `target` starts `shift` bytes after `source`.
    pub(super) fn keep(&mut self, source: usize, target: usize, shift: i64) -> Result {
        let (from, to) = (*self.value(source)?, *self.value(target)?);
        if from.bytes == 0 || to.bytes == 0 {
            return Ok(());
        }
        let needed =
            from.span.filter(|_| from.has_own_bytes()).and_then(|Span { arena, start, .. }| {
                let start = start.checked_add_signed(shift)?;
                Some(Span { arena, start, end: start.checked_add(to.bytes)? })
            });
        // A tensor that the program leaves out is wherever its first source puts it.
        if target >= self.method.values().len() && to.span.is_none() {
            self.values[target].span = needed;
        }
        if needed.is_none() || needed != self.values[target].span {
            let fault = Fault { other: Some(source), ..self.fault(FaultKind::Misplaced, target) };
            return Err(fault.into());
        }
        self.accesses.push(Access::Keep { source, target })
    }

    pub(super) fn declare(&mut self, value: usize) -> Result {
        let entry = self.value(value)?;
        entry.written = true;
        if entry.kind == Kind::Other { Ok(()) } else { self.accesses.push(Access::Declare(value)) }
    }

    pub(super) fn end_step(&mut self, jump: Option<Jump>) -> Result {
        self.steps.push(Step { moment: self.moment, jump, accesses_end: self.accesses.len })
    }

    pub(super) fn fault(&self, kind: FaultKind, value: usize) -> Fault {
        Fault { bytes: self.values[value].span, ..Fault::new(kind, self.moment, Some(value)) }
    }

    fn value(&mut self, value: usize) -> Result<&mut Entry> {
        // Only a witness can name the tensors that the program leaves out.
        let count = match self.moment {
            Moment::Before(_) => self.values.len(),
            _ => self.method.values().len(),
        };
        Ok(self.values[..count].get_mut(value).ok_or(NO_SUCH_VALUE)?)
    }

    pub(super) fn finish(
        mut self,
        sizes: &Sizes<'_>,
        tables: &mut Tables<'a>,
    ) -> Result<Script<'a>> {
        self.settle_constant_jumps()?;
        self.refuse_erased_references()?;
        self.grant_leads()?;
        let edges = self.edges(List::new(tables, sizes.cells(), (0, 0))?)?;
        let cell = |arena, offset| edges.partition_point(|&edge| edge < (arena, offset)) as u32;
        let mut cell_count = edges.len() as u32;
        for entry in self.values.iter_mut().filter(|entry| entry.has_own_bytes()) {
            entry.cells = match entry.span {
                Some(Span { arena, start, end }) => {
                    Cells { start: cell(arena, start), end: cell(arena, end) }
                }
                // The caller gives it memory of its own.
                None => {
                    cell_count += 1;
                    Cells { start: cell_count - 1, end: cell_count }
                }
            };
        }
        Ok(Script {
            values: self.values,
            steps: self.steps.into_slice(),
            witnessed: sizes.witness.is_some(),
            cell_count: cell_count as usize,
            accesses: self.accesses.into_slice(),
            edges,
        })
    }

    /// The format's only jump is conditional, so one that always goes has a constant condition.
    fn settle_constant_jumps(&mut self) -> Result {
        for step in self.steps.as_mut() {
            if let Some(Jump { condition: Some(condition), destination }) = step.jump
                && !self.values[condition].written
                && let Value::Scalar(Scalar::Bool(truth)) = self.method.value(condition)?
            {
                step.jump = (!truth).then_some(Jump { condition: None, destination });
            }
        }
        Ok(())
    }

    /// An erased step counts on addresses, and a reference has none.
    fn refuse_erased_references(&mut self) -> Result {
        let mut start = 0;
        for step in 0..self.steps.len {
            let Step { moment, accesses_end, .. } = self.steps.as_mut()[step];
            self.moment = moment;
            for at in mem::replace(&mut start, accesses_end)..accesses_end {
                if let Access::Keep { source: value, .. } | Access::Declare(value) =
                    self.accesses.as_mut()[at]
                    && let Kind::Reference { .. } = self.values[value].kind
                {
                    return Err(self.fault(FaultKind::Misplaced, value).into());
                }
            }
        }
        Ok(())
    }

    /// Both ends of every tensor, in order.
    fn edges(&self, mut edges: List<'a, (usize, u64)>) -> Result<&'a [(usize, u64)]> {
        let own = self.values.iter().filter(|entry| entry.has_own_bytes());
        for span in own.filter_map(|entry| entry.span) {
            edges.push((span.arena, span.start))?;
            edges.push((span.arena, span.end))?;
        }
        edges.as_mut().sort_unstable();
        let mut distinct = 0;
        for at in 0..edges.len {
            if at == 0 || edges.items[at] != edges.items[distinct - 1] {
                edges.items[distinct] = edges.items[at];
                distinct += 1;
            }
        }
        Ok(&edges.into_slice()[..distinct])
    }
}

impl Entry {
    pub(super) fn new(kind: Kind, bytes: u64) -> Self {
        let (cells, span) = (Cells::default(), None);
        Self { kind, cells, span, bytes, element_bytes: 0, written: false, varies: false }
    }

    pub(super) fn has_own_bytes(&self) -> bool {
        self.bytes > 0 && !matches!(self.kind, Kind::Constant | Kind::Reference { .. })
    }
}

pub(super) fn is_state(tensor: &TensorMeta<'_>) -> bool {
    tensor.allocation().is_some() && (tensor.has_data() || tensor.name().is_some())
}

fn describe(method: &MethodMeta<'_>, tensor: &TensorMeta<'_>) -> Result<Entry> {
    let (bytes, width) = (tensor.bytes() as u64, tensor.dtype().size() as u64);
    let kind = match is_state(tensor) {
        true => Kind::State,
        false if tensor.has_data() || bytes == 0 => Kind::Constant,
        false => Kind::Temporary,
    };
    let span = tensor.allocation().filter(|_| bytes > 0).map(|place| Span {
        arena: place.arena,
        start: place.offset,
        end: place.offset.saturating_add(bytes),
    });
    let fault =
        |kind| Fault { bytes: span, ..Fault::new(kind, Moment::Entry, Some(tensor.index())) };
    match span {
        Some(span) if method.arena(span.arena).is_none_or(|size| span.end > size.min(1 << 62)) => {
            Err(fault(FaultKind::OutOfRange).into())
        }
        Some(span) if span.start % width != 0 => Err(fault(FaultKind::Misaligned).into()),
        _ => Ok(Entry { span, element_bytes: width as u8, ..Entry::new(kind, bytes) }),
    }
}

/// A vector in the caller's memory.
pub(super) struct List<'a, T> {
    items: &'a mut [T],
    pub(super) len: usize,
}

impl<'a, T: Copy> List<'a, T> {
    fn new(tables: &mut Tables<'a>, capacity: usize, filler: T) -> Result<Self> {
        Ok(Self { items: tables.take(capacity, |_, _| Ok(filler))?, len: 0 })
    }

    fn push(&mut self, item: T) -> Result {
        *self.items.get_mut(self.len).ok_or(CheckError::TooLarge)? = item;
        self.len += 1;
        Ok(())
    }

    pub(super) fn as_mut(&mut self) -> &mut [T] {
        &mut self.items[..self.len]
    }

    fn into_slice(self) -> &'a [T] {
        &self.items[..self.len]
    }
}
