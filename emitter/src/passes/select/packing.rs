//! Constants in the layouts that kernels read.

use arenite_runtime::DType;
use arenite_runtime::ops::{fused, int8};

use crate::error::Result;
use crate::graph::Constant;
use crate::graph::layer::{Narrow, Weights};

/// Floats, from `[outputs, ..]` to `[panels, .., PANEL]`.
pub(super) fn float_panels(weights: &Weights) -> Result<Constant> {
    let (columns, depth, source) = (weights.outputs(), weights.depth(), weights.values.bytes());
    let (values, mut bytes) =
        (source.as_chunks().0, Vec::with_capacity(source.len() + 4 * fused::PANEL * depth));
    let value = |k, column| f32::from_ne_bytes(values[column * depth + k]);
    fused::pack(depth, columns, value, |row| bytes.extend_from_slice(bytemuck::bytes_of(&row)));
    let shape =
        [&[columns.div_ceil(fused::PANEL)], &weights.values.shape()[1..], &[fused::PANEL]].concat();
    Constant::from_bytes(DType::F32, &shape, bytes)
}

/// Those of a depthwise convolution, as `[height, width, channels]`.
pub(super) fn by_tap(weights: &Weights) -> Result<Constant> {
    let shape = weights.values.shape();
    weights.values.permuted(&[1, 2, 0, 3]).reshaped(&[shape[1], shape[2], shape[0]])
}

/// Bytes, from `[outputs, runs × run]` to `[panels, runs, quads, panel, 4]`, with the outputs filled
/// up to a multiple of four at least.
pub(super) fn in_quads(weights: &Weights, run: usize, panel: usize) -> Result<Constant> {
    let runs = weights.depth() / run;
    let shape =
        [weights.outputs().next_multiple_of(4).div_ceil(panel), runs, run.div_ceil(4), panel, 4];
    let mut packed = vec![0; shape.iter().product()];
    for (nth, levels) in weights.values.bytes().chunks(run).enumerate() {
        let (output, run) = (nth / runs, nth % runs);
        for (quad, levels) in levels.chunks(4).enumerate() {
            let row = (output / panel * runs + run) * shape[2] + quad;
            packed[(row * panel + output % panel) * 4..][..levels.len()].copy_from_slice(levels);
        }
    }
    Constant::from_bytes(DType::I8, &shape, packed)
}

/// Bytes, from `[outputs, taps]` to `[panels, taps, panel]`.
pub(super) fn in_taps(weights: &Weights, panel: usize) -> Result<Constant> {
    let (panels, taps) = (weights.outputs().div_ceil(panel), weights.depth());
    let mut padded = weights.values.bytes().into_owned();
    padded.resize(panels * panel * taps, 0);
    Ok(Constant::from_bytes(DType::I8, &[panels, panel, taps], padded)?.permuted(&[0, 2, 1]))
}

/// What makes up for inputs that are unsigned and not centered.
pub(super) fn corrections(weights: &Weights, input_zero_point: i32) -> Result<Constant> {
    let levels = weights.values.to_vec::<i8>()?;
    let sums =
        levels.chunks(weights.depth()).map(|row| row.iter().copied().map(i32::from).sum::<i32>());
    let mut corrections: Vec<_> = sums.map(|sum| -(128 + input_zero_point) * sum).collect();
    corrections.resize(weights.outputs().next_multiple_of(int8::PANEL), 0);
    Constant::new(&[corrections.len() / int8::PANEL, int8::PANEL], &corrections)
}

/// From `[outputs, n]` to `[panels, n, panel]`.
pub(super) fn rescale_panels(rescale: &Constant, panel: usize) -> Result<Constant> {
    let (dtype, mut bytes) = (rescale.tensor_type().dtype, rescale.bytes().into_owned());
    let shape = [rescale.shape()[0].div_ceil(panel), panel, rescale.shape()[1]];
    bytes.resize(shape.iter().product::<usize>() * dtype.size(), 0);
    Ok(Constant::from_bytes(dtype, &shape, bytes)?.permuted(&[0, 2, 1]))
}

/// Weights in the fewer bits that hold them exactly. Nibbles are a flat list, which no weight is.
pub(super) fn narrowed(weights: Constant, narrow: Option<Narrow>) -> Result<Constant> {
    match narrow {
        None => Ok(weights),
        Some(Narrow::As(DType::F16)) => {
            Constant::new(weights.shape(), &weights.to_vec::<half::f16>()?)
        }
        Some(Narrow::As(DType::BF16)) => {
            Constant::new(weights.shape(), &weights.to_vec::<half::bf16>()?)
        }
        Some(Narrow::As(_)) => Constant::new(weights.shape(), &weights.to_vec::<i8>()?),
        Some(Narrow::Nibbles) => {
            let pair = |pair: &[i8]| pair[0] & 0xF | pair[pair.len() - 1] << 4;
            let bytes: Vec<_> = weights.to_vec::<i8>()?.chunks(2).map(pair).collect();
            Constant::new(&[bytes.len()], &bytes)
        }
    }
}

/// A table for the integers of an 8-bit dtype, in the order of their bytes.
pub(super) fn by_byte(entries: &[f32], dtype: DType) -> Vec<f32> {
    let (low, high) = entries.split_at(if dtype == DType::I8 { 128 } else { 0 });
    [high, low].concat()
}

/// Straight pieces, each as long as it can be, that round to a table for every `i16` or pass within
/// `tolerance` of it. Gives the first input of each, with its value there and its slope.
pub(super) fn pieces(entries: &[f32], tolerance: f64) -> (Vec<i16>, Vec<[f32; 2]>) {
    /// Short of a half by more than the kernel's own rounding.
    const SAME_LEVEL: f64 = 0.45;
    let allowed = |at: usize| {
        let (exact, level) = (f64::from(entries[at]), f64::from(entries[at].round_ties_even()));
        [(level - SAME_LEVEL).min(exact - tolerance), (level + SAME_LEVEL).max(exact + tolerance)]
    };
    let (mut starts, mut lines, mut start) = (Vec::new(), Vec::new(), 0);
    while start < entries.len() {
        let [low, high] = allowed(start);
        let first = f64::from(entries[start]).clamp(low + tolerance, high - tolerance);
        let (mut slopes, mut end) = ([f64::from(f32::MIN), f64::from(f32::MAX)], start + 1);
        while end < entries.len() {
            let [low, high] = allowed(end).map(|value| (value - first) / (end - start) as f64);
            if low > slopes[1] || high < slopes[0] {
                break;
            }
            (slopes, end) = ([slopes[0].max(low), slopes[1].min(high)], end + 1);
        }
        starts.push((start as i32 + i32::from(i16::MIN)) as i16);
        lines.push([first as f32, slopes[0].midpoint(slopes[1]) as f32]);
        start = end;
    }
    (starts, lines)
}
