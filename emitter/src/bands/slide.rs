//! Turns a model of a window into one that takes a few new frames in each call.
//!
//! A tensor that follows the window moves on by a `hop` of its own rows. Those of its rows that no padding
//! reaches are *clean*: they are what the last call had, a hop further on.
//!
//! ```text
//!  0      clean.start                  clean.end - hop   clean.end      rows
//!  ├─ stale ─┼────── kept as state ──────────┼──── new ──────┼─ stale ───┤
//! ```
//!
//! Going backwards finds the rows of each tensor that are wanted. Going forwards makes just those.

use std::collections::HashMap;
use std::mem;
use std::ops::Range;

use arenite_runtime::ops::bands::SLIDE;

use super::SlideWork;
use super::make::Maker;
use super::rows::{self, Operand, RowWise};
use super::scope::Scope;
use super::segment::gcd;
use super::stream::{is_layer, take_pieces};
use crate::error::{Result, invalid};
use crate::graph::{Action, Arg, Graph, Node, ValueId, Weight};
use crate::lower::builtin;

/// A tensor that follows the window.
#[derive(Clone, Default)]
struct Track {
    axis: usize,
    rows: usize,
    /// The frames from one of its rows to the next.
    stride: usize,
    clean: Range<usize>,
    /// The rows that are wanted ahead of the clean ones, and from those on.
    head: Range<usize>,
    body: Range<usize>,
}

type Tracks = HashMap<ValueId, Track>;

impl Track {
    /// The rows by which it moves on, if that leaves it any from the last call.
    fn hop(&self, frames: usize) -> Option<usize> {
        Some(frames / self.stride)
            .filter(|&hop| hop * self.stride == frames && hop < self.clean.len())
    }

    fn want(&mut self, rows: Range<usize>) {
        let (ahead, edge) = (self.clean.start, self.rows);
        for (hull, part) in [
            (&mut self.head, rows.start..rows.end.min(ahead)),
            (&mut self.body, rows.start.max(ahead)..rows.end.min(edge)),
        ] {
            if Range::is_empty(hull) {
                *hull = part;
            } else if !part.is_empty() {
                *hull = hull.start.min(part.start)..hull.end.max(part.end);
            }
        }
    }

    /// The rows that are kept as state, and then the runs of rows that a call computes.
    fn plan(&self, frames: usize) -> (Option<Range<usize>>, Vec<Range<usize>>) {
        let (head, body) = (self.head.clone(), self.body.clone());
        let new = self
            .hop(frames)
            .map(|hop| self.clean.end - hop)
            .filter(|&new| !body.is_empty() && body.start < new);
        let (kept, mut runs) = match new {
            Some(new) => {
                (Some(body.start..self.clean.end), vec![head, new..body.end.max(self.clean.end)])
            }
            None if !head.is_empty() && head.end == body.start => {
                (None, vec![head.start..body.end.max(head.end); 1])
            }
            None => (None, vec![head, body]),
        };
        runs.retain(|run| !run.is_empty());
        (kept, runs)
    }
}

/// The tensors that follow the image, and how each node that makes one works by rows.
fn track(scope: &Scope<'_>, image: ValueId, axis: usize) -> (Tracks, Vec<Option<RowWise>>) {
    let rows = scope.shape(image)[axis];
    let mut tracks = Tracks::from([(
        image,
        Track { axis, rows, stride: 1, clean: 0..rows, ..Track::default() },
    )]);
    let mut ways = rows::follow(scope, image, axis);
    for (node, way) in scope.nodes.iter().zip(&mut ways) {
        let found = way.as_ref().filter(|way| way.burst == 1 && !way.is_sum).and_then(|way| {
            let rows = scope.shape(node.outputs[0])[way.axis];
            let (mut stride, mut clean) = (None, 0..rows);
            for Operand { value, reach, .. } in &way.operands {
                let from = tracks.get(value)?;
                let own = from.stride.checked_mul(reach.stride)?;
                (*stride.get_or_insert(own) == own).then_some(())?;
                let first_from =
                    |row: isize| ((row + reach.padding).max(0) as usize).div_ceil(reach.stride);
                clean.start = clean.start.max(first_from(from.clean.start as isize));
                clean.end =
                    clean.end.min(first_from(from.clean.end as isize - reach.rows as isize + 1));
            }
            let clean = if clean.is_empty() { 0..0 } else { clean };
            Some(Track { axis: way.axis, rows, stride: stride?, clean, ..Track::default() })
        });
        match found {
            Some(found) => _ = tracks.insert(node.outputs[0], found),
            None => *way = None,
        }
    }
    (tracks, ways)
}

