//! Layers whose output may overlap their input. Each reads its window in the same way for its kernel
//! and for its lead.

use super::engine::Result;
use super::window::{DILATION, KERNEL, Window};
use crate::linalg::mcu::{Sweep, pool};
use crate::linalg::{Axis, Number};
use crate::memory::Stream;
use crate::ops::dense::EMPTY;
use crate::ops::work;
use crate::{Arguments, Call, Element, KernelError, shape};

/// Which arguments follow the input.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Form {
    /// None: the input has any rank, and each of its rows is a pixel.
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

    /// `last` is the output's last size, which matters only for a dense layer.
    fn read(self, args: &dyn Arguments, input: &[usize], last: usize) -> Result<Sweep> {
        let has_flag = matches!(self, Self::Dense | Self::Max | Self::Average);
        let flag = has_flag
            && args.flag(self.end() - 1).ok_or(KernelError::BadArgument(self.end() - 1))?;
        let planar = flag && self == Self::Dense;
        let (batch, image, inputs) = match (self, planar, input) {
            (Self::Linear, _, [rows @ .., inputs]) => (shape::numel(rows), [1, 1], *inputs),
            (_, true, &[batch, inputs, height, width])
            | (_, false, &[batch, height, width, inputs]) => (batch, [height, width], inputs),
            _ => return Err(KernelError::RankMismatch { expected: 4, found: input.len() }),
        };
        let outputs =
            if matches!(self, Self::Linear | Self::Dense | Self::Grouped) { last } else { inputs };
        if inputs.min(outputs) == 0 {
            return Err(EMPTY);
        } else if self == Self::Linear {
            let width = Axis { input: batch.max(1), output: batch.max(1), ..Axis::UNIT };
            return Ok(Sweep {
                batch: batch.min(1),
                height: Axis::UNIT,
                width,
                inputs,
                outputs,
                planar,
            });
        }
        let mut window = Window::of_size([1, 1]);
        window.fill(args, 1, KERNEL..DILATION + usize::from(self != Self::Average))?;
        let [height, width] = window.over(image, |_, axis| axis.fit(flag && !planar))?;
        Ok(Sweep { batch, height, width, inputs, outputs, planar })
    }

    /// Turns the input's shape into the output's.
    fn reshape(self, sweep: &Sweep, shape: &mut [usize]) {
        match (self, shape) {
            (Self::Linear, [.., last]) => *last = sweep.outputs,
            (_, [_, rows, columns, last]) => {
                (*rows, *columns, *last) = (sweep.height.output, sweep.width.output, sweep.outputs)
            }
            _ => {}
        }
    }

    /// Those of a layer, padding included.
    pub(super) fn multiply_adds(self, call: &Call<'_>) -> Result<u64> {
        let sweep =
            self.read(call, &call.tensor(0)?.shape(), call.streamed_output()?.last_size())?;
        let each = if self == Self::Depthwise { sweep.taps() } else { sweep.depth() };
        work::per_element(call, call.operator().first_output(), each)
    }

    /// A call's window, and the stream from its input to its output.
    pub(super) fn open<'c, T: Element>(
        self,
        call: &'c Call<'_>,
    ) -> Result<(Sweep, Stream<'c, T, T>)> {
        let mut shape = call.tensor(0)?.shape();
        let sweep = self.read(call, &shape, call.streamed_output()?.last_size())?;
        self.reshape(&sweep, &mut shape);
        Ok((sweep, call.stream(&shape)?))
    }
}

pub(super) fn lead<T>(args: &dyn Arguments, form: Form, out: &[usize]) -> Option<usize> {
    let mut shape = args.shape(0)?;
    let sweep = form.read(args, &shape, *out.last()?).ok()?;
    form.reshape(&sweep, &mut shape);
    // A real output bounds all that the lead is computed from.
    (sweep.batch > 0 && *out == *shape).then(|| sweep.lead().saturating_mul(size_of::<T>()))
}

pub(super) fn max_int8(call: &Call<'_>) -> Result {
    let (sweep, mut stream) = Form::Max.open(call)?;
    pool::max_int8(&sweep, &mut stream)
}

pub(super) fn max<T: Element + Number + PartialOrd>(call: &Call<'_>) -> Result {
    let (sweep, mut stream) = Form::Max.open::<T>(call)?;
    pool::max(&sweep, &mut stream)
}
