//! Elementwise operators that the runtime has no kernel for.

use arenite_runtime::DType;

use super::Aliasing::Always;
use super::formula::{build, evaluate, fit};
use super::{AtenCall, Decomposition, formula, many, one, renamed};
use crate::Error;
use crate::error::{Result, unsupported};
use crate::graph::{Builder, ValueId};

pub(super) const ACTIVATIONS: &[Decomposition] = &[
    one("dropout feature_dropout alpha_dropout feature_alpha_dropout", dropout).aliasing(Always),
    many("native_dropout", |b, c| {
        Ok(vec![dropout(b, c)?, b.full(c.result()?.with_dtype(DType::Bool), true)?])
    }),
    formula("silu", "self: self * sigmoid(self)"),
    one("relu6", |b, c| b.pointwise("hardtanh", args![c.input()?, 0, 6])),
    formula("hardsigmoid", "self: clamp(self + 3, 0, 6) / 6"),
    formula("hardswish", "self: self * clamp(self + 3, 0, 6) / 6"),
    formula("mish", "self: self * tanh(log1p(exp(self)))"),
    formula(
        "softplus",
        "self, beta=1, threshold=20: x = self * beta; \
         where(x > threshold, self, log1p(exp(x)) / beta)",
    ),
    formula("log_sigmoid", "self: clamp(self, None, 0) - log1p(exp(-abs(self)))"),
    formula("celu", "self, alpha=1: elu(self, alpha, 1, 1 / alpha)"),
    formula("selu", "self: elu(self, 1.6732632423543772, 1.0507009873554805)"),
    formula("hardshrink", "self, lambd=0.5: where(abs(self) <= lambd, 0, self)"),
    formula("softshrink", "self, lambd=0.5: self - clamp(self, -lambd, lambd)"),
    formula("threshold", "self, threshold, value: where(self <= threshold, value, self)"),
    one("rrelu rrelu_with_noise", |b, c| {
        inference_only(c.flag("training", false))?;
        let slope = (c.float_or("lower", 1.0 / 8.0)? + c.float_or("upper", 1.0 / 3.0)?) / 2.0;
        b.pointwise("leaky_relu", args![c.input()?, slope])
    }),
    one("prelu", |b, c| {
        let slope = b.along(c.tensor("weight")?, 1, c.result()?.rank())?;
        evaluate(b, "x, slope: where(x > 0, x, x * slope)", args![c.input()?, slope])
    }),
];

