//! Elementwise calls, whose result types follow from PyTorch's rules.

use arenite_runtime::DType;

use super::Builder;
use crate::error::{Result, invalid};
use crate::graph::{Arg, TensorType, ValueId, broadcast};

impl Builder {
    /// Calls an elementwise operator whose result has the promoted dtype of its operands, as
    /// `"add"` and `"relu"` do.
    pub fn pointwise(&mut self, operator: &str, args: Vec<Arg>) -> Result<ValueId> {
        let dtype =
            self.result_type(&args).ok_or_else(|| invalid!("{operator} needs an operand"))?;
        self.pointwise_to(dtype, operator, args)
    }

    /// Calls an elementwise operator whose result has the given dtype, as `"gt"` has bool.
    pub fn pointwise_to(
        &mut self,
        dtype: DType,
        operator: &str,
        args: Vec<Arg>,
    ) -> Result<ValueId> {
        let mut dims = Vec::new();
        for ty in args.iter().filter_map(|arg| self.type_of(arg.value()?).tensor()) {
            dims = broadcast(&dims, &ty.dims)?;
        }
        self.call(operator, args, TensorType::new(dtype, dims))
    }

    /// `torch.result_type`: tensors count most, then those with no dimensions, then numbers.
    pub(crate) fn result_type<'a>(&self, args: impl IntoIterator<Item = &'a Arg>) -> Option<DType> {
        let mut ranks: [Option<DType>; 3] = [None; 3];
        for arg in args {
            let (rank, dtype) = match (
                arg.value().and_then(|value| self.type_of(value).tensor()),
                self.number_dtype(arg),
            ) {
                (Some(ty), _) => (usize::from(ty.dims.is_empty()), ty.dtype),
                (_, Some(dtype)) => (2, dtype),
                _ => continue,
            };
            ranks[rank] = Some(ranks[rank].map_or(dtype, |so_far| so_far.promote(dtype)));
        }
        ranks.into_iter().flatten().reduce(DType::promote_weakly)
    }

    pub(crate) fn cast(&mut self, x: ValueId, dtype: DType) -> Result<ValueId> {
        if self.ty(x)?.dtype == dtype {
            Ok(x)
        } else {
            self.pointwise_to(dtype, "_to_copy", args![x])
        }
    }

    pub(crate) fn add(&mut self, a: ValueId, b: impl Into<Arg>) -> Result<ValueId> {
        self.pointwise("add", args![a, b.into()])
    }

    pub(crate) fn sub(&mut self, a: ValueId, b: impl Into<Arg>) -> Result<ValueId> {
        self.pointwise("sub", args![a, b.into()])
    }

    pub(crate) fn mul(&mut self, a: ValueId, b: impl Into<Arg>) -> Result<ValueId> {
        self.pointwise("mul", args![a, b.into()])
    }

    /// Calls an elementwise operator of one tensor that keeps its dtype.
    pub(crate) fn unary(&mut self, operator: &str, x: ValueId) -> Result<ValueId> {
        self.pointwise(operator, args![x])
    }

    /// `torch.where`.
    pub(crate) fn choose(
        &mut self,
        condition: ValueId,
        if_true: impl Into<Arg>,
        if_false: impl Into<Arg>,
    ) -> Result<ValueId> {
        let [yes, no] = [if_true.into(), if_false.into()];
        let dtype =
            self.result_type([&yes, &no]).ok_or_else(|| invalid!("where needs operands"))?;
        // Stock's promotion differs from PyTorch's where a tensor has no dimensions.
        let args = args![condition, self.tensor_of(yes, dtype)?, self.tensor_of(no, dtype)?];
        self.pointwise_to(dtype, "where", args)
    }

    /// A tensor or a number, as a tensor of this dtype.
    pub(crate) fn tensor_of(&mut self, arg: Arg, dtype: DType) -> Result<ValueId> {
        match arg.value().filter(|&value| self.type_of(value).tensor().is_some()) {
            Some(tensor) => self.cast(tensor, dtype),
            None => self.call("scalar_tensor", vec![arg], TensorType::scalar(dtype)),
        }
    }

    /// Reduces these dimensions to size one by `sum`, `mean`, `amax`, `amin` or `any`.
    pub(crate) fn reduce(&mut self, operator: &str, x: ValueId, axes: &[usize]) -> Result<ValueId> {
        let mut ty = self.ty(x)?;
        ty.dtype = match operator {
            "any" => DType::Bool,
            "sum" if !ty.dtype.is_float() => DType::I64,
            _ => ty.dtype,
        };
        let x = self.cast(x, ty.dtype)?;
        for (_, size) in ty.dims.iter_mut().enumerate().filter(|(axis, _)| axes.contains(axis)) {
            *size = 1.into();
        }
        if axes.is_empty() { Ok(x) } else { self.call(operator, args![x, axes, true], ty) }
    }

    /// A tensor with one value throughout.
    pub(crate) fn full(&mut self, ty: TensorType, value: impl Into<Arg>) -> Result<ValueId> {
        self.call("full", args![ty.dims(), value.into()], ty)
    }
}
