//! Turns planned steps into the values and the instructions of a program.

use std::collections::HashMap;
use std::sync::Arc;

use arenite_runtime::format::Allocation;
use arenite_runtime::{Operator, ParamType, Parameter, Role};

use crate::Notes;
use crate::error::{Result, invalid};
use crate::graph::{Arg, Constant, Origin, Output, TensorType, ValueId, Values, WindowRead};
use crate::image::{self, Instruction, Program, Value};
use crate::lower::{Lowered, Step, StepKind, with_outputs};
use crate::place::{Placement, check_size};
use crate::verify::bands::{self, Meant};
use crate::verify::witness::{self, Emitted};

/// Named data, by its keys.
type Witnesses = Vec<(String, Vec<u8>)>;

/// Writes one method, with the PyTorch names and the witnesses that go with it.
pub(crate) fn emit(
    name: &str,
    method: &Lowered,
    placement: &Placement,
) -> Result<(image::Method, Notes, Witnesses)> {
    let locate = |value| placement.allocation(value);
    let mut emitter = Emitter::new(name, &method.values, &locate);
    (emitter.method.arenas, emitter.notes.arenas) = placement.arenas.iter().cloned().unzip();
    emitter.method.trees.clone_from(&method.trees);
    emitter.notes.parameters.clone_from(&method.parameters);
    for state in &method.states {
        let tensor = emitter.tensor_mut(state.value)?;
        (tensor.data, tensor.name) = (Some(state.initial.clone()), Some(state.name.clone()));
    }
    emitter.method.inputs = emitter.ends(&method.inputs)?;
    // The caller sets an input, so even one that was fixed at export cannot serve as a literal.
    emitter.literals.clear();
    emitter.steps(&method.steps, placement)?;
    emitter.method.outputs = emitter.ends(&method.outputs)?;
    for output in method.outputs.iter().flat_map(|output| output.arg.values()) {
        if method.references.contains_key(&output) {
            emitter.look_planned(output)?;
        }
    }

    let emitted = Emitted {
        is_erased: &|step| placement.is_erased(step),
        index_of: &|arg| emitter.index_of(arg),
        value_count: emitter.method.values.len(),
    };
    let meant: Vec<_> = method.window_reads.iter().map(|read| emitter.meant(read)).collect();
    let witnesses =
        [witness::write(name, method, emitted)].into_iter().chain(bands::witness(name, &meant));

    let names = |ends: &[Output]| ends.iter().map(|end| end.name.clone()).collect();
    let notes =
        Notes { inputs: names(&method.inputs), outputs: names(&method.outputs), ..emitter.notes };
    Ok((emitter.method, notes, witnesses.collect()))
}

/// A program whose method `forward` makes one call on constants, and gives its results.
pub(crate) fn single_call(
    operator: &'static Operator,
    args: &[Arg],
    operands: &[(ValueId, Constant)],
    results: &[TensorType],
) -> Result<Program> {
    let (mut values, mut renamed) = (Values::default(), HashMap::new());
    let outputs: Vec<_> = results.iter().map(|ty| values.add(ty.clone(), "".into())).collect();
    for (old, constant) in operands {
        let new = values.add(constant.tensor_type(), "".into());
        values[new].constant = Some(constant.clone());
        renamed.insert(*old, new);
    }
    let mut args = args.to_vec();
    args.iter_mut()
        .for_each(|arg| arg.replace_values(&|value| renamed.get(&value).copied().into()));

    let arena_each = |value: ValueId| {
        (value.index() < outputs.len()).then_some(Allocation { arena: value.index(), offset: 0 })
    };
    let mut emitter = Emitter::new("forward", &values, &arena_each);
    emitter.method.arenas = results.iter().map(|ty| ty.bytes() as u64).collect();
    emitter.call(operator, &with_outputs(operator, args, &outputs))?;
    emitter.method.outputs =
        outputs.iter().map(|&output| emitter.slot(output)).collect::<Result<_>>()?;
    Ok(Program { methods: vec![emitter.method], named_data: Vec::new() })
}

struct Emitter<'m> {
    values: &'m Values,
    locate: &'m dyn Fn(ValueId) -> Option<Allocation>,
    method: image::Method,
    notes: Notes,
    slots: HashMap<ValueId, usize>,
    /// Literals and lists are never written, so equal ones share a value.
    literals: HashMap<(Arg, Option<ParamType>), usize>,
    origin: Arc<Origin>,
}

