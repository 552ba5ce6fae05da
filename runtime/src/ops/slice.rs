//! Cutting and joining along one dimension.

use super::engine::{
    Elements, Result, Rows, View, copy_view, expect_rank, expect_shape, expect_size, real_axis,
    require, spliced, to_size,
};
use super::rearrange::gather;
use crate::memory::Idiom;
use crate::shape::{numel, wrap_index};
use crate::{Call, DType, KernelError, Operator, Shape, Tensor, TensorList, TensorMut};

operators! {
    SLICE_COPY = Operator::new(
        "aten::slice_copy.Tensor_out(Tensor self, int dim=0, int? start=None, int? end=None, \
         int step=1, out Tensor out)",
        slice,
    )
    .with_idiom(slice_as_run);
    SELECT_COPY = Operator::new(
        "aten::select_copy.int_out(Tensor self, int dim, int index, out Tensor out)",
        select,
    )
    .with_idiom(select_as_row);
    NARROW_COPY = Operator::new(
        "aten::narrow_copy.out(Tensor self, int dim, int start, int length, out Tensor out)",
        narrow,
    );
    SLICE_SCATTER = Operator::new(
        "aten::slice_scatter.out(reuse Tensor self, Tensor src, int dim=0, int? start=None, \
         int? end=None, int step=1, out Tensor out)",
        slice_scatter,
    );
    SELECT_SCATTER = Operator::new(
        "aten::select_scatter.out(reuse Tensor self, Tensor src, int dim, int index, \
         out Tensor out)",
        select_scatter,
    );

    SPLIT_COPY = Operator::new(
        "aten::split_copy.Tensor_out(Tensor self, int split_size, int dim=0, out Tensor[] out)",
        split,
    );
    SPLIT_WITH_SIZES_COPY = Operator::new(
        "aten::split_with_sizes_copy.out(Tensor self, int[] split_sizes, int dim=0, \
         out Tensor[] out)",
        |call| split_into(call, call.int_items(1)?.map(|size| to_size(size?))),
    );
    UNBIND_COPY = Operator::new(
        "aten::unbind_copy.int_out(Tensor self, int dim=0, out Tensor[] out)",
        unbind,
    );

    CAT = Operator::new("aten::cat.out(Tensor[] tensors, int dim=0, out Tensor out)", cat)
        .with_idiom(cat_as_join);
    STACK = Operator::new("aten::stack.out(Tensor[] tensors, int dim=0, out Tensor out)", stack);
}

/// Evenly spaced positions along one dimension of a tensor.
#[derive(Clone, Copy)]
struct Cut {
    axis: usize,
    start: usize,
    len: usize,
    step: usize,
}

impl Cut {
    #[inline]
    fn range(axis: usize, start: usize, len: usize) -> Self {
        Self { axis, start, len, step: 1 }
    }

    /// From the arguments `dim, start, end, step` at `position`, which mean what they do in Python.
    #[inline]
    fn slice(call: &Call<'_>, position: usize, shape: &[usize]) -> Result<Self> {
        let (axis, step) = (real_axis(shape, call.int(position)?)?, call.int(position + 3)?);
        require(step > 0, "the step of a slice must be positive")?;
        let size = shape[axis] as i64;
        let clamp = |at: i64| (if at < 0 { at + size } else { at }).clamp(0, size) as usize;
        let start = call.optional(position + 1, Call::int)?.map_or(0, clamp);
        let end = call.optional(position + 2, Call::int)?.map_or(shape[axis], clamp);
        let (span, step) = (end.saturating_sub(start), step.min(size.max(1)) as usize);
        Ok(Self { axis, start, len: if step == 1 { span } else { span.div_ceil(step) }, step })
    }

    /// From the arguments `dim, index` at `position`.
    #[inline]
    fn select(call: &Call<'_>, position: usize, shape: &[usize]) -> Result<Self> {
        let axis = real_axis(shape, call.int(position)?)?;
        Ok(Self::range(axis, wrap_index(call.int(position + 1)?, shape[axis])?, 1))
    }

    /// Its bytes, if its step is one. In an empty tensor they may be nonsense, and are not used.
    #[inline]
    fn rows(self, shape: &[usize], dtype: DType) -> Rows {
        let unit = numel(&shape[self.axis + 1..]).wrapping_mul(dtype.size());
        let [start, len, stride] =
            [self.start, self.len, shape[self.axis]].map(|n| n.wrapping_mul(unit));
        Rows { start, len, stride }
    }

