//! The steps from audio samples to features, with the bits of TensorFlow Lite Micro's `Signal`
//! operators. Where those have unsigned words, a tensor here is `i32` or `i64` with the same bits.

mod features;
mod fft;

use super::dense::with_real;
use crate::Operator;

operators! {
    /// Shifts `i16` samples left as far as the largest allows, and gives by how much.
    AUTO_SCALE = Operator::new(
        "arenite::signal_auto_scale.out(reuse Tensor input, out Tensor out, out Tensor shift)",
        features::auto_scale,
    )
    .not_in_stock();

    /// The squared sizes of pairs of `i16` from `start` to `end`, and zero elsewhere.
    ENERGY = Operator::new(
        "arenite::signal_energy.out(Tensor input, int start, int end, out Tensor out)",
        features::energy,
    )
    .not_in_stock();

    /// From real samples, with zeros after them, to pairs; or back. Integers are divided by the length.
    /// That is a power of two, for which `twiddles` has a turn in half as many steps, and then the
    /// quarter turn that separates even samples from odd ones.
    FFT = Operator::new(
        "arenite::signal_fft.out(Tensor input, Tensor twiddles, bool inverse, out Tensor out)",
        |call| with_real!(call.tensor(0)?.dtype(), T => fft::real::<T>(call); I16: i16, I32: i32, F32: f32),
    )
    .not_in_stock();

    /// Overlapping triangles. Each row of `bands` has a first bin, a first weight and a width. A channel
    /// takes one band by `falling`, and the next by `rising`.
    FILTER_BANK = Operator::new(
        "arenite::signal_filter_bank.out(Tensor input, Tensor rising, Tensor falling, Tensor bands, \
         out Tensor out)",
        features::filter_bank,
    )
    .not_in_stock();

    /// `table` has what `log2(1 + x)` is above `x`, in 65536ths, at 128 steps and one more.
    LOG = Operator::new(
        "arenite::signal_log.out(Tensor input, Tensor table, int shift, int scale, out Tensor out)",
        features::log,
    )
    .not_in_stock();

    /// Gives each channel a gain that falls with its noise, by a table of parabolas, and compresses it.
    PCAN = Operator::new(
        "arenite::signal_pcan.out(reuse Tensor input, Tensor noise, Tensor table, int shift, \
         out Tensor out)",
        features::pcan,
    )
    .not_in_stock();

    /// The nearest square roots of 64 bits, shifted right.
    SQRT = Operator::new(
        "arenite::signal_sqrt.out(Tensor input, Tensor shift, out Tensor out)",
        features::sqrt,
    )
    .not_in_stock();

    /// Keeps a running estimate of each channel's noise, and takes it from the input. `smoothing` has
    /// the shares of the input and of the estimate, for even channels and then for odd ones. Those
    /// and `floor` have so many `bits` of fraction.
    SUBTRACT_NOISE = Operator::new(
        "arenite::signal_subtract_noise.out(reuse Tensor noise, Tensor input, Tensor smoothing, \
         int floor, int bits, int noise_bits, bool clamp, out Tensor noise_out, out Tensor out)",
        features::subtract_noise,
    )
    .not_in_stock();

    /// Multiplies each frame of `i16` by the weights, shifts right, and saturates.
    WINDOW = Operator::new(
        "arenite::signal_window.out(reuse Tensor input, Tensor weight, int shift, out Tensor out)",
        features::window,
    )
    .not_in_stock();
}
