//! Average and max pooling over the last two or three dimensions.

use core::ops::Range;

use super::dense::{NO_WINDOW_FITS, per_axis, set_outputs, spatial, with_real, with_summable};
use super::engine::Result;
use crate::linalg::{Axis, Divisor, Pool, Window};
use crate::{Call, KernelError, Operator, Shape, Tensor};

operators! {
    ADAPTIVE_AVG_POOL2D = Operator::new(
        "aten::_adaptive_avg_pool2d.out(Tensor self, int[] output_size, out Tensor out)",
        |call| Pooling::adaptive(call, Layout::Planes(2))?.average(Divisor::Inputs, 2),
    );

    ADAPTIVE_AVG_POOL3D = Operator::new(
        "aten::_adaptive_avg_pool3d.out(Tensor self, int[] output_size, out Tensor out)",
        |call| Pooling::adaptive(call, Layout::Planes(3))?.average(Divisor::Inputs, 2),
    )
    .not_in_stock();

    ADAPTIVE_MAX_POOL2D = Operator::new(
        "aten::adaptive_max_pool2d.out(Tensor self, int[] output_size, out Tensor out, \
         out Tensor indices)",
        |call| Pooling::adaptive(call, Layout::Planes(2))?.max(2),
    )
    .not_in_stock();

    ADAPTIVE_MAX_POOL3D = Operator::new(
        "aten::adaptive_max_pool3d.out(Tensor self, int[] output_size, out Tensor out, \
         out Tensor indices)",
        |call| Pooling::adaptive(call, Layout::Planes(3))?.max(2),
    )
    .not_in_stock();

    AVG_POOL2D = Operator::new(
        "aten::avg_pool2d.out(Tensor self, int[] kernel_size, int[] stride=[], int[] padding=[0], \
         bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None, \
         out Tensor out)",
        |call| avg_pool(call, 2),
    );

    AVG_POOL3D = Operator::new(
        "aten::avg_pool3d.out(Tensor self, int[] kernel_size, int[] stride=[], int[] padding=[0], \
         bool ceil_mode=False, bool count_include_pad=True, int? divisor_override=None, \
         out Tensor out)",
        |call| avg_pool(call, 3),
    )
    .not_in_stock();

    MAX_POOL2D_WITH_INDICES = Operator::new(
        "aten::max_pool2d_with_indices.out(Tensor self, int[] kernel_size, int[] stride=[], \
         int[] padding=[0], int[] dilation=[1], bool ceil_mode=False, out Tensor out, \
         out Tensor indices)",
        |call| Pooling::maximizing(call, Layout::Planes(2))?.max(6),
    );

    MAX_POOL3D_WITH_INDICES = Operator::new(
        "aten::max_pool3d_with_indices.out(Tensor self, int[] kernel_size, int[] stride=[], \
         int[] padding=[0], int[] dilation=[1], bool ceil_mode=False, out Tensor out, \
         out Tensor indices)",
        |call| Pooling::maximizing(call, Layout::Planes(3))?.max(6),
    )
    .not_in_stock();
}

fn avg_pool(call: &Call<'_>, rank: usize) -> Result {
    let (pooling, divisor) = Pooling::averaging(call, Layout::Planes(rank))?;
    pooling.average(divisor, 7)
}

/// Which dimensions of the input are pooled.
#[derive(Clone, Copy)]
pub(super) enum Layout {
    /// This many at the end, after channels and perhaps a batch.
    Planes(usize),
    /// The middle two of `[batch, height, width, channels]`.
    Pixels,
}

impl Layout {
    fn rank(self) -> usize {
        match self {
            Self::Planes(rank) => rank,
            Self::Pixels => 2,
        }
    }

    fn pooled(self, found: usize) -> Result<Range<usize>> {
        match (self, found.checked_sub(self.rank())) {
            (Self::Planes(_), Some(leading @ (1 | 2))) => Ok(leading..found),
            (Self::Pixels, Some(2)) => Ok(1..3),
            _ => Err(KernelError::RankMismatch { expected: self.rank() + 2, found }),
        }
    }
}

/// A call whose window has been checked against its input.
pub(super) struct Pooling<'c> {
    call: &'c Call<'c>,
    input: Tensor<'c>,
    pool: Pool,
    shape: Shape,
}

