//! Operators that only rearrange elements, or make tensors from shapes.

use arenite_runtime::DType;

use super::Build::{Many, One};
use super::Entry;
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Arg, Constant, Dim, TensorType, ValueId, broadcast};
use crate::tflite::op::Op;
use crate::tflite::schema::Element;

pub(super) const ALL: &[Entry] = &[
    ("RESHAPE", One(reshape)),
    ("SQUEEZE", One(|op| op.sized(0).and_then(|(x, _)| as_said(op, x)))),
    (
        "EXPAND_DIMS",
        One(|op| {
            let (x, dim) = (op.input(0)?, op.int(1)?);
            op.b.unsqueeze(x, dim)
        }),
    ),
    (
        "TRANSPOSE",
        One(|op| {
            let (x, order) = (op.input(0)?, op.ints(1)?);
            let order =
                order.into_iter().map(|dim| op.b.ty(x)?.axis(dim)).collect::<Result<Vec<_>>>()?;
            op.b.permute(x, &order)
        }),
    ),
    (
        "REVERSE_V2",
        One(|op| {
            let (x, dims) = (op.input(0)?, op.ints(1)?);
            op.b.flip(x, &dims)
        }),
    ),
    ("CONCATENATION", One(concatenate)),
    ("PACK", One(|op| op.inputs().and_then(|parts| op.b.stack(&parts, op.options.int(1)?)))),
    (
        "UNPACK",
        Many(|op| {
            let (x, dim) = (op.input(0)?, op.options.int(1)?);
            (0..op.operator.outputs.len()).map(|nth| op.b.select(x, dim, nth)).collect()
        }),
    ),
    (
        "SPLIT",
        Many(|op| {
            let (dim, x, count) = (op.int(0)?, op.sized(1)?.0, op.operator.outputs.len().max(1));
            let size = op.b.ty(x)?.dim(dim)?.floor_div(&(count as i64).into());
            op.b.split(x, dim, &vec![size; count])
        }),
    ),
    (
        "SPLIT_V",
        Many(|op| {
            let (x, sizes, dim) = (op.sized(0)?.0, op.ints(1)?, op.int(2)?);
            let rest = op.b.ty(x)?.dim(dim)? - sizes.iter().filter(|&&size| size > 0).sum::<i64>();
            let sizes = sizes
                .iter()
                .map(|&size| if size < 0 { rest.greater(&0.into()) } else { size.into() });
            op.b.split(x, dim, &sizes.collect::<Vec<Dim>>())
        }),
    ),
    (
        "TILE",
        One(|op| {
            let ((x, shape), times) = (op.sized(0)?, sizes(op, 1)?);
            let ty =
                op.b.ty(x)?
                    .with_dims(shape.iter().zip(&times).map(|(size, times)| (size * times) as i64));
            op.b.call("repeat", args![x, times], ty)
        }),
    ),
    (
        "BROADCAST_TO",
        One(|op| {
            let (x, dims) = (op.input(0)?, dims(op, 1)?);
            op.b.expand(x, &broadcast(&op.b.ty(x)?.dims, &dims)?)
        }),
    ),
    (
        "FILL",
        One(|op| {
            let (dims, value) = (dims(op, 0)?, op.input(1)?);
            op.b.expand(value, &broadcast(&op.b.ty(value)?.dims, &dims)?)
        }),
    ),
    ("ZEROS_LIKE", One(|op| op.sized(0).and_then(|(x, _)| op.b.full(op.result_like(x)?, 0)))),
    ("SHAPE", One(|op| op.sized(0).and_then(|(_, shape)| list(op, shape)))),
    (
        "BROADCAST_ARGS",
        One(|op| {
            let dims = broadcast(&dims(op, 0)?, &dims(op, 1)?)?;
            list(op, TensorType::new(DType::I32, dims).bounds())
        }),
    ),
    ("PAD PADV2", One(|op| op.ints(1).and_then(|margins| pad(op, &margins)))),
    (
        "SPACE_TO_DEPTH",
        One(|op| {
            let ((x, [batch, height, width, channels]), block) =
                (op.exactly(0)?, op.options.positive(0)?);
            let [down, across] = [height / block, width / block];
            regroup(
                op,
                x,
                &[batch, down, block, across, block * channels],
                &[0, 1, 3, 2, 4],
                &[batch, down, across, block * block * channels],
            )
        }),
    ),
    (
        "DEPTH_TO_SPACE",
        One(|op| {
            let ((x, [batch, height, width, channels]), block) =
                (op.exactly(0)?, op.options.positive(0)?);
            let run = channels / block;
            regroup(
                op,
                x,
                &[batch, height, width, block, run],
                &[0, 1, 3, 2, 4],
                &[batch, height * block, width * block, run / block],
            )
        }),
    ),
    ("SPACE_TO_BATCH_ND", One(space_to_batch)),
    ("BATCH_TO_SPACE_ND", One(batch_to_space)),
    ("CAST", One(cast)),
];

