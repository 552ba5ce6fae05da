//! Builds a graph, node by node.

mod assertions;
mod control;
mod overloads;
mod pointwise;
mod quantized;
mod random;
mod rewrite;
mod shaping;
mod sizes;

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arenite_runtime::{OperatorSet, ops};
pub(crate) use control::MAX_NESTING;
use overloads::Overloads;
pub(crate) use rewrite::End;
use sizes::SizeSource;

use super::{
    Arg, Constant, Dim, Graph, Input, Node, Origin, Output, TensorType, Type, Value, ValueId,
    Weight, check_rank,
};
use crate::error::{Error, Result, invalid};

/// A node of an export can turn into any number of values, as a write through many views does.
const MAX_VALUES: usize = 1 << 21;

/// Builds a [`Graph`].
///
/// It calls the runtime's operators, and decomposes nothing. They go by PyTorch's names and take
/// PyTorch's arguments, with defaults for those left off the end.
///
/// The compiler trusts every type that it is given. So a result's type must be the one that the
/// operator gives, and a dynamic input must have the sizes of its type: the program checks only
/// their upper bounds. Values of another builder are a programming error, and may panic.
pub struct Builder {
    graph: Graph,
    overloads: Overloads,
    /// The open blocks, outermost first.
    scopes: Vec<Scope>,
    scopes_opened: usize,
    /// By value, where it was made. Constants and inputs have no entry, and are seen everywhere.
    homes: HashMap<ValueId, Home>,
    origin: Arc<Origin>,
    generator: Option<random::Generator>,
}

#[derive(Default)]
struct Scope {
    serial: usize,
    is_loop: bool,
    nodes: Vec<Node>,
    sizes: HashMap<Dim, SizeSource>,
}

#[derive(Clone, Copy)]
struct Home {
    depth: usize,
    serial: usize,
    /// The position of its node in the block. A loop's variable has none.
    node: Option<usize>,
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder").field("values", &self.graph.values.len()).finish_non_exhaustive()
    }
}

impl Default for Builder {
    fn default() -> Self {
        Self::new()
    }
}

impl Builder {
    /// An empty graph that may use all of arenite's operators.
    pub fn new() -> Self {
        Self::with_operators(ops::ALL)
    }

    /// An empty graph that may use these operators.
    pub fn with_operators(operators: OperatorSet<'_>) -> Self {
        Self {
            graph: Graph::default(),
            overloads: Overloads::new(operators),
            scopes: vec![Scope::default()],
            scopes_opened: 0,
            homes: HashMap::new(),
            origin: Arc::default(),
            generator: None,
        }
    }

    /// Adds an input.
    pub fn input(&mut self, name: &str, ty: TensorType) -> ValueId {
        let value = self.graph.values.add(ty, name.into());
        self.learn_sizes(value);
        self.graph.inputs.push(Input { name: name.to_owned(), arg: value.into(), mutated: None });
        value
    }

    /// Adds a constant.
    pub fn constant(&mut self, constant: Constant) -> ValueId {
        let value = self.graph.values.add(constant.tensor_type(), self.origin.node.clone());
        self.graph.values[value].constant = Some(constant);
        value
    }

    /// Adds a parameter or a buffer. It is a constant unless [`assign`](Self::assign) makes it state,
    /// which goes by its name.
    pub fn weight(&mut self, name: &str, initial: Constant) -> ValueId {
        let value = self.constant(initial.clone());
        self.graph.values[value].name = name.into();
        self.graph.weights.push(Weight { name: name.to_owned(), value, initial, next: None });
        value
    }

    /// Says what a weight or an input holds once the call ends. Reads of `target` see the old value.
    pub fn assign(&mut self, target: ValueId, next: ValueId) -> Result<()> {
        let (have, got) = (self.ty(target)?, self.ty(next)?);
        if !have.is_compatible_with(&got) {
            return Err(invalid!("a tensor of type {have:?} cannot be assigned one of {got:?}"));
        }
        let Graph { inputs, weights, values, .. } = &mut self.graph;
        if let Ok(at) = weights.binary_search_by_key(&target, |weight| weight.value) {
            (weights[at].next, values[target].constant) = (Some(next), None);
        } else if let Some(input) = inputs.iter_mut().find(|it| it.arg.value() == Some(target)) {
            input.mutated = Some(next);
        } else {
            return Err(invalid!("only an input or a weight can be assigned to"));
        }
        Ok(())
    }

    /// Adds an output.
    pub fn output(&mut self, name: &str, value: ValueId) {
        self.output_arg(name, value.into());
    }

    /// The finished graph.
    pub fn finish(mut self) -> Result<Graph> {
        self.advance_generator()?;
        self.graph.results().try_for_each(|value| self.check_visible(value))?;
        self.graph
            .inputs
            .iter()
            .flat_map(|input| input.arg.values())
            .try_for_each(|input| self.check_sizes(input))?;
        self.graph.nodes = self.scopes.swap_remove(0).nodes;
        Ok(self.graph)
    }

    /// The type of a tensor.
    pub fn ty(&self, tensor: ValueId) -> Result<TensorType> {
        let value = &self.graph.values[tensor];
        value.ty.tensor().cloned().ok_or_else(|| invalid!("{:?} is not a tensor", value.name))
    }

