//! Encodes a row before its commit, outside the commit lock. Its times are filled in later.

use super::encoding::{Defaults, HAS_EXPIRY, HAS_WRITTEN, UNSETTLED};
use super::{ColumnId, LiveRow, Slot, State, StoredRow};
use crate::codec::put_varint;
use crate::error::Malformed;
use crate::time::{Millis, Stamp};

/// What a write does to the cells that it does not name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum WriteKind {
    Update,
    /// An update whose values expire with the row's marker, if it has one.
    Edit,
    /// An edit whose values have a time to live, and keep that if it ends first.
    BriefEdit,
    /// An edit without a time to live, of a row that is just one value.
    EditOfSoleValue,
    /// A put that keeps them, and lets them expire with it.
    PartialPut,
    Replace,
    /// Also hides cells of the same stamp. Such a row names no cells.
    Delete,
}

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct WriteTime {
    /// A caller's timestamp, in place of the commit's.
    pub stamp: Option<Stamp>,
    pub ttl_millis: Option<i64>,
}

pub(crate) struct RowBuilder<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
    defaults: Defaults,
    last_column: Option<ColumnId>,
    in_order: bool,
    user_bytes: usize,
}

impl<'a> RowBuilder<'a> {
    #[inline(always)]
    pub fn begin(out: &'a mut Vec<u8>, kind: WriteKind, time: WriteTime) -> Self {
        let defaults = Defaults {
            stamp: time.stamp.unwrap_or_default(),
            // Until the commit, the field holds the time to live.
            expiry: time.ttl_millis.map_or(Millis::NEVER, Millis),
            written: time.stamp.map(|_| Millis::default()),
        };
        let start = out.len();
        let deletion_age = match kind {
            WriteKind::Replace => Some(1),
            WriteKind::Delete => Some(0),
            _ => None,
        };
        defaults.put_head(out, deletion_age);
        out[start] |= kind.flags();
        Self { out, start, defaults, last_column: None, in_order: true, user_bytes: 0 }
    }

    /// Writes a cell, or with `None` deletes it. Any order will do; a slot's last write counts.
    #[inline(always)]
    pub fn set(&mut self, slot: Slot<'_>, value: Option<&[u8]>) {
        let state = if value.is_some() { State::Written } else { State::Deleted };
        let cell = self.defaults.cell(slot, state, value.unwrap_or_default());
        self.out[self.start] |= self.defaults.put_cell(self.out, &cell);
        self.in_order &= self.last_column < Some(slot.column);
        self.last_column = Some(slot.column);
        self.user_bytes += cell.value.len() + slot.path.map_or(0, <[u8]>::len);
    }

    /// As [`set`](Self::set), for a value of under 16 KiB in a column that follows those so far. Returns whether it is that.
    #[inline(always)]
    pub fn try_set(&mut self, column: ColumnId, value: &[u8]) -> bool {
        let fits = self.last_column < Some(column) && value.len() < 16 << 10;
        if fits {
            put_varint(self.out, u64::from(column.0) << 3);
            put_varint(self.out, value.len() as u64 + 2);
            self.out.extend_from_slice(value);
            (self.last_column, self.user_bytes) = (Some(column), self.user_bytes + value.len());
        }
        fits
    }

    /// Deletes a column's cells from just before this write, so that those which it writes stay.
    pub fn clear(&mut self, column: ColumnId) {
        let earlier = Defaults { stamp: Stamp(self.defaults.stamp.0 - 1), ..self.defaults };
        let cell = earlier.cell(Slot { column, path: None }, State::Deleted, &[]);
        self.out[self.start] |= self.defaults.put_cell(self.out, &cell);
        self.in_order = false;
    }

    /// No user wrote what it holds so far.
    pub fn count_as_derived(&mut self) {
        self.user_bytes = 0;
    }

    pub fn expires(&self) -> bool {
        self.defaults.expiry != Millis::NEVER
    }

    /// The row so far, as a read would find it.
    pub fn written(&mut self) -> Result<LiveRow<'_>, Malformed> {
        self.retain(|_| true)?;
        let row = StoredRow::parse(&self.out[self.start..])?;
        Ok(LiveRow { row, deleted_through: Stamp::MIN, now: Millis(i64::MIN) })
    }

    /// Keeps only the cells of the columns that `keep` picks, and puts them in order.
    pub fn retain(&mut self, keep: impl Fn(ColumnId) -> bool) -> Result<(), Malformed> {
        let unsorted = self.out[self.start..].to_vec();
        let mut cells = StoredRow::parse(&unsorted)?.cells();
        let mut offset = unsorted.len() - cells.bytes_left();
        self.out.truncate(self.start + offset);
        let mut encoded = Vec::new();
        while let Some(cell) = cells.next()? {
            let end = unsorted.len() - cells.bytes_left();
            encoded.push((cell.slot, &unsorted[offset..end]));
            offset = end;
        }
        encoded.retain(|(slot, _)| keep(slot.column));
        encoded.reverse();
        encoded.sort_by_key(|&(slot, _)| slot);
        encoded.dedup_by_key(|&mut (slot, _)| slot);
        encoded.iter().for_each(|(_, bytes)| self.out.extend_from_slice(bytes));
        Ok(())
    }

    /// Returns the bytes of the values and paths.
    #[inline]
    pub fn finish(mut self) -> Result<usize, Malformed> {
        if !self.in_order {
            self.retain(|_| true)?;
        }
        Ok(self.user_bytes)
    }
}

/// Fills in the times of a finished [`RowBuilder`], once.
#[inline]
pub(crate) fn stamp_row(row: &mut [u8], stamp: Stamp, now: Millis) {
    let flags = row[0];
    row[0] &= !UNSETTLED;
    let (fields, _) = row[1..].as_chunks_mut::<8>();
    let has_expiry = flags & HAS_EXPIRY != 0;
    if has_expiry {
        fields[1] = now.0.saturating_add(i64::from_le_bytes(fields[1])).to_le_bytes();
    }
    if flags & HAS_WRITTEN != 0 {
        fields[1 + usize::from(has_expiry)] = now.0.to_le_bytes();
    } else {
        fields[0] = stamp.0.to_le_bytes();
    }
}

/// A finished [`RowBuilder`] as if a caller had given it `stamp`.
pub(crate) fn with_callers_stamp(row: &[u8], stamp: Stamp) -> Vec<u8> {
    let head_len = if row[0] & HAS_EXPIRY != 0 { 17 } else { 9 };
    let (head, rest) = row.split_at(head_len);
    [&[head[0] | HAS_WRITTEN][..], &stamp.0.to_le_bytes(), &head[9..], &[0; 8], rest].concat()
}

/// What is true of at least one of some fresh rows.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Traits(u8);

impl Traits {
    #[inline(always)]
    pub fn include(&mut self, row: &[u8]) {
        self.0 |= row.first().unwrap_or(&0);
    }

    #[inline]
    pub fn expires(self) -> bool {
        self.0 & HAS_EXPIRY != 0
    }

    pub fn has_callers_stamp(self) -> bool {
        self.0 & HAS_WRITTEN != 0
    }

    /// See [`WriteKind::unsettled_in`].
    #[inline]
    pub fn is_unsettled(self) -> bool {
        self.0 & UNSETTLED != 0
    }
}
