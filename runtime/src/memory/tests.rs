//! The rules that keep two references off one byte, each at its edge.

use core::mem::MaybeUninit;

use super::{Aligned, Region, Stream, Tables};
use crate::{KernelError, LoadError};

/// Bytes `input..input + 8` and `output..output + 8` of one arena.
fn stream<T: crate::Element>(
    arena: &mut [u8],
    input: u64,
    output: u64,
) -> Result<Stream<'_, T, T>, KernelError> {
    let arena = Region::writable(arena);
    // SAFETY: the result borrows the whole arena.
    unsafe { Stream::new(arena.part(input, 8).unwrap(), arena.part(output, 8).unwrap()) }
}

#[test]
fn a_part_lies_wholly_within_its_region() {
    let region = Region::constant(&[0; 8]);
    assert_eq!(region.part(3, 5).map(|part| (part.len, part.writable)), Some((5, false)));
    assert!(region.part(8, 0).is_some());
    for (offset, len) in [(4, 5), (9, 0), (1, usize::MAX), (u64::MAX, 1)] {
        assert!(region.part(offset, len).is_none(), "{offset} + {len}");
    }
}

#[test]
fn a_stream_refuses_input_that_its_output_has_reached() {
    let arena = &mut [0, 0, 1, 2, 3, 4, 5, 6, 7, 8];
    let mut stream = stream::<u8>(arena, 2, 0).unwrap();
    let (input, out) = stream.next(0, 2).unwrap();
    out.copy_from_slice(&input[..2]);
    assert_eq!(stream.next(1, 2).err(), Some(KernelError::Overlap));
    let (input, out) = stream.next(2, 2).unwrap();
    out.copy_from_slice(&input[..2]);
    assert_eq!(arena[..6], [1, 2, 3, 4, 3, 4]);
}

#[test]
fn a_stream_ends_with_its_regions() {
    let arena = &mut [0; 16];
    let mut stream = stream::<u8>(arena, 0, 8).unwrap();
    assert!(stream.next(9, 0).is_err() && stream.next(0, 9).is_err());
    assert_eq!(stream.next(0, 8).map(|(input, out)| (input.len(), out.len())), Ok((8, 8)));
    assert!(stream.next(0, 1).is_err(), "each piece of the output is lent once");
}

#[test]
fn a_stream_needs_aligned_elements_and_an_output_that_may_be_written() {
    let arena = &mut Aligned([0; 24]).0;
    assert_eq!(stream::<i32>(arena, 2, 16).err(), Some(KernelError::Misaligned));
    let constant = Region::constant(arena);
    // SAFETY: nothing writes the arena.
    let onto_constant = unsafe { Stream::<u8, u8>::new(constant, constant) };
    assert_eq!(onto_constant.err(), Some(KernelError::ReadOnly));
}

#[test]
fn tables_take_what_they_say_and_never_share_a_byte() {
    let bytes = &mut Aligned([MaybeUninit::uninit(); 24]).0;
    assert_eq!([Tables::bytes::<u16>(5), Tables::bytes::<u8>(1)], [16, 8]);
    let mut tables = Tables::new(bytes);
    let first = tables.take(5, |_, index| Ok(index as u16)).unwrap();
    let second = tables.take(8, |_, _| Ok(u8::MAX)).unwrap();
    assert_eq!((&*first, &*second), (&[0, 1, 2, 3, 4][..], &[u8::MAX; 8][..]));
    assert_eq!(
        tables.take(1, |_, _| Ok(0_u8)),
        Err(LoadError::TablesTooSmall { needed: 8, given: 0 })
    );
}

#[test]
fn a_table_that_is_misaligned_or_endless_is_refused() {
    let bytes = &mut Aligned([MaybeUninit::uninit(); 24]).0;
    let endless = Tables::new(bytes).take(usize::MAX, |_, _| Ok(0_u32));
    assert!(matches!(endless, Err(LoadError::TablesTooSmall { .. })));
    let misaligned = Tables::new(&mut bytes[4..]).take(1, |_, _| Ok(0_u32));
    // A load has named that cause before it gets here.
    assert!(misaligned.is_err());
}
