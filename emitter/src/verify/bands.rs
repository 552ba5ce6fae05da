//! Shows that the loops of bands carry the right rows.
//!
//! Following the paths shows that nothing overwrites a window or a store. But those are filled a row at a
//! time, so this works out from the schedules which row lies where in each trip. A witness says which
//! rows each reader of a window is meant to see.

use arenite_runtime::MethodMeta;
use arenite_runtime::check::{CheckError, Fault, FaultKind, Moment};
use arenite_runtime::format::{Indices, Instruction, TensorMeta, Value};
use arenite_runtime::ops::bands::{ADVANCE, BEGIN, DEAL, DUE, PUT, SUM, Schedule, TAKE};
use arenite_runtime::usage;
use bytemuck::{Pod, Zeroable};

use super::Budget;

const KEY_PREFIX: &str = "arenite.bands.";

/// Whenever a row `i` of `schedule` is due, `rows` rows of `window` are read, from its row `start` on.
/// They are to be those from `i × stride - padding` on, of the tensor that it is a window on.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Meant {
    pub(crate) window: u32,
    pub(crate) schedule: u32,
    pub(crate) start: u32,
    pub(crate) rows: u32,
    pub(crate) stride: u32,
    pub(crate) padding: i32,
    /// One if any of them is past an edge, where it is to be `beyond`.
    pub(crate) is_padded: u32,
    pub(crate) beyond: [u8; 4],
}

/// The key and the bytes of the witness, if a method needs one.
pub(crate) fn witness(method: &str, reads: &[Meant]) -> Option<(String, Vec<u8>)> {
    (!reads.is_empty())
        .then(|| (format!("{KEY_PREFIX}{method}"), bytemuck::cast_slice(reads).to_vec()))
}

/// A call of an operator that has a schedule.
struct Turn<'m> {
    at: usize,
    name: String,
    args: Indices<'m>,
    /// The value that holds the schedule.
    value: usize,
    schedule: Schedule,
    /// That of the innermost arm around it.
    guard: Option<Schedule>,
}

impl Turn<'_> {
    fn is(&self, operator: &arenite_runtime::Operator) -> bool {
        self.name == operator.name_and_overload().0
    }

    fn arg(&self, position: usize) -> usize {
        self.args.get(position).unwrap_or(Indices::ABSENT)
    }

    fn trip(&self, row: u32) -> i64 {
        i64::from(self.schedule.first) + i64::from(row) * i64::from(self.schedule.period)
    }

    fn row_bytes(&self) -> usize {
        self.schedule.planes as usize * self.schedule.run as usize
    }
}

fn timing(schedule: Schedule) -> [u32; 3] {
    [schedule.first, schedule.period, schedule.rows]
}

struct Loop<'m> {
    method: &'m MethodMeta<'m>,
    turns: Vec<Turn<'m>>,
    meant: Vec<Meant>,
    /// The arguments of what spreads it over several calls.
    begin: Option<Indices<'m>>,
}