    fn view(self, shape: &Shape) -> Result<View> {
        let (outer, size, inner) = shape.around(self.axis);
        let [start, step, stride] = [self.start, self.step, size].map(|n| n.wrapping_mul(inner));
        View::new(start, [(outer, stride), (self.len, step), (inner, 1)])
    }

    /// Copies this range of `input`, which has this `shape`, to `out`.
    #[inline]
    fn copy(self, input: &Tensor<'_>, shape: &[usize], out: TensorMut<'_>) -> Result {
        self.rows(shape, input.dtype()).gather(input.bytes()?, out.bytes_of(input.dtype())?);
        Ok(())
    }

    /// Copies `piece` to this range of `out`, which has this `shape`.
    #[inline]
    fn paste(self, piece: &Tensor<'_>, shape: &Shape, out: TensorMut<'_>) -> Result {
        if self.step != 1 || piece.dtype() != out.dtype() {
            return self.paste_strided(piece, shape, out);
        }
        self.rows(shape, piece.dtype()).scatter(piece.bytes()?, out.bytes());
        Ok(())
    }

    #[inline(never)]
    fn paste_strided(self, piece: &Tensor<'_>, shape: &Shape, mut out: TensorMut<'_>) -> Result {
        let (elements, view) = (Elements::of(piece)?, self.view(shape)?);
        if piece.dtype() == out.dtype() {
            return copy_view(elements, &View::dense(piece.numel()), out, &view);
        }
        for (nth, at) in view.offsets().enumerate() {
            with_lane!(piece.dtype(), L => out.set(at, elements.get::<L>(nth)));
        }
        Ok(())
    }
}

fn slice(call: &Call<'_>) -> Result {
    let input = call.tensor(0)?;
    let from = input.shape();
    let (cut, mut shape) = (Cut::slice(call, 1, &from)?, from);
    shape[cut.axis] = cut.len;
    match cut.step {
        1 => cut.copy(&input, &from, call.output(5, &shape)?),
        _ => gather(call, &cut.view(&from)?, 5, &shape),
    }
}

fn slice_as_run(call: &Call<'_>) -> Option<Idiom> {
    let mut shape = call.tensor(0).ok()?.shape();
    let cut = Cut::slice(call, 1, &shape).ok()?;
    let (outer, _, inner) = shape.around(cut.axis);
    shape[cut.axis] = cut.len;
    let is_run = outer == 1 && cut.step == 1 && shape == call.tensor(5).ok()?.shape();
    is_run.then(|| Idiom::Run { from: 0, start: cut.start * inner })
}

fn select_as_row(call: &Call<'_>) -> Option<Idiom> {
    let shape = call.tensor(0).ok()?.shape();
    let axis = real_axis(&shape, call.int(1).ok()?).ok()?;
    let is_row = shape.around(axis).0 == 1 && without(&shape, axis) == call.tensor(3).ok()?.shape();
    is_row.then_some(Idiom::Row { from: 0, index: 2 })
}

fn select(call: &Call<'_>) -> Result {
    let input = call.tensor(0)?;
    let from = input.shape();
    let cut = Cut::select(call, 1, &from)?;
    cut.copy(&input, &from, call.output(3, &without(&from, cut.axis))?)
}

#[inline]
fn without(shape: &[usize], axis: usize) -> Shape {
    Shape::from_fn(shape.len() - 1, |kept| shape[kept + usize::from(kept >= axis)])
}

fn narrow(call: &Call<'_>) -> Result {
    let (input, start, len) = (call.tensor(0)?, call.int(2)?, to_size(call.int(3)?)?);
    let from = input.shape();
    let axis = real_axis(&from, call.int(1)?)?;
    let start =
        if start == from[axis] as i64 { from[axis] } else { wrap_index(start, from[axis])? };
    require(len <= from[axis] - start, "the range ends past the end of the dimension")?;
    Cut::range(axis, start, len).copy(
        &input,
        &from,
        call.output(4, &spliced(&from, axis, 1, &[len])?)?,
    )
}

fn slice_scatter(call: &Call<'_>) -> Result {
    let (shape, piece) = (call.tensor(0)?.shape(), call.tensor(1)?);
    let cut = Cut::slice(call, 2, &shape)?;
    expect_shape(&spliced(&shape, cut.axis, 1, &[cut.len])?, &piece.shape())?;
    cut.paste(&piece, &shape, call.copy_to_output(0, 6)?)
}

