//! From exports, or from a program, to a program.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::mpsc::{self, TryRecvError};
use std::time::Duration;
use std::{panic, thread};

use arenite::emitter::{self, ImportOptions, Options, Ram, StateSharing, Stream, Target};
use arenite::runtime::Bytes;
use arenite::{Error, Source};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::error::{Result, misuse};
use crate::files::Files;

/// A file, by its content or by its path.
#[derive(FromPyObject)]
pub(crate) enum File {
    Content(PyBackedBytes),
    Path(PathBuf),
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Settings {
    target: String,
    bounds: BTreeMap<String, u32>,
    quantized_io: bool,
    require_integer: bool,
    /// Zero stands for the least.
    ram: Option<u64>,
    feed: Option<(usize, usize)>,
    slide: Option<(usize, usize)>,
    banks: String,
    reuse: bool,
    state: Option<String>,
    data: Vec<PathBuf>,
    /// Whether a program is planned anew, or else taken as it is.
    replan: bool,
    list_budgets: bool,
}

/// As much as a main thread has, since passes recurse into nested blocks.
const STACK_BYTES: usize = 8 << 20;
/// How long Python waits for its turn to handle a signal.
const TIME_PER_SIGNAL_CHECK: Duration = Duration::from_millis(50);

/// The program, the warnings about it, and its shared state. A lone source has no method's name.
///
/// It is made on another thread, which Ctrl-C leaves to finish unheard.
#[pyfunction]
pub(crate) fn compile(
    py: Python<'_>,
    sources: Vec<(Option<String>, File)>,
    settings: Settings,
) -> Result<(Files, Vec<String>, Vec<String>)> {
    let waiting = thread::current();
    let (sender, outcome) = mpsc::channel();
    let worker = thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
        drop(sender.send(make(&sources, &settings)));
        waiting.unpark();
    })?;
    loop {
        match outcome.try_recv() {
            Ok(outcome) => return outcome,
            Err(TryRecvError::Empty) => py.detach(|| thread::park_timeout(TIME_PER_SIGNAL_CHECK)),
            Err(TryRecvError::Disconnected) => {
                panic::resume_unwind(worker.join().expect_err("only a panic sends nothing"))
            }
        }
        py.check_signals()?;
    }
}

fn make(
    sources: &[(Option<String>, File)],
    settings: &Settings,
) -> Result<(Files, Vec<String>, Vec<String>)> {
    let (import, options) = (settings.import(), settings.options()?);
    let (mut methods, mut warnings) = (Vec::new(), Vec::new());
    for (name, file) in sources {
        match (file.open(&import)?.into_methods(name.as_deref().unwrap_or("forward")), name) {
            (Ok(_), _) if !settings.data.is_empty() => {
                return misuse("a model holds its own weights; leave out `data`");
            }
            (Ok(own), Some(_)) if own.len() > 1 => {
                return misuse(
                    "a .tflite with several signatures names its own methods; give it no name",
                );
            }
            (Ok(own), _) => methods.extend(own),
            (Err(files), None) => {
                let files = settings.data.iter().try_fold(files, arenite::add_weights)?;
                if !settings.replan {
                    return Ok((Files(files), Vec::new(), Vec::new()));
                }
                let lifted = file.within(|| arenite::lift_program(&files, &options))?;
                (methods, warnings) = (lifted.methods, lifted.warnings);
            }
            _ => {
                return misuse("a program keeps its methods; give it alone, with no name");
            }
        }
    }
    let compiled = emitter::compile(methods, &options)?;
    let warnings = warnings.iter().chain(compiled.warnings()).map(ToString::to_string);
    let shared = compiled.shared_state().iter().map(ToString::to_string).collect();
    Ok((Files(Bytes::copy_of(&compiled.to_bytes())?.into()), warnings.collect(), shared))
}

impl File {
    fn open(&self, import: &ImportOptions) -> std::result::Result<Source, Error> {
        match self {
            Self::Content(content) => Source::read(Bytes::copy_of(content)?, import),
            Self::Path(path) => arenite::open_source(path, import),
        }
    }

    /// Says that any error of `work` is about this file, if it has a name.
    fn within<T>(
        &self,
        work: impl FnOnce() -> std::result::Result<T, Error>,
    ) -> std::result::Result<T, Error> {
        match self {
            Self::Content(_) => work(),
            Self::Path(path) => Error::in_file(path, work),
        }
    }
}

impl Settings {
    fn import(&self) -> ImportOptions {
        let mut options = ImportOptions::default();
        options.bounds.extend(self.bounds.iter().map(|(size, &n)| (size.clone(), n.into())));
        options
    }

    fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        options.target = match self.target.as_str() {
            "portable" => Target::Portable,
            "host" => Target::Host,
            "mcu" => Target::Mcu,
            other => {
                return misuse(&format!("{other:?} is no target; choose portable, host or mcu"));
            }
        };
        options.state = match self.state.as_deref() {
            None => StateSharing::IfOneModel,
            Some("shared") => StateSharing::Shared,
            Some("separate") => StateSharing::Separate,
            Some(other) => {
                return misuse(&format!("`state` is {other:?}; choose shared or separate"));
            }
        };
        (options.quantized_io, options.require_integer) = (self.quantized_io, self.require_integer);
        options.list_budgets = self.list_budgets;
        options.ram =
            self.ram.map(|bytes| if bytes == 0 { Ram::Least } else { Ram::AtMost(bytes) });
        options.stream = match (self.feed, self.slide) {
            (Some(_), Some(_)) => return misuse("give `feed` or `slide`, and not both"),
            (Some((axis, rows)), _) => Some(Stream::Feed { axis, rows }),
            (_, slide) => slide.map(|(axis, frames)| Stream::Slide { axis, frames }),
        };
        options.banks = arenite::parse_banks(self.banks.as_bytes())?;
        Ok(if self.reuse { options } else { options.without_reuse() })
    }
}
