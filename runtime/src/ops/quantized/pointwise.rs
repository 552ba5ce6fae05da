//! Functions of one or two elements.

use super::coding::{Decoder, Encoder};
use crate::ops::engine::{Elementwise, Result, expect_size, greater, lesser, require};
use crate::simd::vectorized;
use crate::whole::nearest_whole;
use crate::{Call, DType, KernelError};

pub(super) fn lookup(call: &Call<'_>) -> Result {
    let (input, table) = (call.tensor(0)?, call.tensor(1)?);
    expect_size(1, input.dtype().size()).and(expect_size(256, table.numel()))?;
    let (entries, width) = (table.bytes()?, table.dtype().size());
    let out = call.output(2, &input.shape())?.bytes_of(table.dtype())?;
    let Ok(entries) = <&[u8; 256]>::try_from(entries) else {
        for (slot, &byte) in out.chunks_exact_mut(width).zip(input.bytes()?) {
            slot.copy_from_slice(&entries[usize::from(byte) * width..][..width]);
        }
        return Ok(());
    };
    if !input.is_in_place() {
        out.copy_from_slice(input.bytes()?);
    }
    let (quads, rest) = out.as_chunks_mut::<4>();
    quads.iter_mut().for_each(|quad| *quad = quad.map(|byte| entries[usize::from(byte)]));
    rest.iter_mut().for_each(|byte| *byte = entries[usize::from(*byte)]);
    Ok(())
}

pub(super) fn piecewise(call: &Call<'_>) -> Result {
    let (starts, lines) = (call.tensor(1)?.data::<i16>()?, call.tensor(2)?.data::<f32>()?);
    expect_size(2 * starts.len(), lines.len())?;
    require(!starts.is_empty(), "a function needs at least one piece")?;
    Elementwise::new(call, &[0], 3)?.in_dtype(DType::F32).map(|level: f32| {
        let piece = starts.partition_point(|&start| f32::from(start) <= level).saturating_sub(1);
        let [first, slope] = lines.as_chunks().0[piece];
        nearest_whole(first + slope * (level - f32::from(starts[piece])))
    })
}

pub(super) fn binary(call: &Call<'_>) -> Result {
    let (decoders, encoder) =
        ([Decoder::at(call, 3)?, Decoder::at(call, 6)?], Encoder::at(call, 9)?);
    let combine: fn(&mut [f32], &[f32], Decoder<'_>) = match call.string(2)? {
        "add" => |a, b, decoder| zip(a, b, decoder, |a, b| a + b),
        "sub" => |a, b, decoder| zip(a, b, decoder, |a, b| a - b),
        "mul" => |a, b, decoder| zip(a, b, decoder, |a, b| a * b),
        "div" => |a, b, decoder| zip(a, b, decoder, |a, b| a / b),
        "maximum" => |a, b, decoder| zip(a, b, decoder, greater),
        "minimum" => |a, b, decoder| zip(a, b, decoder, lesser),
        "prelu" => |a, b, decoder| zip(a, b, decoder, |a, b| if a > 0.0 { a } else { a * b }),
        _ => return Err(KernelError::Invalid("this runtime lacks the operation; upgrade it")),
    };
    Elementwise::new(call, &[0, 1], 13)?.in_dtype(DType::F32).run(&|values, others, _| {
        decoders[0].decode_all(values);
        combine(values, others, decoders[1]);
        encoder.encode_all(values);
    })
}

#[inline(always)]
fn zip(
    values: &mut [f32],
    others: &[f32],
    decoder: Decoder<'_>,
    function: impl Fn(f32, f32) -> f32,
) {
    vectorized(
        #[inline(always)]
        move || {
            for (value, &other) in values.iter_mut().zip(others) {
                *value = function(*value, decoder.decode(other));
            }
        },
    );
}

pub(super) fn unpack(call: &Call<'_>) -> Result {
    let (packed, out) = (call.tensor(0)?.data::<i8>()?, call.output_as_is(1)?.data::<i8>()?);
    expect_size(out.len().div_ceil(2), packed.len())?;
    for (pair, &byte) in out.chunks_mut(2).zip(packed) {
        pair[pair.len() - 1] = byte >> 4;
        pair[0] = byte << 4 >> 4;
    }
    Ok(())
}
