//! The objects of a JSON array or of JSON Lines, one at a time, each with the line that it starts on.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::io::{self, BufRead, BufReader, Read};

use anyhow::{Result, anyhow, ensure};
use serde::de::{self, Deserialize, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::records::{Form, MAX_FIELDS, MAX_RECORD_MIB, Record};

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    Array,
    Lines,
}

impl Framing {
    /// `None` for what is not JSON objects. A CSV header may well start with a bracket.
    pub fn of(utf8: impl Read) -> io::Result<Option<Self>> {
        let marks = BufReader::new(utf8).bytes();
        let marks = marks.filter(|byte| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace));
        Ok(match marks.take(2).collect::<io::Result<Vec<u8>>>()?[..] {
            [b'[', b'{' | b']'] => Some(Self::Array),
            [b'{', b'"' | b'}'] => Some(Self::Lines),
            _ => None,
        })
    }
}

/// How far the parser has read.
#[derive(Default)]
struct Progress {
    line_breaks: Cell<u64>,
    /// Since the end of the last object.
    bytes: Cell<usize>,
    /// The line of the first brace since then.
    start: Cell<Option<u64>>,
}

/// `serde_json` asks for a byte at a time, so what has passed here is what it has parsed.
struct Watched<'a, R>(BufReader<R>, &'a Progress);

impl<R: Read> Read for Watched<'_, R> {
    fn read(&mut self, to: &mut [u8]) -> io::Result<usize> {
        let (Self(input, progress), [to, ..]) = (self, to) else { return Ok(0) };
        let Some(&byte) = input.fill_buf()?.first() else { return Ok(0) };
        input.consume(1);
        *to = byte;
        match byte {
            b'\n' => progress.line_breaks.update(|count| count + 1),
            b'{' => progress.start.update(|line| line.or(Some(progress.line_breaks.get() + 1))),
            _ => {}
        }
        progress.bytes.update(|bytes| bytes + 1);
        if progress.bytes.get() > MAX_RECORD_MIB << 20 {
            let line = progress.start.get().unwrap_or(progress.line_breaks.get() + 1);
            return Err(io::Error::other(format!(
                "line {line}: the object is over the limit of {MAX_RECORD_MIB} MiB; each row is an \
                 object of its own, in one array or on a line"
            )));
        }
        Ok(1)
    }
}

/// An object's members in the file's order, with their values as the file spells them.
struct Members(Vec<(String, Box<RawValue>)>);

impl<'de> Visitor<'de> for Members {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object for each row")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some(member) = object.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Members {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_map(Self(Vec::new()))
    }
}

/// Hands on each element of an array, and keeps the error that stopped it.
struct Elements<'a, F>(F, &'a mut Result<()>);

impl<'de, F: FnMut(Members) -> Result<()>> Visitor<'de> for Elements<'_, F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an array of objects")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut array: A) -> Result<(), A::Error> {
        while let Some(members) = array.next_element()? {
            *self.1 = self.0(members);
            self.1.as_ref().map_err(de::Error::custom)?;
        }
        Ok(())
    }
}

fn for_each(
    utf8: impl Read,
    framing: Framing,
    mut visit: impl FnMut(u64, Members) -> Result<()>,
) -> Result<()> {
    let progress = Progress::default();
    let mut parser =
        serde_json::Deserializer::from_reader(Watched(BufReader::new(utf8), &progress));
    let mut visit = |members: Members| {
        progress.bytes.set(0);
        let line = progress.start.take().unwrap_or_default();
        if members.0.is_empty() { Ok(()) } else { visit(line, members) }
    };
    let invalid = |error: serde_json::Error| match error.is_io() {
        true => anyhow!(io::Error::from(error)),
        false => anyhow!("it is not valid JSON: {error}"),
    };
    match framing {
        Framing::Lines => {
            parser.into_iter().try_for_each(|members| visit(members.map_err(invalid)?))
        }
        Framing::Array => {
            let mut outcome = Ok(());
            let parsed = parser.deserialize_seq(Elements(visit, &mut outcome));
            outcome.and(parsed.and_then(|()| parser.end()).map_err(invalid))
        }
    }
}

/// The names of all members, in the order in which they appear.
pub fn header(utf8: impl Read, framing: Framing) -> Result<Record> {
    let (mut header, mut known) = (Record::default(), HashSet::new());
    header.line = 1;
    for_each(utf8, framing, |line, Members(members)| {
        for (name, _) in members {
            if !known.contains(&name) {
                ensure!(!name.is_empty(), "line {line}: a member has no name; name it");
                ensure!(
                    known.len() < MAX_FIELDS,
                    "line {line}: there are over {MAX_FIELDS} names, the limit"
                );
                header.push(&name, Form::Text);
                known.insert(name);
            }
        }
        Ok(())
    })?;
    Ok(header)
}

/// Visits each object as a record that fits `header`. Null and a missing member are empty fields.
pub fn for_each_row(
    utf8: impl Read,
    framing: Framing,
    header: &Record,
    mut visit: impl FnMut(&mut Record) -> Result<()>,
) -> Result<()> {
    let places: HashMap<&str, usize> = header.fields().zip(0..).collect();
    let mut record = Record::default();
    for_each(utf8, framing, |line, Members(members)| {
        let mut values = vec![None; header.width()];
        for (name, value) in &members {
            let place = places
                .get(name.as_str())
                .ok_or_else(|| anyhow!("the file changed while it was read"))?;
            ensure!(
                values[*place].replace(value.get()).is_none(),
                "line {line}: {name:?} is there twice"
            );
        }
        record.start(line);
        for value in values {
            match value {
                None | Some("null") => record.push("", Form::Bare),
                Some(string) if string.starts_with('"') => {
                    let text: String = serde_json::from_str(string).map_err(|_| {
                        anyhow!("line {line}: a string has an escape that is no character")
                    })?;
                    record.push(&text, Form::Text);
                }
                Some(other) => record.push(other, Form::Bare),
            }
        }
        visit(&mut record)
    })
}