    /// Calls an operator that has one result, of type `result`.
    ///
    /// A name without a namespace is ATen's. A name without an overload, such as `"add"`, takes
    /// the overload that fits the arguments.
    pub fn call(&mut self, operator: &str, args: Vec<Arg>, result: TensorType) -> Result<ValueId> {
        Ok(self.call_many(operator, args, vec![result])?[0])
    }

    /// Calls an operator that has several results.
    pub fn call_many(
        &mut self,
        operator: &str,
        args: Vec<Arg>,
        results: Vec<TensorType>,
    ) -> Result<Vec<ValueId>> {
        self.invoke(operator, args, Vec::new(), results.into_iter().map(Type::Tensor).collect())
    }

    /// Adds an input that was fixed at export.
    pub(crate) fn fixed_input(&mut self, name: &str, arg: Arg) {
        self.graph.inputs.push(Input { name: name.to_owned(), arg, mutated: None });
    }

    pub(crate) fn output_arg(&mut self, name: &str, arg: Arg) {
        self.graph.outputs.push(Output { name: name.to_owned(), arg });
    }

    /// Names the nodes that follow.
    pub(crate) fn set_origin(&mut self, origin: Arc<Origin>) {
        self.origin = origin;
    }

    pub(crate) fn type_of(&self, value: ValueId) -> &Type {
        &self.graph.values[value].ty
    }

    /// The content of a constant. While a graph is being built, a weight may yet become state.
    pub(crate) fn constant_of(&self, value: ValueId) -> Option<&Constant> {
        self.graph.values[value].constant.as_ref()
    }

    /// The node that made a value.
    pub(crate) fn producer(&self, value: ValueId) -> Option<&Node> {
        let home = self.homes.get(&value)?;
        self.open_scope(home)?.nodes.get(home.node?)
    }

    /// Whether a value was made in the innermost open block.
    pub(crate) fn is_local(&self, value: ValueId) -> bool {
        let innermost = self.scopes.last().map(|scope| scope.serial);
        self.homes.get(&value).is_some_and(|home| Some(home.serial) == innermost)
    }

    /// Gives a value that the current origin made the name and the type that its author knows.
    pub(crate) fn refine(&mut self, value: ValueId, name: &str, mut ty: Type) {
        if let (Type::Tensor(ty), Some(own)) = (&mut ty, self.type_of(value).tensor()) {
            ty.quantized = own.quantized;
        }
        if self.producer(value).is_some_and(|node| Arc::ptr_eq(&node.origin, &self.origin)) {
            let value = &mut self.graph.values[value];
            (value.name, value.ty) = (name.into(), ty);
        }
        self.learn_sizes(value);
    }

    /// Gives a value the name that listings and traces show.
    pub fn name(&mut self, value: ValueId, name: &str) {
        self.graph.values[value].name = name.into();
    }

    /// A value that nothing makes yet.
    pub(crate) fn fresh(&mut self, ty: impl Into<Type>) -> ValueId {
        self.graph.values.add(ty, self.origin.node.clone())
    }

    /// Appends a node whose outputs are fresh.
    pub(crate) fn push(&mut self, node: Node) -> Result<Vec<ValueId>> {
        node.operands().into_iter().try_for_each(|value| self.check_visible(value))?;
        if self.graph.values.len() > MAX_VALUES {
            let why = format!("it is past the limit of {MAX_VALUES} values; split it into methods");
            return Err(Error::PastLimit(why));
        }
        node.outputs.iter().try_for_each(|&output| self.check_sizes(output))?;
        let (outputs, position) = (node.outputs.clone(), self.scope().nodes.len());
        self.scope().nodes.push(node);
        outputs.iter().for_each(|&output| self.define(output, Some(position)));
        Ok(outputs)
    }

    fn define(&mut self, value: ValueId, node: Option<usize>) {
        let home = Home { depth: self.scopes.len() - 1, serial: self.scope().serial, node };
        self.homes.insert(value, home);
        self.learn_sizes(value);
    }

    fn scope(&mut self) -> &mut Scope {
        let innermost = self.scopes.len() - 1;
        &mut self.scopes[innermost]
    }

    fn open_scope(&self, home: &Home) -> Option<&Scope> {
        self.scopes.get(home.depth).filter(|scope| scope.serial == home.serial)
    }

    fn check_sizes(&self, value: ValueId) -> Result<()> {
        let Value { name, ty, .. } = &self.graph.values[value];
        let dims = ty.tensor().map_or(&[][..], TensorType::dims);
        check_rank(name, dims.len())?;
        match dims.iter().find(|dim| dim.fixed().is_some_and(i64::is_negative)) {
            Some(_) => Err(invalid!("{name:?} has a negative size in its shape {dims:?}")),
            None => Ok(()),
        }
    }

    fn check_visible(&self, value: ValueId) -> Result<()> {
        match self.homes.get(&value) {
            Some(home) if self.open_scope(home).is_none() => {
                let name = &self.graph.values[value].name;
                Err(invalid!("{name:?} is used outside the arm or the loop that makes it"))
            }
            _ => Ok(()),
        }
    }
}
