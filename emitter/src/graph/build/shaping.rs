//! Calls that only rearrange elements.

use arenite_runtime::DType;

use super::Builder;
use crate::error::{Result, invalid};
use crate::graph::{Arg, Dim, TensorType, ValueId, broadcast, wrap_axis};

impl Builder {
    /// The same elements under another shape, which gives every size: none is -1.
    pub fn view(
        &mut self,
        x: ValueId,
        dims: impl IntoIterator<Item = impl Into<Dim>>,
    ) -> Result<ValueId> {
        let from = self.ty(x)?;
        let to = from.with_dims(dims);
        if to == from {
            return Ok(x);
        } else if from.is_static() && to.is_static() && from.numel() != to.numel() {
            return Err(invalid!("shape {:?} cannot be viewed as {:?}", from.dims, to.dims));
        }
        // A lone dynamic size is whatever is left, which takes no steps to compute.
        let dynamic = to.dims.iter().filter(|dim| dim.fixed().is_none()).count();
        let inferable = dynamic == 1 && !to.dims.iter().any(|dim| dim.is(0));
        let size = |dim: &Dim| {
            if inferable { dim.fixed().unwrap_or(-1).into() } else { dim.clone().into() }
        };
        self.call("view_copy", args![x, to.dims.iter().map(size).collect::<Vec<Arg>>()], to)
    }

    /// `x[start:end]` along `dim`.
    pub fn slice(
        &mut self,
        x: ValueId,
        dim: i64,
        start: impl Into<Dim>,
        end: impl Into<Dim>,
    ) -> Result<ValueId> {
        let mut ty = self.ty(x)?;
        let (axis, size) = (ty.axis(dim)?, ty.dim(dim)?);
        let position = |index: &Dim| match index.range().end() {
            ..0 => (index.clone() + size.clone()).greater(&0.into()),
            _ => index.lesser(&size),
        };
        let (start, end) = (start.into(), end.into());
        ty.dims[axis] = (position(&end) - position(&start)).greater(&0.into());
        self.call("slice_copy", args![x, axis, start, end], ty)
    }

    /// `x[index]` along `dim`.
    pub fn select(&mut self, x: ValueId, dim: i64, index: impl Into<Arg>) -> Result<ValueId> {
        let mut ty = self.ty(x)?;
        let (axis, _) = (ty.axis(dim)?, ty.dim(dim)?);
        ty.dims.remove(axis);
        self.call("select_copy", args![x, axis, index.into()], ty)
    }

    /// Joins tensors of one dtype along `dim`.
    pub fn cat(&mut self, parts: &[ValueId], dim: i64) -> Result<ValueId> {
        let mut ty = self.ty(*parts.first().ok_or_else(|| invalid!("cat needs a tensor"))?)?;
        let (axis, mut total) = (ty.axis(dim)?, Dim::from(0));
        for &part in parts {
            let part = self.ty(part)?;
            total = total + part.dim(dim)?;
            ty.dims[axis] = part.dim(dim)?;
            if !ty.is_compatible_with(&part) {
                return Err(invalid!("cat cannot join {part:?} to {ty:?}"));
            }
        }
        ty.dims[axis] = total;
        self.call("cat", args![parts, axis], ty)
    }

    pub(crate) fn stack(&mut self, parts: &[ValueId], dim: i64) -> Result<ValueId> {
        let parts =
            parts.iter().map(|&part| self.unsqueeze(part, dim)).collect::<Result<Vec<_>>>()?;
        self.cat(&parts, dim)
    }

    pub(crate) fn unsqueeze(&mut self, x: ValueId, dim: i64) -> Result<ValueId> {
        let mut dims = self.ty(x)?.dims;
        dims.insert(wrap_axis(dim, dims.len() + 1)?, 1.into());
        self.view(x, dims)
    }

    /// Consecutive slices along `dim`, of these sizes.
    pub(crate) fn split(&mut self, x: ValueId, dim: i64, sizes: &[Dim]) -> Result<Vec<ValueId>> {
        let mut end = Dim::from(0);
        let piece = |size: &Dim| {
            let start = end.clone();
            end = start.clone() + size.clone();
            self.slice(x, dim, start, end.clone())
        };
        sizes.iter().map(piece).collect()
    }

    pub(crate) fn permute(&mut self, x: ValueId, order: &[usize]) -> Result<ValueId> {
        let ty = self.ty(x)?;
        if order.len() != ty.rank() || !(0..order.len()).all(|axis| order.contains(&axis)) {
            return Err(invalid!("{order:?} is no order of {} dimensions", ty.rank()));
        }
        self.call(
            "permute_copy",
            args![x, order],
            ty.with_dims(order.iter().map(|&axis| ty.dims[axis].clone())),
        )
    }

