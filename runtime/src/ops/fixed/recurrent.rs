//! Layers with state, which they update in place and with no scratch.

use super::pointwise::Curve;
use super::{Bounds, multipliers, word};
use crate::fixed::Multiplier;
use crate::linalg::{Real, Total};
use crate::ops::dense::EMPTY;
use crate::ops::engine::{Result, expect_shape, expect_size, require};
use crate::simd::{HAS_VECTORS, vectorized};
use crate::{Call, DType, Element, KernelError};

const GATES: usize = 4;

/// A gate's weights and what they multiply: first the input, then the hidden state.
type Factors<'f, T, W> = [(&'f [T], &'f [W]); 2];

/// `step` is given each gate's factors and bias, and a unit's cell. It gives the unit's output.
fn run_lstm<T: Element, W: Element, B: Element, C: Element>(
    call: &Call<'_>,
    step: impl Fn([(Factors<'_, T, W>, B); GATES], &mut C) -> T,
) -> Result {
    let ([batch, time, inputs], [_, units]) = (call.tensor(2)?.dims()?, call.tensor(0)?.dims()?);
    let shapes: [&[usize]; 4] =
        [&[batch, units], &[units, GATES, inputs], &[units, GATES, units], &[units, GATES]];
    for (position, shape) in [(0, 0), (1, 0), (3, 1), (4, 2), (5, 3)] {
        expect_shape(shapes[shape], &call.tensor(position)?.shape())?;
    }
    if time.min(units).min(inputs) == 0 {
        return Err(EMPTY);
    }
    let (first, input) = (call.tensor(1)?.data::<T>()?, call.tensor(2)?.data::<T>()?);
    let (weights, bias) =
        ([call.tensor(3)?.data::<W>()?, call.tensor(4)?.data()?], call.tensor(5)?.data::<B>()?);
    let position = call.operator().first_output();
    let cells = call.copy_to_output(0, position)?.data::<C>()?;
    let out = call.output(position + 1, &[batch, time, units])?.data::<T>()?;
    for (row, input) in input.chunks_exact(inputs).enumerate() {
        let ((done, out), start) = (out.split_at_mut(row * units), row / time * units);
        let hidden =
            if row % time == 0 { &first[start..][..units] } else { &done[done.len() - units..] };
        for (unit, (cell, out)) in cells[start..][..units].iter_mut().zip(out).enumerate() {
            let gate = |gate| {
                let at = unit * GATES + gate;
                (
                    [(input, &weights[0][at * inputs..]), (hidden, &weights[1][at * units..])],
                    bias[at],
                )
            };
            *out = step(core::array::from_fn(gate), cell);
        }
    }
    Ok(())
}

pub(super) fn float_lstm(call: &Call<'_>) -> Result {
    let (clip, sigmoid) = (call.float(6)? as f32, |x: f32| 1.0 / (1.0 + Real::exp(-x)));
    let sum = |(factors, bias): (Factors<'_, f32, f32>, f32)| {
        let mut total = Total::<f32>::default();
        for (values, weights) in factors {
            for (values, weights) in values.chunks(32).zip(weights.chunks(32)) {
                total.add(values.iter().zip(weights).map(|(value, weight)| value * weight).sum());
            }
        }
        total.value() + bias
    };
    run_lstm(call, |gates, cell: &mut f32| {
        let [input, forget, update, output] = gates.map(sum);
        let next = sigmoid(forget) * *cell + sigmoid(input) * libm::tanhf(update);
        *cell = if next.abs() > clip { clip.copysign(next) } else { next };
        sigmoid(output) * libm::tanhf(*cell)
    })
}

pub(super) fn lstm(call: &Call<'_>) -> Result {
    match call.tensor(2)?.dtype() {
        DType::I8 => integer_lstm(call, |(values, weights), center, bias: i32, scale| {
            scale.apply(dot::<i8, i8>(values, center, weights).wrapping_add(bias))
        }),
        DType::I16 if const { DType::I64.is_linked() } => {
            integer_lstm(call, |(values, weights), center, bias: i64, scale| {
                // So few products cannot overflow 32 bits.
                let runs = values.chunks(128).zip(weights.chunks(128));
                let sums = runs.map(|(values, weights)| dot::<i16, i8>(values, center, weights));
                scale.apply_wide(sums.fold(bias, |total, sum| total.wrapping_add(sum.into())))
            })
        }
        other => Err(KernelError::UnsupportedDType(other)),
    }
}

fn integer_lstm<T: Element, B: Element>(
    call: &Call<'_>,
    steps: impl Fn((&[T], &[i8]), i32, B, Multiplier) -> i32,
) -> Result {
    let (clip, scales, curve) = (word(call, 6)?, multipliers::<12>(call, 7)?, Curve::at(call, 8)?);
    let (centers, short) =
        ([word(call, 9)?, word(call, 10)?], |value| Bounds::of::<i16>(0).level(value));
    let [.., forgetting, adding, showing, into_tanh] = *scales;
    let clipped = Bounds { zero_point: 0, range: [clip.saturating_neg(), clip] };
    run_lstm(call, |gates, cell: &mut i16| {
        let [input, forget, update, output] = core::array::from_fn(|gate| {
            let ([own, hidden], bias) = gates[gate];
            let own = short(steps(own, centers[0], bias, scales[gate]));
            short(own + short(steps(hidden, centers[1], B::zeroed(), scales[GATES + gate])))
        });
        let gated = |gate, value: i32| curve.sigmoid(gate, Curve::FROM_GATE).wrapping_mul(value);
        let kept = short(forgetting.apply(gated(forget, (*cell).into())));
        let added = short(adding.apply(gated(input, curve.tanh(update, Curve::FROM_GATE))));
        *cell = short(clipped.level(kept + added)) as i16;
        let shown = showing.apply(gated(output, curve.tanh((*cell).into(), into_tanh)));
        Bounds::of::<T>(centers[1]).level(shown).cast()
    })
}

pub(super) fn svdf<T: Element + Into<i32>>(call: &Call<'_>) -> Result {
    let (input, weights, time_weights) = (call.tensor(1)?, call.tensor(2)?, call.tensor(3)?);
    let ([batch, inputs], [filters, memory]) = (input.dims()?, time_weights.dims()?);
    let (bias, &[into_state, into_output]) =
        (call.tensor(4)?.data::<i32>()?, multipliers(call, 5)?);
    let rank = filters.checked_div(bias.len()).unwrap_or(0);
    require(
        rank * bias.len() == filters && rank.min(memory) > 0,
        "each output needs as many filters",
    )?;
    expect_shape(&[filters, inputs], &weights.shape())?;
    let (input, weights, time_weights) =
        (input.data::<i8>()?, weights.data::<i8>()?, time_weights.data::<T>()?);
    let (center, state_center, bounds) =
        (word(call, 6)?, word(call, 7)?, Bounds::of::<i8>(word(call, 8)?));
    let state = call.copy_to_output(0, 9)?.data::<T>()?;
    expect_size(batch.saturating_mul(time_weights.len()), state.len())?;
    let out = call.output(10, &[batch, bias.len()])?.data::<i8>()?;
    for (nth, (state, out)) in state.chunks_exact_mut(rank * memory).zip(out).enumerate() {
        let (input, unit) = (&input[nth / bias.len() * inputs..][..inputs], nth % bias.len());
        state.copy_within(1.., 0);
        for (filter, past) in (unit * rank..).zip(state.chunks_exact_mut(memory)) {
            let newest = into_state.apply(dot(input, center, &weights[filter * inputs..]));
            past[memory - 1] = Bounds::of::<T>(0).level(newest).wrapping_add(state_center).cast();
        }
        let sum = dot(state, state_center, &time_weights[unit * state.len()..]);
        *out = bounds.level(into_output.apply(sum.wrapping_add(bias[unit]))) as i8;
    }
    Ok(())
}

/// Of `values` less their zero point, and as many `weights`.
fn dot<T: Copy + Into<i32>, W: Copy + Into<i32>>(values: &[T], center: i32, weights: &[W]) -> i32 {
    let add = |sum: i32, (&value, &weight): (&T, &W)| {
        sum.wrapping_add(value.into().wrapping_sub(center).wrapping_mul(weight.into()))
    };
    if HAS_VECTORS {
        return vectorized(
            #[inline(always)]
            move || values.iter().zip(weights).fold(0, add),
        );
    }
    // Spelled out, which a build for size would otherwise not do.
    let (fours, rest) = values.as_chunks::<4>();
    let sum = fours
        .iter()
        .zip(weights.as_chunks::<4>().0)
        .fold(0, |sum, ([a, b, c, d], [e, f, g, h])| {
            add(add(add(add(sum, (a, e)), (b, f)), (c, g)), (d, h))
        });
    rest.iter().zip(&weights[values.len() - rest.len()..]).fold(sum, add)
}
