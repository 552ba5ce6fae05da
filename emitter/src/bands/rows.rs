//! Which calls can make a row of their result from a few rows of their operands.

use std::collections::HashMap;

use arenite_runtime::{DType, Operator, ops};

use crate::graph::{Action, Arg, Node, ValueId, Values};
use crate::passes::is_elementwise;

/// arenite's own operators that work element by element on `input` and `other`.
const ELEMENTWISE: &str = "fixed_binary fixed_int8_add fixed_quantize fixed_rescale fixed_rsqrt \
    fixed_sigmoid int8_add mcu_dequantize mcu_quantize quantized_binary quantized_lookup quantized_piecewise";

/// The pools whose sums can be taken apart from their division.
const MEANS: [&str; 3] = ["fixed_", "mcu_avg_pool2d", "mcu_int8_avg_pool2d"];

/// A longer sum of floats is taken in blocks, which padding would move.
const SHORT_SUM: usize = 2048;

pub(super) struct RowWise {
    /// Of the result.
    pub(super) axis: usize,
    /// The operands that are read by rows, each with its axis.
    pub(super) operands: Vec<(ValueId, usize)>,
    pub(super) reach: Reach,
    /// The arguments that differ in a call on rows, by position.
    pub(super) changes: Vec<(usize, Arg)>,
    /// Whether it is a mean of all the pixels, whose sum may grow a row at a time.
    pub(super) is_sum: bool,
    /// Whether its optional scratch would outweigh its rows.
    pub(super) drops_scratch: bool,
}

/// Row `i` of the result is made from `rows` rows, from `i × stride - padding` on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Reach {
    pub(super) rows: usize,
    pub(super) stride: usize,
    pub(super) padding: usize,
    /// What stands for a row beyond either edge, as a word of such elements, if any is read.
    pub(super) beyond: Option<[u8; 4]>,
}

impl Reach {
    pub(super) const ONE_ROW: Self = Self { rows: 1, stride: 1, padding: 0, beyond: None };
}

/// An entry for each node. Windows fix the axis of their tensors' rows, and the other calls pass it on.
pub(super) fn find(values: &Values, nodes: &[Node]) -> Vec<Option<RowWise>> {
    let mut found: Vec<_> = nodes.iter().map(|node| Site::of(values, node)?.windowed()).collect();
    let mut axes = HashMap::new();
    for at in (0..nodes.len()).chain((0..nodes.len()).rev()) {
        let Some(site) = Site::of(values, &nodes[at]) else { continue };
        if found[at].is_none() {
            let agrees = |it: &RowWise| {
                let mut tensors = it.operands.iter().copied().chain([(site.result, it.axis)]);
                tensors.any(|(value, axis)| axes.get(&value) == Some(&axis))
            };
            found[at] = (0..site.shape.len()).filter_map(|axis| site.row_by_row(axis)).find(agrees);
        }
        if let Some(it) = found[at].as_ref() {
            for (value, axis) in it.operands.iter().copied().chain([(site.result, it.axis)]) {
                axes.entry(value).or_insert(axis);
            }
        }
    }
    found
}

/// A call whose tensors all have fixed sizes.
struct Site<'g> {
    values: &'g Values,
    operator: &'static Operator,
    args: &'g [Arg],
    result: ValueId,
    scratch: Option<ValueId>,
    shape: Vec<usize>,
}

impl<'g> Site<'g> {
    fn of(values: &'g Values, node: &'g Node) -> Option<Self> {
        let (Action::Call { operator, args }, result) = (&node.action, *node.outputs.first()?)
        else {
            return None;
        };
        let is_fixed = |value| {
            values
                .tensor(value)
                .is_some_and(|ty| ty.is_static() && (1..1 << 31).contains(&ty.bytes()))
        };
        let shape = values.tensor(result)?.bounds();
        let mut tensors = node.operands().into_iter().chain([result]);
        tensors.all(is_fixed).then_some(Self {
            values,
            operator,
            args,
            result,
            scratch: node.outputs.get(1).copied(),
            shape,
        })
    }

    fn named(&self, name: &str) -> Option<(usize, &'g Arg)> {
        let position = self.operator.parameters().position(|it| it.name == name)?;
        Some((position, self.args.get(position)?))
    }

    /// One of the two or four entries of a window's list.
    fn entry(&self, name: &str, nth: usize) -> Option<usize> {
        self.named(name)?.1.ints()?.get(nth).and_then(|&entry| entry.try_into().ok())
    }

    fn shape_of(&self, value: ValueId) -> Vec<usize> {
        self.values.tensor(value).map(|ty| ty.bounds()).unwrap_or_default()
    }

