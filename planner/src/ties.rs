//! Honours wishes by tying buffers together at fixed distances.
//!
//! A step counts as erased exactly when the ties make one of its wishes true. So one tie can erase
//! two steps, as it must when state is copied, updated and copied back.

use crate::bank::Rules;
use crate::conflicts::{Clash, Conflicts};
use crate::context::Context;
use crate::flow::Node;
use crate::liveness::{read_point, write_point};
use crate::step::WishKind;
use crate::{BufferId, Options, PlanError, Problem, Wish, Within};

/// Up to this many members, it is cheaper to look at each than at all of a buffer's conflicts.
const SMALL_BUNDLE: usize = 8;

/// A wish, and the node that carries it.
#[derive(Clone, Copy)]
pub(crate) struct Request<'a> {
    pub(crate) node: usize,
    pub(crate) wish: &'a Wish,
}

impl Request<'_> {
    /// Whether it asks to overwrite only buffers that are read again, which no order can grant.
    fn is_hopeless(&self, conflicts: &Conflicts) -> bool {
        let lives_on = |input: &BufferId| conflicts.lives[input.0].covers(write_point(self.node));
        match &self.wish.kind {
            WishKind::InPlace { candidates, .. } => candidates.iter().all(lives_on),
            WishKind::Erase(_) => false,
        }
    }
}

/// The wishes that `options` allow, in the order in which to try them.
pub(crate) fn requests<'a>(
    problem: &'a Problem,
    conflicts: &Conflicts,
    options: &Options,
) -> Vec<Request<'a>> {
    let mut requests: Vec<_> = (problem.flow.nodes.iter().enumerate())
        .flat_map(|(node, n)| n.effects.wishes.iter().map(move |wish| Request { node, wish }))
        .filter(|r| options.allow(r.wish) && (r.wish.required || !r.is_hopeless(conflicts)))
        .collect();
    let bytes = |buffer| problem.declared(buffer).bytes;
    requests.sort_by_key(|Request { node, wish }| {
        let rank = match &wish.kind {
            WishKind::Erase(pieces) if pieces.iter().any(|p| bytes(p.inner) != bytes(p.outer)) => 1,
            // A copy into a buffer that is written again or kept is less sure than a view.
            WishKind::Erase(_) => {
                let mut changed = problem.flow.nodes[*node].effects.changed();
                if changed.any(|buffer| problem.declared(buffer).is_state) { 1 } else { 0 }
            }
            WishKind::InPlace { .. } => 2,
        };
        (!wish.required, rank)
    });
    requests
}

/// Buffers tied together. Distances are measured from the leader, which is one of them.
#[derive(Clone, Copy)]
struct Bundle {
    /// Where the lowest member starts. An address for it that suits `align` suits every member.
    low: i64,
    /// Where the highest member ends.
    high: i64,
    align: i64,
    rules: Rules,
    /// The cost of checking every member's conflicts.
    weight: usize,
}

/// What it takes to undo one union.
struct Union {
    leader: BufferId,
    absorbed: BufferId,
    shift: i64,
    bundle: Bundle,
    members: usize,
}

pub(crate) struct Ties<'a> {
    problem: &'a Problem,
    conflicts: &'a Conflicts,
    options: &'a Options,
    /// For each buffer, its leader and its distance from it.
    seats: Vec<(BufferId, i64)>,
    /// By leader.
    bundles: Vec<Bundle>,
    members: Vec<Vec<BufferId>>,
}

