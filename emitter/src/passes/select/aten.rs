//! Spells a layer on floats with PyTorch's operators: for stock ExecuTorch, and where no kernel serves it.

use arenite_runtime::DType;

use super::packing::narrowed;
use super::site::Site;
use crate::error::{Result, unsupported};
use crate::graph::layer::{Conv, Kind, Reduction, Window};
use crate::graph::{Builder, Constant, Dim, TensorType, ValueId};

const CHANNELS_FIRST: [usize; 4] = [0, 3, 1, 2];

pub(super) fn spell(b: &mut Builder, site: &Site<'_>) -> Result<ValueId> {
    let (layer, result) = (site.layer, site.result.clone());
    let weight = |b: &mut Builder, values: Constant| {
        let stored = b.constant(narrowed(values.clone(), layer.narrow)?);
        b.widen(stored, values.tensor_type())
    };
    let planes =
        result.with_dims(CHANNELS_FIRST.iter().filter_map(|&axis| result.dims.get(axis).cloned()));
    let y = match &layer.kind {
        Kind::Linear(weights) => {
            let matrix = weight(b, weights.values.permuted(&[1, 0]))?;
            return match layer.bias {
                Some(bias) => b.call("addmm", args![bias, layer.input(), matrix], result),
                None => b.call("mm", args![layer.input(), matrix], result),
            };
        }
        Kind::Conv(conv) => {
            let x = b.permute(layer.input(), &CHANNELS_FIRST)?;
            let order = if conv.output_padding.is_some() { [3, 0, 1, 2] } else { CHANNELS_FIRST };
            let weight = weight(b, conv.weights.values.permuted(&order))?;
            convolve(b, conv, [x, weight], layer.bias, planes)?
        }
        Kind::Pool(pool) if pool.window.is_some() => {
            let x = b.permute(layer.input(), &CHANNELS_FIRST)?;
            pool_of(b, x, site.window(), pool.reduction, planes)?
        }
        kind => return Err(unsupported!("no kernel computes {kind}; add arenite's operators")),
    };
    b.permute(y, &[0, 2, 3, 1])
}

fn padded(
    b: &mut Builder,
    x: ValueId,
    [before, after]: [[usize; 2]; 2],
    fill: f64,
) -> Result<ValueId> {
    if [before, after] == [[0; 2]; 2] {
        return Ok(x);
    }
    let mut ty = b.ty(x)?;
    (0..2).for_each(|axis| {
        ty.dims[2 + axis] = ty.dims[2 + axis].clone() + (before[axis] + after[axis]) as i64
    });
    b.call("constant_pad_nd", args![x, vec![before[1], after[1], before[0], after[0]], fill], ty)
}

/// PyTorch pads both sides alike. What one side has beyond that is a call of its own.
fn convolve(
    b: &mut Builder,
    conv: &Conv,
    [x, weight]: [ValueId; 2],
    bias: Option<ValueId>,
    result: TensorType,
) -> Result<ValueId> {
    let Window { stride, dilation, padding, .. } = conv.window;
    let even = [0, 1].map(|axis| padding[0][axis].min(padding[1][axis]));
    let rest = padding.map(|side| [side[0] - even[0], side[1] - even[1]]);
    let args = |x, extra: [usize; 2]| {
        args![
            x,
            weight,
            bias,
            &stride[..],
            &even[..],
            &dilation[..],
            conv.output_padding.is_some(),
            &extra[..],
            conv.groups
        ]
    };
    let Some(extra) = conv.output_padding else {
        let x = padded(b, x, rest, 0.0)?;
        return b.call("convolution", args(x, [0; 2]), result);
    };
    let mut uncut = result.clone();
    (0..2).for_each(|axis| {
        uncut.dims[2 + axis] = uncut.dims[2 + axis].clone() + (rest[0][axis] + rest[1][axis]) as i64
    });
    (0..2).try_fold(b.call("convolution", args(x, extra), uncut)?, |y, axis| {
        let start = Dim::from(rest[0][axis] as i64);
        b.slice(y, 2 + axis as i64, start.clone(), start + result.dims[2 + axis].clone())
    })
}

fn pool_of(
    b: &mut Builder,
    x: ValueId,
    window: Window,
    reduction: Reduction,
    result: TensorType,
) -> Result<ValueId> {
    let Window { kernel, stride, padding, .. } = window;
    if reduction == Reduction::Max {
        let (x, results) = (
            padded(b, x, padding, f64::NEG_INFINITY)?,
            vec![result.clone(), result.with_dtype(DType::I64)],
        );
        return Ok(b.call_many(
            "max_pool2d_with_indices",
            args![x, &kernel[..], &stride[..]],
            results,
        )?[0]);
    } else if padding[0] == padding[1] {
        return b.call(
            "avg_pool2d",
            args![x, &kernel[..], &stride[..], &padding[0][..], false, false],
            result,
        );
    }
    // The padding does not count, so each sum is divided by what the same sum makes of ones.
    let one = [Dim::from(1), Dim::from(1)];
    let ones = b.full(result.with_dims([&one, &b.ty(x)?.dims[2..]].concat()), 1.0)?;
    let mut sums = |x, channels: &[Dim]| {
        let (x, ty) =
            (padded(b, x, padding, 0.0)?, result.with_dims([channels, &result.dims[2..]].concat()));
        b.call("avg_pool2d", args![x, &kernel[..], &stride[..], vec![0, 0], false, true, 1], ty)
    };
    let (total, counts) = (sums(x, &result.dims[..2])?, sums(ones, &one)?);
    b.pointwise("div", args![total, counts])
}
