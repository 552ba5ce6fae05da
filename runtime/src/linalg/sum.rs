//! Long sums. A running sum of like values rounds the same way at each step, so it drifts: by 1% over
//! a million terms in `f32`.

use core::ops::Range;

use super::{Number, Real, blocks};

/// The most terms in a plain running sum, whose drift is then below 3 parts in 100,000.
pub(crate) const SHORT: usize = 2048;

/// A sum in which what each addition rounds off goes into the next.
#[derive(Clone, Copy, Default)]
pub(crate) struct Total<R> {
    value: R,
    rounded_off: R,
}

impl<R: Real> Total<R> {
    #[inline(always)]
    pub(crate) fn add(&mut self, term: R) {
        let (before, term, zero) = (self.value, term + self.rounded_off, R::default());
        self.value = before + term;
        let is_finite = self.value * zero == zero;
        self.rounded_off = if is_finite { (before - self.value) + term } else { zero };
    }

    #[inline(always)]
    pub(crate) fn value(self) -> R {
        self.value
    }

    #[inline(always)]
    pub(crate) fn of(terms: impl IntoIterator<Item = R>) -> R {
        let mut total = Self::default();
        terms.into_iter().for_each(|term| total.add(term));
        total.value
    }
}

/// The sum of `len` terms of any type, given the running sum of each block of them.
#[inline(always)]
pub(super) fn in_blocks<T: Number>(
    len: usize,
    mut sum: impl FnMut(Range<usize>) -> T::Sum,
) -> T::Sum {
    blocks(0..len, SHORT).fold(T::Sum::default(), |total, block| T::add(total, sum(block)))
}

/// The sum of `term` of each value of each run.
#[inline(always)]
pub(super) fn sum_of<'a, T: Number<Sum: Real> + 'a>(
    runs: impl IntoIterator<Item = &'a [T]>,
    term: impl Fn(T::Sum) -> T::Sum + Copy,
) -> T::Sum {
    // A norm magnifies any drift wherever the variance is small, so its parts are short.
    const BLOCK: usize = 1024;
    let mut total = Total::default();
    for run in runs {
        for block in run.chunks(BLOCK) {
            total.add(sum_of_block(block, term));
        }
    }
    total.value
}

/// In independent parts that can be the lanes of a vector.
#[inline(always)]
fn sum_of_block<T: Number<Sum: Real>>(values: &[T], term: impl Fn(T::Sum) -> T::Sum) -> T::Sum {
    let (chunks, rest) = values.as_chunks::<16>();
    let mut parts = [T::Sum::default(); 16];
    for chunk in chunks {
        for (part, value) in parts.iter_mut().zip(chunk) {
            *part = *part + term(value.widen());
        }
    }
    // Kept opaque, or the compiler shapes the loop above to suit this sum and narrows its vectors.
    let parts = core::hint::black_box(parts);
    let quarters: [_; 4] =
        core::array::from_fn(|i| parts[i] + parts[i + 4] + (parts[i + 8] + parts[i + 12]));
    let sum = (quarters[0] + quarters[2]) + (quarters[1] + quarters[3]);
    rest.iter().fold(sum, |sum, value| sum + term(value.widen()))
}

/// The most terms that PyTorch sums in lanes.
pub const MOST_IN_LANES: usize = 511;

/// As PyTorch's `mean` does: in four vectors of eight lanes, or of one if there are fewer terms.
pub(crate) fn sum_in_lanes(terms: &mut dyn Iterator<Item = f32>, count: usize) -> f32 {
    let (lanes, mut sums) = (if count < 8 { 1 } else { 8 }, [0.0; 8 * 4]);
    let (vectors, unrolled) = (count / lanes, count / lanes / 4 * 4);
    for nth in 0..vectors * lanes {
        let vector = if nth / lanes < unrolled { nth / lanes % 4 } else { 0 };
        sums[nth % lanes * 4 + vector] += terms.next().unwrap_or(0.0);
    }
    sums.as_chunks::<4>().0.iter().fold(terms.sum(), |sum, lane| sum + lane.iter().sum::<f32>())
}
