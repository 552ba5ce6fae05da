//! The product of rows that are read in place and packed weights.

use super::activation::{Activation, clamp};
use super::{Function, PANEL};
use crate::cores::{Cores, Matrix};
use crate::linalg::blocks;
use crate::simd::{Kernel, Simd, Tile};

/// How many values of the rows and their results may wait in the second-level cache while all the
/// weights pass.
pub(crate) const BLOCK_VALUES: usize = 96 * 1024;

/// A pass over the rows takes from this many terms to twice as many, whose weights stay in the first cache.
/// One long running sum would also lose several times as much to rounding.
const TERMS: usize = 128;

/// A thread's part has at least so many rows or columns. Each part starts with weights that are not at hand.
const LEAST_PART: usize = 128;

/// Where the values of each row lie. A row may be a window on an image, and so come in runs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rows {
    /// Row `i` starts at `i / per_line * line_step + i % per_line * step`.
    pub(crate) per_line: usize,
    pub(crate) line_step: usize,
    pub(crate) step: usize,
    /// The count and the step of two nested loops over runs, outer first.
    pub(crate) runs: [(usize, usize); 2],
    pub(crate) run_len: usize,
}

impl Rows {
    /// The rows of a matrix.
    pub(crate) fn plain(len: usize, step: usize) -> Self {
        Self { per_line: usize::MAX, line_step: 0, step, runs: [(1, 0); 2], run_len: len }
    }

    fn depth(&self) -> usize {
        self.runs[0].0 * self.runs[1].0 * self.run_len
    }
}

/// `out = activation(left × weights + bias)`, where a residual in `out` counts as more bias.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a> {
    pub(crate) left: &'a [f32],
    pub(crate) rows: Rows,
    pub(crate) weights: &'a [f32],
    pub(crate) bias: Option<&'a [f32]>,
    pub(crate) residual: bool,
    pub(crate) activation: Activation,
    /// What to prefetch meanwhile, if not the weights of the next columns.
    pub(crate) upcoming: Option<&'a [f32]>,
}

impl<'a> Product<'a> {
    /// With no bias, residual or activation.
    pub(crate) fn new(left: &'a [f32], rows: Rows, weights: &'a [f32]) -> Self {
        Self {
            left,
            rows,
            weights,
            bias: None,
            residual: false,
            activation: Activation::NONE,
            upcoming: None,
        }
    }

    pub(crate) fn run(&self, cores: Cores<'_>, out: Matrix<'_>) {
        let (level, [rows, columns], depth) =
            (cores.level, [out.rows(), out.columns()], self.rows.depth());
        // A weight takes as long to arrive as several rows take to use it.
        let crew = cores.for_work(rows.max(4).saturating_mul(columns * depth));
        let crew = crew.in_at_most(rows.max(columns) / LEAST_PART);
        let blocks = (rows * (self.rows.step.min(depth) + columns.min(256))).div_ceil(BLOCK_VALUES);
        // Every thread reads all of one operand, which had better be the smaller.
        let (blocks, width) = match rows < columns {
            true => (blocks, crew.share(columns, PANEL)),
            false => (blocks.next_multiple_of(crew.parts), columns),
        };
        let height = match blocks {
            0 | 1 => rows.max(1),
            _ => rows.div_ceil(blocks).next_multiple_of(if level.lanes() == 8 { 6 } else { 8 }),
        };
        crew.each(out.pieces([height, width]), |(corner, mut out)| {
            level.run(Block { product: self, corner, out: &mut out });
            if self.activation.function != Function::Identity {
                out.for_each_slice(|values| self.activation.function.apply(level, values));
            }
        });
    }
}

/// The part of a product that starts at a row and a column, which is the first of a panel.
struct Block<'a, 'b> {
    product: &'a Product<'a>,
    corner: [usize; 2],
    out: &'a mut Matrix<'b>,
}