impl<'a> Ties<'a> {
    /// Honours as many of `requests` as it can.
    pub(crate) fn new(context: &Context<'a>, requests: &[Request]) -> Result<Self, PlanError> {
        let Context { problem, conflicts, options, reach, .. } = *context;
        let bundle = |buffer| {
            let declared = problem.declared(buffer);
            let weight = 1 + conflicts.degree(buffer);
            Bundle {
                low: 0,
                high: declared.bytes as i64,
                align: declared.align as i64,
                rules: declared.rules,
                weight,
            }
        };
        let mut ties = Self {
            problem,
            conflicts,
            options,
            seats: problem.ids().map(|buffer| (buffer, 0)).collect(),
            bundles: problem.ids().map(bundle).collect(),
            members: problem.ids().map(|buffer| vec![buffer]).collect(),
        };
        for head in &problem.heads {
            ties.unite(head, &mut Vec::new());
        }
        // A wish may be blocked by a step that a later wish erases, so each has a second chance.
        let mut refused = requests.to_vec();
        for _ in 0..2 {
            refused.retain(|&request| !ties.honour(request, reach));
        }
        let required = refused.iter().find(|request| request.wish.required);
        match required.and_then(|request| problem.flow.nodes[request.node].step) {
            Some(step) => Err(PlanError::WishRefused { step }),
            None => Ok(ties),
        }
    }

    /// The leader of the buffer's bundle, and the buffer's offset from the bundle's start.
    pub(crate) fn seat(&self, buffer: BufferId) -> (BufferId, u64) {
        let (leader, distance) = self.seats[buffer.0];
        (leader, distance.abs_diff(self.bundles[leader.0].low))
    }

    /// Where the buffer's bundle may go.
    pub(crate) fn rules(&self, buffer: BufferId) -> Rules {
        self.bundles[self.seats[buffer.0].0.0].rules
    }

    pub(crate) fn erases(&self, node: &Node) -> bool {
        let holds = |piece: &Within| self.is_sound(piece) && self.holds(piece);
        node.is_operator()
            && node.effects.wishes.iter().any(|wish| match &wish.kind {
                WishKind::Erase(pieces) => self.options.allow(wish) && pieces.iter().all(holds),
                WishKind::InPlace { .. } => false,
            })
    }

    fn honour(&mut self, Request { node, wish }: Request, reach: u64) -> bool {
        let reach = if wish.required { u64::MAX } else { reach };
        let (index, node) = (node, &self.problem.flow.nodes[node]);
        match &wish.kind {
            WishKind::Erase(pieces) => node.is_operator() && self.tie(pieces, Some(index), reach),
            WishKind::InPlace { output, candidates } => candidates.iter().any(|&input| {
                node.effects.reads.contains(&input)
                    && self.bytes(input) == self.bytes(*output)
                    && self.tie(&[Within { inner: *output, outer: input, offset: 0 }], None, reach)
            }),
        }
    }

    /// Makes all of `pieces` true, in bundles of at most `reach` bytes, or changes nothing.
    /// `erased` is the node that they erase.
    fn tie(&mut self, pieces: &[Within], erased: Option<usize>, reach: u64) -> bool {
        let mut unions = Vec::new();
        let tied = pieces.iter().all(|p| self.is_sound(p) && self.unite(p, &mut unions))
            && unions
                .iter()
                .map(|u| self.bundles[u.leader.0])
                .all(|b| b.high.abs_diff(b.low) <= reach)
            && unions
                .iter()
                .flat_map(|u| &self.members[u.absorbed.0])
                .all(|&m| self.is_safe(m, erased));
        for union in unions.into_iter().rev() {
            if tied {
                self.members[union.absorbed.0] = Vec::new();
            } else {
                self.undo(union);
            }
        }
        tied
    }

    fn is_sound(&self, piece: &Within) -> bool {
        let (inner, outer) =
            (self.problem.declared(piece.inner), self.problem.declared(piece.outer));
        !inner.is_reference
            && !outer.is_reference
            && piece.offset.is_multiple_of(inner.align)
            && piece.offset.saturating_add(inner.bytes) <= outer.bytes
    }

    fn holds(&self, piece: &Within) -> bool {
        let (leader, distance) = self.seats[piece.outer.0];
        self.seats[piece.inner.0] == (leader, distance + piece.offset as i64)
    }

