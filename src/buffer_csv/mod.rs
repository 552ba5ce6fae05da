//! Allocation problems in MiniMalloc's CSV format, as programs and spreadsheets write it.

mod cells;
mod error;
mod header;
mod sheet;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::io;

use arenite_planner::pack::{self, Buffer};

use self::error::Complaint;
pub use self::error::CsvError;
use self::header::{Column, Header};
use self::sheet::Row;
use crate::text::decode;

/// An allocation problem in MiniMalloc's CSV format: buffers, with their names.
///
/// ```
/// use arenite::BufferTable;
/// use arenite::planner::pack::{Budget, minimize};
///
/// let table = BufferTable::parse(b"ID;Start;End;Size\r\na;0;2;64\r\nb;2;3;32\r\n")?;
/// let packing = minimize(table.buffers(), Budget::DEFAULT).map_err(|error| table.locate(error))?;
/// let mut solution = Vec::new();
/// table.write(&packing.offsets, &mut solution)?;
/// assert_eq!(solution, b"id,lower,upper,size,offset\na,0,3,64,0\nb,2,4,32,64\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Debug)]
pub struct BufferTable {
    buffers: Vec<Buffer>,
    labels: Vec<Label>,
    header: Header,
}

/// What a row holds besides its buffer.
#[derive(Debug)]
struct Label {
    id: String,
    line: usize,
    /// Its cells in the columns that mean nothing to us, as far as the row goes.
    extras: Vec<String>,
}

impl BufferTable {
    /// Reads a file's bytes. The encoding, the separator and the header's line are detected.
    pub fn parse(bytes: &[u8]) -> Result<Self, CsvError> {
        Self::of_text(&decode(bytes)).map_err(CsvError)
    }

    fn of_text(text: &str) -> Result<Self, Complaint> {
        let (header, mut sheet) = Header::find(text)?;
        let mut table = Self { buffers: Vec::new(), labels: Vec::new(), header };
        while let Some(row) = sheet.next_row()? {
            table.push(&row)?;
        }
        table.check_ids()?;
        table.check_last_row()?;
        Ok(table)
    }

    /// The buffers, in the order of their rows.
    pub fn buffers(&self) -> &[Buffer] {
        &self.buffers
    }

    /// The buffers' ids, in the same order.
    pub fn ids(&self) -> impl Iterator<Item = &str> {
        self.labels.iter().map(|label| label.id.as_str())
    }

    /// The columns that have no meaning in the format. [`write`](Self::write) copies them.
    pub fn unknown_columns(&self) -> impl Iterator<Item = &str> {
        self.header.extras.iter().map(|(_, name)| name.as_str())
    }

