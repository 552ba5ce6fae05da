//! Activation functions.

use core::f64::consts::{FRAC_1_SQRT_2, FRAC_2_SQRT_PI};

use libm::Libm;

use super::engine::{
    CHUNK, Elements, Elementwise, Float, Result, floats, greater, quads, real_axis, require,
};
use super::math::{signed, tuned};
use crate::format::fields::ASSERTION_PREFIX;
use crate::simd::{self, Level};
use crate::{Call, Element, KernelError, Operator, TensorMut};

operators! {
    RELU =
        unary!("relu", |call| signed(call, |x| greater(x, 0.0), |x| greater(x, 0.0), |x| x.max(0)))
            .with_idiom(|call| quads::map(call, |quads| quads.each(|x, _| greater(x, 0.0))));
    LEAKY_RELU = Operator::new(
        "aten::leaky_relu.out(reuse Tensor self, Scalar negative_slope=0.01, out Tensor out)",
        leaky_relu,
    );
    ELU = Operator::new(
        "aten::elu.out(reuse Tensor self, Scalar alpha=1, Scalar scale=1, Scalar input_scale=1, \
         out Tensor out)",
        elu,
    );
    GELU = Operator::new(
        "aten::gelu.out(reuse Tensor self, str approximate=none, out Tensor out)",
        gelu,
    );
    SIGMOID = unary!("sigmoid", |call| tuned(call, 1, simd::sigmoid, sigmoid));
    LOGIT =
        Operator::new("aten::logit.out(reuse Tensor self, float? eps=None, out Tensor out)", logit);
    GLU = Operator::new("aten::glu.out(Tensor self, int dim=-1, out Tensor out)", glu);
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

fn leaky_relu(call: &Call<'_>) -> Result {
    fn leak<F: Float>(slope: F) -> impl Fn(F) -> F {
        move |x| if x > F::default() { x } else { x * slope }
    }

    let slope = call.scalar(1)?;
    if floats::map(call, 2, leak(f32::from_scalar(slope)))? {
        return Ok(());
    }
    let input = Elementwise::new(call, &[0], 2)?.floating();
    with_float!(input.dtype, F => input.map(leak(F::from_scalar(slope))))
}

fn elu(call: &Call<'_>) -> Result {
    let input = Elementwise::new(call, &[0], 4)?.floating();
    with_float!(input.dtype, F => {
        let number = |position| call.scalar(position).map(F::from_scalar);
        let (alpha, scale, input_scale) = (number(1)?, number(2)?, number(3)?);
        input.map(|x: F| {
            if x > 0.0 { x * scale } else { Libm::<F>::expm1(x * input_scale) * (alpha * scale) }
        })
    })
}

fn gelu(call: &Call<'_>) -> Result {
    match call.string(1)? {
        "none" => tuned(call, 2, simd::gelu, |x| 0.5 * x * (1.0 + libm::erf(x * FRAC_1_SQRT_2))),
        "tanh" => tuned(call, 2, simd::gelu_tanh, |x| {
            let inner = FRAC_2_SQRT_PI * FRAC_1_SQRT_2 * (x + 0.044715 * x * x * x);
            0.5 * x * (1.0 + libm::tanh(inner))
        }),
        text if text.starts_with(ASSERTION_PREFIX) => Err(KernelError::Assertion),
        _ => Err(KernelError::Invalid("the approximation must be none or tanh")),
    }
}

fn logit(call: &Call<'_>) -> Result {
    let input = Elementwise::new(call, &[0], 2)?.floating();
    let margin = call.optional(1, Call::float)?.filter(|&eps| eps >= 0.0);
    with_float!(input.dtype, F => {
        input.map(|x: F| {
            let x = match margin.map(f64::cast::<F>) {
                Some(margin) if x < margin => margin,
                Some(margin) if x > 1.0 - margin => 1.0 - margin,
                _ => x,
            };
            Libm::<F>::log(x / (1.0 - x))
        })
    })
}

/// The first half of a dimension times the sigmoid of the second.
fn glu(call: &Call<'_>) -> Result {
    let input = call.tensor(0)?;
    let mut shape = input.shape();
    let axis = real_axis(&shape, call.int(1)?)?;
    require(shape[axis].is_multiple_of(2), "the dimension to halve must have an even size")?;
    shape[axis] /= 2;
    let (out, half) = (call.output(2, &shape)?, crate::shape::numel(&shape[axis..]));
    if input.dtype().is_double() {
        gate(Elements::of(&input)?, out, half, |x| x.iter_mut().for_each(|x| *x = sigmoid(*x)));
    } else {
        gate(Elements::of(&input)?, out, half, |x| simd::sigmoid(Level::current(), x));
    }
    Ok(())
}

fn gate<F: Float>(input: Elements<'_>, mut out: TensorMut<'_>, half: usize, squash: fn(&mut [F])) {
    let [gates, values] = &mut [[F::default(); CHUNK]; 2];
    for row in 0..out.numel().checked_div(half).unwrap_or(0) {
        for first in (0..half).step_by(CHUNK) {
            let (start, len) = (2 * row * half + first, CHUNK.min(half - first));
            let (gates, values) = (&mut gates[..len], input.read(start, &mut values[..len]));
            input.load(start + half, gates);
            squash(gates);
            gates.iter_mut().zip(values).for_each(|(gate, &value)| *gate = *gate * value);
            out.store(row * half + first, gates);
        }
    }
}
