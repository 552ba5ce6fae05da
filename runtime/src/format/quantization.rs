//! What the integers at a quantized method's ends stand for. See `schema/README.md`.

use super::MethodMeta;
use super::fields::QUANTIZATION_KEY_PREFIX;

/// What an `i8` or an `i16` stands for: `(integer - zero_point) × scale`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quantization {
    scale: f32,
    /// Rounded from the exact scale, as the model's own was.
    inverse_scale: f32,
    zero_point: i8,
}

/// Three little-endian words for each input, then for each output.
type Record = [[u8; 4]; 3];

impl Quantization {
    /// The step from one integer to the next.
    pub fn scale(self) -> f32 {
        self.scale
    }

    /// The integer that stands for zero.
    pub fn zero_point(self) -> i8 {
        self.zero_point
    }

    /// The integer that the model itself would have made of a value.
    pub fn quantize(self, value: f32) -> i8 {
        self.level(value) as i8
    }

    /// The same for an end that is `i16`.
    pub fn quantize_i16(self, value: f32) -> i16 {
        self.level(value) as i16
    }

    fn level(self, value: f32) -> f32 {
        /// Adding this to a small float leaves no bits for a fraction, and a tie goes to even.
        const WHOLE: f32 = 12_582_912.0;
        let steps = (value * self.inverse_scale).clamp(-65536.0, 65536.0) + WHOLE - WHOLE;
        steps + f32::from(self.zero_point)
    }

    /// The value that an integer stands for.
    pub fn dequantize(self, integer: i8) -> f32 {
        self.dequantize_i16(integer.into())
    }

    /// The same for an end that is `i16`.
    pub fn dequantize_i16(self, integer: i16) -> f32 {
        (f32::from(integer) - f32::from(self.zero_point)) * self.scale
    }

    /// How a program keeps it. The record of an end that is not quantized is all zeros.
    #[doc(hidden)]
    pub fn record(scale: f64, zero_point: i8) -> Record {
        let [scale, inverse] = [scale, scale.recip()].map(|x| (x as f32).to_le_bytes());
        [scale, inverse, i32::from(zero_point).to_le_bytes()]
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
    /// That of an input which `--quantized-io` has made integers.
    pub fn input_quantization(&self, position: usize) -> Option<Quantization> {
        Quantization::from_record(self.quantization_records()?.0.get(position)?)
    }

    /// That of an output which `--quantized-io` has made integers.
    pub fn output_quantization(&self, position: usize) -> Option<Quantization> {
        Quantization::from_record(self.quantization_records()?.1.get(position)?)
    }

    fn quantization_records(&self) -> Option<(&[Record], &[Record])> {
        let bytes = self.named_data(QUANTIZATION_KEY_PREFIX).ok()??;
        bytes.as_chunks().0.as_chunks().0.split_at_checked(self.inputs().len())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantizing_rounds_ties_to_even_and_saturates() {
        let quantization = Quantization::from_record(&Quantization::record(0.5, -3)).unwrap();
        let values = [0.25, 0.75, -0.25, -1.3, 1e9, f32::NEG_INFINITY, f32::NAN];
        assert_eq!(values.map(|x| quantization.quantize(x)), [-3, -1, -3, -6, 127, -128, 0]);
        assert_eq!(quantization.dequantize(127), 65.0);
    }
}
