//! Bounds the sizes that depend on data, where PyTorch leaves them open but the operands tell.

use super::importer::{Importer, Output};
use super::schema::{self, Argument, NamedArgument};
use crate::error::Result;
use crate::graph::{Arg, Builder, Dim, TensorType, ValueId, broadcast};

/// None of these gives more than there are to select.
const SELECTIONS: &str = "masked_select nonzero nonzero_numpy argwhere where index unique_consecutive \
    _unique _unique2 unique_dim";

impl<'a> Importer<'a> {
    pub(super) fn bound_selection(
        &mut self,
        b: &mut Builder,
        target: &str,
        node: &'a schema::Node,
        outputs: &[Output<'a>],
    ) -> Result<()> {
        let operator = target.split('.').nth(1).unwrap_or_default();
        let is_known =
            SELECTIONS.split_whitespace().chain(["nms", "bincount"]).any(|name| name == operator);
        let Some(&(name, kind)) = outputs.first().filter(|_| is_known) else { return Ok(()) };
        let result = self.type_of(name, kind)?;
        let mut dims = result.tensor().into_iter().flat_map(TensorType::dims);
        if let Some(symbol) = dims.find_map(Dim::open_symbol) {
            let args = self.operands(b, node)?;
            let tensors = Vec::from_iter(args.iter().flat_map(|(_, arg)| arg.values()));
            let types = tensors.iter().map(|&x| b.ty(x)).collect::<Result<Vec<_>>>()?;
            let together =
                types.iter().try_fold(Vec::new(), |dims, ty| broadcast(&dims, ty.dims()));
            let counts =
                types.iter().map(TensorType::numel).chain(together.map(|dims| Dim::product(&dims)));
            let counts = counts.map(|count| *count.range().end());
            let most = match operator {
                "nms" => counts.min(),
                "bincount" => {
                    let asked = args
                        .iter()
                        .find(|(name, _)| *name == "minlength")
                        .and_then(|(_, arg)| arg.int());
                    tensors
                        .first()
                        .and_then(|&x| greatest(b, x))
                        .map(|top| top.saturating_add(1).max(asked.unwrap_or(0)))
                }
                _ => counts.max(),
            };
            if let Some(most) = most.filter(|&most| most < i64::MAX) {
                self.context.sizes.close(&symbol, most.max(1));
            }
        }
        if operator == "nms" {
            let kept = self.type_of(name, kind)?;
            self.context.kept_boxes.extend(kept.tensor().map(TensorType::numel));
        }
        Ok(())
    }

    /// torchvision traces `nms` as if it kept two boxes or more, and its export then asserts that. As for
    /// any other size, a minimum of two admits fewer.
    pub(super) fn asks_for_two_boxes(&mut self, b: &mut Builder, node: &schema::Node) -> bool {
        let [count, NamedArgument { arg: Argument::AsInt(2), .. }] = &node.inputs[..] else {
            return false;
        };
        let count = self.arg(b, &count.arg).ok().and_then(|count| b.size_of(&count));
        count.is_some_and(|count| self.context.kept_boxes.contains(&count))
    }
}

/// What no element of a tensor of integers is above, by how it was made.
fn greatest(b: &Builder, mut x: ValueId) -> Option<i64> {
    let size = |x: ValueId, dim: &Arg| {
        let ty = b.ty(x).ok()?;
        Some(*dim.int().map_or(Ok(ty.numel()), |dim| ty.dim(dim)).ok()?.range().end())
    };
    loop {
        let of_dtype = b.ty(x).ok()?.integers().map(|[_, top]| top.into());
        let Some((name, args)) = b.producer(x).and_then(|node| node.as_call()) else {
            return of_dtype;
        };
        let name = name.trim_start_matches("aten::").split('.').next()?;
        let is_indices = b.producer(x)?.outputs.get(1) == Some(&x);
        x = match (name, args) {
            ("argmax" | "argmin", [Arg::Value(x), dim, ..]) => return Some(size(*x, dim)? - 1),
            ("max" | "min", [Arg::Value(x), dim, ..]) | ("topk", [Arg::Value(x), _, dim, ..])
                if is_indices =>
            {
                return Some(size(*x, dim)? - 1);
            }
            ("bucketize", [_, Arg::Value(edges), ..]) => return size(*edges, &Arg::None),
            ("clamp", [_, _, top]) if top.scalar().is_some() => {
                return Some(top.scalar()?.to_i64());
            }
            ("remainder", [_, by]) if by.int() > Some(0) => return Some(by.int()? - 1),
            (
                "view_copy" | "slice_copy" | "select_copy" | "permute_copy" | "index"
                | "masked_select" | "_to_copy",
                [Arg::Value(x), ..],
            ) if of_dtype.is_none() => *x,
            _ => return of_dtype,
        };
    }
}
