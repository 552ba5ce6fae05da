//! Joins elementwise calls whose results only feed each other into one `chain`.
//!
//! A slice of an input's last dimension joins too. So the gates of an LSTM cell become two calls,
//! and those of a GRU cell one, unless they are tiny.

use std::collections::HashMap;
use std::iter;

use arenite_runtime::OperatorSet;
use arenite_runtime::ops::fused::{MAX_LINKS, Operation, WHOLE, chain_scratch_len};

use super::functions::applied;
use super::matching::{MOST_BYTES, call, clamped, is_f32, is_one, maker, number, terms};
use super::scratch;
use crate::error::Result;
use crate::graph::{Arg, Builder, Constant, Graph, Node, TensorType, ValueId};

/// In the time of one value through one call: what any call costs besides, what a chain does, and
/// what each of its inputs adds. On small tensors only a long chain pays.
const CALL_COST: usize = 500;
const CHAIN_COST: usize = 3000;
const INPUT_COST: usize = 600;
/// A chain goes through its steps for each run of its output, so runs must be long or few.
const LONG_RUN: usize = 128;
const FEW_RUNS: usize = 4;

pub(super) fn fuse_chains(graph: Graph, operators: OperatorSet<'_>) -> Result<Graph> {
    let (uses, mut links) = (graph.use_counts(), Vec::new());
    let graph = graph.rewrite(operators, |b, node| {
        links.extend(Link::of(b, node));
        Ok(None)
    })?;
    let (mut chains, mut renamed) = (group(links, &uses), HashMap::new());
    graph.rewrite(operators, |b, node| {
        let links = node.outputs.first().and_then(|output| chains.remove(output));
        let Some(links) = links.filter(|links| links.len() > 1) else { return Ok(None) };
        let current = |value| renamed.get(&value).copied().unwrap_or(value);
        let fused = Chain::of(&links, current).build(b, b.ty(node.outputs[0])?, &uses)?;
        renamed.extend(fused.map(|fused| (node.outputs[0], fused)));
        Ok(fused.map(|fused| vec![fused]))
    })
}

#[derive(Clone, Copy, PartialEq)]
enum Operand {
    Tensor(ValueId),
    /// The bits of an `f32`.
    Number(u32),
}

/// An operation on the value so far, and its second operand.
type Step = (Operation, Option<Operand>);

/// One call: `first`, changed by each step in turn.
struct Link {
    output: ValueId,
    first: Operand,
    steps: Vec<Step>,
    /// Each read of a value that has the output's type and is made in the same block.
    neighbours: Vec<ValueId>,
}

impl Link {
    fn of(b: &Builder, node: &Node) -> Option<Self> {
        let output = node.outputs.first().copied().filter(|&output| is_f32(b, output))?;
        let (first, steps) = Self::steps(b, call(node)?).filter(|link| !link.1.is_empty())?;
        let mut neighbours = node.operands();
        neighbours.retain(|&value| b.is_local(value) && b.type_of(value) == b.type_of(output));
        Some(Self { output, first, steps, neighbours })
    }

    fn steps(b: &Builder, call: (&str, &[Arg])) -> Option<(Operand, Vec<Step>)> {
        use Operation::{Abs, Add, Apply, Div, Exp, Maximum, Minimum, Mul, Neg, Rsqrt, Sqrt, Sub};

        let literal = |number: f64| Operand::Number((number as f32).to_bits());
        let tensor = |value| is_f32(b, value).then_some(Operand::Tensor(value));
        let operand = |arg: &Arg| {
            arg.scalar().map_or_else(|| tensor(arg.value()?), |x| Some(literal(x.to_f64())))
        };
        let unary = |operation, x| Some((operand(x)?, vec![(operation, None)]));
        let binary = |operation, x, y| Some((operand(x)?, vec![(operation, Some(operand(y)?))]));

        if let Some((x, function)) = applied(call) {
            return Some((tensor(x)?, vec![(Apply(function), None)]));
        } else if let Some((x, [min, max])) = clamped(b, call) {
            let bounds = [(Maximum, min, f64::NEG_INFINITY), (Minimum, max, f64::INFINITY)];
            let binding = bounds.into_iter().filter(|(_, bound, open)| bound != open);
            return Some((tensor(x)?, binding.map(|it| (it.0, Some(literal(it.1)))).collect()));
        } else if let Some([x, y]) = terms(b, call) {
            return binary(Add, x, y);
        }
        match call {
            ("aten::sub", [x, y, alpha]) if is_one(b, alpha) => binary(Sub, x, y),
            ("aten::rsub", [x, y, alpha]) if is_one(b, alpha) => binary(Sub, y, x),
            ("aten::mul", [x, y]) => binary(Mul, x, y),
            ("aten::div", [x, y]) => binary(Div, x, y),
            ("aten::maximum", [x, y]) => binary(Maximum, x, y),
            ("aten::minimum", [x, y]) => binary(Minimum, x, y),
            ("aten::pow", [x, exponent]) if number(b, exponent) == Some(2.0) => binary(Mul, x, x),
            ("aten::reciprocal", [x]) => Some((literal(1.0), vec![(Div, Some(operand(x)?))])),
            ("aten::neg", [x]) => unary(Neg, x),
            ("aten::abs", [x]) => unary(Abs, x),
            ("aten::exp", [x]) => unary(Exp, x),
            ("aten::sqrt", [x]) => unary(Sqrt, x),
            ("aten::rsqrt", [x]) => unary(Rsqrt, x),
            _ => None,
        }
    }
}

