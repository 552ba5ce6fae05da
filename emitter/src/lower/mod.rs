//! Turns a graph into steps on mutable slots: loops get counters and copies, conds get moves.
//!
//! There is no step that does nothing. A cat, a slice or a copy that placement could make needless
//! is a real call with a [`Wish`], and it is either erased by the planner or run.

mod control;
mod copies;
mod wishes;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arenite_runtime::{Operator, ParamType, Parameter, Role, ops};
pub(crate) use wishes::{Piece, Wish, lead};

use crate::Error;
use crate::error::{Result, invalid};
use crate::graph::{
    Action, Arg, Graph, Input, Node, Origin, Output, Type, ValueId, Values, Weight, WindowRead,
};

/// A method as steps, with no addresses yet.
pub(crate) struct Lowered {
    /// The graph's values, and the counters and spare copies that lowering has added.
    pub(crate) values: Values,
    /// The values with no bytes of their own, each with the tensors that it may stand for.
    pub(crate) references: HashMap<ValueId, Vec<ValueId>>,
    pub(crate) inputs: Vec<Output>,
    pub(crate) states: Vec<Weight>,
    pub(crate) steps: Vec<Step>,
    /// The mutated inputs, then the graph's outputs.
    pub(crate) outputs: Vec<Output>,
    pub(crate) trees: Option<(String, String)>,
    pub(crate) parameters: Vec<String>,
    pub(crate) window_reads: Vec<WindowRead>,
}

pub(crate) struct Step {
    /// Unique in the method.
    pub(crate) id: usize,
    pub(crate) kind: StepKind,
    pub(crate) origin: Arc<Origin>,
}

pub(crate) enum StepKind {
    /// `args` has an entry for every parameter, the outputs too.
    Call {
        operator: &'static Operator,
        args: Vec<Arg>,
        wish: Option<Wish>,
    },
    /// Starts the life of a tensor that a loop then fills. It takes no instruction.
    Declare(ValueId),
    Move {
        from: Arg,
        to: ValueId,
    },
    Branch {
        predicate: ValueId,
        arms: [Vec<Step>; 2],
    },
    /// A branch with one arm, and no results.
    When {
        predicate: ValueId,
        body: Vec<Step>,
    },
    /// Runs `test`, and then, while `predicate` holds, `body` and `test` again.
    While {
        test: Vec<Step>,
        predicate: ValueId,
        body: Vec<Step>,
    },
    /// Runs `body` at least once, and until `done` holds.
    Until {
        body: Vec<Step>,
        done: ValueId,
    },
}

pub(crate) fn lower(graph: Graph) -> Result<Lowered> {
    let Graph { values, inputs, weights, nodes, mut outputs, trees, parameters, .. } = graph;
    let mut lowering = Lowering {
        values,
        references: HashMap::new(),
        renamed: HashMap::new(),
        loop_variables: HashSet::new(),
        inputs: inputs.iter().filter_map(|input| input.arg.value()).collect(),
        steps: Vec::new(),
        steps_made: 0,
        window_reads: Vec::new(),
        origin: Arc::default(),
    };
    lowering.nodes(nodes)?;

    let states: Vec<_> = weights.into_iter().filter(|weight| weight.next.is_some()).collect();
    let mutated = inputs.iter().filter_map(|input| Some((input.arg.value()?, input.mutated?)));
    let write_backs =
        states.iter().filter_map(|state| Some((state.value, state.next?))).chain(mutated);
    lowering.write_back(write_backs.collect(), &mut outputs);

    let end = |input: &Input| Output { name: input.name.clone(), arg: input.arg.clone() };
    let outputs =
        inputs.iter().filter(|input| input.mutated.is_some()).map(end).chain(outputs).collect();
    let Lowering { values, references, steps, window_reads, .. } = lowering;
    Ok(Lowered {
        values,
        references,
        inputs: inputs.iter().map(end).collect(),
        states,
        steps,
        outputs,
        trees,
        parameters,
        window_reads,
    })
}

