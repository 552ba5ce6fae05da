//! Expresses PyTorch's operators by the runtime's.
//!
//! An operator that the runtime has under the same name needs no entry here: its overload is found
//! from its arguments. Nor does an in-place form, which is imported as its functional twin.

mod arrangement;
mod attention;
mod call;
mod complex;
mod convolution;
mod counting;
mod creation;
mod detection;
mod einsum;
mod formula;
mod fourier;
mod indexing;
#[cfg(test)]
mod listing;
mod losses;
mod matmul;
mod normalization;
mod numbers;
mod padding;
mod pointwise;
mod pooling;
mod quantized;
mod random;
mod recurrent;
mod reductions;
mod stock;
mod views;
mod volumes;
mod windows;

use std::collections::HashMap;

use arenite_runtime::DType;

pub(crate) use call::{AtenCall, Layout};
pub(crate) use stock::for_stock;

use crate::error::{Result, UnsupportedNode};
use crate::graph::{Builder, ValueId};

/// Each with its heading in `docs/operators.md`.
const FAMILIES: &[(&str, &[Decomposition])] = &[
    ("Activations", pointwise::ACTIVATIONS),
    ("Elementwise", pointwise::ARITHMETIC),
    ("Reductions", reductions::ALL),
    ("Losses", losses::ALL),
    ("Matrix products", matmul::ALL),
    ("Contractions", einsum::ALL),
    ("Convolution", convolution::ALL),
    ("Pooling and resampling", pooling::ALL),
    ("Padding and patches", padding::ALL),
    ("Norms and softmax", normalization::ALL),
    ("Attention", attention::ALL),
    ("Recurrent layers", recurrent::ALL),
    ("Views", views::ALL),
    ("Arrangement", arrangement::ALL),
    ("Indexing", indexing::ALL),
    ("Counting", counting::ALL),
    ("Creation", creation::ALL),
    ("Random numbers", random::ALL),
    ("Fourier transforms", fourier::ALL),
    ("Windows", windows::ALL),
    ("Boxes and grids", detection::ALL),
    ("Quantization", quantized::ALL),
    ("Numbers and assertions", numbers::ALL),
];

/// One way to build some of PyTorch's operators.
struct Decomposition {
    /// Separated by spaces, ATen's unless they have a namespace. `max` stands for every overload
    /// that has no entry of its own, as `max.other` may.
    operators: &'static str,
    rule: Rule,
    aliasing: Aliasing,
}

