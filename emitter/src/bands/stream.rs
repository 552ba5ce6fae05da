//! Programs that take their first input a piece at a time.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::scope::Scope;
use super::{feed, slide};
use crate::Target;
use crate::error::{Error, Result};
use crate::graph::{Action, Graph, Node, Type, ValueId};

/// How a program takes its first input in pieces along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "the variants' own lines say it")]
pub enum Stream {
    /// Each call takes the next rows of an image. The call that completes it has the outputs.
    Feed { axis: usize, rows: usize },
    /// Each call takes new frames, and gives the model's outputs for the latest window.
    Slide { axis: usize, frames: usize },
}

/// What the caller of a method that takes a [`Stream`] should know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Streaming {
    /// How it takes its first input.
    pub stream: Stream,
    /// The rows of an image, or the frames of a window.
    pub size: usize,
    /// The calls after which its outputs are first ready.
    pub calls: usize,
    /// What a call costs, if it slides.
    pub work: Option<SlideWork>,
}

/// What one call of a sliding program computes, in about multiply-adds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SlideWork {
    /// For the new frames.
    pub new: usize,
    /// Again, since padding at the window's edges has made it stale.
    pub edges: usize,
    /// In the layers that need the whole window.
    pub rest: usize,
    /// What the model itself takes for a window.
    pub window: usize,
}

impl fmt::Display for Streaming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, calls, .. } = self;
        match self.stream {
            Stream::Feed { axis, rows } => write!(
                f,
                "each call takes {rows} of the {size} rows along axis {axis} of input 0; \
                 the outputs are ready after every {calls} calls"
            )?,
            Stream::Slide { axis, frames } => write!(
                f,
                "each call takes {frames} of the {size} frames along axis {axis} of input 0; \
                 the outputs are ready after {calls} calls, and after each call from then on"
            )?,
        }
        let Some(SlideWork { new, edges, rest, window }) = self.work else { return Ok(()) };
        let percent = |part: usize| 100.0 * part as f64 / window.max(1) as f64;
        write!(
            f,
            "; a call does {:.1}% of a window's work: {:.1}% is new, {:.1}% is recomputed at padded \
             edges, and {:.1}% is in layers that need the whole window",
            percent(new.saturating_add(edges).saturating_add(rest)),
            percent(new),
            percent(edges),
            percent(rest)
        )
    }
}

impl Stream {
    fn parts(self) -> (&'static str, usize, usize) {
        match self {
            Self::Feed { axis, rows } => ("--feed", axis, rows),
            Self::Slide { axis, frames } => ("--slide", axis, frames),
        }
    }

    pub(crate) fn refused(self, reason: impl fmt::Display) -> Error {
        let (flag, axis, step) = self.parts();
        Error::Stream(format!("`{flag} {axis}={step}` cannot work: {reason}"))
    }

    /// Names the steps on either side of its own that can work.
    fn try_instead(self, axis: usize, steps: impl Iterator<Item = usize> + Clone) -> String {
        let (flag, _, step) = self.parts();
        let below = steps.clone().take_while(|&it| it <= step).last();
        let nearest =
            below.into_iter().chain(steps.filter(|_| below != Some(step)).find(|&it| it > step));
        let nearest: Vec<_> = nearest.map(|step| format!("`{flag} {axis}={step}`")).collect();
        format!("try {}", nearest.join(" or "))
    }
}

/// Makes a graph, whose kernels are chosen, take its first input in pieces.
pub(crate) fn in_pieces(graph: Graph, stream: Stream, target: Target) -> Result<Graph> {
    let (_, axis, step) = stream.parts();
    let first = graph.inputs.first().filter(|input| input.mutated.is_none());
    let image = first.and_then(|input| input.arg.value());
    let Some((image, ty)) = image.and_then(|it| Some((it, graph.values.tensor(it)?))) else {
        return Err(stream.refused("input 0 must be a tensor that the model does not change"));
    };
    if !ty.is_static() || ty.bytes() == 0 {
        return Err(
            stream.refused("input 0 must have fixed sizes; export the model without dynamic ones")
        );
    }
    let shape = ty.bounds();
    let is_sliding = matches!(stream, Stream::Slide { .. });
    if is_sliding && graph.weights.iter().any(|weight| weight.next.is_some()) {
        return Err(
            stream.refused("the model has state, and so is a stream already; call it as it is")
        );
    }

    // With a step of one, any axis can work that has a layer to follow it.
    let has_layers = |axis: usize| match is_sliding {
        true => slide::has_layers(&Scope::of(&graph), image, axis),
        false => feed::has_layers(&graph, image, axis),
    };
    let steps = |axis: usize| {
        let unit = if is_sliding { slide::unit(&Scope::of(&graph), image, axis, step) } else { 1 };
        let size = shape[axis];
        (unit..size).step_by(unit).filter(move |&it| is_sliding || size.is_multiple_of(it))
    };
    let long = || (0..shape.len()).filter(|&it| shape[it] > 1);
    let other = || long().filter(|&it| has_layers(it)).min_by_key(|&it| it.abs_diff(axis));
    let fault = match shape.get(axis) {
        None => format!("input 0 has the shape {shape:?}, and so no axis {axis}"),
        Some(1) => format!("input 0 has the shape {shape:?}, and so one row along axis {axis}"),
        // If no layer can follow any axis, sliding still keeps the window for the caller.
        Some(_) if !has_layers(axis) && (!is_sliding || other().is_some()) => {
            format!("the model's first layers need all of axis {axis} at once")
        }
        Some(&size) if !steps(axis).any(|it| it == step) => {
            let reason = match steps(axis).next() {
                _ if !(1..size).contains(&step) => {
                    format!("a piece must have from 1 to {} rows", size - 1)
                }
                Some(unit) if is_sliding => {
                    format!("the model's strides take {unit} frames at a time")
                }
                _ => format!("the image's {size} rows are no multiple of {step}"),
            };
            return Err(
                stream.refused(format!("{reason}; {}", stream.try_instead(axis, steps(axis))))
            );
        }
        Some(&size) => {
            let streaming = Streaming { stream, size, calls: size.div_ceil(step), work: None };
            let graph = Graph { streaming: Some(streaming), ..graph };
            return match is_sliding {
                true => slide::slide(graph, image, axis, step, target != Target::Portable),
                false => Ok(feed::feed(graph, image, axis, step)),
            };
        }
    };
    let cure = match other().or_else(|| long().next().filter(|_| is_sliding)) {
        Some(other) => stream.try_instead(other, steps(other)),
        None => "no other axis can work either, so give it the whole input".to_owned(),
    };
    Err(stream.refused(format!("{fault}; {cure}")))
}

/// Whether a node is a convolution, a pool or a product, and so worth following.
pub(super) fn is_layer(node: &Node) -> bool {
    let Action::Call { operator, .. } = node.action else { return false };
    operator.parameters().any(|it| ["weight", "kernel_size", "mat2"].contains(&it.name))
}

/// Gives the graph a first input of so many rows, in place of the image.
pub(super) fn take_pieces(graph: &mut Graph, image: ValueId, axis: usize, rows: usize) -> ValueId {
    let mut piece = graph.values[image].clone();
    if let Type::Tensor(ty) = &mut piece.ty {
        ty.dims[axis] = (rows as i64).into();
    }
    let piece = graph.values.add(piece.ty, piece.name);
    graph.inputs[0].arg = piece.into();
    piece
}
