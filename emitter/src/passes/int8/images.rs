//! Sums and pooling, and keeping the channels last around a call.

use super::patterns::{Quantized, Requantize};
use crate::error::Result;
use crate::graph::{Arg, Builder, TensorType, ValueId};
use crate::passes::channels::{as_image, channels_last, inverse, reordered};
use crate::passes::matching::{maker, terms};
use crate::passes::mcu::max_window;
use crate::passes::simplify::axes;

/// The most centered inputs whose sum is sure to fit `i32`.
const MOST_PIXELS: usize = i32::MAX as usize / 255;

/// Builds a call on `[batch, height, width, channels]`, for an input and a result that have their
/// channels second. With three dimensions, they get a height of one.
pub(super) fn with_channels_last(
    b: &mut Builder,
    input: &Quantized,
    result: &TensorType,
    build: impl FnOnce(&mut Builder, ValueId, TensorType) -> Result<ValueId>,
) -> Result<ValueId> {
    let order = channels_last(result);
    let (x, result) = (input.shaped(b)?, reordered(result, order));
    let x = b.permute(x, order)?;
    let x = b.view(x, as_image(&b.ty(x)?).dims)?;
    let y = build(b, x, as_image(&result))?;
    let y = b.view(y, result.dims)?;
    b.permute(y, &inverse(order))
}

/// Replaces a sum of two tensors of one shape.
pub(super) fn add(
    b: &mut Builder,
    call: (&str, &[Arg]),
    to: Requantize,
    result: TensorType,
) -> Result<Option<ValueId>> {
    let term = |arg: &Arg| Quantized::of(b, arg.value()?).filter(|term| term.ty == result);
    let Some([Some(left), Some(right)]) = terms(b, call).map(|terms| terms.map(term)) else {
        return Ok(None);
    };
    let operands = [left.shaped(b)?, right.shaped(b)?];
    // It adds in the order that an operand was computed in, and then permutes as that was.
    let restoring = operands.iter().find_map(|&x| match maker(b, x)? {
        ("aten::permute_copy", [Arg::Value(base), order]) => axes(b, *base, order),
        _ => None,
    });
    let restoring = restoring.unwrap_or_else(|| (0..result.rank()).collect());
    let order = inverse(&restoring);

    let (x, other) = (b.permute(operands[0], &order)?, b.permute(operands[1], &order)?);
    let term = |x, term: &Quantized| args![x, term.quantization.scale, term.zero_point()];
    let args = [term(x, &left), term(other, &right), args![to.quantization.scale], to.args()];
    let y = b.call("arenite::int8_add", args.concat(), b.ty(x)?)?;
    b.permute(y, &restoring).map(Some)
}

/// Replaces max pooling whose result has the scale of its input.
pub(super) fn max(
    b: &mut Builder,
    args: &[Arg],
    to: Requantize,
    result: TensorType,
) -> Result<Option<ValueId>> {
    const OPERATOR: &str = "arenite::mcu_int8_max_pool2d";

    let [Arg::Value(x), rest @ ..] = args else { return Ok(None) };
    let is_usable = |input: &Quantized| {
        to.keeps(input) && [input.ty.rank(), result.rank()] == [4; 2] && !input.ty.dims[1].is(0)
    };
    let operands = Quantized::of(b, *x).filter(is_usable).zip(max_window(rest));
    let Some((input, window)) = operands.filter(|_| b.has_operator(OPERATOR)) else {
        return Ok(None);
    };
    let pool = |b: &mut Builder, x, result| b.call(OPERATOR, [args![x], window].concat(), result);
    with_channels_last(b, &input, &result, pool).map(Some)
}

/// Replaces average pooling, or a mean over all that follows the channels.
pub(super) fn average(
    b: &mut Builder,
    call: (&str, &[Arg]),
    to: Requantize,
    result: TensorType,
) -> Result<Option<ValueId>> {
    const ADAPTIVE: &str = "arenite::int8_adaptive_avg_pool2d";

    let (name, [Arg::Value(x), rest @ ..]) = call else { return Ok(None) };
    let Some(input) = Quantized::of(b, *x) else { return Ok(None) };
    let rank = input.ty.rank();
    let is_spatial = |dims: &Arg| {
        let axes = dims.ints().into_iter().flatten().map(|dim| input.ty.axis(dim).ok());
        let mut axes: Vec<_> = axes.collect();
        axes.sort();
        axes.into_iter().eq((2..rank).map(Some))
    };
    let (operator, window, result) = match (name, rest, rank) {
        ("aten::mean", [dims, ..], 3 | 4) if is_spatial(dims) => {
            let mut pixel = input.ty.clone();
            pixel.dims[2..].fill(1.into());
            (ADAPTIVE, args![vec![1, 1]], pixel)
        }
        ("aten::_adaptive_avg_pool2d", _, 4) => (ADAPTIVE, rest.to_vec(), result),
        ("aten::avg_pool2d", _, 4) => ("arenite::int8_avg_pool2d", rest.to_vec(), result),
        _ => return Ok(None),
    };
    let pixels = input.ty.bounds()[2..].iter().copied().fold(1, usize::saturating_mul);
    if result.rank() != rank || !(1..=MOST_PIXELS).contains(&pixels) {
        return Ok(None);
    }
    let term = args![input.quantization.scale / to.quantization.scale, input.zero_point()];
    let y = with_channels_last(b, &input, &result, |b, x, result| {
        b.call(operator, [args![x], window, term, to.args()].concat(), result)
    });
    y.map(Some)
}
