//! Makes calls from arrays, and explains a failure in the model's own names.

mod inputs;

use arenite_emitter::verify::Finding;
use arenite_runtime::check::CheckError;
use arenite_runtime::{EValue, Model, Program, ProgramFiles, Progress, RunError, ops};
use inputs::{Input, describe};

use crate::{Array, Call, CallError, Error, Names, Text};

/// One instance of a program, whose state lasts from call to call.
pub struct Session {
    model: Model,
    convert: bool,
    checked: bool,
    calls_made: usize,
    /// The instructions that `resume` has run of the present call.
    steps_taken: usize,
}

/// The only method, or else `forward`.
pub(crate) fn default_method<'a>(program: &Program<'a>) -> Result<&'a str, Error> {
    let names: Vec<_> = program.methods()?.flatten().map(|meta| meta.name()).collect();
    Ok(if let [only] = names[..] { only } else { "forward" })
}

impl From<Model> for Session {
    fn from(model: Model) -> Self {
        Self { model, convert: false, checked: false, calls_made: 0, steps_taken: 0 }
    }
}

impl Session {
    /// Loads a method: the one named, or else the only one, or else `forward`.
    pub fn new(files: ProgramFiles, method: Option<&str>) -> Result<Self, Error> {
        let default = default_method(&files.program()?)?;
        Ok(Model::load(files.clone(), method.unwrap_or(default), ops::ALL)?.into())
    }

    /// Says whether an input of another dtype is converted, as [`Array::converted`] does it.
    pub fn converting(self, convert: bool) -> Self {
        Self { convert, ..self }
    }

    /// Says whether a call stops at the first read of a wrong value, with
    /// [`CallError::Corruption`].
    pub fn checking(self, checked: bool) -> Self {
        Self { checked, ..self }
    }

    /// The model, with the method of the last call selected.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// The model, to change.
    pub fn model_mut(&mut self) -> &mut Model {
        &mut self.model
    }

    /// Makes a call, and gives its outputs, mutated inputs first. A number becomes an array with no
    /// dimensions, and `None` and strings are left out.
    pub fn call(&mut self, call: &Call) -> Result<Vec<Array>, Error> {
        self.call_by(call, Self::run)
    }

    /// The same, with `execute` to run the instructions.
    pub(crate) fn call_by(
        &mut self,
        call: &Call,
        execute: impl FnOnce(&mut Self) -> Result<(), CheckError>,
    ) -> Result<Vec<Array>, Error> {
        let inputs = self.prepare(call)?;
        let executed =
            self.set_inputs(&inputs).map_err(CheckError::from).and_then(|()| execute(self));
        let outputs = executed.and_then(|()| Ok(self.outputs()?));
        let outputs = outputs.map_err(|cause| {
            self.failure(match cause {
                CheckError::Run(cause) => self.explain(cause, &inputs),
                CheckError::Fault(fault) => {
                    let (meta, branches) = (self.model.method().meta(), self.model.branches());
                    CallError::Corruption(Box::new(Finding::of(meta, &fault, branches)))
                }
                other => CallError::Unchecked(Box::new(other)),
            })
        });
        self.calls_made += 1;
        outputs
    }

