//! Goes through a subgraph's operators, and keeps track of what each tensor holds.

use std::collections::HashMap;
use std::mem;
use std::rc::Rc;
use std::sync::Arc;

use arenite_runtime::OperatorSet;

use super::constants::Constants;
use super::schema::{Element, Model, Operator, Signature, Subgraph, Tensor, damaged};
use super::state::State;
use crate::error::{Result, unsupported};
use crate::graph::{Builder, Origin, Storage, TensorType, ValueId};
use crate::{Error, Graph, Quantization, UnsupportedNode};

/// A subgraph is imported once for each operator that calls it, and a loop's body twice.
const MAX_OPERANDS: usize = 1 << 22;

/// What a tensor holds.
#[derive(Clone)]
pub(super) enum Slot {
    Value(ValueId),
    /// The name of a resource variable.
    Handle(String),
}

/// One run through a subgraph.
pub(super) struct Frame<'a> {
    pub(super) subgraph: &'a Subgraph<'a>,
    /// By tensor.
    pub(super) slots: HashMap<usize, Slot>,
}

/// Builds an operator, and gives its outputs.
pub(super) type Rule = Box<
    dyn for<'a> Fn(
        &mut Importer<'a>,
        &mut Builder,
        &Frame<'a>,
        &'a Operator<'a>,
    ) -> Result<Vec<Slot>>,
>;

pub(super) struct Importer<'a> {
    pub(super) model: &'a Model<'a>,
    pub(super) constants: Constants,
    pub(super) state: State,
    /// Whether this is the subgraph of a `CALL_ONCE`, which runs now and not in the program.
    pub(super) is_initializing: bool,
    /// For each float tensor that is only a constant made wider, that constant.
    pub(super) widened: HashMap<ValueId, &'a Tensor<'a>>,
    rules: Rc<HashMap<&'static str, Rule>>,
    /// How many variable tensors and operators' results have each name.
    namesakes: HashMap<&'a str, usize>,
    lacking: Vec<UnsupportedNode>,
    operands: usize,
}

impl<'a> Importer<'a> {
    pub(super) fn new(
        model: &'a Model<'a>,
        file: Storage,
        rules: HashMap<&'static str, Rule>,
    ) -> Self {
        let mut namesakes = HashMap::new();
        for tensor in model.subgraphs.iter().flat_map(|subgraph| &subgraph.tensors) {
            *namesakes.entry(tensor.name.as_str()).or_default() += 1;
        }
        let (state, widened, lacking) = Default::default();
        let (constants, rules) = (Constants::new(file), Rc::new(rules));
        let mut importer = Self {
            model,
            constants,
            state,
            is_initializing: false,
            widened,
            rules,
            namesakes,
            lacking,
            operands: 0,
        };
        for subgraph in &model.subgraphs {
            for operator in &subgraph.operators {
                if !importer.rules.contains_key(&*operator.name) {
                    importer.note(subgraph, operator, why_lacking(&operator.name));
                }
            }
        }
        importer
    }

    /// Everything so far that cannot be compiled.
    pub(super) fn lacking(&self) -> Option<Error> {
        (!self.lacking.is_empty()).then(|| Error::UnsupportedOperators(self.lacking.clone()))
    }

    fn note(&mut self, subgraph: &Subgraph<'_>, operator: &Operator<'_>, reason: String) {
        const MOST_LISTED: usize = 256;
        let is_new =
            self.lacking.iter().all(|it| (&it.operator, &it.reason) != (&operator.name, &reason));
        if is_new && self.lacking.len() < MOST_LISTED {
            self.lacking.push(UnsupportedNode {
                node: node_name(subgraph, operator),
                operator: operator.name.clone(),
                reason,
            });
        }
    }

