//! Softmax, and layer, group and batch normalisation.

use half::{bf16, f16};

use super::dense::{optional_data, with_real};
use super::engine::{Result, expect_size};
use crate::cores::PER_VALUE;
use crate::linalg::{Moments, Number, Real, Softmax, Standardizer};
use crate::simd::vectorized;
use crate::{Call, DType, Element, KernelError, Operator, TensorMut};

/// Calls `$function::<T, P, _>`, where `T` is the input's type and `P` that of the parameters at
/// these positions. PyTorch lets a 16-bit input have `f32` parameters.
macro_rules! with_parameters {
    ($function:ident($call:ident $(, $argument:expr)?), $positions:expr) => {{
        let has_f32 = |&at: &usize| $call.tensor(at).is_ok_and(|t| t.dtype() == DType::F32);
        match ($call.tensor(0)?.dtype(), $positions.iter().any(has_f32)) {
            (DType::F16, true) if DType::F16.is_linked() => {
                $function::<f16, f32, _>($call $(, $argument)?)
            }
            (DType::BF16, true) if DType::BF16.is_linked() => {
                $function::<bf16, f32, _>($call $(, $argument)?)
            }
            (dtype, _) => with_real!(dtype, T => $function::<T, T, _>($call $(, $argument)?)),
        }
    }};
}

operators! {
    /// Refuses to train, as stock ExecuTorch does.
    BATCH_NORM = Operator::new(
        "aten::_native_batch_norm_legit.out(reuse Tensor input, Tensor? weight, Tensor? bias, \
         Tensor running_mean, Tensor running_var, bool training, float momentum, float eps, \
         out Tensor out, out Tensor save_mean, out Tensor save_invstd)",
        |call| match call.bool(5)? {
            true => Err(KernelError::Invalid("it cannot train; call eval() before exporting")),
            false => with_parameters!(stored_batch_norm(call, 7), [3]),
        },
    );

    BATCH_NORM_NO_STATS = Operator::new(
        "aten::_native_batch_norm_legit.no_stats_out(reuse Tensor input, Tensor? weight, \
         Tensor? bias, bool training, float momentum, float eps, out Tensor out, \
         out Tensor save_mean, out Tensor save_invstd)",
        |call| with_parameters!(measured_batch_norm(call), [1, 2]),
    );

    BATCH_NORM_NO_TRAINING = Operator::new(
        "aten::_native_batch_norm_legit_no_training.out(reuse Tensor input, Tensor? weight, \
         Tensor? bias, Tensor running_mean, Tensor running_var, float momentum, float eps, \
         out Tensor out0, out Tensor out1, out Tensor out2)",
        |call| with_parameters!(stored_batch_norm(call, 6), [3]),
    );

    GROUP_NORM = Operator::new(
        "aten::native_group_norm.out(reuse Tensor input, Tensor? weight, Tensor? bias, int N, \
         int C, int HxW, int group, float eps, out Tensor out0, out Tensor out1, out Tensor out2)",
        |call| with_parameters!(group_norm(call), [1, 2]),
    );

    LAYER_NORM = Operator::new(
        "aten::native_layer_norm.out(reuse Tensor input, int[] normalized_shape, Tensor? weight, \
         Tensor? bias, float eps, out Tensor out0, out Tensor out1, out Tensor out2)",
        |call| with_parameters!(layer_norm(call), [2, 3]),
    );

    /// Not in place, since stock ExecuTorch's optimised kernel assumes that it is not.
    LOG_SOFTMAX = Operator::new(
        "aten::_log_softmax.out(Tensor self, int dim, bool half_to_float, out Tensor out)",
        |call| softmax(call, true),
    );

    SOFTMAX = Operator::new(
        "aten::_softmax.out(reuse Tensor self, int dim, bool half_to_float, out Tensor out)",
        |call| softmax(call, false),
    );
}

/// A float type, whose sums are of type `R`.
trait Float<R>: Element + Number<Sum = R> + Send + Sync {}