impl Kernel for Block<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(mut self, simd: S) {
        let mut column = 0;
        while column < self.out.columns() {
            let vectors = (self.out.columns() - column).div_ceil(S::LANES);
            // A tile one vector wide is the least efficient, so none is left over.
            column += match (const { S::REGISTERS >= 32 }, vectors) {
                (true, 1) => self.stripe::<S, 8, 1>(simd, column),
                (true, 2) => self.stripe::<S, 8, 2>(simd, column),
                (true, 4 | 7 | 8) => self.stripe::<S, 6, 4>(simd, column),
                (true, _) => self.stripe::<S, 8, 3>(simd, column),
                (false, 1) => self.stripe::<S, 8, 1>(simd, column),
                (false, _) if const { S::REGISTERS < 16 } => self.stripe::<S, 4, 2>(simd, column),
                (false, _) => self.stripe::<S, 6, 2>(simd, column),
            };
        }
    }
}

impl Block<'_, '_> {
    /// Computes `VECTORS` vectors of every row from `column` on, and returns how many columns.
    #[inline(always)]
    fn stripe<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        column: usize,
    ) -> usize {
        let (product, rows) = (self.product, self.out.rows());
        let width = (self.out.columns() - column).min(VECTORS * S::LANES);
        let out = self.out.part(0..rows, column..column + width);
        let mut stripe = Stripe::<VECTORS>::new::<S>(product, self.corner[1] + column, out, ROWS);
        let Rows { runs: [outer, inner], run_len, .. } = product.rows;
        let (runs_at_once, part_len) = match run_len / TERMS {
            0 => (TERMS.div_ceil(run_len.max(1)), TERMS),
            parts => (1, run_len.div_ceil(parts)),
        };
        let (first, mut taken) = (Cursor::at(&product.rows, self.corner[0]), 0);
        for i in 0..outer.0 {
            for runs in blocks(0..inner.0, runs_at_once) {
                for part in blocks(0..run_len, part_len) {
                    let len = part.len() * runs.len();
                    let pass = Pass {
                        left: &product.left[i * outer.1 + runs.start * inner.1 + part.start..],
                        weights: &product.weights[taken * PANEL..],
                        terms: (part.len(), [runs.len(), inner.1]),
                        is_first: taken == 0,
                        is_last: taken + len == product.rows.depth(),
                    };
                    let later = if pass.is_last {
                        VECTORS * S::LANES * (taken + len)
                    } else {
                        (taken + len) * PANEL
                    };
                    stripe.look_ahead(later);
                    simd.apart(
                        #[inline(always)]
                        || stripe.sweep::<S, ROWS>(simd, pass, first),
                    );
                    taken += len;
                }
            }
        }
        width
    }
}

/// The next row: the start of its line, and its place in that.
#[derive(Clone, Copy)]
struct Cursor {
    line: usize,
    place: usize,
}

impl Cursor {
    #[inline(always)]
    fn at(&Rows { per_line, line_step, .. }: &Rows, row: usize) -> Self {
        match row {
            0 => Self { line: 0, place: 0 },
            _ => Self { line: row / per_line * line_step, place: row % per_line },
        }
    }

    /// Where the next `count` rows start. A tile that overhangs repeats the last of them.
    #[inline(always)]
    fn take<const ROWS: usize>(&mut self, rows: &Rows, count: usize) -> [usize; ROWS] {
        let mut starts = [0; ROWS];
        let mut next = self.line + self.place * rows.step;
        if count == ROWS && self.place + ROWS < rows.per_line {
            for (i, start) in starts.iter_mut().enumerate() {
                *start = next + i * rows.step;
            }
            self.place += ROWS;
            return starts;
        }
        for (i, start) in starts.iter_mut().enumerate() {
            if i < count {
                next = self.line + self.place * rows.step;
                self.place += 1;
                if self.place == rows.per_line {
                    (self.line, self.place) = (self.line + rows.line_step, 0);
                }
            }
            *start = next;
        }
        starts
    }
}

/// Some terms of every sum.
#[derive(Clone, Copy)]
struct Pass<'a> {
    left: &'a [f32],
    weights: &'a [f32],
    /// As [`Tile::accumulate`] takes them. A first layer's runs are too short to repay a pass each.
    terms: (usize, [usize; 2]),
    is_first: bool,
    is_last: bool,
}

