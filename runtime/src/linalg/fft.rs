//! Fourier transforms of lengths that have no prime factor above five, by decimation in time.
//!
//! The input is gathered into the output in the order of its reversed digits, and every stage then works
//! in place. So there is no scratch, and the roots of unity are read from a table in the program.

use core::ops::{Add, Mul, Neg, Sub};

use crate::Element;
use crate::simd::vectorized;

/// A real part, and an imaginary one.
pub(crate) type Pair<T> = [T; 2];

pub(crate) trait Part:
    Element + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Neg<Output = Self>
{
    fn of(constant: f64) -> Self;
}

impl Part for f32 {
    #[inline(always)]
    fn of(constant: f64) -> Self {
        constant as f32
    }
}

impl Part for f64 {
    #[inline(always)]
    fn of(constant: f64) -> Self {
        constant
    }
}

/// Enough for any length of 32 bits.
const MOST_STAGES: usize = 20;

/// The stages of a transform of so many complex numbers.
#[derive(Clone, Copy, Debug)]
pub struct Fft {
    len: usize,
    radices: [u8; MOST_STAGES],
    stages: usize,
}

impl Fft {
    /// There is none for a length with a prime factor above five.
    pub fn new(len: usize) -> Option<Self> {
        let (mut fft, mut rest) = (Self { len, radices: [1; MOST_STAGES], stages: 0 }, len);
        for radix in [4, 2, 3, 5] {
            while rest > 1 && rest.is_multiple_of(radix.into()) {
                *fft.radices.get_mut(fft.stages)? = radix;
                (fft.stages, rest) = (fft.stages + 1, rest / usize::from(radix));
            }
        }
        (rest == 1).then_some(fft)
    }

    /// The transform that serves for so many real numbers, which it takes two at a time.
    pub fn of_real(len: usize) -> Option<Self> {
        Self::new(len / 2).filter(|_| len.is_multiple_of(2))
    }

    /// Each stage's radix, and the length of the transforms that it joins.
    fn stages(&self) -> impl Iterator<Item = (usize, usize)> {
        self.radices[..self.stages].iter().scan(1, |span, &radix| {
            let radix = usize::from(radix);
            Some((radix, core::mem::replace(span, *span * radix)))
        })
    }

    /// The table's entries, each as a fraction of a clockwise turn.
    pub fn turns(&self, is_real: bool) -> impl Iterator<Item = [usize; 2]> {
        let of_stage = |(radix, span): (usize, usize)| {
            (1..radix).flat_map(move |row| (0..span).map(move |at| [row * at, radix * span]))
        };
        let (len, halves) = (self.len, self.table_len(is_real) - self.table_len(false));
        self.stages().skip(1).flat_map(of_stage).chain((0..halves).map(move |at| [at, 2 * len]))
    }

    pub(crate) fn table_len(&self, is_real: bool) -> usize {
        self.len - usize::from(self.radices[0]) + if is_real { self.len / 2 + 1 } else { 0 }
    }

    pub(crate) fn complex<T: Part>(
        &self,
        input: &[Pair<T>],
        table: &[Pair<T>],
        out: &mut [Pair<T>],
    ) {
        self.gather(
            out,
            #[inline(always)]
            |at| input[at],
        );
        self.join(out, table);
    }

    /// Gives the bins from zero to half the rate, which are one more than there are pairs of samples.
    pub(crate) fn real<T: Part>(
        &self,
        samples: &[Pair<T>],
        window: Option<&[Pair<T>]>,
        table: &[Pair<T>],
        out: &mut [Pair<T>],
    ) {
        let (len, (table, halves)) = (self.len, table.split_at(self.table_len(false)));
        match window.map(|window| &window[..samples.len()]) {
            None => self.gather(
                &mut out[..len],
                #[inline(always)]
                |at| samples[at],
            ),
            Some(window) => self.gather(
                &mut out[..len],
                #[inline(always)]
                |at| [samples[at][0] * window[at][0], samples[at][1] * window[at][1]],
            ),
        }
        self.join(&mut out[..len], table);

        let ([even, odd], zero) = (out[0], T::of(0.0));
        (out[0], out[len]) = ([even + odd, zero], [even - odd, zero]);
        let (low, high) = out[1..len].split_at_mut((len - 1) / 2);
        if len.is_multiple_of(2) {
            high[0] = conjugate(high[0]);
        }
        let count = low.len();
        let (high, halves) = (&mut high[len - 1 - 2 * count..][..count], &halves[1..][..count]);
        for at in 0..count {
            let [a, b] = untangle(low[at], high[count - 1 - at], halves[at]);
            (low[at], high[count - 1 - at]) = (scaled(a, T::of(0.5)), scaled(b, T::of(0.5)));
        }
    }

