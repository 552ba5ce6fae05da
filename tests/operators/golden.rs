//! The calls of our own operators in the golden programs, which hold every one of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use arenite_runtime::Bytes;
use arenite_runtime::format::fields::FORMAT_VERSION;
use arenite_runtime::format::{Instruction, MethodMeta, Program, Value};

use crate::invocation::{Arg, Array, Invocation, all_operators};
use crate::leads::noise;

/// A constant has its own elements, and any other tensor has noise.
fn arg(method: &MethodMeta<'_>, value: usize) -> Arg {
    match method.value(value).unwrap() {
        Value::Scalar(number) => Arg::Number(number),
        Value::Str(text) => Arg::Text(text.into()),
        Value::Ints(items) | Value::Tensors(items) => {
            Arg::List(items.iter().map(|item| arg(method, item)).collect())
        }
        Value::Tensor(tensor) => match method.program().tensor_data(&tensor).unwrap() {
            Some(bytes) => Arg::Tensor(Array {
                dtype: tensor.dtype(),
                shape: tensor.shape().to_vec(),
                bytes: bytes.into(),
            }),
            None => noise(tensor.dtype(), &tensor.shape(), 100.0),
        },
        _ => Arg::None,
    }
}

/// One call for each operator and each mix of dtypes that it is called with.
pub(crate) fn good_calls() -> impl Iterator<Item = Invocation> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/golden/{FORMAT_VERSION}"));
    let entries = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = entries(&root).flat_map(|case| entries(&case)).collect();
    paths.sort();
    let mut calls = BTreeMap::new();
    for path in paths.iter().filter(|path| path.extension().is_some_and(|it| it == "pte")) {
        let bytes = Bytes::copy_of(&fs::read(path).unwrap()).unwrap();
        let method = Program::parse(&bytes).unwrap().method("forward").unwrap();
        for instruction in method.instructions() {
            let Instruction::Kernel { operator, args } = instruction.unwrap() else { continue };
            let name = method.operator(operator).unwrap();
            let operator = all_operators().find(|it| it.name_and_overload() == name).unwrap();
            let args = args.iter().take(operator.parameters().count());
            let dtypes = args
                .clone()
                .filter_map(|it| method.value(it).unwrap().tensor())
                .map(|it| it.dtype().to_string());
            if operator.name().starts_with("arenite::") {
                let call = || Invocation::new(operator, args.map(|it| arg(&method, it)).collect());
                calls.entry((operator.name(), dtypes.collect::<String>())).or_insert_with(call);
            }
        }
    }
    calls.into_values()
}
