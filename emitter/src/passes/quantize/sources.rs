//! The forward rules: what is known of a float tensor, from the integers that it was made of.

use std::sync::Arc;

use arenite_runtime::DType;

use super::Quantizer;
use super::rules::{Move, Wanted};
use crate::error::{Result, invalid};
use crate::graph::layer::{Kind, Layer, Operand};
use crate::graph::{Action, Arg, Builder, Constant, Node, Quantized, TensorType, ValueId};
use crate::passes::fold::{Budget, evaluate};
use crate::passes::matching::{axes, call, is_elementwise, is_f32, layer_of};

/// A tensor as a function of each element of a tensor of `i8` or `i16` with the same sizes.
#[derive(Clone)]
pub(super) struct Source {
    pub(super) levels: ValueId,
    /// Its value for each integer of the dtype, lowest first. With none, it is what their type says.
    pub(super) function: Option<Constant>,
}

impl Source {
    fn table(&self, b: &Builder) -> Result<Constant> {
        if let Some(function) = &self.function {
            return Ok(function.clone());
        }
        let (quantized, [lowest, highest]) = coding(b, self.levels)?;
        let values: Vec<_> = (lowest..=highest).map(|level| quantized.value(level)).collect();
        Constant::new(&[values.len()], &values)
    }

    /// Kernels decode a byte by a table, but nothing wider.
    pub(super) fn operand(&self) -> Option<Operand> {
        let table = self.function.as_ref().map(|function| {
            function.to_vec::<f32>().ok().filter(|entries| entries.len() == 256).map(Arc::from)
        });
        Some(Operand { value: self.levels, table: table.map_or(Some(None), |it| it.map(Some))? })
    }

    pub(super) fn quantized(&self, b: &mut Builder, wanted: Wanted) -> Result<ValueId> {
        let (values, Quantized { scale, zero_point, .. }) =
            (self.table(b)?.to_vec::<f32>()?, wanted.quantized);
        let [min, max] = wanted.bounds.map(|bound| bound as f32);
        let entry = |&value: &f32| match values.len() > 256 && !value.is_nan() {
            true => (value * scale.recip() as f32 + zero_point as f32).clamp(min, max),
            false => wanted.level(value) as f32,
        };
        look_up(b, self.levels, values.iter().map(entry).collect(), wanted)
    }
}

/// What a value's integers stand for, and the lowest and the highest of its dtype.
fn coding(b: &Builder, levels: ValueId) -> Result<(Quantized, [i32; 2])> {
    let ty = b.ty(levels)?;
    ty.quantized.zip(ty.integers()).ok_or_else(|| invalid!("integers have lost their scale"))
}

/// The same values in another dtype, whose scale is theirs.
pub(super) fn convert(b: &mut Builder, levels: ValueId, wanted: Wanted) -> Result<ValueId> {
    let (from, [lowest, highest]) = coding(b, levels)?;
    if b.ty(levels)?.dtype == wanted.dtype {
        return Ok(levels);
    }
    let (shift, [min, max]) = (wanted.quantized.zero_point - from.zero_point, wanted.bounds);
    let entries = (lowest..=highest).map(|level| (level + shift).clamp(min, max) as f32);
    look_up(b, levels, entries.collect(), wanted)
}

/// Adds a table, unless it changes nothing. A table of a table is one table.
fn look_up(
    b: &mut Builder,
    mut levels: ValueId,
    mut entries: Vec<f32>,
    wanted: Wanted,
) -> Result<ValueId> {
    // Integers become `u8` only to be dequantized, which then finds the `i8` right behind them.
    if let Some(layer) = layer_of(b, levels).filter(|_| wanted.dtype != DType::U8)
        && let Kind::Table(first) = &layer.kind
        && first.len() == 256
    {
        let lowest = coding(b, levels)?.1[0];
        let entry = |&level: &f32| entries[(level as i32 - lowest) as usize].round_ties_even();
        (levels, entries) = (layer.input(), first.iter().map(entry).collect());
    }
    let (ty, (Quantized { range: [low, high], .. }, [lowest, _])) =
        (b.ty(levels)?, coding(b, levels)?);
    let keeps = |level: i32| (entries[(level - lowest) as usize] - level as f32).abs() < 0.25;
    if ty.dtype == wanted.dtype && (low..=high).all(keeps) {
        return b.reinterpret(levels, Some(wanted.quantized));
    } else if let Some(constant) = b.constant_of(levels) {
        let entry = |level: i32| entries[(level - lowest) as usize].round_ties_even() as i32;
        let results = constant.to_vec::<i32>()?.into_iter().map(entry);
        let constant = b.constant(Constant::of_integers(wanted.dtype, &ty.bounds(), results)?);
        return b.reinterpret(constant, Some(wanted.quantized));
    }
    b.layer(Layer::new(Kind::Table(entries.into()), [levels]), wanted.for_type(&ty))
}

