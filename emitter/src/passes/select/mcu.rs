//! The kernels that take the least RAM and flash. Each one's output may overlap its input.

use arenite_runtime::DType::{F32, I8, I32};
use arenite_runtime::ops::mcu::{MOST_IN_LANES, scratch_len};

use super::packing::{by_tap, in_quads, in_taps, rescale_panels};
use super::{Call, Kernel, plain};
use crate::error::Result;
use crate::graph::ValueId;
use crate::graph::layer::Kind;

pub(super) const MAX_POOL: Kernel = plain("arenite::mcu_max_pool2d", |site| {
    site.is(F32) && site.is_max_pool() && site.has_channels()
});
pub(super) const AVERAGE_POOL: Kernel = plain("arenite::mcu_avg_pool2d", |site| {
    site.is(F32) && site.is_average_pool() && site.has_channels()
});

pub(super) const KERNELS: &[Kernel] = &[
    Kernel {
        operator: "arenite::mcu_linear",
        serves: |site| site.is(F32) && site.is_linear(),
        emit: dense,
    },
    Kernel {
        operator: "arenite::mcu_conv2d",
        serves: |site| site.is(F32) && site.is_dense(),
        emit: dense,
    },
    Kernel {
        operator: "arenite::mcu_depthwise_conv2d",
        serves: |site| site.is(F32) && site.is_depthwise(),
        emit: |call| call.packing(|site| by_tap(site.weights()))?.finish(),
    },
    MAX_POOL,
    AVERAGE_POOL,
    Kernel {
        operator: "arenite::mcu_int8_linear",
        serves: |site| site.is_int8() && site.is_linear(),
        emit: dense_int8,
    },
    Kernel {
        operator: "arenite::mcu_int8_conv2d",
        serves: |site| site.is_int8() && site.is_dense(),
        emit: dense_int8,
    },
    Kernel {
        operator: "arenite::mcu_int8_depthwise_conv2d",
        serves: |site| site.is_int8() && site.is_depthwise(),
        emit: |call| int8(call.packing(|site| in_taps(site.weights(), 4))?),
    },
    plain("arenite::mcu_int8_avg_pool2d", |site| {
        site.is_int8() && site.is_average_pool() && !site.meets_ties() && site.has_channels()
    }),
    plain("arenite::mcu_int8_mean", |site| {
        let is_small = (1..=MOST_IN_LANES).contains(&site.window().taps());
        site.is_int8() && site.is_adaptive_pool() && site.meets_ties() && is_small
    }),
    plain("arenite::mcu_quantize", |site| {
        matches!(site.layer.kind, Kind::Quantize) && site.result.dtype == I8
    }),
    plain("arenite::mcu_dequantize", |site| {
        matches!(site.layer.kind, Kind::Dequantize) && site.inputs[0].dtype == I8
    }),
];

/// The weight stays as PyTorch stores it, so a tied one is stored once.
fn dense(call: Call<'_>) -> Result<ValueId> {
    call.packing(|site| Ok(site.weights().values.clone()))?.finish()
}

fn dense_int8(call: Call<'_>) -> Result<ValueId> {
    let (site, weights) = (&call.site, call.site.weights());
    let (depth, quads) = (weights.depth(), weights.depth().div_ceil(4));
    // Scratch is faster only for two pixels or more, and must leave it smaller than in floats.
    let is_staged = site.result.bytes() > weights.outputs()
        && 16 * quads <= site.inputs[0].bytes() + site.result.bytes();
    let is_in_quads = weights.values.shape().last().is_some_and(|inputs| inputs.is_multiple_of(4))
        && site.conv().is_none_or(|conv| !conv.planar);
    let words = if is_staged { scratch_len(depth, is_in_quads) } else { 0 };
    let pack = |_: &super::Site<'_>| {
        let packed = in_quads(weights, depth, 2)?;
        packed.reshaped(&[packed.shape()[0], quads, 2, 4])
    };
    int8(call.packing(pack)?.with_scratch(I32, words))
}

fn int8(call: Call<'_>) -> Result<ValueId> {
    if call.site.layer.fixed.is_some() {
        return call.finish();
    }
    let rescale = rescale_panels(&call.site.rescale(call.b)?, 4)?;
    call.with_constant("rescale", rescale).finish()
}
