//! The type check, which every stage's result must pass.

use arenite_runtime::DType;

use super::layer::{Kind, Layer};
use super::{Action, Arg, Graph, Node, TensorType, ValueId};
use crate::error::{Result, invalid};

impl Graph {
    /// Checks that each value is made once and before it is read, and that each layer's types fit it.
    pub(crate) fn check(&self) -> Result<()> {
        let mut in_sight: Vec<_> =
            self.values.ids().map(|it| self.values[it].constant.is_some()).collect();
        let inputs = self.inputs.iter().filter_map(|input| input.arg.value());
        let states = self.weights.iter().filter(|it| it.next.is_some()).map(|it| it.value);
        inputs.chain(states).for_each(|value| in_sight[value.index()] = true);
        self.check_block(&self.nodes, self.results().collect(), &mut in_sight)
    }

    fn check_block(
        &self,
        nodes: &[Node],
        results: Vec<ValueId>,
        in_sight: &mut [bool],
    ) -> Result<()> {
        let read = |values: Vec<ValueId>, in_sight: &[bool]| match values
            .into_iter()
            .find(|value| !in_sight[value.index()])
        {
            Some(value) => {
                Err(invalid!("{:?} is read where it has no value", self.values[value].name))
            }
            None => Ok(()),
        };
        for node in nodes {
            read(node.operands(), in_sight)?;
            node.feeds().for_each(|feed| in_sight[feed.inner.index()] = true);
            for block in node.blocks() {
                let results = block.results.iter().flat_map(Arg::values).collect();
                self.check_block(&block.nodes, results, in_sight)?;
            }
            node.feeds().for_each(|feed| in_sight[feed.inner.index()] = false);
            if matches!(&node.action, Action::Layer(layer) if self.fits(layer, &node.outputs) != Some(true))
            {
                return Err(invalid!(
                    "the types of the layer {:?} do not fit it",
                    node.origin.node
                ));
            }
            for output in &node.outputs {
                if std::mem::replace(&mut in_sight[output.index()], true) {
                    return Err(invalid!("{:?} is made twice", self.values[*output].name));
                }
            }
        }
        read(results, in_sight)?;
        nodes.iter().flat_map(|node| &node.outputs).for_each(|it| in_sight[it.index()] = false);
        Ok(())
    }

    pub(super) fn fits(&self, layer: &Layer, outputs: &[ValueId]) -> Option<bool> {
        let (input, result) =
            (self.values.tensor(layer.input())?, self.values.tensor(*outputs.first()?)?);
        let is_float = |ty: &TensorType| ty.dtype == DType::F32;
        let tensors = layer.values().map(|value| self.values.tensor(value)).chain([Some(result)]);
        let says_what_it_is =
            |ty: Option<&TensorType>| ty.is_some_and(|ty| is_float(ty) != ty.quantized.is_some());
        let is_alike = result.is_compatible_with(&input.with_dtype(result.dtype));
        let fits = match &layer.kind {
            Kind::Conv(_) | Kind::Linear(_) => {
                let weights = layer.weights()?;
                [input.rank(), result.rank()] == [weights.values.shape().len(); 2]
                    && result.dims.last()?.is(weights.outputs() as i64)
                    && input.dtype == result.dtype
                    && weights.values.tensor_type().dtype
                        == if is_float(input) { DType::F32 } else { DType::I8 }
                    && weights.scales.len() == if is_float(input) { 0 } else { weights.outputs() }
            }
            Kind::NarrowLinear(weights) => {
                [input.rank(), result.rank()] == [2; 2]
                    && result.dims[1].is(weights.outputs as i64)
                    && is_float(input)
                    && is_float(result)
            }
            Kind::Pool(_) | Kind::Bilinear { .. } => {
                [input.rank(), result.rank()] == [4; 2] && is_float(input) == is_float(result)
            }
            Kind::Binary(_) => layer.inputs.len() == 2,
            Kind::MatMul => layer.inputs.len() == 2 && [input.rank(), result.rank()] == [3; 2],
            Kind::Softmax { .. } | Kind::LayerNorm { .. } | Kind::Reinterpret => {
                is_alike && input.dtype == result.dtype
            }
            Kind::Table(entries) => {
                is_alike && !is_float(input) && entries.len() == 1 << (8 * input.dtype.size())
            }
            Kind::Quantize => is_alike && is_float(input) && !is_float(result),
            Kind::Dequantize => is_alike && !is_float(input) && is_float(result),
        };
        // What is reinterpreted need not have said what it was.
        let skipped = usize::from(matches!(layer.kind, Kind::Reinterpret));
        Some(fits && tensors.skip(skipped).all(says_what_it_is))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Builder;

    #[test]
    fn a_read_ahead_of_its_value_and_a_layer_of_the_wrong_type_are_found() {
        let (mut b, ty) = (Builder::new(), TensorType::new(DType::F32, [2]));
        let x = b.input("x", ty.clone());
        let y = b.unary("neg", x).and_then(|y| b.unary("exp", y)).unwrap();
        b.output("y", y);
        let mut graph = b.finish().unwrap();
        graph.check().unwrap();

        graph.nodes.reverse();
        assert!(graph.check().unwrap_err().to_string().contains("has no value"));
        graph.nodes.reverse();
        graph.nodes[0].action = Action::Layer(Box::new(Layer::new(Kind::Dequantize, [x])));
        assert!(graph.check().unwrap_err().to_string().contains("do not fit"));
    }
}
