//! What a method needs of each arena, and why.

mod coverage;
mod flow;
mod timeline;

use std::cmp::Reverse;
use std::ops::Range;

use arenite_emitter::ArenaNotes;
use arenite_runtime::{LoadError, MethodMeta};
use coverage::Coverage;
use serde::Serialize;
use timeline::{Stay, Timeline, lasting_tensors, place_of};

use crate::Names;

/// One arena of one method.
///
/// Steps count from the setting of the inputs, so instruction `i` is step `i + 1`, and the last
/// step is the reading of the outputs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ArenaSummary {
    /// The bank that it was planned for, if arenite planned it.
    pub bank: Option<String>,
    /// Its size.
    pub bytes: u64,
    /// No placement of its tensors is smaller.
    pub lower_bound: u64,
    /// Whether it is proved that no placement of its tensors is smaller than it is.
    pub optimal: bool,
    /// The bytes of it that last from one call to the next.
    pub state_bytes: u64,
    /// The first step at which the most of it is in use.
    pub peak: Peak,
    /// All that it ever holds.
    pub occupants: Vec<Occupant>,
}

/// The moment at which an arena is fullest.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Peak {
    /// The step.
    pub step: usize,
    /// The bytes in use, each counted once.
    pub bytes: u64,
    /// What uses them, largest first. No two share a byte.
    pub live: Vec<Occupant>,
}

/// A tensor's bytes, or the part of them that is still needed, for as long as they are.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Occupant {
    /// The value that wrote them. Its views, and the tensors that it is a piece of, share them.
    pub value: usize,
    /// That value's name in PyTorch.
    pub name: Option<String>,
    /// Where they start in the arena.
    pub offset: u64,
    /// How many they are.
    pub bytes: u64,
    /// When they are in use.
    pub steps: Range<usize>,
    /// Whether they last from one call to the next.
    pub state: bool,
}

/// Steps that may be skipped or repeated.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Region {
    /// Which of the two.
    pub kind: RegionKind,
    /// Its steps.
    pub steps: Range<usize>,
}

/// What a [`Region`] is. In JSON it is `"arm"` or `"loop"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum RegionKind {
    /// An arm of a cond.
    Arm,
    /// A loop.
    Loop,
}

pub(super) fn analyse(
    meta: &MethodMeta<'_>,
    names: &Names<'_>,
) -> Result<(Vec<ArenaSummary>, Vec<Region>), LoadError> {
    let timeline = Timeline::of(meta)?;
    let mut stays = vec![Vec::new(); meta.arenas().len()];
    for stay in &timeline.stays {
        stays.get_mut(stay.arena).into_iter().for_each(|stays| stays.push(stay));
    }
    let arenas = meta.arenas().zip(state_bytes(meta)?).zip(&stays).enumerate();
    let arenas = arenas.map(|(index, ((bytes, state_bytes), stays))| {
        summarise(bytes, state_bytes, stays, names.arena(index), &timeline, names)
    });
    Ok((arenas.collect(), regions(&timeline)))
}

/// For each arena, the bytes that last from one call to the next, each counted once.
pub(super) fn state_bytes(meta: &MethodMeta<'_>) -> Result<Vec<u64>, LoadError> {
    let mut places: Vec<_> = lasting_tensors(meta)?.iter().filter_map(place_of).collect();
    places.sort_by_key(|(_, bytes)| bytes.start);
    let mut arenas = vec![(0, 0); meta.arenas().len()];
    for (arena, bytes) in places {
        let Some((total, covered)) = arenas.get_mut(arena) else { continue };
        *total += bytes.end.saturating_sub(bytes.start.max(*covered));
        *covered = bytes.end.max(*covered);
    }
    Ok(arenas.into_iter().map(|(total, _)| total).collect())
}

