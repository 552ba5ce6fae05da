//! A 3 × 3 convolution whose kernel is stored as its values at Winograd's points, as in programs of
//! format version 1.
//!
//! Winograd's transforms mix a whole tile of the image, so rounding reaches outputs whose windows do
//! not hold its cause. This recovers the nine taps instead, and sums each window on its own.

use super::{Dense, Epilogue, PANEL};
use crate::simd::Level;

/// The grid of points at which a kernel is stored.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Points {
    side: usize,
    /// The factors that undo the scaling of the value at zero, and of those at the next two points.
    scales: [f64; 2],
}

impl Points {
    /// A side of 4 has the points 0, ±1 and ∞, and one of 6 has 0, ±A, ±B and ∞. At a point `x`,
    /// the value is `t0 + t1 × x + t2 × x²` over the product of its distances to the others.
    pub(crate) fn with_side(side: usize) -> Option<Self> {
        const A: f64 = 0.625;
        const B: f64 = 1.5;
        match side {
            4 => Some(Self { side, scales: [-1.0, 1.0] }),
            6 => Some(Self { side, scales: [A * A * B * B, A * (A * A - B * B)] }),
            _ => None,
        }
    }

    /// A tap along one axis, as a weighted sum of the values at two points.
    fn terms(self, tap: usize) -> [(usize, f64); 2] {
        match tap {
            0 => [(0, self.scales[0]), (0, 0.0)],
            1 => [(1, self.scales[1]), (2, -self.scales[1])],
            _ => [(self.side - 1, 1.0), (0, 0.0)],
        }
    }

    /// The weights at a tap, for the row of a panel that starts at `at` in each point's matrix.
    fn tap(self, weights: &[f32], [row, column]: [usize; 2], at: usize) -> [f32; PANEL] {
        let (matrix_len, mut sums) = (weights.len() / self.side.pow(2), [0.0; PANEL]);
        for (down, above) in self.terms(row) {
            for (across, beside) in self.terms(column) {
                let values = &weights[(down * self.side + across) * matrix_len + at..];
                for (sum, &value) in sums.iter_mut().zip(values) {
                    *sum += f64::from(value) * above * beside;
                }
            }
        }
        sums.map(|sum| sum as f32)
    }

    /// As [`Dense::run`], with a packed matrix of weights for each point.
    pub(crate) fn run(
        self,
        level: Level,
        (conv, image): (&Dense, &[f32]),
        weights: &[f32],
        Epilogue { bias, residual, activation }: Epilogue<'_>,
        out: &mut [f32],
    ) {
        let Dense { height, width, channels } = *conv;
        for (value, bias) in out.iter_mut().zip(bias.iter().cycle()) {
            *value = if residual { *value + bias } else { *bias };
        }
        for packed_row in 0..bias.len().div_ceil(PANEL) * channels {
            let (first, channel) = (packed_row / channels * PANEL, packed_row % channels);
            let taps: [_; 9] =
                core::array::from_fn(|i| self.tap(weights, [i / 3, i % 3], packed_row * PANEL));
            for (pixel, out) in out.chunks_exact_mut(bias.len()).enumerate() {
                let (y, x, mut sums) = (pixel / width.output, pixel % width.output, [0.0; PANEL]);
                for (i, tap) in taps.iter().enumerate() {
                    if let Some((y, x)) = height.source(y, i / 3).zip(width.source(x, i % 3)) {
                        let value = image[(y * width.input + x) * channels + channel];
                        sums = core::array::from_fn(|lane| sums[lane] + value * tap[lane]);
                    }
                }
                out[first..].iter_mut().zip(sums).for_each(|(value, sum)| *value += sum);
            }
        }
        let [min, max] = activation.bounds;
        for value in out.iter_mut().filter(|value| !value.is_nan()) {
            *value = value.max(min).min(max);
        }
        activation.function.apply(level, out);
    }
}