impl<'c> Pooling<'c> {
    /// `axis` is given the number of each axis and its input length.
    fn new(
        call: &'c Call<'c>,
        layout: Layout,
        adaptive: bool,
        axis: impl Fn(usize, usize) -> Result<Axis>,
    ) -> Result<Self> {
        let input = call.tensor(0)?;
        let mut shape = input.shape();
        let pooled = &mut shape[layout.pooled(input.rank())?];
        let lengths = spatial(pooled);
        if lengths.contains(&0) {
            return Err(KernelError::Invalid("a pooled dimension must not be empty"));
        }
        let axes = [axis(0, lengths[0])?, axis(1, lengths[1])?, axis(2, lengths[2])?];
        set_outputs(pooled, &axes);
        Ok(Self { call, input, pool: Pool { window: Window(axes), adaptive }, shape })
    }

    /// The windows, and the shape of the output.
    pub(super) fn into_parts(self) -> (Pool, Shape) {
        (self.pool, self.shape)
    }

    pub(super) fn adaptive(call: &'c Call<'c>, layout: Layout) -> Result<Self> {
        let outputs = per_axis(call, 1, layout.rank(), 1)?.ok_or(KernelError::BadArgument(1))?;
        Self::new(call, layout, true, |i, input| {
            Ok(Axis { input, output: outputs[i], ..Axis::UNIT })
        })
    }

    pub(super) fn averaging(call: &'c Call<'c>, layout: Layout) -> Result<(Self, Divisor)> {
        let divisor = match call.optional(6, Call::int)? {
            Some(0) => return Err(KernelError::Invalid("the divisor must not be zero")),
            Some(divisor) => Divisor::Fixed(divisor),
            None if call.bool(5)? => Divisor::Padded,
            None => Divisor::Inputs,
        };
        Ok((Self::sliding(call, layout, [1; 3], call.bool(4)?)?, divisor))
    }

    pub(super) fn maximizing(call: &'c Call<'c>, layout: Layout) -> Result<Self> {
        let dilation = per_axis(call, 4, layout.rank(), 1)?.unwrap_or([1; 3]);
        Self::sliding(call, layout, dilation, call.bool(5)?)
    }

    fn sliding(
        call: &'c Call<'c>,
        layout: Layout,
        dilation: [usize; 3],
        ceil_mode: bool,
    ) -> Result<Self> {
        let list = |position, unit| per_axis(call, position, layout.rank(), unit);
        let kernel = list(1, 1)?.ok_or(KernelError::BadArgument(1))?;
        let (stride, padding) = (list(2, 1)?.unwrap_or(kernel), list(3, 0)?.unwrap_or([0; 3]));
        Self::new(call, layout, false, |i, input| {
            let (kernel, stride, padding, dilation) =
                (kernel[i], stride[i], padding[i], dilation[i]);
            if padding > kernel / 2 {
                return Err(KernelError::Invalid("the padding must be at most half of the kernel"));
            }
            let axis =
                Axis { input, output: 0, kernel, stride, padding, end_padding: padding, dilation };
            axis.fit(ceil_mode).ok_or(NO_WINDOW_FITS)
        })
    }

    /// With channels last: the average if there is a divisor, and else the maximum.
    pub(super) fn pixels(&self, divisor: Option<Divisor>, position: usize) -> Result {
        let (input, out) = (self.input.data()?, self.call.output(position, &self.shape)?.data()?);
        if !out.is_empty() {
            self.pool.channels_last(self.call.cores(), (input, self.shape[3]), divisor, out);
        }
        Ok(())
    }

    fn average(&self, divisor: Divisor, position: usize) -> Result {
        let out = self.call.output(position, &self.shape)?;
        with_real!(out.dtype(), T => self.pool.average::<T>(self.input.data()?, divisor, out.data()?));
        Ok(())
    }

    /// The indices are the argument after the output.
    fn max(&self, position: usize) -> Result {
        let out = self.call.output(position, &self.shape)?;
        let indices = self.call.output(position + 1, &self.shape)?.data()?;
        with_summable!(out.dtype(), T => {
            self.pool.max::<T>(self.input.data()?, out.data()?, indices);
        });
        Ok(())
    }
}