fn summarise(
    bytes: u64,
    state_bytes: u64,
    stays: &[&Stay],
    notes: Option<&ArenaNotes>,
    timeline: &Timeline,
    names: &Names<'_>,
) -> ArenaSummary {
    let occupant = |stay: &Stay, bytes: Range<u64>| Occupant {
        value: stay.value,
        name: names.value(stay.value).map(str::to_owned),
        offset: bytes.start,
        bytes: bytes.end - bytes.start,
        steps: stay.steps.clone(),
        state: timeline.state.contains(&stay.value),
    };
    let occupants: Vec<_> = stays.iter().map(|stay| occupant(stay, stay.bytes.clone())).collect();
    let (step, peak_bytes) = fullest(stays.iter().copied());
    let at_peak = stays.iter().copied().filter(|stay| stay.steps.contains(&step));
    let mut live: Vec<_> = apart(at_peak).map(|(stay, bytes)| occupant(stay, bytes)).collect();
    // Where an output runs into its input, the parts of one tensor are in use for different times.
    live.dedup_by(|next, kept| {
        let joins = (next.value, next.offset) == (kept.value, kept.offset + kept.bytes);
        if joins {
            kept.bytes += next.bytes;
            kept.steps = kept.steps.start.max(next.steps.start)..kept.steps.end.min(next.steps.end);
        }
        joins
    });
    live.sort_by_key(|occupant| Reverse(occupant.bytes));

    // The results of a cond's arms could have been given the same bytes.
    let certain = || fullest(stays.iter().copied().filter(|stay| !stay.is_alternative)).1;
    let lower_bound = notes.map_or_else(certain, |notes| notes.lower_bound);
    ArenaSummary {
        bank: notes.map(|notes| notes.bank.clone()),
        bytes,
        lower_bound,
        optimal: bytes == lower_bound || notes.is_some_and(|notes| notes.optimal),
        state_bytes,
        peak: Peak { step, bytes: peak_bytes, live },
        occupants,
    }
}

/// The stays in the order of their addresses, each without the bytes that an earlier one has.
fn apart<'s>(
    stays: impl Iterator<Item = &'s Stay>,
) -> impl Iterator<Item = (&'s Stay, Range<u64>)> {
    let mut stays: Vec<_> = stays.collect();
    stays.sort_by_key(|stay| (stay.bytes.start, Reverse(stay.bytes.end)));
    let mut covered = 0;
    stays.into_iter().filter_map(move |stay| {
        let own = stay.bytes.start.max(covered)..stay.bytes.end;
        covered = covered.max(own.end);
        (!own.is_empty()).then_some((stay, own))
    })
}

/// The first step at which the stays cover the most bytes, and how many.
fn fullest<'s>(stays: impl Iterator<Item = &'s Stay> + Clone) -> (usize, u64) {
    let mut coverage =
        Coverage::new(stays.clone().flat_map(|stay| [stay.bytes.start, stay.bytes.end]));
    let mut changes: Vec<_> =
        stays.flat_map(|stay| [(stay.steps.start, 1, stay), (stay.steps.end, -1, stay)]).collect();
    changes.sort_by_key(|&(step, change, _)| (step, change));
    let mut fullest = (0, 0);
    for (step, change, stay) in changes {
        coverage.add(&stay.bytes, change);
        if coverage.bytes() > fullest.1 {
            fullest = (step, coverage.bytes());
        }
    }
    fullest
}

fn regions(timeline: &Timeline) -> Vec<Region> {
    let loops = timeline.jumps.iter().filter(|jump| jump.to <= jump.from);
    let loop_ends: Vec<_> = loops.map(|jump| jump.from + 1).collect();
    let region = |jump: &flow::Jump| match jump.to <= jump.from {
        true => Some(Region { kind: RegionKind::Loop, steps: jump.to..jump.from + 1 }),
        // A jump to just past a loop is that loop's exit.
        false if !jump.always && loop_ends.binary_search(&jump.to).is_ok() => None,
        false => Some(Region { kind: RegionKind::Arm, steps: jump.from + 1..jump.to }),
    };
    timeline.jumps.iter().filter_map(region).collect()
}
