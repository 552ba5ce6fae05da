//! How each of TensorFlow Lite's operators is built. Adding one takes an entry in one of these tables.

mod activations;
mod arithmetic;
mod compressed;
mod control;
mod detection;
mod indexing;
mod layers;
mod recurrent;
mod reductions;
mod resizing;
mod shapes;
mod signal;

use std::collections::HashMap;

use super::importer::{Rule, Slot};
use super::op::Op;
use super::schema::Element;
use crate::error::{Result, unsupported};
use crate::graph::ValueId;

/// Each with whether it takes unsigned words, which it then only moves or reads as such.
const FAMILIES: &[(&[Entry], bool)] = &[
    (activations::ALL, false),
    (arithmetic::ALL, false),
    (compressed::ALL, true),
    (control::ALL, true),
    (detection::ALL, false),
    (indexing::ALL, true),
    (layers::ALL, false),
    (recurrent::ALL, false),
    (reductions::ALL, false),
    (resizing::ALL, false),
    (shapes::ALL, true),
    (signal::ALL, true),
];

/// Names that are separated by spaces, and how to build those operators.
type Entry = (&'static str, Build);

#[derive(Clone, Copy)]
enum Build {
    One(fn(&mut Op<'_, '_>) -> Result<ValueId>),
    Many(fn(&mut Op<'_, '_>) -> Result<Vec<ValueId>>),
    /// Its outputs may be resources.
    Slots(fn(&mut Op<'_, '_>) -> Result<Vec<Slot>>),
}

pub(super) fn table() -> HashMap<&'static str, Rule> {
    let mut table = HashMap::new();
    for &(entries, takes_unsigned) in FAMILIES {
        for &(names, build) in entries {
            table.extend(names.split_whitespace().map(|name| (name, rule(build, takes_unsigned))));
        }
    }
    table
}

fn rule(build: Build, takes_unsigned: bool) -> Rule {
    Box::new(move |importer, b, frame, operator| {
        let mut elements =
            operator.inputs.iter().flatten().map(|&index| frame.subgraph.tensors[index].element);
        if !takes_unsigned && elements.any(|it| matches!(it, Element::Unsigned(_))) {
            return Err(unsupported!("it takes no unsigned words; cast them to int32 first"));
        }
        let op = &mut Op { b, importer, frame, operator, options: operator.options };
        match build {
            Build::One(build) => Ok(vec![Slot::Value(build(op)?)]),
            Build::Many(build) => Ok(build(op)?.into_iter().map(Slot::Value).collect()),
            Build::Slots(build) => build(op),
        }
    })
}

#[test]
fn the_manual_lists_just_the_operators_that_there_are() {
    let manual =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tflite.md")).unwrap();
    let rows =
        manual.split("\n## Operators").nth(1).unwrap().lines().filter(|line| line.starts_with('|'));
    let listed: std::collections::BTreeSet<_> =
        rows.flat_map(|row| row.split('`').skip(1).step_by(2)).collect();
    assert_eq!(listed, table().into_keys().collect());
}
