//! Embeddings and matrix products whose weights are integers, with a scale for each row or for
//! each group of columns in it.

use super::engine::{Elements, Result, expect_shape, expect_size, require, to_index};
use crate::linalg::Total;
use crate::{Call, DType, KernelError, Operator};

macro_rules! embedding {
    ($name:literal, $dtype:literal, $bits:literal, $out:literal) => {
        Operator::new(
            concat!(
                "quantized_decomposed::",
                $name,
                "(Tensor weight, Tensor weight_scales, ",
                "Tensor? weight_zero_points, int weight_quant_min, int weight_quant_max, ",
                "Tensor indices, ",
                $dtype,
                "out Tensor out)"
            ),
            |call| embedding(call, $bits, $out),
        )
    };
}

operators! {
    EMBEDDING_BYTE = embedding!("embedding_byte.out", "", 8, 6);
    EMBEDDING_BYTE_DTYPE = embedding!("embedding_byte.dtype_out", "int? dtype=None, ", 8, 7);
    EMBEDDING_4BIT = embedding!("embedding_4bit.out", "", 4, 6);
    EMBEDDING_4BIT_DTYPE = embedding!("embedding_4bit.dtype_out", "int? dtype=None, ", 4, 7);
    EMBEDDING_2BIT = embedding!("embedding_2bit.out", "", 2, 6);
    EMBEDDING_2BIT_DTYPE = embedding!("embedding_2bit.dtype_out", "int? dtype=None, ", 2, 7);

    MIXED_MM = Operator::new(
        "quantized_decomposed::mixed_mm.out(Tensor input, Tensor weight, Tensor weight_scales, \
         Tensor? weight_zero_points, out Tensor out)",
        mixed_mm,
    );
    MIXED_LINEAR = Operator::new(
        "quantized_decomposed::mixed_linear.out(Tensor input, Tensor weight, \
         Tensor weight_scales, Tensor? weight_zero_points, int? dtype=None, out Tensor out)",
        mixed_linear,
    );
}

/// A matrix of integers that stand for floats.
struct Weights<'c> {
    rows: usize,
    columns: usize,
    bits: usize,
    integers: Elements<'c>,
    groups: usize,
    scales: Elements<'c>,
    zero_points: Option<Elements<'c>>,
}

impl<'c> Weights<'c> {
    /// From the arguments `weight, weight_scales, weight_zero_points` at `position`.
    fn at(call: &'c Call<'_>, position: usize, bits: usize) -> Result<Self> {
        let (weight, scales) = (call.tensor(position)?, call.tensor(position + 1)?);
        if !matches!(weight.dtype(), DType::U8 | DType::I8) {
            return Err(KernelError::UnsupportedDType(weight.dtype()));
        }
        let [rows, bytes] = weight.dims()?;
        let [scaled_rows, groups] =
            scales.dims().or_else(|_| scales.dims().map(|[rows]| [rows, 1]))?;
        expect_size(rows, scaled_rows)?;
        require(groups > 0, "each row needs a scale")?;
        let zero_points = call.optional(position + 2, |call, position| {
            expect_shape(&scales.shape(), &call.tensor(position)?.shape())?;
            Elements::of(&call.tensor(position)?)
        })?;
        let (integers, scales) = (Elements::of(&weight)?, Elements::of(&scales)?);
        Ok(Self {
            rows,
            columns: bytes.saturating_mul(8 / bits),
            bits,
            integers,
            groups,
            scales,
            zero_points,
        })
    }

    /// Packed integers are offset by half their range. The first of two is in the high bits of its
    /// byte, but the first of four is in the low ones.
    #[inline]
    fn integer(&self, at: usize) -> i16 {
        let bytes = self.integers.bytes;
        match self.bits {
            4 => i16::from(bytes[at / 2] >> (4 - at % 2 * 4) & 0xf) - 8,
            2 => i16::from(bytes[at / 4] >> (at % 4 * 2) & 0x3) - 2,
            _ if self.integers.dtype == DType::I8 => bytes[at].cast_signed().into(),
            _ => bytes[at].into(),
        }
    }

    /// Calls `visit` with each column of a row, and the float there.
    #[inline]
    fn for_each_in_row(&self, row: usize, mut visit: impl FnMut(usize, f32)) {
        let len = self.columns.div_ceil(self.groups).max(1);
        for (group, first) in (row * self.groups..).zip((0..self.columns).step_by(len)) {
            let scale: f32 = self.scales.get(group);
            let zero_point = self.zero_points.map_or(0.0, |zero_points| zero_points.get(group));
            for column in first..self.columns.min(first + len) {
                visit(
                    column,
                    (f32::from(self.integer(row * self.columns + column)) - zero_point) * scale,
                );
            }
        }
    }
}

fn embedding(call: &Call<'_>, bits: usize, out: usize) -> Result {
    let (weights, indices) = (Weights::at(call, 0, bits)?, call.tensor(5)?);
    let mut shape = indices.shape();
    shape.push(weights.columns)?;
    let (count, indices, mut out) =
        (indices.numel(), Elements::indices(&indices)?, call.output(out, &shape)?);
    for nth in 0..count {
        let row = to_index(indices.get(nth), weights.rows)?;
        weights
            .for_each_in_row(row, |column, value| out.set(nth * weights.columns + column, value));
    }
    Ok(())
}

fn mixed_linear(call: &Call<'_>) -> Result {
    let ([rows, depth], weights) = (call.tensor(0)?.dims()?, Weights::at(call, 1, 8)?);
    expect_size(weights.columns, depth)?;
    let (input, mut out) =
        (Elements::of(&call.tensor(0)?)?, call.output(5, &[rows, weights.rows])?);
    for at in 0..out.numel() {
        let (line, mut sum) = (input.skip(at / weights.rows * depth), Total::default());
        weights
            .for_each_in_row(at % weights.rows, |k, weight| sum.add(line.get::<f32>(k) * weight));
        out.set(at, sum.value());
    }
    Ok(())
}

/// Here the rows that have the scales are the inner dimension of the product.
fn mixed_mm(call: &Call<'_>) -> Result {
    let ([rows, depth], weights) = (call.tensor(0)?.dims()?, Weights::at(call, 1, 8)?);
    expect_size(weights.rows, depth)?;
    expect_size(1, weights.groups)?;
    let (input, mut out) =
        (Elements::of(&call.tensor(0)?)?, call.output(4, &[rows, weights.columns])?);
    for at in 0..out.numel() {
        let (line, column) = (input.skip(at / weights.columns * depth), at % weights.columns);
        let term = |k| {
            let zero_point = weights.zero_points.map_or(0.0, |zero_points| zero_points.get(k));
            let integer = f32::from(weights.integer(k * weights.columns + column));
            line.get::<f32>(k) * (integer - zero_point) * weights.scales.get::<f32>(k)
        };
        out.set(at, Total::of((0..depth).map(term)));
    }
    Ok(())
}
