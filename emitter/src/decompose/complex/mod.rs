//! Operators on complex tensors, which are held as floats with one more dimension, for their two parts.
//!
//! Most are built from the real operator of the same name, by one of three laws. The others are [`functions`].

mod functions;

pub(super) use functions::{conjugate, from_real, multiply};
use functions::{is_conjugate, magnitude};

use super::Aliasing::{Always, Never};
use super::{Aliasing, AtenCall, Decompositions, Table, entries, fourier};
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Arg, Builder, TensorType, ValueId};

/// These move whole pairs or treat both parts alike, and so need only leave the last dimension alone.
const MOVEMENTS: &str = "alias detach lift_fresh positive resolve_neg clone view _unsafe_view view_as \
    unsqueeze unflatten squeeze reshape reshape_as flatten ravel expand expand_as broadcast_to permute \
    movedim moveaxis transpose swapdims swapaxes select slice narrow split split_with_sizes chunk \
    tensor_split unbind flip nan_to_num dropout rand rand_like promote_types _assert_tensor_metadata sym_size";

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

/// These see only magnitudes.
const NORMS: &str = "norm linalg_norm linalg_vector_norm frobenius_norm";

#[cfg(test)]
pub(super) fn operators() -> impl Iterator<Item = &'static str> {
    let lawful = [MOVEMENTS, LINEAR, BILINEAR, NORMS].into_iter().flat_map(str::split_whitespace);
    lawful.chain(entries(functions::ALL).map(|(name, _)| name))
}

pub(super) fn table() -> Table {
    Table(entries(functions::ALL).chain(entries(fourier::ALL)).collect())
}

pub(super) fn apply(
    real: &Decompositions,
    b: &mut Builder,
    c: &AtenCall<'_>,
) -> Result<(Vec<ValueId>, Aliasing)> {
    let is_among = |names: &str| names.split_whitespace().any(|name| name == c.name());
    let y = if is_among(MOVEMENTS) && c.overload() != "dtype" {
        return real.apply(b, &sparing_the_parts(b, c)?);
    } else if is_among("randn randn_like") {
        return real.apply(b, &c.on_floats().with("std", std::f64::consts::FRAC_1_SQRT_2));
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
