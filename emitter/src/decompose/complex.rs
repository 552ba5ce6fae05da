//! Operators on complex tensors, which are held as floats with one more dimension, for their two parts.
//!
//! Most are built from the real operator of the same name, by one of three laws.

use arenite_runtime::DType;

use super::Aliasing::{Always, IfUnchanged, Never};
use super::formula::evaluate;
use super::{Aliasing, AtenCall, Decomposition, Decompositions, Table, entries, fourier, one};
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Arg, Builder, Constant, Node, TensorType, ValueId};

/// These move whole pairs, and so need only leave the last dimension alone.
const MOVEMENTS: &str = "alias detach lift_fresh positive resolve_neg clone view _unsafe_view view_as \
    unsqueeze unflatten squeeze reshape reshape_as flatten ravel expand expand_as broadcast_to permute \
    movedim moveaxis transpose swapdims swapaxes select slice narrow split split_with_sizes chunk \
    tensor_split unbind flip promote_types _assert_tensor_metadata sym_size";

/// These are linear in all of their [`OPERANDS`] together, and so work on each part alone.
const LINEAR: &str = "add sub rsub neg sum mean cumsum diff trace cat concat concatenate stack hstack vstack \
    where masked_fill masked_select index index_select gather take roll repeat tile repeat_interleave pad constant_pad_nd \
    reflection_pad1d reflection_pad2d replication_pad1d replication_pad2d tril triu diag diag_embed index_put \
    index_copy index_add scatter scatter_add slice_scatter select_scatter copy fill zero zeros zeros_like \
    new_zeros empty empty_like new_empty empty_strided empty_permuted full full_like new_full scalar_tensor \
    fft_fftshift fft_ifftshift";
const OPERANDS: &str =
    "self input other src source values value fill_value s tensors prepend append";

/// These are linear in each of two operands, and may add a third.
const BILINEAR: &str = "mul matmul mm bmm mv dot outer inner kron tensordot einsum linear addmm baddbmm \
    convolution conv1d conv2d conv3d conv_transpose1d conv_transpose2d";

/// In a formula, the first operand is `a + bi` and the second `c + di`.
const OTHERS: &[Decomposition] = &[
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

/// These see only magnitudes.
const NORMS: &str = "norm linalg_norm linalg_vector_norm frobenius_norm";

#[cfg(test)]
pub(super) fn operators() -> impl Iterator<Item = &'static str> {
    let lawful = [MOVEMENTS, LINEAR, BILINEAR, NORMS].into_iter().flat_map(str::split_whitespace);
    lawful.chain(entries(OTHERS).map(|(name, _)| name))
}

pub(super) fn table() -> Table {
    Table(entries(OTHERS).chain(entries(fourier::ALL)).collect())
}

pub(super) fn apply(
    real: &Decompositions,
    b: &mut Builder,
    c: &AtenCall<'_>,
) -> Result<(Vec<ValueId>, Aliasing)> {
    let is_among = |names: &str| names.split_whitespace().any(|name| name == c.name());
    let y = if is_among(MOVEMENTS) && c.overload() != "dtype" {
        return real.apply(b, &sparing_the_parts(b, c)?);
    } else if c.name() == "resolve_conj" {
        return Ok((vec![c.input()?], if is_conjugate(b, c.input()?) { Never } else { Always }));
    } else if is_among(LINEAR) {
        by_parts(real, b, c)?
    } else if is_among(BILINEAR) {
        by_products(real, b, c)?
    } else if is_among(NORMS) {
        let magnitudes = c.on_floats().with_input(magnitude(b, c.input()?)?);
        return real.apply(b, &magnitudes);
    } else {
        let entry = real.complex.find(c.name(), c.overload());
        let entry =
            entry.ok_or_else(|| unsupported!("arenite has no such operator on complex tensors"))?;
        return Ok((entry.build(b, c)?, entry.aliasing));
    };
    Ok((vec![y], Never))
}

