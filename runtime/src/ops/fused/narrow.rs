//! Linear layers and embeddings whose weights stay [narrow](crate::linalg::narrow).

use super::PANEL;
use super::layers::{epilogue, output};
use crate::linalg::narrow::{BLOCK, Format, RowQuantization, Weights};
use crate::ops::dense::{EMPTY, optional_data, planned_scratch};
use crate::ops::engine::{Elements, Result, expect_size, to_index};
use crate::ops::int8::byte;
use crate::{Call, KernelError};

/// The floats of scratch that [`NARROW_LINEAR`](super::NARROW_LINEAR) needs for at most so many rows.
pub fn narrow_scratch_len(format: Format, rows: usize, depth: usize) -> usize {
    Weights::scratch_len(rows, format.lines(depth) * format.per_word())
}

/// From argument 1, and from `scales, zero_points, format, group` at `position`.
fn weights<'c>(
    call: &'c Call<'_>,
    [outputs, depth]: [usize; 2],
    position: usize,
) -> Result<Weights<'c>> {
    let unknown = KernelError::Invalid("this runtime lacks the weights' format; upgrade it");
    let format = Format::from_name(call.string(position + 2)?).ok_or(unknown)?;
    if outputs == 0 || depth == 0 {
        return Err(EMPTY);
    }
    let (words, panels) = (call.tensor(1)?.data::<i32>()?, outputs.div_ceil(PANEL));
    expect_size(panels.saturating_mul(PANEL).saturating_mul(format.lines(depth)), words.len())?;
    let lines = bytemuck::cast_slice(words);
    let mut weights = Weights { format, depth, lines, group: 0, scales: None, zero_points: None };
    // Integers are filled up to whole blocks, which must not start a group.
    let unit = if format.is_integer() { BLOCK } else { format.per_word() };
    weights.group = match usize::try_from(call.int(position + 3)?) {
        Ok(group) if group >= depth => weights.padded(),
        Ok(group @ 1..) if group % unit == 0 => group,
        _ => return Err(KernelError::BadArgument(position + 3)),
    };
    let len = (panels * PANEL).saturating_mul(weights.groups());
    weights.scales = optional_data(call, position, len)?.map(|all| all.as_chunks().0);
    weights.zero_points = optional_data(call, position + 1, len)?.map(|all| all.as_chunks().0);
    Ok(weights)
}

pub(super) fn linear(call: &Call<'_>, is_quantizing: bool) -> Result {
    let (input, epilogue, first_output) =
        (call.tensor(0)?, epilogue(call)?, call.operator().first_output());
    let ([rows, depth], input, outputs) = (input.dims()?, input.data()?, epilogue.bias.len());
    let (weights, out) =
        (weights(call, [outputs, depth], 7)?, output(call, first_output, &[rows, outputs])?);
    if rows == 0 {
        return Ok(());
    } else if !is_quantizing {
        let scratch =
            planned_scratch(call, first_output + 1, Weights::scratch_len(rows, weights.padded()))?;
        weights.multiply(call.cores(), input, epilogue, out, scratch);
        return Ok(());
    }
    let range = [byte(call, 12)?, byte(call, 13)?];
    if !weights.format.is_integer() || range[0] >= range[1] {
        return Err(KernelError::BadArgument(9));
    }
    let quantization =
        RowQuantization { is_symmetric: call.bool(11)?, range, epsilon: call.float(14)? as f32 };
    let scratch =
        planned_scratch(call, first_output + 1, RowQuantization::scratch_len(rows, depth))?;
    weights.multiply_quantized(call.cores(), (input, quantization), epilogue, out, scratch);
    Ok(())
}

pub(super) fn embedding(call: &Call<'_>) -> Result {
    let size = |position| call.small_int(position).and_then(|it| usize::try_from(it).ok());
    let (rows, width) = size(6).zip(size(7)).ok_or(KernelError::BadArgument(6))?;
    let (weights, indices) = (weights(call, [rows, width], 2)?, call.tensor(0)?);
    let (mut shape, indices) = (indices.shape(), Elements::indices(&indices)?);
    shape.push(width)?;
    for (nth, out) in call.output(8, &shape)?.data()?.chunks_exact_mut(width).enumerate() {
        weights.read_output(to_index(indices.get(nth), rows)?, out);
    }
    Ok(())
}
