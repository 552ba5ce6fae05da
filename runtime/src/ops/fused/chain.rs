//! Several elementwise calls as one, on blocks that stay in the first-level cache.
//!
//! The steps are words of a string. Each has an [`Operation`]'s symbol and then its operands:
//! `a` for the first input and so on, and `A` for the first step's result and so on. So
//! `sa *Ab +Bc` is `sigmoid(a) × b + c`. The last result is the output.

use core::ops::Range;

use super::Function;
use crate::cores::PER_VALUE;
use crate::ops::dense::planned_scratch;
use crate::ops::engine::{Result, View, greater, lesser};
use crate::simd::{self, Level, vectorized};
use crate::{Call, KernelError, Shape, Tensor};

/// The most inputs that a chain has, and the most steps.
pub const MAX_LINKS: usize = 12;

/// The values of each operand that are held at once.
const BLOCK: usize = 256;

const MALFORMED: KernelError =
    KernelError::Invalid("this runtime cannot read the chain's steps; upgrade it");

/// What a step of a chain does. Each gives the bits of the operator that it is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is named as in PyTorch")]
pub enum Operation {
    Add,
    Sub,
    Mul,
    Div,
    Maximum,
    Minimum,
    Neg,
    Abs,
    Exp,
    Sqrt,
    Rsqrt,
    Apply(Function),
}

impl Operation {
    const SYMBOLS: [(u8, Self); 19] = [
        (b'+', Self::Add),
        (b'-', Self::Sub),
        (b'*', Self::Mul),
        (b'/', Self::Div),
        (b'>', Self::Maximum),
        (b'<', Self::Minimum),
        (b's', Self::Apply(Function::Sigmoid)),
        (b't', Self::Apply(Function::Tanh)),
        (b'~', Self::Neg),
        (b'|', Self::Abs),
        (b'e', Self::Exp),
        (b'q', Self::Sqrt),
        (b'r', Self::Rsqrt),
        (b'l', Self::Apply(Function::Silu)),
        (b'g', Self::Apply(Function::Gelu)),
        (b'u', Self::Apply(Function::GeluTanh)),
        (b'h', Self::Apply(Function::Hardsigmoid)),
        (b'w', Self::Apply(Function::Hardswish)),
        (b'=', Self::Apply(Function::Identity)),
    ];

    /// How a program spells it.
    pub fn symbol(self) -> char {
        Self::SYMBOLS.iter().find(|entry| entry.1 == self).map_or('=', |entry| entry.0.into())
    }

    #[inline(always)]
    fn run(self, level: Level, [x, y]: [&[f32]; 2], out: &mut [f32]) {
        #[inline(always)]
        fn each([x, y]: [&[f32]; 2], out: &mut [f32], function: impl Fn(f32, f32) -> f32) {
            out.iter_mut().zip(x).zip(y).for_each(|((out, &x), &y)| *out = function(x, y));
        }

        match self {
            Self::Add => each([x, y], out, |x, y| x + y),
            Self::Sub => each([x, y], out, |x, y| x - y),
            Self::Mul => each([x, y], out, |x, y| x * y),
            Self::Div => each([x, y], out, |x, y| x / y),
            Self::Maximum => each([x, y], out, greater),
            Self::Minimum => each([x, y], out, lesser),
            Self::Neg => each([x, y], out, |x, _| -x),
            Self::Abs => each([x, y], out, |x, _| x.abs()),
            Self::Sqrt => each([x, y], out, |x, _| libm::sqrtf(x)),
            Self::Rsqrt => each([x, y], out, |x, _| 1.0 / libm::sqrtf(x)),
            Self::Exp => {
                out.copy_from_slice(x);
                simd::exp(level, out);
            }
            Self::Apply(function) => {
                out.copy_from_slice(x);
                function.apply(level, out);
            }
        }
    }
}

/// The floats of scratch that [`CHAIN`](super::CHAIN) needs for an output of at most `len` values.
pub fn chain_scratch_len(inputs: usize, steps: usize, len: usize) -> usize {
    (inputs + steps) * len.min(BLOCK)
}

/// Its operands are registers: first the inputs, and then the results of the steps before it.
#[derive(Clone, Copy)]
struct Step {
    operation: Operation,
    operands: [u8; 2],
}

impl Step {
    fn parse(word: &[u8], inputs: usize, earlier: usize) -> Option<Self> {
        let register = |name: u8| match name {
            b'a'..=b'z' if usize::from(name - b'a') < inputs => Some(name - b'a'),
            b'A'..=b'Z' if usize::from(name - b'A') < earlier => Some(inputs as u8 + name - b'A'),
            _ => None,
        };
        let (&[symbol, x, y] | &[symbol, x @ y]) = word else { return None };
        let operation = Operation::SYMBOLS.iter().find(|entry| entry.0 == symbol)?.1;
        Some(Self { operation, operands: [register(x)?, register(y)?] })
    }
}

