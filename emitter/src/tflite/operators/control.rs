//! Resource variables, conds and loops.

use std::collections::BTreeMap;

use super::Build::{Many, One, Slots};
use super::Entry;
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Arg, Block, Builder, ValueId};
use crate::tflite::importer::{Importer, Slot};
use crate::tflite::op::Op;
use crate::tflite::schema::Subgraph;
use crate::tflite::state::State;

pub(super) const ALL: &[Entry] = &[
    // Its subgraph has run already, and has given the variables their initial values.
    ("CALL_ONCE", Many(|_| Ok(Vec::new()))),
    (
        "VAR_HANDLE",
        Slots(|op| {
            let parts = [op.options.text(0)?, op.options.text(1)?];
            Ok(vec![Slot::Handle(if parts[0].is_empty() {
                parts[1].clone()
            } else {
                parts.join("/")
            })])
        }),
    ),
    (
        "READ_VARIABLE",
        One(|op| {
            let (name, ty) = (handle(op)?, op.output(0)?.ty()?);
            op.importer.state.read(op.b, &name, || op.importer.constants.blank(&ty))
        }),
    ),
    ("ASSIGN_VARIABLE", Many(assign)),
    ("IF", Slots(cond)),
    ("WHILE", Slots(while_loop)),
];

fn handle(op: &mut Op<'_, '_>) -> Result<String> {
    match op.slot(0)? {
        Slot::Handle(name) => Ok(name),
        Slot::Value(_) => Err(invalid!("its first input is no resource")),
    }
}

fn assign(op: &mut Op<'_, '_>) -> Result<Vec<ValueId>> {
    let (name, (value, _)) = (handle(op)?, op.sized(1)?);
    let ty = op.b.ty(value)?;
    if op.importer.is_initializing {
        let initial = op.constant(1)?;
        op.importer.state.initial.insert(name, initial);
    } else {
        op.importer.state.read(op.b, &name, || op.importer.constants.blank(&ty))?;
        op.write(&name, value)?;
    }
    Ok(Vec::new())
}

fn value(slot: &Slot) -> Result<ValueId> {
    match slot {
        Slot::Value(value) => Ok(*value),
        Slot::Handle(_) => Err(unsupported!("which variable it gives depends on the input")),
    }
}

/// The new value of some state, by its position.
type Changes = Vec<(usize, ValueId)>;

/// A subgraph as a block with no results yet, its outputs, and the state that it changes.
fn tentative<'a>(
    b: &mut Builder,
    importer: &mut Importer<'a>,
    subgraph: &'a Subgraph<'a>,
    inputs: &[Slot],
) -> Result<(Block, Vec<Slot>, Changes)> {
    let mut outputs = Vec::new();
    let (block, changes) = State::tentatively(
        importer,
        |it| &mut it.state,
        |importer| {
            b.block(&[], |b| {
                importer
                    .run(b, subgraph, inputs.to_vec())
                    .map(|slots| outputs = slots)
                    .map(|()| Vec::new())
            })
        },
    )?;
    Ok((block, outputs, changes))
}

fn cond(op: &mut Op<'_, '_>) -> Result<Vec<Slot>> {
    let (predicate, model) = (op.input(0)?, op.importer.model);
    let inputs =
        (1..op.operator.inputs.len()).map(|nth| op.slot(nth)).collect::<Result<Vec<_>>>()?;
    let mut arm =
        |field| tentative(op.b, op.importer, model.subgraph(op.options.int(field)?)?, &inputs);
    let ((first, ours, changed), (second, theirs, also_changed)) = (arm(0)?, arm(1)?);
    if ours.len() != theirs.len() {
        return Err(invalid!("its arms differ in their outputs"));
    }
    // State that either arm changes is one more result of both.
    let mut changes = BTreeMap::new();
    for (arm, list) in [changed, also_changed].into_iter().enumerate() {
        for (position, last) in list {
            changes.entry(position).or_insert([*op.importer.state.at(position); 2])[arm] = last;
        }
    }
    let is_handle =
        |(a, b): &(&Slot, &Slot)| matches!((a, b), (Slot::Handle(a), Slot::Handle(b)) if a == b);
    let values = ours
        .iter()
        .zip(&theirs)
        .filter(|pair| !is_handle(pair))
        .map(|(a, b)| Ok([value(a)?, value(b)?]));
    let pairs = values.chain(changes.values().copied().map(Ok)).collect::<Result<Vec<_>>>()?;
    let types =
        pairs.iter().map(|&[a, b]| op.b.either(&a.into(), &b.into())).collect::<Result<_>>()?;
    let results = |arm: usize| pairs.iter().map(|pair| Arg::from(pair[arm])).collect();
    let arms = [Block { results: results(0), ..first }, Block { results: results(1), ..second }];
    let mut results = op.b.push_cond(predicate, arms, types)?;
    for (&position, last) in changes.keys().zip(results.split_off(results.len() - changes.len())) {
        *op.importer.state.at(position) = last;
    }
    let mut results = results.into_iter();
    Ok(ours
        .iter()
        .filter_map(|slot| {
            if let Slot::Value(_) = slot {
                results.next().map(Slot::Value)
            } else {
                Some(slot.clone())
            }
        })
        .collect())
}

