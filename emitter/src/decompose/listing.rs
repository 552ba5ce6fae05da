//! Tests of the tables themselves, and the part of `docs/operators.md` that is made from them.

use std::collections::{BTreeSet, HashSet};
use std::{env, fs};

use arenite_runtime::{DType, Operator, ops};

use super::{Decomposition, FAMILIES, Rule, entries, formula, stock};
use crate::graph::{Arg, Builder, TensorType};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/operators.md");
const MARK: &str = "<!-- The rest is generated: UPDATE_DOCS=1 cargo test -p arenite-emitter -->\n";

fn all_entries() -> impl Iterator<Item = (&'static str, &'static Decomposition)> {
    FAMILIES.iter().flat_map(|(_, family)| entries(family))
}

fn row(heading: &str, names: impl IntoIterator<Item = &'static str>) -> String {
    let names: BTreeSet<_> =
        names.into_iter().map(|name| name.trim_start_matches("aten::")).collect();
    let quoted: Vec<_> = names.iter().map(|name| format!("`{name}`")).collect();
    format!("| {heading} | {} |\n", quoted.join(" "))
}

fn tables() -> String {
    let kernels = |in_stock: bool| {
        let all = ops::ALL.iter().copied().flatten();
        all.filter(move |operator| operator.is_in_stock() == in_stock).map(Operator::name)
    };
    let names = |family| entries(family).map(|(name, _)| name.trim_end_matches(".default"));
    let mut page = "\n## Kernels\n\n| Kind | Operators |\n|---|---|\n".to_owned();
    page += &row("In stock ExecuTorch too", kernels(true));
    page += &row("Only in arenite", kernels(false));
    page += &row("Respelt for stock where needed", stock::FAMILIES.iter().copied().flat_map(names));
    page += "\n## Decompositions\n\n| Family | Operators |\n|---|---|\n";
    page.extend(FAMILIES.iter().map(|(heading, family)| row(heading, names(family))));
    page + &row("Of complex tensors", super::complex::operators())
}

#[test]
fn the_documented_operators_are_those_in_the_code() {
    let page = fs::read_to_string(PAGE).unwrap().replace('\r', "");
    let (prose, generated) = page.split_once(MARK).unwrap();
    if env::var_os("UPDATE_DOCS").is_some() {
        return fs::write(PAGE, [prose, MARK, &tables()].concat()).unwrap();
    }
    assert!(generated == tables(), "docs/operators.md is stale; run this test with UPDATE_DOCS=1");
}

#[test]
fn no_operator_has_two_decompositions() {
    let mut seen = HashSet::new();
    all_entries().for_each(|(name, _)| assert!(seen.insert(name), "{name}"));
}

#[test]
fn every_other_name_leads_to_a_kernel() {
    let b = Builder::new();
    for (name, entry) in all_entries() {
        if let Rule::Renamed(operator) = entry.rule {
            assert!(b.has_operator(operator), "{name}");
        }
    }
}

#[test]
fn every_formula_builds() {
    let mut b = Builder::new();
    let x = b.input("x", TensorType::new(DType::F32, [2, 3]));
    for (name, entry) in all_entries() {
        let Rule::Formula(text) = entry.rule else { continue };
        let required = text.split(':').next().unwrap().split(',').filter(|p| !p.contains('='));
        let built = formula::evaluate(&mut b, text, required.map(|_| Arg::from(x)).collect());
        assert!(built.is_ok(), "{name}: {built:?}");
    }
}
