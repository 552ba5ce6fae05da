//! Writes a method's witness from its lowered steps. Of the plan it learns only which steps were
//! left out, and the verifier checks each of those against the addresses in the program.

use std::collections::HashMap;

use arenite_runtime::Role;
use arenite_runtime::check::witness::{KEY_PREFIX, Kind, Writer};

use crate::graph::{Arg, ValueId};
use crate::lower::{Lowered, Piece, Step, StepKind, Wish};

/// What became of a method's steps and values.
pub(crate) struct Emitted<'e> {
    pub(crate) is_erased: &'e dyn Fn(&Step) -> bool,
    /// The index in the program of a value or a literal, if it has one.
    pub(crate) index_of: &'e dyn Fn(&Arg) -> Option<usize>,
    pub(crate) value_count: usize,
}

/// The key and the bytes of the witness.
pub(crate) fn write(name: &str, method: &Lowered, emitted: Emitted<'_>) -> (String, Vec<u8>) {
    let mut witness = Witness {
        method,
        emitted,
        records: Vec::new(),
        unslotted: HashMap::new(),
        unslotted_sizes: Vec::new(),
    };
    let mut states: Vec<_> = method.states.iter().map(|it| witness.index(it.value)).collect();
    states.sort_unstable();
    let inputs = witness.tensors(method.inputs.iter().flat_map(|input| input.arg.values()));
    witness.push(Kind::Entry, [&states[..], &inputs].concat(), 0);
    witness.steps(&method.steps);
    let outputs = witness.tensors(method.outputs.iter().flat_map(|output| output.arg.values()));
    witness.push(Kind::Exit, [outputs, states].concat(), 0);

    let mut writer = Writer::new(&witness.unslotted_sizes);
    for Record { kind, values, number } in &witness.records {
        writer.record(*kind, values, *number);
    }
    (format!("{KEY_PREFIX}{name}"), writer.bytes)
}

struct Record {
    kind: Kind,
    values: Vec<usize>,
    number: i64,
}

struct Witness<'w> {
    method: &'w Lowered,
    emitted: Emitted<'w>,
    records: Vec<Record>,
    /// The indices of the tensors that only erased steps mention.
    unslotted: HashMap<ValueId, usize>,
    unslotted_sizes: Vec<u64>,
}

impl Witness<'_> {
    fn steps(&mut self, steps: &[Step]) {
        for step in steps {
            let top = self.records.len();
            match &step.kind {
                StepKind::Call { operator, args, wish } => {
                    let operands = operator.parameters().map(|it| it.role).zip(args);
                    match wish {
                        Some(Wish::Erase(pieces)) if (self.emitted.is_erased)(step) => {
                            self.erased(operands, pieces);
                        }
                        _ => self.call(operands),
                    }
                }
                StepKind::Declare(value) => self.declare(*value),
                StepKind::Move { from, to } => {
                    let from =
                        from.value().map(|it| self.index(it)).or((self.emitted.index_of)(from));
                    let values = from.into_iter().chain([self.index(*to)]).collect();
                    self.push(Kind::Move, values, 0);
                }
                StepKind::Branch { predicate, arms: [if_true, if_false] } => {
                    let to_false_arm = self.jump(Some(*predicate), None);
                    self.steps(if_true);
                    let to_end = self.jump(None, None);
                    self.land(to_false_arm);
                    self.steps(if_false);
                    self.land(to_end);
                }
                StepKind::When { predicate, body } => {
                    let to_end = self.jump(Some(*predicate), None);
                    self.steps(body);
                    self.land(to_end);
                }
                StepKind::While { test, predicate, body } => {
                    self.steps(test);
                    let to_end = self.jump(Some(*predicate), None);
                    self.steps(body);
                    self.jump(None, Some(top));
                    self.land(to_end);
                }
                StepKind::Until { body, done } => {
                    self.steps(body);
                    self.jump(Some(*done), Some(top));
                }
            }
        }
    }

    fn call<'a>(&mut self, operands: impl Iterator<Item = (Role, &'a Arg)>) {
        let mut values = Vec::new();
        for (role, arg) in operands {
            match role {
                Role::Out => values.extend(arg.values().map(|value| self.index(value))),
                _ => values.extend(self.tensors(arg.values())),
            }
        }
        self.push(Kind::Call, values, 0);
    }

    fn erased<'a>(&mut self, operands: impl Iterator<Item = (Role, &'a Arg)>, pieces: &[Piece]) {
        let outputs = operands.filter(|(role, _)| *role == Role::Out);
        for target in outputs.flat_map(|(_, arg)| arg.values()) {
            for &Piece { inner, outer, offset } in pieces {
                let offset = offset as i64;
                let (source, shift) =
                    if target == inner { (outer, offset) } else { (inner, -offset) };
                let values = vec![self.index(source), self.index(target)];
                self.push(Kind::Keep, values, shift);
            }
            self.declare(target);
        }
    }

    fn declare(&mut self, value: ValueId) {
        let values = vec![self.index(value)];
        self.push(Kind::Declare, values, 0);
    }

    /// Adds a jump, and gives its position for `land` if it goes forward.
    fn jump(&mut self, condition: Option<ValueId>, back_to: Option<usize>) -> usize {
        let at = self.records.len();
        let condition = condition.map(|value| self.index(value));
        let values = Vec::from_iter(condition.or((self.emitted.index_of)(&false.into())));
        self.push(Kind::Jump, values, back_to.map_or(0, |top| top as i64 - at as i64));
        at
    }

    fn land(&mut self, jump: usize) {
        self.records[jump].number = (self.records.len() - jump) as i64;
    }

    fn push(&mut self, kind: Kind, values: Vec<usize>, number: i64) {
        self.records.push(Record { kind, values, number });
    }

    fn tensors(&mut self, values: impl Iterator<Item = ValueId>) -> Vec<usize> {
        let all = &self.method.values;
        values.filter(|&value| all.tensor(value).is_some()).map(|value| self.index(value)).collect()
    }

    fn index(&mut self, value: ValueId) -> usize {
        (self.emitted.index_of)(&value.into()).unwrap_or_else(|| {
            *self.unslotted.entry(value).or_insert_with(|| {
                let bytes = self.method.values.tensor(value).map_or(0, |ty| ty.bytes());
                self.unslotted_sizes.push(bytes as u64);
                self.emitted.value_count + self.unslotted_sizes.len() - 1
            })
        })
    }
}
