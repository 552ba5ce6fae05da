//! What runs a chain of layers a row at a time, in a loop. The layers are the usual ones, called on
//! a few rows. These operators say which of them is due in each trip, and carry the rows between them.

use bytemuck::{Pod, Zeroable};

use super::engine::Result;
use crate::simd::quads;
use crate::{Call, DType, Element, KernelError, Operator, Scalar};

operators! {
    /// Whether a row is due in this trip.
    DUE = Operator::new("arenite::band_due.out(Tensor schedule, int trip, out Scalar due)", |call| {
        let (schedule, turn) = Schedule::at(call, 0)?;
        call.set_scalar(2, Scalar::Bool(turn.is_some_and(|row| row < schedule.rows)))
    })
    .not_in_stock();

    /// The same, and makes room for that row at the end of a window on the latest rows. Before the
    /// first row and after the last, the window has padding.
    ADVANCE = Operator::new(
        "arenite::band_advance.out(inout Tensor window, Tensor schedule, int trip, out Scalar due)",
        advance,
    )
    .not_in_stock();

    /// Copies the row that is due to its place in a whole tensor or, if that `slides`, to a window's end.
    PUT = Operator::new(
        "arenite::band_put.out(inout Tensor store, Tensor schedule, int trip, Tensor row, bool slides)",
        put,
    )
    .not_in_stock();

    /// Adds up the pixels of the rows so far, for each channel.
    SUM = Operator::new(
        "arenite::band_sum.out(inout Tensor sums, Tensor schedule, int trip, Tensor row)",
        sum,
    )
    .not_in_stock();

    /// Copies the rows of a whole tensor that the row which is due is made from, with any padding.
    TAKE = Operator::new(
        "arenite::band_take.out(Tensor whole, Tensor schedule, int trip, int stride, int padding, \
         out Tensor rows)",
        take,
    )
    .not_in_stock();

    /// Copies the row that is due from a few that are dealt out in turn, over and over.
    DEAL = Operator::new(
        "arenite::band_deal.out(Tensor rows, Tensor schedule, int trip, out Tensor row)",
        deal,
    )
    .not_in_stock();

    /// Counts a call of a loop that is spread over several, and gives the trips that are its share.
    BEGIN = Operator::new(
        "arenite::band_begin.out(inout Tensor count, int calls, int each, int trips, \
         out Scalar first, out Scalar end, out Scalar is_last)",
        begin,
    )
    .not_in_stock();

    /// Fills tensors with zeros.
    CLEAR = Operator::new("arenite::band_clear.out(out Tensor[] stores)", clear).not_in_stock();

    /// Drops the oldest rows of a window, and appends as many new ones.
    SLIDE = Operator::new(
        "arenite::band_slide.out(reuse Tensor window, Tensor rows, int dim, out Tensor out)",
        slide,
    )
    .not_in_stock();
}

/// When the rows of a tensor are due, and how they lie in memory. It is a constant of `i32`.
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Schedule {
    /// The trip of the first row.
    pub first: u32,
    /// The trips from one row to the next.
    pub period: u32,
    /// How many there are.
    pub rows: u32,
    /// The product of the sizes ahead of the rows' axis. A row has a run of bytes in each plane.
    pub planes: u32,
    /// The bytes of such a run.
    pub run: u32,
    /// The bytes of padding, repeated to fill a word.
    pub padding: [u8; 4],
}

const MISFIT: KernelError = KernelError::Invalid("a row does not fit its schedule");

impl Schedule {
    /// With the row whose turn it is in the trip that is the next argument. It may be past the last.
    fn at<'c>(call: &'c Call<'_>, position: usize) -> Result<(&'c Self, Option<u32>)> {
        let words = call.tensor(position)?.data::<i32>()?;
        let schedule: &Self =
            bytemuck::try_from_bytes(bytemuck::cast_slice(words)).or(Err(MISFIT))?;
        let since =
            (call.small_int(position + 1).ok_or(MISFIT)? as u32).checked_sub(schedule.first);
        let turn = since.filter(|since| since.checked_rem(schedule.period) == Some(0));
        Ok((schedule, turn.map(|since| since / schedule.period)))
    }

    /// The bytes in each plane of a tensor with this many in all, which has a row at least.
    fn plane(&self, bytes: usize) -> Result<usize> {
        let plane = bytes.checked_div(self.planes as usize).ok_or(MISFIT)?;
        (1..=plane).contains(&(self.run as usize)).then_some(plane).ok_or(MISFIT)
    }

    #[inline(never)]
    fn pad(&self, bytes: &mut [u8]) {
        let (words, rest) = bytes.as_chunks_mut();
        words.fill(self.padding);
        rest.iter_mut().zip(self.padding).for_each(|(byte, padding)| *byte = padding);
    }
}

fn advance(call: &Call<'_>) -> Result {
    let (schedule, turn) = Schedule::at(call, 1)?;
    if let Some(row) = turn {
        let (window, run) = (call.output_as_is(0)?.bytes(), schedule.run as usize);
        let len = schedule.plane(window.len())?;
        let rows_past = row.checked_sub(schedule.rows).map(|past| past as usize);
        for plane in window.chunks_exact_mut(len) {
            match rows_past {
                _ if row == 0 => schedule.pad(plane),
                None => quads::shift(plane, run),
                Some(past) if past < len / run => {
                    quads::shift(plane, run);
                    schedule.pad(&mut plane[len - run..]);
                }
                Some(_) => {}
            }
        }
    }
    call.set_scalar(3, Scalar::Bool(turn.is_some_and(|row| row < schedule.rows)))
}

