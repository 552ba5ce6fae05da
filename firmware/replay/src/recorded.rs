//! A tensor as it was recorded. Floats may stand for the integers of a quantized input or output.

use arenite_runtime::{DType, Method, RunError};

pub(crate) struct Recorded {
    pub(crate) dtype: DType,
    pub(crate) shape: &'static [usize],
    pub(crate) bytes: &'static [u8],
}

#[derive(Clone, Copy)]
pub(crate) struct Tolerance {
    pub(crate) rtol: f32,
    pub(crate) atol: f32,
}

impl Recorded {
    #[inline(never)]
    pub(crate) fn write(&self, method: &mut Method<'_>, position: usize) -> Result<(), RunError> {
        let quantization = method.meta().input_quantization(position);
        let input = method.input_mut(position, self.shape)?.bytes();
        match quantization.filter(|_| self.dtype == DType::F32) {
            Some(quantization) => {
                for (byte, value) in input.iter_mut().zip(floats(self.bytes)) {
                    *byte = quantization.quantize(value).cast_unsigned();
                }
            }
            None => input.copy_from_slice(self.bytes),
        }
        Ok(())
    }

    #[inline(never)]
    pub(crate) fn matches(
        &self,
        method: &Method<'_>,
        position: usize,
        Tolerance { rtol, atol }: Tolerance,
    ) -> Result<bool, RunError> {
        let is_close = |(given, recorded): (f32, f32)| {
            (given - recorded).abs() <= atol + rtol * recorded.abs()
                || given.is_nan() && recorded.is_nan()
        };
        let output = method.output_tensor(position)?;
        let (Ok(bytes), true) = (output.bytes(), *output.shape() == *self.shape) else {
            return Ok(false);
        };
        Ok(match (output.dtype(), self.dtype, method.meta().output_quantization(position)) {
            (DType::I8, DType::F32, Some(quantization)) => {
                let values = bytes.iter().map(|byte| quantization.dequantize(byte.cast_signed()));
                values.zip(floats(self.bytes)).all(is_close)
            }
            (DType::F32, DType::F32, None) => floats(bytes).zip(floats(self.bytes)).all(is_close),
            (given, recorded, _) => given == recorded && bytes == self.bytes,
        })
    }
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|&float| f32::from_le_bytes(float))
}