pub(super) fn faults(
    method: &MethodMeta<'_>,
    budget: &mut Budget,
) -> Result<Vec<Fault>, CheckError> {
    let witness = method.program().named_data(&format!("{KEY_PREFIX}{}", method.name()))?;
    let meant = witness
        .unwrap_or_default()
        .chunks_exact(size_of::<Meant>())
        .map(bytemuck::pod_read_unaligned);
    let mut bands = Loop { method, turns: Vec::new(), meant: meant.collect(), begin: None };
    let (mut faults, mut arms, mut bound) = (Vec::new(), Vec::new(), None);
    let fault = |at, value| Fault::new(FaultKind::OutOfStep, Moment::Instruction(at), Some(value));
    for (at, instruction) in method.instructions().enumerate() {
        while arms.pop_if(|(end, _)| *end <= at).is_some() {}
        match instruction? {
            Instruction::Kernel { operator, args } => {
                let name = method.operator(operator)?.0;
                let is =
                    |operator: &arenite_runtime::Operator| name == operator.name_and_overload().0;
                if is(&BEGIN) {
                    bands.begin = Some(args);
                } else if name == "executorch_prim::ge" {
                    bound = bands.begin.map_or(args.get(1), |begin| begin.get(3));
                } else if [DUE, ADVANCE, PUT, SUM, TAKE, DEAL].iter().any(is) {
                    let value = args.get(usize::from(!is(&DUE))).unwrap_or(Indices::ABSENT);
                    let (name, guard) = (name.to_owned(), arms.last().map(|&(_, guard)| guard));
                    match bands.schedule(value) {
                        Some(schedule) => {
                            bands.turns.push(Turn { at, name, args, value, schedule, guard })
                        }
                        None => faults.push(fault(at, value)),
                    }
                }
            }
            Instruction::JumpFalse { destination, .. } if destination > at => {
                let asking = bands
                    .turns
                    .last()
                    .filter(|it| it.at + 1 == at && (it.is(&DUE) || it.is(&ADVANCE)));
                arms.extend(asking.map(|it| (destination, it.schedule)));
            }
            Instruction::JumpFalse { destination, .. } if !bands.turns.is_empty() => {
                budget.spend(
                    bands
                        .turns
                        .len()
                        .saturating_mul(bands.turns.len() + bands.meant.len() + at - destination),
                )?;
                let trips = bound.and_then(|bound| bands.integer(bound)).unwrap_or(0);
                for turn in &bands.turns {
                    if !bands.is_in_step(turn, trips, destination..at, budget)? {
                        faults.push(fault(turn.at, turn.arg(0)));
                    }
                }
                (bands.turns, bands.begin) = (Vec::new(), None);
            }
            _ => {}
        }
    }
    faults.extend(bands.turns.iter().map(|turn| fault(turn.at, turn.arg(0))));
    Ok(faults)
}

