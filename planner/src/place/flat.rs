//! Blocks as the interval solver sees them.
//!
//! It takes lifetimes that overlap to conflict, which is always safe. But the results of exclusive
//! arms are live together without conflicting, so they go to it as one item, at one offset.

use std::collections::BTreeMap;

use crate::blocks::{Blocks, Section};
use crate::context::Context;
use crate::pack;

pub(super) struct Flat {
    pub(super) items: Vec<pack::Buffer>,
    /// By block.
    item_of: Vec<usize>,
    /// Whether what is impossible for the items is so for the blocks too.
    pub(super) is_exact: bool,
}

impl Flat {
    pub(super) fn new(context: &Context, blocks: &Blocks) -> Self {
        let mut flat = Self {
            items: Vec::new(),
            item_of: vec![0; blocks.list.len()],
            is_exact: context.problem.buffers.iter().all(|declared| !declared.is_reference),
        };
        for cluster in clusters(context, blocks) {
            cluster.iter().for_each(|&block| flat.item_of[block] = flat.items.len());
            let parts = || cluster.iter().map(|&block| &blocks.list[block]);
            let members: Vec<_> = parts().flat_map(|block| block.members.iter().copied()).collect();
            let shape = blocks.shape(&members, context.conflicts);
            let bytes = parts().map(|block| block.bytes).fold(0, u64::max);
            let align = parts().map(|block| block.align).fold(1, u64::max);
            flat.is_exact &= shape.iter().all(|section| section.bytes.ranges().len() <= 1);
            flat.items.push(item(&shape, bytes).aligned(align));
        }
        flat
    }

    /// The offsets of the blocks, given those of the items.
    pub(super) fn offsets(&self, packing: &pack::Packing) -> Vec<u64> {
        self.item_of.iter().map(|&item| packing.offsets[item]).collect()
    }
}

/// Sorts the blocks into sets with no conflict inside, joining those that one reference denotes.
fn clusters(context: &Context, blocks: &Blocks) -> Vec<Vec<usize>> {
    let mut cluster_of: Vec<_> = (0..blocks.list.len()).collect();
    let mut clusters: Vec<_> = cluster_of.iter().map(|&block| vec![block]).collect();
    // For each reference, one block that it may denote.
    let mut denoted = BTreeMap::new();
    for binding in context.problem.flow.nodes.iter().filter_map(|node| node.effects.binding) {
        let target = blocks.block_of(binding.target).or(denoted.get(&binding.target).copied());
        let Some(block) = target else { continue };
        let first = *denoted.entry(binding.reference).or_insert(block);
        let mut pair = [cluster_of[block], cluster_of[first]];
        pair.sort_by_key(|&cluster| clusters[cluster].len());
        let [small, large] = pair;
        let is_free = |&block: &usize| {
            let clashes =
                blocks.list[block].members.iter().flat_map(|&m| context.conflicts.clashes(m));
            clashes.filter_map(|(other, _)| blocks.block_of(other)).all(|b| cluster_of[b] != large)
        };
        if small != large && clusters[small].iter().all(is_free) {
            let moved = std::mem::take(&mut clusters[small]);
            moved.iter().for_each(|&block| cluster_of[block] = large);
            clusters[large].extend(moved);
        }
    }
    clusters.retain(|cluster| !cluster.is_empty());
    clusters
}

fn item(shape: &[Section], bytes: u64) -> pack::Buffer {
    let start = shape.first().map_or(0, |section| section.nodes.start);
    let end = shape.last().map_or(0, |section| section.nodes.end);
    shape.iter().fold(pack::Buffer::new(start as u64..end as u64, bytes), |item, section| {
        let during = section.nodes.start as u64..section.nodes.end as u64;
        match section.bytes.hull() {
            None => item.with_gap(during),
            Some(window) if window == (0..bytes) => item,
            Some(window) => item.with_window(during, window),
        }
    })
}
