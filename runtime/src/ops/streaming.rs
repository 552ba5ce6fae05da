//! Layers whose output may overlap their input. Each reads its window in the same way for its kernel
//! and for its lead.

use super::engine::Result;
use super::window::{DILATION, KERNEL, Window};
use crate::linalg::Number;
use crate::linalg::mcu::{Sweep, pool};
use crate::memory::Stream;
use crate::ops::dense::EMPTY;
use crate::ops::work;
use crate::{Arguments, Call, Element, KernelError};

/// Which arguments follow the input.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// None: each row is an image of one pixel.
    Linear,
    /// `kernel_size, stride, padding, dilation, planar`.
    Dense,
    /// `kernel_size, stride, padding, dilation`.
    Depthwise,
    /// The same, for a layer with outputs of its own.
    Grouped,
    /// `kernel_size, stride, padding, dilation, ceil_mode`.
    Max,
    /// `kernel_size, stride, padding, ceil_mode`.
    Average,
}

impl Form {
    /// The position of the first argument after the window's.
    pub(super) fn end(self) -> usize {
        match self {
            Self::Linear => 1,
            Self::Depthwise | Self::Grouped | Self::Average => 5,
            Self::Dense | Self::Max => 6,
        }
    }

    /// The rank of the input and of the output.
    fn rank(self) -> usize {
        if self == Self::Linear { 2 } else { 4 }
    }

    /// Of `out`, only the last size matters, and only for a dense layer.
    fn read(self, args: &dyn Arguments, out: &[usize]) -> Result<Sweep> {
        let flag = || args.flag(self.end() - 1).ok_or(KernelError::BadArgument(self.end() - 1));
        let planar = self == Self::Dense && flag()?;
        let ceil_mode = matches!(self, Self::Max | Self::Average) && flag()?;
        let shape = args.shape(0).ok_or(KernelError::BadArgument(0))?;
        let (batch, image, inputs) = match (self.rank(), planar, &*shape) {
            (2, _, &[rows, inputs]) => (rows, [1, 1], inputs),
            (4, true, &[batch, inputs, height, width])
            | (4, false, &[batch, height, width, inputs]) => (batch, [height, width], inputs),
            (expected, ..) => {
                return Err(KernelError::RankMismatch { expected, found: shape.len() });
            }
        };
        let outputs = match self {
            Self::Linear | Self::Dense | Self::Grouped => out.last().copied().unwrap_or(0),
            _ => inputs,
        };
        if inputs.min(outputs) == 0 {
            return Err(EMPTY);
        }

        let lists = match self {
            Self::Linear => KERNEL..KERNEL,
            Self::Average => KERNEL..DILATION,
            _ => KERNEL..DILATION + 1,
        };
        let mut window = Window::of_size([1, 1]);
        window.fill(args, 1, lists)?;
        let [height, width] = window.over(image, |_, axis| axis.fit(ceil_mode))?;
        Ok(Sweep { batch, height, width, inputs, outputs, planar })
    }

    /// The last [`rank`](Self::rank) of these are the sizes of the output.
    fn output_shape(self, sweep: &Sweep) -> [usize; 4] {
        let Sweep { batch, height, width, outputs, .. } = *sweep;
        match self {
            Self::Linear => [1, 1, batch, outputs],
            _ => [batch, height.output, width.output, outputs],
        }
    }

    /// Those of a layer, padding included.
    pub(super) fn multiply_adds(self, call: &Call<'_>) -> Result<u64> {
        let sweep = self.read(call, &call.streamed_output()?.shape())?;
        let each = if self == Self::Depthwise { sweep.taps() } else { sweep.depth() };
        work::per_element(call, call.operator().first_output(), each)
    }

    /// A call's window, and the stream from its input to its output.
    pub(super) fn open<'c, T: Element>(
        self,
        call: &'c Call<'_>,
    ) -> Result<(Sweep, Stream<'c, T, T>)> {
        let sweep = self.read(call, &call.streamed_output()?.shape())?;
        Ok((sweep, call.stream(&self.output_shape(&sweep)[4 - self.rank()..])?))
    }
}

pub(super) fn lead<T>(args: &dyn Arguments, form: Form, out: &[usize]) -> Option<usize> {
    let sweep = form.read(args, out).ok()?;
    // A real output bounds all that the lead is computed from.
    let is_real = sweep.batch > 0 && *out == form.output_shape(&sweep)[4 - form.rank()..];
    is_real.then(|| sweep.lead().saturating_mul(size_of::<T>()))
}

pub(super) fn max<T: Element + Number + PartialOrd>(call: &Call<'_>) -> Result {
    let (sweep, mut stream) = Form::Max.open::<T>(call)?;
    pool::max(&sweep, &mut stream)
}
