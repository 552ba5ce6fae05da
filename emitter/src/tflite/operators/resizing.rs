//! Operators that take each row and column of the result from some of the input's, which are listed here.

use super::Build::One;
use super::Entry;
use crate::error::{Result, invalid};
use crate::graph::{Constant, ValueId};
use crate::tflite::op::Op;

pub(super) const ALL: &[Entry] = &[
    ("RESIZE_NEAREST_NEIGHBOR", One(nearest)),
    ("RESIZE_BILINEAR", One(bilinear)),
    ("MIRROR_PAD", One(mirror_pad)),
];

/// One dimension of a resizing.
#[derive(Clone, Copy)]
struct Axis {
    from: i32,
    to: i32,
    aligns_corners: bool,
    has_half_pixels: bool,
}

impl Axis {
    /// Down and across. The options start at this field.
    fn both(op: &mut Op<'_, '_>, field: u8) -> Result<[Self; 2]> {
        let ((_, [_, height, width, _]), sizes) = (op.exactly(0)?, op.ints(1)?);
        let (&[down @ 1..0x10_0000, across @ 1..0x10_0000], ..0x10_0000) =
            (&sizes[..], height.max(width))
        else {
            return Err(invalid!("it cannot resize to {sizes:?}"));
        };
        op.importer.constants.spend(16 * (down + across) as usize)?;
        let (aligns_corners, has_half_pixels) =
            (op.options.flag(field)?, op.options.flag(field + 1)?);
        Ok([(height, down), (width, across)].map(|(from, to)| Self {
            from: from as i32,
            to: to as i32,
            aligns_corners,
            has_half_pixels,
        }))
    }

    /// So many steps of the input are so many of the result.
    fn ratio(self) -> [i32; 2] {
        if self.aligns_corners && self.to > 1 {
            [self.from - 1, self.to - 1]
        } else {
            [self.from, self.to]
        }
    }

    fn half(self) -> f32 {
        if self.has_half_pixels { 0.5 } else { 0.0 }
    }

    /// Where each of the result's pixels lies, if the input's begin at whole numbers.
    fn points(self) -> impl Iterator<Item = f32> + Clone {
        let step = self.ratio()[0] as f32 / self.ratio()[1] as f32;
        (0..self.to).map(move |at| (at as f32 + self.half()) * step)
    }

    fn within(self, position: i32) -> i32 {
        position.clamp(0, self.from - 1)
    }
}

/// The slices of `x` at these positions along a dimension.
fn picked(
    op: &mut Op<'_, '_>,
    x: ValueId,
    axis: usize,
    positions: impl Iterator<Item = i32>,
) -> Result<ValueId> {
    let (positions, mut ty) = (positions.collect::<Vec<_>>(), op.b.ty(x)?);
    if positions.iter().copied().eq(0..ty.bounds()[axis] as i32) {
        return Ok(x);
    }
    ty.dims[axis] = (positions.len() as i64).into();
    let positions = op.b.constant(Constant::new(&[positions.len()], &positions)?);
    op.b.call("index_select", args![x, axis, positions], ty)
}

fn nearest(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let mut x = op.input(0)?;
    // The columns go first, so that whole rows are copied when there is most to copy.
    for (dim, axis) in Axis::both(op, 0)?.into_iter().enumerate().rev() {
        let position = |point: f32| {
            axis.within(if axis.aligns_corners { point.round() } else { point } as i32)
        };
        // Bands can follow rows that are each repeated alike.
        let times = (axis.to / axis.from.max(1)).max(1);
        let repeats = (0..axis.from).flat_map(|row| (0..times).map(move |_| row));
        x = match times > 1 && axis.points().map(position).eq(repeats) {
            true => op.b.repeat_each(x, 1 + dim as i64, &i64::from(times).into())?,
            false => picked(op, x, 1 + dim, axis.points().map(position))?,
        };
    }
    Ok(x)
}

fn bilinear(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let (mut x, axes) = (op.input(0)?, Axis::both(op, 2)?);
    if op.is_quantized(0)? {
        let ([batch, _, _, channels], [rows, columns]) = (op.exactly(0)?.1, axes.map(fixed_points));
        let mut list = |points: Vec<[i32; 3]>| {
            Ok::<_, crate::Error>(
                op.b.constant(Constant::new(&[points.len(), 3], points.as_flattened())?),
            )
        };
        let args = args![x, list(rows)?, list(columns)?];
        let shape = [batch, axes[0].to as usize, axes[1].to as usize, channels];
        return op.b.call("arenite::fixed_bilinear2d", args, op.result(&shape)?);
    }
    for (dim, axis) in axes.into_iter().enumerate().rev() {
        let points = axis.points().map(|point| point - axis.half());
        let shares: Vec<_> = points.clone().map(|point| point - point.floor()).collect();
        let mut side = |round: fn(f32) -> f32, shares: Vec<f32>| {
            let pixels = picked(
                op,
                x,
                1 + dim,
                points.clone().map(|point| axis.within(round(point) as i32)),
            )?;
            let shares = op.b.constant(Constant::new(&[shares.len()], &shares)?);
            let shares = op.b.along(shares, 1 + dim, 4)?;
            op.b.mul(pixels, shares)
        };
        let (before, after) = (
            side(f32::floor, shares.iter().map(|share| 1.0 - share).collect())?,
            side(f32::ceil, shares)?,
        );
        x = op.b.add(before, after)?;
    }
    Ok(x)
}

/// For each of the result's pixels: the input's before and after it, and its distance in 1024ths.
fn fixed_points(axis: Axis) -> Vec<[i32; 3]> {
    let [from, to] = axis.ratio().map(i64::from);
    let step = (1024 * from + to / 2) / to;
    let point = |at: i64| {
        let point = at * step + if axis.has_half_pixels { step / 2 - 512 } else { 0 };
        let [before, after] =
            [point / 1024, (point + 1023) / 1024].map(|it| axis.within(it as i32));
        [before, after, (point - 1024 * i64::from(before)).min(1024) as i32]
    };
    (0..axis.to.into()).map(point).collect()
}

fn mirror_pad(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let ((mut x, shape), margins, repeats_edge) =
        (op.sized(0)?, op.ints(1)?, i64::from(op.options.flag(0)?));
    for (axis, (&[before, after], &size)) in margins.as_chunks().0.iter().zip(&shape).enumerate() {
        let size = size as i64;
        if before.min(after) < 0 || before.max(after) > (size - 1 + repeats_edge).max(0) {
            return Err(invalid!("its margins do not fit its input"));
        }
        op.importer.constants.spend(4 * (before + size + after) as usize)?;
        let mirrored = |at: i64| match at {
            ..0 => -at - repeats_edge,
            _ if at >= size => 2 * size - 2 + repeats_edge - at,
            _ => at,
        };
        x = picked(op, x, axis, (-before..size + after).map(|at| mirrored(at) as i32))?;
    }
    Ok(x)
}
