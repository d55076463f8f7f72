//! Finds keys in a column block, and puts its rows together again.
//!
//! It reads only a copy of the block, whose bytes it has checked there. So a scan that rests for hours cannot meet
//! rot that came meanwhile.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::Arc;

use super::integers::Integers;
use super::keys::{self, Numbers};
use super::layout::*;
use super::packed::SLACK;
use super::section::Section;
use super::symbols::Symbols;
use super::values::{Form, Values};
use crate::codec::{Decoder, part_checksum, put_varint, unzigzag};
use crate::error::{Error, Malformed, Result};
use crate::prefetch::prefetch_past;
use crate::row::RowHead;
use crate::storage::sstable::{Bytes, Purpose};
use crate::time::{Millis, Stamp};

/// How many sets of buffers a thread keeps for its next reads, and the most sections that one may have.
const KEPT_BUFFERS: usize = 4;
const KEPT_SECTIONS: usize = 64;

/// The file that a block lies in.
pub(crate) trait Origin: Sync {
    fn symbols(&self, purpose: Purpose) -> Result<Arc<Symbols>>;
    fn corruption(&self, offset: u64, what: &str) -> Error;
}

/// A block's payload, which need not have been checked.
#[derive(Default)]
pub(crate) struct Source<'a> {
    pub payload: Bytes<'a>,
    pub offset: u64,
    /// What its checksums are seeded with.
    pub place: u64,
}

#[derive(Default)]
pub(super) struct Buffers {
    /// The payload begins at `start`. Only the head and the loaded sections mean anything.
    pub block: Vec<u8>,
    start: usize,
    /// Those past `section_count` are spare.
    pub sections: Vec<Section>,
    pub section_count: usize,
    scratch: Vec<u8>,
    row: Vec<u8>,
}

thread_local! {
    /// A read of one row would spend more on its allocations than on the row.
    #[expect(clippy::vec_box, reason = "a cursor is moved often, and holds them by a pointer")]
    static SPARE: RefCell<Vec<Box<Buffers>>> = const { RefCell::new(Vec::new()) };
}

pub(crate) struct ColumnCursor<'a> {
    origin: &'a dyn Origin,
    purpose: Purpose,
    source: Source<'a>,
    pub(super) buffers: Box<Buffers>,
    symbols: Option<Arc<Symbols>>,
    rows: usize,
    pub(super) partitions: usize,
    pub(super) first_expiry: Millis,
    is_all_loaded: bool,
    /// The number and the rows of the partition that was looked up last.
    last_partition: (usize, Range<usize>),
    /// The rows of the partition whose key was put last, and the length of that.
    keyed: (Range<usize>, usize),
}

impl ColumnCursor<'_> {
    /// Leaves its buffers to the thread's next cursor.
    pub fn recycle(self) {
        if self.buffers.sections.len() <= KEPT_SECTIONS {
            _ = SPARE.try_with(|spare| {
                let mut spare = spare.borrow_mut();
                if spare.len() < KEPT_BUFFERS {
                    spare.push(self.buffers);
                }
            });
        }
    }
}

impl<'a> ColumnCursor<'a> {
    pub fn new(origin: &'a dyn Origin, purpose: Purpose) -> Self {
        Self {
            origin,
            purpose,
            source: Source::default(),
            buffers: SPARE
                .try_with(|spare| spare.borrow_mut().pop())
                .ok()
                .flatten()
                .unwrap_or_default(),
            symbols: None,
            rows: 0,
            partitions: 0,
            first_expiry: Millis::NEVER,
            is_all_loaded: false,
            last_partition: (0, 0..0),
            keyed: (0..0, 0),
        }
    }

    /// Moves to the block at `offset`. `copy` fills a buffer with bytes that it has checked, and says where among
    /// them the payload is.
    #[inline]
    pub fn open_whole(
        &mut self,
        offset: u64,
        copy: impl FnOnce(&mut Vec<u8>) -> Result<Range<usize>>,
    ) -> Result<()> {
        self.source = Source { offset, ..Source::default() };
        self.rows = 0;
        let payload = copy(&mut self.buffers.block)?;
        self.buffers.block.extend([0; SLACK]);
        self.buffers.start = payload.start;
        self.parse_head(payload.end, true).map_err(|_| self.malformed())
    }

