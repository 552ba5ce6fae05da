//! A program with memory of its own.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use arenite::runtime::{Method, Progress};
use arenite::{Names, Session, Tolerance, Trace};
use numpy::PyUntypedArray;
use parking_lot::ReentrantMutex;
use pyo3::prelude::*;
use pyo3::sync::MutexExt;
use pyo3::types::{PyList, PyTuple};

use crate::arrays::{from_numpy, to_numpy};
use crate::calls::call_of;
use crate::error::{Error, Result, misuse};
use crate::files::Files;
use crate::values::{Input, to_python};

/// A call looks at the clock after this many instructions,
const INSTRUCTIONS_PER_LOOK: usize = 32;
/// and lets Python handle signals when this much time has passed.
const TIME_PER_SIGNAL_CHECK: Duration = Duration::from_millis(50);

type Ndarray<'py> = Bound<'py, PyUntypedArray>;

#[pyclass(frozen, module = "arenite._native")]
pub(crate) struct Instance {
    session: ReentrantMutex<RefCell<Session>>,
    /// What [`FORKS`] was when a thread last took its turn.
    forks: AtomicUsize,
}

/// The forks between the process that imported the module and this one.
static FORKS: AtomicUsize = AtomicUsize::new(0);

#[pyfunction]
pub(crate) fn note_fork() {
    FORKS.fetch_add(1, Relaxed);
}

#[pymethods]
impl Instance {
    #[new]
    fn new(
        py: Python<'_>,
        files: &Files,
        method: &str,
        convert: bool,
        threads: i64,
        max_steps: Option<usize>,
    ) -> Result<Self> {
        let limit = Method::MAX_THREADS;
        let Some(threads) = usize::try_from(threads).ok().filter(|n| (1..=limit).contains(n))
        else {
            return misuse(&format!("`threads` is {threads}; choose from 1 to {limit}"));
        };
        let mut session = py.detach(|| Session::new(files.0.clone(), Some(method)))?;
        session.model_mut().set_threads(threads)?;
        if let Some(limit) = max_steps {
            session.model_mut().limit_steps(limit);
        }
        let session = ReentrantMutex::new(RefCell::new(session.converting(convert)));
        Ok(Self { session, forks: FORKS.load(Relaxed).into() })
    }

    pub(crate) fn call<'py>(
        &self,
        method: &str,
        inputs: &Bound<'py, PyTuple>,
    ) -> Result<Bound<'py, PyList>> {
        let py = inputs.py();
        let inputs: Vec<_> = inputs.iter().map(Input::of).collect::<Result<_>>()?;
        let torch = inputs.iter().find_map(Input::torch);
        self.in_turn(py, |session| {
            session.model_mut().select(method)?;
            session.start(&inputs.iter().map(Input::value).collect::<Vec<_>>())?;
            while py.detach(|| run_a_while(session))? != Progress::Finished {
                py.check_signals().inspect_err(|_| session.model_mut().cancel())?;
            }

            let (model, outputs) = (session.model(), PyList::empty(py));
            for position in 0..model.method().meta().outputs().len() {
                outputs.append(to_python(py, model.output(position)?, torch)?)?;
            }
            Ok(outputs)
        })
    }

    fn reset(&self, py: Python<'_>) -> Result<()> {
        self.in_turn(py, |session| Ok(session.model_mut().reset()?))
    }

    fn state<'py>(&self, py: Python<'py>) -> Result<BTreeMap<String, Bound<'py, PyAny>>> {
        let state = self.in_turn(py, |session| Ok(session.state()?))?.into_iter();
        state.map(|(name, array)| Ok((name, to_numpy(py, array.tensor())?))).collect()
    }

    fn set_state(&self, py: Python<'_>, state: BTreeMap<String, Ndarray<'_>>) -> Result<()> {
        let state = state.into_iter().map(|(name, array)| Ok((name, from_numpy(&array)?)));
        let state = state.collect::<Result<_>>()?;
        self.in_turn(py, |session| Ok(session.set_state(&state)?))
    }

    fn first_difference(
        &self,
        py: Python<'_>,
        inputs: BTreeMap<usize, Ndarray<'_>>,
        reference: Vec<(String, Vec<usize>, Ndarray<'_>)>,
        rtol: f64,
        atol: f64,
    ) -> Result<Option<(String, String)>> {
        let call = call_of(&inputs)?;
        let reference = reference.into_iter();
        let reference =
            reference.map(|(name, trips, array)| Ok((name, trips, from_numpy(&array)?)));
        let reference = Trace::from_values(reference.collect::<Result<Vec<_>>>()?);

        self.in_turn(py, |session| {
            let first = session.trace(&call)?.compare(&reference, Tolerance { rtol, atol }).first;
            let names = Names::of(session.model().method().meta());
            Ok(first.map(|first| (first.label.clone(), first.with_source(&names))))
        })
    }
}

impl Instance {
    /// Another thread waits for its turn. A signal's handler runs within a call, so it cannot.
    fn in_turn<T>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut Session) -> Result<T>,
    ) -> Result<T> {
        let turn = match self.session.try_lock() {
            Some(turn) => turn,
            None if self.forks.load(Relaxed) == FORKS.load(Relaxed) => {
                self.session.lock_py_attached(py)
            }
            // The thread whose turn it is does not exist here.
            None => {
                let cause =
                    "this process was forked during another thread's call; use a new `instance()`";
                return Err(Error::new_err(cause).into());
            }
        };
        self.forks.store(FORKS.load(Relaxed), Relaxed);
        let busy = |_| Error::new_err("a call is under way; use the program once it has ended");
        work(&mut *turn.try_borrow_mut().map_err(busy)?)
    }
}

/// A short call never reads the clock.
fn run_a_while(session: &mut Session) -> std::result::Result<Progress, arenite::Error> {
    let mut began = None;
    loop {
        let progress = session.resume(INSTRUCTIONS_PER_LOOK)?;
        if progress == Progress::Finished
            || began.get_or_insert_with(Instant::now).elapsed() > TIME_PER_SIGNAL_CHECK
        {
            return Ok(progress);
        }
    }
}
