//! How convolutions and pools work by rows, in arenite's kernels and in ATen's.

use arenite_runtime::{DType, ops};

use super::rows::{Operand, Reach, RowWise, Site};
use crate::graph::{Arg, ValueId};

/// The pools whose sums can be taken apart from their division.
const MEANS: [&str; 3] =
    ["arenite::fixed_", "arenite::mcu_avg_pool2d", "arenite::mcu_int8_avg_pool2d"];

/// A longer sum of floats is taken in blocks, which padding would move.
const SHORT_SUM: usize = 2048;

impl Site<'_> {
    /// Along one side of the image, or along the batch.
    pub(super) fn windowed(&self, axis: usize) -> Option<RowWise> {
        let name = self.operator.name();
        let is_ours = name.starts_with("arenite::");
        let is_known = is_ours && self.named("stride").is_some()
            || [
                "aten::convolution.out",
                "aten::avg_pool2d.out",
                "aten::max_pool2d_with_indices.out",
            ]
            .contains(&name);
        let (first_side, sides) = (if is_ours { 1 } else { 2 }, self.shape.len().checked_sub(2)?);
        if !is_known || !(1..=2).contains(&sides) || name.contains("pool") && sides != 2 {
            return None;
        }
        let mut way = match axis.checked_sub(first_side) {
            _ if axis == 0 && self.shape[0] > 1 => RowWise::new(0, vec![self.operand(0, 0)?]),
            Some(side) if side < sides => {
                let input = self.operand(0, axis + usize::from(self.flag("planar")))?;
                let is_transposed = if is_ours {
                    self.named("output_padding").is_some()
                } else {
                    self.flag("transposed")
                };
                if is_transposed {
                    self.spread(axis, side, input)
                } else {
                    self.slid(axis, side, input)
                }?
            }
            _ => return None,
        };
        way.operands.extend(self.broadcast(self.named("residual").map(|it| it.0), axis));
        Some(way)
    }

    fn flag(&self, name: &str) -> bool {
        self.named(name).and_then(|(_, arg)| arg.scalar()).is_some_and(|it| it.to_bool())
    }

    /// A side's entry in one of a window's lists, in which a lone entry serves both.
    fn entry(&self, name: &str, side: usize) -> Option<usize> {
        let list = self.named(name)?.1.ints()?;
        (*list.get(side).or(list.first())?).try_into().ok()
    }

    /// The size of the kernel on a side, which some operators leave to their weights.
    fn kernel(&self, side: usize) -> Option<usize> {
        self.entry("kernel_size", side).or_else(|| {
            let first_side = match self.operator.name() {
                "arenite::depthwise_conv2d.out" => 0,
                "arenite::conv2d.out" => 1,
                _ => 2,
            };
            self.scope.shape(self.named("weight")?.1.value()?).get(first_side + side).copied()
        })
    }

    /// The padding of each side, and perhaps then that after each.
    fn margins(&self) -> Option<(usize, Vec<i64>)> {
        let (position, list) = self.named("padding")?;
        let mut margins = list.ints()?;
        margins.resize(margins.len().max(self.shape.len() - 2), *margins.first()?);
        Some((position, margins))
    }

    fn slid(&self, axis: usize, side: usize, input: Operand) -> Option<RowWise> {
        let (image, count) = (self.scope.shape(input.value), self.shape[axis]);
        let (kernel, padding) = (self.kernel(side)?, self.entry("padding", side)?);
        let stride = self.entry("stride", side).unwrap_or(kernel);
        let rows =
            kernel.checked_sub(1)?.checked_mul(self.entry("dilation", side).unwrap_or(1))? + 1;
        let end = (count - 1).checked_mul(stride)?.checked_add(rows)?;
        let is_padded = padding > 0 || end > image[input.axis];
        let beyond = if is_padded { Some(self.neutral(input.value)?) } else { None };

        let (position, mut margins) = self.margins()?;
        if MEANS.iter().any(|mean| self.operator.name().starts_with(mean))
            && image[1] * image[2] <= SHORT_SUM
            && self.shape[..3] == [1; 3]
            && margins.iter().all(|&margin| margin == 0)
            && [self.kernel(0)?, self.kernel(1)?] == image[1..3]
        {
            // Floats must be added in the order of the whole image.
            let is_in_order = side == 0 || image[1] == 1;
            return is_in_order
                .then(|| RowWise { is_sum: true, ..RowWise::new(axis, vec![input]) });
        }
        margins.iter_mut().skip(side).step_by(2).for_each(|margin| *margin = 0);
        let input =
            Operand { reach: Reach { rows, stride, padding: padding as isize, beyond }, ..input };
        let scratch =
            self.optional_scratch(&input, axis).or_else(|| self.scratch_for_a_row(input, &margins));
        Some(RowWise { scratch, ..RowWise::new(axis, vec![input]) }.changing(position, margins))
    }

    /// A transposed convolution in which each row makes a few rows of its own.
    fn spread(&self, axis: usize, side: usize, input: Operand) -> Option<RowWise> {
        let (burst, margins) = (self.kernel(side)?, self.margins()?.1);
        let is_apart = self.entry("stride", side)? == burst
            && self.entry("dilation", side)? == 1
            && margins.iter().skip(side).step_by(2).all(|&margin| margin == 0)
            && self.shape[axis] == burst * self.scope.shape(input.value)[input.axis];
        is_apart.then(|| RowWise { burst, ..RowWise::new(axis, vec![input]) })
    }

    /// A microcontroller's kernels can do without their scratch, if it would outweigh the rows.
    pub(super) fn optional_scratch(&self, input: &Operand, axis: usize) -> Option<usize> {
        let row = |value, axis: usize| self.scope.bytes(value) / self.scope.shape(value)[axis];
        let rows = row(input.value, input.axis) * input.reach.rows + row(self.result, axis);
        (self.operator.name().starts_with("arenite::mcu_")
            && self.scope.bytes(self.scratch?) > rows)
            .then_some(0)
    }

    /// A host's kernels stage their padded input.
    fn scratch_for_a_row(&self, input: Operand, margins: &[i64]) -> Option<usize> {
        let (bytes, mut image) = (|it| self.scope.bytes(it), self.scope.shape(input.value));
        image[input.axis] = input.reach.rows;
        let padded = |side: usize| {
            image[1 + side]
                + (margins[side] + margins.get(2 + side).unwrap_or(&margins[side])) as usize
        };
        match self.operator.name_and_overload().0 {
            "arenite::conv2d" => {
                Some((padded(0) * padded(1) * image[3]).min(bytes(self.scratch?) / 4))
            }
            "arenite::int8_conv2d" | "arenite::int8_depthwise_conv2d" => {
                Some(ops::int8::scratch_len([padded(0), padded(1), image[3]]))
            }
            _ => None,
        }
    }

    /// The element that changes no bit of the result, where the kernel would skip a tap. An average has none.
    fn neutral(&self, input: ValueId) -> Option<[u8; 4]> {
        let (name, dtype) = (self.operator.name(), self.scope.values.tensor(input)?.dtype);
        let bits = match (dtype, self.named("input_zero_point")) {
            _ if name.contains("avg") => return None,
            (DType::F32, _) if name.contains("max") => f32::NEG_INFINITY.to_bits(),
            (DType::I8 | DType::I16, _) if name.contains("max") => 1 << (8 * dtype.size() - 1),
            (_, Some((_, zero_point))) => zero_point.int()? as u32,
            (DType::F32, None) => {
                let weight = self.named("weight").and_then(|(_, arg)| Arg::value(arg))?;
                let outputs = self.shape[if name.starts_with("aten::") { 1 } else { 3 }];
                let is_short = self.scope.bytes(weight) / 4 <= SHORT_SUM * outputs;
                (is_short && self.scope.is_finite(weight)).then_some(0)?
            }
            _ => return None,
        };
        self.word_of(input, bits)
    }
}
