//! Fourier transforms, and what follows them in a front end for audio. A complex tensor has one more
//! dimension, of two, for its real and imaginary parts.

use super::engine::{Result, expect_shape, expect_size, require, spliced, to_size};
pub use crate::linalg::fft::Fft;
use crate::linalg::fft::{Pair, Part};
use crate::{Call, KernelError, Operator, Shape};

operators! {
    /// Along the last dimension of pairs. `roots` has a pair for each of [`Fft::turns`].
    FFT = Operator::new(
        "arenite::fft.out(Tensor self, Tensor roots, bool inverse, float scale, out Tensor out)",
        |call| with_float!(call.tensor(0)?.dtype(), F => complex::<F>(call)),
    )
    .not_in_stock();
    /// Of frames of `size` samples, one every `hop`. The last dimension becomes `[frames, size / 2 + 1, 2]`.
    RFFT = Operator::new(
        "arenite::rfft.out(Tensor self, Tensor roots, int size, float scale, int hop, Tensor? window, \
         out Tensor out)",
        |call| with_float!(call.tensor(0)?.dtype(), F => real::<F>(call)),
    )
    .not_in_stock();
    /// From `n + 1` bins to `2 n` samples.
    IRFFT = Operator::new(
        "arenite::irfft.out(Tensor self, Tensor roots, float scale, out Tensor out)",
        |call| with_float!(call.tensor(0)?.dtype(), F => real_inverse::<F>(call)),
    )
    .not_in_stock();
    MAGNITUDE = Operator::new(
        "arenite::magnitude.out(Tensor self, out Tensor out)",
        |call| match call.tensor(0)?.dtype().is_double() {
            true => of_each_pair(call, libm::hypot),
            false => of_each_pair(call, magnitude),
        },
    )
    .not_in_stock();
    /// The square of the magnitude.
    POWER = Operator::new(
        "arenite::power.out(Tensor self, out Tensor out)",
        |call| with_float!(call.tensor(0)?.dtype(), F => of_each_pair(call, |a: F, b| a * a + b * b)),
    )
    .not_in_stock();
    /// A linear layer whose outputs each read one run of the inputs. `runs` has the start and the length of
    /// each, and `weights` those of one output after another.
    FILTER_BANK = Operator::new(
        "arenite::filter_bank.out(Tensor self, Tensor weights, Tensor runs, out Tensor out)",
        filter_bank,
    )
    .not_in_stock();
}

/// The shape of the first argument, less its last dimension of two, and its pairs.
fn pairs<'c, T: Part>(call: &'c Call<'_>) -> Result<(Shape, &'c [Pair<T>])> {
    let input = call.tensor(0)?;
    expect_size(2, input.last_size())?;
    Ok((Shape::new(&input.shape()[..input.rank() - 1])?, input.data()?.as_chunks().0))
}

fn with_roots<'c, T: Part>(
    call: &'c Call<'_>,
    fft: Option<Fft>,
    is_real: bool,
) -> Result<(Fft, &'c [Pair<T>])> {
    let fft =
        fft.ok_or(KernelError::Invalid("the length must be a product of twos, threes and fives"))?;
    let roots = call.tensor(1)?;
    expect_shape(&[fft.table_len(is_real), 2], &roots.shape())?;
    Ok((fft, roots.data()?.as_chunks().0))
}

fn scale<T: Part>(values: &mut [T], factor: f64) {
    if factor != 1.0 {
        let factor = T::of(factor);
        values.iter_mut().for_each(|value| *value = *value * factor);
    }
}

fn complex<T: Part>(call: &Call<'_>) -> Result {
    let ((shape, input), is_inverse) = (pairs::<T>(call)?, call.bool(2)?);
    let len = shape.last().copied().unwrap_or(0);
    let (fft, roots) = with_roots(call, Fft::new(len), false)?;
    let out = call.output(4, &call.tensor(0)?.shape())?.data()?;
    for (input, out) in input.chunks_exact(len).zip(out.as_chunks_mut().0.chunks_exact_mut(len)) {
        fft.complex(input, roots, out);
        if is_inverse {
            out[1..].reverse();
        }
    }
    call.float(3).map(|factor| scale(out, factor))
}

