//! Imports a `.tflite`, compiles it, and runs the program.

#![no_main]

use std::sync::Arc;

use arenite::emitter::Graph;
use arenite_fuzz::{compile, run, target};

target!(|bytes| {
    let methods = Graph::from_tflite(Arc::new(bytes.to_vec()), &Default::default()).ok()?;
    run(&compile(methods, bytes.len())?)
});
