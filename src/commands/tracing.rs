//! The flags of `arenite run` that look inside a call.

use std::path::{Path, PathBuf};

use super::shared::{MAX_STEPS, MAX_TRACED_STEPS, SessionArgs};
use super::{Result, terminal};
use crate::{Array, Call, Error, Names, Session, Tolerance, Trace};

#[derive(clap::Args)]
pub(super) struct TraceArgs {
    /// Save every intermediate value, as call<i>.<node>[<trip>]
    #[arg(long, value_name = "FILE.npz")]
    pub(super) dump: Option<PathBuf>,
    /// Name the first value that differs in another program of the model, or in its .pt2
    #[arg(long, value_name = "REFERENCE")]
    pub(super) against: Option<PathBuf>,
}

/// Makes calls, and does with their intermediate values what the flags ask.
pub(super) struct Tracer<'a> {
    dump: Option<(&'a Path, Vec<Trace>)>,
    reference: Option<Reference<'a>>,
}

struct Reference<'a> {
    path: &'a Path,
    session: Session,
    tolerance: Tolerance,
    calls: usize,
    agreeing: usize,
    finding: Option<String>,
}

impl TraceArgs {
    /// How many instructions a call may take by default.
    pub(super) fn max_steps(&self) -> usize {
        if self.dump.is_some() || self.against.is_some() { MAX_TRACED_STEPS } else { MAX_STEPS }
    }

    pub(super) fn open(
        &self,
        args: &SessionArgs,
        session: &Session,
        tolerance: Tolerance,
    ) -> Result<Tracer<'_>> {
        let open = |path| {
            let session = args.open_reference(path, session)?;
            Result::Ok(Reference { path, session, tolerance, calls: 0, agreeing: 0, finding: None })
        };
        let reference = self.against.as_deref().map(open).transpose()?;
        Ok(Tracer { dump: self.dump.as_deref().map(|path| (path, Vec::new())), reference })
    }
}

impl Tracer<'_> {
    pub(super) fn call(&mut self, session: &mut Session, call: &Call) -> Result<Vec<Array>> {
        let reference = self.reference.as_mut().filter(|reference| reference.finding.is_none());
        if reference.is_none() && self.dump.is_none() {
            return Ok(session.call(call)?);
        }
        let trace = session.trace(call)?;
        if let Some(reference) = reference {
            reference.compare(&trace, session, call)?;
        }
        let outputs = trace.outputs.clone();
        if let Some((_, traces)) = &mut self.dump {
            traces.push(trace);
        }
        Ok(outputs)
    }

    /// Writes the dump, and says whether the programs agree.
    pub(super) fn finish(self) -> Result<bool> {
        if let Some((path, traces)) = self.dump {
            crate::write_atomically(path, |file| Trace::write_npz(&traces, file))?;
        }
        let Some(Reference { path, agreeing, finding, .. }) = self.reference else {
            return Ok(true);
        };
        match &finding {
            Some(finding) => terminal::say("mismatch", finding),
            None => terminal::say(
                "match",
                format_args!("{agreeing} values agree with {}", path.display()),
            ),
        }
        Ok(finding.is_none())
    }
}

impl Reference<'_> {
    fn compare(&mut self, trace: &Trace, traced: &Session, call: &Call) -> Result<()> {
        let wanted = Error::in_file(self.path, || self.session.trace(call))?;
        let comparison = trace.compare(&wanted, self.tolerance);
        self.finding = comparison.first.map(|first| {
            let names = Names::of(traced.model().method().meta());
            format!("call {}: {}", self.calls, first.with_source(&names))
        });
        self.agreeing += comparison.agreeing;
        self.calls += 1;
        Ok(())
    }
}
