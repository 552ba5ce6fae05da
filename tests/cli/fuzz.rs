//! A short, seeded run of each fuzz target, with no libFuzzer.

#[path = "../../fuzz/src/targets.rs"]
mod targets;

use std::fs;

use crate::harness::form;
use crate::mutate::Mutator;
use crate::mutate::archive::members;

const MUTANTS: u64 = 200;

/// The seed itself must get through, or its mutants would test only the first check.
fn fuzz(target: fn(&[u8]) -> Option<()>, seed: &[u8]) {
    assert_eq!(target(seed), Some(()));
    let refused = (0..MUTANTS).filter(|&nth| target(&Mutator::new(nth).mutant(seed)).is_none());
    assert!(refused.count() > 0);
}

fn read(name: &str) -> Vec<u8> {
    fs::read(form(name)).unwrap()
}

#[test]
fn no_mutant_of_a_program_makes_a_target_panic() {
    fuzz(targets::pte, &read("pte_sibling_conds/model.pte"));
    fuzz(targets::run, &read("pte_dynamic_scan/model.pte"));
    fuzz(targets::bpte, &read("bpte_bundled/model.bpte"));
    fuzz(targets::ptd, &read("pte_external_weights/model.ptd"));
}

#[test]
fn no_mutant_of_a_model_makes_a_target_panic() {
    fuzz(targets::pt2, &read("../exports/narrow_weights/model.pt2"));
    fuzz(targets::tflite, &read("../tflite/control/model.tflite"));
    let member = |archive: &[u8], ending| {
        members(archive).unwrap().into_iter().find(|(name, _)| name.ends_with(ending)).unwrap().1
    };
    let weights = member(&read("pt2_older_layouts/flat.pt2"), "state_dict.pt");
    fuzz(targets::pickle, &member(&weights, "data.pkl"));
}

#[test]
fn no_mutant_of_a_table_or_of_arrays_makes_a_target_panic() {
    fuzz(targets::csv, b"id,lower,upper,size,alignment,gaps\na,0,9,64,8,2-4\nb,3,12,32,1,\n");
    fuzz(targets::arrays, &read("numpy_arrays/fortran.npy"));
    fuzz(targets::arrays, &read("../exports/decoder/calls.npz"));
}
