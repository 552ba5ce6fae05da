//! The constants behind a matrix of floats.

use std::collections::HashMap;

use arenite_runtime::DType::{self, BF16, F16, F32, I8};
use arenite_runtime::ops::fused::{BLOCK, Format, PANEL};
use half::f16;

use crate::graph::layer::NarrowWeights;
use crate::graph::{Arg, Builder, Constant, ConstantKey, ValueId};
use crate::passes::matching::{cast_from, maker, permuted, viewed};
use crate::passes::pattern::Match;

/// Smaller matrices of `f32` stay in the cache, where narrowing them would gain no time.
const LEAST_TO_NARROW: usize = 1 << 18;

/// A quick test, which all that [`Packer::pack`] takes must pass.
pub(super) fn may_be_narrow(constant: &Constant) -> bool {
    match constant.tensor_type().dtype {
        I8 | F16 | BF16 => constant.shape().len() >= 2,
        dtype => {
            dtype == F32 && constant.shape().len() == 2 && constant.byte_len() >= LEAST_TO_NARROW
        }
    }
}

/// Packs each matrix once. Holding the source keeps its key from being taken by another.
#[derive(Default)]
pub(super) struct Packer(HashMap<ConstantKey, (Constant, Format, Constant)>);

impl Packer {
    /// `matrix` is `[outputs, inputs]`, or else the transpose of that.
    pub(super) fn pack(
        &mut self,
        b: &Builder,
        matrix: ValueId,
        is_transposed: bool,
        takes_f32: bool,
    ) -> Option<NarrowWeights> {
        let Stored { values, group, scales, zero_points } = Stored::of(b, matrix, is_transposed)?;
        let &[outputs, depth] = values.shape() else { return None };
        if values.byte_len() == 0 || group != depth && group % BLOCK != 0 {
            return None;
        }
        let (format, words) = match self.0.get(&values.key()) {
            Some((_, format, words)) => (*format, words.clone()),
            None => {
                let (format, narrowed) = narrowest(&values)
                    .or_else(|| takes_f32.then(|| (Format::F32, values.clone())))?;
                let words = in_words(format, &narrowed)?;
                self.0.insert(values.key(), (values, format, words.clone()));
                (format, words)
            }
        };
        let weights = NarrowWeights {
            format,
            outputs,
            depth,
            words,
            group,
            scales,
            zero_points,
            input: None,
        };
        (takes_f32 || format != Format::F32).then_some(weights)
    }
}

/// The format that holds each value exactly, and the values in its dtype.
fn narrowest(values: &Constant) -> Option<(Format, Constant)> {
    let format = match values.tensor_type().dtype {
        F16 => Format::F16,
        BF16 => Format::BF16,
        I8 if values.bytes().iter().all(|level| (-8..8).contains(&level.cast_signed())) => {
            Format::Int4
        }
        I8 => Format::Int8,
        // Many models are trained in 16 bits, and then loaded in 32.
        F32 if values.byte_len() >= LEAST_TO_NARROW => {
            let bytes = values.bytes();
            let narrowed = |dtype: DType, half: fn(f32) -> Option<u16>| {
                let halves = bytes.as_chunks().0.iter().map(|&it| half(f32::from_le_bytes(it)));
                let halves: Vec<_> = halves.collect::<Option<_>>()?;
                Constant::from_bytes(dtype, values.shape(), bytemuck::cast_slice(&halves).to_vec())
                    .ok()
            };
            let as_bf16 =
                narrowed(BF16, |x| (x.to_bits() as u16 == 0).then(|| (x.to_bits() >> 16) as u16));
            let as_f16 = || {
                narrowed(F16, |x| {
                    Some(f16::from_f32(x)).filter(|it| it.to_f32() == x).map(f16::to_bits)
                })
            };
            return narrowest(&as_bf16.or_else(as_f16)?);
        }
        _ => return None,
    };
    Some((format, values.clone()))
}

fn in_words(format: Format, values: &Constant) -> Option<Constant> {
    let (&[outputs, depth], width) = (values.shape(), values.tensor_type().dtype.size()) else {
        return None;
    };
    let shape = [outputs.div_ceil(PANEL), format.lines(depth), PANEL];
    let mut words = vec![format.word(&[]).to_le_bytes(); shape.iter().product()];
    for (output, row) in values.bytes().chunks(depth * width).enumerate() {
        let own =
            words[output / PANEL * shape[1] * PANEL + output % PANEL..].iter_mut().step_by(PANEL);
        own.zip(row.chunks(format.per_word() * width))
            .for_each(|(word, it)| *word = format.word(it).to_le_bytes());
    }
    Constant::from_bytes(DType::I32, &shape, words.into_flattened()).ok()
}

/// A matrix of `(value - zero_point) × scale`. Either list may be empty, or else has an entry for each group
/// of each row.
struct Stored {
    values: Constant,
    group: usize,
    scales: Vec<f32>,
    zero_points: Vec<i8>,
}