/// An input, stretched to the shape of the output.
#[derive(Clone, Copy)]
#[allow(clippy::large_enum_variant, reason = "there is no allocator to box it")]
enum Input<'a> {
    /// It lies on the output.
    InPlace,
    Dense(&'a [f32]),
    Single(f32),
    /// With the walk that stretches it.
    Strided(&'a [f32], View),
}

impl<'a> Input<'a> {
    fn new(tensor: &Tensor<'a>, window: [i64; 2], out: &Shape) -> Result<Self> {
        if window == WHOLE && tensor.numel() == out.numel() {
            return if tensor.is_in_place() {
                Ok(Self::InPlace)
            } else {
                tensor.data().map(Self::Dense)
            };
        }
        let (start, part) = part(tensor, window)?;
        Ok(match (&tensor.data()?[start..], part.numel()) {
            (values, 1) => Self::Single(values[0]),
            (values, len) if len == out.numel() && Some(&len) == part.last() => Self::Dense(values),
            (values, _) => {
                Self::Strided(values, View::stretched(&part, &tensor.shape().strides(), out)?)
            }
        })
    }
}

/// The window, a start and a width, that takes all of an input.
pub const WHOLE: [i64; 2] = [0, -1];

/// Where the part of an input that a chain reads starts, and its shape.
fn part(tensor: &Tensor<'_>, window: [i64; 2]) -> Result<(usize, Shape)> {
    let mut shape = tensor.shape();
    match (window.map(usize::try_from), shape.last_mut()) {
        _ if window == WHOLE => Ok((0, shape)),
        ([Ok(start), Ok(width)], Some(size)) if start.saturating_add(width) <= *size => {
            *size = width;
            Ok((start, shape))
        }
        _ => Err(KernelError::Invalid("a window is not inside its input")),
    }
}

pub(super) fn chain(call: &Call<'_>) -> Result {
    let (others, windows) = (call.tensors(1)?, call.ints(2)?);
    let (count, windows) = (1 + others.len(), windows.as_chunks().0);
    if count > MAX_LINKS || windows.len() != count {
        return Err(MALFORMED);
    }
    let tensor = |nth: usize| nth.checked_sub(1).map_or_else(|| call.tensor(0), |i| others.get(i));
    let mut shape = part(&tensor(0)?, windows[0])?.1;
    for (nth, &window) in windows.iter().enumerate().skip(1) {
        let own = part(&tensor(nth)?, window)?.1;
        if own != shape {
            shape = shape.broadcast(&own)?;
        }
    }
    let out = call.output(4, &shape)?.data::<f32>()?;
    if out.is_empty() {
        return Ok(());
    }

    let (inputs, mut run) = (&mut [const { Input::InPlace }; MAX_LINKS][..count], out.len());
    for (nth, (input, &window)) in inputs.iter_mut().zip(windows).enumerate() {
        *input = Input::new(&tensor(nth)?, window, &shape)?;
        if let Input::Strided(_, walk) = input {
            // Only a window of one column has a longer step.
            let (len, step) = walk.innermost();
            run = run.min(if step > 1 { 1 } else { len });
        }
    }

    let (mut steps, mut len) =
        ([Step { operation: Operation::Add, operands: [0; 2] }; MAX_LINKS], 0);
    for word in call.string(3)?.as_bytes().split(|&byte| byte == b' ') {
        *steps.get_mut(len).ok_or(MALFORMED)? = Step::parse(word, count, len).ok_or(MALFORMED)?;
        len += 1;
    }

    let (cores, scratch) =
        (call.cores(), planned_scratch(call, 5, chain_scratch_len(count, len, run))?);
    let chain = Chain { level: cores.level, inputs, steps: &steps[..len], run };
    let crew = cores.for_work(out.len().saturating_mul(len * PER_VALUE));
    let share = crew.share(out.len(), BLOCK);
    crew.each_with(out.chunks_mut(share).enumerate(), scratch, |(nth, out), scratch| {
        vectorized(
            #[inline(always)]
            || chain.write(nth * share, out, scratch),
        );
    });
    Ok(())
}

struct Chain<'a> {
    level: Level,
    inputs: &'a [Input<'a>],
    steps: &'a [Step],
    /// The outputs in a run, along which each input either advances by one or holds its value.
    run: usize,
}

impl Chain<'_> {
    /// Makes the outputs from the one at `first` on.
    #[inline(always)]
    fn write(&self, first: usize, mut out: &mut [f32], scratch: &mut [f32]) {
        let (mut next, mut left_in_run) = (first, self.run - first % self.run);
        while !out.is_empty() {
            let (block, rest) = out.split_at_mut(left_in_run.min(BLOCK).min(out.len()));
            self.block(next..next + block.len(), block, scratch);
            (next, left_in_run, out) = (next + block.len(), left_in_run - block.len(), rest);
            if left_in_run == 0 {
                left_in_run = self.run;
            }
        }
    }

    #[inline(always)]
    fn block(&self, part: Range<usize>, out: &mut [f32], scratch: &mut [f32]) {
        let (mut registers, mut spare) = ([&[][..]; 2 * MAX_LINKS], scratch);
        let mut take_row = || {
            let (row, rest) = core::mem::take(&mut spare).split_at_mut(part.len());
            spare = rest;
            row
        };
        for (register, input) in registers.iter_mut().zip(self.inputs) {
            let row = take_row();
            let held = match *input {
                Input::InPlace => None,
                Input::Single(value) => Some(value),
                Input::Strided(values, ref walk) if walk.innermost().1 == 0 => {
                    Some(values[walk.offset(part.start)])
                }
                Input::Strided(values, ref walk) => {
                    *register = &values[walk.offset(part.start)..][..part.len()];
                    continue;
                }
                Input::Dense(values) => {
                    *register = &values[part.clone()];
                    continue;
                }
            };
            match held {
                Some(value) => row.fill(value),
                None => row.copy_from_slice(out),
            }
            *register = row;
        }
        let mut out = Some(out);
        for (nth, step) in self.steps.iter().enumerate() {
            let row = out.take_if(|_| nth + 1 == self.steps.len()).unwrap_or_else(&mut take_row);
            let [x, y] = step.operands;
            step.operation.run(self.level, [registers[x as usize], registers[y as usize]], row);
            registers[self.inputs.len() + nth] = row;
        }
    }
}
