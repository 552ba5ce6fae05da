//! Two vectors taken as one.
//!
//! A polynomial is one long chain of dependent instructions, and a processor looks too short a way
//! ahead to overlap enough of them. Written in pairs, two chains run side by side.

use core::ops::{Add, Div, Mul, Sub};

use super::Field;
use super::vector::{Indices, MAX_LANES, Simd, Vector};

/// `S` has at most half of [`MAX_LANES`]. Tiles are sized for `PAIRS` pairs in registers.
#[derive(Clone, Copy)]
pub(super) struct Twice<S, const PAIRS: usize>(pub(super) S);

#[derive(Clone, Copy)]
pub(super) struct Pair<V>(V, V);

impl<S: Simd, const PAIRS: usize> Twice<S, PAIRS> {
    #[inline(always)]
    fn halves(values: &[f32]) -> (&[f32], &[f32]) {
        values.split_at(values.len().min(S::LANES))
    }
}

impl<S: Simd, const PAIRS: usize> Simd for Twice<S, PAIRS> {
    type F32 = Pair<S::F32>;
    type Wide = Self;
    const LANES: usize = 2 * S::LANES;
    const REGISTERS: usize = PAIRS;

    #[inline(always)]
    fn wide(self) -> Self {
        self
    }

    #[inline(always)]
    fn splat(self, value: f32) -> Self::F32 {
        Pair(self.0.splat(value), self.0.splat(value))
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> Self::F32 {
        Pair(self.0.load(values), self.0.load(&values[S::LANES..]))
    }

    #[inline(always)]
    fn unpack(self, words: &[u32], field: Field) -> Self::F32 {
        Pair(self.0.unpack(words, field), self.0.unpack(&words[S::LANES..], field))
    }

    #[inline(always)]
    fn store(self, vector: Self::F32, values: &mut [f32]) {
        self.0.store(vector.0, values);
        self.0.store(vector.1, &mut values[S::LANES..]);
    }

    #[inline(always)]
    fn load_partial(self, values: &[f32]) -> Self::F32 {
        let (low, high) = Self::halves(values);
        Pair(self.0.load_partial(low), self.0.load_partial(high))
    }

    #[inline(always)]
    fn store_partial(self, vector: Self::F32, values: &mut [f32]) {
        let (low, high) = values.split_at_mut(values.len().min(S::LANES));
        self.0.store_partial(vector.0, low);
        self.0.store_partial(vector.1, high);
    }

    #[inline(always)]
    fn in_range(self, indices: &Indices, len: usize) -> <Self::F32 as Vector>::Mask {
        let high = core::array::from_fn(|lane| indices[(lane + S::LANES) % MAX_LANES]);
        (self.0.in_range(indices, len), self.0.in_range(&high, len))
    }
}

/// Defines methods that do the same to each half of their operands.
macro_rules! by_halves {
    ($(fn $name:ident(self $(, $other:ident)*);)*) => {$(
        #[inline(always)]
        fn $name(self $(, $other: Self)*) -> Self {
            Self(self.0.$name($($other.0),*), self.1.$name($($other.1),*))
        }
    )*};
}

macro_rules! operators {
    ($($operator:ident::$method:ident),*) => {$(
        impl<V: Vector> $operator for Pair<V> {
            type Output = Self;
            by_halves!(fn $method(self, other););
        }
    )*};
}

operators!(Add::add, Sub::sub, Mul::mul, Div::div);

impl<V: Vector> Vector for Pair<V> {
    type Mask = (V::Mask, V::Mask);

    by_halves! {
        fn mul_add(self, factor, addend);
        fn at_least(self, floor);
        fn at_most(self, ceiling);
        fn abs(self);
        fn copysign(self, sign);
        fn scale(self, exponent);
    }

    #[inline(always)]
    fn less_than(self, other: Self) -> Self::Mask {
        (self.0.less_than(other.0), self.1.less_than(other.1))
    }

    #[inline(always)]
    fn is_nan(self) -> Self::Mask {
        (self.0.is_nan(), self.1.is_nan())
    }

    #[inline(always)]
    fn select(self, mask: Self::Mask, other: Self) -> Self {
        Self(self.0.select(mask.0, other.0), self.1.select(mask.1, other.1))
    }

    #[inline(always)]
    fn interleave(self, other: Self) -> [Self; 2] {
        let (low, high) = (self.0.interleave(other.0), self.1.interleave(other.1));
        [Self(low[0], low[1]), Self(high[0], high[1])]
    }

    #[inline(always)]
    fn sum(self) -> f32 {
        (self.0 + self.1).sum()
    }

    #[inline(always)]
    fn greatest(self) -> f32 {
        self.0.at_least(self.1).greatest()
    }
}
