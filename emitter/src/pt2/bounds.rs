//! The range of each dynamic size: what the export states, narrowed by what the user gives.

use std::collections::{BTreeMap, HashMap};
use std::ops::RangeInclusive;

use super::schema::names;
use super::schema::{Export, InputSpec, SymInt};
use super::sympy::Sizes;
use crate::error::{Result, invalid};
use crate::{Dim, Error};

/// One dimension of one input.
struct Axis<'a> {
    input: &'a str,
    axis: usize,
    size: &'a SymInt,
}

impl Axis<'_> {
    fn name(&self) -> String {
        format!("{}:{}", self.input, self.axis)
    }
}

pub(super) fn sizes(export: &Export, bounds: &BTreeMap<String, i64>) -> Result<Sizes> {
    let (mut ranges, axes) = (stated_ranges(export), input_axes(export));
    let mut stated = Sizes::new(ranges.clone());
    for (name, &bound) in bounds {
        let dim = match (axes.iter().find(|axis| axis.name() == *name), ranges.get(name)) {
            (Some(axis), _) => stated.dim(axis.size)?,
            (None, Some(range)) => Dim::dynamic(name, range.clone()),
            (None, None) => return Err(no_such_size(name, &axes)),
        };
        let least = *dim.range().start();
        if bound < least {
            return Err(invalid!("{name:?} is at least {least}, so {bound} cannot bound it"));
        } else if let Some((symbol, scale, shift)) = dim.linear()
            && let Some(range) = ranges.get_mut(&format!("{symbol:?}"))
        {
            *range =
                *range.start()..=bound.saturating_sub(shift).div_euclid(scale).min(*range.end());
        }
    }

    let mut sizes = Sizes::new(ranges);
    for axis in &axes {
        let dim = sizes.dim(axis.size)?;
        if dim.linear().is_some() && dim.open_symbol().is_some() {
            let (value, size) = (axis.input.to_owned(), format!("{dim:?}"));
            return Err(Error::Unbounded { value, axis: axis.axis, size, symbol: axis.name() });
        }
    }
    Ok(sizes)
}

fn stated_ranges(export: &Export) -> HashMap<String, RangeInclusive<i64>> {
    let ranges = export.range_constraints.iter().map(|(name, range)| {
        // PyTorch assumes a dynamic size is at least 2 while it traces, but accepts 0 and 1 too.
        let min = range.min_val.map_or(i64::MIN, |min| if min <= 2 { min.min(0) } else { min });
        // Older versions wrote the largest integer but one for no bound.
        let max = range.max_val.filter(|&max| max < i64::MAX - 1).unwrap_or(i64::MAX);
        (name.clone(), min..=max)
    });
    ranges.collect()
}

fn input_axes(export: &Export) -> Vec<Axis<'_>> {
    let (graph, specs) = (&export.graph_module.graph, &export.graph_module.signature.input_specs);
    let inputs =
        graph.inputs.iter().zip(specs).filter(|(_, spec)| matches!(spec, InputSpec::UserInput(_)));
    let axes = inputs.flat_map(|(input, _)| names(input)).flat_map(|(input, _)| {
        let sizes = graph.tensor_values.get(input).into_iter().flat_map(|meta| &meta.sizes);
        sizes.enumerate().map(move |(axis, size)| Axis { input, axis, size })
    });
    axes.collect()
}

fn no_such_size(name: &str, axes: &[Axis<'_>]) -> Error {
    let dynamic = axes.iter().filter(|axis| matches!(axis.size, SymInt::AsExpr { .. }));
    let known: Vec<_> = dynamic.map(Axis::name).collect();
    invalid!("the export has no dynamic size named {name:?} to bound; its inputs have {known:?}")
}
