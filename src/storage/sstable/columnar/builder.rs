//! Takes rows apart into the sections of a block.

use std::ops::Range;

use super::encoder::{Encoded, Encoder, clustering_keys, fixed, partition_keys};
use super::layout::*;
use super::symbol_encoder::SymbolEncoder;
use super::values::Encoding;
use crate::codec::{Decoder, part_checksum, put_bytes, put_varint, zigzag};
use crate::error::Malformed;
use crate::row::{RawCell, RowHead, RowKey, compare};
use crate::time::Millis;

/// A row is odd if it would bring the block to more columns than this, and four for each of its own cells.
const SPARE_COLUMNS: usize = 64;

pub(crate) type StagedRow<'a> = (RowKey<'a>, &'a [u8]);

pub(crate) struct Built {
    pub payload: Vec<u8>,
    pub usage: Vec<SectionUsage>,
    pub columns: usize,
    /// The headers of the columns that are mostly plain text, and the bytes of that.
    pub text_headers: Vec<Vec<u8>>,
    pub text_bytes: usize,
    /// The rows of each partition, and whether they were written in their order or its reverse.
    pub partitions: Vec<(Range<usize>, bool)>,
}

struct Column<'a> {
    /// A cell of it, for its slot and its header.
    first: RawCell<'a>,
    rows: [u8; MAX_ROWS / 8],
    values: Vec<&'a [u8]>,
}

impl<'a> Column<'a> {
    fn new(first: RawCell<'a>, capacity: usize) -> Self {
        Self { first, rows: [0; _], values: Vec::with_capacity(capacity) }
    }

    #[inline(always)]
    fn push(&mut self, row: usize, value: &'a [u8]) {
        self.rows[row / 8] |= 1 << (row % 8);
        self.values.push(value);
    }
}

/// The cells of the rows so far.
struct Columns<'a> {
    /// In slot order, so that a row can be put together again from left to right.
    regular: Vec<Column<'a>>,
    odd: Column<'a>,
    cells: Vec<RawCell<'a>>,
}

impl<'a> Columns<'a> {
    /// Returns whether the row is regular: it has a value, and its values have no times of their own. So its head
    /// tells whether it lives.
    #[inline(always)]
    fn add(&mut self, position: usize, rows: usize, head: &RowHead<'a>) -> Result<bool, Malformed> {
        if head.is_plain() && self.add_like_the_others(position, head.rest) {
            return Ok(true);
        }
        self.cells.clear();
        let mut input = Decoder(if head.has_only_cells() { head.rest } else { &[] });
        while !input.is_empty() {
            self.cells.push(RawCell::parse(&mut input)?);
        }
        let mut values = self.cells.iter().filter(|cell| cell.value.is_some()).peekable();
        let is_regular = values.peek().is_some()
            && values.all(|cell| !cell.has_own_times())
            && self.cells.is_sorted_by(|a, b| a.slot() < b.slot());
        let most = SPARE_COLUMNS + 4 * self.cells.len();
        let new_columns =
            || self.cells.iter().filter(|cell| find(&self.regular, 0, cell).is_err()).count();
        if !is_regular
            || self.regular.len() + self.cells.len() > most
                && self.regular.len() + new_columns() > most
        {
            self.odd.push(position, head.rest);
            return Ok(false);
        }
        let mut next = 0;
        for &cell in &self.cells {
            let at = find(&self.regular, next, &cell).unwrap_or_else(|at| {
                self.regular.insert(at, Column::new(cell, rows - position));
                at
            });
            self.regular[at].push(position, cell.value.unwrap_or_default());
            next = at + 1;
        }
        Ok(true)
    }

    /// The quick way, for a row of short values in columns that are known. It changes nothing if it fails.
    #[inline(always)]
    fn add_like_the_others(&mut self, position: usize, cells: &'a [u8]) -> bool {
        let mut rest = cells;
        for column in &mut self.regular {
            if let ([own], [tag, size @ 2..0x80, after @ ..]) = (column.first.header, rest)
                && own == tag
                && let Some((value, after)) = after.split_at_checked(usize::from(size - 2))
            {
                column.push(position, value);
                rest = after;
            }
        }
        if rest.is_empty() {
            return !cells.is_empty();
        }
        for column in self
            .regular
            .iter_mut()
            .filter(|column| column.rows[position / 8] >> (position % 8) != 0)
        {
            column.rows[position / 8] ^= 1 << (position % 8);
            column.values.pop();
        }
        false
    }
}

/// The column of `cell`, or where that belongs. It is mostly the one at `likely`.
#[inline(always)]
fn find(columns: &[Column<'_>], likely: usize, cell: &RawCell<'_>) -> Result<usize, usize> {
    if columns.get(likely).is_some_and(|column| compare(column.first.header, cell.header).is_eq()) {
        return Ok(likely);
    }
    columns.binary_search_by(|Column { first, .. }| {
        (first.slot(), first.header).cmp(&(cell.slot(), cell.header))
    })
}

/// The values that `rows` have in the columns of these headers.
pub(crate) fn text_of<'a>(
    rows: impl Iterator<Item = StagedRow<'a>>,
    headers: &[Vec<u8>],
) -> Result<Vec<&'a [u8]>, Malformed> {
    let mut texts = Vec::new();
    for (_, row) in rows {
        let head = RowHead::parse(row)?;
        let mut input = Decoder(if head.has_only_cells() { head.rest } else { &[] });
        while !input.is_empty() {
            let cell = RawCell::parse(&mut input)?;
            texts.extend(cell.value.filter(|_| headers.iter().any(|header| header == cell.header)));
        }
    }
    Ok(texts)
}

