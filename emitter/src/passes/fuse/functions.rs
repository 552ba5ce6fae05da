//! Finds activation functions that arrive spelled out as several calls.

use std::f64::consts::PI;

use arenite_runtime::OperatorSet;
use arenite_runtime::ops::fused::Function;

use super::matching::{call, clamped, is_f32, maker, number, scaled, terms, unscaled, with_number};
use crate::error::Result;
use crate::graph::{Arg, Builder, Graph, ValueId};

pub(super) fn recognize_functions(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    graph.rewrite(operators, |b, node| {
        let Some((x, function)) = call(node).and_then(|call| spelled_out(b, call)) else {
            return Ok(None);
        };
        if !is_f32(b, x) || b.type_of(x) != b.type_of(node.outputs[0]) {
            return Ok(None);
        }
        Ok(Some(vec![b.call("arenite::activation", args![x, function.name()], b.ty(x)?)?]))
    })
}

/// The argument and the function of a call that is a [`Function`] by itself.
pub(super) fn applied(call: (&str, &[Arg])) -> Option<(ValueId, Function)> {
    let function = match call {
        ("aten::sigmoid", [_]) => Function::Sigmoid,
        ("aten::tanh", [_]) => Function::Tanh,
        ("aten::gelu", [_, Arg::Str(kind)]) if kind == "none" => Function::Gelu,
        ("aten::gelu", [_, Arg::Str(kind)]) if kind == "tanh" => Function::GeluTanh,
        ("arenite::activation", [_, Arg::Str(name)]) => Function::from_name(name)?,
        _ => return None,
    };
    Some((call.1[0].value()?, function))
}

fn spelled_out(b: &Builder, call: (&str, &[Arg])) -> Option<(ValueId, Function)> {
    let Some((inner, factor)) = scaled(b, call) else { return gated(b, call, 1.0) };
    match shifted_relu6(b, inner) {
        Some(x) if is_near(factor, 1.0 / 6.0) => Some((x, Function::Hardsigmoid)),
        _ => gated(b, maker(b, inner)?, factor),
    }
}

/// Matches `factor` times a product of x, perhaps scaled, and a gate of x.
fn gated(b: &Builder, call: (&str, &[Arg]), factor: f64) -> Option<(ValueId, Function)> {
    let ("aten::mul", &[Arg::Value(left), Arg::Value(right)]) = call else { return None };
    [(left, right), (right, left)].into_iter().find_map(|(other, gate)| {
        let (x, function, wanted) = gate_of(b, gate)?;
        let fits = |(base, scale): (ValueId, f64)| base == x && is_near(factor * scale, wanted);
        (fits((other, 1.0)) || fits(unscaled(b, other))).then_some((x, function))
    })
}

/// The x that `gate` is made from, and a function that is x times the gate times a factor.
fn gate_of(b: &Builder, gate: ValueId) -> Option<(ValueId, Function, f64)> {
    match applied(maker(b, gate)?) {
        Some((x, Function::Sigmoid)) => Some((x, Function::Silu, 1.0)),
        Some((x, Function::Hardsigmoid)) => Some((x, Function::Hardswish, 1.0)),
        _ => (shifted_relu6(b, gate).map(|x| (x, Function::Hardswish, 1.0 / 6.0)))
            .or_else(|| Some((tanh_gate(b, gate)?, Function::GeluTanh, 0.5))),
    }
}

/// The x of `clamp(x + 3, 0, 6)`, which may be two clamps.
fn shifted_relu6(b: &Builder, value: ValueId) -> Option<ValueId> {
    let (outer, bounds) = clamped(b, maker(b, value)?)?;
    let (shifted, [min, max]) = match clamped(b, maker(b, outer)?) {
        Some((inner, first)) => (inner, first.map(|bound| bound.clamp(bounds[0], bounds[1]))),
        None => (outer, bounds),
    };
    offset_by(b, shifted, 3.0).filter(|_| (min, max) == (0.0, 6.0))
}

/// The x of `1 + tanh(√(2/π) (x + 0.044715 x³))`.
fn tanh_gate(b: &Builder, value: ValueId) -> Option<ValueId> {
    let (argument, Function::Tanh) = applied(maker(b, offset_by(b, value, 1.0)?)?)? else {
        return None;
    };
    let (sum, slope) = unscaled(b, argument);
    let [x, cubic] = terms(b, maker(b, sum)?)?;
    let (cube, coefficient) = unscaled(b, cubic.value()?);
    let ("aten::pow", [base, exponent]) = maker(b, cube)? else { return None };
    let fits = is_near(slope, (2.0 / PI).sqrt()) && is_near(coefficient, 0.044715);
    x.value().filter(|_| fits && base == x && number(b, exponent) == Some(3.0))
}

/// The x of `x + offset`.
fn offset_by(b: &Builder, value: ValueId, offset: f64) -> Option<ValueId> {
    let (x, found) = with_number(b, terms(b, maker(b, value)?)?)?;
    (found == offset).then_some(x)
}

/// Whether two constants differ by no more than rounding to `f32`.
fn is_near(found: f64, wanted: f64) -> bool {
    (found / wanted - 1.0).abs() <= f64::from(f32::EPSILON)
}