/// `VECTORS` vectors of columns.
struct Stripe<'a, const VECTORS: usize> {
    product: &'a Product<'a>,
    out: Matrix<'a>,
    /// Where each vector's weights start.
    panels: [usize; VECTORS],
    bias: &'a [f32],
    /// For each vector, the next weight to prefetch. Tiles take them in turns.
    ahead: [*const f32; VECTORS],
    /// How far that moves for each weight that a tile uses.
    ahead_step: usize,
}

impl<'a, const VECTORS: usize> Stripe<'a, VECTORS> {
    #[inline(always)]
    fn new<S: Simd>(
        product: &'a Product<'a>,
        column: usize,
        out: Matrix<'a>,
        tile_rows: usize,
    ) -> Self {
        let (depth, mut panels) = (product.rows.depth(), [0; VECTORS]);
        for (j, panel) in panels.iter_mut().enumerate() {
            let column = column + j * S::LANES;
            *panel = column / PANEL * PANEL * depth + column % PANEL;
        }
        let (ahead, each) =
            product.upcoming.map_or((product.weights, VECTORS * PANEL), |upcoming| {
                (upcoming, upcoming.len().div_ceil(depth))
            });
        let ahead_step =
            each.div_ceil((out.rows() / tile_rows / VECTORS).max(1) * VECTORS).min(PANEL);
        let ahead =
            core::array::from_fn(|j| ahead.as_ptr().wrapping_add(j * ahead.len() / VECTORS));
        let bias = product.bias.map_or(&[][..], |all| &all[column..]);
        Self { product, out, panels, bias, ahead, ahead_step }
    }

    /// Has the next pass prefetch the weights of the one after, which are so far past the stripe's first.
    #[inline(always)]
    fn look_ahead(&mut self, later: usize) {
        if self.product.upcoming.is_none() {
            for (ahead, panel) in self.ahead.iter_mut().zip(&self.panels) {
                *ahead = self.product.weights.as_ptr().wrapping_add(panel + later);
            }
        }
    }

    #[inline(always)]
    fn sweep<S: Simd, const ROWS: usize>(&mut self, simd: S, pass: Pass<'_>, mut cursor: Cursor) {
        let (rows, mut done, mut bias) = (self.out.rows(), 0, [simd.zero(); VECTORS]);
        if pass.is_first && !self.bias.is_empty() {
            for (j, vector) in bias.iter_mut().enumerate() {
                *vector = simd.load_partial(&self.bias[j * S::LANES..]);
            }
        }
        while rows - done > 4 {
            done += self.tile(simd, Tile([bias; ROWS]), &pass, (&mut cursor, done));
        }
        match rows - done {
            0 => 0,
            1 => self.tile(simd, Tile([bias; 1]), &pass, (&mut cursor, done)),
            _ => self.tile(simd, Tile([bias; 4]), &pass, (&mut cursor, done)),
        };
    }

    /// Gives how many rows it did.
    #[inline(always)]
    fn tile<S: Simd, const ROWS: usize>(
        &mut self,
        simd: S,
        mut tile: Tile<S, ROWS, VECTORS>,
        pass: &Pass<'_>,
        (cursor, done): (&mut Cursor, usize),
    ) -> usize {
        let (product, rows) = (self.product, (self.out.rows() - done).min(ROWS));
        let turn = done / ROWS % VECTORS;
        let (mut ahead, step) = (self.ahead[turn], self.ahead_step);
        tile.accumulate(
            simd,
            pass.terms,
            (pass.left, cursor.take(&product.rows, rows)),
            (pass.weights, self.panels, PANEL),
            #[inline(always)]
            || {
                // A stripe of one vector is the last, and its loop has no load to spare.
                if VECTORS > 1 {
                    simd.prefetch(ahead);
                    ahead = ahead.wrapping_add(step);
                }
            },
        );
        self.ahead[turn] = ahead;
        let place = &mut self.out.part(done..done + rows, 0..self.out.columns());
        if product.residual || !pass.is_first {
            tile.add(simd, place);
        }
        if pass.is_last && product.activation.clamps() {
            for sum in tile.0.as_flattened_mut() {
                *sum = clamp(simd, *sum, product.activation.bounds);
            }
        }
        tile.store(simd, place);
        rows
    }
}
