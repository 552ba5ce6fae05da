//! Attention over a batch of heads, in either order of heads and positions.

use crate::cores::{Matrix, PER_VALUE};
use crate::linalg::packed::{Attention, Mask, Strided};
use crate::ops::dense::{EMPTY, planned_scratch, widened_len};
use crate::ops::engine::{Result, expect_size};
use crate::ops::work;
use crate::simd::widen;
use crate::{Call, DType, KernelError, Tensor};

/// The floats of scratch that [`ATTENTION`](super::ATTENTION) needs for at most this many queries
/// and keys, whose keys and values have these lengths and this dtype.
pub fn attention_scratch_len(
    [queries, keys]: [usize; 2],
    [key_len, value_len]: [usize; 2],
    dtype: DType,
) -> usize {
    let sizes = Attention { queries, keys, key_len, value_len, zeroes_the_blind: false };
    sizes.scratch_len().saturating_add(widened_len(dtype, keys.saturating_mul(key_len + value_len)))
}

pub(super) fn attention(call: &Call<'_>, zeroes_the_blind: bool) -> Result {
    let &[query_dim, key_dim, value_dim, out_dim] = &*call.ints(5)? else {
        return Err(KernelError::BadArgument(5));
    };
    let (queries, dtype) = (call.tensor(0)?.data::<f32>()?, call.tensor(1)?.dtype());
    let heads =
        |position, head_dim| call.tensor(position)?.dims().map(|it| Heads::of(it, head_dim));
    let (query, key, value) = (heads(0, query_dim)?, heads(1, key_dim)?, heads(2, value_dim)?);
    let stored = |position| match call.tensor(position)? {
        tensor if tensor.dtype() == dtype && widened_len(dtype, 1) == 1 => {
            tensor.bytes().map(Stored::Halves)
        }
        tensor => tensor.data().map(Stored::Floats),
    };
    let (keys, values) = (stored(1)?, stored(2)?);
    check(query, key, value)?;
    let mask =
        call.optional(3, Call::tensor)?.map(|mask| Masks::new(mask, query, key)).transpose()?;
    let result = Heads { len: value.len, heads_first: out_dim == 1, ..query };
    let out = call.output(6, &result.dims())?.data::<f32>()?;
    if out.is_empty() || key.rows == 0 {
        out.fill(0.0);
        return Ok(());
    }
    let seen = mask.as_ref().map_or(0..key.rows, |mask| mask.first.keys_in_sight(key.rows));
    let (key_len, value_len, scale) = (key.len, value.len, call.float(4)? as f32);
    let sizes =
        Attention { queries: query.rows, keys: seen.len(), key_len, value_len, zeroes_the_blind };
    let scratch_len = attention_scratch_len([query.rows, seen.len()], [key_len, value_len], dtype);
    let scratch = planned_scratch(call, 7, scratch_len)?;
    let (cores, per_score) = (call.cores(), key.len + value.len + 2 * PER_VALUE);
    let work = (out.len() / value.len).saturating_mul(seen.len()).saturating_mul(per_score);
    let (level, crew) = (cores.level, cores.for_work(work));
    // Heads that do not share out evenly are cut too, which costs packing their keys again.
    let heads = query.batch * query.heads;
    let is_even = heads.is_multiple_of(crew.threads) || heads >= 4 * crew.threads;
    let band = [if is_even { query.rows } else { crew.share(query.rows, 8) }, value.len];
    let parts = result
        .split(out)
        .flat_map(|(place, head)| head.pieces(band).map(move |([row, _], out)| (place, row, out)));
    crew.each_with(parts, scratch, |([batch, head], row, out), mut scratch| {
        let (start, step) = query.locate(batch, head);
        let queries = Strided { values: &queries[start..], step }.skip(row);
        let [keys, values] = [(key, keys), (value, values)].map(|(heads, stored)| {
            let (start, step) = heads.locate(batch, head / (query.heads / heads.heads));
            let start = start + seen.start * step;
            match stored {
                Stored::Floats(all) => Strided { values: &all[start..], step },
                Stored::Halves(all) => {
                    let wide = scratch.split_off_mut(..seen.len() * heads.len).unwrap_or_default();
                    let run = if step == heads.len { wide.len() } else { heads.len };
                    for (nth, wide) in wide.chunks_exact_mut(run).enumerate() {
                        widen(dtype, &all[2 * (start + nth * step)..], wide);
                    }
                    Strided { values: wide, step: heads.len }
                }
            }
        });
        let mask = mask.as_ref().map(|mask| mask.head(batch, head).skip(row).from(seen.start));
        sizes.run(level, [queries, keys, values], (scale, mask), out, scratch);
    });
    Ok(())
}

