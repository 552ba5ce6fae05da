//! The transform of real samples, as one of half as many pairs, by decimation in time with radix four.
//! Integers are divided at every stage, and the order of their roundings is part of the result.

use crate::ops::engine::{Result, expect_size, require, spliced};
use crate::{Call, Element};

/// A float, or a fraction in fixed point.
pub(super) trait Sample: Element {
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    /// `a[0] × b[0] + a[1] × b[1]`, or with `-`, rounded once.
    fn products(a: [Self; 2], b: [Self; 2], subtracts: bool) -> Self;
    /// What keeps a stage's sum of so many terms in range. A float needs nothing.
    fn shrunk(self, terms: i8) -> Self;
    /// Half of `self + other` or `self - other`, rounded down.
    fn half(self, other: Self, subtracts: bool) -> Self;
}

macro_rules! fixed_point {
    ($($type:ty: $wide:ty),*) => {$(
        impl Sample for $type {
            fn plus(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            fn minus(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }

            #[inline(always)]
            fn products(a: [Self; 2], b: [Self; 2], subtracts: bool) -> Self {
                let (first, second) = (<$wide>::from(a[0]) * <$wide>::from(b[0]), <$wide>::from(a[1]) * <$wide>::from(b[1]));
                let sum = if subtracts { first.wrapping_sub(second) } else { first.wrapping_add(second) };
                (sum.wrapping_add(1 << (Self::BITS - 2)) >> (Self::BITS - 1)) as Self
            }

            #[inline(always)]
            fn shrunk(self, terms: i8) -> Self {
                Self::products([self, 0], [Self::MAX / Self::from(terms), 0], false)
            }

            fn half(self, other: Self, subtracts: bool) -> Self {
                let (a, b) = (i32::from(self), i32::from(other));
                (if subtracts { a.wrapping_sub(b) } else { a.wrapping_add(b) } >> 1) as Self
            }
        }
    )*};
}

fixed_point!(i16: i32, i32: i64);

impl Sample for f32 {
    fn plus(self, other: Self) -> Self {
        self + other
    }

    fn minus(self, other: Self) -> Self {
        self - other
    }

    fn products(a: [Self; 2], b: [Self; 2], subtracts: bool) -> Self {
        if subtracts { a[0] * b[0] - a[1] * b[1] } else { a[0] * b[0] + a[1] * b[1] }
    }

    fn shrunk(self, _: i8) -> Self {
        self
    }

    fn half(self, other: Self, subtracts: bool) -> Self {
        0.5 * if subtracts { self - other } else { self + other }
    }
}

type Pair<T> = [T; 2];

/// Their sum and their difference.
#[inline(always)]
fn butterfly<T: Sample>(a: Pair<T>, b: Pair<T>) -> [Pair<T>; 2] {
    [[a[0].plus(b[0]), a[1].plus(b[1])], [a[0].minus(b[0]), a[1].minus(b[1])]]
}

#[inline(always)]
fn turned<T: Sample>(value: Pair<T>, by: Pair<T>) -> Pair<T> {
    [T::products(value, by, true), T::products(value, [by[1], by[0]], false)]
}

#[inline(always)]
fn shrunk<T: Sample>([real, imaginary]: Pair<T>, terms: i8) -> Pair<T> {
    [real.shrunk(terms), imaginary.shrunk(terms)]
}

#[inline(always)]
fn conjugate<T: Sample>([real, imaginary]: Pair<T>) -> Pair<T> {
    [real, T::zeroed().minus(imaginary)]
}

struct Plan<'c, T> {
    turn: &'c [Pair<T>],
    separating: &'c [Pair<T>],
    is_inverse: bool,
}

