//! The options of a custom operator: a FlexBuffer that maps names to numbers.

use super::schema::damaged;
use crate::error::Result;

const MAP: u8 = 9;
const MAX_OPTIONS: usize = 256;

/// The number that a map has under this name, if any.
pub(super) fn number(buffer: &[u8], name: &str) -> Result<Option<f64>> {
    if buffer.is_empty() {
        return Ok(None);
    }
    find(buffer, name).ok_or_else(|| damaged!("the options of a custom operator cannot be read"))
}

fn find(buffer: &[u8], name: &str) -> Option<Option<f64>> {
    let word = |at: usize, width: usize| {
        let mut bytes = [0; 8];
        bytes.get_mut(..width)?.copy_from_slice(buffer.get(at..at.checked_add(width)?)?);
        Some(u64::from_le_bytes(bytes))
    };
    // An offset counts backward from its own place.
    let follow = |at: usize, width| at.checked_sub(word(at, width)? as usize);

    // The root comes last: its offset, its type with the width of its entries, and its own width.
    let &[.., root, root_width] = buffer else { return None };
    let width = (root >> 2 == MAP).then_some(1 << (root & 3))?;
    let values = follow(buffer.len().checked_sub(2 + usize::from(root_width))?, root_width.into())?;
    // Before a map's values are its keys' offset, their width, and its length. After them, their types.
    let header = values.checked_sub(3 * width)?;
    let (keys, key_width) = (follow(header, width)?, word(header + width, width)?.min(9) as usize);
    let len = Some(word(header + 2 * width, width)? as usize).filter(|&len| len <= MAX_OPTIONS)?;
    for nth in 0..len {
        let key = &buffer[follow(keys + nth * key_width, key_width)?..];
        if key.strip_prefix(name.as_bytes()).is_some_and(|rest| rest.first() == Some(&0)) {
            let (bits, unused) = (word(values + nth * width, width)?, 64 - 8 * width);
            return Some(match (buffer.get(values + len * width + nth)? >> 2, width) {
                (0, _) => None,
                (1, _) => Some(((bits as i64) << unused >> unused) as f64),
                (2 | 26, _) => Some(bits as f64),
                (3, 4) => Some(f32::from_bits(bits as u32).into()),
                (3, 8) => Some(f64::from_bits(bits)),
                _ => return None,
            });
        }
    }
    Some(None)
}

#[test]
fn a_signed_number_is_found_by_its_whole_name() {
    let map = b"a\0ab\0\x02\x06\x05\x02\x01\x02\xfe\x07\x04\x08\x04\x24\x01";
    assert_eq!(
        ["a", "ab", "b"].map(|name| number(map, name).unwrap()),
        [Some(-2.0), Some(7.0), None]
    );
    assert!(number(&map[6..], "a").is_err());
}
