//! Removes the channels of integer layers that are constant or never read, with the same bits.
//!
//! A *bundle* is the result of a dense layer, and all that is made of it channel by channel. One of its
//! channels can go if each dense layer that reads the bundle can do without it. Floats keep theirs, since
//! zero times an infinity is not zero, and folding a constant into a bias would round otherwise.

use std::collections::HashMap;
use std::sync::Arc;

use crate::error::Result;
use crate::graph::layer::{Conv, Kind, Layer, Pool, Reduction, Weights};
use crate::graph::{Action, Constant, Graph, Node, Quantized, Type, ValueId, Values};

/// Kernels are fastest on multiples of this.
const GROUP: usize = 4;

/// How a node treats the channels of its operand, which is the value.
#[derive(Clone, Copy)]
enum Role {
    /// Each of its own is made from all of them.
    Dense(ValueId),
    /// Each is made from the same one.
    ChannelWise(ValueId),
}

/// For each channel of a tensor, the level that it always has, if there is one.
type Levels = HashMap<ValueId, Vec<Option<i32>>>;

pub(super) fn prune(mut graph: Graph) -> Result<Graph> {
    let mut sharing = HashMap::<_, usize>::new();
    for weights in graph.nodes.iter().filter_map(|node| layer(node)?.weights()) {
        *sharing.entry(weights.values.key()).or_default() += 1;
    }
    let is_own = |node: &Node| {
        layer(node).and_then(Layer::weights).is_none_or(|it| sharing[&it.values.key()] == 1)
    };
    let roles: Vec<_> =
        graph.nodes.iter().map(|node| role(&graph.values, node).filter(|_| is_own(node))).collect();

    let (mut levels, mut roots) = (Levels::new(), HashMap::new());
    for (node, role) in graph.nodes.iter().zip(&roles) {
        let root = match *role {
            Some(Role::Dense(_)) => {
                layer(node).filter(|it| it.residual.is_none()).map(|_| node.outputs[0])
            }
            Some(Role::ChannelWise(x)) => roots.get(&x).copied(),
            None => None,
        };
        if let Some(root) = root {
            roots.insert(node.outputs[0], root);
            levels.insert(node.outputs[0], constants(&graph.values, node, &levels)?);
        }
    }
    let kept = needed(&graph, &roles, &roots, &levels)?;
    let kept_of = |value| kept.get(roots.get(&value)?).filter(|kept| kept.contains(&false));
    for (node, role) in graph.nodes.iter_mut().zip(roles) {
        let Some(role) = role else { continue };
        if let (Role::Dense(x), Action::Layer(layer)) = (role, &mut node.action)
            && let Some(kept) = kept_of(x)
        {
            drop_inputs(
                layer,
                kept,
                &levels[&x],
                coding(&graph.values, x).map_or(0, |it| it.zero_point),
            )?;
        }
        if let Some(kept) = kept_of(node.outputs[0]) {
            drop_outputs(&mut graph.values, node, kept)?;
        }
    }
    Ok(graph)
}

fn layer(node: &Node) -> Option<&Layer> {
    if let Action::Layer(layer) = &node.action { Some(layer) } else { None }
}

fn coding(values: &Values, value: ValueId) -> Option<Quantized> {
    values.tensor(value).filter(|ty| ty.dtype == arenite_runtime::DType::I8)?.quantized
}

fn channels(values: &Values, value: ValueId) -> Option<usize> {
    values.tensor(value)?.dims.last()?.fixed()?.try_into().ok()
}

fn role(values: &Values, node: &Node) -> Option<Role> {
    let (&x, &result) = node.operands().first().zip(node.outputs.first())?;
    let count = coding(values, x).and(coding(values, result)).and(channels(values, x))?;
    let keeps_channels = channels(values, result) == Some(count);
    let Some(layer) = layer(node) else {
        let is_view =
            node.as_call()?.0 == "aten::view_copy.out" && values.tensor(result)?.is_static();
        return (is_view && keeps_channels).then_some(Role::ChannelWise(x));
    };
    let is_plain = layer.inputs[0].table.is_none()
        && layer.residual != Some(x)
        && layer.activation.function == arenite_runtime::ops::fused::Function::Identity
        && layer.bias.is_none_or(|bias| values[bias].constant.is_some())
        && layer
            .weights()
            .is_none_or(|it| it.zero_points.is_empty() && it.scales.len() == it.outputs())
        && layer.fixed.as_ref().is_none_or(|it| !it.is_wide);
    match &layer.kind {
        _ if !is_plain => None,
        Kind::Linear(_)
        | Kind::Conv(Conv { groups: 1, output_padding: None, planar: false, .. }) => {
            Some(Role::Dense(x))
        }
        _ if layer.residual.is_some() || !keeps_channels => None,
        Kind::Conv(conv @ Conv { output_padding: None, planar: false, .. })
            if conv.is_depthwise() =>
        {
            Some(Role::ChannelWise(x))
        }
        Kind::Pool(_) => Some(Role::ChannelWise(x)),
        _ => None,
    }
}

