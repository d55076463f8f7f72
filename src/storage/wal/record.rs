//! One commit, as the log stores it.
//!
//! ```text
//! record:    crc u32 | payload length u32 | sequence u64 | lag u32 | mutation*
//! mutation:  (table << 1 | is range tombstone) varint | partition length varint | key | [end key] | row length u32 | row
//!            | user bytes varint
//! ```
//!
//! `sequence - lag` is the last commit known to be durable. The CRC covers all that follows it, and
//! the record's place. A range tombstone's row holds its deletion and no cells.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Sequence;
use crate::codec::{Decoder, placed_checksum, put_bytes, put_varint};
use crate::error::{Malformed, Result};
use crate::row::{KeyRange, RowBuilder, RowKey, Traits, WriteKind, WriteTime, stamp_row};
use crate::time::{Millis, Stamp};
use crate::vfs::FileNumber;

pub(crate) const HEADER_BYTES: usize = 20;

/// Numbers a table. Never reused, so the log cannot refill a new table of an old name.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct TableId(pub u32);

/// Where a write goes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub table: TableId,
    pub key: RowKey<'a>,
    /// The size of the key's values as the user gave them, against which amplification is measured.
    pub key_user_bytes: usize,
}

/// A write to one row, or a range tombstone that starts at `key`.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Mutation<'a> {
    pub table: TableId,
    pub key: RowKey<'a>,
    pub range_end: Option<&'a [u8]>,
    pub row: &'a [u8],
    pub user_bytes: u64,
    /// The whole mutation, as it was logged.
    pub encoded: &'a [u8],
}

impl<'a> Mutation<'a> {
    /// The keys that it deletes, if it is a range tombstone.
    pub fn range(&self) -> Option<KeyRange> {
        let end = Some(self.range_end?.to_vec());
        let partition_len = Some(self.key.partition_len);
        Some(KeyRange { start: self.key.bytes.to_vec(), end, partition_len })
    }

    #[inline(always)]
    fn decode(input: &mut Decoder<'a>) -> Result<Self, Malformed> {
        let all = input.0;
        let tag = input.varint()?;
        let table = TableId((tag >> 1).try_into().map_err(|_| Malformed)?);
        let (partition_len, bytes) = (input.number()?, input.bytes()?);
        let range_end = if tag & 1 == 1 { Some(input.bytes()?) } else { None };
        let row_len = input.u32()?;
        let (row, user_bytes) = (input.take(row_len as usize)?, input.varint()?);
        let partition = bytes.get(..partition_len).ok_or(Malformed)?;
        if range_end.is_some_and(|end| end <= bytes || !end.starts_with(partition)) {
            return Err(Malformed);
        }
        let encoded = &all[..all.len() - input.0.len()];
        let key = RowKey { bytes, partition_len };
        Ok(Self { table, key, range_end, row, user_bytes, encoded })
    }
}

pub(crate) struct Mutations<'a>(pub(super) Decoder<'a>);

impl<'a> Mutations<'a> {
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Mutation<'a>>, Malformed> {
        if self.0.is_empty() { Ok(None) } else { Mutation::decode(&mut self.0).map(Some) }
    }

    /// The bytes themselves, for a log that holds something else.
    #[cfg(feature = "lab")]
    pub fn payload(self) -> Decoder<'a> {
        self.0
    }
}

/// A record under construction, with room for its header.
pub(crate) struct Record {
    bytes: Vec<u8>,
    /// The tables that it writes to, in order.
    tables: SmallVec<[TableId; 4]>,
    traits: Traits,
}

impl Default for Record {
    #[inline]
    fn default() -> Self {
        let mut bytes = Vec::with_capacity(256);
        bytes.extend_from_slice(&[0; HEADER_BYTES]);
        Self { bytes, tables: SmallVec::new(), traits: Traits::default() }
    }
}

impl Record {
    #[inline]
    pub fn len(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.len() == HEADER_BYTES
    }

    /// Goes back to an earlier [`len`](Self::len).
    pub fn truncate(&mut self, len: usize) {
        self.bytes.truncate(len);
    }

    #[inline]
    pub fn tables(&self) -> &[TableId] {
        &self.tables
    }

    /// Of its rows, and of those that it has had.
    #[inline]
    pub fn traits(&self) -> Traits {
        self.traits
    }

    /// Whether the expiry of some write to the table depends on what is stored.
    pub fn is_unsettled_in(&self, table: TableId) -> bool {
        let mut mutations = self.mutations();
        let mut each = std::iter::from_fn(|| mutations.next().ok().flatten());
        each.any(|own| own.table == table && WriteKind::unsettled_in(own.row).is_some())
    }

