//! Summaries for people. The alternate form, `{:#}`, lists the instructions too.

use std::fmt;
use std::ops::Range;

use arenite_emitter::FloatLayer;

use super::bands::BandLines;
use super::{ArenaSummary, MethodSummary, Occupant, Step, Summary, ValueSummary};
use crate::Text;

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let maker = if self.made_by_arenite { "arenite" } else { "another tool" };
        writeln!(f, "A program of {} bytes, made by {maker}", self.file_bytes)?;
        writeln!(f, "{}", self.flash())?;
        if !self.budgets.is_empty() {
            writeln!(f, "budgets for --ram, and about the work that each takes:")?;
        }
        for budget in &self.budgets {
            writeln!(f, "  {:>10} bytes  {}%", budget.ram_bytes, budget.work_percent)?;
        }
        self.methods.iter().try_for_each(|method| writeln!(f).and_then(|()| method.fmt(f)))
    }
}

impl Summary {
    pub(super) fn flash(&self) -> String {
        let rest = self.file_bytes.saturating_sub(self.weight_bytes);
        format!("flash: {} bytes of weights, {rest} for the rest of the file", self.weight_bytes)
    }
}

impl MethodSummary {
    /// The instruction that is this step of the timeline.
    pub(super) fn instruction_at(&self, step: usize) -> Option<&Step> {
        self.instructions.get(step.checked_sub(1)?)
    }

    fn describe_step(&self, step: usize) -> String {
        match self.instruction_at(step) {
            Some(it) => format!(
                "instruction {} ({})",
                step - 1,
                Text(it.node.as_ref().unwrap_or(&it.operator))
            ),
            None if step == 0 => "the start of a call".to_owned(),
            None => "the end of a call".to_owned(),
        }
    }

    pub(super) fn describe_steps(&self, steps: &Range<usize>) -> String {
        format!(
            "from {} to {}",
            self.describe_step(steps.start),
            self.describe_step(steps.end.saturating_sub(1))
        )
    }
}

impl fmt::Display for MethodSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "method {}", Text(&self.name))?;
        for (side, values, quantized) in [
            ("input ", &self.inputs, &self.quantized.inputs),
            ("output", &self.outputs, &self.quantized.outputs),
        ] {
            for (position, value) in values.iter().enumerate() {
                let scale =
                    quantized.get(&position).map(|it| format!(", {it}")).unwrap_or_default();
                writeln!(f, "  {side} {position:<2} {value}{scale}")?;
            }
        }
        self.streaming.iter().try_for_each(|streaming| writeln!(f, "  stream    {streaming}"))?;
        writeln!(f, "  memory    {}", self.ram())?;
        for (index, arena) in self.arena_summaries.iter().enumerate() {
            writeln!(
                f,
                "  {}\n    {}",
                ArenaLine { method: self, index, arena },
                PeakLine { method: self, arena }
            )?;
            for tensor in &arena.peak.live {
                let state = if tensor.state { " (state)" } else { "" };
                writeln!(
                    f,
                    "    {:>10} bytes at {:<10} {}{state}",
                    tensor.bytes,
                    tensor.offset,
                    tensor.label()
                )?;
            }
        }
        self.bands
            .iter()
            .try_for_each(|band| writeln!(f, "  {}", BandLines { method: self, band }))?;
        if !self.float_layers.is_empty() {
            writeln!(f, "  {}", FloatLayer::summary(&self.float_layers).replace('\n', "\n  "))?;
        }
        if !self.faults.is_empty() {
            writeln!(f, "  its plan corrupts values; `arenite verify` shows how")?;
        }
        if let Some(why) = &self.cannot_run {
            writeln!(f, "  cannot run: {why}")?;
        }
        writeln!(f, "  instructions: {}", self.instructions.len())?;
        if !f.alternate() {
            return Ok(());
        }
        for (index, step) in self.instructions.iter().enumerate() {
            write!(f, "  {index:>4}  {}", Text(&step.text))?;
            for origin in step.node.iter().chain(step.source.last()) {
                write!(f, "  # {}", Text(origin))?;
            }
            writeln!(f)?;
        }
        Ok(())
    }
}

impl Occupant {
    pub(super) fn label(&self) -> String {
        self.name
            .as_deref()
            .map_or_else(|| format!("%{}", self.value), |name| Text(name).to_string())
    }
}

/// An arena's size, against the least that it could be.
pub(super) struct ArenaLine<'a> {
    pub(super) method: &'a MethodSummary,
    pub(super) index: usize,
    pub(super) arena: &'a ArenaSummary,
}

impl fmt::Display for ArenaLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ArenaSummary { bank, bytes, lower_bound, optimal, .. } = self.arena;
        let bank = bank.as_deref().map(|bank| format!(" ({})", Text(bank))).unwrap_or_default();
        write!(f, "arena {}{bank}: {bytes} bytes, lower bound {lower_bound}, ", self.index)?;
        match bytes.saturating_sub(*lower_bound) {
            _ if *optimal && !self.method.float_layers.is_empty() => {
                f.write_str("the least while some layers run in floats")
            }
            _ if *optimal => f.write_str("proved optimal"),
            spare => write!(f, "at most {spare} too large"),
        }
    }
}

pub(super) struct PeakLine<'a> {
    pub(super) method: &'a MethodSummary,
    pub(super) arena: &'a ArenaSummary,
}

impl fmt::Display for PeakLine<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let peak = &self.arena.peak;
        write!(f, "peak of {} bytes at {}", peak.bytes, self.method.describe_step(peak.step))
    }
}

impl fmt::Display for ValueSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(name) = &self.name {
            write!(f, "{}: ", Text(name))?;
        }
        write!(f, "{} (%{})", self.text, self.value)
    }
}