fn while_loop(op: &mut Op<'_, '_>) -> Result<Vec<Slot>> {
    let (model, options) = (op.importer.model, op.options);
    let (test, body) = (model.subgraph(options.int(0)?)?, model.subgraph(options.int(1)?)?);
    let initial =
        (0..op.operator.inputs.len()).map(|nth| op.slot(nth)).collect::<Result<Vec<_>>>()?;
    if [body.inputs.len(), body.outputs.len()] != [initial.len(); 2] || test.outputs.len() != 1 {
        return Err(invalid!("its subgraphs do not fit its inputs"));
    }
    // The carries are what the body does not just hand on, and the state that a trial run changes.
    let is_carry = |nth: &usize| {
        body.inputs[*nth] != body.outputs[*nth] && matches!(initial[*nth], Slot::Value(_))
    };
    let carried: Vec<_> = (0..initial.len()).filter(is_carry).collect();
    let mut trial = initial.clone();
    for &nth in &carried {
        trial[nth] = Slot::Value(op.b.fresh(op.b.ty(value(&initial[nth])?)?));
    }
    let states: Vec<_> = tentative(op.b, op.importer, body, &trial)?
        .2
        .into_iter()
        .map(|(position, _)| position)
        .collect();
    if !tentative(op.b, op.importer, test, &trial)?.2.is_empty() {
        return Err(unsupported!("its condition changes a variable; move that into its body"));
    }

    let starts = carried
        .iter()
        .map(|&nth| value(&initial[nth]))
        .chain(states.iter().map(|&at| Ok(*op.importer.state.at(at))));
    let (starts, importer) =
        (starts.collect::<Result<Vec<_>>>()?, std::cell::RefCell::new(&mut *op.importer));
    let enter = |carries: &[ValueId]| {
        let mut slots = initial.clone();
        carried.iter().zip(carries).for_each(|(&nth, &carry)| slots[nth] = Slot::Value(carry));
        states
            .iter()
            .zip(&carries[carried.len()..])
            .for_each(|(&at, &carry)| *importer.borrow_mut().state.at(at) = carry);
        slots
    };
    let last = op.b.while_loop(
        &starts,
        |b, carries| {
            let inputs = enter(carries);
            value(&importer.borrow_mut().run(b, test, inputs)?[0])
        },
        |b, carries| {
            let (inputs, importer) = (enter(carries), &mut *importer.borrow_mut());
            let outputs = importer.run(b, body, inputs)?;
            let next = carried
                .iter()
                .map(|&nth| value(&outputs[nth]))
                .chain(states.iter().map(|&at| Ok(*importer.state.at(at))));
            next.zip(carries).map(|(next, &carry)| kept_in_shape(b, next?, carry)).collect()
        },
    )?;
    Ok(enter(&last))
}

/// The sizes of a slice may be computed, but those of a carry are not.
fn kept_in_shape(b: &mut Builder, next: ValueId, carry: ValueId) -> Result<ValueId> {
    let (made, kept) = (b.ty(next)?, b.ty(carry)?);
    match made.is_compatible_with(&kept) {
        true => b.view(next, kept.dims),
        false => Err(unsupported!(
            "a value changes from {:?} to {:?} in the loop; give it one shape throughout",
            kept.dims,
            made.dims
        )),
    }
}
