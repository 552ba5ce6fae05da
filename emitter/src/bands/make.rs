//! Makes the nodes that work on some of a tensor's rows.

use std::ops::Range;
use std::sync::Arc;

use arenite_runtime::Operator;

use super::rows::RowWise;
use crate::error::{Result, invalid};
use crate::graph::{
    Action, Arg, Constant, Node, Origin, TensorType, Type, ValueId, Values, Weight,
};
use crate::lower::builtin;

pub(super) struct Maker<'v> {
    pub(super) values: &'v mut Values,
    origin: Arc<Origin>,
}

impl<'v> Maker<'v> {
    pub(super) fn new(values: &'v mut Values, name: &str) -> Self {
        Self { values, origin: Arc::new(Origin { node: name.into(), source: None }) }
    }

    /// What follows is named after this node.
    pub(super) fn work_for(&mut self, node: &Node, suffix: &str) {
        let name = format!("{}.{suffix}", node.origin.node).into();
        self.origin = Arc::new(Origin { node: name, source: node.origin.source.clone() });
    }

    /// A node's arguments, with these rows for those of its operands.
    pub(super) fn args(node: &Node, row_wise: &RowWise, rows: &[ValueId]) -> Vec<Arg> {
        let mut args = node.as_call().map(|(_, args)| args.to_vec()).unwrap_or_default();
        for (operand, &rows) in row_wise.operands.iter().zip(rows) {
            let replace = |value| if value == operand.value { rows } else { value }.into();
            args[operand.position].replace_values(&replace);
        }
        row_wise.changes.iter().for_each(|(position, arg)| args[*position] = arg.clone());
        args
    }

    /// The call that makes `count` rows of a node's result, from these of its operands.
    pub(super) fn call_on_rows(
        &mut self,
        node: &Node,
        row_wise: &RowWise,
        rows: &[ValueId],
        count: usize,
    ) -> Result<Node> {
        let Action::Call { operator, .. } = node.action else {
            return Err(invalid!("only calls have rows"));
        };
        let whole = self.ty(node.outputs[0])?;
        let mut outputs = Vec::new();
        for &output in &node.outputs {
            let ty = self.ty(output)?;
            let has_rows =
                ty.rank() == whole.rank() && ty.dims[row_wise.axis] == whole.dims[row_wise.axis];
            outputs.push(match row_wise.scratch {
                _ if has_rows => self.rows_of(output, row_wise.axis, count)?,
                Some(len) if count == 1 => self.add(ty.with_dims([len as i64])),
                _ => self.add(ty),
            });
        }
        Ok(self.node(operator, Self::args(node, row_wise, rows), outputs))
    }

    pub(super) fn slice(&mut self, x: ValueId, axis: usize, rows: Range<usize>) -> Result<Node> {
        let (part, slice) =
            (self.rows_of(x, axis, rows.len())?, builtin("aten::slice_copy", "Tensor_out"));
        Ok(self.node(slice, args![x, axis, rows.start, rows.end, 1], vec![part]))
    }

    /// A new tensor for so many of a tensor's rows.
    pub(super) fn rows_of(&mut self, value: ValueId, axis: usize, rows: usize) -> Result<ValueId> {
        let mut ty = self.ty(value)?;
        ty.dims[axis] = (rows as i64).into();
        Ok(self.add(ty))
    }

    /// A tensor's type, filled with a word.
    pub(super) fn filled(&self, like: ValueId, word: [u8; 4]) -> Result<Constant> {
        let ty = self.ty(like)?;
        Constant::from_bytes(
            ty.dtype,
            &ty.bounds(),
            word.into_iter().cycle().take(ty.bytes()).collect(),
        )
    }

    /// Makes a tensor state that starts at zero, and is named apart from the `others`.
    pub(super) fn state(&self, value: ValueId, next: ValueId, others: &[Weight]) -> Result<Weight> {
        let name = format!("stream.{}.{}", others.len(), self.values[value].name);
        Ok(Weight { name, value, initial: self.filled(value, [0; 4])?, next: Some(next) })
    }

    pub(super) fn add(&mut self, ty: impl Into<Type>) -> ValueId {
        self.values.add(ty, self.origin.node.clone())
    }

    pub(super) fn ty(&self, value: ValueId) -> Result<TensorType> {
        self.values.tensor(value).cloned().ok_or_else(|| invalid!("only a tensor has rows"))
    }

    pub(super) fn node(
        &self,
        operator: &'static Operator,
        args: Vec<Arg>,
        outputs: Vec<ValueId>,
    ) -> Node {
        self.step(Action::Call { operator, args }, outputs)
    }

    pub(super) fn step(&self, action: Action, outputs: Vec<ValueId>) -> Node {
        Node { action, outputs, origin: self.origin.clone() }
    }
}
