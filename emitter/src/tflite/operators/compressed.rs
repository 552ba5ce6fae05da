//! Weights that Micro's tools have compressed. Micro expands them into RAM in each call. Here they are
//! expanded once, into the program.

use super::Build::Many;
use super::Entry;
use crate::error::{Result, invalid, unsupported};
use crate::graph::{Constant, ValueId};
use crate::tflite::op::Op;

pub(super) const ALL: &[Entry] = &[("TFLM_DECODE", Many(decode_all))];

/// A stream that gives each byte's highest bit first.
struct Bits<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Bits<'_> {
    /// A Huffman table looks past the last code, so the stream goes on in zeros.
    fn take(&mut self, count: usize) -> usize {
        let bit = |at: usize| self.bytes.get(at / 8).map_or(0, |byte| byte >> (7 - at % 8) & 1);
        let value =
            (self.at..self.at + count).fold(0, |value, at| value << 1 | usize::from(bit(at)));
        self.at += count;
        value
    }
}

/// The inputs are pairs: a stream, and a header of 16 bytes that a table follows.
fn decode_all(op: &mut Op<'_, '_>) -> Result<Vec<ValueId>> {
    (0..op.operator.outputs.len()).map(|nth| decode(op, nth)).collect()
}

fn decode(op: &mut Op<'_, '_>, nth: usize) -> Result<ValueId> {
    let (stream, ancillary, tensor) =
        (op.constant(2 * nth)?, op.constant(2 * nth + 1)?, op.output(nth)?);
    let (stream, ancillary, ty) = (stream.bytes(), ancillary.bytes(), tensor.ty()?);
    let damaged = || invalid!("the compressed form of {:?} is damaged", tensor.name);
    let (header, table) = ancillary.split_first_chunk::<16>().ok_or_else(damaged)?;
    let &[method, 1, _, _, 1, parameters, stride, ..] = header else {
        return Err(unsupported!(
            "it is of a later version; give the model from before it was compressed"
        ));
    };
    op.importer.constants.spend(ty.bytes())?;

    let (size, zero_points) = (ty.dtype.size(), tensor.zero_points().collect::<Vec<_>>());
    let (count, channels) = (ty.bytes() / size, zero_points.len().max(1));
    let run = if tensor.quantized_axis == 0 { (count / channels).max(1) } else { 1 };
    let entry = |index: usize| Some(word(table.get(index * size..)?.get(..size)?));
    let (mut bits, mut kept, mut bytes) = (Bits { bytes: &stream, at: 0 }, 0.., Vec::new());
    for channel in (0..count).map(|index| index / run % channels) {
        let element = match method {
            0 => entry(channel * usize::from(stride) + bits.take(usize::from(parameters & 7))),
            1 => huffman(&mut bits, table, parameters),
            2 if bits.take(1) == 1 => kept.next().and_then(entry),
            2 => Some(zero_points.get(channel).map_or(0, |&it| it as u64)),
            _ => {
                return Err(unsupported!(
                    "its method is a custom one; give the model from before it was compressed"
                ));
            }
        };
        let element = element.filter(|_| bits.at <= 8 * stream.len()).ok_or_else(damaged)?;
        bytes.extend(&element.to_le_bytes()[..size]);
    }
    Ok(op.b.constant(Constant::from_bytes(ty.dtype, &tensor.shape, bytes)?))
}

fn word(bytes: &[u8]) -> u64 {
    bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte))
}

/// An entry has a flag, a count of four bits and a value. If flagged, it is a symbol and the bits that
/// its code took. If not, it says how far on the next table is, and how many bits index that, less one.
fn huffman(bits: &mut Bits<'_>, tables: &[u8], parameters: u8) -> Option<u64> {
    let (size, value_bits) = if parameters & 1 == 1 { (4, 27) } else { (2, 11) };
    let (mut at, mut width) = (0, usize::from(parameters >> 4) + 1);
    while bits.at <= 8 * bits.bytes.len() {
        at += bits.take(width);
        let entry = word(tables.get(at.checked_mul(size)?..)?.get(..size)?);
        let (value, count) = (entry & ((1 << value_bits) - 1), (entry >> value_bits & 15) as usize);
        if entry >> (value_bits + 4) == 1 {
            bits.at -= width.saturating_sub(count);
            return Some(value);
        }
        (at, width) = (at + value as usize, count + 1);
    }
    None
}
