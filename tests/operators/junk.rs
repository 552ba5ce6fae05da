//! No arguments make a kernel panic or hang.

use std::panic::{AssertUnwindSafe, catch_unwind};

use arenite_runtime::{DType, KernelError, ParamType, Parameter, Role, Scalar};
use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};

use crate::invocation::{Arg, Array, Invocation, all_operators};
use crate::samples::SAMPLES;
use crate::{fused, golden, leads};

const INTEGERS: &[i64] = &[
    0,
    0,
    0,
    1,
    1,
    1,
    2,
    2,
    3,
    -1,
    -1,
    -2,
    5,
    64,
    65535,
    i32::MAX as i64,
    i32::MIN as i64,
    1 << 32,
    i64::MAX,
    i64::MIN,
];
const FLOATS: &[f64] =
    &[0.0, 0.5, 1.0, 2.0, -1.5, 1e-30, 3e9, -1e30, 1e300, f64::INFINITY, f64::NAN];
const WORDS: &[&str] = &["", "none", "tanh", "floor", "trunc", "sum", "mean", "amax", "right"];

struct Junk(TestRng);

impl Junk {
    fn new() -> Self {
        Self(TestRng::deterministic_rng(RngAlgorithm::XorShift))
    }

    fn below(&mut self, limit: usize) -> usize {
        self.0.next_u32() as usize % limit
    }

    fn pick<T: Copy>(&mut self, options: &[T]) -> T {
        options[self.below(options.len())]
    }

    fn number(&mut self) -> Scalar {
        match self.below(3) {
            0 => Scalar::Float(self.pick(FLOATS)),
            _ => Scalar::Int(self.pick(INTEGERS)),
        }
    }

    /// Often it is like `model` but for its elements, its dtype or one size.
    fn array(&mut self, model: Option<&Array>) -> Array {
        let fresh = (0..self.pick(&[0, 1, 1, 2, 2, 3, 4, 4, 5, 12]))
            .map(|_| self.pick(&[0, 1, 1, 1, 2, 2, 3]))
            .collect();
        let model = model.filter(|model| !model.bytes.is_empty() && self.below(4) > 0);
        let (mut dtype, mut shape): (_, Vec<_>) =
            model.map_or((DType::F32, fresh), |model| (model.dtype, model.shape.clone()));
        let axis = self.below(shape.len().max(1));
        match self.below(4) {
            0 => dtype = self.pick(DType::ALL),
            1 if !shape.is_empty() => shape[axis] = self.below(4),
            // An empty tensor may be long in its other dimensions.
            2 if shape.len() > 1 && self.below(4) == 0 => {
                shape.fill(1);
                shape[..2].copy_from_slice(&[0, i32::MAX as usize]);
                shape.rotate_left(axis);
            }
            _ => {}
        }
        Array::from_fn(dtype, &shape, |_| self.number())
    }

    fn list(&mut self, mut item: impl FnMut(&mut Self) -> Arg) -> Arg {
        Arg::List((0..self.pick(&[0, 1, 1, 2, 2, 2, 3, 4, 13, 25])).map(|_| item(self)).collect())
    }

    fn arg(&mut self, parameter: Parameter) -> Arg {
        match parameter.kind {
            _ if parameter.optional && self.below(3) == 0 => Arg::None,
            ParamType::Tensor => Arg::Tensor(self.array(None)),
            ParamType::Tensors | ParamType::OptionalTensors => {
                self.list(|junk| Arg::Tensor(junk.array(None)))
            }
            ParamType::Ints | ParamType::Bools => self.list(|junk| Arg::int(junk.pick(INTEGERS))),
            ParamType::Floats => self.list(|junk| Arg::Number(junk.number())),
            ParamType::Int | ParamType::Bool => Arg::int(self.pick(INTEGERS)),
            ParamType::Str => Arg::Text(self.pick(WORDS).into()),
            _ => Arg::Number(self.number()),
        }
    }

    fn spoil(&mut self, arg: &mut Arg, parameter: Parameter) {
        match arg {
            Arg::Tensor(array) => *array = self.array(Some(array)),
            Arg::List(items) if !items.is_empty() && self.below(3) > 0 => {
                let nth = self.below(items.len());
                let kind = if matches!(items[nth], Arg::Number(_)) {
                    Arg::int(self.pick(INTEGERS))
                } else {
                    Arg::None
                };
                items[nth] = match &items[nth] {
                    Arg::Tensor(array) => Arg::Tensor(self.array(Some(array))),
                    _ => kind,
                };
            }
            _ => *arg = self.arg(parameter),
        }
    }
}

/// Gives the outputs room, and whatever rank and dtype the kernel asks for.
pub(crate) fn run_with_roomy_outputs(
    call: &mut Invocation,
) -> Result<Vec<Array>, Option<KernelError>> {
    let first_dtype =
        |arg: &Arg| if let Arg::Tensor(array) = arg { Some(array.dtype) } else { None };
    let (mut rank, mut dtype) = (1, None);
    let mut outcome = Err(None);
    call.dynamic = true;
    for _ in 0..3 {
        for position in call.positions_of(&[Role::Out]) {
            let own = first_dtype(&call.args[position]).or(call.args.iter().find_map(first_dtype));
            if let Arg::Tensor(_) | Arg::None = call.args[position] {
                let shape: Vec<_> =
                    (0..rank).map(|axis| if axis == 0 { 8192 } else { 1 }).collect();
                call.args[position] =
                    Arg::Tensor(Array::junk(dtype.or(own).unwrap_or(DType::F32), &shape));
            }
        }
        outcome = call.run();
        match outcome {
            Err(Some(KernelError::RankMismatch { expected, found })) if expected == rank => {
                rank = found
            }
            Err(Some(KernelError::DTypeMismatch { expected, .. })) => dtype = Some(expected),
            _ => break,
        }
    }
    outcome
}

/// Fails with every call that panics. Returns how many succeeded.
fn assert_no_panic(calls: impl Iterator<Item = Invocation>) -> usize {
    let (mut succeeded, mut failures) = (0, Vec::new());
    for mut call in calls {
        match catch_unwind(AssertUnwindSafe(|| {
            call.run().or_else(|_| run_with_roomy_outputs(&mut call))
        })) {
            Ok(outcome) => succeeded += usize::from(outcome.is_ok()),
            Err(_) => failures.push(format!("{}: {:?}", call.operator.name(), call.args)),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    succeeded
}

#[test]
fn no_operator_panics_on_random_arguments() {
    let mut junk = Junk::new();
    let calls = all_operators().flat_map(|operator| [operator; 40]).map(|operator| {
        Invocation::new(
            operator,
            operator.parameters().map(|parameter| junk.arg(parameter)).collect(),
        )
    });
    assert!(assert_no_panic(calls) > 1000);
}

#[test]
fn no_operator_panics_when_a_good_call_is_spoiled() {
    let mut junk = Junk::new();
    let sampled = SAMPLES.iter().flat_map(|sample| [&sample.call; 10]).cloned();
    let ours = leads::good_calls().chain(fused::good_calls()).chain(golden::good_calls());
    let calls = sampled.chain(ours.flat_map(|call| vec![call; 100])).map(|mut call| {
        for _ in 0..=junk.below(2) {
            let position = junk.below(call.args.len());
            junk.spoil(&mut call.args[position], call.operator.parameters().nth(position).unwrap());
        }
        call
    });
    assert!(assert_no_panic(calls) > 1000);
}
