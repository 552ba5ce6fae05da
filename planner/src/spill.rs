//! Shares blocks out among the banks when the best ones cannot hold them all.
//!
//! The banks are laid end to end in one address space, best first, so that "as low as it fits"
//! also means "in the best bank that has room". Blocks with the least choice go first, and then the
//! hottest. Any that are left over get their places by eviction.

use std::cmp::Reverse;

use crate::blocks::{Block, Blocks};
use crate::context::Context;
use crate::layout::Layout;
use crate::place::Goal;
use crate::place::graph::{Graph, Partial};
use crate::place::repair::{Room, repair};
use crate::{Bank, BankId, BufferId, Problem};

/// Each loop is taken to run 2³ times, and those nested deeper than this to add nothing.
const TRIPS_LOG2: u32 = 3;
const MAX_LOOP_DEPTH: u32 = 8;

/// Sweeps over the conflict graph that the search for a fit may take.
const SWEEPS: u64 = 2_000;

/// A layout within the banks' capacities if one is found, and otherwise one that overflows.
pub(crate) fn spill(context: &Context, blocks: Blocks) -> Layout {
    let space = Space::new(context.problem, &blocks);
    let heat = heat(context.problem, &blocks);
    let mut order: Vec<_> = (0..blocks.list.len()).collect();
    order.sort_by_key(|&b| (space.rooms(b).count() > 1, Reverse((heat[b], blocks.list[b].bytes))));

    let graph = Graph::new(context.conflicts, &blocks).filter(|_| context.options.reuse);
    let addresses = match graph {
        Some(graph) => space.share_out(context, &graph, &order),
        None => space.stack(&order),
    };
    let homes: Vec<_> = (0..addresses.len()).map(|b| space.home(b, addresses[b])).collect();
    let bases: Vec<_> = space.banks.iter().map(|room| room.addresses.start).collect();

    let mut layout = Layout::with_homes(context, blocks, &homes);
    for (share, base) in layout.shares.iter_mut().zip(bases) {
        let offsets = share.indices.iter().map(|&block| Some(addresses[block]? - base));
        if let Some(offsets) = offsets.collect() {
            share.placement.consider(&share.blocks, offsets);
        }
    }
    layout.improve(context, Goal::Lowest);
    layout
}

/// For each block, the bytes that steps move through it for each byte that it has.
fn heat(problem: &Problem, blocks: &Blocks) -> Vec<u128> {
    let mut touches = vec![0_u128; problem.buffers.len()];
    let nodes = problem.flow.nodes.iter().zip(&blocks.erased);
    for (node, _) in nodes.filter(|(_, is_erased)| !**is_erased) {
        let depth = problem.flow.regions[node.region].loop_depth.min(MAX_LOOP_DEPTH);
        for buffer in node.effects.reads.iter().copied().chain(node.effects.changed()) {
            touches[buffer.0] += 1 << (TRIPS_LOG2 * depth);
        }
    }
    let traffic =
        |&member: &BufferId| u128::from(problem.declared(member).bytes) * touches[member.0];
    let heat = |block: &Block| {
        block.members.iter().map(traffic).sum::<u128>() / u128::from(block.bytes.max(1))
    };
    blocks.list.iter().map(heat).collect()
}

/// The banks, end to end.
struct Space<'a> {
    problem: &'a Problem,
    blocks: &'a Blocks,
    banks: Vec<Room>,
}

impl<'a> Space<'a> {
    fn new(problem: &'a Problem, blocks: &'a Blocks) -> Self {
        let grain = problem.banks().iter().map(|bank| bank.align).fold(blocks.align(), u64::max);
        let everything: u64 = blocks.list.iter().map(|b| b.bytes.next_multiple_of(grain)).sum();
        // A spare grain after each bank keeps even an empty block at its end out of the next.
        let stride = everything + grain;
        let room = |(index, bank): (u64, &Bank)| {
            let usable = bank.capacity - bank.capacity % bank.align.max(blocks.align());
            let start = index * stride;
            Room { addresses: start..start + usable.min(everything), align: bank.align }
        };
        Self { problem, blocks, banks: (0..).zip(problem.banks()).map(room).collect() }
    }

    fn allowed(&self, block: usize) -> impl Iterator<Item = BankId> {
        self.blocks.list[block].rules.allowed(self.problem.banks())
    }

    fn rooms(&self, block: usize) -> impl Iterator<Item = Room> {
        self.allowed(block).map(move |bank| {
            let Room { addresses, align } = self.banks[bank.0].clone();
            Room { addresses, align: align.max(self.blocks.list[block].align) }
        })
    }

    /// The bank at `address`. A block with no address is charged to its last resort.
    fn home(&self, block: usize, address: Option<u64>) -> BankId {
        let starts_below =
            |bank: &BankId| address.is_none_or(|a| self.banks[bank.0].addresses.start <= a);
        self.allowed(block).filter(starts_below).last().expect("every block has a bank")
    }

    /// The first of the block's rooms in which `fit` finds an address that is low enough.
    fn first_room(&self, block: usize, fit: impl Fn(&Room) -> u64) -> Option<u64> {
        let bytes = self.blocks.list[block].bytes;
        self.rooms(block)
            .find_map(|room| Some(fit(&room)).filter(|at| at + bytes <= room.addresses.end))
    }

    fn share_out(&self, context: &Context, graph: &Graph, order: &[usize]) -> Partial {
        let mut addresses = vec![None; order.len()];
        self.promote(graph, order, &mut addresses);
        if addresses.contains(&None) {
            let search = |share: &_| repair(graph, &addresses, |block| self.rooms(block), share);
            if let Some(found) = context.budget.with_share(SWEEPS * graph.size(), search) {
                addresses = found.into_iter().map(Some).collect();
                self.promote(graph, order, &mut addresses);
            }
        }
        addresses
    }

    /// Moves each block in turn to the lowest address at which it fits.
    fn promote(&self, graph: &Graph, order: &[usize], addresses: &mut Partial) {
        for &block in order {
            let fit =
                |room: &Room| graph.lowest_fit(block, addresses, room.addresses.start, room.align);
            addresses[block] = self.first_room(block, fit);
        }
    }

    /// Fills the banks without reusing a byte.
    fn stack(&self, order: &[usize]) -> Partial {
        let mut tops: Vec<_> = self.banks.iter().map(|room| room.addresses.start).collect();
        let mut addresses = vec![None; order.len()];
        for &block in order {
            let top = |room: &Room| tops[self.home(block, Some(room.addresses.start)).0];
            addresses[block] =
                self.first_room(block, |room| top(room).next_multiple_of(room.align));
            if let Some(address) = addresses[block] {
                tops[self.home(block, Some(address)).0] = address + self.blocks.list[block].bytes;
            }
        }
        addresses
    }
}
