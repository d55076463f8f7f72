//! A file as a grid: its header, and rows that fit the header.

use std::cmp::Reverse;
use std::io::Read;

use anyhow::{Result, bail, ensure};

use super::ahead::read_ahead;
use super::escapes::Escapes;
use super::objects::{self, Framing};
use super::records::{Record, Records};
use super::source::Source;
use crate::rows::csv::{is_header, is_label_of_totals};
use crate::terminal::{self, counted};
use crate::{encoding, names};

/// In order of preference.
const SEPARATORS: [u8; 4] = *b",;\t|";
/// The header is among this many records from the top.
const MAX_TITLE_RECORDS: usize = 50;

#[derive(Clone, Copy)]
enum Layout {
    Separated(u8, Escapes),
    Json(Framing),
}

pub struct Sheet {
    source: Source,
    layout: Layout,
    header: Record,
}

impl Sheet {
    /// Finds the header. The separator is the one that reveals most of the `expected` columns and,
    /// after that, leaves the least as a title, respects most quotes and reveals most columns.
    pub fn open(mut source: Source, expected: &[&str], escapes: Escapes) -> Result<Self> {
        let framing = Framing::of(encoding::to_utf8(source.read("Opening")?))?;
        if let Some(framing) = framing {
            let header = objects::header(encoding::to_utf8(source.read("Opening")?), framing)?;
            ensure!(header.width() > 0, "there are no rows in it");
            return Ok(Self { source, layout: Layout::Json(framing), header });
        }
        let expected: Vec<_> = expected.iter().map(|name| names::of_column(name)).collect();
        let fit = |(header, titles): &(Record, u64)| {
            (count_found(header, &expected), Reverse(*titles), header.quoted, header.width())
        };
        let no_fit = (0, Reverse(0), 0, 1);
        let mut read_with = |separator| {
            let text = encoding::to_utf8(source.read("Opening")?);
            find_header(&mut Records::new(text, separator, escapes), &expected)
        };
        let mut separator = SEPARATORS[0];
        let mut header = read_with(separator);
        for &other in &SEPARATORS[1..] {
            if let Ok(split) = read_with(other)
                && fit(&split) > header.as_ref().map_or(no_fit, fit).max(no_fit)
            {
                (separator, header) = (other, Ok(split));
            }
        }
        let (header, titles) = header?;
        if titles > 0 {
            let (line, above) = (header.line, counted(titles, "line"));
            terminal::tell(format_args!(
                "note: the header is on line {line}, below a title of {above}"
            ));
        }
        Ok(Self { source, layout: Layout::Separated(separator, escapes), header })
    }

    pub fn header(&self) -> &Record {
        &self.header
    }

    /// What parts the fields. In JSON that is the comma.
    pub fn separator(&self) -> char {
        match self.layout {
            Layout::Separated(separator, _) => separator.into(),
            Layout::Json(_) => ',',
        }
    }

    pub fn is_json(&self) -> bool {
        matches!(self.layout, Layout::Json(_))
    }

    /// Refuses a file whose backslashes may be cqlsh's escapes.
    pub fn refuse_escapes(&mut self) -> Result<()> {
        let Layout::Separated(separator, _) = self.layout else { return Ok(()) };
        [Escapes::Cqlsh, Escapes::Single].into_iter().try_for_each(|escapes| {
            let text = encoding::to_utf8(self.source.read("Checking")?);
            escapes.refuse_if_used(text, separator.into(), &self.header)
        })
    }

    /// Visits every row below the header, and returns how many there were.
    pub fn for_each_row(
        &mut self,
        activity: &'static str,
        mut visit: impl FnMut(&Record) -> Result<()>,
    ) -> Result<u64> {
        let (text, header) = (encoding::to_utf8(self.source.read(activity)?), &self.header);
        let (layout, mut count) = (self.layout, 0);
        let read = |hand_over: &mut dyn FnMut(&mut Record) -> Result<()>| match layout {
            Layout::Json(framing) => objects::for_each_row(text, framing, header, hand_over),
            Layout::Separated(separator, escapes) => {
                read_rows(Records::new(text, separator, escapes), header, hand_over)
            }
        };
        read_ahead(read, |row| {
            count += 1;
            visit(row)
        })?;
        Ok(count)
    }
}

fn read_rows(
    mut records: Records<impl Read>,
    header: &Record,
    hand_over: &mut dyn FnMut(&mut Record) -> Result<()>,
) -> Result<()> {
    let mut row = Record::default();
    // This passes the title, and stops with the header in `row`.
    while records.read(&mut row)? && row.line < header.line {}
    ensure!(row.fields().eq(header.fields()), "the file changed while it was read");
    let mut has_rows = false;
    let mut totals_line = None;
    while records.read(&mut row)? {
        check_shape(&row, header)?;
        let is_totals = has_rows && is_label_of_totals(row.field(0)) && !is_data(&row, header);
        totals_line = is_totals.then_some(row.line);
        has_rows = true;
        hand_over(&mut row)?;
    }
    match totals_line {
        Some(line) => {
            bail!("line {line} looks like a row of totals; remove it, or if it is data move it up")
        }
        None => Ok(()),
    }
}

/// Whether a row is data, whatever it says: if it is one value, or is set apart from the header by
/// quotes around every field, as `export` does it.
fn is_data(row: &Record, header: &Record) -> bool {
    row.width() == 1 || (row.quoted == row.width() && header.quoted < header.width())
}

fn count_found(header: &Record, expected: &[String]) -> usize {
    let names: Vec<_> = header.fields().map(names::of_column).collect();
    expected.iter().filter(|name| names.contains(name)).count()
}

/// The header, and the number of records of a title above it. Those have fewer values than the
/// header has names, and the header has all the `expected` ones. Without that, it is the first.
fn find_header(records: &mut Records<impl Read>, expected: &[String]) -> Result<(Record, u64)> {
    let mut first = Record::default();
    let mut found = records.read(&mut first)?;
    // A line such as `sep=;` is meant for Excel.
    let is_hint = first.field(0).starts_with("sep=") && first.field(0).len() <= "sep=;".len();
    let names_the_key = |record: &Record| count_found(record, expected) == expected.len();
    if is_hint && !(first.quoted > 0 && names_the_key(&first)) {
        found = records.read(&mut first)?;
    }
    ensure!(found, "there is nothing in it; the first line must name the columns");
    if names_the_key(&first) {
        return Ok((first, 0));
    }
    ensure!(
        !first.fields().any(|name| name.contains('\0')),
        "line {} has NUL bytes, as binary files and UTF-16 without a byte-order mark do; \
         save it as CSV in UTF-8",
        first.line
    );
    let filled = |record: &Record| record.fields().filter(|field| !field.is_empty()).count();
    let (mut widest, mut next) = (filled(&first), Record::default());
    for titles in 1..MAX_TITLE_RECORDS as u64 {
        // An error in a row is told when the rows are read.
        if !records.read(&mut next).unwrap_or(false) {
            break;
        }
        if filled(&next) > widest && names_the_key(&next) {
            return Ok((next, titles));
        }
        widest = widest.max(filled(&next));
    }
    Ok((first, 0))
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
        !is_header(row.fields(), header.fields()) || is_data(row, header),
        "line {line} repeats the header; remove it"
    );
    if let Some(index) = (0..row.width()).find(|&at| header.is_blank(at) && !row.is_blank(at)) {
        bail!(
            "line {line}, field {}: there is a value, but the header on line {} gives this column \
             no name; name it",
            index + 1,
            header.line
        );
    }
    Ok(())
}