/// Whether a layer can take into its bias what an input channel with this level adds to its sums.
fn can_fold(layer: &Layer, level: Option<i32>, zero_point: i32) -> bool {
    let is_padded = layer.window().is_some_and(|window| window.padding != [[0; 2]; 2]);
    level.is_some_and(|level| level == zero_point || layer.fixed.is_some() && !is_padded)
}

/// The levels of the result of a node that has a role.
fn constants(values: &Values, node: &Node, known: &Levels) -> Result<Vec<Option<i32>>> {
    let (x, result) = (node.operands()[0], node.outputs[0]);
    let inputs =
        known.get(&x).cloned().unwrap_or_else(|| vec![None; channels(values, x).unwrap_or(0)]);
    let (Some(layer), Some(from), Some(to)) =
        (layer(node), coding(values, x), coding(values, result))
    else {
        return Ok(inputs);
    };
    let [min, max] =
        layer.activation.bounds.map(|bound| (bound as i32).clamp(to.range[0], to.range[1]));
    let Some(weights) = layer.weights() else {
        let is_exact = from == to
            && matches!(
                layer.kind,
                Kind::Pool(Pool { reduction: Reduction::Average { divisor: None, .. }, .. })
            );
        let pooled = |level: i32| {
            Some(level.clamp(min, max.max(min)))
                .filter(|_| is_exact && can_fold(layer, Some(level), from.zero_point))
        };
        return Ok(inputs.into_iter().map(|level| pooled(level?)).collect());
    };
    let bias = layer
        .bias
        .and_then(|bias| values[bias].constant.as_ref())
        .map(Constant::to_vec::<f64>)
        .transpose()?;
    let is_dense = weights.values.shape().last() == Some(&inputs.len())
        && !matches!(&layer.kind, Kind::Conv(it) if it.groups > 1);
    let level = |(output, row): (usize, &[u8])| {
        let mut sum = 0_i32;
        for (at, &weight) in row.iter().enumerate().filter(|(_, weight)| **weight != 0) {
            let level = inputs[if is_dense { at % inputs.len() } else { output }];
            can_fold(layer, level, from.zero_point).then_some(())?;
            sum = sum.wrapping_add((level? - from.zero_point) * i32::from(weight as i8));
        }
        let steps = match &layer.fixed {
            Some(fixed) => {
                let bias = fixed.bias.get(output).map_or(0, |&bias| bias as i32);
                fixed.multipliers[output % fixed.multipliers.len()].apply(sum.wrapping_add(bias))
            }
            // The sum is zero, since only zero points fold.
            None => (bias.as_ref().map_or(0.0, |bias| bias[output] / to.scale) as f32)
                .round_ties_even() as i32,
        };
        Some(steps.saturating_add(to.zero_point).max(min).min(max))
    };
    Ok(weights.values.bytes().chunks(weights.depth().max(1)).enumerate().map(level).collect())
}

/// For the first tensor of each bundle, whether each channel is kept.
fn needed(
    graph: &Graph,
    roles: &[Option<Role>],
    roots: &HashMap<ValueId, ValueId>,
    levels: &Levels,
) -> Result<HashMap<ValueId, Vec<bool>>> {
    let mut kept: HashMap<_, _> =
        roots.values().map(|root| (*root, vec![false; levels[root].len()])).collect();
    let keep_all = |kept: &mut HashMap<_, Vec<_>>, value| {
        roots
            .get(&value)
            .and_then(|root| kept.get_mut(root))
            .into_iter()
            .for_each(|all| all.fill(true));
    };
    graph.results().for_each(|result| keep_all(&mut kept, result));
    for (node, role) in graph.nodes.iter().zip(roles).rev() {
        let (Some(Role::Dense(x)), Some(layer)) = (*role, layer(node)) else {
            if role.is_none() {
                node.for_each_use(&mut |value| keep_all(&mut kept, value));
            }
            continue;
        };
        layer.residual.into_iter().for_each(|residual| keep_all(&mut kept, residual));
        // All its readers come later, so its own outputs are settled.
        let outputs = kept.get_mut(&node.outputs[0]).map(|outputs| fill_up(outputs).to_vec());
        let (Some(inputs), Some(weights)) =
            (roots.get(&x).and_then(|root| kept.get_mut(root)), layer.weights())
        else {
            continue;
        };
        let (zero_point, bytes) =
            (coding(&graph.values, x).map_or(0, |it| it.zero_point), weights.values.bytes());
        let rows = bytes.chunks(weights.depth().max(1)).enumerate();
        for (_, row) in rows.filter(|(output, _)| outputs.as_ref().is_none_or(|kept| kept[*output]))
        {
            for (at, _) in row.iter().enumerate().filter(|(_, weight)| **weight != 0) {
                let channel = at % inputs.len();
                inputs[channel] |= !can_fold(layer, levels[&x][channel], zero_point);
            }
        }
    }
    Ok(kept)
}