    #[inline]
    pub fn mutations(&self) -> Mutations<'_> {
        self.mutations_in(HEADER_BYTES..self.len())
    }

    /// The mutations that lie between two earlier values of [`len`](Self::len).
    #[inline]
    pub fn mutations_in(&self, range: Range<usize>) -> Mutations<'_> {
        Mutations(Decoder(&self.bytes[range]))
    }

    /// Where to append something other than mutations.
    #[cfg(feature = "lab")]
    pub fn payload_mut(&mut self) -> &mut Vec<u8> {
        &mut self.bytes
    }

    pub fn push_copy(&mut self, mutation: &Mutation<'_>) {
        self.add_table(mutation.table);
        self.traits.include(mutation.row);
        self.bytes.extend_from_slice(mutation.encoded);
    }

    /// Appends a mutation with other bytes for its row.
    pub fn push_with_row(&mut self, mutation: &Mutation<'_>, row: &[u8]) {
        let Mutation { encoded, row: old, .. } = *mutation;
        let start = old.as_ptr().addr() - encoded.as_ptr().addr();
        let len = (row.len() as u32).to_le_bytes();
        self.add_table(mutation.table);
        self.traits.include(row);
        for part in [&encoded[..start - len.len()], &len, row, &encoded[start + old.len()..]] {
            self.bytes.extend_from_slice(part);
        }
    }

    pub fn push_copies(&mut self, mut mutations: Mutations<'_>) -> Result<(), Malformed> {
        while let Some(mutation) = mutations.next()? {
            self.push_copy(&mutation);
        }
        Ok(())
    }

    #[inline]
    fn add_table(&mut self, table: TableId) {
        if let Err(position) = self.tables.binary_search(&table) {
            self.tables.insert(position, table);
        }
    }

    /// Appends a mutation whose cells `fill` writes. After an error the record must be truncated.
    #[inline]
    pub fn push(
        &mut self,
        Destination { table, key, key_user_bytes }: Destination<'_>,
        range_end: Option<&[u8]>,
        kind: WriteKind,
        time: WriteTime,
        fill: impl FnOnce(&mut RowBuilder<'_>) -> Result<()>,
    ) -> Result<()> {
        self.add_table(table);
        let out = &mut self.bytes;
        put_varint(out, u64::from(table.0) << 1 | u64::from(range_end.is_some()));
        put_varint(out, key.partition_len as u64);
        put_bytes(out, key.bytes);
        if let Some(end) = range_end {
            put_bytes(out, end);
        }
        out.extend_from_slice(&[0; 4]);
        let row_start = out.len();
        let mut row = RowBuilder::begin(out, kind, time);
        fill(&mut row)?;
        let user_bytes = key_user_bytes + row.finish()?;
        self.traits.include(&out[row_start..]);
        let row_len = (out.len() - row_start) as u32;
        out[row_start - 4..row_start].copy_from_slice(&row_len.to_le_bytes());
        put_varint(out, user_bytes as u64);
        Ok(())
    }

    /// Fills in the times of the mutations from offset `start` on.
    #[inline]
    pub fn stamp(
        &mut self,
        mut start: usize,
        now: Millis,
        mut next_stamp: impl FnMut() -> Stamp,
    ) -> Result<(), Malformed> {
        while start < self.bytes.len() {
            let mutation = Mutation::decode(&mut Decoder(&self.bytes[start..]))?;
            let row_start = mutation.row.as_ptr().addr() - self.bytes.as_ptr().addr();
            start += mutation.encoded.len();
            stamp_row(&mut self.bytes[row_start..], next_stamp(), now);
        }
        Ok(())
    }

    /// Fills in the header for a place in a segment, and returns the finished bytes.
    #[inline]
    pub(super) fn seal(&mut self, header: Header, segment: FileNumber, offset: usize) -> &[u8] {
        let payload_len = (self.len() - HEADER_BYTES) as u32;
        let lag = header.sequence.0 - header.durable.0;
        self.bytes[4..8].copy_from_slice(&payload_len.to_le_bytes());
        self.bytes[8..16].copy_from_slice(&header.sequence.0.to_le_bytes());
        // The cap on a memtable set's log keeps the lag far below 32 bits.
        self.bytes[16..20].copy_from_slice(&(lag as u32).to_le_bytes());
        let crc = placed_checksum(segment.0, offset as u64, &self.bytes[4..]);
        self.bytes[..4].copy_from_slice(&crc.to_le_bytes());
        &self.bytes
    }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Header {
    pub sequence: Sequence,
    pub durable: Sequence,
}

/// The record at `offset` and its payload, if one is there whose sequence passes `wanted`.
#[inline]
pub(super) fn read(
    segment: FileNumber,
    bytes: &[u8],
    offset: usize,
    wanted: impl FnOnce(Sequence) -> bool,
) -> Option<(Header, &[u8])> {
    let mut input = Decoder(bytes.get(offset..)?);
    let (crc, len, sequence) = (input.u32().ok()?, input.u32().ok()?, Sequence(input.u64().ok()?));
    if !wanted(sequence) {
        return None;
    }
    let durable = Sequence(sequence.0.checked_sub(input.u32().ok()?.into())?);
    let payload = input.take(len as usize).ok()?;
    let covered = &bytes[offset + 4..offset + HEADER_BYTES + payload.len()];
    (placed_checksum(segment.0, offset as u64, covered) == crc)
        .then_some((Header { sequence, durable }, payload))
}
