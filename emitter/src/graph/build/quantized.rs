//! Layers, and conversions between floats and the integers that stand for them.

use arenite_runtime::DType;

use super::Builder;
use crate::error::{Result, invalid};
use crate::graph::layer::{Kind, Layer};
use crate::graph::{Action, Arg, Node, Quantized, TensorType, ValueId};

impl Builder {
    pub(crate) fn layer(&mut self, layer: Layer, result: TensorType) -> Result<ValueId> {
        let (action, outputs) = (Action::Layer(Box::new(layer)), vec![self.fresh(result)]);
        Ok(self.push(Node { action, outputs, origin: self.origin.clone() })?[0])
    }

    /// Whether the layer that made a value passes the type check.
    pub(crate) fn has_fitting_types(&self, value: ValueId) -> bool {
        let action = self.producer(value).map(|node| &node.action);
        matches!(action, Some(Action::Layer(layer)) if self.graph.fits(layer, &[value]) == Some(true))
    }

    /// A weight of this type, from the fewer bits in which it is stored.
    pub(crate) fn widen(&mut self, mut stored: ValueId, ty: TensorType) -> Result<ValueId> {
        if self.ty(stored)?.dims != ty.dims {
            stored = self.call("arenite::unpack_int4", args![stored], ty.with_dtype(DType::I8))?;
        }
        self.cast(stored, ty.dtype)
    }

    /// The same integers, standing for other values.
    pub(crate) fn reinterpret(
        &mut self,
        x: ValueId,
        quantized: Option<Quantized>,
    ) -> Result<ValueId> {
        let from = self.ty(x)?;
        if from.quantized == quantized {
            return Ok(x);
        }
        let ty = TensorType { quantized, ..from };
        let Some(constant) = self.constant_of(x).cloned() else {
            return self.layer(Layer::new(Kind::Reinterpret, [x]), ty);
        };
        let typed = self.constant(constant);
        self.graph.values[typed].ty = ty.into();
        Ok(typed)
    }

    /// A call of PyTorch's operator.
    pub(crate) fn quantize(
        &mut self,
        x: ValueId,
        dtype: DType,
        quantized: Quantized,
    ) -> Result<ValueId> {
        let ty = self.ty(x)?.with_dtype(dtype);
        self.call("quantized_decomposed::quantize_per_tensor", conversion(x, dtype, quantized), ty)
    }

    /// The same.
    pub(crate) fn dequantize(
        &mut self,
        x: ValueId,
        quantized: Option<Quantized>,
    ) -> Result<ValueId> {
        let (ty, quantized) =
            (self.ty(x)?, quantized.ok_or_else(|| invalid!("integers have no scale"))?);
        let args = conversion(x, ty.dtype, quantized);
        self.call("quantized_decomposed::dequantize_per_tensor", args, ty.with_dtype(DType::F32))
    }
}

fn conversion(
    x: ValueId,
    dtype: DType,
    Quantized { scale, zero_point, range }: Quantized,
) -> Vec<Arg> {
    args![x, scale, zero_point, range[0], range[1], dtype as i64]
}
