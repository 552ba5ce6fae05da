//! Imports a whole export: what its inputs and outputs are, and which weights are state.

use std::collections::{HashMap, HashSet};

use arenite_runtime::DType;

use super::checkpoint::Stored;
use super::importer::{Binding, Context, Importer};
use super::paths::Paths;
use super::schema::names;
use super::schema::{Argument, Export, GraphModule, InputSpec, Named, OutputSpec};
use super::weights::Weights;
use super::{ImportOptions, bounds, guards};
use crate::Error;
use crate::decompose::Decompositions;
use crate::error::{Result, unsupported};
use crate::graph::{Arg, Builder, Graph, TensorType, Type, ValueId, Weight};

/// The values that a graph is given, each by its name in the signature.
#[derive(Default)]
struct Given<'a> {
    placeholders: Vec<(&'a Argument, ValueId)>,
    weights: HashMap<&'a str, ValueId>,
    /// All of the user's, in order. One that was fixed at export may have no name.
    inputs: Vec<(&'a str, Arg)>,
}

impl<'a> Given<'a> {
    fn input(&mut self, name: &'a str, arg: Arg) -> Arg {
        self.inputs.push((name, arg.clone()));
        arg
    }
}

pub(super) fn import(
    export: &Export,
    weights: &Weights<'_>,
    options: &ImportOptions,
) -> Result<Graph> {
    let (sizes, module) = (bounds::sizes(export, &options.bounds)?, &export.graph_module);
    let mut context = Context {
        sizes,
        decompositions: Decompositions::new(),
        kept_boxes: Vec::new(),
        unsupported: Vec::new(),
    };
    let mut b = Builder::with_operators(options.operators);
    let trees = module.module_call_graph.first().and_then(|call| call.signature.as_ref());
    let parameters = trees.and_then(|trees| trees.forward_arg_names.clone()).unwrap_or_default();
    let importer = Importer::new(&mut context, &module.graph);
    let spec = trees.map_or("", |trees| &trees.in_spec);
    let outcome = method(&mut b, importer, export, (spec, &parameters), weights);
    if !context.unsupported.is_empty() {
        return Err(Error::UnsupportedNodes(context.unsupported));
    }
    outcome?;
    let trees = trees.map(|trees| (trees.in_spec.clone(), trees.out_spec.clone()));
    let graph = Graph { trees, parameters, ..b.finish()? };
    refuse_shared_state(&graph)?;
    Ok(graph)
}

fn method<'a>(
    b: &mut Builder,
    mut importer: Importer<'a>,
    export: &'a Export,
    (spec, parameters): (&str, &[String]),
    weights: &Weights<'_>,
) -> Result<()> {
    let module @ GraphModule { graph, signature, .. } = &export.graph_module;
    if (graph.inputs.len(), graph.outputs.len())
        != (signature.input_specs.len(), signature.output_specs.len())
    {
        return Err(Error::Damaged("its signature does not match its graph".to_owned()));
    }
    let given = inputs(b, &mut importer, module, weights)?;
    b.assert_input_sizes()?;
    let (names, args): (_, Vec<_>) = given.inputs.iter().cloned().unzip();
    guards::assert_all(b, &export.guards_code, &Paths::new(spec, parameters, names), &args)?;
    let results = importer.run(b)?;
    for &(placeholder, value) in &given.placeholders {
        if let Some(next) = importer.written(b, placeholder)? {
            b.assign(value, next)?;
        }
    }
    outputs(b, results, module, &given)
}

fn inputs<'a>(
    b: &mut Builder,
    importer: &mut Importer<'a>,
    module: &'a GraphModule,
    weights: &Weights<'_>,
) -> Result<Given<'a>> {
    let mut given = Given::default();
    let placeholders = module.graph.inputs.iter().zip(&module.signature.input_specs);
    for (position, (placeholder, spec)) in placeholders.enumerate() {
        let arg = match (spec, names(placeholder).first()) {
            (InputSpec::Weight(weight), Some(&(name, _))) => match weights.get(&weight.name)? {
                Stored::Tensor(initial) => {
                    let value = b.weight(&weight.name, initial);
                    given.weights.insert(&weight.name, value);
                    value.into()
                }
                Stored::Subclass { class, attributes } => {
                    importer.bindings.insert(name, Binding::Subclass { class, attributes });
                    continue;
                }
            },
            (InputSpec::UserInput(_), Some(&(name, kind))) => {
                given.input(name, user_input(b, name, importer.type_of(name, kind)?)?)
            }
            (InputSpec::ConstantInput(Named { name }), _) => {
                given.input(name, fixed_input(b, importer, name, placeholder)?)
            }
            (InputSpec::UserInput(_), None) => {
                given.input("", fixed_input(b, importer, &format!("input{position}"), placeholder)?)
            }
            _ => {
                return Err(unsupported!(
                    "the model has side effects or script objects; export it without them"
                ));
            }
        };
        given.placeholders.extend(arg.value().map(|value| (placeholder, value)));
        importer.bind(b, placeholder, arg);
    }
    Ok(given)
}

