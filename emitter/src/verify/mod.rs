//! Shows that on every path through a program, each read sees the value it was meant to see.
//!
//! It reads the program's bytes and the operators' declarations, and shares no logic with the
//! planner. `docs/verification.md` says what a verdict covers.
//!
//! ```
//! use arenite_emitter::verify::{Verdict, verify};
//! use arenite_emitter::{Builder, Options, TensorType, args, compile};
//! use arenite_runtime::{DType, Program, ops};
//!
//! let mut b = Builder::new();
//! let x = b.input("x", TensorType::new(DType::F32, [2, 3]));
//! let y = b.pointwise("relu", args![x])?;
//! b.output("y", y);
//! let pte = compile([("forward", b.finish()?)], &Options::default())?.to_bytes();
//! assert_eq!(verify(&Program::parse(&pte)?, ops::ALL)?.verdict, Verdict::Proved);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub(crate) mod bands;
mod explain;
mod flow;
mod holdings;
mod paths;
mod report;
mod sharing;
mod state;
pub(crate) mod witness;

use std::mem::MaybeUninit;

use arenite_runtime::check::script::{Kind, Script};
use arenite_runtime::check::{Branch, CheckError, Fault, Moment};
use arenite_runtime::{LoadError, MethodMeta, OperatorSet, Program};
use explain::Explainer;
pub use report::{Bytes, Decision, Event, Finding, Report, Subject, Verdict};
use sharing::Sharing;

/// The most findings that are explained. The rest are counted.
const MAX_FINDINGS: usize = 50;

/// Verifies a program's checksum, and every method. The error is for a file that has no checksum
/// to say so, and is too damaged to read.
pub fn verify(program: &Program<'_>, operators: OperatorSet<'_>) -> Result<Report, LoadError> {
    let damaged = program.check_integrity() == Err(LoadError::WrongChecksum);
    let report = match verify_methods(program, operators) {
        Err(_) if damaged => Report::default(),
        report => report?,
    };
    Ok(Report { damaged, ..report }.with_verdict())
}

fn verify_methods(program: &Program<'_>, operators: OperatorSet<'_>) -> Result<Report, LoadError> {
    let mut verifier = Verifier {
        operators,
        report: Report::default(),
        budget: Budget(1 << 28),
        sharing: Sharing::default(),
    };
    let mut methods = Vec::new();
    for method in program.methods()? {
        let method = method?;
        match verifier.method(&method) {
            Ok(owners) => methods.push((method, owners)),
            Err(CheckError::Fault(fault)) => verifier.add(&method, &[fault], None),
            Err(why) => verifier.give_up(&method, why)?,
        }
        if verifier.budget.0 == 0 {
            break;
        }
    }
    for (method, owners) in &methods {
        match verifier.sharing.faults(method, owners, &mut verifier.budget) {
            Ok(faults) => verifier.add(method, &faults, None),
            Err(why) => verifier.give_up(method, why)?,
        }
    }
    Ok(verifier.report)
}

struct Verifier<'o> {
    operators: OperatorSet<'o>,
    report: Report,
    budget: Budget,
    sharing: Sharing,
}

/// The work that is left, in looks at one node of a state. It bounds the time and the memory that
/// any file can take.
struct Budget(usize);

impl Budget {
    fn spend(&mut self, work: usize) -> Result<(), CheckError> {
        self.0 = self.0.saturating_sub(work);
        if self.0 == 0 { Err(CheckError::TooLarge) } else { Ok(()) }
    }
}

impl Verifier<'_> {
    /// Verifies a method by itself, and gives those of its values that have bytes of their own.
    fn method(&mut self, method: &MethodMeta<'_>) -> Result<Vec<usize>, CheckError> {
        self.budget.spend(1024 + method.values().len() + method.instructions().len())?;
        let bytes = Script::memory_bytes(method).inspect_err(|why| {
            if *why == CheckError::TooLarge {
                self.budget.0 = 0;
            }
        })?;
        self.budget.spend(bytes / 8 + 1024 * method.operator_count()?)?;
        let mut memory = vec![MaybeUninit::uninit(); bytes];
        let script = Script::new(method, self.operators, &mut memory)?;
        self.report.instructions += method.instructions().len();
        if !script.witnessed {
            self.note_assumptions(&script);
        }
        let mut faults = self.sharing.add(method)?;
        faults.extend(flow::faults(&script, &mut self.budget)?);
        faults.extend(bands::faults(method, &mut self.budget)?);
        self.add(method, &faults, Some(&script));
        Ok((0..method.values().len()).filter(|&it| !script.values[it].cells.is_empty()).collect())
    }

    fn add(&mut self, method: &MethodMeta<'_>, faults: &[Fault], script: Option<&Script<'_>>) {
        let room = faults.len().min(MAX_FINDINGS - self.report.findings.len());
        self.report.more_findings += faults.len() - room;
        if room == 0 {
            return;
        }
        let (explainer, paths) = (Explainer::new(method), script.map(paths::Paths::new));
        self.report.findings.extend(faults[..room].iter().map(|fault| {
            let branches = paths.as_ref().map(|paths| paths.leading_to(fault));
            explainer.explain(fault, branches.unwrap_or_default())
        }));
    }

    fn give_up(&mut self, method: &MethodMeta<'_>, why: CheckError) -> Result<(), LoadError> {
        let reason = match why {
            CheckError::Load(LoadError::MissingOperator { index }) => {
                let (name, overload) = method.operator(index)?;
                let name = format!("{name}.{overload}");
                format!("nothing says what {name:?} reads and writes; declare that operator")
            }
            CheckError::Load(LoadError::Delegate { instruction }) => {
                format!(
                    "instruction {instruction} calls a delegate, whose memory is its own affair"
                )
            }
            CheckError::Load(damage) => return Err(damage),
            other => other.to_string(),
        };
        self.report.unknown.push(format!("method {:?}: {reason}", method.name()));
        Ok(())
    }

    fn note_assumptions(&mut self, script: &Script<'_>) {
        let has = |is: fn(Kind) -> bool| script.values.iter().any(|entry| is(entry.kind));
        let has_stacks = script.steps.iter().any(|step| matches!(step.moment, Moment::Before(_)));
        let assumptions = [
            (true, "the instructions are the intended ones, since there is no witness"),
            (
                has(|kind| matches!(kind, Kind::StaticView { .. })),
                "a tensor that nothing writes is a view of the last one before it with its bytes",
            ),
            (
                has(|kind| matches!(kind, Kind::State | Kind::BlankState)),
                "state is what has an initial value or a name, or is read before it is written",
            ),
            (has_stacks, "a loop that stacks its results writes every row"),
        ];
        for (applies, assumption) in assumptions {
            if applies && !self.report.assumptions.contains(&assumption) {
                self.report.assumptions.push(assumption);
            }
        }
    }
}

impl Finding {
    /// Explains a fault at which a checked call has stopped, after these branches.
    pub fn of(
        method: &MethodMeta<'_>,
        fault: &Fault,
        branches: impl IntoIterator<Item = Branch>,
    ) -> Self {
        Explainer::new(method).explain(fault, branches.into_iter().collect())
    }
}