impl Lowered {
    /// Whether a value is a tensor that needs a place in an arena.
    pub(crate) fn needs_bytes(&self, value: ValueId) -> bool {
        needs_bytes(&self.values, &self.references, value)
    }

    /// The tensors in an arena that have one of these names, or that a value so named stands for.
    pub(crate) fn tensors_named(&self, names: &[String]) -> Vec<ValueId> {
        let mut found = Vec::new();
        let mut look_at = |value: ValueId| {
            if names.iter().any(|name| **name == *self.values[value].name) {
                found.extend(self.references.get(&value).map_or(&[value][..], Vec::as_slice));
            }
        };
        self.inputs.iter().flat_map(|input| input.arg.values()).for_each(&mut look_at);
        self.steps.iter().for_each(|step| step.for_each_value(&mut look_at));
        found.retain(|&value| self.needs_bytes(value));
        found
    }
}

impl Step {
    /// The step with this id, at any depth.
    pub(crate) fn find(steps: &[Self], id: usize) -> Option<&Self> {
        steps.iter().find_map(|step| match step.id == id {
            true => Some(step),
            false => step.blocks().into_iter().find_map(|block| Self::find(block, id)),
        })
    }

    /// Visits the operator and the arguments of each call, at any depth.
    pub(crate) fn for_each_call(steps: &[Self], visit: &mut impl FnMut(&Operator, &[Arg])) {
        for step in steps {
            if let StepKind::Call { operator, args, .. } = &step.kind {
                visit(operator, args);
            }
            step.blocks().into_iter().for_each(|block| Self::for_each_call(block, visit));
        }
    }

    fn blocks(&self) -> [&[Self]; 2] {
        match &self.kind {
            StepKind::Branch { arms: [first, second], .. }
            | StepKind::While { test: first, body: second, .. } => [first, second],
            StepKind::When { body, .. } | StepKind::Until { body, .. } => [body, &[]],
            StepKind::Call { .. } | StepKind::Declare(_) | StepKind::Move { .. } => [&[], &[]],
        }
    }

    /// Visits each value that the step, or any inside it, mentions.
    fn for_each_value(&self, visit: &mut impl FnMut(ValueId)) {
        match &self.kind {
            StepKind::Call { args, .. } => args.iter().flat_map(Arg::values).for_each(&mut *visit),
            StepKind::Move { from, to } => from.values().chain([*to]).for_each(&mut *visit),
            StepKind::Declare(value)
            | StepKind::Branch { predicate: value, .. }
            | StepKind::When { predicate: value, .. }
            | StepKind::While { predicate: value, .. }
            | StepKind::Until { done: value, .. } => visit(*value),
        }
        self.blocks().into_iter().flatten().for_each(|step| step.for_each_value(visit));
    }
}

fn needs_bytes(
    values: &Values,
    references: &HashMap<ValueId, Vec<ValueId>>,
    value: ValueId,
) -> bool {
    values.tensor(value).is_some()
        && values[value].constant.is_none()
        && !references.contains_key(&value)
}

struct Lowering {
    values: Values,
    references: HashMap<ValueId, Vec<ValueId>>,
    /// A loop's outputs are its carries under other names.
    renamed: HashMap<ValueId, ValueId>,
    /// The carries and the stacks, which are written more than once.
    loop_variables: HashSet<ValueId>,
    inputs: Vec<ValueId>,
    /// The block being lowered.
    steps: Vec<Step>,
    steps_made: usize,
    window_reads: Vec<WindowRead>,
    origin: Arc<Origin>,
}

