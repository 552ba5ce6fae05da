//! NumPy's arrays as tensors, and tensors as new NumPy arrays.

#![allow(unsafe_code, reason = "NumPy's C API")]

use std::ffi::c_int;
use std::ptr;

use arenite::runtime::{DType, MAX_RANK, Shape, Tensor};
use arenite::{Array, ArrayError};
use numpy::{
    PY_ARRAY_API, PyArrayDescr, PyArrayDescrMethods, PyUntypedArray, PyUntypedArrayMethods,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;

use crate::error::{Result, misuse};

/// A copy of an array's elements, in row-major order and this machine's byte order.
pub(crate) fn from_numpy(array: &Bound<'_, PyUntypedArray>) -> Result<Array> {
    let descr = array.dtype();
    let dtype = dtype_of(&descr)?;
    if !array.is_c_contiguous() || descr.is_native_byteorder() == Some(false) {
        let native = descr.call_method1("newbyteorder", ("=",))?;
        let copy = array.call_method1("astype", (native, "C"))?;
        return from_numpy(copy.cast().map_err(PyErr::from)?);
    }
    // Finding the dtype may have run Python code, which can give an array another.
    if array.dtype().itemsize() != dtype.size() {
        return misuse("an input changed as the call began; give it to one thread");
    }
    // SAFETY: a contiguous array has these elements, and keeps them while we hold it and the GIL.
    Ok(unsafe { snapshot(dtype, array.shape(), (*array.as_array_ptr()).fields.data.cast()) }?)
}

/// Copies elements without a reference to them, since a thread that has released the GIL may be
/// writing them. Each is read once, so what is checked of it stays true.
///
/// # Safety
///
/// `start` must point to row-major elements of this dtype and shape, which stay allocated meanwhile.
pub(crate) unsafe fn snapshot(
    dtype: DType,
    shape: &[usize],
    start: *const u8,
) -> std::result::Result<Array, ArrayError> {
    let mut array = Array::zeros(dtype, Shape::new(shape)?);
    if let bytes @ [_, ..] = array.bytes_mut() {
        // SAFETY: the caller vouches for the source, which is as long as the new array.
        unsafe { ptr::copy_nonoverlapping(start, bytes.as_mut_ptr(), bytes.len()) };
    }
    Ok(array)
}

/// A copy of a tensor's elements.
pub(crate) fn to_numpy<'py>(py: Python<'py>, tensor: Tensor<'_>) -> Result<Bound<'py, PyAny>> {
    let bytes = tensor.bytes().map_err(ArrayError::from)?;
    let array = empty(py, tensor.dtype(), &tensor.shape())?;
    // SAFETY: the array is new and contiguous, with the tensor's shape and its size of element.
    unsafe {
        ptr::copy_nonoverlapping(
            bytes.as_ptr(),
            (*array.as_array_ptr()).fields.data.cast(),
            bytes.len(),
        );
    }
    Ok(array.into_any())
}

fn empty<'py>(
    py: Python<'py>,
    dtype: DType,
    shape: &[usize],
) -> PyResult<Bound<'py, PyUntypedArray>> {
    let shape = Shape::new(shape).map_err(|cause| PyTypeError::new_err(cause.to_string()))?;
    let mut sizes = [0; MAX_RANK];
    sizes.iter_mut().zip(shape.iter()).for_each(|(to, &size)| *to = size as isize);
    let descr = descr_of(py, dtype)?.into_dtype_ptr();
    // SAFETY: `sizes` has at least that many entries, and the call takes over our reference to
    // `descr`. It gives a new array, or null and an exception.
    unsafe {
        let array =
            PY_ARRAY_API.PyArray_Empty(py, shape.len() as c_int, sizes.as_mut_ptr(), descr, 0);
        Ok(Bound::from_owned_ptr_or_err(py, array)?.cast_into_unchecked())
    }
}

fn descr_of(py: Python<'_>, dtype: DType) -> PyResult<Bound<'_, PyArrayDescr>> {
    static DESCRS: PyOnceLock<Vec<Py<PyArrayDescr>>> = PyOnceLock::new();
    let make = |&dtype: &DType| {
        let descr = match dtype {
            DType::BF16 => {
                PyArrayDescr::new(py, py.import("arenite._values")?.getattr("BFLOAT16")?)
            }
            _ => PyArrayDescr::new(py, dtype.name()),
        };
        descr.map(Bound::unbind)
    };
    let descrs = DESCRS.get_or_try_init(py, || DType::ALL.iter().map(make).collect())?;
    let found = DType::ALL.iter().zip(descrs).find(|&(&known, _)| known == dtype);
    Ok(found.expect("every dtype is among them").1.bind(py).clone())
}

fn dtype_of(descr: &Bound<'_, PyArrayDescr>) -> PyResult<DType> {
    Ok(match (descr.kind(), descr.itemsize()) {
        (b'b', 1) => DType::Bool,
        (b'u', 1) => DType::U8,
        (b'i', 1) => DType::I8,
        (b'i', 2) => DType::I16,
        (b'i', 4) => DType::I32,
        (b'i', 8) => DType::I64,
        (b'f', 2) => DType::F16,
        (b'f', 4) => DType::F32,
        (b'f', 8) => DType::F64,
        // That of ml_dtypes, which JAX and ONNX use.
        (_, 2) if descr.typeobj().name()? == "bfloat16" => DType::BF16,
        _ if descr.is_equiv_to(&descr_of(descr.py(), DType::BF16)?) => DType::BF16,
        _ => {
            return Err(PyTypeError::new_err(format!(
                "arenite has no dtype {descr}; convert the array to bool, uint8, int8 to int64 or \
                 float16 to float64 with `astype`"
            )));
        }
    })
}
