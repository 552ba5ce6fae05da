//! Threads that help with whatever job is posted, and allocate nothing to do so.
//!
//! The caller posts a job, works on it too, closes it, and waits only for the helpers that joined.
//! So a helper that is asleep, or has lost its core, delays nobody.

#![allow(unsafe_code, reason = "the thread pool")]

use core::cell::Cell;
use core::marker::PhantomData;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};
use core::time::Duration;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Instant;
use std::vec::Vec;
use std::{format, io, process};

use memmap2::MmapMut;

/// The fewest multiply-adds that are worth another thread: a few microseconds of them.
const GRAIN: usize = 1 << 17;

/// How long a helper looks for the next job before it sleeps. Waking it costs more than many
/// operators do, so this spans the gaps within a call.
const PATIENCE: Duration = Duration::from_micros(500);

/// The fields of [`Board::state`]: the helpers at work, whether more may join, and a serial number.
const HELPERS: usize = OPEN - 1;
const OPEN: usize = 1 << 16;
const SERIAL: usize = OPEN << 1;

/// It is given the thread's scratch.
type Job<'a> = &'a (dyn Fn(&mut [u8]) + Sync);

#[derive(Debug)]
pub(crate) struct Pool {
    board: Arc<Board>,
    helpers: Vec<JoinHandle<()>>,
    grain: usize,
    /// The process that has the helpers. A fork of it has none, and does every job alone.
    process: u32,
    /// Only one thread may post.
    not_sync: PhantomData<Cell<()>>,
}

#[derive(Debug, Default)]
struct Board {
    state: AtomicUsize,
    /// Points to a [`Job`] while one is open or has helpers.
    job: AtomicPtr<()>,
    started: AtomicUsize,
    panicked: AtomicBool,
    disbanded: AtomicBool,
}

impl Pool {
    /// The most threads that a pool has, the caller's included.
    pub(crate) const MAX_THREADS: usize = 1024;

    /// Starts all but one of `threads`, each with this many bytes of scratch.
    pub(crate) fn new(threads: usize, scratch_bytes: usize) -> io::Result<Self> {
        let (board, helpers) = Default::default();
        let mut pool =
            Self { board, helpers, grain: GRAIN, process: process::id(), not_sync: PhantomData };
        for number in 1..threads.min(Self::MAX_THREADS) {
            let mut scratch = MmapMut::map_anon(scratch_bytes)?;
            let board = Arc::clone(&pool.board);
            let help = move || board.help(&mut scratch);
            pool.helpers
                .push(thread::Builder::new().name(format!("arenite-{number}")).spawn(help)?);
        }
        // A thread allocates as it starts, which must be over before a call.
        while pool.board.started.load(Acquire) < pool.helpers.len() {
            thread::yield_now();
        }
        Ok(pool)
    }

    /// One that shares out even the smallest job.
    #[cfg(test)]
    pub(crate) fn eager(threads: usize) -> Self {
        let mut pool = Self::new(threads, 1 << 24).unwrap();
        pool.grain = 1;
        pool
    }

    pub(super) fn threads_for(&self, work: usize) -> usize {
        (work / self.grain).clamp(1, self.helpers.len() + 1)
    }

    /// Each thread takes the next part until there is none.
    pub(super) fn each<P: Send, T: bytemuck::Pod>(
        &self,
        parts: impl Iterator<Item = P> + Send,
        scratch: &mut [T],
        work: impl Fn(P, &mut [T]) + Sync,
    ) {
        let mut parts = parts.fuse();
        // The caller always has the first part, whose inputs it is likely to have made.
        let Some(first) = parts.next() else { return };
        let (parts, len) = (Mutex::new(parts), scratch.len());
        let next = || parts.lock().ok()?.next();
        let job = |scratch: &mut [u8]| {
            if let Some(scratch) = bytemuck::pod_align_to_mut(scratch).1.get_mut(..len) {
                core::iter::from_fn(&next).for_each(|part| work(part, scratch));
            }
        };
        let job: Job<'_> = &job;
        // SAFETY: `posted` is dropped here, even by a panic, and nothing in between can post.
        let posted = unsafe { self.post(&job) };
        work(first, scratch);
        job(bytemuck::cast_slice_mut(scratch));
        drop(posted);
        assert!(!self.board.panicked.load(Relaxed), "a kernel panicked on another thread");
    }