    /// What to tell a user about those, since one may be a misspelling.
    #[doc(hidden)]
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        self.unknown_columns().map(|column| {
            format!(
                "the column {column:?} has no effect; the optional ones are alignment, offset, \
                 hint and gaps"
            )
        })
    }

    /// Restates the solver's complaint about these buffers with their ids and lines.
    pub fn locate(&self, error: pack::Error) -> CsvError {
        let label =
            |index: usize| self.labels.get(index).map(|label| (label.id.clone(), label.line));
        let located = match error.clone() {
            pack::Error::Flawed { buffer, flaw } => {
                label(buffer).map(|(id, line)| Complaint::Flawed { line, id, flaw })
            }
            pack::Error::PinsCollide { first, second, step } => {
                label(first).zip(label(second)).map(|((other_id, other_line), (id, line))| {
                    Complaint::PinsCollide { line, id, other_line, other_id, step }
                })
            }
            _ => None,
        };
        CsvError(located.unwrap_or(Complaint::Unsolvable(error)))
    }

    /// Writes the table with one offset for each buffer, in the form that MiniMalloc writes: UTF-8,
    /// commas, and half-open lifetimes.
    pub fn write(&self, offsets: &[u64], out: impl io::Write) -> io::Result<()> {
        if offsets.len() != self.buffers.len() {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "give one offset for each buffer",
            ));
        }
        let wanted = |&column: &Column| column == Column::Offset || self.header.has(column);
        let columns: Vec<Column> = Column::ALL.into_iter().filter(wanted).collect();
        let mut writer = csv::Writer::from_writer(out);
        writer.write_record(
            columns.iter().map(|column| column.name()).chain(self.unknown_columns()),
        )?;
        for ((buffer, label), offset) in self.buffers.iter().zip(&self.labels).zip(offsets) {
            let cells = columns.iter().map(|column| match column {
                Column::Id => label.id.clone(),
                Column::Lower => buffer.live.start.to_string(),
                Column::Upper => buffer.live.end.to_string(),
                Column::Size => buffer.size.to_string(),
                Column::Alignment => buffer.alignment.to_string(),
                Column::Hint => {
                    buffer.hint.map_or(cells::NO_OFFSET.into(), |hint| hint.to_string())
                }
                Column::Gaps => cells::format_gaps(&buffer.gaps),
                Column::Offset => offset.to_string(),
            });
            let extra = |nth| label.extras.get(nth).cloned().unwrap_or_default();
            writer.write_record(cells.chain((0..self.header.extras.len()).map(extra)))?;
        }
        writer.flush()
    }

    fn push(&mut self, row: &Row) -> Result<(), Complaint> {
        let header = &self.header;
        header.check_width(row)?;
        let number = |cell: &str| cells::number(cell, row.separator);
        let offset = |cell: &str| cells::offset(cell, row.separator);

        let id = header.required(row, Column::Id, |cell| Ok(cell.to_owned()))?;
        let lower = header.required(row, Column::Lower, number)?;
        let upper =
            header.required(row, Column::Upper, |cell| header.ends.half_open(number(cell)?))?;
        let mut buffer = Buffer::new(lower..upper, header.required(row, Column::Size, number)?);
        buffer.alignment = header.optional(row, Column::Alignment, number)?.unwrap_or(1);
        buffer.hint = header.optional(row, Column::Hint, offset)?.flatten();
        buffer.pin = header.optional(row, Column::Offset, offset)?.flatten();
        buffer.gaps = header
            .optional(row, Column::Gaps, |cell| cells::gaps(cell, header.ends))?
            .unwrap_or_default();

        let width = row.cells().count();
        let extras = header.extras.iter().take_while(|&&(position, _)| position < width);
        let extras = extras.map(|&(position, _)| row.cell(position).to_owned());
        self.labels.push(Label { id, line: row.line, extras: extras.collect() });
        self.buffers.push(buffer);
        Ok(())
    }

    /// A spreadsheet's row of sums would pass for one more, very large, buffer.
    fn check_last_row(&self) -> Result<(), Complaint> {
        let (Some(Label { id, line, .. }), [others @ .., last]) =
            (self.labels.last(), &self.buffers[..])
        else {
            return Ok(());
        };
        let name = id.to_lowercase();
        let is_named_so =
            matches!(name.trim_end_matches([':', 's']), "total" | "grand total" | "sum");
        let is_summed = |value: fn(&Buffer) -> u64| {
            others.iter().map(|buffer| u128::from(value(buffer))).sum::<u128>()
                == u128::from(value(last))
        };
        if is_named_so
            && others.len() > 1
            && is_summed(|buffer| buffer.size)
            && is_summed(|buffer| buffer.live.start)
        {
            return Err(Complaint::RowOfSums { line: *line, id: id.clone() });
        }
        Ok(())
    }

    fn check_ids(&self) -> Result<(), Complaint> {
        let mut lines = HashMap::with_capacity(self.labels.len());
        for Label { id, line, .. } in &self.labels {
            if let Some(other_line) = lines.insert(id.as_str(), *line) {
                return Err(Complaint::RepeatedId { line: *line, id: id.clone(), other_line });
            }
        }
        Ok(())
    }
}
