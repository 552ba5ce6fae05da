//! The types of tensor elements.

use core::fmt;

use bytemuck::{Pod, Zeroable};
use half::{bf16, f16};

use crate::Scalar;

/// The type of a tensor's elements. The discriminants are PyTorch's `ScalarType` codes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named for its Rust type")]
pub enum DType {
    U8 = 0,
    I8 = 1,
    I16 = 2,
    I32 = 3,
    I64 = 4,
    F16 = 5,
    F32 = 6,
    F64 = 7,
    Bool = 11,
    BF16 = 15,
}

impl DType {
    /// Every dtype.
    pub const ALL: &[Self] = {
        use DType::*;
        &[Bool, U8, I8, I16, I32, I64, F16, BF16, F32, F64]
    };

    /// The dtype with this `ScalarType` code.
    pub fn from_code(code: i64) -> Option<Self> {
        /// By code.
        const KNOWN: [Option<DType>; 16] = {
            let (mut known, mut rest) = ([None; _], DType::ALL);
            while let [dtype, others @ ..] = rest {
                (known[*dtype as usize], rest) = (Some(*dtype), others);
            }
            known
        };
        *KNOWN.get(usize::try_from(code).ok()?)?
    }

    /// The bytes in one element, which is also its alignment.
    #[inline]
    pub const fn size(self) -> usize {
        /// Two bits for each code, from the right. A `match` would leave a table at every use,
        /// and hide from the compiler that dividing by a size is a shift.
        const LOGARITHMS: u32 = 0b01_00_00_00_00_00_00_00_11_10_01_11_10_01_00_00;
        1 << (LOGARITHMS >> (2 * self as u32) & 3)
    }

    /// Whether this build has kernels for it. All have, unless `std` is off and the crate's
    /// features name some dtypes, as a firmware's do to save flash.
    #[inline(always)]
    pub const fn is_linked(self) -> bool {
        const ALL_ARE: bool = cfg!(feature = "std") || {
            let mut rest = DType::ALL;
            while let [first, others @ ..] = rest
                && !first.is_a_feature()
            {
                rest = others;
            }
            rest.is_empty()
        };
        ALL_ARE || self.is_a_feature()
    }

    #[allow(clippy::match_like_matches_macro, reason = "only where the features are all off")]
    const fn is_a_feature(self) -> bool {
        match self {
            Self::Bool => cfg!(feature = "bool"),
            Self::U8 => cfg!(feature = "uint8"),
            Self::I8 => cfg!(feature = "int8"),
            Self::I16 => cfg!(feature = "int16"),
            Self::I32 => cfg!(feature = "int32"),
            Self::I64 => cfg!(feature = "int64"),
            Self::F16 => cfg!(feature = "float16"),
            Self::BF16 => cfg!(feature = "bfloat16"),
            Self::F32 => cfg!(feature = "float32"),
            Self::F64 => cfg!(feature = "float64"),
        }
    }

    /// Whether it is `F64`, in a form that lets a build without that dtype drop the code for it.
    #[inline(always)]
    pub(crate) const fn is_double(self) -> bool {
        Self::F64.is_linked() && matches!(self, Self::F64)
    }