    /// # Safety
    ///
    /// The result must be dropped, and before another job is posted.
    unsafe fn post<'a>(&'a self, job: &'a Job<'a>) -> Posted<'a> {
        self.board.panicked.store(false, Relaxed);
        self.board.job.store(core::ptr::from_ref(job).cast_mut().cast(), Relaxed);
        self.board.state.fetch_add(SERIAL + OPEN, Release);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
        Posted(&self.board)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        if self.process != process::id() {
            return self.helpers.drain(..).for_each(core::mem::forget);
        }
        self.board.disbanded.store(true, Relaxed);
        self.helpers.iter().for_each(|helper| helper.thread().unpark());
        // A helper catches its jobs' panics, so it has no error to pass on.
        self.helpers.drain(..).for_each(|helper| drop(helper.join()));
    }
}

/// An open job. Dropping it closes the job, and waits for its helpers to leave.
struct Posted<'a>(&'a Board);

impl Drop for Posted<'_> {
    fn drop(&mut self) {
        self.0.state.fetch_sub(OPEN, Relaxed);
        while !briefly(|| self.0.state.load(Acquire) & HELPERS == 0) {
            thread::yield_now();
        }
    }
}

impl Board {
    /// A helper's life.
    fn help(&self, scratch: &mut [u8]) {
        self.started.fetch_add(1, Release);
        let (mut last, mut idle_since) = (0, None);
        while !self.disbanded.load(Relaxed) {
            if briefly(|| self.join(&mut last)) {
                // SAFETY: the job was open when this thread joined it, and its `Posted` keeps it
                // alive until this thread has left.
                let job = unsafe { *self.job.load(Relaxed).cast::<Job<'_>>() };
                if catch_unwind(AssertUnwindSafe(|| job(scratch))).is_err() {
                    self.panicked.store(true, Relaxed);
                }
                self.state.fetch_sub(1, Release);
                idle_since = None;
            } else if idle_since.get_or_insert_with(Instant::now).elapsed() < PATIENCE {
                // There may be more threads than cores.
                thread::yield_now();
            } else {
                thread::park();
                idle_since = None;
            }
        }
    }

    /// Joins the open job, unless its serial number is `last`.
    fn join(&self, last: &mut usize) -> bool {
        let joined = self.state.fetch_update(Acquire, Relaxed, |state| {
            (state & OPEN != 0 && state / SERIAL != *last).then_some(state + 1)
        });
        joined.map(|state| *last = state / SERIAL).is_ok()
    }
}

/// Whether `happened` comes true within some microseconds.
fn briefly(mut happened: impl FnMut() -> bool) -> bool {
    (0..256).any(|_| {
        core::hint::spin_loop();
        happened()
    })
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;

    use super::*;

    #[test]
    fn every_part_is_done_once_in_job_after_job() {
        let (pool, mut counts) = (Pool::eager(4), [0; 7]);
        for _ in 0..2000 {
            pool.each(counts.iter_mut(), &mut [0], |count, _| *count += 1);
        }
        assert_eq!(counts, [2000; 7]);
    }

    #[test]
    fn sleeping_helpers_wake_and_each_has_scratch_of_its_own() {
        let (pool, all_here, mut seen) = (Pool::eager(3), Barrier::new(3), [0.0; 3]);
        thread::sleep(10 * PATIENCE);
        pool.each(seen.iter_mut().zip([1.0, 2.0, 3.0]), &mut [0.0], |(seen, mark), scratch| {
            scratch[0] = mark;
            all_here.wait();
            *seen = scratch[0];
        });
        assert_eq!(seen, [1.0, 2.0, 3.0]);
    }

    #[test]
    fn a_panic_on_either_side_reaches_the_caller_and_leaves_the_pool_usable() {
        let pool = Pool::eager(2);
        for failing in [0, 1] {
            let both_here = Barrier::new(2);
            let job = |part, _: &mut [f32]| {
                both_here.wait();
                assert_ne!(part, failing);
            };
            assert!(catch_unwind(AssertUnwindSafe(|| pool.each(0..2, &mut [], job))).is_err());
        }
        let mut done = [false; 2];
        pool.each(done.iter_mut(), &mut [0], |done, _| *done = true);
        assert_eq!(done, [true; 2]);
    }
}
