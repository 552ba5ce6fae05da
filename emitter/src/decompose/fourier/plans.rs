//! Transforms of any length along the last dimension, from the runtime's, whose lengths are products of twos,
//! threes and fives.

use std::f64::consts::TAU;

use arenite_runtime::DType;
use arenite_runtime::ops::spectrum::Fft;

use crate::decompose::complex::{conjugate, from_real, multiply};
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Builder, Constant, Dim, ValueId};

/// The tables of a transform grow with its length.
const MOST_POINTS: i64 = 1 << 22;

pub(super) fn length(size: &Dim) -> Result<i64> {
    match size.fixed() {
        Some(len @ 1..=MOST_POINTS) => Ok(len),
        Some(len) => Err(unsupported!("a transform has from 1 to {MOST_POINTS} points, not {len}")),
        None => Err(unsupported!(
            "the length of its transform is dynamic; fix it with `n=`, or use `stft`"
        )),
    }
}

/// Pieces of a signal, of `size` samples and one every `hop`, each times the window.
pub(super) struct Frames {
    pub(super) size: i64,
    pub(super) hop: i64,
    pub(super) window: Option<ValueId>,
}

impl Frames {
    fn count(&self, samples: Dim) -> Dim {
        (samples - self.size).floor_div(&self.hop.into()) + 1
    }

    /// Counts the frames along `dim`, and has their samples along a new last dimension.
    pub(super) fn cut(&self, b: &mut Builder, x: ValueId, dim: i64) -> Result<ValueId> {
        let mut ty = b.ty(x)?;
        let axis = ty.axis(dim)?;
        ty.dims[axis] = self.count(ty.dim(dim)?);
        ty.dims.push(self.size.into());
        b.call("unfold_copy", args![x, axis, self.size, self.hop], ty)
    }
}

/// The points on the unit circle at these fractions of a clockwise turn, in the dtype of `like`.
fn roots(
    b: &mut Builder,
    like: ValueId,
    turns: impl Iterator<Item = [usize; 2]>,
) -> Result<ValueId> {
    let angles = turns.map(|[part, whole]| -TAU * (part % whole) as f64 / whole as f64);
    // The library's own functions give one program on every machine.
    let parts = Vec::from_iter(angles.flat_map(|angle| [libm::cos(angle), libm::sin(angle)]));
    Ok(b.constant(Constant::of_floats(b.ty(like)?.dtype, &[parts.len() / 2, 2], &parts)?))
}

/// Of `[.., len, 2]`.
pub(super) fn fft(b: &mut Builder, z: ValueId, is_inverse: bool, scale: f64) -> Result<ValueId> {
    let ty = b.ty(z)?;
    let len = ty.dim(-2)?.fixed().ok_or_else(|| invalid!("its length is dynamic"))? as usize;
    let Some(plan) = Fft::new(len) else { return by_convolution(b, z, len, is_inverse, scale) };
    let roots = roots(b, z, plan.turns(false))?;
    b.call("arenite::fft", args![z, roots, is_inverse, scale], ty)
}

/// Bluestein's algorithm: a transform is a convolution with a chirp, which may be padded to a better length.
fn by_convolution(
    b: &mut Builder,
    z: ValueId,
    len: usize,
    is_inverse: bool,
    scale: f64,
) -> Result<ValueId> {
    let padded = (2 * len - 1..).find(|&len| Fft::new(len).is_some()).unwrap_or_default();
    let chirp = |at: usize, is_reversed: bool| {
        let part = (at as u64 * at as u64 % (2 * len as u64)) as usize;
        [if is_reversed { 2 * len - part } else { part }, 2 * len]
    };
    let outer = roots(b, z, (0..len).map(|at| chirp(at, is_inverse)))?;
    // The middle of the filter meets only the padding, so it may be anything.
    let filter = roots(b, z, (0..padded).map(|at| chirp(at.min(padded - at), !is_inverse)))?;
    let filter = fft(b, filter, false, scale / padded as f64)?;

    let z = multiply(b, z, outer)?;
    let z = b.pad(z, -2, [0.into(), ((padded - len) as i64).into()])?;
    let z = fft(b, z, false, 1.0)?;
    let z = multiply(b, z, filter)?;
    let z = fft(b, z, true, 1.0)?;
    let z = b.slice(z, -2, 0, len as i64)?;
    multiply(b, z, outer)
}

/// From `[.., samples]` to `[.., frames, size / 2 + 1, 2]`.
pub(super) fn rfft(b: &mut Builder, x: ValueId, frames: &Frames, scale: f64) -> Result<ValueId> {
    let Frames { size, hop, window } = *frames;
    if let Some(plan) = Fft::of_real(size as usize) {
        let (mut ty, roots) = (b.ty(x)?, roots(b, x, plan.turns(true))?);
        let count = frames.count(ty.dim(-1)?);
        ty.dims.splice(ty.rank() - 1.., [count, (size / 2 + 1).into(), 2.into()]);
        return b.call("arenite::rfft", args![x, roots, size, scale, hop, window], ty);
    }
    let x = frames.cut(b, x, -1)?;
    let x = window.map_or(Ok(x), |window| b.mul(x, window))?;
    let z = from_real(b, x)?;
    let z = fft(b, z, false, scale)?;
    let z = b.slice(z, -2, 0, size / 2 + 1)?;
    with_real_ends(b, z, &[(-2, size)])
}

/// Clears the imaginary part of the bins that a real signal has real, given each transformed dimension with
/// its length. The least noise there would turn their angle by a whole circle.
pub(super) fn with_real_ends(
    b: &mut Builder,
    z: ValueId,
    transformed: &[(i64, i64)],
) -> Result<ValueId> {
    let ty = b.ty(z)?;
    let mut is_zero = b.constant(Constant::of_integers(DType::Bool, &[2], 0..2)?);
    for &(dim, len) in transformed {
        let (axis, bins) = (ty.axis(dim)?, ty.bounds()[ty.axis(dim)?]);
        let is_end = (0..bins as i64).map(|bin| i32::from(bin * 2 % len == 0));
        let is_end = b.constant(Constant::of_integers(DType::Bool, &[bins], is_end)?);
        let is_end = b.along(is_end, axis, ty.rank())?;
        is_zero = b.pointwise("logical_and", args![is_zero, is_end])?;
    }
    b.choose(is_zero, 0, z)
}

/// From `[.., len / 2 + 1, 2]` to `[.., len]`.
pub(super) fn irfft(b: &mut Builder, z: ValueId, len: i64, scale: f64) -> Result<ValueId> {
    if let Some(plan) = Fft::of_real(len as usize) {
        let (mut ty, roots) = (b.ty(z)?, roots(b, z, plan.turns(true))?);
        ty.dims.splice(ty.rank() - 2.., [len.into()]);
        return b.call("arenite::irfft", args![z, roots, scale], ty);
    }
    let mirrored = b.slice(z, -2, 1, len - len / 2)?;
    let mirrored = b.flip(mirrored, &[-2])?;
    let both = [z, conjugate(b, mirrored)?];
    let z = b.cat(&both, -2)?;
    let z = fft(b, z, true, scale)?;
    b.select(z, -1, 0)
}
