//! Conditions that a program checks as it runs.
//!
//! Stock ExecuTorch has no operator for this. But its `gelu` fails cleanly when it does not know
//! the approximation asked for, and logs that text. So a failed assertion calls `gelu` on an empty
//! tensor, with its message for the approximation.

use arenite_runtime::DType;
use arenite_runtime::format::fields::ASSERTION_PREFIX;

use super::Builder;
use crate::error::Result;
use crate::graph::dim::Atom;
use crate::graph::{Arg, Constant, Dim, Node, TensorType, Type, ValueId};

/// How far back a proof follows arithmetic.
const MAX_PROOF_DEPTH: usize = 8;

impl Node {
    /// Whether it is the call that a failed assertion makes.
    pub(crate) fn is_failure(&self) -> bool {
        matches!(self.as_call(), Some(("aten::gelu.out", [_, Arg::Str(text)])) if text.starts_with(ASSERTION_PREFIX))
    }
}

impl Builder {
    /// Makes the call fail with this message unless `condition`, a truth or a tensor of one
    /// element, holds.
    pub(crate) fn assert(&mut self, condition: &Arg, message: &str) -> Result<()> {
        match condition {
            Arg::Scalar(fixed) if fixed.to_bool() => Ok(()),
            Arg::Value(truth) if self.always_holds(*truth).is_some() => Ok(()),
            Arg::Value(truth) => self.fail_unless(*truth, message),
            _ => self.fail(message),
        }
    }

    /// Checks what the runtime cannot tell from an input's upper bounds: that the fixed sizes of a
    /// dynamic input are exact, that minimums hold, and that sizes with one symbol agree.
    pub(crate) fn assert_input_sizes(&mut self) -> Result<()> {
        let mut sizes = Vec::new();
        for input in self.graph.inputs.iter().filter_map(|input| input.arg.value()) {
            let ty = self.ty(input)?;
            if !ty.is_static() {
                sizes.extend(ty.dims.into_iter().enumerate().map(|(axis, dim)| (input, axis, dim)));
            }
        }
        // A bare symbol is read from its first dimension, and one such as `2*n` only if none has it.
        sizes.sort_by_key(|(.., dim)| {
            dim.linear().is_none_or(|(_, scale, shift)| (scale, shift) != (1, 0))
        });
        let mut sources: Vec<(Dim, String)> = Vec::new();
        for (input, axis, dim) in sizes {
            let place = format!("dimension {axis} of input {:?}", self.graph.values[input].name);
            let size = self.read_size(input, axis)?;
            let linear = dim.linear();
            let source = sources
                .iter()
                .find(|(known, _)| linear.as_ref().is_some_and(|(symbol, ..)| known == symbol));
            let message = match (linear, source) {
                (Some((symbol, scale, shift)), None) => {
                    self.assert_form(size, (&symbol, scale, shift), &place)?;
                    sources.push((symbol, place));
                    continue;
                }
                (Some((_, 1, 0)), Some((_, other))) => format!("{place} must equal {other}"),
                (Some((symbol, ..)), Some((_, other))) => {
                    format!("{place} must be {dim:?}, where {other} sets {symbol:?}")
                }
                (None, _) => format!("{place} must be {dim:?}"),
            };
            let wanted = match dim.terms()[..] {
                [([] | [Atom::Symbol { .. }], 1)] | [([], _)] => self.compute_size(&dim)?,
                _ => self.compose_size(&dim)?.into(),
            };
            self.fail_unless_size("eq", size, wanted, &message)?;
        }
        Ok(())
    }

    /// Checks an integer that the caller gives against the bounds in its type. As with sizes, a
    /// minimum of zero is only what PyTorch assumes while it traces.
    pub(crate) fn assert_range(&mut self, number: ValueId, place: &str) -> Result<()> {
        let Some(size) = self.size_of(&number.into()) else { return Ok(()) };
        let (least, most) = size.range().into_inner();
        if least > 0 {
            let message = format!("{place} must be at least {least}");
            self.fail_unless_size("ge", number, least.into(), &message)?;
        }
        if most < i64::MAX {
            let message = format!("{place} must be at most {most}");
            self.fail_unless_size("le", number, most.into(), &message)?;
        }
        Ok(())
    }