/// The links of each chain, last first, by its output. A link joins the chain that has all its readers.
fn group(links: Vec<Link>, uses: &[usize]) -> HashMap<ValueId, Vec<Link>> {
    let mut chains = HashMap::<_, Vec<Link>>::new();
    // For each value, the chain of its last reader, and how often that chain reads it.
    let mut claims = HashMap::new();
    for link in links.into_iter().rev() {
        // There is at most one input more than there are steps.
        let has_room = |chain: &[Link]| {
            chain.iter().chain([&link]).map(|link| link.steps.len()).sum::<usize>() < MAX_LINKS
        };
        let end = match claims.get(&link.output) {
            Some(&(end, reads))
                if reads == uses[link.output.index()] && has_room(&chains[&end]) =>
            {
                end
            }
            _ => link.output,
        };
        for &value in &link.neighbours {
            let (claimant, reads) = claims.entry(value).or_insert((end, 0));
            *reads += usize::from(*claimant == end);
        }
        chains.entry(end).or_default().push(link);
    }
    chains
}

/// The inputs of a chain, and its steps as the operator spells them.
#[derive(Default)]
struct Chain {
    inputs: Vec<Operand>,
    words: Vec<String>,
}

impl Chain {
    fn of(links: &[Link], current: impl Fn(ValueId) -> ValueId) -> Self {
        let (mut chain, mut results) = (Self::default(), HashMap::new());
        for link in links.iter().rev() {
            let mut name = |operand| match operand {
                Operand::Tensor(value) => match results.get(&value) {
                    Some(&result) => result,
                    None => chain.input(Operand::Tensor(current(value))),
                },
                number => chain.input(number),
            };
            let mut value = name(link.first);
            let steps: Vec<_> =
                link.steps.iter().map(|step| (step.0, step.1.map(&mut name))).collect();
            for (operation, other) in steps {
                chain.words.push([operation.symbol(), value].into_iter().chain(other).collect());
                value = char::from(b'A' + chain.words.len() as u8 - 1);
            }
            results.insert(link.output, value);
        }
        chain
    }

    fn input(&mut self, operand: Operand) -> char {
        if !self.inputs.contains(&operand) {
            self.inputs.push(operand);
        }
        char::from(b'a' + self.inputs.iter().take_while(|&&known| known != operand).count() as u8)
    }

    /// The call, unless the separate ones would be as fast.
    fn build(self, b: &mut Builder, result: TensorType, uses: &[usize]) -> Result<Option<ValueId>> {
        if result.bytes() >= MOST_BYTES {
            return Ok(None);
        }
        let bounds = result.bounds();
        let len = bounds.iter().product::<usize>();
        let (mut tensors, mut windows, mut run) = (Vec::new(), Vec::new(), len);
        for &operand in &self.inputs {
            let value = match operand {
                Operand::Tensor(value) => value,
                Operand::Number(bits) => b.constant(Constant::new(&[], &[f32::from_bits(bits)])?),
            };
            // A base that is as large as the output could be overwritten by it.
            let is_apart = |base| b.ty(base).is_ok_and(|ty| ty.bytes() != result.bytes());
            let window = window(b, value)
                .filter(|&(base, _)| uses.get(value.index()) == Some(&1) && is_apart(base));
            let sizes = b.ty(value)?.bounds();
            run = run.min(run_len(&sizes, &bounds, window.is_some()));
            tensors.push(window.map_or(value, |(base, _)| base));
            windows.extend(window.map_or(WHOLE, |(_, window)| window));
        }
        let saving = (self.words.len() - 1) * (CALL_COST + len);
        if saving < CHAIN_COST + tensors.len() * INPUT_COST
            || run < LONG_RUN && run * FEW_RUNS < len
        {
            return Ok(None);
        }
        let scratch = scratch(chain_scratch_len(tensors.len(), self.words.len(), len));
        let args = args![tensors[0], &tensors[1..], windows, self.words.join(" ").as_str()];
        Ok(Some(b.call_many("arenite::chain", args, vec![result, scratch])?[0]))
    }
}

/// The tensor whose last dimension a value is a slice of, and the slice's start and width.
fn window(b: &Builder, value: ValueId) -> Option<(ValueId, [i64; 2])> {
    let ("aten::slice_copy", [Arg::Value(base), dim, start, _, step]) = maker(b, value)? else {
        return None;
    };
    let (ty, width) = (b.ty(*base).ok()?, b.ty(value).ok()?.dim(-1).ok()?.fixed()?);
    let (start, size) = (start.int()?, ty.dim(-1).ok()?.fixed()?);
    let is_last = ty.axis(dim.int()?).ok()? + 1 == ty.rank();
    let fits = is_last && step.int() == Some(1) && (0..=size - width).contains(&start);
    fits.then_some((*base, [start, width]))
}

/// For how many outputs in a row an input of these sizes either advances or holds its value.
fn run_len(input: &[usize], output: &[usize], is_window: bool) -> usize {
    let own = input.iter().rev().chain(iter::repeat(&1));
    let axes = output.iter().rev().zip(own).filter(|(size, _)| **size != 1);
    let mut axes = axes.map(|(&size, &own)| (size, own == size)).peekable();
    let advances = axes.peek().is_some_and(|axis| axis.1);
    let alike = axes.take_while(|axis| axis.1 == advances).map(|axis| axis.0);
    alike.take(if is_window && advances { 1 } else { usize::MAX }).product()
}
