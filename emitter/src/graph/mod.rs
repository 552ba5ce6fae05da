//! The tensor graph: values that never change, made by nodes in nested blocks.

#[macro_use]
mod arg;

mod build;
mod check;
mod constant;
mod dim;
pub(crate) mod layer;
mod print;
mod types;

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use arenite_runtime::Operator;
pub use arg::Arg;
pub use build::Builder;
pub(crate) use build::{End, MAX_NESTING};
pub use constant::Constant;
pub(crate) use constant::{ConstantKey, Storage};
pub use dim::Dim;
pub use types::TensorType;
pub(crate) use types::{
    Quantized, TOO_MANY_DIMENSIONS, Type, broadcast, check_rank, integers_of, wrap_axis,
};

/// A tensor or a number in a [`Graph`]. It means nothing in any other graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ValueId(u32);

impl ValueId {
    pub(crate) fn index(self) -> usize {
        self.0 as usize
    }
}

/// One method of a model, ready to [`compile`](crate::compile).
#[derive(Clone, Debug, Default)]
pub struct Graph {
    pub(crate) values: Values,
    pub(crate) inputs: Vec<Input>,
    pub(crate) weights: Vec<Weight>,
    pub(crate) nodes: Vec<Node>,
    pub(crate) outputs: Vec<Output>,
    /// How the inputs and the outputs nest in Python.
    pub(crate) trees: Option<(String, String)>,
    /// See [`Notes::parameters`](crate::Notes::parameters).
    pub(crate) parameters: Vec<String>,
    /// The inputs, outputs and state whose integers stand for other values.
    pub(crate) quantized: crate::QuantizedIo,
    /// Whether its importer has settled how each tensor is stored, so that no stage quantizes a
    /// layer or widens a weight.
    pub(crate) keeps_storage: bool,
    pub(crate) float_layers: Vec<crate::FloatLayer>,
    pub(crate) streaming: Option<crate::Streaming>,
}

impl Graph {
    /// How often each value is read.
    pub(crate) fn use_counts(&self) -> Vec<usize> {
        let mut counts = vec![0; self.values.len()];
        self.results().for_each(|value| counts[value.index()] += 1);
        self.nodes
            .iter()
            .for_each(|node| node.for_each_use(&mut |value| counts[value.index()] += 1));
        counts
    }

    /// Visits each node, and after it those inside it.
    pub(crate) fn for_each_node(&self, visit: &mut impl FnMut(&Node)) {
        fn walk(nodes: &[Node], visit: &mut impl FnMut(&Node)) {
            for node in nodes {
                visit(node);
                node.blocks().into_iter().for_each(|block| walk(&block.nodes, visit));
            }
        }
        walk(&self.nodes, visit);
    }

    /// What is still needed once the last node has run.
    pub(crate) fn results(&self) -> impl Iterator<Item = ValueId> {
        let inputs = self.inputs.iter().filter_map(|input| input.mutated);
        let states = self.weights.iter().filter_map(|weight| weight.next);
        inputs.chain(states).chain(self.outputs.iter().flat_map(|output| output.arg.values()))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub(crate) name: String,
    /// A tensor, or the literal that was fixed at export.
    pub(crate) arg: Arg,
    /// What the input holds after the call, if the model changes it.
    pub(crate) mutated: Option<ValueId>,
}

/// A parameter or a buffer of the module.
#[derive(Clone, Debug)]
pub(crate) struct Weight {
    pub(crate) name: String,
    pub(crate) value: ValueId,
    pub(crate) initial: Constant,
    /// What it holds in the next call. Having this makes it state, and its value no constant.
    pub(crate) next: Option<ValueId>,
}

#[derive(Clone, Debug)]
pub(crate) struct Output {
    pub(crate) name: String,
    pub(crate) arg: Arg,
}

#[derive(Clone, Debug)]
pub(crate) struct Value {
    pub(crate) ty: Type,
    /// PyTorch's name for it, or for the node that it is a part of.
    pub(crate) name: Arc<str>,
    pub(crate) constant: Option<Constant>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Values(Vec<Value>);

impl Values {
    pub(crate) fn add(&mut self, ty: impl Into<Type>, name: Arc<str>) -> ValueId {
        self.0.push(Value { ty: ty.into(), name, constant: None });
        ValueId(self.0.len() as u32 - 1)
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = ValueId> + use<> {
        (0..self.0.len() as u32).map(ValueId)
    }

    pub(crate) fn tensor(&self, value: ValueId) -> Option<&TensorType> {
        self[value].ty.tensor()
    }
}

impl Index<ValueId> for Values {
    type Output = Value;

