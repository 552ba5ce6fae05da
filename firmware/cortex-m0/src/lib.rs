//! The model and the "camera" that `main` and `update` use.

#![no_std]

// Its critical section guards the model's static memory, since a Cortex-M0 cannot swap a flag.
use cortex_m as _;

pub mod digits {
    include!(concat!(env!("OUT_DIR"), "/digits.rs"));
}

/// A 3, a 1 and a 4 from the sample's calls, in five shades.
#[rustfmt::skip]
const PICTURES: [&str; 8] = [
    "  +#+      .##      #.  ",
    "  #+#     +###     **   ",
    " .+ *    .###*    +#    ",
    "   +#.    + #*   .#..+  ",
    "   .*#.     ##   #####+ ",
    "     *+     #*   +*++#. ",
    "  *++#      ##      **  ",
    "  +##+     .#*     .#+  ",
];

/// Writes the 8 by 8 pixels of one picture.
pub fn take_picture(nth: usize, pixels: &mut [f32]) {
    let letters = PICTURES.iter().flat_map(|row| row.bytes().skip(8 * nth).take(8));
    for (pixel, letter) in pixels.iter_mut().zip(letters) {
        *pixel = b" .+*#".iter().take_while(|&&shade| shade != letter).count() as f32 / 4.0;
    }
}
