//! Arithmetic on two operands. The second may be a tensor or a number, and one kernel serves both.

use core::cell::Cell;

use libm::Libm;

use super::engine::floats::{self, Order};
use super::engine::{Elementwise, Float, Lane, Result, greater, lesser, quads, require};
use crate::{Call, Element, KernelError, Operator, Scalar};

operators! {
    ADD = Operator::new(
        "aten::add.out(reuse Tensor self, reuse Tensor other, Scalar alpha=1, out Tensor out)",
        add,
    )
    .with_idiom(|call| {
        let sum = quads::zip(call, 3, |quads| quads.each(|a, b| a + b));
        sum.filter(|_| call.float(2) == Ok(1.0))
    });
    ADD_SCALAR = Operator::new(
        "aten::add.Scalar_out(reuse Tensor self, Scalar other, Scalar alpha=1, out Tensor out)",
        add,
    );
    SUB = Operator::new(
        "aten::sub.out(reuse Tensor self, reuse Tensor other, Scalar alpha=1, out Tensor out)",
        sub,
    )
    .with_idiom(|call| {
        let difference = quads::zip(call, 3, |quads| quads.each(|a, b| a - b));
        difference.filter(|_| call.float(2) == Ok(1.0))
    });
    SUB_SCALAR = Operator::new(
        "aten::sub.Scalar_out(reuse Tensor self, Scalar other, Scalar alpha=1, out Tensor out)",
        sub,
    );
    RSUB_SCALAR = Operator::new(
        "aten::rsub.Scalar_out(reuse Tensor self, Scalar other, Scalar alpha=1, out Tensor out)",
        |call| subtract_scaled(call, &[1, 0]),
    );
    MUL = with_tensor!("mul.out", mul)
        .with_idiom(|call| quads::zip(call, 2, |quads| quads.each(|a, b| a * b)));
    MUL_SCALAR = with_scalar!("mul.Scalar_out", mul);

    DIV = with_tensor!("div.out", |call| true_divide(call, 2));
    DIV_SCALAR = with_scalar!("div.Scalar_out", |call| true_divide(call, 2));
    DIV_MODE = Operator::new(
        "aten::div.out_mode(reuse Tensor self, reuse Tensor other, str? rounding_mode, \
         out Tensor out)",
        divide_by_mode,
    );
    DIV_SCALAR_MODE = Operator::new(
        "aten::div.Scalar_mode_out(reuse Tensor self, Scalar other, str? rounding_mode, \
         out Tensor out)",
        divide_by_mode,
    );
    FLOOR_DIVIDE = with_tensor!("floor_divide.out", |call| floor_divide(call, 2));
    FMOD = with_tensor!("fmod.Tensor_out", fmod);
    FMOD_SCALAR = with_scalar!("fmod.Scalar_out", fmod);
    REMAINDER = with_tensor!("remainder.Tensor_out", remainder);
    REMAINDER_SCALAR = with_scalar!("remainder.Scalar_out", remainder);

    POW = Operator::new(
        "aten::pow.Tensor_Tensor_out(reuse Tensor self, reuse Tensor exponent, out Tensor out)",
        pow,
    );
    POW_SCALAR = Operator::new(
        "aten::pow.Tensor_Scalar_out(reuse Tensor self, Scalar exponent, out Tensor out)",
        pow_scalar,
    );
    POW_OF_SCALAR = Operator::new(
        "aten::pow.Scalar_out(Scalar self, reuse Tensor exponent, out Tensor out)",
        pow,
    );

    MAXIMUM = with_tensor!("maximum.out", |call| {
        let operands = both(call)?;
        with_lane!(operands.dtype, L => operands.zip(greater::<L>))
    });
    MINIMUM = with_tensor!("minimum.out", |call| {
        let operands = both(call)?;
        with_lane!(operands.dtype, L => operands.zip(lesser::<L>))
    });
    ATAN2 = with_tensor!("atan2.out", |call| in_floats(call, libm::atan2f, libm::atan2));
    COPYSIGN = with_tensor!("copysign.out", |call| in_floats(call, f32::copysign, f64::copysign))
        .not_in_stock();
    HYPOT =
        with_tensor!("hypot.out", |call| in_floats(call, libm::hypotf, libm::hypot)).not_in_stock();
}

