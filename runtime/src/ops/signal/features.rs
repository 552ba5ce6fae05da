//! The steps on either side of the transform.

use crate::ops::engine::{Result, expect_size, to_size};
use crate::{Call, KernelError};

fn words<'c>(call: &'c Call<'_>, position: usize) -> Result<&'c [u32]> {
    call.tensor(position)?.data::<i32>().map(bytemuck::cast_slice)
}

fn shift(call: &Call<'_>, position: usize) -> Result<u32> {
    call.int(position)?
        .try_into()
        .ok()
        .filter(|&bits| bits < 32)
        .ok_or(KernelError::BadArgument(position))
}

fn bit_count(value: u32) -> u32 {
    32 - value.leading_zeros()
}

pub(super) fn window(call: &Call<'_>) -> Result {
    let (weights, shift) = (call.tensor(1)?.data::<i16>()?, shift(call, 2)?);
    for frame in call.copy_to_output(0, 3)?.data::<i16>()?.chunks_mut(weights.len().max(1)) {
        expect_size(weights.len(), frame.len())?;
        for (sample, &weight) in frame.iter_mut().zip(weights) {
            *sample =
                ((i32::from(*sample) * i32::from(weight)) >> shift).clamp(-32768, 32767) as i16;
        }
    }
    Ok(())
}

pub(super) fn auto_scale(call: &Call<'_>) -> Result {
    let samples = call.copy_to_output(0, 1)?.data::<i16>()?;
    // In Micro the lowest sample wraps when it is negated, so the search starts afresh after it.
    let larger = |largest: i16, &sample: &i16| match i32::from(sample) {
        wide if sample <= largest && -wide > largest.into() => sample.wrapping_neg(),
        _ => largest.max(sample),
    };
    let largest = samples.iter().fold(0, larger);
    let shift = if largest > 0 { largest.leading_zeros() - 1 } else { 0 };
    samples.iter_mut().for_each(|sample| *sample <<= shift);
    call.output_as_is(2)?.data()?.fill(shift as i32);
    Ok(())
}

pub(super) fn energy(call: &Call<'_>) -> Result {
    let (pairs, bins) = (
        call.tensor(0)?.data::<i16>()?.as_chunks().0,
        to_size(call.int(1)?)?..to_size(call.int(2)?)?,
    );
    for (bin, (out, &[real, imaginary])) in
        call.output(3, &[pairs.len()])?.data()?.iter_mut().zip(pairs).enumerate()
    {
        let energy = i32::from(real).pow(2).wrapping_add(i32::from(imaginary).pow(2));
        *out = if bins.contains(&bin) { energy } else { 0 };
    }
    Ok(())
}

pub(super) fn filter_bank(call: &Call<'_>) -> Result {
    let (bins, bands) = (words(call, 0)?, call.tensor(3)?.data::<i16>()?.as_chunks().0);
    let weigh = |weights: &[i16], band: [i16; 3]| {
        let [bin, weight, width] = band.map(|it| usize::from(it as u16));
        let terms = bins.get(bin..bin + width)?.iter().zip(weights.get(weight..weight + width)?);
        Some(
            terms
                .map(|(&bin, &weight)| i64::from(bin) * i64::from(weight))
                .fold(0, i64::wrapping_add),
        )
    };
    let (rising, falling) = (call.tensor(1)?.data()?, call.tensor(2)?.data()?);
    let out = call.output(4, &[bands.len().saturating_sub(1)])?.data::<i64>()?;
    for (out, bands) in out.iter_mut().zip(bands.windows(2)) {
        let halves = weigh(falling, bands[0]).zip(weigh(rising, bands[1]));
        *out = halves.map(|(a, b)| a.wrapping_add(b)).ok_or(KernelError::BadArgument(3))?;
    }
    Ok(())
}

pub(super) fn sqrt(call: &Call<'_>) -> Result {
    let (input, shift) = (call.tensor(0)?, call.tensor(1)?.get(0)?.to_i64() as u32);
    for (out, &value) in
        call.output(2, &input.shape())?.data::<i32>()?.iter_mut().zip(input.data::<i64>()?)
    {
        let (value, root) = (value as u64, (value as u64).isqrt());
        // A root never takes more than half the bits of the word that it came from.
        let rounds_up = value - root * root > root && root != 0xFFFF && root != 0xFFFF_FFFF;
        *out = ((root + u64::from(rounds_up)) as u32).wrapping_shr(shift) as i32;
    }
    Ok(())
}

