//! Layers: the calls whose meaning the compiler knows, and for which it chooses a kernel.

mod narrow;

use std::sync::Arc;

use arenite_runtime::DType;
use arenite_runtime::fixed::Multiplier;
use arenite_runtime::ops::fused::Function;
pub(crate) use narrow::NarrowWeights;

use super::{Constant, ValueId};

/// `activation(kind(inputs) + bias + residual)`. The types of its inputs and of its result say
/// whether they are floats, or how they are quantized.
#[derive(Clone, Debug)]
pub(crate) struct Layer {
    pub(crate) kind: Kind,
    pub(crate) inputs: Vec<Operand>,
    /// Floats, one for each channel of the result.
    pub(crate) bias: Option<ValueId>,
    pub(crate) residual: Option<ValueId>,
    pub(crate) activation: Activation,
    /// With none, integers are scaled in `f32` and a tie goes to even, as in PyTorch.
    pub(crate) fixed: Option<Arc<FixedPoint>>,
    /// How the program stores its weights, if in fewer bits than they have here.
    pub(crate) narrow: Option<Narrow>,
}

/// How a layer on integers rounds as TensorFlow Lite Micro does.
#[derive(Clone, Debug, Default)]
pub(crate) struct FixedPoint {
    /// For each output of a layer that sums products. Otherwise for each operand, and then the result.
    pub(crate) multipliers: Vec<Multiplier>,
    /// For each output, in steps of its sum.
    pub(crate) bias: Vec<i64>,
    /// Whether sums have 64 bits.
    pub(crate) is_wide: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Narrow {
    As(DType),
    /// Two to a byte.
    Nibbles,
}

/// An image is `[batch, height, width, channels]`.
#[derive(Clone, Debug)]
pub(crate) enum Kind {
    Conv(Conv),
    /// Of the rows of a matrix.
    Linear(Weights),
    /// The same on floats, with weights of fewer bits.
    NarrowLinear(Arc<NarrowWeights>),
    Pool(Pool),
    /// Of an image. `steps` has the input's pixels for each of the result's.
    Bilinear {
        align_corners: bool,
        steps: [f64; 2],
    },
    /// The named function of two operands that broadcast.
    Binary(&'static str),
    /// Of two batches of matrices.
    MatMul,
    /// Along the last dimension.
    Softmax {
        log: bool,
    },
    /// Along the last dimension. A second input is the weight.
    LayerNorm {
        epsilon: f64,
    },
    /// The result for each integer of the input's dtype, lowest first. Those for `i16` are not rounded.
    Table(Arc<[f32]>),
    Quantize,
    Dequantize,
    /// The same integers under another type.
    Reinterpret,
}

#[derive(Clone, Debug)]
pub(crate) struct Operand {
    pub(crate) value: ValueId,
    /// What each `i8` stands for, lowest first, if that is not what the value's type says.
    pub(crate) table: Option<Arc<[f32]>>,
}

/// A clamp, in the result's own units, and then a function.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Activation {
    pub(crate) bounds: [f64; 2],
    pub(crate) function: Function,
}

#[derive(Clone, Debug)]
pub(crate) struct Conv {
    pub(crate) window: Window,
    pub(crate) groups: usize,
    pub(crate) weights: Weights,
    /// If it is transposed, what that adds to the result's height and width.
    pub(crate) output_padding: Option<[usize; 2]>,
    /// Whether the input is `[batch, channels, height, width]` instead.
    pub(crate) planar: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Pool {
    /// With none, the result's pixels share out the input's evenly.
    pub(crate) window: Option<Window>,
    /// Whether the model shares them out like that, though a window may say the same.
    pub(crate) is_adaptive: bool,
    /// Whether the last window may overhang the padding.
    pub(crate) ceil_mode: bool,
    pub(crate) reduction: Reduction,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Reduction {
    Max,
    Average { counts_padding: bool, divisor: Option<i64> },
}

/// Down and across.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Window {
    pub(crate) kernel: [usize; 2],
    pub(crate) stride: [usize; 2],
    pub(crate) dilation: [usize; 2],
    /// Before the image, and after it.
    pub(crate) padding: [[usize; 2]; 2],
}

/// `[outputs, inputs]`, or for a convolution `[outputs, height, width, inputs of a group]`.
#[derive(Clone, Debug)]
pub(crate) struct Weights {
    /// `f32` or `i8`.
    pub(crate) values: Constant,
    /// For each output, if they are integers.
    pub(crate) scales: Vec<f64>,
    /// For each output, unless all are zero.
    pub(crate) zero_points: Vec<i8>,
}

impl Layer {
    pub(crate) fn new(kind: Kind, inputs: impl IntoIterator<Item = impl Into<Operand>>) -> Self {
        let inputs = inputs.into_iter().map(Into::into).collect();
        let (bias, residual, fixed, narrow) = Default::default();
        Self { kind, inputs, bias, residual, activation: Activation::NONE, fixed, narrow }
    }