impl<'m> Loop<'m> {
    fn tensor(&self, value: usize) -> Option<TensorMeta<'m>> {
        self.method.value(value).ok()?.tensor()
    }

    fn integer(&self, value: usize) -> Option<i64> {
        let Value::Scalar(scalar) = self.method.value(value).ok()? else { return None };
        Some(scalar.to_i64())
    }

    fn schedule(&self, value: usize) -> Option<Schedule> {
        let tensor = self.tensor(value).filter(|it| it.allocation().is_none())?;
        let it: Schedule =
            bytemuck::try_pod_read_unaligned(self.method.program().tensor_data(&tensor).ok()??)
                .ok()?;
        let is_modest = |word: &u32| (1..1 << 31).contains(word);
        [it.period, it.rows, it.planes, it.run].iter().all(is_modest).then_some(it)
    }

    /// The rows that a tensor has, if they lie as a turn's schedule says.
    fn rows(&self, turn: &Turn<'_>, position: usize) -> Option<usize> {
        let tensor = self.tensor(turn.arg(position))?;
        let (shape, rows) = (tensor.shape(), tensor.bytes() / turn.row_bytes());
        let is_axis = |axis: usize| {
            shape[axis] == rows
                && shape[..axis].iter().product::<usize>() == turn.schedule.planes as usize
        };
        (rows > 0 && rows * turn.row_bytes() == tensor.bytes() && (0..shape.len()).any(is_axis))
            .then_some(rows)
    }

    fn is_in_step(
        &self,
        turn: &Turn<'_>,
        trips: i64,
        body: std::ops::Range<usize>,
        budget: &mut Budget,
    ) -> Result<bool, CheckError> {
        let is_guarded = turn.is(&DUE)
            || turn.is(&ADVANCE)
            || turn.guard.map(timing) == Some(timing(turn.schedule));
        let is_one_row = |position| self.rows(turn, position) == Some(1);
        let carries_its_rows = match () {
            () if turn.is(&ADVANCE) => self.is_read_as_meant(turn),
            () if turn.is(&SUM) => is_one_row(3),
            () if turn.is(&DEAL) => is_one_row(3) && self.deals_each_once(turn),
            () if turn.is(&TAKE) => self.rows(turn, 0).and(self.rows(turn, 5)).is_some(),
            () if turn.is(&PUT) && self.integer(turn.arg(4)) == Some(1) => {
                let advances = |it: &Turn<'_>| {
                    it.is(&ADVANCE)
                        && it.at < turn.at
                        && [it.arg(0), it.value] == [turn.arg(0), turn.value]
                };
                is_one_row(3) && self.turns.iter().any(advances)
            }
            () if turn.is(&PUT) => is_one_row(3) && self.fills_its_store(turn, body, budget)?,
            () => true,
        };
        Ok(is_guarded && carries_its_rows && turn.trip(turn.schedule.rows - 1) < trips)
    }

    /// Whether each reader of a window finds there the rows that it is meant to.
    fn is_read_as_meant(&self, advance: &Turn<'_>) -> bool {
        let Some(len) = self.rows(advance, 0) else { return false };
        let finds = |meant: &Meant| {
            let asks = |it: &&Turn<'_>| {
                it.value == meant.schedule as usize
                    && it.at >= advance.at
                    && (it.is(&DUE) || it.is(&ADVANCE))
            };
            self.turns.iter().find(asks).is_some_and(|reader| {
                let (since, period) =
                    (reader.trip(0) - advance.trip(0), i64::from(advance.schedule.period));
                let top = since / period - (len as i64 - 1) + i64::from(meant.start);
                let end = top
                    + i64::from(reader.schedule.rows - 1) * i64::from(meant.stride)
                    + i64::from(meant.rows);
                let is_inside = top >= 0 && end <= advance.schedule.rows.into();
                since >= 0
                    && top == -i64::from(meant.padding)
                    && i64::from(reader.schedule.period) == period * i64::from(meant.stride)
                    && meant.start as usize + meant.rows as usize <= len
                    && (is_inside
                        || meant.is_padded == 1 && meant.beyond == advance.schedule.padding)
            })
        };
        let mut reads =
            self.meant.iter().filter(|it| it.window as usize == advance.arg(0)).peekable();
        self.turns.iter().any(|it| it.is(&PUT) && it.arg(0) == advance.arg(0))
            && reads.peek().is_some()
            && reads.all(finds)
    }

    /// Whether the rows that it deals out are new just when it starts on them again.
    fn deals_each_once(&self, deal: &Turn<'_>) -> bool {
        let Some(count) = self.rows(deal, 0).map(|count| count as i64) else { return false };
        let Schedule { first, period, rows, .. } = deal.schedule;
        let bursts = [first.into(), i64::from(period) * count, i64::from(rows) / count];
        let is_input = self.method.inputs().get(0) == Some(deal.arg(0));
        match self.begin.filter(|_| is_input) {
            Some(begin) => {
                [
                    Some(0),
                    begin.get(2).and_then(|it| self.integer(it)),
                    begin.get(1).and_then(|it| self.integer(it)),
                ] == bursts.map(Some)
            }
            None => self.turns.iter().any(|it| {
                it.is(&DUE) && it.at < deal.at && timing(it.schedule).map(i64::from) == bursts
            }),
        }
    }

    /// Whether it writes all of its store, or else writes over an operand's rows only once they are taken.
    fn fills_its_store(
        &self,
        put: &Turn<'_>,
        body: std::ops::Range<usize>,
        budget: &mut Budget,
    ) -> Result<bool, CheckError> {
        let (store, rows) = (put.arg(0), put.schedule.rows);
        let takes: Vec<_> =
            self.turns.iter().filter(|it| it.is(&TAKE) && it.arg(0) == store).collect();
        for at in body.filter(|&at| at != put.at && takes.iter().all(|take| take.at != at)) {
            let operands = usage::operands(self.method, self.method.instruction(at)?)?;
            if operands.iter().any(|operand| operand.values(self.method).contains(&store)) {
                return Ok(false);
            }
        }
        if takes.is_empty() {
            return Ok(self.rows(put, 0) == Some(rows as usize));
        }
        budget.spend(takes.iter().map(|take| take.schedule.rows as usize).sum())?;
        let stays_ahead = |take: &&Turn<'_>| {
            let [Some(stride), Some(padding)] = [3, 4].map(|it| self.integer(take.arg(it))) else {
                return false;
            };
            (0..take.schedule.rows).all(|row| {
                let trips = take.trip(row) - put.trip(0) + i64::from(put.at < take.at);
                let written =
                    (trips.max(0) as u64).div_ceil(put.schedule.period.into()).min(rows.into());
                let top =
                    i64::from(row).saturating_mul(stride).saturating_sub(padding).max(0) as u64;
                written * u64::from(put.schedule.run)
                    <= top.saturating_mul(take.schedule.run.into())
            })
        };
        let is_flat =
            takes.iter().all(|take| take.schedule.planes == 1) && put.schedule.planes == 1;
        let has_room =
            self.tensor(store).is_some_and(|it| rows as usize * put.row_bytes() <= it.bytes());
        Ok(is_flat && has_room && takes.iter().all(stays_ahead))
    }
}
