//! Finds the operator that fits a name and some arguments, as Python's `torch.ops` does.

use std::collections::HashMap;

use arenite_runtime::{DType, Operator, OperatorSet, ParamType, Parameter, Role, Scalar};

use super::Builder;
use crate::error::{Result, unsupported};
use crate::graph::{Action, Arg, Node, TensorType, Type, ValueId};

/// Keywords that only say what the result's type already does, or what holds for every tensor.
const IMPLIED_KEYWORDS: &[&str] = &["dtype", "layout", "device", "pin_memory", "memory_format"];

/// The operators by their full names, and by their names without an overload.
pub(super) struct Overloads(HashMap<&'static str, Vec<Signature>>);

#[derive(Clone)]
struct Signature {
    operator: &'static Operator,
    inputs: Vec<Parameter>,
    outputs: Vec<Parameter>,
}

/// How well an argument suits a parameter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    /// A number where a tensor is wanted.
    Wrapped,
}

impl Overloads {
    pub(super) fn new(operators: OperatorSet<'_>) -> Self {
        let mut table = HashMap::<_, Vec<_>>::new();
        for operator in operators.iter().copied().flatten() {
            let (outputs, inputs): (Vec<_>, _) =
                operator.parameters().partition(|p| p.role == Role::Out);
            // A graph's values never change, so only lowering calls the operators that mutate.
            if inputs.iter().any(|p| matches!(p.role, Role::InOut | Role::View)) {
                continue;
            }
            let (signature, (name, overload)) =
                (Signature { operator, inputs, outputs }, operator.name_and_overload());
            if !overload.is_empty() {
                table.entry(operator.name()).or_default().push(signature.clone());
            }
            table.entry(name).or_default().push(signature);
        }
        Self(table)
    }

    fn get(&self, name: &str) -> &[Signature] {
        let found = self.0.get(name).or_else(|| self.0.get(&*format!("aten::{name}")));
        found.map_or(&[], Vec::as_slice)
    }
}

impl Builder {
    pub(crate) fn has_operator(&self, name: &str) -> bool {
        !self.overloads.get(name).is_empty()
    }

