//! Reads TensorFlow Lite's `.tflite` files.
//!
//! Integer operators become layers and calls that round as TensorFlow Lite Micro's reference kernels
//! do. Every size is the one in the file, as it is for Micro.

mod constants;
mod flexbuffer;
mod importer;
mod names;
mod op;
mod operators;
mod schema;
mod state;

use std::sync::Arc;

use importer::Importer;
use schema::{Model, Signature};

use crate::error::{Result, unsupported};
use crate::graph::Storage;
use crate::{Error, Graph, ImportOptions};

/// Each imports all that it reaches anew.
const MAX_SIGNATURES: usize = 256;

impl Graph {
    /// Reads a `.tflite` file. Gives the method `forward`, or if the file has several signatures, a
    /// method of each one's name. The weights stay in `file`.
    pub fn from_tflite(
        file: Arc<impl AsRef<[u8]> + Send + Sync + 'static>,
        options: &ImportOptions,
    ) -> Result<Vec<(String, Self)>> {
        if !options.bounds.is_empty() {
            return Err(unsupported!(
                "a .tflite has no size to bound; convert it with the sizes that you need"
            ));
        }
        let file: Storage = file;
        let model = Model::read((*file).as_ref())?;
        let lone = [Signature { name: String::new(), subgraph: 0, names: Default::default() }];
        let signatures = match model.signatures.len() {
            0 => &lone[..],
            1..=MAX_SIGNATURES => &model.signatures,
            _ => return Err(Error::PastLimit(format!("it has over {MAX_SIGNATURES} signatures"))),
        };
        let mut importer = Importer::new(&model, file.clone(), operators::table());
        let mut methods = Vec::new();
        for signature in signatures {
            let name = if signatures.len() > 1 { &signature.name } else { "forward" };
            let graph = importer.method(signature, options.operators);
            methods.push((
                name.to_owned(),
                graph.map_err(|error| importer.lacking().unwrap_or(error))?,
            ));
        }
        importer.lacking().map_or(Ok(methods), Err)
    }
}
