//! The tensors that an export stores: parameters, buffers and constants.

use std::collections::HashMap;

use super::archive::Archive;
use super::checkpoint::{Pickled, Stored, on_meta_device};
use super::json;
use super::schema::{Payload, PayloadConfig, SymInt, TensorMeta};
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
        let mut sources = HashMap::new();
        for (folder, flat) in KINDS {
            let checkpoints = [format!("data/{folder}/model.pt"), flat.to_owned()];
            let Some(path) = checkpoints.iter().find(|path| archive.contains(path)) else {
                let listing = archive.read(&format!("data/{folder}/model_{folder}_config.json"))?;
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
        let (dtype, (storage, mut within)) = (meta.dtype.dtype()?, self.archive.member(path)?);
        within.start =
            within.start.saturating_add(count(&meta.storage_offset)?.saturating_mul(dtype.size()));
        let weight = Constant::strided(storage, within, dtype, shape, strides);
        self.archive.admit(name, weight.map_err(|_| damaged(name, "is larger than its data"))?)
    }
}

fn damaged(name: &str, why: &str) -> Error {
    Error::Damaged(format!("the weight {name:?} {why}"))
}
