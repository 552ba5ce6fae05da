//! Operators on volumes, by those on images, which are all that stock ExecuTorch has.

use arenite_runtime::DType;

use super::formula::evaluate;
use super::stock::{applies, may_round_its_factor, nearest};
use super::{AtenCall, Decomposition, many, one};
use crate::error::Result;
use crate::graph::{Arg, Builder, Dim, TensorType, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    one("upsample_nearest3d", |b, c| match may_round_its_factor(b, c)? {
        true => nearest(b, c, 0.0),
        false => separable(b, c, "upsample_nearest2d"),
    }),
    one("upsample_trilinear3d", |b, c| separable(b, c, "upsample_bilinear2d")),
    one("_adaptive_avg_pool3d", |b, c| separable(b, c, "_adaptive_avg_pool2d")),
    one("avg_pool3d", |b, c| separable(b, c, "avg_pool2d")),
    many("max_pool3d_with_indices", max_pool),
    one("convolution", convolution),
];

/// Convolutions deeper than this would make too long a program.
const MAX_KERNEL_DEPTH: i64 = 64;

fn separable(b: &mut Builder, c: &AtenCall<'_>, operator: &str) -> Result<ValueId> {
    let [_, across] = planes_then_depth(b, c, operator)?;
    b.view(across[0], c.result()?.dims)
}

/// The results of `operator` on each plane, and then on those along the depth, for which each
/// plane is one row of an image.
fn planes_then_depth(
    b: &mut Builder,
    c: &AtenCall<'_>,
    operator: &str,
) -> Result<[Vec<ValueId>; 2]> {
    let (from, to) = (b.ty(c.input()?)?, c.result()?);
    let volumes = Dim::product(to.dims.iter().rev().skip(3));
    let (depth, area) = (from.dim(-3)?, to.dim(-2)? * to.dim(-1)?);
    let (mut within, mut across) = (c.clone(), c.clone());
    for (name, neutral) in [
        ("kernel_size", Arg::from(1)),
        ("stride", 1.into()),
        ("padding", 0.into()),
        ("dilation", 1.into()),
        ("scale_factors", 1.0.into()),
        ("output_size", area.clone().into()),
    ] {
        let (first, rest) = match c.get(name).map(Arg::items) {
            Some([first, rest @ ..]) if !rest.is_empty() => (first, rest),
            Some(all @ [first]) => (first, all),
            _ => continue,
        };
        (within, across) =
            (within.with(name, rest), across.with(name, vec![first.clone(), neutral]));
    }
    if c.get("divisor_override").is_some() {
        across = across.with("divisor_override", 1);
    }
    let mut stage = |call: AtenCall<'_>, x, from: [Dim; 4], to: [Dim; 4]| {
        let results = c.tensor_results().into_iter().map(|ty| ty.with_dims(to.clone()));
        call.with_input(b.view(x, from)?).giving(results).forward_to(b, operator)
    };
    let planes = |ty: &TensorType| -> Result<_> {
        Ok([volumes.clone(), depth.clone(), ty.dim(-2)?, ty.dim(-1)?])
    };
    let rows = |count| [volumes.clone(), 1.into(), count, area.clone()];
    let first = stage(within, c.input()?, planes(&from)?, planes(&to)?)?;
    let second = stage(across, first[0], rows(depth.clone()), rows(to.dim(-3)?))?;
    Ok([first, second])
}

fn max_pool(b: &mut Builder, c: &AtenCall<'_>) -> Result<Vec<ValueId>> {
    let [within, across] = planes_then_depth(b, c, "max_pool2d_with_indices")?;
    let (from, to) = (b.ty(c.input()?)?, c.result()?);
    let (volumes, area) = (b.ty(across[1])?.dim(0)?, to.dim(-2)? * to.dim(-1)?);
    let in_plane = b.view(within[1], [volumes.clone(), from.dim(-3)? * area.clone()])?;
    let chosen = b.view(across[1], [volumes, to.dim(-3)? * area.clone()])?;
    let in_plane = b.call("gather", args![in_plane, 1, chosen], b.ty(chosen)?)?;
    let plane = b.pointwise_to(DType::I64, "div", args![chosen, area, "floor"])?;
    let args = args![plane, from.dim(-2)? * from.dim(-1)?, in_plane];
    let indices = evaluate(b, "plane, area, in_plane: plane * area + in_plane", args)?;
    Ok(vec![b.view(across[0], to.dims.clone())?, b.view(indices, to.dims)?])
}

/// The sum, over the kernel's planes, of a convolution of the input's planes that each one meets.
fn convolution(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let (from, weight, to) = (b.ty(c.input()?)?, c.tensor("weight")?, c.result()?);
    applies(from.rank() == 5 && !c.flag("transposed", false))?;
    let taps = b.ty(weight)?.dim(2)?.fixed().unwrap_or(0);
    applies((1..=MAX_KERNEL_DEPTH).contains(&taps))?;
    let each = |name| c.ints_or(name, 3, &[]);
    let (stride, padding, dilation) = (each("stride")?, each("padding")?, each("dilation")?);
    let ([batch, channels, _, height, width], [_, filters, planes, rows, columns]) =
        (from.exactly()?, to.exactly()?);
    let images = |count| {
        from.with_dims([batch.clone(), count, channels.clone(), height.clone(), width.clone()])
    };

    let x = b.transpose(c.input()?, 1, 2)?;
    let x = b.pad(x, 1, [padding[0].into(), padding[0].into()])?;
    let count = batch.clone() * planes.clone();
    let result = to.with_dims([count.clone(), filters.clone(), rows.clone(), columns.clone()]);
    let tap = |b: &mut Builder, nth: i64| {
        let start = Dim::from(nth) * dilation[0];
        let end = start.clone() + (planes.clone() - 1) * stride[0] + 1;
        let met =
            b.call("slice_copy", args![x, 1, start, end, stride[0]], images(planes.clone()))?;
        let met = b.view(met, [count.clone(), channels.clone(), height.clone(), width.clone()])?;
        let (plane, bias) =
            (b.select(weight, 2, nth)?, c.optional_tensor("bias").filter(|_| nth == 0));
        let window = args![&stride[1..], &padding[1..], &dilation[1..], false, vec![0, 0]];
        let args = [args![met, plane, bias], window, args![c.int("groups")?]].concat();
        b.call("convolution", args, result.clone())
    };
    let sum = (1..taps).try_fold(tap(b, 0)?, |sum, nth| tap(b, nth).and_then(|y| b.add(sum, y)))?;
    let sum = b.view(sum, [batch, planes, filters, rows, columns])?;
    b.transpose(sum, 1, 2)
}