/// Keeps some more, up to a whole number of groups.
fn fill_up(kept: &mut [bool]) -> &[bool] {
    let count = kept.iter().filter(|&&is_kept| is_kept).count();
    let more = count.max(1).next_multiple_of(GROUP) - count;
    kept.iter_mut().filter(|is_kept| !**is_kept).take(more).for_each(|is_kept| *is_kept = true);
    kept
}

fn only<T: Copy>(all: &[T], kept: &[bool]) -> Vec<T> {
    all.iter().zip(kept).filter(|(_, is_kept)| **is_kept).map(|(it, _)| *it).collect()
}

fn weights_mut(layer: &mut Layer) -> Option<&mut Weights> {
    match &mut layer.kind {
        Kind::Conv(Conv { weights, .. }) | Kind::Linear(weights) => Some(weights),
        _ => None,
    }
}

fn drop_inputs(
    layer: &mut Layer,
    kept: &[bool],
    levels: &[Option<i32>],
    zero_point: i32,
) -> Result<()> {
    let Some(weights) = weights_mut(layer) else { return Ok(()) };
    let (all, mut shape, depth) =
        (weights.values.to_vec::<i8>()?, weights.values.shape().to_vec(), weights.depth());
    let left: Vec<_> = all.chunks(kept.len()).flat_map(|tap| only(tap, kept)).collect();
    *shape.last_mut().expect("weights have dimensions") = only(kept, kept).len();
    weights.values = Constant::new(&shape, &left)?;
    if let Some(fixed) = layer.fixed.as_mut().map(Arc::make_mut) {
        fixed.bias.resize(shape[0], 0);
        for (bias, row) in fixed.bias.iter_mut().zip(all.chunks(depth)) {
            let gone = row
                .iter()
                .zip(kept.iter().zip(levels).cycle())
                .filter(|(_, (is_kept, _))| !**is_kept);
            let terms = gone.map(|(&weight, (_, level))| {
                i32::from(weight) * level.map_or(0, |it| it - zero_point)
            });
            *bias = terms.fold(*bias as i32, i32::wrapping_add).into();
        }
    }
    Ok(())
}

fn drop_outputs(values: &mut Values, node: &mut Node, kept: &[bool]) -> Result<()> {
    let count = only(kept, kept).len();
    let Type::Tensor(ty) = &mut values[node.outputs[0]].ty else { return Ok(()) };
    ty.dims.last_mut().into_iter().for_each(|channels| *channels = (count as i64).into());
    let layer = match &mut node.action {
        Action::Layer(layer) => layer,
        Action::Call { args, .. } => {
            args[1] = ty.bounds().into();
            return Ok(());
        }
        _ => return Ok(()),
    };
    let Some(weights) = weights_mut(layer) else { return Ok(()) };
    let (all, mut shape) = (weights.values.to_vec::<i8>()?, weights.values.shape().to_vec());
    let left = only(&Vec::from_iter(all.chunks(weights.depth())), kept).concat();
    shape[0] = count;
    (weights.values, weights.scales) = (Constant::new(&shape, &left)?, only(&weights.scales, kept));
    if let Kind::Conv(Conv { groups: groups @ 2.., .. }) = &mut layer.kind {
        *groups = count;
    }
    if let Some(fixed) = layer.fixed.as_mut().map(Arc::make_mut) {
        let multipliers =
            Vec::from_iter(fixed.multipliers.iter().copied().cycle().take(kept.len()));
        fixed.bias.resize(kept.len(), 0);
        (fixed.multipliers, fixed.bias) = (only(&multipliers, kept), only(&fixed.bias, kept));
    }
    if let Some(bias) = &mut layer.bias {
        let all = values[*bias].constant.as_ref().map(Constant::to_vec::<f32>).transpose()?;
        let left = Constant::new(&[count], &only(&all.unwrap_or_default(), kept))?;
        *bias = values.add(left.tensor_type(), values[*bias].name.clone());
        values[*bias].constant = Some(left);
    }
    Ok(())
}
