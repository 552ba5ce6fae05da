//! A file that describes a chip's memories.

use arenite_emitter::Bank;
use serde::Deserialize;

use crate::Error;
use crate::text::decode;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct File {
    banks: Vec<Bank>,
}

/// Reads `{"banks": [{"name": "sram", "bytes": 65536}, ...]}`, with the fields of [`Bank`], in
/// UTF-8 or, as Windows may save it, UTF-16.
pub fn parse_banks(file: &[u8]) -> Result<Vec<Bank>, Error> {
    let parsed = serde_json::from_str(&decode(file));
    parsed.map(|file: File| file.banks).map_err(|cause| Error::Banks(cause.to_string()))
}
