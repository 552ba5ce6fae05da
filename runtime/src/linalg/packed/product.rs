//! The product of rows that are read in place and packed weights.

use super::activation::{Activation, clamp};
use super::{Function, PANEL};
use crate::cores::{Cores, Matrix};
use crate::linalg::blocks;
use crate::simd::{Kernel, Simd, Tile};

/// How many values of the rows and their results may wait in the second-level cache while all the
/// weights pass.
pub(crate) const BLOCK_VALUES: usize = 96 * 1024;

/// After this many terms a tile is added to the output and starts again from zero. One long running
/// sum would lose several times as much to rounding.
const TERMS: usize = 128;

/// A multiple of the rows in a tile at every level.
const TILE_ROWS: usize = 24;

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
        let blocks = (rows * (self.rows.step.min(depth) + columns.min(256))).div_ceil(BLOCK_VALUES);
        // Every thread reads all of one operand, which had better be the smaller.
        let (blocks, width) = match rows < columns {
            true => (blocks, crew.share(columns, PANEL)),
            false => (blocks.next_multiple_of(crew.parts), columns),
        };
        let height = match blocks {
            0 | 1 => rows.max(1),
            _ => rows.div_ceil(blocks).next_multiple_of(TILE_ROWS),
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
            // A tile one vector wide is the least efficient, so four are split in half.
            column += match (const { S::REGISTERS >= 32 }, vectors) {
                (true, 1) => self.stripe::<S, 8, 1>(simd, column),
                (true, 2 | 4) => self.stripe::<S, 8, 2>(simd, column),
                (true, _) => self.stripe::<S, 8, 3>(simd, column),
                (false, 1) => self.stripe::<S, 8, 1>(simd, column),
                (false, _) if const { S::REGISTERS < 16 } => self.stripe::<S, 4, 2>(simd, column),
                (false, _) => self.stripe::<S, 6, 2>(simd, column),
            };
        }
    }
}

/// Progress down a stripe of `VECTORS` vectors of columns.
struct Stripe<'a, S: Simd, const VECTORS: usize> {
    product: &'a Product<'a>,
    out: Matrix<'a>,
    /// Where each vector's weights start.
    panels: [usize; VECTORS],
    bias: [S::F32; VECTORS],
    /// How many rows are finished.
    done: usize,
    /// The start of the next row's line, and the row's place in it.
    line: usize,
    place: usize,
    /// The next weight to prefetch, and how far that moves for each one that a tile uses.
    ahead: *const f32,
    ahead_step: usize,
    /// How many of the inner runs one loop takes. A first layer's are too short to repay one each.
    runs_at_once: usize,
}

impl Block<'_, '_> {
    /// Computes `VECTORS` vectors of every row from `column` on, and returns how many columns.
    #[inline(always)]
    fn stripe<S: Simd, const ROWS: usize, const VECTORS: usize>(
        &mut self,
        simd: S,
        column: usize,
    ) -> usize {
        let (rows, width) =
            (self.out.rows(), (self.out.columns() - column).min(VECTORS * S::LANES));
        let out = self.out.part(0..rows, column..column + width);
        let corner = [self.corner[0], self.corner[1] + column];
        let mut stripe = Stripe::<S, VECTORS>::new(simd, self.product, corner, out, ROWS);
        while rows - stripe.done > 4 {
            stripe.tile::<ROWS>(simd);
        }
        match rows - stripe.done {
            0 => {}
            1 => stripe.tile::<1>(simd),
            _ => stripe.tile::<4>(simd),
        }
        width
    }
}

impl<'a, S: Simd, const VECTORS: usize> Stripe<'a, S, VECTORS> {
    #[inline(always)]
    fn new(
        simd: S,
        product: &'a Product<'a>,
        [row, column]: [usize; 2],
        out: Matrix<'a>,
        tile_rows: usize,
    ) -> Self {
        let depth = product.rows.depth();
        let (mut bias, mut panels) = ([simd.zero(); VECTORS], [0; VECTORS]);
        for j in 0..VECTORS {
            let column = column + j * S::LANES;
            panels[j] = column / PANEL * PANEL * depth + column % PANEL;
            if let Some(values) = product.bias {
                bias[j] = simd.load_partial(&values[column..]);
            }
        }
        let Rows { per_line, line_step, .. } = product.rows;
        let (line, place) = match row {
            0 => (0, 0),
            _ => (row / per_line * line_step, row % per_line),
        };
        // Between them, the tiles of this stripe prefetch the weights of the next.
        let next = product.weights.as_ptr().wrapping_add((column + VECTORS * S::LANES) * depth);
        let (ahead, each) = product.upcoming.map_or((next, VECTORS * S::LANES), |upcoming| {
            (upcoming.as_ptr(), upcoming.len().div_ceil(depth))
        });
        let ahead_step = each.div_ceil(out.rows().div_ceil(tile_rows)).min(PANEL);
        let runs_at_once = TERMS.div_ceil(product.rows.run_len.max(1));
        Self { product, out, panels, bias, done: 0, line, place, ahead, ahead_step, runs_at_once }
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

    #[inline(always)]
    fn tile<const ROWS: usize>(&mut self, simd: S) {
        let (product, rows) = (self.product, (self.out.rows() - self.done).min(ROWS));
        let starts = self.take::<ROWS>(&product.rows, rows);
        let place = &mut self.out.part(self.done..self.done + rows, 0..self.out.columns());
        self.done += rows;

        let mut tile = Tile::<S, ROWS, VECTORS>([self.bias; ROWS]);
        let Rows { runs: [outer, inner], run_len, .. } = product.rows;
        let (mut weights, mut terms, mut has_partial) = (product.weights, 0, product.residual);
        for i in 0..outer.0 {
            for runs in blocks(0..inner.0, self.runs_at_once) {
                for part in blocks(0..run_len, TERMS) {
                    if terms >= TERMS {
                        if has_partial {
                            tile.add(simd, place);
                        }
                        tile.store(simd, place);
                        (tile, terms, has_partial) = (Tile::zero(simd), 0, true);
                    }
                    let left =
                        (&product.left[i * outer.1 + runs.start * inner.1 + part.start..], starts);
                    let right = (weights, self.panels, PANEL);
                    tile.accumulate(
                        simd,
                        (part.len(), [runs.len(), inner.1]),
                        left,
                        right,
                        #[inline(always)]
                        || {
                            // A stripe of one vector is the last, and its loop has no load to spare.
                            if VECTORS > 1 {
                                simd.prefetch(self.ahead);
                                self.ahead = self.ahead.wrapping_add(self.ahead_step);
                            }
                        },
                    );
                    let len = part.len() * runs.len();
                    (weights, terms) = (&weights[len * PANEL..], terms + len);
                }
            }
        }
        if has_partial {
            tile.add(simd, place);
        }
        if product.activation.clamps() {
            for sum in tile.0.as_flattened_mut() {
                *sum = clamp(simd, *sum, product.activation.bounds);
            }
        }
        tile.store(simd, place);
    }
}
