//! Chooses each layer's kernel: the first in the target's table that serves it.
//!
//! A kernel's arguments are found by their names in its schema, so the schema also says what the
//! kernel can do: one with no `residual` serves no layer that has one.

mod arguments;
mod aten;
mod fixed;
mod general;
mod host;
mod mcu;
mod packing;
mod site;

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use arenite_runtime::{DType, Operator, OperatorSet, Role};
use site::Site;

use super::Context;
use crate::Target;
use crate::error::{Result, unsupported};
use crate::graph::layer::Layer;
use crate::graph::{Action, Arg, Builder, Constant, ConstantKey, Graph, TensorType, Type, ValueId};

/// An entry of a target's table.
struct Kernel {
    operator: &'static str,
    /// What it asks of a layer, beyond what its schema says.
    serves: fn(&Site<'_>) -> bool,
    /// Makes the call, with the arguments that are particular to the kernel.
    emit: fn(Call<'_>) -> Result<ValueId>,
}

/// A kernel that needs no argument of its own.
const fn plain(operator: &'static str, serves: fn(&Site<'_>) -> bool) -> Kernel {
    Kernel { operator, serves, emit: |call| call.finish() }
}

/// The kernels of a target that a program may call, best first.
pub(super) struct Kernels {
    target: Target,
    table: Vec<(&'static Kernel, &'static Operator)>,
}

impl Kernels {
    pub(super) fn of(target: Target, operators: OperatorSet<'_>) -> Self {
        let own = if target == Target::Mcu { mcu::KERNELS } else { host::KERNELS };
        let offered = |kernel: &'static Kernel| {
            let (name, overload) =
                kernel.operator.split_once('.').unwrap_or((kernel.operator, "out"));
            Some((kernel, Operator::find(operators, name, overload)?))
        };
        let all = [fixed::KERNELS, own, general::KERNELS].into_iter().flatten();
        Self { target, table: all.filter_map(offered).collect() }
    }

    pub(super) fn serve(&self, b: &Builder, layer: &Layer, result: &TensorType) -> bool {
        Site::of(b, layer, result.clone()).is_ok_and(|site| self.find(&site).is_some())
    }

    /// Whether scratch and copies are worth it where they save time.
    pub(super) fn spend_memory_on_speed(&self) -> bool {
        self.target == Target::Host
    }

    fn find(&self, site: &Site<'_>) -> Option<(&'static Kernel, &'static Operator)> {
        let needs = site.needs();
        self.table.iter().copied().find(|(kernel, operator)| {
            (kernel.serves)(site)
                && needs.iter().all(|need| operator.parameters().any(|it| it.name == *need))
        })
    }
}

pub(super) fn select(graph: Graph, context: &Context<'_>) -> Result<Graph> {
    let packed = &mut Packed::new();
    let mut graph = graph.rewrite(context.operators, |b, node| {
        let Action::Layer(layer) = &node.action else { return Ok(None) };
        let site = Site::of(b, layer, b.ty(node.outputs[0])?)?;
        let found =
            context.kernels.find(&site).filter(|_| !(context.is_portable && site.is(DType::F32)));
        let Some((kernel, operator)) = found else {
            return match site.is(DType::F32) {
                true => Ok(Some(vec![aten::spell(b, &site)?])),
                false => {
                    Err(unsupported!("no kernel computes {} on {}", layer.kind, site.result.dtype))
                }
            };
        };
        let call = Call { b, site, operator, own: Vec::new(), scratch: None, packed };
        Ok(Some(vec![(kernel.emit)(call)?]))
    })?;
    // The scales are in the arguments now.
    for value in graph.values.ids() {
        if let Type::Tensor(ty) = &mut graph.values[value].ty {
            ty.quantized = None;
        }
    }
    Ok(graph)
}

/// Each weight is packed once in each way, however many layers share it, as the steps of an unrolled
/// RNN do. Holding the source keeps its key from being taken by another.
type Packed = HashMap<(ConstantKey, &'static str, [usize; 2]), (Constant, ValueId, TensorType)>;

/// A call of a kernel, in the making.
struct Call<'a> {
    b: &'a mut Builder,
    site: Site<'a>,
    operator: &'static Operator,
    own: Vec<(&'static str, Arg)>,
    scratch: Option<TensorType>,
    packed: &'a mut Packed,
}

impl Call<'_> {
    fn with(mut self, name: &'static str, arg: impl Into<Arg>) -> Self {
        self.own.push((name, arg.into()));
        self
    }

    fn with_constant(self, name: &'static str, constant: Constant) -> Self {
        let value = self.b.constant(constant);
        self.with(name, value)
    }

    /// Gives the argument `weight`.
    fn packing(self, pack: impl FnOnce(&Site<'_>) -> Result<Constant>) -> Result<Self> {
        let source = &self.site.weights().values;
        let key = (source.key(), self.operator.name(), self.site.window().dilation);
        let (_, stored, ty) = match self.packed.entry(key) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(entry) => {
                let packed = pack(&self.site)?;
                let ty = packed.tensor_type();
                let stored = self.b.constant(packing::narrowed(packed, self.site.layer.narrow)?);
                entry.insert((source.clone(), stored, ty)).clone()
            }
        };
        let value = self.b.widen(stored, ty)?;
        Ok(self.with("weight", value))
    }

    fn with_scratch(self, dtype: DType, len: usize) -> Self {
        let len = i64::try_from(len).unwrap_or(i64::MAX);
        Self { scratch: Some(TensorType::new(dtype, [len])), ..self }
    }

    fn finish(self) -> Result<ValueId> {
        let mut args = Vec::new();
        for parameter in self.operator.parameters().filter(|it| it.role != Role::Out) {
            args.push(match self.own.iter().find(|(name, _)| *name == parameter.name) {
                Some((_, arg)) => arg.clone(),
                None => self.site.argument(self.b, &parameter)?,
            });
        }
        let results = [self.site.result].into_iter().chain(self.scratch).collect();
        Ok(self.b.call_many(self.operator.name(), args, results)?[0])
    }
}
