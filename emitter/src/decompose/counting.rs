//! Finds the distinct elements of a tensor, and counts them.

use arenite_runtime::DType;

use super::formula::evaluate;
use super::{AtenCall, Decomposition, many, one};
use crate::error::{Result, unsupported};
use crate::graph::{Builder, TensorType, Type, ValueId};

pub(super) const ALL: &[Decomposition] =
    &[many("unique_consecutive _unique _unique2 unique_dim", unique), one("bincount", bincount)];

/// The first element of each run, the run that each element is in, and the length of each run.
fn unique(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    if c.get("dim").is_some() && b.ty(c.input()?)?.rank() > 1 {
        return Err(unsupported!("it compares whole slices; arenite compares only elements"));
    }
    let (mut x, mut order) = (b.flatten(c.input()?)?, None);
    let (ty, results) = (b.ty(x)?, c.tensor_results());
    let integers = ty.with_dtype(DType::I64);
    if c.name() != "unique_consecutive" {
        let sorted = b.call_many("sort.values", args![x], vec![ty.clone(), integers.clone()])?;
        (x, order) = (sorted[0], Some(sorted[1]));
    }
    let args =
        args![x, b.call("roll", args![x, vec![1], vec![0]], ty.clone())?, b.arange(ty.numel())?];
    let starts = evaluate(b, "x, before, at: x != before or at == 0", args)?;
    let distinct = b.call("masked_select", args![x, starts], c.result()?)?;
    let begun = b.call("cumsum", args![starts, 0], integers.clone())?;
    let runs = b.sub(begun, 1)?;

    let mut values = vec![distinct];
    if let Some(shape) = results.get(1) {
        let unsorted = order
            .map_or(Ok(runs), |order| b.call("scatter", args![runs, 0, order, runs], integers))?;
        values.push(if shape.numel() == ty.numel() {
            b.view(unsorted, shape.dims.clone())?
        } else {
            b.full(shape.clone(), 0)?
        });
    }
    if let Some(counts) = results.get(2) {
        let is_asked = c.flag("return_counts", false) || counts.numel() == c.result()?.numel();
        values.push(if is_asked {
            tally(b, counts.clone(), runs, None)?
        } else {
            b.full(counts.clone(), 0)?
        });
    }
    Ok(values)
}

fn bincount(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (result, x) = (c.result()?, b.cast(c.input()?, DType::I64)?);
    let is_negative = evaluate(b, "x: any(x < 0)", args![x])?;
    b.fail_if(is_negative, "bincount takes no negative number")?;
    let least = c.size(b, "minlength").unwrap_or(0.into()) - 1;
    let both = [x, b.full(TensorType::new(DType::I64, [1]), least)?];
    let both = b.cat(&both, 0)?;
    let size = evaluate(b, "x: amax(x) + 1", args![both])?;
    b.item(size, Type::Int(Some(result.dim(0)?)))?;
    tally(b, result, x, c.optional_tensor("weights"))
}

/// How often each position is in `index`, or the sum of its weights.
fn tally(
    b: &mut Builder,
    ty: TensorType,
    index: ValueId,
    weights: Option<ValueId>,
) -> Result<ValueId> {
    let (zeros, each) =
        (b.full(ty.clone(), 0)?, b.tensor_of(weights.map_or(1.into(), Into::into), ty.dtype)?);
    b.call("index_put", args![zeros, vec![index], each, true], ty)
}