impl<T: Element + Number + Send + Sync> Float<T::Sum> for T {}

fn softmax(call: &Call<'_>, log: bool) -> Result {
    let shape = call.tensor(0)?.shape();
    let (_, len, inner) = shape.around(shape.axis(call.int(1)?)?);
    let (softmax, out) = (Softmax { len, inner, log }, call.copy_to_output(0, 3)?);
    match out.dtype() {
        DType::F32 => softmax.run(call.cores(), out.data()?),
        dtype => with_real!(dtype, T => softmax.reference::<T>(out.data()?)),
    }
    Ok(())
}

/// The two outputs that follow a normalisation's result. Their dtype need not be the input's.
struct Statistics<'c>([TensorMut<'c>; 2]);

impl<'c> Statistics<'c> {
    fn take(call: &'c Call<'_>, position: usize, shape: &[usize]) -> Result<Self> {
        let float = |position| match call.output(position, shape)? {
            out if out.dtype().is_float() => Ok(out),
            out => Err(KernelError::UnsupportedDType(out.dtype())),
        };
        Ok(Self([float(position)?, float(position + 1)?]))
    }

    fn len(&self) -> usize {
        self.0[0].numel()
    }

    /// Each run of this many rows.
    fn chunks(self, rows: usize) -> impl Iterator<Item = Self> + Send {
        let [means, scales] = self.0.map(|TensorMut { dtype, bytes }| {
            bytes.chunks_mut(rows * dtype.size()).map(move |bytes| TensorMut { dtype, bytes })
        });
        means.zip(scales).map(|pair| Self(pair.into()))
    }

    fn record<R: Element>(&mut self, index: usize, of: Standardizer<R>) {
        let [means, scales] = &mut self.0;
        means.set(index, of.mean);
        scales.set(index, of.scale);
    }
}

fn layer_norm<T: Float<R>, P: Float<R>, R: Real + Element>(call: &Call<'_>) -> Result {
    let (mut shape, normalized) = (call.tensor(0)?.shape(), call.ints(1)?);
    let leading = shape.len().saturating_sub(normalized.len());
    if !shape[leading..].iter().map(|&size| size as i64).eq(normalized.iter().copied()) {
        return Err(KernelError::Invalid("the input's shape must end with `normalized_shape`"));
    }
    let len = crate::shape::numel(&shape[leading..]);
    let (weight, bias) = (optional_data::<P>(call, 2, len)?, optional_data::<P>(call, 3, len)?);
    let (epsilon, values) = (call.float(4)?, call.copy_to_output(0, 5)?.data::<T>()?);
    shape[leading..].fill(1);
    let statistics = Statistics::take(call, 6, &shape)?;
    let crew = call.cores().for_work(values.len().saturating_mul(3 * PER_VALUE));
    let (rows, mut rest) = (crew.share(statistics.len(), 1), values);
    let parts = statistics.chunks(rows).filter_map(move |statistics| {
        Some((rest.split_off_mut(..statistics.len() * len)?, statistics))
    });
    crew.each(parts, |(values, mut statistics)| {
        vectorized(
            #[inline(always)]
            || {
                for index in 0..statistics.len() {
                    let row = &mut values[index * len..][..len];
                    let standardizer = Moments::of(core::iter::once(&*row)).standardizer(epsilon);
                    standardizer.apply_each(row, weight, bias);
                    statistics.record(index, standardizer);
                }
            },
        );
    });
    Ok(())
}

/// A weight and a bias for each channel, which are arguments 1 and 2.
struct Affine<'c, P>([Option<&'c [P]>; 2]);

impl<'c, P: Element + Number<Sum: Real>> Affine<'c, P> {
    fn of(call: &'c Call<'_>, channels: usize) -> Result<Self> {
        Ok(Self([optional_data(call, 1, channels)?, optional_data(call, 2, channels)?]))
    }

