//! A model's state, by name.

use core::ffi::{CStr, c_char, c_void};
use core::slice;

use arenite_runtime::format::TensorMeta;
use arenite_runtime::{EValue, Method, RunError, Tensor};

use crate::arenite_status::{ARENITE_ERROR_INTERFACE, ARENITE_OK};
use crate::{
    Failure, Loaded, arenite_model, arenite_status, arenite_tensor, describe, place, with_loaded,
};

const NOT_AS_THE_METHOD_HAS_IT: Failure = Failure::Plain(ARENITE_ERROR_INTERFACE);

/// Gives the state that `arenite inspect` lists under this name, between two calls. Its bytes must not be
/// written, and last until the next `arenite_input`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_state(
    model: *mut arenite_model,
    name: *const c_char,
    tensor: *mut arenite_tensor,
) -> arenite_status {
    let work = |Loaded { method, .. }: &mut Loaded| {
        // SAFETY: the header's contract.
        let (value, tensor) = (unsafe { named(method, name) }?.index(), place(tensor)?);
        let EValue::Tensor(state) = method.value(value)? else {
            return Err(NOT_AS_THE_METHOD_HAS_IT);
        };
        let bytes = state.bytes().map_err(|cause| RunError::Value { value, cause })?;
        let described =
            describe((&raw const *bytes).cast_mut(), state.dtype(), &state.shape(), None);
        // SAFETY: the header's contract, and it is not null.
        unsafe { tensor.write(described) };
        Ok(ARENITE_OK)
    };
    // SAFETY: the header's contract.
    unsafe { with_loaded(model, &work) }
}

/// Overwrites the whole of the state of this name, between two calls. `data` lies outside the arenas.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn arenite_set_state(
    model: *mut arenite_model,
    name: *const c_char,
    data: *const c_void,
    bytes: usize,
) -> arenite_status {
    let work = |Loaded { method, .. }: &mut Loaded| {
        // SAFETY: the header's contract.
        let (state, data) = (unsafe { named(method, name) }?, place(data.cast_mut())?);
        if bytes != state.bytes() {
            return Err(NOT_AS_THE_METHOD_HAS_IT);
        }
        // SAFETY: the header's contract. It is not null, and is as long as a tensor that exists.
        let (data, shape) = (unsafe { slice::from_raw_parts(data.cast(), bytes) }, state.shape());
        let given = Tensor::from_bytes(state.dtype(), &shape, data)
            .map_err(|_| NOT_AS_THE_METHOD_HAS_IT)?;
        Ok(method.set_state(state.index(), given).map(|()| ARENITE_OK)?)
    };
    // SAFETY: the header's contract.
    unsafe { with_loaded(model, &work) }
}

/// # Safety
///
/// `name` is null, or a C string.
unsafe fn named(
    method: &Method<'static>,
    name: *const c_char,
) -> Result<TensorMeta<'static>, Failure> {
    // SAFETY: the caller's, and it is not null.
    let name = unsafe { CStr::from_ptr(place(name.cast_mut())?) }.to_bytes();
    let is_it = |tensor: &TensorMeta<'_>| {
        tensor.allocation().is_some() && tensor.name().map(str::as_bytes) == Some(name)
    };
    method.meta().tensors().flatten().find(is_it).ok_or(NOT_AS_THE_METHOD_HAS_IT)
}
