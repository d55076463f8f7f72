//! Reads all that is intact in an SSTable, and says what is not and which keys that may have cost.
//!
//! What damage has taken lay between the intact entries on either side of it. Whether it took any
//! follows from the manifest's counts.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::block::{Block, KeyBuffer};
use super::columnar::{ColumnCursor, Origin, Source, Symbols};
use super::footer::{ROW_CHECKSUM_BYTES, decode_tombstone, row_checksum};
use super::frame::Kind;
use super::index_check::IndexCheck;
use super::reader::row_within;
use super::salvage::{Content, Contents, Piece, pieces};
use super::{Bytes, FileInfo, Purpose};
use crate::codec::place_of;
use crate::error::{Error, Malformed};
use crate::row::{KeyHash, RangeTombstone, RowKey};

/// The keys from `start` up to, but without, `end`.
pub(crate) type Keys = Range<Vec<u8>>;

pub(crate) enum Entry<'a> {
    Row(RowKey<'a>, &'a [u8]),
    RangeTombstone(RangeTombstone),
}

/// What a verification comes across, in the order of the file.
#[cfg_attr(not(feature = "cql"), expect(dead_code, reason = "only `inspect` reads the details"))]
pub(crate) enum VerifyEvent<'a> {
    /// An intact block, with its size once it is decompressed. Its entries follow.
    Block {
        bytes: Range<u64>,
        kind: Kind,
        plain_bytes: usize,
    },
    Entry(Entry<'a>),
    Corruption {
        bytes: Range<u64>,
        problem: &'a str,
    },
}

pub(crate) struct Corruption {
    pub bytes: Range<u64>,
    pub problem: String,
    /// Where it may have taken rows, and where range tombstones. Unknown without the manifest.
    pub rows: Option<Keys>,
    pub range_tombstones: Option<Keys>,
}

pub(crate) struct Verification {
    pub flaws: Vec<Corruption>,
    /// The intact ones.
    pub rows: u64,
    /// Whether it is some other file than the manifest's, so that none of its entries belongs here.
    pub is_foreign: bool,
}

/// Shows `visit` the file. An entry is intact if it decodes, is in order and passes `fits`.
pub(crate) fn verify<E>(
    contents: Contents<'_>,
    expected: Option<&FileInfo>,
    fits: &dyn Fn(&Entry<'_>) -> bool,
    visit: &mut dyn FnMut(VerifyEvent<'_>) -> Result<(), E>,
) -> Result<Verification, E> {
    let mut verifier = Verifier {
        fits,
        visit,
        flaws: Vec::new(),
        rows: Progress::default(),
        tombstones: Progress::default(),
        found: FileInfo::new(contents.file, false),
        index: IndexCheck::default(),
    };
    let origin = Salvaged { contents, symbols: OnceLock::new() };
    for Piece { bytes, content } in pieces(contents) {
        match content {
            Content::Block(head, plain) => {
                let (kind, plain_bytes) = (head.kind, plain.len());
                (verifier.visit)(VerifyEvent::Block { bytes: bytes.clone(), kind, plain_bytes })?;
                let place = place_of(contents.file.0, bytes.start);
                match kind {
                    Kind::Columns => {
                        let source = Source { payload: plain.clone(), offset: bytes.start, place };
                        verifier.read_columns(
                            &bytes,
                            ColumnCursor::new(&origin, Purpose::Rewrite),
                            source,
                        )?;
                    }
                    Kind::Rows | Kind::CheckedRows | Kind::RangeTombstones => {
                        verifier.read_entries(&bytes, (kind, place), &plain)?
                    }
                    _ => {}
                }
                verifier.index.add_block(bytes.start, head, plain);
            }
            Content::Gap(kind) => {
                let problem = match (kind, bytes.end - bytes.start) {
                    (Some(kind), _) => format!("a block of {kind} fails its checksum"),
                    (None, 0) => "the file ends too soon".to_owned(),
                    (None, len) => format!("{len} bytes hold no intact block"),
                };
                verifier.report(bytes, problem, kind)?;
            }
            Content::Trailer => {}
        }
    }
    verifier.finish(contents.offset..contents.offset + contents.bytes.len() as u64, expected)
}

/// A file that may have lost its footer, or one copy of its symbols.
struct Salvaged<'a> {
    contents: Contents<'a>,
    symbols: OnceLock<Option<Arc<Symbols>>>,
}

impl Origin for Salvaged<'_> {
    fn symbols(&self, _: Purpose) -> Result<Arc<Symbols>, Error> {
        let parse = |piece: Piece<'_>| match piece.content {
            Content::Block(head, plain) if head.kind == Kind::Symbols => {
                Symbols::parse(&plain).ok().map(Arc::from)
            }
            _ => None,
        };
        Ok(self
            .symbols
            .get_or_init(|| pieces(self.contents).find_map(parse))
            .clone()
            .ok_or(Malformed)?)
    }

    fn corruption(&self, _: u64, _: &str) -> Error {
        Malformed.into()
    }
}

