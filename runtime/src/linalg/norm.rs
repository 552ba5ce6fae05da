//! The parts of layer, group and batch normalisation.
//!
//! These are plain loops for every float type, shaped so that the compiler vectorises them inside
//! [`vectorized`](crate::simd::vectorized).

use super::sum::sum_of;
use super::{Number, Real};

/// The mean of the squares of some values.
#[inline(always)]
pub(crate) fn mean_square(values: &[f32]) -> f32 {
    sum_of([values], |x| x * x) / values.len() as f32
}

/// The mean and the biased variance of some values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Moments<R> {
    pub(crate) mean: R,
    pub(crate) variance: R,
}

impl<R: Real> Moments<R> {
    /// In two passes, since the mean of squares less the squared mean can cancel to nothing. As in
    /// PyTorch, no values have a mean of zero and a variance of NaN.
    #[inline(always)]
    pub(crate) fn of<'a, T: Number<Sum = R> + 'a>(
        runs: impl Iterator<Item = &'a [T]> + Clone,
    ) -> Self {
        let count: usize = runs.clone().map(<[T]>::len).sum();
        let mean = sum_of(runs.clone(), |x| x) / R::from_count(count.max(1));
        let squares = sum_of(runs, |x| (x - mean) * (x - mean));
        Moments { mean, variance: squares / R::from_count(count) }
    }

    /// The map to a mean of zero and a variance of one.
    #[inline(always)]
    pub(crate) fn standardizer(self, epsilon: f64) -> Standardizer<R> {
        Standardizer {
            mean: self.mean,
            scale: R::ONE / (self.variance + R::from_f64(epsilon)).sqrt(),
        }
    }
}

/// The map from x to `(x - mean) * scale`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Standardizer<R> {
    pub(crate) mean: R,
    pub(crate) scale: R,
}

impl<R: Real> Standardizer<R> {
    /// Maps the values in place, then applies one weight and one bias to them all.
    #[inline(always)]
    pub(crate) fn apply<T: Number<Sum = R>>(
        self,
        values: &mut [T],
        weight: Option<R>,
        bias: Option<R>,
    ) {
        let (scale, bias) = (self.scale * weight.unwrap_or(R::ONE), bias.unwrap_or_default());
        for value in values {
            *value = T::narrow((value.widen() - self.mean) * scale + bias);
        }
    }

    /// Maps the values in place, then applies to each its own weight and bias.
    #[inline(always)]
    pub(crate) fn apply_each<T: Number<Sum = R>, P: Number<Sum = R>>(
        self,
        values: &mut [T],
        weight: Option<&[P]>,
        bias: Option<&[P]>,
    ) {
        let (weight, bias) = (weight.map(|w| &w[..values.len()]), bias.map(|b| &b[..values.len()]));
        for i in 0..values.len() {
            let x = (values[i].widen() - self.mean) * self.scale;
            let x = weight.map_or(x, |weight| x * weight[i].widen());
            values[i] = T::narrow(bias.map_or(x, |bias| x + bias[i].widen()));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn a_small_variance_survives_a_large_mean() {
        let values: Vec<f32> = (0..50).map(|i| 10_000.0 + (i % 2) as f32).collect();
        let moments = Moments::of([&values[..37], &values[37..]].into_iter());
        assert_eq!(moments, Moments { mean: 10_000.5, variance: 0.25 });
    }

    #[test]
    fn the_mean_of_a_large_flat_image_does_not_drift_in_one_run_or_in_many() {
        let values = std::vec![0.7_f32; 1 << 20];
        for run in [1, 100, values.len()] {
            let mean = Moments::of(values.chunks(run)).mean;
            assert!((mean - 0.7).abs() < 1e-6, "{mean} in runs of {run}");
        }
    }

    #[test]
    fn a_sum_with_an_infinite_term_is_infinite() {
        assert_eq!(sum_of([&[f32::INFINITY][..], &[1.0]], |x| x), f32::INFINITY);
    }
}
