//! PyTorch's Fourier transforms, as transforms along the last dimension.

mod plans;

use arenite_runtime::DType;

use super::complex::{conjugate, from_real, multiply};
use super::formula::evaluate;
use super::{AtenCall, Decomposition, one};
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Arg, Builder, Dim, TensorType, ValueId, wrap_axis};
use plans::{Frames, fft, irfft, length, rfft, with_real_ends};

pub(super) const ALL: &[Decomposition] = &[
    one(
        "fft_fft fft_fft2 fft_fftn fft_ifft fft_ifft2 fft_ifftn fft_rfft fft_rfft2 fft_rfftn fft_irfft fft_irfft2 \
         fft_irfftn fft_hfft fft_hfft2 fft_hfftn fft_ihfft fft_ihfft2 fft_ihfftn",
        public,
    ),
    one("_fft_c2c _fft_r2c _fft_c2r", primitive),
    one("stft", stft),
    one("istft", istft),
    one("fft_fftshift fft_ifftshift", |b, c| {
        let (x, ty) = (c.input()?, c.result()?);
        ty.axes(c.get("dim"))?.into_iter().try_fold(x, |x, axis| {
            let (size, axis) = (ty.dims[axis].clone(), axis as i64);
            let cut = (size.clone() + i64::from(c.name() == "fft_fftshift")).floor_div(&2.into());
            let halves = [b.slice(x, axis, cut.clone(), size)?, b.slice(x, axis, 0, cut)?];
            b.cat(&halves, axis)
        })
    }),
    one("fft_fftfreq fft_rfftfreq", |b, c| {
        let (ty, size) = (c.result()?, c.size(b, "n")?);
        let (bins, wraps) = (
            b.arange(ty.numel())?,
            if c.name() == "fft_fftfreq" { size.clone() } else { 0.into() },
        );
        let bins = evaluate(
            b,
            "bin, size, wraps: where(bin * 2 < size, bin, bin - wraps)",
            args![bins, size.clone(), wraps],
        )?;
        let args = args![
            b.cast(bins, ty.dtype)?,
            b.tensor_of(size.into(), ty.dtype)?,
            c.float_or("d", 1.0)?
        ];
        evaluate(b, "bin, size, spacing: bin / (size * spacing)", args)
    }),
];

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Complex { is_inverse: bool },
    FromReal,
    ToReal,
}

/// `torch.fft`'s functions, whose names say what they do.
fn public(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (prefix, suffix) = c.name()[4..].split_once("fft").unwrap_or_default();
    let rank = (b.ty(c.input()?)?.rank() - usize::from(c.is_complex("self"))) as i64;
    let sizes = c.get("n").or(c.get("s")).map_or(&[][..], Arg::items);
    let count = match suffix {
        "" => 1,
        "2" => 2,
        _ if sizes.is_empty() => rank,
        _ => sizes.len() as i64,
    };
    let dims = if c.get("dim").is_some() { c.ints("dim")? } else { (-count..0).collect() };
    let kind = match prefix {
        "r" | "ih" => Kind::FromReal,
        "ir" | "h" => Kind::ToReal,
        _ => Kind::Complex { is_inverse: prefix == "i" },
    };
    let power = match (c.string("norm").unwrap_or("backward"), prefix.starts_with('i')) {
        ("ortho", _) => 0.5,
        ("forward", false) | ("backward", true) => 1.0,
        _ => 0.0,
    };
    let x = operand(b, c, kind)?;
    // A Hermitian transform is a real one in the other direction.
    let x = if prefix == "h" { conjugate(b, x)? } else { x };
    let y = transform(b, c, x, kind, (&dims, sizes), power)?;
    let y = if prefix == "ih" { conjugate(b, y)? } else { y };
    b.cast(y, c.result()?.dtype)
}

/// What those are decomposed into.
fn primitive(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let kind = match c.name() {
        "_fft_r2c" if c.flag("onesided", true) => Kind::FromReal,
        "_fft_c2r" => Kind::ToReal,
        _ => Kind::Complex { is_inverse: !c.flag("forward", true) },
    };
    let x = operand(b, c, kind)?;
    let y = transform(b, c, x, kind, (&c.ints("dim")?, &[]), c.int("normalization")? as f64 / 2.0)?;
    b.cast(y, c.result()?.dtype)
}

