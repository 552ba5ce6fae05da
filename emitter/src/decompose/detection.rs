//! torchvision's operators on boxes, and the grid of an affine map.

use arenite_runtime::DType;

use super::formula::evaluate;
use super::matmul::matmul;
use super::{AtenCall, Decomposition, one};
use crate::error::{Result, unsupported};
use crate::graph::{Builder, Dim, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    one("torchvision::nms", nms),
    one("torchvision::roi_align", |b, c| {
        let result = c.result()?;
        let single =
            c.with_input(single(b, c.input()?)?).with("rois", single(b, c.tensor("rois")?)?);
        let y = single.giving([result.with_dtype(DType::F32)]).forward_one_to(b, c.name())?;
        b.cast(y, result.dtype)
    }),
    one("affine_grid_generator", affine_grid),
];

fn single(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    match b.ty(x)?.dtype {
        DType::F64 => Err(unsupported!("its tensors are float64; convert them with `.float()`")),
        _ => b.cast(x, DType::F32),
    }
}

fn nms(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (boxes, scores) = (single(b, c.input()?)?, single(b, c.tensor("scores")?)?);
    // A NaN sorts first.
    let scores = evaluate(b, "x: where(isnan(x), inf, x)", args![scores])?;
    let scores = b.unsqueeze(scores, 0)?;
    // torchvision compares in doubles, which comes to the same with the float that is not above.
    let limit = c.float_or("iou_threshold", 0.0)?;
    let limit =
        if f64::from(limit as f32) > limit { (limit as f32).next_down() } else { limit as f32 };
    let ty = b.ty(scores)?;
    let picks = c.result()?.with_dims([*ty.numel().range().end()]);
    let args = args![scores, boxes, f64::NEG_INFINITY, f64::from(limit), i32::MAX];
    let picked = b.call_many("arenite::suppress", args, vec![ty, picks])?[1];
    let is_pick = evaluate(b, "picked: picked >= 0", args![picked])?;
    b.call("masked_select", args![picked, is_pick], c.result()?)
}

fn affine_grid(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let result = c.result()?;
    let sizes = result.dims.get(1..result.rank().saturating_sub(1)).unwrap_or_default();
    let formula = match c.flag("align_corners", false) {
        true => "at, size: (at * 2 + 1 - size) / clamp(size - 1, 1)",
        false => "at, size: (at * 2 + 1 - size) / size",
    };
    // The last dimension gives the first coordinate.
    let mut coordinates = Vec::new();
    for (axis, size) in sizes.iter().enumerate().rev() {
        let at = b.arange(size.clone())?;
        let args = args![at, b.tensor_of(size.clone().into(), result.dtype.promote(DType::F32))?];
        let line = evaluate(b, formula, args)?;
        let line = b.cast(line, result.dtype)?;
        let line = b.along(line, axis, sizes.len())?;
        coordinates.push(b.expand(line, sizes)?);
    }
    coordinates.push(b.full(result.with_dims(sizes.to_vec()), 1)?);
    let points = b.stack(&coordinates, -1)?;
    let points = b.view(points, [Dim::product(sizes), (coordinates.len() as i64).into()])?;
    let map = b.transpose(c.input()?, 1, 2)?;
    let grid = matmul(b, points, map)?;
    b.view(grid, result.dims)
}
