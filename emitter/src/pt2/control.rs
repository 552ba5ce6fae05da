//! Imports the higher-order operators, which take graphs as arguments.

use std::cell::RefCell;

use arenite_runtime::DType;

use super::importer::Importer;
use super::schema::names;
use super::schema::{self, Argument, NamedArgument};
use crate::Error;
use crate::decompose::AtenCall;
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Arg, Builder, Type, ValueId};

impl Importer<'_> {
    pub(super) fn higher_order(
        &mut self,
        b: &mut Builder,
        operator: &str,
        inputs: &[NamedArgument],
        results: &[Type],
    ) -> Result<Vec<ValueId>> {
        if operator.starts_with("auto_functionalized") {
            return self.functionalized(b, inputs, results);
        }
        let (mut graphs, mut operands) = (Vec::new(), Vec::new());
        for input in inputs {
            match input.arg.graph() {
                Some(graph) => graphs.push(graph),
                None => operands.push(self.arg(b, &input.arg)?),
            }
        }
        match (operator, &graphs[..], &operands[..]) {
            ("cond", &[if_true, if_false], [Arg::Scalar(fixed), operands]) => {
                values(self.subgraph(
                    b,
                    if fixed.to_bool() { if_true } else { if_false },
                    &[],
                    operands.items(),
                )?)
            }
            ("cond", &[if_true, if_false], [Arg::Value(predicate), operands]) => {
                let mut arm =
                    |graph| b.block(&[], |b| self.subgraph(b, graph, &[], operands.items()));
                let arms = [arm(if_true)?, arm(if_false)?];
                b.push_cond(*predicate, arms, results.to_vec())
            }
            ("while_loop", &[test, body], [initial, outer]) => {
                let carries = self.while_loop(b, [test, body], initial, outer)?;
                carries.into_iter().zip(results).map(|(carry, ty)| unboxed(b, carry, ty)).collect()
            }
            ("scan", &[body], [initial, sequences, outer]) => {
                self.scan(b, body, initial.items(), sequences, outer)
            }
            ("associative_scan", &[combine], [sequences, outer]) => {
                self.associative_scan(b, combine, &values(sequences.items().to_vec())?, outer)
            }
            ("map_impl", &[body], [sequences, outer]) => self.scan(b, body, &[], sequences, outer),
            _ => Err(unsupported!("arenite has no such higher-order operator")),
        }
    }

    fn while_loop(
        &mut self,
        b: &mut Builder,
        [test, body]: [&schema::Graph; 2],
        initial: &Arg,
        outer: &Arg,
    ) -> Result<Vec<ValueId>> {
        // The builder calls one closure and then the other.
        let this = RefCell::new(self);
        let run = |b: &mut Builder, graph, carries: &[ValueId]| {
            this.borrow_mut().subgraph(b, graph, carries, outer.items())
        };
        let initial = boxed(b, initial.items())?;
        b.while_loop(
            &initial,
            |b, carries| match &run(b, test, carries)?[..] {
                [Arg::Value(goes_on)] => Ok(*goes_on),
                [fixed] => b.tensor_of(fixed.clone(), DType::Bool),
                _ => Err(invalid!("its test does not give one truth")),
            },
            |b, carries| run(b, body, carries).and_then(|next| boxed(b, &next)),
        )
    }

    /// A custom operator that changes arguments, whose new values follow its own results.
    fn functionalized(
        &mut self,
        b: &mut Builder,
        inputs: &[NamedArgument],
        results: &[Type],
    ) -> Result<Vec<ValueId>> {
        let [NamedArgument { arg: Argument::AsOperator(target), .. }, inputs @ ..] = inputs else {
            return Err(invalid!("it names no operator"));
        };
        let args = inputs.iter().map(|input| Ok((input.name.as_str(), self.arg(b, &input.arg)?)));
        let (bases, mut args): (Vec<_>, Vec<_>) = args
            .collect::<Result<Vec<_>>>()?
            .into_iter()
            .partition(|(name, _)| *name == "_all_bases");
        let mut bases = bases.iter().flat_map(|(_, bases)| bases.items()).enumerate();
        // The second version lists the changed tensors apart, and gives `x` as `_x_base_index`.
        for (name, arg) in args.iter_mut().filter(|(name, _)| name.starts_with('_')) {
            match (name[1..].strip_suffix("_base_index"), bases.next()) {
                (Some(parameter), Some((nth, base))) if arg.int() == Some(nth as i64) => {
                    (*name, *arg) = (parameter, base.clone());
                }
                _ => {
                    return Err(unsupported!(
                        "it has {target} change a view; give it a whole tensor"
                    ));
                }
            }
        }
        match self.context.decompositions.apply(b, &AtenCall::new(target, args, results.to_vec())) {
            Err(Error::Unsupported(reason)) => Err(unsupported!("{target}: {reason}")),
            outcome => outcome.map(|(values, _)| values),
        }
    }

    fn scan(
        &mut self,
        b: &mut Builder,
        body: &schema::Graph,
        initial: &[Arg],
        sequences: &Arg,
        outer: &Arg,
    ) -> Result<Vec<ValueId>> {
        b.scan(
            &values(initial.to_vec())?,
            &values(sequences.items().to_vec())?,
            |b, carries, rows| {
                let results = self.subgraph(b, body, &[carries, rows].concat(), outer.items())?;
                values(results.into_iter().filter(|result| *result != Arg::None).collect())
            },
        )
    }

    /// Combines the rows in order, which is the least work on one core.
    fn associative_scan(
        &mut self,
        b: &mut Builder,
        combine: &schema::Graph,
        sequences: &[ValueId],
        outer: &Arg,
    ) -> Result<Vec<ValueId>> {
        let firsts = sequences.iter().map(|&x| b.select(x, 0, 0)).collect::<Result<Vec<_>>>()?;
        let others = sequences
            .iter()
            .map(|&x| b.slice(x, 0, 1, b.ty(x)?.dim(0)?))
            .collect::<Result<Vec<_>>>()?;
        let results = b.scan(&firsts, &others, |b, so_far, rows| {
            Ok(values(self.subgraph(b, combine, &[so_far, rows].concat(), outer.items())?)?
                .repeat(2))
        })?;
        let join =
            |(&first, &later)| b.unsqueeze(first, 0).and_then(|first| b.cat(&[first, later], 0));
        firsts.iter().zip(&results[firsts.len()..]).map(join).collect()
    }

    /// Imports a graph into the current block, for a loop's variables and then other operands.
    fn subgraph(
        &mut self,
        b: &mut Builder,
        graph: &schema::Graph,
        variables: &[ValueId],
        operands: &[Arg],
    ) -> Result<Vec<Arg>> {
        if graph.inputs.len() != variables.len() + operands.len() {
            return Err(invalid!("its graph does not take the operands that it is given"));
        }
        let mut importer = Importer::new(self.context, graph);
        let (own, outer) = graph.inputs.split_at(variables.len());
        for (placeholder, &variable) in own.iter().zip(variables) {
            if let Some(&(name, kind)) = names(placeholder).first() {
                let value = unboxed(b, variable, &importer.type_of(name, kind)?)?;
                importer.bind(b, placeholder, value.into());
            }
        }
        for (placeholder, operand) in outer.iter().zip(operands) {
            importer.bind(b, placeholder, operand.clone());
        }
        let results = importer.run(b)?;
        for placeholder in &graph.inputs {
            if importer.written(b, placeholder)?.is_some() {
                return Err(unsupported!(
                    "its graph changes an operand in place; return the new value instead"
                ));
            }
        }
        Ok(results)
    }
}

fn values(args: Vec<Arg>) -> Result<Vec<ValueId>> {
    args.iter()
        .map(|arg| {
            arg.value().ok_or_else(|| unsupported!("it passes a literal where a tensor is needed"))
        })
        .collect()
}

/// A loop carries only tensors, so a number travels in a tensor of one element.
fn boxed(b: &mut Builder, carries: &[Arg]) -> Result<Vec<ValueId>> {
    let each = |carry: &Arg| match (b.number_dtype(carry), carry.value()) {
        (Some(dtype), _) if dtype.is_float() => b.tensor_of(carry.clone(), DType::F64),
        (Some(dtype), _) => b.tensor_of(carry.clone(), dtype),
        (None, tensor) => tensor.ok_or_else(|| invalid!("it carries {carry:?}")),
    };
    carries.iter().map(each).collect()
}

fn unboxed(b: &mut Builder, carry: ValueId, ty: &Type) -> Result<ValueId> {
    if ty.tensor().is_some() { Ok(carry) } else { b.item(carry, ty.clone()) }
}
