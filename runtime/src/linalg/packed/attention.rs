//! Scaled dot-product attention, without ever holding all the scores.

use core::ops::Range;

use super::product::{Product, Rows};
use super::{PANEL, packed_len};
use crate::cores::{Cores, Matrix};
use crate::linalg::matvec::{DotProducts, SumOfRows};
use crate::linalg::softmax::{exponentiate, greatest, multiply};
use crate::linalg::{Transpose, blocks};
use crate::simd::{Kernel, Level, Simd};

/// Queries whose scores are held at once.
const BLOCK: usize = 24;

/// Up to this many queries, as in generating text, packing the keys costs more than it saves.
const FEW_QUERIES: usize = 2;

/// The sizes of one head.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attention {
    pub(crate) queries: usize,
    pub(crate) keys: usize,
    pub(crate) key_len: usize,
    pub(crate) value_len: usize,
    /// Whether a query that may see no key gives zeros, and not NaN.
    pub(crate) zeroes_the_blind: bool,
}

/// Rows that are each `step` after the one before.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Strided<'a, T = f32> {
    pub(crate) values: &'a [T],
    pub(crate) step: usize,
}

impl<T> Strided<'_, T> {
    pub(crate) fn skip(self, rows: usize) -> Self {
        Self { values: &self.values[rows * self.step..], ..self }
    }
}

/// What changes the scores, with a row for each query.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Mask<'a> {
    Added(Strided<'a>),
    /// A zero makes its score -∞, even if that was NaN.
    Seen(Strided<'a, u8>),
}

impl Mask<'_> {
    pub(crate) fn skip(self, rows: usize) -> Self {
        match self {
            Self::Added(terms) => Self::Added(terms.skip(rows)),
            Self::Seen(flags) => Self::Seen(flags.skip(rows)),
        }
    }

    /// The same from an element on.
    pub(crate) fn from(self, start: usize) -> Self {
        match self {
            Self::Added(it) => Self::Added(Strided { values: &it.values[start..], ..it }),
            Self::Seen(it) => Self::Seen(Strided { values: &it.values[start..], ..it }),
        }
    }

    /// The span of the keys that have any weight for any query, given how many there are.
    pub(crate) fn keys_in_sight(self, keys: usize) -> Range<usize> {
        /// Some models hide a key by adding the lowest float. Beside any other, its weight is zero.
        const HIDING: f32 = -1e37;

        fn span<T>(all: &[T], keys: usize, is_hidden: impl Fn(&T) -> bool) -> Option<Range<usize>> {
            let (mut start, mut end) = (keys, 0);
            for row in all.chunks_exact(keys) {
                // A query that sees none gives each the same weight.
                start = start.min(row.iter().position(|it| !is_hidden(it))?);
                end += row[end..].iter().rposition(|it| !is_hidden(it)).map_or(0, |at| at + 1);
            }
            (start < end).then_some(start..end)
        }
        let found = match self {
            Self::Added(terms) => span(terms.values, keys, |&term| term < HIDING),
            Self::Seen(flags) => span(flags.values, keys, |&flag| flag == 0),
        };
        found.unwrap_or(0..keys)
    }

    #[inline(always)]
    fn apply(self, scores: &mut [f32]) {
        match self {
            Self::Added(terms) => {
                for (score, term) in scores.iter_mut().zip(terms.values) {
                    *score += term;
                }
            }
            Self::Seen(flags) => {
                for (score, &flag) in scores.iter_mut().zip(flags.values) {
                    *score = if flag == 0 { f32::NEG_INFINITY } else { *score };
                }
            }
        }
    }
}

impl Attention {
    /// The floats of scratch that it needs, for these sizes or smaller ones.
    pub(crate) fn scratch_len(&self) -> usize {
        self.parts().into_iter().fold(0, usize::saturating_add)
    }

    /// The floats that the packed keys, the packed values and a block of scores take.
    fn parts(&self) -> [usize; 3] {
        [
            packed_len(self.key_len, self.keys),
            packed_len(self.keys, self.value_len),
            packed_len(self.queries.min(BLOCK), self.keys),
        ]
    }

