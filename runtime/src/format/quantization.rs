//! What the integers at a quantized method's inputs and outputs stand for. See `schema/README.md`.

use super::MethodMeta;
use crate::whole::nearest_whole;

/// What an integer stands for: `(integer - zero_point) × scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantization {
    scale: f32,
    /// Rounded from the exact scale, as the model's own was. It is zero if the model divides by the
    /// scale and rounds ties away from zero, as a `.tflite` does.
    inverse_scale: f32,
    zero_point: i16,
}

/// Three little-endian words for each input, then for each output.
type Record = [[u8; 4]; 3];

impl Quantization {
    /// The step from one integer to the next.
    pub fn scale(self) -> f32 {
        self.scale
    }

    /// The integer that stands for zero.
    pub fn zero_point(self) -> i32 {
        self.zero_point.into()
    }

    /// The integer that the model itself would have made of a value.
    pub fn quantize(self, value: f32) -> i8 {
        self.level(value) as i8
    }

    /// The same for one that is `i16`.
    pub fn quantize_i16(self, value: f32) -> i16 {
        self.level(value) as i16
    }

    /// The same for one that is `u8`.
    pub fn quantize_u8(self, value: f32) -> u8 {
        self.level(value) as u8
    }

    fn level(self, value: f32) -> f32 {
        let steps = if self.inverse_scale == 0.0 {
            libm::roundf(value / self.scale)
        } else {
            nearest_whole((value * self.inverse_scale).clamp(-65536.0, 65536.0))
        };
        steps + f32::from(self.zero_point)
    }

    /// The value that an integer stands for.
    pub fn dequantize(self, integer: i8) -> f32 {
        self.dequantize_i16(integer.into())
    }

    /// The same for one that is `i16`, or `u8` made wider.
    pub fn dequantize_i16(self, integer: i16) -> f32 {
        (f32::from(integer) - f32::from(self.zero_point)) * self.scale
    }

    /// How a program keeps it. The record of an end that is not quantized is all zeros.
    #[doc(hidden)]
    pub fn record(scale: f64, zero_point: i32, divides: bool) -> Record {
        let inverse = if divides { 0.0 } else { scale.recip() };
        [(scale as f32).to_le_bytes(), (inverse as f32).to_le_bytes(), zero_point.to_le_bytes()]
    }

    fn from_record(&[scale, inverse, zero_point]: &Record) -> Option<Self> {
        let zero_point = i32::from_le_bytes(zero_point).try_into().ok()?;
        (scale != [0; 4]).then_some(Self {
            scale: f32::from_le_bytes(scale),
            inverse_scale: f32::from_le_bytes(inverse),
            zero_point,
        })
    }
}

impl MethodMeta<'_> {
    /// That of a quantized input.
    pub fn input_quantization(&self, position: usize) -> Option<Quantization> {
        self.quantization_at(position).filter(|_| position < self.inputs().len())
    }

    /// That of a quantized output.
    pub fn output_quantization(&self, position: usize) -> Option<Quantization> {
        self.quantization_at(position.checked_add(self.inputs().len())?)
    }

    fn quantization_at(&self, position: usize) -> Option<Quantization> {
        Quantization::from_record(self.quantization.as_chunks().0.as_chunks().0.get(position)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantizing_rounds_ties_to_even_and_saturates() {
        let quantization =
            Quantization::from_record(&Quantization::record(0.5, -3, false)).unwrap();
        let values = [0.25, 0.75, -0.25, -1.3, 1e9, f32::NEG_INFINITY, f32::NAN];
        assert_eq!(values.map(|x| quantization.quantize(x)), [-3, -1, -3, -6, 127, -128, 0]);
        assert_eq!(quantization.dequantize(127), 65.0);
        let dividing = Quantization::from_record(&Quantization::record(0.5, 128, true)).unwrap();
        assert_eq!(values.map(|x| dividing.quantize_u8(x)), [129, 130, 127, 125, 255, 0, 0]);
    }
}