fn real<T: Part>(call: &Call<'_>) -> Result {
    let (input, size, hop) = (call.tensor(0)?, to_size(call.int(2)?)?, to_size(call.int(4)?)?);
    let ((fft, roots), len) = (with_roots::<T>(call, Fft::of_real(size), true)?, input.last_size());
    require(hop > 0 && len >= size, "the signal must hold a frame, and the hop must be positive")?;
    let window = call.optional(5, Call::tensor)?.map(|window| window.data::<T>()).transpose()?;
    expect_size(size, window.map_or(size, <[T]>::len))?;
    let (frames, bins) = ((len - size) / hop + 1, size / 2 + 1);
    let out = call
        .output(6, &spliced(&input.shape(), input.rank() - 1, 1, &[frames, bins, 2])?)?
        .data()?;
    let (samples, window) = (input.data::<T>()?, window.map(|window| window.as_chunks().0));
    for (nth, out) in out.as_chunks_mut().0.chunks_exact_mut(bins).enumerate() {
        let frame = &samples[nth / frames * len + nth % frames * hop..][..size];
        fft.real(frame.as_chunks().0, window, roots, out);
    }
    call.float(3).map(|factor| scale(out, factor))
}

fn real_inverse<T: Part>(call: &Call<'_>) -> Result {
    let (shape, input) = pairs::<T>(call)?;
    let len = shape.last().map_or(0, |bins| bins.saturating_sub(1));
    let (fft, roots) = with_roots(call, Fft::new(len), true)?;
    let out = call.output(3, &spliced(&shape, shape.len() - 1, 1, &[2 * len])?)?.data()?;
    for (bins, out) in input.chunks_exact(len + 1).zip(out.as_chunks_mut().0.chunks_exact_mut(len))
    {
        fft.real_inverse(bins, roots, out);
    }
    call.float(2).map(|factor| scale(out, factor))
}

fn of_each_pair<T: Part>(call: &Call<'_>, function: impl Fn(T, T) -> T) -> Result {
    let (shape, input) = pairs::<T>(call)?;
    for (out, &[a, b]) in call.output(1, &shape)?.data()?.iter_mut().zip(input) {
        *out = function(a, b);
    }
    Ok(())
}

/// `hypotf` works in doubles, which a microcontroller has only in software.
fn magnitude(a: f32, b: f32) -> f32 {
    let power = a * a + b * b;
    if (1e-30..1e37).contains(&power) { libm::sqrtf(power) } else { libm::hypotf(a, b) }
}

fn filter_bank(call: &Call<'_>) -> Result {
    let (input, weights) = (call.tensor(0)?, call.tensor(1)?.data::<f32>()?);
    let (runs, len) = (call.tensor(2)?.data::<i32>()?.as_chunks::<2>().0, input.last_size());
    require(input.rank() > 0 && len > 0 && !runs.is_empty(), "a bank needs inputs and filters")?;
    let out =
        call.output(3, &spliced(&input.shape(), input.rank() - 1, 1, &[runs.len()])?)?.data()?;
    for (row, out) in input.data::<f32>()?.chunks_exact(len).zip(out.chunks_exact_mut(runs.len())) {
        let mut weights = weights;
        for (out, &[start, count]) in out.iter_mut().zip(runs) {
            let values = row.get(start as usize..).and_then(|rest| rest.get(..count as usize));
            let Some((values, own)) = values.zip(weights.split_off(..count as usize)) else {
                return Err(KernelError::Invalid("a run lies outside the inputs or the weights"));
            };
            *out =
                values.iter().zip(own).fold(0.0_f32, |sum, (value, weight)| sum + value * weight);
        }
    }
    Ok(())
}
