//! Runs chains of layers a row at a time, so that the images between them are never whole.
//!
//! It works on calls, once their kernels are chosen, so a banded program has the bits of the plain one.
//! [`rows`] and [`windows`] say which calls can make one row from a few, [`segment`] schedules a run of
//! such calls, [`build`] makes its loop, and [`choices`] chooses the runs. A [`stream`] keeps rows from
//! one call to the next: [`feed`] spreads a loop over several calls, and [`slide`] needs no loop.

mod build;
mod choices;
mod feed;
mod make;
mod rows;
mod scope;
mod segment;
mod slide;
mod stream;
#[cfg(test)]
mod tests;
mod windows;

pub(crate) use choices::Choices;
pub(crate) use stream::in_pieces;
pub use stream::{SlideWork, Stream, Streaming};
