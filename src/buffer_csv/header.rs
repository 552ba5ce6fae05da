//! Finds the header, and through it the cells of each row.

use super::Complaint;
use super::cells::{Ends, Fix};
use super::sheet::{Row, Sheet};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows of titles and notes may stand above the header.
const MAX_PREAMBLE: usize = 50;
/// Every row is filled up to the width of the header.
const MAX_COLUMNS: usize = 256;
/// An error quotes no more of a cell than this many characters.
const MAX_QUOTED: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Column {
    Id,
    Lower,
    Upper,
    Size,
    Alignment,
    Hint,
    Gaps,
    Offset,
}

impl Column {
    pub(super) const ALL: [Self; 8] = {
        use Column::*;
        [Id, Lower, Upper, Size, Alignment, Hint, Gaps, Offset]
    };
    const REQUIRED: [Self; 4] = [Self::Id, Self::Lower, Self::Upper, Self::Size];

    /// Its names, the usual one first.
    fn spellings(self) -> &'static [&'static str] {
        match self {
            Self::Id => &["id", "buffer", "buffer_id"],
            Self::Lower => &["lower", "begin", "start"],
            Self::Upper => &["upper", INCLUSIVE_UPPER],
            Self::Size => &["size"],
            Self::Alignment => &["alignment"],
            Self::Hint => &["hint"],
            Self::Gaps => &["gaps"],
            Self::Offset => &["offset"],
        }
    }

    pub(super) fn name(self) -> &'static str {
        self.spellings()[0]
    }

    /// The column that a header cell names, and the spelling that it uses.
    fn named(cell: &str) -> Option<(Self, &'static str)> {
        let name = cell.trim_matches('"').to_ascii_lowercase().replace([' ', '-'], "_");
        let spelled = |column: Self| {
            Some((column, *column.spellings().iter().find(|&&known| known == name)?))
        };
        Self::ALL.into_iter().find_map(spelled)
    }
}

const INCLUSIVE_UPPER: &str = "end";

#[derive(Debug)]
pub(super) struct Header {
    /// For each column that is there, its position and how the file spells it.
    places: [Option<(usize, &'static str)>; Column::ALL.len()],
    /// The positions and names of all other columns.
    pub(super) extras: Vec<(usize, String)>,
    pub(super) ends: Ends,
    width: usize,
}

impl Header {
    /// Finds the separator and the row that name most columns. The sheet goes on below that row.
    pub(super) fn find(text: &str) -> Result<(Self, Sheet<'_>), Complaint> {
        // One known name alone is more likely a title or an id.
        let (mut most, mut best) = (1, None);
        for separator in SEPARATORS {
            let mut sheet = Sheet::new(text, separator);
            for _ in 0..=MAX_PREAMBLE {
                let Ok(Some(row)) = sheet.next_row() else { break };
                let known = row.cells().filter_map(Column::named).count();
                match Self::read(&row) {
                    Ok(header) => return Ok((header, sheet)),
                    Err(error) if known > most => (most, best) = (known, Some(error)),
                    Err(_) => {}
                }
            }
        }
        Err(best.unwrap_or(Complaint::NoHeader))
    }

    fn read(row: &Row) -> Result<Self, Complaint> {
        let mut header = Self {
            places: Default::default(),
            extras: Vec::new(),
            ends: Ends::Exclusive,
            width: 0,
        };
        for (position, cell) in row.cells().enumerate().filter(|(_, cell)| !cell.is_empty()) {
            if position >= MAX_COLUMNS {
                return Err(Complaint::TooManyColumns { line: row.line, limit: MAX_COLUMNS });
            }
            header.width = position + 1;
            let Some((column, spelling)) = Column::named(cell) else {
                header.extras.push((position, cell.to_owned()));
                continue;
            };
            if let Some((first, _)) = header.places[column as usize].replace((position, spelling)) {
                let (first, second) = (row.cell(first).to_owned(), cell.to_owned());
                return Err(Complaint::RepeatedColumn { line: row.line, first, second });
            }
            if spelling == INCLUSIVE_UPPER {
                header.ends = Ends::Inclusive;
            }
        }
        match Column::REQUIRED.into_iter().find(|&column| !header.has(column)) {
            Some(column) => Err(Complaint::MissingColumn { line: row.line, column: column.name() }),
            None => Ok(header),
        }
    }

    pub(super) fn has(&self, column: Column) -> bool {
        self.places[column as usize].is_some()
    }

    /// A row that is too long has probably been split inside a cell, as in `1,024`.
    pub(super) fn check_width(&self, row: &Row) -> Result<(), Complaint> {
        match row.cells().skip(self.width).find(|cell| !cell.is_empty()) {
            Some(cell) => Err(Complaint::StrayCell { line: row.line, value: quoted(cell) }),
            None => Ok(()),
        }
    }

    /// Parses the row's cell in a column, unless the column is absent or the cell empty.
    pub(super) fn optional<T>(
        &self,
        row: &Row,
        column: Column,
        parse: impl Fn(&str) -> Result<T, Fix>,
    ) -> Result<Option<T>, Complaint> {
        let Some((position, column)) = self.places[column as usize] else { return Ok(None) };
        let cell = row.cell(position);
        let bad = |fix| Complaint::BadCell { line: row.line, column, value: quoted(cell), fix };
        (!cell.is_empty()).then(|| parse(cell).map_err(bad)).transpose()
    }

    pub(super) fn required<T>(
        &self,
        row: &Row,
        column: Column,
        parse: impl Fn(&str) -> Result<T, Fix>,
    ) -> Result<T, Complaint> {
        let spelling = self.places[column as usize].map_or(column.name(), |(_, spelling)| spelling);
        self.optional(row, column, parse)?
            .ok_or(Complaint::EmptyCell { line: row.line, column: spelling })
    }
}

fn quoted(cell: &str) -> String {
    match cell.char_indices().nth(MAX_QUOTED) {
        Some((cut, _)) => format!("{}…", &cell[..cut]),
        None => cell.to_owned(),
    }
}