/// The call on floats, with its dimensions counted from the front.
fn sparing_the_parts<'a>(b: &Builder, c: &AtenCall<'a>) -> Result<AtenCall<'a>> {
    let Ok(rank) = c.input().and_then(|z| b.ty(z)).map(|ty| ty.rank() as i64 - 1) else {
        return Ok(c.on_floats());
    };
    let from_front = |dim: &Arg| {
        dim.int().filter(|&dim| dim < 0).map_or(dim.clone(), |dim| (dim + rank).max(0).into())
    };
    let is_dims = |name: &&str| {
        name.starts_with("dim")
            || name.starts_with("axis")
            || ["source", "destination"].contains(name)
    };
    let mut call = c.on_floats();
    for name in c.names().filter(is_dims) {
        call = match c.arg_or(name, Arg::None) {
            // A tensor with no dimensions takes 0 for one.
            Arg::List(_) if rank == 0 && c.name() == "flip" => call.with(name, Vec::<Arg>::new()),
            Arg::List(dims) => {
                let parts = (c.name() == "permute").then(|| rank.into());
                call.with(name, Vec::from_iter(dims.iter().map(from_front).chain(parts)))
            }
            dim => call.with(name, from_front(&dim)),
        };
    }
    Ok(call)
}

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

fn by_parts(real: &Decompositions, b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let is_operand = |name: &str| OPERANDS.split(' ').any(|operand| operand == name);
    if let Some((name, _)) = c.complex_arguments().iter().find(|(name, _)| !is_operand(name)) {
        return Err(unsupported!("its argument {name} is complex"));
    }
    let mut calls = [(); 2].map(|()| c.on_floats());
    for name in c.names().filter(|name| is_operand(name) && c.get(name).is_some()) {
        let parts = parts(b, c, name)?;
        calls.iter_mut().zip(parts).for_each(|(call, part)| *call = call.with(name, part));
    }
    let wanted = calls.iter().take(1 + usize::from(c.gives_complex()));
    let parts = wanted.map(|call| of_parts(real, b, c, call)).collect::<Result<Vec<_>>>()?;
    joined(b, c, &parts)
}

fn by_products(real: &Decompositions, b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let addend = if c.name().contains("add") { "self" } else { "bias" };
    let names = Vec::from_iter(c.names().filter(|name| ![addend, "equation"].contains(name)));
    let (left, right) = match names[..] {
        ["tensors", ..] => match parts(b, c, "tensors")?.each_ref().map(Arg::items) {
            [[a, c], [b, d]] => ([a.clone(), b.clone()], [c.clone(), d.clone()]),
            _ => {
                return Err(unsupported!(
                    "it contracts other than two complex tensors; take two at a time"
                ));
            }
        },
        [left, right, ..] => (parts(b, c, left)?, parts(b, c, right)?),
        _ => return Err(invalid!("it lacks an operand")),
    };
    let added = c.get(addend).map(|_| parts(b, c, addend)).transpose()?;
    let product = |b: &mut Builder, [i, j]: [usize; 2], added: Option<Arg>| {
        let call = match names[..] {
            ["tensors", ..] => {
                c.on_floats().with("tensors", vec![left[i].clone(), right[j].clone()])
            }
            _ => c.on_floats().with(names[0], left[i].clone()).with(names[1], right[j].clone()),
        };
        of_parts(real, b, c, &added.into_iter().fold(call, |call, added| call.with(addend, added)))
    };
    let has_parts = |nth: usize| names[0] == "tensors" || c.is_complex(names[nth]);
    let mut results = Vec::new();
    for part in 0..2 {
        // The terms of this part are `ac - bd`, or `ad + bc`. A real operand spares one of them.
        let terms = [[0, part], [1, 1 - part]];
        let spared = |term: &[usize; 2]| (0..2).any(|nth| term[nth] == 1 && !has_parts(nth));
        let mut terms = terms.into_iter().filter(|term| !spared(term));
        let own = added.as_ref().map(|added| added[part].clone());
        let first = product(b, terms.next().unwrap_or([0, 1]), own.clone())?;
        let nothing = own.map(|own| zero_like(b, &own)).transpose()?;
        results.push(match terms.next().map(|term| product(b, term, nothing)).transpose()? {
            Some(second) if part == 0 => b.sub(first, second)?,
            Some(second) => b.add(first, second)?,
            None => first,
        });
    }
    joined(b, c, &results)
}

