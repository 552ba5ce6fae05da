//! The zip around an export. A member that is stored uncompressed is used where it lies.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet};
use std::io::{Cursor, Read};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use arenite_runtime::limits::Allowance;
use zip::{CompressionMethod, ZipArchive};

use crate::Error;
use crate::error::{Result, unsupported};
use crate::graph::{Constant, ConstantKey, Storage, check_rank};

/// Parsing takes many times the bytes of the text.
const MAX_JSON_BYTES: u64 = 256 << 20;
const MAX_PICKLE_BYTES: u64 = 16 << 20;

/// Where the graph is in the oldest, flat layout.
const FLAT_GRAPH: &str = "serialized_exported_program.json";

type Zip = ZipArchive<Cursor<Shared>>;

pub(super) struct Archive {
    file: Storage,
    zip: Zip,
    /// The folder that holds the export, which is named after the file as it was first saved.
    root: String,
    /// What its files are named after: `model`, unless `package_pt2` was given another name.
    pub(super) model: String,
    loaded: RefCell<HashMap<String, Member>>,
    accounts: Rc<Accounts>,
}

/// What an export may yet expand to. The archives inside it draw on the same.
struct Accounts {
    members: Allowance,
    weights: Allowance,
    /// Tied weights count once.
    counted: RefCell<HashSet<ConstantKey>>,
}

/// Some bytes, and the part of them that is one member.
pub(super) type Member = (Storage, Range<usize>);

#[derive(Clone)]
struct Shared(Member);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        let (bytes, range) = &self.0;
        &(**bytes).as_ref()[range.clone()]
    }
}

impl Archive {
    /// Opens an export, and reads its graph.
    pub(super) fn open(file: Storage) -> Result<(Self, Vec<u8>)> {
        if !(*file).as_ref().starts_with(b"PK") {
            return Err(Error::NotAnExport("it is not a zip archive".to_owned()));
        }
        let zip = unzip(&file)?;
        let model = model_in(&zip)?;
        let graphs = [&format!("models/{model}.json"), FLAT_GRAPH];
        if let Some((graph, root)) =
            graphs.iter().find_map(|graph| Some((graph, folder_of(&zip, graph)?)))
        {
            let [members, weights] = [(); 2].map(|()| Allowance::for_data((*file).as_ref().len()));
            let accounts = Rc::new(Accounts { members, weights, counted: Default::default() });
            let archive = Self { model, ..Self::at(file, zip, root, accounts)? };
            return archive.read(graph).map(|graph| (archive, graph));
        }
        let kind = match ["constants.pkl", "data.pkl"].map(|name| folder_of(&zip, name)) {
            [Some(_), _] => "it is TorchScript",
            [_, Some(_)] => "it is a `torch.save` file, with weights but no graph",
            _ => "it holds no graph",
        };
        Err(Error::NotAnExport(kind.to_owned()))
    }

    /// Opens a `torch.save` file inside this one.
    pub(super) fn nested(&self, member: Member) -> Result<Self> {
        let file: Storage = Arc::new(Shared(member));
        let zip = unzip(&file)?;
        let root = folder_of(&zip, "data.pkl").unwrap_or_default();
        Self::at(file, zip, root, self.accounts.clone())
    }

    fn at(file: Storage, zip: Zip, root: String, accounts: Rc<Accounts>) -> Result<Self> {
        let archive =
            Self { file, zip, root, model: String::new(), loaded: Default::default(), accounts };
        if archive.contains("byteorder") && archive.read("byteorder")? != b"little" {
            return Err(unsupported!(
                "the weights are big-endian; export on a little-endian machine"
            ));
        }
        Ok(archive)
    }

    pub(super) fn contains(&self, path: &str) -> bool {
        self.zip.index_for_name(&format!("{}{path}", self.root)).is_some()
    }

