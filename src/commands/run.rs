//! `arenite run`

use std::io::{self, Write};
use std::path::PathBuf;

use arenite_emitter::verify::{Verdict, verify};
use arenite_runtime::{ModelError, ops};

use super::numbers::non_negative;
use super::shared::{Plan, SessionArgs, check_outputs};
use super::tracing::TraceArgs;
use super::{Failure, Outcome, Result, terminal};
use crate::inspect::Ram;
use crate::{Array, Call, CallError, Calls, Error, Names, Session, Text, Tolerance};

#[derive(clap::Args)]
pub(super) struct Args {
    #[command(flatten)]
    session: SessionArgs,
    /// Save the outputs as call<i>.out<k>, in place of printing them
    #[arg(short, long, value_name = "FILE.npz")]
    output: Option<PathBuf>,
    /// Stop at the first read that would see a wrong value, and explain it
    #[arg(long, conflicts_with_all = ["dump", "against"])]
    checked: bool,
    /// Relative tolerance for recorded outputs, and for --against
    #[arg(long, default_value_t = Tolerance::default().rtol, value_parser = non_negative)]
    rtol: f64,
    /// Absolute tolerance for the same
    #[arg(long, default_value_t = Tolerance::default().atol, value_parser = non_negative)]
    atol: f64,
    /// Let each quantized output be this many of its levels further off
    #[arg(long, value_name = "N", default_value_t = 0)]
    levels: u16,
    #[command(flatten)]
    tracing: TraceArgs,
}

pub(super) fn execute(args: &Args, out: &mut dyn Write) -> Result<Outcome> {
    let outcome = make_calls(args, out);
    let Err(Failure::Library(error)) = &outcome else { return outcome };
    match error.root() {
        Error::Call { cause: CallError::Corruption(_), .. } => terminal::say("corruption", error),
        // Some faults keep a program from loading at all.
        Error::Model(ModelError::Load(_)) if args.checked => {
            let files = args.session.program.open()?;
            match verify(&files.program()?, ops::ALL) {
                Ok(report) if report.verdict == Verdict::Violation => {
                    terminal::say("corruption", format_args!("the program cannot run\n{report}"));
                }
                _ => return outcome,
            }
        }
        _ => return outcome,
    }
    Ok(Outcome::Finding)
}

fn make_calls(args: &Args, out: &mut dyn Write) -> Result<Outcome> {
    let inputs = args.session.paths().chain(args.tracing.against.as_deref());
    check_outputs(args.output.iter().chain(&args.tracing.dump), inputs)?;
    let looks_for_faults = args.checked || args.tracing.against.is_some();
    let plan = if looks_for_faults { Plan::AsItIs } else { Plan::Sound };
    let (session, calls) = args.session.open(args.tracing.max_steps(), plan)?;
    let mut session = session.checking(args.checked);
    let tolerance = Tolerance { rtol: args.rtol, atol: args.atol };
    let (mut saved, mut differences) = (Vec::new(), Vec::new());
    let mut tracer = args.tracing.open(&args.session, &session, tolerance)?;

    let progress = terminal::bar("calls", calls.len());
    for (index, call) in calls.iter().enumerate() {
        let outputs = tracer.call(&mut session, call)?;
        // A recording may lack the mutated inputs. Whatever else it lacks is at the end.
        let compared = outputs.len().min(session.mutated_inputs() + call.recorded.len());
        let names = (args.levels > 0).then(|| Names::of(session.model().method().meta()));
        let step = |output: usize| {
            let quantized = names.as_ref()?.quantized();
            quantized
                .outputs
                .get(&output)
                .map(|_| 1.0)
                .or(quantized.output_steps.get(&output).copied())
        };
        let slack = |output| step(output).unwrap_or(0.0) * f64::from(args.levels);
        let found = tolerance.compare_with_slack(&outputs[..compared], &call.recorded, slack);
        differences.extend(found.into_iter().map(|difference| (index, difference)));
        if args.output.is_some() {
            saved.push(Call { recorded: outputs, ..Call::default() });
        } else {
            progress.suspend(|| print_call(out, index, &session, &outputs))?;
        }
        progress.inc(1);
    }
    drop(progress);

    match &args.output {
        Some(path) => {
            crate::write_atomically(path, |file| Calls::from_iter(saved).write_npz(file))?
        }
        None => print_memory(out, &session)?,
    }
    for (index, difference) in &differences {
        terminal::say("mismatch", format_args!("call {index}: {difference}"));
    }
    let compared: usize = calls.iter().map(|call| call.recorded.len()).sum();
    if compared > 0 && differences.is_empty() {
        let Tolerance { rtol, atol } = tolerance;
        let levels =
            if args.levels > 0 { format!(", levels {}", args.levels) } else { String::new() };
        let verdict =
            format_args!("all {compared} recorded outputs (rtol {rtol}, atol {atol}{levels})");
        terminal::say("match", verdict);
    }
    let agrees = tracer.finish()?;
    Ok(if differences.is_empty() && agrees { Outcome::Fine } else { Outcome::Finding })
}

fn print_call(
    out: &mut dyn Write,
    index: usize,
    session: &Session,
    outputs: &[Array],
) -> io::Result<()> {
    writeln!(out, "call {index} ({})", Text(session.model().method().meta().name()))?;
    for (position, (array, name)) in outputs.iter().zip(session.output_names()).enumerate() {
        let name = name.unwrap_or_else(|| format!("out{position}"));
        write!(out, "  {}: {} =", Text(&name), array.type_name())?;
        match array.to_string() {
            text if text.contains('\n') => writeln!(out, "\n    {}", text.replace('\n', "\n    "))?,
            text => writeln!(out, " {text}")?,
        }
    }
    out.flush()
}

fn print_memory(out: &mut dyn Write, session: &Session) -> Result<()> {
    let meta = session.model().method().meta();
    writeln!(out, "memory of {}: {}", Text(meta.name()), Ram::of(meta)?)?;
    Ok(out.flush()?)
}
