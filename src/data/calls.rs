//! Calls to be made in order, and the `.npz` files that hold them.

use std::collections::BTreeMap;
use std::io::{self, Cursor, Read, Write};
use std::ops::{Deref, DerefMut};
use std::path::Path;
use std::{fmt, slice, vec};

use arenite_runtime::LoadError;
use arenite_runtime::format::{Bundle, CaseValue};
use arenite_runtime::limits::Allowance;
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipArchive, ZipWriter};

use super::{Array, ArrayError};
use crate::open::open_as;
use crate::{Error, FileKind};

/// A call without inputs leaves no key, so numbers may have gaps. This bounds the gaps.
const MAX_CALLS: usize = 1 << 20;

/// Which input an array is for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum InputKey {
    /// Its position among the flattened inputs.
    Position(usize),
    /// Its name in PyTorch.
    Name(String),
}

impl fmt::Display for InputKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Position(position) => write!(f, "{position}"),
            Self::Name(name) => write!(f, "{name:?}"),
        }
    }
}

/// One call of a method.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Call {
    /// The method, if it is another than that of the call before.
    pub method: Option<String>,
    /// The inputs. Those that were fixed at export may be left out.
    pub inputs: Vec<(InputKey, Array)>,
    /// The outputs that it is known to give, if any.
    pub recorded: Vec<Array>,
}

impl Call {
    /// A call with these inputs, by position.
    pub fn new(inputs: impl IntoIterator<Item = Array>) -> Self {
        let inputs = (0..).map(InputKey::Position).zip(inputs).collect();
        Self { inputs, ..Self::default() }
    }
}

/// Calls to be made in order on one instance of a program, so that state carries over. They
/// are a slice of [`Call`]s, and are collected from any iterator of those.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Calls(Vec<Call>);

impl Deref for Calls {
    type Target = [Call];

    fn deref(&self) -> &[Call] {
        &self.0
    }
}

impl DerefMut for Calls {
    fn deref_mut(&mut self) -> &mut [Call] {
        &mut self.0
    }
}

impl FromIterator<Call> for Calls {
    fn from_iter<I: IntoIterator<Item = Call>>(calls: I) -> Self {
        Self(calls.into_iter().collect())
    }
}

impl IntoIterator for Calls {
    type Item = Call;
    type IntoIter = vec::IntoIter<Call>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'c> IntoIterator for &'c Calls {
    type Item = &'c Call;
    type IntoIter = slice::Iter<'c, Call>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl Calls {
    /// Reads an `.npz` with the keys `call<i>.in<k>` and `call<i>.out<k>`.
    ///
    /// An input may go by its name, or by NumPy's `arr_<k>`. Without `call<i>.`, a key belongs to
    /// the first call. So `numpy.savez(path, x, mask=mask)` makes a file of one call.
    pub fn read(path: impl AsRef<Path>) -> Result<Self, Error> {
        Error::in_file(path.as_ref(), || {
            Self::from_npz(&open_as(path.as_ref(), FileKind::Arrays, "an .npz of calls")?)
        })
    }

    /// The same for the content of such a file.
    pub fn from_npz(bytes: &[u8]) -> Result<Self, Error> {
        let allowance = Allowance::for_data(bytes.len());
        let damaged = |cause: ZipError| Error::Zip(cause.to_string());
        let mut archive = ZipArchive::new(Cursor::new(bytes)).map_err(damaged)?;
        let (mut calls, mut outputs) = (vec![Call::default()], BTreeMap::new());
        for index in 0..archive.len() {
            let mut member = archive.by_index(index).map_err(damaged)?;
            let key = member.name().strip_suffix(".npy").unwrap_or(member.name()).to_owned();
            let stated = member.size();
            spend(&allowance, stated)?;
            let array = read_member((&mut member).take(stated.saturating_add(1)))
                .map_err(|cause| Error::Member { key: key.clone(), cause })?;
            let (call, rest) = split_call(&key);
            if call >= MAX_CALLS {
                return Err(Error::BadKey { key, problem: "is past the limit of 2^20 calls" });
            }
            calls.resize_with(calls.len().max(call + 1), Call::default);
            match numbered(rest, "out") {
                Some(position) => {
                    if let Some((key, _)) = outputs.insert((call, position), (key, array)) {
                        return Err(Error::BadKey {
                            key,
                            problem: "names the same output as another",
                        });
                    }
                }
                None => calls[call].inputs.push((input_key(rest), array)),
            }
        }
        for ((call, position), (key, array)) in outputs {
            if position != calls[call].recorded.len() {
                return Err(Error::BadKey { key, problem: "comes after a missing output" });
            }
            calls[call].recorded.push(array);
        }
        Ok(Self(calls))
    }

    /// The test cases of a `.bpte`.
    pub fn from_bundle(bundle: &Bundle<'_>) -> Result<Self, Error> {
        // Cases may share their values, and suites their cases.
        let (allowance, mut calls) = (Allowance::for_data(bundle.file_bytes()), Vec::new());
        let bundled_array = |value| bundled_array(value, &allowance);
        for suite in bundle.suites() {
            let suite = suite?;
            for case in suite.cases() {
                spend(&allowance, (size_of::<Call>() + suite.method().len()) as u64)?;
                let (case, method) = (case?, Some(suite.method().to_owned()));
                let inputs: Result<Vec<_>, _> = case.inputs().map(bundled_array).collect();
                let recorded = case.outputs().map(bundled_array).collect::<Result<_, _>>()?;
                calls.push(Call { method, recorded, ..Call::new(inputs?) });
            }
        }
        Ok(Self(calls))
    }

    /// Gives each call its method. Names beyond the last call add calls without inputs.
    pub fn assign_methods<'a>(
        &mut self,
        names: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), Error> {
        let names: Vec<_> = names.into_iter().collect();
        if names.len() < self.0.len() {
            return Err(Error::TooFewMethods { calls: self.0.len(), methods: names.len() });
        }
        self.0.resize_with(names.len(), Call::default);
        self.0.iter_mut().zip(names).for_each(|(call, name)| call.method = Some(name.to_owned()));
        Ok(())
    }

