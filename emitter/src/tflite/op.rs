//! What the rule for an operator sees.

use arenite_runtime::DType;
use arenite_runtime::fixed::Multiplier;

use super::flexbuffer;
use super::importer::{Frame, Importer, Slot};
use super::schema::{Operator, Options, Tensor};
use crate::error::{Result, invalid, unsupported};
use crate::graph::layer::{Activation, FixedPoint, Kind, Layer};
use crate::graph::{Builder, Constant, TensorType, ValueId};
use crate::passes::constant_value;

/// One operator of the file, as it is built.
pub(super) struct Op<'o, 'a> {
    pub(super) b: &'o mut Builder,
    pub(super) importer: &'o mut Importer<'a>,
    pub(super) frame: &'o Frame<'a>,
    pub(super) operator: &'a Operator<'a>,
    pub(super) options: Options<'a>,
}

/// What a tensor's integers stand for. Micro widens scales before it makes a multiplier of them, which
/// decides that multiplier's last bits.
#[derive(Clone, Copy)]
pub(super) struct Coding {
    pub(super) scale: f32,
    pub(super) zero_point: i32,
}

impl Coding {
    pub(super) fn wide(self) -> f64 {
        self.scale.into()
    }

    pub(super) fn level(self, value: f32) -> i32 {
        ((value / self.scale).round() as i32).saturating_add(self.zero_point)
    }
}

