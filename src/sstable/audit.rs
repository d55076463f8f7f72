//! Reads all that is intact in an SSTable, and says what is not and which keys that may have cost.
//!
//! What damage has taken lay between the intact entries on either side of it. Whether it took any
//! follows from the manifest's counts.

use std::ops::Range;

use super::Bytes;
use super::FileInfo;
use super::block::{Block, KeyBuffer};
use super::frame::Kind;
use super::layout::decode_span;
use super::outline::Outline;
use super::survey::{Content, Piece, pieces};
use crate::codec::Decoder;
use crate::error::Malformed;
use crate::row::{RowKey, Span};
use crate::vfs::FileNumber;

/// The keys from `start` up to, but without, `end`.
pub(crate) type Keys = Range<Vec<u8>>;

pub(crate) enum Entry<'a> {
    Row(RowKey<'a>, &'a [u8]),
    Span(Span),
}

/// What an audit comes across, in the order of the file.
#[cfg_attr(not(feature = "cql"), expect(dead_code, reason = "only `inspect` reads the details"))]
pub(crate) enum Sight<'a> {
    /// An intact block, with its size once it is decompressed. Its entries follow.
    Block {
        bytes: Range<u64>,
        kind: Kind,
        plain_bytes: usize,
    },
    Entry(Entry<'a>),
    Flaw {
        bytes: Range<u64>,
        problem: &'a str,
    },
}

pub(crate) struct Flaw {
    pub bytes: Range<u64>,
    pub problem: String,
    /// Where it may have taken rows, and where spans. Unknown without the manifest.
    pub rows: Option<Keys>,
    pub spans: Option<Keys>,
}

pub(crate) struct Audit {
    pub flaws: Vec<Flaw>,
    /// The intact ones.
    pub rows: u64,
    /// Whether it is some other file than the manifest's, so that none of its entries belongs here.
    pub is_foreign: bool,
}

/// Shows `visit` the file. An entry is intact if it decodes, is in order and passes `fits`.
pub(crate) fn audit<E>(
    number: FileNumber,
    file: &[u8],
    expected: Option<&FileInfo>,
    fits: &dyn Fn(&Entry<'_>) -> bool,
    visit: &mut dyn FnMut(Sight<'_>) -> Result<(), E>,
) -> Result<Audit, E> {
    let mut auditor = Auditor {
        fits,
        visit,
        flaws: Vec::new(),
        rows: Progress::default(),
        spans: Progress::default(),
        found: FileInfo::new(number, false),
        outline: Outline::default(),
    };
    for Piece { bytes, content } in pieces(number, file) {
        match content {
            Content::Block(head, plain) => {
                let (kind, plain_bytes) = (head.kind, plain.len());
                (auditor.visit)(Sight::Block { bytes: bytes.clone(), kind, plain_bytes })?;
                if matches!(kind, Kind::Rows | Kind::Spans) {
                    auditor.read_entries(&bytes, kind, &plain)?;
                }
                auditor.outline.add_block(bytes.start, head, plain);
            }
            Content::Gap(kind) => {
                let problem = match (kind, bytes.end - bytes.start) {
                    (Some(kind), _) => format!("a block of {kind} fails its checksum"),
                    (None, 0) => "the file ends too soon".to_owned(),
                    (None, len) => format!("{len} bytes hold no intact block"),
                };
                auditor.add_flaw(bytes, problem, kind)?;
            }
            Content::Trailer => {}
        }
    }
    auditor.finish(file.len() as u64, expected)
}

/// How far the rows have come, or the spans.
#[derive(Default)]
struct Progress {
    /// The lowest key that the next entry may begin at.
    floor: Vec<u8>,
    /// Each flaw that may have taken entries, by its position, and their keys.
    taken: Vec<(usize, Keys)>,
    /// How many of those have met an intact entry, and so have their end.
    ended: usize,
}

impl Progress {
    fn note_flaw(&mut self, position: usize) {
        self.taken.push((position, self.floor.clone()..Vec::new()));
    }

    /// Notes an intact entry from `start` up to the key whose parts are `end`.
    fn pass(&mut self, start: &[u8], end: [&[u8]; 2]) {
        self.end_at(start);
        self.floor.clear();
        end.iter().for_each(|part| self.floor.extend_from_slice(part));
    }

    fn end_at(&mut self, key: &[u8]) {
        let open = std::mem::replace(&mut self.ended, self.taken.len());
        self.taken[open..].iter_mut().for_each(|(_, keys)| keys.end = key.to_vec());
    }

    fn losses(mut self, file: &FileInfo) -> impl Iterator<Item = (usize, Keys)> {
        self.end_at(&file.end);
        let within = |(flaw, keys): (_, Keys)| (flaw, keys.start.max(file.start.clone())..keys.end);
        self.taken.into_iter().map(within).filter(|(_, keys)| !keys.is_empty())
    }
}

struct Auditor<'a, 'f, E> {
    fits: &'a dyn Fn(&Entry<'_>) -> bool,
    visit: &'a mut dyn FnMut(Sight<'_>) -> Result<(), E>,
    flaws: Vec<Flaw>,
    rows: Progress,
    spans: Progress,
    found: FileInfo,
    outline: Outline<'f>,
}

impl<E> Auditor<'_, '_, E> {
    /// `kind` is that of the block which it struck, if that is known.
    fn add_flaw(
        &mut self,
        bytes: Range<u64>,
        problem: String,
        kind: Option<Kind>,
    ) -> Result<(), E> {
        (self.visit)(Sight::Flaw { bytes: bytes.clone(), problem: &problem })?;
        for (progress, own) in [(&mut self.rows, Kind::Rows), (&mut self.spans, Kind::Spans)] {
            if kind.is_none_or(|kind| kind == own) {
                progress.note_flaw(self.flaws.len());
            }
        }
        self.flaws.push(Flaw { bytes, problem, rows: None, spans: None });
        Ok(())
    }

