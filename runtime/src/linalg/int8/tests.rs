use std::vec;
use std::vec::Vec;

use proptest::prelude::*;

use super::*;
use crate::fixed::Multiplier;
use crate::linalg::testing::{assert_on_all_cores, axis, config};
use crate::simd::Level;

/// Half of them are extremes, at which a saturating step would show.
fn bytes(len: usize, mut seed: u64) -> Vec<i8> {
    let next = || {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        [i8::MIN, i8::MAX, (seed >> 40) as i8, (seed >> 48) as i8][(seed >> 62) as usize]
    };
    core::iter::repeat_with(next).take(len).collect()
}

/// Packed weights, zero where they fill up a run, and the sum of each output's.
fn weights(shape: &LayerShape, seed: u64) -> (Vec<i8>, Vec<[i32; PANEL]>) {
    let panels = shape.outputs.div_ceil(PANEL);
    let (mut weights, mut sums) =
        (bytes(panels * shape.panel_len(), seed), vec![[0; PANEL]; panels]);
    for (at, weight) in weights.iter_mut().enumerate() {
        let within_run = at / (4 * PANEL) % shape.quads_per_run() * 4 + at % 4;
        if !shape.depthwise && within_run >= shape.taps_per_run() * shape.inputs {
            *weight = 0;
        }
        let lane = if shape.depthwise { at % PANEL } else { at / 4 % PANEL };
        sums[at / shape.panel_len()][lane] += i32::from(*weight);
    }
    (weights, sums)
}

#[test]
fn quantizing_breaks_ties_away_from_zero() {
    let values =
        [1.0, -1.0, 5.0, 3.0_f32.next_down(), -3.0_f32.next_down(), 0.0, f32::INFINITY, f32::NAN];
    let mut out = [0; 8];
    quantize(&values, 2.0, Levels::new(10, [-128, 127]).unwrap(), &mut out);
    assert_eq!(out, [11, 9, 13, 11, 9, 10, 127, 10]);
}

#[test]
fn the_nearest_level_breaks_ties_to_even_steps_and_saturates() {
    let levels = Levels::new(-3, [-100, 127]).unwrap();
    let steps = [0.5, 1.5, 2.5, -0.5, -1.5, 0.51, 130.4, 1e30, -97.6, f32::NEG_INFINITY, f32::NAN];
    assert_eq!(
        steps.map(|steps| levels.nearest(steps)),
        [-3, -1, -1, -3, -5, -2, 127, 127, -100, -100, -100]
    );
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn every_level_gives_the_bits_of_the_plain_loops(
        (height, width) in (axis(6), axis(9)),
        (inputs, outputs) in (1..20_usize, 1..120_usize),
        (depthwise, is_fixed, input_zero_point, zero_point, seed) in any::<(bool, bool, i8, i8, u64)>(),
        bounds in prop_oneof![Just([i8::MIN, i8::MAX]), (i8::MIN..0, 0..i8::MAX).prop_map(Into::into)],
    ) {
        let inputs = if depthwise { outputs } else { inputs };
        let shape = LayerShape { height, width, inputs, outputs, depthwise };
        let (weights, sums) = weights(&shape, seed);
        let correct = |sum: i32| -(128 + i32::from(input_zero_point)) * sum;
        let corrections: Vec<_> = sums.iter().map(|sums| sums.map(correct)).collect();
        // Powers of two make ties, and the rest make products that are rounded.
        let scale = |at: usize| [1.0, 0.7, -1.3][at % 3] / (1 << (at % 14)) as f32;
        let rescale: Vec<Rescale> = (0..sums.len())
            .map(|panel| [0, 5].map(|row| core::array::from_fn(|lane| scale(panel + lane + row))))
            .collect();
        // Every other panel has fractions alone, which take a shorter way.
        let fixed = |(panel, [scales, _]): (u64, &Rescale)| {
            let scale = |it: f32| if (panel ^ seed) % 2 == 0 { it } else { it.max(0.0) / 4.0 };
            let multipliers = scales.map(|it| Multiplier::of(scale(it).into()));
            [[-300; PANEL], multipliers.map(|it| it.mantissa), multipliers.map(|it| it.shift)]
        };
        let fixed: Vec<_> = (0..).zip(&rescale).map(fixed).collect();
        let rescale = if is_fixed { Rescales::Fixed(&fixed) } else { Rescales::Floats(&rescale) };
        let levels = Levels::new(zero_point, bounds).unwrap();
        let layer = Layer { shape, weights: &weights, rescale, input_zero_point, levels };
        let image = bytes(height.input * width.input * inputs, !seed);

        let mut want = vec![0; height.output * width.output * outputs];
        layer.run(Cores::one(Level::current()), &image, None, &mut want);
        let run = |cores: Cores<'_>| {
            let (mut got, scratch) = (vec![77; want.len()], &mut vec![99; shape.scratch_len()]);
            let mut staging = Staging { corrections: &corrections, scratch };
            layer.run(cores, &image, Some(&mut staging), &mut got);
            got.into_iter().map(f32::from).collect()
        };
        assert_on_all_cores(run, &want.iter().map(|&x| x.into()).collect::<Vec<_>>(), 0.0);
    }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_sum_in_fixed_point_has_the_bits_of_its_three_multipliers(
        (len, seed, zero_points, is_swapped) in (0..300_usize, any::<u64>(), any::<[i8; 3]>(), any::<bool>()),
        (smaller, sum) in (0.001..=0.5, 1e-7..1e-5),
    ) {
        let [mut first, mut second, sum] = [0.5, smaller, sum].map(Multiplier::of);
        if is_swapped {
            core::mem::swap(&mut first, &mut second);
        }
        let (values, others, [a, b, _]) = (bytes(len, seed), bytes(len, !seed), zero_points.map(i32::from));
        let levels = Levels::new(zero_points[2], [-120, 127]).unwrap();
        let want = values.iter().zip(&others).map(|(&x, &y)| {
            let terms = first.apply((i32::from(x) - a) << 20) + second.apply((i32::from(y) - b) << 20);
            f32::from(levels.at(sum.apply(terms)))
        });
        let (want, addition) = (want.collect::<Vec<_>>(), VectorAddition::new([a, b], [first, second, sum], levels).unwrap());
        let run = |cores: Cores<'_>| {
            if !cores.level.has_integers() {
                return want.clone();
            }
            let mut got = values.clone();
            addition.run(cores, &mut got, &others);
            got.into_iter().map(f32::from).collect()
        };
        assert_on_all_cores(run, &want, 0.0);
    }
}
