//! A model's inputs and outputs, in place.

use core::ffi::c_void;
use core::slice;

use arenite_runtime::format::{Quantization, Value};
use arenite_runtime::{DType, EValue, RunError, Scalar, Shape};

use crate::arenite_status::ARENITE_OK;
use crate::{Failure, Loaded, arenite_model, arenite_status, with_loaded};

/// The most dimensions that a tensor has.
pub const ARENITE_MAX_RANK: usize = 12;

const _: () = assert!(ARENITE_MAX_RANK == arenite_runtime::MAX_RANK);

/// The type of a tensor's elements, by PyTorch's number for it.
#[derive(Clone, Copy, Debug)]
#[repr(i32)]
#[allow(missing_docs, reason = "each is named as in PyTorch")]
pub enum arenite_dtype {
    ARENITE_UINT8 = 0,
    ARENITE_INT8 = 1,
    ARENITE_INT16 = 2,
    ARENITE_INT32 = 3,
    ARENITE_INT64 = 4,
    ARENITE_FLOAT16 = 5,
    ARENITE_FLOAT32 = 6,
    ARENITE_FLOAT64 = 7,
    ARENITE_BOOL = 11,
    ARENITE_BFLOAT16 = 15,
}

/// An input or an output.
#[derive(Debug)]
#[repr(C)]
pub struct arenite_tensor {
    /// Its elements, in row-major order. Those of an output must not be written.
    pub data: *mut c_void,
    /// Their size.
    pub bytes: usize,
    /// An `arenite_dtype`.
    pub dtype: i32,
    /// If it is not zero, an element stands for `(element - zero_point) * scale`.
    pub scale: f32,
    /// The element that stands for zero.
    pub zero_point: i32,
    /// Its number of dimensions.
    pub rank: usize,
    /// The first `rank` of these are its sizes.
    pub shape: [usize; ARENITE_MAX_RANK],
}

/// Gives an input's own bytes in the arena. Write all of them before each call: a call uses up its
/// inputs, and this function is what tells the model that one has been set.
///
/// With a null `shape`, the input has the sizes that it was exported with, or else their bounds.
/// Otherwise `shape` has `rank` sizes. An input that is not a tensor needs no setting.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_input(
    model: *mut arenite_model,
    index: usize,
    shape: *const usize,
    rank: usize,
    tensor: *mut arenite_tensor,
) -> arenite_status {
    let work = |Loaded { method, .. }: &mut Loaded| {
        let (meta, tensor) = (method.meta(), place(tensor)?);
        let declared = match meta.value(meta.inputs().get(index).unwrap_or(usize::MAX)) {
            Ok(Value::Tensor(ref declared)) => declared.shape(),
            _ => Shape::default(),
        };
        let shape = match shape.is_null() {
            true => &declared,
            // SAFETY: the header's contract. The sizes may be in `tensor`, which is written after them.
            false => unsafe { slice::from_raw_parts(shape, rank) },
        };
        let quantization = meta.input_quantization(index);
        let input = method.input_mut(index, shape)?;
        let (dtype, bytes) = (input.dtype(), input.bytes());
        let described = describe(bytes, dtype, shape, quantization);
        // SAFETY: the header's contract, and it is not null.
        unsafe { tensor.write(described) };
        Ok(ARENITE_OK)
    };
    // SAFETY: the header's contract.
    unsafe { with_loaded(model, &work) }
}

/// Gives an output of the last call, mutated inputs first. Its bytes last until the next
/// `arenite_input`.
///
/// A number comes as a tensor with no dimensions, which lasts only until the next `arenite_output`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_output(
    model: *mut arenite_model,
    index: usize,
    tensor: *mut arenite_tensor,
) -> arenite_status {
    let work = |Loaded { method, number }: &mut Loaded| {
        let tensor = place(tensor)?;
        let described = match method.output(index)? {
            EValue::Tensor(output) => {
                let value = method.meta().outputs().get(index).unwrap_or_default();
                let bytes = output.bytes().map_err(|cause| RunError::Value { value, cause })?;
                let quantization = method.meta().output_quantization(index);
                describe(
                    (&raw const *bytes).cast_mut(),
                    output.dtype(),
                    &output.shape(),
                    quantization,
                )
            }
            EValue::Scalar(scalar) => {
                let dtype;
                (dtype, *number) = match scalar {
                    Scalar::Bool(truth) => (DType::Bool, u64::from_ne_bytes([truth.into(); 8])),
                    Scalar::Int(integer) => (DType::I64, integer.cast_unsigned()),
                    Scalar::Float(float) => (DType::F64, float.to_bits()),
                };
                let bytes =
                    core::ptr::slice_from_raw_parts_mut((&raw mut *number).cast(), dtype.size());
                describe(bytes, dtype, &[], None)
            }
            _ => return Err(RunError::NotATensor { index }.into()),
        };
        // SAFETY: the header's contract, and it is not null.
        unsafe { tensor.write(described) };
        Ok(ARENITE_OK)
    };
    // SAFETY: the header's contract.
    unsafe { with_loaded(model, &work) }
}

/// Gives the numbers of a model's inputs and of its outputs.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_count(
    model: *mut arenite_model,
    inputs: *mut usize,
    outputs: *mut usize,
) -> arenite_status {
    let work = |Loaded { method, .. }: &mut Loaded| {
        let (inputs, outputs) = (place(inputs)?, place(outputs)?);
        // SAFETY: the header's contract, and neither is null.
        unsafe {
            inputs.write(method.meta().inputs().len());
            outputs.write(method.meta().outputs().len());
        }
        Ok(ARENITE_OK)
    };
    // SAFETY: the header's contract.
    unsafe { with_loaded(model, &work) }
}

pub(crate) fn place<T>(result: *mut T) -> Result<*mut T, Failure> {
    if result.is_null() { Err(Failure::ARGUMENT) } else { Ok(result) }
}

#[inline(never)]
pub(crate) fn describe(
    bytes: *mut [u8],
    dtype: DType,
    shape: &[usize],
    quantization: Option<Quantization>,
) -> arenite_tensor {
    arenite_tensor {
        data: bytes.cast(),
        bytes: bytes.len(),
        dtype: dtype as i32,
        scale: quantization.map_or(0.0, Quantization::scale),
        zero_point: quantization.map_or(0, Quantization::zero_point),
        rank: shape.len(),
        shape: core::array::from_fn(|axis| shape.get(axis).copied().unwrap_or_default()),
    }
}