/// A constant input that counts things.
fn sizes(op: &mut Op<'_, '_>, nth: usize) -> Result<Vec<usize>> {
    op.ints(nth)?
        .into_iter()
        .map(|size| size.try_into().map_err(|_| invalid!("a size is {size}")))
        .collect()
}

fn dims(op: &mut Op<'_, '_>, nth: usize) -> Result<Vec<Dim>> {
    Ok(sizes(op, nth)?.into_iter().map(|size| Dim::from(size as i64)).collect())
}

fn list(op: &mut Op<'_, '_>, sizes: Vec<usize>) -> Result<ValueId> {
    let sizes: Vec<_> = sizes.into_iter().map(|size| size as i64).collect();
    let list = op.b.constant(Constant::new(&[sizes.len()], &sizes)?);
    op.b.cast(list, op.output(0)?.dtype()?)
}

/// In the shape that the file gives the result, whose one open size is whatever is left.
fn as_said(op: &mut Op<'_, '_>, x: ValueId) -> Result<ValueId> {
    let (said, from) = (op.output(0)?, op.b.ty(x)?);
    if said.is_open && op.operator.name == "SQUEEZE" && from.numel() != said.ty()?.numel() {
        return op.b.view(x, from.dims.into_iter().filter(|size| !size.is(1)));
    }
    op.view(x, &said.shape)
}

fn reshape(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let x = op.input(0)?;
    if !op.output(0)?.is_open || !op.has(1) {
        return as_said(op, x);
    }
    let (sizes, total) = (op.ints(1)?, op.b.ty(x)?.numel());
    let known =
        sizes.iter().filter(|&&size| size >= 0).fold(1_i64, |all, &size| all.saturating_mul(size));
    op.b.view(
        x,
        sizes.iter().map(|&size| {
            if size < 0 { total.floor_div(&known.max(1).into()) } else { size.into() }
        }),
    )
}

fn concatenate(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (parts, result) = (op.inputs()?, op.output(0)?.ty()?.quantized);
    if parts.iter().any(|&part| {
        op.b.ty(part).is_ok_and(|ty| ty.quantized.zip(result).is_some_and(|(a, b)| a != b))
    }) {
        return Err(unsupported!(
            "its inputs differ in scale, which Micro refuses too; convert the model again"
        ));
    } else if op.options.flag(1)? {
        return Err(unsupported!(
            "it has a fused activation, which Micro refuses too; convert the model again"
        ));
    }
    op.b.cat(&parts, op.options.int(0)?)
}

