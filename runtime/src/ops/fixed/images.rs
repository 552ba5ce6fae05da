//! Averages and interpolation of pixels.

use super::word;
use crate::linalg::mcu::pool;
use crate::ops::dense::EMPTY;
use crate::ops::engine::{Result, to_index};
use crate::ops::streaming::Form;
use crate::{Call, DType, Element};

pub(super) fn average_int8(call: &Call<'_>) -> Result {
    let ((sweep, mut stream), min, max) =
        (Form::Average.open(call)?, word(call, 5)?, word(call, 6)?);
    pool::of_sums(&sweep, &mut stream, |strip, sum| {
        mean(sum, strip.taps().clamp(1, i32::MAX as usize) as i32).max(min).min(max) as i8
    })
}

pub(super) fn average_int16(call: &Call<'_>) -> Result {
    let ((sweep, mut stream), min, max) =
        (Form::Average.open::<i16>(call)?, word(call, 5)?, word(call, 6)?);
    sweep.for_each_pixel(&mut stream, |strip, input, out| {
        let count = strip.taps().clamp(1, i32::MAX as usize) as i32;
        for (channel, slot) in out.iter_mut().enumerate() {
            let mut sum = 0_i32;
            strip.for_each_tap(|start, _| sum = sum.wrapping_add(input[start + channel].into()));
            *slot = mean(sum, count).max(min).min(max) as i16;
        }
    })
}

/// A tie goes away from zero.
fn mean(sum: i32, count: i32) -> i32 {
    sum.wrapping_add(count / 2 * sum.signum()) / count
}

pub(super) fn divide_sums(call: &Call<'_>) -> Result {
    let (sums, count, min, max) =
        (call.tensor(0)?, word(call, 1)?.max(1), word(call, 2)?, word(call, 3)?);
    let out = call.output(4, &sums.shape())?;
    let means = sums.data::<i32>()?.iter().map(|&sum| mean(sum, count).max(min).min(max));
    match out.dtype() {
        DType::I8 => {
            out.data::<i8>()?.iter_mut().zip(means).for_each(|(slot, mean)| *slot = mean as i8)
        }
        _ => out.data::<i16>()?.iter_mut().zip(means).for_each(|(slot, mean)| *slot = mean as i16),
    }
    Ok(())
}

pub(super) fn bilinear<T: Element + Into<i32>>(call: &Call<'_>) -> Result {
    let ([batch, height, width, channels], input) =
        (call.tensor(0)?.dims()?, call.tensor(0)?.data::<T>()?);
    let places = |position| call.tensor(position)?.data::<i32>().map(|words| words.as_chunks().0);
    let (rows, columns) = (places(1)?, places(2)?);
    let out = call.output(3, &[batch, rows.len(), columns.len(), channels])?.data::<T>()?;
    if channels == 0 {
        return Err(EMPTY);
    }
    let taps = |&[before, after, distance]: &[i32; 3], size| -> Result<_> {
        let distance = i64::from(distance as i16);
        Ok([
            (to_index(before.into(), size)?, 1024 - distance),
            (to_index(after.into(), size)?, distance),
        ])
    };
    for (pixel, out) in out.chunks_exact_mut(channels).enumerate() {
        let (line, across) = (pixel / columns.len(), taps(&columns[pixel % columns.len()], width)?);
        let (top, down) = (line / rows.len() * height, taps(&rows[line % rows.len()], height)?);
        for (channel, slot) in out.iter_mut().enumerate() {
            let corner = |nth: usize| {
                let ((row, above), (column, beside)) = (down[nth / 2], across[nth % 2]);
                let level: i32 = input[((top + row) * width + column) * channels + channel].into();
                i64::from(level) * above * beside
            };
            let sum: i64 = (0..4).map(corner).sum();
            *slot = ((sum + (sum.signum() << 19)) / (1 << 20)).cast();
        }
    }
    Ok(())
}