    fn index(&self, value: ValueId) -> &Value {
        &self.0[value.index()]
    }
}

impl IndexMut<ValueId> for Values {
    fn index_mut(&mut self, value: ValueId) -> &mut Value {
        &mut self.0[value.index()]
    }
}

/// Where in the user's model something comes from.
#[derive(Debug, Default)]
pub(crate) struct Origin {
    pub(crate) node: Arc<str>,
    pub(crate) source: Option<crate::image::SourceLine>,
}

#[derive(Clone, Debug)]
pub(crate) struct Node {
    pub(crate) action: Action,
    pub(crate) outputs: Vec<ValueId>,
    pub(crate) origin: Arc<Origin>,
}

#[derive(Clone, Debug)]
pub(crate) enum Action {
    /// `args` has an entry for each parameter that is not an output. A call with no outputs is
    /// there to fail, and is never dead.
    Call {
        operator: &'static Operator,
        args: Vec<Arg>,
    },
    /// It has one output. Selecting kernels turns it into calls.
    Layer(Box<layer::Layer>),
    /// The outputs are the results of the first arm if the predicate holds, else of the second.
    Cond {
        predicate: ValueId,
        arms: [Block; 2],
    },
    /// While `test` gives true, `body` gives the next carries. The outputs are the last.
    While {
        carries: Vec<Feed>,
        test: Block,
        body: Block,
    },
    /// For each row, `body` gives the next carries and then a row of each stacked result. The
    /// outputs are the last carries and the stacks. A map is a scan with no carries.
    Scan {
        carries: Vec<Feed>,
        rows: Vec<Feed>,
        body: Block,
    },
    /// This and `When` are not functional, so only [bands](crate::bands) make them, after every stage.
    Repeat(Box<Bands>),
    When {
        predicate: ValueId,
        body: Block,
    },
}

/// Runs `body` for each `trip` of a range, and its calls update the `stores` in place.
#[derive(Clone, Debug)]
pub(crate) struct Bands {
    pub(crate) stores: Vec<ValueId>,
    pub(crate) trip: ValueId,
    pub(crate) trips: [Arg; 2],
    pub(crate) reads: Vec<WindowRead>,
    pub(crate) body: Block,
}

/// What a call in a loop of bands is meant to find in a window: see [`Meant`](crate::verify::bands::Meant).
#[derive(Clone, Copy, Debug)]
pub(crate) struct WindowRead {
    pub(crate) window: ValueId,
    pub(crate) schedule: ValueId,
    pub(crate) start: usize,
    pub(crate) rows: usize,
    pub(crate) stride: usize,
    pub(crate) padding: isize,
    pub(crate) beyond: Option<[u8; 4]>,
}

/// A loop's variable, and the outer value that it starts as or takes its rows from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Feed {
    pub(crate) inner: ValueId,
    pub(crate) outer: ValueId,
}

/// Nodes that see every value made before the node that holds them.
#[derive(Clone, Debug, Default)]
pub(crate) struct Block {
    pub(crate) nodes: Vec<Node>,
    pub(crate) results: Vec<Arg>,
}

impl Node {
    /// Its operator's name and its arguments, if it is a call.
    pub(crate) fn as_call(&self) -> Option<(&'static str, &[Arg])> {
        match &self.action {
            Action::Call { operator, args } => Some((operator.name(), args)),
            _ => None,
        }
    }

    pub(crate) fn blocks(&self) -> Vec<&Block> {
        match &self.action {
            Action::Call { .. } | Action::Layer(_) => vec![],
            Action::Cond { arms, .. } => arms.iter().collect(),
            Action::While { test, body, .. } => vec![test, body],
            Action::Scan { body, .. } | Action::When { body, .. } => vec![body],
            Action::Repeat(bands) => vec![&bands.body],
        }
    }

    pub(crate) fn blocks_mut(&mut self) -> Vec<&mut Block> {
        match &mut self.action {
            Action::Call { .. } | Action::Layer(_) => vec![],
            Action::Cond { arms, .. } => arms.iter_mut().collect(),
            Action::While { test, body, .. } => vec![test, body],
            Action::Scan { body, .. } | Action::When { body, .. } => vec![body],
            Action::Repeat(bands) => vec![&mut bands.body],
        }
    }

    /// The variables of its loop, if it is one.
    pub(crate) fn feeds(&self) -> impl Iterator<Item = &Feed> {
        let (carries, rows): (&[_], &[_]) = match &self.action {
            Action::While { carries, .. } => (carries, &[]),
            Action::Scan { carries, rows, .. } => (carries, rows),
            _ => (&[], &[]),
        };
        carries.iter().chain(rows)
    }

    /// The values that it reads itself, leaving aside its blocks.
    pub(crate) fn operands(&self) -> Vec<ValueId> {
        match &self.action {
            Action::Call { args, .. } => args.iter().flat_map(Arg::values).collect(),
            Action::Layer(layer) => layer.values().collect(),
            Action::Cond { predicate, .. } | Action::When { predicate, .. } => vec![*predicate],
            _ => self.feeds().map(|feed| feed.outer).collect(),
        }
    }

    /// Changes its [operands](Self::operands).
    pub(crate) fn replace_operands(&mut self, replace: impl Fn(ValueId) -> ValueId) {
        let change = |value: &mut ValueId| *value = replace(*value);
        match &mut self.action {
            Action::Call { args, .. } => {
                args.iter_mut().for_each(|arg| arg.replace_values(&|value| replace(value).into()));
            }
            Action::Layer(layer) => layer.values_mut().for_each(change),
            Action::Cond { predicate, .. } | Action::When { predicate, .. } => change(predicate),
            _ => self.feeds_mut().map(|feed| &mut feed.outer).for_each(change),
        }
    }

    pub(crate) fn feeds_mut(&mut self) -> impl Iterator<Item = &mut Feed> {
        let (carries, rows): (&mut [_], &mut [_]) = match &mut self.action {
            Action::While { carries, .. } => (carries, &mut []),
            Action::Scan { carries, rows, .. } => (carries, rows),
            _ => (&mut [], &mut []),
        };
        carries.iter_mut().chain(rows)
    }

    /// Visits each value that it or any node inside it reads, once for each read.
    pub(crate) fn for_each_use(&self, visit: &mut impl FnMut(ValueId)) {
        self.operands().into_iter().for_each(&mut *visit);
        for block in self.blocks() {
            block.nodes.iter().for_each(|node| node.for_each_use(visit));
            block.results.iter().flat_map(Arg::values).for_each(&mut *visit);
        }
    }
}
