//! Products with a matrix whose weights stay as narrow as they are stored.
//!
//! The matrix is in panels of [`PANEL`] outputs. A *line* has a 32-bit word for each output of its panel,
//! and so fills a cache line. A word holds the output's next two, four or eight weights.
//!
//! ```text
//! words[output / PANEL][input / per_word][output % PANEL], filled up with weights of zero
//! ```
//!
//! One row of inputs uses each weight once, so memory sets the pace. A core draws a third more from it
//! when it reads [`STREAMS`] distant panels in turn than when it reads straight through.

mod floats;
mod integers;
#[cfg(test)]
mod tests;

pub use integers::RowQuantization;

use super::packed::{Epilogue, PANEL};
use crate::simd::Field;

const STREAMS: usize = 4;

/// The inputs whose products are summed in integers before they are scaled.
pub const BLOCK: usize = 32;

pub(crate) type Line = [u32; PANEL];

/// How weights are stored. An integer has half of its range added.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[allow(missing_docs, reason = "each is named for its dtype")]
pub enum Format {
    F32,
    BF16,
    F16,
    Int8,
    /// The low halves of a word's bytes come first, and then the high ones.
    Int4,
}

impl Format {
    /// In the order of the variants, with their bits.
    const ALL: [(Self, &str, usize); 5] = [
        (Self::F32, "float32", 32),
        (Self::BF16, "bfloat16", 16),
        (Self::F16, "float16", 16),
        (Self::Int8, "int8", 8),
        (Self::Int4, "int4", 4),
    ];

    /// How a program spells it.
    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }

    pub(crate) fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|it| it.1 == name).map(|it| it.0)
    }

    /// The weights in a word.
    #[inline(always)]
    pub const fn per_word(self) -> usize {
        32 / Self::ALL[self as usize].2
    }

    /// Whether it is one of integers.
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Int8 | Self::Int4)
    }

    /// The lines of a panel with so many inputs.
    pub fn lines(self, depth: usize) -> usize {
        let unit = if self.is_integer() { BLOCK } else { self.per_word() };
        depth.div_ceil(unit) * (unit / self.per_word())
    }

    /// The word for some weights, given as the bytes of their dtype, which for integers is `i8`. Any that
    /// are missing are zero.
    #[inline]
    pub fn word(self, weights: &[u8]) -> u32 {
        let four = |from: usize| match weights.get(from..).and_then(<[u8]>::first_chunk) {
            Some(&whole) => u32::from_le_bytes(whole),
            None => weights.iter().skip(from).rfold(0, |word, &it| word << 8 | u32::from(it)),
        };
        match self {
            Self::Int4 => (four(0) & 0x0F0F_0F0F | four(4) << 4 & 0xF0F0_F0F0) ^ Field::signs(4),
            Self::Int8 => four(0) ^ Field::signs(8),
            _ => four(0),
        }
    }

    #[inline(always)]
    fn field(self, nth: usize) -> Field {
        let nth = nth as u32;
        match self {
            Self::F32 => Field::F32,
            Self::BF16 => Field::BF16 { is_high: nth == 1 },
            Self::F16 => Field::F16 { is_high: nth == 1 },
            Self::Int8 => Field::Int { bits: 8, start: 8 * nth },
            Self::Int4 => Field::Int { bits: 4, start: nth % 4 * 8 + nth / 4 * 4 },
        }
    }
}

/// A matrix whose weights stand for `(weight - zero_point) × scale`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Weights<'a> {
    pub(crate) format: Format,
    /// The inputs of each output. It is not zero.
    pub(crate) depth: usize,
    pub(crate) lines: &'a [Line],
    /// The inputs that share a scale: whole lines, or else at least all of a panel's.
    pub(crate) group: usize,
    /// For each panel, for each group.
    pub(crate) scales: Option<&'a [[f32; PANEL]]>,
    pub(crate) zero_points: Option<&'a [[i8; PANEL]]>,
}

impl<'a> Weights<'a> {
    /// The inputs with those that fill up the last lines.
    #[inline(always)]
    pub(crate) fn padded(&self) -> usize {
        self.format.lines(self.depth) * self.format.per_word()
    }

    #[inline(always)]
    pub(crate) fn groups(&self) -> usize {
        self.depth.div_ceil(self.group)
    }

    /// Past the last panel, it gives the last.
    #[inline(always)]
    fn panel(&self, panel: usize) -> Panel<'a> {
        let (lines, groups) = (self.format.lines(self.depth), self.groups());
        let panel = panel.min(self.lines.len() / lines - 1);
        Panel {
            lines: &self.lines[panel * lines..][..lines],
            scales: self.scales.map_or(&[], |all| &all[panel * groups..][..groups]),
            zero_points: self.zero_points.map_or(&[], |all| &all[panel * groups..][..groups]),
        }
    }

    /// Writes the weights of one output.
    pub(crate) fn read_output(&self, output: usize, out: &mut [f32]) {
        let (panel, lane, per_word) =
            (self.panel(output / PANEL), output % PANEL, self.format.per_word());
        for (group, out) in out.chunks_mut(self.group).enumerate() {
            let (scale, zero_point) = (panel.scales(group)[lane], panel.zero_points(group)[lane]);
            for (line, out) in
                panel.lines[group * self.group / per_word..].iter().zip(out.chunks_mut(per_word))
            {
                for (nth, value) in out.iter_mut().enumerate() {
                    *value = (self.format.field(nth).of(line[lane]) - zero_point) * scale;
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Panel<'a> {
    lines: &'a [Line],
    scales: &'a [[f32; PANEL]],
    zero_points: &'a [[i8; PANEL]],
}

impl<'a> Panel<'a> {
    #[inline(always)]
    fn scales(&self, group: usize) -> &'a [f32; PANEL] {
        self.scales.get(group).unwrap_or(&[1.0; PANEL])
    }

    #[inline(always)]
    fn zero_points(&self, group: usize) -> [f32; PANEL] {
        let mut floats = [0.0; PANEL];
        if let Some(levels) = self.zero_points.get(group) {
            floats.iter_mut().zip(levels).for_each(|(float, &level)| *float = level.into());
        }
        floats
    }
}

/// Calls `visit` with each set of `N` panels that are read side by side, so as to cover so many outputs.
/// Some may lie past them.
#[inline(always)]
fn for_each_stripe<const N: usize>(outputs: usize, mut visit: impl FnMut([usize; N])) {
    let apart = outputs.div_ceil(PANEL).div_ceil(N);
    for first in 0..apart {
        let mut panels = [0; N];
        panels.iter_mut().enumerate().for_each(|(nth, panel)| *panel = first + nth * apart);
        visit(panels);
    }
}

impl Epilogue<'_> {
    /// Makes the outputs of one panel of `row`, which starts at the output `first`. The function is left out.
    #[inline(always)]
    fn finish(&self, sums: &[f32; PANEL], (row, first): (&mut [f32], usize), panel: usize) {
        let (Some(out), [min, max]) = (row.get_mut(panel * PANEL..), self.activation.bounds) else {
            return;
        };
        for ((out, sum), bias) in out.iter_mut().zip(sums).zip(&self.bias[first + panel * PANEL..])
        {
            let value = sum + bias + if self.residual { *out } else { -0.0 };
            let value = if value < min { min } else { value };
            *out = if value > max { max } else { value };
        }
    }
}
