//! arenite's own operators for the `mcu` target, which take the least RAM and flash.
//!
//! Each takes one dtype and shares no code with the tuned kernels, so a firmware links only what
//! its program needs. Each that slides declares a lead, from which on its output may overlap its input.
//!
//! Images are `[batch, height, width, channels]`, but the input of a convolution that is `planar` is
//! `[batch, channels, height, width]`. A window's lists have two entries, and a convolution's
//! padding may have four. A layer's outputs are the
//! last size of `out`.
//!
//! An `i8` result is that of the [host's operators](super::int8), to the bit. A layer's outputs come
//! in groups of four, and its `rescale` is `i32` with a row for each group:
//!
//! - In floats: four corrections, then the bits of four scales and of four offsets, all finite. Format 1's
//!   operators take `f32` without the corrections, and work those out.
//! - In fixed point: four biases, four mantissas, and a word of four shifts. They are those of
//!   [fractions](crate::fixed::Fraction), or else of [multipliers](crate::fixed::Multiplier).
//!
//! A dense layer's correction or bias takes away `input_zero_point` times the sum of the output's weights.
//! Its weight is `[2 × groups, quads, 2, 4]`: for each pair of outputs, each tap's channels in turn, in
//! quads, the last filled up with zeros. Its scratch is `i32`: either [`scratch_len`] of them, with which it
//! is faster, or none. A depthwise layer's weight is `[groups, taps, 4]`.

mod float;
mod int8;

use super::engine::Result;
use super::streaming::{self, Form, lead};
use crate::Operator;
pub use crate::linalg::MOST_IN_LANES;
pub use crate::linalg::mcu::int8::scratch_len;

macro_rules! int8_layer {
    ($name:literal, $window:literal, $rest:literal, $form:expr, $kernel:expr) => {
        Operator::new(
            concat!(
                "arenite::mcu_", $name, "(Tensor input, ", $window,
                "Tensor weight, Tensor rescale, int input_zero_point, int zero_point, int min, int max, ", $rest, ")"
            ),
            |call| $kernel(call, $form),
        )
        .with_lead(|args, out| lead::<i8>(args, $form, out))
        .with_work(|call| $form.multiply_adds(call))
        .not_in_stock()
    };
}