/// How far the rows have come, or the range tombstones.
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

struct Verifier<'a, 'f, E> {
    fits: &'a dyn Fn(&Entry<'_>) -> bool,
    visit: &'a mut dyn FnMut(VerifyEvent<'_>) -> Result<(), E>,
    flaws: Vec<Corruption>,
    rows: Progress,
    tombstones: Progress,
    found: FileInfo,
    index: IndexCheck<'f>,
}

impl<E> Verifier<'_, '_, E> {
    /// `kind` is that of the block which it struck, if that is known.
    fn report(&mut self, bytes: Range<u64>, problem: String, kind: Option<Kind>) -> Result<(), E> {
        (self.visit)(VerifyEvent::Corruption { bytes: bytes.clone(), problem: &problem })?;
        if kind.is_none_or(Kind::holds_rows) {
            self.rows.note_flaw(self.flaws.len());
        }
        if matches!(kind, None | Some(Kind::RangeTombstones)) {
            self.tombstones.note_flaw(self.flaws.len());
        }
        self.flaws.push(Corruption { bytes, problem, rows: None, range_tombstones: None });
        Ok(())
    }

    fn read_entries(
        &mut self,
        bytes: &Range<u64>,
        (kind, place): (Kind, u64),
        plain: &[u8],
    ) -> Result<(), E> {
        let Ok(block) = Block::parse(Bytes::borrowed(plain)) else {
            return self.report_malformed(bytes, kind);
        };
        let (mut key, mut after_flaw) = (KeyBuffer::default(), false);
        block.begin_key(&mut key);
        for position in 0..block.len() {
            let entry = decode_entry(&block, position, (kind, place), &mut key);
            self.note_entry((bytes, kind), position, entry, &mut after_flaw)?;
            if position == 0 || position + 1 == block.len() {
                self.index.note_edge(position, &key);
            }
        }
        Ok(())
    }

