//! Which calls can make rows of their result from a few rows of their operands.

use std::collections::HashMap;

use arenite_runtime::ops::fused::WHOLE;
use arenite_runtime::{DType, Operator};

use super::scope::Scope;
use crate::graph::{Action, Arg, Node, ValueId};
use crate::passes::is_elementwise;

/// arenite's own operators that work element by element on `input` and `other`.
const ELEMENTWISE: &str = "fixed_binary fixed_int8_add fixed_quantize fixed_rescale fixed_rsqrt \
    fixed_sigmoid int8_add mcu_dequantize mcu_quantize quantized_binary quantized_lookup quantized_piecewise";

/// The endings of arenite's operators that work along the last dimension of `input`.
const ALONG_THE_LAST: [&str; 4] = ["linear", "softmax", "layer_norm", "l2_normalize"];

/// How a call works along one axis of its result.
#[derive(Clone)]
pub(super) struct RowWise {
    pub(super) axis: usize,
    /// Those that are read by rows.
    pub(super) operands: Vec<Operand>,
    /// The arguments that differ in a call on some of the rows, by position.
    pub(super) changes: Vec<(usize, Arg)>,
    /// The rows that it makes at once. Upsampling makes several.
    pub(super) burst: usize,
    /// Whether it is a mean of all the pixels, whose sum may grow a row at a time.
    pub(super) is_sum: bool,
    /// The elements of scratch that one row needs, if they are fewer.
    pub(super) scratch: Option<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Operand {
    /// Of the argument that it is, or is in.
    pub(super) position: usize,
    pub(super) value: ValueId,
    pub(super) axis: usize,
    pub(super) reach: Reach,
}

/// Row `i` of the result is made from `rows` rows, from `i × stride - padding` on.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Reach {
    pub(super) rows: usize,
    pub(super) stride: usize,
    /// A crop's is negative.
    pub(super) padding: isize,
    /// What stands for a row beyond either edge, as a word of such elements, if any is read.
    pub(super) beyond: Option<[u8; 4]>,
}

impl Reach {
    pub(super) const ONE_ROW: Self = Self { rows: 1, stride: 1, padding: 0, beyond: None };

    /// The first row that this row of the result is made from.
    pub(super) fn top(self, row: usize) -> isize {
        (row * self.stride) as isize - self.padding
    }

    /// Whether a schedule's words can count with it.
    fn is_modest(self) -> bool {
        [self.rows, self.stride].iter().all(|it| (1..1 << 16).contains(it))
            && self.padding.unsigned_abs() < 1 << 24
    }
}

impl RowWise {
    pub(super) fn new(axis: usize, operands: Vec<Operand>) -> Self {
        Self { axis, operands, changes: Vec::new(), burst: 1, is_sum: false, scratch: None }
    }

    pub(super) fn changing(mut self, position: usize, arg: impl Into<Arg>) -> Self {
        self.changes.push((position, arg.into()));
        self
    }
}

/// An entry for each node that can follow the rows of a tensor along this axis, through those before it.
pub(super) fn follow(scope: &Scope<'_>, start: ValueId, axis: usize) -> Vec<Option<RowWise>> {
    let mut axes = HashMap::from([(start, axis)]);
    let follows = |node: &Node| {
        let mut ways = Site::of(scope, node)?.ways().into_iter();
        let found = ways.find(|way| {
            let is_followed = |it: &Operand| axes.get(&it.value) == Some(&it.axis);
            let is_explained = |value: ValueId| {
                scope.is_steady(value) || way.operands.iter().any(|it| it.value == value)
            };
            way.operands.iter().any(is_followed)
                && way.operands.iter().all(|it| is_followed(it) || scope.is_steady(it.value))
                && node.operands().into_iter().all(is_explained)
        })?;
        axes.extend((!found.is_sum).then_some((node.outputs[0], found.axis)));
        Some(found)
    };
    scope.nodes.iter().map(follows).collect()
}

/// Fills in the entries that are not `found` yet. Windows fix the axis of their tensors' rows, and the
/// other calls pass it on.
pub(super) fn complete(scope: &Scope<'_>, found: &mut [Option<RowWise>]) {
    let sites: Vec<_> = scope.nodes.iter().map(|node| Site::of(scope, node)).collect();
    for (found, site) in found.iter_mut().zip(&sites).filter(|(found, _)| found.is_none()) {
        *found = site.as_ref().and_then(Site::down_the_image);
    }
    let mut axes = HashMap::new();
    for at in (0..sites.len()).chain((0..sites.len()).rev()) {
        let Some(site) = &sites[at] else { continue };
        let tensors = |way: &RowWise| {
            let operands = way.operands.iter().map(|it| (it.value, it.axis));
            Vec::from_iter(operands.chain([(site.result, way.axis)]))
        };
        if found[at].is_none() && !axes.is_empty() {
            let agrees =
                |way: &RowWise| tensors(way).iter().any(|(it, axis)| axes.get(it) == Some(axis));
            found[at] = site.ways().into_iter().find(agrees);
        }
        for (value, axis) in found[at].iter().flat_map(tensors) {
            axes.entry(value).or_insert(axis);
        }
    }
}

