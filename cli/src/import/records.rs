//! CSV records, each with the line that it starts on.
//!
//! `csv_core` splits the fields. It accepts any input, and lets a stray quote swallow the rows
//! after it, so this file feeds it a field at a time and checks the quoting of each. Blank rows and
//! the padding outside quotes are dropped.

use std::io::{self, BufRead, BufReader, Read};
use std::ops::Range;

use anyhow::{Result, bail, ensure};
use csv_core::ReadFieldResult;

use super::escapes::Escapes;
use crate::formula;

/// Bounds memory, and how far an unclosed quote is followed.
pub const MAX_RECORD_MIB: usize = 16;
pub const MAX_FIELDS: usize = 65_536;

/// What a file says of a field beyond its characters.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Bare,
    /// A JSON string, or a field behind the apostrophe that marks text. It may be empty.
    Text,
}

#[derive(Default)]
pub struct Record {
    pub line: u64,
    text: String,
    fields: Vec<(Range<usize>, Form)>,
    /// How many of the fields are in quotes.
    pub quoted: usize,
}

impl Record {
    pub fn start(&mut self, line: u64) {
        self.line = line;
        self.text.clear();
        self.fields.clear();
        self.quoted = 0;
    }

    /// The number, from 1, of a field that is added now.
    pub fn next_field_number(&self) -> Result<usize> {
        let line = self.line;
        ensure!(self.width() < MAX_FIELDS, "line {line} has over {MAX_FIELDS} fields, the limit");
        Ok(self.width() + 1)
    }

    pub fn push(&mut self, text: &str, form: Form) {
        let start = self.text.len();
        self.text.push_str(text);
        self.fields.push((start..self.text.len(), form));
    }

    pub fn memory_bytes(&self) -> usize {
        self.text.capacity() + self.fields.capacity() * size_of::<(Range<usize>, Form)>()
    }

    pub fn is_blank(&self, index: usize) -> bool {
        self.fields.get(index).is_none_or(|(range, _)| range.is_empty())
    }

    pub fn is_text(&self, index: usize) -> bool {
        self.fields.get(index).is_some_and(|(_, form)| *form == Form::Text)
    }

    pub fn is_empty(&self) -> bool {
        self.fields.iter().all(|(range, form)| range.is_empty() && *form == Form::Bare)
    }

    /// Whether any field has one of two ASCII characters.
    pub fn has_either(&self, one: u8, other: u8) -> bool {
        memchr::memchr2(one, other, self.text.as_bytes()).is_some()
    }

    pub fn width(&self) -> usize {
        self.fields.len()
    }

    /// The field at `index`, which is empty past the record's end.
    pub fn field(&self, index: usize) -> &str {
        self.fields.get(index).map_or("", |(range, _)| &self.text[range.clone()])
    }

    pub fn fields(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().map(|(range, _)| &self.text[range.clone()])
    }
}

pub struct Records<R> {
    input: BufReader<R>,
    parser: csv_core::Reader,
    separator: u8,
    escapes: Escapes,
    position: Position,
    /// The current field as the file spells it, with the separator or line end after it.
    spelled: Vec<u8>,
    /// The current field without its quoting.
    unquoted: Vec<u8>,
    scratch: Box<[u8]>,
}

enum Follows {
    Field,
    Record,
    Nothing,
}

impl<R: Read> Records<R> {
    pub fn new(utf8: R, separator: u8, escapes: Escapes) -> Self {
        Self {
            input: BufReader::with_capacity(64 << 10, utf8),
            parser: csv_core::ReaderBuilder::new().delimiter(separator).build(),
            separator,
            escapes,
            position: Position { line: 1, previous_byte: 0 },
            spelled: Vec::new(),
            unquoted: Vec::new(),
            scratch: vec![0; 4 << 10].into(),
        }
    }

    /// Fills `record` with the next one that is not blank. False at the end of the input.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        while self.read_any(record)? {
            if !record.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read_any(&mut self, record: &mut Record) -> Result<bool> {
        if self.escapes != Escapes::None {
            record.start(self.position.line);
            self.position.line += 1;
            return self.escapes.read(&mut self.input, self.separator.into(), record);
        }
        self.skip(b" \t\r\n")?;
        record.start(self.position.line);
        if self.read_unquoted(record) {
            return Ok(true);
        }
        loop {
            match self.read_field(record)? {
                Follows::Field => self.skip(b" \t")?,
                Follows::Record => return Ok(true),
                Follows::Nothing => return Ok(false),
            }
        }
    }