operators! {
    AVG_POOL2D = Operator::new(
        "arenite::mcu_avg_pool2d.out(Tensor input, int[] kernel_size, int[] stride, int[] padding, \
         bool ceil_mode, bool count_include_pad, out Tensor out)",
        float::average,
    )
    .with_lead(|args, out| lead::<f32>(args, Form::Average, out))
    .not_in_stock();

    /// The weight is `[outputs, height, width, channels]`.
    CONV2D = Operator::new(
        "arenite::mcu_conv2d.out(Tensor input, int[] kernel_size, int[] stride, int[] padding, \
         int[] dilation, bool planar, Tensor weight, Tensor? bias, float min, float max, \
         out Tensor out)",
        |call| float::dense(call, Form::Dense),
    )
    .with_lead(|args, out| lead::<f32>(args, Form::Dense, out))
    .with_work(|call| Form::Dense.multiply_adds(call))
    .not_in_stock();

    /// The weight is `[height, width, channels]`.
    DEPTHWISE_CONV2D = Operator::new(
        "arenite::mcu_depthwise_conv2d.out(Tensor input, int[] kernel_size, int[] stride, \
         int[] padding, int[] dilation, Tensor weight, Tensor? bias, float min, float max, \
         out Tensor out)",
        float::depthwise,
    )
    .with_lead(|args, out| lead::<f32>(args, Form::Depthwise, out))
    .with_work(|call| Form::Depthwise.multiply_adds(call))
    .not_in_stock();

    /// From `i8` to `f32`.
    DEQUANTIZE = Operator::new(
        "arenite::mcu_dequantize.out(Tensor input, float input_scale, int input_zero_point, \
         out Tensor out)",
        int8::dequantize,
    )
    .with_lead(int8::conversion_lead::<i8, f32>)
    .not_in_stock();

    FIXED_CONV2D = int8_layer!(
        "fixed_conv2d.out",
        "int[] kernel_size, int[] stride, int[] padding, int[] dilation, bool planar, ",
        "bool fractions, out Tensor out, out Tensor scratch",
        Form::Dense,
        int8::in_fixed_point::<false>
    );

    FIXED_DEPTHWISE_CONV2D = int8_layer!(
        "fixed_depthwise_conv2d.out",
        "int[] kernel_size, int[] stride, int[] padding, int[] dilation, ",
        "bool fractions, out Tensor out",
        Form::Depthwise,
        int8::in_fixed_point::<true>
    );

    /// Of the last dimension, so it also serves for a convolution of one tap.
    FIXED_LINEAR = int8_layer!(
        "fixed_linear.out",
        "",
        "bool fractions, out Tensor out, out Tensor scratch",
        Form::Linear,
        int8::in_fixed_point::<false>
    );

    /// `ratio` is the input's scale divided by the output's.
    INT8_AVG_POOL2D = Operator::new(
        "arenite::mcu_int8_avg_pool2d.out(Tensor input, int[] kernel_size, int[] stride, \
         int[] padding, bool ceil_mode, bool count_include_pad, float ratio, int input_zero_point, \
         int zero_point, int min, int max, out Tensor out)",
        int8::average,
    )
    .with_lead(|args, out| lead::<i8>(args, Form::Average, out))
    .not_in_stock();

    INT8_CONV2D = int8_layer!(
        "int8_conv2d.corrected_out",
        "int[] kernel_size, int[] stride, int[] padding, int[] dilation, bool planar, ",
        "out Tensor out, out Tensor scratch",
        Form::Dense,
        int8::in_floats::<false>
    );

    INT8_DEPTHWISE_CONV2D = int8_layer!(
        "int8_depthwise_conv2d.corrected_out",
        "int[] kernel_size, int[] stride, int[] padding, int[] dilation, ",
        "out Tensor out",
        Form::Depthwise,
        int8::in_floats::<true>
    );

    /// Of the last dimension, so it also serves for a convolution of one tap.
    INT8_LINEAR = int8_layer!(
        "int8_linear.corrected_out",
        "",
        "out Tensor out, out Tensor scratch",
        Form::Linear,
        int8::in_floats::<false>
    );

    INT8_MAX_POOL2D = Operator::new(
        "arenite::mcu_int8_max_pool2d.out(Tensor input, int[] kernel_size, int[] stride, \
         int[] padding, int[] dilation, bool ceil_mode, out Tensor out)",
        streaming::max_int8,
    )
    .with_lead(|args, out| lead::<i8>(args, Form::Max, out))
    .not_in_stock();

    /// These two end an average pool whose sums were taken [in bands](super::bands).
    DIVIDE_SUMS = Operator::new(
        "arenite::mcu_divide_sums.out(Tensor sums, int count, out Tensor out)",
        float::divide_sums,
    )
    .not_in_stock();

    INT8_DIVIDE_SUMS = Operator::new(
        "arenite::mcu_int8_divide_sums.out(Tensor sums, int count, float ratio, int input_zero_point, \
         int zero_point, int min, int max, out Tensor out)",
        int8::divide_sums,
    )
    .not_in_stock();

    /// Of a whole small image, with the bits of PyTorch's sum.
    INT8_MEAN = Operator::new(
        "arenite::mcu_int8_mean.out(Tensor input, float input_scale, int input_zero_point, \
         float inverse_scale, int zero_point, int min, int max, out Tensor out)",
        int8::mean,
    )
    .not_in_stock();

    /// Of the last dimension. The weight is `[outputs, inputs]`.
    LINEAR = Operator::new(
        "arenite::mcu_linear.out(Tensor input, Tensor weight, Tensor? bias, float min, float max, \
         out Tensor out)",
        |call| float::dense(call, Form::Linear),
    )
    .with_lead(|args, out| lead::<f32>(args, Form::Linear, out))
    .with_work(|call| Form::Linear.multiply_adds(call))
    .not_in_stock();

    MAX_POOL2D = Operator::new(
        "arenite::mcu_max_pool2d.out(Tensor input, int[] kernel_size, int[] stride, int[] padding, \
         int[] dilation, bool ceil_mode, out Tensor out)",
        streaming::max::<f32>,
    )
    .with_lead(|args, out| lead::<f32>(args, Form::Max, out))
    .not_in_stock();

    /// From `f32` to `i8`. NaN becomes zero.
    QUANTIZE = Operator::new(
        "arenite::mcu_quantize.out(Tensor input, float inverse_scale, int zero_point, int min, \
         int max, out Tensor out)",
        int8::quantize,
    )
    .with_lead(int8::conversion_lead::<f32, i8>)
    .not_in_stock();

    /// Programs of format 1 call these three.
    UNCORRECTED_CONV2D = int8_layer!(
        "int8_conv2d.out",
        "int[] kernel_size, int[] stride, int[] padding, int[] dilation, bool planar, ",
        "out Tensor out, out Tensor scratch",
        Form::Dense,
        int8::uncorrected::<false>
    );

    UNCORRECTED_DEPTHWISE_CONV2D = int8_layer!(
        "int8_depthwise_conv2d.out",
        "int[] kernel_size, int[] stride, int[] padding, int[] dilation, ",
        "out Tensor out",
        Form::Depthwise,
        int8::uncorrected::<true>
    );

    UNCORRECTED_LINEAR = int8_layer!(
        "int8_linear.out",
        "",
        "out Tensor out, out Tensor scratch",
        Form::Linear,
        int8::uncorrected::<false>
    );
}
