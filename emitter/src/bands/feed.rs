//! Takes an image a few rows in each call.
//!
//! The first chain's loop is spread over the calls, and what it keeps between trips becomes state. The
//! call that completes the image finishes the loop, and runs the rest of the model.

use std::collections::HashSet;
use std::mem;

use arenite_runtime::DType;
use arenite_runtime::ops::bands::{BEGIN, CLEAR, DEAL, Schedule};

use super::make::Maker;
use super::rows::{self, RowWise};
use super::scope::{ERASABLE, Scope};
use super::stream::{is_layer, take_pieces};
use super::{Choices, Stream, Streaming};
use crate::error::{Result, invalid};
use crate::graph::{Action, Arg, Block, Graph, Node, TensorType, Type, ValueId};

/// Puts first a node that deals out the image, and then those that can follow its rows. Choosing bands
/// then ends in [`spread`].
pub(super) fn feed(mut graph: Graph, image: ValueId, axis: usize, rows: usize) -> Graph {
    let scope = Scope::of(&graph);
    let follows = rows::follow(&scope, image, axis);
    let mut is_early: Vec<_> = follows.iter().map(Option::is_some).collect();
    // So must the nodes that widen their weights.
    for at in (0..is_early.len()).rev() {
        let operands = if is_early[at] { graph.nodes[at].operands() } else { Vec::new() };
        operands.iter().filter_map(|it| *scope.makers.get(it)?).for_each(|at| is_early[at] = true);
    }
    let mut nodes: Vec<_> = is_early.into_iter().zip(mem::take(&mut graph.nodes)).collect();
    nodes.sort_by_key(|(is_early, _)| !is_early);

    let piece = take_pieces(&mut graph, image, axis, rows);
    let name = graph.values[image].name.clone();
    let deal = Maker::new(&mut graph.values, &name).node(&DEAL, args![piece], vec![image]);
    graph.nodes = [deal].into_iter().chain(nodes.into_iter().map(|(_, node)| node)).collect();
    graph
}

/// Whether a layer can work on the image's rows as they arrive.
pub(super) fn has_layers(graph: &Graph, image: ValueId, axis: usize) -> bool {
    let streaming =
        Streaming { stream: Stream::Feed { axis, rows: 1 }, size: 0, calls: 0, work: None };
    let fed = feed(Graph { streaming: Some(streaming), ..graph.clone() }, image, axis, 1);
    fed.nodes[Choices::of(&fed).longest_first()].iter().any(is_layer)
}

/// How the first nodes work by rows, as far as they follow an image that is fed.
pub(super) fn followers(graph: &Graph, scope: &Scope<'_>) -> Vec<Option<RowWise>> {
    let Some(Stream::Feed { axis, .. }) = graph.streaming.as_ref().map(|it| it.stream) else {
        return Vec::new();
    };
    let mut follows = rows::follow(scope, graph.nodes[0].outputs[0], axis);
    follows[0] = Some(RowWise::new(axis, Vec::new()));
    follows.truncate(follows.iter().rposition(Option::is_some).map_or(0, |last| last + 1));
    follows
}

