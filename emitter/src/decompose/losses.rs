//! Losses, which a model that scores its input computes at inference too.

use arenite_runtime::DType;

use super::formula::{build, evaluate};
use super::{AtenCall, Decomposition, one};
use crate::error::{Result, unsupported};
use crate::graph::{Builder, TensorType, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    one("mse_loss", |b, c| elementwise(b, c, "pow(self - target, 2)")),
    one("l1_loss", |b, c| elementwise(b, c, "abs(self - target)")),
    one("huber_loss", |b, c| {
        let each = "where(abs(self - target) < delta, pow(self - target, 2) / 2, (abs(self - target) - delta / 2) * delta)";
        reduced(b, c, "self, target, delta=1", each)
    }),
    one("smooth_l1_loss", |b, c| {
        let each = "where(abs(self - target) < beta, pow(self - target, 2) / 2 / beta, abs(self - target) - beta / 2)";
        reduced(b, c, "self, target, beta=1", each)
    }),
    one("soft_margin_loss", |b, c| elementwise(b, c, "log1p(exp(-self * target))")),
    one("binary_cross_entropy", |b, c| {
        let each =
            "((target - 1) * clamp(log1p(-self), -100) - target * clamp(log(self), -100)) * weight";
        reduced(b, c, "self, target, weight=1", each)
    }),
    one("binary_cross_entropy_with_logits", |b, c| {
        let each = "((1 - target) * self + (target * (pos_weight - 1) + 1) * (log1p(exp(-abs(self))) - clamp(self, None, 0))) * weight";
        reduced(b, c, "self, target, weight=1, pos_weight=1", each)
    }),
    one("kl_div", |b, c| match c.flag("log_target", false) {
        true => elementwise(b, c, "exp(target) * (target - self)"),
        false => elementwise(b, c, "where(target == 0, 0, target * log(target)) - target * self"),
    }),
    one("margin_ranking_loss", |b, c| {
        reduced(
            b,
            c,
            "input1, input2, target, margin=0",
            "clamp((input2 - input1) * target + margin, 0)",
        )
    }),
    one("hinge_embedding_loss", |b, c| {
        let each = "where(target != 1, clamp(margin - self, 0), 0) + where(target != -1, self, 0)";
        reduced(b, c, "self, target, margin=1", each)
    }),
    one("poisson_nll_loss", |b, c| {
        let each = if c.flag("log_input", true) {
            "exp(input) - target * input"
        } else {
            "input - target * log(input + eps)"
        };
        let stirling =
            " + where(target > 1, target * log(target) - target + log(2 * pi * target) / 2, 0)";
        reduced(
            b,
            c,
            "input, target, eps",
            &[each, if c.flag("full", false) { stirling } else { "" }].concat(),
        )
    }),
    one("cosine_embedding_loss", |b, c| {
        let cosines = "input1, input2, dim=-1, tiny=1e-12: \
            sum(input1 * input2) / sqrt((sum(input1 * input1) + tiny) * (sum(input2 * input2) + tiny))";
        let cosines = evaluate(b, cosines, args![c.input()?, c.tensor("input2")?])?;
        let each =
            "where(target == 1, 1 - cosine, 0) + where(target == -1, clamp(cosine - margin, 0), 0)";
        let call = c.with("cosine", b.select(cosines, -1, 0)?);
        reduced(b, &call, "cosine, target, margin=0", each)
    }),
    one("triplet_margin_loss", |b, c| {
        let mut distance = |from, to| {
            let args = args![
                c.tensor(from)?,
                c.tensor(to)?,
                c.float_or("p", 2.0)?,
                c.float_or("eps", 1e-6)?
            ];
            let norms = evaluate(
                b,
                "x, y, p, eps, dim=-1: pow(sum(pow(abs(x - y + eps), p)), 1 / p)",
                args,
            )?;
            b.select(norms, -1, 0)
        };
        let call = c
            .with("near", distance("anchor", "positive")?)
            .with("far", distance("anchor", "negative")?);
        let call = call.with(
            "other",
            distance(if c.flag("swap", false) { "positive" } else { "anchor" }, "negative")?,
        );
        reduced(
            b,
            &call,
            "near, far, other, margin=1",
            "clamp(near - minimum(far, other) + margin, 0)",
        )
    }),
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
    reduced(b, c, "self, target", each)
}

fn reduced(b: &mut Builder, c: &AtenCall<'_>, parameters: &str, each: &str) -> Result<ValueId> {
    build(b, c, &format!("{parameters}: {}({each})", reduction(c)?))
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
