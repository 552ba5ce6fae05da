//! Walks the nodes of one graph of an export, and keeps what each name stands for.

use std::collections::HashMap;
use std::mem;
use std::sync::Arc;

use arenite_runtime::limits::clipped;

use super::aliases::{AliasId, Aliases};
use super::checkpoint::Pickled;
use super::checkpoint::Stored;
use super::frames::users_frame;
use super::schema::names;
use super::schema::{self, Argument, NamedArgument};
use super::sympy::Sizes;
use crate::decompose::Decompositions;
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Arg, Builder, Dim, Origin, Type, ValueId};
use crate::{Error, UnsupportedNode};

/// The most kinds of unsupported node that are listed.
const MAX_UNSUPPORTED: usize = 200;
/// Why a value is [`Binding::Lost`], of which it is still known that it is not negative.
const OFFSET: &str = "an offset in PyTorch's memory that depends on data";

/// What all the graphs of one export share.
pub(super) struct Context {
    pub(super) sizes: Sizes,
    pub(super) decompositions: Decompositions,
    /// The counts of boxes that `nms` keeps.
    pub(super) kept_boxes: Vec<Dim>,
    /// Importing goes on past these, so that the user hears of them all at once.
    pub(super) unsupported: Vec<UnsupportedNode>,
}

/// The import of one graph.
pub(super) struct Importer<'a> {
    pub(super) context: &'a mut Context,
    pub(super) graph: &'a schema::Graph,
    pub(super) bindings: HashMap<&'a str, Binding>,
    pub(super) aliases: Aliases,
}

/// What a name in the export stands for.
#[derive(Clone)]
pub(super) enum Binding {
    Tensor(AliasId),
    Number(Arg),
    Subclass {
        class: String,
        attributes: Pickled,
    },
    /// A value that nothing may read, and why.
    Lost(&'static str),
}

/// A value that a node makes: its name, and the argument that tells its kind.
pub(super) type Output<'a> = (&'a str, &'a Argument);

impl<'a> Importer<'a> {
    pub(super) fn new(context: &'a mut Context, graph: &'a schema::Graph) -> Self {
        Self { context, graph, bindings: HashMap::new(), aliases: Aliases::default() }
    }

    /// Gives a placeholder of the graph its value.
    pub(super) fn bind(&mut self, b: &Builder, placeholder: &'a Argument, given: Arg) {
        for (name, _) in names(placeholder) {
            let binding = self.binding_to(b, given.clone());
            self.bindings.insert(name, binding);
        }
    }

    /// What a placeholder holds now, if the graph has written to it.
    pub(super) fn written(
        &mut self,
        b: &mut Builder,
        placeholder: &Argument,
    ) -> Result<Option<ValueId>> {
        let Some(alias) = self.alias(placeholder) else { return Ok(None) };
        let value = self.read(b, alias)?;
        Ok(self.aliases.is_written(alias).then_some(value))
    }

    pub(super) fn read(&mut self, b: &mut Builder, alias: AliasId) -> Result<ValueId> {
        self.aliases.read(b, alias)
    }

    /// Imports every node, and gives the graph's outputs.
    pub(super) fn run(&mut self, b: &mut Builder) -> Result<Vec<Arg>> {
        self.nodes(b)?;
        self.graph.outputs.iter().map(|output| self.arg(b, output)).collect()
    }

    fn nodes(&mut self, b: &mut Builder) -> Result<()> {
        for node in &self.graph.nodes {
            let outputs: Vec<_> = node.outputs.iter().flat_map(names).collect();
            let name =
                node.name.as_deref().or(outputs.first().map(|(name, _)| *name)).unwrap_or_default();
            let name = clipped(name);
            let source = node.metadata.stack_trace.as_deref().and_then(users_frame);
            b.set_origin(Arc::new(Origin { node: name.into(), source }));
            match self.node(b, node, &outputs) {
                Ok(()) => {}
                Err(Error::Unsupported(reason)) => {
                    let operator = node.target.trim_start_matches("torch.ops.").to_owned();
                    let known = &mut self.context.unsupported;
                    let is_same =
                        |it: &UnsupportedNode| it.operator == operator && it.reason == reason;
                    if known.len() < MAX_UNSUPPORTED && !known.iter().any(is_same) {
                        known.push(UnsupportedNode { node: name.to_owned(), operator, reason });
                    }
                    self.pretend(b, &outputs);
                }
                Err(cause) => {
                    return Err(Error::InNode { node: name.to_owned(), cause: Box::new(cause) });
                }
            }
        }
        Ok(())
    }

