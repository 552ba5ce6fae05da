//! Products of a vector and a matrix. Each value of the matrix is used once, so it is not packed.

use super::blocks;
use super::sum::SHORT;
use crate::simd::{HAS_VECTORS, Kernel, Simd, Vector};

/// Rows of the matrix that are read side by side.
const STREAMS: usize = 4;

/// The columns of a long sum whose parts wait on the stack.
const COLUMNS: usize = if HAS_VECTORS { 1024 } else { 16 };

/// `out = vector × matrix`.
pub(super) struct SumOfRows<'a> {
    pub(super) vector: &'a [f32],
    pub(super) matrix: &'a [f32],
    /// From one row of the matrix to the next.
    pub(super) step: usize,
    pub(super) out: &'a mut [f32],
}

impl Kernel for SumOfRows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Self { vector, matrix, step, out } = self;
        if vector.len() <= SHORT {
            return sum_rows(simd, vector, (matrix, step), out);
        }
        let part = &mut [0.0; COLUMNS];
        out.fill(0.0);
        for rows in blocks(0..vector.len(), SHORT) {
            for columns in blocks(0..out.len(), COLUMNS) {
                let (part, start) = (&mut part[..columns.len()], rows.start * step + columns.start);
                sum_rows(simd, &vector[rows.clone()], (&matrix[start..], step), part);
                out[columns].iter_mut().zip(part).for_each(|(total, part)| *total += *part);
            }
        }
    }
}

#[inline(always)]
fn sum_rows<S: Simd>(simd: S, vector: &[f32], (matrix, step): (&[f32], usize), out: &mut [f32]) {
    out.fill(0.0);
    let (groups, rest) = vector.as_chunks::<STREAMS>();
    let from_row = |row: usize| (&matrix[row * step..], step);
    for (group, &factors) in groups.iter().enumerate() {
        add_rows(simd, factors, from_row(group * STREAMS), out);
    }
    for (row, &factor) in (groups.len() * STREAMS..).zip(rest) {
        add_rows(simd, [factor], from_row(row), out);
    }
}

#[inline(always)]
fn add_rows<S: Simd, const N: usize>(
    simd: S,
    factors: [f32; N],
    (matrix, step): (&[f32], usize),
    out: &mut [f32],
) {
    let rows: [&[f32]; N] = core::array::from_fn(|i| &matrix[i * step..][..out.len()]);
    simd.for_each_vector(
        out.len(),
        #[inline(always)]
        |lanes| {
            let mut sum = simd.load_partial(&out[lanes.clone()]);
            for (row, factor) in rows.into_iter().zip(factors) {
                sum = simd.load_partial(&row[lanes.clone()]).mul_add(simd.splat(factor), sum);
            }
            simd.store_partial(sum, &mut out[lanes]);
        },
    );
}

/// `out = matrix × vector`.
pub(super) struct DotProducts<'a> {
    pub(super) matrix: &'a [f32],
    /// From one row of the matrix to the next.
    pub(super) step: usize,
    pub(super) vector: &'a [f32],
    pub(super) out: &'a mut [f32],
}

impl Kernel for DotProducts<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let depth = self.vector.len();
        for block in blocks(0..self.out.len(), STREAMS) {
            let indices: [usize; STREAMS] =
                core::array::from_fn(|i| (block.start + i).min(block.end - 1));
            let mut totals = [0.0; STREAMS];
            for part in blocks(0..depth, SHORT * S::LANES) {
                let rows = indices.map(|row| &self.matrix[row * self.step..][part.clone()]);
                let (vector, mut sums) = (&self.vector[part], [simd.zero(); STREAMS]);
                simd.for_each_vector(
                    vector.len(),
                    #[inline(always)]
                    |lanes| {
                        let factors = simd.load_partial(&vector[lanes.clone()]);
                        for (sum, row) in sums.iter_mut().zip(rows) {
                            *sum = simd.load_partial(&row[lanes.clone()]).mul_add(factors, *sum);
                        }
                    },
                );
                for (total, sum) in totals.iter_mut().zip(sums) {
                    *total += sum.sum();
                }
            }
            for (row, total) in indices.into_iter().zip(totals) {
                self.out[row] = total;
            }
        }
    }
}
