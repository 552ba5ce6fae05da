//! Checks what tracing took for granted about the inputs, as PyTorch's own `module()` does.
//!
//! Where Python branched on a dynamic size, the graph has only the branch of the example inputs. The
//! export keeps each such condition as Python source: `(L['x'].size()[0] % 2) == 0`.

use std::collections::HashMap;

use arenite_runtime::Scalar;
use arenite_runtime::limits::clipped;

use crate::error::Result;
use crate::graph::{Arg, Builder, Type};

/// Parsing recurses.
const MAX_DEPTH: usize = 64;

/// Each infix symbol, from the loosest binding to the tightest.
const INFIX: &[&[&str]] = &[
    &["or "],
    &["and "],
    &["==", "!=", "<=", ">=", "<", ">"],
    &["+", "-"],
    &["*", "//", "/", "%"],
];

/// Asserts each guard on `inputs`, which are the user's with their placeholders' names, and come
/// from these `parameters` of `forward`. A guard that is about more than sizes and numbers, such as
/// strides, is passed over.
pub(super) fn assert_all(
    b: &mut Builder,
    guards: &[String],
    parameters: &[String],
    inputs: &[(&str, Arg)],
) -> Result<()> {
    let by_name = inputs.iter().map(|(name, arg)| (name.to_string(), arg));
    let by_position = inputs.iter().zip(0..).map(|((_, arg), n)| (format!("flat_args_{n}"), arg));
    let inputs = by_position.chain(by_name).collect();
    for guard in guards {
        let mut parser = Parser { b, parameters, inputs: &inputs, rest: guard };
        if let Some(holds) = parser.infix(0, 0).filter(|_| parser.rest.is_empty()) {
            b.assert(&holds, &format!("it was traced for inputs L with {}", clipped(guard)))?;
        }
    }
    Ok(())
}

struct Parser<'a> {
    b: &'a mut Builder,
    parameters: &'a [String],
    inputs: &'a HashMap<String, &'a Arg>,
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn infix(&mut self, level: usize, depth: usize) -> Option<Arg> {
        let Some(symbols) = INFIX.get(level) else { return self.operand(depth + 1) };
        let mut left = self.infix(level + 1, depth)?;
        while let Some(symbol) = symbols.iter().find(|symbol| self.take(symbol)) {
            let right = self.infix(level + 1, depth)?;
            left = self.combine(symbol.trim(), left, right)?;
        }
        Some(left)
    }

    fn operand(&mut self, depth: usize) -> Option<Arg> {
        if depth > MAX_DEPTH {
            return None;
        } else if self.take("L") {
            return self.input();
        } else if self.take("not ") {
            let truth = self.operand(depth + 1)?;
            return self.apply("sym_not", vec![truth]);
        } else if self.take("-") {
            return match self.operand(depth + 1)? {
                Arg::Scalar(Scalar::Int(number)) => number.checked_neg().map(Arg::from),
                number => self.apply("neg", vec![number]),
            };
        }
        let word = self.word();
        if !self.take("(") {
            let number = word.parse().map(Scalar::Int).or_else(|_| word.parse().map(Scalar::Float));
            return number.ok().map(Arg::Scalar);
        }
        let mut result = self.infix(0, depth)?;
        while self.take(",") {
            let next = self.infix(0, depth)?;
            result = self.combine(word, result, next)?;
        }
        self.take(")").then(|| self.function(word, result))?
    }

    /// Reads a path such as `['batch'][0].size()[1]`, whose placeholder would be `batch_0`.
    fn input(&mut self) -> Option<Arg> {
        let mut keys = Vec::new();
        let is_size = loop {
            if self.take(".size()[") {
                break true;
            } else if self.take("[") {
                keys.push(self.until(']')?.trim_matches(['\'', '"']));
            } else if self.take(".") {
                keys.push(self.take_while(|letter| letter.is_alphanumeric() || letter == '_'));
            } else {
                break false;
            }
        };
        let input = (*self.inputs.get(&self.placeholder(&keys))?).clone();
        if !is_size {
            return self.b.number_dtype(&input).map(|_| input);
        }
        let axis: usize = self.until(']')?.parse().ok()?;
        let x = input.value().filter(|&x| self.b.ty(x).is_ok_and(|ty| axis < ty.rank()))?;
        self.b.read_size(x, axis).ok().map(Arg::Value)
    }

    /// The name that PyTorch gives the input at this path.
    fn placeholder(&self, keys: &[&str]) -> String {
        let plain = |name: &str| {
            name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_").to_lowercase()
        };
        // An item of `**kwargs` counts as a parameter itself.
        let parameter = keys.iter().take(2).enumerate().find_map(|(depth, key)| {
            Some((depth, self.parameters.iter().position(|name| name == key)?))
        });
        let (depth, position) = parameter.unwrap_or_default();
        let name = plain(&keys[depth..].join("_"));
        match self.parameters[..position].iter().filter(|other| plain(other) == name).count() {
            0 => name,
            namesakes => format!("{name}_{namesakes}"),
        }
    }

    fn function(&mut self, name: &str, x: Arg) -> Option<Arg> {
        let rounding = match name {
            "" | "max" | "min" => return Some(x),
            "torch.sym_float" => return self.apply("sym_float", vec![x]),
            "abs" => {
                return self.apply("neg", vec![x.clone()]).and_then(|y| self.combine("max", x, y));
            }
            "math.floor" => {
                let negated = self.apply("neg", vec![x])?;
                return self
                    .function("math.ceil", negated)
                    .and_then(|up| self.apply("neg", vec![up]));
            }
            "math.ceil" => "ceil",
            "math.trunc" => "trunc",
            "round" => "round",
            _ => return None,
        };
        // Stock ExecuTorch rounds only floats.
        let float = self.apply("sym_float", vec![x])?;
        self.apply(rounding, vec![float])
    }

    fn combine(&mut self, symbol: &str, left: Arg, right: Arg) -> Option<Arg> {
        let operator = match symbol {
            "or" => return self.apply("sym_ite", args![left, true, right]),
            "and" => return self.apply("sym_ite", args![left, right, false]),
            "!=" => {
                let equal = self.apply("eq", vec![left, right])?;
                return self.apply("sym_not", vec![equal]);
            }
            "==" => "eq",
            "<=" => "le",
            ">=" => "ge",
            "<" => "lt",
            ">" => "gt",
            "+" => "add",
            "-" => "sub",
            "*" => "mul",
            "/" => "truediv",
            "//" => "floordiv",
            "%" => "mod",
            "max" => "sym_max",
            "min" => "sym_min",
            _ => return None,
        };
        self.apply(operator, vec![left, right])
    }

    fn apply(&mut self, operator: &str, args: Vec<Arg>) -> Option<Arg> {
        let has_float = self.b.result_type(&args)?.is_float();
        let ty = match operator {
            "eq" | "le" | "ge" | "lt" | "gt" | "sym_not" | "sym_ite" => Type::Bool,
            "ceil" | "trunc" | "round" => Type::Int(None),
            _ if has_float || matches!(operator, "truediv" | "sym_float") => Type::Float,
            _ => Type::Int(None),
        };
        self.b.primitive(operator, args, ty).ok().map(Arg::Value)
    }

    fn take(&mut self, symbol: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    /// A number, or the name of a function.
    fn word(&mut self) -> &'a str {
        self.take_while(|letter| letter.is_alphanumeric() || "._".contains(letter))
    }

    fn take_while(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self
            .rest
            .split_at(self.rest.find(|letter| !belongs(letter)).unwrap_or(self.rest.len()));
        taken
    }

    /// Takes `end` too, and gives what comes before it.
    fn until(&mut self, end: char) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end)?;
        Some(taken)
    }
}