impl<'m> Emitter<'m> {
    fn new(
        name: &str,
        values: &'m Values,
        locate: &'m dyn Fn(ValueId) -> Option<Allocation>,
    ) -> Self {
        let method = image::Method { name: name.to_owned(), ..image::Method::default() };
        let (slots, literals) = (HashMap::new(), HashMap::new());
        Self {
            values,
            locate,
            method,
            notes: Notes::default(),
            slots,
            literals,
            origin: Arc::default(),
        }
    }

    fn steps(&mut self, steps: &[Step], placement: &Placement) -> Result<()> {
        for step in steps.iter().filter(|step| !placement.is_erased(step)) {
            self.origin = step.origin.clone();
            let inner = |this: &mut Self, steps| {
                this.steps(steps, placement).map(|()| this.origin = step.origin.clone())
            };
            match &step.kind {
                StepKind::Call { operator, args, .. } => self.call(operator, args)?,
                StepKind::Declare(_) => {}
                StepKind::Move { from, to } => {
                    let instruction =
                        Instruction::Move { from: self.arg(from, None)?, to: self.slot(*to)? };
                    self.push(instruction);
                }
                StepKind::Branch { predicate, arms: [if_true, if_false] } => {
                    let to_false_arm = self.jump_unless((*predicate).into(), None)?;
                    inner(self, if_true)?;
                    let to_end = self.jump_unless(false.into(), None)?;
                    self.land(to_false_arm);
                    inner(self, if_false)?;
                    self.land(to_end);
                }
                StepKind::When { predicate, body } => {
                    let to_end = self.jump_unless((*predicate).into(), None)?;
                    inner(self, body)?;
                    self.land(to_end);
                }
                StepKind::While { test, predicate, body } => {
                    let top = self.method.instructions.len();
                    inner(self, test)?;
                    let to_end = self.jump_unless((*predicate).into(), None)?;
                    inner(self, body)?;
                    self.jump_unless(false.into(), Some(top))?;
                    self.land(to_end);
                }
                StepKind::Until { body, done } => {
                    let top = self.method.instructions.len();
                    inner(self, body)?;
                    self.jump_unless((*done).into(), Some(top))?;
                }
            }
        }
        Ok(())
    }

    fn call(&mut self, operator: &'static Operator, args: &[Arg]) -> Result<()> {
        let mut indices = Vec::new();
        for (parameter, arg) in operator.parameters().zip(args) {
            indices.push(self.arg(arg, Some(parameter.kind))?);
        }
        // Stock's kernels also take a place for what they return, which its primitives do not.
        let is_result = |p: &Parameter| {
            matches!(p.role, Role::Out | Role::InOut) && p.kind != ParamType::Scalar
        };
        let results: Vec<_> = operator
            .parameters()
            .zip(args)
            .filter(|(p, _)| is_result(p))
            .map(|(_, arg)| arg)
            .collect();
        if !results.is_empty() && !operator.name().starts_with("executorch_prim::") {
            let returned = if let [one] = results[..] {
                one.clone()
            } else {
                Arg::List(results.into_iter().cloned().collect())
            };
            indices.push(self.arg(&returned, Some(ParamType::Tensors))?);
        }
        self.push(Instruction::Kernel { operator: operator.name().to_owned(), args: indices });
        Ok(())
    }

    /// Emits a jump, and gives its position for `land` if it goes forward.
    fn jump_unless(&mut self, condition: Arg, back_to: Option<usize>) -> Result<usize> {
        let condition = self.arg(&condition, None)?;
        self.push(Instruction::JumpFalse { condition, destination: back_to.unwrap_or_default() });
        Ok(self.method.instructions.len() - 1)
    }

    /// Makes an earlier jump go to the next instruction.
    fn land(&mut self, jump: usize) {
        let next = self.method.instructions.len();
        if let Instruction::JumpFalse { destination, .. } = &mut self.method.instructions[jump] {
            *destination = next;
        }
    }

    fn push(&mut self, instruction: Instruction) {
        self.method.instructions.push(instruction);
        self.method.sources.push(self.origin.source.clone());
        self.notes.instructions.push(self.origin.node.to_string());
    }