    pub(super) fn method(
        &mut self,
        signature: &Signature,
        operators: OperatorSet<'_>,
    ) -> Result<Graph> {
        self.initialize(operators)?;
        let (mut b, subgraph) =
            (Builder::with_operators(operators), self.model.subgraph(signature.subgraph as i64)?);
        let names = signature
            .names
            .each_ref()
            .map(|names| names.iter().cloned().collect::<HashMap<_, _>>());
        let name = |side: usize, index: &usize| {
            names[side].get(index).unwrap_or(&subgraph.tensors[*index].name)
        };
        let mut inputs = Vec::new();
        for index in &subgraph.inputs {
            inputs.push(Slot::Value(b.input(name(0, index), outward(&subgraph.tensors[*index])?)));
        }
        for (index, slot) in subgraph.outputs.iter().zip(self.run(&mut b, subgraph, inputs)?) {
            let Slot::Value(value) = slot else {
                return Err(unsupported!("an output is a resource"));
            };
            outward(&subgraph.tensors[*index])?;
            b.output(name(1, index), value);
        }
        mem::take(&mut self.state).finish(&mut b)?;
        self.widened.clear();

        let mut graph = b.finish()?;
        let noted = |indices: &[usize]| {
            let noted = |(position, &index): (usize, &usize)| {
                let (tensor, (scale, zero_point)) =
                    (&subgraph.tensors[index], subgraph.tensors[index].coding()?);
                let dtype = tensor.dtype().ok().filter(|dtype| !dtype.is_float())?;
                Some((
                    position,
                    Quantization { scale: scale.into(), zero_point, dtype, divides: true },
                ))
            };
            indices.iter().enumerate().filter_map(noted).collect()
        };
        (graph.quantized.inputs, graph.quantized.outputs) =
            (noted(&subgraph.inputs), noted(&subgraph.outputs));
        graph.keeps_storage = true;
        Ok(graph)
    }

    /// Finds what the variables start as. Every signature's `CALL_ONCE` counts, since they share them.
    fn initialize(&mut self, operators: OperatorSet<'_>) -> Result<()> {
        let calls = self.model.operators().filter(|operator| operator.name == "CALL_ONCE");
        let subgraphs = calls
            .map(|call| call.options.int(0))
            .collect::<Result<std::collections::BTreeSet<_>>>()?;
        self.is_initializing = true;
        for index in subgraphs {
            self.run(
                &mut Builder::with_operators(operators),
                self.model.subgraph(index)?,
                Vec::new(),
            )?;
            self.widened.clear();
            self.state.forget_buffers();
        }
        self.is_initializing = false;
        Ok(())
    }

    pub(super) fn run(
        &mut self,
        b: &mut Builder,
        subgraph: &'a Subgraph<'a>,
        inputs: Vec<Slot>,
    ) -> Result<Vec<Slot>> {
        if inputs.len() != subgraph.inputs.len() {
            return Err(damaged!(
                "a subgraph is given {} inputs, but takes {}",
                inputs.len(),
                subgraph.inputs.len()
            ));
        }
        let mut frame =
            Frame { subgraph, slots: subgraph.inputs.iter().copied().zip(inputs).collect() };
        self.spend(1 + subgraph.inputs.len() + subgraph.outputs.len())?;
        for operator in &subgraph.operators {
            self.spend(8 + operator.inputs.len() + operator.outputs.len())?;
            let node = node_name(subgraph, operator);
            b.set_origin(Arc::new(Origin { node: node.as_str().into(), source: None }));
            let slots = match self.build(b, &frame, operator) {
                Ok(slots) => slots,
                // Importing goes on with stand-ins, to find all else that is lacking.
                Err(Error::Unsupported(reason)) => {
                    self.note(subgraph, operator, reason);
                    let ty = |&index: &usize| {
                        subgraph.tensors[index]
                            .ty()
                            .unwrap_or(TensorType::scalar(arenite_runtime::DType::F32))
                    };
                    operator.outputs.iter().map(|index| Slot::Value(b.fresh(ty(index)))).collect()
                }
                Err(Error::Invalid(cause)) => {
                    return Err(damaged!("{} {node:?}: {cause}", operator.name.escape_debug()));
                }
                Err(error) => return Err(error),
            };
            frame.slots.extend(operator.outputs.iter().copied().zip(slots));
        }
        subgraph.outputs.iter().map(|&index| self.slot(b, &frame, index)).collect()
    }

    pub(super) fn spend(&mut self, operands: usize) -> Result<()> {
        self.operands = self.operands.saturating_add(operands);
        match self.operands {
            ..=MAX_OPERANDS => Ok(()),
            _ => Err(Error::PastLimit(
                "it has too many operators, counting a subgraph's for each call".to_owned(),
            )),
        }
    }

