//! The backward rules: the integers for a float tensor, made without floats where that can be.

use super::Quantizer;
use super::rules::{Move, Wanted};
use super::sources::{float_operands, move_integers};
use crate::FloatReason;
use crate::error::Result;
use crate::graph::layer::{Activation, Kind, Layer};
use crate::graph::{Builder, Constant, Node, Quantized, TensorType, ValueId};
use crate::passes::matching::{call, clamped, is_f32, scaled};

/// The rules recurse.
const MAX_DEPTH: usize = 48;

/// What some integers are made from, best first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Basis {
    Integers,
    Floats,
}

impl Wanted {
    /// The layer with this clamp.
    pub(super) fn bounding(self, layer: Layer) -> Layer {
        let bounds = self.bounds.map(f64::from);
        let is_narrower = self.bounds != self.quantized.range;
        let activation =
            if is_narrower { Activation { bounds, ..layer.activation } } else { layer.activation };
        Layer { activation, ..layer }
    }
}

impl Quantizer<'_> {
    pub(super) fn levels(
        &mut self,
        b: &mut Builder,
        x: ValueId,
        wanted: Wanted,
        depth: usize,
    ) -> Result<(ValueId, Basis)> {
        // What was made in a block which has since closed is out of sight.
        if let Some(&known) = self.known.get(&(x, wanted)).filter(|it| b.producer(it.0).is_some()) {
            return Ok(known);
        }
        let node = b.producer(x).filter(|_| depth < MAX_DEPTH).cloned();
        let found = match self.without_floats(b, x, node, wanted, depth + 1)? {
            Some(found) => found,
            None => (quantize(b, x, wanted)?, Basis::Floats),
        };
        self.known.insert((x, wanted), found);
        Ok(found)
    }

    fn without_floats(
        &mut self,
        b: &mut Builder,
        x: ValueId,
        node: Option<Node>,
        wanted: Wanted,
        depth: usize,
    ) -> Result<Option<(ValueId, Basis)>> {
        let integers = |levels| Some((levels, Basis::Integers));
        let kind = node.as_ref().and_then(Move::of);
        // A table goes ahead of a border or a copy, where it has less to do and is out of the way.
        if let Some(source) = self.sources.get(&x).filter(|_| kind != Some(Move::Rearranges)) {
            return source.clone().quantized(b, wanted).map(integers);
        } else if let Some(values) = b.constant_of(x).and_then(|_| self.constant(b, x)) {
            let levels = values.into_iter().map(|value| wanted.level(value));
            let constant =
                b.constant(Constant::of_integers(wanted.dtype, &b.ty(x)?.bounds(), levels)?);
            return b.reinterpret(constant, Some(wanted.quantized)).map(integers);
        }
        // What is made outside a loop is not made again in each trip.
        let node = node.filter(|node| {
            node.outputs[0] == x && (b.is_local(x) || self.sources.contains_key(&x))
        });
        let Some(node) =
            node.filter(|node| float_operands(b, node).iter().all(|&it| is_f32(b, it)))
        else {
            return Ok(None);
        };
        let Some(made) = call(&node) else { return Ok(None) };
        if let Some(kind) = kind {
            let (mut levels_of, mut worst) = (Vec::new(), Basis::Integers);
            for value in float_operands(b, &node) {
                let (levels, basis) = self.levels(b, value, wanted, depth)?;
                levels_of.push((value, levels));
                worst = worst.max(basis);
            }
            let is_wasteful = kind == Move::Picks && worst == Basis::Floats;
            return (!is_wasteful)
                .then(|| Ok((move_integers(b, &node, wanted, &levels_of)?, worst)))
                .transpose();
        }
        // Another reader would have it computed twice.
        let is_read = |value: &ValueId| self.uses.get(value.index()).is_some_and(|&uses| uses > 0);
        if self.uses.get(x.index()) != Some(&1) || node.outputs[1..].iter().any(is_read) {
            self.reasons.insert(x, FloatReason::ReadAsFloats);
            return Ok(None);
        } else if let Some((base, bounds)) = clamped(b, made) {
            return self.levels(b, base, wanted.after_clamping(bounds), depth).map(Some);
        } else if let Some((base, factor)) = scaled(b, made) {
            let before = Quantized { scale: wanted.quantized.scale / factor, ..wanted.quantized };
            if factor > 0.0
                && (before.scale as f32).is_normal()
                && let (levels, Basis::Integers) =
                    self.levels(b, base, Wanted { quantized: before, ..wanted }, depth)?
            {
                return b.reinterpret(levels, Some(wanted.quantized)).map(integers);
            }
        }
        let found = self.layer(b, made, (wanted, b.ty(x)?), depth)?;
        self.reasons.extend(found.err().map(|reason| (x, reason)));
        Ok(found.ok())
    }
}

fn quantize(b: &mut Builder, x: ValueId, wanted: Wanted) -> Result<ValueId> {
    // PyTorch's own kernel has a range but no clamp, which come to the same.
    let narrow = Wanted::new(wanted.dtype, Quantized { range: wanted.bounds, ..wanted.quantized });
    let ty: TensorType = narrow.for_type(&b.ty(x)?);
    let levels = b.layer(Layer::new(Kind::Quantize, [x]), ty)?;
    b.reinterpret(levels, Some(wanted.quantized))
}
