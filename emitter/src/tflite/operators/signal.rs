//! Micro's operators for audio. What they keep from call to call is ordinary state.

use std::f64::consts::PI;

use arenite_runtime::DType::{self, I16, I32, I64};

use super::Build::{Many, One};
use super::Entry;
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Arg, Constant, TensorType, ValueId};
use crate::tflite::op::Op;

pub(super) const ALL: &[Entry] = &[
    (
        "SignalWindow",
        One(|op| {
            let rest = args![op.input(1)?, op.count("shift")?];
            like_input(op, "window", I16, rest)
        }),
    ),
    (
        "SignalFftAutoScale",
        Many(|op| {
            let x = op.input(0)?;
            op.b.call_many(
                "arenite::signal_auto_scale",
                args![x],
                vec![op.b.ty(x)?, TensorType::scalar(I32)],
            )
        }),
    ),
    ("SignalRfft", One(|op| transform(op, false))),
    ("SignalIrfft", One(|op| transform(op, true))),
    (
        "SignalEnergy",
        One(|op| {
            let (x, [len]) = op.exactly(0)?;
            let args = args![x, op.count("start_index")?, op.count("end_index")?];
            op.b.call("arenite::signal_energy", args, TensorType::new(I32, [len as i64 / 2]))
        }),
    ),
    (
        "SignalFilterBank",
        One(|op| {
            let (lists, channels) =
                ([op.input(3)?, op.input(4)?, op.input(5)?], op.count("num_channels")?);
            let bands = op.b.stack(&lists, 1)?;
            let args = args![
                op.input(0)?,
                op.input(1)?,
                op.input(2)?,
                op.b.slice(bands, 0, 0, channels + 1)?
            ];
            op.b.call("arenite::signal_filter_bank", args, TensorType::new(I64, [channels]))
        }),
    ),
    (
        "SignalFilterBankSquareRoot",
        One(|op| op.input(1).and_then(|shift| like_input(op, "sqrt", I32, args![shift]))),
    ),
    ("SignalFilterBankSpectralSubtraction", Many(subtract_noise)),
    (
        "SignalPCAN",
        One(|op| {
            let rest = args![op.input(1)?, op.input(2)?, op.count("snr_shift")?];
            like_input(op, "pcan", I32, rest)
        }),
    ),
    (
        "SignalFilterBankLog",
        One(|op| {
            let excess = |nth: i32| {
                (65536.0 * ((1.0 + f64::from(nth) / 128.0).log2() - f64::from(nth) / 128.0)).round()
                    as i32
            };
            let table = op.b.constant(Constant::of_integers(I16, &[129], (0..129).map(excess))?);
            like_input(
                op,
                "log",
                I16,
                args![table, op.count("input_correction_bits")?, op.count("output_scale")?],
            )
        }),
    ),
    (
        "SignalDelay",
        One(|op| {
            let (joined, len) = with_past(op, op.count("delay_length")?)?;
            op.b.slice(joined, -1, 0, len)
        }),
    ),
    ("SignalFramer", Many(framer)),
    ("SignalStacker", Many(stacker)),
    ("SignalOverlapAdd", One(overlap_add)),
];

/// Calls an operator whose result has the sizes of input 0.
fn like_input(op: &mut Op<'_, '_>, name: &str, dtype: DType, rest: Vec<Arg>) -> Result<ValueId> {
    let x = op.input(0)?;
    op.b.call(
        &format!("arenite::signal_{name}"),
        [args![x], rest].concat(),
        op.b.ty(x)?.with_dtype(dtype),
    )
}

/// Input 0, and its sizes but for the last, which comes apart.
fn samples(op: &mut Op<'_, '_>) -> Result<(TensorType, ValueId, i64)> {
    let (x, mut shape) = op.sized(0)?;
    let len =
        shape.pop().filter(|&len| len > 0).ok_or_else(|| invalid!("its input has no samples"))?;
    Ok((
        TensorType::new(op.b.ty(x)?.dtype, shape.into_iter().map(|size| size as i64)),
        x,
        len as i64,
    ))
}

fn ending(outer: &TensorType, len: i64) -> TensorType {
    outer.with_dims(outer.dims.iter().cloned().chain([len.into()]))
}

fn transform(op: &mut Op<'_, '_>, is_inverse: bool) -> Result<ValueId> {
    let ((outer, x, _), len) = (samples(op)?, op.count("fft_length")?);
    if len.count_ones() != 1 || len < 4 {
        return Err(unsupported!("its length is {len}; make it a power of two, from 4 up"));
    }
    op.importer.constants.spend(16 * len as usize)?;
    let (pairs, sign) = (len as f64 / 2.0, if is_inverse { 1.0 } else { -1.0 });
    let turn = (0..len / 2).map(|k| 2.0 * PI * k as f64 / pairs);
    let separating = (1..=len / 4).map(|k| PI * (k as f64 / pairs + 0.5));
    let parts = turn.chain(separating).flat_map(|angle| [angle.cos(), (sign * angle).sin()]);
    let (shape, one) = (
        [3 * len as usize / 4, 2],
        f64::from(if outer.dtype == I16 { i16::MAX.into() } else { i32::MAX }),
    );
    let twiddles = match outer.dtype {
        I16 | I32 => Constant::of_integers(
            outer.dtype,
            &shape,
            parts.map(|part| (0.5 + one * part).floor() as i32),
        )?,
        _ => Constant::new(&shape, &parts.map(|part| part as f32).collect::<Vec<_>>())?,
    };
    let args = args![x, op.b.constant(twiddles), is_inverse];
    let y = op.b.call(
        "arenite::signal_fft",
        args,
        ending(&outer, if is_inverse { len } else { len + 2 }),
    )?;
    if is_inverse && outer.dtype.is_float() { op.b.mul(y, (len as f64).recip()) } else { Ok(y) }
}

