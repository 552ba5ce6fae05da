//! From text to rows of cells.

use super::Complaint;

pub(super) struct Sheet<'a> {
    text: &'a [u8],
    separator: u8,
    reader: csv::Reader<&'a [u8]>,
    record: csv::StringRecord,
    /// The line on which the reader stands.
    line: usize,
}

pub(super) struct Row<'a> {
    pub(super) line: usize,
    pub(super) separator: u8,
    record: &'a csv::StringRecord,
}

impl<'a> Sheet<'a> {
    pub(super) fn new(text: &'a str, separator: u8) -> Self {
        let text = text.as_bytes();
        let mut builder = csv::ReaderBuilder::new();
        let reader =
            builder.has_headers(false).flexible(true).delimiter(separator).from_reader(text);
        Self { text, separator, reader, record: csv::StringRecord::new(), line: 1 }
    }

    /// The next row that is neither blank nor a comment.
    pub(super) fn next_row(&mut self) -> Result<Option<Row<'_>>, Complaint> {
        loop {
            let start = self.reader.position().byte() as usize;
            // Rows of any width are read from valid text in memory, so there is no error to miss.
            if !self.reader.read_record(&mut self.record).unwrap_or(false) {
                return Ok(None);
            }
            let end = self.reader.position().byte() as usize;
            let blanks =
                self.text[start..end].iter().take_while(|byte| b"\r\n".contains(byte)).count();
            let line = self.line + self.line_breaks(start, start + blanks);
            self.line += self.line_breaks(start, end);

            let quotes = self.text[start..end].iter().filter(|&&byte| byte == b'"').count();
            if quotes % 2 == 1 && self.record.as_slice().contains(['\r', '\n']) {
                return Err(Complaint::UnclosedQuote { line });
            }
            if has_content(&self.record) {
                return Ok(Some(Row { line, separator: self.separator, record: &self.record }));
            }
        }
    }

    /// Counts LF, CRLF and CR alike. The reader's own count knows only LF.
    fn line_breaks(&self, start: usize, end: usize) -> usize {
        let ends_line = |&at: &usize| match self.text[at] {
            b'\r' => self.text.get(at + 1) != Some(&b'\n'),
            byte => byte == b'\n',
        };
        (start..end).filter(ends_line).count()
    }
}

/// An id may start with `#` too, so a comment has to be alone in its row.
fn has_content(record: &csv::StringRecord) -> bool {
    let mut filled = record.iter().map(tidy).filter(|cell| !cell.is_empty());
    filled.next().is_some_and(|first| !first.starts_with('#') || filled.next().is_some())
}

/// Drops blanks, the invisible marks that come with pasting, and the end-of-file mark of DOS.
fn tidy(cell: &str) -> &str {
    cell.trim_matches(|c: char| {
        c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}' | '\u{1a}')
    })
}

impl Row<'_> {
    pub(super) fn cells(&self) -> impl Iterator<Item = &str> {
        self.record.iter().map(tidy)
    }

    /// Cells past the end of a short row are empty.
    pub(super) fn cell(&self, position: usize) -> &str {
        self.record.get(position).map_or("", tidy)
    }
}
