//! Makes in-place operators functional, even where they write through a view.
//!
//! Each tensor of the export is a root, or a view of another by some calls. A write to a view
//! undoes those calls to make a new value for its parent, and so on up to the root. Any view that
//! is read afterwards is made afresh from its parent.

use std::collections::{HashMap, HashSet};
use std::iter::successors;

use super::copies::Doubt;
use crate::error::{Result, unsupported};
use crate::graph::{Action, Arg, Builder, Node, ValueId};

#[derive(Clone, Copy)]
pub(super) struct AliasId(usize);

#[derive(Default)]
pub(super) struct Aliases {
    all: Vec<Alias>,
    /// For each root, the others that PyTorch may not have copied from it or to it.
    twins: HashMap<usize, Vec<(usize, Doubt)>>,
    /// For each root, the copies that must be real for it to have missed a write to a twin.
    missed: HashMap<usize, Vec<Doubt>>,
}

struct Alias {
    value: ValueId,
    root: usize,
    /// How often the root had been written when `value` was made.
    version: usize,
    /// The parent, and the calls that lead here from it.
    view: Option<(AliasId, Vec<Node>)>,
    is_writable: bool,
}

impl Aliases {
    pub(super) fn root(&mut self, value: ValueId) -> AliasId {
        self.all.push(Alias {
            value,
            root: self.all.len(),
            version: 0,
            view: None,
            is_writable: true,
        });
        AliasId(self.all.len() - 1)
    }

    /// A root that outlives the call, and that the program has no way to change.
    pub(super) fn read_only(&mut self, value: ValueId) -> AliasId {
        let id = self.root(value);
        self.all[id.0].is_writable = false;
        id
    }

    /// Records that `value` shares the memory of `parent`, which has just been read to make it.
    pub(super) fn view(&mut self, b: &Builder, parent: AliasId, value: ValueId) -> Result<AliasId> {
        let Alias { value: base, root, version, is_writable, .. } = self.all[parent.0];
        let (mut calls, mut at) = (Vec::new(), value);
        while at != base {
            let call =
                b.producer(at).and_then(|node| Some((node, node.as_call()?.1.first()?.value()?)));
            let (node, from) = call
                .ok_or_else(|| unsupported!("its result is a view that arenite cannot follow"))?;
            calls.insert(0, node.clone());
            at = from;
        }
        self.all.push(Alias { value, root, version, view: Some((parent, calls)), is_writable });
        Ok(AliasId(self.all.len() - 1))
    }

    /// Records that `copy` may, at other sizes, be a view of `source`.
    pub(super) fn doubt(&mut self, source: AliasId, copy: AliasId, doubt: Doubt) {
        let [source, copy] = [source, copy].map(|id| self.all[id.0].root);
        self.twins.entry(source).or_default().push((copy, doubt.clone()));
        self.twins.entry(copy).or_default().push((source, doubt));
    }

    /// Notes a write to a root in every other that it may reach.
    fn miss_write(&mut self, written: usize) {
        let (mut seen, mut pending) = (HashSet::from([written]), vec![written]);
        while let Some(root) = pending.pop() {
            for (twin, doubt) in self.twins.get(&root).into_iter().flatten() {
                if seen.insert(*twin) {
                    self.missed.entry(*twin).or_default().push(doubt.clone());
                    pending.push(*twin);
                }
            }
        }
    }

    pub(super) fn is_written(&self, id: AliasId) -> bool {
        self.all[self.all[id.0].root].version > 0
    }

    pub(super) fn read(&mut self, b: &mut Builder, id: AliasId) -> Result<ValueId> {
        for doubt in self.missed.remove(&self.all[id.0].root).unwrap_or_default() {
            doubt.assert_copied(b)?;
        }
        let version = self.all[self.all[id.0].root].version;
        let (mut stale, mut at) = (Vec::new(), id);
        while let Alias { view: Some((parent, _)), version: made_at, .. } = &self.all[at.0]
            && *made_at != version
        {
            stale.push(at);
            at = *parent;
        }
        let mut value = self.all[at.0].value;
        for id in stale.into_iter().rev() {
            let alias = &mut self.all[id.0];
            for call in alias.view.iter().flat_map(|(_, calls)| calls) {
                value = redo(b, call, value)?;
            }
            (alias.value, alias.version) = (value, version);
        }
        Ok(value)
    }