fn subtract_noise(op: &mut Op<'_, '_>) -> Result<Vec<ValueId>> {
    let (x, [channels]) = op.exactly(0)?;
    let ty = TensorType::new(I32, [channels as i64]);
    let names = [
        "smoothing",
        "one_minus_smoothing",
        "alternate_smoothing",
        "alternate_one_minus_smoothing",
    ];
    let shares = names.iter().map(|name| Ok(op.count(name)? as i32)).collect::<Result<Vec<_>>>()?;
    let ((name, noise), shares) =
        (op.own_state("noise", &ty)?, op.b.constant(Constant::new(&[4], &shares)?));
    let bits = [op.count("spectral_subtraction_bits")?, op.count("smoothing_bits")?];
    let args = args![
        noise,
        x,
        shares,
        op.count("min_signal_remaining")?,
        bits[0],
        bits[1],
        op.count("clamping")? != 0
    ];
    let made = op.b.call_many("arenite::signal_subtract_noise", args, vec![ty.clone(), ty])?;
    op.write(&name, made[0])?;
    Ok(vec![made[1], made[0]])
}

/// Input 0 behind so many of the samples that came before it, and its own length.
fn with_past(op: &mut Op<'_, '_>, kept: i64) -> Result<(ValueId, i64)> {
    let (outer, x, len) = samples(op)?;
    if kept == 0 {
        return Ok((x, len));
    }
    let (name, past) = op.own_state("past", &ending(&outer, kept))?;
    let joined = op.b.cat(&[past, x], -1)?;
    let latest = op.b.slice(joined, -1, len, len + kept)?;
    op.write(&name, latest)?;
    Ok((joined, len))
}

/// The frames of a call are whole once so many have been asked for before it.
fn framer(op: &mut Op<'_, '_>) -> Result<Vec<ValueId>> {
    let (size, step, is_filled) =
        (op.count("frame_size")?, op.count("frame_step")?, op.count("prefill")? != 0);
    if !(1..=size).contains(&step) {
        return Err(invalid!("its step of {step} does not fit frames of {size}"));
    }
    let early = if is_filled { 0 } else { (size - 1) / step };
    let (joined, len) = with_past(op, if is_filled { size - step } else { early * step })?;
    op.importer.spend((len / step) as usize)?;
    let frames = (0..len / step).map(|nth| op.b.slice(joined, -1, nth * step, nth * step + size));
    let frames = frames.collect::<Result<Vec<_>>>()?;
    let (name, seen) = op.own_state("frames", &TensorType::scalar(I32))?;
    let (is_whole, more) =
        (op.b.pointwise_to(DType::Bool, "ge", args![seen, early])?, op.b.add(seen, len / step)?);
    let more = op.b.pointwise("clamp.out", args![more, Arg::None, early])?;
    op.write(&name, more)?;
    Ok(vec![op.b.stack(&frames, -2)?, is_whole])
}

/// Gives a frame with its neighbours at every `step`th call. The first frame stands for those before it.
fn stacker(op: &mut Op<'_, '_>) -> Result<Vec<ValueId>> {
    let (x, [channels]) = op.exactly(0)?;
    let (right, step) = (op.count("stacker_right_context")?, op.count("stacker_step")?);
    let kept = op.count("stacker_left_context")? + right;
    let ty = TensorType::new(I16, [kept, channels as i64]);
    let ((past_name, past), (name, calls)) =
        (op.own_state("past", &ty)?, op.own_state("calls", &TensorType::scalar(I32))?);
    let is_first = op.b.pointwise_to(DType::Bool, "eq", args![calls, 0])?;
    let parts = [op.b.choose(is_first, x, past)?, op.b.unsqueeze(x, 0)?];
    let stack = op.b.cat(&parts, 0)?;
    let latest = op.b.slice(stack, 0, 1, kept + 1)?;
    op.write(&past_name, latest)?;
    // The count goes round `step` values once it is past the first whole stack.
    let first = right + 1;
    let calls = op.b.add(calls, 1)?;
    let wraps = op.b.pointwise_to(DType::Bool, "ge", args![calls, first + step])?;
    let calls = op.b.choose(wraps, first, calls)?;
    op.write(&name, calls)?;
    Ok(vec![op.b.flatten(stack)?, op.b.pointwise_to(DType::Bool, "eq", args![calls, first])?])
}

fn overlap_add(op: &mut Op<'_, '_>) -> Result<ValueId> {
    let ((mut outer, x, size), step) = (samples(op)?, op.count("frame_step")?);
    let frames =
        outer.dims.pop().and_then(|frames| frames.fixed()).filter(|_| (1..=size).contains(&step));
    let frames = frames.ok_or_else(|| invalid!("its step of {step} does not fit its frames"))?;
    let (name, mut tail) = op.own_state("tail", &ending(&outer, size - step))?;
    let (mut parts, wide) = (Vec::new(), outer.dtype.promote(I32));
    op.importer.spend(8 * frames as usize)?;
    for nth in 0..frames {
        let earlier = op.b.pad(tail, -1, [0.into(), step.into()])?;
        let (frame, earlier) = (op.b.select(x, -2, nth)?, op.b.cast(earlier, wide)?);
        let sum = op.b.add(earlier, frame)?;
        let sum = if wide == I32 { op.clamp(sum, [-32768.0, 32767.0])? } else { sum };
        let sum = op.b.cast(sum, outer.dtype)?;
        parts.push(op.b.slice(sum, -1, 0, step)?);
        tail = op.b.slice(sum, -1, step, size)?;
    }
    op.write(&name, tail)?;
    op.b.cat(&parts, -1)
}