    /// A convolution or a pool of arenite's. Its rows go down the image, or along it if it has only one.
    fn windowed(&self) -> Option<RowWise> {
        let name = self.operator.name().strip_prefix("arenite::")?;
        let input =
            self.named("input").filter(|_| self.named("output_padding").is_none())?.1.value()?;
        let is_planar =
            self.named("planar").and_then(|(_, arg)| arg.scalar()).is_some_and(|it| it.to_bool());
        let (image, down) = (self.shape_of(input), 1 + usize::from(is_planar));
        let side = usize::from(*image.get(down)? == 1);
        let (height, count) = (*image.get(down + side)?, *self.shape.get(1 + side)?);

        let (stride, padding) = (self.entry("stride", side)?, self.entry("padding", side)?);
        let rows = (self.entry("kernel_size", side)?.checked_sub(1)?)
            .checked_mul(self.entry("dilation", side).unwrap_or(1))?
            + 1;
        let is_padded = padding > 0 || (count - 1) * stride + rows > height;
        let beyond = if is_padded { Some(self.neutral(name, input)?) } else { None };
        let (position, mut margins) =
            self.named("padding").and_then(|(at, arg)| Some((at, arg.ints()?)))?;
        let is_sum = MEANS.iter().any(|mean| name.starts_with(mean))
            && image[1] * image[2] <= SHORT_SUM
            && self.shape[..3] == [1; 3]
            && margins.iter().all(|&margin| margin == 0)
            && self.named("kernel_size")?.1.ints()? == [image[1] as i64, image[2] as i64];
        margins.iter_mut().skip(side).step_by(2).for_each(|margin| *margin = 0);
        let bytes = |value| self.values.tensor(value).map_or(0, |ty| ty.bytes());
        Some(RowWise {
            axis: 1 + side,
            operands: vec![(input, down + side)],
            reach: if is_sum { Reach::ONE_ROW } else { Reach { rows, stride, padding, beyond } },
            changes: vec![(position, margins.into())],
            is_sum,
            drops_scratch: self.operator.name() == ops::mcu::INT8_CONV2D.name()
                && bytes(self.scratch?) > bytes(input) / height * rows + bytes(self.result) / count,
        })
    }

    /// The element that changes no bit of the result, where the kernel would skip a tap. An average has none.
    fn neutral(&self, name: &str, input: ValueId) -> Option<[u8; 4]> {
        let dtype = self.values.tensor(input)?.dtype;
        let word = match (dtype, self.named("input_zero_point")) {
            _ if name.contains("avg") => return None,
            (DType::F32, _) if name.contains("max") => f32::NEG_INFINITY.to_bits(),
            _ if name.contains("max") => 1 << (8 * dtype.size() - 1),
            (_, Some((_, zero_point))) => zero_point.int()? as u32,
            _ => {
                let weights = self.values[self.named("weight")?.1.value()?].constant.as_ref()?;
                let weights = weights.to_vec::<f32>().ok()?;
                let is_short = weights.len() <= SHORT_SUM * self.shape[3];
                (is_short && weights.iter().all(|weight| weight.is_finite())).then_some(0)?
            }
        };
        Some(std::array::from_fn(|byte| word.to_le_bytes()[byte % dtype.size()]))
    }

    /// A call that makes each row along this axis from the same row of its operands.
    fn row_by_row(&self, axis: usize) -> Option<RowWise> {
        let (name, count) = (self.operator.name_and_overload().0, self.shape[axis]);
        let is_ours = |own| ELEMENTWISE.split_whitespace().any(|it| it == own);
        // An operand that is broadcast along the axis is read whole.
        let broadcast = |value| {
            let shape = self.shape_of(value);
            let own = (axis + shape.len()).checked_sub(self.shape.len())?;
            (shape[own] == count).then_some((value, own))
        };
        let mut changes = Vec::new();
        let operands: Vec<_> = match (name, self.args) {
            ("aten::permute_copy", [Arg::Value(x), order]) => {
                vec![(*x, self.values.tensor(*x)?.axis(*order.ints()?.get(axis)?).ok()?)]
            }
            ("aten::view_copy", [Arg::Value(x), _]) => {
                let (from, planes) =
                    (self.shape_of(*x), self.shape[..axis].iter().product::<usize>());
                let is_same =
                    |&own: &usize| (from[own], from[..own].iter().product()) == (count, planes);
                let mut sizes = self.shape.clone();
                sizes[axis] = 1;
                changes.push((1, sizes.into()));
                vec![(*x, (0..from.len()).find(is_same)?)]
            }
            ("aten::cat", [parts, along])
                if self.values.tensor(self.result)?.axis(along.int()?).ok()? != axis =>
            {
                parts.values().map(broadcast).collect::<Option<_>>()?
            }
            _ if is_elementwise(name) => {
                self.args.iter().flat_map(Arg::values).filter_map(broadcast).collect()
            }
            _ if name.strip_prefix("arenite::").is_some_and(is_ours) => {
                let sides =
                    ["input", "other"].into_iter().filter_map(|side| self.named(side)?.1.value());
                sides.filter_map(broadcast).collect()
            }
            _ => return None,
        };
        (count > 1).then_some(RowWise {
            axis,
            operands,
            reach: Reach::ONE_ROW,
            changes,
            is_sum: false,
            drops_scratch: false,
        })
    }
}
