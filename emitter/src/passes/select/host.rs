//! The kernels that take the least time.

use arenite_runtime::DType::{F32, U8};
use arenite_runtime::ops::fused::{RowQuantization, narrow_scratch_len};
use arenite_runtime::ops::int8::{PANEL, scratch_len};

use super::packing::{by_tap, corrections, float_panels, in_quads, in_taps, rescale_panels};
use super::site::Site;
use super::{Call, Kernel};
use crate::error::Result;
use crate::graph::layer::{Conv, Kind, Layer, Weights, Window};
use crate::graph::{Dim, ValueId};

/// With fewer channels than this, vectors along them are mostly empty.
const FEW_CHANNELS: usize = 8;
/// The depthwise kernel keeps one running sum, which would drift over more taps.
const MOST_TAPS: usize = 2048;

pub(super) const KERNELS: &[Kernel] = &[
    Kernel {
        operator: "arenite::linear",
        // A single column is better off as dot products.
        serves: |site| site.is(F32) && site.is_linear() && site.weights().outputs() > 1,
        emit: linear,
    },
    Kernel {
        operator: "arenite::narrow_linear",
        serves: |site| matches!(&site.layer.kind, Kind::NarrowLinear(it) if it.input.is_none()),
        emit: narrow_linear,
    },
    Kernel {
        operator: "arenite::dynamic_linear",
        serves: |site| matches!(&site.layer.kind, Kind::NarrowLinear(it) if it.input.is_some()),
        emit: narrow_linear,
    },
    Kernel {
        operator: "arenite::conv2d",
        serves: |site| site.is(F32) && site.is_dense(),
        emit: |call| {
            let is_padded = call.site.window().padding != [[0; 2]; 2];
            let len =
                call.site.padded_image().into_iter().fold(is_padded.into(), usize::saturating_mul);
            call.packing(|site| float_panels(site.weights()))?.with_scratch(F32, len).finish()
        },
    },
    Kernel {
        operator: "arenite::depthwise_conv2d",
        serves: |site| {
            site.is(F32)
                && site.is_depthwise()
                && site.weights().outputs() >= FEW_CHANNELS
                && site.window().taps() <= MOST_TAPS
        },
        emit: |call| call.packing(|site| by_tap(site.weights()))?.finish(),
    },
    Kernel { operator: "arenite::linear", serves: makes_blocks, emit: blocks },
    Kernel {
        operator: "arenite::int8_linear",
        serves: |site| site.is_int8() && site.is_linear(),
        emit: |call| {
            let (rows, depth) = (call.site.inputs[0].bounds()[0], call.site.weights().depth());
            int8(call.packing(|site| in_quads(site.weights(), depth, PANEL))?, [1, rows, depth])
        },
    },
    Kernel {
        operator: "arenite::int8_conv2d",
        serves: |site| site.is_int8() && site.is_dense(),
        emit: |call| {
            let (image, Window { kernel, dilation, .. }) =
                (call.site.padded_image(), call.site.window());
            let run = image[2] * if dilation[1] > 1 { 1 } else { kernel[1] };
            int8(call.packing(|site| in_quads(site.weights(), run, PANEL))?, image)
        },
    },
    Kernel {
        operator: "arenite::int8_depthwise_conv2d",
        serves: |site| site.is_int8() && site.is_depthwise(),
        emit: |call| {
            let image = call.site.padded_image();
            int8(call.packing(|site| in_taps(site.weights(), PANEL))?, image)
        },
    },
];

fn linear(call: Call<'_>) -> Result<ValueId> {
    call.packing(|site| float_panels(site.weights()))?.finish()
}

fn narrow_linear(mut call: Call<'_>) -> Result<ValueId> {
    let Kind::NarrowLinear(weights) = &call.site.layer.kind else { return call.finish() };
    let rows = call.site.result.bounds()[0];
    call.own.extend(weights.arguments(call.b)?);
    let Some(RowQuantization { is_symmetric, range, epsilon }) = weights.input else {
        return call
            .with_scratch(F32, narrow_scratch_len(weights.format, rows, weights.depth))
            .finish();
    };
    call.with("symmetric", is_symmetric)
        .with("lowest", i32::from(range[0]))
        .with("highest", i32::from(range[1]))
        .with("epsilon", f64::from(epsilon))
        .with_scratch(F32, RowQuantization::scratch_len(rows, weights.depth))
        .finish()
}

fn int8(call: Call<'_>, padded_image: [usize; 3]) -> Result<ValueId> {
    let (weights, rescale) = (call.site.weights(), call.site.rescale(call.b)?);
    let zero_point = call.site.inputs[0].quantized.map_or(0, |it| it.zero_point);
    call.with_constant("rescale", rescale_panels(&rescale, PANEL)?)
        .with_constant("corrections", corrections(weights, zero_point)?)
        .with("outputs", weights.outputs())
        .with_scratch(U8, scratch_len(padded_image))
        .finish()
}

/// Whether it is transposed, with a stride of its kernel's size: each pixel makes a block of its own.
fn makes_blocks(site: &Site<'_>) -> bool {
    let Kind::Conv(Conv { window, groups: 1, output_padding: Some([0, 0]), .. }) = site.layer.kind
    else {
        return false;
    };
    window == Window { stride: window.kernel, ..Window::of_size(window.kernel) }
        && site.is(F32)
        && site.inputs[0].is_static()
        && site.layer.residual.is_none()
        && site.layer.narrow.is_none()
}

/// A linear layer gives each pixel's block, and a permutation puts the blocks side by side.
fn blocks(Call { b, site, operator, packed, .. }: Call<'_>) -> Result<ValueId> {
    let ([height, width], weights) = (site.window().kernel, site.weights());
    let shape = [height * width * weights.outputs(), weights.values.shape()[3]];
    let matrix = Weights::floats(weights.values.permuted(&[1, 2, 0, 3]).reshaped(&shape)?);
    let bias = site.layer.bias.map(|bias| b.cat(&vec![bias; height * width], 0)).transpose()?;
    let layer = Layer { kind: Kind::Linear(matrix), bias, ..site.layer.clone() };

    let [batch, rows, columns, _] = site.inputs[0].exactly()?;
    let pixels = [batch, rows, columns].into_iter();
    let inner = Site::of(
        b,
        &layer,
        site.result.with_dims(pixels.clone().chain([(shape[0] as i64).into()])),
    )?;
    let blocks = linear(Call { b, site: inner, operator, own: Vec::new(), scratch: None, packed })?;
    let block = [height, width * weights.outputs()].map(|size| Dim::from(size as i64));
    let blocks = b.view(blocks, pixels.chain(block))?;
    let lines = b.permute(blocks, &[0, 1, 3, 2, 4])?;
    b.view(lines, site.result.dims)
}
