//! Joins the [`targets`] to libFuzzer.

#[path = "../../tests/common/mod.rs"]
mod common;
#[path = "../../tests/mutate/mod.rs"]
mod mutate;
pub mod targets;

/// Declares a target, whose inputs are mutated with regard to their structure.
#[macro_export]
macro_rules! target {
    ($name:ident) => {
        libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
            $crate::targets::$name(bytes);
        });
        libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max: usize, seed: u32| {
            $crate::mutate_in_place(data, size, max, seed)
        });
    };
}

pub fn mutate_in_place(data: &mut [u8], size: usize, max_size: usize, seed: u32) -> usize {
    let mut mutator = mutate::Mutator::new(seed.into());
    mutator.blind = |bytes, _| {
        let (size, room) = (bytes.len(), bytes.len() + 64);
        bytes.resize(room, 0);
        let size = libfuzzer_sys::fuzzer_mutate(bytes, size, room);
        bytes.truncate(size);
    };
    let mutant = mutator.mutant(&data[..size]);
    let size = mutant.len().min(max_size);
    data[..size].copy_from_slice(&mutant[..size]);
    size
}
