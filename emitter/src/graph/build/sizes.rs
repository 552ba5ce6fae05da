//! Computes dynamic sizes at run time, from the tensors and numbers that already have them.

use super::Builder;
use crate::error::{Result, unsupported};
use crate::graph::dim::{Atom, Function};
use crate::graph::{Arg, Dim, Type, ValueId};

/// Where a size can be read at run time.
#[derive(Clone, Copy)]
pub(super) enum SizeSource {
    Number(ValueId),
    Axis(ValueId, usize),
}

impl Builder {
    /// Notes the sizes that a value offers. The earliest source stays, so as to keep least alive.
    pub(super) fn learn_sizes(&mut self, value: ValueId) {
        let offered: Vec<_> = match self.type_of(value) {
            Type::Tensor(ty) if !ty.is_static() => ty
                .dims
                .iter()
                .cloned()
                .zip((0..).map(|axis| SizeSource::Axis(value, axis)))
                .collect(),
            Type::Int(Some(dim)) => vec![(dim.clone(), SizeSource::Number(value))],
            _ => return,
        };
        for (dim, source) in offered {
            if self.size_source(&dim).is_none() {
                self.scope().sizes.insert(dim, source);
            }
        }
    }

    fn size_source(&self, dim: &Dim) -> Option<SizeSource> {
        self.scopes.iter().rev().find_map(|scope| scope.sizes.get(dim).copied())
    }

    /// A literal or a value that equals `dim`.
    pub(crate) fn compute_size(&mut self, dim: &Dim) -> Result<Arg> {
        if let Some(fixed) = dim.fixed() {
            return Ok(fixed.into());
        }
        let number = match self.size_source(dim) {
            Some(SizeSource::Number(number)) => return Ok(number.into()),
            Some(SizeSource::Axis(tensor, axis)) => {
                self.integer("sym_size", args![tensor, axis], dim)?
            }
            None => self.compose_size(dim)?,
        };
        self.scope().sizes.insert(dim.clone(), SizeSource::Number(number));
        Ok(number.into())
    }

    /// Splits a size in two smaller ones, and combines those.
    pub(super) fn compose_size(&mut self, dim: &Dim) -> Result<ValueId> {
        let product =
            |atoms: &[Atom], scale| atoms.iter().cloned().fold(Dim::from(scale), |a, b| a * b);
        let (operator, a, b) = match dim.terms()[..] {
            [([Atom::Apply(function, a, b)], 1)] => {
                let operator = match function {
                    Function::FloorDiv => "floordiv",
                    Function::Mod => "mod",
                    Function::Min => "sym_min",
                    Function::Max => "sym_max",
                };
                (operator, a.clone(), b.clone())
            }
            [([first, rest @ ..], scale)] if !rest.is_empty() || scale != 1 => {
                ("mul", first.clone().into(), product(rest, scale))
            }
            [_, .., (atoms, scale)] => {
                ("add", product(atoms, scale), dim.clone() - product(atoms, scale))
            }
            _ => return Err(unsupported!("the size {dim:?} cannot be read from any tensor")),
        };
        self.primitive(operator, args![a, b], Type::Int(Some(dim.clone())))
    }

    /// Calls one of ExecuTorch's operators on numbers.
    pub(crate) fn primitive(&mut self, name: &str, args: Vec<Arg>, ty: Type) -> Result<ValueId> {
        Ok(self.invoke(&format!("executorch_prim::{name}.Scalar"), args, Vec::new(), vec![ty])?[0])
    }

    /// The size that a tensor has at run time, whatever its type says.
    pub(crate) fn read_size(&mut self, x: ValueId, axis: usize) -> Result<ValueId> {
        Ok(self.invoke("sym_size", args![x, axis], Vec::new(), vec![Type::Int(None)])?[0])
    }

    /// The number in a tensor of one element.
    pub(crate) fn item(&mut self, x: ValueId, ty: Type) -> Result<ValueId> {
        Ok(self.invoke("_local_scalar_dense", args![x], Vec::new(), vec![ty])?[0])
    }

    fn integer(&mut self, operator: &str, args: Vec<Arg>, dim: &Dim) -> Result<ValueId> {
        Ok(self.invoke(operator, args, Vec::new(), vec![Type::Int(Some(dim.clone()))])?[0])
    }

    /// What is known of an integer argument.
    pub(crate) fn size_of(&self, arg: &Arg) -> Option<Dim> {
        match arg {
            Arg::Size(dim) => Some(dim.clone()),
            Arg::Value(value) => match self.type_of(*value) {
                Type::Int(dim) => dim.clone(),
                _ => None,
            },
            literal => literal.int().map(Dim::from),
        }
    }
}