    /// The inverse of [`real`](Self::real), times the number of samples.
    pub(crate) fn real_inverse<T: Part>(
        &self,
        bins: &[Pair<T>],
        table: &[Pair<T>],
        out: &mut [Pair<T>],
    ) {
        let (len, (table, halves)) = (self.len, table.split_at(self.table_len(false)));
        // The inverse is the conjugate of the transform of the conjugate.
        self.gather(out, |at| {
            let near = at.min(len - at);
            let (a, b) = (bins[near], bins[len - near]);
            match near {
                0 => [a[0] + b[0], b[0] - a[0]],
                _ => untangle(conjugate(a), conjugate(b), halves[near])[usize::from(near != at)],
            }
        });
        self.join(out, table);
        out.iter_mut().for_each(|pair| *pair = conjugate(*pair));
    }

    /// A first stage of radix four is done on the way, while its numbers are in registers.
    #[inline(always)]
    fn gather<T: Part>(&self, out: &mut [Pair<T>], input: impl Fn(usize) -> Pair<T>) {
        let first = usize::from(self.radices[0]);
        let (mut digits, mut start, stride) = ([0; MOST_STAGES], 0, self.len / first);
        for group in out.chunks_exact_mut(first) {
            match group {
                [a, b, c, d] => {
                    let (low, high) = (start + stride, start + 2 * stride);
                    [*a, *b, *c, *d] =
                        of_four(input(start), input(low), input(high), input(high + stride));
                }
                _ => (0..first).for_each(|nth| group[nth] = input(start + nth * stride)),
            }
            let mut step = stride;
            #[allow(clippy::needless_range_loop, reason = "a build for size does not inline a zip")]
            for nth in 1..MOST_STAGES {
                let (radix, whole) = (self.radices[nth], step);
                step /= usize::from(radix);
                (digits[nth], start) = (digits[nth] + 1, start + step);
                if digits[nth] < radix {
                    break;
                }
                (digits[nth], start) = (0, start - whole);
            }
        }
    }

    #[inline(never)]
    fn join<T: Part>(&self, data: &mut [Pair<T>], mut table: &[Pair<T>]) {
        for (radix, span) in self.stages().filter(|&stage| stage != (4, 1)) {
            let roots;
            (roots, table) = table.split_at(if span == 1 { 0 } else { (radix - 1) * span });
            vectorized(
                #[inline(always)]
                || stage(data, radix, span, roots),
            );
        }
    }
}

/// Joins each `radix` transforms of `span` numbers into one.
#[inline(always)]
fn stage<T: Part>(data: &mut [Pair<T>], radix: usize, span: usize, roots: &[Pair<T>]) {
    // Written out for each radix, since a build for size unrolls no loop.
    macro_rules! butterflies {
        ($first:ident $(, $x:ident in $row:ident)* => $results:expr) => {
            if span == 1 {
                for group in data.as_chunks_mut().0 {
                    let [$first, $($x),*] = *group;
                    *group = $results;
                }
            } else {
                for block in data.chunks_exact_mut(radix * span) {
                    let ((head, _rest), _roots) = (block.split_at_mut(span), roots);
                    $(
                        let (($row, _rest), (own, _roots)) = (_rest.split_at_mut(span), _roots.split_at(span));
                        let $row = ($row, own);
                    )*
                    for at in 0..span {
                        let [$first, $($x),*] = [head[at], $(times($row.0[at], $row.1[at])),*];
                        [head[at], $($row.0[at]),*] = $results;
                    }
                }
            }
        };
    }
    match radix {
        2 => butterflies!(a, b in second => [plus(a, b), minus(a, b)]),
        3 => butterflies!(a, b in second, c in third => {
            let (sum, gap) = (plus(b, c), turned(scaled(minus(b, c), T::of(0.866_025_403_784_438_6))));
            let middle = minus(a, scaled(sum, T::of(0.5)));
            [plus(a, sum), plus(middle, gap), minus(middle, gap)]
        }),
        4 => butterflies!(a, b in second, c in third, d in fourth => of_four(a, b, c, d)),
        _ => butterflies!(a, b in second, c in third, d in fourth, e in fifth => {
            let cos = [T::of(0.309_016_994_374_947_45), T::of(-0.809_016_994_374_947_5)];
            let sin = [T::of(0.951_056_516_295_153_5), T::of(0.587_785_252_292_473_1)];
            let (sums, gaps) = ([plus(b, e), plus(c, d)], [turned(minus(b, e)), turned(minus(c, d))]);
            let near = [plus(a, mixed(sums, cos)), mixed(gaps, sin)];
            let far = [plus(a, mixed(sums, [cos[1], cos[0]])), mixed(gaps, [sin[1], -sin[0]])];
            let total = plus(a, plus(sums[0], sums[1]));
            [total, plus(near[0], near[1]), plus(far[0], far[1]), minus(far[0], far[1]), minus(near[0], near[1])]
        }),
    }
}

