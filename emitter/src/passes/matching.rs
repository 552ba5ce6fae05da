//! Questions about how a value was made.

use arenite_runtime::{DType, Operator, OperatorSet, Scalar};

use crate::error::{Error, Result};
use crate::graph::layer::Layer;
use crate::graph::{Action, Arg, Builder, Constant, Node, ValueId};

/// Past this, a tensor and its scratch might not both fit a program.
pub(super) const MOST_BYTES: usize = 1 << 30;

/// Whether a program may call every operator of a family.
pub(super) fn offers(operators: OperatorSet<'_>, family: &[Operator]) -> bool {
    let mut names = family.iter().map(Operator::name_and_overload);
    names.all(|(name, overload)| Operator::find(operators, name, overload).is_some())
}

/// A call's name without its overload, such as `aten::add`, and its arguments.
pub(super) fn call(node: &Node) -> Option<(&'static str, &[Arg])> {
    let (name, args) = node.as_call()?;
    Some((name.split_once('.').map_or(name, |(name, _)| name), args))
}

/// The [`call`] that made a value.
pub(super) fn maker(b: &Builder, value: ValueId) -> Option<(&'static str, &[Arg])> {
    call(b.producer(value)?)
}

/// The layer that made a value.
pub(super) fn layer_of(b: &Builder, value: ValueId) -> Option<&Layer> {
    if let Action::Layer(layer) = &b.producer(value)?.action { Some(layer) } else { None }
}

/// Whether a call works element by element, broadcasting all its tensors.
pub(crate) fn is_elementwise(name: &str) -> bool {
    const ATEN: &str = "abs acos acosh add asin asinh atan atan2 atanh ceil clamp copysign cos cosh div \
        elu eq erf erfc erfinv exp expm1 floor fmod ge gelu gt hardtanh isinf isnan le leaky_relu log \
        log10 log1p log2 logical_and logical_not logical_or logical_xor logit lt maximum minimum mul ne \
        neg pow reciprocal relu remainder round rsqrt rsub sigmoid sign sin sinh sqrt sub tan tanh \
        trunc where _to_copy";
    let is_listed = |name| ATEN.split_whitespace().any(|known| known == name);
    name == "arenite::activation" || name.strip_prefix("aten::").is_some_and(is_listed)
}

pub(super) fn is_f32(b: &Builder, value: ValueId) -> bool {
    b.type_of(value).tensor().is_some_and(|ty| ty.dtype == DType::F32)
}

/// A literal, or a constant with no dimensions.
pub(super) fn number(b: &Builder, arg: &Arg) -> Option<f64> {
    let constant = || b.constant_of(arg.value()?).filter(|constant| constant.shape().is_empty());
    arg.scalar().map(Scalar::to_f64).or_else(|| constant()?.to_vec().ok()?.pop())
}

pub(super) fn is_one(b: &Builder, arg: &Arg) -> bool {
    number(b, arg) == Some(1.0)
}

/// The input, the matrix and the bias of `mm`, or of an `addmm` that scales nothing.
pub(super) fn product<'a>(b: &Builder, call: (&str, &'a [Arg])) -> Option<[&'a Arg; 3]> {
    match call {
        ("aten::mm", [x, matrix]) => Some([x, matrix, &Arg::None]),
        ("aten::addmm", [bias, x, matrix, beta, alpha]) if is_one(b, beta) && is_one(b, alpha) => {
            Some([x, matrix, bias])
        }
        _ => None,
    }
}

/// An `f32` constant that is not empty.
pub(super) fn weight(b: &Builder, arg: &Arg) -> Option<Constant> {
    let value = arg.value().filter(|&value| is_f32(b, value))?;
    b.constant_of(value).filter(|constant| constant.byte_len() > 0).cloned()
}

/// The two terms of a plain sum.
pub(super) fn terms<'a>(b: &Builder, call: (&str, &'a [Arg])) -> Option<[&'a Arg; 2]> {
    let ("aten::add", [left, right, alpha]) = call else { return None };
    is_one(b, alpha).then_some([left, right])
}

/// The `f32` tensor among two operands, and the other, if that is a number.
pub(super) fn with_number(b: &Builder, [left, right]: [&Arg; 2]) -> Option<(ValueId, f64)> {
    let pair = |x: &Arg, other| Some((x.value().filter(|&x| is_f32(b, x))?, number(b, other)?));
    pair(left, right).or_else(|| pair(right, left))
}