    /// Whether this is a floating-point type.
    #[inline]
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::BF16 | Self::F32 | Self::F64)
    }

    /// PyTorch's name for it.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Bool => "bool",
            Self::U8 => "uint8",
            Self::I8 => "int8",
            Self::I16 => "int16",
            Self::I32 => "int32",
            Self::I64 => "int64",
            Self::F16 => "float16",
            Self::BF16 => "bfloat16",
            Self::F32 => "float32",
            Self::F64 => "float64",
        }
    }

    /// The smallest dtype that holds both, as `torch.promote_types` finds it.
    pub fn promote(self, other: Self) -> Self {
        match (self, other) {
            (a, b) if a == b => a,
            (Self::Bool, wider) | (wider, Self::Bool) => wider,
            (Self::U8, Self::I8) | (Self::I8, Self::U8) => Self::I16,
            (Self::F16, Self::BF16) | (Self::BF16, Self::F16) => Self::F32,
            (a, b) if (a.is_float(), a.size()) > (b.is_float(), b.size()) => a,
            (_, b) => b,
        }
    }

    /// The result of meeting a Python number or a zero-dimensional tensor of dtype `weak`, which
    /// counts only if it is of a higher kind: bool, then integer, then float.
    #[doc(hidden)]
    pub fn promote_weakly(self, weak: Self) -> Self {
        let kind = |dtype: Self| (dtype.is_float(), dtype != Self::Bool);
        if kind(weak) > kind(self) { weak } else { self }
    }

    /// The dtype that PyTorch gives a Python number.
    #[doc(hidden)]
    pub fn of(scalar: Scalar) -> Self {
        match scalar {
            Scalar::Bool(_) => Self::Bool,
            Scalar::Int(_) => Self::I64,
            Scalar::Float(_) => Self::F32,
        }
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// An element of a bool tensor. Unlike `bool`, it is sound for any byte that an arena may hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(transparent)]
pub struct Bool(u8);

impl From<bool> for Bool {
    #[inline]
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    #[inline]
    fn from(value: Bool) -> Self {
        value.0 != 0
    }
}

mod sealed {
    pub trait Sealed {}
}

/// The Rust type of a [`DType`]: [`Bool`], a primitive number, or a 16-bit float of the `half`
/// crate. No other type can implement it.
pub trait Element: Pod + PartialOrd + fmt::Debug + sealed::Sealed {
    /// The dtype that this type stands for.
    const DTYPE: DType;

    /// Widens without loss.
    fn to_scalar(self) -> Scalar;

    /// Converts as `Tensor.to` does: floats round, integers wrap.
    fn from_scalar(scalar: Scalar) -> Self;

    /// Converts to another element type, as `Tensor.to` does.
    #[inline]
    fn cast<T: Element>(self) -> T {
        T::from_scalar(self.to_scalar())
    }
}

macro_rules! elements {
    ($($type:ty: $dtype:ident, $widen:expr, $narrow:expr;)*) => {$(
        impl sealed::Sealed for $type {}

        impl Element for $type {
            const DTYPE: DType = DType::$dtype;

            #[inline]
            fn to_scalar(self) -> Scalar {
                $widen(self.into())
            }

            #[inline]
            fn from_scalar(scalar: Scalar) -> Self {
                $narrow(scalar)
            }
        }
    )*};
}

elements! {
    Bool: Bool, Scalar::Bool, |s: Scalar| s.to_bool().into();
    u8: U8, Scalar::Int, |s: Scalar| s.to_i64() as u8;
    i8: I8, Scalar::Int, |s: Scalar| s.to_i64() as i8;
    i16: I16, Scalar::Int, |s: Scalar| s.to_i64() as i16;
    i32: I32, Scalar::Int, |s: Scalar| s.to_i64() as i32;
    i64: I64, Scalar::Int, Scalar::to_i64;
    f16: F16, |x: f32| Scalar::Float(x.into()), |s| f16::from_f32(round_to_f32(s));
    bf16: BF16, |x: f32| Scalar::Float(x.into()), |s| bf16::from_f32(round_to_f32(s));
    f32: F32, Scalar::Float, round_to_f32;
    f64: F64, Scalar::Float, Scalar::to_f64;
}

/// Rounds once: an integer that went through `f64` could be rounded twice.
#[inline]
fn round_to_f32(scalar: Scalar) -> f32 {
    match scalar {
        Scalar::Int(value) => value as f32,
        other => other.to_f64() as f32,
    }
}

/// Evaluates `$body` with `$T` standing for the element type of `$dtype`, which is that of one of
/// a method's tensors. After `any` it may be any dtype, [linked](DType::is_linked) or not.
macro_rules! with_element {
    (any $dtype:expr, $T:ident => $body:expr) => {
        with_element!(true, $dtype, $T => $body)
    };
    ($dtype:expr, $T:ident => $body:expr) => {
        with_element!(false, $dtype, $T => $body)
    };
    ($any:literal, $dtype:expr, $T:ident => $body:expr) => {
        with_element!($any, $dtype, $T => $body;
            Bool: $crate::Bool, U8: u8, I8: i8, I16: i16, I32: i32, I64: i64,
            F16: half::f16, BF16: half::bf16, F32: f32, F64: f64)
    };
    ($any:literal, $dtype:expr, $T:ident => $body:expr; $($variant:ident: $type:ty),*) => {
        match $dtype {
            $($crate::DType::$variant if const { $any || $crate::DType::$variant.is_linked() } => {
                type $T = $type;
                $body
            })*
            _ => unreachable!("loading refuses a dtype that is not linked"),
        }
    };
}

#[cfg(test)]
mod tests {
    use super::DType::{self, *};
    use super::Element;

    #[test]
    fn promotion_follows_pytorch() {
        for (a, b, both) in [
            (U8, I8, I16),
            (U8, I16, I16),
            (Bool, U8, U8),
            (I64, F16, F16),
            (F16, BF16, F32),
            (BF16, F64, F64),
        ] {
            assert_eq!((a.promote(b), b.promote(a)), (both, both));
        }
        assert_eq!(U8.promote_weakly(I64), U8);
        assert_eq!(F16.promote_weakly(F64), F16);
        assert_eq!(I64.promote_weakly(F32), F32);
        assert_eq!(Bool.promote_weakly(I64), I64);
    }

    #[test]
    fn casts_wrap_integers_and_truncate_floats() {
        assert_eq!(300_i32.cast::<u8>(), 44);
        assert_eq!((-1.9_f32).cast::<i8>(), -1);
        assert!(bool::from(f32::NAN.cast::<super::Bool>()));
    }

    #[test]
    fn each_dtype_has_the_size_of_its_element() {
        for &dtype in DType::ALL {
            with_element!(dtype, T => assert_eq!((T::DTYPE, size_of::<T>()), (dtype, dtype.size())));
        }
    }
}