    /// Writes the inputs and the recorded outputs as an `.npz`. The same calls give the same bytes.
    pub fn write_npz(&self, writer: impl Write) -> io::Result<()> {
        let arrays = self.0.iter().enumerate().flat_map(|(index, call)| {
            let inputs = call.inputs.iter().map(|(key, array)| match key {
                InputKey::Position(position) => (format!("in{position}"), array),
                InputKey::Name(name) => (name.clone(), array),
            });
            let outputs = (0..).map(|position| format!("out{position}")).zip(&call.recorded);
            inputs.chain(outputs).map(move |(key, array)| (format!("call{index}.{key}"), array))
        });
        write_npz(arrays, writer)
    }
}

pub(crate) fn write_npz<'a>(
    arrays: impl Iterator<Item = (String, &'a Array)>,
    mut writer: impl Write,
) -> io::Result<()> {
    // A zip archive is written by seeking, which a pipe cannot do.
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (key, array) in arrays {
        let options = SimpleFileOptions::default()
            .compression_method(CompressionMethod::Stored)
            .large_file(array.bytes().len() >= 1 << 30);
        archive.start_file(format!("{key}.npy"), options)?;
        array.write_npy(&mut archive)?;
    }
    writer.write_all(archive.finish()?.get_ref())
}

/// Reads to the member's end, which is where its checksum is tested.
fn read_member(mut member: impl Read) -> Result<Array, ArrayError> {
    let array = Array::read_npy(&mut member)?;
    match member.read(&mut [0])? {
        0 => Ok(array),
        _ => Err(ArrayError::Header),
    }
}

fn spend(allowance: &Allowance, bytes: u64) -> Result<(), Error> {
    allowance.spend(bytes).map_err(|why| Error::Expands(why.to_string()))
}

fn split_call(key: &str) -> (usize, &str) {
    let split = key.split_once('.').and_then(|(call, rest)| Some((numbered(call, "call")?, rest)));
    split.unwrap_or((0, key))
}

fn input_key(key: &str) -> InputKey {
    let position = numbered(key, "in").or_else(|| numbered(key, "arr_"));
    position.map_or_else(|| InputKey::Name(key.to_owned()), InputKey::Position)
}

fn numbered(text: &str, prefix: &str) -> Option<usize> {
    text.strip_prefix(prefix)?.parse().ok()
}

fn bundled_array(
    value: Result<CaseValue<'_>, LoadError>,
    allowance: &Allowance,
) -> Result<Array, Error> {
    let array: Array = match value? {
        CaseValue::Tensor(stored) => stored.try_into().map_err(ArrayError::from)?,
        CaseValue::Scalar(scalar) => Array::of_scalar(scalar),
    };
    spend(allowance, (size_of::<Array>() + array.bytes().len()) as u64)?;
    Ok(array)
}