    /// `out = softmax(scale × query × keyᵀ + mask) × value`, for as many queries as `out` has rows.
    pub(crate) fn run(
        &self,
        level: Level,
        [query, key, value]: [Strided<'_>; 3],
        (scale, mask): (f32, Option<Mask<'_>>),
        out: Matrix<'_>,
        scratch: &mut [f32],
    ) {
        if self.queries <= FEW_QUERIES {
            let scores = &mut scratch[..self.keys];
            return self.unpacked(level, [query, key, value], (scale, mask), out, scores);
        }
        let (keys, scratch) = scratch.split_at_mut(self.parts()[0]);
        let (values, scores) = scratch.split_at_mut(self.parts()[1]);
        level.run(Pack { sizes: self, key, value, scale, keys, values });
        let (cores, step) = (Cores::one(level), self.keys.next_multiple_of(PANEL));
        for ([first, _], mut out) in out.pieces([BLOCK, self.value_len]) {
            let (rows, scores) = (out.rows(), &mut scores[..out.rows() * step]);
            Product::new(query.skip(first).values, Rows::plain(self.key_len, query.step), keys)
                .run(cores, Matrix::with_step([rows, self.keys], step, scores));

            let mask = mask.map(|mask| mask.skip(first));
            let scales = level.run(Weigh { scores, step, sizes: self, mask });

            Product::new(scores, Rows::plain(self.keys, step), values)
                .run(cores, out.part(0..rows, 0..self.value_len));
            level.run(Rescale { results: out, scales: &scales[..rows] });
        }
    }

    fn unpacked(
        &self,
        level: Level,
        [query, key, value]: [Strided<'_>; 3],
        (scale, mask): (f32, Option<Mask<'_>>),
        mut out: Matrix<'_>,
        scores: &mut [f32],
    ) {
        for row in 0..out.rows() {
            let vector = &query.skip(row).values[..self.key_len];
            level.run(DotProducts { matrix: key.values, step: key.step, vector, out: scores });
            level.run(Rescale { results: Matrix::of(scores, self.keys), scales: &[scale] });

            let mask = mask.map(|mask| mask.skip(row));
            let scales = level.run(Weigh { scores, step: self.keys, sizes: self, mask });

            let Strided { values: matrix, step } = value;
            level.run(SumOfRows { vector: scores, matrix, step, out: out.row(row) });
            let results = out.part(row..row + 1, 0..self.value_len);
            level.run(Rescale { results, scales: &scales[..1] });
        }
    }
}

/// Packs the keys, transposed and scaled, and the values.
struct Pack<'a> {
    sizes: &'a Attention,
    key: Strided<'a>,
    value: Strided<'a>,
    scale: f32,
    keys: &'a mut [f32],
    values: &'a mut [f32],
}

impl Kernel for Pack<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        let Attention { keys, key_len, value_len, .. } = *self.sizes;
        for (rows, panel) in blocks(0..keys, PANEL).zip(self.keys.chunks_exact_mut(key_len * PANEL))
        {
            if rows.len() < PANEL {
                // Junk would do, but arithmetic on subnormal junk is slow.
                panel.fill(0.0);
            }
            let source = (&self.key.values[rows.start * self.key.step..], self.key.step);
            Transpose { sizes: [rows.len(), key_len], source, target: (panel, PANEL) }.run(simd);
            for lanes in panel.chunks_exact_mut(S::LANES) {
                simd.store(simd.load(lanes) * simd.splat(self.scale), lanes);
            }
        }
        for row in 0..keys {
            let values = &self.value.values[row * self.value.step..][..value_len];
            for first in (0..value_len.next_multiple_of(PANEL)).step_by(S::LANES) {
                let vector = simd.load_partial(values.get(first..).unwrap_or_default());
                let place = (first / PANEL * keys + row) * PANEL + first % PANEL;
                simd.store(vector, &mut self.values[place..]);
            }
        }
    }
}

/// Turns scores into weights that are not yet normalised, and gives each row's factor for that.
struct Weigh<'a> {
    scores: &'a mut [f32],
    step: usize,
    sizes: &'a Attention,
    mask: Option<Mask<'a>>,
}

impl Kernel for Weigh<'_> {
    type Output = [f32; BLOCK];

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) -> [f32; BLOCK] {
        let mut scales = [0.0; BLOCK];
        for (i, (row, scale)) in
            self.scores.chunks_exact_mut(self.step).zip(&mut scales).enumerate()
        {
            let row = &mut row[..self.sizes.keys];
            if let Some(mask) = self.mask {
                mask.skip(i).apply(row);
            }
            let max = greatest(simd, row);
            let is_blind = max == f32::NEG_INFINITY && row.iter().all(|&score| score == max);
            if !(is_blind && self.sizes.zeroes_the_blind) {
                *scale = 1.0 / exponentiate(simd, row, max, true);
            }
        }
        scales
    }
}

struct Rescale<'a> {
    results: Matrix<'a>,
    scales: &'a [f32],
}

impl Kernel for Rescale<'_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        for (i, &scale) in self.scales.iter().enumerate() {
            match scale {
                0.0 => self.results.row(i).fill(0.0),
                _ => multiply(simd, self.results.row(i), scale),
            }
        }
    }
}
