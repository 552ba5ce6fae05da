//! Which bytes of each arena are in use at each step, found from the instructions alone.
//!
//! Erased steps leave tensors that nothing writes, and in-place calls leave two tensors in one
//! place. So liveness is followed by byte, not by tensor: each arena is cut at every tensor's ends,
//! and each piece belongs to whichever tensor last wrote it. An aliased byte thus counts once.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;

use arenite_runtime::format::{Instruction, TensorMeta, Value};
use arenite_runtime::{LoadError, MethodMeta, Role, Scalar, ops};

use super::flow::{Event, Flow, Jump, Touch};
use arenite_runtime::usage::operands;
use arenite_runtime::usage::state_of;

/// Some of a tensor's bytes, over some steps.
#[derive(Clone)]
pub(super) struct Stay {
    pub(super) value: usize,
    pub(super) arena: usize,
    pub(super) bytes: Range<u64>,
    pub(super) steps: Range<usize>,
    /// It is what a later arm leaves for a cond, in place of what the first arm would.
    pub(super) is_alternative: bool,
}

pub(super) struct Timeline {
    pub(super) stays: Vec<Stay>,
    pub(super) state: HashSet<usize>,
    pub(super) jumps: Vec<Jump>,
}

/// What the instructions do, by value.
#[derive(Default)]
struct Uses {
    events: Vec<Event>,
    /// For each moved or viewing value: the steps that point it somewhere, and where.
    bindings: BTreeMap<usize, Vec<(usize, usize)>>,
    jumps: Vec<Jump>,
}

impl Timeline {
    pub(super) fn of(meta: &MethodMeta<'_>) -> Result<Self, LoadError> {
        let steps = meta.instructions().len() + 2;
        let Uses { events, bindings, jumps } = Uses::of(meta)?;
        let flow = Flow::new(steps, &jumps);
        let state: HashSet<_> = lasting_tensors(meta)?.iter().map(TensorMeta::index).collect();
        let fixed = meta.tensors().flatten().filter(|it| !bindings.contains_key(&it.index()));
        let places: HashMap<_, _> =
            fixed.filter_map(|it| Some((it.index(), place_of(&it)?))).collect();

        let (held, mut events) = follow_references(&flow, &bindings, events);
        events.retain(|event| places.contains_key(&event.value));
        events.sort_unstable();
        let mut stays = stays_by_byte(&flow, &events, &places, &state, steps);
        for (value, steps, is_alternative) in held {
            let place = places.get(&value).filter(|_| !state.contains(&value)).cloned();
            stays.extend(place.map(|(arena, bytes)| Stay {
                value,
                arena,
                bytes,
                steps,
                is_alternative,
            }));
        }
        Ok(Self { stays: joined_in_time(stays), state, jumps })
    }
}

/// The tensors in the arenas that last from one call to the next.
pub(super) fn lasting_tensors<'a>(meta: &MethodMeta<'a>) -> Result<Vec<TensorMeta<'a>>, LoadError> {
    let mut lasting = state_of(meta)?;
    lasting.retain(|tensor| !tensor.has_data() && tensor.numel() > 0);
    for tensor in meta.tensors() {
        lasting.extend(Some(tensor?).filter(|it| it.allocation().is_some() && it.has_data()));
    }
    Ok(lasting)
}

/// A tensor's arena, and its bytes there.
pub(super) fn place_of(tensor: &TensorMeta<'_>) -> Option<(usize, Range<u64>)> {
    let at = tensor.allocation()?;
    Some((at.arena, at.offset..at.offset.saturating_add(tensor.bytes() as u64)))
}

impl Uses {
    fn of(meta: &MethodMeta<'_>) -> Result<Self, LoadError> {
        let (mut uses, last) = (Self::default(), meta.instructions().len() + 1);
        let (mut written, mut updates) = (HashSet::new(), Vec::new());
        uses.events.extend(meta.inputs().iter().map(|value| Event {
            step: 0,
            touch: Touch::Write,
            value,
        }));
        uses.events.extend(meta.outputs().iter().map(|value| Event {
            step: last,
            touch: Touch::Read,
            value,
        }));
        for (step, instruction) in (1..).zip(meta.instructions()) {
            let instruction = instruction?;
            let operands = operands(meta, instruction)?;
            if let Some(reference) = operands.iter().find(|operand| operand.role == Role::View) {
                uses.bindings.entry(reference.value).or_default().push((step, operands[0].value));
            }
            for operand in operands.iter().filter(|_| !is_nop(meta, instruction)) {
                for value in operand.values(meta) {
                    let touch = match operand.role {
                        Role::Meta => continue,
                        Role::Out | Role::View => Touch::Write,
                        _ => Touch::Read,
                    };
                    updates.extend(
                        (operand.role == Role::InOut && !written.contains(&value))
                            .then_some((step, value)),
                    );
                    written.extend(operand.is_result().then_some(value));
                    uses.events.push(Event { step, touch, value });
                }
            }
            if let Instruction::JumpFalse { condition, destination } = instruction {
                let is_false = matches!(meta.value(condition)?, Value::Scalar(Scalar::Bool(false)));
                let always = is_false && !written.contains(&condition);
                uses.jumps.push(Jump {
                    from: step,
                    to: destination.saturating_add(1).min(last),
                    always,
                });
            }
        }
        // A loop's stacked result is never written whole. Its life starts as its loop is entered.
        let loops: Vec<_> = uses.jumps.iter().filter(|jump| jump.to <= jump.from).collect();
        for (step, value) in updates {
            let first_to_close = loops[loops.partition_point(|jump| jump.from < step)..].iter();
            let innermost = first_to_close.map(|jump| jump.to).find(|&top| top <= step);
            uses.events.extend(innermost.map(|top| Event {
                step: top - 1,
                touch: Touch::Declare,
                value,
            }));
        }
        Ok(uses)
    }
}