    /// Most lines have no quote and lie whole in the buffer. Such a one is split where it lies.
    fn read_unquoted(&mut self, record: &mut Record) -> bool {
        let buffer = self.input.buffer();
        let end = memchr::memchr3(b'\n', b'\r', b'"', buffer).filter(|&end| buffer[end] != b'"');
        let Some(line) = end.and_then(|end| str::from_utf8(&buffer[..end]).ok()) else {
            return false;
        };
        record.text.push_str(line);
        let mut start = 0;
        for end in memchr::memchr_iter(self.separator, line.as_bytes()).chain([line.len()]) {
            let padded = line[start..end].trim_end();
            let (field, after) = (padded.trim_start(), start + padded.len());
            let (text, form) = without_guard(field);
            record.fields.push((after - text.len()..after, form));
            start = end + 1;
        }
        self.position.previous_byte = 0;
        self.input.consume(line.len());
        true
    }

    fn skip(&mut self, padding: &[u8]) -> io::Result<()> {
        while let Some(&byte) = self.input.fill_buf()?.first()
            && padding.contains(&byte)
            && byte != self.separator
        {
            self.position.pass(&[byte]);
            self.input.consume(1);
        }
        Ok(())
    }

    fn read_field(&mut self, record: &mut Record) -> Result<Follows> {
        let line = self.position.line;
        let number = record.next_field_number()?;
        self.spelled.clear();
        self.unquoted.clear();
        let follows = loop {
            let input = self.input.fill_buf()?;
            let (result, read, written) = self.parser.read_field(input, &mut self.scratch);
            self.spelled.extend_from_slice(&input[..read]);
            self.unquoted.extend_from_slice(&self.scratch[..written]);
            self.input.consume(read);
            ensure!(
                record.text.len() + self.unquoted.len() <= MAX_RECORD_MIB << 20,
                "line {line}, field {number}: the record is over the limit of {MAX_RECORD_MIB} MiB; \
                 look there for a quote that is never closed"
            );
            match result {
                ReadFieldResult::InputEmpty | ReadFieldResult::OutputFull => {}
                ReadFieldResult::Field { record_end: false } => break Follows::Field,
                ReadFieldResult::Field { record_end: true } => break Follows::Record,
                ReadFieldResult::End => return Ok(Follows::Nothing),
            }
        };
        self.position.pass(&self.spelled);

        let Some(content) = self.content() else {
            bail!(
                "line {line}, field {number}: the quote that opens this field does not close at \
                 its end; close it, and write each quote inside it twice"
            );
        };
        let Ok(text) = str::from_utf8(content) else {
            bail!(
                "line {line}, field {number}: the text is not valid UTF-8; save it as CSV in UTF-8"
            );
        };
        let is_quoted = self.spelled.starts_with(b"\"");
        let (text, form) = without_guard(if is_quoted { text } else { text.trim() });
        record.push(text, form);
        record.quoted += usize::from(is_quoted);
        Ok(follows)
    }

    /// The current field's bytes, unless its quoting is broken.
    fn content(&self) -> Option<&[u8]> {
        let Some(opened) = self.spelled.strip_prefix(b"\"") else { return Some(&self.unquoted) };
        let closing = opened.iter().rposition(|&byte| byte == b'"')?;
        let (inside, after) = (&opened[..closing], &opened[closing + 1..]);
        let after = after.strip_suffix(&[self.separator]).unwrap_or(after);
        // Well quoted, every quote inside is doubled, and the parser has kept one of each pair.
        let quotes = |bytes: &[u8]| bytes.iter().filter(|&&byte| byte == b'"').count();
        let kept = quotes(&self.unquoted);
        let is_whole = after.trim_ascii().is_empty() && quotes(inside) == 2 * kept;
        self.unquoted.get(..inside.len().checked_sub(kept)?).filter(|_| is_whole)
    }
}

fn without_guard(field: &str) -> (&str, Form) {
    formula::unguarded(field).map_or((field, Form::Bare), |text| (text, Form::Text))
}

/// Counts lines as an editor does, whether they end in LF, CRLF or CR.
struct Position {
    line: u64,
    previous_byte: u8,
}

impl Position {
    fn pass(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            self.line += u64::from(byte == b'\r' || (byte == b'\n' && self.previous_byte != b'\r'));
            self.previous_byte = byte;
        }
    }
}
