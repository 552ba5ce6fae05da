//! Operators on quantized tensors that round in [fixed point](crate::fixed), for `.tflite` models.
//! Convolutions and matrix products are not here: theirs do so when `rescale` is of integers.
//!
//! `multipliers` is `i32`, with a mantissa and a shift in each row. A result is added to `zero_point`,
//! and kept from `min` to `max`, or else within its dtype.

mod images;
mod pointwise;
mod recurrent;
mod rows;

use super::engine::{Result, expect_size};
use super::streaming::{Form, lead};
use crate::fixed::Multiplier;
use crate::{Call, KernelError, Operator};

/// Evaluates `$body` with `$T` standing for `i8` or `i16`.
macro_rules! with_levels {
    ($dtype:expr, $T:ident => $body:expr) => {
        $crate::ops::dense::with_real!($dtype, $T => $body; I8: i8, I16: i16)
    };
}

macro_rules! avg_pool2d {
    ($name:literal, $type:ty, $kernel:expr) => {
        Operator::new(
            concat!(
                "arenite::fixed_",
                $name,
                "_avg_pool2d.out(Tensor input, int[] kernel_size, int[] stride, int[] padding, \
                 bool ceil_mode, int min, int max, out Tensor out)"
            ),
            $kernel,
        )
        .with_lead(|args, out| lead::<$type>(args, Form::Average, out))
        .not_in_stock()
    };
}

