//! Keeps a program of another exporter from giving wrong values.

use std::collections::BTreeSet;

use arenite_emitter::verify::{Verdict, verify};
use arenite_emitter::{Options, Target, compile, has_unnamed_shared_state};
use arenite_runtime::{Bytes, LoadError, MethodMeta, ProgramFiles, usage};

use crate::{Error, Text, lift_program};

/// The verifier gives only the first fault of each value, so this one could hide another.
const NO_INITIAL_VALUE: &str = "the program lacks the initial value of its state";

/// A program that is safe to run.
#[derive(Debug)]
#[non_exhaustive]
pub struct Sound {
    /// The files as they were, or else the program that was made of them.
    pub files: ProgramFiles,
    /// What to tell the user, if it was repaired.
    pub repair: Option<String>,
}

impl Sound {
    /// Compiles a program anew, in memory, if running it as it is could give wrong values. If that
    /// cannot be done either, the error says why.
    pub fn of(files: ProgramFiles) -> Result<Self, Error> {
        let mut options = Options::default();
        options.target = Target::Host;
        let Some(fault) = fault_of(&files, &options)? else {
            return Ok(Self { files, repair: None });
        };
        let repaired = lift_program(&files, &options)
            .and_then(|lifted| Ok(compile(lifted.methods, &options)?))
            .map_err(|cause| Error::Unsound { fault, cause: Box::new(cause) })?;
        // Repair cannot bring those values back, and they have a warning of their own.
        let repair = (fault != NO_INITIAL_VALUE).then(|| {
            format!(
                "{fault}, so it was repaired in memory; `arenite compile` writes a repaired file"
            )
        });
        Ok(Self { files: Bytes::copy_of(&repaired.to_bytes())?.into(), repair })
    }
}

fn fault_of(files: &ProgramFiles, options: &Options) -> Result<Option<&'static str>, LoadError> {
    let program = files.program()?;
    // Ours were proved when they were written, and have a checksum.
    if program.is_made_by_arenite() {
        return Ok(None);
    }
    let mut methods = program.methods()?.flatten();
    Ok(if has_unnamed_shared_state(&program)? {
        Some("the program's methods share state that has no names")
    } else if methods.any(|meta| usage::strides_another_dim_order(&meta)) {
        Some("the program takes strides of a tensor that is not row-major")
    } else {
        let report = verify(&program, options.operators)?;
        match report.verdict {
            Verdict::Violation
                if report.findings.iter().all(|it| it.kind == "no-initial-value") =>
            {
                Some(NO_INITIAL_VALUE)
            }
            Verdict::Violation => Some("the program's memory plan can corrupt a value"),
            Verdict::Unknown => Some("the program's memory plan is too involved to prove"),
            Verdict::Proved | Verdict::Assumed => None,
        }
    })
}

/// What to tell a user who calls these methods, if their file lacks the initial value of some state.
pub fn missing_initial_values(methods: &[MethodMeta<'_>]) -> Result<Option<String>, LoadError> {
    let mut labels = BTreeSet::new();
    for meta in methods {
        for state in usage::state_of(meta)?.iter().filter(|it| !it.has_data() && it.numel() > 0) {
            let unnamed = || format!("%{} of {}", state.index(), Text(meta.name()));
            labels.insert(state.name().map_or_else(unnamed, |name| format!("{name:?}")));
        }
    }
    Ok((!labels.is_empty()).then(|| {
        format!(
            "the program lacks the initial value of its state ({}), which therefore starts at \
             zero; to keep that value, compile the model's .pt2 with arenite",
            Vec::from_iter(labels).join(", ")
        )
    }))
}