    #[inline(always)]
    fn apply<T: Float<P::Sum>>(&self, first: Standardizer<P::Sum>, channel: usize, run: &mut [T]) {
        let [weight, bias] = self.0.map(|values| Some(values?[channel].widen()));
        first.apply(run, weight, bias);
    }
}

fn group_norm<T: Float<R>, P: Float<R>, R: Real + Element>(call: &Call<'_>) -> Result {
    let size = |at| usize::try_from(call.int(at)?).map_err(|_| KernelError::BadArgument(at));
    let (batch, channels, len, groups) = (size(3)?, size(4)?, size(5)?, size(6)?);
    expect_size(crate::shape::numel(&[batch, channels, len]), call.tensor(0)?.numel())?;
    if channels.checked_rem(groups) != Some(0) {
        return Err(KernelError::Invalid("the groups must divide the channels"));
    }
    let (affine, epsilon) = (Affine::<P>::of(call, channels)?, call.float(7)?);
    let values = call.copy_to_output(0, 8)?.data::<T>()?;
    let mut statistics = Statistics::take(call, 9, &[batch, groups])?;
    let members = channels / groups;
    vectorized(
        #[inline(always)]
        || {
            for index in 0..statistics.len() {
                let group = &mut values[index * (members * len)..][..members * len];
                let standardizer = Moments::of(core::iter::once(&*group)).standardizer(epsilon);
                for (member, run) in group.chunks_exact_mut(len.max(1)).enumerate() {
                    affine.apply(standardizer, index % groups * members + member, run);
                }
                statistics.record(index, standardizer);
            }
        },
    );
    Ok(())
}

/// The input's number of channels, and of values in a run of one channel.
fn channels_and_run(call: &Call<'_>) -> Result<(usize, usize)> {
    match *call.tensor(0)?.shape() {
        [_, channels, ref rest @ ..] => Ok((channels, crate::shape::numel(rest).max(1))),
        ref shape => Err(KernelError::RankMismatch { expected: 2, found: shape.len() }),
    }
}

/// Batch normalisation by running statistics. The output follows `eps`; the two after it are empty.
fn stored_batch_norm<T: Float<R>, P: Float<R>, R: Real>(call: &Call<'_>, eps: usize) -> Result {
    let (channels, len) = channels_and_run(call)?;
    let (affine, epsilon) = (Affine::<P>::of(call, channels)?, call.float(eps)?);
    let stored = |at| optional_data::<P>(call, at, channels)?.ok_or(KernelError::BadArgument(at));
    let (means, variances) = (stored(3)?, stored(4)?);
    let values = call.copy_to_output(0, eps + 1)?.data::<T>()?;
    vectorized(
        #[inline(always)]
        || {
            for (run, channel) in values.chunks_exact_mut(len).zip((0..channels).cycle()) {
                let moments =
                    Moments { mean: means[channel].widen(), variance: variances[channel].widen() };
                affine.apply(moments.standardizer(epsilon), channel, run);
            }
        },
    );
    Ok(())
}

/// Batch normalisation by the statistics of this batch, which also serves instance normalisation.
fn measured_batch_norm<T: Float<R>, P: Float<R>, R: Real + Element>(call: &Call<'_>) -> Result {
    let (channels, len) = channels_and_run(call)?;
    let (affine, epsilon) = (Affine::<P>::of(call, channels)?, call.float(5)?);
    let values = call.copy_to_output(0, 6)?.data::<T>()?;
    let mut statistics = Statistics::take(call, 7, &[channels])?;
    vectorized(
        #[inline(always)]
        || {
            for channel in 0..channels {
                let runs = values.chunks_exact(len).skip(channel).step_by(channels);
                let standardizer = Moments::of(runs).standardizer(epsilon);
                for run in values.chunks_exact_mut(len).skip(channel).step_by(channels) {
                    affine.apply(standardizer, channel, run);
                }
                statistics.record(channel, standardizer);
            }
        },
    );
    Ok(())
}
