//! What placement could save a call: the whole call, or its output's bytes.

use std::collections::HashMap;
use std::mem;

use arenite_runtime::{Arguments, Operator, Role, Scalar, Shape};

use super::{Lowering, Step, StepKind};
use crate::graph::{Arg, TensorType, ValueId};

pub(crate) enum Wish {
    /// The call has nothing to do if every piece lies as given.
    Erase(Vec<Piece>),
    /// The output may have the bytes of one of these inputs.
    InPlace { output: ValueId, candidates: Vec<ValueId> },
    /// The output may run into the input, if it starts so many bytes before it.
    Overlap { output: ValueId, input: ValueId, lead: usize },
}

/// The whole of `inner` is the bytes of `outer` from `offset`.
#[derive(Clone, Copy)]
pub(crate) struct Piece {
    pub(crate) inner: ValueId,
    pub(crate) outer: ValueId,
    pub(crate) offset: usize,
}

impl Lowering {
    pub(super) fn wish(&self, operator: &Operator, args: &[Arg]) -> Option<Wish> {
        self.pieces(operator.name(), args)
            .map(Wish::Erase)
            .or_else(|| self.in_place(operator, args))
            .or_else(|| self.overlap(operator, args))
    }

    /// How the tensors of a call that only moves whole runs of bytes would have to lie.
    fn pieces(&self, operator: &str, args: &[Arg]) -> Option<Vec<Piece>> {
        let (first, output) = (args.first()?, args.last()?.value()?);
        let (x, result) = (first.values().next()?, self.placeable(output)?);
        let inside = |offset| Some(vec![Piece { inner: output, outer: x, offset }]);
        match (operator, args) {
            ("aten::view_copy.out", _) => self.placeable(x).and(inside(0)),
            ("aten::select_copy.int_out", [_, dim, index, _]) => {
                let ((rows, row_bytes), index) =
                    (rows_along(self.placeable(x)?, dim)?, index.int()?);
                (-rows..rows)
                    .contains(&index)
                    .then(|| inside(index.rem_euclid(rows) as usize * row_bytes))?
            }
            ("aten::slice_copy.Tensor_out", [_, dim, start, _, step, _]) => {
                let (rows, row_bytes) = rows_along(self.placeable(x)?, dim)?;
                let start = if *start == Arg::None { 0 } else { start.int()? };
                let start =
                    if start < 0 { start.saturating_add(rows) } else { start }.clamp(0, rows);
                (step.int()? == 1 || result.bytes() <= row_bytes)
                    .then(|| inside(start as usize * row_bytes))?
            }
            ("aten::cat.out", [parts, dim, _]) => {
                rows_along(result, dim)?;
                let (mut pieces, mut offset) = (Vec::new(), 0_usize);
                for inner in parts
                    .values()
                    .filter(|&part| self.values.tensor(part).is_some_and(|ty| ty.bytes() > 0))
                {
                    pieces.push(Piece { inner, outer: output, offset });
                    offset = offset.checked_add(
                        self.placeable(inner).filter(|ty| ty.dtype == result.dtype)?.bytes(),
                    )?;
                }
                (offset == result.bytes()).then_some(pieces)
            }
            _ => None,
        }
    }

    fn in_place(&self, operator: &Operator, args: &[Arg]) -> Option<Wish> {
        let roles = || operator.parameters().map(|parameter| parameter.role).zip(args);
        let output = roles().find(|(role, _)| *role == Role::Out)?.1.value()?;
        let result = self.values.tensor(output)?;
        // With as many elements as the result, an input is not broadcast.
        let matches = |ty: &TensorType| {
            (ty.dtype.size(), ty.numel(), ty.bytes())
                == (result.dtype.size(), result.numel(), result.bytes())
        };
        let read_plainly = |value| {
            roles().any(|(role, arg)| role == Role::Read && arg.values().any(|read| read == value))
        };
        let candidates: Vec<_> = roles()
            .filter_map(|(role, arg)| arg.value().filter(|_| role == Role::Reuse))
            .filter(|&input| self.needs_bytes(input) && !read_plainly(input))
            .filter(|&input| self.values.tensor(input).is_some_and(matches))
            .collect();
        (!candidates.is_empty()).then_some(Wish::InPlace { output, candidates })
    }

