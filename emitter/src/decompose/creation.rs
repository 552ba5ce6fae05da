//! Operators that make a tensor, or replace all of one.

use arenite_runtime::DType;

use super::formula::{evaluate, fit};
use super::{AtenCall, Decomposition, one};
use crate::error::Result;
use crate::graph::{Builder, ValueId};

pub(super) const ALL: &[Decomposition] = &[
    // What `empty` holds is unspecified, and zeros keep a program deterministic.
    one("empty empty_like new_empty empty_strided new_empty_strided empty_permuted", zeros),
    one("zeros zeros_like new_zeros zero", zeros),
    one("ones ones_like new_ones", |b, c| b.full(c.result()?, 1)),
    one("full full_like new_full", |b, c| b.full(c.result()?, c.arg("fill_value")?)),
    one("fill.Scalar", |b, c| b.full(c.result()?, c.arg("value")?)),
    one("copy fill.Tensor", |b, c| {
        let result = c.result()?;
        let source = b.tensor_of(c.arg("src").or(c.arg("value"))?, result.dtype)?;
        let dims = b.ty(source)?.dims;
        // Assignment also drops leading dimensions of size one.
        let source = b.view(source, dims[dims.len().saturating_sub(result.rank())..].to_vec())?;
        b.expand(source, &result.dims)
    }),
    one("arange", |b, c| {
        b.call(
            "arange.start_out",
            args![c.arg_or("start", 0), c.arg("end")?, c.arg_or("step", 1)],
            c.result()?,
        )
    }),
    one("eye", |b, c| {
        let (rows, columns) = b.grid(c.result()?.dim(0)?, c.result()?.dim(1)?)?;
        let diagonal = b.pointwise_to(DType::Bool, "eq", args![rows, columns])?;
        fit(b, diagonal, c)
    }),
    one("linspace", |b, c| linspace(b, c).and_then(|y| fit(b, y, c))),
    one("logspace", |b, c| {
        let exponents = linspace(b, c)?;
        let y = b.pointwise("pow", args![c.arg_or("base", 10.0), exponents])?;
        fit(b, y, c)
    }),
];

fn zeros(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    b.full(c.result()?, 0)
}

/// Each half counts from its own end, so that both ends are exact.
fn linspace(b: &mut Builder, c: &AtenCall<'_>) -> Result<ValueId> {
    let result = c.result()?;
    let mut end = |name| {
        // The ends of a range of integers are cut to integers first.
        let dtype = if c.name() == "linspace" { result.dtype } else { DType::F64 };
        let given = b.tensor_of(c.arg(name)?, dtype)?;
        b.cast(given, DType::F64)
    };
    let (start, end, last) = (end("start")?, end("end")?, result.dim(0)? - 1);
    let counter = b.arange(result.dim(0)?)?;
    let args = args![b.cast(counter, DType::F64)?, start, end, last.greater(&1.into())];
    let formula = "i, start, end, last: step = (end - start) / last; \
        where(i * 2 < last, start + step * i, end - step * (last - i))";
    evaluate(b, formula, args)
}
