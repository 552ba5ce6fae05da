//! NumPy's advanced indexing: `x[:, rows, columns]` and `x[mask] = y`.

use super::dense::{scratch, update_widened, widened_bytes, widened_len};
use super::engine::{
    CHUNK, Elements, Lane, Result, View, copy_run, expect_shape, require, spliced,
};
use crate::shape::{numel, wrap_index};
use crate::{
    Call, DType, KernelError, MAX_RANK, Operator, Shape, StaticCall, Tensor, TensorList, TensorMut,
};

operators! {
    INDEX = Operator::new(
        "aten::index.Tensor_out(Tensor self, Tensor?[] indices, out Tensor out)",
        index,
    );
    INDEX_PUT = Operator::new(
        "aten::index_put.out(reuse Tensor self, Tensor?[] indices, Tensor values, \
         bool accumulate=False, out Tensor out)",
        |call| put(call, call.copy_to_output(0, 4)?),
    )
    .with_scratch(scratch_bytes);
    INDEX_PUT_IN_PLACE = Operator::new(
        "aten::index_put_(inout Tensor self, Tensor?[] indices, Tensor values, \
         bool accumulate=False)",
        |call| put(call, call.output_as_is(0)?),
    )
    .with_scratch(scratch_bytes);
}

const TOO_MANY: &str = "there are more indices than dimensions";

fn is_mask(index: &Tensor<'_>) -> bool {
    matches!(index.dtype(), DType::Bool | DType::U8)
}

/// How many dimensions of the input an index stands for.
fn span(index: &Tensor<'_>) -> usize {
    if is_mask(index) { index.rank() } else { 1 }
}

/// The elements that a list of indices picks. In the result they are ordered by the dimensions
/// `before`, then by the pick, then by the dimensions `between`, and end with a contiguous run.
struct Selection<'c> {
    indices: TensorList<'c>,
    from: Shape,
    /// The shape that the indices broadcast to. A mask counts as a list of its true positions.
    picks: Shape,
    before: View,
    between: View,
    run: usize,
    /// The shape of the result.
    shape: Shape,
}

impl<'c> Selection<'c> {
    fn new(call: &'c Call<'_>) -> Result<Self> {
        let (from, indices) = (call.tensor(0)?.shape(), call.tensors(1)?);
        require(indices.len() <= MAX_RANK, TOO_MANY)?;
        let (mut picks, mut whole, mut skipped) =
            (Shape::default(), Shape::default(), Shape::default());
        let (strides, mut axis, mut end, mut first) = (from.strides(), 0, 0, None);
        let mut passed = 0;
        for nth in 0..indices.len() {
            let index = indices.optional(nth)?;
            let sizes = from.get(axis..axis + index.as_ref().map_or(1, span));
            let sizes = sizes.ok_or(KernelError::Invalid(TOO_MANY))?;
            if let Some(index) = index {
                picks = picks.broadcast(&picks_of(&index, sizes)?)?;
                (end, passed) = (axis + sizes.len(), whole.len());
                first.get_or_insert(passed);
            } else {
                whole.push(from[axis])?;
                skipped.push(strides[axis])?;
            }
            axis += sizes.len();
        }
        // The picks take the place of indices that stand together, and otherwise come first.
        let place = if first == Some(passed) { passed } else { 0 };
        let mut shape = spliced(&whole[..passed], place, 0, &picks)?;
        from[end..].iter().try_for_each(|&size| shape.push(size))?;
        let before = View::strided(0, &whole[..place], &skipped)?;
        let between = View::strided(0, &whole[place..passed], &skipped[place..])?;
        Ok(Self { indices, from, picks, before, between, run: numel(&from[end..]), shape })
    }

    /// Calls `visit` with where each run starts in the input and in the result.
    fn for_each_run(&self, visit: &mut dyn FnMut(usize, usize)) -> Result {
        let count = if self.shape.numel() == 0 { 0 } else { self.picks.numel() };
        let (mut offsets, mut cursors) = ([0; CHUNK], [0; MAX_RANK]);
        let runs_in_pick = self.between.len();
        for first in (0..count).step_by(CHUNK) {
            let offsets = &mut offsets[..CHUNK.min(count - first)];
            self.locate(first, offsets, &mut cursors)?;
            for (outer, before) in self.before.offsets().enumerate() {
                for (nth, between) in self.between.offsets().enumerate() {
                    for (pick, offset) in (outer * count + first..).zip(&*offsets) {
                        visit(before + offset + between, (pick * runs_in_pick + nth) * self.run);
                    }
                }
            }
        }
        Ok(())
    }

