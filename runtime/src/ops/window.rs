//! The geometry of arenite's own convolutions and pools, as their arguments give it.

use core::ops::Range;

use super::dense::{EMPTY, NO_WINDOW_FITS};
use super::engine::Result;
use crate::linalg::Axis;
use crate::{Arguments, KernelError};

/// The lists that a layer may have, in the order in which it has them.
pub(super) const KERNEL: usize = 0;
pub(super) const STRIDE: usize = 1;
pub(super) const PADDING: usize = 2;
pub(super) const DILATION: usize = 3;

/// Each list for the top, the left, the bottom and the right. Only the padding may differ between
/// opposite sides.
#[derive(Clone, Copy)]
pub(super) struct Window([[usize; 4]; 4]);

impl Window {
    /// With no padding, and strides and dilations of one.
    pub(super) const fn of_size([height, width]: [usize; 2]) -> Self {
        Self([[height, width, height, width], [1; 4], [0; 4], [1; 4]])
    }

    /// Takes these lists from consecutive arguments.
    #[inline]
    pub(super) fn read(
        mut self,
        args: &dyn Arguments,
        first: usize,
        lists: Range<usize>,
    ) -> Result<Self> {
        self.fill(args, first, lists).map(|()| self)
    }

    /// The same in place, which spares a firmware's stack.
    #[inline]
    pub(super) fn fill(
        &mut self,
        args: &dyn Arguments,
        first: usize,
        lists: Range<usize>,
    ) -> Result {
        for (position, list) in (first..).zip(&mut self.0[lists]) {
            args.sides(position, list).ok_or(KernelError::BadArgument(position))?;
        }
        Ok(())
    }

    /// The height and the width over an image, given a way to find the outputs of each.
    #[inline]
    pub(super) fn over(
        &self,
        image: [usize; 2],
        fit: impl Fn(usize, Axis) -> Option<Axis>,
    ) -> Result<[Axis; 2]> {
        if image[0].min(image[1]) == 0 {
            return Err(EMPTY);
        }
        let mut axes = [Axis::UNIT; 2];
        for (nth, axis) in axes.iter_mut().enumerate() {
            let [kernel, stride, padding, dilation] = &self.0;
            let (kernel, stride, padding, dilation) =
                (kernel[nth], stride[nth], padding[nth], dilation[nth]);
            let (input, end_padding) = (image[nth], self.0[PADDING][nth + 2]);
            let open = Axis { input, output: 0, kernel, stride, padding, end_padding, dilation };
            *axis = fit(nth, open).ok_or(NO_WINDOW_FITS)?;
        }
        Ok(axes)
    }

    /// The same for a convolution.
    pub(super) fn convolving(&self, image: [usize; 2]) -> Result<[Axis; 2]> {
        self.over(image, |_, axis| axis.fit(false))
    }
}