/// Builds a block of at most [`MAX_ROWS`] rows, which must be in order. `place` is where the block will lie.
/// `None` if one partition's key begins another's, which a search could not tell apart.
pub(crate) fn build(
    rows: &[StagedRow<'_>],
    symbols: Option<&SymbolEncoder>,
    place: u64,
) -> Result<Option<Built>, Malformed> {
    let mut columns =
        Columns { regular: Vec::new(), odd: Column::new(RawCell::default(), 0), cells: Vec::new() };
    let mut numbers: [_; FIRST_COLUMN - ROW_FLAGS] =
        std::array::from_fn(|_| Vec::with_capacity(rows.len()));
    let [flags, micros, ticks, expiries, written] = &mut numbers;
    let mut first_expiry = Millis::NEVER;
    for (position, (_, row)) in rows.iter().enumerate() {
        let head = RowHead::parse(row)?;
        if columns.add(position, rows.len(), &head)? {
            first_expiry = first_expiry.min(head.expiry.unwrap_or(Millis::NEVER));
        }
        let (own_micros, tick) = head.stamp.parts();
        flags.push(head.flags.into());
        micros.push(own_micros.cast_unsigned());
        ticks.push(tick.cast_unsigned());
        for (times, time) in [(&mut *expiries, head.expiry), (&mut *written, head.written)] {
            if let Some(time) = time {
                // The rows before it that lack the field get the same, which packs best.
                times.resize(
                    position + 1,
                    time.0.wrapping_sub(head.stamp.millis().0).cast_unsigned(),
                );
            }
        }
    }

    let (mut keys, mut partitions) = (Vec::<&[u8]>::new(), Vec::new());
    let mut start = 0;
    for run in rows.chunk_by(|(a, _), (b, _)| compare(a.partition(), b.partition()).is_eq()) {
        let (key, own) = (run[0].0.partition(), start..start + run.len());
        if keys.last().is_some_and(|last| key.starts_with(last) || *last > key) {
            return Ok(None);
        }
        let stamps = micros[own.clone()].iter();
        keys.push(key);
        start = own.end;
        partitions.push((own, stamps.clone().is_sorted() || stamps.rev().is_sorted()));
    }

    let mut sections =
        Sections { head: Vec::new(), body: Vec::new(), usage: Vec::new(), place, count: 0 };
    for number in [rows.len() as u64, keys.len() as u64, zigzag(first_expiry.0.cast_unsigned())] {
        put_varint(&mut sections.head, number);
    }
    let ends = Vec::from_iter(partitions.iter().map(|(rows, _)| rows.end as u64));
    let clustering = Vec::from_iter(rows.iter().map(|(key, _)| key.clustering()));
    sections.add(Content::PartitionKey, &[], fixed(&ends, 8));
    sections.add(Content::PartitionKey, &[], partition_keys(&keys));
    sections.add(Content::ClusteringKey, &[], clustering_keys(&clustering));
    for mut numbers in numbers {
        let last = numbers.last().copied();
        last.inspect(|&last| numbers.resize(rows.len(), last));
        sections.add(Content::Times, &[], last.map(|_| fixed(&numbers, 8)).unwrap_or_default());
    }

    let (mut text_headers, mut text_bytes) = (Vec::new(), 0);
    let all = columns.regular.iter().chain(Some(&columns.odd).filter(|odd| !odd.values.is_empty()));
    for Column { first, rows: present, values } in all {
        let has_values = first.value.is_some() || first.header.is_empty();
        let encoded = if has_values {
            Encoder::for_cells(symbols).encode(values)
        } else {
            Encoded::default()
        };
        if 2 * encoded.plain_bytes > encoded.bytes.len() && !first.header.is_empty() {
            text_headers.push(first.header.to_vec());
            text_bytes += encoded.plain_bytes;
        }
        let is_sparse = values.len() < rows.len();
        let flag = |flag, is_on: bool| if is_on { flag } else { 0 };
        sections.head.push(
            flag(IS_SPARSE, is_sparse)
                | flag(HAS_VALUES, has_values)
                | flag(USES_SYMBOLS, encoded.uses_symbols),
        );
        put_bytes(&mut sections.head, first.header);
        let content = if first.header.is_empty() {
            Content::WholeRows
        } else {
            Content::Cells(first.slot().column)
        };
        sections.add(
            content,
            if is_sparse { &present[..rows.len().div_ceil(8)] } else { &[] },
            encoded,
        );
    }

    let Sections { head, body, usage, .. } = sections;
    let mut payload = Vec::with_capacity(head.len() + body.len() + 8);
    put_bytes(&mut payload, &head);
    payload.extend(part_checksum(place, &payload));
    payload.extend_from_slice(&body);
    Ok(Some(Built {
        payload,
        usage,
        columns: columns.regular.len(),
        text_headers,
        text_bytes,
        partitions,
    }))
}

struct Sections {
    head: Vec<u8>,
    body: Vec<u8>,
    usage: Vec<SectionUsage>,
    place: u64,
    count: usize,
}

impl Sections {
    fn add(&mut self, content: Content, present: &[u8], values: Encoded) {
        let len = present.len() + values.bytes.len();
        put_varint(&mut self.head, len as u64);
        let out = if len < SHORTEST_APART { &mut self.head } else { &mut self.body };
        let start = out.len();
        out.extend_from_slice(present);
        out.extend_from_slice(&values.bytes);
        if len >= SHORTEST_APART {
            out.extend(part_checksum(seed_of(self.place, self.count), &out[start..]));
        }
        let encoding = Encoding::parse(&mut Decoder(&values.bytes)).unwrap_or(Encoding::Constant);
        self.usage.push(SectionUsage { content, encoding, bytes: (out.len() - start) as u64 });
        self.count += 1;
    }
}
