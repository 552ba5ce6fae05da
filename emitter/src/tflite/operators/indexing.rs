//! Slices and lookups, at positions that may be known only at run time.

use arenite_runtime::{DType, Scalar};

use super::Build::One;
use super::Entry;
use super::activations::dequantized;
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Arg, Builder, Dim, Type, ValueId};
use crate::passes::constant_value;
use crate::tflite::op::Op;

pub(super) const ALL: &[Entry] = &[
    ("SLICE", One(slice)),
    ("STRIDED_SLICE", One(strided_slice)),
    (
        "DYNAMIC_UPDATE_SLICE",
        One(|op| {
            let (x, update, starts) = (op.sized(0)?.0, op.sized(1)?.0, positions(op, 2)?);
            overwrite(op.b, x, update, &starts, 0)
        }),
    ),
    ("GATHER", One(|op| gather(op, [0, 1], op.options.int(0)?, op.options.int(1)?))),
    ("EMBEDDING_LOOKUP", One(|op| gather(op, [1, 0], 0, 0))),
    ("GATHER_ND", One(gather_points)),
];

/// The most entries in a list of positions, and the most calls that it is traced through.
const MAX_POSITIONS: usize = 16;

/// Each entry of a short input of integers, as a literal where it is known. A loop makes such a list
/// by joining its counter to constants.
fn positions(op: &mut Op<'_, '_>, nth: usize) -> Result<Vec<Arg>> {
    fn entries(b: &mut Builder, list: ValueId, depth: usize) -> Result<Vec<Arg>> {
        let ty = b.ty(list)?;
        let count =
            ty.numel().fixed().filter(|&it| it as usize <= MAX_POSITIONS && !ty.dtype.is_float());
        let count = count.ok_or_else(|| invalid!("it has too many positions"))?;
        let limited = |position: i64| position.clamp(i32::MIN.into(), i32::MAX.into()).into();
        if let Some(constant) = constant_value(b, list) {
            return Ok(constant.to_vec()?.into_iter().map(limited).collect());
        }
        match b.producer(list).and_then(|node| node.as_call()).filter(|_| depth < 4) {
            Some(("aten::cat.out", [parts, _]))
                if ty.rank() == 1 && parts.items().len() <= MAX_POSITIONS =>
            {
                let parts: Vec<_> = parts.values().collect();
                Ok(parts
                    .into_iter()
                    .map(|it| entries(b, it, depth + 1))
                    .collect::<Result<Vec<_>>>()?
                    .concat())
            }
            _ => {
                let flat = b.flatten(list)?;
                (0..count)
                    .map(|at| {
                        b.select(flat, 0, at)
                            .and_then(|it| b.item(it, Type::Int(None)))
                            .map(Arg::from)
                    })
                    .collect()
            }
        }
    }
    let list = op.input(nth)?;
    entries(op.b, list, 0)
}

fn combine(b: &mut Builder, operator: &str, x: &Arg, y: &Arg) -> Result<Arg> {
    Ok(match (operator, x.int().zip(y.int())) {
        ("add", Some((x, y))) => (x + y).into(),
        ("sym_min", Some((x, y))) => x.min(y).into(),
        ("sym_max", Some((x, y))) => x.max(y).into(),
        _ => b.primitive(operator, vec![x.clone(), y.clone()], Type::Int(None))?.into(),
    })
}

/// `x[start:end:step]`, which has `len` entries if that is known.
fn cut(
    b: &mut Builder,
    x: ValueId,
    axis: usize,
    [start, end]: [&Arg; 2],
    step: i64,
    len: Option<i64>,
) -> Result<ValueId> {
    let (mut ty, size) = (b.ty(x)?, b.ty(x)?.dim(axis as i64)?);
    let known = |position: &Arg, open: i64| {
        let (size, position) =
            (size.fixed()?, if *position == Arg::None { open } else { position.int()? });
        Some(if position < 0 { position + size } else { position }.clamp(0, size))
    };
    let range = known(start, 0).zip(known(end, i64::MAX));
    let len = range.map(|(start, end)| ((end - start).max(0) + step - 1) / step).or(len);
    let name = format!("{x:?} from {start:?} to {end:?} along {axis}");
    ty.dims[axis] = len.map_or_else(|| Dim::dynamic(&name, 0..=*size.range().end()), Dim::from);
    if ty.dims[axis] == size && range.is_some() {
        return Ok(x);
    }
    let [start, end] =
        range.map_or([start.clone(), end.clone()], |(start, end)| [start.into(), end.into()]);
    b.call("slice_copy", args![x, axis, start, end, step], ty)
}

