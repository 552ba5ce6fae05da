//! arenite's own `f32` operators, which the compiler emits for the `host` target.
//!
//! Images have their channels last, as `[batch, height, width, channels]`. Weights are
//! [packed](pack) in a layout that suits every CPU. A layer's result is
//! `function(clamp(sum + bias + residual, min, max))`, and may take the place of its residual.
//! Scratch is an output like any other, so it is planned into the arena.

mod attention;
mod chain;
mod decoder;
mod layers;
mod narrow;

pub use attention::attention_scratch_len;
pub use chain::{MAX_LINKS, Operation, WHOLE, chain_scratch_len};
pub use narrow::narrow_scratch_len;

use super::engine::{Result, floats};
use super::pooling::{Layout, Pooling};
use super::work;
use crate::linalg::Divisor;
pub use crate::linalg::narrow::{BLOCK, Format, RowQuantization};
pub use crate::linalg::packed::{Function, PANEL, pack};
use crate::{Call, KernelError, Operator};

operators! {
    ACTIVATION = Operator::new(
        "arenite::activation.out(reuse Tensor self, str function, out Tensor out)",
        |call| {
            let function = function(call, 1)?;
            let is_f32 = floats::map_slices(call, 2, |level, values| function.apply(level, values))?;
            is_f32.then_some(()).ok_or(KernelError::BadArgument(0))
        },
    )
    .not_in_stock();

    ADAPTIVE_AVG_POOL2D = Operator::new(
        "arenite::adaptive_avg_pool2d.out(Tensor input, int[] output_size, out Tensor out)",
        |call| Pooling::adaptive(call, Layout::Pixels)?.pixels(Some(Divisor::Inputs), 2),
    )
    .not_in_stock();

    /// Each of query, key, value and output is `[batch, heads, length, _]` or
    /// `[batch, length, heads, _]`, as `head_dims` says. A mask of floats is added to the scores.
    /// One of truths makes them -∞ where it is false. Keys and values may both be 16-bit floats, and
    /// those that the mask hides from every query are not read.
    ATTENTION = Operator::new(
        "arenite::attention.out(Tensor query, Tensor key, Tensor value, Tensor? mask, \
         float scale, int[] head_dims, out Tensor out, out Tensor scratch)",
        |call| attention::attention(call, false),
    )
    .with_work(attention::multiply_adds)
    .not_in_stock();

    /// The same, but a query that may see no key gives zeros, as in `scaled_dot_product_attention`.
    SAFE_ATTENTION = Operator::new(
        "arenite::attention.safe_out(Tensor query, Tensor key, Tensor value, Tensor? mask, \
         float scale, int[] head_dims, out Tensor out, out Tensor scratch)",
        |call| attention::attention(call, true),
    )
    .with_work(attention::multiply_adds)
    .not_in_stock();

    AVG_POOL2D = Operator::new(
        "arenite::avg_pool2d.out(Tensor input, int[] kernel_size, int[] stride, int[] padding, \
         bool ceil_mode, bool count_include_pad, int? divisor_override, out Tensor out)",
        |call| {
            let (pooling, divisor) = Pooling::averaging(call, Layout::Pixels)?;
            pooling.pixels(Some(divisor), 7)
        },
    )
    .not_in_stock();

    /// Elementwise `steps` on inputs that broadcast; see [`Operation`]. `windows` has a start and a
    /// width along each input's last dimension, or 0 and -1 for all of it.
    CHAIN = Operator::new(
        "arenite::chain.out(reuse Tensor self, Tensor[] others, int[] windows, str steps, \
         out Tensor out, out Tensor scratch)",
        chain::chain,
    )
    .not_in_stock();

    /// The weight is `[panels, height, width, channels, PANEL]`. If there is any padding, the scratch
    /// holds an image with it.
    CONV2D = Operator::new(
        "arenite::conv2d.out(Tensor input, Tensor weight, Tensor bias, reuse Tensor? residual, \
         float min, float max, str function, int[] stride, int[] padding, int[] dilation, \
         out Tensor out, out Tensor scratch)",
        layers::conv2d,
    )
    .with_work(|call| work::per_element(call, 10, work::per_slice(call, 1, 1)? / PANEL))
    .not_in_stock();

    /// The weight is `[height, width, channels]`.
    DEPTHWISE_CONV2D = Operator::new(
        "arenite::depthwise_conv2d.out(Tensor input, Tensor weight, Tensor bias, float min, \
         float max, str function, int[] stride, int[] padding, int[] dilation, out Tensor out)",
        layers::depthwise_conv2d,
    )
    .with_work(|call| {
        let [height, width, _] = call.tensor(1)?.dims()?;
        work::per_element(call, 9, height.saturating_mul(width))
    })
    .not_in_stock();

    /// The weight is `[panels, inputs, PANEL]`.
    LINEAR = Operator::new(
        "arenite::linear.out(Tensor input, Tensor weight, Tensor bias, reuse Tensor? residual, \
         float min, float max, str function, out Tensor out)",
        layers::linear,
    )
    .with_work(|call| work::matmul(call, 0, 7))
    .not_in_stock();

    MAX_POOL2D = Operator::new(
        "arenite::max_pool2d.out(Tensor input, int[] kernel_size, int[] stride, int[] padding, \
         int[] dilation, bool ceil_mode, out Tensor out)",
        |call| Pooling::maximizing(call, Layout::Pixels)?.pixels(None, 6),
    )
    .not_in_stock();

    /// The weight is `i32` and `[panels, lines, PANEL]`, in a [`Format`]. Scales and zero points are
    /// `[panels, groups, PANEL]`, where a group is so many inputs: whole [`BLOCK`]s, or else all.
    NARROW_LINEAR = Operator::new(
        "arenite::narrow_linear.out(Tensor input, Tensor weight, Tensor bias, reuse Tensor? residual, \
         float min, float max, str function, Tensor? scales, Tensor? zero_points, str format, \
         int group, out Tensor out, out Tensor scratch)",
        |call| narrow::linear(call, false),
    )
    .with_work(|call| work::matmul(call, 0, 11))
    .not_in_stock();

    /// The same, for integers. It first quantizes each row of its input, as in [`RowQuantization`].
    DYNAMIC_LINEAR = Operator::new(
        "arenite::dynamic_linear.out(Tensor input, Tensor weight, Tensor bias, reuse Tensor? residual, \
         float min, float max, str function, Tensor? scales, Tensor? zero_points, str format, \
         int group, bool symmetric, int lowest, int highest, float epsilon, \
         out Tensor out, out Tensor scratch)",
        |call| narrow::linear(call, true),
    )
    .with_work(|call| work::matmul(call, 0, 15))
    .not_in_stock();

    /// The table is packed as the weight of a [`NARROW_LINEAR`], so that the two can be one.
    NARROW_EMBEDDING = Operator::new(
        "arenite::narrow_embedding.out(Tensor indices, Tensor weight, Tensor? scales, \
         Tensor? zero_points, str format, int group, int rows, int width, out Tensor out)",
        narrow::embedding,
    )
    .not_in_stock();

    /// Along the last dimension.
    RMS_NORM = Operator::new(
        "arenite::rms_norm.out(reuse Tensor self, Tensor? weight, float epsilon, out Tensor out)",
        decoder::rms_norm,
    )
    .not_in_stock();

    /// The rotary embedding, which pairs each value of a row's first half with one of its second. The
    /// cosines and the sines have a whole row each, and broadcast.
    ROTATE = Operator::new(
        "arenite::rotate.out(reuse Tensor self, Tensor cosines, Tensor sines, out Tensor out)",
        decoder::rotate,
    )
    .not_in_stock();

    /// A 3 × 3 convolution of format version 1. The weight is `[side, side, panels, channels,
    /// PANEL]`: the kernel's value at each of Winograd's points.
    WINOGRAD_CONV2D = Operator::new(
        "arenite::winograd_conv2d.out(Tensor input, Tensor weight, Tensor bias, \
         reuse Tensor? residual, float min, float max, str function, int[] padding, \
         out Tensor out, out Tensor scratch)",
        layers::winograd_conv2d,
    )
    .with_work(|call| Ok(work::matmul(call, 0, 8)?.saturating_mul(3 * 3)))
    .not_in_stock();
}

fn function(call: &Call<'_>, position: usize) -> Result<Function> {
    let unknown = KernelError::Invalid("this runtime lacks the fused function; upgrade it");
    Function::from_name(call.string(position)?).ok_or(unknown)
}