    /// Finds the picks from `first` on. Each mask has a cursor, which goes round its true positions
    /// just as broadcasting would repeat them.
    fn locate(&self, first: usize, offsets: &mut [usize], cursors: &mut [usize]) -> Result {
        let (mut axis, mut buffer) = (0, [0_i64; CHUNK]);
        offsets.fill(0);
        for (nth, cursor) in cursors.iter_mut().enumerate().take(self.indices.len()) {
            let index = self.indices.optional(nth)?;
            axis += index.as_ref().map_or(1, span);
            let (Some(index), stride) = (index, numel(&self.from[axis..])) else { continue };
            if is_mask(&index) {
                let mask = index.bytes()?;
                for offset in offsets.iter_mut() {
                    let mut round = (*cursor..mask.len()).chain(0..*cursor);
                    let position = round.find(|&at| mask[at] != 0).unwrap_or(0);
                    (*offset, *cursor) = (*offset + position * stride, position + 1);
                }
            } else {
                let view = View::broadcast(&index.shape(), &self.picks)?;
                let values = Elements::indices(&index)?.read_view(
                    &view,
                    first,
                    &mut buffer[..offsets.len()],
                );
                for (offset, &value) in offsets.iter_mut().zip(values) {
                    *offset += wrap_index(value, self.from[axis - 1])? * stride;
                }
            }
        }
        Ok(())
    }
}

/// The shape of what one index picks among dimensions of these `sizes`.
fn picks_of(index: &Tensor<'_>, sizes: &[usize]) -> Result<Shape> {
    if !is_mask(index) {
        return Ok(index.shape());
    }
    expect_shape(sizes, &index.shape())?;
    Shape::new(&[index.bytes()?.iter().filter(|&&flag| flag != 0).count()])
}

fn index(call: &Call<'_>) -> Result {
    let (input, selection) = (call.tensor(0)?, Selection::new(call)?);
    let (from, width) = (input.bytes()?, input.dtype().size());
    let out = call.output(2, &selection.shape)?.bytes_of(input.dtype())?;
    selection.for_each_run(&mut |read, write| {
        copy_run(&from[read * width..], &mut out[write * width..], selection.run * width);
    })
}

fn scratch_bytes(call: &StaticCall<'_>) -> Result<usize> {
    if call.scalar(3)?.to_bool() { widened_bytes(call) } else { Ok(0) }
}

fn put(call: &Call<'_>, out: TensorMut<'_>) -> Result {
    let wide = if call.bool(3)? { widened_len(out.dtype(), out.numel()) } else { 0 };
    update_widened(out, scratch(call, wide)?, &mut |out| put_into(call, out))
}

/// Where an element is picked twice, the last value stays, or all are added in order.
fn put_into(call: &Call<'_>, mut out: TensorMut<'_>) -> Result {
    let (selection, tensor, accumulate) = (Selection::new(call)?, call.tensor(2)?, call.bool(3)?);
    let (values, view) =
        (Elements::of(&tensor)?, View::broadcast(&tensor.shape(), &selection.shape)?);
    require(view.len() <= u32::MAX as usize, "the indices pick more elements than a tensor has")?;
    if !accumulate && tensor.numel() == view.len() && values.dtype == out.dtype() {
        let (out, width) = (out.bytes(), values.dtype.size());
        return selection.for_each_run(&mut |write, read| {
            copy_run(values.skip(read).bytes, &mut out[write * width..], selection.run * width);
        });
    }
    with_lane!(out.dtype(), L => {
        selection.for_each_run(&mut |write, read| {
            for i in 0..selection.run {
                let value: L = values.get(view.offset(read + i));
                out.set(
                    write + i,
                    if accumulate { value.plus(out.elements().get(write + i)) } else { value },
                );
            }
        })
    })
}
