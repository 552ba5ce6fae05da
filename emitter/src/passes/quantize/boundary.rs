//! Keeps state, and inputs and outputs if the user asks, as the integers that the model makes of them.
//!
//! It only changes their types, and puts a conversion next to each. The [stage](super::quantize) then
//! cancels those like any other.

use std::collections::{BTreeMap, HashMap};
use std::mem;

use super::conversions::drop_conversions;
use super::rules::{Conversion, Move, Wanted, is_quantized};
use super::sources::float_operands;
use crate::error::Result;
use crate::graph::{Constant, End, Graph, ValueId};
use crate::passes::matching::{call, clamped};
use crate::passes::{Context, simplify};
use crate::{Options, Quantization, Target};

pub(crate) fn quantize_boundaries(graphs: &mut [(String, Graph)], options: &Options) -> Result<()> {
    let keeps_state = options.target != Target::Portable && Context::new(options).has_integers;
    let (mut surveys, mut states) = (Vec::new(), BTreeMap::new());
    for (_, graph) in &mut *graphs {
        let mut survey = Survey::default();
        if graph.keeps_storage && options.quantized_io {
            drop_conversions(graph);
        } else if !graph.keeps_storage && is_quantized(graph) {
            *graph = simplify::tidy_integers(mem::take(graph), options.operators)?;
            (*graph, survey) = Survey::of(mem::take(graph), options)?;
        }
        // Methods that share a piece of state must all read it in the same way.
        let wanted = survey.settled(graph, &|_| keeps_state);
        for state in graph.weights.iter().filter(|weight| weight.next.is_some()) {
            let own = wanted.get(&state.value).copied().filter(|_| keeps_state);
            let agreed = states.entry(state.name.clone()).or_insert(own);
            *agreed = agreed.filter(|agreed| Some(*agreed) == own);
        }
        surveys.push(survey);
    }
    for ((_, graph), survey) in graphs
        .iter_mut()
        .zip(surveys)
        .filter(|(_, it)| !it.readers.is_empty() || !it.dequantized.is_empty())
    {
        let state_of = |name: &str| states.get(name).copied().flatten();
        *graph = survey.apply(mem::take(graph), &state_of, options)?;
    }
    Ok(())
}

/// How a float tensor is read.
enum Reader {
    Quantizes(Wanted),
    /// Quantizing this result would quantize the tensor.
    Passes(ValueId),
    NeedsFloats,
}

#[derive(Default)]
struct Survey {
    /// In the order of the nodes.
    readers: Vec<(ValueId, Reader)>,
    /// The float tensors that hold only values of these integers.
    dequantized: HashMap<ValueId, Wanted>,
}

impl Survey {
    /// Gives the graph back as it was.
    fn of(graph: Graph, options: &Options) -> Result<(Graph, Self)> {
        let mut survey = Self::default();
        let graph = graph.rewrite(options.operators, |b, node| {
            let (Self { readers, dequantized }, floats) = (&mut survey, float_operands(b, node));
            let passes =
                Move::of(node).is_some() || call(node).is_some_and(|it| clamped(b, it).is_some());
            match Conversion::of(b, node) {
                Some(Conversion::Quantize(x, wanted)) => {
                    readers.push((x, Reader::Quantizes(wanted.signed())))
                }
                Some(Conversion::Dequantize(_, said)) => {
                    dequantized.insert(node.outputs[0], said.signed());
                }
                None if matches!(call(node), Some(("aten::sym_size", _))) => {}
                None if passes => {
                    readers.extend(floats.iter().map(|&x| (x, Reader::Passes(node.outputs[0]))))
                }
                None => {
                    let results = node.blocks().into_iter().flat_map(|block| &block.results);
                    let read =
                        floats.iter().copied().chain(results.flat_map(|result| result.values()));
                    readers.extend(read.map(|x| (x, Reader::NeedsFloats)));
                }
            }
            let is_copy = Move::of(node).is_some()
                && !matches!(call(node), Some(("aten::constant_pad_nd", _)));
            if let Some(&first) =
                floats.first().and_then(|x| dequantized.get(x)).filter(|_| is_copy)
                && floats.iter().all(|x| dequantized.get(x) == Some(&first))
            {
                dequantized.insert(node.outputs[0], first);
            }
            Ok(None)
        })?;
        Ok((graph, survey))
    }

