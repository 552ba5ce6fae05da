//! Follows every path through a method at once, to a fixed point.
//!
//! A call starts with nothing defined but the constants, the inputs and the state, and ends by
//! reading the state. So what holds for one call holds for any number of them.

use std::collections::{BTreeMap, HashMap, HashSet};

use arenite_runtime::check::script::{Access, Cells, Kind, Loss, Script, Writer};
use arenite_runtime::check::{CheckError, Fault, FaultKind};

use super::Budget;
use super::holdings::{Holding, HoldingId, Holdings};
use super::state::{Editor, State, Status};

/// The first fault of each value.
pub(super) fn faults(script: &Script<'_>, budget: &mut Budget) -> Result<Vec<Fault>, CheckError> {
    let holdings = &Holdings::of(script, budget)?;
    let mut loop_heads = HashMap::new();
    for (at, step) in script.steps.iter().enumerate() {
        let back = step.jump.filter(|jump| jump.destination <= at);
        loop_heads.extend(back.map(|jump| (jump.destination, None)));
    }
    let mut flow = Flow {
        script,
        holdings,
        budget,
        editor: Editor::new(&holdings.all),
        waiting: BTreeMap::new(),
        loop_heads,
        faults: Vec::new(),
        blamed: HashSet::new(),
    };
    let initial =
        flow.editor.initial(&|Holding { cells, value }| match script.values[value].kind {
            Kind::Constant => Status::Intact { producer: 0 },
            Kind::Reference { .. } if !cells.is_empty() => Status::Elsewhere,
            _ => Status::Undefined { origin: value },
        });
    flow.arrive(0, initial);
    flow.run()?;
    Ok(flow.faults)
}

struct Flow<'f> {
    script: &'f Script<'f>,
    holdings: &'f Holdings,
    budget: &'f mut Budget,
    editor: Editor<'f>,
    /// The paths that have yet to go on, by their next step.
    waiting: BTreeMap<usize, State>,
    /// All that has reached the start of each loop.
    loop_heads: HashMap<usize, Option<State>>,
    faults: Vec<Fault>,
    blamed: HashSet<Option<usize>>,
}

