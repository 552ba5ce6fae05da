//! Losses, which a model that scores its input computes at inference too.

use arenite_runtime::DType;

use super::formula::{build, evaluate};
use super::{AtenCall, Decomposition, one};
use crate::error::{Result, unsupported};
use crate::graph::{Builder, TensorType, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    one("mse_loss", |b, c| elementwise(b, c, "pow(self - target, 2)")),
    one("l1_loss", |b, c| elementwise(b, c, "abs(self - target)")),
    one("nll_loss nll_loss2d nll_loss_nd", |b, c| negative_log_likelihood(b, c, c.input()?)),
    one("cross_entropy_loss", |b, c| {
        let (ty, target) = (b.ty(c.input()?)?, b.ty(c.tensor("target")?)?);
        if target.dtype.is_float() || c.float_or("label_smoothing", 0.0)? != 0.0 {
            return Err(unsupported!("its targets are probabilities, or are smoothed"));
        }
        let logs = b.call("_log_softmax", args![c.input()?, class_axis(&ty), false], ty)?;
        negative_log_likelihood(b, c, logs)
    }),
];

/// The function of a formula that does what the argument `reduction` asks.
fn reduction(c: &AtenCall<'_>) -> Result<&'static str> {
    Ok(match c.int_or("reduction", 1)? {
        0 => "",
        1 => "mean",
        _ => "sum",
    })
}

fn elementwise(b: &mut Builder, c: &AtenCall<'_>, each: &str) -> Result<ValueId> {
    build(b, c, &format!("self, target: {}({each})", reduction(c)?))
}

fn class_axis(ty: &TensorType) -> usize {
    usize::from(ty.rank() > 1)
}

fn negative_log_likelihood(b: &mut Builder, c: &AtenCall<'_>, logs: ValueId) -> Result<ValueId> {
    let (ty, target) = (b.ty(logs)?, b.cast(c.tensor("target")?, DType::I64)?);
    let target = b.unsqueeze(target, class_axis(&ty) as i64)?;
    let counts =
        evaluate(b, "i, ignored: i != ignored", args![target, c.arg_or("ignore_index", -100)])?;
    let class = b.choose(counts, target, 0)?;
    let each = b.ty(class)?.with_dtype(ty.dtype);
    let picked = b.call("gather", args![logs, class_axis(&ty), class], each.clone())?;
    let weight = match c.optional_tensor("weight") {
        Some(weights) => b.call("index", args![weights, vec![class]], each)?,
        None => b.tensor_of(1.into(), ty.dtype)?,
    };
    let total = match reduction(c)? {
        "mean" => "sum(losses) / sum(counts * weight)".to_owned(),
        other => format!("{other}(losses)"),
    };
    let formula = format!(
        "picked, weight, counts: losses = where(counts != 0, -picked * weight, 0); {total}"
    );
    build(b, &c.with("picked", picked).with("weight", weight).with("counts", counts), &formula)
}
