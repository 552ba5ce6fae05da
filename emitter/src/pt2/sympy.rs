//! Reads the sizes of an export, which are SymPy expressions: in `srepr` form, or infix up to torch 2.5.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::schema::SymInt;
use crate::error::Result;
use crate::{Dim, Error};

/// Parsing recurses.
const MAX_DEPTH: usize = 64;

/// Each infix symbol and its function, from the loosest binding to the tightest.
const INFIX: &[&[(&str, &str)]] = &[
    &[("+", "Add"), ("-", "Sub")],
    &[("//", "FloorDiv"), ("*", "Mul"), ("/", "Rational")],
    &[("**", "Pow")],
];

const OPEN: RangeInclusive<i64> = i64::MIN..=i64::MAX;

/// The range of each symbol, and the sizes read so far.
pub(super) struct Sizes {
    ranges: HashMap<String, RangeInclusive<i64>>,
    parsed: HashMap<String, Dim>,
}

/// An integer polynomial, or a number of which only the bounds are known.
enum Term {
    Exact(Dim),
    Between(f64, f64),
}

impl Sizes {
    pub(super) fn new(ranges: HashMap<String, RangeInclusive<i64>>) -> Self {
        Self { ranges, parsed: HashMap::new() }
    }

    pub(super) fn dim(&mut self, size: &SymInt) -> Result<Dim> {
        match size {
            SymInt::AsInt(fixed) => Ok((*fixed).into()),
            SymInt::AsExpr { expr_str, .. } => self.parse(expr_str),
        }
    }

    /// Gives a symbol that has no upper bound this one.
    pub(super) fn close(&mut self, symbol: &str, most: i64) {
        self.ranges.insert(symbol.to_owned(), 0..=most);
        self.parsed.clear();
    }

    fn parse(&mut self, text: &str) -> Result<Dim> {
        if !self.parsed.contains_key(text) {
            let mut rest = text;
            let term = self.infix(&mut rest, 0, 0).filter(|_| rest.is_empty());
            let term =
                term.ok_or_else(|| Error::Damaged(format!("the size {text:?} cannot be read")))?;
            self.parsed.insert(text.to_owned(), term.into_dim(text));
        }
        Ok(self.parsed[text].clone())
    }

    fn infix(&self, rest: &mut &str, level: usize, depth: usize) -> Option<Term> {
        let Some(symbols) = INFIX.get(level) else { return self.term(rest, depth + 1) };
        let mut left = self.infix(rest, level + 1, depth)?;
        while let Some((_, function)) = symbols.iter().find(|(symbol, _)| take(rest, symbol)) {
            left = combine(function, &left, &self.infix(rest, level + 1, depth)?)
                .unwrap_or(Term::UNKNOWN);
        }
        Some(left)
    }

    /// Takes `Name(argument, ..., keyword=value)`, a bracket or a literal off the front of `rest`.
    fn term(&self, rest: &mut &str, depth: usize) -> Option<Term> {
        if depth > MAX_DEPTH {
            return None;
        } else if take(rest, "-") {
            let negated = self.infix(rest, INFIX.len() - 1, depth)?;
            return combine("Mul", &Term::Exact((-1).into()), &negated);
        } else if take(rest, "'") {
            let quoted;
            (quoted, *rest) = rest.split_once('\'')?;
            return Some(self.atom(quoted));
        }
        let (whole, head) = (*rest, word(rest));
        if !take(rest, "(") {
            return (!head.is_empty()).then(|| self.atom(head));
        }
        let mut args = Vec::new();
        while !take(rest, ")") {
            let mut ahead = *rest;
            let is_keyword = !word(&mut ahead).is_empty() && take(&mut ahead, "=");
            *rest = if is_keyword { ahead } else { rest };
            let arg = self.infix(rest, 0, depth)?;
            args.extend((!is_keyword).then_some(arg));
            (take(rest, ",") || rest.starts_with(')')).then_some(())?;
        }
        Some(apply(head, args, &whole[..whole.len() - rest.len()]))
    }

    fn atom(&self, text: &str) -> Term {
        match (text.parse::<i64>(), text.replace("oo", "inf").parse::<f64>()) {
            (Ok(integer), _) => Term::Exact(integer.into()),
            (_, Ok(float)) => Term::Between(float, float),
            _ => Term::Exact(Dim::dynamic(text, self.ranges.get(text).cloned().unwrap_or(OPEN))),
        }
    }
}

fn take(rest: &mut &str, symbol: &str) -> bool {
    *rest = rest.trim_start();
    rest.strip_prefix(symbol).map(|after| *rest = after).is_some()
}

fn word<'t>(rest: &mut &'t str) -> &'t str {
    let end = rest.find(|letter: char| !letter.is_alphanumeric() && !"._".contains(letter));
    let word;
    (word, *rest) = rest.split_at(end.unwrap_or(rest.len()));
    word
}

/// The value of a size where each symbol has a large value of its own, which its name decides.
pub(super) fn sample(size: &SymInt) -> Option<i64> {
    let text = if let SymInt::AsExpr { expr_str, .. } = size { expr_str } else { "" };
    let ranges = text.split('\'').skip(1).step_by(2).map(|name| {
        let value = 1000 + name.bytes().fold(0, |hash, byte| (hash * 10 + i64::from(byte)) % 997);
        (name.to_owned(), value..=value)
    });
    Sizes::new(ranges.collect()).dim(size).ok()?.fixed()
}

