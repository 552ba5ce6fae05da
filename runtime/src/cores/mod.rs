//! What a kernel may compute with: a vector level and, with `std`, several threads.
//!
//! Threads share out an operator's outputs, and never the terms of one sum. So a result has the
//! same bits however many threads there are, and whichever of them makes it.

mod matrix;
#[cfg(feature = "std")]
mod pool;

use core::cell::Cell;
use core::marker::PhantomData;

pub(crate) use matrix::Matrix;
#[cfg(feature = "std")]
pub(crate) use pool::Pool;

use crate::simd::Level;

/// The work of reading or writing a value once, where a multiply-add in registers is one.
pub(crate) const PER_VALUE: usize = 8;

/// A thread's share is cut into parts of at least so many multiply-adds, and at most so many parts, which
/// another can take over. Smaller ones would lose more by leaving the cache in which their inputs were made.
#[cfg(feature = "std")]
const PART: usize = 1 << 22;
#[cfg(feature = "std")]
const MOST_PARTS: usize = 8;

/// It is not `Sync`, so work that has been shared out cannot use it to share out more.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cores<'a> {
    pub(crate) level: Level,
    #[cfg(feature = "std")]
    pool: Option<&'a Pool>,
    not_sync: PhantomData<&'a Cell<()>>,
}

impl<'a> Cores<'a> {
    /// The calling thread alone.
    #[inline]
    pub(crate) fn one(level: Level) -> Self {
        Self {
            level,
            #[cfg(feature = "std")]
            pool: None,
            not_sync: PhantomData,
        }
    }

    #[cfg(feature = "std")]
    #[inline]
    pub(crate) fn with(self, pool: Option<&'a Pool>) -> Self {
        Self { pool, ..self }
    }

    /// As many of these threads as a job of this many multiply-adds is worth.
    #[inline]
    pub(crate) fn for_work(self, work: usize) -> Crew<'a> {
        #[cfg(feature = "std")]
        if let Some(pool) = self.pool {
            let threads = pool.threads_for(work);
            let each = if threads == 1 { 1 } else { (work / threads / PART).clamp(1, MOST_PARTS) };
            return Crew { cores: self, threads, parts: threads * each };
        }
        let _ = work;
        Crew { cores: self, threads: 1, parts: 1 }
    }
}

/// The threads that take on one job.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Crew<'a> {
    #[cfg_attr(not(feature = "std"), allow(dead_code, reason = "only a pool is read from it"))]
    cores: Cores<'a>,
    pub(crate) threads: usize,
    /// How many parts to cut it into. Each thread takes the next as it becomes free.
    pub(crate) parts: usize,
}

impl Crew<'_> {
    /// The same with at most so many parts, unless that is fewer than the threads.
    #[inline]
    pub(crate) fn in_at_most(self, parts: usize) -> Self {
        match self.parts > self.threads {
            true => Self {
                parts: (parts / self.threads * self.threads).clamp(self.threads, self.parts),
                ..self
            },
            false => self,
        }
    }

    /// Each part's share of `len` things, as a multiple of `unit` that is not zero.
    #[inline]
    pub(crate) fn share(self, len: usize, unit: usize) -> usize {
        match self.parts {
            1 => len.max(1),
            parts => len.div_ceil(parts).max(1).next_multiple_of(unit),
        }
    }

    /// Does `work` on each part, in any order.
    #[inline]
    pub(crate) fn each<P: Send>(
        self,
        parts: impl Iterator<Item = P> + Send,
        work: impl Fn(P) + Sync,
    ) {
        self.each_with(parts, &mut [0_u8; 0], |part, _| work(part));
    }

    /// The same, where each thread has as much scratch as the calling one.
    #[inline]
    pub(crate) fn each_with<P: Send, T: bytemuck::Pod>(
        self,
        parts: impl Iterator<Item = P> + Send,
        scratch: &mut [T],
        work: impl Fn(P, &mut [T]) + Sync,
    ) {
        #[cfg(feature = "std")]
        if let (Some(pool), 2..) = (self.cores.pool, self.threads) {
            return pool.each(parts, scratch, work);
        }
        parts.for_each(|part| work(part, scratch));
    }

    /// Does `work` on each part of `values`, which is whole runs of `run` values, and
    /// tells it the number of its first run.
    #[inline]
    pub(crate) fn runs<T: Send>(
        self,
        values: &mut [T],
        run: usize,
        work: impl Fn(usize, &mut [T]) + Sync,
    ) {
        if self.threads == 1 || values.is_empty() {
            return work(0, values);
        }
        let share = self.share(values.len().div_ceil(run), 1);
        self.each(values.chunks_mut(share * run).enumerate(), |(i, part)| work(i * share, part));
    }
}
