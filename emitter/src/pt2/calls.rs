//! Imports a call of one of PyTorch's operators, with what it writes to and what it is a view of.

use super::aliases::{AliasId, is_view_of};
use super::copies::{Doubt, Strided};
use super::importer::{Binding, Importer, Output};
use super::schema::names;
use super::schema::{self, Argument, NamedArgument, SymInt, TensorMeta};
use super::strides::{layout, shares_memory};
use crate::decompose::{Aliasing, AtenCall};
use crate::error::{Result, unsupported};
use crate::graph::{Arg, Builder, Dim, Type, ValueId};

impl<'a> Importer<'a> {
    pub(super) fn call(
        &mut self,
        b: &mut Builder,
        node: &'a schema::Node,
        outputs: &[Output<'a>],
        results: Vec<Type>,
    ) -> Result<()> {
        let first = node.inputs.first().map(|input| &input.arg);
        let from = first.and_then(|first| self.meta(names(first).first()?.0));
        let mut call = AtenCall::new(&node.target, self.operands(b, node)?, results.clone());
        let to = outputs.first().and_then(|(name, _)| self.meta(name));
        call.set_layouts([from, to].map(|meta| meta.and_then(layout)));
        call.set_complex(self.complex_arguments(node), to.is_some_and(|to| to.dtype.is_complex()));
        let [was_uint16, is_uint16] =
            [from, to].map(|meta| meta.is_some_and(|it| it.dtype.is_uint16()));
        if (was_uint16 || is_uint16) && node.target.ends_with("view.dtype") {
            return Err(unsupported!("it views bits as uint16, or the reverse; use int16 there"));
        }
        let in_place = first.filter(|_| call.make_functional());
        let target = node.argument("out").or(in_place).and_then(|target| self.alias(target));
        if target.is_none() && call.writes_to_arguments() {
            return Err(unsupported!("its `out=` has several tensors; assign its results instead"));
        }
        let (mut values, aliasing) = match node.argument("out").and(call.in_its_own_dtype(b)) {
            Some((mut narrow, dtype)) => {
                let (values, aliasing) = self.apply(b, node, &mut narrow)?;
                (values.into_iter().map(|y| b.cast(y, dtype)).collect::<Result<_>>()?, aliasing)
            }
            None => self.apply(b, node, &mut call)?,
        };

        if let (Aliasing::OfEachTensor, Some(tensors)) = (aliasing, node.argument("tensors")) {
            return self.define_views_of_each(b, outputs, results, values, tensors);
        }
        let is_view = from.zip(to).is_some_and(|(from, to)| {
            shares_memory(aliasing, from, to) && !call.flag("copy", false)
        });
        if let Some(y) = values
            .first_mut()
            .filter(|_| is_uint16 && !is_view && !call.name().contains("quantize"))
        {
            *y = b.pointwise("bitwise_and", args![*y, 0xFFFF])?;
        }
        if let (Some(target), &[value], false) = (target, &values[..], is_view) {
            self.define(b, outputs, results, values, None)?;
            self.bindings.extend(outputs.iter().map(|(name, _)| (*name, Binding::Tensor(target))));
            return self.aliases.write(b, target, value);
        }
        // An in-place operator such as `squeeze_` changes only how its tensor is viewed.
        if let (Some(target), Some(first), true) = (target, first, is_view) {
            let old = self.read(b, target)?;
            if values != [old] && b.constant_of(old).is_some() && self.is_placeholder(first) {
                return Err(unsupported!("it changes the shape or the strides of a buffer"));
            }
        }
        let source = first.and_then(|first| self.alias(first));
        self.define(b, outputs, results, values, source.filter(|_| is_view))?;
        if let (Some(source), Some((from, to)), &[(name, _)]) = (source, from.zip(to), outputs)
            && !is_view
            && !call.flag("copy", false)
            && let Some(doubt) = self.doubt(aliasing, [from, to], name)?
            && let Some(&Binding::Tensor(copy)) = self.bindings.get(name)
        {
            self.aliases.doubt(source, copy, doubt);
        }
        Ok(())
    }

    /// What a copy rests on, if PyTorch would not make it at all sizes.
    fn doubt(
        &mut self,
        aliasing: Aliasing,
        [from, to]: [&TensorMeta; 2],
        node: &str,
    ) -> Result<Option<Doubt>> {
        let is_dynamic = from.sizes.iter().any(|size| matches!(size, SymInt::AsExpr { .. }));
        let of = match aliasing {
            _ if !is_dynamic || from.dtype != to.dtype => return Ok(None),
            Aliasing::IfReshapable => Doubt::of_reshaping,
            Aliasing::IfUnchanged | Aliasing::IfContiguous => Doubt::of_restriding,
            Aliasing::Never | Aliasing::Always | Aliasing::OfEachTensor => return Ok(None),
        };
        let mut dims = |all: &[SymInt]| -> Result<Vec<_>> {
            all.iter().map(|it| self.context.sizes.dim(it)).collect()
        };
        let from = Strided { sizes: dims(&from.sizes)?, strides: dims(&from.strides)? };
        let mut to = Strided { sizes: dims(&to.sizes)?, strides: dims(&to.strides)? };
        if matches!(aliasing, Aliasing::IfContiguous) {
            let row_major = |axis: usize| Dim::product(&from.sizes[axis + 1..]);
            to.strides = (0..from.sizes.len()).map(row_major).collect();
        }
        Ok(of(&from, &to, node))
    }

    /// Builds a call. A custom operator gives the new value of each argument that it changes after
    /// its results, and those are written back.
    fn apply(
        &mut self,
        b: &mut Builder,
        node: &schema::Node,
        call: &mut AtenCall<'_>,
    ) -> Result<(Vec<ValueId>, Aliasing)> {
        let (own, changed) = (call.results().len(), b.updated_parameters(call.name()));
        let changed: Vec<AliasId> =
            changed.into_iter().filter_map(|name| self.alias(node.argument(name)?)).collect();
        for &alias in &changed {
            let value = self.read(b, alias)?;
            call.add_result(b.ty(value)?);
        }
        let (mut values, aliasing) = self.context.decompositions.apply(b, call)?;
        for (alias, value) in changed.into_iter().zip(values.split_off(values.len().min(own))) {
            self.aliases.write(b, alias, value)?;
        }
        Ok((values, aliasing))
    }

    fn is_placeholder(&self, argument: &Argument) -> bool {
        let name = |argument| names(argument).first().map(|(name, _)| *name);
        self.graph.inputs.iter().any(|input| name(input) == name(argument))
    }

    /// Names results of which each may be a view of the same one of `tensors`.
    fn define_views_of_each(
        &mut self,
        b: &mut Builder,
        outputs: &[Output<'a>],
        types: Vec<Type>,
        values: Vec<ValueId>,
        tensors: &Argument,
    ) -> Result<()> {
        let tensors = names(tensors);
        if tensors.len() != values.len() {
            return self.define(b, outputs, types, values, None);
        }
        for (((output, ty), value), (name, _)) in
            outputs.chunks(1).zip(types).zip(values).zip(tensors)
        {
            let parent = match self.bindings.get(name) {
                Some(&Binding::Tensor(alias)) => {
                    let base = self.read(b, alias)?;
                    is_view_of(b, base, value).then_some(alias)
                }
                _ => None,
            };
            self.define(b, output, vec![ty], vec![value], parent)?;
        }
        Ok(())
    }

    /// The arguments that are complex, each with its place if it is in a list.
    fn complex_arguments(&self, node: &'a schema::Node) -> Vec<(&'a str, usize)> {
        let places = |input: &'a NamedArgument| {
            let is_literal = matches!(input.arg, Argument::AsComplex { .. });
            let each = names(&input.arg)
                .into_iter()
                .map(|(name, _)| self.meta(name).is_some_and(|it| it.dtype.is_complex()));
            let complex =
                each.chain([is_literal]).enumerate().filter(|(_, is_complex)| *is_complex);
            complex.map(|(nth, _)| (input.name.as_str(), nth))
        };
        node.inputs.iter().flat_map(places).collect()
    }

    /// A node's arguments by name, less any tensor that it is given to write its result to.
    pub(super) fn operands(
        &mut self,
        b: &mut Builder,
        node: &'a schema::Node,
    ) -> Result<Vec<(&'a str, Arg)>> {
        // Python's operators see the real numbers, since they check what the types assume.
        let trusts_types =
            node.target.starts_with("torch.ops.") && !node.target.contains("sym_constrain");
        let operand = |input: &'a NamedArgument| {
            let mut arg = self.arg(b, &input.arg)?;
            arg.replace_values(
                &|value| match b.size_of(&value.into()).and_then(|size| size.fixed()) {
                    Some(fixed) if trusts_types => fixed.into(),
                    _ => value.into(),
                },
            );
            Ok((input.name.as_str(), arg))
        };
        node.inputs.iter().filter(|input| input.name != "out").map(operand).collect()
    }

    fn meta(&self, name: &str) -> Option<&'a TensorMeta> {
        self.graph.tensor_values.get(name)
    }
}
