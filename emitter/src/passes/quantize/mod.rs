//! Keeps a quantized model in integers.
//!
//! PyTorch spells an integer layer as `quantize(layer(dequantize(x), ..))`. This stage goes through
//! the graph once, and applies two sets of rules.
//!
//! - Forward, in [`sources`]: a float tensor that is a function of one tensor of integers, element by
//!   element, is known as those integers and that function. Dequantizing starts one, and moving it or
//!   applying an elementwise call gives another.
//! - Backward, in [`levels`]: to quantize a known function is a table, to quantize a move is to move
//!   the quantized, and to quantize a layer on known functions is that layer on integers.
//!
//! The float calls stay until nothing reads them. Those that remain are [reported](report).

mod boundary;
mod conversions;
mod layers;
mod levels;
mod report;
mod rules;
mod sources;
#[cfg(test)]
mod tests;
mod weights;

use std::collections::HashMap;

pub(crate) use boundary::quantize_boundaries;
use levels::Basis;
pub(super) use report::list_floats;
use rules::{Conversion, Wanted};
use sources::Source;

use super::Context;
use super::dead::remove_dead_code;
use super::matching::keep_call;
use crate::FloatReason;
use crate::error::Result;
use crate::graph::{Builder, Graph, Node, ValueId};

pub(crate) use rules::is_quantized;

pub(super) fn quantize(graph: Graph, context: &Context<'_>) -> Result<Graph> {
    let (sources, known, reasons) = Default::default();
    let mut stage = Quantizer { context, uses: graph.use_counts(), sources, known, reasons };
    let mut graph =
        graph.rewrite(context.operators, |b, node| stage.replace(b, node).or_else(keep_call))?;
    remove_dead_code(&mut graph);
    graph.float_layers = list_floats(&graph, |node| stage.reason(&graph, node));
    Ok(graph)
}

struct Quantizer<'c> {
    context: &'c Context<'c>,
    uses: Vec<usize>,
    /// What is known of float tensors.
    sources: HashMap<ValueId, Source>,
    /// The integers that have been made for float tensors.
    known: HashMap<(ValueId, Wanted), (ValueId, Basis)>,
    /// For the results that are quantized, but had to be computed in floats.
    reasons: HashMap<ValueId, FloatReason>,
}

impl Quantizer<'_> {
    fn replace(&mut self, b: &mut Builder, node: &Node) -> Result<Option<Vec<ValueId>>> {
        let replacement = match Conversion::of(b, node) {
            Some(Conversion::Quantize(x, wanted)) => {
                let (levels, _) = self.levels(b, x, wanted.signed(), 0)?;
                Some(sources::convert(b, levels, wanted)?)
            }
            Some(Conversion::Dequantize(levels, said)) => {
                self.dequantized(b, node, levels, said)?
            }
            None => self.follow(b, node)?,
        };
        Ok(replacement.map(|value| vec![value]))
    }
}
