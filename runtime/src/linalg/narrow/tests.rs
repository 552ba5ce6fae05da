use std::vec::Vec;

use half::{bf16, f16};
use proptest::prelude::*;

use super::*;
use crate::cores::Cores;
use crate::linalg::packed::Activation;
use crate::linalg::testing::{assert_on_all_cores, config, junk, whole_numbers};

/// A matrix in its packed form, and what its weights stand for.
struct Case {
    format: Format,
    depth: usize,
    group: usize,
    lines: Vec<Line>,
    scales: Vec<[f32; PANEL]>,
    zero_points: Option<Vec<[i8; PANEL]>>,
    /// For each output, with the weights that fill up its lines.
    plain: Vec<Vec<f32>>,
}

impl Case {
    fn new(
        format: Format,
        [outputs, depth, group]: [usize; 3],
        is_centered: bool,
        seed: u64,
    ) -> Self {
        let (panels, groups, lines) =
            (outputs.div_ceil(PANEL), depth.div_ceil(group), format.lines(depth));
        let numbers = |seed| whole_numbers(panels * groups * PANEL, seed).as_chunks().0.to_vec();
        let scales: Vec<_> = numbers(seed ^ 1).iter().map(|it| it.map(|x| x / 4.0)).collect();
        let zero_points = (!is_centered)
            .then(|| Vec::from_iter(numbers(seed ^ 2).iter().map(|it| it.map(|x| x as i8))));
        let mut case = Self {
            format,
            depth,
            group,
            lines: Vec::new(),
            scales,
            zero_points,
            plain: Vec::new(),
        };
        case.lines.resize(panels * lines, [0; PANEL]);
        for output in 0..panels * PANEL {
            let stretch = if format == Format::Int8 { 18.0 } else { 1.0 };
            let mut row = whole_numbers(depth, seed.wrapping_add(output as u64));
            row.iter_mut().for_each(|weight| *weight = *weight * stretch - 1.0);
            let words = row.chunks(format.per_word()).map(Some).chain(core::iter::repeat(None));
            for (line, weights) in
                case.lines[output / PANEL * lines..][..lines].iter_mut().zip(words)
            {
                let bytes = weights.unwrap_or_default().iter().flat_map(|&weight| match format {
                    Format::F32 => weight.to_le_bytes().to_vec(),
                    Format::BF16 => bf16::from_f32(weight).to_le_bytes().to_vec(),
                    Format::F16 => f16::from_f32(weight).to_le_bytes().to_vec(),
                    _ => (weight as i8).to_le_bytes().to_vec(),
                });
                line[output % PANEL] = format.word(&bytes.collect::<Vec<_>>());
            }
            row.resize(lines * format.per_word(), 0.0);
            for (input, weight) in row.iter_mut().enumerate() {
                let (at, lane) =
                    (output / PANEL * groups + (input / group).min(groups - 1), output % PANEL);
                let zero_point = case.zero_points.as_ref().map_or(0, |all| all[at][lane]);
                *weight = (*weight - f32::from(zero_point)) * case.scales[at][lane];
            }
            case.plain.push(row);
        }
        case
    }

    fn weights(&self) -> Weights<'_> {
        let Self { format, depth, group, ref lines, ref scales, ref zero_points, .. } = *self;
        Weights {
            format,
            depth,
            lines,
            group,
            scales: Some(scales),
            zero_points: zero_points.as_deref(),
        }
    }

    fn product(&self, input: &[f32], bias: &[f32], residual: &[f32]) -> Vec<f32> {
        let output = |(at, residual): (usize, &f32)| {
            let (row, output) =
                (&input[at / bias.len() * self.depth..][..self.depth], at % bias.len());
            let sum: f64 =
                row.iter().zip(&self.plain[output]).map(|(&x, &w)| f64::from(x * w)).sum();
            (sum as f32 + bias[output] + residual).max(-50.0)
        };
        residual.iter().enumerate().map(output).collect()
    }
}

fn epilogue(bias: &[f32]) -> Epilogue<'_> {
    let activation = Activation { bounds: [-50.0, f32::INFINITY], ..Activation::NONE };
    Epilogue { bias, residual: true, activation }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, ..config() })]

    #[test]
    fn every_format_gives_the_product_of_what_its_weights_stand_for(
        format in 0..Format::ALL.len(), rows in 1..9_usize, outputs in 1..150_usize, depth in 1..300_usize,
        group in prop::sample::select(&[32, 64, 320]), is_centered: bool, seed: u64,
    ) {
        let case = Case::new(Format::ALL[format].0, [outputs, depth, group], is_centered, seed);
        let [input, bias, residual] = [rows * depth, outputs, rows * outputs].map(|len| whole_numbers(len, !seed));
        let run = |cores: Cores<'_>| {
            let (mut out, weights) = (residual.clone(), case.weights());
            let scratch = &mut junk(Weights::scratch_len(rows, weights.padded()));
            weights.multiply(cores, &input, epilogue(&bias), &mut out, scratch);
            out
        };
        assert_on_all_cores(run, &case.product(&input, &bias, &residual), 0.0);

        let mut row = junk(depth);
        case.weights().read_output(outputs - 1, &mut row);
        prop_assert_eq!(&row[..], &case.plain[outputs - 1][..depth]);
    }

    #[test]
    fn quantized_rows_give_the_product_of_their_rounded_values(
        is_int4: bool, rows in 1..7_usize, outputs in 1..150_usize, depth in 2..200_usize,
        group in prop::sample::select(&[32, 64, 320]), is_centered: bool, is_symmetric: bool, seed: u64,
    ) {
        let case = Case::new(if is_int4 { Format::Int4 } else { Format::Int8 }, [outputs, depth, group], is_centered, seed);
        let [mut input, bias, residual] = [rows * depth, outputs, rows * outputs].map(|len| whole_numbers(len, !seed));
        // These ends make each scale two, so an odd input is a tie.
        let (ends, range) = if is_symmetric { ([-254.0, 100.0], [-127, 127]) } else { ([-20.0, 490.0], [-128, 127]) };
        input.chunks_mut(depth).for_each(|row| row[..2].copy_from_slice(&ends));
        let rounded: Vec<_> = input.iter().map(|x| (x / 2.0).round_ties_even() * 2.0).collect();
        let run = |cores: Cores<'_>| {
            let (mut out, quantization) = (residual.clone(), RowQuantization { is_symmetric, range, epsilon: 1e-9 });
            let scratch = &mut junk(RowQuantization::scratch_len(rows, depth));
            case.weights().multiply_quantized(cores, (&input, quantization), epilogue(&bias), &mut out, scratch);
            out
        };
        assert_on_all_cores(run, &case.product(&rounded, &bias, &residual), if is_int4 { 0.0 } else { 0.05 });
    }
}
