//! Lifts single instructions. Whatever works in place or by placement becomes a plain call.

use std::sync::Arc;

use arenite_runtime::{Operator, Role};

use super::Refusal;
use super::constants::bounds;
use super::listing::{Action, Slot, Step};
use super::values::{Lifter, blank};
use crate::error::{Result, invalid};
use crate::graph::{Arg, Builder, Origin, Type, ValueId};
use crate::image::SourceLine;

/// The operators that a graph cannot call, each with the one that makes the same tensor anew.
const FUNCTIONAL_TWINS: &[(&str, &str)] = &[
    ("executorch_prim::et_view.default", "aten::view_copy.out"),
    ("aten::index_put_", "aten::index_put.out"),
    ("aten::_cat_nop.out", "aten::cat.out"),
    ("aten::_select_copy_nop.int_out", "aten::select_copy.int_out"),
    ("aten::_slice_copy_nop.Tensor_out", "aten::slice_copy.Tensor_out"),
];

impl<'s> Lifter<'s> {
    pub(super) fn step(&mut self, b: &mut Builder, at: usize) -> Result<()> {
        let step = self.begin(b, at)?;
        match &step.action {
            Action::Move { from, to } => {
                let value = self.read(b, *from)?;
                if value.value().is_none() && value.scalar().is_none() {
                    return Err(invalid!("a move needs two tensors or two numbers"));
                }
                self.write(*to, value)
            }
            Action::Call { operator, args } => {
                self.check_writes(operator, step)?;
                match (operator.name(), &args[..]) {
                    ("aten::copy_", &[target, source, _]) => self.copy(b, target, source),
                    ("aten::sym_size.int", &[tensor, axis, size]) => {
                        self.size(b, tensor, axis, size)
                    }
                    ("executorch_prim::et_copy_index.tensor", _) => {
                        Err(Refusal::Unstructured("a row is stacked outside a counted loop").into())
                    }
                    _ => self.call(b, operator, args, &step.writes),
                }
            }
            Action::JumpFalse { .. } | Action::Free => Ok(()),
        }
    }

    /// Makes an instruction the origin of the nodes that follow.
    pub(super) fn begin(&self, b: &mut Builder, at: usize) -> Result<&'s Step> {
        let step = self.listing.visit(at)?;
        let noted = self.listing.notes.instructions.get(at).cloned();
        let node =
            noted.or_else(|| Some(self.listing.name(*step.writes.first()?))).unwrap_or_default();
        let frames = self.listing.meta.stack_trace(at).into_iter().flatten();
        let mut text = node.len();
        let innermost = frames.inspect(|_| text += 64).last().and_then(std::result::Result::ok);
        let source = innermost.map(|frame| SourceLine {
            file: SourceLine::file_name(frame.file),
            line: frame.line,
            function: frame.function.to_owned(),
            code: frame.code.to_owned(),
        });
        text += source.as_ref().map_or(0, |it| it.file.len() + it.function.len() + it.code.len());
        self.listing.progress.spend(text / 64)?;
        b.set_origin(Arc::new(Origin { node: node.into(), source }));
        Ok(step)
    }

    /// Writing to an alias would change another tensor too, which a graph cannot say.
    pub(super) fn check_writes(&self, operator: &Operator, step: &Step) -> Result<()> {
        let makes_view = operator.parameters().any(|parameter| parameter.role == Role::View);
        let is_alias =
            |slot: Slot| self.listing.uses(slot).is_alias && self.listing.tensor(slot).is_some();
        match step.writes.iter().find(|&&slot| !makes_view && is_alias(slot)) {
            Some(slot) => Err(Refusal::WriteThroughAlias { value: slot.0 }.into()),
            None => Ok(()),
        }
    }

    fn call(
        &mut self,
        b: &mut Builder,
        operator: &Operator,
        args: &[Slot],
        results: &[Slot],
    ) -> Result<()> {
        let twin = FUNCTIONAL_TWINS.iter().find(|(name, _)| *name == operator.name());
        let mut inputs = Vec::new();
        for (parameter, &slot) in operator.parameters().zip(args) {
            inputs.push(match parameter.role {
                Role::Out | Role::View => continue,
                // Every tensor of a graph is row-major.
                _ if matches!(parameter.name, "dim_order" | "memory_format") => Arg::None,
                Role::Meta if twin.is_none() && self.listing.tensor(slot).is_some() => {
                    self.read_shape(b, slot)?.into()
                }
                _ => self.read(b, slot)?,
            });
        }
        // Strides count elements as they lie in memory.
        if let ("aten::as_strided_copy.out", Some(Arg::Value(x))) =
            (operator.name(), inputs.first_mut())
        {
            let order = self.tensor(args[0])?.dim_order().iter().map(|&axis| axis.into());
            *x = b.permute(*x, &order.collect::<Vec<_>>())?;
        }
        let types =
            results.iter().map(|&slot| self.type_of(self.variable(slot))).collect::<Result<_>>()?;
        let name = twin.map_or(operator.name(), |(_, twin)| twin);
        let outputs = b.invoke(name, inputs, Vec::new(), types)?;
        results.iter().zip(outputs).try_for_each(|(&slot, value)| self.define(b, slot, value))
    }

    /// Writes a value that was made for this slot, and so takes its name.
    pub(super) fn define(&mut self, b: &mut Builder, slot: Slot, value: ValueId) -> Result<()> {
        b.name(value, &self.listing.name(slot));
        self.write(slot, value)
    }

    /// `copy_` keeps its target's dtype and shape, so it may convert and broadcast.
    fn copy(&mut self, b: &mut Builder, target: Slot, source: Slot) -> Result<()> {
        let (tensor, source) = (self.tensor(target)?, self.read_tensor(b, source)?);
        let uses = self.listing.uses(target);
        let like = if tensor.is_dynamic() && (uses.is_input || self.is_resized(target)?) {
            self.read_shape(b, target)?
        } else if b.ty(source)? == bounds(&tensor) {
            return self.write(target, source);
        } else {
            blank(b, bounds(&tensor))?
        };
        let copy = b.call("aten::copy.out", args![like, source], b.ty(like)?)?;
        self.write(target, copy)
    }

    /// Whether anything but `copy_` writes a tensor.
    fn is_resized(&self, tensor: Slot) -> Result<bool> {
        self.listing.progress.spend(self.listing.steps.len())?;
        let mut writers = self.listing.steps.iter().filter(|step| step.writes.contains(&tensor));
        Ok(writers.any(|step| !matches!(step.as_call(), Some(("aten::copy_", _)))))
    }

    /// Keeps what is known of a size, by which a scan's trips are matched with its rows.
    fn size(&mut self, b: &mut Builder, tensor: Slot, axis: Slot, result: Slot) -> Result<()> {
        let (tensor, axis) = (self.read_shape(b, tensor)?, self.read(b, axis)?);
        let dim = axis.int().map(|axis| b.ty(tensor)?.dim(axis)).transpose()?;
        if let Some(fixed) = dim.as_ref().and_then(|dim| dim.fixed()) {
            return self.write(result, fixed);
        }
        let size =
            b.invoke("aten::sym_size.int", args![tensor, axis], Vec::new(), vec![Type::Int(dim)])?;
        self.define(b, result, size[0])
    }
}
