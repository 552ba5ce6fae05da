//! A method's inputs and outputs, with the types and shapes that they had when it was embedded.

use core::marker::PhantomData;

use crate::format::Quantization;
use crate::{Element, Method, RunError};

/// An input that is a tensor of `T`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Input<T> {
    /// Its place among the inputs.
    pub position: usize,
    /// Its name in PyTorch, if the program keeps that.
    pub name: &'static str,
    /// Its sizes, or their bounds if it is dynamic.
    pub shape: &'static [usize],
    element: PhantomData<T>,
}

impl<T: Element> Input<T> {
    #[doc(hidden)]
    pub const fn new(position: usize, name: &'static str, shape: &'static [usize]) -> Self {
        Self { position, name, shape, element: PhantomData }
    }

    /// Its elements in the arena, all of which the caller must write before each call. For a
    /// dynamic input at a smaller size, see [`Method::input_mut`].
    pub fn open<'m>(&self, method: &'m mut Method<'_>) -> Result<&'m mut [T], RunError> {
        let value = method.meta().inputs().get(self.position).unwrap_or_default();
        let tensor = method.input_mut(self.position, self.shape)?;
        tensor.data().map_err(|cause| RunError::Value { value, cause })
    }

    /// What its integers stand for in the program that is loaded. An update brings its own.
    pub fn quantization(&self, method: &Method<'_>) -> Option<Quantization> {
        method.meta().input_quantization(self.position)
    }
}

/// An output that is a tensor of `T`.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Output<T> {
    /// Its place among the outputs.
    pub position: usize,
    /// Its name in PyTorch, if the program keeps that.
    pub name: &'static str,
    /// Its sizes, or their bounds if it is dynamic.
    pub shape: &'static [usize],
    element: PhantomData<T>,
}

impl<T: Element> Output<T> {
    #[doc(hidden)]
    pub const fn new(position: usize, name: &'static str, shape: &'static [usize]) -> Self {
        Self { position, name, shape, element: PhantomData }
    }

    /// Its elements from the last call.
    pub fn read<'m>(&self, method: &'m Method<'_>) -> Result<&'m [T], RunError> {
        let value = method.meta().outputs().get(self.position).unwrap_or_default();
        let tensor = method.output_tensor(self.position)?;
        tensor.data().map_err(|cause| RunError::Value { value, cause })
    }

    /// What its integers stand for in the program that is loaded. An update brings its own.
    pub fn quantization(&self, method: &Method<'_>) -> Option<Quantization> {
        method.meta().output_quantization(self.position)
    }
}