/// The call of a [`Move`] on integers, which `levels_of` gives for each float operand.
pub(super) fn move_integers(
    b: &mut Builder,
    node: &Node,
    wanted: Wanted,
    levels_of: &[(ValueId, ValueId)],
) -> Result<ValueId> {
    let (mut node, ty) = (node.clone(), wanted.for_type(&b.ty(node.outputs[0])?));
    let levels =
        |value| levels_of.iter().find(|(float, _)| *float == value).map_or(value, |it| it.1);
    node.replace_operands(levels);
    if let Action::Call { operator, args } = &mut node.action
        && let ("aten::constant_pad_nd.out", [.., fill]) = (operator.name(), &mut args[..])
    {
        *fill = wanted.level(fill.scalar().map_or(0.0, |it| it.to_f64() as f32)).into();
    }
    // A weight is rearranged here and now, so that its layer finds a constant.
    let rearranged = match call(&node) {
        Some(("aten::view_copy", [Arg::Value(x), _])) => {
            b.constant_of(*x).and_then(|it| it.reshaped(&ty.bounds()).ok())
        }
        Some(("aten::permute_copy", [Arg::Value(x), order])) => b
            .constant_of(*x)
            .zip(axes(b, *x, order))
            .map(|(constant, order)| constant.permuted(&order)),
        _ => None,
    };
    if let Some(constant) = rearranged.map(|constant| b.constant(constant)) {
        return b.reinterpret(constant, ty.quantized);
    }
    node.outputs = vec![b.fresh(ty)];
    Ok(b.push(node)?[0])
}

/// A node's operands that are tensors of floats.
pub(super) fn float_operands(b: &Builder, node: &Node) -> Vec<ValueId> {
    let is_float = |value: &ValueId| b.ty(*value).is_ok_and(|ty| ty.dtype.is_float());
    node.operands().into_iter().filter(is_float).collect()
}

