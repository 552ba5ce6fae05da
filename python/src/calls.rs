//! Calls that own their arrays, and the files that hold them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use arenite::{Call, Calls, InputKey};
use numpy::PyUntypedArray;
use pyo3::prelude::*;

use crate::arrays::from_numpy;
use crate::error::Result;

type Arrays<'py> = Vec<Bound<'py, PyUntypedArray>>;
type Inputs<'py> = BTreeMap<usize, Bound<'py, PyUntypedArray>>;

#[pyfunction]
pub(crate) fn write_calls(path: PathBuf, calls: Vec<(Inputs<'_>, Arrays<'_>)>) -> Result<()> {
    let recorded = |(inputs, outputs): &(Inputs<'_>, Arrays<'_>)| {
        let mut call = call_of(inputs)?;
        call.recorded = outputs.iter().map(from_numpy).collect::<Result<_>>()?;
        Ok(call)
    };
    let all = calls.iter().map(recorded).collect::<Result<Calls>>()?;
    Ok(arenite::write_atomically(path, |file| all.write_npz(file))?)
}

pub(crate) fn call_of(inputs: &Inputs<'_>) -> Result<Call> {
    let mut call = Call::default();
    for (&position, array) in inputs {
        call.inputs.push((InputKey::Position(position), from_numpy(array)?));
    }
    Ok(call)
}
