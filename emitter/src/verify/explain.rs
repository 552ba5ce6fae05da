//! Puts names, source lines and a cure to a fault.

use arenite_runtime::MethodMeta;
use arenite_runtime::check::{Branch, Fault, FaultKind, Moment};
use arenite_runtime::format::{Instruction, SourceLine, Value};

use super::{Bytes, Decision, Event, Finding, Subject};
use crate::Notes;

pub(super) struct Explainer<'m> {
    method: &'m MethodMeta<'m>,
    notes: Notes,
}

impl<'m> Explainer<'m> {
    pub(super) fn new(method: &'m MethodMeta<'m>) -> Self {
        Self { method, notes: Notes::read(method).unwrap_or_default() }
    }

    pub(super) fn explain(&self, fault: &Fault, branches: Vec<Branch>) -> Finding {
        let [value, other] = [fault.value, fault.other].map(|it| it.map(|it| self.subject(it)));
        let (kind, message) = headline(fault, value.as_ref(), other.as_ref());
        let decision = |Branch { instruction, condition }| Decision { instruction, condition };
        // An overlap is within one step, which need not be named three times.
        let elsewhere = |&moment: &Moment| fault.kind != FaultKind::Overlap || moment != fault.at;
        Finding {
            kind,
            message,
            method: self.method.name().to_owned(),
            value,
            other,
            bytes: fault.bytes.map(|it| Bytes { arena: it.arena, start: it.start, end: it.end }),
            produced: fault.produced.filter(elsewhere).map(|moment| self.event(moment)),
            overwritten: fault.overwritten.filter(elsewhere).map(|moment| self.event(moment)),
            at: self.event(fault.at),
            branches: branches.into_iter().map(decision).collect(),
            help: self.help(fault.kind),
        }
    }

    fn subject(&self, index: usize) -> Subject {
        let value = self.method.value(index).ok();
        let tensor = value.and_then(Value::tensor);
        let noted = self.notes.values.get(index).map(String::as_str).filter(|it| !it.is_empty());
        Subject {
            index: value.map(|_| index),
            name: tensor.and_then(|tensor| tensor.name()).or(noted).map(str::to_owned),
            ty: tensor.map(|tensor| format!("{}{:?}", tensor.dtype(), tensor.shape())),
        }
    }

    fn event(&self, moment: Moment) -> Event {
        let bare =
            |instruction| Event { instruction, what: moment.to_string(), node: None, source: None };
        match moment {
            Moment::Entry | Moment::Exit => bare(None),
            Moment::Before(next) => bare(Some(next)),
            Moment::Instruction(index) => Event {
                instruction: Some(index),
                what: format!("{moment}: {}", self.action(index).unwrap_or_default()),
                node: self.notes.instructions.get(index).filter(|it| !it.is_empty()).cloned(),
                source: self.source(index),
            },
        }
    }

    fn action(&self, instruction: usize) -> Option<String> {
        Some(match self.method.instruction(instruction).ok()? {
            Instruction::Kernel { operator, .. } => match self.method.operator(operator).ok()? {
                (name, "") => name.to_owned(),
                (name, overload) => format!("{name}.{overload}"),
            },
            Instruction::Move { from, to } => format!("move %{from} to %{to}"),
            Instruction::JumpFalse { condition, destination } => {
                format!("jump to {destination} unless %{condition}")
            }
            Instruction::Free { value } => format!("free %{value}"),
            _ => "a delegate".to_owned(),
        })
    }

    fn source(&self, instruction: usize) -> Option<String> {
        let SourceLine { file, line, code, .. } =
            self.method.stack_trace(instruction).ok()?.flatten().last()?;
        Some(format!("{file}:{line}: {}", code.trim()))
    }

    fn help(&self, kind: FaultKind) -> &'static str {
        match kind {
            _ if self.method.program().is_made_by_arenite() => {
                "the program was changed after arenite wrote it; compile the model again"
            }
            FaultKind::NoInitialValue => "compile the model's .pt2, which has the initial value",
            FaultKind::Overwritten | FaultKind::Overlap | FaultKind::ViewOfMoved => {
                "plan the program anew: `arenite compile PROGRAM.pte -o REPAIRED.pte`"
            }
            _ => "compile the model's .pt2 with `arenite compile`",
        }
    }
}

/// The word for a fault's kind, and a line about it.
fn headline(
    fault: &Fault,
    value: Option<&Subject>,
    other: Option<&Subject>,
) -> (&'static str, String) {
    let [value, other] =
        [value, other].map(|it| it.map_or("nothing".to_owned(), Subject::to_string));
    match fault.kind {
        FaultKind::Overwritten => {
            ("overwritten", format!("{value} is overwritten by {other} before it is read"))
        }
        FaultKind::Overlap => {
            ("overlap", format!("{other} is written over {value}, which the same step uses"))
        }
        FaultKind::Undefined => ("undefined", format!("{value} is read before it is produced")),
        FaultKind::NoInitialValue => {
            ("no-initial-value", format!("the state {value} has no initial value"))
        }
        FaultKind::ViewOfMoved => (
            "view-of-moved",
            format!("{value} is a view of the bytes of {other}, but a move has put that elsewhere"),
        ),
        FaultKind::Misplaced => {
            ("misplaced", format!("a copy is left out, but {value} is not where that needs it"))
        }
        FaultKind::Departs if fault.value.or(fault.other).is_none() => {
            ("departs", "the witness has another step here".to_owned())
        }
        FaultKind::Departs => ("departs", format!("{other} stands where the witness has {value}")),
        FaultKind::OutOfRange => ("out-of-range", format!("{value} lies outside its arena")),
        FaultKind::Misaligned => ("misaligned", format!("{value} is not aligned for its dtype")),
        FaultKind::Redirected => (
            "redirected",
            format!("{value} must keep its own bytes, but is made to stand for others"),
        ),
        FaultKind::ConstantWritten => {
            ("constant-written", format!("the constant {value} is written"))
        }
        FaultKind::SharedState => (
            "shared-state",
            format!("{value} is at odds with the state that other methods keep in its arena"),
        ),
        FaultKind::OutOfStep => (
            "out-of-step",
            format!("a loop of bands finds other rows in {value} than it is meant to"),
        ),
        kind => ("other", kind.to_string()),
    }
}
