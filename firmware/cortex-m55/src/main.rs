//! Replays the recorded calls of each model on a Cortex-M55, and reports what it takes.

#![no_std]
#![no_main]

use cortex_m::peripheral::SYST;
use cortex_m::peripheral::syst::SystClkSource;

/// SysTick counts down through 24 bits.
const TICKS: u32 = 0x00FF_FFFF;
/// The core's clock has 32 MHz, and the emulator takes a nanosecond for an instruction.
const INSTRUCTIONS_IN_FOUR_TICKS: u32 = 125;

#[cortex_m_rt::entry]
fn main() -> ! {
    if let Some(cortex_m::Peripherals { SYST: mut timer, .. }) = cortex_m::Peripherals::take() {
        timer.set_clock_source(SystClkSource::Core);
        timer.set_reload(TICKS);
        timer.clear_current();
        timer.enable_counter();
    }
    replay::all(replay::Clock {
        now: SYST::get_current,
        instructions: |start, end| {
            (start.wrapping_sub(end) & TICKS) * INSTRUCTIONS_IN_FOUR_TICKS / 4
        },
    })
}
