//! The planner's input.

use std::collections::HashSet;

use crate::bank::{MAX_BANKS, Rules};
use crate::flow::Flow;
use crate::{Bank, BankId, BufferId, PlanError, Step, Wish, Within};

/// The most bytes that a problem's buffers may add up to, padding included.
pub(crate) const MAX_TOTAL_BYTES: u64 = 1 << 56;

/// A run of bytes that needs an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Buffer {
    pub(crate) bytes: u64,
    pub(crate) align: u64,
}

impl Buffer {
    /// A buffer whose offset must be a multiple of `align`, a power of two.
    pub fn new(bytes: u64, align: u64) -> Self {
        Self { bytes, align }
    }
}

/// A buffer or a reference, and its role in the program.
#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    pub(crate) bytes: u64,
    pub(crate) align: u64,
    pub(crate) is_reference: bool,
    pub(crate) is_input: bool,
    pub(crate) is_output: bool,
    pub(crate) is_state: bool,
    pub(crate) rules: Rules,
}

/// A program, seen only as steps that touch buffers.
#[derive(Clone, Debug, Default)]
pub struct Problem {
    pub(crate) buffers: Vec<Declaration>,
    pub(crate) flow: Flow,
    /// The last of the buffers, each at the start of an output, once steps have been split.
    pub(crate) heads: Vec<Within>,
    banks: Vec<Bank>,
    /// The first misuse of a method, which planning reports.
    mistake: Option<PlanError>,
}

impl Problem {
    /// A program with no buffers and no steps.
    pub fn new() -> Self {
        Self::default()
    }

    /// Declares a buffer.
    pub fn buffer(&mut self, buffer: Buffer) -> BufferId {
        self.declare(buffer, false)
    }

    /// Declares a name with no address of its own, which [`Step::bind`] points at a buffer.
    pub fn reference(&mut self) -> BufferId {
        self.declare(Buffer::new(0, 1), true)
    }

    /// Says that the caller writes `buffer` before the first step.
    pub fn input(&mut self, buffer: BufferId) {
        self.amend(buffer, |declared| declared.is_input = true);
    }

    /// Says that the caller reads `buffer`, which may be a reference, after the last step.
    pub fn output(&mut self, buffer: BufferId) {
        self.amend(buffer, |declared| declared.is_output = true);
    }

    /// Says that `buffer` carries a value from one call to the next. Steps may rewrite it. Its
    /// bytes are lent only to buffers that a wish ties to it.
    pub fn state(&mut self, buffer: BufferId) {
        self.amend(buffer, |declared| declared.is_state = true);
    }

    /// Sets the steps, in the order in which they run.
    pub fn set_body(&mut self, body: Vec<Step>) {
        self.flow = Flow::new(body);
    }

    /// Declares a memory. Declare the best first: a buffer spills to a later bank only when the
    /// earlier ones are full of hotter buffers. A problem with no bank has one of any size, and
    /// none may have more than 64.
    pub fn bank(&mut self, bank: Bank) -> BankId {
        self.banks.push(bank);
        BankId(self.banks.len() - 1)
    }

    /// Puts `buffer` in `bank` and in no other.
    pub fn pin(&mut self, buffer: BufferId, bank: BankId) {
        self.restrict(buffer, bank, Rules::pin);
    }

    /// Keeps `buffer` out of `bank`.
    pub fn bar(&mut self, buffer: BufferId, bank: BankId) {
        self.restrict(buffer, bank, Rules::bar);
    }

    pub(crate) fn banks(&self) -> &[Bank] {
        if self.banks.is_empty() { &[Bank::UNLIMITED] } else { &self.banks }
    }

    pub(crate) fn ids(&self) -> impl Iterator<Item = BufferId> + use<> {
        (0..self.buffers.len()).map(BufferId)
    }

    pub(crate) fn declared(&self, buffer: BufferId) -> &Declaration {
        &self.buffers[buffer.0]
    }

