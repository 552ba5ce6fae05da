//! Averages and interpolation of pixels.

use super::coding::{Decoder, Encoder};
use crate::linalg::{Divisor, Total, blocks};
use crate::ops::dense::EMPTY;
use crate::ops::engine::{CHUNK, Elements, Result, to_size};
use crate::ops::pooling::Pooling;
use crate::{Arguments, Call, KernelError, TensorMut};

/// A call whose output pixels are weighted sums of its input's.
struct Blend<'c> {
    input: Elements<'c>,
    channels: usize,
    decoder: Decoder<'c>,
    encoder: Encoder,
    out: TensorMut<'c>,
    done: usize,
}

impl<'c> Blend<'c> {
    /// The arguments from the input's table on start at `position`.
    fn new(call: &'c Call<'_>, position: usize, shape: &[usize]) -> Result<Self> {
        let input = call.tensor(0)?;
        Ok(Self {
            input: Elements::of(&input)?,
            channels: input.dims::<4>()?[3],
            decoder: Decoder::at(call, position)?,
            encoder: Encoder::at(call, position + 3)?,
            out: call.output(position + 7, shape)?,
            done: 0,
        })
    }

    /// Writes the next pixel, from the positions of some of the input's and their weights.
    fn push(&mut self, terms: impl Iterator<Item = (usize, f32)> + Clone, divisor: f32) {
        for block in blocks(0..self.channels, CHUNK) {
            let (totals, values) =
                (&mut [Total::default(); CHUNK], &mut [0.0; CHUNK][..block.len()]);
            for (pixel, weight) in terms.clone() {
                self.input.load(pixel * self.channels + block.start, values);
                for (total, &value) in totals.iter_mut().zip(&*values) {
                    total.add(self.decoder.decode(value) * weight);
                }
            }
            for (value, total) in values.iter_mut().zip(totals) {
                *value = self.encoder.encode(total.value() / divisor);
            }
            self.out.store(self.done * self.channels + block.start, values);
        }
        self.done += 1;
    }
}

pub(super) fn average(
    call: &Call<'_>,
    (pooling, divisor): (Pooling<'_>, Divisor),
    position: usize,
) -> Result {
    let (pool, shape) = pooling.into_parts();
    let ([_, height, width], mut blend) = (pool.window.0, Blend::new(call, position, &shape)?);
    for line in 0..if blend.channels == 0 { 0 } else { shape[0] * height.output } {
        let (top, y) = (line / height.output * height.input, line % height.output);
        for x in 0..width.output {
            let ranges = [0..1, pool.sources(&height, y), pool.sources(&width, x)];
            let pixels = ranges[1].clone().flat_map(|row| {
                ranges[2].clone().map(move |column| ((top + row) * width.input + column, 1.0))
            });
            blend.push(pixels, pool.divisor(divisor, [0, y, x], &ranges));
        }
    }
    Ok(())
}

pub(super) fn bilinear(call: &Call<'_>) -> Result {
    let [batch, rows, columns, channels] = call.tensor(0)?.dims()?;
    let [height, width, ..] = call.sides(1).ok_or(KernelError::BadArgument(1))?;
    let ((height, width), mut steps) = ((to_size(height)?, to_size(width)?), call.floats(3)?);
    let (down, across) = steps.next().zip(steps.next()).ok_or(KernelError::BadArgument(3))?;
    if rows.min(columns).min(channels) == 0 {
        return Err(EMPTY);
    }
    let half = if call.bool(2)? { 0.0 } else { 0.5 };
    let taps = |at: usize, step: f64, len: usize| {
        let point = (step as f32 * (at as f32 + half) - half).max(0.0);
        let before = (point as usize).min(len - 1);
        let fraction = (point - before as f32).min(1.0);
        [(before, 1.0 - fraction), ((before + 1).min(len - 1), fraction)]
    };
    let mut blend = Blend::new(call, 4, &[batch, height, width, channels])?;
    for pixel in 0..batch * height * width {
        let (line, x) = (pixel / width, pixel % width);
        let (top, lines, places) =
            (line / height * rows, taps(line % height, down, rows), taps(x, across, columns));
        let corner = |nth: usize| {
            let ((row, above), (column, beside)) = (lines[nth / 2], places[nth % 2]);
            ((top + row) * columns + column, above * beside)
        };
        blend.push((0..4).map(corner), 1.0);
    }
    Ok(())
}