    /// Each section's own checksum is checked on the way.
    fn read_columns<'c>(
        &mut self,
        bytes: &Range<u64>,
        mut columns: ColumnCursor<'c>,
        source: Source<'c>,
    ) -> Result<(), E> {
        if columns.open_lazily(source).is_err() {
            return self.report_malformed(bytes, Kind::Columns);
        }
        let (mut key, mut after_flaw) = (Vec::new(), false);
        for position in 0..columns.len() {
            let read = columns
                .read_key(position, &mut key)
                .and_then(|len| columns.read_row(position).map(|()| len));
            let entry = read.map(|partition_len| {
                Entry::Row(RowKey { bytes: &key, partition_len }, columns.row())
            });
            self.note_entry(
                (bytes, Kind::Columns),
                position,
                entry.map_err(|_| Malformed),
                &mut after_flaw,
            )?;
            if position == 0 || position + 1 == columns.len() {
                self.index.note_edge(position, &key);
            }
        }
        columns.recycle();
        Ok(())
    }

    fn report_malformed(&mut self, bytes: &Range<u64>, kind: Kind) -> Result<(), E> {
        self.report(bytes.clone(), format!("a block of {kind} is malformed"), Some(kind))
    }

    /// Of several bad entries in a row, only the first is reported.
    fn note_entry(
        &mut self,
        (bytes, kind): (&Range<u64>, Kind),
        position: usize,
        entry: Result<Entry<'_>, Malformed>,
        after_flaw: &mut bool,
    ) -> Result<(), E> {
        let entry = entry.map_err(|_| "is malformed").and_then(|entry| self.admit(entry));
        match (std::mem::replace(after_flaw, entry.is_err()), entry) {
            (_, Ok(entry)) => (self.visit)(VerifyEvent::Entry(entry)),
            (true, Err(_)) => Ok(()),
            (false, Err(why)) => self.report(
                bytes.clone(),
                format!("entry {position} of a block of {kind} {why}"),
                Some(kind),
            ),
        }
    }

    fn admit<'e>(&mut self, entry: Entry<'e>) -> Result<Entry<'e>, &'static str> {
        let (progress, start, end): (_, &[u8], [&[u8]; 2]) = match &entry {
            Entry::Row(key, _) => (&mut self.rows, key.bytes, [key.bytes, &[0]]),
            Entry::RangeTombstone(own) => (&mut self.tombstones, &own.start, [&own.end, &[]]),
        };
        if *start < *progress.floor {
            return Err("is out of order");
        }
        if !(self.fits)(&entry) {
            return Err("does not decode");
        }
        match &entry {
            Entry::Row(key, row) => self.found.add_row(*key, row).map_err(|_| "is malformed")?,
            Entry::RangeTombstone(tombstone) => self.found.add_range_tombstone(tombstone),
        }
        progress.pass(start, end);
        self.index.add_entry(&entry);
        Ok(entry)
    }

    fn finish(mut self, whole: Range<u64>, expected: Option<&FileInfo>) -> Result<Verification, E> {
        if let Some(expected) = expected.filter(|expected| self.is_other_than(expected)) {
            let flaw =
                self.lose_all(whole, expected, "it is not the file that the manifest lists")?;
            return Ok(Verification { flaws: vec![flaw], rows: 0, is_foreign: true });
        }
        // Beside other flaws these checks would only repeat them.
        let is_whole = self.flaws.is_empty();
        if is_whole && let Err((bytes, problem)) = self.index.check(self.found.newest) {
            self.report(bytes, problem.to_owned(), Some(Kind::Footer))?;
        }
        let rows = self.found.rows;
        let Some(expected) = expected else {
            return Ok(Verification { flaws: self.flaws, rows, is_foreign: false });
        };

        // The entries cannot tell the fields that are taken from the manifest here. Of a file of format 1, that
        // could only guess whether anything expires.
        let FileInfo {
            number,
            compound,
            bytes,
            compressed,
            is_blob_file,
            may_expire,
            dropped_columns,
            ..
        } = *expected;
        let end = self.found.end.clone().max(self.rows.floor.clone());
        let found = FileInfo { end, bytes, compressed, is_blob_file, ..self.found.clone() };
        if is_whole
            && (FileInfo { number, compound, may_expire, dropped_columns, ..found }) != *expected
        {
            let problem = "its contents are not what the manifest says of them";
            let flaw = self.lose_all(whole, expected, problem)?;
            self.flaws.push(flaw);
        }
        let mut flaws = self.flaws;
        if rows != expected.rows {
            self.rows.losses(expected).for_each(|(flaw, keys)| flaws[flaw].rows = Some(keys));
        }
        if self.found.range_tombstones != expected.range_tombstones {
            let losses = self.tombstones.losses(expected);
            losses.for_each(|(flaw, keys)| flaws[flaw].range_tombstones = Some(keys));
        }
        Ok(Verification { flaws, rows, is_foreign: false })
    }

    /// Another database's file of the same number passes every checksum. Its stamps give it away.
    fn is_other_than(&self, expected: &FileInfo) -> bool {
        let newest = self.index.newest().unwrap_or(expected.newest);
        self.found.newest > expected.newest
            || self.found.row_stamps.oldest < expected.row_stamps.oldest
            || (newest != expected.newest && self.found.newest != expected.newest)
    }

    fn lose_all(
        &mut self,
        bytes: Range<u64>,
        expected: &FileInfo,
        problem: &str,
    ) -> Result<Corruption, E> {
        (self.visit)(VerifyEvent::Corruption { bytes: bytes.clone(), problem })?;
        let all = |count| (count > 0).then(|| expected.start.clone()..expected.end.clone());
        let (rows, range_tombstones) = (all(expected.rows), all(expected.range_tombstones));
        Ok(Corruption { bytes, problem: problem.to_owned(), rows, range_tombstones })
    }
}

fn decode_entry<'a>(
    block: &'a Block<'_>,
    position: usize,
    (kind, place): (Kind, u64),
    key: &'a mut KeyBuffer,
) -> Result<Entry<'a>, Malformed> {
    let value = block.read(position, key)?;
    if kind == Kind::RangeTombstones {
        return decode_tombstone(key, &block.bytes[value]).map(Entry::RangeTombstone);
    }
    let (partition_len, row) = row_within(&block.bytes, value.clone(), kind)?;
    let is_intact = kind != Kind::CheckedRows
        || block.bytes[row.end..][..ROW_CHECKSUM_BYTES]
            == row_checksum(place, KeyHash::of(key), &block.bytes[value.start..row.end]);
    match is_intact && partition_len <= key.len() {
        true => Ok(Entry::Row(RowKey { bytes: key, partition_len }, &block.bytes[row])),
        false => Err(Malformed),
    }
}
