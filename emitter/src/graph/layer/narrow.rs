//! The matrix of a layer on floats whose weights have fewer bits.

use arenite_runtime::Element;
use arenite_runtime::ops::fused::{Format, PANEL, RowQuantization};

use crate::error::Result;
use crate::graph::{Arg, Builder, Constant};

/// Each weight stands for `(weight - zero_point) × scale`.
#[derive(Clone, Debug)]
pub(crate) struct NarrowWeights {
    pub(crate) format: Format,
    pub(crate) outputs: usize,
    pub(crate) depth: usize,
    /// Packed as the format says.
    pub(crate) words: Constant,
    /// The inputs that share a scale. It divides the depth.
    pub(crate) group: usize,
    /// For each output, for each group. Either list may be empty.
    pub(crate) scales: Vec<f32>,
    pub(crate) zero_points: Vec<i8>,
    /// How each row of the input is quantized, if it is.
    pub(crate) input: Option<RowQuantization>,
}

impl NarrowWeights {
    fn groups(&self) -> usize {
        self.depth / self.group
    }

    /// Multiplies each output by its factor.
    pub(crate) fn scale(&mut self, factors: &[f32]) {
        let groups = self.groups();
        self.scales.resize(self.outputs * groups, 1.0);
        for (scales, factor) in self.scales.chunks_mut(groups).zip(factors) {
            scales.iter_mut().for_each(|scale| *scale *= factor);
        }
    }

    /// By name, those that every kernel has.
    pub(crate) fn arguments(&self, b: &mut Builder) -> Result<[(&'static str, Arg); 5]> {
        let (scales, zero_points) =
            (self.in_panels(&self.scales)?, self.in_panels(&self.zero_points)?);
        Ok([
            ("weight", b.constant(self.words.clone()).into()),
            ("scales", scales.map(|it| b.constant(it)).into()),
            ("zero_points", zero_points.map(|it| b.constant(it)).into()),
            ("format", self.format.name().into()),
            ("group", self.group.into()),
        ])
    }

    fn in_panels<T: Element>(&self, each: &[T]) -> Result<Option<Constant>> {
        let (mut padded, shape) =
            (each.to_vec(), [self.outputs.div_ceil(PANEL), PANEL, self.groups()]);
        padded.resize(shape.iter().product(), T::zeroed());
        (!each.is_empty())
            .then(|| Ok(Constant::new(&shape, &padded)?.permuted(&[0, 2, 1])))
            .transpose()
    }
}
