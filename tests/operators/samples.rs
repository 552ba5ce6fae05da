//! Calls whose results PyTorch has given; `make_samples.py` records them.

use std::collections::HashSet;
use std::sync::LazyLock;

use arenite_runtime::{DType, KernelError, Operator, ParamType, Role, Scalar};
use serde_json::Value as Json;

use crate::invocation::{Arg, Array, Invocation, all_operators};
use crate::junk::run_with_roomy_outputs;

pub(crate) struct Sample {
    line: usize,
    pub(crate) call: Invocation,
    /// `None` if PyTorch found an index out of range, or a division by zero.
    results: Option<Vec<Array>>,
}

pub(crate) static SAMPLES: LazyLock<Vec<Sample>> = LazyLock::new(|| {
    let wider =
        std::env::var_os("ARENITE_SAMPLES").map(|path| std::fs::read_to_string(path).unwrap());
    let text = wider.as_deref().unwrap_or(include_str!("samples.jsonl"));
    text.lines().zip(1..).map(|(text, line)| read_sample(&text.parse().unwrap(), line)).collect()
});

fn read_sample(json: &Json, line: usize) -> Sample {
    let results = json["results"]
        .as_array()
        .map(|results| results.iter().map(read_array).collect::<Vec<_>>());
    let named = all_operators().filter(|operator| operator.name_and_overload().0 == json["op"]);
    let calls = named.filter_map(|operator| bind(operator, &json["args"], results.as_deref()));
    let fullest = calls.max_by_key(|call| call.operator.arity());
    let call = fullest.unwrap_or_else(|| panic!("no operator has the parameters of {json}"));
    Sample { line, call, results }
}

/// The call, if the operator's parameters have the names and kinds of these arguments.
fn bind(
    operator: &'static Operator,
    given: &Json,
    results: Option<&[Array]>,
) -> Option<Invocation> {
    let mut unused: HashSet<&str> = given.as_object()?.keys().map(String::as_str).collect();
    let mut outputs =
        results.into_iter().flatten().map(|like| Arg::Tensor(Array::junk(like.dtype, &like.shape)));
    let mut args = Vec::new();
    for parameter in operator.parameters() {
        args.push(match parameter.role {
            _ if unused.remove(parameter.name) => {
                Some(read_arg(&given[parameter.name])).filter(|arg| fits(arg, parameter.kind))?
            }
            Role::Out if parameter.kind == ParamType::Tensors => {
                Arg::List(outputs.by_ref().collect())
            }
            Role::Out => outputs.next().unwrap_or(Arg::None),
            _ => return None,
        });
    }
    // An out-variant takes its dtype from its output.
    unused.iter().all(|&name| name == "dtype").then(|| Invocation::new(operator, args))
}

fn fits(arg: &Arg, kind: ParamType) -> bool {
    use ParamType::*;
    match arg {
        Arg::None => true,
        Arg::Number(_) => matches!(kind, Scalar | Int | Float | Bool),
        Arg::Text(_) => kind == Str,
        Arg::Tensor(_) => kind == Tensor,
        Arg::List(_) => matches!(kind, Tensors | OptionalTensors | Ints | Floats),
    }
}

fn read_arg(json: &Json) -> Arg {
    match json {
        Json::Null => Arg::None,
        Json::String(text) => Arg::Text(text.clone()),
        Json::Array(items) => Arg::List(items.iter().map(read_arg).collect()),
        Json::Object(fields) if !fields.contains_key("float") => Arg::Tensor(read_array(json)),
        _ => Arg::Number(read_number(json)),
    }
}

fn read_number(json: &Json) -> Scalar {
    let special = || json["float"].as_str().unwrap().parse().unwrap();
    let whole = json.as_bool().map(Scalar::Bool).or(json.as_i64().map(Scalar::Int));
    whole.unwrap_or_else(|| Scalar::Float(json.as_f64().unwrap_or_else(special)))
}

fn read_array(json: &Json) -> Array {
    let (name, parts) = json.as_object().unwrap().iter().next().unwrap();
    let dtype = DType::ALL.iter().find(|dtype| dtype.name() == name).unwrap();
    let shape: Vec<usize> = serde_json::from_value(parts[0].clone()).unwrap();
    Array::from_fn(*dtype, &shape, |at| read_number(&parts[1][at]))
}

