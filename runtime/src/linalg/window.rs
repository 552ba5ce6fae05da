//! The geometry of a window that slides over up to three axes.

use core::ops::Range;

/// How a window slides along one axis. Output `o` reads, for each tap `t` of the kernel, the input
/// at `o * stride + t * dilation - padding`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub(crate) input: usize,
    pub(crate) output: usize,
    pub(crate) kernel: usize,
    pub(crate) stride: usize,
    /// Before the input, and after it.
    pub(crate) padding: usize,
    pub(crate) end_padding: usize,
    pub(crate) dilation: usize,
}

impl Axis {
    /// An axis that a tensor does not have.
    pub(crate) const UNIT: Axis =
        Axis { input: 1, output: 1, kernel: 1, stride: 1, padding: 0, end_padding: 0, dilation: 1 };

    /// Bounds lengths, so that positions fit 32 bits with room for a sign.
    const LIMIT: usize = 1 << 30;

    /// From the first tap to just past the last, if the parameters are positive and within limits.
    fn span(&self) -> Option<usize> {
        let reach = self.kernel.checked_sub(1)?.checked_mul(self.dilation)?;
        let padded = self.padding.checked_add(self.end_padding)?.checked_add(self.input)?;
        let small = reach.max(padded).max(self.stride).max(self.dilation) < Self::LIMIT;
        (small && self.stride > 0 && self.dilation > 0).then(|| reach + 1)
    }

    /// Sets `output` to the number of windows that fit, or gives `None` if none does. With
    /// `overhang` (PyTorch's `ceil_mode`), the last one may end past the padding, provided that it
    /// starts before the trailing padding.
    pub(crate) fn fit(self, overhang: bool) -> Option<Axis> {
        let span = self.span()?;
        let slack = if overhang { self.stride - 1 } else { 0 };
        let last = (self.padded() + slack).checked_sub(span)? / self.stride;
        let starts_in_padding = overhang && last * self.stride >= self.input + self.padding;
        let output = last + usize::from(!starts_in_padding);
        (output > 0).then_some(Axis { output, ..self })
    }

    /// Sets `output` for a transposed convolution, in which input `i` adds to the output at
    /// `i * stride + t * dilation - padding`.
    pub(crate) fn fit_transposed(self, output_padding: usize) -> Option<Axis> {
        let full = self.input.checked_mul(self.stride)?.checked_add(self.span()?)?;
        let output = full
            .checked_add(output_padding)?
            .checked_sub(self.stride + self.padding + self.end_padding)?;
        (1..Self::LIMIT).contains(&output).then_some(Axis { output, ..self })
    }

    /// Whether each output reads the input at its own position, and no other.
    pub(crate) fn is_pointwise(&self) -> bool {
        (self.kernel, self.stride, self.is_padded()) == (1, 1, false)
    }

    pub(crate) fn is_padded(&self) -> bool {
        self.padded() > self.input
    }

    /// The length of the input with its padding.
    pub(crate) fn padded(&self) -> usize {
        self.padding + self.input + self.end_padding
    }

    /// The input that `output` reads through `tap`, unless that is padding.
    #[inline(always)]
    pub(crate) fn source(&self, output: usize, tap: usize) -> Option<usize> {
        let position = (output * self.stride + tap * self.dilation).wrapping_sub(self.padding);
        (position < self.input).then_some(position)
    }

    /// The same for a transposed convolution.
    pub(crate) fn transposed_source(&self, output: usize, tap: usize) -> Option<usize> {
        let offset = (output + self.padding).checked_sub(tap * self.dilation)?;
        let position = offset / self.stride;
        (offset % self.stride == 0 && position < self.input).then_some(position)
    }

    /// The inputs that `output` reads are every `dilation`th of this range.
    #[inline(always)]
    pub(crate) fn sources(&self, output: usize) -> Range<usize> {
        let start = output * self.stride;
        let end = start + (self.kernel - 1) * self.dilation + 1;
        let first = match self.padding.checked_sub(start) {
            None | Some(0) => start - self.padding,
            Some(outside) => outside.next_multiple_of(self.dilation) - outside,
        };
        first..end.saturating_sub(self.padding).min(self.input)
    }
}

/// Depth, height and width. A window of fewer dimensions starts with [`Axis::UNIT`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window(pub(crate) [Axis; 3]);

impl Window {
    /// Positions in one channel of the input.
    pub(crate) fn inputs(&self) -> usize {
        self.volume(|axis| axis.input)
    }

    /// Positions in one channel of the output.
    pub(crate) fn outputs(&self) -> usize {
        self.volume(|axis| axis.output)
    }

    /// Positions in the kernel.
    pub(crate) fn taps(&self) -> usize {
        self.volume(|axis| axis.kernel)
    }

    /// Saturates, which only the shape of an empty tensor can make it do.
    fn volume(&self, length: fn(&Axis) -> usize) -> usize {
        self.0.iter().map(length).fold(1, usize::saturating_mul)
    }

    pub(crate) fn is_pointwise(&self) -> bool {
        self.0.iter().all(Axis::is_pointwise)
    }
}

/// Calls `visit` with every index into a box of these lengths, in row-major order.
#[inline(always)]
pub(super) fn for_each_position(lengths: [usize; 3], mut visit: impl FnMut([usize; 3])) {
    for z in 0..lengths[0] {
        for y in 0..lengths[1] {
            for x in 0..lengths[2] {
                visit([z, y, x]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn axis(input: usize, kernel: usize, stride: usize, padding: usize) -> Axis {
        Axis { input, kernel, stride, padding, end_padding: padding, ..Axis::UNIT }
    }

    #[test]
    fn an_overhanging_window_counts_unless_it_starts_in_the_trailing_padding() {
        let output = |axis: Axis, overhang| axis.fit(overhang).map(|axis| axis.output);
        assert_eq!(output(axis(5, 2, 2, 0), false), Some(2));
        assert_eq!(output(axis(5, 2, 2, 0), true), Some(3));
        assert_eq!(output(axis(5, 2, 2, 1), true), Some(3));
        assert_eq!(output(axis(2, 3, 2, 0), false), None);
        assert_eq!(output(axis(2, 3, 2, 0), true), Some(1));
    }

    #[test]
    fn zero_and_huge_parameters_are_refused() {
        let huge = usize::MAX;
        for bad in [axis(4, 0, 1, 0), axis(4, 1, 0, 0), axis(4, huge, 1, 0), axis(4, 1, 1, huge)] {
            assert_eq!((bad.fit(true), bad.fit_transposed(0)), (None, None), "{bad:?}");
        }
        assert_eq!(Axis { dilation: huge, ..axis(4, 2, 1, 0) }.fit(false), None);
    }
}
