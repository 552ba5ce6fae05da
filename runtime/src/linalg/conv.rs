//! Convolution in PyTorch's layouts.

use core::ops::Range;

use super::depthwise::Depthwise;
use super::gemm::{self, Gemm, Rows, Strips};
use super::patch::{Patch, next_tap};
use super::sum::SHORT;
use super::window::for_each_position;
use super::{Axis, Number, Window};
use crate::cores::{Cores, Matrix, PER_VALUE};
use crate::simd::{HAS_VECTORS, Simd};

/// A convolution from `[batch, groups × group_inputs, ..]` to `[batch, groups × group_outputs, ..]`.
///
/// The weight is `[groups, group_outputs, group_inputs, ..]`. If the convolution is transposed,
/// the two kinds of channel swap places there.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Conv {
    pub(crate) groups: usize,
    pub(crate) group_inputs: usize,
    pub(crate) group_outputs: usize,
    pub(crate) window: Window,
    pub(crate) transposed: bool,
}

impl Conv {
    /// Any convolution, by plain loops.
    pub(crate) fn reference<T: Number>(
        &self,
        input: &[T],
        weight: &[T],
        bias: Option<&[T]>,
        out: &mut [T],
    ) {
        let Conv { groups, group_inputs, group_outputs, window, transposed } = *self;
        for (plane, out) in out.chunks_exact_mut(window.outputs()).enumerate() {
            let channel = plane % (groups * group_outputs);
            let bias = bias.map_or(T::Sum::default(), |bias| bias[channel].widen());
            if input.is_empty() {
                out.fill(T::narrow(bias));
                continue;
            }
            let input = &input[plane / group_outputs * group_inputs * window.inputs()..];
            let (group, within) = (channel / group_outputs, channel % group_outputs);
            let (first, step) = match transposed {
                true => (group * group_inputs * group_outputs + within, group_outputs),
                false => (channel * group_inputs, 1),
            };
            let filter = (&weight[first * window.taps()..], step * window.taps());
            let mut slots = out.iter_mut();
            for_each_position(window.0.map(|axis| axis.output), |output| {
                if let Some(slot) = slots.next() {
                    *slot = T::narrow(self.sum_at(output, input, filter, bias));
                }
            });
        }
    }

    /// `sum` plus one output. The weights for successive input channels are `step` apart.
    fn sum_at<T: Number>(
        &self,
        output: [usize; 3],
        input: &[T],
        (weight, step): (&[T], usize),
        mut sum: T::Sum,
    ) -> T::Sum {
        let [depth, height, width] = &self.window.0;
        let (plane, mut total, mut terms) = (self.window.inputs(), T::Sum::default(), 0);
        let source = |axis: &Axis, output, tap| match self.transposed {
            true => axis.transposed_source(output, tap),
            false => axis.source(output, tap),
        };
        for front in 0..depth.kernel {
            let Some(z) = source(depth, output[0], front) else { continue };
            for down in 0..height.kernel {
                let Some(y) = source(height, output[1], down) else { continue };
                for across in 0..width.kernel {
                    let Some(x) = source(width, output[2], across) else { continue };
                    let position = (z * height.input + y) * width.input + x;
                    let tap = (front * height.kernel + down) * width.kernel + across;
                    for channel in 0..self.group_inputs {
                        let value = input[position + channel * plane].widen();
                        sum = T::add_product(sum, value, weight[tap + channel * step].widen());
                    }
                    terms += self.group_inputs;
                    if terms >= SHORT {
                        // Opaque, or the compiler adds at each tap, and then drops the result.
                        let part = core::hint::black_box(core::mem::take(&mut sum));
                        (total, terms) = (T::add(total, part), 0);
                    }
                }
            }
        }
        T::add(total, sum)
    }

    /// A group with one input channel and many outputs is still better off as a matrix product.
    fn is_depthwise(&self) -> bool {
        self.group_inputs == 1 && self.group_outputs < 8
    }

    /// The floats of scratch that [`run`](Self::run) needs, for this input or a smaller one.
    pub(crate) fn scratch_len(&self) -> usize {
        if self.transposed || self.is_depthwise() {
            return 0;
        }
        let depth = self.group_inputs.saturating_mul(self.window.taps());
        gemm::scratch_len(depth, self.window.outputs())
    }

    /// Any convolution: by the tuned path, unless it is transposed or 3-d.
    pub(crate) fn run(
        &self,
        cores: Cores<'_>,
        input: &[f32],
        weight: &[f32],
        bias: Option<&[f32]>,
        out: &mut [f32],
        scratch: &mut [f32],
    ) {
        let Conv { groups, group_inputs, group_outputs: rows, ref window, transposed } = *self;
        // The depthwise path keeps one running sum.
        let drifts = self.is_depthwise() && window.taps() > SHORT;
        if !HAS_VECTORS
            || transposed
            || drifts
            || !Patch::serves(window)
            || input.is_empty()
            || rows == 0
        {
            return self.reference(input, weight, bias, out);
        }
        let (depth, columns) = (group_inputs * window.taps(), window.outputs());
        let (group_input, group_output) = (group_inputs * window.inputs(), rows * columns);
        let images = input.chunks_exact(groups * group_input);
        for (input, out) in images.zip(out.chunks_exact_mut(groups * group_output)) {
            if self.is_depthwise() {
                self.depthwise(cores, input, weight, bias, out);
                continue;
            }
            for (group, out) in out.chunks_exact_mut(group_output).enumerate() {
                let input = &input[group * group_input..];
                let left = &weight[group * rows * depth..];
                let bias = bias.map(|bias| &bias[group * rows..]);
                let gemm = Gemm { depth, left, bias, out: Matrix::of(out, columns) };
                if window.is_pointwise() {
                    gemm.run(cores, &Rows { values: input, columns }, scratch);
                } else {
                    gemm.run(cores, &Unfolded { input, window }, scratch);
                }
            }
        }
    }