    fn read_entries(&mut self, bytes: &Range<u64>, kind: Kind, plain: &[u8]) -> Result<(), E> {
        let Ok(block) = Block::parse(Bytes::borrowed(plain)) else {
            let problem = format!("a block of {kind} is malformed");
            return self.add_flaw(bytes.clone(), problem, Some(kind));
        };
        let (mut key, mut after_flaw) = (KeyBuffer::default(), false);
        block.begin_key(&mut key);
        for position in 0..block.len() {
            let entry = decode_entry(&block, position, kind, &mut key);
            match entry.map_err(|_| "is malformed").and_then(|entry| self.admit(entry)) {
                Ok(entry) => {
                    after_flaw = false;
                    (self.visit)(Sight::Entry(entry))?;
                }
                Err(_) if after_flaw => {}
                Err(why) => {
                    after_flaw = true;
                    let problem = format!("entry {position} of a block of {kind} {why}");
                    self.add_flaw(bytes.clone(), problem, Some(kind))?;
                }
            }
            if position == 0 || position + 1 == block.len() {
                self.outline.note_edge(position, &key);
            }
        }
        Ok(())
    }

    fn admit<'e>(&mut self, entry: Entry<'e>) -> Result<Entry<'e>, &'static str> {
        let (progress, start, end): (_, &[u8], [&[u8]; 2]) = match &entry {
            Entry::Row(key, _) => (&mut self.rows, key.bytes, [key.bytes, &[0]]),
            Entry::Span(span) => (&mut self.spans, &span.start, [&span.end, &[]]),
        };
        if *start < *progress.floor {
            return Err("is out of order");
        }
        if !(self.fits)(&entry) {
            return Err("does not decode");
        }
        match &entry {
            Entry::Row(key, row) => self.found.add_row(*key, row).map_err(|_| "is malformed")?,
            Entry::Span(span) => self.found.add_span(span),
        }
        progress.pass(start, end);
        self.outline.add_entry(&entry);
        Ok(entry)
    }

    fn finish(mut self, len: u64, expected: Option<&FileInfo>) -> Result<Audit, E> {
        if let Some(expected) = expected.filter(|expected| self.is_other_than(expected)) {
            let flaw =
                self.whole_file_flaw(len, expected, "it is not the file that the manifest lists")?;
            return Ok(Audit { flaws: vec![flaw], rows: 0, is_foreign: true });
        }
        // Beside other flaws these checks would only repeat them.
        let is_whole = self.flaws.is_empty();
        if is_whole && let Err((bytes, problem)) = self.outline.check(self.found.newest) {
            self.add_flaw(bytes, problem.to_owned(), Some(Kind::Layout))?;
        }
        let rows = self.found.rows;
        let Some(expected) = expected else {
            return Ok(Audit { flaws: self.flaws, rows, is_foreign: false });
        };

        let end = std::mem::take(&mut self.found.end).max(self.rows.floor.clone());
        let (bytes, compressed) = (expected.bytes, expected.compressed);
        (self.found.end, self.found.bytes, self.found.compressed) = (end, bytes, compressed);
        self.found.is_value_file = expected.is_value_file;
        // Of a file of format 1, the manifest could only guess.
        self.found.may_expire = expected.may_expire;
        self.found.dropped_columns = expected.dropped_columns;
        if is_whole && self.found != *expected {
            let problem = "its contents are not what the manifest says of them";
            let flaw = self.whole_file_flaw(len, expected, problem)?;
            self.flaws.push(flaw);
        }
        let mut flaws = self.flaws;
        if rows != expected.rows {
            self.rows.losses(expected).for_each(|(flaw, keys)| flaws[flaw].rows = Some(keys));
        }
        if self.found.spans != expected.spans {
            self.spans.losses(expected).for_each(|(flaw, keys)| flaws[flaw].spans = Some(keys));
        }
        Ok(Audit { flaws, rows, is_foreign: false })
    }

    /// Another database's file of the same number passes every checksum. Its stamps give it away.
    fn is_other_than(&self, expected: &FileInfo) -> bool {
        let newest = self.outline.newest().unwrap_or(expected.newest);
        self.found.newest > expected.newest
            || self.found.row_stamps.oldest < expected.row_stamps.oldest
            || (newest != expected.newest && self.found.newest != expected.newest)
    }

    fn whole_file_flaw(&mut self, len: u64, expected: &FileInfo, problem: &str) -> Result<Flaw, E> {
        (self.visit)(Sight::Flaw { bytes: 0..len, problem })?;
        let all = |count| (count > 0).then(|| expected.start.clone()..expected.end.clone());
        let (rows, spans) = (all(expected.rows), all(expected.spans));
        Ok(Flaw { bytes: 0..len, problem: problem.to_owned(), rows, spans })
    }
}

fn decode_entry<'a>(
    block: &'a Block<'_>,
    position: usize,
    kind: Kind,
    key: &'a mut KeyBuffer,
) -> Result<Entry<'a>, Malformed> {
    let value = &block.bytes[block.read(position, key)?];
    if kind == Kind::Spans {
        return decode_span(key, value).map(Entry::Span);
    }
    let mut input = Decoder(value);
    let split = input.number().ok().filter(|&split| split <= key.len()).ok_or(Malformed)?;
    Ok(Entry::Row(RowKey { bytes: key, split }, input.0))
}