impl Flow<'_> {
    /// The earliest step goes first, so arms meet before anything after them is looked at, and an
    /// inner loop settles before the loop around it goes round again.
    fn run(&mut self) -> Result<(), CheckError> {
        while let Some((at, mut state)) = self.waiting.pop_first() {
            self.take(at, &mut state)?;
            match self.script.steps[at].jump {
                None => self.arrive(at + 1, state),
                Some(jump) => {
                    if jump.condition.is_some() {
                        self.arrive(at + 1, state.clone());
                    }
                    self.arrive(jump.destination, state);
                }
            }
            self.pay()?;
        }
        Ok(())
    }

    fn arrive(&mut self, at: usize, mut state: State) {
        if let Some(seen) = self.loop_heads.get_mut(&at) {
            if let Some(known) = seen {
                let Some(wider) = self.editor.join(known, &state) else { return };
                state = wider;
            }
            *seen = Some(state.clone());
        } else if let Some(known) = self.waiting.get(&at) {
            let Some(wider) = self.editor.join(known, &state) else { return };
            state = wider;
        }
        if at < self.script.steps.len() {
            self.waiting.insert(at, state);
        }
    }

    fn pay(&mut self) -> Result<(), CheckError> {
        self.budget.spend(1 + std::mem::take(&mut self.editor.work))
    }

    fn take(&mut self, step: usize, state: &mut State) -> Result<(), CheckError> {
        let accesses = self.script.accesses(step);
        for phase in [Self::read, Self::change, Self::check_overlap] {
            for &access in accesses {
                phase(self, step, access, state);
                self.pay()?;
            }
        }
        Ok(())
    }

    fn read(&mut self, step: usize, access: Access, state: &mut State) {
        let (value, needs_value) = match access {
            Access::Read { value, .. }
            | Access::Consume(value)
            | Access::Keep { source: value, .. } => (value, true),
            Access::Write { value, update } if update || self.is_reference(value) => {
                (value, update)
            }
            _ => return,
        };
        for (cells, status) in self.statuses(value, state) {
            match status {
                Status::Undefined { origin } => {
                    self.blame(self.script.undefined(step, value, origin))
                }
                Status::Overwritten { producer, writer } if needs_value => {
                    let loss = Loss { cells, producer, writer };
                    self.blame(self.script.spoilt(FaultKind::Overwritten, step, value, loss));
                }
                _ => {}
            }
        }
    }

    fn change(&mut self, step: usize, access: Access, state: &mut State) {
        match access {
            Access::Write { value, .. } => {
                let places = self.places(value, state);
                for &holding in &places {
                    let cells = self.holdings.cells(holding);
                    self.editor.overwrite(state, cells, Writer { step, value });
                }
                self.define(step, &places, state);
            }
            Access::Declare(value) => self.define(step, self.holdings.of_value(value), state),
            Access::Bind { from, to } => {
                for &holding in self.holdings.of_value(to) {
                    let source = self.holdings.find(from, self.holdings.cells(holding));
                    let status = source.map_or(Status::Elsewhere, |it| self.editor.get(state, it));
                    self.editor.set(state, holding, status);
                }
            }
            Access::Read { .. } | Access::Consume(_) | Access::Keep { .. } => {}
        }
    }

    fn define(&mut self, producer: usize, holdings: &[HoldingId], state: &mut State) {
        for &holding in holdings {
            self.editor.set(state, holding, Status::Intact { producer });
        }
    }

    /// Looks for a tensor of the step that the step itself has just written over.
    fn check_overlap(&mut self, step: usize, access: Access, state: &mut State) {
        let (value, reads, output) = match access {
            Access::Read { value, reuse: true } => {
                self.editor.work += self.script.accesses(step).len();
                (value, true, self.script.in_place_output(step, value))
            }
            Access::Read { value, reuse: false } => (value, true, None),
            Access::Write { value, .. } => (value, false, None),
            _ => return,
        };
        for (cells, status) in self.statuses(value, state) {
            let (producer, writer) = match status {
                Status::Overwritten { producer, writer } if writer.step == step => {
                    (producer, writer)
                }
                Status::Intact { producer } if reads && self.writes(step, producer, value) => {
                    (producer, Writer { step, value })
                }
                _ => continue,
            };
            let is_in_place = output.is_some_and(|output| {
                let mut written = self.places(output, state).into_iter();
                written.all(|holding| self.holdings.cells(holding) == cells)
            });
            if !is_in_place && !cells.is_empty() {
                let loss = Loss { cells, producer, writer };
                self.blame(self.script.spoilt(FaultKind::Overlap, step, value, loss));
            }
        }
    }

    /// Whether `step` writes `value`, which `producer` has last given a value.
    fn writes(&mut self, step: usize, producer: usize, value: usize) -> bool {
        let accesses = if producer == step { self.script.accesses(step) } else { &[] };
        self.editor.work += accesses.len();
        accesses
            .iter()
            .any(|access| matches!(*access, Access::Write { value: v, .. } if v == value))
    }

    fn statuses(&mut self, value: usize, state: &State) -> Vec<(Cells, Status)> {
        let holdings = self.holdings.of_value(value).iter();
        holdings.map(|&it| (self.holdings.cells(it), self.editor.get(state, it))).collect()
    }

    /// The holdings that a write of `value` may land in.
    fn places(&mut self, value: usize, state: &State) -> Vec<HoldingId> {
        let (holdings, is_reference) = (self.holdings.of_value(value), self.is_reference(value));
        let is_bound = |holding: &HoldingId| {
            !is_reference || !matches!(self.editor.get(state, *holding), Status::Elsewhere)
        };
        holdings.iter().copied().filter(is_bound).collect()
    }

    fn is_reference(&self, value: usize) -> bool {
        matches!(self.script.values[value].kind, Kind::Reference { .. })
    }

    fn blame(&mut self, fault: Fault) {
        if self.blamed.insert(fault.value) {
            self.faults.push(fault);
        }
    }
}