    pub(crate) fn transpose(&mut self, x: ValueId, a: i64, b: i64) -> Result<ValueId> {
        let ty = self.ty(x)?;
        let (a, b) = (ty.axis(a)?, ty.axis(b)?);
        if a == b {
            return Ok(x);
        }
        let mut order: Vec<_> = (0..ty.rank()).collect();
        order.swap(a, b);
        self.permute(x, &order)
    }

    /// Broadcasts to these sizes.
    pub(crate) fn expand(&mut self, x: ValueId, dims: &[Dim]) -> Result<ValueId> {
        let ty = self.ty(x)?;
        if ty.dims == dims {
            Ok(x)
        } else {
            self.call("expand_copy", args![x, dims], ty.with_dims(dims.to_vec()))
        }
    }

    /// Broadcasts tensors to the sizes that they all fit.
    pub(crate) fn broadcast_all(&mut self, tensors: &[ValueId]) -> Result<Vec<ValueId>> {
        let dims =
            tensors.iter().try_fold(Vec::new(), |dims, &x| broadcast(&dims, &self.ty(x)?.dims))?;
        tensors.iter().map(|&x| self.expand(x, &dims)).collect()
    }

    pub(crate) fn flatten(&mut self, x: ValueId) -> Result<ValueId> {
        self.view(x, [self.ty(x)?.numel()])
    }

    /// Adds leading dimensions of size one, up to `rank`.
    pub(crate) fn at_least(&mut self, x: ValueId, rank: usize) -> Result<ValueId> {
        let dims = self.ty(x)?.dims;
        self.view(x, (dims.len()..rank).map(|_| Dim::from(1)).chain(dims))
    }

    /// Lays a vector along one of `rank` dimensions, so that it broadcasts along the others.
    pub(crate) fn along(&mut self, x: ValueId, axis: usize, rank: usize) -> Result<ValueId> {
        let length = self.ty(x)?.numel();
        self.view(x, (0..rank).map(|at| if at == axis { length.clone() } else { 1.into() }))
    }

    /// Adds so many zeros before and after, along `dim`.
    pub(crate) fn pad(&mut self, x: ValueId, dim: i64, sides: [Dim; 2]) -> Result<ValueId> {
        if sides.iter().all(|side| side.is(0)) {
            return Ok(x);
        }
        let mut ty = self.ty(x)?;
        let axis = ty.axis(dim)?;
        ty.dims[axis] = sides.iter().cloned().fold(ty.dim(dim)?, |size, side| size + side);
        let amounts = Vec::from_iter((2 * axis + 2..2 * ty.rank()).map(|_| 0.into()).chain(sides));
        self.call("constant_pad_nd", args![x, amounts, 0], ty)
    }

    pub(crate) fn flip(&mut self, x: ValueId, dims: &[i64]) -> Result<ValueId> {
        self.call("flip", args![x, dims], self.ty(x)?)
    }

    /// Repeats each slice along `dim` in its place, so that `ab` becomes `aabb`.
    pub(crate) fn repeat_each(&mut self, x: ValueId, dim: i64, times: &Dim) -> Result<ValueId> {
        let ty = self.ty(x)?;
        let (axis, size, mut dims) = (ty.axis(dim)?, ty.dim(dim)?, ty.dims);
        let apart = self.unsqueeze(x, axis as i64 + 1)?;
        dims.insert(axis + 1, times.clone());
        let repeated = self.expand(apart, &dims)?;
        dims.splice(axis..=axis + 1, [size * times.clone()]);
        self.view(repeated, dims)
    }

    /// The integers from zero up to `count`.
    pub(crate) fn arange(&mut self, count: Dim) -> Result<ValueId> {
        self.call("arange.start_out", args![0, count.clone()], TensorType::new(DType::I64, [count]))
    }

    /// The row and the column of each element of a matrix, as tensors that broadcast to it.
    pub(crate) fn grid(&mut self, rows: Dim, columns: Dim) -> Result<(ValueId, ValueId)> {
        let rows = self.arange(rows)?;
        Ok((self.unsqueeze(rows, 1)?, self.arange(columns)?))
    }

    /// `base`, with `written` in the elements that `view` picks. The view is taken of each
    /// element's position, so it may be any rearrangement.
    pub(crate) fn write_through(
        &mut self,
        base: ValueId,
        written: ValueId,
        view: impl FnOnce(&mut Self, ValueId) -> Result<ValueId>,
    ) -> Result<ValueId> {
        let ty = self.ty(base)?;
        let positions = self.arange(ty.numel())?;
        let positions = self.view(positions, ty.dims.clone())?;
        let picked = view(self, positions)?;
        let written = self.cast(written, ty.dtype)?;
        let args = args![self.flatten(base)?, vec![self.flatten(picked)?], self.flatten(written)?];
        let flat = self.call("index_put", args, ty.with_dims([ty.numel()]))?;
        self.view(flat, ty.dims)
    }
}