    pub(super) fn write(&mut self, b: &mut Builder, id: AliasId, mut value: ValueId) -> Result<()> {
        if !self.all[id.0].is_writable {
            return Err(unsupported!("it changes a part of a tensor subclass"));
        }
        self.read(b, id)?;
        self.miss_write(self.all[id.0].root);
        let version = self.all[self.all[id.0].root].version + 1;
        let (root, calls) = (self.all[id.0].root, self.calls_from_root(id));
        if !calls.iter().all(|call| is_undoable(b, call)) {
            if calls.iter().any(changes_elements) {
                return Err(unsupported!(
                    "it writes through a strided view of a conjugate or of another dtype; clone it first"
                ));
            }
            // A view on the way may hold an element twice, and only one of the two may be written.
            let view = |b: &mut Builder, positions| {
                calls.iter().try_fold(positions, |x, call| redo(b, call, x))
            };
            let whole = b.write_through(self.all[root].value, value, view)?;
            (self.all[root].value, self.all[root].version) = (whole, version);
            return Ok(());
        }
        let mut at = id;
        loop {
            (self.all[at.0].value, self.all[at.0].version) = (value, version);
            let Some((parent, calls)) = &self.all[at.0].view else { return Ok(()) };
            let mut stages = vec![self.all[parent.0].value];
            for call in &calls[..calls.len().saturating_sub(1)] {
                stages.push(redo(b, call, stages[stages.len() - 1])?);
            }
            for (call, base) in calls.iter().zip(stages).rev() {
                value = undo(b, call, base, value)?;
            }
            at = *parent;
        }
    }

    fn calls_from_root(&self, id: AliasId) -> Vec<Node> {
        let view_of = |id: AliasId| self.all[id.0].view.as_ref();
        let views: Vec<_> = successors(view_of(id), |(parent, _)| view_of(*parent)).collect();
        views.into_iter().rev().flat_map(|(_, calls)| calls.clone()).collect()
    }
}

/// Whether `value` is made from `base` by calls that PyTorch would make views of.
pub(super) fn is_view_of(b: &Builder, base: ValueId, mut value: ValueId) -> bool {
    while value != base {
        let Some((name, [Arg::Value(from), ..])) = b.producer(value).and_then(Node::as_call) else {
            return false;
        };
        if !["view", "permute", "expand", "diagonal"]
            .iter()
            .any(|view| name == format!("aten::{view}_copy.out"))
        {
            return false;
        }
        value = *from;
    }
    true
}

/// A conjugate and a view as another dtype share memory too, though they show other numbers.
fn changes_elements(call: &Node) -> bool {
    matches!(call.as_call(), Some(("aten::mul.out" | "aten::view_copy.dtype_out", _)))
}

fn is_undoable(b: &Builder, call: &Node) -> bool {
    let numel = |value| b.ty(value).map(|ty| ty.numel()).ok();
    match call.as_call().unwrap_or_default() {
        ("aten::expand_copy.out", [Arg::Value(base), ..]) => numel(*base) == numel(call.outputs[0]),
        _ if changes_elements(call) => true,
        (name, _) => [
            "aten::view_copy.out",
            "aten::slice_copy.Tensor_out",
            "aten::select_copy.int_out",
            "aten::permute_copy.out",
        ]
        .contains(&name),
    }
}

/// Makes the same view of another tensor.
fn redo(b: &mut Builder, call: &Node, base: ValueId) -> Result<ValueId> {
    let mut node = call.clone();
    if let Action::Call { args, .. } = &mut node.action {
        args[0] = base.into();
    }
    let ty = b.ty(call.outputs[0])?;
    let dtype = if changes_elements(call) { ty.dtype } else { b.ty(base)?.dtype };
    node.outputs = vec![b.fresh(ty.with_dtype(dtype))];
    Ok(b.push(node)?[0])
}

/// `base`, with `written` in the elements that `call`, which is undoable, views.
fn undo(b: &mut Builder, call: &Node, base: ValueId, written: ValueId) -> Result<ValueId> {
    let ty = b.ty(base)?;
    let scatter = |rest: &[Arg]| [&[base.into(), written.into()], rest].concat();
    match call.as_call().unwrap_or_default() {
        ("aten::slice_copy.Tensor_out", [_, rest @ ..]) => {
            b.call("slice_scatter", scatter(rest), ty)
        }
        ("aten::select_copy.int_out", [_, rest @ ..]) => {
            b.call("select_scatter", scatter(rest), ty)
        }
        ("aten::permute_copy.out", [_, order]) => {
            let mut inverse: Vec<_> = (0..ty.rank()).collect();
            inverse.sort_by_key(|&axis| order.items()[axis].int());
            b.permute(written, &inverse)
        }
        ("aten::mul.out", _) => redo(b, call, written),
        ("aten::view_copy.dtype_out", _) => {
            b.call("view_copy.dtype_out", args![written, ty.dtype as i64], ty)
        }
        _ => b.view(written, ty.dims),
    }
}