/// The input in the dtype to compute in, and as pairs unless the transform takes real numbers.
fn operand(b: &mut Builder, c: &AtenCall<'_>, kind: Kind) -> Result<ValueId> {
    let x = b.cast(c.input()?, c.result()?.dtype.promote(DType::F32))?;
    if kind == Kind::FromReal || c.is_complex("self") { Ok(x) } else { from_real(b, x) }
}

/// Transforms along each of `dims`, first cut or padded to its size if it has one, and divides by this power
/// of their lengths. Only along the last are the numbers real.
fn transform(
    b: &mut Builder,
    c: &AtenCall<'_>,
    mut x: ValueId,
    kind: Kind,
    (dims, sizes): (&[i64], &[Arg]),
    power: f64,
) -> Result<ValueId> {
    let rank = b.ty(x)?.rank() - usize::from(kind != Kind::FromReal);
    let mut steps = Vec::new();
    for (nth, &dim) in dims.iter().enumerate() {
        let axis = wrap_axis(dim, rank)? as i64;
        let own = if nth + 1 == dims.len() {
            kind
        } else {
            Kind::Complex { is_inverse: kind.is_inverse() }
        };
        let len = match sizes.get(nth).filter(|size| size.int() != Some(-1)) {
            _ if own == Kind::ToReal => length(&c.result()?.dim(axis)?)?,
            Some(size) => {
                length(&b.size_of(size).ok_or_else(|| invalid!("a size is no integer"))?)?
            }
            None => length(&b.ty(x)?.dim(axis)?)?,
        };
        x = resized(b, x, axis, if own == Kind::ToReal { len / 2 + 1 } else { len })?;
        steps.push((axis, own, len));
    }
    if kind == Kind::FromReal {
        steps.reverse();
    }
    let y = steps.iter().try_fold(x, |x, &(axis, kind, len)| {
        let (last, scale) = (rank as i64 - 1, (len as f64).powf(-power));
        let x = b.transpose(x, axis, last)?;
        let y = match kind {
            Kind::Complex { is_inverse } => fft(b, x, is_inverse, scale)?,
            Kind::ToReal => irfft(b, x, len, scale)?,
            Kind::FromReal => {
                let frame = rfft(b, x, &Frames { size: len, hop: len, window: None }, scale)?;
                b.select(frame, -3, 0)?
            }
        };
        b.transpose(y, axis, last)
    })?;
    if c.is_complex("self") || kind.is_inverse() || matches!(steps[..], [(_, Kind::FromReal, _)]) {
        return Ok(y);
    }
    with_real_ends(b, y, &Vec::from_iter(steps.iter().map(|&(axis, _, len)| (axis, len))))
}

impl Kind {
    fn is_inverse(self) -> bool {
        matches!(self, Self::ToReal | Self::Complex { is_inverse: true })
    }
}

fn resized(b: &mut Builder, x: ValueId, dim: i64, len: i64) -> Result<ValueId> {
    let kept = b.slice(x, dim, 0, len)?;
    let mut ty = b.ty(kept)?;
    let (axis, padded) =
        (ty.axis(dim)?, b.pad(kept, dim, [0.into(), Dim::from(len) - ty.dim(dim)?])?);
    ty.dims[axis] = len.into();
    b.view(padded, ty.dims)
}

/// How `stft` and `istft` cut a signal, and the length of the window before it is padded to a frame's.
fn frames(b: &mut Builder, c: &AtenCall<'_>, dtype: DType) -> Result<(Frames, i64)> {
    let size = length(&c.size(b, "n_fft")?)?;
    let (hop, width) = (c.int_or("hop_length", size / 4)?, c.int_or("win_length", size)?);
    if hop < 1 || !(1..=size).contains(&width) {
        return Err(invalid!("its hop must be positive, and its window must fit a frame"));
    }
    let window = match c.optional_tensor("window") {
        Some(given) => Some(b.cast(given, dtype)?),
        None if width < size => Some(b.full(TensorType::new(dtype, [width]), 1)?),
        None => None,
    };
    let before = (size - width) / 2;
    let window =
        window.map(|window| b.pad(window, 0, [before.into(), (size - width - before).into()]));
    Ok((Frames { size, hop, window: window.transpose()? }, width))
}

