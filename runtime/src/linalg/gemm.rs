//! The blocked product behind `f32` matrix multiplication and convolution.
//!
//! The left operand is read where it lies, a value at a time. The right one is copied a panel at a
//! time into scratch, where the panel stays in the first-level cache while every row passes it:
//!
//! ```text
//!                     ┌──┬──┬──┐  a panel: up to three strips, each
//!             depth   │  │  │  │  one vector wide and contiguous
//!                     └──┴──┴──┘
//!   ┌────────────┐    ┌────────┐
//!   │ left rows  │    │  tile  │
//!   └────────────┘    └────────┘
//! ```

use core::ops::Range;

use super::{Transpose, blocks};
use crate::cores::{Cores, Matrix};
use crate::simd::{HAS_VECTORS, Kernel, Level, MAX_LANES, Simd, Tile};

const PANEL_DEPTH: usize = 144;
const PANEL_STRIPS: usize = 3;
/// How many values of the result may wait in the second-level cache for the next panel in depth.
const PENDING_VALUES: usize = 64 * 1024;

/// The floats of scratch for a right operand of this size: at most 28 KB. It never shrinks when a
/// size grows, and does not depend on the level.
pub(super) fn scratch_len(depth: usize, columns: usize) -> usize {
    let width = columns.min(PANEL_STRIPS * MAX_LANES).next_multiple_of(MAX_LANES);
    // One vector more, so that the panel can start on a cache line.
    if HAS_VECTORS { depth.min(PANEL_DEPTH) * width + MAX_LANES } else { 0 }
}

/// A right operand.
pub(super) trait Strips: Sync {
    /// Writes one vector to `strip` for each row in `depth`: the values from `column` on. Lanes past
    /// the last column may hold anything. Must be `#[inline(always)]`.
    fn pack<S: Simd>(&self, simd: S, depth: Range<usize>, column: usize, strip: &mut [f32]);
}

/// A row-major matrix.
pub(super) struct Rows<'a> {
    pub(super) values: &'a [f32],
    pub(super) columns: usize,
}

impl Strips for Rows<'_> {
    #[inline(always)]
    fn pack<S: Simd>(&self, simd: S, depth: Range<usize>, column: usize, strip: &mut [f32]) {
        let width = (self.columns - column).min(S::LANES);
        for (k, vector) in depth.zip(strip.chunks_exact_mut(S::LANES)) {
            let row = &self.values[k * self.columns + column..][..width];
            simd.store(simd.load_partial(row), vector);
        }
    }
}

/// A column-major matrix.
pub(super) struct Columns<'a> {
    pub(super) values: &'a [f32],
    pub(super) depth: usize,
}

impl Strips for Columns<'_> {
    #[inline(always)]
    fn pack<S: Simd>(&self, simd: S, depth: Range<usize>, column: usize, strip: &mut [f32]) {
        let columns = (self.values.len() / self.depth - column).min(S::LANES);
        if columns < S::LANES {
            // Junk would do, but arithmetic on subnormal junk is slow.
            strip.fill(0.0);
        }
        let source = (&self.values[column * self.depth + depth.start..], self.depth);
        Transpose { sizes: [columns, depth.len()], source, target: (strip, S::LANES) }.run(simd);
    }
}

/// `out = left × right`, plus one bias for each row. No size is zero.
pub(super) struct Gemm<'a> {
    pub(super) depth: usize,
    pub(super) left: &'a [f32],
    pub(super) bias: Option<&'a [f32]>,
    pub(super) out: Matrix<'a>,
}

