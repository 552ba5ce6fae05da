//! The end of an SSD detector: from offsets and scores for each anchor to the best boxes.

use arenite_runtime::DType::{Bool, F32, I64};

use super::Build::Many;
use super::Entry;
use super::activations::dequantized;
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Builder, Constant, TensorType, ValueId};
use crate::tflite::op::Op;

pub(super) const ALL: &[Entry] = &[("TFLite_Detection_PostProcess", Many(detect))];

fn number(op: &Op<'_, '_>, name: &str) -> Result<f64> {
    op.custom(name)?.ok_or_else(|| invalid!("it lacks the option {name:?}"))
}

/// An input as floats, with a row for each anchor.
fn rows(op: &mut Op<'_, '_>, nth: usize) -> Result<ValueId> {
    let ((x, shape), anchors) = (op.sized(nth)?, op.exactly::<2>(2)?.1[0]);
    let x = dequantized(op, x, op.tensor(nth)?, 0)?;
    op.view(x, &[anchors, shape.last().copied().unwrap_or(1)])
}

/// The corners of each anchor's box. Anchors and offsets both have a center, and then a size.
fn boxes(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let scales = ["y_scale", "x_scale", "h_scale", "w_scale"]
        .iter()
        .map(|name| Ok(number(op, name)? as f32));
    let scales = Constant::new(&[4], &scales.collect::<Result<Vec<_>>>()?)?;
    let (offsets, anchors, b) = (rows(op, 0)?, rows(op, 2)?, &mut *op.b);
    let args = args![b.slice(offsets, 1, 0, 4)?, b.constant(scales)];
    let offsets = b.pointwise("div", args)?;
    let mut halves = |x| Ok::<_, crate::Error>([b.slice(x, 1, 0, 2)?, b.slice(x, 1, 2, 4)?]);
    let ([shift, growth], [center, size]) = (halves(offsets)?, halves(anchors)?);
    let center = b.mul(shift, size).and_then(|moved| b.add(moved, center))?;
    let half =
        b.unary("exp", growth).and_then(|it| b.mul(it, size)).and_then(|it| b.mul(it, 0.5))?;
    let corners = [b.sub(center, half)?, b.add(center, half)?];
    b.cat(&corners, 1)
}

/// The boxes, their classes, their scores and their number. Past that number, all are zeros.
fn detect(op: &mut Op<'_, '_>) -> Result<Vec<ValueId>> {
    let (most, classes) = (op.count("max_detections")?, op.count("num_classes")?);
    let is_by_class = op.custom("use_regular_nms")?.is_some_and(|it| it != 0.0);
    if op.count("max_classes_per_detection")? != 1 {
        return Err(unsupported!(
            "it gives several classes for a box; export it with max_classes_per_detection=1"
        ));
    }
    let most_of_a_class = if is_by_class {
        op.custom("detections_per_class")?.map_or(100, |it| it as i64)
    } else {
        most
    };
    let limits = [number(op, "nms_score_threshold")?, number(op, "nms_iou_threshold")?];
    let (boxes, scores, b) = (boxes(op)?, rows(op, 1)?, &mut *op.b);
    // Any class for the background comes first.
    let (scores, anchors) =
        (b.slice(scores, 1, -classes, i64::MAX)?, b.ty(scores)?.bounds()[0] as i64);
    let ranked = if is_by_class { scores } else { b.reduce("amax", scores, &[1])? };
    let (ranked, list) = (b.transpose(ranked, 0, 1)?, TensorType::new(I64, [most]));
    let args = args![ranked, boxes, limits[0], limits[1], most_of_a_class];
    let picked = b.call_many("arenite::suppress", args, vec![b.ty(ranked)?, list.clone()])?[1];

    let (is_found, picked) = (
        b.pointwise_to(Bool, "ge", args![picked, 0])?,
        b.pointwise("clamp.out", args![picked, 0])?,
    );
    let anchor = b.pointwise("remainder", args![picked, anchors])?;
    let own_scores = pick(b, scores, anchor)?;
    let class = match is_by_class {
        true => b.pointwise("div", args![picked, anchors, "floor"])?,
        false => b.call("argmax", args![own_scores, 1], list)?,
    };
    let class = b.unsqueeze(class, 1)?;
    let score = b.call("gather", args![own_scores, 1, class], TensorType::new(F32, [most, 1]))?;
    let (is_found, mut results) = (b.unsqueeze(is_found, 1)?, Vec::new());
    for (result, dims) in [
        (pick(b, boxes, anchor)?, &[1, most, 4][..]),
        (b.cast(class, F32)?, &[1, most]),
        (score, &[1, most]),
    ] {
        let result = b.choose(is_found, result, 0.0)?;
        results.push(b.view(result, dims.iter().copied())?);
    }
    let count = b.cast(is_found, F32).and_then(|ones| b.reduce("sum", ones, &[0]))?;
    results.push(b.flatten(count)?);
    Ok(results)
}

fn pick(b: &mut Builder, matrix: ValueId, rows: ValueId) -> Result<ValueId> {
    let ty = TensorType::new(F32, [b.ty(rows)?.numel(), b.ty(matrix)?.dim(1)?]);
    b.call("index_select", args![matrix, 0, rows], ty)
}
