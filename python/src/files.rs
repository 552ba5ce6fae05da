//! A program's files, and all that can be said of them without running it.

use std::path::PathBuf;

use arenite::emitter::verify::verify;
use arenite::runtime::{ProgramFiles, ops};
use arenite::{Error, Names, Page, Summary};
use pyo3::prelude::*;

use crate::error::Result;

#[pyclass(frozen, module = "arenite._native")]
pub(crate) struct Files(pub(crate) ProgramFiles);

/// What it takes to call a method as its module was called.
#[derive(IntoPyObject)]
struct Description {
    trees: Option<(String, String)>,
    parameters: Vec<String>,
    input_names: Vec<Option<String>>,
    /// For each output, the position of the input that it is, if any.
    output_inputs: Vec<Option<usize>>,
}

#[pymethods]
impl Files {
    fn to_bytes(&self) -> &[u8] {
        self.0.bytes()
    }

    fn save(&self, py: Python<'_>, path: PathBuf) -> Result<()> {
        Ok(py.detach(|| arenite::write_atomically(path, |file| file.write_all(self.0.bytes())))?)
    }

    fn methods(&self) -> Result<Vec<&str>> {
        self.0.program()?.methods()?.map(|meta| Ok(meta?.name())).collect()
    }

    /// The files to run, and what to tell the user about them.
    fn sound(&self, py: Python<'_>) -> Result<(Self, Vec<String>)> {
        let sound = py.detach(|| arenite::Sound::of(self.0.clone()))?;
        let methods: Vec<_> = self.0.program()?.methods()?.flatten().collect();
        let remarks = sound.repair.into_iter().chain(arenite::missing_initial_values(&methods)?);
        Ok((Self(sound.files), remarks.collect()))
    }

    fn describe(&self, method: &str) -> Result<Description> {
        let meta = self.0.method(method)?;
        let (names, inputs) = (Names::of(&meta), meta.inputs());
        let as_input = |output| inputs.iter().position(|input| input == output);
        Ok(Description {
            trees: meta.trees()?.map(|(inputs, outputs)| (inputs.to_owned(), outputs.to_owned())),
            parameters: names.parameters().to_vec(),
            input_names: (0..inputs.len()).map(|at| names.input(at).map(str::to_owned)).collect(),
            output_inputs: meta.outputs().iter().map(as_input).collect(),
        })
    }

    fn verify(&self, py: Python<'_>) -> Result<(String, String)> {
        py.detach(|| {
            let report = verify(&self.0.program()?, ops::ALL)?;
            Ok((serde_json::json!(report).to_string(), report.to_string()))
        })
    }

    fn inspect(&self, py: Python<'_>) -> Result<(String, String, String)> {
        let summary = py.detach(|| Summary::of(&self.0))?;
        Ok((serde_json::json!(summary).to_string(), summary.to_string(), format!("{summary:#}")))
    }

    #[staticmethod]
    fn page(programs: Vec<(String, PyRef<'_, Self>)>) -> Result<String> {
        let summaries = programs.iter().map(|(_, files)| Summary::of(&files.0));
        let summaries = summaries.collect::<std::result::Result<Vec<_>, Error>>()?;
        let titles = programs.iter().map(|(title, _)| title.as_str());
        Ok(Page::new(titles.zip(&summaries)).to_string())
    }
}
