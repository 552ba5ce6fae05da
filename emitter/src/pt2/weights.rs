//! The tensors that an export stores: parameters, buffers and constants.

use std::collections::HashMap;

use arenite_runtime::DType;

use super::archive::Archive;
use super::checkpoint::{Pickled, Stored, on_meta_device};
use super::json;
use super::schema::{Payload, PayloadConfig, ScalarType, SymInt, TensorMeta};
use crate::error::Result;
use crate::{Constant, Error};

/// Each kind of tensor: its folder, and its checkpoint in the oldest, flat layout.
const KINDS: [(&str, &str); 2] =
    [("weights", "serialized_state_dict.pt"), ("constants", "serialized_constants.pt")];

pub(super) struct Weights<'a> {
    archive: &'a Archive,
    /// By name in the module.
    sources: HashMap<String, Source>,
}

enum Source {
    File { folder: &'static str, payload: Payload },
    Pickled(Pickled),
}

impl<'a> Weights<'a> {
    pub(super) fn new(archive: &'a Archive) -> Result<Self> {
        let (mut sources, model) = (HashMap::new(), &archive.model);
        for (folder, flat) in KINDS {
            let checkpoints = [format!("data/{folder}/{model}.pt"), flat.to_owned()];
            let Some(path) = checkpoints.iter().find(|path| archive.contains(path)) else {
                let listing =
                    archive.read(&format!("data/{folder}/{model}_{folder}_config.json"))?;
                let payloads = json::parse::<PayloadConfig>(&listing)?.config.into_iter();
                sources.extend(
                    payloads.map(|(name, payload)| (name, Source::File { folder, payload })),
                );
                continue;
            };
            let member = archive.member(path)?;
            if !member.1.is_empty() {
                let all = Pickled::open(archive, member)?;
                sources.extend(
                    all.entries().map(|(name, one)| (name.to_owned(), Source::Pickled(one))),
                );
            }
        }
        Ok(Self { archive, sources })
    }

    pub(super) fn get(&self, name: &str) -> Result<Stored> {
        match self.sources.get(name).ok_or_else(|| damaged(name, "is missing"))? {
            Source::Pickled(pickled) => pickled.tensor(name),
            Source::File { folder, payload } => {
                let path = format!("data/{folder}/{}", payload.path_name);
                match &payload.tensor_meta {
                    Some(meta) if meta.device.kind == "meta" => Err(on_meta_device(name)),
                    Some(meta) if !payload.use_pickle => {
                        self.raw(name, &path, meta).map(Stored::Tensor)
                    }
                    _ => Pickled::open(self.archive, self.archive.member(&path)?)?.tensor(name),
                }
            }
        }
    }

    fn raw(&self, name: &str, path: &str, meta: &TensorMeta) -> Result<Constant> {
        let count = |number: &SymInt| {
            let count = number.example().and_then(|n| usize::try_from(n).ok());
            count.ok_or_else(|| damaged(name, "has no shape"))
        };
        let shape = meta.sizes.iter().map(count).collect::<Result<_>>()?;
        let strides = meta.strides.iter().map(count).collect::<Result<_>>()?;
        let strided =
            Strided { kind: meta.dtype, offset: count(&meta.storage_offset)?, shape, strides };
        strided.read(self.archive, path, name)
    }
}

/// How a weight lies in its storage, counted in elements.
pub(super) struct Strided {
    pub(super) kind: ScalarType,
    pub(super) offset: usize,
    pub(super) shape: Vec<usize>,
    pub(super) strides: Vec<usize>,
}

impl Strided {
    pub(super) fn read(mut self, archive: &Archive, path: &str, name: &str) -> Result<Constant> {
        if self.kind.is_complex() {
            self.strides
                .iter_mut()
                .chain([&mut self.offset])
                .for_each(|count| *count = count.saturating_mul(2));
            self.shape.push(2);
            self.strides.push(1);
        }
        let dtype = if self.kind.is_uint16() { DType::I16 } else { self.kind.dtype()? };
        let (storage, mut within) = archive.member(path)?;
        within.start = within.start.saturating_add(self.offset.saturating_mul(dtype.size()));
        let weight = Constant::strided(storage, within, dtype, self.shape, self.strides);
        let weight =
            archive.admit(name, weight.map_err(|_| damaged(name, "is larger than its data"))?)?;
        if !self.kind.is_uint16() {
            return Ok(weight);
        }
        let values = weight.to_vec::<i16>()?.into_iter().map(|value| value.cast_unsigned().into());
        Constant::of_integers(DType::I32, weight.shape(), values)
    }
}

fn damaged(name: &str, why: &str) -> Error {
    Error::Damaged(format!("the weight {name:?} {why}"))
}
