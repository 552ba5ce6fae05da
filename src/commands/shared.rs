//! Groups of arguments that several subcommands flatten into their own.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use arenite_emitter::{Options, Target};
use arenite_runtime::{Bytes, ProgramFiles};

use super::compile_flags::CompileFlags;
use super::numbers::threads;
use super::{Failure, Result, terminal};
use crate::text::decode;
use crate::{Array, Call, Calls, Error, InputKey, Session, Sound, Source};

/// A second or so of the cheapest instructions, and far more than a model takes.
pub(super) const MAX_STEPS: usize = 100_000_000;
/// A trace keeps what each instruction writes.
pub(super) const MAX_TRACED_STEPS: usize = 4_000_000;

/// The files of a program.
#[derive(clap::Args)]
pub(super) struct ProgramArgs {
    /// The program: a .pte, a .bpte, or a .pt2 or .tflite to compile first
    #[arg(value_name = "PROGRAM")]
    pub(super) path: PathBuf,
    /// A file of weights that the program keeps outside itself; may be repeated
    #[arg(long, value_name = "FILE.ptd")]
    data: Vec<PathBuf>,
    #[command(flatten)]
    flags: CompileFlags,
}

impl ProgramArgs {
    pub(super) fn open(&self) -> Result<ProgramFiles> {
        self.open_for(false)
    }

    /// With `list_budgets`, a model's program notes the budgets of RAM that it could meet.
    pub(super) fn open_for(&self, list_budgets: bool) -> Result<ProgramFiles> {
        let files = self.open_another(&self.path, list_budgets)?;
        Ok(self.data.iter().try_fold(files, crate::add_weights)?)
    }

    /// Opens a program, compiling it in the same way if it is a `.pt2`.
    pub(super) fn open_another(&self, path: &Path, list_budgets: bool) -> Result<ProgramFiles> {
        let mut options = self.flags.options(Target::Host)?;
        options.list_budgets = list_budgets;
        let progress = terminal::spinner(format_args!("opening {}", path.display()));
        let source = crate::open_source(path, &self.flags.import())?;
        if let Source::Program(_) = source {
            progress.suspend(|| self.flags.warn_unused(path));
        }
        Ok(Error::in_file(path, || source.into_program(&options))?)
    }

    /// The files that it reads.
    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.path].into_iter().chain(&self.data).map(PathBuf::as_path).chain(self.flags.path())
    }
}

/// Which memory plan a program runs with.
#[derive(Clone, Copy)]
pub(super) enum Plan {
    /// Its own, unless that can give wrong values.
    Sound,
    /// Its own, to find what is wrong with it.
    AsItIs,
}

/// A program, and the calls to make of it.
#[derive(clap::Args)]
pub(super) struct SessionArgs {
    #[command(flatten)]
    pub(super) program: ProgramArgs,
    /// The inputs of one call: FILE.npy by position, or NAME=FILE.npy
    #[arg(value_name = "INPUT", conflicts_with = "calls")]
    inputs: Vec<PathBuf>,
    /// Calls to make in order, with the keys call<i>.in<k> and, if recorded, call<i>.out<k>
    #[arg(long, value_name = "FILE.npz")]
    calls: Option<PathBuf>,
    /// The method to call [default: forward, or the only one]
    #[arg(long, value_name = "NAME")]
    method: Option<String>,
    /// A text file that names each call's method, one to a line
    #[arg(long, value_name = "FILE", conflicts_with = "method")]
    methods: Option<PathBuf>,
    /// Convert inputs of another dtype, such as float64 for float32
    #[arg(long)]
    convert: bool,
    /// Share out large operators among this many threads; the outputs keep their bits
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = threads)]
    threads: usize,
    /// Stop a call that takes more instructions than this [default: 100000000, or 4000000 if every value is kept]
    #[arg(long, value_name = "N")]
    max_steps: Option<usize>,
}

impl SessionArgs {
    /// The session, and at least one call. `max_steps` holds unless the user says otherwise.
    pub(super) fn open(&self, max_steps: usize, plan: Plan) -> Result<(Session, Calls)> {
        // Compiling an export may take seconds, which a mistake in a small file need not wait for.
        let given = self.given_calls()?;
        let methods = self.methods.as_deref().map(MethodList::read).transpose()?;
        let files = self.program.open()?;
        let mut calls = self.wanted_calls(given, &files)?;
        if let Some(methods) = methods {
            methods.assign_to(&mut calls)?;
        }
        let first = calls.first().and_then(|call| call.method.as_deref());
        let first = first.or(self.method.as_deref());
        let mut session = Error::in_file(&self.program.path, || {
            let Plan::Sound = plan else { return Session::new(files.clone(), first) };
            let sound = Sound::of(files.clone())?;
            sound.repair.iter().for_each(terminal::warn);
            Session::new(sound.files, first)
        })?;
        session.model_mut().set_threads(self.threads).map_err(Error::from)?;

        let later = calls.iter().filter_map(|call| call.method.as_deref());
        let methods: BTreeSet<_> = later.chain([session.model().method().meta().name()]).collect();
        let methods = methods.into_iter().map(|method| files.method(method));
        let methods: Vec<_> = methods.collect::<std::result::Result<_, _>>()?;
        crate::missing_initial_values(&methods)?.iter().for_each(terminal::warn);
        Ok((self.configured(session, max_steps), calls))
    }

