//! Average and max pooling, with a sliding window or an adaptive one.

use core::ops::Range;

use super::sum::{SHORT, sum_of};
use super::window::for_each_position;
use super::{Axis, Number, Real, Window};
use crate::simd::vectorized;

/// A pooling of `[_, depth, height, width]`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Pool {
    pub(crate) window: Window,
    /// Whether the outputs share the input out evenly. Only an axis's lengths count then.
    pub(crate) adaptive: bool,
}

/// What an average divides its sum by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Divisor {
    /// The number of inputs in the window.
    Inputs,
    /// That, with the padding but without any overhang beyond it.
    Padded,
    Fixed(i64),
}

impl Pool {
    /// Calls `visit` for each output in order, with its position, its plane of the input, and the
    /// ranges of its window in that plane. Each position of a plane has `channels` values.
    #[inline(always)]
    pub(super) fn for_each_window<T>(
        &self,
        input: &[T],
        channels: usize,
        mut visit: impl FnMut([usize; 3], &[T], [Range<usize>; 3]),
    ) {
        let [depth, height, width] = &self.window.0;
        if self.window.outputs() == 0 {
            return;
        }
        for plane in input.chunks_exact(self.window.inputs().saturating_mul(channels).max(1)) {
            for_each_position(
                self.window.0.map(|axis| axis.output),
                #[inline(always)]
                |[z, y, x]| {
                    let ranges =
                        [self.sources(depth, z), self.sources(height, y), self.sources(width, x)];
                    visit([z, y, x], plane, ranges);
                },
            );
        }
    }

    #[inline(always)]
    pub(crate) fn sources(&self, axis: &Axis, output: usize) -> Range<usize> {
        if !self.adaptive {
            return axis.sources(output);
        }
        let (at, inputs, outputs) = (output as u64, axis.input as u64, axis.output as u64);
        (at * inputs / outputs) as usize..((at + 1) * inputs).div_ceil(outputs) as usize
    }

    /// The window must not be dilated, nor padded by more than half its size.
    pub(crate) fn average<T: Number<Sum: Real>>(
        &self,
        input: &[T],
        divisor: Divisor,
        out: &mut [T],
    ) {
        let [_, height, width] = self.window.0;
        if self.adaptive && self.window.outputs() == 1 && !input.is_empty() {
            return average_planes(input, out);
        }
        let mut slots = out.iter_mut();
        self.for_each_window(input, 1, |position, plane, ranges| {
            let divisor = self.divisor(divisor, position, &ranges);
            let [layers, rows, columns] = ranges;
            let is_long = layers.len() * rows.len() * columns.len() > SHORT;
            let lines = layers.flat_map(|z| rows.clone().map(move |y| z * height.input + y));
            let runs = lines.map(|line| &plane[line * width.input..][columns.clone()]);
            let sum = match is_long {
                true => sum_of(runs, |x| x),
                false => runs.flatten().fold(T::Sum::default(), |sum, x| sum + x.widen()),
            };
            if let Some(slot) = slots.next() {
                *slot = T::narrow(sum / divisor);
            }
        });
    }

    /// The divisor of the window at this position, which covers these ranges.
    #[inline(always)]
    pub(crate) fn divisor<R: Real>(
        &self,
        divisor: Divisor,
        position: [usize; 3],
        ranges: &[Range<usize>; 3],
    ) -> R {
        match divisor {
            Divisor::Inputs => R::from_count(ranges.iter().map(Range::len).product()),
            Divisor::Padded => self.padded_size(position),
            Divisor::Fixed(divisor) => R::from_f64(divisor as f64),
        }
    }

    fn padded_size<R: Real>(&self, position: [usize; 3]) -> R {
        self.window.0.iter().zip(position).fold(R::ONE, |size, (axis, output)| {
            let room = axis.padded() - output * axis.stride;
            size * R::from_count(axis.kernel.min(room))
        })
    }

