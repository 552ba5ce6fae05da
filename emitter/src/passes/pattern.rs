//! Finds calls that are spelled as a pattern is:
//!
//! ```text
//! mul(x, rsqrt(add(mean(pow(x, 2), last, _), epsilon)))
//! ```
//!
//! A name stands for the same argument wherever it occurs, `_` for any, and `last` for the last dimension.
//! Arguments that a call leaves out must change nothing. Those of a sum or a product may be in either order.

use arenite_runtime::DType;

use super::matching::{call, is_one, maker, number, viewed};
use crate::graph::{Arg, Builder, Dim, Node, ValueId};

#[derive(Clone)]
pub(super) struct Match<'b> {
    b: &'b Builder,
    /// See [`by_rows`](Self::by_rows).
    row: Option<Dim>,
    names: Vec<(&'static str, Arg)>,
}

impl<'b> Match<'b> {
    pub(super) fn new(b: &'b Builder) -> Self {
        Self { b, row: None, names: Vec::new() }
    }

    /// Looks through views, but takes only calls that treat each row of this length on its own.
    pub(super) fn by_rows(b: &'b Builder, row: Dim) -> Self {
        Self { row: Some(row), ..Self::new(b) }
    }

    /// What is known once a node, which is not yet in the graph, has fitted a pattern too.
    pub(super) fn node(&self, pattern: &'static str, node: &Node) -> Option<Self> {
        self.call(pattern, call(node)?, *node.outputs.first()?)
    }

    /// The same for an argument.
    pub(super) fn arg(&self, pattern: &'static str, arg: &Arg) -> Option<Self> {
        let arg = match (arg, &self.row) {
            (&Arg::Value(x), Some(_)) => &viewed(self.b, x).into(),
            _ => arg,
        };
        if pattern.ends_with(')') {
            return self.call(pattern, maker(self.b, arg.value()?)?, arg.value()?);
        }
        let arg = number(self.b, arg).map_or_else(|| arg.clone(), Arg::from);
        let known = match pattern {
            "_" => Some(arg.clone()),
            "None" => Some(Arg::None),
            _ => pattern.parse::<f64>().ok().map(Arg::from).or_else(|| self.get(pattern).cloned()),
        };
        let mut more = self.clone();
        more.names.extend(known.is_none().then(|| (pattern, arg.clone())));
        known.is_none_or(|known| known == arg).then_some(more)
    }

    pub(super) fn get(&self, name: &str) -> Option<&Arg> {
        self.names.iter().find(|(known, _)| *known == name).map(|(_, arg)| arg)
    }

    pub(super) fn number(&self, name: &str) -> Option<f64> {
        number(self.b, self.get(name)?)
    }

    /// The tensor of this name, if it has this dtype.
    pub(super) fn tensor(&self, name: &str, dtype: DType) -> Option<ValueId> {
        self.get(name)?.value().filter(|&x| self.b.ty(x).is_ok_and(|ty| ty.dtype == dtype))
    }

    fn call(
        &self,
        pattern: &'static str,
        (name, args): (&str, &[Arg]),
        result: ValueId,
    ) -> Option<Self> {
        let (wanted, inner) = pattern.strip_suffix(')')?.split_once('(')?;
        if name.rsplit("::").next() != Some(wanted)
            || !self.keeps_rows(args, result, split(inner).contains(&"last"))
        {
            return None;
        }
        let (patterns, rank) = (split(inner), self.b.ty(result).ok()?.rank());
        let (given, left_out) = args.split_at_checked(patterns.len())?;
        let is_idle = |arg: &Arg| match wanted {
            "add" | "sub" => is_one(self.b, arg),
            _ => *arg == Arg::None || *arg == false.into(),
        };
        let swapped = || {
            self.each(&patterns, given.iter().rev(), rank)
                .filter(|_| matches!(wanted, "add" | "mul"))
        };
        self.each(&patterns, given.iter(), rank)
            .or_else(swapped)
            .filter(|_| left_out.iter().all(is_idle))
    }

    fn each<'a>(
        &self,
        patterns: &[&'static str],
        args: impl Iterator<Item = &'a Arg>,
        rank: usize,
    ) -> Option<Self> {
        patterns.iter().zip(args).try_fold(self.clone(), |so_far, (&pattern, arg)| {
            if let Some(list) = pattern.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
                let patterns = Some(split(list)).filter(|it| it.len() == arg.items().len())?;
                so_far.each(&patterns, arg.items().iter(), rank)
            } else if pattern == "last" {
                matches!(arg.ints()?[..], [dim] if dim == -1 || dim == rank as i64 - 1)
                    .then_some(so_far)
            } else {
                so_far.arg(pattern, arg)
            }
        })
    }

    /// Whether each operand has the result's rows or a value for each, or else is a number or a constant row.
    /// What is reduced must have whole rows.
    fn keeps_rows(&self, args: &[Arg], result: ValueId, reduces: bool) -> bool {
        let (Some(row), Ok(made)) = (&self.row, self.b.ty(result)) else {
            return self.row.is_none();
        };
        let leading = made.dims.split_last().map(|(_, leading)| leading);
        args.iter().flat_map(Arg::values).all(|x| {
            let dims = self.b.type_of(x).tensor().map_or(&[][..], |ty| &ty.dims);
            dims.split_last().is_none_or(|(last, own)| {
                let is_constant_row = own.is_empty() && self.b.constant_of(x).is_some();
                (last == row || last.is(1) && !reduces) && (Some(own) == leading || is_constant_row)
            })
        })
    }
}

/// At the commas that are outside any brackets.
fn split(patterns: &'static str) -> Vec<&'static str> {
    let mut depth = 0;
    let is_between = |letter: char| {
        depth += i32::from("([".contains(letter)) - i32::from(")]".contains(letter));
        letter == ',' && depth == 0
    };
    patterns.split(is_between).map(str::trim).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::TensorType;

    #[test]
    fn a_name_is_one_value_and_a_product_has_no_order() {
        let (mut b, ty) = (Builder::new(), TensorType::new(DType::F32, [2, 2]));
        let [x, y] = ["x", "y"].map(|name| b.input(name, ty.clone()));
        let difference = b.sub(x, y).unwrap();
        let product = Arg::from(b.mul(difference, x).unwrap());
        let found =
            |pattern| Match::new(&b).arg(pattern, &product).map(|it| it.get("other").cloned());
        assert_eq!(found("mul(same, sub(same, other))"), Some(Some(y.into())));
        assert_eq!(found("mul(same, sub(other, same))"), None);
    }

    #[test]
    fn a_value_for_each_column_does_not_pass_for_one_for_each_row() {
        let mut b = Builder::new();
        let x = b.input("x", TensorType::new(DType::F32, [2, 2]));
        let greatest = b.reduce("amax", x, &[1]).unwrap();
        for (dims, fits) in [([2, 1], true), ([1, 2], false)] {
            let scaled = b.view(greatest, dims).and_then(|by| b.mul(x, by)).unwrap();
            let found =
                Match::by_rows(&b, 2.into()).arg("mul(x, amax(x, last, _))", &scaled.into());
            assert_eq!(found.is_some(), fits);
        }
    }
}
