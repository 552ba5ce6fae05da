//! From integers to what they stand for and back, a few values at a time.

use crate::fixed::Multiplier;
use crate::ops::dense::optional_data;
use crate::ops::engine::Result;
use crate::whole::nearest_whole;
use crate::{Call, DType, KernelError};

pub(super) fn level(call: &Call<'_>, position: usize) -> Result<i16> {
    call.int(position)?.try_into().map_err(|_| KernelError::BadArgument(position))
}

/// What an operand's integers stand for.
#[derive(Clone, Copy)]
pub(super) struct Decoder<'c> {
    table: Option<&'c [f32; 256]>,
    scale: f32,
    zero_point: f32,
}

impl<'c> Decoder<'c> {
    /// From a table, a scale and a zero point.
    pub(super) fn at(call: &'c Call<'_>, position: usize) -> Result<Self> {
        Ok(Self {
            table: optional_data(call, position, 256)?.and_then(<[f32]>::first_chunk),
            scale: call.float(position + 1)? as f32,
            zero_point: level(call, position + 2)?.into(),
        })
    }

    #[inline(always)]
    pub(super) fn decode(self, integer: f32) -> f32 {
        match self.table {
            Some(table) => table[usize::from(integer as i32 as u8)],
            None => (integer - self.zero_point) * self.scale,
        }
    }

    #[inline]
    pub(super) fn decode_all(self, integers: &mut [f32]) {
        integers.iter_mut().for_each(|value| *value = self.decode(*value));
    }
}

/// The integers that a result may take.
#[derive(Clone, Copy)]
pub(super) struct Encoder {
    inverse_scale: f32,
    zero_point: f32,
    /// In steps from the zero point.
    bounds: [f32; 2],
}

impl Encoder {
    /// From an inverse scale, a zero point, a minimum and a maximum.
    pub(super) fn at(call: &Call<'_>, position: usize) -> Result<Self> {
        let inverse_scale = call.float(position)? as f32;
        Ok(Self { inverse_scale, ..Self::of_steps(call, position + 1)? })
    }

    /// The same without the scale, for results that are in steps already.
    pub(super) fn of_steps(call: &Call<'_>, position: usize) -> Result<Self> {
        let number = |nth| level(call, position + nth).map(f32::from);
        let zero_point = number(0)?;
        let bounds = [number(1)? - zero_point, number(2)? - zero_point];
        Ok(Self { inverse_scale: 1.0, zero_point, bounds })
    }

    /// Whether rounding errors could decide the level of a value.
    #[inline(always)]
    pub(super) fn is_near_tie(self, value: f32) -> bool {
        let steps = value * self.inverse_scale;
        (steps - nearest_whole(steps)).abs() > 0.499
    }

    /// NaN becomes zero, as it does in PyTorch.
    #[inline(always)]
    pub(super) fn encode(self, value: f32) -> f32 {
        let (steps, [low, high]) = (value * self.inverse_scale, self.bounds);
        let steps = if steps.is_nan() { -self.zero_point } else { steps };
        let steps = if steps > low { steps } else { low };
        nearest_whole(if steps < high { steps } else { high }) + self.zero_point
    }

    #[inline]
    pub(super) fn encode_all(self, values: &mut [f32]) {
        values.iter_mut().for_each(|value| *value = self.encode(*value));
    }
}

/// For each output, how a sum becomes steps of the result.
#[derive(Clone, Copy)]
pub(super) enum Rescale<'c> {
    Floats(&'c [[f32; 2]]),
    Fixed(&'c [[i32; 3]]),
    Wide(&'c [[i64; 3]]),
}

impl<'c> Rescale<'c> {
    pub(super) fn at(call: &'c Call<'_>, position: usize) -> Result<Self> {
        let rows = call.tensor(position)?;
        Ok(match rows.dtype() {
            DType::I32 => Self::Fixed(rows.data()?.as_chunks().0),
            DType::I64 => Self::Wide(rows.data()?.as_chunks().0),
            _ => Self::Floats(rows.data()?.as_chunks().0),
        })
    }

    pub(super) fn outputs(self) -> usize {
        match self {
            Self::Floats(rows) => rows.len(),
            Self::Fixed(rows) => rows.len(),
            Self::Wide(rows) => rows.len(),
        }
    }

    #[inline]
    pub(super) fn steps(self, output: usize, sum: i64) -> f32 {
        match self {
            Self::Floats(rows) => sum as f32 * rows[output][0] + rows[output][1],
            Self::Fixed(rows) => {
                let [bias, mantissa, shift] = rows[output];
                Multiplier { mantissa, shift }.apply(bias.wrapping_add(sum as i32)) as f32
            }
            Self::Wide(rows) => {
                let [bias, mantissa, shift] = rows[output];
                let multiplier = Multiplier { mantissa: mantissa as i32, shift: shift as i32 };
                multiplier.apply_wide(bias.wrapping_add(sum)) as f32
            }
        }
    }
}