#[cfg(test)]
mod tests {
    use arenite_runtime::{Bytes, DType, Model, Tensor, ops};

    use super::*;
    use crate::{Dim, Options, TensorType, compile};

    /// Whether a program with this guard, in which `$` is its input's length, takes a length of 7.
    fn admits_seven(guard: &str) -> bool {
        let mut b = Builder::new();
        let x = b.input("x", TensorType::new(DType::F32, [Dim::dynamic("n", 0..=9)]));
        let guard = guard.replace('$', "L['Batch']['a b'][0].size()[0]");
        let parameters = ["Batch", "k", "K"].map(String::from);
        let inputs = [("batch_a_b_0", x.into()), ("k", 1.into()), ("k_1", x.into())];
        assert_all(&mut b, &[guard], &parameters, &inputs).unwrap();
        b.output("x", x);
        let program = compile([("forward", b.finish().unwrap())], &Options::default()).unwrap();
        let bytes = Bytes::copy_of(&program.to_bytes()).unwrap();
        let mut model = Model::load(bytes, "forward", ops::ALL).unwrap();
        model.set_input(0, Tensor::new(&[7], &[0.0_f32; 7]).unwrap()).unwrap();
        model.execute().is_ok()
    }

    #[test]
    fn a_guard_means_what_it_does_in_python() {
        for guard in [
            "($ % 2) != 0",
            "1 + (((-1) + $) // 4)*3 == 4",
            "(2 - $) % 3 == 1",
            "$ > 8 or $ >= 7 and $ < 8",
            "max(1, $, 3) - min(2, $) == abs(2 - $)",
            "math.floor($ / 2) + math.ceil($ / 2) + math.trunc(0.5*torch.sym_float($)) == 10",
            "L['flat_args'][0].size()[0] <= 7",
            "L['K'].size()[0] == 7*L['k']",
            "L['kwargs']['K'].size()[0] == 7",
        ] {
            assert!(admits_seven(guard), "{guard}");
            assert!(!admits_seven(&format!("not ({guard})")), "{guard}");
        }
    }

    #[test]
    fn a_guard_that_cannot_be_read_is_passed_over() {
        let deep = "(".repeat(100_000);
        for guard in ["L['batch_a_b_0'].stride()[0] == 5", "L['y'] == 5", "$ == 5 5", "$ ==", &deep]
        {
            assert!(admits_seven(guard), "{guard}");
        }
    }
}
