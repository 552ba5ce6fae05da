//! Reads what `torch.export.save` writes.

mod aliases;
mod archive;
mod arguments;
mod bounds;
mod calls;
mod checkpoint;
mod control;
mod copies;
mod frames;
mod guards;
mod importer;
mod json;
mod paths;
mod pickle;
mod schema;
mod selections;
mod signature;
mod strides;
mod sympy;
mod weights;

use std::collections::BTreeMap;
use std::sync::Arc;

use arenite_runtime::{OperatorSet, ops};

use crate::Graph;
use crate::error::{Result, unsupported};

/// How to read an export.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ImportOptions {
    /// The operators that the graph may call.
    pub operators: OperatorSet<'static>,
    /// Upper bounds for dynamic sizes, by an input and one of its dimensions, such as `x:0`, or by
    /// the export's name for the size, such as `u0`.
    pub bounds: BTreeMap<String, i64>,
}

impl Default for ImportOptions {
    fn default() -> Self {
        Self { operators: ops::ALL, bounds: BTreeMap::new() }
    }
}

impl Graph {
    /// Reads a `.pt2` file, as saved or after `run_decompositions()`. The weights stay in `file`.
    pub fn from_pt2(
        file: Arc<impl AsRef<[u8]> + Send + Sync + 'static>,
        options: &ImportOptions,
    ) -> Result<Self> {
        let (archive, text) = archive::Archive::open(file)?;
        let schema::Version { major, minor } = json::parse::<schema::Header>(&text)?.schema_version;
        if major > schema::MAJOR_VERSION {
            return Err(unsupported!(
                "the export has schema version {major}.{minor}, and arenite reads up to {}; \
                 upgrade arenite, or export with an older PyTorch",
                schema::MAJOR_VERSION
            ));
        }
        let export = json::parse(&text)?;
        signature::import(&export, &weights::Weights::new(&archive)?, options)
    }
}
