//! Softmax and its logarithm, in place.

use super::sum::SHORT;
use super::{Number, Real, Total};
use crate::cores::{Cores, PER_VALUE};
use crate::simd::{Kernel, Simd, Vector, math};

/// A softmax over the middle dimension of `[_, len, inner]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Softmax {
    pub(crate) len: usize,
    pub(crate) inner: usize,
    pub(crate) log: bool,
}

impl Softmax {
    pub(crate) fn reference<T: Number<Sum: Real>>(&self, values: &mut [T]) {
        if values.is_empty() {
            return;
        }
        for block in values.chunks_exact_mut(self.len * self.inner) {
            for start in 0..self.inner {
                let line = block[start..].iter().step_by(self.inner).map(|x| x.widen());
                let max = line.clone().fold(block[start].widen(), |a, b| if b > a { b } else { a });
                let sum = Total::of(line.map(|x| (x - max).exp()));
                let log_sum = self.log.then(|| sum.ln());
                for value in block[start..].iter_mut().step_by(self.inner) {
                    let x = value.widen() - max;
                    *value = T::narrow(log_sum.map_or_else(|| x.exp() / sum, |log| x - log));
                }
            }
        }
    }

    /// By the tuned path, if the dimension is the last.
    pub(crate) fn run(&self, cores: Cores<'_>, values: &mut [f32]) {
        if self.inner == 1 && self.len > 0 {
            let (level, crew) = (cores.level, cores.for_work(values.len() * 3 * PER_VALUE));
            crew.runs(values, self.len, |_, values| {
                level.run(Rows { values, len: self.len, log: self.log });
            });
        } else {
            self.reference(values);
        }
    }
}

struct Rows<'a> {
    values: &'a mut [f32],
    len: usize,
    log: bool,
}

impl Kernel for Rows<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        for row in self.values.chunks_exact_mut(self.len) {
            let max = greatest(simd, row);
            if self.log {
                let log_sum = Real::ln(exponentiate(simd, row, max, false));
                row.iter_mut().for_each(|x| *x = *x - max - log_sum);
            } else {
                let sum = exponentiate(simd, row, max, true);
                multiply(simd, row, 1.0 / sum);
            }
        }
    }
}

/// The greatest value. If there is a NaN it is any value, since the whole row comes out NaN anyway.
#[inline(always)]
pub(super) fn greatest<S: Simd>(simd: S, row: &[f32]) -> f32 {
    let simd = simd.wide();
    let mut max = simd.splat(f32::NEG_INFINITY);
    simd.for_each_vector(
        row.len(),
        #[inline(always)]
        |lanes| {
            max = simd.load_or(&row[lanes], f32::NEG_INFINITY).at_least(max);
        },
    );
    max.greatest()
}

/// The sum of e to the power of each value less `max`. With `keep`, the terms replace the values.
#[inline(always)]
pub(super) fn exponentiate<S: Simd>(simd: S, row: &mut [f32], max: f32, keep: bool) -> f32 {
    let (simd, mut total) = (simd.wide(), 0.0);
    for part in row.chunks_mut(SHORT * S::LANES) {
        let mut sum = simd.zero();
        simd.for_each_vector(
            part.len(),
            #[inline(always)]
            |lanes| {
                let values = &mut part[lanes];
                let terms =
                    math::exp(simd, simd.load_or(values, f32::NEG_INFINITY) - simd.splat(max));
                sum = sum + terms;
                if keep {
                    simd.store_partial(terms, values);
                }
            },
        );
        total += sum.sum();
    }
    total
}

#[inline(always)]
pub(super) fn multiply<S: Simd>(simd: S, row: &mut [f32], factor: f32) {
    simd.for_each_vector(
        row.len(),
        #[inline(always)]
        |lanes| {
            let values = &mut row[lanes];
            simd.store_partial(simd.load_partial(values) * simd.splat(factor), values);
        },
    );
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::super::testing::{assert_close, assert_on_all_cores, config, length, whole_numbers};
    use super::*;

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn the_tuned_softmax_matches_the_reference(
            len in length(70), log: bool, seed: u64, place: usize,
            odd in prop::sample::select(&[0.5, 1e4, f32::NEG_INFINITY, f32::INFINITY, f32::NAN]),
        ) {
            let softmax = Softmax { len, inner: 1, log };
            let mut values = whole_numbers(3 * len, seed);
            if len > 0 {
                values[place % (3 * len)] = odd;
            }
            let mut want = values.clone();
            softmax.reference(&mut want);
            let run = |cores: Cores<'_>| {
                let mut got = values.clone();
                softmax.run(cores, &mut got);
                got
            };
            assert_on_all_cores(run, &want, 1e-6);
        }
    }

    #[test]
    fn the_reference_normalises_along_an_inner_dimension() {
        let mut values = [0.0, 1000.0, 3f32.ln(), f32::NEG_INFINITY];
        Softmax { len: 2, inner: 2, log: false }.reference(&mut values);
        assert_close(&values, &[0.25, 1.0, 0.75, 0.0], 1e-6);
    }
}