fn both<'a>(call: &'a Call<'a>) -> Result<Elementwise<'a>> {
    Elementwise::new(call, &[0, 1], 2)
}

fn in_floats(call: &Call<'_>, single: fn(f32, f32) -> f32, double: fn(f64, f64) -> f64) -> Result {
    let operands = both(call)?.floating();
    if operands.dtype.is_double() { operands.zip(double) } else { operands.zip(single) }
}

fn add(call: &Call<'_>) -> Result {
    let alpha = call.scalar(2)?;
    if alpha.to_f64() == 1.0 && floats::zip(call, 3, Order::Any, |a, b| a + b)? {
        return Ok(());
    }
    let operands = Elementwise::new(call, &[0, 1], 3)?;
    with_lane!(operands.dtype, L => {
        let alpha = L::from_scalar(alpha);
        operands.zip(move |a: L, b| a.plus(b.times(alpha)))
    })
}

fn sub(call: &Call<'_>) -> Result {
    if call.float(2)? == 1.0 && floats::zip(call, 3, Order::Fixed, |a, b| a - b)? {
        return Ok(());
    }
    subtract_scaled(call, &[0, 1])
}

fn subtract_scaled(call: &Call<'_>, positions: &[usize]) -> Result {
    let operands = Elementwise::new(call, positions, 3)?;
    with_lane!(operands.dtype, L => {
        let alpha = L::from_scalar(call.scalar(2)?);
        operands.zip(move |a: L, b| a.minus(b.times(alpha)))
    })
}

fn mul(call: &Call<'_>) -> Result {
    if floats::zip(call, 2, Order::Any, |a, b| a * b)? {
        return Ok(());
    }
    let operands = both(call)?.with_exact_scalars();
    with_lane!(operands.dtype, L => operands.zip(L::times))
}

fn true_divide(call: &Call<'_>, out: usize) -> Result {
    if floats::zip(call, out, Order::Fixed, |a, b| a / b)? {
        return Ok(());
    }
    let operands = Elementwise::new(call, &[0, 1], out)?.floating().with_exact_scalars();
    with_float!(operands.dtype, F => operands.zip(|a: F, b| a / b))
}

fn divide_by_mode(call: &Call<'_>) -> Result {
    match call.optional(2, Call::string)? {
        None => true_divide(call, 3),
        Some("floor") => floor_divide(call, 3),
        Some("trunc") => trunc_divide(call, 3),
        Some(_) => Err(KernelError::Invalid("the rounding mode must be floor, trunc or None")),
    }
}

/// Applies an integer `function` whose second operand may not be zero.
fn divide_integers(operands: Elementwise<'_>, function: fn(i64, i64) -> i64) -> Result {
    let by_zero = Cell::new(false);
    operands.zip(|a, b| {
        by_zero.set(by_zero.get() || b == 0);
        if b == 0 { 0 } else { function(a, b) }
    })?;
    if by_zero.get() { Err(KernelError::DivisionByZero) } else { Ok(()) }
}

/// Whether a quotient that was rounded towards zero, leaving `rest`, was rounded up.
fn rounded_up<L: Lane>(rest: L, divisor: L) -> bool {
    let zero = L::default();
    rest != zero && (rest < zero) != (divisor < zero)
}

fn trunc_divide(call: &Call<'_>, out: usize) -> Result {
    let operands = Elementwise::new(call, &[0, 1], out)?;
    if !operands.dtype.is_float() {
        return divide_integers(operands, i64::wrapping_div);
    }
    // A 16-bit quotient of two tensors is rounded before it is truncated.
    let single = call.tensor(1).map_or(true, |divisor| divisor.numel() == 1);
    with_float!(operands.dtype, F => {
        let dtype = if single { F::DTYPE } else { operands.dtype };
        operands.with_exact_scalars().zip(|a: F, b| Libm::<F>::trunc(dtype.round(a / b)))
    })
}

