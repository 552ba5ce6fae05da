//! Drops calls that change nothing or repeat another, and gives each rearrangement one spelling:
//! a view, a slice, a select or a permutation, which lowering and the planner then know.

use std::collections::HashMap;

use arenite_runtime::{DType, OperatorSet};

use super::dead::remove_dead_code;
use super::fold;
use super::matching::{axes, call, is_elementwise, is_one, keep_call, maker, unpermuted, viewed};
use crate::error::Result;
use crate::graph::{Arg, Builder, Dim, Graph, Node, Type, ValueId};

/// Simplifies, and removes what is then dead.
pub(super) fn tidy(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    simplify(graph, operators, |_, _| true)
}

/// The same, but weights of 8 or 16 bits keep their width.
pub(super) fn tidy_integers(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    simplify(graph, operators, |b, node| match node.as_call() {
        Some((name, [Arg::Value(x), ..]))
            if name.starts_with("quantized_decomposed::dequantize") =>
        {
            b.ty(*x).is_ok_and(|ty| ty.integers().is_none())
        }
        _ => true,
    })
}

/// The same, but no matrix of under 32 bits takes part in any arithmetic or cast.
pub(super) fn tidy_without_widening(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    simplify(graph, operators, |b, node| {
        let is_narrow = |x| b.ty(x).is_ok_and(|ty| ty.rank() >= 2 && ty.dtype.size() < 4);
        !(call(node).is_some_and(|(name, _)| is_elementwise(name))
            && node.operands().into_iter().any(is_narrow))
    })
}

fn simplify(
    mut graph: Graph,
    operators: OperatorSet<'_>,
    may_fold: fn(&Builder, &Node) -> bool,
) -> Result<Graph> {
    remove_dead_code(&mut graph);
    let mut earlier = HashMap::<(&str, Vec<Arg>, Vec<Type>), Vec<ValueId>>::new();
    let mut budget = fold::Budget::for_graph(&graph);
    let mut graph = graph.rewrite(operators, |b, node| {
        let Some((name, args)) = node.as_call() else { return Ok(None) };
        if may_fold(b, node)
            && let Some(folded) = fold::fold(b, node, &mut budget)?
        {
            return Ok(Some(folded));
        } else if let Some(simpler) = respell(b, name, args, &node.outputs).or_else(keep_call)? {
            return Ok(Some(simpler));
        } else if !is_worth_sharing(b, node) {
            return Ok(None);
        }
        let types = node.outputs.iter().map(|&output| b.type_of(output).clone()).collect();
        let twins = earlier.entry((name, args.to_vec(), types)).or_default();
        // A twin that was made in a block which has since closed has no producer in sight.
        if twins.first().is_some_and(|&twin| b.producer(twin).is_some()) {
            return Ok(Some(twins.clone()));
        }
        twins.clone_from(&node.outputs);
        Ok(None)
    })?;
    remove_dead_code(&mut graph);
    Ok(graph)
}

/// Sharing a tensor keeps it alive for longer, and memory counts for more than a repeated call.
fn is_worth_sharing(b: &Builder, node: &Node) -> bool {
    node.outputs.iter().all(|&output| b.type_of(output).tensor().is_none())
}

fn respell(
    b: &mut Builder,
    name: &str,
    args: &[Arg],
    outputs: &[ValueId],
) -> Result<Option<Vec<ValueId>>> {
    let (Some(x), Some(&output)) =
        (args.first().and_then(|arg| arg.values().next()), outputs.first())
    else {
        return Ok(None);
    };
    let (Ok(from), Ok(to)) = (b.ty(x), b.ty(output)) else { return Ok(None) };
    let same_elements = from.dtype == to.dtype && from.numel() == to.numel();
    let simpler = match (name, args) {
        (
            "aten::clone.out"
            | "aten::alias_copy.out"
            | "aten::detach_copy.out"
            | "aten::_to_copy.out"
            | "aten::lift_fresh_copy.out"
            | "dim_order_ops::_clone_dim_order.out"
            | "dim_order_ops::_to_dim_order_copy.out",
            _,
        ) if from.dtype == to.dtype => x,
        ("aten::mul.Scalar_out" | "aten::div.Scalar_out", [_, by])
            if is_one(b, by) && from == to && to.dtype != DType::Bool =>
        {
            x
        }
        ("quantized_decomposed::quantize_per_tensor.out", [_, scale, zero_point, min, max, _]) => {
            let is_whole =
                to.integers().is_some_and(|all| all.map(Arg::from) == [min.clone(), max.clone()]);
            match maker(b, x) {
                Some((
                    "quantized_decomposed::dequantize_per_tensor",
                    [Arg::Value(levels), was, zero, ..],
                )) if is_whole
                    && (was, zero) == (scale, zero_point)
                    && from.dtype == DType::F32
                    && b.ty(*levels)?.dtype == to.dtype =>
                {
                    *levels
                }
                _ => return Ok(None),
            }
        }
        ("aten::cat.out", [parts, _]) if parts.items().len() == 1 && from == to => x,
        ("aten::view_copy.out", _) => match viewed(b, x) {
            base if base != x || from == to => b.view(base, to.dims)?,
            _ => return Ok(None),
        },
        (
            "aten::squeeze_copy.dim_out"
            | "aten::squeeze_copy.dims_out"
            | "aten::unsqueeze_copy.out",
            _,
        ) => b.view(viewed(b, x), to.dims)?,
        ("aten::expand_copy.out" | "aten::repeat.out", _) if same_elements => {
            b.view(viewed(b, x), to.dims)?
        }
        ("aten::slice_copy.Tensor_out", _) if from == to => x,
        ("aten::select_copy.int_out", [.., index])
            if same_elements && matches!(index.int(), Some(0 | -1)) =>
        {
            b.view(viewed(b, x), to.dims)?
        }
        ("aten::permute_copy.out", [_, order]) => {
            return Ok(permutation(b, x, order)?.map(|y| vec![y]));
        }
        ("aten::t_copy.out", _) => b.transpose(x, 0, -1)?,
        ("aten::transpose_copy.int_out", [_, first, second]) => match (first.int(), second.int()) {
            (Some(first), Some(second)) => b.transpose(x, first, second)?,
            _ => return Ok(None),
        },
        ("aten::split_with_sizes_copy.out" | "aten::split_copy.Tensor_out", [_, _, dim]) => {
            let Some(dim) = dim.int() else { return Ok(None) };
            let sizes =
                outputs.iter().map(|&piece| b.ty(piece)?.dim(dim)).collect::<Result<Vec<Dim>>>()?;
            return b.split(x, dim, &sizes).map(Some);
        }
        ("aten::unbind_copy.int_out", [_, dim]) => {
            let Some(dim) = dim.int() else { return Ok(None) };
            return (0..outputs.len())
                .map(|index| b.select(x, dim, index))
                .collect::<Result<_>>()
                .map(Some);
        }
        _ => return Ok(None),
    };
    Ok(Some(vec![simpler]))
}

/// Merges two permutations, and makes a view of one that moves only dimensions of size one.
fn permutation(b: &mut Builder, x: ValueId, order: &Arg) -> Result<Option<ValueId>> {
    let Some(order) = axes(b, x, order) else { return Ok(None) };
    let (base, order) = unpermuted(b, x, &order);
    let dims = b.ty(base)?.dims;
    if order.iter().filter(|&&axis| !dims[axis].is(1)).is_sorted() {
        return b.view(viewed(b, base), order.iter().map(|&axis| dims[axis].clone())).map(Some);
    }
    (base != x).then(|| b.permute(base, &order)).transpose()
}
