//! What can be wrong with a file of buffers.

use arenite_planner::pack::{self, Flaw};

/// Why a file is not an allocation problem. Its message has the line, the value and the cure.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(transparent)]
pub struct CsvError(pub(super) Complaint);

/// Lines are counted from 1, as an editor shows them.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Complaint {
    #[error("found no header; save the file as CSV, with the first line `id,lower,upper,size`")]
    NoHeader,
    #[error(
        "line {line}: the header has no `{column}` column; it needs `id`, `lower`, `upper` and `size`"
    )]
    MissingColumn { line: usize, column: &'static str },
    #[error("line {line}: the columns {first:?} and {second:?} mean the same; remove one")]
    RepeatedColumn { line: usize, first: String, second: String },
    #[error("line {line}: the header is past the limit of {limit} columns; delete some")]
    TooManyColumns { line: usize, limit: usize },
    #[error(
        "line {line}: a quote is never closed; close it, or double it if it is part of the text"
    )]
    UnclosedQuote { line: usize },
    #[error(
        "line {line}: {value:?} lies beyond the last column; name its column, or quote the cell \
         before it if that holds the separator"
    )]
    StrayCell { line: usize, value: String },
    #[error("line {line}: `{column}` is empty; fill it in, or delete the row if it is no buffer")]
    EmptyCell { line: usize, column: &'static str },
    #[error("line {line}: `{column}` is {value:?}; {fix}")]
    BadCell { line: usize, column: &'static str, value: String, fix: &'static str },
    #[error("line {line}: the id {id:?} is already used on line {other_line}; rename one")]
    RepeatedId { line: usize, id: String, other_line: usize },
    #[error(
        "line {line}: {id:?} holds the sums of the rows above; delete it, or rename it if it is a buffer"
    )]
    RowOfSums { line: usize, id: String },
    #[error("line {line}: buffer {id:?} {flaw}")]
    Flawed { line: usize, id: String, flaw: Flaw },
    #[error(
        "line {line}: at step {step}, the `offset` of {id:?} makes it overlap {other_id:?} of line \
         {other_line}; change or empty one of the two offsets"
    )]
    PinsCollide { line: usize, id: String, other_line: usize, other_id: String, step: u64 },
    #[error(transparent)]
    Unsolvable(pack::Error),
}
