//! The operators that arenite has.
//!
//! Pass [`ALL`] wherever an [`OperatorSet`](crate::OperatorSet) is wanted. To link only some of
//! them, make a set with [`firmware::operator`](crate::firmware::operator).

/// Declares each operator as a constant, and lists them in the module's `ALL`.
macro_rules! operators {
    ($($(#[$doc:meta])* $name:ident = $operator:expr;)*) => {
        $(
            $(#[$doc])*
            #[allow(missing_docs, reason = "the schema says it")]
            #[allow(unreachable_pub, reason = "only some families are seen from outside")]
            pub const $name: $crate::Operator = $operator;
        )*

        /// Every operator of this module.
        #[allow(unreachable_pub, reason = "only some families are seen from outside")]
        pub static ALL: &[$crate::Operator] = &[$($name),*];
    };
}

/// Declares `aten::$name.out`, an elementwise operator of one tensor.
macro_rules! unary {
    ($name:literal, $kernel:expr) => {
        $crate::Operator::new(
            concat!("aten::", $name, ".out(reuse Tensor self, out Tensor out)"),
            $kernel,
        )
    };
}

/// Declares `aten::$name`, an elementwise operator of two tensors.
macro_rules! with_tensor {
    ($name:literal, $kernel:expr) => {
        $crate::Operator::new(
            concat!("aten::", $name, "(reuse Tensor self, reuse Tensor other, out Tensor out)"),
            $kernel,
        )
    };
}

/// Declares `aten::$name`, an elementwise operator of a tensor and a number.
macro_rules! with_scalar {
    ($name:literal, $kernel:expr) => {
        $crate::Operator::new(
            concat!("aten::", $name, "(reuse Tensor self, Scalar other, out Tensor out)"),
            $kernel,
        )
    };
}

#[macro_use]
mod engine;

mod activation;
mod arithmetic;
mod compare;
mod convolution;
mod copy;
mod create;
mod dense;
mod detection;
mod distance;
mod grid_sample;
mod index;
mod logic;
mod lookup;
mod math;
mod matmul;
mod normalization;
mod pad;
mod pooling;
mod quantize;
mod quantized_weights;
mod random;
mod rearrange;
mod reduce;
mod resample;
mod scan;
mod scatter;
mod search;
mod signal;
mod slice;
mod sort;
mod streaming;
mod window;
mod work;

// The compiler names these families' operators, and sizes their weights and scratch.
#[doc(hidden)]
pub mod bands;
#[doc(hidden)]
pub mod control;
#[doc(hidden)]
pub mod fixed;
#[doc(hidden)]
pub mod fused;
#[doc(hidden)]
pub mod int8;
#[doc(hidden)]
pub mod mcu;
#[doc(hidden)]
pub mod nop;
#[doc(hidden)]
pub mod primitive;
#[doc(hidden)]
pub mod quantized;
#[doc(hidden)]
pub mod spectrum;

/// Every operator that arenite has.
pub static ALL: crate::OperatorSet<'static> = &[
    activation::ALL,
    arithmetic::ALL,
    bands::ALL,
    compare::ALL,
    control::ALL,
    convolution::ALL,
    copy::ALL,
    create::ALL,
    detection::ALL,
    distance::ALL,
    fixed::ALL,
    fused::ALL,
    grid_sample::ALL,
    index::ALL,
    int8::ALL,
    logic::ALL,
    lookup::ALL,
    math::ALL,
    matmul::ALL,
    mcu::ALL,
    nop::ALL,
    normalization::ALL,
    pad::ALL,
    pooling::ALL,
    primitive::ALL,
    quantize::ALL,
    quantized::ALL,
    quantized_weights::ALL,
    random::ALL,
    rearrange::ALL,
    reduce::ALL,
    resample::ALL,
    scan::ALL,
    scatter::ALL,
    search::ALL,
    signal::ALL,
    slice::ALL,
    sort::ALL,
    spectrum::ALL,
];

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    #[test]
    fn no_two_operators_share_a_name() {
        let mut names = HashSet::new();
        for operator in super::ALL.iter().copied().flatten() {
            assert!(names.insert(operator.name()), "{}", operator.name());
        }
    }
}