    fn ends(&mut self, ends: &[Output]) -> Result<Vec<usize>> {
        ends.iter().map(|end| self.arg(&end.arg, None)).collect()
    }

    /// Stock gives an unplanned output a buffer of its own, which would redirect the tensor that
    /// was last moved into it. So a moved output gets an address, though it never uses it.
    fn look_planned(&mut self, output: ValueId) -> Result<()> {
        let largest = (0..self.method.arenas.len()).max_by_key(|&arena| self.method.arenas[arena]);
        let arena = largest.unwrap_or_default();
        self.tensor_mut(output)?.allocation = Some(Allocation { arena, offset: 0 });
        Ok(())
    }

    fn arg(&mut self, arg: &Arg, kind: Option<ParamType>) -> Result<usize> {
        let key = match arg {
            Arg::Value(value) => return self.slot(*value),
            Arg::List(_) => (arg.clone(), kind),
            _ => (arg.clone(), None),
        };
        if let Some(&index) = self.literals.get(&key) {
            return Ok(index);
        }
        let value = match &key {
            (Arg::None, _) => Value::None,
            (Arg::Scalar(scalar), _) => Value::Scalar(*scalar),
            (Arg::Str(text), _) => Value::Str(text.clone()),
            (Arg::List(items), Some(kind)) => self.list(items, *kind)?,
            _ => return Err(invalid!("a program cannot hold the argument {arg:?}")),
        };
        let index = self.add(value, "");
        self.literals.insert(key, index);
        Ok(index)
    }

    /// The index of a value or a number that has been emitted.
    fn index_of(&self, arg: &Arg) -> Option<usize> {
        match arg {
            Arg::Value(value) => self.slots.get(value).copied(),
            _ => self.literals.get(&(arg.clone(), None)).copied(),
        }
    }

    fn meant(&self, read: &WindowRead) -> Meant {
        let index = |value| self.slots.get(&value).map_or(u32::MAX, |&index| index as u32);
        Meant {
            window: index(read.window),
            schedule: index(read.schedule),
            start: read.start as u32,
            rows: read.rows as u32,
            stride: read.stride as u32,
            padding: read.padding as i32,
            is_padded: read.beyond.is_some().into(),
            beyond: read.beyond.unwrap_or_default(),
        }
    }

    fn list(&mut self, items: &[Arg], kind: ParamType) -> Result<Value> {
        let scalars = items.iter().filter_map(Arg::scalar);
        let mut indices = || items.iter().map(|item| self.arg(item, None)).collect::<Result<_>>();
        Ok(match kind {
            ParamType::Floats => Value::Floats(scalars.map(|scalar| scalar.to_f64()).collect()),
            ParamType::Bools => Value::Bools(scalars.map(|scalar| scalar.to_bool()).collect()),
            ParamType::Ints => Value::Ints(indices()?),
            ParamType::OptionalTensors => Value::OptionalTensors(indices()?),
            _ => Value::Tensors(indices()?),
        })
    }

    fn slot(&mut self, id: ValueId) -> Result<usize> {
        if let Some(&index) = self.slots.get(&id) {
            return Ok(index);
        }
        let value = &self.values[id];
        check_size(value)?;
        let entry = match value.ty.tensor() {
            None => value.ty.zero().map_or(Value::None, Value::Scalar),
            Some(ty) => Value::Tensor(image::Tensor {
                hides_data: false,
                dtype: ty.dtype,
                sizes: ty.bounds(),
                dynamic: !ty.is_static(),
                allocation: (self.locate)(id),
                data: value.constant.clone(),
                name: None,
            }),
        };
        let index = self.add(entry, &value.name);
        self.slots.insert(id, index);
        Ok(index)
    }

    fn tensor_mut(&mut self, id: ValueId) -> Result<&mut image::Tensor> {
        let index = self.slot(id)?;
        match &mut self.method.values[index] {
            Value::Tensor(tensor) => Ok(tensor),
            _ => Err(invalid!("{:?} is not a tensor", self.values[id].name)),
        }
    }

    fn add(&mut self, value: Value, name: &str) -> usize {
        self.method.values.push(value);
        self.notes.values.push(name.to_owned());
        self.method.values.len() - 1
    }
}