/// The tensor that a call multiplies by a number, and that number.
pub(super) fn scaled(b: &Builder, call: (&str, &[Arg])) -> Option<(ValueId, f64)> {
    match call {
        ("aten::mul", [left, right]) => with_number(b, [left, right]),
        ("aten::div", [Arg::Value(x), by]) if is_f32(b, *x) => Some((*x, number(b, by)?.recip())),
        _ => None,
    }
}

/// What a value is [`scaled`] from, or else itself and one.
pub(super) fn unscaled(b: &Builder, value: ValueId) -> (ValueId, f64) {
    maker(b, value).and_then(|call| scaled(b, call)).unwrap_or((value, 1.0))
}

/// The tensor that a call clamps between numbers, and those numbers.
pub(super) fn clamped(b: &Builder, call: (&str, &[Arg])) -> Option<(ValueId, [f64; 2])> {
    let bound = |arg: &Arg, open| if *arg == Arg::None { Some(open) } else { number(b, arg) };
    let (x, [min, max]) = match call {
        ("aten::relu", [x]) => (x, [0.0, f64::INFINITY]),
        ("aten::clamp" | "aten::hardtanh", [x, min, max]) => {
            (x, [bound(min, f64::NEG_INFINITY)?, bound(max, f64::INFINITY)?])
        }
        _ => return None,
    };
    (min <= max).then_some((x.value()?, [min, max]))
}

/// A convolution's list of strides or the like, for an input of this rank. A convolution in one
/// dimension has `unit` for its height.
pub(super) fn height_and_width(arg: &Arg, rank: usize, unit: i64) -> Option<[usize; 2]> {
    let [height, width] = match (&arg.ints()?[..], rank) {
        (&[width], 3) => [unit, width],
        (&[both], 4) => [both; 2],
        (&[height, width], 4) => [height, width],
        _ => return None,
    };
    Some([height.try_into().ok()?, width.try_into().ok()?])
}

/// The tensor that `x` is a view of, or else `x`.
pub(super) fn viewed(b: &Builder, x: ValueId) -> ValueId {
    match b.producer(x).and_then(Node::as_call) {
        Some(("aten::view_copy.out", [Arg::Value(base), _])) => *base,
        _ => x,
    }
}

/// The tensor that `x` is cast from, if that has one of these dtypes.
pub(super) fn cast_from(b: &Builder, x: ValueId, dtypes: &[DType]) -> Option<ValueId> {
    let ("aten::_to_copy", &[Arg::Value(source), ..]) = maker(b, x)? else { return None };
    dtypes.contains(&b.ty(source).ok()?.dtype).then_some(source)
}

/// The tensor that `x` is a permutation of, and its order.
pub(super) fn permuted(b: &Builder, x: ValueId) -> Option<(ValueId, Vec<usize>)> {
    let ("aten::permute_copy", [Arg::Value(base), order]) = maker(b, x)? else { return None };
    Some((*base, axes(b, *base, order)?))
}

/// The tensor and the order that give `x` permuted by `order`, looking through one permutation.
pub(super) fn unpermuted(b: &Builder, x: ValueId, order: &[usize]) -> (ValueId, Vec<usize>) {
    match permuted(b, x) {
        Some((base, first)) => (base, order.iter().map(|&axis| first[axis]).collect()),
        None => (x, order.to_vec()),
    }
}

/// The order that a permutation of `x` takes, if it is one.
pub(super) fn axes(b: &Builder, x: ValueId, order: &Arg) -> Option<Vec<usize>> {
    let ty = b.ty(x).ok()?;
    let order: Vec<_> =
        order.ints()?.into_iter().map(|dim| ty.axis(dim).ok()).collect::<Option<_>>()?;
    (order.len() == ty.rank() && (0..order.len()).all(|axis| order.contains(&axis)))
        .then_some(order)
}

/// Another spelling may need sizes that only the call's own result has, as in a lifted program.
pub(super) fn keep_call(error: Error) -> Result<Option<Vec<ValueId>>> {
    if matches!(error, Error::Unsupported(_)) { Ok(None) } else { Err(error) }
}
