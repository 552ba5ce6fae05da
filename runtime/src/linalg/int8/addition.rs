//! The sum of two tensors in fixed point, with vectors.

use crate::cores::{Cores, PER_VALUE};
use crate::fixed::Multiplier;
use crate::simd::integer::{Fractions, IntegerKernel, Integers, Levels, PANEL, Sums};
use crate::simd::quads::HEADROOM;

const RUN: usize = 4 * PANEL;

/// Brings both operands to one scale, and then their sum to the result's.
pub(crate) struct VectorAddition {
    zero_points: [i32; 2],
    /// The operand with the larger scale is only halved, and has none.
    terms: [Option<Fractions>; 2],
    sum: Fractions,
    levels: Levels,
}

impl VectorAddition {
    /// Gives nothing for multipliers that need the general way.
    pub(crate) fn new(
        zero_points: [i32; 2],
        [first, second, sum]: [Multiplier; 3],
        levels: Levels,
    ) -> Option<Self> {
        let all = |it: Multiplier| Fractions::like(&[[it.mantissa; PANEL], [it.shift; PANEL]]);
        let term = |it| if it == Multiplier::HALF { Some(None) } else { all(it).map(Some) };
        Some(Self { zero_points, terms: [term(first)?, term(second)?], sum: all(sum)?, levels })
    }

    /// Adds `others` to as many `values`. The level has vectors of integers.
    pub(crate) fn run(&self, cores: Cores<'_>, values: &mut [i8], others: &[i8]) {
        let level = cores.level;
        cores.for_work(values.len() * 4 * PER_VALUE).runs(values, RUN, |first, values| {
            level.run_integers(Part { addition: self, values, others: &others[first * RUN..] });
        });
    }

    #[inline(always)]
    fn term<I: Integers>(&self, simd: I, nth: usize, levels: &[i8; PANEL]) -> I::Lanes {
        let (mut steps, bits): (Sums, _) =
            ([0; _], HEADROOM - u32::from(self.terms[nth].is_none()));
        for (steps, &level) in steps.iter_mut().zip(levels) {
            *steps = (i32::from(level) - self.zero_points[nth]) << bits;
        }
        match &self.terms[nth] {
            Some(fractions) => simd.fraction_steps(&steps, fractions, true),
            None => bytemuck::cast(steps),
        }
    }
}

struct Part<'a> {
    addition: &'a VectorAddition,
    values: &'a mut [i8],
    others: &'a [i8],
}

impl IntegerKernel for Part<'_> {
    #[inline(always)]
    fn run<I: Integers>(self, simd: I) {
        let Self { addition, values, others } = self;
        let (levels, mut rest) = (addition.levels.as_integers(), [[0; RUN]; 2]);
        let ((whole, last), (others, other_last)) = (values.as_chunks_mut(), others.as_chunks());
        let other_last = others.get(whole.len()).map_or(other_last, |it: &[i8; RUN]| it);
        let [value, other] = &mut rest;
        value[..last.len()].copy_from_slice(last);
        other[..last.len()].copy_from_slice(&other_last[..last.len()]);
        for (values, others) in whole.iter_mut().zip(others).chain([(&mut *value, &*other)]) {
            let mut steps = [simd.splat(0); 4];
            for ((steps, a), b) in
                steps.iter_mut().zip(values.as_chunks().0).zip(others.as_chunks().0)
            {
                let sum = simd.add(addition.term(simd, 0, a), addition.term(simd, 1, b));
                *steps = simd.fraction_steps(&bytemuck::cast(sum), &addition.sum, true);
            }
            *values = bytemuck::cast(simd.levels(steps, levels));
        }
        last.copy_from_slice(&value[..last.len()]);
    }
}
