//! A program's methods together with its files and their memory.

mod bytes;
mod checked;
mod error;
mod expansion;
mod files;
mod loaded;

use std::collections::BTreeMap;
use std::path::Path;
use std::string::String;
use std::vec::Vec;

pub use bytes::Bytes;
use checked::OwnedChecker;
pub use error::ModelError;
pub use files::ProgramFiles;
use loaded::Loaded;

use crate::{
    EValue, Executed, LoadError, Method, Operator, OperatorSet, Progress, RunError, Tensor,
    TensorMut, ops,
};

/// A program that is ready to run, with memory of its own.
///
/// ```
/// use arenite_runtime::{Model, Tensor};
///
/// # fn main() -> Result<(), Box<dyn std::error::Error>> {
/// # std::env::set_current_dir("tests")?;
/// let mut model = Model::open("model.pte")?;
/// model.set_input(0, Tensor::new(&[1, 3], &[0.5_f32, 1.0, 2.0])?)?;
/// model.execute()?;
/// let scores: &[f32] = model.output_tensor(0)?.data()?;
/// # assert!(scores.len() == 3 && scores.is_sorted());
/// # Ok(()) }
/// ```
pub struct Model {
    selected: Loaded,
    /// The other methods that are loaded, in the order in which they were last selected.
    resting: Vec<Loaded>,
    operators: Vec<&'static [Operator]>,
    /// By method, from its first checked call.
    checkers: BTreeMap<String, OwnedChecker>,
    threads: usize,
    step_limit: Option<usize>,
}

impl Model {
    /// Reads a `.pte` or `.bpte` file, and loads its method `forward`.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ModelError> {
        Self::load(Bytes::open(path)?, "forward", ops::ALL)
    }

    /// Loads one method of a program, which is given as [`Bytes`] or as [`ProgramFiles`].
    pub fn load(
        files: impl Into<ProgramFiles>,
        method: &str,
        operators: OperatorSet<'_>,
    ) -> Result<Self, ModelError> {
        let selected = Loaded::load(&files.into(), method, operators)?;
        Ok(Self {
            selected,
            resting: Vec::new(),
            operators: operators.to_vec(),
            checkers: BTreeMap::new(),
            threads: 1,
            step_limit: None,
        })
    }

    /// Directs the following calls to another method, which is loaded the first time.
    ///
    /// Each method keeps its state while others run. State that has the same name, dtype and shape
    /// in several methods is shared: it is copied over here, so any plan of the arenas will do.
    pub fn select(&mut self, method: &str) -> Result<(), ModelError> {
        let is_wanted = |loaded: &Loaded| loaded.borrow_dependent().meta().name() == method;
        if is_wanted(&self.selected) {
            return Ok(());
        }
        let (first_newer, wanted) = match self.resting.iter().position(is_wanted) {
            Some(position) => (position, self.resting.remove(position)),
            None => {
                let mut loaded = Loaded::load(self.files(), method, &self.operators)?;
                loaded.set_threads(self.threads)?;
                (0, loaded)
            }
        };
        self.resting.push(core::mem::replace(&mut self.selected, wanted));
        Ok(self.selected.take_over_state(&self.resting[first_newer..])?)
    }

    /// For every method; see [`Method::set_threads`].
    pub fn set_threads(&mut self, threads: usize) -> Result<(), ModelError> {
        self.threads = threads;
        let mut methods = self.resting.iter_mut().chain([&mut self.selected]);
        methods.try_for_each(|loaded| loaded.set_threads(threads))
    }

    /// The files that it was loaded from.
    pub fn files(&self) -> &ProgramFiles {
        self.selected.files()
    }

    /// The selected method, for all that needs no `&mut`.
    pub fn method(&self) -> &Method<'_> {
        self.selected.borrow_dependent()
    }

    /// See [`Method::set_input`].
    pub fn set_input<'v>(
        &mut self,
        input: usize,
        given: impl Into<EValue<'v>>,
    ) -> Result<(), RunError> {
        self.selected.with_dependent_mut(|_, method| method.set_input(input, given))
    }

    /// See [`Method::input_mut`].
    pub fn input_mut(&mut self, input: usize, shape: &[usize]) -> Result<TensorMut<'_>, RunError> {
        self.selected.with_dependent_mut(|_, method| method.input_mut(input, shape))
    }

    /// See [`Method::execute`].
    pub fn execute(&mut self) -> Result<(), RunError> {
        let Some(limit) = self.step_limit else {
            return self.selected.with_dependent_mut(|_, method| method.execute());
        };
        if self.execute_at_most(limit)? == Progress::Finished {
            return Ok(());
        }
        self.cancel();
        Err(RunError::StepLimit { limit })
    }

    /// Cancels any later call that takes more instructions than this, unless it is made with
    /// [`execute_at_most`](Self::execute_at_most). By default a call may loop for ever.
    pub fn limit_steps(&mut self, limit: usize) {
        self.step_limit = Some(limit);
    }

    /// What [`limit_steps`](Self::limit_steps) has set.
    pub fn step_limit(&self) -> Option<usize> {
        self.step_limit
    }

    /// See [`Method::cancel`].
    pub fn cancel(&mut self) {
        self.selected.with_dependent_mut(|_, method| method.cancel());
    }

    /// See [`Method::execute_at_most`].
    pub fn execute_at_most(&mut self, budget: usize) -> Result<Progress, RunError> {
        self.selected.with_dependent_mut(|_, method| method.execute_at_most(budget))
    }

    /// See [`Method::execute_observed`].
    pub fn execute_observed(&mut self, hook: impl FnMut(Executed<'_>)) -> Result<(), RunError> {
        self.selected.with_dependent_mut(|_, method| method.observe_within(self.step_limit, hook))
    }

    /// See [`Method::output`].
    pub fn output(&self, index: usize) -> Result<EValue<'_>, RunError> {
        self.method().output(index)
    }

    /// See [`Method::output_tensor`].
    pub fn output_tensor(&self, index: usize) -> Result<Tensor<'_>, RunError> {
        self.method().output_tensor(index)
    }

    /// See [`Method::set_state`].
    pub fn set_state(&mut self, value: usize, state: Tensor<'_>) -> Result<(), RunError> {
        self.selected.with_dependent_mut(|_, method| method.set_state(value, state))
    }

    /// Resets every method; see [`Method::reset`].
    pub fn reset(&mut self) -> Result<(), LoadError> {
        self.checkers.clear();
        let mut methods = self.resting.iter_mut().chain([&mut self.selected]);
        methods.try_for_each(|loaded| loaded.with_dependent_mut(|_, method| method.reset()))
    }
}