    /// The caller's buffers that these are, or are the heads of.
    pub(crate) fn without_heads(&self, mut buffers: Vec<BufferId>) -> Vec<BufferId> {
        let first = self.buffers.len() - self.heads.len();
        for buffer in buffers.iter_mut().filter(|buffer| buffer.0 >= first) {
            *buffer = self.heads[buffer.0 - first].outer;
        }
        buffers.sort_unstable();
        buffers.dedup();
        buffers
    }

    fn declare(&mut self, Buffer { bytes, align }: Buffer, is_reference: bool) -> BufferId {
        self.buffers.push(Declaration {
            bytes,
            align,
            is_reference,
            is_input: false,
            is_output: false,
            is_state: false,
            rules: Rules::default(),
        });
        BufferId(self.buffers.len() - 1)
    }

    fn amend(&mut self, buffer: BufferId, change: impl FnOnce(&mut Declaration)) {
        match self.buffers.get_mut(buffer.0) {
            Some(declared) => change(declared),
            None => _ = self.mistake.get_or_insert(PlanError::UnknownBuffer { buffer }),
        }
    }

    fn restrict(&mut self, buffer: BufferId, bank: BankId, rule: fn(&mut Rules, BankId)) {
        if bank.0 >= self.banks.len() {
            self.mistake.get_or_insert(PlanError::UnknownBank { bank });
        } else if bank.0 < MAX_BANKS {
            self.amend(buffer, |declared| rule(&mut declared.rules, bank));
        }
    }

    /// After this, no index is out of range and no sum of sizes overflows.
    pub(crate) fn validate(&self) -> Result<(), PlanError> {
        self.mistake.clone().map_or(Ok(()), Err)?;
        self.validate_sizes()?;
        self.validate_roles()?;
        self.validate_steps()
    }

    fn validate_sizes(&self) -> Result<(), PlanError> {
        if self.banks.len() > MAX_BANKS {
            return Err(PlanError::TooManyBanks);
        }
        let aligns = self.buffers.iter().map(|b| b.align).chain(self.banks.iter().map(|b| b.align));
        if let Some(align) = aligns.clone().find(|align| !align.is_power_of_two()) {
            return Err(PlanError::BadAlignment { align });
        }
        let padding = aligns.max().unwrap_or(1);
        let padded = self.buffers.iter().map(|declared| declared.bytes.saturating_add(padding));
        let total = padded.fold(padding, u64::saturating_add);
        if total > MAX_TOTAL_BYTES { Err(PlanError::TooLarge) } else { Ok(()) }
    }

    fn validate_roles(&self) -> Result<(), PlanError> {
        let is_written = |d: &Declaration| d.is_reference && (d.is_input || d.is_state);
        let written = self.ids().find(|&buffer| is_written(self.declared(buffer)));
        written.map_or(Ok(()), |buffer| Err(PlanError::WrittenReference { buffer }))
    }

    fn validate_steps(&self) -> Result<(), PlanError> {
        let mut seen = HashSet::new();
        for node in &self.flow.nodes {
            let Some(step) = node.step else { continue };
            if !seen.insert(step) {
                return Err(PlanError::DuplicateStep { step });
            }
            let effects = &node.effects;
            let bound = effects.binding.map(|binding| binding.reference);
            let wished = effects.wishes.iter().flat_map(Wish::named_buffers);
            let mut named = effects.used().chain(effects.changed()).chain(bound).chain(wished);
            if let Some(buffer) = named.find(|buffer| buffer.0 >= self.buffers.len()) {
                return Err(PlanError::UnknownBuffer { buffer });
            }
            if let Some(buffer) = effects.changed().find(|&b| self.declared(b).is_reference) {
                return Err(PlanError::WrittenReference { buffer });
            }
            if let Some(buffer) = bound.filter(|&b| !self.declared(b).is_reference) {
                return Err(PlanError::NotAReference { step, buffer });
            }
        }
        Ok(())
    }
}
