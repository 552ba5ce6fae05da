//! Checks what tracing took for granted about the inputs, as PyTorch's own `module()` does.
//!
//! Where Python branched on a dynamic size, the graph has only the branch of the example inputs. The
//! export keeps each such condition as Python source: `(L['x'].size()[0] % 2) == 0`.

use arenite_runtime::Scalar;
use arenite_runtime::limits::clipped;

use super::paths::Paths;
use crate::decompose::{AtenCall, Decompositions};
use crate::error::{Result, unsupported};
use crate::graph::{Arg, Builder, Type};

/// Parsing recurses.
const MAX_DEPTH: usize = 64;

/// Each infix symbol and its function in Python's `operator`, from the loosest binding to the tightest.
const INFIX: &[&[(&str, &str)]] = &[
    &[("or ", "or_")],
    &[("and ", "and_")],
    &[("==", "eq"), ("!=", "ne"), ("<=", "le"), (">=", "ge"), ("<", "lt"), (">", "gt")],
    &[("|", "or_")],
    &[("^", "xor")],
    &[("&", "and_")],
    &[("<<", "lshift"), (">>", "rshift")],
    &[("+", "add"), ("-", "sub")],
    &[("*", "mul"), ("//", "floordiv"), ("/", "truediv"), ("%", "mod")],
];
/// The level of comparisons, which `not` applies to.
const COMPARISONS: usize = 2;

/// Asserts each guard on the user's `inputs`. One that cannot be checked is an error.
pub(super) fn assert_all(
    b: &mut Builder,
    guards: &[String],
    paths: &Paths<'_>,
    inputs: &[Arg],
) -> Result<()> {
    let decompositions = &Decompositions::new();
    for guard in guards.iter().filter(|guard| !is_about_memory(guard)) {
        let mut parser = Parser { b, decompositions, paths, inputs, rest: guard };
        let holds = parser.expression(0).filter(|_| parser.rest.trim().is_empty());
        let holds = holds.ok_or_else(|| {
            unsupported!(
                "the export holds only for inputs L with {}, which arenite cannot check; export it \
                 from contiguous examples, with those sizes fixed or with `torch.cond` for the branch",
                clipped(guard)
            )
        })?;
        b.assert(&holds, &format!("it was traced for inputs L with {}", clipped(guard)))?;
    }
    Ok(())
}

/// Whether a guard says how an example lay in memory, as a slice of a larger tensor. A program's
/// inputs have no strides: it answers as PyTorch does for the same values laid out like the example.
fn is_about_memory(guard: &str) -> bool {
    let compares_base = guard.contains("._base.") && !guard.contains(['%', '/', '<', '>']);
    compares_base || guard.contains(".stride()[") || guard.contains(".storage_offset()")
}

struct Parser<'a> {
    b: &'a mut Builder,
    decompositions: &'a Decompositions,
    paths: &'a Paths<'a>,
    inputs: &'a [Arg],
    rest: &'a str,
}

impl<'a> Parser<'a> {
    fn expression(&mut self, depth: usize) -> Option<Arg> {
        let value = self.infix(0, depth)?;
        if !self.take("if ") {
            return Some(value);
        }
        let condition = self.infix(0, depth)?;
        let other = self.take("else ").then(|| self.expression(depth + 1))??;
        self.apply("torch.sym_ite", vec![condition, value, other])
    }

    fn infix(&mut self, level: usize, depth: usize) -> Option<Arg> {
        let Some(symbols) = INFIX.get(level) else { return self.power(depth + 1) };
        if level == COMPARISONS && depth <= MAX_DEPTH && self.take("not ") {
            let truth = self.infix(level, depth + 1)?;
            return self.apply("torch.sym_not", vec![truth]);
        }
        let mut left = self.infix(level + 1, depth)?;
        while let Some((_, function)) = symbols.iter().find(|(symbol, _)| self.take(symbol)) {
            let right = self.infix(level + 1, depth)?;
            left = self.apply(&format!("_operator.{function}"), vec![left, right])?;
            // PyTorch never chains comparisons, to which Python gives a meaning of their own.
            if level == COMPARISONS {
                break;
            }
        }
        Some(left)
    }

    fn power(&mut self, depth: usize) -> Option<Arg> {
        if depth > MAX_DEPTH {
            return None;
        } else if self.take("-") {
            return match self.power(depth + 1)? {
                Arg::Scalar(Scalar::Int(number)) => number.checked_neg().map(Arg::from),
                number => self.apply("_operator.neg", vec![number]),
            };
        }
        let base = self.operand(depth)?;
        if !self.take("**") {
            return Some(base);
        }
        match self.power(depth + 1)? {
            Arg::Scalar(Scalar::Int(times @ 1..=8)) => {
                self.fold("_operator.mul", vec![base; times as usize])
            }
            exponent => self.apply("_operator.pow", vec![base, exponent]),
        }
    }