type Build<T> = fn(&mut Builder, &AtenCall<'_>) -> Result<T>;

enum Rule {
    One(Build<ValueId>),
    Many(Build<Vec<ValueId>>),
    Formula(&'static str),
    Renamed(&'static str),
}

/// When PyTorch's result shares the memory of the first argument, so that a write to either shows
/// in both.
#[derive(Clone, Copy)]
pub(crate) enum Aliasing {
    Never,
    Always,
    /// If the argument's strides allow the new shape.
    IfReshapable,
    /// If it has the argument's dtype and strides.
    IfUnchanged,
    /// If the argument is row-major, with no gaps.
    IfContiguous,
    /// Each result shares that of the same one of `tensors` instead, if it only rearranges it.
    OfEachTensor,
}

/// An entry for operators with one result.
const fn one(operators: &'static str, build: Build<ValueId>) -> Decomposition {
    Decomposition::new(operators, Rule::One(build))
}

/// An entry for operators with no result, or with several. It may leave out the last ones, if only
/// a backward pass reads them.
const fn many(operators: &'static str, build: Build<Vec<ValueId>>) -> Decomposition {
    Decomposition::new(operators, Rule::Many(build))
}

/// An entry for operators that a [formula](mod@formula) defines.
const fn formula(operators: &'static str, formula: &'static str) -> Decomposition {
    Decomposition::new(operators, Rule::Formula(formula))
}

/// An entry for other names of one of the runtime's operators.
const fn renamed(operators: &'static str, operator: &'static str) -> Decomposition {
    Decomposition::new(operators, Rule::Renamed(operator))
}

impl Decomposition {
    const fn new(operators: &'static str, rule: Rule) -> Self {
        Self { operators, rule, aliasing: Aliasing::Never }
    }

    /// Each result must then come from the first argument by a chain of rearrangements.
    const fn aliasing(self, aliasing: Aliasing) -> Self {
        Self { aliasing, ..self }
    }

    fn build(&self, b: &mut Builder, call: &AtenCall<'_>) -> Result<Vec<ValueId>> {
        match self.rule {
            Rule::One(build) => Ok(vec![build(b, call)?]),
            Rule::Many(build) => build(b, call),
            Rule::Formula(text) => Ok(vec![formula::build(b, call, text)?]),
            Rule::Renamed(operator) => call.forward_to(b, operator),
        }
    }
}

struct Table(HashMap<&'static str, &'static Decomposition>);

impl Table {
    fn new(families: &[&'static [Decomposition]]) -> Self {
        Self(families.iter().copied().flat_map(entries).collect())
    }

    fn find(&self, name: &str, overload: &str) -> Option<&'static Decomposition> {
        self.0.get(&*format!("{name}.{overload}")).or_else(|| self.0.get(name)).copied()
    }
}

/// The operators that autocast gives operands of their result's dtype, which they would not take
/// otherwise.
const AUTOCAST: &str = "linear matmul mm bmm mv addmm baddbmm addbmm einsum convolution conv1d \
    conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d prelu cdist grid_sampler \
    scaled_dot_product_attention pad avg_pool3d max_pool3d adaptive_avg_pool3d \
    adaptive_max_pool3d cross_entropy_loss trace tensordot inner rnn_tanh rnn_relu \
    rnn_tanh_cell rnn_relu_cell";

pub(crate) struct Decompositions {
    table: Table,
    complex: Table,
    /// Whether the calls come from a region in which the model turned autocast on.
    pub(crate) in_autocast: bool,
}

impl Decompositions {
    pub(crate) fn new() -> Self {
        let families: Vec<_> = FAMILIES.iter().map(|(_, family)| *family).collect();
        Self { table: Table::new(&families), complex: complex::table(), in_autocast: false }
    }

    /// Builds a call, and says how its results relate to its first argument.
    pub(crate) fn apply(
        &self,
        b: &mut Builder,
        call: &AtenCall<'_>,
    ) -> Result<(Vec<ValueId>, Aliasing)> {
        let is_autocast = AUTOCAST.split_whitespace().any(|name| name == call.name());
        // Attention alone takes an operand of 32 bits beside those of 16, and keeps its range.
        let narrows = |name: &str, dtype: DType| {
            dtype.is_float() && (self.in_autocast || name != "attn_mask")
        };
        let cast = is_autocast.then(|| call.converted(b, narrows)).transpose()?;
        let call = cast.as_ref().unwrap_or(call);
        // What has no elements takes no computing, which spares every rule its empty cases.
        let results = call.tensor_results();
        let is_empty =
            !results.is_empty() && results.iter().all(|ty| ty.is_static() && ty.numel().is(0));
        if is_empty && results.len() == call.results().len() && !call.name().contains("::") {
            let empties = results.into_iter().map(|ty| b.full(ty, 0));
            return Ok((empties.collect::<Result<_>>()?, Aliasing::Never));
        }
        if call.gives_complex() || !call.complex_arguments().is_empty() {
            return complex::apply(self, b, call);
        } else if let Some(entry) = self.table.find(call.name(), call.overload()) {
            return Ok((entry.build(b, call)?, entry.aliasing));
        }
        // `select_copy` and its kin are `select` and its kin, less the sharing.
        let view = call
            .name()
            .strip_suffix("_copy")
            .and_then(|name| self.table.find(name, call.overload()));
        let values = match view.filter(|entry| matches!(entry.aliasing, Aliasing::Always)) {
            Some(entry) => entry.build(b, call)?,
            None => call.forward_to(b, call.name())?,
        };
        Ok((values, Aliasing::Never))
    }
}

/// The operators that arenite lacks, and that PyTorch decomposes into some that it has. They are those that
/// `scripts/compare/sweep.py` finds.
const DECOMPOSABLE: &str = "_chunk_cat _unsafe_masked_index _unsafe_masked_index_put_accumulate gradient linalg_vander \
    nanquantile cross_entropy_loss multi_margin_loss multilabel_margin_loss";

/// What else to try about nodes that cannot be imported.
pub(crate) fn advice(nodes: &[UnsupportedNode]) -> &'static str {
    let helps = |node: &UnsupportedNode| {
        DECOMPOSABLE.split_whitespace().any(|name| node.operator.split('.').nth(1) == Some(name))
    };
    match nodes.iter().any(helps) {
        true => ", or call `run_decompositions()` on the export before saving it",
        false => "",
    }
}

fn entries(family: &[Decomposition]) -> impl Iterator<Item = (&'static str, &Decomposition)> {
    family
        .iter()
        .flat_map(|entry| entry.operators.split_whitespace().map(move |name| (name, entry)))
}