    /// Checks that a size is `scale * symbol + shift` for a symbol in its range, and solves for it.
    fn assert_form(&mut self, size: ValueId, form: (&Dim, i64, i64), place: &str) -> Result<()> {
        let (symbol, scale, shift) = form;
        let dim = symbol.clone() * scale + shift;
        if let least @ 1.. = *dim.range().start() {
            self.fail_unless_size(
                "ge",
                size,
                least.into(),
                &format!("{place} must be at least {least}"),
            )?;
        }
        if dim != *symbol {
            let scaled = self.primitive("sub", args![size, shift], Type::Int(None))?;
            self.primitive("floordiv", args![scaled, scale], Type::Int(Some(symbol.clone())))?;
            let rest = self.primitive("mod", args![scaled, scale], Type::Int(None))?;
            self.fail_unless_size(
                "eq",
                rest,
                0.into(),
                &format!("{place} must have the form {dim:?}"),
            )?;
        }
        Ok(())
    }

    fn fail_unless_size(
        &mut self,
        test: &str,
        size: ValueId,
        other: Arg,
        message: &str,
    ) -> Result<()> {
        let holds = self.primitive(test, args![size, other], Type::Bool)?;
        self.fail_unless(holds, message)
    }

    /// Makes the call fail with this message if `truth` holds.
    pub(crate) fn fail_if(&mut self, truth: ValueId, message: &str) -> Result<()> {
        self.cond(truth, |b| b.fail(message).map(|()| Vec::new()), |_| Ok(Vec::new())).map(drop)
    }

    fn fail_unless(&mut self, truth: ValueId, message: &str) -> Result<()> {
        self.cond(truth, |_| Ok(Vec::new()), |b| b.fail(message).map(|()| Vec::new())).map(drop)
    }

    fn fail(&mut self, message: &str) -> Result<()> {
        let nothing = self.constant(Constant::new::<f32>(&[0], &[])?);
        let args = args![nothing, &*format!("{ASSERTION_PREFIX}{message}")];
        self.call("gelu", args, TensorType::new(DType::F32, [0])).map(drop)
    }

    /// Proves a comparison of sizes.
    fn always_holds(&self, truth: ValueId) -> Option<()> {
        let (operator, [a, b]) = self.producer(truth)?.as_call()? else { return None };
        let (a, b) = (self.certain(a, MAX_PROOF_DEPTH)?, self.certain(b, MAX_PROOF_DEPTH)?);
        let holds = match primitive_name(operator)? {
            "eq" => a == b,
            "le" => a.at_most(&b),
            "ge" => b.at_most(&a),
            "lt" => (a + 1).at_most(&b),
            "gt" => (b + 1).at_most(&a),
            _ => false,
        };
        holds.then_some(())
    }

    /// What is certain of an integer. Its type may say more, but PyTorch learns that from the very
    /// assertions that are in question.
    fn certain(&self, arg: &Arg, depth: usize) -> Option<Dim> {
        let Arg::Value(value) = arg else { return arg.int().map(Dim::from) };
        match self.producer(*value)?.as_call()? {
            ("aten::sym_size.int", [Arg::Value(x), axis]) => {
                let ty = self.ty(*x).ok()?;
                let size = ty.dim(axis.int()?).ok()?;
                if self.graph.inputs.iter().any(|input| input.arg.value() == Some(*x)) {
                    return Some(size);
                }
                // No kernel outgrows its tensor's elements, which bounds a lone dynamic size.
                let is_lone =
                    ty.dims.iter().filter(|dim| dim.fixed().is_none_or(|n| n == 0)).count() == 1;
                let most = if is_lone { *size.range().end() } else { i64::MAX };
                Some(Dim::dynamic(&format!("{value:?}"), 0..=most))
            }
            (operator, [a, b]) => {
                let depth = depth.checked_sub(1)?;
                let (a, b) = (self.certain(a, depth)?, self.certain(b, depth)?);
                match primitive_name(operator)? {
                    "add" => Some(a + b),
                    "sub" => Some(a - b),
                    "mul" if a.terms().len() * b.terms().len() <= 16 => Some(a * b),
                    "floordiv" => Some(a.floor_div(&b)),
                    "mod" => Some(a.modulo(&b)),
                    _ => None,
                }
            }
            _ => None,
        }
    }
}

fn primitive_name(operator: &str) -> Option<&str> {
    operator.strip_prefix("executorch_prim::")?.strip_suffix(".Scalar")
}
