//! Tells what a file is from its content, so that a near miss gets useful advice.

use std::fmt;
use std::io::Cursor;

use arenite_runtime::Program;
use arenite_runtime::format::{Bundle, WeightFile};
use zip::ZipArchive;

/// What a file holds, whatever its name says.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "`describe` says what each is")]
pub enum FileKind {
    Program,
    Export,
    Weights,
    Array,
    Arrays,
    OtherVersion,
    Checkpoint,
    SafeTensors,
    TorchScript,
    Onnx,
    TfLite,
    TfLiteArray,
    TfLiteArrays,
    Gguf,
    LfsPointer,
    WebPage,
    Gzip,
    CutZip,
    Empty,
    Unknown,
}

const COMPILE_IT: &str = "make a program of it with `arenite compile`";
const EXPORT_IT: &str = "load the model in PyTorch, and save it with \
    `torch.export.save(torch.export.export(model.eval(), inputs), \"model.pt2\")`";

impl FileKind {
    /// The kind of the file with this content.
    pub fn of(bytes: &[u8]) -> Self {
        let has = |at: usize, mark: &[u8]| bytes.get(at..).is_some_and(|b| b.starts_with(mark));
        match bytes {
            [] => Self::Empty,
            _ if Program::is_in(bytes) || Bundle::is_in(bytes) => Self::Program,
            _ if WeightFile::is_in(bytes) => Self::Weights,
            [_, _, _, _, b'E', b'T', b'0'..=b'9', b'0'..=b'9', ..] => Self::OtherVersion,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::of_zip(bytes),
            _ if has(0, b"\x93NUMPY") => Self::Array,
            _ if has(4, b"TFL3") => Self::TfLite,
            _ if has(0, b"GGUF") => Self::Gguf,
            _ if has(0, b"version https://git-lfs") => Self::LfsPointer,
            _ if has(5, b"\0\0\0{\"") => Self::SafeTensors,
            _ if bytes.trim_ascii_start().starts_with(b"<") => Self::WebPage,
            [0x1f, 0x8b, ..] => Self::Gzip,
            // A pickle, as `torch.save` wrote before it wrote zip archives.
            [0x80, 2..=5, ..] => Self::Checkpoint,
            // A protobuf that opens with a small `ir_version`, and goes on with a field of a model.
            [0x08, 1..=0x20, 0x12 | 0x1a | 0x22 | 0x28 | 0x32 | 0x3a, ..] => Self::Onnx,
            _ => match crate::c_array::models(bytes).len() {
                0 => Self::Unknown,
                1 => Self::TfLiteArray,
                _ => Self::TfLiteArrays,
            },
        }
    }

    fn of_zip(bytes: &[u8]) -> Self {
        let Ok(archive) = ZipArchive::new(Cursor::new(bytes)) else { return Self::CutZip };
        let any = |test: fn(&str) -> bool| archive.file_names().any(test);
        if any(|name| name.ends_with("archive_format") || name.ends_with("exported_program.json")) {
            Self::Export
        } else if any(|name| name.ends_with("/constants.pkl")) {
            Self::TorchScript
        } else if any(|name| name.ends_with("/data.pkl")) {
            Self::Checkpoint
        } else if any(|name| !name.ends_with(".npy")) {
            Self::Unknown
        } else {
            Self::Arrays
        }
    }

    /// What to do with such a file.
    pub(crate) fn advice(self) -> &'static str {
        self.describe().1
    }

    fn describe(self) -> (&'static str, &'static str) {
        match self {
            Self::Program => ("an ExecuTorch program", "give it to `arenite run` as the program"),
            Self::Export => ("a PyTorch export", COMPILE_IT),
            Self::Weights => ("a .ptd file of weights", "give it with --data, beside its .pte"),
            Self::Array => ("one NumPy array", "give it to `arenite run` after the program"),
            Self::Arrays => ("an .npz of NumPy arrays", "give it to `arenite run` with --calls"),
            Self::OtherVersion => {
                ("a program in another version of ExecuTorch's format", "compile the model's .pt2")
            }
            Self::Checkpoint => ("a `torch.save` file, with weights but no graph", EXPORT_IT),
            Self::SafeTensors => ("a safetensors file, with weights but no graph", EXPORT_IT),
            Self::TorchScript => (
                "a TorchScript module",
                "convert it with `module = TS2EPConverter(torch.jit.load(path), inputs).convert().module()`, from \
                 `torch._export.converter`, and save `torch.export.export(module, inputs)` with `torch.export.save`",
            ),
            Self::Onnx => (
                "an ONNX model",
                "convert it with `module = onnx2torch.convert(path).eval()`, and save \
                 `torch.export.export(module, inputs)` with `torch.export.save`",
            ),
            Self::TfLite => ("a TensorFlow Lite model", COMPILE_IT),
            Self::TfLiteArray => ("a TensorFlow Lite model as a C array", COMPILE_IT),
            Self::TfLiteArrays => (
                "C source with several TensorFlow Lite models",
                "put the one that you want in a file of its own",
            ),
            Self::Gguf => ("a GGUF model", EXPORT_IT),
            Self::LfsPointer => ("a Git LFS pointer", "fetch the real file with `git lfs pull`"),
            Self::WebPage => ("an HTML page", "download the file again, from its direct link"),
            Self::Gzip => ("a gzip archive", "unpack it first"),
            Self::CutZip => ("a truncated or damaged zip archive", "copy or download it again"),
            Self::Empty => ("an empty file", "save or download it again"),
            Self::Unknown => ("a file of an unknown kind", "check the path"),
        }
    }
}

impl fmt::Display for FileKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.describe().0)
    }
}
