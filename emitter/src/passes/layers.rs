//! Reads PyTorch's convolutions, products and pools as layers, for floats and for integers alike.

use super::channels::{as_image, channels_last, inverse, reordered};
use super::matching::{MOST_BYTES, height_and_width, is_f32, maker, number, product};
use crate::error::Result;
use crate::graph::layer::{Conv, Kind, Layer, Pool, Reduction, Weights, Window};
use crate::graph::{Arg, Builder, Constant, TensorType, ValueId};

/// A convolution or a matrix product with constant weights. Its input is still in PyTorch's order.
pub(super) struct Weighted {
    pub(super) kind: Kind,
    pub(super) input: ValueId,
    pub(super) bias: Option<ValueId>,
}

/// Gives the constant behind a value, with a scale for each index along this dimension if it is
/// quantized.
pub(super) type WeightsOf<'f> = &'f dyn Fn(ValueId, usize) -> Option<Weights>;

impl Weighted {
    pub(super) fn of(
        b: &Builder,
        call: (&str, &[Arg]),
        result: &TensorType,
        weights_of: WeightsOf<'_>,
    ) -> Option<Self> {
        let (kind, input, bias) = match call {
            ("aten::convolution", args @ [x, _, bias, ..]) => {
                (Kind::Conv(convolution(args, result.rank(), weights_of)?), x, bias)
            }
            _ => {
                let [x, matrix, bias] = product(b, call)?;
                let weights =
                    weights_of(matrix.value()?, 1).filter(|it| it.values.shape().len() == 2)?;
                (
                    Kind::Linear(Weights { values: weights.values.permuted(&[1, 0]), ..weights }),
                    x,
                    bias,
                )
            }
        };
        let (input, bias) = (input.value()?, bias.value());
        let layer = Layer::new(kind, [input]);
        let outputs = layer.weights().filter(|it| it.values.byte_len() > 0)?.outputs() as i64;
        let is_row =
            |ty: TensorType| ty.numel().is(outputs) && ty.dim(-1).is_ok_and(|it| it.is(outputs));
        let is_modest = |ty: &TensorType| ty.rank() == result.rank() && ty.bytes() < MOST_BYTES;
        let fits = is_modest(&b.ty(input).ok()?)
            && is_modest(result)
            && result.dim(1).ok()?.is(outputs)
            && bias.is_none_or(|bias| is_f32(b, bias) && b.ty(bias).is_ok_and(is_row));
        fits.then_some(Self { kind: layer.kind, input, bias })
    }

    /// The layer on `input`, which holds the same values as its own, and the type of its result.
    /// [`finish`] adds it to the graph.
    pub(super) fn layer(
        mut self,
        b: &mut Builder,
        mut input: ValueId,
        result: &TensorType,
    ) -> Result<(Layer, TensorType)> {
        let mut ty = result.clone();
        if let Kind::Conv(conv) = &mut self.kind {
            input = fold_padding(b, input, conv, 0).unwrap_or(input);
            (input, ty) = (image_of(b, input)?, image_type(result));
        }
        let bias = self.bias.map(|bias| b.flatten(bias)).transpose()?;
        Ok((Layer { bias, ..Layer::new(self.kind, [input]) }, ty))
    }
}

fn convolution(args: &[Arg], rank: usize, weights_of: WeightsOf<'_>) -> Option<Conv> {
    let [_, weight, _, stride, padding, dilation, transposed, extra, groups] = args else {
        return None;
    };
    let (is_transposed, groups) = (transposed.int()? != 0, usize::try_from(groups.int()?).ok()?);
    let Weights { values, scales, zero_points } =
        weights_of(weight.value()?, is_transposed.into())?;
    let (first, second, kernel) = match (values.shape(), rank) {
        (&[first, second, width], 3) => (first, second, [1, width]),
        (&[first, second, height, width], 4) => (first, second, [height, width]),
        _ => return None,
    };
    let each = first.checked_div(groups).filter(|each| each * groups == first)?;
    let weights = if is_transposed {
        // Its inputs come first, and each group's outputs second.
        let grouped = values.reshaped(&[groups, each, second, kernel[0], kernel[1]]).ok()?;
        let values = grouped.permuted(&[0, 2, 3, 4, 1]);
        let values = values.reshaped(&[groups * second, kernel[0], kernel[1], each]).ok()?;
        Weights { values, scales: scales.repeat(groups), zero_points: zero_points.repeat(groups) }
    } else {
        let values = with_height(values)?.permuted(&[0, 2, 3, 1]);
        Weights { values, scales, zero_points }
    };
    let pair = |arg, unit| height_and_width(arg, rank, unit);
    let (stride, dilation, padding) =
        (pair(stride, 1)?, pair(dilation, 1)?, [pair(padding, 0)?; 2]);
    let output_padding = if is_transposed { Some(pair(extra, 0)?) } else { None };
    let window = Window { kernel, stride, dilation, padding };
    Some(Conv { window, groups, weights, output_padding, planar: false })
}

/// Reshaping copies a weight that is not row-major, so one of four dimensions is left as it is.
fn with_height(weight: Constant) -> Option<Constant> {
    match *weight.shape() {
        [first, second, width] => weight.reshaped(&[first, second, 1, width]).ok(),
        _ => Some(weight),
    }
}