impl Quantizer<'_> {
    /// Replaces a call that dequantizes.
    pub(super) fn dequantized(
        &mut self,
        b: &mut Builder,
        node: &Node,
        levels: ValueId,
        said: Wanted,
    ) -> Result<Option<ValueId>> {
        // The call's own limits promise nothing about what it is given.
        let range = b.ty(levels)?.quantized.unwrap_or(said.unbounded().quantized).range;
        let wanted = Wanted::new(said.dtype, Quantized { range, ..said.quantized });
        let typed = b.reinterpret(levels, Some(wanted.quantized))?;
        let levels = convert(b, typed, wanted.signed())?;
        self.record(b, node, Source { levels, function: None })
    }

    /// Applies the forward rules to any other node.
    pub(super) fn follow(&mut self, b: &mut Builder, node: &Node) -> Result<Option<ValueId>> {
        let source = match (call(node), &node.outputs[..]) {
            (Some((name, _)), &[output]) if is_elementwise(name) => self.applied(b, node, output),
            (_, &[output]) if Move::of(node).is_some() && is_f32(b, output) => {
                self.moved(b, node)?
            }
            _ => None,
        };
        source.map_or(Ok(None), |source| self.record(b, node, source))
    }

    /// Where the function is the type's own, dequantizing takes the node's place, and so comes last.
    fn record(&mut self, b: &mut Builder, node: &Node, source: Source) -> Result<Option<ValueId>> {
        let is_plain = source.function.is_none() && b.constant_of(source.levels).is_none();
        let dequantize = Layer::new(Kind::Dequantize, [source.levels]);
        let replacement =
            is_plain.then(|| b.layer(dequantize, b.ty(node.outputs[0])?)).transpose()?;
        self.sources.insert(replacement.unwrap_or(node.outputs[0]), source);
        Ok(replacement)
    }

    /// An elementwise call on functions of one tensor, and on numbers, is a function of that tensor.
    fn applied(&self, b: &Builder, node: &Node, output: ValueId) -> Option<Source> {
        let Action::Call { operator, args } = &node.action else { return None };
        let operands = node.operands();
        let is_number =
            |value: ValueId| b.constant_of(value).is_some_and(|it| it.tensor_type().numel().is(1));
        let varies = |source: &&Source| !is_number(source.levels);
        let levels =
            operands.iter().find_map(|value| self.sources.get(value).filter(varies))?.levels;
        let table = |&value: &ValueId| {
            let constant = match self.sources.get(&value) {
                Some(source) if source.levels == levels => {
                    return Some((value, source.table(b).ok()?));
                }
                Some(source) => {
                    Constant::new(&[], &self.constant(b, value).filter(|_| !varies(&source))?)
                        .ok()?
                }
                None => b.constant_of(value).filter(|_| is_number(value))?.clone(),
            };
            Some((value, constant.reshaped(&[1][..constant.shape().len().min(1)]).ok()?))
        };
        let tables = operands.iter().map(table).collect::<Option<Vec<_>>>()?;
        let (from, result) = (b.ty(levels).ok()?, b.ty(output).ok()?);
        let entries = TensorType::new(result.dtype, [1_i64 << (8 * from.dtype.size())]);
        let function = evaluate(operator, args, &tables, &[entries], &mut Budget::default())?.pop();
        (from.dims == result.dims).then_some(Source { levels, function })
    }

    /// A move of functions of integers is that function of the moved integers.
    fn moved(&self, b: &mut Builder, node: &Node) -> Result<Option<Source>> {
        let floats = float_operands(b, node);
        let sources: Option<Vec<_>> = floats.iter().map(|value| self.sources.get(value)).collect();
        let Some(sources @ [first, rest @ ..]) = sources.as_deref() else { return Ok(None) };
        let ty = b.ty(first.levels)?;
        let wanted = Wanted::new(ty.dtype, coding(b, first.levels)?.0);
        let is_alike = |other: &&Source| {
            first.function.is_none()
                && other.function.is_none()
                && b.ty(other.levels)
                    .is_ok_and(|it| (it.dtype, it.quantized) == (ty.dtype, ty.quantized))
        };
        let is_exact = match call(node) {
            Some(("aten::constant_pad_nd", [.., Arg::Scalar(fill)])) => {
                let fill = fill.to_f64() as f32;
                first.function.is_none() && wanted.quantized.value(wanted.level(fill)) == fill
            }
            _ => rest.iter().all(is_alike),
        };
        if !is_exact {
            return Ok(None);
        }
        let levels_of: Vec<_> =
            floats.into_iter().zip(sources.iter().map(|it| it.levels)).collect();
        Ok(Some(Source {
            levels: move_integers(b, node, wanted, &levels_of)?,
            function: first.function.clone(),
        }))
    }

    /// The elements of a float tensor that is a constant, or a function of one.
    pub(super) fn constant(&self, b: &Builder, value: ValueId) -> Option<Vec<f32>> {
        let Some(source) = self.sources.get(&value) else {
            return b
                .constant_of(value)
                .filter(|_| b.ty(value).is_ok_and(|ty| ty.dtype == DType::F32))?
                .to_vec()
                .ok();
        };
        let levels = b.constant_of(source.levels)?.to_vec::<i32>().ok()?;
        let (table, lowest) =
            (source.table(b).ok()?.to_vec::<f32>().ok()?, coding(b, source.levels).ok()?.1[0]);
        Some(levels.into_iter().map(|level| table[(level - lowest) as usize]).collect())
    }
}