    /// Moves to a block, whose sections are then copied and checked as they are needed.
    pub fn open_lazily(&mut self, source: Source<'a>) -> Result<()> {
        let Buffers { block, start, .. } = &mut *self.buffers;
        let len = source.payload.len();
        if block.len() < len + SLACK {
            block.resize(len + SLACK, 0);
        }
        let mut after_head = Decoder(&source.payload);
        let head_len = after_head.bytes().map_or(len, |_| len - after_head.0.len());
        (*start, self.rows, self.source) = (0, 0, source);
        self.copy_checked(0..head_len, self.source.place)?;
        self.parse_head(len, false).map_err(|_| self.malformed())
    }

    fn copy_checked(&mut self, bytes: Range<usize>, seed: u64) -> Result<()> {
        let with_checksum = bytes.start..bytes.end + CHECKSUM_BYTES;
        let holds = self.source.payload.get(with_checksum.clone()).is_some_and(|stored| {
            // The next block is much like this one, and the scan will want the same parts of it.
            prefetch_past(stored, self.source.payload.len());
            let copy = &mut self.buffers.block[with_checksum];
            copy.copy_from_slice(stored);
            copy[bytes.len()..] == part_checksum(seed, &copy[..bytes.len()])
        });
        if holds {
            Ok(())
        } else {
            Err(self.origin.corruption(self.source.offset, "a block fails its checksum"))
        }
    }