    /// A member that is to be parsed.
    pub(super) fn read(&self, path: &str) -> Result<Vec<u8>> {
        let limit = if path.ends_with(".json") { MAX_JSON_BYTES } else { MAX_PICKLE_BYTES };
        let (bytes, range) = self.load(path, limit)?;
        Ok((*bytes).as_ref()[range].to_vec())
    }

    /// A member whose bytes all who ask for it share.
    pub(super) fn member(&self, path: &str) -> Result<Member> {
        if let Some(member) = self.loaded.borrow().get(path) {
            return Ok(member.clone());
        }
        let member = self.load(path, u64::MAX)?;
        self.loaded.borrow_mut().insert(path.to_owned(), member.clone());
        Ok(member)
    }

    /// Admits a weight, whose strides may make any number of elements of a few bytes.
    pub(super) fn admit(&self, name: &str, weight: Constant) -> Result<Constant> {
        check_rank(name, weight.shape().len())?;
        if self.accounts.counted.borrow_mut().insert(weight.key()) {
            self.accounts.weights.spend(weight.byte_len() as u64).map_err(|why| {
                Error::PastLimit(format!("with {name:?}, {why}; call `expand` inside `forward`"))
            })?;
        }
        Ok(weight)
    }

    fn load(&self, path: &str, limit: u64) -> Result<Member> {
        let damaged = |why: &dyn std::fmt::Display| Error::Damaged(format!("{path:?}: {why}"));
        let mut zip = self.zip.clone();
        let entry =
            zip.by_name(&format!("{}{path}", self.root)).map_err(|error| damaged(&error))?;
        if entry.size() > limit {
            return Err(Error::PastLimit(format!(
                "{path:?} is past the limit of {} MiB; split the model into methods",
                limit >> 20
            )));
        }
        self.accounts.members.spend(entry.size()).map_err(|why| {
            Error::PastLimit(format!("with {path:?}, {why}; save it again, and do not compress it"))
        })?;
        if entry.compression() == CompressionMethod::Stored {
            let start = entry.data_start() as usize;
            let range = start..start.saturating_add(entry.size() as usize);
            let bytes = (*self.file)
                .as_ref()
                .get(range.clone())
                .ok_or_else(|| damaged(&"it is cut short"))?;
            // PyTorch can be told to skip checksums, and then writes zero.
            if entry.crc32() != 0 && entry.crc32() != crc32fast::hash(bytes) {
                return Err(damaged(&"its checksum is wrong"));
            }
            return Ok((self.file.clone(), range));
        }
        let (mut bytes, stated) = (Vec::new(), entry.size());
        entry.take(stated + 1).read_to_end(&mut bytes).map_err(|error| damaged(&error))?;
        match bytes.len() {
            len if len as u64 == stated => Ok((Arc::new(bytes), 0..len)),
            _ => Err(damaged(&"it is not of its stated size")),
        }
    }
}

fn unzip(file: &Storage) -> Result<Zip> {
    ZipArchive::new(Cursor::new(Shared((file.clone(), 0..(**file).as_ref().len()))))
        .map_err(|error| Error::Damaged(format!("it may be truncated: {error}")))
}

fn model_in(zip: &Zip) -> Result<String> {
    let graphs = zip.file_names().filter_map(|name| name.strip_suffix(".json")?.rsplit_once('/'));
    let names = graphs.filter(|(folder, _)| folder.rsplit('/').next() == Some("models"));
    match Vec::from_iter(names.map(|(_, name)| name))[..] {
        [only] => Ok(only.to_owned()),
        [first, second, ref rest @ ..]
            if ![first, second].iter().chain(rest).any(|name| *name == "model") =>
        {
            Err(unsupported!(
                "the package holds several models, such as {first:?} and {second:?}; save each with \
                 `torch.export.save`, and compile them together as methods"
            ))
        }
        _ => Ok("model".to_owned()),
    }
}

fn folder_of(zip: &Zip, path: &str) -> Option<String> {
    zip.file_names().find_map(|name| name.strip_suffix(path)).map(str::to_owned)
}