impl<T: Sample> Plan<'_, T> {
    /// Transforms every `stride`th pair of `source`, from `first` on.
    fn transform(
        &self,
        source: &dyn Fn(usize) -> Pair<T>,
        first: usize,
        stride: usize,
        out: &mut [Pair<T>],
    ) {
        let radix = out.len().min(4);
        let len = out.len() / radix;
        for (nth, part) in out.chunks_exact_mut(len).enumerate() {
            match part {
                [only] => *only = source(first + nth * stride),
                _ => self.transform(source, first + nth * stride, stride * radix, part),
            }
        }
        if let [a, b] = out {
            [*a, *b] = butterfly(shrunk(*a, 2), turned(shrunk(*b, 2), self.turn[0]));
            return;
        }
        for k in 0..len {
            let term =
                |nth: usize| turned(shrunk(out[k + nth * len], 4), self.turn[nth * k * stride]);
            let ([even, even_rest], [odd, odd_rest]) =
                (butterfly(shrunk(out[k], 4), term(2)), butterfly(term(1), term(3)));
            let [ahead, behind] = butterfly(even_rest, conjugate([odd_rest[1], odd_rest[0]]));
            [out[k], out[k + 2 * len]] = butterfly(even, odd);
            [out[k + len], out[k + 3 * len]] =
                if self.is_inverse { [behind, ahead] } else { [ahead, behind] };
        }
    }

    /// From two mirrored bins: what they share, and what differs, turned.
    fn separate(&self, k: usize, bin: Pair<T>, mirrored: Pair<T>) -> [Pair<T>; 2] {
        let [shared, rest] = butterfly(shrunk(bin, 2), shrunk(conjugate(mirrored), 2));
        [shared, turned(rest, self.separating[k - 1])]
    }

    fn forward(&self, samples: &[T], bins: &mut [Pair<T>]) {
        let (len, zero) = (self.turn.len(), T::zeroed());
        let sample = |at: usize| samples.get(at).copied().unwrap_or(zero);
        self.transform(&|k| [sample(2 * k), sample(2 * k + 1)], 0, 1, &mut bins[..len]);
        let [even, odd] = shrunk(bins[0], 2);
        [bins[0], bins[len]] = butterfly([even, zero], [odd, zero]);
        for k in 1..=len / 2 {
            let [shared, rest] = self.separate(k, bins[k], bins[len - k]);
            bins[k] = [shared[0].half(rest[0], false), shared[1].half(rest[1], false)];
            bins[len - k] = [shared[0].half(rest[0], true), rest[1].half(shared[1], true)];
        }
    }

    fn backward(&self, bins: &[Pair<T>], samples: &mut [Pair<T>]) {
        let len = self.turn.len();
        let joined = |k: usize| {
            if k == 0 {
                return shrunk([bins[0][0].plus(bins[len][0]), bins[0][0].minus(bins[len][0])], 2);
            }
            let low = k.min(len - k);
            let [shared, rest] = self.separate(low, bins[low], bins[len - low]);
            let [sum, difference] = butterfly(shared, rest);
            if k < len / 2 { sum } else { conjugate(difference) }
        };
        self.transform(&joined, 0, 1, samples);
    }
}

pub(super) fn real<T: Sample>(call: &Call<'_>) -> Result {
    let (input, twiddles, is_inverse) =
        (call.tensor(0)?, call.tensor(1)?.data::<T>()?.as_chunks().0, call.bool(2)?);
    let (turn, separating) = twiddles.split_at(twiddles.len() / 3 * 2);
    require(turn.len().is_power_of_two(), "the length must be a power of two, from four up")?;
    let (plan, shape, samples) =
        (Plan { turn, separating, is_inverse }, input.shape(), 2 * turn.len());
    let given = shape.last().copied().unwrap_or(0);
    expect_size(if is_inverse { samples + 2 } else { given.clamp(1, samples) }, given)?;
    let made = if is_inverse { samples } else { samples + 2 };
    let out = call.output(3, &spliced(&shape, shape.len() - 1, 1, &[made])?)?.data::<T>()?;
    for (input, out) in input.data::<T>()?.chunks_exact(given).zip(out.chunks_exact_mut(made)) {
        match is_inverse {
            true => plan.backward(input.as_chunks().0, out.as_chunks_mut().0),
            false => plan.forward(input, out.as_chunks_mut().0),
        }
    }
    Ok(())
}