    #[inline]
    fn parse_head(&mut self, end: usize, is_whole: bool) -> Result<(), Malformed> {
        let Buffers { block, start, sections, section_count, .. } = &mut *self.buffers;
        let mut payload = Decoder(&block[*start..end]);
        let mut head = Decoder(payload.bytes()?);
        let head_end = end - payload.0.len();
        let mut next_apart = head_end + CHECKSUM_BYTES;
        let (rows, partitions): (usize, usize) = (head.number()?, head.number()?);
        if !(1..=MAX_ROWS).contains(&rows) || !(1..=rows).contains(&partitions) {
            return Err(Malformed);
        }
        self.first_expiry = Millis(unzigzag(head.varint()?).cast_signed());
        let mut count = 0;
        while count < FIRST_COLUMN || !head.is_empty() {
            let section = match sections.get_mut(count) {
                Some(section) => section,
                None => sections.push_mut(Section::default()),
            };
            let in_head = |head: &mut Decoder<'_>, len| {
                head.take(len).map(|_| head_end - head.0.len() - len..head_end - head.0.len())
            };
            section.flags = if count < FIRST_COLUMN { HAS_VALUES } else { head.u8()? };
            if count >= FIRST_COLUMN {
                let len = head.number()?;
                section.header = in_head(&mut head, len)?;
            }
            let len = head.number::<u32>()? as usize;
            if len < SHORTEST_APART {
                section.bytes = in_head(&mut head, len)?;
            } else {
                section.bytes = next_apart..next_apart + len;
                next_apart += len + CHECKSUM_BYTES;
            }
            if next_apart > end {
                return Err(Malformed);
            }
            section.is_loaded = false;
            section.window.clear();
            if is_whole || len < SHORTEST_APART {
                section
                    .note_loaded(block, if count < CLUSTERING_KEYS { partitions } else { rows })?;
            }
            count += 1;
        }
        (*section_count, self.rows, self.partitions) = (count, rows, partitions);
        (self.is_all_loaded, self.last_partition, self.keyed) = (false, (0, 0..0), (0..0, 0));
        Ok(())
    }

    #[cold]
    pub(super) fn malformed(&self) -> Error {
        self.origin.corruption(self.source.offset, "a block is malformed")
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.rows
    }

    /// Makes a section ready for [`values`](Self::values).
    #[inline(always)]
    pub(super) fn load(&mut self, number: usize) -> Result<()> {
        let section = &self.buffers.sections[number];
        if section.flags & USES_SYMBOLS != 0 && self.symbols.is_none() {
            self.symbols = Some(self.origin.symbols(self.purpose)?);
        }
        if section.is_loaded { Ok(()) } else { self.copy_section(number) }
    }

    #[inline(never)]
    fn copy_section(&mut self, number: usize) -> Result<()> {
        self.copy_checked(
            self.buffers.sections[number].bytes.clone(),
            seed_of(self.source.place, number),
        )?;
        let Buffers { block, sections, .. } = &mut *self.buffers;
        let count = if number < CLUSTERING_KEYS { self.partitions } else { self.rows };
        sections[number].note_loaded(block, count).map_err(|_| self.malformed())
    }

    #[inline(always)]
    pub(super) fn values(&self, number: usize) -> Values<'_> {
        self.buffers.sections[number].values(&self.buffers.block, self.symbols.as_deref())
    }

    /// The word for one value of a section of keys or times.
    #[inline(always)]
    fn word(&mut self, number: usize, index: usize) -> Result<u64> {
        self.load(number)?;
        let Buffers { block, sections, .. } = &mut *self.buffers;
        sections[number].word(block, None, index).map_err(|_| self.malformed())
    }

    /// Appends one value of a section of keys.
    #[inline(always)]
    pub(super) fn put_value(
        &mut self,
        number: usize,
        index: usize,
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let word = self.word(number, index)?;
        let window = &self.buffers.sections[number].window;
        window.form.put(word, &window.heap, out);
        Ok(())
    }

    /// The position after the last row of each partition.
    #[inline(always)]
    fn partition_ends(&mut self) -> Result<Integers<'_>> {
        self.load(PARTITION_ENDS)?;
        let ends = Numbers::of(self.values(PARTITION_ENDS)).ok().flatten();
        Ok(ends.ok_or_else(|| self.malformed())?.integers)
    }

    /// The rows of a partition.
    pub(super) fn rows_of(&mut self, partition: usize) -> Result<Range<usize>> {
        let rows = self.partition_ends()?.between(partition);
        if rows.is_empty() || rows.end > self.rows {
            return Err(self.malformed());
        }
        self.last_partition = (partition, rows.clone());
        Ok(rows)
    }

    /// The partition of a row, and all its rows.
    pub(super) fn partition_of(&mut self, row: usize) -> Result<(usize, Range<usize>)> {
        let (last, rows) = self.last_partition.clone();
        let number = if rows.contains(&row) {
            return Ok((last, rows));
        } else if row == rows.end {
            last + usize::from(row > 0)
        } else {
            let all = 0..self.partitions;
            self.partition_ends()?.search(all, |end| end <= row as u64)
        };
        let rows = self.rows_of(number)?;
        if rows.contains(&row) { Ok((number, rows)) } else { Err(self.malformed()) }
    }

    /// Makes `key` that of a row, and returns the length of its partition. It must be as the last call left it.
    #[inline]
    pub fn read_key(&mut self, row: usize, key: &mut Vec<u8>) -> Result<usize> {
        if !self.keyed.0.contains(&row) {
            let (number, rows) = self.partition_of(row)?;
            key.clear();
            self.put_value(PARTITION_KEYS, number, key)?;
            self.keyed = (rows, key.len());
        }
        key.truncate(self.keyed.1);
        self.put_value(CLUSTERING_KEYS, row, key).map(|()| self.keyed.1)
    }

    /// The position of the first row whose key is not below `key`, and whether its key is `key`.
    pub fn search(&mut self, key: &[u8]) -> Result<(usize, bool)> {
        let mut scratch = std::mem::take(&mut self.buffers.scratch);
        let found = crate::simd::vectorised(
            #[inline(always)]
            || self.search_with(key, &mut scratch),
        );
        self.buffers.scratch = scratch;
        found
    }

    #[inline(always)]
    fn search_with(&mut self, key: &[u8], scratch: &mut Vec<u8>) -> Result<(usize, bool)> {
        self.load(PARTITION_KEYS)?;
        let partitions = self.values(PARTITION_KEYS);
        let (position, is_equal) = keys::search(partitions, 0..self.partitions, key, scratch)
            .map_err(|_| self.malformed())?;
        // A key inside a partition sorts just after that partition's own key.
        let Some(partition) = (position + usize::from(is_equal)).checked_sub(1) else {
            return Ok((0, false));
        };
        let clustering =
            keys::strip(partitions, partition, key, scratch).map_err(|_| self.malformed())?;
        let rows = self.rows_of(partition)?;
        let Some(clustering) = clustering else { return Ok((rows.end, false)) };
        self.load(CLUSTERING_KEYS)?;
        keys::search(self.values(CLUSTERING_KEYS), rows, clustering, scratch)
            .map_err(|_| self.malformed())
    }

    /// The row at `key`, if there is one.
    pub fn get(&mut self, key: &[u8]) -> Result<Option<&[u8]>> {
        let (position, true) = self.search(key)? else { return Ok(None) };
        self.load_all()?;
        let (buffers, symbols) = (&mut *self.buffers, self.symbols.as_deref());
        let put = crate::simd::vectorised(
            #[inline(always)]
            || put_row::<false>(buffers, symbols, position),
        );
        put.map(|()| Some(self.row())).map_err(|_| self.malformed())
    }

    /// What [`read_row`](Self::read_row) has put together.
    #[inline(always)]
    pub fn row(&self) -> &[u8] {
        &self.buffers.row
    }

    pub fn read_row(&mut self, row: usize) -> Result<()> {
        if !self.is_all_loaded {
            self.load_all()?;
        }
        put_row::<true>(&mut self.buffers, self.symbols.as_deref(), row)
            .map_err(|_| self.malformed())
    }

    fn load_all(&mut self) -> Result<()> {
        (0..self.buffers.section_count).try_for_each(|number| self.load(number))?;
        self.is_all_loaded = true;
        Ok(())
    }
}