/// Spreads the graph's first loop over the calls, and leaves all that follows it to the last.
pub(super) fn spread(mut graph: Graph) -> Result<Graph> {
    let at = graph.nodes.iter().position(|node| matches!(node.action, Action::Repeat(_)));
    let (Some(at), Some(streaming)) = (at, graph.streaming.clone()) else {
        return Err(invalid!("an image that is fed has no loop; report it"));
    };
    let tail = graph.nodes.split_off(at + 1);
    let mut make = Maker::new(&mut graph.values, "feed");
    let counter = make.add(TensorType::new(DType::I32, [1]));
    let [first, end, is_last] =
        [Type::Int(None), Type::Int(None), Type::Bool].map(|ty| make.add(ty));

    let Action::Repeat(bands) = &mut graph.nodes[at].action else {
        unreachable!("it was just found")
    };
    let dealt = bands.body.nodes.iter().flat_map(Node::blocks).flat_map(|arm| &arm.nodes).next();
    let schedule = dealt.and_then(|node| make.values[*node.operands().get(1)?].constant.clone());
    let Some(Schedule { period, .. }) =
        schedule.and_then(|it| bytemuck::try_pod_read_unaligned(&it.bytes()).ok())
    else {
        return Err(invalid!("a loop that is fed deals out no rows; report it"));
    };
    let each = period as usize * streaming.size / streaming.calls;
    let [_, trips] = mem::replace(&mut bands.trips, [first.into(), end.into()]);
    let stores = mem::take(&mut bands.stores);
    let begin =
        make.node(&BEGIN, args![counter, streaming.calls, each, trips], vec![first, end, is_last]);
    graph.nodes.insert(at, begin);

    let own_state = graph.weights.len();
    for &value in stores.iter().chain([&counter]) {
        graph.weights.push(make.state(value, value, &graph.weights)?);
    }
    leave_to_the_last_call(graph, tail, is_last, &stores, own_state)
}

/// Until then, the outputs are zeros and the model's own state stays as it is.
fn leave_to_the_last_call(
    mut graph: Graph,
    mut tail: Vec<Node>,
    is_last: ValueId,
    stores: &[ValueId],
    own_state: usize,
) -> Result<Graph> {
    // Clearing a store frees its bytes for the rest of the model, unless it is a result.
    let outputs = graph.outputs.iter().flat_map(|output| output.arg.values());
    let nexts = graph.weights[..own_state].iter().filter_map(|weight| weight.next);
    let mut kept: HashSet<_> =
        outputs.chain(nexts).chain(graph.inputs.iter().filter_map(|it| it.mutated)).collect();
    for node in tail.iter().rev() {
        let is_view =
            node.as_call().is_none_or(|(name, _)| ERASABLE.iter().any(|it| name.starts_with(it)));
        if is_view && node.outputs.iter().any(|output| kept.contains(output)) {
            node.for_each_use(&mut |value| _ = kept.insert(value));
        }
    }
    let made: HashSet<_> = tail.iter().flat_map(|node| node.outputs.clone()).collect();
    let make = Maker::new(&mut graph.values, "feed");
    let cleared: Vec<_> = stores.iter().copied().filter(|store| !kept.contains(store)).collect();
    tail.extend((!cleared.is_empty()).then(|| make.node(&CLEAR, Vec::new(), cleared)));

    let (mut finished, mut waiting, mut results, mut zeros) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut choose = |value: &mut ValueId, meanwhile: Option<ValueId>| {
        let like = make.values[*value].clone();
        finished.push(Arg::from(*value));
        waiting.push(meanwhile.map(Arg::from).or(like.ty.zero().map(Arg::from)).unwrap_or_else(
            || {
                zeros.push(make.values.add(like.ty.clone(), like.name.clone()));
                zeros[zeros.len() - 1].into()
            },
        ));
        *value = make.values.add(like.ty, like.name);
        results.push(*value);
    };
    for weight in &mut graph.weights[..own_state] {
        weight.next.iter_mut().for_each(|next| choose(next, Some(weight.value)));
    }
    for input in &mut graph.inputs {
        input.mutated.iter_mut().for_each(|next| choose(next, input.arg.value()));
    }
    for output in &mut graph.outputs {
        match &mut output.arg {
            Arg::Value(value) if made.contains(value) => choose(value, None),
            _ => {}
        }
    }
    let clearing =
        Vec::from_iter((!zeros.is_empty()).then(|| make.node(&CLEAR, Vec::new(), zeros)));
    let arms =
        [Block { nodes: tail, results: finished }, Block { nodes: clearing, results: waiting }];
    graph.nodes.push(make.step(Action::Cond { predicate: is_last, arms }, results));
    Ok(graph)
}
