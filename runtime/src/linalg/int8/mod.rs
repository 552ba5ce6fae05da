//! Layers on `i8` images whose channels are last. Sums are exact, and every level gives the same
//! bits.

mod addition;
mod plain;
mod scaling;
mod staging;
#[cfg(test)]
mod tests;
mod tiled;

pub(crate) use addition::VectorAddition;
pub(crate) use plain::{Term, add, average, quantize};

use super::Axis;
use crate::cores::Cores;
use crate::simd::integer::{FixedRescale, Levels, PANEL, Rescale, Sums};

/// A convolution of one image. A linear layer is a pointwise one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layer<'a> {
    pub(crate) shape: LayerShape,
    /// For each panel, [`LayerShape::panel_len`] weights.
    pub(crate) weights: &'a [i8],
    pub(crate) rescale: Rescales<'a>,
    pub(crate) input_zero_point: i8,
    pub(crate) levels: Levels,
}

/// For each panel, how sums become steps of the result.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Rescales<'a> {
    Floats(&'a [Rescale]),
    Fixed(&'a [FixedRescale]),
}

/// The sizes of a [`Layer`], none of which is zero.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LayerShape {
    pub(crate) height: Axis,
    pub(crate) width: Axis,
    pub(crate) inputs: usize,
    pub(crate) outputs: usize,
    pub(crate) depthwise: bool,
}

impl LayerShape {
    /// How many taps of a kernel's row make one run: inputs that lie side by side.
    #[inline(always)]
    fn taps_per_run(&self) -> usize {
        if self.depthwise || self.width.dilation > 1 { 1 } else { self.width.kernel }
    }

    /// The runs of a window: down, and across.
    #[inline(always)]
    fn runs(&self) -> [usize; 2] {
        [self.height.kernel, if self.taps_per_run() == 1 { self.width.kernel } else { 1 }]
    }

    /// The groups of four inputs that cover a run of a dense layer.
    #[inline(always)]
    fn quads_per_run(&self) -> usize {
        self.taps_per_run().saturating_mul(self.inputs).div_ceil(4)
    }

    /// The weights in one panel.
    #[inline(always)]
    pub(crate) fn panel_len(&self) -> usize {
        let runs = self.runs()[0].saturating_mul(self.runs()[1]);
        let run = if self.depthwise { 1 } else { self.quads_per_run().saturating_mul(4) };
        runs.saturating_mul(run).saturating_mul(PANEL)
    }

    pub(crate) fn scratch_len(&self) -> usize {
        scratch_len([self.height.padded(), self.width.padded(), self.inputs])
    }
}

/// The bytes of scratch for an image of this height, width and number of channels, padding
/// included. A linear layer's input is an image of one row.
pub fn scratch_len(padded_image: [usize; 3]) -> usize {
    // The last loads reach past the image, for weights that are zero or lanes that are dropped.
    padded_image.into_iter().fold(1, usize::saturating_mul).saturating_add(PANEL)
}

/// What lets a layer use vectors. They multiply unsigned inputs, so they read a padded copy of the
/// image to which 128 has been added.
pub(crate) struct Staging<'a> {
    /// For each output, `-(128 + input_zero_point)` times the sum of its weights.
    pub(crate) corrections: &'a [Sums],
    /// [`LayerShape::scratch_len`] bytes.
    pub(crate) scratch: &'a mut [u8],
}

impl Layer<'_> {
    pub(crate) fn run(
        &self,
        cores: Cores<'_>,
        image: &[i8],
        staging: Option<&mut Staging<'_>>,
        out: &mut [i8],
    ) {
        match staging.filter(|_| cores.level.has_integers()) {
            Some(staging) => tiled::convolve(cores, self, image, staging, out),
            None => plain::convolve(self, image, out),
        }
    }
}
