//! Functions of each row of a tensor, which replace it.

use core::slice::ChunksExactMut;

use super::pointwise::shifted;
use super::{Bounds, multipliers, word};
use crate::fixed::{self, Multiplier, shift_right};
use crate::ops::engine::Result;
use crate::{Call, DType, Element, KernelError};

fn rows<'c, T: Element>(call: &'c Call<'_>) -> Result<ChunksExactMut<'c, T>> {
    let len = call.tensor(0)?.shape().last().map_or(1, |&len| len.max(1));
    Ok(call.copy_to_output(0, call.operator().first_output())?.data()?.chunks_exact_mut(len))
}

fn greatest<T: Copy + Into<i32>>(row: &[T]) -> i32 {
    row.iter().fold(i32::MIN, |best, &level| best.max(level.into()))
}

/// A row's distances from its greatest value.
struct Logits {
    greatest: i32,
    scale: Multiplier,
    radius: i32,
}

impl Logits {
    /// With five integer bits.
    fn of(&self, level: i32) -> Option<i32> {
        (self.greatest - level <= self.radius).then(|| self.scale.apply(level - self.greatest))
    }

    fn exp(&self, level: i32) -> i32 {
        self.of(level).map_or(0, |logit| fixed::exp(logit, 5))
    }

    /// Of the exponentials, with twelve integer bits.
    fn sum(&self, levels: impl Iterator<Item = i32>) -> i32 {
        levels.fold(0, |sum, level| sum.saturating_add(shift_right(self.exp(level), 12)))
    }
}

/// Of `i8` or of `i16`, with one copy of the code in a firmware.
pub(super) fn softmax(call: &Call<'_>) -> Result {
    let (&[scale], radius, input) = (multipliers(call, 1)?, word(call, 2)?, call.tensor(0)?);
    let (width, bounds) = match input.dtype() {
        DType::I8 => (1, Bounds::of::<i8>(i8::MIN.into())),
        DType::I16 => (2, Bounds::of::<i16>(i16::MIN.into())),
        other => return Err(KernelError::UnsupportedDType(other)),
    };
    let read = |level: &[u8]| match *level {
        [low, high] => i16::from_le_bytes([low, high]).into(),
        _ => i32::from(level[0].cast_signed()),
    };
    for row in call.copy_to_output(0, 3)?.bytes().chunks_exact_mut(width * input.last_size().max(1))
    {
        let levels = row.chunks_exact(width).map(read);
        let logits = Logits { greatest: levels.clone().fold(i32::MIN, i32::max), scale, radius };
        let (inverse, zeros) = fixed::inverse(logits.sum(levels));
        let shift = (12 - zeros + 31 - 8 * width as i32).max(0) as u32;
        for level in row.chunks_exact_mut(width) {
            let share = fixed::product(inverse, logits.exp(read(level)));
            let result = bounds.level(if shift < 32 { shift_right(share, shift) } else { 0 });
            level[width - 1] = (result >> 8) as u8;
            level[0] = result as u8;
        }
    }
    Ok(())
}

pub(super) fn log_softmax(call: &Call<'_>) -> Result {
    let (&[scale, back], radius) = (multipliers(call, 1)?, word(call, 2)?);
    for row in rows::<i8>(call)? {
        let logits = Logits { greatest: greatest(row), scale, radius };
        let log = fixed::log(logits.sum(row.iter().map(|&level| level.into())));
        // From here down, the difference would not fit.
        let floor = back.apply(log.wrapping_add(i32::MIN));
        for level in row {
            let logit =
                logits.of((*level).into()).filter(|_| i32::from(*level) - logits.greatest > floor);
            let steps = logit.map_or(-255, |logit| shift_right(logit.wrapping_sub(log), 22));
            *level = Bounds::of::<i8>(127).level(steps) as i8;
        }
    }
    Ok(())
}

pub(super) fn wide_softmax(call: &Call<'_>) -> Result {
    let ([scale], ([exps, inverses], [])) =
        (multipliers(call, 1)?, call.tensor(2)?.data()?.as_chunks())
    else {
        return Err(KernelError::BadArgument(2));
    };
    let interpolate = |table: &[i16; 513], at: i32| {
        let at = (Bounds::of::<i16>(0).level(at) + 32768) as usize;
        let slope = i32::from(table[at / 128 + 1].wrapping_sub(table[at / 128]));
        table[at / 128].wrapping_add(((slope * (at % 128) as i32 + 64) >> 7) as i16)
    };
    for row in rows::<i16>(call)? {
        let (greatest, mut sum) = (greatest(row), 0_i32);
        for level in &mut *row {
            *level =
                interpolate(exps, scale.apply(i32::from(*level) - greatest).saturating_add(32767));
            sum = sum.saturating_add((*level).into());
        }
        let zeros = sum.max(2).leading_zeros();
        let normal = (((i64::from(sum) << (zeros - 1)) + (1 << 13)) >> 14) as i32;
        let inverse = i64::from(interpolate(inverses, normal.saturating_sub(3 << 15)));
        for level in row {
            let share = (i64::from(*level) * inverse + (1 << (30 - zeros))) >> (31 - zeros);
            *level = share.clamp(0, 32767) as i16;
        }
    }
    Ok(())
}

pub(super) fn l2_normalize(call: &Call<'_>) -> Result {
    let center = word(call, 1)?;
    let steps = |level: i8| i32::from(level).wrapping_sub(center);
    for row in rows::<i8>(call)? {
        let sum = row
            .iter()
            .fold(0_i32, |sum, &level| sum.saturating_add(steps(level).saturating_pow(2)));
        let scale = shifted(Multiplier::inverse_root(sum), 7);
        row.iter_mut()
            .for_each(|it| *it = Bounds::of::<i8>(0).level(scale.apply(steps(*it))) as i8);
    }
    Ok(())
}
