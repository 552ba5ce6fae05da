//! Recognises quantizing and dequantizing, by one scale and one zero point, to and from `i8`.

use arenite_runtime::DType;

use crate::Quantization;
use crate::error::Result;
use crate::graph::{Arg, Builder, Node, TensorType, ValueId};
use crate::passes::matching::{MOST_BYTES, call, is_f32, maker};

pub(super) const QUANTIZE: &str = "quantized_decomposed::quantize_per_tensor";
pub(super) const DEQUANTIZE: &str = "quantized_decomposed::dequantize_per_tensor";

pub(super) fn is_i8(b: &Builder, value: ValueId) -> bool {
    b.type_of(value).tensor().is_some_and(|ty| ty.dtype == DType::I8)
}

fn byte(arg: &Arg) -> Option<i8> {
    arg.int()?.try_into().ok()
}

fn quantization(scale: &Arg, zero_point: &Arg) -> Option<Quantization> {
    let scale = scale.scalar()?.to_f64();
    let is_usable = scale > 0.0 && (scale as f32).is_normal();
    is_usable.then_some(Quantization { scale, zero_point: byte(zero_point)? })
}

/// The tensor whose elements a call gives unchanged and in order.
pub(super) fn viewed(call: (&str, &[Arg])) -> Option<ValueId> {
    match call {
        (
            "aten::view_copy"
            | "aten::squeeze_copy"
            | "aten::unsqueeze_copy"
            | "aten::alias_copy"
            | "aten::clone",
            [x, ..],
        ) => x.value(),
        _ => None,
    }
}

/// The integers that a float tensor was made from, perhaps in another shape.
pub(in crate::passes) struct Quantized {
    pub(in crate::passes) levels: ValueId,
    pub(in crate::passes) quantization: Quantization,
    /// The float tensor's sizes, with the integers' dtype.
    pub(super) ty: TensorType,
}

impl Quantized {
    pub(super) fn of(b: &Builder, x: ValueId) -> Option<Self> {
        let source = std::iter::successors(Some(x), |&x| viewed(maker(b, x)?)).last()?;
        let ty = b.ty(x).ok()?.with_dtype(DType::I8);
        Some(Self { ty, ..Self::by(b, b.producer(source)?)? })
    }

    /// What a node dequantizes.
    pub(in crate::passes) fn by(b: &Builder, node: &Node) -> Option<Self> {
        let (DEQUANTIZE, [Arg::Value(levels), scale, zero_point, ..]) = call(node)? else {
            return None;
        };
        let (quantization, ty) = (quantization(scale, zero_point)?, b.ty(*levels).ok()?);
        (is_f32(b, *node.outputs.first()?) && is_i8(b, *levels) && ty.bytes() < MOST_BYTES)
            .then_some(Self { levels: *levels, quantization, ty })
    }

    /// The integers in the float tensor's shape.
    pub(super) fn shaped(&self, b: &mut Builder) -> Result<ValueId> {
        b.view(self.levels, self.ty.dims.clone())
    }

    pub(in crate::passes) fn zero_point(&self) -> i32 {
        self.quantization.zero_point.into()
    }
}

/// How a result becomes integers.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::passes) struct Requantize {
    pub(in crate::passes) quantization: Quantization,
    bounds: [i8; 2],
}

impl Requantize {
    /// The float tensor that a node quantizes, and how.
    pub(in crate::passes) fn of(b: &Builder, node: &Node) -> Option<(ValueId, Self)> {
        let (QUANTIZE, [Arg::Value(x), scale, zero_point, min, max, _]) = call(node)? else {
            return None;
        };
        let (quantization, bounds) = (quantization(scale, zero_point)?, [byte(min)?, byte(max)?]);
        (is_f32(b, *x) && is_i8(b, *node.outputs.first()?) && bounds.is_sorted())
            .then_some((*x, Self { quantization, bounds }))
    }

    /// Whether it may give every `i8`.
    pub(super) fn is_full(self) -> bool {
        self.bounds == [i8::MIN, i8::MAX]
    }

    /// Whether it gives back the very integers of `from`.
    pub(super) fn keeps(self, from: &Quantized) -> bool {
        from.quantization == self.quantization && self.is_full()
    }

    /// Quantizing keeps order, so a clamp before it is a clamp to the levels of its bounds.
    pub(super) fn after_clamping(self, bounds: [f64; 2]) -> Self {
        let (Quantization { scale, zero_point }, [min, max]) = (self.quantization, self.bounds);
        let level = |bound: f64| {
            let steps = (bound as f32 * scale.recip() as f32).round_ties_even();
            ((steps + f32::from(zero_point)) as i8).clamp(min, max)
        };
        Self { bounds: bounds.map(level), ..self }
    }

    /// The arguments `zero_point`, `min` and `max`.
    pub(in crate::passes) fn args(self) -> Vec<Arg> {
        let [min, max] = self.bounds;
        [self.quantization.zero_point, min, max].map(|level| i32::from(level).into()).to_vec()
    }
}