/// A call whose tensors all have fixed sizes, and of whose results only the first is read.
pub(super) struct Site<'g> {
    pub(super) scope: &'g Scope<'g>,
    pub(super) operator: &'static Operator,
    pub(super) args: &'g [Arg],
    pub(super) result: ValueId,
    pub(super) scratch: Option<ValueId>,
    pub(super) shape: Vec<usize>,
}

impl<'g> Site<'g> {
    fn of(scope: &'g Scope<'g>, node: &'g Node) -> Option<Self> {
        let (Action::Call { operator, args }, (&result, others)) =
            (&node.action, node.outputs.split_first()?)
        else {
            return None;
        };
        let is_fixed = |value| {
            let ty = scope.values.tensor(value);
            ty.is_some_and(|ty| ty.is_static() && (1..1 << 31).contains(&ty.bytes()))
        };
        let fits = node.operands().into_iter().chain([result]).all(is_fixed)
            && others.iter().all(|&other| scope.is_dead(other, 0))
            && !scope.is_steady(result);
        let (scratch, shape) = (others.first().copied(), scope.shape(result));
        fits.then_some(Self { scope, operator, args, result, scratch, shape })
    }

    /// One for each axis along which it can work.
    fn ways(&self) -> Vec<RowWise> {
        let ways = (0..self.shape.len()).filter_map(|axis| {
            self.windowed(axis).or_else(|| self.row_by_row(axis)).or_else(|| self.integer_sum(axis))
        });
        ways.filter(|way| way.operands.iter().all(|it| it.reach.is_modest())).collect()
    }

    /// A window's rows go down the image, or along it if it has only one.
    fn down_the_image(&self) -> Option<RowWise> {
        let is_long = |way: &RowWise| {
            way.operands.iter().all(|it| it.reach.is_modest())
                && self.scope.shape(way.operands[0].value)[way.operands[0].axis] > 1
        };
        (1..self.shape.len()).filter_map(|axis| self.windowed(axis)).find(is_long)
    }

    pub(super) fn named(&self, name: &str) -> Option<(usize, &'g Arg)> {
        let position = self.operator.parameters().position(|it| it.name == name)?;
        Some((position, self.args.get(position)?))
    }

    /// The argument at this position, read a row at a time along an axis.
    pub(super) fn operand(&self, position: usize, axis: usize) -> Option<Operand> {
        let value = self.args.get(position)?.value()?;
        Some(Operand { position, value, axis, reach: Reach::ONE_ROW })
    }

    /// Those of the tensors in these arguments that are not broadcast along the result's axis.
    pub(super) fn broadcast(
        &self,
        positions: impl IntoIterator<Item = usize>,
        axis: usize,
    ) -> Vec<Operand> {
        let operand = |position, value| {
            let shape = self.scope.shape(value);
            let own = (axis + shape.len()).checked_sub(self.shape.len())?;
            let operand = Operand { position, value, axis: own, reach: Reach::ONE_ROW };
            (shape[own] == self.shape[axis]).then_some(operand)
        };
        let positions = positions.into_iter();
        positions
            .flat_map(|at| self.args[at].values().filter_map(move |it| operand(at, it)))
            .collect()
    }

    /// A call that makes each row along this axis from one row of each operand.
    fn row_by_row(&self, axis: usize) -> Option<RowWise> {
        let (name, last) = (self.operator.name_and_overload().0, self.shape.len() - 1);
        let own = name.strip_prefix("arenite::").unwrap_or_default();
        let named =
            |names: &[&str]| Vec::from_iter(names.iter().filter_map(|it| Some(self.named(it)?.0)));
        let is_along = |dim: &Arg| self.scope.axis(self.result, dim) == Some(axis);
        let positions = match (name, self.args) {
            ("aten::permute_copy", [x, order]) => {
                let own = self.scope.axis(x.value()?, order.items().get(axis)?)?;
                return Some(RowWise::new(axis, vec![self.operand(0, own)?]));
            }
            ("aten::view_copy", _) => return self.view(axis),
            ("aten::slice_copy", [_, dim, ..]) if is_along(dim) => return self.crop(axis),
            ("aten::constant_pad_nd", _) => return self.pad(axis),
            _ if self.shape[axis] == 1 => return None,
            ("aten::expand_copy", _) => {
                let way = RowWise::new(axis, self.broadcast([0], axis));
                return Some(way.changing(1, self.sizes_open_along(axis)));
            }
            (
                "aten::cat" | "aten::slice_copy" | "aten::_softmax" | "aten::_log_softmax",
                [_, dim, ..],
            ) if !is_along(dim) => {
                vec![0]
            }
            ("aten::mm", _) if axis == 0 => vec![0],
            ("aten::addmm", _) if axis == 0 => vec![0, 1],
            ("aten::native_layer_norm", [_, sizes, ..]) if axis + sizes.items().len() <= last => {
                vec![0]
            }
            ("aten::_native_batch_norm_legit_no_training", _) if axis != 1 => vec![0],
            (
                "quantized_decomposed::quantize_per_tensor"
                | "quantized_decomposed::dequantize_per_tensor",
                _,
            ) => vec![0],
            ("arenite::chain", [_, _, windows, _])
                if axis < last || windows.ints()?.chunks(2).all(|it| it == WHOLE) =>
            {
                vec![0, 1]
            }
            _ if is_elementwise(name) => (0..self.args.len()).collect(),
            _ if ELEMENTWISE.split_whitespace().any(|it| it == own) => named(&["input", "other"]),
            _ if axis < last && ALONG_THE_LAST.iter().any(|it| own.ends_with(it)) => {
                let operands = self.broadcast(named(&["input", "residual"]), axis);
                let scratch = self.optional_scratch(operands.first()?, axis);
                return Some(RowWise { scratch, ..RowWise::new(axis, operands) });
            }
            _ => return None,
        };
        Some(RowWise::new(axis, self.broadcast(positions, axis)))
    }

