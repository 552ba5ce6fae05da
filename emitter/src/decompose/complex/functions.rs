//! The operators on complex tensors that each need a rule of their own.

use arenite_runtime::DType;

use super::{joined, of_a_part, parts, sparing_the_parts};
use crate::decompose::Aliasing::{Always, IfUnchanged};
use crate::decompose::formula::evaluate;
use crate::decompose::{AtenCall, Decomposition, one};
use crate::error::{Result, invalid};
use crate::graph::{Arg, Builder, Constant, Node, ValueId};

/// In a formula, the first operand is `a + bi` and the second `c + di`.
pub(super) const ALL: &[Decomposition] = &[
    one("view_as_real view_as_complex", |_, c| c.input()).aliasing(Always),
    one("real", |b, c| b.select(c.input()?, -1, 0)).aliasing(Always),
    one("imag", |b, c| b.select(c.input()?, -1, 1)).aliasing(Always),
    one("_conj conj", |b, c| conjugate(b, c.input()?)).aliasing(Always),
    one("conj_physical _conj_physical", |b, c| conjugate(b, c.input()?)),
    one("t mT numpy_T", transposed).aliasing(Always),
    one("mH matrix_H adjoint", |b, c| transposed(b, c).and_then(|z| conjugate(b, z)))
        .aliasing(Always),
    one("unfold", |b, c| with_new_last_dimension(b, c, "unfold_copy")).aliasing(Always),
    one("diagonal", |b, c| {
        let named = c.with("dim1", c.arg_or("dim1", 0)).with("dim2", c.arg_or("dim2", 1));
        with_new_last_dimension(b, &named, "diagonal_copy")
    })
    .aliasing(Always),
    one("contiguous to type_as chalf", cast).aliasing(IfUnchanged),
    one("_to_copy", cast),
    one("ones ones_like new_ones", |b, c| {
        let parts = [b.full(of_a_part(c)?, 1)?, b.full(of_a_part(c)?, 0)?];
        joined(b, c, &parts[..=usize::from(c.gives_complex())])
    }),
    one("abs absolute", |b, c| magnitude(b, c.input()?)),
    one("angle", |b, c| formulas(b, c, "", &["atan2(b, a)"])),
    one("complex", |b, c| formulas(b, c, "", &["a", "c"])),
    one("polar", |b, c| formulas(b, c, "", &["a * cos(c)", "a * sin(c)"])),
    one("square", square),
    one("sgn", |b, c| {
        formulas(b, c, "r = hypot(a, b); r = where(r == 0, 1, r);", &["a / r", "b / r"])
    }),
    one("exp", |b, c| formulas(b, c, "", &["exp(a) * cos(b)", "exp(a) * sin(b)"])),
    one("log", |b, c| formulas(b, c, "", &["log(hypot(a, b))", "atan2(b, a)"])),
    one("sin", |b, c| formulas(b, c, "", &["sin(a) * cosh(b)", "cos(a) * sinh(b)"])),
    one("cos", |b, c| formulas(b, c, "", &["cos(a) * cosh(b)", "-sin(a) * sinh(b)"])),
    one("sqrt", |b, c| {
        let roots = "long = sqrt(hypot(a, b) / 2 + abs(a) / 2); short = where(long == 0, 0, abs(b) / long / 2);";
        formulas(
            b,
            c,
            roots,
            &["where(a < 0, short, long)", "copysign(where(a < 0, long, short), b)"],
        )
    }),
    one("pow", |b, c| match c.get("exponent").and_then(Arg::scalar).map(|it| it.to_f64()) {
        Some(2.0) => square(b, c),
        _ => {
            let polar = "r = hypot(a, b); t = atan2(b, a); size = pow(r, c) * exp(-d * t); \
                         turn = c * t + where(r == 0, 0, d * log(r));";
            formulas(b, c, polar, &["size * cos(turn)", "size * sin(turn)"])
        }
    }),
    // Dividing by the greater part first keeps the squares in range.
    one("reciprocal", |b, c| {
        let scaled = "s = maximum(abs(a), abs(b)); a = a / s; b = b / s; n = (a * a + b * b) * s;";
        formulas(b, c, scaled, &["a / n", "-b / n"])
    }),
    one("div divide true_divide", |b, c| match c.is_complex("other") {
        true => {
            let scaled =
                "s = maximum(abs(c), abs(d)); c = c / s; d = d / s; n = (c * c + d * d) * s;";
            formulas(b, c, scaled, &["(a * c + b * d) / n", "(b * c - a * d) / n"])
        }
        false => formulas(b, c, "", &["a / c", "b / c"]),
    }),
    one("isreal", |b, c| formulas(b, c, "", &["b == 0"])),
    one("eq", |b, c| formulas(b, c, "", &["a == c and b == d"])),
    one("ne", |b, c| formulas(b, c, "", &["a != c or b != d"])),
    one("isnan", |b, c| formulas(b, c, "", &["isnan(a) or isnan(b)"])),
    one("isinf", |b, c| formulas(b, c, "", &["isinf(a) or isinf(b)"])),
    one("isfinite", |b, c| formulas(b, c, "", &["not isnan(a * 0 + b * 0)"])),
];

