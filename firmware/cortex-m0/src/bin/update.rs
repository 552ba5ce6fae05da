//! Takes a new program from flash, as after an update over the air, and refuses those that are
//! bad. A Cortex-M0 faults on any unaligned load, so it also shows that none is made.

#![no_std]
#![no_main]

use arenite_runtime::{Aligned, LoadError, Method, Program};
use cortex_m0::{digits, take_picture};
use semihosting::{println, process};

macro_rules! download {
    ($file:literal) => {
        *include_bytes!(concat!(env!("OUT_DIR"), "/", $file))
    };
}

const LEN: usize = download!("good.pte").len();

#[repr(C)]
struct AfterOneByte(u8, [u8; LEN]);

static GOOD: Aligned<[u8; LEN]> = Aligned(download!("good.pte"));
static SHIFTED: Aligned<AfterOneByte> = Aligned(AfterOneByte(0, download!("good.pte")));
static ERASED: Aligned<[u8; 64]> = Aligned([0xFF; _]);
static FLIPPED: &Aligned<[u8]> = &{
    let mut bytes = download!("small.pte");
    bytes[bytes.len() - 40] ^= 4;
    Aligned(bytes)
};
static LARGE: &Aligned<[u8]> = &Aligned(download!("large.pte"));
static OTHER: &Aligned<[u8]> = &Aligned(download!("other.pte"));

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut memory = digits::memory().unwrap();
    assert_eq!(digits::memory().err(), Some(LoadError::MemoryTaken));

    {
        let mut model = memory.load(&digits::method().unwrap()).unwrap();
        assert_eq!(read_digit(&mut model, 0), 3);
        assert_eq!(refuse(&ERASED.0), LoadError::NotAProgram);
        assert!(matches!(refuse(&GOOD.0[..LEN / 2]), LoadError::Truncated { .. }));
        // The last bytes are the checksum itself.
        assert_eq!(refuse(&GOOD.0[..LEN - 1]), LoadError::WrongChecksum);
        assert_eq!(refuse(&FLIPPED.0), LoadError::WrongChecksum);
        assert!(matches!(refuse(&SHIFTED.0.1), LoadError::Misaligned(_)));
        assert!(matches!(refuse(&LARGE.0), LoadError::ArenaTooSmall { .. }));
        assert!(matches!(refuse(&OTHER.0), LoadError::MissingOperator { .. }));
        assert_eq!(read_digit(&mut model, 1), 31);
    }
    {
        let update = digits::check_update(&GOOD.0).unwrap();
        let mut model = memory.load(&update).unwrap();
        assert_eq!(read_digit(&mut model, 2), 4);
        println!("the update runs");
    }

    // Even a firmware that checks nothing gets an error, and no fault.
    let unchecked = Program::parse(&SHIFTED.0.1).unwrap().method(digits::METHOD).unwrap();
    assert!(matches!(memory.load(&unchecked), Err(LoadError::Misaligned(_))));
    process::exit(0)
}

fn refuse(bytes: &[u8]) -> LoadError {
    let error = digits::check_update(bytes).unwrap_err();
    println!("refused: {error}");
    error.cause()
}

/// Gives the number that the model has read so far.
fn read_digit(model: &mut Method<'_>, nth: usize) -> i64 {
    take_picture(nth, digits::INPUT_0.open(model).unwrap());
    model.execute().unwrap();
    digits::OUTPUT_3.read(model).unwrap()[0]
}