fn floor_divide(call: &Call<'_>, out: usize) -> Result {
    let operands = Elementwise::new(call, &[0, 1], out)?;
    if operands.dtype.is_float() {
        return with_float!(operands.dtype, F => {
            operands.with_exact_scalars().zip(floor_quotient::<F>)
        });
    }
    divide_integers(operands, |a, b| {
        a.wrapping_div(b) - i64::from(rounded_up(a.wrapping_rem(b), b))
    })
}

/// Python's `a // b`. The floor of `a / b` would be one too high where the division rounds up.
fn floor_quotient<F: Float>(a: F, b: F) -> F {
    let zero = F::default();
    if b == zero {
        return a / b;
    }
    let rest = a.fmod(b);
    let quotient = (a - rest) / b - if rounded_up(rest, b) { F::ONE } else { zero };
    match quotient.floor() {
        _ if quotient == zero => zero.copysign(a / b),
        whole if quotient - whole > F::from_f64(0.5) => whole + F::ONE,
        whole => whole,
    }
}

fn fmod(call: &Call<'_>) -> Result {
    if both(call)?.dtype.is_float() {
        return in_floats(call, libm::fmodf, libm::fmod);
    }
    divide_integers(both(call)?, i64::wrapping_rem)
}

/// The remainder with the sign of the divisor.
fn remainder(call: &Call<'_>) -> Result {
    fn adjust<L: Lane>(rest: L, divisor: L) -> L {
        if rounded_up(rest, divisor) { rest.plus(divisor) } else { rest }
    }

    if both(call)?.dtype.is_float() {
        return in_floats(call, |a, b| adjust(a.fmod(b), b), |a, b| adjust(a.fmod(b), b));
    }
    divide_integers(both(call)?, |a, b| adjust(a.wrapping_rem(b), b))
}

fn pow(call: &Call<'_>) -> Result {
    let operands = both(call)?;
    if operands.dtype.is_float() {
        return in_floats(call, libm::powf, libm::pow);
    }
    operands.zip(integer_power)
}

/// The usual exponents have exact forms, which PyTorch uses too.
fn pow_scalar(call: &Call<'_>) -> Result {
    let (exponent, dtype) = (call.scalar(1)?, both(call)?.dtype);
    if !dtype.is_float() {
        require(exponent.to_i64() >= 0, "an integer cannot be raised to a negative power")?;
        return pow(call);
    }
    let cube = matches!(exponent, Scalar::Int(3) | Scalar::Float(3.0));
    if (cube || exponent.to_f64() == 2.0)
        && floats::map(call, 2, move |x| x * x * if cube { x } else { 1.0 })?
    {
        return Ok(());
    }
    let base = Elementwise::new(call, &[0], 2)?.in_dtype(dtype);
    with_float!(dtype, F => {
        let power: fn(F, F) -> F = match exponent.to_f64() {
            2.0 => |x, _| x * x,
            3.0 => |x, _| x * x * x,
            0.5 => |x, _| Libm::<F>::sqrt(x),
            -0.5 => |x, _| 1.0 / Libm::<F>::sqrt(x),
            -1.0 => |x, _| 1.0 / x,
            -2.0 => |x, _| 1.0 / (x * x),
            _ => Libm::<F>::pow,
        };
        let exponent = dtype.convert(exponent);
        base.map(|x| power(x, exponent))
    })
}

fn integer_power(mut base: i64, exponent: i64) -> i64 {
    if exponent < 0 && base.unsigned_abs() != 1 {
        return 0;
    }
    let (mut result, mut bits) = (1, exponent.unsigned_abs());
    while bits != 0 {
        if bits & 1 != 0 {
            result = base.times(result);
        }
        (base, bits) = (base.times(base), bits >> 1);
    }
    result
}