    fn build(
        &mut self,
        b: &mut Builder,
        frame: &Frame<'a>,
        operator: &'a Operator<'a>,
    ) -> Result<Vec<Slot>> {
        let rules = self.rules.clone();
        let rule = rules
            .get(&*operator.name)
            .ok_or_else(|| Error::Unsupported(why_lacking(&operator.name)))?;
        let slots = rule(self, b, frame, operator)?;
        if slots.len() != operator.outputs.len() {
            return Err(Error::Invalid(format!(
                "it has {} outputs, not {}",
                operator.outputs.len(),
                slots.len()
            )));
        }
        let fit = |(slot, &index): (Slot, &usize)| match slot {
            Slot::Value(value) => fitted(b, value, &frame.subgraph.tensors[index]).map(Slot::Value),
            handle => Ok(handle),
        };
        slots.into_iter().zip(&operator.outputs).map(fit).collect()
    }

    /// What a tensor holds now.
    pub(super) fn slot(
        &mut self,
        b: &mut Builder,
        frame: &Frame<'a>,
        index: usize,
    ) -> Result<Slot> {
        let tensor = &frame.subgraph.tensors[index];
        let value = match frame.slots.get(&index) {
            Some(Slot::Value(value)) => *value,
            Some(handle) => return Ok(handle.clone()),
            None if tensor.is_variable => {
                let (name, ty) = (self.state_name(frame, index), tensor.ty()?);
                self.state.read(b, &name, || self.constants.blank(&ty))?
            }
            None => b.constant(
                self.constants
                    .of(tensor)?
                    .ok_or_else(|| damaged!("nothing makes the tensor {:?}", tensor.name))?,
            ),
        };
        Ok(Slot::Value(typed(b, value, tensor)?))
    }

    /// The tensor's own name, if no other has it.
    pub(super) fn state_name(&self, frame: &Frame<'a>, index: usize) -> String {
        let name = &frame.subgraph.tensors[index].name;
        if !name.is_empty() && self.namesakes[name.as_str()] == 1 {
            return name.clone();
        }
        let subgraph = self.model.subgraphs.iter().position(|it| std::ptr::eq(it, frame.subgraph));
        format!(
            "{}_{}_{index}",
            if name.is_empty() { "state" } else { name },
            subgraph.unwrap_or(0)
        )
    }
}

/// The type of an input or an output.
fn outward(tensor: &Tensor<'_>) -> Result<TensorType> {
    match tensor.element {
        Element::Plain(_) => tensor.ty(),
        _ => Err(unsupported!(
            "{:?} has a dtype that arenite lacks for inputs and outputs; cast it in the model, to int32 or float32",
            tensor.name
        )),
    }
}

/// A result, with the type that the file gives it.
fn fitted(b: &mut Builder, value: ValueId, tensor: &Tensor<'_>) -> Result<ValueId> {
    let (made, said) = (b.ty(value)?, tensor.ty()?);
    // Where a converter knows nothing of a shape, it writes none.
    let is_known = !tensor.is_open && (said.rank() > 0 || made.numel().is(1));
    if made.dtype != said.dtype || is_known && made.is_static() && made.numel() != said.numel() {
        return Err(Error::Invalid(format!(
            "it gives {}{:?}, not {}{:?}",
            made.dtype, made.dims, said.dtype, said.dims
        )));
    }
    let value = if is_known { b.view(value, said.dims)? } else { value };
    typed(b, value, tensor)
}

/// The value, standing for what the tensor says.
fn typed(b: &mut Builder, value: ValueId, tensor: &Tensor<'_>) -> Result<ValueId> {
    match tensor.ty()? {
        TensorType { dtype, quantized: quantized @ Some(_), .. } if dtype == b.ty(value)?.dtype => {
            b.reinterpret(value, quantized)
        }
        _ => Ok(value),
    }
}

/// An operator goes by its first output. A converter joins the names of all that it has fused.
fn node_name(subgraph: &Subgraph<'_>, operator: &Operator<'_>) -> String {
    let Some(&index) = operator.outputs.first() else { return operator.name.to_lowercase() };
    match subgraph.tensors[index].name.split(';').next().unwrap_or_default() {
        "" => format!("{}_{index}", operator.name.to_lowercase()),
        name => name.to_owned(),
    }
}

fn why_lacking(name: &str) -> String {
    match name {
        "ethos-u" => {
            "Vela has compiled this model for an Ethos-U; give the file from before that step"
        }
        "edgetpu-custom-op" => {
            "this model is compiled for an Edge TPU; give the file from before that step"
        }
        _ if name.starts_with("Flex") => {
            "it needs TensorFlow itself; convert the model without SELECT_TF_OPS"
        }
        _ => "arenite lacks it, as TensorFlow Lite Micro does; express it by other operators",
    }
    .to_owned()
}
