//! The kernels that end every target's table.

use arenite_runtime::DType::{F32, I8, I16};

use super::packing::{by_byte, pieces};
use super::site::Site;
use super::{Call, Kernel, mcu, plain};
use crate::error::Result;
use crate::graph::layer::{Conv, Kind, Layer};
use crate::graph::{Arg, Constant, Dim, TensorType, ValueId};

pub(super) const KERNELS: &[Kernel] = &[
    plain("arenite::max_pool2d", |site| {
        site.is(F32) && site.is_max_pool() && site.is_padded_evenly()
    }),
    plain("arenite::avg_pool2d", |site| {
        site.is(F32) && site.is_average_pool() && site.is_padded_evenly()
    }),
    mcu::MAX_POOL,
    mcu::AVERAGE_POOL,
    plain("arenite::adaptive_avg_pool2d", |site| site.is(F32) && site.is_adaptive_pool()),
    plain("arenite::mcu_int8_max_pool2d", |site| {
        site.is(I8) && site.is_max_pool() && site.has_channels()
    }),
    plain("arenite::int8_avg_pool2d", |site| {
        site.is_int8() && site.is_average_pool() && !site.meets_ties()
    }),
    plain("arenite::int8_adaptive_avg_pool2d", |site| {
        site.is_int8() && site.is_adaptive_pool() && !site.meets_ties()
    }),
    plain("arenite::int8_add", |site| site.adds_like_bytes()),
    plain("arenite::quantized_int16_max_pool2d", |site| {
        site.is(I16) && site.is_max_pool() && site.has_channels()
    }),
    plain("arenite::quantized_adaptive_avg_pool2d", |site| {
        is_integer(site) && site.is_adaptive_pool()
    }),
    plain("arenite::quantized_avg_pool2d", |site| is_integer(site) && site.is_average_pool()),
    plain("arenite::quantized_bilinear2d", |site| matches!(site.layer.kind, Kind::Bilinear { .. })),
    plain("arenite::quantized_binary", |site| matches!(site.layer.kind, Kind::Binary(_))),
    plain("arenite::quantized_matmul", |site| matches!(site.layer.kind, Kind::MatMul)),
    plain("arenite::quantized_softmax", |site| matches!(site.layer.kind, Kind::Softmax { .. })),
    plain("arenite::quantized_layer_norm", |site| {
        matches!(site.layer.kind, Kind::LayerNorm { .. })
    }),
    Kernel {
        operator: "arenite::quantized_int8_conv2d",
        serves: |site| site.is(I8) && (site.is_linear() || site.conv().is_some()),
        emit: convolution,
    },
    Kernel {
        operator: "arenite::quantized_int16_conv2d",
        serves: |site| site.is(I16) && (site.is_linear() || site.conv().is_some()),
        emit: convolution,
    },
    Kernel {
        operator: "arenite::quantized_conv_transpose2d",
        serves: |site| {
            is_integer(site)
                && matches!(site.layer.kind, Kind::Conv(Conv { output_padding: Some(_), .. }))
        },
        emit: convolution,
    },
    Kernel {
        operator: "arenite::quantized_lookup",
        serves: |site| {
            matches!(site.layer.kind, Kind::Table(_)) && site.inputs[0].dtype.size() == 1
        },
        emit: lookup,
    },
    Kernel {
        operator: "arenite::quantized_piecewise",
        serves: |site| matches!(site.layer.kind, Kind::Table(_)),
        emit: piecewise,
    },
    Kernel {
        operator: "quantized_decomposed::quantize_per_tensor",
        serves: |site| matches!(site.layer.kind, Kind::Quantize),
        emit: |call| {
            let dtype = call.site.result.dtype;
            call.with("dtype", dtype as i64).finish()
        },
    },
    Kernel {
        operator: "quantized_decomposed::dequantize_per_tensor",
        serves: |site| matches!(site.layer.kind, Kind::Dequantize),
        emit: |Call { b, site, .. }| b.dequantize(site.layer.input(), site.inputs[0].quantized),
    },
    Kernel {
        operator: "aten::view_copy",
        serves: |site| matches!(site.layer.kind, Kind::Reinterpret),
        // The layers that read it have yet to see its type. It goes once the types are plain.
        emit: |Call { b, site, .. }| {
            b.call("view_copy", args![site.layer.input(), vec![-1]], site.result)
        },
    },
];

fn is_integer(site: &Site<'_>) -> bool {
    site.result.quantized.is_some()
}

fn convolution(call: Call<'_>) -> Result<ValueId> {
    if let Kind::Linear(weights) = &call.site.layer.kind {
        return linear(call, weights.values.shape());
    }
    let weights = call.site.weights();
    let zero_points = Constant::new(&[weights.zero_points.len()], &weights.zero_points)?;
    let zero_points: Arg =
        (zero_points.byte_len() > 0).then(|| call.b.constant(zero_points)).into();
    call.packing(|_| Ok(weights.values.permuted(&[1, 2, 3, 0])))?
        .with("weight_zero_points", zero_points)
        .finish()
}

/// Each row is an image of one pixel.
fn linear(Call { b, site, operator, packed, .. }: Call<'_>, shape: &[usize]) -> Result<ValueId> {
    let pixels =
        |ty: &TensorType| [ty.dims[0].clone(), Dim::from(1), Dim::from(1), ty.dims[1].clone()];
    let mut conv = Conv { groups: 1, ..Conv::per_channel(site.weights().clone()) };
    conv.weights.values = conv.weights.values.reshaped(&[shape[0], 1, 1, shape[1]])?;
    let inputs = vec![b.view(site.layer.input(), pixels(&site.inputs[0]))?.into()];
    let layer = Layer { kind: Kind::Conv(conv), inputs, ..site.layer.clone() };
    let inner = Site::of(b, &layer, site.result.with_dims(pixels(&site.result)))?;
    let y = convolution(Call { b, site: inner, operator, own: Vec::new(), scratch: None, packed })?;
    b.view(y, site.result.dims)
}

fn entries<'l>(site: &Site<'l>) -> &'l [f32] {
    if let Kind::Table(entries) = &site.layer.kind { entries } else { &[] }
}

fn lookup(call: Call<'_>) -> Result<ValueId> {
    let entries = by_byte(entries(&call.site), call.site.inputs[0].dtype);
    let table =
        Constant::of_integers(call.site.result.dtype, &[256], entries.iter().map(|&it| it as i32))?;
    call.with_constant("table", table).finish()
}

fn piecewise(call: Call<'_>) -> Result<ValueId> {
    // A level of a byte is coarse, so few of those may fall on the other side of a tie.
    let is_coarse = call.site.result.dtype.size() == 1;
    let (starts, lines) = pieces(entries(&call.site), if is_coarse { 1.0 / 64.0 } else { 0.25 });
    call.with_constant("starts", Constant::new(&[starts.len()], &starts)?)
        .with_constant("lines", Constant::new(&[lines.len(), 2], lines.as_flattened())?)
        .finish()
}