fn slice(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (mut x, starts, lens) = (op.input(0)?, positions(op, 1)?, positions(op, 2)?);
    for (axis, (start, len)) in starts.iter().zip(&lens).enumerate() {
        // A length of -1 takes all the rest. With the remainder, so does one that is computed.
        let end = match len.int() {
            Some(..0) => Arg::None,
            Some(_) => combine(op.b, "add", start, len)?,
            None => {
                let is_open = combine(op.b, "sym_min", len, &0.into())?;
                let far = combine(op.b, "mul", &is_open, &i32::MIN.into())?;
                let end = combine(op.b, "add", start, len)?;
                combine(op.b, "add", &end, &far)?
            }
        };
        x = cut(op.b, x, axis, [start, &end], 1, len.int().filter(|&len| len >= 0))?;
    }
    Ok(x)
}

fn strided_slice(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (mut x, starts, ends, steps) =
        (op.input(0)?, positions(op, 1)?, positions(op, 2)?, op.ints(3)?);
    let (options, mut axis) = (op.options, 0);
    let is_set = |field: u8, nth: usize| options.int(field).map(|mask| mask >> nth & 1 != 0);
    for (nth, ((start, end), &step)) in starts.iter().zip(&ends).zip(&steps).enumerate() {
        if is_set(2, nth)? {
            // An ellipsis takes the dimensions that the later entries leave.
            let later = (nth + 1..starts.len())
                .filter(|&later| is_set(3, later).is_ok_and(|is_new| !is_new));
            axis = op.b.ty(x)?.rank().saturating_sub(later.count());
            continue;
        } else if is_set(3, nth)? {
            x = op.b.unsqueeze(x, axis as i64)?;
        } else if is_set(4, nth)? {
            x = op.b.select(
                x,
                axis as i64,
                if is_set(0, nth)? { 0.into() } else { start.clone() },
            )?;
            continue;
        } else {
            let end =
                if options.flag(5)? { combine(op.b, "add", start, end)? } else { end.clone() };
            let mut range = [(is_set(0, nth)?, start.clone()), (is_set(1, nth)?, end)]
                .map(|(is_open, it)| if is_open { Arg::None } else { it });
            if step < 0 {
                // Position `p` of a dimension is `-1 - p` of its mirror image.
                x = op.b.flip(x, &[axis as i64])?;
                for position in range.iter_mut().filter(|it| **it != Arg::None) {
                    *position = (-1
                        - position
                            .int()
                            .ok_or_else(|| unsupported!("a backward slice needs constant ends"))?)
                    .into();
                }
            }
            let step = Some(step.abs())
                .filter(|&step| step > 0)
                .ok_or_else(|| invalid!("a stride is zero"))?;
            x = cut(op.b, x, axis, [&range[0], &range[1]], step, None)?;
        }
        axis += 1;
    }
    Ok(x)
}

/// `x` with `update` at these positions, from dimension `axis` on. They are moved so that it fits.
fn overwrite(
    b: &mut Builder,
    x: ValueId,
    update: ValueId,
    starts: &[Arg],
    axis: usize,
) -> Result<ValueId> {
    let (whole, part) = (b.ty(x)?, b.ty(update)?);
    if [part.rank(), starts.len()] != [whole.rank(); 2] {
        return Err(invalid!("its update does not fit its input"));
    }
    let Some(axis) = (axis..whole.rank()).find(|&axis| whole.dims[axis] != part.dims[axis]) else {
        return Ok(update);
    };
    let len = part.bounds()[axis] as i64;
    let start = combine(
        b,
        "sym_min",
        &starts[axis],
        &Arg::Scalar(Scalar::Int(whole.bounds()[axis] as i64 - len)),
    )?;
    let start = combine(b, "sym_max", &start, &0.into())?;
    let end = combine(b, "add", &start, &len.into())?;
    let slab = cut(b, x, axis, [&start, &end], 1, Some(len))?;
    let slab = overwrite(b, slab, update, starts, axis + 1)?;
    b.call("slice_scatter", args![x, slab, axis, start, end], whole)
}

