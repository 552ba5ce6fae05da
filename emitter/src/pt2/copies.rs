//! Copies that PyTorch makes at the export's sizes, but not at all sizes.
//!
//! `x.t().contiguous()` is `x` itself where `x` has one row. A program always copies, which shows
//! only if one of the two is written and the other is then read. Such a read asserts that PyTorch
//! would have copied too.

use crate::Dim;
use crate::error::Result;
use crate::graph::{Builder, Type};

/// The sizes and the strides of a tensor.
pub(super) struct Strided {
    pub(super) sizes: Vec<Dim>,
    pub(super) strides: Vec<Dim>,
}

/// What a copy rests on.
#[derive(Clone)]
pub(super) struct Doubt {
    /// One where PyTorch copies or there is nothing to copy, and zero where it shares memory.
    copies: Dim,
    node: String,
}

impl Doubt {
    /// For a call that keeps its argument if that has the strides of its result.
    pub(super) fn of_restriding(from: &Strided, to: &Strided, node: &str) -> Option<Self> {
        let axes = from.sizes.iter().zip(&from.strides).zip(&to.strides);
        let moved = axes.map(|((size, old), new)| is_spread(size).lesser(&differ(old, new)));
        Self::unless(moved, from, node)
    }

    /// For a call that copies only if a new dimension straddles a place where the strides skip.
    pub(super) fn of_reshaping(from: &Strided, to: &Strided, node: &str) -> Option<Self> {
        let ends: Vec<_> =
            (1..to.sizes.len()).map(|axis| Dim::product(&to.sizes[axis..])).collect();
        let spread = |axis: usize| is_spread(&from.sizes[axis]);
        let rank = from.sizes.len().min(from.strides.len());
        let pairs = (0..rank).flat_map(|outer| (outer + 1..rank).map(move |inner| (outer, inner)));
        let straddles = pairs.map(|(outer, inner)| {
            let between = (outer + 1..inner).map(|axis| Dim::from(1) - spread(axis));
            let dense = from.sizes[inner].clone() * from.strides[inner].clone();
            let elements = Dim::product(&from.sizes[inner..]);
            let skips = [spread(outer), spread(inner), differ(&from.strides[outer], &dense)];
            let all = skips
                .into_iter()
                .chain(between)
                .chain(ends.iter().map(|end| differ(end, &elements)));
            all.fold(Dim::from(1), |all, truth| all.lesser(&truth))
        });
        Self::unless(straddles, from, node)
    }

    /// There is no doubt if one of these reasons to copy always holds.
    fn unless(reasons: impl Iterator<Item = Dim>, from: &Strided, node: &str) -> Option<Self> {
        let is_empty = Dim::from(1) - Dim::product(&from.sizes).lesser(&1.into());
        let copies = reasons.fold(Dim::from(0), |any, reason| any.greater(&reason));
        (*copies.range().start() < 1)
            .then(|| Self { copies: copies.greater(&is_empty), node: node.to_owned() })
    }

    pub(super) fn assert_copied(&self, b: &mut Builder) -> Result<()> {
        let copies = b.primitive("ge", args![self.copies.clone(), 1], Type::Bool)?;
        let message = format!(
            "at these sizes PyTorch's {:?} is no copy, so a later write changes its argument too; \
             clone the argument first",
            self.node
        );
        b.assert(&copies.into(), &message)
    }
}

/// One if a dimension has several elements, and else zero.
fn is_spread(size: &Dim) -> Dim {
    (size.clone() - 1).greater(&0.into()).lesser(&1.into())
}

/// One if they differ, and else zero.
fn differ(a: &Dim, b: &Dim) -> Dim {
    (a.clone() - b.clone()).greater(&(b.clone() - a.clone())).lesser(&1.into()).greater(&0.into())
}
