//! Averages and interpolation of pixels.

use super::coding::{Decoder, Encoder};
use crate::linalg::{Divisor, MOST_IN_LANES, Total, blocks, sum_in_lanes};
use crate::ops::dense::EMPTY;
use crate::ops::engine::{CHUNK, Elements, Result};
use crate::ops::pooling::Pooling;
use crate::{Arguments, Call, KernelError, TensorMut};

/// Sums this many terms.
type Sum = fn(&mut dyn Iterator<Item = f32>, usize) -> f32;

/// As PyTorch's pools do.
fn in_sequence(terms: &mut dyn Iterator<Item = f32>, _: usize) -> f32 {
    terms.sum()
}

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
    ///
    /// A mean of integers often lies just between two levels. There the rounding of PyTorch's own sum
    /// decides, so that sum is repeated, in the order that `sum` has.
    fn push(&mut self, terms: impl Iterator<Item = (usize, f32)> + Clone, divisor: f32, sum: Sum) {
        for block in blocks(0..self.channels, CHUNK) {
            let (totals, values) =
                (&mut [Total::default(); CHUNK], &mut [0.0; CHUNK][..block.len()]);
            for (pixel, weight) in terms.clone() {
                self.input.load(pixel * self.channels + block.start, values);
                for (total, &value) in totals.iter_mut().zip(&*values) {
                    total.add(self.decoder.decode(value) * weight);
                }
            }
            for ((value, total), channel) in values.iter_mut().zip(totals).zip(block.clone()) {
                let mut mean = total.value() / divisor;
                if self.encoder.is_near_tie(mean) && terms.clone().nth(MOST_IN_LANES).is_none() {
                    let term = |(pixel, weight): (usize, f32)| {
                        self.decoder.decode(self.input.get(pixel * self.channels + channel))
                            * weight
                    };
                    mean = sum(&mut terms.clone().map(term), terms.clone().count()) / divisor;
                }
                *value = self.encoder.encode(mean);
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
    let sum = if pool.adaptive && pool.window.outputs() == 1 { sum_in_lanes } else { in_sequence };
    for line in 0..if blend.channels == 0 { 0 } else { shape[0] * height.output } {
        let (top, y) = (line / height.output * height.input, line % height.output);
        for x in 0..width.output {
            let ranges = [0..1, pool.sources(&height, y), pool.sources(&width, x)];
            let pixels = ranges[1].clone().flat_map(|row| {
                ranges[2].clone().map(move |column| ((top + row) * width.input + column, 1.0))
            });
            blend.push(pixels, pool.divisor(divisor, [0, y, x], &ranges), sum);
        }
    }
    Ok(())
}

pub(super) fn bilinear(call: &Call<'_>) -> Result {
    let [batch, rows, columns, channels] = call.tensor(0)?.dims()?;
    let mut sizes = [0; 4];
    call.sides(1, &mut sizes).ok_or(KernelError::BadArgument(1))?;
    let ([height, width, ..], mut steps) = (sizes, call.floats(3)?);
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
        blend.push((0..4).map(corner), 1.0, in_sequence);
    }
    Ok(())
}