    /// The float tensors that are only ever quantized, each in one way, given how state is stored.
    fn sole_quantizations(
        &self,
        graph: &Graph,
        stored: &dyn Fn(ValueId) -> Option<Option<Wanted>>,
    ) -> HashMap<ValueId, Wanted> {
        let mut wants = HashMap::<ValueId, Option<Wanted>>::new();
        let want = |wants: &mut HashMap<_, Option<Wanted>>, value, wanted: Option<Wanted>| {
            let agreed = wants.entry(value).or_insert(wanted);
            *agreed = agreed.filter(|agreed| Some(*agreed) == wanted);
        };
        let outputs = graph.outputs.iter().flat_map(|output| output.arg.values());
        let mutated =
            graph.inputs.iter().filter_map(|it| Some([it.arg.value()?, it.mutated?])).flatten();
        outputs.chain(mutated).for_each(|value| want(&mut wants, value, None));
        for (next, wanted) in
            graph.weights.iter().filter_map(|it| Some((it.next?, stored(it.value)?)))
        {
            want(&mut wants, next, wanted);
        }
        for (value, reader) in self.readers.iter().rev() {
            let wanted = match reader {
                Reader::Quantizes(wanted) => Some(*wanted),
                Reader::Passes(result) => match wants.get(result) {
                    Some(&wanted) => wanted,
                    None => continue,
                },
                Reader::NeedsFloats => None,
            };
            want(&mut wants, *value, wanted);
        }
        wants.into_iter().filter_map(|(value, wanted)| Some((value, wanted?))).collect()
    }

    /// The same, where each piece of state that `may_store` allows is stored as it is read. Writing
    /// one piece reads others, so this starts from hope and gives up what does not hold.
    fn settled(
        &self,
        graph: &Graph,
        may_store: &dyn Fn(ValueId) -> bool,
    ) -> HashMap<ValueId, Wanted> {
        let mut hoped = self.sole_quantizations(graph, &|_| None);
        loop {
            let stored = |state| hoped.get(&state).copied().filter(|_| may_store(state));
            let mut found = self.sole_quantizations(graph, &|state| Some(stored(state)));
            found.retain(|value, wanted| hoped.get(value) == Some(wanted));
            if found.len() == hoped.len() {
                return found;
            }
            hoped = found;
        }
    }

    fn apply(
        self,
        mut graph: Graph,
        state_of: &dyn Fn(&str) -> Option<Wanted>,
        options: &Options,
    ) -> Result<Graph> {
        let named = |value| graph.weights.iter().find(|weight| weight.value == value);
        let wanted =
            self.settled(&graph, &|state| named(state).and_then(|it| state_of(&it.name)).is_some());
        let (mut read, mut written) = (Vec::new(), HashMap::new());
        for (nth, state) in graph.weights.iter_mut().enumerate().filter(|(_, it)| it.next.is_some())
        {
            let Some(stored) = state_of(&state.name) else { continue };
            let levels =
                state.initial.to_vec::<f32>()?.into_iter().map(|value| stored.level(value));
            state.initial = Constant::of_integers(stored.dtype, state.initial.shape(), levels)?;
            graph.quantized.state.insert(state.name.clone(), noted(stored));
            read.push((state.value, stored));
            written.insert(End::State(nth), stored);
        }
        // A method gives its mutated inputs before its outputs.
        let first = graph.inputs.iter().filter(|input| input.mutated.is_some()).count();
        for (position, input) in graph.inputs.iter().enumerate().filter(|_| options.quantized_io) {
            // The caller may give any integer of the dtype.
            if let Some((x, wanted)) =
                input.arg.value().and_then(|x| Some((x, wanted.get(&x)?.unbounded())))
            {
                graph.quantized.inputs.insert(position, noted(wanted));
                read.push((x, wanted));
            }
        }
        for (nth, output) in graph.outputs.iter().enumerate() {
            let Some(found) = output.arg.value().and_then(|it| self.dequantized.get(&it)) else {
                continue;
            };
            graph.quantized.output_steps.insert(first + nth, found.quantized.scale);
            if options.quantized_io {
                graph.quantized.outputs.insert(first + nth, noted(*found));
                written.insert(End::Output(nth), found.unbounded());
            }
        }
        for &(value, wanted) in &read {
            let ty = graph.values.tensor(value).map(|ty| wanted.for_type(ty));
            ty.into_iter().for_each(|ty| graph.values[value].ty = ty.into());
        }
        graph.surround(
            options.operators,
            |b| read.iter().map(|&(x, it)| Ok((x, b.dequantize(x, Some(it.quantized))?))).collect(),
            |b, end, value| {
                written.get(&end).map_or(Ok(value), |it| b.quantize(value, it.dtype, it.quantized))
            },
        )
    }
}

fn noted(wanted: Wanted) -> Quantization {
    Quantization {
        scale: wanted.quantized.scale,
        zero_point: wanted.quantized.zero_point,
        dtype: wanted.dtype,
        divides: false,
    }
}