fn apply(function: &str, mut args: Vec<Term>, text: &str) -> Term {
    let round = |term: &Term, round: fn(f64) -> f64| {
        let (low, high) = term.bounds();
        // Named by its text, it equals every other size that is spelt the same.
        Term::Exact(Term::Between(round(low), round(high)).into_dim(text.trim()))
    };
    match (function, &args[..]) {
        ("" | "Symbol" | "Integer" | "Float" | "ToFloat" | "Identity", [_]) => args.remove(0),
        ("floor" | "FloorToInt", [x]) => round(x, f64::floor),
        ("ceiling" | "CeilToInt", [x]) => round(x, f64::ceil),
        ("TruncToInt", [x]) => round(x, f64::trunc),
        ("RoundToInt", [x]) => round(x, f64::round_ties_even),
        (_, [first, second, rest @ ..]) => combine(function, first, second)
            .and_then(|both| {
                rest.iter().try_fold(both, |so_far, arg| combine(function, &so_far, arg))
            })
            .unwrap_or(Term::UNKNOWN),
        _ => Term::UNKNOWN,
    }
}

fn combine(function: &str, a: &Term, b: &Term) -> Option<Term> {
    if let (Term::Exact(a), Term::Exact(b)) = (a, b)
        && let Some(exact) = combine_exactly(function, a, b)
    {
        return Some(Term::Exact(exact));
    }
    let (a, b) = (a.bounds(), b.bounds());
    let monotonic: fn(f64, f64) -> f64 = match function {
        "Add" => |a, b| a + b,
        "Sub" => |a, b| a - b,
        "Mul" => |a, b| if a == 0.0 || b == 0.0 { 0.0 } else { a * b },
        "Max" => f64::max,
        "Min" => f64::min,
        "Rational" | "IntTrueDiv" | "FloatTrueDiv" if b.0 > 0.0 => |a, b| a / b,
        "Pow" | "PowByNatural" | "FloatPow" if a.0 >= 0.0 => f64::powf,
        _ => return None,
    };
    let corners =
        [monotonic(a.0, b.0), monotonic(a.0, b.1), monotonic(a.1, b.0), monotonic(a.1, b.1)];
    Some(Term::Between(
        corners.into_iter().reduce(f64::min)?,
        corners.into_iter().reduce(f64::max)?,
    ))
}

fn combine_exactly(function: &str, a: &Dim, b: &Dim) -> Option<Dim> {
    Some(match function {
        "Add" => a.clone() + b.clone(),
        "Sub" => a.clone() - b.clone(),
        "Mul" => a.clone() * b.clone(),
        "Max" => a.greater(b),
        "Min" => a.lesser(b),
        "FloorDiv" | "CleanDiv" => a.floor_div(b),
        "CeilDiv" => (a.clone() + b.clone() - 1).floor_div(b),
        "Mod" | "PythonMod" => a.modulo(b),
        "Pow" | "PowByNatural" => {
            let exponent = b.fixed().filter(|exponent| (0..=16).contains(exponent))?;
            Dim::product((0..exponent).map(|_| a))
        }
        _ => return None,
    })
}

impl Term {
    const UNKNOWN: Self = Self::Between(f64::NEG_INFINITY, f64::INFINITY);

    fn bounds(&self) -> (f64, f64) {
        let widen = |bound: &i64| match *bound {
            i64::MIN => f64::NEG_INFINITY,
            i64::MAX => f64::INFINITY,
            finite => finite as f64,
        };
        match self {
            Self::Exact(dim) => (widen(dim.range().start()), widen(dim.range().end())),
            Self::Between(low, high) => (*low, *high),
        }
    }

    fn into_dim(self, name: &str) -> Dim {
        match self {
            Self::Exact(dim) => dim,
            Self::Between(low, high) => Dim::dynamic(name, low.floor() as i64..=high.ceil() as i64),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const N: &str = "Symbol('s0', positive=True, integer=True)";

    fn parse(text: &str) -> Result<Dim> {
        Sizes::new([("s0".to_owned(), 2..=12)].into()).parse(&text.replace('$', N))
    }

    #[test]
    fn polynomials_stay_exact() {
        let n = parse("$").unwrap();
        assert_eq!(n.range(), 2..=12);
        assert_eq!(
            parse("Add(Integer(3), Mul(Integer(-1), $, $))").unwrap(),
            Dim::from(3) - n.clone() * n
        );
    }

    #[test]
    fn a_size_computed_in_floats_keeps_its_bounds() {
        let scaled = parse("TruncToInt(Mul(Float('1.5', precision=53), ToFloat($)))");
        assert_eq!(scaled.unwrap().range(), 3..=18);
    }

    #[test]
    fn infix_sizes_mean_the_same() {
        let n = parse("$").unwrap();
        assert_eq!(parse("3*s0 - 1").unwrap(), n.clone() * 3 - 1);
        assert_eq!(parse("-s0**2 + 200").unwrap(), Dim::from(200) - n.clone() * n.clone());
        assert_eq!(parse("Max(1, ((s0 + 1)//2))").unwrap(), (n + 1).floor_div(&2.into()));
    }

    #[test]
    fn a_broken_expression_is_an_error() {
        assert!(parse("Add(Integer(3), ").is_err());
        assert!(parse(&"Add(".repeat(100_000)).is_err());
    }
}
