//! Programs of each format version and target, as they were written then. They never change.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use arenite::runtime::format::fields::FORMAT_VERSION;
use arenite::runtime::ops;

use crate::harness::Folder;

const TARGETS: [&str; 3] = ["portable", "host", "mcu"];

fn cases() -> impl Iterator<Item = PathBuf> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden");
    let versions = (1..=FORMAT_VERSION).map(move |version| root.join(version.to_string()));
    versions.flat_map(|version| fs::read_dir(version).unwrap()).map(|case| case.unwrap().path())
}

/// A case lacks a target that would add no operator.
fn targets(folder: &Folder) -> impl Iterator<Item = &'static str> {
    TARGETS.into_iter().filter(|target| folder.path(&format!("{target}.pte")).exists())
}

#[test]
fn every_golden_program_is_proved_and_gives_its_recorded_answers() {
    for folder in cases().map(|case| Folder::copying([case])) {
        let facts: serde_json::Value = serde_json::from_slice(&folder.read("case.json")).unwrap();
        for target in targets(&folder) {
            folder.succeeds(&format!("verify {target}.pte --strict"));
            let tolerance = format!("--rtol 0 --atol {}", facts["atol"]);
            folder.succeeds(&format!("run {target}.pte --calls calls.npz --checked {tolerance}"));
        }
    }
}

#[test]
fn each_of_our_own_operators_is_in_a_golden_program() {
    let ours = ops::ALL.iter().copied().flatten().map(|operator| operator.name());
    let mut missing: BTreeSet<_> = ours.filter(|name| name.starts_with("arenite::")).collect();
    for folder in cases().map(|case| Folder::copying([case])) {
        for target in targets(&folder) {
            let listing = folder.succeeds(&format!("inspect {target}.pte")).stdout;
            missing.retain(|name| !listing.contains(name));
        }
    }
    assert!(missing.is_empty(), "add a case to make_golden.py for {missing:?}");
}