    /// One image, whose groups the threads share out.
    fn depthwise(
        &self,
        cores: Cores<'_>,
        input: &[f32],
        weight: &[f32],
        bias: Option<&[f32]>,
        out: &mut [f32],
    ) {
        let (level, Conv { group_outputs, window, .. }) = (cores.level, *self);
        let group_len = group_outputs * window.outputs();
        let crew = cores.for_work(out.len().saturating_mul(2 * (window.taps() + PER_VALUE)));
        crew.runs(out, group_len, |group, out| {
            let (conv, channel) =
                (&Conv { groups: out.len() / group_len, ..*self }, group * group_outputs);
            let input = &input[group * window.inputs()..];
            let (weight, bias) =
                (&weight[channel * window.taps()..], bias.map(|bias| &bias[channel..]));
            level.run(Depthwise { conv, input, weight, bias, out });
        });
    }
}

/// The input as a matrix with a row for each channel and tap, and a column for each output.
/// It exists only a panel at a time.
struct Unfolded<'a> {
    input: &'a [f32],
    window: &'a Window,
}

impl Strips for Unfolded<'_> {
    #[inline(always)]
    fn pack<S: Simd>(&self, simd: S, depth: Range<usize>, column: usize, strip: &mut [f32]) {
        let [_, height, width] = self.window.0;
        let (taps, inputs) = (height.kernel * width.kernel, height.input * width.input);
        let patch = Patch::new::<S>(self.window, column);
        let (mut channel, tap) = (depth.start / taps, depth.start % taps);
        let mut place = [tap / width.kernel, tap % width.kernel];
        // Tap by tap, so that each is located once for all channels.
        for first in 0..taps.min(depth.len()) {
            let tap = patch.tap(simd, place);
            let (mut row, mut plane) = (first, channel * inputs);
            while row < depth.len() {
                simd.store(tap.read(simd, self.input, plane), &mut strip[row * S::LANES..]);
                (row, plane) = (row + taps, plane + inputs);
            }
            place = next_tap(place, width.kernel);
            if place[0] == height.kernel {
                (channel, place) = (channel + 1, [0, 0]);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use proptest::prelude::*;

    use super::super::testing::{assert_on_all_cores, axis, config, junk, length, whole_numbers};
    use super::*;

    fn reference(conv: &Conv, input: &[f32], weight: &[f32], len: usize) -> Vec<f32> {
        let mut out = junk(len);
        conv.reference(input, weight, None, &mut out);
        out
    }

    proptest! {
        #![proptest_config(config())]

        #[test]
        fn the_tuned_convolution_matches_the_reference(
            (batch, groups) in (1..3usize, 1..4usize),
            group_inputs in prop_oneof![Just(1), length(20)],
            group_outputs in length(11),
            (height, width) in (axis(7), axis(40)),
            biased: bool, seed: u64,
        ) {
            let window = Window([Axis::UNIT, height, width]);
            let conv = Conv { groups, group_inputs, group_outputs, window, transposed: false };
            let channels = groups * group_outputs;
            let input = whole_numbers(batch * groups * group_inputs * window.inputs(), seed);
            let weight = whole_numbers(channels * group_inputs * window.taps(), !seed);
            let bias = biased.then(|| whole_numbers(channels, seed / 2));
            let mut want = junk(batch * channels * window.outputs());
            conv.reference(&input, &weight, bias.as_deref(), &mut want);
            let run = |cores: Cores<'_>| {
                let (mut out, mut scratch) = (junk(want.len()), junk(conv.scratch_len()));
                conv.run(cores, &input, &weight, bias.as_deref(), &mut out, &mut scratch);
                out
            };
            assert_on_all_cores(run, &want, 0.0);
        }

        /// ⟨conv x, y⟩ = ⟨x, convᵀ y⟩.
        #[test]
        fn a_transposed_convolution_is_the_adjoint_of_the_plain_one(
            (groups, group_inputs, group_outputs) in (1..3usize, 1..3usize, 1..4usize),
            axes in [axis(3), axis(4), axis(6)],
            seed: u64,
        ) {
            let window = Window(axes);
            let conv = Conv { groups, group_inputs, group_outputs, window, transposed: false };
            let back = Conv {
                groups,
                group_inputs: group_outputs,
                group_outputs: group_inputs,
                window: Window(axes.map(|a| Axis { input: a.output, output: a.input, ..a })),
                transposed: true,
            };
            let x = whole_numbers(groups * group_inputs * window.inputs(), seed);
            let y = whole_numbers(groups * group_outputs * window.outputs(), !seed);
            let weight = whole_numbers(groups * group_inputs * group_outputs * window.taps(), 7);
            let dot = |a: Vec<f32>, b: &[f32]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f32>();
            prop_assert_eq!(
                dot(reference(&conv, &x, &weight, y.len()), &y),
                dot(reference(&back, &y, &weight, x.len()), &x)
            );
        }
    }

    #[test]
    fn the_reference_pads_strides_and_dilates() {
        let width = Axis {
            input: 5,
            output: 3,
            kernel: 2,
            stride: 2,
            padding: 1,
            end_padding: 1,
            dilation: 2,
        };
        let window = Window([Axis::UNIT, Axis::UNIT, width]);
        let conv = Conv { groups: 1, group_inputs: 1, group_outputs: 1, window, transposed: false };
        let mut out = [0; 3];
        conv.reference(&[1, 2, 3, 4, 5], &[10, 1], Some(&[100]), &mut out);
        assert_eq!(out, [102, 124, 140]);
    }
}