/// Whether a layer can work on some frames of the window.
pub(super) fn has_layers(scope: &Scope<'_>, image: ValueId, axis: usize) -> bool {
    track(scope, image, axis)
        .1
        .iter()
        .zip(scope.nodes)
        .any(|(way, node)| way.is_some() && is_layer(node))
}

/// What a step near this one must be a multiple of, for every tensor that could keep rows to keep them.
pub(super) fn unit(scope: &Scope<'_>, image: ValueId, axis: usize, frames: usize) -> usize {
    let (tracks, size) = (track(scope, image, axis).0, scope.shape(image)[axis]);
    let keeping =
        tracks.values().filter(|it| frames.clamp(1, size).div_ceil(it.stride) < it.clean.len());
    let mut strides: Vec<_> = keeping.map(|it| it.stride).collect();
    strides.sort_unstable();
    strides
        .into_iter()
        .fold(1, |unit, it| Some(unit / gcd(unit, it) * it).filter(|&it| it < size).unwrap_or(unit))
}

/// The rows of an operand that some rows of the result are made from. They may reach past its edges.
fn reach(operand: &Operand, run: &Range<usize>) -> Range<isize> {
    operand.reach.top(run.start)..operand.reach.top(run.end - 1) + operand.reach.rows as isize
}

/// Whether a call of the node as it is, with its own padding, makes this run.
fn is_whole(way: &RowWise, run: &Range<usize>, tracks: &Tracks, result: ValueId) -> bool {
    run.len() == tracks[&result].rows && way.operands.iter().any(|it| it.reach.beyond.is_some())
}

/// The row that a node selects from a tensor that follows the window.
fn selected(scope: &Scope<'_>, node: &Node, tracks: &Tracks) -> Option<(ValueId, usize)> {
    let ("aten::select_copy.int_out", [Arg::Value(x), dim, index]) = node.as_call()? else {
        return None;
    };
    let track = tracks.get(x).filter(|track| scope.axis(*x, dim) == Some(track.axis))?;
    let rows = track.rows as i64;
    index.int().filter(|it| (-rows..rows).contains(it)).map(|it| (*x, it.rem_euclid(rows) as usize))
}

/// Notes the rows that are wanted of each track, and adds up the work of making them.
fn want(graph: &Graph, tracks: &mut Tracks, ways: &[Option<RowWise>], frames: usize) -> SlideWork {
    let (scope, mut work) = (Scope::of(graph), SlideWork::default());
    let want = |tracks: &mut Tracks, value, rows| {
        tracks.get_mut(&value).into_iter().for_each(|it| it.want(Range::clone(&rows)))
    };
    graph.results().for_each(|result| want(tracks, result, 0..usize::MAX));
    for (node, way) in graph.nodes.iter().zip(ways).rev() {
        let whole = scope.work(node);
        work.window = work.window.saturating_add(whole);
        let Some(way) = way else {
            work.rest = work.rest.saturating_add(whole);
            match selected(&scope, node, tracks) {
                Some((x, row)) => want(tracks, x, row..row + 1),
                None => node.for_each_use(&mut |value| want(tracks, value, 0..usize::MAX)),
            }
            continue;
        };
        let track = tracks[&node.outputs[0]].clone();
        let runs = track.plan(frames).1;
        for (run, operand) in
            runs.iter().flat_map(|run| way.operands.iter().map(move |it| (run, it)))
        {
            let Range { start, end } = reach(operand, run);
            let rows = if is_whole(way, run, tracks, node.outputs[0]) {
                0..usize::MAX
            } else {
                start.max(0) as usize..end.max(0) as usize
            };
            want(tracks, operand.value, rows);
        }
        let made: usize = runs.iter().map(Range::len).sum();
        let new = made.min(frames.div_ceil(track.stride));
        work.new += whole / track.rows * new;
        work.edges += whole / track.rows * (made - new);
    }
    work
}