fn put(call: &Call<'_>) -> Result {
    let ((schedule, turn), row) = (Schedule::at(call, 1)?, call.tensor(3)?);
    let (store, run) = (call.output_as_is(0)?.bytes_of(row.dtype())?, schedule.run as usize);
    let len = schedule.plane(store.len())?;
    let start = match call.bool(4)? {
        true => len - run,
        false => run.saturating_mul(turn.ok_or(MISFIT)? as usize),
    };
    for (plane, bytes) in store.chunks_exact_mut(len).zip(row.bytes()?.chunks_exact(run)) {
        quads::copy(plane.get_mut(start..start.saturating_add(run)).ok_or(MISFIT)?, bytes);
    }
    Ok(())
}

fn sum(call: &Call<'_>) -> Result {
    fn add<T: Element, S: Element + Default>(
        call: &Call<'_>,
        add_up: impl Fn(&mut [S], &[T]),
    ) -> Result {
        let (sums, row) = (call.output_as_is(0)?.data::<S>()?, call.tensor(3)?.data::<T>()?);
        if Schedule::at(call, 1)?.1 == Some(0) {
            sums.fill(S::default());
        }
        row.chunks(sums.len().max(1)).for_each(|pixel| add_up(sums, pixel));
        Ok(())
    }
    match call.tensor(3)?.dtype() {
        DType::I8 => add(call, quads::add_up),
        DType::I16 => add(call, |sums: &mut [i32], pixel: &[i16]| {
            sums.iter_mut().zip(pixel).for_each(|(sum, &it)| *sum = sum.wrapping_add(it.into()));
        }),
        _ => add(call, |sums: &mut [f32], pixel: &[f32]| {
            sums.iter_mut().zip(pixel).for_each(|(sum, value)| *sum += value);
        }),
    }
}

fn take(call: &Call<'_>) -> Result {
    let ((schedule, turn), whole) = (Schedule::at(call, 1)?, call.tensor(0)?);
    let (rows, whole) = (call.output_as_is(5)?.bytes_of(whole.dtype())?, whole.bytes()?);
    let (stride, padding) = (call.int(3)? as usize, call.int(4)? as usize);
    // A row of padding above wraps around, and so is past the end like one below.
    let top = (turn.ok_or(MISFIT)? as usize).wrapping_mul(stride).wrapping_sub(padding);
    let (run, from) = (schedule.run as usize, whole.chunks_exact(schedule.plane(whole.len())?));
    for (plane, source) in rows.chunks_exact_mut(schedule.plane(rows.len())?).zip(from) {
        for (nth, row) in plane.chunks_exact_mut(run).enumerate() {
            match source.chunks_exact(run).nth(top.wrapping_add(nth)) {
                Some(bytes) => quads::copy(row, bytes),
                None => schedule.pad(row),
            }
        }
    }
    Ok(())
}

fn deal(call: &Call<'_>) -> Result {
    let ((schedule, turn), rows) = (Schedule::at(call, 1)?, call.tensor(0)?);
    let (row, rows) = (call.output_as_is(3)?.bytes_of(rows.dtype())?, rows.bytes()?);
    let (run, len) = (schedule.run as usize, schedule.plane(rows.len())?);
    let start = turn.ok_or(MISFIT)? as usize % (len / run) * run;
    for (row, plane) in row.chunks_exact_mut(run).zip(rows.chunks_exact(len)) {
        quads::copy(row, &plane[start..]);
    }
    Ok(())
}

fn begin(call: &Call<'_>) -> Result {
    let [count] = call.output_as_is(0)?.data::<i32>()? else { return Err(MISFIT) };
    let (next, each) = (count.wrapping_add(1), call.int(2)? as i32);
    let is_last = next >= call.int(1)? as i32;
    let end = if is_last { call.int(3)? } else { next.wrapping_mul(each).into() };
    call.set_scalar(4, Scalar::Int(count.wrapping_mul(each).into()))?;
    call.set_scalar(5, Scalar::Int(end))?;
    *count = if is_last { 0 } else { next };
    call.set_scalar(6, Scalar::Bool(is_last))
}

fn clear(call: &Call<'_>) -> Result {
    let (shapes, mut stores) = (call.tensors(0)?, call.outputs(0)?);
    for nth in 0..stores.count() {
        let shape = shapes.get(nth)?.shape();
        stores.get(nth, &shape)?.bytes().fill(0);
    }
    Ok(())
}

fn slide(call: &Call<'_>) -> Result {
    let (rows, shape) = (call.tensor(1)?, call.tensor(0)?.shape());
    let planes: usize = shape.get(..call.int(2)? as usize).ok_or(MISFIT)?.iter().product();
    let (window, rows) = (call.copy_to_output(0, 3)?.bytes_of(rows.dtype())?, rows.bytes()?);
    let (len, new) = (window.len() / planes.max(1), rows.len() / planes.max(1));
    if !(1..=len).contains(&new) {
        return Err(MISFIT);
    }
    for (plane, rows) in window.chunks_exact_mut(len).zip(rows.chunks_exact(new)) {
        quads::shift(plane, new);
        quads::copy(&mut plane[len - new..], rows);
    }
    Ok(())
}
