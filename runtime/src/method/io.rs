//! A method's inputs and outputs.

use super::{Method, Phase};
use crate::format::{TensorMeta, Value};
use crate::memory::Slot;
use crate::{RunError, Scalar, Tensor, TensorMut};

/// An input or an output. Tensors are row-major, whatever dim order the program gives for them.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum EValue<'a> {
    /// Python's `None`.
    None,
    /// A number.
    Scalar(Scalar),
    /// A tensor.
    Tensor(Tensor<'a>),
    /// A string.
    Str(&'a str),
}

impl<'a> From<Tensor<'a>> for EValue<'a> {
    fn from(tensor: Tensor<'a>) -> Self {
        Self::Tensor(tensor)
    }
}

impl From<Scalar> for EValue<'_> {
    fn from(scalar: Scalar) -> Self {
        Self::Scalar(scalar)
    }
}

impl<'a> Method<'a> {
    /// Sets an input for the next call. A call reuses its inputs' bytes, so each needs them anew.
    ///
    /// An input that is not a tensor was fixed at export, and must have the value that it had then.
    pub fn set_input<'v>(
        &mut self,
        input: usize,
        given: impl Into<EValue<'v>>,
    ) -> Result<(), RunError> {
        let value = self.input_value(input)?;
        let unchanged = match (self.meta.value(value), given.into()) {
            (Ok(Value::Tensor(meta)), EValue::Tensor(given)) => {
                let (expected, found) = (meta.dtype(), given.dtype());
                if expected != found {
                    return Err(RunError::InputDType { input, expected, found });
                }
                let bytes = given.bytes().map_err(|cause| RunError::Value { value, cause })?;
                self.open_input(input, &meta, &given.shape())?.bytes().copy_from_slice(bytes);
                return Ok(());
            }
            (Ok(Value::Tensor(_)), _) => {
                return Err(RunError::InputKind { input, expected: "a tensor" });
            }
            (Ok(Value::Scalar(fixed)), EValue::Scalar(given)) => same_number(fixed, given),
            (Ok(Value::Scalar(_)), _) => {
                return Err(RunError::InputKind { input, expected: "a number" });
            }
            (Ok(Value::Str(fixed)), EValue::Str(given)) => fixed == given,
            (Ok(Value::None), EValue::None) => true,
            _ => false,
        };
        self.input_is_set[input] = unchanged;
        unchanged.then_some(()).ok_or(RunError::FixedInput { input })
    }

    /// An input's own bytes, for the caller to fill in place of a copy. It then counts as set.
    pub fn input_mut(&mut self, input: usize, shape: &[usize]) -> Result<TensorMut<'_>, RunError> {
        match self.meta.value(self.input_value(input)?) {
            Ok(Value::Tensor(ref tensor)) => self.open_input(input, tensor, shape),
            _ => Err(RunError::FixedInput { input }),
        }
    }

    /// Counts every input that is not a tensor as set, since each can have only one value.
    pub fn keep_fixed_inputs(&mut self) {
        for (is_set, value) in self.input_is_set.iter_mut().zip(self.meta.inputs().iter()) {
            *is_set |= !matches!(self.frame.slot(value), Some(Slot::Tensor(_)));
        }
    }

    /// Lends memory to a tensor that the plan leaves out, such as one of [`MethodMeta::inputs`] or
    /// [`MethodMeta::outputs`] with no allocation.
    ///
    /// [`MethodMeta::inputs`]: crate::MethodMeta::inputs
    /// [`MethodMeta::outputs`]: crate::MethodMeta::outputs
    pub fn attach(&mut self, value: usize, bytes: &'a mut [u8]) -> Result<(), RunError> {
        self.frame.attach(value, bytes).map_err(|cause| RunError::Value { value, cause })
    }

    /// An output of the last call. It lasts until an input is set.
    pub fn output(&self, index: usize) -> Result<EValue<'_>, RunError> {
        let outputs = self.meta.outputs();
        let value =
            outputs.get(index).ok_or(RunError::NoSuchOutput { index, count: outputs.len() })?;
        if self.phase != Phase::Finished {
            return Err(RunError::NoOutputsYet);
        }
        self.value(value)
    }

    /// An output of the last call that is a tensor.
    pub fn output_tensor(&self, index: usize) -> Result<Tensor<'_>, RunError> {
        match self.output(index)? {
            EValue::Tensor(tensor) => Ok(tensor),
            _ => Err(RunError::NotATensor { index }),
        }
    }

    /// Any of the method's values, as it is now. A list reads as `None`. Between instructions,
    /// only the tensors that are still needed hold their own elements.
    pub fn value(&self, value: usize) -> Result<EValue<'_>, RunError> {
        match self.frame.slot(value) {
            Some(Slot::Tensor(_)) | None => self
                .frame
                .read(value)
                .map(EValue::Tensor)
                .map_err(|cause| RunError::Value { value, cause }),
            Some(Slot::Str(text)) => Ok(EValue::Str(text)),
            Some(other) => Ok(other.scalar().map_or(EValue::None, EValue::Scalar)),
        }
    }

    fn input_value(&self, index: usize) -> Result<usize, RunError> {
        let inputs = self.meta.inputs();
        if let Phase::Paused { .. } = self.phase {
            return Err(RunError::CallUnderWay);
        }
        inputs.get(index).ok_or(RunError::NoSuchInput { index, count: inputs.len() })
    }

    fn open_input(
        &mut self,
        input: usize,
        meta: &TensorMeta<'_>,
        shape: &[usize],
    ) -> Result<TensorMut<'_>, RunError> {
        check_shape(input, meta, shape)?;
        let value = meta.index();
        // A move may have made the input stand for a tensor of another dtype.
        let bytes = self.frame.write(value, shape).and_then(|tensor| tensor.bytes_of(meta.dtype()));
        let bytes = bytes.map_err(|cause| RunError::Value { value, cause })?;
        self.phase = Phase::AwaitingInputs;
        self.input_is_set[input] = true;
        Ok(TensorMut { dtype: meta.dtype(), bytes })
    }
}

fn check_shape(input: usize, meta: &TensorMeta<'_>, shape: &[usize]) -> Result<(), RunError> {
    let limits = meta.shape();
    if limits.len() != shape.len() {
        return Err(RunError::InputRank { input, expected: limits.len(), found: shape.len() });
    }
    for (axis, (&limit, &found)) in limits.iter().zip(shape).enumerate() {
        if !meta.is_dynamic() && found != limit {
            return Err(RunError::InputSize { input, axis, expected: limit, found });
        } else if found > limit {
            return Err(RunError::InputPastBound { input, axis, bound: limit, found });
        }
    }
    Ok(())
}

/// A float that went through a float32 array is still the same number.
fn same_number(fixed: Scalar, given: Scalar) -> bool {
    match (fixed, given) {
        (Scalar::Float(a), Scalar::Float(b)) => a as f32 == b as f32 || a.is_nan() && b.is_nan(),
        _ => fixed == given,
    }
}
