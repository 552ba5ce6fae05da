//! Turns a program into source for a firmware: its bytes, its operators, and memory of the right size.

mod bind;
mod c;
mod error;
mod rust;
mod survey;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{env, io, process};

use arenite_emitter::{ImportOptions, Options, Target};
pub use error::EmbedError;
pub use survey::Embedded;

use crate::{Error, Text, write_atomically};

/// A model, and how to put it into a firmware. In `build.rs`:
///
/// ```no_run
/// let mut embedding = arenite::Embedding::new("keywords.pt2");
/// embedding.options.quantized_io = true;
/// embedding.build("keywords.rs");
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Embedding {
    /// A `.pte`, or a `.pt2` or `.tflite` to compile first.
    pub source: PathBuf,
    /// How to read a model.
    pub import: ImportOptions,
    /// How to compile a model. The target starts as [`Target::Mcu`].
    pub options: Options,
    /// The method that the source loads: by default the only one, or else `forward`. The memory
    /// and the operators are enough for any of the program's methods.
    pub method: Option<String>,
    /// The most RAM that arenas, tables and scratch may take together on a 32-bit machine. A model is
    /// compiled to fit it.
    pub ram_bytes: Option<u64>,
    /// The linker section for each bank that has its own, by the bank's name.
    pub sections: BTreeMap<String, String>,
    /// How much larger than this program needs each piece of memory is, for later updates.
    pub spare_percent: u16,
    /// More operators to link, for later updates, by full names such as `aten::add.out`.
    pub spare_operators: Vec<String>,
    /// The path in the firmware's crate of a `&[Operator]`, such as `crate::MY_OPERATORS`, that has
    /// those of [`Options::operators`] which are not arenite's.
    pub own_operators: Option<String>,
}

impl Embedding {
    /// For the model in this file.
    pub fn new(source: impl Into<PathBuf>) -> Self {
        let mut options = Options::default();
        options.target = Target::Mcu;
        Self {
            source: source.into(),
            import: ImportOptions::default(),
            options,
            method: None,
            ram_bytes: None,
            sections: BTreeMap::new(),
            spare_percent: 0,
            spare_operators: Vec::new(),
            own_operators: None,
        }
    }

    /// Compiles the model if it needs that, checks the program, and works out what it takes.
    pub fn prepare(&self) -> Result<Embedded, Error> {
        Embedded::of(self)
    }

    /// For a build script: writes Rust source to this file in `OUT_DIR`, and tells Cargo to do so
    /// again when the model changes. An error ends the script, and Cargo shows its message.
    pub fn build(&self, file: impl AsRef<Path>) -> Embedded {
        println!("cargo::rerun-if-changed={}", Text(&self.source.to_string_lossy()));
        let path = Path::new(&env::var_os("OUT_DIR").unwrap_or_default()).join(file);
        let written = self.prepare().and_then(|it| it.write_rust(path).map(|()| it));
        written.unwrap_or_else(|error| {
            error.to_string().lines().for_each(|line| println!("cargo::error={}", Text(line)));
            process::exit(1)
        })
    }
}

impl Embedded {
    /// Writes the items of a Rust module, which need only `arenite_runtime`.
    pub fn write_rust(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        write_atomically(path, |out| rust::write(self, out))
    }

    /// Writes a C source file, and beside it a header of the same name. Their identifiers start
    /// with that name.
    pub fn write_c(&self, path: impl AsRef<Path>) -> Result<(), Error> {
        let (path, header) = (path.as_ref(), path.as_ref().with_extension("h"));
        let files = c::Files::new(self, &header)?;
        // One inside the other, so that neither appears unless there was room for both.
        let written = write_atomically(header, |out| {
            files.write_header(out)?;
            out.flush()?;
            write_atomically(path, |out| files.write_source(out)).map_err(io::Error::other)
        });
        match written {
            Err(Error::Write { path, cause }) => {
                Err(cause.downcast().unwrap_or_else(|cause| Error::Write { path, cause }))
            }
            other => other,
        }
    }
}