fn outputs(
    b: &mut Builder,
    results: Vec<Arg>,
    module: &GraphModule,
    given: &Given<'_>,
) -> Result<()> {
    let outputs = module.graph.outputs.iter().zip(&module.signature.output_specs);
    for (position, (result, (output, spec))) in results.into_iter().zip(outputs).enumerate() {
        let target = match spec {
            OutputSpec::UserOutput(_) => {
                let name = names(output).first().map(|(name, _)| name.to_string());
                b.output_arg(&name.unwrap_or_else(|| format!("output{position}")), result);
                continue;
            }
            OutputSpec::WeightMutation(weight) => given.weights.get(weight.name.as_str()).copied(),
            OutputSpec::UserInputMutation { user_input_name } => {
                let input = given.inputs.iter().find(|(name, _)| name == user_input_name);
                input.and_then(|(_, arg)| arg.value())
            }
            OutputSpec::Token(_) | OutputSpec::Training(_) => return Err(Error::TrainingMode),
        };
        let (target, next) = target
            .zip(result.value())
            .ok_or_else(|| Error::Damaged("it mutates what it lacks".to_owned()))?;
        b.assign(target, next)?;
    }
    Ok(())
}

/// Each weight gets memory of its own, so a change to one could not show in another.
fn refuse_shared_state(graph: &Graph) -> Result<()> {
    let mut used: HashSet<_> = graph.results().collect();
    graph.nodes.iter().for_each(|node| node.for_each_use(&mut |value| _ = used.insert(value)));
    let mut weights: Vec<_> = graph.weights.iter().collect();
    weights
        .retain(|it| (it.next.is_some() || used.contains(&it.value)) && it.initial.byte_len() > 0);
    weights.sort_by_key(|weight| weight.initial.address());
    // Of the weights so far, and of the states among them, the one that ends last.
    let (mut furthest, mut furthest_state): (Option<&Weight>, Option<&Weight>) = (None, None);
    for weight in weights {
        let end = |weight: &&Weight| weight.initial.end_address();
        let is_state = weight.next.is_some();
        let earlier = if is_state { furthest } else { furthest_state };
        furthest = furthest.into_iter().chain([weight]).max_by_key(end);
        furthest_state =
            furthest_state.into_iter().chain(is_state.then_some(weight)).max_by_key(end);
        if let Some(earlier) = earlier.filter(|earlier| end(earlier) > weight.initial.address()) {
            let (state, other) =
                if earlier.next.is_some() { (earlier, weight) } else { (weight, earlier) };
            return Err(unsupported!(
                "the model changes {:?}, which shares its memory with {:?}; register one buffer, \
                 and take the other as a view of it inside `forward`",
                state.name,
                other.name
            ));
        }
    }
    Ok(())
}

/// A number that may change from call to call arrives in a tensor, since programs fix all others.
fn user_input(b: &mut Builder, name: &str, ty: Type) -> Result<Arg> {
    let Some(zero) = ty.zero() else {
        return Ok(ty.tensor().map(|tensor| b.input(name, tensor.clone())).into());
    };
    let dtype = if ty == Type::Float { DType::F64 } else { DType::of(zero) };
    let boxed = b.input(name, TensorType::scalar(dtype));
    let number = b.item(boxed, ty)?;
    b.assert_range(number, &format!("input {name:?}"))?;
    Ok(number.into())
}

fn fixed_input(
    b: &mut Builder,
    importer: &mut Importer<'_>,
    name: &str,
    literal: &Argument,
) -> Result<Arg> {
    let arg = importer.arg(b, literal)?;
    b.fixed_input(name, arg.clone());
    Ok(arg)
}
