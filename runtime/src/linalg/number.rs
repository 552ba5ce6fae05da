//! The arithmetic that reference routines need of an element type.

use core::ops::{Add, Div, Mul, Sub};

use half::{bf16, f16};

/// An element type that can be summed.
pub(crate) trait Number: Copy {
    /// The type of partial sums: `f32` for the 16-bit floats, and `i64` for integers, which wrap.
    type Sum: Copy + Default + PartialOrd;

    /// The value that no other is below.
    const LOWEST: Self;

    fn widen(self) -> Self::Sum;
    fn narrow(sum: Self::Sum) -> Self;
    fn add(a: Self::Sum, b: Self::Sum) -> Self::Sum;
    /// `sum + a * b`.
    fn add_product(sum: Self::Sum, a: Self::Sum, b: Self::Sum) -> Self::Sum;
}

macro_rules! numbers {
    ($($type:ty),* => $sum:ty, $lowest:ident, $narrow:expr, $add_product:expr) => {$(
        impl Number for $type {
            type Sum = $sum;
            const LOWEST: Self = Self::$lowest;

            #[inline(always)]
            fn widen(self) -> $sum {
                self.into()
            }

            #[inline(always)]
            fn narrow(sum: $sum) -> Self {
                $narrow(sum)
            }

            #[inline(always)]
            fn add(a: $sum, b: $sum) -> $sum {
                Self::add_product(a, b, 1_u8.into())
            }

            #[inline(always)]
            fn add_product(sum: $sum, a: $sum, b: $sum) -> $sum {
                $add_product(sum, a, b)
            }
        }
    )*};
}

numbers!(u8, i8, i16, i32, i64 => i64, MIN, |sum| sum as Self,
    |sum: i64, a: i64, b| sum.wrapping_add(a.wrapping_mul(b)));
numbers!(f16, bf16 => f32, NEG_INFINITY, Self::from_f32, f32::add_product);
numbers!(f32, f64 => Self, NEG_INFINITY, |sum| sum, |sum, a, b| sum + a * b);

/// The type of a float's partial sums.
pub(crate) trait Real:
    Copy
    + Default
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
{
    const ONE: Self;

    fn from_f64(value: f64) -> Self;
    fn from_count(count: usize) -> Self;
    fn exp(self) -> Self;
    fn ln(self) -> Self;
    fn sqrt(self) -> Self;
}

macro_rules! reals {
    ($($type:ty),*) => {$(
        impl Real for $type {
            const ONE: Self = 1.0;

            fn from_f64(value: f64) -> Self {
                value as Self
            }

            fn from_count(count: usize) -> Self {
                count as Self
            }

            fn exp(self) -> Self {
                libm::Libm::<Self>::exp(self)
            }

            fn ln(self) -> Self {
                libm::Libm::<Self>::log(self)
            }

            fn sqrt(self) -> Self {
                libm::Libm::<Self>::sqrt(self)
            }
        }
    )*};
}

reals!(f32, f64);
