//! arenite's general operators on quantized tensors, for every target. Where [`int8`](super::int8) or
//! [`mcu`](super::mcu) has an operator for the same layer, that one is faster.
//!
//! Tensors are `i8` or `i16`, and images have their channels last. An operand's integers stand for
//! `(integer - zero_point) × scale`, or if it has a table of 256 floats, for the entry at their byte.
//! A result is multiplied by `inverse_scale`, rounded with ties to even, added to `zero_point`, and
//! kept from `min` to `max`. Products of two integers are summed exactly, in `i64`.
//!
//! `rescale` has a row for each output, which turns such a sum into steps of the result. In `f32` it
//! is a scale and an offset. In `i32` it is a bias and a [multiplier](crate::fixed::Multiplier), and
//! in `i64` the same for a [wide](crate::fixed::Multiplier::apply_wide) sum.

mod coding;
mod convolution;
mod images;
mod pointwise;
mod rows;

use super::pooling::{Layout, Pooling};
use super::streaming::{self, Form, lead};
use super::work;
use crate::Operator;
use crate::linalg::Divisor;

macro_rules! convolution {
    ($name:literal, $own:literal, $kernel:expr) => {
        Operator::new(
            concat!(
                "arenite::",
                $name,
                ".out(Tensor input, int[] kernel_size, int[] stride, int[] padding, \
                 int[] dilation, Tensor weight, Tensor? weight_zero_points, Tensor rescale, \
                 int input_zero_point, int zero_point, int min, int max, ",
                $own,
                "out Tensor out)"
            ),
            $kernel,
        )
        .with_work(convolution::multiply_adds)
        .not_in_stock()
    };
}

operators! {
    ADAPTIVE_AVG_POOL2D = Operator::new(
        "arenite::quantized_adaptive_avg_pool2d.out(Tensor input, int[] output_size, \
         Tensor? input_table, float input_scale, int input_zero_point, float inverse_scale, \
         int zero_point, int min, int max, out Tensor out)",
        |call| images::average(call, (Pooling::adaptive(call, Layout::Pixels)?, Divisor::Inputs), 2),
    )
    .not_in_stock();

    AVG_POOL2D = Operator::new(
        "arenite::quantized_avg_pool2d.out(Tensor input, int[] kernel_size, int[] stride, \
         int[] padding, bool ceil_mode, bool count_include_pad, int? divisor_override, \
         Tensor? input_table, float input_scale, int input_zero_point, float inverse_scale, \
         int zero_point, int min, int max, out Tensor out)",
        |call| images::average(call, Pooling::averaging(call, Layout::Pixels)?, 7),
    )
    .not_in_stock();

    /// `steps` has the input's pixels for each of the output's, down and across.
    BILINEAR2D = Operator::new(
        "arenite::quantized_bilinear2d.out(Tensor input, int[] output_size, bool align_corners, \
         float[] steps, Tensor? input_table, float input_scale, int input_zero_point, \
         float inverse_scale, int zero_point, int min, int max, out Tensor out)",
        images::bilinear,
    )
    .not_in_stock();

    /// The operands broadcast, and either may be `f32`. `operation` is `add`, `sub`, `mul`, `div`,
    /// `maximum`, `minimum` or `prelu`.
    BINARY = Operator::new(
        "arenite::quantized_binary.out(reuse Tensor input, reuse Tensor other, str operation, \
         Tensor? input_table, float input_scale, int input_zero_point, Tensor? other_table, \
         float other_scale, int other_zero_point, float inverse_scale, int zero_point, int min, \
         int max, out Tensor out)",
        pointwise::binary,
    )
    .not_in_stock();

    /// The weight is `i8`, as `[height, width, inputs of a group, outputs]`.
    INT8_CONV2D = convolution!("quantized_int8_conv2d", "", convolution::direct::<i8>)
        .with_lead(|args, out| lead::<i8>(args, Form::Grouped, out));
    INT16_CONV2D = convolution!("quantized_int16_conv2d", "", convolution::direct::<i16>)
        .with_lead(|args, out| lead::<i16>(args, Form::Grouped, out));
    CONV_TRANSPOSE2D =
        convolution!("quantized_conv_transpose2d", "int[] output_padding, ", convolution::transposed);

    INT16_MAX_POOL2D = Operator::new(
        "arenite::quantized_int16_max_pool2d.out(Tensor input, int[] kernel_size, int[] stride, \
         int[] padding, int[] dilation, bool ceil_mode, out Tensor out)",
        streaming::max::<i16>,
    )
    .with_lead(|args, out| lead::<i16>(args, Form::Max, out))
    .not_in_stock();

    /// Along the last dimension.
    LAYER_NORM = Operator::new(
        "arenite::quantized_layer_norm.out(reuse Tensor input, Tensor? input_table, \
         float input_scale, int input_zero_point, float inverse_scale, int zero_point, int min, \
         int max, Tensor? other, Tensor? bias, float epsilon, out Tensor out)",
        rows::layer_norm,
    )
    .not_in_stock();

    /// Any function of a byte: the table's entry at that byte, read as unsigned.
    LOOKUP = Operator::new(
        "arenite::quantized_lookup.out(reuse Tensor input, Tensor table, out Tensor out)",
        pointwise::lookup,
    )
    .not_in_stock();

    /// `[batch, rows, depth] × [batch, depth, columns]`. One row of `rescale` may serve all columns.
    MATMUL = Operator::new(
        "arenite::quantized_matmul.out(Tensor input, Tensor other, int input_zero_point, \
         int other_zero_point, Tensor rescale, int zero_point, int min, int max, out Tensor out)",
        rows::matmul,
    )
    .with_work(|call| work::matmul(call, 0, 8))
    .not_in_stock();

    /// Any function of an `i16`, in straight pieces. Each starts at one of the rising `starts`, and has
    /// its value there and its slope in `lines`.
    PIECEWISE = Operator::new(
        "arenite::quantized_piecewise.out(reuse Tensor input, Tensor starts, Tensor lines, \
         out Tensor out)",
        pointwise::piecewise,
    )
    .not_in_stock();

    /// Along the last dimension.
    SOFTMAX = Operator::new(
        "arenite::quantized_softmax.out(reuse Tensor input, Tensor? input_table, float input_scale, \
         int input_zero_point, float inverse_scale, int zero_point, int min, int max, bool log, \
         out Tensor out)",
        rows::softmax,
    )
    .not_in_stock();

    /// To `i8`, from two in each byte, the low one first.
    UNPACK_INT4 = Operator::new("arenite::unpack_int4.out(Tensor input, out Tensor out)", pointwise::unpack)
        .not_in_stock();
}
