//! The files that make up a program.

use std::borrow::ToOwned;
use std::collections::BTreeMap;
use std::format;
use std::string::String;
use std::sync::{Arc, OnceLock};
use std::vec::Vec;

use super::{Bytes, ModelError, expansion};
use crate::format::{Bundle, StoredTensor, TensorMeta, WeightFile};
use crate::limits::Allowance;
use crate::{
    DType, ExternalData, LoadError, Method, MethodMeta, OperatorSet, Program, Requirements, Shape,
    Tensor,
};

/// A `.pte` or a `.bpte`, with any `.ptd` files that hold its weights. Clones share the bytes.
#[derive(Clone, Debug)]
pub struct ProgramFiles {
    program: Arc<Bytes>,
    /// By name.
    weights: Arc<BTreeMap<Vec<u8>, WeightEntry>>,
    /// Whether the program is within the limits, once that is known.
    admission: OnceLock<Result<(), LoadError>>,
    /// The same for its checksum.
    integrity: Arc<OnceLock<Result<(), LoadError>>>,
}

/// A `.ptd` file, and a position among its entries.
type WeightEntry = (Arc<Bytes>, usize);

impl From<Bytes> for ProgramFiles {
    fn from(program: Bytes) -> Self {
        let (weights, admission, integrity) = Default::default();
        Self { program: Arc::new(program), weights, admission, integrity }
    }
}

impl ProgramFiles {
    /// Adds a `.ptd` file. A name that several files have is taken from the first.
    pub fn with_weights(mut self, file: Bytes) -> Result<Self, LoadError> {
        let (allowance, file) = (Allowance::for_tables(file.len()), Arc::new(file));
        let weights = Arc::make_mut(&mut self.weights);
        for (position, name) in WeightFile::parse(&file)?.names().enumerate() {
            let Some(name) = name? else { continue };
            allowance.spend(name.len() as u64).map_err(|_| expansion::REPETITIVE)?;
            weights.entry(name.to_vec()).or_insert((file.clone(), position));
        }
        Ok(self)
    }

    /// The bytes of the `.pte` or the `.bpte`.
    pub fn bytes(&self) -> &Arc<Bytes> {
        &self.program
    }

    /// The bundle around the program, if it came as a `.bpte`.
    pub fn bundle(&self) -> Result<Option<Bundle<'_>>, LoadError> {
        Bundle::is_in(&self.program).then(|| Bundle::parse(&self.program)).transpose()
    }

    /// The program, linked to its weights.
    pub fn program(&self) -> Result<Program<'_>, LoadError> {
        let bytes = self.bundle()?.map_or(&self.program[..], |bundle| bundle.program());
        let program = Program::parse(bytes)?;
        (*self.admission.get_or_init(|| expansion::check(&program, bytes.len())))?;
        Ok(program.with_external_data(self))
    }

    /// Checks the program's checksum, if it has one. Loading a [`Model`](super::Model) does so.
    pub fn check_integrity(&self) -> Result<(), LoadError> {
        match *self.integrity.get_or_init(|| self.program()?.check_integrity()) {
            Err(LoadError::NoChecksum) => Ok(()),
            outcome => outcome,
        }
    }

    /// The method of this name. The error lists the methods that there are.
    pub fn method(&self, name: &str) -> Result<MethodMeta<'_>, ModelError> {
        let program = self.program()?;
        match program.method(name) {
            Err(LoadError::NoSuchMethod) => {
                let known = program.methods()?.flatten().map(|meta| meta.name().to_owned());
                Err(ModelError::NoSuchMethod { wanted: name.to_owned(), known: known.collect() })
            }
            found => Ok(found?),
        }
    }

    /// Checks that a method's kernels and weights are at hand, and gives the memory that it needs.
    pub fn requirements(
        &self,
        method: &str,
        operators: OperatorSet<'_>,
    ) -> Result<Requirements, ModelError> {
        let meta = self.method(method)?;
        let needs = Method::requirements(&meta, operators)
            .map_err(|error| ModelError::with_names(error, &meta, operators))?;
        meta.tensors().try_for_each(|tensor| self.check_weight(&tensor?))?;
        Ok(needs)
    }

    fn check_weight(&self, wanted: &TensorMeta<'_>) -> Result<(), ModelError> {
        if !wanted.is_external() {
            return Ok(());
        }
        let name = wanted.name().unwrap_or_default();
        let found = self.weight(name)?.ok_or_else(|| ModelError::MissingWeight(name.to_owned()))?;
        let expected = (wanted.dtype(), wanted.shape(), wanted.dim_order());
        let found = (found.tensor.dtype(), found.tensor.shape(), found.dim_order);
        if expected == found {
            return Ok(());
        }
        let [expected, found] = [expected, found].map(describe);
        Err(ModelError::WeightMismatch { name: name.to_owned(), expected, found })
    }

    fn weight(&self, name: &str) -> Result<Option<StoredTensor<'_>>, LoadError> {
        let found = self.weights.get(name.as_bytes());
        found.map(|(file, position)| WeightFile::parse(file)?.tensor_at(*position)).transpose()
    }
}

fn describe((dtype, shape, dim_order): (DType, Shape, &[u8])) -> String {
    if dim_order.is_sorted() {
        format!("{dtype}{shape:?}")
    } else {
        format!("{dtype}{shape:?} in dim order {dim_order:?}")
    }
}

impl ExternalData for ProgramFiles {
    fn tensor(&self, name: &str) -> Option<Tensor<'_>> {
        Some(self.weight(name).ok()??.tensor)
    }
}