    fn node(
        &mut self,
        b: &mut Builder,
        node: &'a schema::Node,
        outputs: &[Output<'a>],
    ) -> Result<()> {
        match node.target.trim_start_matches("torch.ops.") {
            // Gradients mean nothing to inference, and the types show what autocast chose.
            "higher_order.wrap_with_set_grad_enabled" | "higher_order.invoke_subgraph" => {
                return self.inline(b, &node.inputs, outputs);
            }
            "higher_order.wrap_with_autocast" => {
                let enabled =
                    matches!(node.inputs.get(2).map(|it| &it.arg), Some(Argument::AsBool(true)));
                let outer = mem::replace(&mut self.context.decompositions.in_autocast, enabled);
                let outcome = self.inline(b, &node.inputs, outputs);
                self.context.decompositions.in_autocast = outer;
                return outcome;
            }
            // The export asserts this of each view whose start depends on data.
            "_operator.ge"
                if self.compares_offset_with_zero(node) || self.asks_for_two_boxes(b, node) =>
            {
                self.bindings
                    .extend(outputs.iter().map(|(name, _)| (*name, Binding::Number(true.into()))));
                return Ok(());
            }
            "export.access_subclass_inner_tensor.default" => {
                return self.inner_tensor(b, &node.inputs, outputs);
            }
            target => self.bound_selection(b, target, node, outputs)?,
        }
        let results = outputs.iter().map(|(name, kind)| self.type_of(name, kind));
        let results = results.collect::<Result<Vec<_>>>()?;
        match node.target.strip_prefix("torch.ops.higher_order.") {
            Some(operator) => {
                let values = self.higher_order(b, operator, &node.inputs, &results)?;
                self.define(b, outputs, results, values, None)
            }
            None => match self.call(b, node, outputs, results) {
                Err(Error::Unsupported(_))
                    if node.target.ends_with("aten.sym_storage_offset.default") =>
                {
                    self.bindings
                        .extend(outputs.iter().map(|(name, _)| (*name, Binding::Lost(OFFSET))));
                    Ok(())
                }
                outcome => outcome,
            },
        }
    }

    fn compares_offset_with_zero(&self, node: &schema::Node) -> bool {
        let [left, NamedArgument { arg: Argument::AsInt(0), .. }] = &node.inputs[..] else {
            return false;
        };
        names(&left.arg)
            .iter()
            .any(|(name, _)| matches!(self.bindings.get(name), Some(Binding::Lost(OFFSET))))
    }

    /// Imports the graph among these arguments as if it were written here, so that it may view and
    /// change its operands, which are the arguments after it.
    fn inline(
        &mut self,
        b: &mut Builder,
        inputs: &'a [NamedArgument],
        outputs: &[Output<'a>],
    ) -> Result<()> {
        let mut rest = inputs.iter().map(|input| &input.arg);
        let body = rest.find_map(Argument::graph).ok_or_else(|| invalid!("it has no graph"))?;
        let (mut inner, rest) =
            (HashMap::new(), rest.skip_while(|name| matches!(name, Argument::AsString(_))));
        for (placeholder, operand) in body.inputs.iter().zip(rest) {
            let binding = self.binding_of(b, operand)?;
            inner.extend(names(placeholder).into_iter().map(|(name, _)| (name, binding.clone())));
        }
        let outer = (mem::replace(&mut self.graph, body), mem::replace(&mut self.bindings, inner));
        let results = self.nodes(b).and_then(|()| {
            let given = body.outputs.iter().filter(|output| !matches!(output, Argument::AsNone(_)));
            given.map(|output| self.binding_of(b, output)).collect::<Result<Vec<_>>>()
        });
        (self.graph, self.bindings) = outer;
        self.bindings.extend(outputs.iter().map(|(name, _)| *name).zip(results?));
        Ok(())
    }

    fn inner_tensor(
        &mut self,
        b: &mut Builder,
        inputs: &[NamedArgument],
        outputs: &[Output<'a>],
    ) -> Result<()> {
        let ([subclass, NamedArgument { arg: Argument::AsString(key), .. }], &[(name, _)]) =
            (inputs, outputs)
        else {
            return Err(invalid!("it names no attribute"));
        };
        let Binding::Subclass { attributes, .. } = self.binding_of(b, &subclass.arg)? else {
            return Err(unsupported!("only a weight may be of a tensor subclass"));
        };
        let inner = attributes.entries().find(|(known, _)| known == key);
        let binding =
            match inner.ok_or_else(|| invalid!("its subclass has no {key:?}"))?.1.tensor(key)? {
                Stored::Tensor(constant) => {
                    Binding::Tensor(self.aliases.read_only(b.constant(constant)))
                }
                Stored::Subclass { class, attributes } => Binding::Subclass { class, attributes },
            };
        self.bindings.insert(name, binding);
        Ok(())
    }

    /// Names a node's values, and checks them against the types that PyTorch found.
    pub(super) fn define(
        &mut self,
        b: &mut Builder,
        outputs: &[Output<'a>],
        types: Vec<Type>,
        values: Vec<ValueId>,
        parent: Option<AliasId>,
    ) -> Result<()> {
        for &(name, _) in outputs.iter().skip(values.len()) {
            self.bindings.insert(name, Binding::Lost("a result that only training needs"));
        }
        for ((&(name, _), ty), value) in outputs.iter().zip(types).zip(values) {
            match (ty.tensor(), b.type_of(value).tensor()) {
                (Some(wanted), Some(made)) if wanted.is_compatible_with(made) => {}
                (None, None) => {}
                _ => {
                    let made = b.type_of(value);
                    return Err(unsupported!(
                        "PyTorch gives {ty:?} where arenite would give {made:?}"
                    ));
                }
            }
            b.refine(value, name, ty);
            let binding = match parent {
                Some(parent) => Binding::Tensor(self.aliases.view(b, parent, value)?),
                None => self.binding_to(b, value.into()),
            };
            self.bindings.insert(name, binding);
        }
        Ok(())
    }

    /// Stands in for the results of a node that could not be imported.
    fn pretend(&mut self, b: &mut Builder, outputs: &[Output<'a>]) {
        for &(name, kind) in outputs {
            let lost = Binding::Lost("whose dtype arenite lacks");
            let binding = self.type_of(name, kind).map_or(lost, |ty| {
                let value = b.fresh(ty.clone());
                b.refine(value, name, ty);
                self.binding_to(b, value.into())
            });
            self.bindings.insert(name, binding);
        }
    }

    /// A binding that shares its memory with nothing.
    fn binding_to(&mut self, b: &Builder, arg: Arg) -> Binding {
        match arg.value().filter(|&value| b.type_of(value).tensor().is_some()) {
            Some(tensor) => Binding::Tensor(self.aliases.root(tensor)),
            None => Binding::Number(arg),
        }
    }

    fn binding_of(&mut self, b: &mut Builder, argument: &Argument) -> Result<Binding> {
        match names(argument).first().and_then(|(name, _)| self.bindings.get(name)) {
            Some(binding) => Ok(binding.clone()),
            None => self.arg(b, argument).map(Binding::Number),
        }
    }

    pub(super) fn alias(&self, argument: &Argument) -> Option<AliasId> {
        let Argument::AsTensor(tensor) = argument else { return None };
        match self.bindings.get(tensor.name.as_str())? {
            Binding::Tensor(alias) => Some(*alias),
            _ => None,
        }
    }
}