    fn operand(&mut self, depth: usize) -> Option<Arg> {
        if self.take("L") {
            return self.input();
        }
        let word = self.word();
        if !self.take("(") {
            return literal(word).map(Arg::Scalar);
        }
        let mut args = vec![self.expression(depth)?];
        while self.take(",") {
            args.push(self.expression(depth)?);
        }
        self.take(")").then(|| self.function(word, args))?
    }

    /// Reads a path such as `['batch'][0].size()[1]`.
    fn input(&mut self) -> Option<Arg> {
        let mut keys = Vec::new();
        let is_size = loop {
            if self.take(".size()[") {
                break true;
            } else if let Some(quote) = ["['", "[\""].into_iter().find(|quote| self.take(quote)) {
                keys.push(self.until(&format!("{}]", &quote[1..]))?);
            } else if self.take("[") {
                keys.push(self.until("]")?);
            } else if self.take(".") {
                keys.push(self.take_while(|letter| letter.is_alphanumeric() || letter == '_'));
            } else {
                break false;
            }
        };
        let input = self.inputs.get(self.paths.find(&keys)?)?.clone();
        if !is_size {
            return self.b.number_dtype(&input).map(|_| input);
        }
        let axis: usize = self.until("]")?.parse().ok()?;
        let x = input.value().filter(|&x| self.b.ty(x).is_ok_and(|ty| axis < ty.rank()))?;
        self.b.read_size(x, axis).ok().map(Arg::Value)
    }

    fn function(&mut self, name: &str, args: Vec<Arg>) -> Option<Arg> {
        match (name, &args[..]) {
            ("", [x]) => Some(x.clone()),
            ("max" | "torch.sym_max", _) => self.fold("torch.sym_max", args),
            ("min" | "torch.sym_min", _) => self.fold("torch.sym_min", args),
            ("abs", [x]) => {
                let negated = self.apply("_operator.neg", args.clone())?;
                self.apply("torch.sym_max", vec![x.clone(), negated])
            }
            ("round", [_]) => self.apply("builtins.round", args),
            ("cast_symbool_to_symint_guardless", [truth]) => {
                self.apply("torch.sym_ite", args![truth.clone(), 1, 0])
            }
            _ => self.apply(name, args),
        }
    }

    fn fold(&mut self, function: &str, args: Vec<Arg>) -> Option<Arg> {
        let mut args = args.into_iter();
        let first = args.next()?;
        args.try_fold(first, |so_far, next| self.apply(function, vec![so_far, next]))
    }

    /// Builds a call of one of Python's functions, as if it were a node of the graph.
    fn apply(&mut self, function: &str, args: Vec<Arg>) -> Option<Arg> {
        let (module, name) = function.split_once('.')?;
        let operands = args.iter().skip(usize::from(name == "sym_ite"));
        let dtype = self.b.result_type(operands)?;
        let ty = match (module, name) {
            (_, "eq" | "ne" | "le" | "ge" | "lt" | "gt" | "sym_not") => Type::Bool,
            (_, "and_" | "or_" | "sym_ite") if dtype == arenite_runtime::DType::Bool => Type::Bool,
            (_, "ceil" | "floor" | "trunc" | "round" | "sym_int") => Type::Int(None),
            (_, "and_" | "or_" | "xor" | "lshift" | "rshift") if dtype.is_float() => return None,
            // Python's integers do not overflow, and a float does so much later than `i64`.
            ("math", _) | (_, "truediv" | "pow" | "sym_float" | "_sym_sqrt") => Type::Float,
            _ if dtype.is_float() => Type::Float,
            _ => Type::Int(None),
        };
        let call =
            AtenCall::new(function, args.into_iter().map(|arg| ("", arg)).collect(), vec![ty]);
        self.decompositions.apply(self.b, &call).ok()?.0.pop().map(Arg::Value)
    }

    fn take(&mut self, symbol: &str) -> bool {
        self.rest = self.rest.trim_start();
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    /// A number, or the name of a function.
    fn word(&mut self) -> &'a str {
        let is_number = self.rest.starts_with(|letter: char| letter.is_ascii_digit());
        let mut last = ' ';
        self.take_while(|letter| {
            let is_signed_exponent = is_number && last == 'e' && "+-".contains(letter);
            last = letter;
            letter.is_alphanumeric() || "._".contains(letter) || is_signed_exponent
        })
    }

    fn take_while(&mut self, mut belongs: impl FnMut(char) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) = self
            .rest
            .split_at(self.rest.find(|letter| !belongs(letter)).unwrap_or(self.rest.len()));
        taken
    }

    /// Takes `end` too, and gives what comes before it.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end)?;
        Some(taken)
    }
}

fn literal(word: &str) -> Option<Scalar> {
    match word.trim_start_matches("math.") {
        "True" => Some(Scalar::Bool(true)),
        "False" => Some(Scalar::Bool(false)),
        word => word.parse().map(Scalar::Int).or_else(|_| word.parse().map(Scalar::Float)).ok(),
    }
}