    pub(crate) fn input(&self) -> ValueId {
        self.inputs[0].value
    }

    pub(crate) fn values(&self) -> impl Iterator<Item = ValueId> {
        self.inputs.iter().map(|input| input.value).chain(self.bias).chain(self.residual)
    }

    pub(crate) fn values_mut(&mut self) -> impl Iterator<Item = &mut ValueId> {
        let inputs = self.inputs.iter_mut().map(|input| &mut input.value);
        inputs.chain(&mut self.bias).chain(&mut self.residual)
    }

    pub(crate) fn weights(&self) -> Option<&Weights> {
        match &self.kind {
            Kind::Conv(Conv { weights, .. }) | Kind::Linear(weights) => Some(weights),
            _ => None,
        }
    }

    pub(crate) fn window(&self) -> Option<Window> {
        match &self.kind {
            Kind::Conv(conv) => Some(conv.window),
            Kind::Pool(pool) => pool.window,
            _ => None,
        }
    }
}

impl From<ValueId> for Operand {
    fn from(value: ValueId) -> Self {
        Self { value, table: None }
    }
}

impl Activation {
    pub(crate) const NONE: Self =
        Self { bounds: [f64::NEG_INFINITY, f64::INFINITY], function: Function::Identity };

    pub(crate) fn clamps(&self) -> bool {
        self.bounds != Self::NONE.bounds
    }
}

impl Conv {
    /// `x × weight` along the channels.
    pub(crate) fn per_channel(weights: Weights) -> Self {
        let (window, groups) = (Window::of_size([1, 1]), weights.outputs());
        Self { window, groups, weights, output_padding: None, planar: false }
    }

    pub(crate) fn is_depthwise(&self) -> bool {
        (self.groups, self.weights.values.shape()[3]) == (self.weights.outputs(), 1)
    }
}

impl Window {
    pub(crate) fn of_size(kernel: [usize; 2]) -> Self {
        Self { kernel, stride: [1; 2], dilation: [1; 2], padding: [[0; 2]; 2] }
    }

    pub(crate) fn taps(&self) -> usize {
        self.kernel[0].saturating_mul(self.kernel[1])
    }

    /// The height and the width of an image with its padding.
    pub(crate) fn padded(&self, image: [usize; 2]) -> [usize; 2] {
        let [before, after] = self.padding;
        [0, 1].map(|axis| image[axis].saturating_add(before[axis]).saturating_add(after[axis]))
    }
}

impl Weights {
    pub(crate) fn floats(values: Constant) -> Self {
        Self { values, scales: Vec::new(), zero_points: Vec::new() }
    }

    pub(crate) fn outputs(&self) -> usize {
        self.values.shape()[0]
    }

    /// The products in one output.
    pub(crate) fn depth(&self) -> usize {
        self.values.shape()[1..].iter().product()
    }
}