/// Builds a real call that gives one part of the result of `c`.
fn of_parts(
    real: &Decompositions,
    b: &mut Builder,
    c: &AtenCall<'_>,
    call: &AtenCall<'_>,
) -> Result<ValueId> {
    real.apply(b, &call.giving([of_a_part(c)?]))?
        .0
        .pop()
        .ok_or_else(|| invalid!("it has no result"))
}

fn of_a_part(c: &AtenCall<'_>) -> Result<TensorType> {
    let mut ty = c.result()?;
    ty.dims.truncate(ty.rank() - usize::from(c.gives_complex()));
    Ok(ty)
}

fn joined(b: &mut Builder, c: &AtenCall<'_>, parts: &[ValueId]) -> Result<ValueId> {
    let ty = of_a_part(c)?;
    let whole = |&part| b.cast(part, ty.dtype).and_then(|part| b.expand(part, &ty.dims));
    match parts.iter().map(whole).collect::<Result<Vec<_>>>()?[..] {
        [only] => Ok(only),
        ref both => b.stack(both, -1),
    }
}

/// The real and the imaginary part of an argument: a tensor, a list of them, or a number.
fn parts(b: &mut Builder, c: &AtenCall<'_>, name: &str) -> Result<[Arg; 2]> {
    let mut of = |nth: usize, item: &Arg| match item
        .value()
        .filter(|_| c.complex_arguments().contains(&(name, nth)))
    {
        Some(z) => Ok([b.select(z, -1, 0)?.into(), b.select(z, -1, 1)?.into()]),
        None => Ok([item.clone(), zero_like(b, item)?]),
    };
    match c.arg(name)? {
        Arg::List(items) if name == "tensors" => {
            let each = items
                .iter()
                .enumerate()
                .map(|(nth, item)| of(nth, item))
                .collect::<Result<Vec<_>>>()?;
            Ok([0, 1].map(|part| Arg::List(each.iter().map(|both| both[part].clone()).collect())))
        }
        Arg::List(literal) => literal.try_into().map_err(|_| invalid!("{name} is no number")),
        single => of(0, &single),
    }
}

fn zero_like(b: &mut Builder, arg: &Arg) -> Result<Arg> {
    match arg.value().and_then(|x| b.ty(x).ok()) {
        Some(ty) => b.full(ty, 0).map(Arg::Value),
        None => Ok(0.into()),
    }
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

pub(super) fn from_real(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let column = b.unsqueeze(x, -1)?;
    b.pad(column, -1, [0.into(), 1.into()])
}

pub(super) fn multiply(b: &mut Builder, x: ValueId, y: ValueId) -> Result<ValueId> {
    let args =
        args![b.select(x, -1, 0)?, b.select(x, -1, 1)?, b.select(y, -1, 0)?, b.select(y, -1, 1)?];
    let real = evaluate(b, "a, b, c, d: a * c - b * d", args.clone())?;
    let imaginary = evaluate(b, "a, b, c, d: a * d + b * c", args)?;
    b.stack(&[real, imaginary], -1)
}

const SIGNS: [i8; 2] = [1, -1];

pub(super) fn conjugate(b: &mut Builder, z: ValueId) -> Result<ValueId> {
    let signs = b.constant(Constant::new(&[2], &SIGNS)?);
    let signs = b.cast(signs, b.ty(z)?.dtype)?;
    b.mul(z, signs)
}

/// Whether PyTorch has it as a view that is yet to be conjugated.
fn is_conjugate(b: &Builder, mut z: ValueId) -> bool {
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

fn magnitude(b: &mut Builder, z: ValueId) -> Result<ValueId> {
    let mut ty = b.ty(z)?;
    let (wide, _) = (b.cast(z, ty.dtype.promote(DType::F32))?, ty.dims.pop());
    let y = b.call("arenite::magnitude", args![wide], ty.with_dtype(b.ty(wide)?.dtype))?;
    b.cast(y, ty.dtype)
}
