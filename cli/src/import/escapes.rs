//! CSV as cqlsh's `COPY TO` writes it: a record on each line, and backslashes in place of doubled quotes.
//!
//! cqlsh spells a line break as `\n` and a backslash as `\\`, and Python's CSV writer then spells a
//! quote as `\"`. Since Python 3.10, the writer also doubles each of cqlsh's backslashes.
//!
//! In other CSV a backslash is a character like any other. So a file is read with escapes only on
//! request, and one that cqlsh may have written is refused until the user says which it is.

use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Result, bail, ensure};
use clap::ValueEnum;

use super::records::{Form, MAX_RECORD_MIB, Record};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Escapes {
    /// A backslash is a character like any other
    None,
    /// As cqlsh's COPY TO writes them: \" for a quote, \\n for a line break, \\\\ for a backslash
    Cqlsh,
    /// As cqlsh writes them on Python 3.9 or older: \" and \n and \\
    Single,
}

impl Escapes {
    /// Adds the next line's fields to `record`, with their padding. False at the end of the input.
    pub fn read(
        self,
        input: &mut impl BufRead,
        separator: char,
        record: &mut Record,
    ) -> Result<bool> {
        let number = record.line;
        let mut bytes = Vec::new();
        if !read_line(input, &mut bytes)? {
            return Ok(false);
        }
        ensure!(
            bytes.len() <= MAX_RECORD_MIB << 20,
            "line {number} is over the limit of {MAX_RECORD_MIB} MiB"
        );
        let Ok(line) = str::from_utf8(&bytes) else {
            bail!("line {number} is not valid UTF-8; save it as CSV in UTF-8");
        };
        let mut line = without_line_end(line);
        let mut text = String::new();
        loop {
            let field = record.next_field_number()?;
            ensure!(
                self.take_field(&mut line, separator, &mut text).is_some(),
                "line {number}, field {field}: a quote, a backslash or a control character is not \
                 escaped as --escapes says; pass another kind"
            );
            record.push(&text, Form::Bare);
            let Some(rest) = line.strip_prefix(separator) else { return Ok(true) };
            line = rest;
        }
    }

    /// Takes the first field off `line`, and puts its text in `text`. Returns the field as it is
    /// spelled, or `None` if a quote, a backslash or a control character is out of place in it.
    fn take_field<'a>(
        self,
        line: &mut &'a str,
        separator: char,
        text: &mut String,
    ) -> Option<&'a str> {
        text.clear();
        let is_quoted = line.starts_with('"');
        let end = if is_quoted { '"' } else { separator };
        let mut rest = &line[usize::from(is_quoted)..];
        while let Some(next) = rest.chars().next().filter(|&next| next != end) {
            let (character, after) = match next {
                '\\' => self.unescape(rest)?,
                _ if next == '"' || next.is_control() => return None,
                _ => (next, &rest[next.len_utf8()..]),
            };
            text.push(character);
            rest = after;
        }
        if is_quoted {
            rest = rest.strip_prefix('"')?;
        }
        let spelled = &line[..line.len() - rest.len()];
        *line = rest;
        (rest.is_empty() || rest.starts_with(separator)).then_some(spelled)
    }

    /// The character that the escape at the start of `text` stands for, and what follows it.
    fn unescape(self, text: &str) -> Option<(char, &str)> {
        if let Some(rest) = text.strip_prefix("\\\"") {
            return Some(('"', rest));
        }
        let backslash = if self == Self::Cqlsh { r"\\" } else { r"\" };
        let text = text.strip_prefix(backslash)?;
        if let Some(rest) = text.strip_prefix(backslash) {
            return Some(('\\', rest));
        }
        match text.split_at_checked(1)? {
            ("n", rest) => Some(('\n', rest)),
            ("r", rest) => Some(('\r', rest)),
            ("t", rest) => Some(('\t', rest)),
            ("x", rest) => {
                let (digits, rest) = rest.split_at_checked(2)?;
                let character = char::from(u8::from_str_radix(digits, 16).ok()?);
                (character.is_control() || character == '\u{a0}').then_some((character, rest))
            }
            _ => None,
        }
    }

    /// Refuses a file that reads with these escapes, and would then give other text than without.
    pub fn refuse_if_used(self, utf8: impl Read, separator: char, header: &Record) -> Result<()> {
        match self.first_use(utf8, separator, header)?.zip(self.to_possible_value()) {
            Some((line, flag)) => bail!(
                "line {line} has backslash escapes as cqlsh's COPY TO writes them; pass --escapes {} \
                 to read them so, or --escapes none to keep the backslashes",
                flag.get_name()
            ),
            None => Ok(()),
        }
    }

    /// The first line with an escape, if cqlsh could have written all lines below the header so.
    fn first_use(self, utf8: impl Read, separator: char, header: &Record) -> Result<Option<u64>> {
        let mut input = BufReader::new(utf8);
        let mut bytes = Vec::new();
        let mut text = String::new();
        let mut first = None;
        for number in 1.. {
            if !read_line(&mut input, &mut bytes)? {
                break;
            }
            let Ok(whole) = str::from_utf8(&bytes) else { return Ok(None) };
            let mut line = without_line_end(whole);
            if number <= header.line || line.is_empty() {
                continue;
            }
            for at in 0..header.width() {
                line = line.strip_prefix(separator).filter(|_| at > 0).unwrap_or(line);
                let field = self.take_field(&mut line, separator, &mut text);
                let Some(field) = field.filter(|field| self.quotes_so(field, separator)) else {
                    return Ok(None);
                };
                if self.shows_in(field, whole.ends_with("\r\n")) {
                    first.get_or_insert(number);
                }
            }
            if !line.is_empty() {
                return Ok(None);
            }
        }
        Ok(first)
    }

    /// Whether the field is in quotes just where cqlsh would put it in them.
    fn quotes_so(self, field: &str, separator: char) -> bool {
        let has_own_escapes = || field.replace("\\\"", "").contains('\\');
        let needs_quotes = field.contains(separator) || (self == Self::Single && has_own_escapes());
        field.starts_with('"') == needs_quotes
    }

    /// Whether a field's backslashes are as likely to be escapes as not. cqlsh ends its lines in CRLF,
    /// whereas `export` ends them in LF and puts doubled backslashes in quotes.
    fn shows_in(self, field: &str, ends_in_crlf: bool) -> bool {
        match field.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            None => field.contains('\\'),
            Some(inside) if inside.contains('"') => true,
            Some(inside) if self == Self::Single && is_windows_path(inside) => false,
            Some(inside) => ends_in_crlf && inside.contains('\\'),
        }
    }
}

/// Whether it starts with a drive or a server, as `C:\temp` and `\\nas\temp` do.
fn is_windows_path(text: &str) -> bool {
    matches!(text.as_bytes(), [_, b':', b'\\', next, ..] | [b'\\', b'\\', next, ..] if *next != b'\\')
}

/// Reads a line with its end, and stops just past the limit of a record. False at the end of the input.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<bool> {
    line.clear();
    Ok(input.take((MAX_RECORD_MIB << 20) as u64 + 1).read_until(b'\n', line)? > 0)
}

fn without_line_end(line: &str) -> &str {
    line.trim_end_matches(['\r', '\n'])
}