    fn sizes_open_along(&self, axis: usize) -> Vec<i64> {
        let sizes = self.shape.iter().enumerate();
        sizes.map(|(at, &size)| if at == axis { -1 } else { size as i64 }).collect()
    }

    /// One that keeps the rows, or splits each into a few, as the last step of upsampling does.
    fn view(&self, axis: usize) -> Option<RowWise> {
        const MOST_IN_A_BURST: usize = 8;
        let (from, count) = (self.scope.shape(self.args[0].value()?), self.shape[axis]);
        let planes: usize = self.shape[..axis].iter().product();
        let starts_alike =
            |own: usize| from[own] > 1 && from[..own].iter().product::<usize>() == planes;
        let own = (0..from.len()).find(|&own| starts_alike(own))?;
        let burst = count / from[own];
        let is_upsampled =
            burst <= MOST_IN_A_BURST && from.len() > own + 2 && self.shape.len() > axis + 1;
        let way = RowWise { burst, ..RowWise::new(axis, vec![self.operand(0, own)?]) };
        (count == burst * from[own] && (burst == 1 || is_upsampled))
            .then(|| way.changing(1, self.sizes_open_along(axis)))
    }

    fn crop(&self, axis: usize) -> Option<RowWise> {
        let [_, _, start, _, step] = self.args else { return None };
        let x = self.operand(0, axis)?;
        let rows = self.scope.shape(x.value)[axis] as i64;
        let start = if *start == Arg::None { 0 } else { start.int()? };
        let start = if start < 0 { start.saturating_add(rows).max(0) } else { start };
        let (stride, padding) = (step.int()?.try_into().ok()?, -start as isize);
        let x = Operand { reach: Reach { stride, padding, ..Reach::ONE_ROW }, ..x };
        Some(RowWise::new(axis, vec![x]).changing(2, 0).changing(3, Arg::None))
    }

    fn pad(&self, axis: usize) -> Option<RowWise> {
        let (mut x, mut margins) = (self.operand(0, axis)?, self.args[1].ints()?);
        let own = margins.chunks_exact_mut(2).nth(self.shape.len() - 1 - axis);
        if let Some(own) = own.filter(|own| **own != [0, 0]) {
            let value = self.args[2].scalar()?;
            let bits = match self.scope.values.tensor(x.value)?.dtype {
                DType::F32 => (value.to_f64() as f32).to_bits(),
                DType::I8 | DType::U8 | DType::I16 => value.to_i64() as u32,
                _ => return None,
            };
            (x.reach.padding, x.reach.beyond) = (own[0] as isize, self.word_of(x.value, bits));
            own.fill(0);
        }
        Some(RowWise::new(axis, vec![x]).changing(1, margins))
    }

    /// The low bytes of `bits` as an element of a tensor, repeated to fill a word.
    pub(super) fn word_of(&self, tensor: ValueId, bits: u32) -> Option<[u8; 4]> {
        let size = self.scope.values.tensor(tensor)?.dtype.size();
        (size <= 4).then(|| std::array::from_fn(|byte| bits.to_le_bytes()[byte % size]))
    }

    /// A sum of small integers over all the pixels, which is the same in any order.
    fn integer_sum(&self, axis: usize) -> Option<RowWise> {
        let ("aten::sum.IntList_out", [x, dims, ..]) = (self.operator.name(), self.args) else {
            return None;
        };
        let (from, to) =
            (self.scope.values.tensor(x.value()?)?, self.scope.values.tensor(self.result)?);
        let mut summed = from.axes(Some(dims)).ok()?;
        summed.sort_unstable();
        let fits = matches!((from.dtype, to.dtype), (DType::I8 | DType::I16, DType::I32))
            && axis == 0
            && from.rank() > 2
            && from.dims[0].is(1)
            && summed.into_iter().eq(1..from.rank() - 1);
        let rows = (1..from.rank() - 1).find(|&own| !from.dims[own].is(1)).filter(|_| fits)?;
        Some(RowWise { is_sum: true, ..RowWise::new(axis, vec![self.operand(0, rows)?]) })
    }
}