fn gather(
    op: &mut Op<'_, '_>,
    [table, indices]: [usize; 2],
    dim: i64,
    batch_dims: i64,
) -> Result<ValueId> {
    let ((mut x, shape), (indices, listed)) = (op.sized(table)?, op.sized(indices)?);
    let axis = op.b.ty(x)?.axis(dim)?;
    let batch =
        usize::try_from(if batch_dims < 0 { batch_dims + listed.len() as i64 } else { batch_dims })
            .ok();
    let batch = batch.filter(|&it| {
        it <= axis.min(listed.len()) && axis < shape.len() && shape[..it] == listed[..it]
    });
    let batch = batch.ok_or_else(|| invalid!("its batch does not fit its inputs"))?;
    // Only the rows that are read are made wider.
    let stored = op
        .importer
        .widened
        .get(&x)
        .copied()
        .filter(|it| it.scales().len() < 2)
        .unwrap_or(op.tensor(table)?);
    if let Some(narrow) = op.importer.constants.of(stored)? {
        x = op.b.constant(narrow);
    }
    let count = |sizes: &[usize]| sizes.iter().product::<usize>();
    let mut sizes = [
        count(&shape[..batch]),
        count(&shape[batch..axis]),
        shape[axis],
        count(&shape[axis + 1..]),
    ];
    let x = op.view(x, &sizes)?;
    sizes[2] = count(&listed[batch..]);
    let ty = op.b.ty(x)?.with_dims(sizes.map(|size| size as i64));
    let mut y = if batch == 0 {
        let indices = op.b.flatten(indices)?;
        op.b.call("index_select", args![x, 2, indices], ty.clone())?
    } else {
        let indices = op.view(indices, &[sizes[0], 1, sizes[2], 1])?;
        let indices = op.b.expand(indices, &ty.dims)?;
        op.b.call("gather", args![x, 2, indices], ty.clone())?
    };
    if op.output(0)?.dtype()? == DType::F32 && ty.dtype != DType::F32 {
        y = match stored.scales().len() {
            0 | 1 => dequantized(op, y, stored, 0)?,
            _ if (batch, axis, stored.quantized_axis) == (0, 0, 0) => {
                scaled_rows(op, y, indices, stored.scales().collect())?
            }
            _ => return Err(unsupported!("its table needs one scale, or one for each row")),
        };
    }
    op.view(y, &[&shape[..axis], &listed[batch..], &shape[axis + 1..]].concat())
}

fn scaled_rows(
    op: &mut Op<'_, '_>,
    rows: ValueId,
    indices: ValueId,
    scales: Vec<f32>,
) -> Result<ValueId> {
    op.importer.constants.spend(4 * scales.len())?;
    let (scales, indices) =
        (op.b.constant(crate::Constant::new(&[scales.len(), 1], &scales)?), op.b.flatten(indices)?);
    let ty = op.b.ty(scales)?.with_dims([op.b.ty(indices)?.numel(), 1.into()]);
    let (scales, rows) =
        (op.b.call("index_select", args![scales, 0, indices], ty)?, op.b.cast(rows, DType::F32)?);
    op.b.mul(rows, scales)
}

fn gather_points(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let ((x, shape), (points, listed)) = (op.sized(0)?, op.sized(1)?);
    let split = listed.split_last().filter(|(depth, _)| (1..=shape.len()).contains(depth));
    let (&depth, outer) = split.ok_or_else(|| invalid!("its indices do not fit its input"))?;
    // `index` would count a negative one from the end, so it is made too large instead.
    let points = op.b.cast(points, DType::I64)?;
    let points = op.b.pointwise("bitwise_and", args![points, i64::MAX])?;
    let coordinates =
        (0..depth).map(|nth| op.b.select(points, -1, nth)).collect::<Result<Vec<_>>>()?;
    let ty = op.b.ty(x)?.with_dims(outer.iter().chain(&shape[depth..]).map(|&size| size as i64));
    op.b.call("index", args![x, coordinates], ty)
}
