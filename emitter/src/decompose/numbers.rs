//! Python's arithmetic on sizes, and the checks that an export makes on them.

use arenite_runtime::DType;

use super::{AtenCall, Decomposition, many, one};
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Arg, Builder, Type, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    one(
        "_operator::add _operator::sub _operator::mul _operator::truediv _operator::floordiv \
         _operator::mod _operator::neg _operator::eq _operator::lt _operator::le _operator::gt \
         _operator::ge torch::sym_max torch::sym_min torch::sym_not torch::sym_int \
         torch::sym_float torch::sym_ite",
        |b, c| b.primitive(function(c), c.positional(), result(c)?),
    ),
    // Stock ExecuTorch rounds only floats.
    one("math::trunc math::ceil builtins::round", |b, c| {
        let [x] = only(c)?;
        let float = b.primitive("sym_float", vec![x], Type::Float)?;
        b.primitive(function(c), args![float], result(c)?)
    }),
    one("math::floor", |b, c| {
        let float = b.primitive("sym_float", c.positional(), Type::Float)?;
        let negated = b.primitive("neg", args![float], Type::Float)?;
        let up = b.primitive("ceil", args![negated], Type::Int(None))?;
        b.primitive("neg", args![up], result(c)?)
    }),
    one(
        "math::sqrt math::log2 math::sin math::cos math::tan math::sinh math::cosh math::tanh \
         math::asin math::acos math::atan",
        |b, c| in_tensors(b, c, function(c)),
    ),
    one("_operator::ne", |b, c| {
        let equal = b.primitive("eq", c.positional(), Type::Bool)?;
        b.primitive("sym_not", args![equal], Type::Bool)
    }),
    one("_operator::and_", |b, c| logic(b, c, "bitwise_and", |[x, y]| args![x, y, false])),
    one("_operator::or_", |b, c| logic(b, c, "bitwise_or", |[x, y]| args![x, true, y])),
    one("_operator::xor", |b, c| in_tensors(b, c, "bitwise_xor")),
    one("_operator::pow", |b, c| in_tensors(b, c, "pow")),
    one("_operator::lshift", |b, c| in_tensors(b, c, "bitwise_left_shift")),
    one("_operator::rshift", |b, c| in_tensors(b, c, "bitwise_right_shift")),
    one("torch::_sym_sqrt", |b, c| in_tensors(b, c, "sqrt")),
    one("_operator::pos", |_, c| c.input()),
    one("sym_stride sym_storage_offset", |b, c| {
        let Type::Int(Some(size)) = result(c)? else { return Err(invalid!("it gives no size")) };
        b.primitive("add", args![size, 0], result(c)?)
    }),
    one("item", |b, c| c.forward_one_to(b, "_local_scalar_dense")),
    many("_assert_scalar _assert_async", |b, c| {
        let message = c.string("assert_msg").unwrap_or("a condition of the model does not hold");
        b.assert(&c.arg("self")?, message).map(|()| Vec::new())
    }),
    many("sym_constrain_range sym_constrain_range_for_size", constrain_range),
    // These state what the types already say.
    many("_assert_tensor_metadata promote_types result_type", |_, _| Ok(Vec::new())),
];

fn function<'c>(c: &'c AtenCall<'_>) -> &'c str {
    c.name().rsplit("::").next().unwrap_or_default()
}

fn result(c: &AtenCall<'_>) -> Result<Type> {
    c.results().first().cloned().ok_or_else(|| invalid!("it has no result"))
}

fn only(c: &AtenCall<'_>) -> Result<[Arg; 1]> {
    c.positional().try_into().map_err(|_| unsupported!("it rounds a size to decimal places"))
}

/// A choice if the operands are truths, and otherwise an operator on their bits.
fn logic(
    b: &mut Builder,
    c: &AtenCall<'_>,
    bitwise: &str,
    choice: fn([Arg; 2]) -> Vec<Arg>,
) -> Result<ValueId> {
    match (result(c)?, c.positional().try_into()) {
        (Type::Bool, Ok(operands)) => b.primitive("sym_ite", choice(operands), Type::Bool),
        _ => in_tensors(b, c, bitwise),
    }
}

/// Computes what ExecuTorch has no primitive for in tensors of one element.
fn in_tensors(b: &mut Builder, c: &AtenCall<'_>, operator: &str) -> Result<ValueId> {
    let ty = result(c)?;
    let dtype = if ty == Type::Float { DType::F64 } else { DType::I64 };
    let operands = c.positional().into_iter().map(|arg| b.tensor_of(arg, dtype).map(Arg::Value));
    let operands = operands.collect::<Result<_>>()?;
    let y = b.pointwise(operator, operands)?;
    b.item(y, ty)
}

fn constrain_range(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let least = c.name().ends_with("for_size").then_some(Arg::from(0));
    let limits =
        [(c.get("min").cloned().or(least), "ge", "least"), (c.get("max").cloned(), "le", "most")];
    for (limit, comparison, word) in limits {
        if let Some(limit) = limit.as_ref().and_then(Arg::int) {
            let holds = b.primitive(comparison, args![c.arg("size")?, limit], Type::Bool)?;
            b.assert(&holds.into(), &format!("a size must be at {word} {limit}"))?;
        }
    }
    Ok(Vec::new())
}
