//! The micro-kernel of every matrix product: a block of the result, held in registers.

use core::slice;

use super::vector::{Simd, Vector};
use crate::cores::Matrix;

/// `ROWS` rows of `VECTORS` vectors. Index it only by counters of loops over those constants:
/// any other index moves it from registers to memory.
pub(crate) struct Tile<S: Simd, const ROWS: usize, const VECTORS: usize>(
    pub(crate) [[S::F32; VECTORS]; ROWS],
);

impl<S: Simd, const ROWS: usize, const VECTORS: usize> Tile<S, ROWS, VECTORS> {
    #[inline(always)]
    pub(crate) fn zero(simd: S) -> Self {
        Self([[simd.zero(); VECTORS]; ROWS])
    }

    /// Adds the values of a matrix, which may have fewer rows and a partial last vector.
    #[inline(always)]
    pub(crate) fn add(&mut self, simd: S, place: &mut Matrix<'_>) {
        Self::check(place);
        for (i, vectors) in self.0.iter_mut().enumerate() {
            if i < place.rows() {
                let row = place.row(i);
                for (j, vector) in vectors.iter_mut().enumerate() {
                    *vector = *vector + simd.load_partial(Self::lanes(row, j));
                }
            }
        }
    }

    /// Overwrites the values of such a matrix.
    #[inline(always)]
    pub(crate) fn store(&self, simd: S, place: &mut Matrix<'_>) {
        Self::check(place);
        for (i, vectors) in self.0.iter().enumerate() {
            if i < place.rows() {
                let row = place.row(i);
                for (j, &vector) in vectors.iter().enumerate() {
                    simd.store_partial(vector, Self::lanes(row, j));
                }
            }
        }
    }

    /// This one check lets the compiler drop those of [`Self::lanes`].
    #[inline(always)]
    fn check(place: &Matrix<'_>) {
        assert!(place.columns() > (VECTORS - 1) * S::LANES);
    }

    #[inline(always)]
    fn lanes(row: &mut [f32], vector: usize) -> &mut [f32] {
        let rest = &mut row[vector * S::LANES..];
        if vector + 1 < VECTORS { &mut rest[..S::LANES] } else { rest }
    }

    /// For each `k` below `depth`, in order, adds `left[rows[i] + k]` times the vector at
    /// `right[columns[j] + k * step]` to vector `j` of row `i`. `each_step` is a chance to prefetch.
    /// That is done for so many `runs`, each so much further along `left`, and straight on along `right`.
    ///
    /// Panics if any of these is out of bounds. That is checked once, outside the loop.
    #[inline(always)]
    pub(crate) fn accumulate(
        &mut self,
        simd: S,
        (depth, [runs, run_step]): (usize, [usize; 2]),
        (left, rows): (&[f32], [usize; ROWS]),
        (right, columns, step): (&[f32], [usize; VECTORS], usize),
        mut each_step: impl FnMut(),
    ) {
        let (Some(last), Some(last_run)) = (depth.checked_sub(1), runs.checked_sub(1)) else {
            return;
        };
        let reach =
            (depth.saturating_mul(runs) - 1).saturating_mul(step).saturating_add(S::LANES - 1);
        let last = last_run.saturating_mul(run_step).saturating_add(last);
        assert!(rows.into_iter().fold(0, usize::max).saturating_add(last) < left.len());
        assert!(columns.into_iter().fold(0, usize::max).saturating_add(reach) < right.len());
        let mut right = right.as_ptr();
        for start in (0..runs).map(|run| run * run_step) {
            for k in start..start + depth {
                each_step();
                let mut vectors = [simd.zero(); VECTORS];
                for (vector, column) in vectors.iter_mut().zip(columns) {
                    // SAFETY: the last lane is at most at `column + reach`, which is within `right`.
                    *vector =
                        simd.load(unsafe { slice::from_raw_parts(right.add(column), S::LANES) });
                }
                for (sums, row) in self.0.iter_mut().zip(rows) {
                    // SAFETY: `row + last` is within `left`.
                    let factor = simd.splat(unsafe { *left.get_unchecked(row + k) });
                    for (sum, vector) in sums.iter_mut().zip(vectors) {
                        *sum = factor.mul_add(vector, *sum);
                    }
                }
                right = right.wrapping_add(step);
            }
        }
    }
}
