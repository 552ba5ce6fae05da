//! Proves that blocks cannot fit under a ceiling, although the bytes live at each step would.
//!
//! Pieces that all conflict must be stacked in some order, and a block that is wider at another
//! time keeps its neighbours at a distance:
//!
//! ```text
//! offset ^  xxxxxxxxxxxxxxxx
//!        |  CCCC                 s = slice(C) leaves a gap on either side, and y fits in neither.
//!        |  CCCCssssssss         If every order of x, s and y wastes too much,
//!        |  CCCC                 then no placement of the whole program fits.
//!        |          yyyyyyyy
//!        +------------------> time
//! ```

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;

use super::graph::Graph;
use crate::BufferId;
use crate::blocks::Blocks;
use crate::context::Context;

/// The orders of more pieces than this are too many to rule out.
const MAX_PIECES: usize = 20;

/// Whether it can be shown, within the budget, that `blocks` need more than `ceiling` bytes.
pub(super) fn refutes(context: &Context, blocks: &Blocks, graph: &Graph, ceiling: u64) -> bool {
    let bytes = |buffer: &BufferId| context.problem.declared(*buffer).bytes;
    let held_at = |node| {
        let held = context.conflicts.held_at(node).filter(|&b| blocks.block_of(b).is_some());
        let mut held: Vec<_> = held.collect();
        held.sort_by_key(|buffer| (Reverse(bytes(buffer)), *buffer));
        held
    };
    let mut crowds: Vec<_> = (0..blocks.erased.len()).map(held_at).collect();
    crowds.sort_by_cached_key(|held| Reverse(held.iter().map(bytes).sum::<u64>()));

    let mut seen = HashSet::new();
    // Starting from each buffer in turn brings in the result of each exclusive arm.
    let mut starts = crowds.iter().flat_map(|held| held.iter().map(move |first| (first, held)));
    while let Some((&first, held)) = starts.next().filter(|_| !context.budget.is_spent()) {
        let mut clique = BTreeSet::from([first]);
        grow(context, blocks, &mut clique, held);
        if !seen.insert(clique.clone()) {
            continue;
        }
        // Buffers that are rewritten can all conflict without ever being live together.
        let neighbours = context.conflicts.clashes(first).map(|(other, _)| other);
        let mut neighbours: Vec<_> = neighbours.filter(|&b| blocks.block_of(b).is_some()).collect();
        neighbours.sort_by_key(|buffer| (Reverse(bytes(buffer)), *buffer));
        neighbours.dedup();
        grow(context, blocks, &mut clique, &neighbours);

        let stack = Stack { graph, pieces: pieces(blocks, clique), ceiling };
        if stack.pieces.len() <= MAX_PIECES && context.with_fraction(2, |c| stack.overflows(c)) {
            return true;
        }
    }
    false
}

/// Adds each candidate that can be moved onto no member of the clique.
fn grow(
    context: &Context,
    blocks: &Blocks,
    clique: &mut BTreeSet<BufferId>,
    candidates: &[BufferId],
) {
    context.budget.spend((candidates.len() * clique.len().max(4)) as u64);
    for &candidate in candidates {
        if clique.iter().all(|&member| blocks.keeps_apart(context.conflicts, candidate, member)) {
            clique.insert(candidate);
        }
    }
}

/// A run of a block's bytes.
struct Piece {
    block: usize,
    bytes: Range<u64>,
}

fn pieces(blocks: &Blocks, clique: BTreeSet<BufferId>) -> Vec<Piece> {
    let mut members = Vec::from_iter(clique);
    members.sort_by_key(|&member| blocks.block_of(member));
    let mut pieces = Vec::new();
    for members in members.chunk_by(|&a, &b| blocks.block_of(a) == blocks.block_of(b)) {
        let block = blocks.seat(members[0]).block;
        pieces.extend(blocks.cover(members).iter().map(|bytes| Piece { block, bytes }));
    }
    pieces
}

struct Stack<'a> {
    graph: &'a Graph<'a>,
    pieces: Vec<Piece>,
    ceiling: u64,
}

/// The pieces that are not stacked yet, each with the least offset left for its block.
type Waiting = Vec<(usize, u64)>;

impl Stack<'_> {
    /// Tries every order from the bottom up. Orders that leave the same choices count as one.
    fn overflows(&self, context: &Context) -> bool {
        let distances =
            |below| self.pieces.iter().map(|above| self.distance(below, above)).collect();
        let distances: Vec<Vec<_>> = self.pieces.iter().map(distances).collect();
        let mut pending: Vec<Waiting> = vec![(0..self.pieces.len()).map(|p| (p, 0)).collect()];
        let mut seen = HashSet::new();
        while let Some(waiting) = pending.pop() {
            if waiting.is_empty() || context.budget.is_spent() {
                return false;
            }
            context.budget.spend((waiting.len() * waiting.len()) as u64 / 2 + 1);
            for &(next, offset) in &waiting {
                let raise = |&(piece, least): &(usize, u64)| {
                    let align = self.graph.blocks[self.pieces[piece].block].align;
                    let above = offset.saturating_add_signed(distances[next][piece]?);
                    Some((piece, least.max(above).next_multiple_of(align)))
                };
                let raised = waiting.iter().filter(|(piece, _)| *piece != next).map(raise);
                let rest = raised.collect::<Option<Waiting>>().filter(|rest| self.has_room(rest));
                pending.extend(rest.filter(|rest| seen.insert(rest.clone())));
            }
        }
        true
    }

    fn has_room(&self, waiting: &Waiting) -> bool {
        let pieces = || waiting.iter().map(|&(piece, least)| (&self.pieces[piece], least));
        let bottom = pieces().map(|(piece, least)| least + piece.bytes.start).min().unwrap_or(0);
        let bytes: u64 = pieces().map(|(piece, _)| piece.bytes.end - piece.bytes.start).sum();
        bottom + bytes <= self.ceiling
            && pieces().all(|(p, least)| least + self.graph.blocks[p.block].bytes <= self.ceiling)
    }

    /// The least that the block of `above` can start after that of `below`, if it can be above.
    fn distance(&self, below: &Piece, above: &Piece) -> Option<i64> {
        let level = below.bytes.start as i64 - above.bytes.start as i64;
        if below.block == above.block {
            return (level < 0).then_some(0);
        }
        Some(self.graph.least_distance_from(above.block, below.block, level))
    }
}