fn select_scatter(call: &Call<'_>) -> Result {
    let (shape, piece) = (call.tensor(0)?.shape(), call.tensor(1)?);
    let cut = Cut::select(call, 2, &shape)?;
    expect_shape(&without(&shape, cut.axis), &piece.shape())?;
    cut.paste(&piece, &shape, call.copy_to_output(0, 4)?)
}

fn split(call: &Call<'_>) -> Result {
    let (shape, each) = (call.tensor(0)?.shape(), to_size(call.int(1)?)?);
    let size = shape[real_axis(&shape, call.int(2)?)?];
    let count = size.div_ceil(each.max(1)).max(1);
    split_into(call, (0..count).map(|nth| Ok(each.min(size - nth * each))))
}

fn split_into(call: &Call<'_>, lens: impl ExactSizeIterator<Item = Result<usize>>) -> Result {
    let (input, mut outputs) = (call.tensor(0)?, call.outputs(3)?);
    let from = input.shape();
    let (axis, mut shape, mut start) = (real_axis(&from, call.int(2)?)?, from, 0);
    expect_size(lens.len(), outputs.count())?;
    for (nth, len) in lens.enumerate() {
        shape[axis] = len?;
        require(shape[axis] <= from[axis] - start, "the pieces are longer than the dimension")?;
        Cut::range(axis, start, shape[axis]).copy(&input, &from, outputs.get(nth, &shape)?)?;
        start += shape[axis];
    }
    expect_size(from[axis], start)
}

fn unbind(call: &Call<'_>) -> Result {
    let (input, mut outputs) = (call.tensor(0)?, call.outputs(2)?);
    let from = input.shape();
    let axis = real_axis(&from, call.int(1)?)?;
    expect_size(from[axis], outputs.count())?;
    let shape = without(&from, axis);
    (0..from[axis])
        .try_for_each(|nth| Cut::range(axis, nth, 1).copy(&input, &from, outputs.get(nth, &shape)?))
}

/// PyTorch lets a tensor of shape `[0]` stand for nothing in a `cat` of any rank.
#[inline]
fn is_placeholder(piece: &Tensor<'_>) -> bool {
    piece.numel() == 0 && piece.rank() == 1
}

/// The shape of the pieces joined along `dim`, and that dimension, unless all are placeholders.
#[inline]
fn joined(pieces: TensorList<'_>, dim: i64) -> Result<Option<(Shape, usize)>> {
    let mut result: Option<(Shape, usize)> = None;
    for piece in pieces.iter() {
        match (piece?, &mut result) {
            (piece, _) if is_placeholder(&piece) => {}
            (piece, None) => {
                let shape = piece.shape();
                result = Some((shape, real_axis(&shape, dim)?));
            }
            (piece, Some((shape, axis))) => {
                expect_rank(shape.len(), piece.rank())?;
                for (nth, size) in shape.iter_mut().enumerate() {
                    if nth == *axis {
                        *size = size.saturating_add(piece.dims.get(nth));
                    } else {
                        expect_size(*size, piece.dims.get(nth))?;
                    }
                }
            }
        }
    }
    Ok(result)
}

fn cat_as_join(call: &Call<'_>) -> Option<Idiom> {
    let (shape, axis) = joined(call.tensors(0).ok()?, call.int(1).ok()?).ok()??;
    let is_join = shape.around(axis).0 == 1 && shape == call.tensor(2).ok()?.shape();
    is_join.then_some(Idiom::Join { list: 0 })
}

fn cat(call: &Call<'_>) -> Result {
    let pieces = call.tensors(0)?;
    let Some((shape, axis)) = &joined(pieces, call.int(1)?)? else {
        return call.output(2, &[0]).map(drop);
    };
    let (mut out, mut start) = (call.output(2, shape)?, 0);
    for piece in pieces.iter() {
        let piece = piece?;
        if piece.numel() != 0 {
            let len = piece.dims.get(*axis);
            Cut::range(*axis, start, len).paste(&piece, shape, out.reborrow())?;
            start += len;
        }
    }
    Ok(())
}

fn stack(call: &Call<'_>) -> Result {
    let (pieces, dim) = (call.tensors(0)?, call.int(1)?);
    let each = pieces.get(0)?.shape();
    let axis = wrap_index(dim, each.len() + 1).map_err(|_| KernelError::NoSuchDim { dim })?;
    let shape = spliced(&each, axis, 0, &[pieces.len()])?;
    let mut out = call.output(2, &shape)?;
    pieces.iter().enumerate().try_for_each(|(nth, piece)| {
        expect_shape(&each, &piece?.shape())?;
        Cut::range(axis, nth, 1).paste(&piece?, &shape, out.reborrow())
    })
}