    fn overlap(&self, operator: &Operator, args: &[Arg]) -> Option<Wish> {
        let lead = lead(operator, args, &|value| self.placeable(value))?;
        let (_, output) = operator.parameters().zip(args).find(|(it, _)| it.role == Role::Out)?;
        let (output, input) = (output.value()?, args.first()?.value()?);
        let is_read_once = args[1..].iter().flat_map(Arg::values).all(|other| other != input);
        (is_read_once && self.is_placeable(input)).then_some(Wish::Overlap { output, input, lead })
    }

    /// Where a tensor's last uses are all slices of it, makes them at once. Then the rest of it can
    /// die, and so can each slice after its own last use.
    pub(super) fn hoist_cuts(&mut self) {
        // For each tensor: the position after its last other use, and the bytes cut from it since.
        let mut tails = HashMap::<ValueId, (usize, usize)>::new();
        for (position, step) in self.steps.iter().enumerate() {
            let cut = self.as_cut(step);
            step.for_each_value(&mut |value| match cut {
                Some((base, bytes)) if base == value => tails.entry(base).or_default().1 += bytes,
                _ => drop(tails.insert(value, (position + 1, 0))),
            });
        }
        let mut steps: Vec<_> = mem::take(&mut self.steps).into_iter().enumerate().collect();
        steps.sort_by_cached_key(|(position, step)| {
            let due = self.as_cut(step).and_then(|(base, _)| {
                // Slices that overlap could, as copies, take more than their base.
                let (due, cut_bytes) = tails[&base];
                (due <= *position && cut_bytes <= self.placeable(base)?.bytes()).then_some(due)
            });
            due.map_or((*position, 1), |due| (due, 0))
        });
        self.steps = steps.into_iter().map(|(_, step)| step).collect();
    }

    /// The base and the bytes of a slice or a select that may be erased, and needs only its base.
    /// One whose end is computed cannot go ahead of the step that computes it.
    fn as_cut(&self, step: &Step) -> Option<(ValueId, usize)> {
        let StepKind::Call { operator, args, wish: Some(Wish::Erase(pieces)) } = &step.kind else {
            return None;
        };
        let is_cut =
            ["aten::slice_copy", "aten::select_copy"].contains(&operator.name_and_overload().0);
        let Piece { inner, outer, .. } = pieces.first().filter(|_| is_cut)?;
        let needs_more = args.iter().flat_map(Arg::values).any(|it| it != *inner && it != *outer);
        Some((*outer, self.placeable(*inner)?.bytes())).filter(|_| !needs_more)
    }

    fn placeable(&self, value: ValueId) -> Option<&TensorType> {
        self.values.tensor(value).filter(|_| self.is_placeable(value))
    }
}

/// How far ahead of its input a call's output must start, given the types of the tensors with fixed places.
pub(crate) fn lead<'t>(
    operator: &Operator,
    args: &[Arg],
    placeable: &dyn Fn(ValueId) -> Option<&'t TensorType>,
) -> Option<usize> {
    operator.lead(&Fixed { placeable, args })
}

/// Those of a call's arguments that are the same in every call.
struct Fixed<'f, 't> {
    placeable: &'f dyn Fn(ValueId) -> Option<&'t TensorType>,
    args: &'f [Arg],
}

impl Arguments for Fixed<'_, '_> {
    fn shape(&self, position: usize) -> Option<Shape> {
        let ty = (self.placeable)(self.args.get(position)?.value()?)?;
        // A larger tensor may be refused later, and its lead could overflow before that.
        Shape::new(&ty.bounds()).ok().filter(|_| (1..=u32::MAX as usize).contains(&ty.bytes()))
    }

    fn flag(&self, position: usize) -> Option<bool> {
        self.args.get(position)?.scalar().map(Scalar::to_bool)
    }

    fn item(&self, position: usize, nth: usize) -> Option<(i64, usize)> {
        let items = self.args.get(position)?.ints()?;
        Some((*items.get(nth)?, items.len()))
    }
}

/// The size along `dim` and the bytes of each step along it, if nothing varies outside it.
fn rows_along(ty: &TensorType, dim: &Arg) -> Option<(i64, usize)> {
    let axis = ty.axis(dim.int()?).ok()?;
    let rows = ty.dims.get(axis)?.fixed()?;
    let is_outermost = ty.dims[..axis].iter().all(|size| size.is(1));
    (is_outermost && rows > 0).then(|| (rows, ty.bytes() / rows as usize))
}
