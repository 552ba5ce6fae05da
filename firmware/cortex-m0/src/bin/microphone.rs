//! From 16-bit samples to a decision: the spectrogram, the network and their state are one program.

#![no_std]
#![no_main]

use arenite_runtime::{Method, RunError};
use cortex_m as _;
use semihosting::{println, process};

mod whistles {
    include!(concat!(env!("OUT_DIR"), "/whistles.rs"));
}

const RATE: i32 = 16_000;
const SOUNDS: [&str; 3] = ["only noise", "a rising whistle", "a falling whistle"];

#[cortex_m_rt::entry]
fn main() -> ! {
    let mut model = whistles::load().unwrap();
    for (sound, slope) in [(1, 1), (0, 0), (2, -1)] {
        let heard = listen(&mut model, microphone(slope)).unwrap();
        println!("{}, heard in {} bytes of RAM", SOUNDS[heard], whistles::RAM_BYTES);
        assert_eq!(heard, sound);
    }
    process::exit(0)
}

/// Gives the verdict after a tenth of a second.
fn listen(
    model: &mut Method<'_>,
    mut samples: impl Iterator<Item = i16>,
) -> Result<usize, RunError> {
    for _ in 0..5 {
        whistles::INPUT_0
            .open(model)?
            .iter_mut()
            .zip(&mut samples)
            .for_each(|(to, sample)| *to = sample);
        model.execute()?;
    }
    Ok(whistles::OUTPUT_0.read(model)?[0] as usize)
}

/// Noise, and a triangle wave if its pitch has a slope.
fn microphone(slope: i32) -> impl Iterator<Item = i16> {
    (0..).scan((0, 1_u32), move |(phase, noise), tick: i32| {
        *phase = (*phase + 2000 + slope * (tick - 900) / 2) % RATE;
        *noise = noise.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let wave = 2 * (*phase - RATE / 2).abs() - RATE / 2;
        Some((wave * slope.abs() + (noise.cast_signed() >> 23)) as i16)
    })
}
