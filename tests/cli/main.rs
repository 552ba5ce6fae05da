//! The command as a user meets it. `fixtures/make_forms.py` makes the files, with PyTorch's answers.

#[path = "../common/mod.rs"]
mod common;
#[path = "../mutate/mod.rs"]
mod mutate;

mod bench;
mod compile;
mod embed;
mod forms_pt2;
mod forms_pte;
mod fuzz;
mod golden;
mod harness;
mod inputs;
mod inspect;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(unix)]
mod manual;
#[cfg(target_os = "linux")]
mod mutants;
mod near_misses;
mod outputs;
mod repair;
mod sample;
mod stopping;
mod tflite;
mod tracing;
mod verify;
