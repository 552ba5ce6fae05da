//! The module `arenite._native`: the library `arenite`, on flat lists of arrays.
//!
//! Nested arguments, exporting and all else that is easier said in Python are in `../arenite`, where
//! `_native.pyi` describes this module.

mod arrays;
mod caller;
mod calls;
mod compile;
mod dlpack;
mod error;
mod files;
mod instance;
mod plan;
mod values;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use std::ffi::OsString;

    use pyo3::prelude::*;

    #[pymodule_export]
    use super::caller::Caller;
    #[pymodule_export]
    use super::calls::write_calls;
    #[pymodule_export]
    use super::compile::compile;
    #[pymodule_export]
    use super::files::Files;
    #[pymodule_export]
    use super::instance::{Instance, note_fork};
    #[pymodule_export]
    use super::plan::plan;

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn run_command(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
        py.detach(|| arenite::run_command(arguments))
    }
}