/// Moves a border of zeros around `x` into the window, and gives what is inside it. So many of its
/// dimensions come after the width.
pub(super) fn fold_padding(
    b: &Builder,
    x: ValueId,
    conv: &mut Conv,
    after: usize,
) -> Option<ValueId> {
    let ("aten::constant_pad_nd", [Arg::Value(inner), margins, fill]) = maker(b, x)? else {
        return None;
    };
    let (ty, mut margins) = (b.ty(*inner).ok()?, margins.ints()?);
    let is_zero = number(b, fill)? == ty.quantized.map_or(0.0, |it| it.zero_point.into());
    let inner_margins: Vec<_> = margins.drain(..margins.len().min(2 * after)).collect();
    let is_spatial =
        margins.iter().skip(2 * (ty.rank() - 2)).chain(&inner_margins).all(|&margin| margin == 0);
    let is_zero = is_zero && b.ty(x).ok()?.quantized == ty.quantized;
    margins.resize(4, 0);
    let margins: Vec<usize> =
        margins.iter().map(|&it| it.try_into().ok()).collect::<Option<_>>()?;
    // A window needs an image to lie on.
    let is_filled = ty.dims[2 - after..].iter().all(|size| *size.range().start() > 0);
    if !is_zero || !is_spatial || !is_filled || conv.output_padding.is_some() {
        return None;
    }
    for (side, [down, across]) in conv.window.padding.iter_mut().enumerate() {
        (*down, *across) = (*down + margins[2 + side], *across + margins[side]);
    }
    Some(*inner)
}

/// A pool of `[batch, channels, ..]`, and the type of its result with that many dimensions.
pub(super) fn pool(
    call: (&str, &[Arg]),
    input: &TensorType,
    result: &TensorType,
) -> Option<(Pool, TensorType)> {
    let mean = Reduction::Average { counts_padding: false, divisor: None };
    let (reduction, [kernel, stride, padding], dilation, ceil_mode) = match (call, input.rank()) {
        (("aten::mean", [_, dims, ..]), 3 | 4) => {
            let mut axes = input.axes(Some(dims)).ok()?;
            axes.sort_unstable();
            let mut pixel = result.with_dims(input.dims.clone());
            pixel.dims[2..].fill(1.into());
            let pool = adaptive(mean, &image_type(input), &image_type(&pixel));
            return axes.into_iter().eq(2..input.rank()).then_some((pool, pixel));
        }
        (("aten::_adaptive_avg_pool2d", _), 4) => {
            return Some((adaptive(mean, &image_type(input), &image_type(result)), result.clone()));
        }
        (("aten::avg_pool2d", [_, kernel, stride, padding, ceil_mode, padded, divisor]), 4) => {
            let divisor = if *divisor == Arg::None { None } else { Some(divisor.int()?) };
            let average = Reduction::Average { counts_padding: padded.int()? != 0, divisor };
            (average, [kernel, stride, padding], None, ceil_mode)
        }
        (
            ("aten::max_pool2d_with_indices", [_, kernel, stride, padding, dilation, ceil_mode]),
            4,
        ) => (Reduction::Max, [kernel, stride, padding], Some(dilation), ceil_mode),
        _ => return None,
    };
    let pair = |list: &Arg, if_empty| match list.ints()?[..] {
        [] => Some(if_empty),
        _ => height_and_width(list, 4, 0),
    };
    let kernel = height_and_width(kernel, 4, 0)?;
    let dilation = dilation.map_or(Some([1; 2]), |list| pair(list, [1; 2]))?;
    let window = Window {
        kernel,
        stride: pair(stride, kernel)?,
        dilation,
        padding: [pair(padding, [0; 2])?; 2],
    };
    Some((
        Pool {
            window: Some(window),
            is_adaptive: false,
            ceil_mode: ceil_mode.int()? != 0,
            reduction,
        },
        result.clone(),
    ))
}

/// A pool from one image to another. Windows that tile the input are a plain one's.
pub(super) fn adaptive(reduction: Reduction, input: &TensorType, result: &TensorType) -> Pool {
    let size = |axis: usize| {
        let (from, to) = (input.dims[axis].fixed()?, result.dims[axis].fixed()?);
        (from > 0 && from.checked_rem(to)? == 0).then(|| (from / to) as usize)
    };
    let window = size(1).zip(size(2)).map(|(height, width)| {
        // A window that is the whole image never moves, and so shares a commoner list.
        let is_whole = result.dims[1..3].iter().all(|size| size.is(1));
        let stride = if is_whole { [1, 1] } else { [height, width] };
        Window { stride, ..Window::of_size([height, width]) }
    });
    Pool { window, is_adaptive: true, ceil_mode: false, reduction }
}

/// `[batch, height, width, channels]`, from a tensor with its channels second.
pub(super) fn image_of(b: &mut Builder, x: ValueId) -> Result<ValueId> {
    let ty = b.ty(x)?;
    let last = b.permute(x, channels_last(&ty))?;
    b.view(last, image_type(&ty).dims)
}

pub(super) fn image_type(ty: &TensorType) -> TensorType {
    as_image(&reordered(ty, channels_last(ty)))
}

/// Adds a layer, and gives its result in PyTorch's order and with these dimensions.
pub(super) fn finish(
    b: &mut Builder,
    (layer, ty): (Layer, TensorType),
    result: &TensorType,
) -> Result<ValueId> {
    let is_image = !matches!(layer.kind, Kind::Linear(_));
    let y = b.layer(layer, ty)?;
    if !is_image {
        return Ok(y);
    }
    let order = channels_last(result);
    let y = b.view(y, reordered(result, order).dims)?;
    b.permute(y, &inverse(order))
}
