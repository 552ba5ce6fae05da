//! One method of a model, bound to memory of its own.

use std::borrow::ToOwned;
use std::collections::BTreeMap;
use std::string::String;
use std::vec::Vec;

use self_cell::{MutBorrow, self_cell};

use super::bytes::{Pages, TablePages};
use super::{ModelError, ProgramFiles};
use crate::format::{Indices, TensorMeta};
use crate::limits::MAX_MEMORY_BYTES;
use crate::{
    DType, EValue, MemoryManager, Method, MethodMeta, OperatorSet, Requirements, RunError, Shape,
    usage,
};

self_cell! {
    pub(super) struct Loaded {
        owner: Storage,
        #[covariant]
        dependent: Method,
    }
}

pub(super) struct Storage {
    files: ProgramFiles,
    memory: MutBorrow<Memory>,
    named_state: BTreeMap<String, NamedState>,
}

struct NamedState {
    value: usize,
    kind: (DType, Shape),
}

struct Memory {
    tables: TablePages,
    scratch: Pages,
    arenas: Vec<Pages>,
    /// For the inputs and outputs that the plan leaves out, by value.
    unplanned: Vec<(usize, Pages)>,
}

impl Loaded {
    pub(super) fn load(
        files: &ProgramFiles,
        method: &str,
        operators: OperatorSet<'_>,
    ) -> Result<Self, ModelError> {
        let (meta, needs) = (files.method(method)?, files.requirements(method, operators)?);
        files.check_integrity()?;
        if usage::strides_another_dim_order(&meta) {
            return Err(ModelError::StridesOfDimOrder);
        }
        let memory = MutBorrow::new(Memory::for_method(&meta, needs)?);
        let storage = Storage { files: files.clone(), memory, named_state: named_state(&meta) };
        Self::try_new(storage, |storage| {
            storage.memory.borrow_mut().bind(storage.files.method(method)?, operators)
        })
    }

    pub(super) fn files(&self) -> &ProgramFiles {
        &self.borrow_owner().files
    }

    pub(super) fn set_threads(&mut self, threads: usize) -> Result<(), ModelError> {
        let started = self.with_dependent_mut(|_, method| method.set_threads(threads));
        started.map_err(|cause| ModelError::Threads { threads, cause })
    }

    /// Takes each piece of named state from the last of `others` that has it too.
    pub(super) fn take_over_state(&mut self, others: &[Self]) -> Result<(), RunError> {
        self.with_dependent_mut(|storage, method| {
            for (name, &NamedState { value, kind }) in &storage.named_state {
                let latest = others.iter().rev().find_map(|other| {
                    let theirs = other.borrow_owner().named_state.get(name)?;
                    (theirs.kind == kind).then(|| (other.borrow_dependent(), theirs.value))
                });
                if let Some((other, from)) = latest
                    && let EValue::Tensor(state) = other.value(from)?
                {
                    method.set_state(value, state)?;
                    if other.has_spoiled(from) {
                        method.spoil(value);
                    }
                }
            }
            Ok(())
        })
    }
}

fn named_state(meta: &MethodMeta<'_>) -> BTreeMap<String, NamedState> {
    let planned = meta.tensors().flatten().filter(|tensor| tensor.allocation().is_some());
    planned
        .filter_map(|tensor| {
            let state =
                NamedState { value: tensor.index(), kind: (tensor.dtype(), tensor.shape()) };
            Some((tensor.name()?.to_owned(), state))
        })
        .collect()
}

impl Memory {
    fn for_method<'m>(meta: &MethodMeta<'m>, needs: Requirements) -> Result<Self, ModelError> {
        let pages = |bytes: u64| {
            let pages = usize::try_from(bytes).ok().and_then(|len| Pages::zeroed(len).ok());
            pages.ok_or(ModelError::OutOfMemory { bytes })
        };
        let tensors =
            |values: Indices<'m>| values.iter().filter_map(|it| meta.value(it).ok()?.tensor());
        let unplanned =
            || tensors(meta.inputs()).chain(tensors(meta.outputs())).filter(is_unplanned);
        let own = unplanned()
            .map(|tensor| tensor.bytes())
            .chain([needs.table_bytes, needs.scratch_bytes]);
        let own = own.map(|bytes| bytes as u64).chain(meta.arenas()).fold(0, u64::saturating_add);
        // A caller will copy the outputs, which may all be one tensor.
        let copies =
            tensors(meta.outputs()).map(|it| it.bytes() as u64).fold(0, u64::saturating_add);
        if own.max(copies) > MAX_MEMORY_BYTES {
            return Err(ModelError::PastMemoryLimit { bytes: own.max(copies) });
        }
        let unplanned =
            unplanned().map(|tensor| Ok((tensor.index(), pages(tensor.bytes() as u64)?)));
        Ok(Self {
            tables: TablePages::new(needs.table_bytes)?,
            scratch: pages(needs.scratch_bytes as u64)?,
            arenas: meta.arenas().map(pages).collect::<Result<_, _>>()?,
            unplanned: unplanned.collect::<Result<_, ModelError>>()?,
        })
    }

    fn bind<'a>(
        &'a mut self,
        meta: MethodMeta<'a>,
        operators: OperatorSet<'_>,
    ) -> Result<Method<'a>, ModelError> {
        let mut arenas: Vec<_> = self.arenas.iter_mut().map(|pages| &mut **pages).collect();
        let memory = MemoryManager::new(self.tables.as_uninit(), &mut arenas);
        let mut method = Method::load(meta, operators, memory.with_scratch(&mut self.scratch))
            .map_err(|error| ModelError::with_names(error, &meta, operators))?;
        for (value, pages) in &mut self.unplanned {
            method.attach(*value, pages)?;
        }
        Ok(method)
    }
}

fn is_unplanned(tensor: &TensorMeta<'_>) -> bool {
    tensor.allocation().is_none() && !tensor.has_data() && tensor.bytes() > 0
}