    /// Each window's greatest value and its index in the plane: the last NaN, or else the first of
    /// equals. A dilated window can miss every input, and then gives the lowest value.
    pub(crate) fn max<T: Number + PartialOrd>(
        &self,
        input: &[T],
        out: &mut [T],
        indices: &mut [i64],
    ) {
        let [depth, height, width] = self.window.0;
        let locate = |z: usize, y: usize, x: usize| (z * height.input + y) * width.input + x;
        let mut slots = out.iter_mut().zip(indices);
        self.for_each_window(input, 1, |_, plane, [layers, rows, columns]| {
            let first = (layers.start as i64 * height.input as i64 + rows.start as i64)
                .wrapping_mul(width.input as i64)
                .wrapping_add(columns.start as i64);
            let mut best = (T::LOWEST, first);
            for z in every(depth.dilation, &layers) {
                for y in every(height.dilation, &rows) {
                    for x in every(width.dilation, &columns) {
                        let index = locate(z, y, x);
                        let value = plane[index];
                        let wins = (value > best.0) | value.partial_cmp(&value).is_none();
                        best = core::hint::select_unpredictable(wins, (value, index as i64), best);
                    }
                }
            }
            if let Some((value, index)) = slots.next() {
                (*value, *index) = best;
            }
        });
    }
}

/// `step_by`, without the division with which that starts.
#[inline(always)]
pub(super) fn every(step: usize, range: &Range<usize>) -> impl Iterator<Item = usize> {
    let Range { mut start, end } = *range;
    core::iter::from_fn(move || {
        let current = start;
        start += step;
        (current < end).then_some(current)
    })
}

fn average_planes<T: Number<Sum: Real>>(input: &[T], out: &mut [T]) {
    let len = input.len() / out.len();
    vectorized(
        #[inline(always)]
        || {
            for (plane, out) in input.chunks_exact(len).zip(out) {
                *out = T::narrow(sum_of([plane], |x| x) / T::Sum::from_count(len));
            }
        },
    );
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sliding(width: Axis, overhang: bool) -> Pool {
        let window = Window([Axis::UNIT, Axis::UNIT, width.fit(overhang).unwrap()]);
        Pool { window, adaptive: false }
    }

    #[test]
    fn an_average_may_count_padding_but_never_the_overhang() {
        let pool = sliding(
            Axis { input: 4, kernel: 3, stride: 2, padding: 1, end_padding: 1, ..Axis::UNIT },
            true,
        );
        for (divisor, want) in [
            (Divisor::Inputs, [4.5, 9.0, 12.0]),
            (Divisor::Padded, [3.0, 9.0, 6.0]),
            (Divisor::Fixed(-1), [-9.0, -27.0, -12.0]),
        ] {
            let mut out = [0.0_f32; 3];
            pool.average(&[3.0, 6.0, 9.0, 12.0], divisor, &mut out);
            assert_eq!(out, want, "{divisor:?}");
        }
    }

    #[test]
    fn adaptive_windows_overlap_where_they_do_not_divide_the_input() {
        let width = Axis { input: 5, output: 3, ..Axis::UNIT };
        let pool = Pool { window: Window([Axis::UNIT, Axis::UNIT, width]), adaptive: true };
        let mut out = [0.0_f64; 3];
        pool.average(&[1.0, 2.0, 3.0, 4.0, 5.0], Divisor::Inputs, &mut out);
        assert_eq!(out, [1.5, 3.0, 4.5]);
    }

    #[test]
    fn the_maximum_is_the_last_nan_or_the_first_of_equals() {
        let pool = sliding(Axis { input: 9, kernel: 3, stride: 3, ..Axis::UNIT }, false);
        let (nan, low) = (f32::NAN, f32::NEG_INFINITY);
        let (mut out, mut indices) = ([0.0; 3], [0; 3]);
        pool.max(&[1.0, 2.0, 2.0, nan, nan, 9.0, low, low, low], &mut out, &mut indices);
        assert_eq!((out[0], out[1].is_nan(), out[2], indices), (2.0, true, low, [1, 4, 6]));
    }

    #[test]
    fn a_dilated_window_steps_over_padding_and_inputs_alike() {
        let pool = sliding(
            Axis { input: 4, kernel: 2, padding: 1, end_padding: 1, dilation: 2, ..Axis::UNIT },
            false,
        );
        let (mut out, mut indices) = ([0; 4], [0; 4]);
        pool.max(&[9, -1, -2, -3], &mut out, &mut indices);
        assert_eq!((out, indices), ([-1, 9, -1, -2], [1, 0, 1, 2]));
    }
}