operators! {
    /// Ends an average pool whose sums were taken [in bands](super::bands).
    DIVIDE_SUMS = Operator::new(
        "arenite::fixed_divide_sums.out(Tensor sums, int count, int min, int max, out Tensor out)",
        images::divide_sums,
    )
    .not_in_stock();

    /// A tie goes away from zero, and the padding does not count.
    INT8_AVG_POOL2D = avg_pool2d!("int8", i8, images::average_int8);
    INT16_AVG_POOL2D = avg_pool2d!("int16", i16, images::average_int16);

    /// For each of the output's `rows` and `columns`: the input's before and after it, and its
    /// distance from the first in 1024ths.
    BILINEAR2D = Operator::new(
        "arenite::fixed_bilinear2d.out(Tensor input, Tensor rows, Tensor columns, out Tensor out)",
        |call| with_levels!(call.tensor(0)?.dtype(), T => images::bilinear::<T>(call)),
    )
    .not_in_stock();

    /// The operands broadcast. `operation` is `add`, `sub`, `mul`, `div`, `prelu` or
    /// `squared_difference`. There is a multiplier for each operand, and one for the result.
    BINARY = Operator::new(
        "arenite::fixed_binary.out(reuse Tensor input, reuse Tensor other, Tensor multipliers, \
         int input_zero_point, int other_zero_point, int zero_point, int min, int max, \
         str operation, out Tensor out)",
        pointwise::binary,
    )
    .not_in_stock();

    /// The same for a sum of two tensors of `i8` with one shape, in less time and flash.
    INT8_ADD = Operator::new(
        "arenite::fixed_int8_add.out(reuse Tensor input, Tensor other, Tensor multipliers, \
         int input_zero_point, int other_zero_point, int zero_point, int min, int max, \
         out Tensor out)",
        pointwise::add_bytes,
    )
    .not_in_stock();

    /// Along the last dimension, from `i8` to steps of 1/128.
    L2_NORMALIZE = Operator::new(
        "arenite::fixed_l2_normalize.out(reuse Tensor input, int input_zero_point, out Tensor out)",
        rows::l2_normalize,
    )
    .not_in_stock();

    /// As [`SOFTMAX`], to steps of 1/16 below 127. A second multiplier undoes the first.
    LOG_SOFTMAX = Operator::new(
        "arenite::fixed_log_softmax.out(reuse Tensor input, Tensor multipliers, int radius, \
         out Tensor out)",
        rows::log_softmax,
    )
    .not_in_stock();

    /// The input is `[batch, time, inputs]`, and `out` has the hidden state after each step. Weights are
    /// `[units, gates, inputs or units]`, with the gates in the order input, forget, cell, output.
    FLOAT_LSTM = Operator::new(
        "arenite::lstm.out(reuse Tensor cell, Tensor hidden, Tensor input, Tensor weight, \
         Tensor hidden_weight, Tensor bias, float clip, out Tensor cell_out, out Tensor out)",
        recurrent::float_lstm,
    )
    .not_in_stock();

    /// The same with a cell of `i16`, and a bias of `i32` for `i8` or of `i64` for `i16`. Its
    /// multipliers are for each gate's input, each gate's hidden state, the three products, and last
    /// the cell on its way into `tanh`. `table` is that of [`SIGMOID`].
    LSTM = Operator::new(
        "arenite::fixed_lstm.out(reuse Tensor cell, Tensor hidden, Tensor input, Tensor weight, \
         Tensor hidden_weight, Tensor bias, int clip, Tensor multipliers, Tensor table, \
         int input_zero_point, int zero_point, out Tensor cell_out, out Tensor out)",
        recurrent::lstm,
    )
    .not_in_stock();

    /// From `f32`: it divides by the scale, and a tie goes away from zero.
    QUANTIZE = Operator::new(
        "arenite::fixed_quantize.out(Tensor input, float scale, int zero_point, int min, int max, \
         out Tensor out)",
        pointwise::quantize,
    )
    .not_in_stock();

    /// Between any integers. The second multiplier is for those below the input's zero point.
    RESCALE = Operator::new(
        "arenite::fixed_rescale.out(reuse Tensor input, Tensor multipliers, int input_zero_point, \
         int zero_point, int min, int max, out Tensor out)",
        pointwise::rescale,
    )
    .not_in_stock();

    RSQRT = Operator::new(
        "arenite::fixed_rsqrt.out(reuse Tensor input, Tensor multipliers, int input_zero_point, \
         int zero_point, int min, int max, out Tensor out)",
        pointwise::rsqrt,
    )
    .not_in_stock();

    /// Of `i16`. `table` has the sigmoid at 256 steps of 1/24, as unsigned 16 bits. The multiplier is a
    /// plain factor and a shift to the right, which give steps of 1/12288.
    SIGMOID = Operator::new(
        "arenite::fixed_sigmoid.out(reuse Tensor input, Tensor multipliers, Tensor table, \
         bool tanh, out Tensor out)",
        pointwise::sigmoid,
    )
    .not_in_stock();

    /// Along the last dimension, of values that fit `i8`, to the whole range of their dtype. Those more
    /// than `radius` below the greatest count for nothing.
    SOFTMAX = Operator::new(
        "arenite::fixed_softmax.out(reuse Tensor input, Tensor multipliers, int radius, \
         out Tensor out)",
        rows::softmax,
    )
    .not_in_stock();

    /// Of `i16`. `table` has 513 values of `exp` from -10 to 0, then as many of `1 / (1 + x)` up to 1.
    INT16_SOFTMAX = Operator::new(
        "arenite::fixed_int16_softmax.out(reuse Tensor input, Tensor multipliers, Tensor table, \
         out Tensor out)",
        rows::wide_softmax,
    )
    .not_in_stock();

    /// Each filter remembers its last products with the input, in `state`, and weighs those by
    /// `time_weight`. Each output is the sum of as many filters.
    SVDF = Operator::new(
        "arenite::fixed_svdf.out(reuse Tensor state, Tensor input, Tensor weight, \
         Tensor time_weight, Tensor bias, Tensor multipliers, int input_zero_point, \
         int state_zero_point, int zero_point, out Tensor state_out, out Tensor out)",
        |call| with_levels!(call.tensor(0)?.dtype(), T => recurrent::svdf::<T>(call)),
    )
    .not_in_stock();
}

fn word(call: &Call<'_>, position: usize) -> Result<i32> {
    call.int(position)?.try_into().map_err(|_| KernelError::BadArgument(position))
}

fn multipliers<'c, const N: usize>(
    call: &'c Call<'_>,
    position: usize,
) -> Result<&'c [Multiplier; N]> {
    let words = call.tensor(position)?.data::<i32>()?;
    expect_size(2 * N, words.len())?;
    bytemuck::cast_slice(words).first_chunk().ok_or(KernelError::BadArgument(position))
}

/// The integers that a result may take.
#[derive(Clone, Copy)]
struct Bounds {
    zero_point: i32,
    range: [i32; 2],
}

impl Bounds {
    /// From a zero point, a minimum and a maximum.
    fn at(call: &Call<'_>, position: usize) -> Result<Self> {
        let range = [word(call, position + 1)?, word(call, position + 2)?];
        Ok(Self { zero_point: word(call, position)?, range })
    }

    /// All of a signed type's.
    fn of<T>(zero_point: i32) -> Self {
        let highest = i32::MAX >> (32 - 8 * size_of::<T>());
        Self { zero_point, range: [!highest, highest] }
    }

    #[inline(always)]
    fn level(self, steps: i32) -> i32 {
        steps.wrapping_add(self.zero_point).max(self.range[0]).min(self.range[1])
    }
}