fn with_new_last_dimension(b: &mut Builder, c: &AtenCall<'_>, view: &str) -> Result<ValueId> {
    let mut ty = c.result()?;
    let rank = ty.rank();
    ty.dims.swap(rank.checked_sub(2).ok_or_else(|| invalid!("it gives no dimension"))?, rank - 1);
    let viewed = sparing_the_parts(b, c)?.giving([ty]).forward_one_to(b, view)?;
    b.transpose(viewed, -2, -1)
}

fn transposed(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let rank = c.result()?.rank() - 1;
    let kept = if c.name() == "numpy_T" { 0 } else { rank.saturating_sub(2) };
    b.permute(c.input()?, &Vec::from_iter((0..kept).chain((kept..rank).rev()).chain([rank])))
}

/// Builds a formula for each part of the result. Each may use the names that `shared` defines.
fn formulas(b: &mut Builder, c: &AtenCall<'_>, shared: &str, each: &[&str]) -> Result<ValueId> {
    if c.get("rounding_mode").is_some() {
        return Err(invalid!("a complex quotient cannot be rounded"));
    }
    let operands =
        c.names().take(2).filter(|name| c.get(name).is_some()).map(|name| parts(b, c, name));
    let operands = operands.collect::<Result<Vec<_>>>()?.concat();
    let dtype = b.result_type(&operands).unwrap_or(DType::F32).promote(DType::F32);
    let args = operands.into_iter().map(|part| b.tensor_of(part, dtype).map(Arg::Value));
    let args = args.collect::<Result<Vec<_>>>()?;
    let part = |formula| evaluate(b, &format!("a, b, c=0, d=0: {shared} {formula}"), args.clone());
    let parts = each.iter().map(part).collect::<Result<Vec<_>>>()?;
    joined(b, c, &parts)
}

fn square(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    formulas(b, c, "", &["a * a - b * b", "a * b * 2"])
}

fn cast(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (x, dtype) = (c.input()?, c.result()?.dtype);
    match (c.is_complex("self"), c.gives_complex()) {
        (true, false) if dtype == DType::Bool => {
            let is_set = b.pointwise_to(dtype, "ne", args![x, 0])?;
            let any = b.reduce("any", is_set, &[c.result()?.rank()])?;
            b.select(any, -1, 0)
        }
        (true, false) => b.select(x, -1, 0).and_then(|real| b.cast(real, dtype)),
        (false, true) => b.cast(x, dtype).and_then(|real| from_real(b, real)),
        _ => b.cast(x, dtype),
    }
}

pub(in crate::decompose) fn from_real(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let column = b.unsqueeze(x, -1)?;
    b.pad(column, -1, [0.into(), 1.into()])
}

pub(in crate::decompose) fn multiply(b: &mut Builder, x: ValueId, y: ValueId) -> Result<ValueId> {
    let args =
        args![b.select(x, -1, 0)?, b.select(x, -1, 1)?, b.select(y, -1, 0)?, b.select(y, -1, 1)?];
    let real = evaluate(b, "a, b, c, d: a * c - b * d", args.clone())?;
    let imaginary = evaluate(b, "a, b, c, d: a * d + b * c", args)?;
    b.stack(&[real, imaginary], -1)
}

const SIGNS: [i8; 2] = [1, -1];

pub(in crate::decompose) fn conjugate(b: &mut Builder, z: ValueId) -> Result<ValueId> {
    let signs = b.constant(Constant::new(&[2], &SIGNS)?);
    let signs = b.cast(signs, b.ty(z)?.dtype)?;
    b.mul(z, signs)
}

/// Whether PyTorch has it as a view that is yet to be conjugated.
pub(super) fn is_conjugate(b: &Builder, mut z: ValueId) -> bool {
    let operands = |x| b.producer(x).and_then(Node::as_call);
    while let Some((name, [Arg::Value(base), rest @ ..])) = operands(z) {
        if let ("aten::mul.out", [Arg::Value(by)]) = (name, rest) {
            let uncast = operands(*by).and_then(|(_, args)| b.constant_of(args.first()?.value()?));
            return uncast.is_some_and(|signs| {
                signs.shape() == [2] && signs.to_vec().is_ok_and(|it: Vec<i8>| it == SIGNS)
            });
        } else if !name.contains("_copy.") || name.contains("_to_copy") {
            break;
        }
        z = *base;
    }
    false
}

pub(super) fn magnitude(b: &mut Builder, z: ValueId) -> Result<ValueId> {
    let mut ty = b.ty(z)?;
    let (wide, _) = (b.cast(z, ty.dtype.promote(DType::F32))?, ty.dims.pop());
    let y = b.call("arenite::magnitude", args![wide], ty.with_dtype(b.ty(wide)?.dtype))?;
    b.cast(y, ty.dtype)
}