pub(super) fn subtract_noise(call: &Call<'_>) -> Result {
    let (input, floor, clamps) = (words(call, 1)?, call.int(3)? as u32, call.bool(6)?);
    let (bits, noise_bits, smoothing) = (shift(call, 4)?, shift(call, 5)?, words(call, 2)?);
    let noise = bytemuck::cast_slice_mut::<i32, u32>(call.copy_to_output(0, 7)?.data()?);
    expect_size(noise.len(), input.len()).and(expect_size(4, smoothing.len()))?;
    let out = call.output(8, &[input.len()])?.data::<i32>()?;
    let times = |a: u32, b: u32| u64::from(a) * u64::from(b);
    for (channel, ((&value, noise), out)) in input.iter().zip(noise).zip(out).enumerate() {
        let (signal, shares) = (value << noise_bits, &smoothing[channel % 2 * 2..]);
        let estimate =
            (times(signal, shares[0]).wrapping_add(times(*noise, shares[1])) >> bits) as u32;
        *noise = if clamps { estimate.min(signal) } else { estimate };
        let least = (times(value, floor) >> bits) as u32;
        *out = (signal.saturating_sub(estimate) >> noise_bits).max(least) as i32;
    }
    Ok(())
}

pub(super) fn pcan(call: &Call<'_>) -> Result {
    let (noise, table, shift) = (words(call, 1)?, call.tensor(2)?.data::<i16>()?, shift(call, 3)?);
    // After three plain entries, each power of two has a parabola's three factors and a gap.
    let gain = |noise: u32| {
        if noise <= 2 {
            return table.get(noise as usize).copied();
        }
        let &[base, slope, bend] = table.get(4 * bit_count(noise) as usize - 6..)?.first_chunk()?;
        let along = (noise << noise.leading_zeros() >> 21 & 0x3FF) as i32;
        let rise = (((i32::from(bend) * along) >> 5) + (i32::from(slope) << 5)).wrapping_mul(along);
        Some(base.wrapping_add((rise.wrapping_add(1 << 14) >> 15) as i16))
    };
    let values = call.copy_to_output(0, 4)?.data::<i32>()?;
    expect_size(values.len(), noise.len())?;
    for (value, &noise) in values.iter_mut().zip(noise) {
        let gain = gain(noise).ok_or(KernelError::BadArgument(2))? as u32;
        // The ratio has twelve bits of fraction and the result six: x²/4 up to two, and then x - 1.
        let ratio = ((u64::from(*value as u32) * u64::from(gain)) >> shift) as u32;
        *value = if ratio < 2 << 12 { (ratio * ratio) >> 20 } else { (ratio >> 6) - 64 } as i32;
    }
    Ok(())
}

pub(super) fn log(call: &Call<'_>) -> Result {
    /// In 65536ths.
    const LN_2: u64 = 45_426;
    let (table, shift, scale) =
        (call.tensor(1)?.data::<i16>()?, shift(call, 2)?, call.int(3)? as u32);
    expect_size(129, table.len())?;
    let out = call.output(4, &call.tensor(0)?.shape())?.data::<i16>()?;
    for (out, &value) in out.iter_mut().zip(words(call, 0)?) {
        let value = (value << shift).max(1);
        let fraction = (value << value.leading_zeros() >> 15 & 0xFFFF) as i32;
        let [low, high] = [0, 1].map(|nth| i32::from(table[fraction as usize / 512 + nth]));
        let fraction = fraction + low + (((high - low) * (fraction % 512)) >> 16);
        let binary = ((bit_count(value) - 1) << 16).wrapping_add_signed(fraction);
        let natural = ((LN_2 * u64::from(binary) + (1 << 15)) >> 16) as u32;
        *out = (scale.wrapping_mul(natural).wrapping_add(1 << 15) >> 16).min(32767) as i16;
    }
    Ok(())
}