pub(super) fn slide(
    mut graph: Graph,
    image: ValueId,
    axis: usize,
    frames: usize,
    in_place: bool,
) -> Result<Graph> {
    let scope = Scope::of(&graph);
    let (mut tracks, ways) = track(&scope, image, axis);
    let selections: Vec<_> =
        graph.nodes.iter().map(|node| selected(&scope, node, &tracks)).collect();
    let work = want(&graph, &mut tracks, &ways, frames);
    graph.streaming.iter_mut().for_each(|it| it.work = Some(work));

    let piece = take_pieces(&mut graph, image, axis, frames);
    let results: Vec<_> = graph.results().collect();
    let (name, old) = (graph.values[image].name.clone(), mem::take(&mut graph.nodes));
    let make = Maker::new(&mut graph.values, &name);
    let (nodes, weights) = (&mut graph.nodes, &mut graph.weights);
    let mut it =
        Sliding { make, nodes, weights, tracks: &tracks, parts: HashMap::new(), frames, in_place };
    it.arrive(image, tracks[&image].rows - frames..tracks[&image].rows, piece)?;
    for ((mut node, way), selection) in old.into_iter().zip(&ways).zip(selections) {
        it.make.work_for(&node, "rows");
        match (way, selection, &mut node.action) {
            (Some(way), ..) => {
                it.follow(&node, way)?;
                continue;
            }
            (_, Some((x, row)), Action::Call { args, .. }) => {
                (args[0], args[2]) = (it.rows(x, row..row + 1)?.into(), 0.into());
            }
            _ => it.read_whole(&mut node)?,
        }
        it.nodes.push(node);
    }
    let mut wholes = HashMap::new();
    for result in results.into_iter().filter(|result| tracks.contains_key(result)) {
        wholes.insert(result, it.rows(result, 0..tracks[&result].rows)?);
    }
    let whole = |value| wholes.get(&value).copied().unwrap_or(value);
    graph.outputs.iter_mut().for_each(|output| output.arg.replace_values(&|it| whole(it).into()));
    graph.inputs.iter_mut().flat_map(|input| &mut input.mutated).for_each(|it| *it = whole(*it));
    Ok(graph)
}

struct Sliding<'g> {
    make: Maker<'g>,
    nodes: &'g mut Vec<Node>,
    weights: &'g mut Vec<Weight>,
    tracks: &'g Tracks,
    /// The rows of each track that are at hand.
    parts: HashMap<ValueId, Vec<(Range<usize>, ValueId)>>,
    frames: usize,
    /// Whether a window may move on in its own bytes, which takes a kernel of arenite's.
    in_place: bool,
}

