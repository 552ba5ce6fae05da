//! torch's tensors through the C exchange API of DLPack 1.3, which `dlpack.h` describes.
//!
//! It takes a fraction of the time of `Tensor.numpy` and `torch.from_numpy`.

#![allow(unsafe_code, reason = "DLPack's C API")]

use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use arenite::runtime::{DType, MAX_RANK, Tensor};
use arenite::{Array, ArrayError};
use pyo3::ffi::PyObject;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyType};

use crate::arrays::snapshot;
use crate::error::Result;

/// The major and the minor version.
const VERSION: [u32; 2] = [1, 3];
/// The kind of device, and its number.
const CPU: [i32; 2] = [1, 0];

/// `DLPackExchangeAPI`, as far as it is used.
#[derive(Clone, Copy)]
#[repr(C)]
struct Api {
    version: [u32; 2],
    /// The previous API, the allocator, and the export that passes on ownership.
    unused: [usize; 3],
    adopt: Option<unsafe extern "C" fn(*mut Managed, *mut *mut PyObject) -> c_int>,
    lend: Option<unsafe extern "C" fn(*mut PyObject, *mut Layout) -> c_int>,
}

/// `DLTensor`
#[repr(C)]
struct Layout {
    data: *mut u8,
    device: [i32; 2],
    rank: i32,
    element: Element,
    sizes: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLDataType`
#[derive(PartialEq)]
#[repr(C)]
struct Element {
    code: u8,
    bits: u8,
    lanes: u16,
}

/// `DLManagedTensorVersioned`, followed by all that it points to.
#[repr(C)]
struct Managed {
    version: [u32; 2],
    context: *mut c_void,
    delete: unsafe extern "C" fn(*mut Self),
    flags: u64,
    layout: Layout,
    sizes: [i64; MAX_RANK],
    strides: [i64; MAX_RANK],
    words: Vec<u64>,
}

/// The exchange of one class of tensors.
pub(crate) struct Exchange {
    class: Py<PyType>,
    api: Api,
}

impl Exchange {
    /// `None` if the class has none that is known here, as in older versions of torch.
    pub(crate) fn of(class: &Bound<'_, PyType>) -> Option<Self> {
        let capsule = class.getattr("__dlpack_c_exchange_api__").ok()?;
        let api = capsule.cast::<PyCapsule>().ok()?.pointer_checked(Some(c"dlpack_exchange_api"));
        let api = api.ok()?.cast::<Api>();
        // SAFETY: in a capsule of this name the version comes first, and says what follows.
        let api = unsafe { (api.cast::<u32>().read() == VERSION[0]).then(|| api.read()) }?;
        let is_usable = api.adopt.is_some() && api.lend.is_some() && usize::BITS == i64::BITS;
        is_usable.then(|| Self { class: class.clone().unbind(), api })
    }

    /// A copy of a tensor's elements, if it is of this very class, in main memory and row-major.
    pub(crate) fn read(&self, tensor: &Bound<'_, PyAny>) -> Option<Array> {
        let lend = self.api.lend.filter(|_| tensor.get_type().is(&self.class))?;
        let mut layout = MaybeUninit::uninit();
        // SAFETY: the object has the API's class. A call that gives 0 has filled `layout`.
        let layout = unsafe {
            (lend(tensor.as_ptr(), layout.as_mut_ptr()) == 0).then(|| layout.assume_init())
        };
        let Some(layout) = layout else {
            drop(PyErr::take(tensor.py()));
            return None;
        };
        let dtype = DType::ALL.iter().copied().find(|&it| Element::of(it) == layout.element)?;
        let list = |start: *const i64| match usize::try_from(layout.rank).ok()? {
            0 => Some(&[][..]),
            _ if start.is_null() => None,
            // SAFETY: each list has an entry for each dimension, and lasts while the tensor is
            // unchanged. `of` has seen that the two integers are as wide.
            rank => Some(unsafe { slice::from_raw_parts(start.cast(), rank) }),
        };
        let (sizes, strides): (&[usize], &[usize]) = (list(layout.sizes)?, list(layout.strides)?);
        sizes.iter().zip(strides).rev().try_fold(1_usize, |inner, (&size, &stride)| {
            inner.checked_mul(size).filter(|_| size == 1 || stride == inner)
        })?;
        if layout.device[0] != CPU[0] || layout.data.is_null() {
            return None;
        }
        // SAFETY: a row-major tensor has these elements there, while it is unchanged.
        unsafe { snapshot(dtype, sizes, layout.data.add(layout.byte_offset as usize)) }.ok()
    }

    /// A new tensor of the class, with a copy of these elements.
    pub(crate) fn copy<'py>(
        &self,
        py: Python<'py>,
        tensor: Tensor<'_>,
    ) -> Result<Bound<'py, PyAny>> {
        let (bytes, shape) = (tensor.bytes().map_err(ArrayError::from)?, tensor.shape());
        let widen =
            |list: &[usize]| std::array::from_fn(|at| list.get(at).map_or(0, |&n| n as i64));
        let mut words = Vec::<u64>::with_capacity(bytes.len().div_ceil(8));
        let layout = Layout {
            data: words.as_mut_ptr().cast(),
            device: CPU,
            rank: shape.len() as i32,
            element: Element::of(tensor.dtype()),
            sizes: ptr::null(),
            strides: ptr::null(),
            byte_offset: 0,
        };
        let (sizes, strides, context) = (widen(&shape), widen(&shape.strides()), ptr::null_mut());
        let managed =
            Managed { version: VERSION, context, delete, flags: 0, layout, sizes, strides, words };
        let (managed, mut object) = (Box::into_raw(Box::new(managed)), ptr::null_mut());
        let adopt = self.api.adopt.expect("`of` has seen to it");
        // SAFETY: `words` has room for the bytes, and all stays in place until the new owner calls
        // `delete`. That gives a new reference, or leaves null and an exception.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), (*managed).layout.data, bytes.len());
            (*managed).layout.sizes = (&raw const (*managed).sizes).cast();
            (*managed).layout.strides = (&raw const (*managed).strides).cast();
            adopt(managed, &raw mut object);
            Ok(Bound::from_owned_ptr_or_err(py, object)?)
        }
    }
}

unsafe extern "C" fn delete(managed: *mut Managed) {
    // SAFETY: it came from a box, and its owner deletes it once.
    drop(unsafe { Box::from_raw(managed) });
}

impl Element {
    fn of(dtype: DType) -> Self {
        let code = match dtype {
            DType::U8 => 1,
            DType::BF16 => 4,
            DType::Bool => 6,
            _ if dtype.is_float() => 2,
            _ => 0,
        };
        Self { code, bits: 8 * dtype.size() as u8, lanes: 1 }
    }
}