#[cfg(test)]
mod tests {
    use arenite_runtime::{Bytes, DType, Model, Tensor, ops};
    use serde_json::{Value, json};

    use super::*;
    use crate::{Dim, Options, TensorType, compile};

    /// `forward(Batch={'a b': [x]}, Batch_a_b_0=1, *rest=(x,), **more={'z': Pair(3, right=x)})`.
    fn spec() -> String {
        let tree = |ty: Value, context: &str, children: &[Value]| json!({"type": ty, "context": context, "children_spec": children});
        let leaf = || tree(Value::Null, "", &[]);
        let list = tree(json!("builtins.list"), "null", &[leaf()]);
        let batch = tree(json!("builtins.dict"), r#"["a b"]"#, &[list]);
        let pair = tree(json!("mine.Pair"), "null", &[leaf(), leaf()]);
        let positional = tree(json!("builtins.tuple"), "null", &[batch, leaf(), leaf()]);
        let by_keyword = tree(json!("builtins.dict"), r#"["z"]"#, &[pair]);
        json!([1, tree(json!("builtins.tuple"), "null", &[positional, by_keyword])]).to_string()
    }

    /// Whether a program with this guard, in which `$` is its input's length, takes a length of 7.
    fn admits_seven(guard: &str) -> Result<bool> {
        let mut b = Builder::new();
        let x = b.input("x", TensorType::new(DType::F32, [Dim::dynamic("n", 0..=9)]));
        let guard = guard.replace('$', "L['Batch']['a b'][0].size()[0]");
        let parameters = ["Batch", "Batch_a_b_0", "rest_0", "z"].map(String::from);
        let names = vec!["batch_a_b_0", "batch_a_b_0_1", "rest_0", "z_left", "z_right"];
        let paths = Paths::new(&spec(), &parameters, names);
        let inputs = args![x, 1, x, 3, x];
        assert_all(&mut b, &[guard], &paths, &inputs)?;
        b.output("x", x);
        let program = compile([("forward", b.finish()?)], &Options::default())?;
        assert_eq!(program.warnings(), []);
        let bytes = Bytes::copy_of(&program.to_bytes()).unwrap();
        let mut model = Model::load(bytes, "forward", ops::ALL).unwrap();
        model.set_input(0, Tensor::new(&[7], &[0.0_f32; 7]).unwrap()).unwrap();
        Ok(model.execute().is_ok())
    }

    #[test]
    fn a_guard_means_what_it_does_in_python() {
        for guard in [
            "($ % 2) != 0",
            "1 + (((-1) + $) // 4)*3 == 4",
            "(2 - $) % 3 == 1",
            "$ > 8 or $ >= 7 and not $ >= 8",
            "max(1, $, 3) - min(2, $) == abs(2 - $)",
            "math.floor($ / 2) + math.ceil($ / 2) + math.trunc(0.5*torch.sym_float($)) == 10",
            "$ & (-1) + $ == 6",
            "$ ^ 3 | 8 == 12",
            "1 << $ >> 2 == 32",
            "-$**2 == -49",
            "2**($ * 10) > 1000000",
            "torch.sym_float($)**0.5 > 2.6 and torch._sym_sqrt($) < 2.7",
            "math.log2(1 + $) == 3.0 and math.cos($) > 0.75",
            "1.00000000000000e-5*torch.sym_float($) < 7.1e-5",
            "($ if $ > 8 else 2*$) == 14",
            "torch.sym_max(2.5, torch.sym_float($)) < math.inf",
            "round($ / 2) == 4",
        ] {
            assert!(admits_seven(guard).unwrap(), "{guard}");
            assert!(!admits_seven(&format!("not ({guard})")).unwrap(), "{guard}");
        }
    }

    #[test]
    fn a_guard_reads_the_input_at_its_path_whatever_the_placeholders_are_named() {
        for size in [
            "L['flat_args'][0].size()[0]",
            "7*L['Batch_a_b_0']",
            "L['rest'][0].size()[0]",
            "L['more']['z'].right.size()[0]",
            "L['more']['z'].left + 4",
        ] {
            assert!(admits_seven(&format!("{size} == 7")).unwrap(), "{size}");
            assert!(!admits_seven(&format!("{size} != 7")).unwrap(), "{size}");
        }
    }

    #[test]
    fn a_guard_that_cannot_be_read_is_refused() {
        let (deep, negations) = ("(".repeat(100_000), "not ".repeat(100_000));
        for guard in ["L['y'] == 5", "$ == 5 5", "$ ==", "1 < $ < 3", "f($)", &deep, &negations] {
            let message = admits_seven(guard).unwrap_err().to_string();
            assert!(message.contains("cannot check"), "{message}");
        }
    }

    #[test]
    fn how_an_example_lay_in_memory_does_not_bind_a_program() {
        assert!(admits_seven("L['rest'][0].stride()[0] != L['rest'][0]._base.size()[1]").unwrap());
    }
}
