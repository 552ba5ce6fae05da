//! What the operators built on `linalg` share: dtype dispatch, scratch and window arguments.

use bytemuck::Pod;

use super::engine::{Result, expect_size};
use crate::linalg::Axis;
use crate::{Call, DType, Element, KernelError, StaticCall, TensorMut};

/// Evaluates `$body` with `$T` standing for a float type, and refuses other dtypes.
macro_rules! with_real {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_real!($dtype, $T => $body; F32: f32, F64: f64, F16: half::f16, BF16: half::bf16)
    };
    ($dtype:expr, $T:ident => $body:expr; $($variant:ident: $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant if const { $crate::DType::$variant.is_linked() } => {
                type $T = $type;
                $body
            })*
            other => return Err($crate::KernelError::UnsupportedDType(other)),
        }
    };
}

/// The same for every dtype but bool.
macro_rules! with_summable {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::ops::dense::with_real!($dtype, $T => $body;
            F32: f32, F64: f64, F16: half::f16, BF16: half::bf16,
            U8: u8, I8: i8, I16: i16, I32: i32, I64: i64)
    };
}

pub(super) use {with_real, with_summable};

/// The elements of a tensor that may be `None`, and otherwise must have `len` of them.
pub(super) fn optional_data<'c, T: Element>(
    call: &'c Call<'_>,
    position: usize,
    len: usize,
) -> Result<Option<&'c [T]>> {
    let Some(tensor) = call.optional(position, Call::tensor)? else { return Ok(None) };
    expect_size(len, tensor.numel())?;
    tensor.data().map(Some)
}

/// `len` elements of the scratch that the operator declares.
pub(super) fn scratch<'c, T: Pod>(call: &'c Call<'_>, len: usize) -> Result<&'c mut [T]> {
    let short = KernelError::Invalid("a size is past its bound; export a higher bound");
    call.scratch().get_mut(..len).ok_or(short)
}

/// The floats of scratch in which to sum into a tensor. Sums of 16-bit floats would stall in their
/// own dtype: at 256 in `bfloat16`.
pub(super) fn widened_len(dtype: DType, numel: usize) -> usize {
    if dtype.is_float() && dtype.size() == 2 { numel } else { 0 }
}

/// The same in bytes, for argument 0.
pub(super) fn widened_bytes(call: &StaticCall<'_>) -> Result<usize> {
    let tensor = call.tensor(0)?;
    Ok(widened_len(tensor.dtype(), tensor.numel()).saturating_mul(size_of::<f32>()))
}

/// Lets `update` change `out`, by way of a copy in `wide` unless that is empty.
pub(super) fn update_widened(
    mut out: TensorMut<'_>,
    wide: &mut [f32],
    update: &mut dyn FnMut(TensorMut<'_>) -> Result,
) -> Result {
    if wide.is_empty() {
        return update(out);
    }
    out.elements().load(0, wide);
    update(TensorMut { dtype: DType::F32, bytes: bytemuck::cast_slice_mut(wide) })?;
    out.store(0, wide);
    Ok(())
}

/// `len` elements of the output at this position, which is scratch that is planned into the arena.
pub(super) fn planned_scratch<'c, T: Element>(
    call: &'c Call<'_>,
    position: usize,
    len: usize,
) -> Result<&'c mut [T]> {
    if len == 0 {
        return Ok(&mut []);
    }
    let scratch = call.output_as_is(position)?.data()?;
    let short = KernelError::PastBound { needed: len, bound: scratch.len() };
    scratch.get_mut(..len).ok_or(short)
}

/// A list argument that has a value for each of a window's last `rank` axes, or one for them all,
/// as values for depth, height and width. Axes before those have `unit`; an empty list gives `None`.
pub(super) fn per_axis(
    call: &Call<'_>,
    position: usize,
    rank: usize,
    unit: usize,
) -> Result<Option<[usize; 3]>> {
    let items = call.int_items(position)?;
    let count = match items.len() {
        0 => return Ok(None),
        1 => rank,
        len => expect_size(rank, len).map(|()| 1)?,
    };
    let mut values = [unit; 3];
    for (slots, item) in values[3 - rank..].chunks_mut(count).zip(items) {
        let negative = KernelError::Invalid("a window's sizes must not be negative");
        slots.fill(item?.try_into().map_err(|_| negative)?);
    }
    Ok(Some(values))
}

/// Up to three trailing sizes of a tensor, as depth, height and width.
pub(super) fn spatial(sizes: &[usize]) -> [usize; 3] {
    let mut all = [1; 3];
    all.iter_mut().rev().zip(sizes.iter().rev()).for_each(|(slot, &size)| *slot = size);
    all
}

/// Overwrites the sizes with the output lengths of the last axes.
pub(super) fn set_outputs(sizes: &mut [usize], axes: &[Axis; 3]) {
    sizes.iter_mut().rev().zip(axes.iter().rev()).for_each(|(size, axis)| *size = axis.output);
}

pub(super) const EMPTY: KernelError =
    KernelError::Invalid("only the batch of a fused operator may be empty");

pub(super) const NO_WINDOW_FITS: KernelError = KernelError::Invalid(
    "the window must fit the padded input, with a positive size, stride and dilation below 2^30",
);