impl Sliding<'_> {
    fn follow(&mut self, node: &Node, way: &RowWise) -> Result<()> {
        let result = node.outputs[0];
        for run in self.tracks[&result].plan(self.frames).1 {
            let call = if is_whole(way, &run, self.tracks, result) {
                let mut call = node.clone();
                self.read_whole(&mut call).map(|()| call)?
            } else {
                let rows = way.operands.iter().map(|it| self.padded(it, reach(it, &run)));
                let rows = rows.collect::<Result<Vec<_>>>()?;
                self.make.call_on_rows(node, way, &rows, run.len())?
            };
            let made = self.push(call);
            self.arrive(result, run, made)?;
        }
        Ok(())
    }

    /// Notes some rows that have been made, and moves the track's window on if they are its new ones.
    fn arrive(&mut self, value: ValueId, run: Range<usize>, rows: ValueId) -> Result<()> {
        let (track, is_head) = (&self.tracks[&value], run.end < self.tracks[&value].clean.end);
        self.parts.entry(value).or_default().push((run.clone(), rows));
        let (Some(kept), false) = (track.plan(self.frames).0, is_head) else { return Ok(()) };
        let (axis, new) = (track.axis, self.rows(value, run.start..kept.end)?);
        let window = self.make.rows_of(value, axis, kept.len())?;
        let next = if self.in_place {
            let next = self.make.rows_of(value, axis, kept.len())?;
            self.push(self.make.node(&SLIDE, args![window, new, axis], vec![next]))
        } else {
            let old = self.make.slice(window, axis, kept.end - run.start..kept.len())?;
            let old = self.push(old);
            self.join(value, vec![old, new], kept.len())?
        };
        self.weights.push(self.make.state(window, next, self.weights)?);
        self.parts.entry(value).or_default().push((kept, next));
        Ok(())
    }

    /// Makes a node, and those inside it, read all the rows of each track.
    fn read_whole(&mut self, node: &mut Node) -> Result<()> {
        fn replace(node: &mut Node, with: &dyn Fn(ValueId) -> ValueId) {
            node.replace_operands(with);
            for block in node.blocks_mut() {
                block.nodes.iter_mut().for_each(|node| replace(node, with));
                block.results.iter_mut().for_each(|arg| arg.replace_values(&|it| with(it).into()));
            }
        }
        let (mut reads, mut wholes) = (Vec::new(), HashMap::new());
        node.for_each_use(&mut |value| {
            reads.extend(self.tracks.get(&value).map(|it| (value, it.rows)))
        });
        for (value, rows) in reads {
            wholes.insert(value, self.rows(value, 0..rows)?);
        }
        replace(node, &|value| wholes.get(&value).copied().unwrap_or(value));
        Ok(())
    }

    /// Rows of an operand, with padding for those past its edges.
    fn padded(&mut self, operand: &Operand, rows: Range<isize>) -> Result<ValueId> {
        let edge = self.tracks[&operand.value].rows as isize;
        let [start, end] = [0, edge].map(|it| it.clamp(rows.start, rows.end));
        let mut parts = Vec::new();
        for (part, is_inside) in
            [(rows.start..start, false), (start..end, true), (end..rows.end, false)]
        {
            if is_inside && !part.is_empty() {
                parts.push(self.rows(operand.value, start as usize..end as usize)?);
            } else if !part.is_empty() {
                let padding = self.make.rows_of(operand.value, operand.axis, part.len())?;
                let constant =
                    self.make.filled(padding, operand.reach.beyond.unwrap_or_default())?;
                self.make.values[padding].constant = Some(constant);
                parts.push(padding);
            }
        }
        self.join(operand.value, parts, rows.len())
    }

    /// Rows of a track, from as few of its parts as can be.
    fn rows(&mut self, value: ValueId, rows: Range<usize>) -> Result<ValueId> {
        let (mut at, mut pieces) = (rows.start, Vec::new());
        while at < rows.end {
            let parts =
                self.parts.get(&value).into_iter().flatten().filter(|(part, _)| part.contains(&at));
            let best =
                parts.min_by_key(|(part, _)| (rows.end.saturating_sub(part.end), part.len()));
            let (part, whole) =
                best.cloned().ok_or_else(|| invalid!("a window lacks a row; report it"))?;
            let end = part.end.min(rows.end);
            pieces.push(if part == (at..end) {
                whole
            } else {
                let slice = self.make.slice(
                    whole,
                    self.tracks[&value].axis,
                    at - part.start..end - part.start,
                )?;
                self.push(slice)
            });
            at = end;
        }
        let joined = self.join(value, pieces, rows.len())?;
        self.parts.entry(value).or_default().push((rows, joined));
        Ok(joined)
    }

    fn join(&mut self, value: ValueId, parts: Vec<ValueId>, rows: usize) -> Result<ValueId> {
        if let [only] = parts[..] {
            return Ok(only);
        }
        let axis = self.tracks[&value].axis;
        let joined = self.make.rows_of(value, axis, rows)?;
        Ok(self.push(self.make.node(builtin("aten::cat", "out"), args![parts, axis], vec![joined])))
    }

    fn push(&mut self, node: Node) -> ValueId {
        let result = node.outputs[0];
        self.nodes.push(node);
        result
    }
}
