//! Arithmetic on Python's numbers: sizes, loop counters and conditions.

use core::cmp::Ordering;

use super::engine::Result;
use crate::Scalar::{self, Bool, Float, Int};
use crate::memory::Idiom;
use crate::{Call, KernelError, Operator};

macro_rules! unary {
    ($name:literal, $function:expr) => {
        Operator::new(concat!("executorch_prim::", $name, "(Scalar a, out Scalar out)"), |call| {
            let function: fn(Scalar) -> Result<Scalar> = $function;
            call.set_scalar(1, function(call.scalar(0)?)?)
        })
    };
}

macro_rules! binary {
    ($name:literal, $function:expr) => {{
        const FUNCTION: fn(Scalar, Scalar) -> Result<Scalar> = $function;
        Operator::new(
            concat!("executorch_prim::", $name, "(Scalar a, Scalar b, out Scalar out)"),
            |call| call.set_scalar(2, FUNCTION(call.scalar(0)?, call.scalar(1)?)?),
        )
        .with_idiom(|_| Some(Idiom::Integers(|integers| integers.combine(|a, b| FUNCTION(a, b)))))
    }};
}

operators! {
    SYM_SIZE = Operator::new("aten::sym_size.int(meta Tensor self, int dim, out Scalar out)", size);
    SYM_NUMEL = Operator::new("aten::sym_numel(meta Tensor self, out Scalar out)", |call| {
        call.set_scalar(1, Int(call.tensor(0)?.numel() as i64))
    });
    LOCAL_SCALAR_DENSE = Operator::new("aten::_local_scalar_dense(Tensor self, out Scalar out)", |call| {
        call.set_scalar(1, call.tensor(0)?.get(0)?)
    });

    ADD = binary!("add.Scalar", |a, b| arithmetic(a, b, i64::checked_add, |a, b| a + b));
    SUB = binary!("sub.Scalar", |a, b| arithmetic(a, b, i64::checked_sub, |a, b| a - b));
    MUL = binary!("mul.Scalar", |a, b| arithmetic(a, b, i64::checked_mul, |a, b| a * b));
    TRUEDIV = binary!("truediv.Scalar", |a, b| Ok(Float(a.to_f64() / b.to_f64())));
    FLOORDIV = binary!("floordiv.Scalar", |a, b| Ok(divide(a, b)?.0));
    FLOORDIV_INT = binary!("floordiv.int", |a, b| Ok(divide(a, b)?.0));
    MOD = binary!("mod.Scalar", |a, b| Ok(divide(a, b)?.1));
    MOD_INT = binary!("mod.int", |a, b| Ok(divide(a, b)?.1));
    SYM_MAX = binary!("sym_max.Scalar", |a, b| arithmetic(a, b, |a, b| Some(a.max(b)), f64::max));
    SYM_MIN = binary!("sym_min.Scalar", |a, b| arithmetic(a, b, |a, b| Some(a.min(b)), f64::min));

    EQ = binary!("eq.Scalar", |a, b| compare(a, b, Ordering::is_eq));
    LT = binary!("lt.Scalar", |a, b| compare(a, b, Ordering::is_lt));
    LE = binary!("le.Scalar", |a, b| compare(a, b, Ordering::is_le));
    GT = binary!("gt.Scalar", |a, b| compare(a, b, Ordering::is_gt));
    GE = binary!("ge.Scalar", |a, b| compare(a, b, Ordering::is_ge));

    NEG = unary!("neg.Scalar", |a| arithmetic(a, Int(-1), i64::checked_mul, |a, b| a * b));
    CEIL = unary!("ceil.Scalar", |a| Ok(round_with(a, libm::ceil)));
    TRUNC = unary!("trunc.Scalar", |a| Ok(round_with(a, libm::trunc)));
    ROUND = unary!("round.Scalar", |a| Ok(round_with(a, libm::rint)));
    SYM_INT = unary!("sym_int.Scalar", |a| Ok(Int(a.to_i64())));
    SYM_FLOAT = unary!("sym_float.Scalar", |a| Ok(Float(a.to_f64())));
    SYM_NOT = unary!("sym_not.Scalar", |a| Ok(Bool(!a.to_bool())));
    SYM_ITE = Operator::new(
        "executorch_prim::sym_ite.Scalar(Scalar b, Scalar t, Scalar f, out Scalar out)",
        |call| call.set_scalar(3, call.scalar(if call.bool(0)? { 1 } else { 2 })?),
    );
}

const OVERFLOW: KernelError = KernelError::Invalid("an integer does not fit in 64 bits");

fn size(call: &Call<'_>) -> Result {
    let (shape, dim) = (call.tensor(0)?.shape(), call.int(1)?);
    let size = shape.get(shape.axis(dim)?).ok_or(KernelError::NoSuchDim { dim })?;
    call.set_scalar(2, Int(*size as i64))
}

/// Both as integers, unless one is a float.
#[inline]
fn integers(a: Scalar, b: Scalar) -> Option<(i64, i64)> {
    (!matches!((a, b), (Float(_), _) | (_, Float(_)))).then(|| (a.to_i64(), b.to_i64()))
}

#[inline]
fn arithmetic(
    a: Scalar,
    b: Scalar,
    on_integers: impl Fn(i64, i64) -> Option<i64>,
    on_floats: impl Fn(f64, f64) -> f64,
) -> Result<Scalar> {
    match integers(a, b) {
        Some((a, b)) => on_integers(a, b).map(Int).ok_or(OVERFLOW),
        None => Ok(Float(on_floats(a.to_f64(), b.to_f64()))),
    }
}

#[inline]
fn compare(a: Scalar, b: Scalar, holds: impl Fn(Ordering) -> bool) -> Result<Scalar> {
    let order = match integers(a, b) {
        Some((a, b)) => Some(a.cmp(&b)),
        None => a.to_f64().partial_cmp(&b.to_f64()),
    };
    Ok(Bool(order.is_some_and(holds)))
}

/// Python's `divmod`: the quotient rounds down, and the remainder has the divisor's sign.
fn divide(a: Scalar, b: Scalar) -> Result<(Scalar, Scalar)> {
    match integers(a, b) {
        Some((_, 0)) => Err(KernelError::DivisionByZero),
        Some((a, b)) => {
            let (quotient, rest) = (a.checked_div(b).ok_or(OVERFLOW)?, a % b);
            let borrow = i64::from(rest != 0 && (rest < 0) != (b < 0));
            Ok((Int(quotient - borrow), Int(rest + borrow * b)))
        }
        None => {
            let (a, b) = (a.to_f64(), b.to_f64());
            let rest = libm::fmod(a, b);
            let rest = if rest != 0.0 && (rest < 0.0) != (b < 0.0) { rest + b } else { rest };
            Ok((Float(libm::rint((a - rest) / b)), Float(rest)))
        }
    }
}

fn round_with(scalar: Scalar, round: fn(f64) -> f64) -> Scalar {
    match scalar {
        Float(value) => Int(round(value) as i64),
        whole => Int(whole.to_i64()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn division_rounds_down_as_in_python() {
        assert_eq!(divide(Int(-7), Int(2)), Ok((Int(-4), Int(1))));
        assert_eq!(divide(Int(7), Int(-2)), Ok((Int(-4), Int(-1))));
        assert_eq!(divide(Float(-7.5), Int(2)), Ok((Float(-4.0), Float(0.5))));
        assert_eq!(divide(Int(1), Int(0)), Err(KernelError::DivisionByZero));
        assert_eq!(divide(Int(i64::MIN), Int(-1)), Err(OVERFLOW));
    }
}
