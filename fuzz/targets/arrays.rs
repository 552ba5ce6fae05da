//! Reads a `.npy` or an `.npz`, and prints, converts and saves what it holds.

#![no_main]

use std::hint::black_box;

use arenite::runtime::DType;
use arenite::{Array, Call, Calls};
use arenite_fuzz::target;

target!(|bytes| {
    let calls = match Array::read_npy(bytes) {
        Ok(array) => Calls::from_iter([Call::new([array])]),
        Err(_) => Calls::from_npz(bytes).ok()?,
    };
    for (_, array) in calls.iter().flat_map(|call| &call.inputs) {
        black_box((array.to_string(), array.converted(DType::I32).ok()));
    }
    calls.write_npz(std::io::sink()).ok()
});
