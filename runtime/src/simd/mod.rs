//! Which vector instructions the kernels use. They pick the best [`Level`] by themselves.

// An algorithm is written once, against `Simd` and `Vector`, as a `Kernel`. `Level::run` compiles
// it for every instruction set of the target and picks one at run time. Everything that a kernel
// calls must be `#[inline(always)]`: code that is not inlined is compiled for the baseline CPU,
// where it is still right but very slow.
//
// A plain loop needs none of this. Wrap it in `vectorized` and leave the rest to the compiler.

#![allow(unsafe_code, reason = "intrinsics, and loads whose bounds are checked outside their loop")]

/// Defines methods whose bodies only call intrinsics that work on registers.
#[cfg(any(target_feature = "sse2", target_feature = "neon", target_feature = "simd128"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($parameters:tt)*) -> $output:ty $body:block)*) => {$(
        #[inline(always)]
        #[allow(unused_unsafe, reason = "those of WebAssembly are safe")]
        fn $name($($parameters)*) -> $output {
            // SAFETY: the body touches no memory, and `self` exists only if the CPU has the
            // instructions of its level.
            unsafe { $body }
        }
    )*};
}

/// Implements arithmetic operators for a vector, each by one intrinsic.
#[cfg(any(target_feature = "sse2", target_feature = "neon", target_feature = "simd128"))]
macro_rules! arithmetic {
    ($vector:ty: $($operator:ident::$method:ident = $intrinsic:ident),*) => {$(
        impl core::ops::$operator for $vector {
            type Output = Self;
            intrinsics! {
                fn $method(self, other: Self) -> Self { Self($intrinsic(self.0, other.0)) }
            }
        }
    )*};
}

#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod avx2;
#[cfg(all(target_arch = "x86_64", target_feature = "sse2"))]
mod avx512;
mod field;
pub(crate) mod integer;
mod level;
pub(crate) mod math;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
mod neon;
pub(crate) mod quads;
mod scalar;
mod slices;
#[cfg(test)]
mod tests;
mod tile;
#[cfg(any(target_feature = "sse2", target_feature = "neon", target_feature = "simd128"))]
mod twice;
mod vector;
#[cfg(all(target_arch = "wasm32", target_feature = "simd128"))]
mod wasm;

pub(crate) use field::{Field, narrow, widen};
pub use level::Level;
pub(crate) use level::{HAS_VECTORS, Kernel, vectorized};
pub(crate) use slices::{Lanewise, erf, exp, gelu, gelu_tanh, map, sigmoid, silu, tanh};
pub(crate) use tile::Tile;
pub(crate) use vector::{Indices, MAX_LANES, Simd, Vector};