fn stft(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    if c.overload() == "center" && c.flag("center", true) {
        return Err(unsupported!(
            "it pads the signal itself; call `torch.stft`, which pads it first"
        ));
    }
    let (result, is_real) = (c.result()?, c.complex_arguments().is_empty());
    let dtype = result.dtype.promote(DType::F32);
    let (frames, width) = frames(b, c, dtype)?;
    let scale = if c.flag("normalized", false) { (frames.size as f64).powf(-0.5) } else { 1.0 };
    let margin = if c.flag("align_to_window", false) { (frames.size - width) / 2 } else { 0 };
    let x = b.cast(c.input()?, dtype)?;
    let x = b.pad(x, -1 - i64::from(c.is_complex("self")), [margin.into(), margin.into()])?;
    let spectra = if is_real && c.flag("onesided", true) {
        rfft(b, x, &frames, scale)?
    } else {
        let z = if c.is_complex("self") { x } else { from_real(b, x)? };
        let z = frames.cut(b, z, -2)?;
        let mut z = b.transpose(z, -2, -1)?;
        if let Some(window) = frames.window {
            let window = if c.is_complex("window") { window } else { from_real(b, window)? };
            z = multiply(b, z, window)?;
        }
        let z = fft(b, z, false, scale)?;
        if is_real { with_real_ends(b, z, &[(-2, frames.size)])? } else { z }
    };
    let y = b.transpose(spectra, -3, -2)?;
    b.cast(y, result.dtype)
}

fn istft(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    if c.gives_complex() || c.is_complex("window") {
        return Err(unsupported!("its signal is complex"));
    }
    let result = c.result()?;
    let dtype = result.dtype.promote(DType::F32);
    let (Frames { size, hop, window }, _) = frames(b, c, dtype)?;
    let window = window.map_or_else(|| b.full(TensorType::new(dtype, [size]), 1), Ok)?;
    let z = b.cast(c.input()?, dtype)?;
    let z = b.slice(z, -3, 0, size / 2 + 1)?;
    let z = b.transpose(z, -3, -2)?;
    let pieces = irfft(
        b,
        z,
        size,
        (size as f64).powf(if c.flag("normalized", false) { -0.5 } else { -1.0 }),
    )?;
    let (pieces, squares) = (b.mul(pieces, window)?, b.mul(window, window)?);
    let count = b.ty(pieces)?.dim(-2)?;
    let squares = b.expand(squares, &[count.clone(), size.into()])?;

    let start = if c.flag("center", true) { size / 2 } else { 0 };
    let end = (result.dim(-1)? + start).lesser(&((count - 1) * hop + size));
    let mut joined = |pieces| {
        overlap_add(b, pieces, size, hop).and_then(|all| b.slice(all, -1, start, end.clone()))
    };
    let (sums, weights) = (joined(pieces)?, joined(squares)?);
    let has_gap = evaluate(b, "weights, least: any(abs(weights) < least)", args![weights, 1e-11])?;
    b.fail_if(has_gap, "the windows of istft must overlap so that none of the signal is lost")?;
    let y = b.pointwise("div", args![sums, weights])?;
    let y = b.pad(y, -1, [0.into(), result.dim(-1)? + start - end])?;
    let y = b.view(y, result.dims)?;
    b.cast(y, result.dtype)
}

/// Sums `[.., count, size]` into one signal, with each piece `hop` later than the one before.
fn overlap_add(b: &mut Builder, pieces: ValueId, size: i64, hop: i64) -> Result<ValueId> {
    let layers = (size - 1) / hop + 1;
    let layer = |b: &mut Builder, nth: i64| {
        let part = b.slice(pieces, -1, nth * hop, (nth + 1).saturating_mul(hop))?;
        let part = resized(b, part, -1, hop)?;
        b.pad(part, -2, [nth.into(), (layers - 1 - nth).into()])
    };
    let first = layer(b, 0)?;
    let sum =
        (1..layers).try_fold(first, |sum, nth| layer(b, nth).and_then(|next| b.add(sum, next)))?;
    let mut dims = b.ty(sum)?.dims;
    let samples = Dim::product(&dims.split_off(dims.len() - 2));
    b.view(sum, dims.into_iter().chain([samples]))
}