/// Pads input 0, given the margins before and after each dimension from the first on.
fn pad(op: &mut Op<'_, '_>, margins: &[i64]) -> Result<ValueId> {
    let x = op.input(0)?;
    let (mut ty, pairs) = (op.b.ty(x)?, margins.as_chunks::<2>().0);
    if pairs.len() != ty.rank() || margins.iter().any(|&margin| margin < 0) {
        return Err(invalid!("its margins do not fit its input"));
    }
    ty.dims
        .iter_mut()
        .zip(pairs)
        .for_each(|(size, [before, after])| *size = size.clone() + (before + after));
    let fill: Arg = match op.operator.name == "PADV2" {
        true if ty.dtype.is_float() => {
            op.constant(2)?.to_vec::<f64>()?.first().copied().unwrap_or(0.0).into()
        }
        true => op.int(2)?.into(),
        // Micro pads this one with the integer 0, whatever that stands for.
        false if op.operator.name == "SPACE_TO_BATCH_ND" => 0.into(),
        false => op.output(0)?.ty()?.quantized.map_or(0, |it| it.zero_point).into(),
    };
    op.b.call(
        "constant_pad_nd",
        args![x, pairs.iter().rev().flatten().copied().collect::<Vec<_>>(), fill],
        ty,
    )
}

/// Splits dimensions, reorders them, and joins them again.
fn regroup(
    op: &mut Op<'_, '_>,
    x: ValueId,
    split: &[usize],
    order: &[usize],
    joined: &[usize],
) -> Result<ValueId> {
    let x = op.view(x, split)?;
    let x = op.b.permute(x, order)?;
    op.view(x, joined)
}

/// The blocks of the operators between space and batch, down and across, and the dimensions that have them.
fn blocks(op: &mut Op<'_, '_>) -> Result<([usize; 2], usize)> {
    match (&sizes(op, 1)?[..], op.sized(0)?.1.len()) {
        (&[down @ 1..0x10000], 3) => Ok(([down, 1], 1)),
        (&[down @ 1..0x10000, across @ 1..0x10000], 4) => Ok(([down, across], 2)),
        _ => Err(unsupported!(
            "it takes blocks of one or two dimensions, between the batch and the channels"
        )),
    }
}

/// The batch, the height, the width and the channels, with a width of one if there is none.
fn as_image(shape: &[usize]) -> [usize; 4] {
    [shape[0], shape[1], if shape.len() == 4 { shape[2] } else { 1 }, shape[shape.len() - 1]]
}

fn space_to_batch(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (([down, across], rank), margins) = (blocks(op)?, op.ints(2)?);
    let x = pad(op, &[&[0, 0], &margins[..], &[0, 0]].concat())?;
    let [batch, height, width, channels] = as_image(&op.b.ty(x)?.bounds());
    let (rows, columns) = (height / down, width / across);
    let joined = [&[down * across * batch, rows, columns][..=rank], &[channels]].concat();
    regroup(op, x, &[batch, rows, down, columns, across, channels], &[2, 4, 0, 1, 3, 5], &joined)
}

fn batch_to_space(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (([down, across], rank), (x, shape), crops) = (blocks(op)?, op.sized(0)?, sizes(op, 2)?);
    let [batch, rows, columns, channels] = as_image(&shape);
    let joined =
        [&[batch / (down * across), rows * down, columns * across][..=rank], &[channels]].concat();
    let mut y = regroup(
        op,
        x,
        &[down, across, joined[0], rows, columns, channels],
        &[2, 3, 0, 4, 1, 5],
        &joined,
    )?;
    for (axis, &[before, after]) in (1..=rank).zip(crops.as_chunks().0) {
        y = op.b.slice(y, axis as i64, before as i64, joined[axis].saturating_sub(after) as i64)?;
    }
    Ok(y)
}

fn cast(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (mut x, to) = (op.input(0)?, op.output(0)?);
    let (from, dtype) = (op.b.ty(x)?.dtype, to.dtype()?);
    if matches!(op.tensor(0)?.element, Element::Unsigned(_))
        && (dtype.is_float() || dtype.size() > from.size())
    {
        if from == DType::I64 {
            return Err(unsupported!("it cannot make floats of uint64"));
        }
        let wide = op.b.cast(x, DType::I64)?;
        x = op.b.pointwise("bitwise_and", args![wide, (1_i64 << (8 * from.size())) - 1])?;
    } else if from.is_float() && matches!(to.element, Element::Unsigned(_)) {
        x = op.b.cast(x, DType::I64)?;
    }
    op.b.cast(x, dtype)
}
