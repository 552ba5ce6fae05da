//! Opens a user's files, and says what they are if they are not what was asked for.

use std::path::Path;
use std::sync::Arc;

use arenite_emitter::{self as emitter, Graph, ImportOptions, Lifted, Options, compile};
use arenite_runtime::{Bytes, ProgramFiles};

use crate::{Error, FileKind, Sound, c_array};

/// Reads a `.pte` or a `.bpte` as it is. To run one that arenite did not write, make it [`Sound`].
pub fn open_program(path: impl AsRef<Path>) -> Result<ProgramFiles, Error> {
    Error::in_file(path.as_ref(), || program(Bytes::open(&path)?, "a program"))
}

/// What a program can be compiled from.
#[derive(Debug)]
#[non_exhaustive]
#[allow(clippy::large_enum_variant, reason = "there is one for each file")]
pub enum Source {
    /// The graph of a `.pt2`.
    Export(Graph),
    /// The methods of a `.tflite`.
    TfLite(Vec<(String, Graph)>),
    /// A `.pte` or a `.bpte`.
    Program(ProgramFiles),
}

impl Source {
    /// Reads the content of a `.pt2`, a `.tflite` or its C array, a `.pte` or a `.bpte`.
    pub fn read(bytes: Bytes, import: &ImportOptions) -> Result<Self, Error> {
        match FileKind::of(&bytes) {
            FileKind::Export => Ok(Self::Export(Graph::from_pt2(Arc::new(bytes), import)?)),
            FileKind::TfLite => Ok(Self::TfLite(Graph::from_tflite(Arc::new(bytes), import)?)),
            FileKind::TfLiteArray => {
                let model = c_array::models(&bytes).swap_remove(0);
                Ok(Self::TfLite(Graph::from_tflite(Arc::new(model), import)?))
            }
            _ => program(bytes, "a program, a PyTorch export or a .tflite").map(Self::Program),
        }
    }

    /// The methods to compile, unless it is a program. A lone one is named `name`.
    pub fn into_methods(self, name: &str) -> Result<Vec<(String, Graph)>, ProgramFiles> {
        let mut methods = match self {
            Self::Program(files) => return Err(files),
            Self::Export(graph) => vec![(String::new(), graph)],
            Self::TfLite(methods) => methods,
        };
        if let [(lone, _)] = &mut methods[..] {
            name.clone_into(lone);
        }
        Ok(methods)
    }

    /// The program itself, or a model compiled.
    pub(crate) fn into_program(self, options: &Options) -> Result<ProgramFiles, Error> {
        match self.into_methods("forward") {
            Ok(methods) => Ok(Bytes::copy_of(&compile(methods, options)?.to_bytes())?.into()),
            Err(files) => Ok(files),
        }
    }
}

/// Reads a `.pt2`, a `.tflite` or its C array, a `.pte` or a `.bpte`.
pub fn open_source(path: impl AsRef<Path>, import: &ImportOptions) -> Result<Source, Error> {
    Error::in_file(path.as_ref(), || Source::read(Bytes::open(&path)?, import))
}

/// Reads a `.pte` or a `.bpte` and makes it [`Sound`], or compiles a `.pt2` or a `.tflite` in
/// memory.
pub fn open_or_compile(
    path: impl AsRef<Path>,
    import: &ImportOptions,
    options: &Options,
) -> Result<ProgramFiles, Error> {
    let source = open_source(&path, import)?;
    Error::in_file(path.as_ref(), || Ok(Sound::of(source.into_program(options)?)?.files))
}

/// Reads a program back into graphs, to compile anew; see [`emitter::lift`].
pub fn lift_program(files: &ProgramFiles, options: &Options) -> Result<Lifted, Error> {
    emitter::lift(files, options.operators).map_err(|error| match error {
        emitter::Error::Program(cause) => cause.into(),
        other => other.into(),
    })
}

/// Reads a `.ptd`, and adds it to the files of a program.
pub fn add_weights(files: ProgramFiles, path: impl AsRef<Path>) -> Result<ProgramFiles, Error> {
    Error::in_file(path.as_ref(), || {
        Ok(files.with_weights(open_as(path.as_ref(), FileKind::Weights, "a .ptd file")?)?)
    })
}

pub(crate) fn open_as(path: &Path, kind: FileKind, wanted: &'static str) -> Result<Bytes, Error> {
    expect(Bytes::open(path)?, kind, wanted)
}

fn program(bytes: Bytes, wanted: &'static str) -> Result<ProgramFiles, Error> {
    let files = ProgramFiles::from(expect(bytes, FileKind::Program, wanted)?);
    files.program()?;
    Ok(files)
}

fn expect(bytes: Bytes, kind: FileKind, wanted: &'static str) -> Result<Bytes, Error> {
    match FileKind::of(&bytes) {
        found if found == kind => Ok(bytes),
        found => Err(Error::WrongKind { found, wanted }),
    }
}