impl Gemm<'_> {
    pub(super) fn run(self, cores: Cores<'_>, right: &impl Strips, scratch: &mut [f32]) {
        let Self { depth, left, bias, out } = self;
        let (level, rows, columns) = (cores.level, out.rows(), out.columns());
        let crew = cores.for_work((rows * columns).saturating_mul(depth));
        // Threads that share out the rows must each pack all of the right operand.
        let piece = match columns < crew.threads * 2 * MAX_LANES {
            true => [crew.share(rows, 8), columns],
            false => [rows, crew.share(columns, MAX_LANES)],
        };
        crew.each_with(out.pieces(piece), scratch, |([row, column], out), scratch| {
            let (left, bias) = (&left[row * depth..], bias.map(|bias| &bias[row..]));
            Gemm { depth, left, bias, out }.by_panels(level, (right, column), scratch);
        });
    }

    /// The output's columns are those of `right` from `first` on.
    fn by_panels(
        mut self,
        level: Level,
        (right, first): (&impl Strips, usize),
        scratch: &mut [f32],
    ) {
        let skip = scratch.as_ptr().addr().wrapping_neg() / size_of::<f32>() % MAX_LANES;
        let scratch = &mut scratch[skip..];
        let (lanes, most_strips) = (level.lanes(), level.run(MostStrips));
        let panel_depth = self.depth.div_ceil(self.depth.div_ceil(PANEL_DEPTH));
        let block_width =
            (PENDING_VALUES / self.out.rows() + 1).next_multiple_of(most_strips * lanes);
        for block in blocks(0..self.out.columns(), block_width) {
            for depth in blocks(0..self.depth, panel_depth) {
                let mut column = block.start;
                while column < block.end {
                    // A tile of one strip is the least efficient, so four are split in half.
                    let strips = match (block.end - column).div_ceil(lanes) {
                        4 => 2,
                        strips => strips.min(most_strips),
                    };
                    let panel = &mut scratch[..strips * lanes * depth.len()];
                    level.run(Pack { right, depth: depth.clone(), column: first + column, panel });
                    Multiply { gemm: &mut self, depth: depth.clone(), column, panel }.at(level);
                    column += strips * lanes;
                }
            }
        }
    }
}

/// The strips of the widest tile that leaves registers for its operands.
struct MostStrips;

impl Kernel for MostStrips {
    type Output = usize;

    #[inline(always)]
    fn run<S: Simd>(self, _: S) -> usize {
        if S::REGISTERS >= 32 { PANEL_STRIPS } else { 2 }
    }
}

struct Pack<'a, R> {
    right: &'a R,
    depth: Range<usize>,
    column: usize,
    panel: &'a mut [f32],
}

impl<R: Strips> Kernel for Pack<'_, R> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        for (i, strip) in self.panel.chunks_mut(self.depth.len() * S::LANES).enumerate() {
            self.right.pack(simd, self.depth.clone(), self.column + i * S::LANES, strip);
        }
    }
}

/// Adds one panel's part of the product to every row.
struct Multiply<'a, 'b> {
    gemm: &'a mut Gemm<'b>,
    depth: Range<usize>,
    column: usize,
    panel: &'a [f32],
}

impl Kernel for Multiply<'_, '_> {
    type Output = ();

    #[inline(always)]
    fn run<S: Simd>(self, simd: S) {
        if const { S::REGISTERS >= 32 } { self.by::<S, 8>(simd) } else { self.by::<S, 6>(simd) }
    }
}

impl Multiply<'_, '_> {
    /// Not generic, so that all kinds of right operand share one copy of the tiles.
    #[inline(never)]
    fn at(self, level: Level) {
        level.run(self);
    }

    #[inline(always)]
    fn by<S: Simd, const ROWS: usize>(self, simd: S) {
        match self.panel.len() / (self.depth.len() * S::LANES) {
            1 => self.tiles::<S, ROWS, 1>(simd),
            3 if const { S::REGISTERS >= 32 } => self.tiles::<S, ROWS, 3>(simd),
            _ => self.tiles::<S, ROWS, 2>(simd),
        }
    }

    #[inline(always)]
    fn tiles<S: Simd, const ROWS: usize, const STRIPS: usize>(self, simd: S) {
        let Gemm { depth: stride, left, bias, ref mut out } = *self.gemm;
        let (rows, depth) = (out.rows(), self.depth.len());
        let columns = self.column..out.columns().min(self.column + STRIPS * S::LANES);
        let strips = core::array::from_fn(|strip| strip * depth * S::LANES);
        for first in (0..rows).step_by(ROWS) {
            let place = &mut out.part(first..rows.min(first + ROWS), columns.clone());
            // A tile that overhangs computes the last row several times over.
            let rows: [usize; ROWS] = core::array::from_fn(|i| (first + i).min(rows - 1));
            let mut tile = Tile::<S, ROWS, STRIPS>::zero(simd);
            if let Some(bias) = bias.filter(|_| self.depth.start == 0) {
                for (sums, row) in tile.0.iter_mut().zip(rows) {
                    *sums = [simd.splat(bias[row]); STRIPS];
                }
            }
            let starts = core::array::from_fn(
                #[inline(always)]
                |i| rows[i] * stride + self.depth.start,
            );
            tile.accumulate(
                simd,
                (depth, [1, 0]),
                (left, starts),
                (self.panel, strips, S::LANES),
                || {},
            );
            // Summing each panel from zero loses less to rounding than one long running sum.
            if self.depth.start > 0 {
                tile.add(simd, place);
            }
            tile.store(simd, place);
        }
    }
}