/// Integers are exact, and floats are within a few roundings of their own size or of one.
fn is_close(found: &Array, expected: &Array) -> bool {
    let tolerance = match expected.dtype {
        DType::F64 => 1e-11,
        DType::F16 => 2e-3,
        DType::BF16 => 1.6e-2,
        _ => 1e-5,
    };
    let agree = |pair| match pair {
        (Scalar::Float(a), Scalar::Float(b)) if b.is_finite() => {
            (a - b).abs() <= tolerance * b.abs().max(1.0)
        }
        (Scalar::Float(a), Scalar::Float(b)) if b.is_nan() => a.is_nan(),
        (a, b) => a == b,
    };
    found.shape == expected.shape
        && found.elements().into_iter().zip(expected.elements()).all(agree)
}

/// Fails with all the complaints that `check` has about the samples that have results.
fn assert_each(mut check: impl FnMut(&Invocation, &[Array]) -> Result<(), String>) {
    let mut failures = Vec::new();
    for Sample { line, call, results } in SAMPLES.iter() {
        if let Some(Err(complaint)) = results.as_ref().map(|results| check(call, results)) {
            failures.push(format!("line {line}, {}: {complaint}", call.operator.name()));
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

fn expect_results(call: &Invocation, expected: &[Array]) -> Result<(), String> {
    let found = call.run().map_err(|error| format!("{error:?}"))?;
    match found.iter().zip(expected).find(|(found, expected)| !is_close(found, expected)) {
        Some((found, _)) => Err(format!("found {:?} {:?}", found.shape, found.elements())),
        None => Ok(()),
    }
}

#[test]
fn operators_give_pytorchs_results() {
    assert_each(expect_results);
}

#[test]
fn operators_shrink_outputs_from_their_bounds() {
    assert_each(|call, expected| {
        let mut call = Invocation { dynamic: true, ..call.clone() };
        let outputs = call.positions_of(&[Role::Out]).into_iter();
        // These outputs keep their size.
        let fixed = |position| {
            matches!(
                (call.operator.name(), position),
                ("aten::copy_", _)
                    | ("aten::_embedding_bag.out", 10..)
                    | ("aten::_native_batch_norm_legit.out", 9..)
                    | ("aten::_native_batch_norm_legit_no_training.out", 8..)
            )
        };
        for position in outputs.filter(|&position| !fixed(position)) {
            if let Arg::Tensor(out) = &mut call.args[position] {
                *out = Array::junk(
                    out.dtype,
                    &out.shape.iter().map(|size| size + 1).collect::<Vec<_>>(),
                );
            }
        }
        expect_results(&call, expected)
    });
}

#[test]
fn an_output_on_a_reusable_input_gets_the_same_bits() {
    let mut tried = 0;
    assert_each(|call, expected| {
        for position in call.positions_of(&[Role::Reuse]) {
            let Arg::Tensor(input) = &call.args[position] else { continue };
            if (input.dtype.size(), input.bytes.len())
                == (expected[0].dtype.size(), expected[0].bytes.len())
            {
                tried += 1;
                if (Invocation { in_place: Some(position), ..call.clone() }).run() != call.run() {
                    return Err(format!("differs in place on argument {position}"));
                }
            }
        }
        Ok(())
    });
    assert!(tried > 300, "{tried}");
}

#[test]
fn an_index_out_of_range_or_a_division_by_zero_is_an_error() {
    let mut tried = 0;
    for Sample { line, call, .. } in SAMPLES.iter().filter(|sample| sample.results.is_none()) {
        let outcome = run_with_roomy_outputs(&mut call.clone());
        let refused = matches!(
            outcome,
            Err(Some(KernelError::IndexOutOfRange { .. } | KernelError::DivisionByZero))
        );
        assert!(refused, "line {line}, {}: {outcome:?}", call.operator.name());
        tried += 1;
    }
    assert!(tried > 0);
}

#[test]
fn every_operator_that_pytorch_can_run_has_samples() {
    let sampled: HashSet<_> = SAMPLES.iter().map(|sample| sample.call.operator.name()).collect();
    let exempt = [
        // These are not PyTorch's.
        "arenite::",
        "dim_order_ops::",
        "et_copy::",
        "executorch_prim::",
        "_nop.",
        "::mixed_",
        "decomposed::add.",
        // An export among the fixtures checks this against torchvision.
        "torchvision::",
        // These give a number, or leave their output undefined.
        "::sym_",
        "::_local_scalar_dense",
        "::empty.",
    ];
    let missing: Vec<_> = all_operators()
        .map(Operator::name)
        .filter(|name| !sampled.contains(name) && !exempt.iter().any(|part| name.contains(part)))
        .collect();
    assert_eq!(missing, [""; 0]);
}