impl<'a> Op<'_, 'a> {
    pub(super) fn has(&self, nth: usize) -> bool {
        self.index(nth).is_ok()
    }

    pub(super) fn index(&self, nth: usize) -> Result<usize> {
        self.operator
            .inputs
            .get(nth)
            .copied()
            .flatten()
            .ok_or_else(|| invalid!("it lacks input {nth}"))
    }

    /// What the file says of an input.
    pub(super) fn tensor(&self, nth: usize) -> Result<&'a Tensor<'a>> {
        Ok(&self.frame.subgraph.tensors[self.index(nth)?])
    }

    /// The same for an output.
    pub(super) fn output(&self, nth: usize) -> Result<&'a Tensor<'a>> {
        let index =
            self.operator.outputs.get(nth).ok_or_else(|| invalid!("it lacks output {nth}"))?;
        Ok(&self.frame.subgraph.tensors[*index])
    }

    pub(super) fn slot(&mut self, nth: usize) -> Result<Slot> {
        self.importer.slot(self.b, self.frame, self.index(nth)?)
    }

    pub(super) fn input(&mut self, nth: usize) -> Result<ValueId> {
        match self.slot(nth)? {
            Slot::Value(value) => Ok(value),
            Slot::Handle(_) => Err(invalid!("input {nth} is a resource")),
        }
    }

    pub(super) fn inputs(&mut self) -> Result<Vec<ValueId>> {
        (0..self.operator.inputs.len()).map(|nth| self.input(nth)).collect()
    }

    /// An input, and its sizes.
    pub(super) fn sized(&mut self, nth: usize) -> Result<(ValueId, Vec<usize>)> {
        let x = self.input(nth)?;
        match self.b.ty(x)? {
            ty if ty.is_static() => Ok((x, ty.bounds())),
            _ => Err(unsupported!(
                "the sizes of its input are computed; convert the model with fixed sizes"
            )),
        }
    }

    /// The same for an input of `N` dimensions, none of them empty.
    pub(super) fn exactly<const N: usize>(&mut self, nth: usize) -> Result<(ValueId, [usize; N])> {
        match self.sized(nth)? {
            (x, shape) if shape.len() == N && !shape.contains(&0) => {
                Ok((x, std::array::from_fn(|axis| shape[axis])))
            }
            (_, shape) => {
                Err(invalid!("input {nth} has the shape {shape:?}, but needs {N} dimensions"))
            }
        }
    }

    /// An input that is the same in every call.
    pub(super) fn constant(&mut self, nth: usize) -> Result<Constant> {
        let x = self.input(nth)?;
        let constant = constant_value(self.b, x)
            .ok_or_else(|| unsupported!("input {nth} must be a constant"))?;
        self.importer.constants.spend(constant.byte_len() / 8)?;
        Ok(constant)
    }

    pub(super) fn ints(&mut self, nth: usize) -> Result<Vec<i64>> {
        let constant = self.constant(nth)?;
        self.importer.spend(constant.byte_len() / 64)?;
        Ok(constant
            .to_vec::<i64>()?
            .into_iter()
            .map(|it| it.clamp(i32::MIN.into(), i32::MAX.into()))
            .collect())
    }

    pub(super) fn int(&mut self, nth: usize) -> Result<i64> {
        self.ints(nth)?.first().copied().ok_or_else(|| invalid!("input {nth} is empty"))
    }

    /// An option of a custom operator.
    pub(super) fn custom(&self, name: &str) -> Result<Option<f64>> {
        flexbuffer::number(self.operator.custom, name)
    }

    /// One that is a whole number, and must be there.
    pub(super) fn count(&self, name: &str) -> Result<i64> {
        let count = self.custom(name)?.filter(|it| (0.0..=f64::from(i32::MAX)).contains(it));
        count.map(|it| it as i64).ok_or_else(|| invalid!("it lacks a valid option {name:?}"))
    }

    /// The first output's type, with these sizes.
    pub(super) fn result(&self, shape: &[usize]) -> Result<TensorType> {
        Ok(self.output(0)?.ty()?.with_dims(shape.iter().map(|&size| size as i64)))
    }

    /// The same with the sizes of a tensor.
    pub(super) fn result_like(&self, x: ValueId) -> Result<TensorType> {
        Ok(self.output(0)?.ty()?.with_dims(self.b.ty(x)?.dims))
    }

    pub(super) fn view(&mut self, x: ValueId, shape: &[usize]) -> Result<ValueId> {
        self.b.view(x, shape.iter().map(|&size| size as i64))
    }

    /// Whether this input is of integers that stand for other values.
    pub(super) fn is_quantized(&self, nth: usize) -> Result<bool> {
        match self.tensor(nth)? {
            tensor if tensor.scales().len() == 0 => Ok(false),
            tensor if tensor.dtype()? == DType::U8 => Err(unsupported!(
                "it computes in uint8, as models from TensorFlow 1 do; convert the model again, to int8"
            )),
            tensor => Ok(matches!(tensor.dtype()?, DType::I8 | DType::I16)),
        }
    }

    pub(super) fn is_wide(&self, nth: usize) -> Result<bool> {
        Ok(self.tensor(nth)?.dtype()? == DType::I16)
    }

    pub(super) fn coding(&self, nth: usize) -> Result<Coding> {
        coding(self.tensor(nth)?)
    }

    pub(super) fn result_coding(&self) -> Result<Coding> {
        coding(self.output(0)?)
    }

    /// The lowest and the highest integer of the result.
    pub(super) fn range(&self) -> Result<[i32; 2]> {
        Ok(self.output(0)?.ty()?.integers().unwrap_or([i32::MIN, i32::MAX]))
    }

    /// The bounds of the fused activation in this field of the options.
    pub(super) fn activation(&self, field: u8) -> Result<[f32; 2]> {
        match self.options.byte(field)? {
            0 => Ok([f32::NEG_INFINITY, f32::INFINITY]),
            1 => Ok([0.0, f32::INFINITY]),
            2 => Ok([-1.0, 1.0]),
            3 => Ok([0.0, 6.0]),
            _ => Err(unsupported!("only a ReLU can be fused into it; convert the model again")),
        }
    }

    /// The same bounds, as integers of the result.
    pub(super) fn levels(&self, bounds: [f32; 2]) -> Result<[i32; 2]> {
        let (coding, [low, high]) = (self.result_coding()?, self.range()?);
        Ok(bounds.map(|bound| {
            if bound.is_finite() { coding.level(bound) } else { bound as i32 }.clamp(low, high)
        }))
    }

    /// Clamps floats, or integers that stand for themselves.
    pub(super) fn clamp(&mut self, x: ValueId, bounds: [f32; 2]) -> Result<ValueId> {
        match bounds.map(|bound| bound.is_finite().then_some(bound as i64)) {
            [None, None] => Ok(x),
            [Some(0), None] if self.b.ty(x)?.dtype.is_float() => self.b.unary("relu", x),
            [min, max] => self.b.call("clamp.out", args![x, min, max], self.b.ty(x)?),
        }
    }

    /// A layer on integers, whose result is kept within the `bounds` of an activation.
    pub(super) fn fixed_layer(
        &mut self,
        layer: Layer,
        fixed: FixedPoint,
        bounds: [f32; 2],
        shape: &[usize],
    ) -> Result<ValueId> {
        let (levels, ty) = (self.levels(bounds)?, self.result(shape)?);
        let bounds =
            if levels == self.range()? { Activation::NONE.bounds } else { levels.map(f64::from) };
        let layer = Layer {
            fixed: Some(fixed.into()),
            activation: Activation { bounds, ..Activation::NONE },
            ..layer
        };
        self.layer(layer, ty)
    }

    /// Adds a layer, unless the file gives it types that do not fit it.
    pub(super) fn layer(&mut self, layer: Layer, result: TensorType) -> Result<ValueId> {
        let is_weighted = matches!(layer.kind, Kind::Conv(_) | Kind::Linear(_) | Kind::Pool(_));
        let dtype = self.b.ty(layer.input())?.dtype;
        let y = self.b.layer(layer, result)?;
        match self.b.has_fitting_types(y) && (!is_weighted || dtype != DType::U8) {
            true => Ok(y),
            false => Err(unsupported!(
                "TensorFlow Lite Micro has no kernel for its dtypes either; convert the model to float32, int8 or int16"
            )),
        }
    }

    /// A tensor of multipliers, as the runtime takes them.
    pub(super) fn multipliers(&mut self, multipliers: &[Multiplier]) -> Result<ValueId> {
        Ok(self.b.constant(Constant::new(
            &[multipliers.len(), 2],
            bytemuck::cast_slice::<_, i32>(multipliers),
        )?))
    }

    /// State of the operator's own, which starts at zero, and its name.
    pub(super) fn own_state(&mut self, part: &str, ty: &TensorType) -> Result<(String, ValueId)> {
        self.output(0)?;
        let name =
            format!("{}/{part}", self.importer.state_name(self.frame, self.operator.outputs[0]));
        let value =
            self.importer.state.read(self.b, &name, || self.importer.constants.blank(ty))?;
        Ok((name, value))
    }

    pub(super) fn write(&mut self, state: &str, value: ValueId) -> Result<()> {
        self.importer.state.write(self.b, state, value)
    }

    /// Writes an input that is a variable tensor, and has been read.
    pub(super) fn write_variable(&mut self, nth: usize, value: ValueId) -> Result<()> {
        let index = self.index(nth)?;
        if !self.tensor(nth)?.is_variable || self.frame.slots.contains_key(&index) {
            return Err(unsupported!(
                "its state is not a variable tensor; convert the model again"
            ));
        }
        self.write(&self.importer.state_name(self.frame, index), value)
    }
}

fn coding(tensor: &Tensor<'_>) -> Result<Coding> {
    let coding = tensor.coding().map(|(scale, zero_point)| Coding { scale, zero_point });
    coding.ok_or_else(|| invalid!("{:?} has no valid scale and zero point", tensor.name))
}
