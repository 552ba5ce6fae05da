//! Finds the tensors in what `torch.save` writes, which is how an export stores a tensor subclass,
//! and how older exports store all their weights.

use std::rc::Rc;

use super::archive::{Archive, Member};
use super::pickle::{Object, ObjectId, Pickle};
use super::schema::ScalarType;
use super::weights::Strided;
use crate::error::{Result, unsupported};
use crate::{Constant, Error};

/// A dtype's number in an export, and its names as a class of storage and as a `torch.dtype`.
const DTYPES: [(u32, &str, &str); 13] = [
    (1, "ByteStorage", "uint8"),
    (2, "CharStorage", "int8"),
    (3, "ShortStorage", "int16"),
    (4, "IntStorage", "int32"),
    (5, "LongStorage", "int64"),
    (6, "HalfStorage", "float16"),
    (7, "FloatStorage", "float32"),
    (8, "DoubleStorage", "float64"),
    (10, "ComplexFloatStorage", "complex64"),
    (11, "ComplexDoubleStorage", "complex128"),
    (12, "BoolStorage", "bool"),
    (13, "BFloat16Storage", "bfloat16"),
    (28, "uint16", "uint16"),
];

#[derive(Clone)]
pub(super) enum Stored {
    Tensor(Constant),
    /// A tensor subclass, such as a quantized weight, which holds plain tensors.
    Subclass {
        class: String,
        attributes: Pickled,
    },
}

/// One object of a checkpoint.
#[derive(Clone)]
pub(super) struct Pickled {
    file: Rc<(Archive, Pickle)>,
    id: ObjectId,
}

impl Pickled {
    pub(super) fn open(outer: &Archive, member: Member) -> Result<Self> {
        let archive = outer.nested(member)?;
        let pickle = Pickle::parse(&archive.read("data.pkl")?)?;
        Ok(Self { id: pickle.root, file: Rc::new((archive, pickle)) })
    }

    /// Its entries, if it is a dictionary.
    pub(super) fn entries(&self) -> impl Iterator<Item = (&str, Self)> {
        self.file.1.entries(self.id).map(|(key, id)| (key, self.at(id)))
    }

    /// The tensor that it stands for, which the model calls `name`.
    pub(super) fn tensor(&self, name: &str) -> Result<Stored> {
        let pickle = &self.file.1;
        let call = match pickle.call(self.id) {
            Some((function, [data, ..]))
                if function.starts_with("torch._utils._rebuild_parameter") =>
            {
                pickle.call(*data)
            }
            call => call,
        };
        match call.unwrap_or_default() {
            ("torch._utils._rebuild_tensor_v2" | "torch._utils._rebuild_tensor_v3", args) => {
                self.plain(args, name).map(Stored::Tensor)
            }
            ("torch._tensor._rebuild_from_type_v2", &[_, class, args, state]) => {
                match pickle.text(class).unwrap_or_default() {
                    "torch.Tensor" => self.plain(pickle.items(args), name).map(Stored::Tensor),
                    class => {
                        Ok(Stored::Subclass { class: class.to_owned(), attributes: self.at(state) })
                    }
                }
            }
            (function, _)
                if function.contains("meta_tensor") || function.contains("fake_tensor") =>
            {
                Err(on_meta_device(name))
            }
            (function, _) => Err(unsupported!(
                "the weight {name:?} is made by {function:?}, and arenite runs no pickled code; \
                 export the model with plain, dense tensors"
            )),
        }
    }

    fn plain(&self, args: &[ObjectId], name: &str) -> Result<Constant> {
        let (archive, pickle) = &*self.file;
        let damaged = || Error::Damaged(format!("the weight {name:?} cannot be read"));
        let &[storage, offset, shape, strides, ..] = args else { return Err(damaged()) };
        let Object::Persistent(storage) = pickle[storage] else { return Err(damaged()) };
        let &[_, class, key, ..] = pickle.items(storage) else { return Err(damaged()) };
        // A storage of bytes has its tensor's dtype as a later argument.
        let mut spellings = args.iter().skip(6).chain([&class]).filter_map(|&id| pickle.text(id));
        let spelling = spellings.next().unwrap_or_default().trim_start_matches("torch.");
        let (code, ..) = DTYPES
            .into_iter()
            .find(|&(_, class, dtype)| spelling == class || spelling == dtype)
            .ok_or_else(|| {
                unsupported!("the weight {name:?} is of {spelling:?}, a dtype that arenite lacks")
            })?;
        let counts =
            |id| pickle.items(id).iter().map(|&id| pickle.count(id)).collect::<Option<Vec<_>>>();
        let (Some(key), Some(offset), Some(shape), Some(strides)) =
            (pickle.text(key), pickle.count(offset), counts(shape), counts(strides))
        else {
            return Err(damaged());
        };
        Strided { kind: ScalarType(code), offset, shape, strides }.read(
            archive,
            &format!("data/{key}"),
            name,
        )
    }

    fn at(&self, id: ObjectId) -> Self {
        Self { file: self.file.clone(), id }
    }
}

pub(super) fn on_meta_device(name: &str) -> Error {
    unsupported!(
        "the model was exported on the meta device, so it has no weights ({name:?} has no data); \
         load its weights on the CPU, and export it again"
    )
}