    /// The parameters of a custom operator whose new values it gives as outputs: `x` if it has
    /// `x_out`.
    pub(crate) fn updated_parameters(&self, name: &str) -> Vec<&'static str> {
        let Some(Signature { inputs, outputs, .. }) =
            self.overloads.0.get(name).and_then(|all| all.first())
        else {
            return Vec::new();
        };
        let updated = outputs.iter().filter_map(|output| output.name.strip_suffix("_out"));
        updated.filter(|name| inputs.iter().any(|input| input.name == *name)).collect()
    }

    /// Calls the overload of `name` that fits best.
    pub(crate) fn invoke(
        &mut self,
        name: &str,
        positional: Vec<Arg>,
        keywords: Vec<(&str, Arg)>,
        results: Vec<Type>,
    ) -> Result<Vec<ValueId>> {
        let candidates = self.overloads.get(name);
        let fitting = candidates.iter().filter(|signature| signature.gives(&results)).filter_map(
            |signature| {
                let args = signature.bind(&positional, &keywords)?;
                let fits = signature
                    .inputs
                    .iter()
                    .zip(&args)
                    .map(|(parameter, arg)| self.fit(parameter, arg));
                Some((fits.collect::<Option<Vec<_>>>()?.into_iter().max(), signature, args))
            },
        );
        let Some((_, signature, args)) = fitting.min_by_key(|(worst_fit, ..)| *worst_fit) else {
            return Err(match candidates {
                [] => unsupported!("arenite has no operator {name}"),
                _ => unsupported!("no overload of {name} that arenite has takes these arguments"),
            });
        };

        let Signature { operator, inputs, .. } = signature.clone();
        let peer = self.result_type(
            args.iter().zip(&inputs).filter(|(_, p)| is_operand(p)).map(|(arg, _)| arg),
        );
        // Integers that give floats are converted first, so a number among them need not fit theirs.
        let floats = results.first().and_then(Type::tensor).filter(|ty| ty.dtype.is_float());
        let peer = peer.map(|peer| floats.map_or(peer, |ty| peer.promote_weakly(ty.dtype)));
        let args =
            inputs.iter().zip(args).map(|(parameter, arg)| self.coerce(parameter.kind, arg, peer));
        let action = Action::Call { operator, args: args.collect::<Result<_>>()? };
        let outputs = results.into_iter().map(|ty| self.fresh(ty)).collect();
        self.push(Node { action, outputs, origin: self.origin.clone() })
    }

    fn fit(&self, parameter: &Parameter, arg: &Arg) -> Option<Fit> {
        let is_tensor =
            |arg: &Arg| arg.value().is_some_and(|value| self.type_of(value).tensor().is_some());
        let is_number = |arg: &Arg| self.number_dtype(arg).is_some();
        let is_whole = |arg: &Arg| self.number_dtype(arg).is_some_and(|dtype| !dtype.is_float());
        let all = |holds: &dyn Fn(&Arg) -> bool| matches!(arg, Arg::List(items) if items.iter().all(holds));
        let fits = match parameter.kind {
            _ if *arg == Arg::None => parameter.optional,
            ParamType::Tensor if is_number(arg) => return Some(Fit::Wrapped),
            ParamType::Tensor => is_tensor(arg),
            ParamType::Tensors => all(&is_tensor),
            ParamType::OptionalTensors => all(&|item| *item == Arg::None || is_tensor(item)),
            ParamType::Scalar | ParamType::Float => is_number(arg),
            ParamType::Int | ParamType::Bool => is_whole(arg),
            ParamType::Ints => arg.items().iter().all(is_whole),
            ParamType::Floats | ParamType::Bools => all(&|item| item.scalar().is_some()),
            ParamType::Str => matches!(arg, Arg::Str(_)),
            _ => false,
        };
        fits.then_some(Fit::Exact)
    }

    /// Gives an argument that fits exactly the type that stock ExecuTorch insists on.
    fn coerce(&mut self, kind: ParamType, arg: Arg, peer: Option<DType>) -> Result<Arg> {
        let each = |b: &mut Self, kind, items: &[Arg]| {
            items
                .iter()
                .map(|item| b.coerce(kind, item.clone(), peer))
                .collect::<Result<_>>()
                .map(Arg::List)
        };
        Ok(match (kind, arg) {
            (_, Arg::None) => Arg::None,
            (ParamType::Tensor, arg) => match self.number_dtype(&arg) {
                Some(own) => {
                    let dtype = peer.map_or(own, |peer| peer.promote_weakly(own));
                    self.call("scalar_tensor", vec![arg], TensorType::scalar(dtype))?.into()
                }
                None => arg,
            },
            (ParamType::Ints, arg) => each(self, ParamType::Int, arg.items())?,
            (ParamType::Floats, arg) => each(self, ParamType::Float, arg.items())?,
            (ParamType::Bools, arg) => each(self, ParamType::Bool, arg.items())?,
            (ParamType::Int, Arg::Scalar(scalar)) => scalar.to_i64().into(),
            (ParamType::Float, Arg::Scalar(scalar)) => scalar.to_f64().into(),
            (ParamType::Bool, Arg::Scalar(scalar)) => scalar.to_bool().into(),
            (_, Arg::Size(dim)) => self.compute_size(&dim)?,
            (_, arg) => arg,
        })
    }

    /// The dtype of a Python number, or `None` for anything else.
    pub(crate) fn number_dtype(&self, arg: &Arg) -> Option<DType> {
        match arg {
            Arg::Scalar(scalar) => Some(DType::of(*scalar)),
            Arg::Size(_) => Some(DType::I64),
            Arg::Value(value) => self.type_of(*value).zero().map(DType::of),
            _ => None,
        }
    }
}

/// Whether a parameter takes part in type promotion.
fn is_operand(parameter: &Parameter) -> bool {
    parameter.kind == ParamType::Tensor && !matches!(parameter.name, "condition" | "mask" | "index")
}

impl Signature {
    fn gives(&self, results: &[Type]) -> bool {
        let is_tensor = |result: &Type| result.tensor().is_some();
        match self.outputs[..] {
            [Parameter { kind: ParamType::Tensors, .. }] => results.iter().all(is_tensor),
            _ => self
                .outputs
                .iter()
                .map(|p| p.kind == ParamType::Tensor)
                .eq(results.iter().map(is_tensor)),
        }
    }

    /// An argument for each input, if every one that was given has a place.
    fn bind(&self, positional: &[Arg], keywords: &[(&str, Arg)]) -> Option<Vec<Arg>> {
        let unnamed = self.inputs.get(positional.len()..)?;
        let has_place =
            |name| unnamed.iter().any(|p| p.name == name) || IMPLIED_KEYWORDS.contains(&name);
        if !keywords.iter().all(|(name, _)| has_place(name)) {
            return None;
        }
        let rest = unnamed.iter().map(|parameter| {
            match keywords.iter().find(|(name, _)| *name == parameter.name) {
                // Every tensor is row-major here, and stock refuses any other format.
                _ if parameter.name == "memory_format" => Some(Arg::None),
                Some((_, arg)) => Some(arg.clone()),
                None => {
                    parameter.default.map(parse_default).or(parameter.optional.then_some(Arg::None))
                }
            }
        });
        positional.iter().cloned().map(Some).chain(rest).collect()
    }
}

fn parse_default(text: &str) -> Arg {
    if let Some(items) = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
        return Arg::List(items.split_terminator(',').map(parse_default).collect());
    }
    let number = text.parse().map(Scalar::Int).or_else(|_| text.parse().map(Scalar::Float));
    match text {
        "None" => Arg::None,
        "True" | "False" => (text == "True").into(),
        _ => number.map_or_else(|_| text.into(), Arg::Scalar),
    }
}