pub(super) fn multiply_adds(call: &Call<'_>) -> Result<u64> {
    let head_dim = call.ints(5)?.get(1).copied().unwrap_or_default();
    let keys = Heads::of(call.tensor(1)?.dims()?, head_dim).rows;
    Ok(work::per_element(call, 0, keys)?.saturating_add(work::per_element(call, 6, keys)?))
}

/// Several query heads may share a key head.
fn check(query: Heads, key: Heads, value: Heads) -> Result {
    if key.heads == 0 || key.len == 0 {
        return Err(EMPTY);
    }
    expect_size(query.batch, key.batch).and(expect_size(query.batch, value.batch))?;
    expect_size(query.len, key.len).and(expect_size(key.rows, value.rows))?;
    expect_size(query.heads / key.heads * key.heads, query.heads)?;
    expect_size(key.heads, value.heads)
}

/// The keys or the values.
#[derive(Clone, Copy)]
enum Stored<'c> {
    Floats(&'c [f32]),
    Halves(&'c [u8]),
}

/// The sizes of an operand.
#[derive(Clone, Copy)]
struct Heads {
    batch: usize,
    heads: usize,
    rows: usize,
    len: usize,
    heads_first: bool,
}

impl Heads {
    fn of([batch, second, third, len]: [usize; 4], head_dim: i64) -> Self {
        let heads_first = head_dim == 1;
        let (heads, rows) = if heads_first { (second, third) } else { (third, second) };
        Self { batch, heads, rows, len, heads_first }
    }

    fn dims(self) -> [usize; 4] {
        let Self { batch, heads, rows, len, heads_first } = self;
        if heads_first { [batch, heads, rows, len] } else { [batch, rows, heads, len] }
    }

    /// Each head of a tensor that is not empty, with its place in the batch and its number.
    fn split(self, values: &mut [f32]) -> impl Iterator<Item = ([usize; 2], Matrix<'_>)> {
        let columns = if self.heads_first { self.len } else { self.heads * self.len };
        let heads = Matrix::of(values, columns).pieces([self.rows, self.len]).enumerate();
        heads.map(move |(i, (_, head))| ([i / self.heads, i % self.heads], head))
    }

    /// Where a head starts, and the step between its rows.
    fn locate(self, batch: usize, head: usize) -> (usize, usize) {
        let Self { heads, rows, len, .. } = self;
        match self.heads_first {
            true => ((batch * heads + head) * rows * len, len),
            false => ((batch * heads * rows + head) * len, heads * len),
        }
    }
}

/// A `[batch, heads, queries, keys]` tensor, of which the first three sizes may be broadcast.
struct Masks<'c> {
    first: Mask<'c>,
    /// From one batch to the next, and from one head to the next.
    steps: [usize; 2],
}

impl<'c> Masks<'c> {
    fn new(mask: Tensor<'c>, query: Heads, key: Heads) -> Result<Self> {
        let ([outer @ .., keys], strides) = (mask.dims::<4>()?, mask.shape().strides());
        expect_size(key.rows, keys)?;
        let mut steps = [0; 3];
        for (axis, wanted) in [query.batch, query.heads, query.rows].into_iter().enumerate() {
            if outer[axis] != 1 {
                expect_size(wanted, outer[axis])?;
                steps[axis] = strides[axis];
            }
        }
        let [batch, head, step] = steps;
        let first = match mask.dtype() {
            DType::Bool => Mask::Seen(Strided { values: mask.bytes()?, step }),
            _ => Mask::Added(Strided { values: mask.data()?, step }),
        };
        Ok(Self { first, steps: [batch, head] })
    }

    fn head(&self, batch: usize, head: usize) -> Mask<'c> {
        self.first.from(batch * self.steps[0] + head * self.steps[1])
    }
}