    /// Moves the lighter bundle into the heavier one, if the geometry allows it.
    fn unite(&mut self, piece: &Within, unions: &mut Vec<Union>) -> bool {
        let ((inner, from), (outer, to)) = (self.seats[piece.inner.0], self.seats[piece.outer.0]);
        if inner == outer {
            return self.holds(piece);
        }
        let shift = to + piece.offset as i64 - from;
        let inner_is_lighter = self.bundles[inner.0].weight <= self.bundles[outer.0].weight;
        let (leader, absorbed, shift) =
            if inner_is_lighter { (outer, inner, shift) } else { (inner, outer, -shift) };
        let bundle = self.bundles[leader.0];
        let united = bundle.with(self.bundles[absorbed.0], shift);
        let Some(united) = united.filter(|united| self.has_a_bank(united)) else { return false };

        let members = self.members[leader.0].len();
        unions.push(Union { leader, absorbed, shift, bundle, members });
        self.bundles[leader.0] = united;
        for index in 0..self.members[absorbed.0].len() {
            let member = self.members[absorbed.0][index];
            self.seats[member.0] = (leader, self.seats[member.0].1 + shift);
            self.members[leader.0].push(member);
        }
        true
    }

    fn has_a_bank(&self, bundle: &Bundle) -> bool {
        bundle.rules.allowed(self.problem.banks()).next().is_some()
    }

    fn undo(&mut self, union: Union) {
        self.bundles[union.leader.0] = union.bundle;
        for member in self.members[union.leader.0].drain(union.members..) {
            self.seats[member.0] = (union.absorbed, self.seats[member.0].1 - union.shift);
        }
    }

    /// Whether `buffer` can share bytes with the members of its bundle that it overlaps.
    fn is_safe(&self, buffer: BufferId, erased: Option<usize>) -> bool {
        // To find again that a wide cat is erased would take a look at every piece, for each piece.
        let is_harmless = |clash: Clash| Some(clash.node) == erased || self.is_harmless(clash);
        let (leader, start) = self.seats[buffer.0];
        let end = start + self.bytes(buffer);
        let overlaps = |other: BufferId| {
            let (other_leader, other_start) = self.seats[other.0];
            other_leader == leader
                && start.max(other_start) < end.min(other_start + self.bytes(other))
        };
        let members = &self.members[leader.0];
        if members.len() <= SMALL_BUNDLE {
            let others =
                members.iter().copied().filter(|&other| other != buffer && overlaps(other));
            others.flat_map(|other| self.conflicts.between(buffer, other)).all(is_harmless)
        } else {
            self.conflicts.clashes(buffer).all(|(other, c)| !overlaps(other) || is_harmless(c))
        }
    }

    fn is_harmless(&self, Clash { node: index, changed, held }: Clash) -> bool {
        let (node, life) = (&self.problem.flow.nodes[index], &self.conflicts.lives[held.0]);
        if self.erases(node) {
            return true;
        }
        if life.covers(write_point(index)) || life.lent.contains(read_point(index)) {
            return false;
        }
        // State is held even while it is dead, but not against the buffers tied to it.
        let is_dead = !life.own.contains(read_point(index));
        let coincide =
            self.seats[changed.0] == self.seats[held.0] && self.bytes(changed) == self.bytes(held);
        let is_enabled =
            node.effects.wishes.iter().any(|wish| {
                matches!(wish.kind, WishKind::InPlace { .. }) && self.options.allow(wish)
            });
        is_dead || coincide && is_enabled && node.effects.allows_in_place(changed, held)
    }

    fn bytes(&self, buffer: BufferId) -> i64 {
        self.problem.declared(buffer).bytes as i64
    }
}

impl Bundle {
    /// Both bundles as one, with `other`'s leader `shift` bytes above this one's.
    fn with(self, other: Self, shift: i64) -> Option<Self> {
        let low = self.low.min(other.low + shift);
        let aligned =
            (self.low - low) % self.align == 0 && (other.low + shift - low) % other.align == 0;
        aligned.then(|| Self {
            low,
            high: self.high.max(other.high + shift),
            align: self.align.max(other.align),
            rules: self.rules.and(other.rules),
            weight: self.weight + other.weight,
        })
    }
}
