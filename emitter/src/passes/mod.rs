//! Passes that make a graph cheaper, and leave its answers as they were.

mod batch_norm;
mod channels;
mod dead;
mod fold;
mod fuse;
mod int8;
mod matching;
mod mcu;
mod reorder;
mod simplify;
mod tied;
mod unroll;

pub(crate) use int8::quantize_ends;

use crate::error::Result;
use crate::{Graph, Options, Target, decompose};

/// The optimized graph, and others that may need less memory. Only planning them can tell.
pub(crate) fn candidates(graph: Graph, options: &Options) -> Result<(Graph, Vec<Graph>)> {
    if !options.planning.reuse {
        return Ok((optimize(graph, options)?, Vec::new()));
    }
    // Fused operators want their channels last, and reordering an image can cost more than they save.
    let unfused = (options.target == Target::Mcu).then(|| graph.clone());
    let graph = optimize(graph, options)?;
    let mut others = variants(&graph, options)?;
    if let Some(unfused) =
        unfused.and_then(|graph| with_floats(graph, Target::Portable, options).ok())
    {
        let variants = variants(&unfused, options)?;
        others.extend([unfused].into_iter().chain(variants));
    }
    Ok((graph, others))
}

fn optimize(graph: Graph, options: &Options) -> Result<Graph> {
    with_floats(graph, options.target, options)
}

/// Optimizes a graph, and treats the calls on floats as for the target `floats`.
fn with_floats(mut graph: Graph, floats: Target, options: &Options) -> Result<Graph> {
    dead::remove_dead_code(&mut graph);
    if options.target != Target::Portable {
        // This comes before simplifying, which would dequantize the weights.
        graph = int8::use_integers(graph, options)?;
        dead::remove_dead_code(&mut graph);
    }
    if options.target == Target::Portable {
        graph = decompose::for_stock(graph, options.operators)?;
    }
    // The second round of simplifying sees through the views that the first has made.
    for pass in [simplify::simplify, batch_norm::fold_batch_norms, simplify::simplify] {
        graph = pass(graph, options.operators)?;
        dead::remove_dead_code(&mut graph);
    }
    if floats != Target::Portable {
        graph = fuse::fuse(graph, options)?;
    }
    if options.target == Target::Mcu {
        graph = mcu::shrink(graph, options.operators)?;
    }
    tied::store_once(graph, options.operators)
}

/// Graphs with the same bits, but other orders of steps.
fn variants(graph: &Graph, options: &Options) -> Result<Vec<Graph>> {
    let unrolled = unroll::unroll(graph, options.operators)?;
    let unrolled = unrolled.map(|graph| reorder::reorder(&graph).unwrap_or(graph));
    Ok(reorder::reorder(graph).into_iter().chain(unrolled).collect())
}
