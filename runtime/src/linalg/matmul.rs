//! The product of two matrices.

use super::Number;
use super::gemm::{self, Columns, Gemm, Rows};
use super::matvec::{DotProducts, SumOfRows};
use super::sum::in_blocks;
use crate::cores::{Cores, Matrix, PER_VALUE};
use crate::simd::HAS_VECTORS;

/// `out[rows, columns] = left[rows, depth] × right[depth, columns]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matmul {
    pub(crate) rows: usize,
    pub(crate) depth: usize,
    pub(crate) columns: usize,
    /// Whether `right` is stored as `[columns, depth]`, like the weight of a linear layer.
    pub(crate) transposed: bool,
}

/// Up to this many rows, packing the right operand costs more than it saves.
const FEW_ROWS: usize = 2;

impl Matmul {
    /// One value of the product, before it is rounded to `T`.
    pub(crate) fn reference<T: Number>(
        &self,
        left: &[T],
        right: &[T],
        row: usize,
        column: usize,
    ) -> T::Sum {
        let (start, step) =
            if self.transposed { (column * self.depth, 1) } else { (column, self.columns) };
        let factors = &left[row * self.depth..][..self.depth];
        in_blocks::<T>(self.depth, |block| {
            block.fold(T::Sum::default(), |sum, k| {
                T::add_product(sum, factors[k].widen(), right[start + k * step].widen())
            })
        })
    }

    /// The floats of scratch that [`run`](Self::run) needs, for these sizes or smaller ones.
    pub(crate) fn scratch_len(&self) -> usize {
        let packs = self.rows > FEW_ROWS && self.columns > 1;
        if packs { gemm::scratch_len(self.depth, self.columns) } else { 0 }
    }

    /// The whole product, by the tuned path.
    pub(crate) fn run(
        &self,
        cores: Cores<'_>,
        left: &[f32],
        right: &[f32],
        out: &mut [f32],
        scratch: &mut [f32],
    ) {
        let Matmul { rows, depth, columns, transposed } = *self;
        let level = cores.level;
        let dot_products = |matrix: &[f32], vector: &[f32], out: &mut [f32]| {
            cores.for_work(matrix.len().saturating_mul(PER_VALUE / 2)).runs(
                out,
                1,
                |first, out| {
                    level.run(DotProducts {
                        matrix: &matrix[first * depth..],
                        step: depth,
                        vector,
                        out,
                    });
                },
            );
        };
        if out.is_empty() || depth == 0 {
            out.fill(0.0);
        } else if columns == 1 {
            dot_products(left, right, out);
        } else if rows <= FEW_ROWS || !HAS_VECTORS {
            for (vector, out) in left.chunks_exact(depth).zip(out.chunks_exact_mut(columns)) {
                if transposed {
                    dot_products(right, vector, out);
                    continue;
                }
                let crew = cores.for_work(right.len().saturating_mul(PER_VALUE / 2));
                crew.runs(out, 1, |first, out| {
                    level.run(SumOfRows { vector, matrix: &right[first..], step: columns, out });
                });
            }
        } else {
            let gemm = Gemm { depth, left, bias: None, out: Matrix::of(out, columns) };
            if transposed {
                gemm.run(cores, &Columns { values: right, depth }, scratch);
            } else {
                gemm.run(cores, &Rows { values: right, columns }, scratch);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use half::f16;
    use proptest::prelude::*;

    use super::super::testing::{assert_on_all_cores, config, junk, length, whole_numbers};
    use super::*;
    use crate::simd::Level;

    fn assert_matches_reference(matmul: Matmul, seed: u64) {
        let Matmul { rows, depth, columns, .. } = matmul;
        let left = whole_numbers(rows * depth, seed);
        let right = whole_numbers(depth * columns, !seed);
        let want: Vec<f32> = (0..rows * columns)
            .map(|i| matmul.reference(&left, &right, i / columns, i % columns))
            .collect();
        let run = |cores: Cores<'_>| {
            let mut out = junk(want.len());
            matmul.run(cores, &left, &right, &mut out, &mut junk(matmul.scratch_len()));
            out
        };
        assert_on_all_cores(run, &want, 0.0);
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn the_tuned_product_matches_the_reference(
            rows in length(20), depth in length(320), columns in length(120),
            transposed: bool, seed: u64,
        ) {
            assert_matches_reference(Matmul { rows, depth, columns, transposed }, seed);
        }
    }

    #[test]
    fn a_result_too_large_for_the_cache_is_still_right() {
        let matmul = Matmul { rows: 701, depth: 150, columns: 131, transposed: false };
        assert_matches_reference(matmul, 1);
    }

    #[test]
    fn the_alignment_of_the_scratch_changes_no_bit() {
        let matmul = Matmul { rows: 5, depth: 200, columns: 50, transposed: true };
        let values: Vec<f32> = (0..10_000).map(|i| (i as f32).sin()).collect();
        let mut scratch = junk(matmul.scratch_len() + 16);
        let mut product = |skip: usize| {
            let (mut out, scratch) = (junk(250), &mut scratch[skip..][..matmul.scratch_len()]);
            matmul.run(Cores::one(Level::current()), &values[..1000], &values, &mut out, scratch);
            out
        };
        let first = product(0);
        assert!((1..16).all(|skip| product(skip) == first));
    }

    #[test]
    fn halves_are_summed_in_single_precision_and_integers_wrap() {
        let dot = |depth| Matmul { rows: 1, depth, columns: 1, transposed: false };
        assert_eq!(dot(3000).reference(&[f16::ONE; 3000], &[f16::ONE; 3000], 0, 0), 3000.0);
        assert_eq!(dot(2).reference(&[i64::MAX, 3], &[2, 4], 0, 0), 10);
    }
}