/// One value of a loaded section, and the heap that it may lie in. A walk decodes its neighbours too.
#[inline(always)]
fn value<'b, const IS_WALK: bool>(
    section: &'b mut Section,
    (block, symbols): (&[u8], Option<&Symbols>),
    index: usize,
    scratch: &'b mut Vec<u8>,
) -> Result<(Form, u64, &'b [u8]), Malformed> {
    if IS_WALK {
        let word = section.word(block, symbols, index)?;
        return Ok((section.window.form, word, &section.window.heap));
    }
    scratch.clear();
    let (form, word) = section.values(block, symbols).get(index, scratch)?;
    Ok((form, word, scratch))
}

/// One number of a loaded section of times.
#[inline(always)]
fn number<const IS_WALK: bool>(
    section: &mut Section,
    block: &[u8],
    row: usize,
) -> Result<i64, Malformed> {
    let word = match IS_WALK {
        true => section.word(block, None, row)?,
        false => Numbers::of(section.values(block, None))?.ok_or(Malformed)?.integers.get(row),
    };
    Ok(word.cast_signed())
}

#[inline(always)]
fn put_row<const IS_WALK: bool>(
    buffers: &mut Buffers,
    symbols: Option<&Symbols>,
    row: usize,
) -> Result<(), Malformed> {
    let Buffers { block, sections, section_count, scratch, row: out, .. } = buffers;
    let block = &block[..];
    let (fixed, columns) = sections[..*section_count].split_at_mut(FIRST_COLUMN);

    let flags = number::<IS_WALK>(&mut fixed[ROW_FLAGS], block, row)? as u8;
    let stamp = Stamp::from_parts(
        number::<IS_WALK>(&mut fixed[MICROS], block, row)?,
        number::<IS_WALK>(&mut fixed[TICKS], block, row)?,
    );
    out.clear();
    out.push(flags);
    out.extend_from_slice(&stamp.0.to_le_bytes());
    for (section, is_there) in [EXPIRIES, WRITTEN].into_iter().zip(RowHead::times_in(flags)) {
        if is_there {
            let time = number::<IS_WALK>(&mut fixed[section], block, row)?;
            out.extend_from_slice(&time.wrapping_add(stamp.millis().0).to_le_bytes());
        }
    }
    for column in columns {
        if !column.has(block, row) {
            continue;
        }
        let header = &block[column.header.clone()];
        match header {
            &[tag] => out.push(tag),
            _ => out.extend_from_slice(header),
        }
        if column.flags & HAS_VALUES != 0 {
            let index = column.rank(block, row);
            let (form, word, heap) = value::<IS_WALK>(column, (block, symbols), index, scratch)?;
            if !header.is_empty() {
                put_varint(out, form.len_of(word) as u64 + 2);
            }
            form.put(word, heap, out);
        }
    }
    Ok(())
}
