//! Operators that go through the rows of their operands.

use super::coding::{Decoder, Encoder, Rescale, level};
use crate::linalg::{Real, Total, blocks};
use crate::ops::dense::optional_data;
use crate::ops::engine::{CHUNK, Elements, Result, expect_size, greater};
use crate::{Call, TensorMut};

/// A tensor whose rows are replaced one after another.
struct Rows<'c> {
    values: TensorMut<'c>,
    len: usize,
    decoder: Decoder<'c>,
    encoder: Encoder,
}

impl<'c> Rows<'c> {
    fn new(call: &'c Call<'_>, out: usize) -> Result<Self> {
        Ok(Self {
            len: call.tensor(0)?.shape().last().map_or(1, |&len| len.max(1)),
            values: call.copy_to_output(0, out)?,
            decoder: Decoder::at(call, 1)?,
            encoder: Encoder::at(call, 4)?,
        })
    }

    fn starts(&self) -> impl Iterator<Item = usize> + use<> {
        (0..self.values.numel()).step_by(self.len)
    }

    fn visit(&self, start: usize, mut visit: impl FnMut(f32)) {
        for block in blocks(0..self.len, CHUNK) {
            let values = &mut [0.0; CHUNK][..block.len()];
            self.values.elements().load(start + block.start, values);
            values.iter().for_each(|&value| visit(self.decoder.decode(value)));
        }
    }

    fn sum(&self, start: usize, term: impl Fn(f32) -> f32) -> f32 {
        let mut total = Total::default();
        self.visit(start, |value| total.add(term(value)));
        total.value()
    }

    /// `function` is given each value and its place in the row.
    fn replace(&mut self, start: usize, function: impl Fn(f32, usize) -> f32) {
        for block in blocks(0..self.len, CHUNK) {
            let values = &mut [0.0; CHUNK][..block.len()];
            self.values.elements().load(start + block.start, values);
            for (value, place) in values.iter_mut().zip(block.clone()) {
                *value = self.encoder.encode(function(self.decoder.decode(*value), place));
            }
            self.values.store(start + block.start, values);
        }
    }
}

pub(super) fn softmax(call: &Call<'_>) -> Result {
    let (mut rows, is_log) = (Rows::new(call, 9)?, call.bool(8)?);
    for start in rows.starts() {
        let mut max = f32::NEG_INFINITY;
        rows.visit(start, |value| max = greater(max, value));
        let sum = rows.sum(start, |value| Real::exp(value - max));
        let log = Real::ln(sum);
        rows.replace(start, |x, _| if is_log { x - max - log } else { Real::exp(x - max) / sum });
    }
    Ok(())
}

pub(super) fn layer_norm(call: &Call<'_>) -> Result {
    let (mut rows, epsilon) = (Rows::new(call, 11)?, call.float(10)? as f32);
    let (weight, bias) =
        (optional_data::<f32>(call, 8, rows.len)?, optional_data(call, 9, rows.len)?);
    for start in rows.starts() {
        let mean = rows.sum(start, |value| value) / rows.len as f32;
        let variance = rows.sum(start, |value| (value - mean) * (value - mean)) / rows.len as f32;
        let scale = 1.0 / Real::sqrt(variance + epsilon);
        rows.replace(start, |value, place| {
            let scaled = (value - mean) * scale * weight.map_or(1.0, |weight| weight[place]);
            scaled + bias.map_or(0.0, |bias| bias[place])
        });
    }
    Ok(())
}

pub(super) fn matmul(call: &Call<'_>) -> Result {
    let (left, right) = (call.tensor(0)?, call.tensor(1)?);
    let ([batch, rows, depth], [other_batch, other_depth, columns]) = (left.dims()?, right.dims()?);
    expect_size(batch, other_batch).and(expect_size(depth, other_depth))?;
    let (left, right) = (Elements::of(&left)?, Elements::of(&right)?);
    let (zero_points, encoder) = ([level(call, 2)?, level(call, 3)?], Encoder::of_steps(call, 5)?);
    let rescale = Rescale::at(call, 4)?;
    let is_shared = rescale.outputs() == 1;
    expect_size(if is_shared { 1 } else { columns }, rescale.outputs())?;
    let centered = |value: i16, nth: usize| i64::from(value) - i64::from(zero_points[nth]);
    let mut out = call.output(8, &[batch, rows, columns])?;
    for row in 0..if columns == 0 { 0 } else { batch * rows } {
        for block in blocks(0..columns, CHUNK) {
            let (sums, values) =
                (&mut [0_i64; CHUNK][..block.len()], &mut [0; CHUNK][..block.len()]);
            for k in 0..depth {
                let factor = centered(left.get(row * depth + k), 0);
                right.load((row / rows * depth + k) * columns + block.start, values);
                for (sum, &value) in sums.iter_mut().zip(&*values) {
                    *sum = sum.wrapping_add(factor * centered(value, 1));
                }
            }
            for (column, &sum) in block.zip(&*sums) {
                let steps = rescale.steps(if is_shared { 0 } else { column }, sum);
                out.set(row * columns + column, encoder.encode(steps));
            }
        }
    }
    Ok(())
}
