//! A call's inputs and outputs as Python has them.
//!
//! The usual ones are converted here, since each line of Python costs a call a tenth of a
//! microsecond. The rest go through `arenite._values`.

use arenite::Array;
use arenite::runtime::{DType, EValue, Scalar};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyFloat, PyInt, PyString, PyType};
use pyo3::{IntoPyObjectExt, intern};

use crate::arrays::{from_numpy, to_numpy};
use crate::dlpack::Exchange;
use crate::error::Result;

/// One of a call's inputs.
pub(crate) enum Input {
    /// With torch, if it was made of one of its tensors.
    Array(Array, Option<&'static Torch>),
    Str(String),
    Plain(EValue<'static>),
    LeftOut,
}

impl Input {
    pub(crate) fn of(object: Bound<'_, PyAny>) -> Result<Self> {
        let py = object.py();
        Ok(if let Ok(array) = object.cast() {
            Self::Array(from_numpy(array)?, None)
        } else if object.is_instance_of::<PyBool>() {
            Self::Plain(Scalar::Bool(object.extract()?).into())
        } else if object.is_instance_of::<PyInt>() {
            Self::Plain(Scalar::Int(object.extract()?).into())
        } else if object.is_instance_of::<PyFloat>() {
            Self::Plain(Scalar::Float(object.extract()?).into())
        } else if object.is_instance_of::<PyString>() {
            Self::Str(object.extract()?)
        } else if object.is_none() {
            Self::Plain(EValue::None)
        } else if object.is(py.Ellipsis()) {
            Self::LeftOut
        } else if let Some(torch) = Torch::of(&object)? {
            torch.input(object)?
        } else if let Ok(array) = in_python("to_native", &object)?.cast() {
            Self::Array(from_numpy(array)?, None)
        } else {
            let found = object.get_type().name()?;
            return Err(PyTypeError::new_err(format!(
                "an input is a {found}; give a NumPy array, a torch tensor or a number"
            ))
            .into());
        })
    }

    pub(crate) fn value(&self) -> Option<EValue<'_>> {
        match self {
            Self::Array(array, _) => Some(array.tensor().into()),
            Self::Str(text) => Some(EValue::Str(text)),
            Self::Plain(value) => Some(*value),
            Self::LeftOut => None,
        }
    }

    pub(crate) fn torch(&self) -> Option<&'static Torch> {
        match *self {
            Self::Array(_, torch) => torch,
            _ => None,
        }
    }
}

/// A copy of an output. A tensor becomes torch's if that is given, and else NumPy's.
pub(crate) fn to_python<'py>(
    py: Python<'py>,
    value: EValue<'_>,
    torch: Option<&Torch>,
) -> Result<Bound<'py, PyAny>> {
    Ok(match value {
        EValue::Tensor(tensor) => match torch.map(|torch| &torch.exchange) {
            Some(Some(exchange)) => exchange.copy(py, tensor)?,
            Some(None) => in_python("to_torch", &to_numpy(py, tensor)?)?,
            None if tensor.dtype() == DType::BF16 => in_python("to_numpy", &to_numpy(py, tensor)?)?,
            None => to_numpy(py, tensor)?,
        },
        EValue::Scalar(Scalar::Bool(truth)) => truth.into_bound_py_any(py)?,
        EValue::Scalar(Scalar::Int(number)) => number.into_bound_py_any(py)?,
        EValue::Scalar(Scalar::Float(number)) => number.into_bound_py_any(py)?,
        EValue::Str(text) => text.into_bound_py_any(py)?,
        _ => py.None().into_bound(py),
    })
}

/// What a call uses of torch, which is never imported here.
pub(crate) struct Torch {
    class: Py<PyType>,
    exchange: Option<Exchange>,
}

impl Torch {
    /// `None` unless `object` is a tensor.
    fn of(object: &Bound<'_, PyAny>) -> PyResult<Option<&'static Self>> {
        static TORCH: PyOnceLock<Torch> = PyOnceLock::new();
        let py = object.py();
        if let Some(torch) = TORCH.get(py) {
            return Ok(object.is_instance(torch.class.bind(py))?.then_some(torch));
        }
        if !in_python("is_torch", object)?.is_truthy()? {
            return Ok(None);
        }
        let class = py.import("torch")?.getattr("Tensor")?.cast_into()?;
        Ok(Some(
            TORCH
                .get_or_init(py, || Self { exchange: Exchange::of(&class), class: class.unbind() }),
        ))
    }

    fn input(&'static self, tensor: Bound<'_, PyAny>) -> Result<Input> {
        // DLPack cannot say that a tensor's elements are still to be negated.
        if !tensor.call_method0(intern!(tensor.py(), "is_neg"))?.is_truthy()?
            && let Some(array) = self.exchange.as_ref().and_then(|it| it.read(&tensor))
        {
            return Ok(Input::Array(array, Some(self)));
        }
        let array = in_python("to_native", &tensor)?;
        Ok(Input::Array(from_numpy(array.cast().map_err(PyErr::from)?)?, Some(self)))
    }
}

fn in_python<'py>(function: &str, value: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
    static MODULE: PyOnceLock<Py<PyModule>> = PyOnceLock::new();
    let py = value.py();
    let module = MODULE.get_or_try_init(py, || py.import("arenite._values").map(Bound::unbind))?;
    module.bind(py).call_method1(function, (value,))
}
