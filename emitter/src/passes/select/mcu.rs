//! The kernels that take the least RAM and flash. Each one's output may overlap its input.

use arenite_runtime::DType::{F32, I8, I32};
use arenite_runtime::fixed::{Fraction, Multiplier};
use arenite_runtime::ops::mcu::{MOST_IN_LANES, scratch_len};

use super::packing::{by_tap, in_quads, in_taps};
use super::{Call, Kernel, plain};
use crate::error::Result;
use crate::graph::layer::Kind;
use crate::graph::{Constant, ValueId};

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
        operator: "arenite::mcu_int8_linear.corrected_out",
        serves: |site| site.is_int8() && site.is_by_pixel() && site.layer.fixed.is_none(),
        emit: dense_int8,
    },
    Kernel {
        operator: "arenite::mcu_int8_conv2d.corrected_out",
        serves: |site| site.is_int8() && site.is_dense() && site.layer.fixed.is_none(),
        emit: dense_int8,
    },
    Kernel {
        operator: "arenite::mcu_int8_depthwise_conv2d.corrected_out",
        serves: |site| site.is_int8() && site.is_depthwise() && site.layer.fixed.is_none(),
        emit: depthwise_int8,
    },
    Kernel {
        operator: "arenite::mcu_fixed_linear",
        serves: |site| site.is_int8() && site.is_by_pixel() && site.layer.fixed.is_some(),
        emit: dense_int8,
    },
    Kernel {
        operator: "arenite::mcu_fixed_conv2d",
        serves: |site| site.is_int8() && site.is_dense() && site.layer.fixed.is_some(),
        emit: dense_int8,
    },
    Kernel {
        operator: "arenite::mcu_fixed_depthwise_conv2d",
        serves: |site| site.is_int8() && site.is_depthwise() && site.layer.fixed.is_some(),
        emit: depthwise_int8,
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
    let zero_point = site.inputs[0].quantized.map_or(0, |it| it.zero_point);
    int8(call.packing(pack)?.with_scratch(I32, words), zero_point)
}

fn depthwise_int8(call: Call<'_>) -> Result<ValueId> {
    int8(call.packing(|site| in_taps(site.weights(), 4))?, 0)
}

/// The kernel's sums are too large by `excess` times the sum of the output's weights.
fn int8(call: Call<'_>, excess: i32) -> Result<ValueId> {
    let (weights, rescale) = (call.site.weights(), call.site.rescale(call.b)?);
    let (levels, bytes) = (weights.values.to_vec::<i8>()?, rescale.bytes());
    let corrections = levels
        .chunks(weights.depth())
        .map(|row| -excess * row.iter().map(|&it| i32::from(it)).sum::<i32>());
    let words: Vec<_> = bytes.as_chunks().0.iter().map(|&word| i32::from_ne_bytes(word)).collect();
    let mut rows: Vec<[i32; 3]> = match call.site.layer.fixed {
        None => corrections.zip(words.chunks(2)).map(|(it, row)| [it, row[0], row[1]]).collect(),
        Some(_) => corrections
            .zip(words.chunks(3).cycle())
            .map(|(it, row)| [row[0].wrapping_add(it), row[1], row[2]])
            .collect(),
    };
    rows.resize(rows.len().next_multiple_of(4), [0; 3]);
    let groups = rows.len() / 4;
    if call.site.layer.fixed.is_none() {
        let table = Constant::new(&[groups, 4, 3], rows.as_flattened())?.permuted(&[0, 2, 1]);
        return call.with_constant("rescale", table).finish();
    }
    let fraction = |&[bias, mantissa, shift]: &[i32; 3]| {
        Fraction::like(Multiplier { mantissa, shift })
            .map(|it| [bias, it.mantissa, it.shift.into()])
    };
    let fractions: Option<Vec<_>> = rows.iter().map(fraction).collect();
    let group = |rows: &[[i32; 3]; 4]| {
        let shifts = i32::from_le_bytes(rows.map(|row| row[2].clamp(-31, 31) as u8));
        [&rows.map(|row| row[0])[..], &rows.map(|row| row[1]), &[shifts]].concat()
    };
    let words: Vec<_> =
        fractions.as_ref().unwrap_or(&rows).as_chunks().0.iter().flat_map(group).collect();
    call.with_constant("rescale", Constant::new(&[groups, 9], &words)?)
        .with("fractions", fractions.is_some())
        .finish()
}
