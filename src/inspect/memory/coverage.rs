//! The size of a union of ranges that come and go, in logarithmic time for each: Bentley's tree.

use std::ops::Range;

pub(super) struct Coverage {
    /// Every address at which a range may start or end, in order.
    cuts: Vec<u64>,
    /// The children of node `n` are `2n` and `2n + 1`, and each has half of its cuts.
    nodes: Vec<Node>,
}

#[derive(Clone, Copy, Default)]
struct Node {
    /// The ranges that cover all of it, but not all of its parent.
    ranges: isize,
    covered: u64,
}

impl Coverage {
    pub(super) fn new(cuts: impl Iterator<Item = u64>) -> Self {
        let mut cuts: Vec<_> = cuts.collect();
        cuts.sort_unstable();
        cuts.dedup();
        Self { nodes: vec![Node::default(); 4 * cuts.len().next_power_of_two()], cuts }
    }

    /// Adds a range `times` times. A negative number takes it away again.
    pub(super) fn add(&mut self, range: &Range<u64>, times: isize) {
        self.add_below(1, [0, self.cuts.len() - 1], range, times);
    }

    pub(super) fn bytes(&self) -> u64 {
        self.nodes[1].covered
    }

    fn add_below(
        &mut self,
        node: usize,
        [first, last]: [usize; 2],
        range: &Range<u64>,
        times: isize,
    ) {
        let (start, end) = (self.cuts[first], self.cuts[last]);
        if range.end.min(end) <= range.start.max(start) {
            return;
        } else if range.start <= start && end <= range.end {
            self.nodes[node].ranges += times;
        } else {
            self.add_below(2 * node, [first, first.midpoint(last)], range, times);
            self.add_below(2 * node + 1, [first.midpoint(last), last], range, times);
        }
        self.nodes[node].covered = match self.nodes[node].ranges {
            0 => self.nodes[2 * node].covered + self.nodes[2 * node + 1].covered,
            _ => end - start,
        };
    }
}

#[test]
fn a_byte_counts_once_however_many_ranges_hold_it() {
    let mut coverage = Coverage::new([0, 4, 6, 10, 12, 20].into_iter());
    let changes = [
        (0..10, 1, 10),
        (4..12, 1, 12),
        (4..6, 1, 12),
        (0..10, -1, 8),
        (4..12, -1, 2),
        (12..20, 1, 10),
    ];
    for (range, times, bytes) in changes {
        coverage.add(&range, times);
        assert_eq!(coverage.bytes(), bytes);
    }
}
