//! Average and max pooling, with channels last.

use super::sweep::Strip;
use super::{Result, Sweep};
use crate::Element;
use crate::linalg::int8::Term;
use crate::linalg::sum::SHORT;
use crate::linalg::{Axis, Number};
use crate::memory::Stream;
use crate::simd::integer::Levels;
use crate::simd::quads::{self, BLOCK};

/// NaN beats any number. A dilated window can miss every input, and then gives the lowest value.
pub(crate) fn max<T: Element + Number + PartialOrd>(
    sweep: &Sweep,
    stream: &mut Stream<'_, T, T>,
) -> Result {
    sweep.for_each_pixel(stream, |strip, input, out| {
        out.fill(T::LOWEST);
        strip.for_each_tap(|start, _| {
            for (best, &value) in out.iter_mut().zip(&input[start..]) {
                let wins = value > *best || value.partial_cmp(&value).is_none();
                *best = if wins { value } else { *best };
            }
        });
    })
}

pub(crate) fn max_int8(sweep: &Sweep, stream: &mut Stream<'_, i8, i8>) -> Result {
    sweep.for_each_pixel(stream, |strip, input, out| {
        out.fill(i8::MIN);
        strip.for_each_tap(|start, _| quads::keep_greater(out, &input[start..]));
    })
}

/// Gives each output what `mean` makes of its window's strip and of the sum of its taps.
#[inline(always)]
pub(crate) fn of_sums(
    sweep: &Sweep,
    stream: &mut Stream<'_, i8, i8>,
    mean: impl Fn(&Strip, i32) -> i8,
) -> Result {
    sweep.for_each_pixel(stream, |strip, input, out| {
        for (block, out) in out.chunks_mut(BLOCK).enumerate() {
            let sums = &mut [0; BLOCK][..out.len()];
            strip.for_each_tap(|start, _| quads::add_up(sums, &input[start + block * BLOCK..]));
            out.iter_mut().zip(sums).for_each(|(slot, sum)| *slot = mean(strip, *sum));
        }
    })
}

pub(crate) fn average(sweep: &Sweep, padded: bool, stream: &mut Stream<'_, f32, f32>) -> Result {
    sweep.for_each_pixel(stream, |strip, input, sums| {
        if sweep.taps() > SHORT {
            strip.long_sums(input, |_, _| 1.0, sums);
        } else {
            sums.fill(0.0);
            strip.for_each_tap(|start, _| {
                sums.iter_mut().zip(&input[start..]).for_each(|(sum, value)| *sum += value);
            });
        }
        let divisor = divisor(sweep, strip, padded);
        sums.iter_mut().for_each(|sum| *sum /= divisor);
    })
}

/// The term's scale is in steps of the output.
pub(crate) fn average_int8(
    sweep: &Sweep,
    padded: bool,
    (term, levels): (Term, Levels),
    stream: &mut Stream<'_, i8, i8>,
) -> Result {
    of_sums(sweep, stream, |strip, sum| {
        let centered = sum.wrapping_add(term.centered(0).wrapping_mul(strip.taps() as i32));
        levels.nearest(centered as f32 * term.scale / divisor(sweep, strip, padded))
    })
}

/// The taps of each window of a strip or, if `padded`, those with the padding but without any overhang beyond it.
fn divisor(sweep: &Sweep, strip: &Strip, padded: bool) -> f32 {
    let count = |axis: &Axis, output: usize, inside: usize| match padded {
        true => axis.kernel.min(axis.padded().saturating_sub(output * axis.stride)) as f32,
        false => inside as f32,
    };
    let [y, x] = strip.position;
    count(&sweep.height, y, strip.rows.len()) * count(&sweep.width, x, strip.columns.len())
}