fn is_nop(meta: &MethodMeta<'_>, instruction: Instruction<'_>) -> bool {
    let Instruction::Kernel { operator, .. } = instruction else { return false };
    ops::nop::ALL.iter().any(|nop| meta.operator(operator) == Ok(nop.name_and_overload()))
}

type Held = (usize, Range<usize>, bool);

/// Finds when each tensor is kept alive by a reference to it. Also gives back the other events.
fn follow_references(
    flow: &Flow,
    bindings: &BTreeMap<usize, Vec<(usize, usize)>>,
    events: Vec<Event>,
) -> (Vec<Held>, Vec<Event>) {
    let (mut through, direct): (Vec<_>, _) =
        events.into_iter().partition(|event| bindings.contains_key(&event.value));
    through.sort_unstable_by_key(|event| (event.value, event.step, event.touch));
    let mut pending: Vec<Held> = Vec::new();
    for events in through.chunk_by(|a, b| a.value == b.value) {
        pending.extend(
            flow.lives(events).into_iter().map(|(reference, steps)| (reference, steps, false)),
        );
    }

    let (mut held, mut seen) = (Vec::new(), HashSet::new());
    while let Some((value, steps, is_alternative)) = pending.pop() {
        let Some(targets) = bindings.get(&value) else {
            held.push((value, steps, is_alternative));
            continue;
        };
        for (arm, &(bound_at, target)) in
            targets.iter().enumerate().filter(|(_, (at, _))| *at < steps.end)
        {
            let passed_on =
                (target, steps.start.max(bound_at)..steps.end, is_alternative || arm > 0);
            pending.extend(seen.insert(passed_on.clone()).then_some(passed_on));
        }
    }
    (held, direct)
}

fn stays_by_byte(
    flow: &Flow,
    events: &[Event],
    places: &HashMap<usize, (usize, Range<u64>)>,
    state: &HashSet<usize>,
    steps: usize,
) -> Vec<Stay> {
    let mut cuts: Vec<_> = places
        .values()
        .flat_map(|(arena, bytes)| [(*arena, bytes.start), (*arena, bytes.end)])
        .collect();
    cuts.sort_unstable();
    cuts.dedup();
    let pieces_of = |value: &usize| {
        let (arena, bytes) = &places[value];
        cuts.partition_point(|&cut| cut < (*arena, bytes.start))
            ..cuts.partition_point(|&cut| cut < (*arena, bytes.end))
    };
    // Each event is noted only where it starts and stops to apply, since it may span every piece.
    let (mut toggles, mut state_of) = (vec![Vec::new(); cuts.len()], vec![None; cuts.len()]);
    for (index, event) in events.iter().enumerate() {
        let pieces = pieces_of(&event.value);
        [pieces.start, pieces.end].into_iter().for_each(|piece| toggles[piece].push(index));
    }
    for value in state.iter().filter(|value| places.contains_key(value)) {
        pieces_of(value).for_each(|piece| state_of[piece] = state_of[piece].max(Some(*value)));
    }

    let (mut stays, mut applying) = (Vec::<Stay>::new(), BTreeSet::new());
    // The positions of the stays that reach up to this piece, in the order of their steps.
    let mut below = Vec::new();
    for (piece, ends) in cuts.windows(2).enumerate() {
        for &index in &toggles[piece] {
            if !applying.remove(&index) {
                applying.insert(index);
            }
        }
        let own = || applying.iter().map(|&index| events[index]).collect::<Vec<_>>();
        let lives =
            state_of[piece].map_or_else(|| flow.lives(&own()), |state| vec![(state, 0..steps)]);
        let ((arena, start), (_, end)) = (ends[0], ends[1]);
        let mut earlier = below.into_iter().peekable();
        let grow_or_start = |(value, steps): (usize, Range<usize>)| {
            while earlier.next_if(|&at: &usize| stays[at].steps.start < steps.start).is_some() {}
            match earlier.next_if(|&at| stays[at].value == value && stays[at].steps == steps) {
                Some(at) => {
                    stays[at].bytes.end = end;
                    at
                }
                None => {
                    stays.push(Stay {
                        value,
                        arena,
                        bytes: start..end,
                        steps,
                        is_alternative: false,
                    });
                    stays.len() - 1
                }
            }
        };
        below = lives.into_iter().map(grow_or_start).collect();
    }
    stays
}

/// Merges the stays of one tensor's bytes that touch or overlap in time.
fn joined_in_time(mut stays: Vec<Stay>) -> Vec<Stay> {
    let key = |stay: &Stay| (stay.value, stay.bytes.start, stay.bytes.end, stay.is_alternative);
    stays.retain(|stay| !stay.bytes.is_empty());
    stays.sort_unstable_by_key(|stay| (key(stay), stay.steps.start));
    stays.dedup_by(|next, kept| {
        let joins = key(next) == key(kept) && next.steps.start <= kept.steps.end;
        if joins {
            kept.steps.end = kept.steps.end.max(next.steps.end);
        }
        joins
    });
    stays.sort_by_key(|stay| (stay.steps.start, stay.is_alternative));
    stays
}
