//! The stages between importing and lowering. Each takes a graph and gives a cheaper one with the
//! same answers, and imports no other stage.

mod batch_norm;
mod channels;
mod dead;
mod fold;
mod fuse;
mod layers;
mod layout;
mod matching;
mod narrow;
mod pattern;
mod prune;
mod quantize;
mod recognize;
mod reorder;
mod select;
mod simplify;
mod spectra;
mod tied;
mod unroll;

use arenite_runtime::{OperatorSet, ops};
pub(crate) use fold::constant_value;
pub(crate) use matching::is_elementwise;
pub(crate) use quantize::{is_quantized, quantize_boundaries};
use select::Kernels;

use crate::error::{Result, invalid};
use crate::{FloatReason, Graph, Options, Target, decompose};

/// What a stage may know of the target.
struct Context<'o> {
    operators: OperatorSet<'o>,
    kernels: Kernels,
    is_portable: bool,
    /// Whether arenite's kernels for integers may be called.
    has_integers: bool,
    /// The same for floats.
    has_floats: bool,
}

type Stage = fn(Graph, &Context<'_>) -> Result<Graph>;

/// The stages in their order, by the names that `--print-after` takes.
const STAGES: &[(&str, Stage)] = &[
    ("import", |mut graph, _| {
        dead::remove_dead_code(&mut graph);
        Ok(graph)
    }),
    ("quantize", |mut graph, context| {
        if !quantize::is_quantized(&graph) {
            return Ok(graph);
        } else if graph.keeps_storage {
            graph.float_layers = quantize::list_floats(&graph, |_| FloatReason::FloatInput);
            return Ok(graph);
        } else if context.has_integers {
            return quantize::quantize(simplify::tidy_integers(graph, context.operators)?, context);
        }
        graph.float_layers = quantize::list_floats(&graph, |_| FloatReason::Target);
        Ok(graph)
    }),
    ("narrow", |graph, context| {
        match context.has_floats && context.kernels.spend_memory_on_speed() {
            true => narrow::keep_narrow(graph, context),
            false => Ok(graph),
        }
    }),
    ("simplify", |graph, context| {
        let graph = if context.is_portable {
            decompose::for_stock(graph, context.operators)?
        } else {
            graph
        };
        let graph = batch_norm::fold_batch_norms(context.tidy(graph)?, context.operators)?;
        context.tidy(spectra::trim_front_end(graph, context)?)
    }),
    ("recognize", |graph, context| match context.has_floats {
        true => recognize::recognize(context.tidy(fuse::gather(graph, context)?)?, context),
        false => Ok(graph),
    }),
    ("layout", |graph, context| context.unless_portable(graph, layout::keep_channels_last)),
    ("fuse", |graph, context| context.unless_portable(graph, fuse::fuse)),
    ("prune", |graph, _| prune::prune(graph)),
    ("select", |graph, context| {
        let has_layers = graph.keeps_storage || context.has_floats || context.has_integers;
        let graph = if has_layers { context.tidy(select::select(graph, context)?)? } else { graph };
        tied::store_once(graph, context.operators)
    }),
];

pub(crate) fn stage_names() -> impl Iterator<Item = &'static str> + Clone {
    STAGES.iter().map(|(name, _)| *name)
}

impl<'o> Context<'o> {
    fn new(options: &'o Options) -> Self {
        let offers = |family| matching::offers(options.operators, family);
        let has_own = options.target == Target::Host
            || options.target == Target::Mcu && offers(ops::mcu::ALL);
        let has_floats = has_own && offers(ops::fused::ALL);
        Self {
            operators: options.operators,
            kernels: Kernels::of(options.target, options.operators),
            is_portable: options.target == Target::Portable,
            has_integers: has_floats && offers(ops::int8::ALL) && offers(ops::quantized::ALL),
            has_floats,
        }
    }

    fn tidy(&self, graph: Graph) -> Result<Graph> {
        simplify::tidy(graph, self.operators)
    }

    fn unless_portable(&self, graph: Graph, stage: Stage) -> Result<Graph> {
        if self.has_floats || self.has_integers {
            self.tidy(stage(graph, self)?)
        } else {
            Ok(graph)
        }
    }

    /// Also gives the graph as text after the stage that is named.
    fn run(&self, mut graph: Graph, print_after: Option<&str>) -> Result<(Graph, Option<String>)> {
        let mut printed = None;
        for &(name, stage) in STAGES {
            graph = stage(graph, self)?;
            graph
                .check()
                .map_err(|cause| invalid!("the stage {name} has a fault ({cause}); report it"))?;
            printed = printed.or((print_after == Some(name)).then(|| graph.to_string()));
        }
        Ok((graph, printed))
    }
}

/// A graph that is ready to lower.
#[derive(Clone)]
pub(crate) struct Optimized {
    pub(crate) graph: Graph,
    /// Graphs with the same answers that may need less memory. Only planning them can tell.
    pub(crate) others: Vec<Graph>,
    /// See [`Options::print_after`].
    pub(crate) printed: Option<String>,
}

pub(crate) fn optimize(graph: Graph, options: &Options) -> Result<Optimized> {
    let context = Context::new(options);
    // Layers want their channels last, and reordering an image of floats can cost more than they save.
    let plain = (options.planning.reuse && options.target == Target::Mcu).then(|| graph.clone());
    let (graph, printed) = context.run(graph, options.print_after.as_deref())?;
    let mut others = if options.planning.reuse { variants(&graph, options)? } else { Vec::new() };
    if let Some(Ok((plain, _))) =
        plain.map(|it| Context { has_floats: false, ..context }.run(it, None))
    {
        let variants = variants(&plain, options)?;
        others.extend([plain].into_iter().chain(variants));
    }
    Ok(Optimized { graph, others, printed })
}

/// Graphs with the same bits, but other orders of steps.
fn variants(graph: &Graph, options: &Options) -> Result<Vec<Graph>> {
    let unrolled = unroll::unroll(graph, options.operators)?;
    let unrolled = unrolled.map(|graph| reorder::reorder(&graph).unwrap_or(graph));
    Ok(reorder::reorder(graph).into_iter().chain(unrolled).collect())
}
