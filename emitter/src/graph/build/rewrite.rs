//! Rebuilds a graph, letting a rule replace nodes on the way.

use std::collections::HashMap;
use std::mem;

use arenite_runtime::OperatorSet;

use super::Builder;
use crate::Error;
use crate::error::{Result, invalid};
use crate::graph::{Arg, Block, Graph, Node, ValueId};

/// Something that a call gives, by its position among the weights or the outputs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum End {
    State(usize),
    Output(usize),
}

impl Graph {
    /// Shows `rule` each node in order, with earlier replacements made in its arguments and its
    /// blocks. The rule may build other nodes and give the values that replace the outputs.
    pub(crate) fn rewrite(
        self,
        operators: OperatorSet<'_>,
        rule: impl FnMut(&mut Builder, &Node) -> Result<Option<Vec<ValueId>>>,
    ) -> Result<Self> {
        self.rebuild(operators, |_| Ok(Vec::new()), rule)?.finish()
    }

    /// Builds nodes before and after all others. `first` gives values, each with what replaces it
    /// after them, and `last` gives what replaces each end.
    pub(crate) fn surround(
        self,
        operators: OperatorSet<'_>,
        first: impl FnOnce(&mut Builder) -> Result<Vec<(ValueId, ValueId)>>,
        last: impl Fn(&mut Builder, End, ValueId) -> Result<ValueId>,
    ) -> Result<Self> {
        let mut b = self.rebuild(operators, first, |_, _| Ok(None))?;
        for nth in 0..b.graph.weights.len() {
            let next = b.graph.weights[nth].next.map(|next| last(&mut b, End::State(nth), next));
            b.graph.weights[nth].next = next.transpose()?;
        }
        for nth in 0..b.graph.outputs.len() {
            if let Some(value) = b.graph.outputs[nth].arg.value() {
                b.graph.outputs[nth].arg = last(&mut b, End::Output(nth), value)?.into();
            }
        }
        b.finish()
    }

    fn rebuild(
        mut self,
        operators: OperatorSet<'_>,
        first: impl FnOnce(&mut Builder) -> Result<Vec<(ValueId, ValueId)>>,
        rule: impl FnMut(&mut Builder, &Node) -> Result<Option<Vec<ValueId>>>,
    ) -> Result<Builder> {
        let nodes = mem::take(&mut self.nodes);
        let inputs: Vec<_> = self.inputs.iter().filter_map(|input| input.arg.value()).collect();
        let mut b = Builder { graph: self, ..Builder::with_operators(operators) };
        inputs.into_iter().for_each(|input| b.learn_sizes(input));

        let mut rewriter = Rewriter { rule, replacements: first(&mut b)?.into_iter().collect() };
        rewriter.nodes(&mut b, nodes)?;
        let Graph { inputs, weights, outputs, .. } = &mut b.graph;
        let states = weights.iter_mut().map(|weight| &mut weight.next);
        for value in inputs.iter_mut().map(|input| &mut input.mutated).chain(states).flatten() {
            *value = rewriter.current(*value);
        }
        outputs.iter_mut().for_each(|output| rewriter.update(&mut output.arg));
        Ok(b)
    }
}

impl Builder {
    /// Adds a copy of a block's nodes, with other values for its variables, and gives its results.
    pub(crate) fn inline(
        &mut self,
        block: &Block,
        variables: impl IntoIterator<Item = (ValueId, ValueId)>,
    ) -> Result<Vec<Arg>> {
        let rule = |_: &mut Self, _: &Node| Ok(None);
        let mut rewriter = Rewriter { rule, replacements: variables.into_iter().collect() };
        let (Block { mut nodes, mut results }, origin) = (block.clone(), self.origin.clone());
        self.renew(&mut nodes, &mut rewriter.replacements);
        rewriter.nodes(self, nodes)?;
        results.iter_mut().for_each(|result| rewriter.update(result));
        self.origin = origin;
        Ok(results)
    }

    /// Replaces each value that the nodes make by a new one like it.
    fn renew(&mut self, nodes: &mut [Node], renewed: &mut HashMap<ValueId, ValueId>) {
        for node in nodes {
            let mut renew = |value: &mut ValueId| {
                let old = self.graph.values[*value].clone();
                let new = self.graph.values.add(old.ty, old.name);
                renewed.insert(mem::replace(value, new), new);
            };
            node.outputs.iter_mut().for_each(&mut renew);
            node.feeds_mut().for_each(|feed| renew(&mut feed.inner));
            node.blocks_mut().into_iter().for_each(|block| self.renew(&mut block.nodes, renewed));
        }
    }
}

struct Rewriter<Rule> {
    rule: Rule,
    replacements: HashMap<ValueId, ValueId>,
}

impl<Rule: FnMut(&mut Builder, &Node) -> Result<Option<Vec<ValueId>>>> Rewriter<Rule> {
    fn current(&self, value: ValueId) -> ValueId {
        self.replacements.get(&value).copied().unwrap_or(value)
    }

    fn update(&self, arg: &mut Arg) {
        arg.replace_values(&|value| self.current(value).into());
    }

    fn nodes(&mut self, b: &mut Builder, nodes: Vec<Node>) -> Result<()> {
        for mut node in nodes {
            b.set_origin(node.origin.clone());
            node.replace_operands(|value| self.current(value));
            let variables: Vec<_> = node.feeds().map(|feed| feed.inner).collect();
            for block in node.blocks_mut() {
                let (nodes, mut results) =
                    (mem::take(&mut block.nodes), mem::take(&mut block.results));
                *block = b.block(&variables, |b| {
                    self.nodes(b, nodes)?;
                    results.iter_mut().for_each(|result| self.update(result));
                    Ok(results)
                })?;
            }
            let in_node = |cause| Error::InNode {
                node: node.origin.node.to_string(),
                cause: Box::new(cause),
            };
            if !self.replace(b, &node).map_err(in_node)? {
                b.push(node)?;
            }
        }
        Ok(())
    }

    fn replace(&mut self, b: &mut Builder, node: &Node) -> Result<bool> {
        let Some(replacements) = (self.rule)(b, node)? else { return Ok(false) };
        for (&old, new) in node.outputs.iter().zip(replacements) {
            let was = b.graph.values[old].clone();
            if let Some(ty) = was.ty.tensor()
                && !ty.is_compatible_with(&b.ty(new)?)
            {
                return Err(invalid!("its arguments give {:?}, not {ty:?}", b.ty(new)?));
            }
            // A constant that was folded learns what it stands for.
            let new = match was.ty.tensor().and_then(|ty| ty.quantized) {
                Some(quantized) => b.reinterpret(new, Some(quantized))?,
                None => new,
            };
            b.refine(new, &was.name, was.ty);
            self.replacements.insert(old, new);
        }
        Ok(true)
    }
}
