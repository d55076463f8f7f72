//! A CSV file as a grid: its separator, its header, and rows that fit the header.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};

use super::records::{Record, Records};
use super::source::Source;
use crate::terminal::counted;
use crate::{encoding, names};

/// In order of preference.
const SEPARATORS: [u8; 4] = *b",;\t|";

pub struct Sheet {
    source: Source,
    separator: u8,
    header: Record,
}

impl Sheet {
    /// Reads the header. The separator is the one that reveals most of the `expected` columns and,
    /// after that, most columns.
    pub fn open(mut source: Source, expected: &[&str]) -> Result<Self> {
        let expected: Vec<_> = expected.iter().map(|name| names::of_column(name)).collect();
        let fit = |header: &Record| {
            let found = header.fields().filter(|name| expected.contains(&names::of_column(name)));
            (found.count(), header.width())
        };
        let mut read_with = |separator| {
            read_header(&mut Records::new(encoding::to_utf8(source.read("Opening")?), separator))
        };
        let mut separator = SEPARATORS[0];
        let mut header = read_with(separator);
        for &other in &SEPARATORS[1..] {
            if let Ok(split) = read_with(other)
                && fit(&split) > header.as_ref().map_or((0, 1), fit).max((0, 1))
            {
                (separator, header) = (other, Ok(split));
            }
        }
        Ok(Self { source, separator, header: header? })
    }

    pub fn header(&self) -> &Record {
        &self.header
    }

    pub fn separator(&self) -> char {
        self.separator.into()
    }

    /// Visits every row below the header, and returns how many there were.
    pub fn for_each_row(
        &mut self,
        activity: &'static str,
        mut visit: impl FnMut(&Record) -> Result<()>,
    ) -> Result<u64> {
        let text = encoding::to_utf8(self.source.read(activity)?);
        let mut records = Records::new(text, self.separator);
        let header = read_header(&mut records)?;
        ensure!(header.fields().eq(self.header.fields()), "the file changed while it was read");
        let (mut row, mut count) = (Record::default(), 0);
        while records.read(&mut row)? {
            check_shape(&row, &header)?;
            visit(&row)?;
            count += 1;
        }
        Ok(count)
    }
}

fn read_header(records: &mut Records<impl Read>) -> Result<Record> {
    let mut header = Record::default();
    let mut found = records.read(&mut header)?;
    // A line such as `sep=;` is meant for Excel.
    if header.field(0).starts_with("sep=") && header.field(0).len() <= "sep=;".len() {
        found = records.read(&mut header)?;
    }
    found.then_some(()).context("there is nothing in it; the first line must name the columns")?;
    ensure!(
        !header.fields().any(|name| name.contains('\0')),
        "line {} has NUL bytes, as binary files and UTF-16 without a byte-order mark do; \
         save it as CSV in UTF-8",
        header.line
    );
    Ok(header)
}

/// Even an empty field too many or too few is refused: it may mean that the others have shifted.
fn check_shape(row: &Record, header: &Record) -> Result<()> {
    let line = row.line;
    if row.width() != header.width() {
        let advice = if row.width() > header.width() {
            "put quotes around a value that holds the separator"
        } else {
            "add the missing fields, or remove the line if it is not data"
        };
        let fields = counted(row.width() as u64, "field");
        bail!("line {line} has {fields} but the header has {}; {advice}", header.width());
    }
    ensure!(
        row.width() == 1 || row.fields().ne(header.fields()),
        "line {line} repeats the header; remove it"
    );
    let mut fields = header.fields().zip(row.fields());
    if let Some(index) = fields.position(|(name, value)| name.is_empty() && !value.is_empty()) {
        bail!(
            "line {line}, field {}: there is a value, but the header on line {} gives this column \
             no name; name it",
            index + 1,
            header.line
        );
    }
    Ok(())
}