impl Lowering {
    fn nodes(&mut self, nodes: Vec<Node>) -> Result<()> {
        for Node { action, outputs, origin } in nodes {
            self.origin = origin;
            match action {
                Action::Call { operator, args } => self.call_node(operator, args, &outputs)?,
                Action::Layer(layer) => return Err(invalid!("{} has no kernel", layer.kind)),
                Action::Cond { predicate, arms } => self.cond(predicate, arms, &outputs)?,
                Action::While { carries, test, body } => {
                    self.while_loop(&carries, test, body, &outputs)?
                }
                Action::Repeat(bands) => self.repeat(*bands)?,
                Action::When { predicate, body } => self.when(predicate, body)?,
                Action::Scan { carries, rows, body } => {
                    self.scan(&carries, &rows, body, &outputs)?
                }
            }
        }
        self.hoist_cuts();
        Ok(())
    }

    fn call_node(
        &mut self,
        operator: &'static Operator,
        inputs: Vec<Arg>,
        outputs: &[ValueId],
    ) -> Result<()> {
        if ops::nop::ALL.iter().any(|nop| nop.name() == operator.name()) {
            return Err(Error::Nop(operator.name()));
        }
        let args =
            with_outputs(operator, inputs.into_iter().map(|arg| self.slot_arg(arg)), outputs);
        // A view can be placed on its base only if both have fixed sizes and the base an address.
        if let ("aten::view_copy.out", [Arg::Value(base), _, Arg::Value(view)]) =
            (operator.name(), &args[..])
            && !(self.is_placeable(*base) && self.is_placeable(*view))
        {
            self.refer(*view, *base);
            self.call(&ops::control::VIEW, args);
            return Ok(());
        }
        let wish = self.wish(operator, &args);
        self.push(StepKind::Call { operator, args, wish });
        Ok(())
    }

    fn call(&mut self, operator: &'static Operator, args: Vec<Arg>) {
        self.push(StepKind::Call { operator, args, wish: None });
    }

    fn push(&mut self, kind: StepKind) {
        self.steps.push(Step { id: self.steps_made, kind, origin: self.origin.clone() });
        self.steps_made += 1;
    }

    /// The slot that holds a graph's value.
    fn slot(&self, value: ValueId) -> ValueId {
        self.renamed.get(&value).copied().unwrap_or(value)
    }

    fn slot_arg(&self, mut arg: Arg) -> Arg {
        arg.replace_values(&|value| self.slot(value).into());
        arg
    }

    fn fresh(&mut self, ty: impl Into<Type>) -> ValueId {
        self.values.add(ty, self.origin.node.clone())
    }

    /// Notes that `reference` may stand for `target`.
    fn refer(&mut self, reference: ValueId, target: ValueId) {
        let targets = self.targets(&target).to_vec();
        let known = self.references.entry(reference).or_default();
        known.extend(targets);
        known.sort_unstable();
        known.dedup();
    }

    /// The tensors whose bytes a read of `value` may read.
    fn targets<'a>(&'a self, value: &'a ValueId) -> &'a [ValueId] {
        self.references.get(value).map_or(std::slice::from_ref(value), Vec::as_slice)
    }

    fn needs_bytes(&self, value: ValueId) -> bool {
        needs_bytes(&self.values, &self.references, value)
    }

    /// Whether a tensor has an address and a size that are known before the call.
    fn is_placeable(&self, value: ValueId) -> bool {
        self.needs_bytes(value) && self.values.tensor(value).is_some_and(|ty| ty.is_static())
    }
}

/// An argument for every parameter: the inputs, with the outputs in their places.
pub(crate) fn with_outputs(
    operator: &Operator,
    inputs: impl IntoIterator<Item = Arg>,
    outputs: &[ValueId],
) -> Vec<Arg> {
    let (mut inputs, mut singles) = (inputs.into_iter(), outputs.iter().copied());
    let arg = |parameter: Parameter| match (parameter.role, parameter.kind) {
        (Role::Out, ParamType::Tensors) => outputs.into(),
        (Role::Out, _) => singles.next().into(),
        _ => inputs.next().into(),
    };
    operator.parameters().map(arg).collect()
}

/// One of arenite's own operators that lowering relies on.
pub(crate) fn builtin(name: &str, overload: &str) -> &'static Operator {
    Operator::find(ops::ALL, name, overload).expect("the runtime has the operators that loops need")
}