impl Stored {
    fn of(b: &Builder, matrix: ValueId, is_transposed: bool) -> Option<Self> {
        let oriented = |constant: Constant| match (is_transposed, constant.shape()) {
            (false, _) => Some(constant),
            (_, [_, _]) => Some(constant.permuted(&[1, 0])),
            (_, &[len]) => constant.reshaped(&[len, 1]).ok(),
            (_, shape) => Some(constant.clone()).filter(|_| shape.is_empty()),
        };
        if let Some(values) = constant(b, matrix) {
            let values = oriented(values)?;
            return Some(Self {
                group: *values.shape().get(1)?,
                values,
                scales: vec![],
                zero_points: vec![],
            });
        } else if let Some((base, order)) = permuted(b, matrix) {
            return Self::of(b, base, is_transposed != (order == [1, 0]));
        } else if !matches!(b.ty(matrix).ok()?.dtype, F32 | F16 | BF16) {
            // Integers would truncate, or wrap.
            return None;
        } else if let Some(("aten::_to_copy", &[Arg::Value(base), ..])) = maker(b, matrix) {
            // Leaving out the rounding of dequantized weights to 16 bits only makes them more exact.
            return Self::of(b, base, is_transposed).filter(|it| !it.scales.is_empty());
        }
        let (whole, blocked) = (b.ty(matrix).ok()?.bounds(), Some(viewed(b, matrix)));
        let blocked = blocked.filter(|&it| !is_transposed || it == matrix)?;
        let patterns = ["mul(steps, scales)", "mul(scales, steps)"];
        patterns.into_iter().find_map(|pattern| {
            let found = Match::new(b).arg(pattern, &blocked.into())?;
            let steps = found.get("steps")?;
            let can_wrap = b.ty(steps.value()?).ok()?.dtype.size() == 1;
            let centered = found.arg("sub(levels, zero_points)", steps).filter(|_| !can_wrap);
            let found = centered.or_else(|| found.arg("levels", steps))?;
            let part = |name| match found.get(name)? {
                Arg::Value(x) => oriented(constant(b, *x)?),
                _ => Constant::new(&[], &[found.number(name)?]).ok(),
            };
            let levels = part("levels").filter(|it| it.tensor_type().dtype == I8)?;
            let zero_points =
                if found.get("zero_points").is_some() { Some(part("zero_points")?) } else { None };
            let shape = if is_transposed {
                [*whole.get(1)?, whole[0]]
            } else {
                whole[..].try_into().ok()?
            };
            Self::scaled(&levels, shape, &part("scales")?, zero_points)
        })
    }

    fn scaled(
        levels: &Constant,
        shape: [usize; 2],
        scales: &Constant,
        zero_points: Option<Constant>,
    ) -> Option<Self> {
        let group = run_of(levels, scales)?.min(shape[1]);
        // Each parameter for each group in turn.
        let spread = |parameter: &Constant| {
            let run = run_of(levels, parameter)
                .filter(|run| shape[1].checked_rem(group) == Some(0) && run % group == 0)?;
            let values = parameter.to_vec::<f32>().ok()?;
            Some(Vec::from_iter(
                values.into_iter().flat_map(|it| std::iter::repeat_n(it, run / group)),
            ))
        };
        let zero_points = zero_points.map_or(Some(Vec::new()), |it| spread(&it))?;
        let zero_points =
            zero_points.iter().map(|&it| Some(it as i8).filter(|&level| f32::from(level) == it));
        let mut zero_points: Vec<_> = zero_points.collect::<Option<_>>()?;
        if zero_points.iter().all(|&it| it == 0) {
            zero_points.clear();
        }
        let values =
            if levels.shape() == shape { levels.clone() } else { levels.reshaped(&shape).ok()? };
        Some(Self { values, group, scales: spread(scales)?, zero_points })
    }
}

/// A constant, or one that is cast with no loss.
pub(super) fn constant(b: &Builder, x: ValueId) -> Option<Constant> {
    let exact: &[_] = match b.ty(x).ok()?.dtype {
        F32 => &[I8, F16, BF16],
        F16 | BF16 | DType::I32 => &[I8],
        _ => &[],
    };
    b.constant_of(cast_from(b, x, exact).unwrap_or(x)).cloned()
}

/// For how many levels in a row each element of a parameter holds, if it broadcasts only over the last dimensions.
fn run_of(levels: &Constant, parameter: &Constant) -> Option<usize> {
    let ones = std::iter::repeat_n(1, levels.shape().len().checked_sub(parameter.shape().len())?);
    let own: Vec<_> = ones.chain(parameter.shape().iter().copied()).collect();
    let alike = own.iter().zip(levels.shape()).take_while(|(own, size)| own == size).count();
    own[alike..].iter().all(|&size| size == 1).then(|| levels.shape()[alike..].iter().product())
}