#[inline(always)]
fn of_four<T: Part>(a: Pair<T>, b: Pair<T>, c: Pair<T>, d: Pair<T>) -> [Pair<T>; 4] {
    let (evens, odds, even_gap, odd_gap) =
        (plus(a, c), plus(b, d), minus(a, c), turned(minus(b, d)));
    [plus(evens, odds), plus(even_gap, odd_gap), minus(evens, odds), minus(even_gap, odd_gap)]
}

/// Twice the bins `k` and `n - k` of real samples, from those of the samples taken as `n` pairs.
#[inline(always)]
fn untangle<T: Part>(low: Pair<T>, high: Pair<T>, root: Pair<T>) -> [Pair<T>; 2] {
    let (evens, odds) =
        (plus(low, conjugate(high)), times(turned(minus(low, conjugate(high))), root));
    [plus(evens, odds), conjugate(minus(evens, odds))]
}

#[inline(always)]
fn plus<T: Part>([a, b]: Pair<T>, [c, d]: Pair<T>) -> Pair<T> {
    [a + c, b + d]
}

#[inline(always)]
fn minus<T: Part>([a, b]: Pair<T>, [c, d]: Pair<T>) -> Pair<T> {
    [a - c, b - d]
}

#[inline(always)]
fn times<T: Part>([a, b]: Pair<T>, [c, d]: Pair<T>) -> Pair<T> {
    [a * c - b * d, a * d + b * c]
}

#[inline(always)]
fn scaled<T: Part>([a, b]: Pair<T>, factor: T) -> Pair<T> {
    [a * factor, b * factor]
}

#[inline(always)]
fn mixed<T: Part>([first, second]: [Pair<T>; 2], factors: [T; 2]) -> Pair<T> {
    plus(scaled(first, factors[0]), scaled(second, factors[1]))
}

#[inline(always)]
fn conjugate<T: Part>([a, b]: Pair<T>) -> Pair<T> {
    [a, -b]
}

/// A quarter of a turn clockwise.
#[inline(always)]
fn turned<T: Part>([a, b]: Pair<T>) -> Pair<T> {
    [b, -a]
}

#[cfg(test)]
mod tests {
    use std::f64::consts::TAU;
    use std::vec;
    use std::vec::Vec;

    use super::*;

    fn root([part, whole]: [usize; 2]) -> Pair<f64> {
        let (sin, cos) = (-TAU * part as f64 / whole as f64).sin_cos();
        [cos, sin]
    }

    fn by_definition(input: &[Pair<f64>]) -> Vec<Pair<f64>> {
        let len = input.len();
        let bin = |k| (0..len).map(|at| times(input[at], root([k * at, len]))).fold([0.0; 2], plus);
        (0..len).map(bin).collect()
    }

    fn assert_near(got: &[Pair<f64>], wanted: &[Pair<f64>]) {
        let mut both = got.as_flattened().iter().zip(wanted.as_flattened());
        assert!(both.all(|(a, b)| (a - b).abs() < 1e-9), "{got:?} {wanted:?}");
    }

    #[test]
    fn each_transform_is_as_defined_at_every_length() {
        for fft in (1..130).filter_map(Fft::new) {
            let len = fft.len;
            let input =
                Vec::from_iter((0..len).map(|at| [(at * at % 7) as f64 - 3.0, (at % 5) as f64]));
            let table = Vec::from_iter(fft.turns(true).map(root));
            assert_eq!(table.len(), fft.table_len(true));
            let (mut out, mut bins) = (vec![[0.0; 2]; len], vec![[0.0; 2]; len + 1]);
            fft.complex(&input, &table, &mut out);
            assert_near(&out, &by_definition(&input));

            fft.real(&input, Some(&vec![[2.0; 2]; len]), &table, &mut bins);
            let samples = Vec::from_iter(input.as_flattened().iter().map(|x| [2.0 * x, 0.0]));
            assert_near(&bins, &by_definition(&samples));

            fft.real_inverse(&bins, &table, &mut out);
            assert_near(&out, &Vec::from_iter(input.iter().map(|&x| scaled(x, 4.0 * len as f64))));
        }
    }

    #[test]
    fn other_lengths_have_no_transform() {
        assert!([0, 7, 22].into_iter().all(|len| Fft::new(len).is_none()));
        assert!(Fft::of_real(15).is_none());
    }
}
