//! The integers behind a dequantized weight.

use arenite_runtime::DType;

use super::Quantizer;
use crate::graph::layer::Weights;
use crate::graph::{Arg, Builder, Constant, ValueId};
use crate::passes::matching::{axes, is_f32, maker};

impl Quantizer<'_> {
    /// Those of a weight of 8 bits that has one scale, or one for each index along `axis`.
    pub(super) fn weights(&self, b: &Builder, weight: ValueId, axis: usize) -> Option<Weights> {
        let count = *b.ty(weight).ok()?.bounds().get(axis)?;
        let (values, scales, zero_points) = match self.sources.get(&weight) {
            Some(source) if source.function.is_none() => {
                let quantized = b.ty(source.levels).ok()?.quantized?;
                let each = (vec![quantized.scale; count], vec![quantized.zero_point; count]);
                (b.constant_of(source.levels)?.clone(), each.0, each.1)
            }
            _ => per_channel(b, weight, axis)?,
        };
        let (values, shift) = match values.tensor_type().dtype {
            DType::I8 => (values, 0),
            DType::U8 => {
                let signed = values.bytes().iter().map(|byte| byte ^ 0x80).collect();
                (Constant::from_bytes(DType::I8, values.shape(), signed).ok()?, 128)
            }
            _ => return None,
        };
        let zero_points = zero_points.iter().map(|it| it.checked_sub(shift)?.try_into().ok());
        let mut zero_points: Vec<i8> = zero_points.collect::<Option<_>>()?;
        let fits = [scales.len(), zero_points.len()] == [count; 2];
        if zero_points.iter().all(|&it| it == 0) {
            zero_points.clear();
        }
        fits.then_some(Weights { values, scales, zero_points })
    }
}

fn per_channel(
    b: &Builder,
    weight: ValueId,
    axis: usize,
) -> Option<(Constant, Vec<f64>, Vec<i32>)> {
    let constant = |arg: &Arg| b.constant_of(arg.value()?);
    match maker(b, weight).filter(|_| is_f32(b, weight))? {
        ("aten::permute_copy", [Arg::Value(base), order]) => {
            let order = axes(b, *base, order)?;
            let (values, scales, zero_points) = per_channel(b, *base, *order.get(axis)?)?;
            Some((values.permuted(&order), scales, zero_points))
        }
        (
            "quantized_decomposed::dequantize_per_channel",
            [levels, scales, zero_points, along, ..],
        ) => {
            let (values, scales) = (constant(levels)?, constant(scales)?.to_vec::<f64>().ok()?);
            let zero_points = match zero_points {
                Arg::None => vec![0; scales.len()],
                given => constant(given)?.to_vec().ok()?,
            };
            let is_along = values.tensor_type().axis(along.int()?).ok()? == axis;
            is_along.then(|| (values.clone(), scales, zero_points))
        }
        _ => None,
    }
}
