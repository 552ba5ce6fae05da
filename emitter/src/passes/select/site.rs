//! A layer with its types, and the questions that kernels ask of it.

use arenite_runtime::DType;
use arenite_runtime::ops::fused::Function;

use crate::error::Result;
use crate::graph::layer::{Conv, Kind, Layer, Pool, Reduction, Weights, Window};
use crate::graph::{Builder, TensorType};

/// The most products of an `i8` weight and a centered input whose sum is sure to fit `i32`.
const MOST_PRODUCTS: usize = i32::MAX as usize / (128 * 255);
/// The same for a sum of centered inputs.
const MOST_TERMS: usize = i32::MAX as usize / 255;

pub(super) struct Site<'l> {
    pub(super) layer: &'l Layer,
    pub(super) inputs: Vec<TensorType>,
    pub(super) result: TensorType,
}

impl<'l> Site<'l> {
    pub(super) fn of(b: &Builder, layer: &'l Layer, result: TensorType) -> Result<Self> {
        let inputs = layer.inputs.iter().map(|input| b.ty(input.value)).collect::<Result<_>>()?;
        Ok(Self { layer, inputs, result })
    }

    /// The parameters without which a kernel would leave out part of the layer.
    pub(super) fn needs(&self) -> Vec<&'static str> {
        let Layer { kind, inputs, residual, activation, .. } = self.layer;
        let has_table = |nth: usize| inputs.get(nth).is_some_and(|input| input.table.is_some());
        let has_divisor = matches!(
            kind,
            Kind::Pool(Pool { reduction: Reduction::Average { divisor: Some(_), .. }, .. })
        );
        let needs = [
            ("residual", residual.is_some()),
            ("min", activation.clamps()),
            ("function", activation.function != Function::Identity),
            ("input_table", has_table(0)),
            ("other_table", has_table(1)),
            ("planar", matches!(kind, Kind::Conv(Conv { planar: true, .. }))),
            ("divisor_override", has_divisor),
            (
                "weight_zero_points",
                self.layer.weights().is_some_and(|it| !it.zero_points.is_empty()),
            ),
        ];
        needs.into_iter().filter_map(|(name, is_needed)| is_needed.then_some(name)).collect()
    }

    /// Whether its input and its result both have this dtype.
    pub(super) fn is(&self, dtype: DType) -> bool {
        [self.inputs[0].dtype, self.result.dtype] == [dtype; 2]
    }

    /// Whether it is on `i8`, with sums that fit `i32`.
    pub(super) fn is_int8(&self) -> bool {
        let pixels = || {
            self.inputs[0]
                .bounds()
                .iter()
                .skip(1)
                .take(2)
                .fold(1_usize, |a, &b| a.saturating_mul(b))
        };
        let fits = match self.layer.weights() {
            Some(weights) => weights.depth() <= MOST_PRODUCTS,
            None => !matches!(self.layer.kind, Kind::Pool(_)) || pixels() <= MOST_TERMS,
        };
        self.is(DType::I8) && fits
    }

    /// Whether it is a mean of the whole image that often lies just between two levels. A level more
    /// or less there shifts all that follows, so only kernels that round it as PyTorch does serve it.
    pub(super) fn meets_ties(&self) -> bool {
        let scale = |ty: &TensorType| ty.quantized.map(|it| it.scale);
        scale(&self.inputs[0]) == scale(&self.result)
            && self.window().taps().is_multiple_of(2)
            && self.result.dims[1..3].iter().all(|size| size.is(1))
    }

    /// Whether it is a sum of two tensors of `i8` with one shape.
    pub(super) fn adds_like_bytes(&self) -> bool {
        let mut types = self.inputs.iter().chain([&self.result]);
        matches!(self.layer.kind, Kind::Binary("add"))
            && types.all(|ty| (ty.dtype, &ty.dims) == (DType::I8, &self.result.dims))
    }

    pub(super) fn is_padded_evenly(&self) -> bool {
        self.window().padding[0] == self.window().padding[1]
    }

    pub(super) fn is_linear(&self) -> bool {
        matches!(self.layer.kind, Kind::Linear(_))
    }

    /// Whether it is linear, or is a convolution that amounts to that.
    pub(super) fn is_by_pixel(&self) -> bool {
        self.is_linear() || self.is_dense() && self.window() == Window::of_size([1, 1])
    }

    /// Its convolution, unless that is transposed.
    pub(super) fn conv(&self) -> Option<&Conv> {
        match &self.layer.kind {
            Kind::Conv(conv) if conv.output_padding.is_none() => Some(conv),
            _ => None,
        }
    }

    pub(super) fn is_dense(&self) -> bool {
        self.conv().is_some_and(|conv| conv.groups == 1)
    }

    pub(super) fn is_depthwise(&self) -> bool {
        self.conv().is_some_and(Conv::is_depthwise)
    }

    pub(super) fn is_max_pool(&self) -> bool {
        matches!(self.layer.kind, Kind::Pool(Pool { reduction: Reduction::Max, .. }))
    }

    pub(super) fn is_average_pool(&self) -> bool {
        matches!(self.layer.kind, Kind::Pool(Pool { window: Some(_), .. })) && !self.is_max_pool()
    }

    pub(super) fn is_adaptive_pool(&self) -> bool {
        matches!(self.layer.kind, Kind::Pool(Pool { is_adaptive: true, .. }))
    }

    /// A kernel that streams takes no image without channels.
    pub(super) fn has_channels(&self) -> bool {
        self.result.dims.last().is_some_and(|channels| *channels.range().start() > 0)
    }

    /// Only kernels for layers with weights ask.
    pub(super) fn weights(&self) -> &'l Weights {
        self.layer.weights().expect("the kernel serves only layers with weights")
    }

    /// That of a linear layer is a single pixel.
    pub(super) fn window(&self) -> Window {
        self.layer.window().unwrap_or(Window::of_size([1, 1]))
    }

    /// The greatest height, width and channels of one input image, with its padding.
    pub(super) fn padded_image(&self) -> [usize; 3] {
        let image = self.inputs[0].bounds();
        let [height, width] = self.window().padded([image[1], image[2]]);
        [height, width, image[3]]
    }
}
