//! What each name of a parameter means, in every kernel that has it.

use arenite_runtime::fixed::Multiplier;
use arenite_runtime::{DType, Parameter};

use super::packing::by_byte;
use super::site::Site;
use crate::error::{Result, invalid};
use crate::graph::layer::{Conv, FixedPoint, Kind, Pool, Reduction};
use crate::graph::{Arg, Builder, Constant, Quantized, TensorType};

impl Site<'_> {
    pub(super) fn argument(&self, b: &mut Builder, parameter: &Parameter) -> Result<Arg> {
        let layer = self.layer;
        let table = |b: &mut Builder, nth: usize| {
            let entries = layer.inputs[nth].table.as_ref().map(|table| by_byte(table, DType::I8));
            let table = entries.map(|entries| Constant::new(&[256], &entries)).transpose()?;
            Ok(table.map(|table| b.constant(table)).into())
        };
        match parameter.name {
            "input_table" => table(b, 0),
            "other_table" => table(b, 1),
            "rescale" => Ok(b.constant(self.rescale(b)?).into()),
            "multipliers" => {
                let multipliers = layer.fixed.as_ref().map_or(&[][..], |it| &it.multipliers);
                Ok(b.constant(Constant::new::<i32>(
                    &[multipliers.len(), 2],
                    bytemuck::cast_slice(multipliers),
                )?)
                .into())
            }
            "bias" if layer.bias.is_none() && !parameter.optional => {
                let outputs = self.result.bounds().pop().unwrap_or_default();
                Ok(b.constant(Constant::new(&[outputs], &vec![0.0_f32; outputs])?).into())
            }
            name => {
                let found = self
                    .operand(name)
                    .or_else(|| self.geometry(name))
                    .or_else(|| self.option(name));
                found.ok_or_else(|| invalid!("{} has no {name}", layer.kind))
            }
        }
    }

    fn operand(&self, name: &str) -> Option<Arg> {
        let layer = self.layer;
        // Floats stand for themselves.
        let coding =
            |ty: &TensorType| ty.quantized.map_or((1.0, 0), |it| (it.scale, it.zero_point));
        let (input, result) = (coding(&self.inputs[0]), coding(&self.result));
        let other = self.inputs.get(1).map(coding);
        let bound = |nth: usize| match self.result.quantized {
            Some(Quantized { range: [low, high], .. }) => {
                (layer.activation.bounds[nth] as i32).clamp(low, high).into()
            }
            None => layer.activation.bounds[nth].into(),
        };
        Some(match name {
            "input" => layer.input().into(),
            "other" => layer.inputs.get(1).map(|other| other.value).into(),
            "bias" => layer.bias.into(),
            "residual" => layer.residual.into(),
            "input_scale" => input.0.into(),
            "input_zero_point" => input.1.into(),
            "other_scale" => other?.0.into(),
            "other_zero_point" => other?.1.into(),
            "scale" => result.0.into(),
            "inverse_scale" => result.0.recip().into(),
            "ratio" => (input.0 / result.0).into(),
            "zero_point" => result.1.into(),
            "min" | "quant_min" => bound(0),
            "max" | "quant_max" => bound(1),
            "function" => layer.activation.function.name().into(),
            _ => return None,
        })
    }

    fn geometry(&self, name: &str) -> Option<Arg> {
        let window = self.window();
        Some(match name {
            "kernel_size" => window.kernel[..].into(),
            "stride" => window.stride[..].into(),
            "dilation" => window.dilation[..].into(),
            "padding" if window.padding[0] == window.padding[1] => window.padding[0][..].into(),
            "padding" => window.padding.as_flattened().into(),
            "output_size" => self.result.dims.get(1..3)?.into(),
            _ => return None,
        })
    }

    fn option(&self, name: &str) -> Option<Arg> {
        Some(match (name, &self.layer.kind) {
            ("planar", Kind::Conv(conv)) => conv.planar.into(),
            ("output_padding", Kind::Conv(Conv { output_padding: Some(extra), .. })) => {
                extra[..].into()
            }
            ("ceil_mode", Kind::Pool(pool)) => pool.ceil_mode.into(),
            (
                _,
                Kind::Pool(Pool {
                    reduction: Reduction::Average { counts_padding, divisor }, ..
                }),
            ) => match name {
                "count_include_pad" => (*counts_padding).into(),
                "divisor_override" => (*divisor).into(),
                _ => return None,
            },
            ("align_corners", Kind::Bilinear { align_corners, .. }) => (*align_corners).into(),
            ("steps", Kind::Bilinear { steps, .. }) => steps[..].into(),
            ("operation", Kind::Binary(operation)) => (*operation).into(),
            ("log", Kind::Softmax { log }) => (*log).into(),
            ("epsilon", Kind::LayerNorm { epsilon }) => (*epsilon).into(),
            _ => return None,
        })
    }

    /// A row for each output, which makes steps of the result from its sum.
    pub(super) fn rescale(&self, b: &Builder) -> Result<Constant> {
        if let Some(FixedPoint { multipliers, bias, is_wide }) = self.layer.fixed.as_deref() {
            let count = multipliers.len().max(bias.len());
            let row = |nth: usize| {
                let Multiplier { mantissa, shift } = multipliers[nth % multipliers.len()];
                [bias.get(nth).copied().unwrap_or(0), mantissa.into(), shift.into()]
            };
            let words: Vec<_> = (0..count).flat_map(row).collect();
            return match is_wide {
                true => Constant::new(&[count, 3], &words),
                false => Constant::of_integers(
                    DType::I32,
                    &[count, 3],
                    words.iter().map(|&it| it as i32),
                ),
            };
        }
        // The bias stays a float: rounding it to whole sums would move some results by a level.
        let scale = |ty: &TensorType| ty.quantized.map_or(1.0, |it| it.scale);
        let (from, to) = (scale(&self.inputs[0]), scale(&self.result));
        let scales = self
            .layer
            .weights()
            .map_or_else(|| self.inputs[1..].iter().map(scale).collect(), |it| it.scales.clone());
        let bias =
            self.layer.bias.and_then(|bias| b.constant_of(bias)).map(Constant::to_vec::<f64>);
        let bias = bias.transpose()?.unwrap_or_default().into_iter().chain(std::iter::repeat(0.0));
        let pair = |(scale, bias): (&f64, f64)| [(from * scale / to) as f32, (bias / to) as f32];
        Constant::new(
            &[scales.len(), 2],
            &scales.iter().zip(bias).flat_map(pair).collect::<Vec<_>>(),
        )
    }
}