    /// A session of another program of the model, which starts with the same method or else
    /// its only one. A `.pt2` becomes the plainest program there is: portable, and with no reuse.
    pub(super) fn open_reference(&self, path: &Path, like: &Session) -> Result<Session> {
        let options = Options::default().without_reuse();
        let source = crate::open_source(path, &self.program.flags.import())?;
        let files = Error::in_file(path, || source.into_program(&options))?;
        let files = self.program.data.iter().try_fold(files, crate::add_weights)?;
        let session = Error::in_file(path, || {
            let files = Sound::of(files)?.files;
            let has_several = files.program()?.methods()?.nth(1).is_some();
            Session::new(files, has_several.then(|| like.model().method().meta().name()))
        })?;
        Ok(self.configured(session, MAX_TRACED_STEPS))
    }

    fn configured(&self, mut session: Session, max_steps: usize) -> Session {
        session.model_mut().limit_steps(self.max_steps.unwrap_or(max_steps));
        session.converting(self.convert)
    }

    /// The files that it reads.
    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        let inputs = self.inputs.iter().map(|input| split_name(input).1);
        let lists = self.calls.iter().chain(&self.methods).map(PathBuf::as_path);
        self.program.paths().chain(lists).chain(inputs)
    }

    fn given_calls(&self) -> Result<Option<Calls>> {
        Ok(match &self.calls {
            Some(path) => Some(Calls::read(path)?),
            None if self.inputs.is_empty() => None,
            None => Some(Calls::from_iter([self.call_from_inputs()?])),
        })
    }

    /// The calls given, or else a bundle's, or else one without inputs.
    fn wanted_calls(&self, given: Option<Calls>, files: &ProgramFiles) -> Result<Calls> {
        let recorded = match (given, files.bundle()?) {
            (Some(calls), _) => calls,
            (None, Some(bundle)) => Calls::from_bundle(&bundle)?,
            (None, None) => Calls::default(),
        };
        let is_wanted = |call: &Call| {
            self.method.is_none() || call.method.is_none() || call.method == self.method
        };
        let calls: Calls = recorded.into_iter().filter(is_wanted).collect();
        Ok(if calls.is_empty() { Calls::from_iter([Call::default()]) } else { calls })
    }

    fn call_from_inputs(&self) -> Result<Call> {
        let (mut call, mut positions) = (Call::default(), 0..);
        for input in &self.inputs {
            let (name, path) = split_name(input);
            let by_position = || InputKey::Position(positions.next().unwrap_or_default());
            let key = name.map_or_else(by_position, |name| InputKey::Name(name.to_owned()));
            call.inputs.push((key, Array::read(path)?));
        }
        Ok(call)
    }
}

/// The file of `--methods`.
struct MethodList<'a> {
    path: &'a Path,
    file: Bytes,
}

impl<'a> MethodList<'a> {
    fn read(path: &'a Path) -> Result<Self> {
        Ok(Self { path, file: Error::in_file(path, || Ok(Bytes::open(path)?))? })
    }

    fn assign_to(&self, calls: &mut Calls) -> Result<()> {
        let text = decode(&self.file);
        let names = text.split(['\r', '\n']).map(str::trim).filter(|line| !line.is_empty());
        Ok(Error::in_file(self.path, || calls.assign_methods(names))?)
    }
}

/// Splits `NAME=FILE`, unless a file has that very name.
pub(super) fn split_name(argument: &Path) -> (Option<&str>, &Path) {
    match argument.to_str().and_then(|text| text.split_once('=')) {
        Some((name, path)) if !name.is_empty() && !name.contains('/') && !argument.exists() => {
            (Some(name), Path::new(path))
        }
        _ => (None, argument),
    }
}

/// Refuses outputs that would replace each other, or one of the files that they are made from.
pub(super) fn check_outputs<'a>(
    outputs: impl IntoIterator<Item = &'a PathBuf>,
    inputs: impl IntoIterator<Item = &'a Path>,
) -> Result<()> {
    let inputs: Vec<_> = inputs.into_iter().filter_map(|input| input.canonicalize().ok()).collect();
    let mut earlier = BTreeSet::new();
    for output in outputs {
        let Some(file) = replaced_file(output) else { continue };
        let role = if inputs.contains(&file) {
            "an input"
        } else if !earlier.insert(file) {
            "another output"
        } else {
            continue;
        };
        let output = output.display();
        return Err(Failure::Usage(format!("{output} is also {role}; write to another path")));
    }
    Ok(())
}

/// The file that an output replaces or creates. A pipe or a device is neither.
fn replaced_file(output: &Path) -> Option<PathBuf> {
    if let Ok(existing) = output.canonicalize() {
        return existing.is_file().then_some(existing);
    }
    let output = std::path::absolute(output).ok().filter(|path| !path.exists())?;
    Some(output.parent()?.canonicalize().ok()?.join(output.file_name()?))
}
