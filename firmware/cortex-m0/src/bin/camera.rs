//! Takes an image two rows at a time, as a camera delivers it. Whole, its 36 KiB would not fit this chip.

#![no_std]
#![no_main]

use arenite_runtime::{Method, RunError};
use cortex_m as _;
use semihosting::{println, process};

mod stripes {
    include!(concat!(env!("OUT_DIR"), "/stripes.rs"));
}

const SIDE: usize = 96;
const WAYS: [&str; 3] = ["across", "down", "along a diagonal"];

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut model = stripes::load().unwrap();
    for way in [2, 0, 1] {
        let seen = look(&mut model, way).unwrap();
        println!("the stripes run {}, seen in {} bytes of RAM", WAYS[seen], stripes::RAM_BYTES);
        assert_eq!(seen, way);
    }
    process::exit(0)
}

fn look(model: &mut Method<'_>, way: usize) -> Result<usize, RunError> {
    let mut camera = (0..SIDE * SIDE).map(|at| pixel(way, at / SIDE, at % SIDE));
    for _ in 0..stripes::CALLS_UNTIL_READY {
        stripes::INPUT_0
            .open(model)?
            .iter_mut()
            .zip(&mut camera)
            .for_each(|(to, pixel)| *to = pixel);
        model.execute()?;
    }
    Ok(stripes::OUTPUT_0.read(model)?[0] as usize)
}

fn pixel(way: usize, row: usize, column: usize) -> f32 {
    let noise = ((row * SIDE + column) as u32).pow(2).wrapping_mul(0x9E37_79B9) >> 24;
    ([row, column, row + column][way] / 5 % 2) as f32 * 0.6 + noise as f32 / 850.0
}
