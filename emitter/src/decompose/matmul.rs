//! Matrix products of any rank.

use arenite_runtime::DType;

use super::formula::{build, evaluate};
use super::{AtenCall, Build, Decomposition, one};
use crate::error::{Result, invalid};
use crate::graph::{Arg, Builder, Dim, ValueId, broadcast};

pub(super) const ALL: &[Decomposition] = &[
    one("linear", |b, c| linear(b, c.input()?, c.tensor("weight")?, c.optional_tensor("bias"))),
    one("matmul linalg_matmul mm bmm mv dot vdot", |b, c| product(b, c, 0)),
    one("_int_mm", |b, c| c.converted(b, |_, _| true).and_then(|wide| product(b, &wide, 0))),
    one("outer ger", |b, c| outer(b, c.input()?, c.tensor("vec2")?)),
    one("baddbmm addmv", |b, c| add_to_input(b, c, |b, c| product(b, c, 1))),
    one("addbmm", |b, c| {
        add_to_input(b, c, |b, c| product(b, c, 1).and_then(|each| b.reduce("sum", each, &[0])))
    }),
    one("addr", |b, c| add_to_input(b, c, |b, c| outer(b, c.tensor("vec1")?, c.tensor("vec2")?))),
    one("linalg_vecdot", |b, c| build(b, c, "x, y, dim=-1: sum(x * y)")),
    one("linalg_multi_dot chain_matmul", |b, c| {
        let mut factors = c.tensors("tensors").or(c.tensors("matrices"))?.into_iter();
        let first = factors.next().ok_or_else(|| invalid!("it lacks an operand"))?;
        factors.try_fold(first, |so_far, next| matmul(b, so_far, next))
    }),
    one("kron", kron),
    one("linalg_cross cross", cross),
];

/// The product of the argument at this position and the next.
fn product(b: &mut Builder, c: &AtenCall<'_>, first: usize) -> Result<ValueId> {
    match c.positional().get(first..) {
        Some(&[Arg::Value(left), Arg::Value(right), ..]) => matmul(b, left, right),
        _ => Err(invalid!("it lacks an operand")),
    }
}

fn outer(b: &mut Builder, column: ValueId, row: ValueId) -> Result<ValueId> {
    let column = b.unsqueeze(column, 1)?;
    b.mul(column, row)
}

/// As in BLAS, a `beta` of zero keeps even the input's NaNs out of the result.
fn add_to_input(b: &mut Builder, c: &AtenCall<'_>, product: Build<ValueId>) -> Result<ValueId> {
    let result = c.result()?;
    // A product may overflow 16 bits until `alpha` has scaled it down.
    let product = if result.dtype == DType::F16
        && c.float_or("alpha", 1.0).is_ok_and(|alpha| alpha.abs() < 1.0)
    {
        let wide =
            c.giving([result.with_dtype(DType::F32)]).converted(b, |name, _| name != "self")?;
        product(b, &wide)?
    } else {
        product(b, c)?
    };
    let formula = match c.float_or("beta", 1.0)? {
        0.0 => "product, alpha=1: product * alpha",
        _ => "self, product, beta=1, alpha=1: self * beta + product * alpha",
    };
    build(b, &c.with("product", product), formula)
}

/// Interleaves the operands' dimensions, so that each product has its place.
fn kron(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let result = c.result()?;
    let mut spread = |x, place: fn(Dim) -> [Dim; 2]| {
        let x = b.at_least(x, result.rank())?;
        b.view(x, b.ty(x)?.dims.into_iter().flat_map(place))
    };
    let blocks = spread(c.input()?, |size| [size, 1.into()])?;
    let within = spread(c.tensor("other")?, |size| [1.into(), size])?;
    let (blocks, within) = (b.cast(blocks, result.dtype)?, b.cast(within, result.dtype)?);
    let products = b.mul(blocks, within)?;
    b.view(products, result.dims)
}

fn cross(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let first_of_three = c.result()?.dims.iter().position(|size| size.is(3));
    let dim = c.int_or(
        "dim",
        first_of_three.filter(|_| c.name() == "cross").map_or(-1, |axis| axis as i64),
    )?;
    let mut args = Vec::new();
    for x in b.broadcast_all(&[c.input()?, c.tensor("other")?])? {
        for shift in [-1, 1] {
            args.push(b.call("roll", args![x, vec![shift], vec![dim]], b.ty(x)?)?.into());
        }
    }
    evaluate(b, "a_next, a_last, b_next, b_last: a_next * b_last - a_last * b_next", args)
}

/// `x @ weight.T + bias`. Transposing a constant weight costs nothing at run time.
pub(super) fn linear(
    b: &mut Builder,
    x: ValueId,
    weight: ValueId,
    bias: Option<ValueId>,
) -> Result<ValueId> {
    let weight = b.transpose(weight, 0, -1)?;
    match bias {
        Some(bias) if b.ty(weight)?.rank() == 2 && b.ty(bias)?.rank() <= 1 => {
            rows_times(b, x, weight, Some(bias))
        }
        Some(bias) => matmul(b, x, weight).and_then(|product| b.add(product, bias)),
        None => matmul(b, x, weight),
    }
}

/// `torch.matmul`.
pub(super) fn matmul(b: &mut Builder, left: ValueId, right: ValueId) -> Result<ValueId> {
    let (left_type, right_type) = (b.ty(left)?, b.ty(right)?);
    match (&left_type.dims[..], &right_type.dims[..]) {
        ([rows @ .., _], [_]) => {
            let column = b.unsqueeze(right, 1)?;
            let product = rows_times(b, left, column, None)?;
            b.view(product, rows.to_vec())
        }
        ([_, ..], [_, _]) => rows_times(b, left, right, None),
        ([_], [batch @ .., _, columns]) => {
            let row = b.unsqueeze(left, 0)?;
            let product = matmul(b, row, right)?;
            b.view(product, batch.iter().chain([columns]).cloned())
        }
        ([left_batch @ .., m, k], [right_batch @ .., _, n]) => {
            let batch = broadcast(left_batch, right_batch)?;
            let batched =
                |rows: &Dim, columns: &Dim| [&batch[..], &[rows.clone(), columns.clone()]].concat();
            let flat =
                |rows: &Dim, columns: &Dim| [Dim::product(&batch), rows.clone(), columns.clone()];
            let (left, right) = (b.expand(left, &batched(m, k))?, b.expand(right, &batched(k, n))?);
            let (left, right) = (b.view(left, flat(m, k))?, b.view(right, flat(k, n))?);
            let product = b.call("bmm", args![left, right], left_type.with_dims(flat(m, n)))?;
            b.view(product, batched(m, n))
        }
        _ => Err(invalid!("matmul needs tensors with at least one dimension")),
    }
}

/// Multiplies each row of `x`, however many dimensions lead up to it, by a matrix.
fn rows_times(
    b: &mut Builder,
    x: ValueId,
    matrix: ValueId,
    bias: Option<ValueId>,
) -> Result<ValueId> {
    let (ty, [_, columns]) = (b.ty(x)?, b.ty(matrix)?.exactly()?);
    let (depth, leading) =
        ty.dims.split_last().ok_or_else(|| invalid!("matmul needs a dimension"))?;
    let rows = b.view(x, [Dim::product(leading), depth.clone()])?;
    let result = ty.with_dims([Dim::product(leading), columns.clone()]);
    let product = match bias {
        Some(bias) => b.call("addmm", args![bias, rows, matrix], result)?,
        None => b.call("mm", args![rows, matrix], result)?,
    };
    b.view(product, leading.iter().cloned().chain([columns]))
}