pub(super) const ARITHMETIC: &[Decomposition] = &[
    formula("square", "self: self * self"),
    one("rsub.Tensor", |b, c| promoted(b, c, "self, other, alpha=1: sub(other, self * alpha)")),
    one("addcmul", |b, c| {
        promoted(b, c, "self, tensor1, tensor2, value=1: self + value * tensor1 * tensor2")
    }),
    formula("addcdiv", "self, tensor1, tensor2, value=1: self + value * tensor1 / tensor2"),
    one("lerp", lerp),
    formula("exp2 special_exp2", "self: pow(2.0, self)"),
    formula("float_power", "self, exponent: pow(self, exponent)"),
    formula("frac", "self: self - trunc(self)"),
    formula("deg2rad", "self: self * (pi / 180)"),
    formula("rad2deg", "self: self * (180 / pi)"),
    formula("sinc special_sinc", "self: x = self * pi; where(self == 0, 1, sin(x) / x)"),
    formula(
        "xlogy special_xlogy",
        "self, other: where(self == 0 and not isnan(other), 0, self * log(other))",
    ),
    formula(
        "logaddexp",
        "self, other: gap = where(self == other, 0, abs(self - other)); \
         maximum(self, other) + log1p(exp(-gap))",
    ),
    formula(
        "logaddexp2",
        "self, other: gap = where(self == other, 0, abs(self - other)); \
         maximum(self, other) + log1p(pow(2.0, -gap)) * 1.4426950408889634",
    ),
    formula("ldexp", "self, other: self * pow(2.0, other)"),
    formula("special_entr", "self: where(self < 0, -inf, where(self == 0, 0, -self * log(self)))"),
    formula("special_ndtr", "self: erfc(self * -0.7071067811865476) / 2"),
    formula(
        "special_xlog1py",
        "self, other: where(self == 0 and not isnan(other), 0, self * log1p(other))",
    ),
    one("mvlgamma special_multigammaln", |b, c| {
        let order @ 1..=1024 = c.int("p")? else {
            return Err(unsupported!("its order must be from 1 to 1024"));
        };
        let terms = String::from_iter((0..order).map(|nth| format!(" + lgamma(self - {nth} / 2)")));
        build(b, c, &format!("self: {} * 0.2861824714623500{terms}", order * (order - 1)))
    }),
    one("isreal", |b, c| b.full(c.result()?, true)),
    formula("fmax", "self, other: where(self > other or isnan(other), self, other)"),
    formula("fmin", "self, other: where(self < other or isnan(other), self, other)"),
    formula("heaviside", "self, values: where(self == 0, values, self > 0)"),
    one("signbit", |b, c| match b.ty(c.input()?)?.dtype.is_float() {
        // Only this sees the sign of a NaN.
        true => {
            let one = b.tensor_of(1.into(), b.ty(c.input()?)?.dtype)?;
            evaluate(b, "one, x: copysign(one, x) < 0", args![one, c.input()?])
        }
        false => evaluate(b, "x: x < 0", args![c.input()?]),
    }),
    formula("isfinite", "self: not (isnan(self) or isinf(self))"),
    formula("isposinf", "self: isinf(self) and self > 0"),
    formula("isneginf", "self: isinf(self) and self < 0"),
    formula(
        "isclose",
        "self, other, rtol=1e-5, atol=1e-8, equal_nan=0: gap = abs(self * 1.0 - other * 1.0); \
         self == other or gap <= atol + abs(other * rtol) and not isinf(gap) and atol + rtol \
         or isnan(self) and isnan(other) and equal_nan",
    ),
    formula("angle", "self: where(isnan(self), self, where(self < 0, pi, self * 0 > 0))"),
    one("nan_to_num", nan_to_num),
    one("where", |b, c| {
        let y = b.choose(c.tensor("condition")?, c.arg("self")?, c.arg("other")?)?;
        fit(b, y, c)
    }),
    one("masked_fill", |b, c| {
        let value = match c.optional_tensor("value").filter(|&value| b.ty(value).is_ok()) {
            Some(value) => b.cast(value, c.result()?.dtype)?,
            None => b.full(c.result()?.with_dims([0; 0]), c.arg("value")?)?,
        };
        b.choose(c.tensor("mask")?, value, c.input()?)
    }),
    renamed("clamp_min clamp_max clip", "clamp"),
    renamed("max.other", "maximum"),
    renamed("min.other", "minimum"),
    renamed("__and__", "bitwise_and"),
    renamed("__or__", "bitwise_or"),
    renamed("__xor__", "bitwise_xor"),
    renamed("__lshift__", "bitwise_left_shift"),
    renamed("__rshift__", "bitwise_right_shift"),
    renamed("subtract", "sub"),
    renamed("multiply", "mul"),
    renamed("divide true_divide", "div"),
    renamed("negative", "neg"),
    renamed("absolute", "abs"),
    renamed("sgn", "sign"),
    renamed("fix", "trunc"),
    renamed("not_equal", "ne"),
    renamed("less", "lt"),
    renamed("less_equal", "le"),
    renamed("greater", "gt"),
    renamed("greater_equal", "ge"),
    renamed("arcsin", "asin"),
    renamed("arccos", "acos"),
    renamed("arctan", "atan"),
    renamed("arctan2", "atan2"),
    renamed("arcsinh", "asinh"),
    renamed("arccosh", "acosh"),
    renamed("arctanh", "atanh"),
    renamed("special_expit", "sigmoid"),
    renamed("special_logit", "logit"),
    renamed("special_erf", "erf"),
    renamed("special_erfc", "erfc"),
    renamed("special_erfinv", "erfinv"),
    renamed("special_expm1", "expm1"),
    renamed("special_log1p", "log1p"),
];

/// Refuses an operator that would act as it does in training.
pub(super) fn inference_only(training: bool) -> Result<()> {
    if training { Err(Error::TrainingMode) } else { Ok(()) }
}

fn dropout(_: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    inference_only(c.flag("train", true) && c.float_or("p", 0.5)? > 0.0)?;
    c.input()
}

/// Builds a formula whose steps would wrap in the dtype of a narrower integer operand.
fn promoted(b: &mut Builder, c: &AtenCall<'_>, formula: &str) -> Result<ValueId> {
    let is_whole = !c.result()?.dtype.is_float();
    let call = c.converted(b, |_, _| is_whole)?;
    build(b, &call, formula)
}

/// Counts from the nearer end, so that both ends are exact.
fn lerp(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let body = match c.arg("weight")?.scalar().map(|weight| weight.to_f64().abs() < 0.5) {
        Some(true) => "self + weight * (end - self)",
        Some(false) => "end + (weight - 1) * (end - self)",
        None => {
            "near = abs(weight) < 0.5; \
             where(near, self, end) + where(near, weight, weight - 1) * (end - self)"
        }
    };
    build(b, c, &format!("self, end, weight: {body}"))
}

fn nan_to_num(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let largest = match c.result()?.dtype {
        DType::F16 => half::f16::MAX.into(),
        DType::BF16 => half::bf16::MAX.into(),
        DType::F32 => f32::MAX.into(),
        DType::F64 => f64::MAX,
        _ => return c.input(),
    };
    let formula = format!(
        "self, nan=0.0, posinf={largest:e}, neginf=-{largest:e}: \
         where(isnan(self), nan, where(self == inf, posinf, where(self == -inf, neginf, self)))"
    );
    build(b, c, &formula)
}