    /// Sets the inputs of the selected method from values that are only borrowed, by position.
    /// One that was fixed at export may be left out. [`resume`](Self::resume) then makes the call.
    #[doc(hidden)]
    pub fn start(&mut self, given: &[Option<EValue<'_>>]) -> Result<(), Error> {
        self.steps_taken = 0;
        let inputs = self.adapt_all(given)?;
        self.set_inputs(&inputs).map_err(|cause| self.failure(self.explain(cause, &inputs)))
    }

    /// Runs at most `budget` instructions of the call that was [started](Self::start). Once it has
    /// finished, its outputs are the [model](Self::model)'s.
    #[doc(hidden)]
    pub fn resume(&mut self, budget: usize) -> Result<Progress, Error> {
        let limit = self.model.step_limit().unwrap_or(usize::MAX);
        let budget = budget.min(limit.saturating_sub(self.steps_taken));
        self.steps_taken += budget;
        let progress = match self.model.execute_at_most(budget) {
            Ok(Progress::Paused { .. }) if self.steps_taken >= limit => {
                self.model.cancel();
                Err(RunError::StepLimit { limit })
            }
            other => other,
        };
        let progress = progress.map_err(|cause| self.failure(self.explain(cause, &[])));
        self.calls_made += usize::from(!matches!(progress, Ok(Progress::Paused { .. })));
        progress
    }

    /// The names of the outputs that the last call gave.
    pub fn output_names(&self) -> Vec<Option<String>> {
        let meta = self.model.method().meta();
        let names = Names::of(meta);
        (0..meta.outputs().len())
            .filter(|&at| {
                matches!(self.model.output(at), Ok(EValue::Tensor(_) | EValue::Scalar(_)))
            })
            .map(|at| names.output(at).map(str::to_owned))
            .collect()
    }

    /// How many of the first outputs are inputs, as those that the method mutates are.
    pub(crate) fn mutated_inputs(&self) -> usize {
        let meta = self.model.method().meta();
        let is_input = |&output: &usize| meta.inputs().iter().any(|input| input == output);
        meta.outputs().iter().take_while(is_input).count()
    }

    pub(crate) fn execute(&mut self, inputs: &[Input<'_>]) -> Result<(), CheckError> {
        self.set_inputs(inputs)?;
        self.run()
    }

    fn run(&mut self) -> Result<(), CheckError> {
        if self.checked { self.model.execute_checked() } else { Ok(self.model.execute()?) }
    }

    fn set_inputs(&mut self, inputs: &[Input<'_>]) -> Result<(), RunError> {
        let mut inputs = inputs.iter().enumerate();
        inputs.try_for_each(|(position, input)| self.model.set_input(position, input.value()))
    }

    fn outputs(&self) -> Result<Vec<Array>, RunError> {
        let mut arrays = Vec::new();
        for (position, value) in self.model.method().meta().outputs().iter().enumerate() {
            match self.model.output(position)? {
                EValue::Tensor(tensor) => {
                    arrays
                        .push(tensor.try_into().map_err(|cause| RunError::Value { value, cause })?);
                }
                EValue::Scalar(scalar) => arrays.push(Array::of_scalar(scalar)),
                _ => {}
            }
        }
        Ok(arrays)
    }

    fn explain(&self, cause: RunError, inputs: &[Input<'_>]) -> CallError {
        let names = self.names();
        let describe = |at: usize| (names.describe_input(at), describe(inputs[at].value()));
        match cause {
            RunError::FixedInput { input } => {
                let (input, given) = describe(input);
                CallError::FixedInput { input, given }
            }
            RunError::InputKind { input, .. }
            | RunError::InputRank { input, .. }
            | RunError::InputSize { input, .. }
            | RunError::InputPastBound { input, .. } => {
                let (input, given) = describe(input);
                CallError::Input { input, given, cause }
            }
            RunError::Instruction { instruction, .. } => {
                let node =
                    names.node(instruction).map(|node| format!("\n  in node {}", Text(node)));
                let lines = names.source(instruction).into_iter();
                let lines = lines.map(|line| format!("\n  from {}", Text(&line)));
                let origin = node.into_iter().chain(lines).collect();
                match self.model.method().meta().assertion(instruction) {
                    Some(text) => CallError::Assertion { message: Text(text).to_string(), origin },
                    None => CallError::Run { cause, origin },
                }
            }
            _ => CallError::Run { cause, origin: String::new() },
        }
    }

    fn failure(&self, cause: CallError) -> Error {
        Error::Call { call: self.calls_made, cause }
    }

    fn names(&self) -> Names<'_> {
        Names::of(self.model.method().meta())
    }
}
