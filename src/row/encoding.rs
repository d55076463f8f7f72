//! The bytes of a row, which are the same in the log, the memtable and an SSTable.
//!
//! ```text
//! row:   flags u8 | stamp i64 | [expiry i64] | [written i64] | [deletion's age varint] | cell*
//! cell:  tag varint | [path] | [age varint] | [end i64] | size varint | value
//! tag:   column << 3 | has path << 2 | has age << 1 | has end
//! size:  0 deleted, 1 expired, or 2 + the value's length
//! ```
//!
//! `stamp` is the highest in the row, and an age counts down from it. Cells are in slot order, and
//! none is hidden by the row's own tombstones. A cell has an age or an end only where it differs
//! from what the row's head implies.

use super::{Cell, ColumnId, Deletion, Slot, State};
use crate::codec::{Decoder, put_bytes, put_varint};
use crate::error::Malformed;
use crate::time::{Millis, Stamp};

/// A deletion of age 1: the row replaces whatever came before.
pub(super) const REPLACES: u8 = 1;
/// A deletion whose age follows.
pub(super) const DELETES: u8 = 1 << 1;
pub(super) const HAS_EXPIRY: u8 = 1 << 2;
/// The row's tombstones were not written at the time of their stamps.
pub(super) const HAS_WRITTEN: u8 = 1 << 3;
/// Some cell is dead, or has an age or an end of its own.
pub(super) const MIXED: u8 = 1 << 4;
/// The row is a [`BlobRef`](super::BlobRef), and so many bytes follow its cells.
pub(super) const IS_BLOB_REF: u8 = 1 << 5;
/// Until a fresh row is stamped, these two bits may hold its [`WriteKind`](super::WriteKind). They are never stored.
pub(super) const UNSETTLED: u8 = 3 << 6;
pub(super) const BLOB_REF_BYTES: usize = 12;

pub(super) const HAS_PATH: u64 = 1 << 2;
pub(super) const HAS_AGE: u64 = 1 << 1;
pub(super) const HAS_END: u64 = 1;

/// What a row's cells share, unless they say otherwise.
#[derive(Debug, Clone, Copy)]
pub(super) struct Defaults {
    pub stamp: Stamp,
    pub expiry: Millis,
    pub written: Option<Millis>,
}

impl Defaults {
    #[inline]
    fn end(&self, state: State, stamp: Stamp) -> Millis {
        match state {
            State::Deleted => self.written.unwrap_or_else(|| stamp.millis()),
            State::Written | State::Expired => self.expiry,
        }
    }

    #[inline]
    fn aged(&self, age: u64) -> Result<Stamp, Malformed> {
        self.stamp.0.checked_sub_unsigned(age).map(Stamp).ok_or(Malformed)
    }

    /// Writes a row's head, with a deletion of the given age.
    #[inline(always)]
    pub fn put_head(&self, out: &mut Vec<u8>, deletion_age: Option<u64>) {
        let flag = |flag: u8, on: bool| if on { flag } else { 0 };
        let spelled_age = deletion_age.filter(|&age| age != 1);
        out.push(
            flag(REPLACES, deletion_age == Some(1))
                | flag(DELETES, spelled_age.is_some())
                | flag(HAS_EXPIRY, self.expiry != Millis::NEVER)
                | flag(HAS_WRITTEN, self.written.is_some()),
        );
        out.extend_from_slice(&self.stamp.0.to_le_bytes());
        if self.expiry != Millis::NEVER {
            out.extend_from_slice(&self.expiry.0.to_le_bytes());
        }
        if let Some(written) = self.written {
            out.extend_from_slice(&written.0.to_le_bytes());
        }
        if let Some(age) = spelled_age {
            put_varint(out, age);
        }
    }

    /// Writes a cell, and returns the flag that it calls for in the row's head.
    #[inline(always)]
    pub fn put_cell(&self, out: &mut Vec<u8>, cell: &Cell<'_>) -> u8 {
        let flag = |flag: u64, on: bool| if on { flag } else { 0 };
        let own = flag(HAS_AGE, cell.stamp != self.stamp)
            | flag(HAS_END, cell.end != self.end(cell.state, cell.stamp));
        let path = flag(HAS_PATH, cell.slot.path.is_some());
        put_varint(out, u64::from(cell.slot.column.0) << 3 | path | own);
        if let Some(path) = cell.slot.path {
            put_bytes(out, path);
        }
        if own & HAS_AGE != 0 {
            put_varint(out, self.stamp.0.abs_diff(cell.stamp.0));
        }
        if own & HAS_END != 0 {
            out.extend_from_slice(&cell.end.0.to_le_bytes());
        }
        match cell.state {
            State::Deleted => out.push(0),
            State::Expired => out.push(1),
            State::Written => {
                put_varint(out, cell.value.len() as u64 + 2);
                out.extend_from_slice(cell.value);
            }
        }
        if own == 0 && cell.state == State::Written { 0 } else { MIXED }
    }

    /// A cell that differs in nothing from these defaults.
    #[inline]
    pub fn cell<'a>(&self, slot: Slot<'a>, state: State, value: &'a [u8]) -> Cell<'a> {
        Cell { slot, stamp: self.stamp, state, end: self.end(state, self.stamp), value }
    }
}

/// An encoded row whose head has been read.
#[derive(Debug, Clone, Copy)]
pub(crate) struct StoredRow<'a> {
    flags: u8,
    deletion_stamp: Stamp,
    defaults: Defaults,
    cells: &'a [u8],
}

impl<'a> StoredRow<'a> {
    #[inline(always)]
    pub fn parse(bytes: &'a [u8]) -> Result<Self, Malformed> {
        let mut input = Decoder(bytes);
        let flags = input.u8()?;
        let stamp = Stamp(input.i64()?);
        if flags == REPLACES {
            // A plain put, as most rows are.
            let defaults = Defaults { stamp, expiry: Millis::NEVER, written: None };
            return Ok(Self { flags, deletion_stamp: defaults.aged(1)?, defaults, cells: input.0 });
        }
        let expiry = if flags & HAS_EXPIRY != 0 { Millis(input.i64()?) } else { Millis::NEVER };
        let written = if flags & HAS_WRITTEN != 0 { Some(Millis(input.i64()?)) } else { None };
        let defaults = Defaults { stamp, expiry, written };
        let age = if flags & DELETES != 0 { input.varint()? } else { (flags & REPLACES).into() };
        if flags & IS_BLOB_REF != 0 {
            input.0 = input.0.split_last_chunk::<BLOB_REF_BYTES>().ok_or(Malformed)?.0;
        }
        Ok(Self { flags, deletion_stamp: defaults.aged(age)?, defaults, cells: input.0 })
    }

    /// A row without a cell or a tombstone.
    pub fn empty() -> Self {
        let defaults = Defaults { stamp: Stamp::MIN, expiry: Millis::NEVER, written: None };
        Self { flags: 0, deletion_stamp: Stamp::MIN, defaults, cells: &[] }
    }

    /// Whether these bytes are certain, at a glance, to be a whole row that lives unless a range tombstone hides it.
    #[inline(always)]
    pub fn is_plainly_live(bytes: &[u8], now: Millis) -> bool {
        let Some((&[flags, _, _, _, _, _, _, _, _], rest)) = bytes.split_first_chunk() else {
            return false;
        };
        match flags & !REPLACES {
            0 => !rest.is_empty(),
            HAS_EXPIRY => rest.split_first_chunk().is_some_and(|(expiry, cells)| {
                now.0 < i64::from_le_bytes(*expiry) && !cells.is_empty()
            }),
            _ => false,
        }
    }

    /// The size of its cells as they are stored.
    #[inline]
    pub fn cell_bytes(&self) -> usize {
        self.cells.len()
    }

    /// The highest stamp in the row.
    #[inline]
    pub fn stamp(&self) -> Stamp {
        self.defaults.stamp
    }

    /// When a fresh row was committed, if its stamp is a caller's and so does not tell.
    pub fn written(&self) -> Option<Millis> {
        self.defaults.written
    }

    /// Whether the first of its values expires. In a row that was just written, all then do.
    #[inline]
    pub fn has_expiry(&self) -> bool {
        self.flags & HAS_EXPIRY != 0
    }

    /// The stamp up to which this row hides other versions of itself.
    #[inline]
    pub fn hides_up_to(&self) -> Stamp {
        if self.flags & (REPLACES | DELETES) == 0 { Stamp::MIN } else { self.deletion_stamp }
    }

    #[inline]
    pub fn deletion(&self) -> Option<Deletion> {
        let stamp = self.deletion_stamp;
        (self.flags & (REPLACES | DELETES) != 0)
            .then(|| Deletion { stamp, at: self.defaults.end(State::Deleted, stamp) })
    }

    /// The expiry of all cells, if the row is nothing but values of one stamp and one expiry.
    /// Nearly all rows are, and compaction copies those without looking further.
    #[inline]
    pub fn uniform_expiry(&self) -> Option<Millis> {
        (self.flags & (MIXED | DELETES) == 0 && !self.cells.is_empty())
            .then_some(self.defaults.expiry)
    }

    #[inline]
    pub fn cells(&self) -> Cells<'a> {
        self.cells_in(self.cells)
    }

    /// The cells in a stretch of [those that it stores](Self::encoded_cells).
    #[inline(always)]
    pub fn cells_in<'c>(&self, encoded: &'c [u8]) -> Cells<'c> {
        Cells { input: Decoder(encoded), defaults: self.defaults }
    }

    pub(super) fn encoded_cells(&self) -> &'a [u8] {
        self.cells
    }
}

pub(crate) struct Cells<'a> {
    input: Decoder<'a>,
    defaults: Defaults,
}

impl<'a> Cells<'a> {
    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Cell<'a>>, Malformed> {
        if self.input.is_empty() {
            return Ok(None);
        }
        let (input, defaults) = (&mut self.input, &self.defaults);
        let tag = input.varint()?;
        let column = ColumnId((tag >> 3).try_into().map_err(|_| Malformed)?);
        let path = if tag & HAS_PATH != 0 { Some(input.bytes()?) } else { None };
        let stamp =
            if tag & HAS_AGE != 0 { defaults.aged(input.varint()?)? } else { defaults.stamp };
        let end = if tag & HAS_END != 0 { Some(Millis(input.i64()?)) } else { None };
        let (state, value) = match input.number::<usize>()? {
            0 => (State::Deleted, &[][..]),
            1 => (State::Expired, &[][..]),
            size => (State::Written, input.take(size - 2)?),
        };
        let end = end.unwrap_or_else(|| defaults.end(state, stamp));
        Ok(Some(Cell { slot: Slot { column, path }, stamp, state, end, value }))
    }

    /// As `next`, in a row that has a [uniform expiry](StoredRow::uniform_expiry).
    #[inline(always)]
    fn next_uniform(&mut self) -> Result<Option<Cell<'a>>, Malformed> {
        if self.input.is_empty() {
            return Ok(None);
        }
        let input = &mut self.input;
        let tag = input.varint()?;
        let column = ColumnId((tag >> 3).try_into().map_err(|_| Malformed)?);
        let path = match tag & (HAS_PATH | HAS_AGE | HAS_END) {
            0 => None,
            HAS_PATH => Some(input.bytes()?),
            _ => return Err(Malformed),
        };
        let size = input.number::<usize>()?;
        let value = input.take(size.wrapping_sub(2))?;
        Ok(Some(self.defaults.cell(Slot { column, path }, State::Written, value)))
    }

    pub(super) fn bytes_left(&self) -> usize {
        self.input.0.len()
    }
}

/// A row as one read sees it: without the cells that are dead by then, or hidden by a range tombstone.
#[derive(Debug, Clone, Copy)]
pub(crate) struct LiveRow<'a> {
    pub row: StoredRow<'a>,
    pub deleted_through: Stamp,
    pub now: Millis,
}

impl<'a> LiveRow<'a> {
    #[inline]
    pub fn cells(&self) -> LiveCells<'a> {
        LiveCells {
            cells: self.row.cells(),
            is_all_live: self.is_all_live(),
            deleted_through: self.deleted_through,
            now: self.now,
        }
    }

    /// Whether it is certain, from the head alone, that every cell lives.
    #[inline(always)]
    fn is_all_live(&self) -> bool {
        self.row.uniform_expiry().is_some_and(|expiry| self.now < expiry)
            && self.row.stamp() > self.deleted_through
    }

    /// The bytes of its values and paths, or `None` if no cell lives and the row is absent.
    #[inline(always)]
    pub fn user_bytes(&self) -> Result<Option<usize>, Malformed> {
        let bytes_of = |cell: Cell<'_>| cell.value.len() + cell.slot.path.map_or(0, <[u8]>::len);
        if !self.is_all_live() {
            return self.fold(None, |bytes, cell| Some(bytes.unwrap_or(0) + bytes_of(cell)));
        }
        let (mut cells, mut bytes) = (self.row.cells(), 0);
        while let Some(cell) = cells.next_uniform()? {
            bytes += bytes_of(cell);
        }
        Ok(Some(bytes))
    }

    /// The live cell in a slot.
    pub fn cell(&self, slot: Slot<'_>) -> Result<Option<Cell<'a>>, Malformed> {
        self.fold(None, |found, cell| found.or((cell.slot == slot).then_some(cell)))
    }

    #[inline(always)]
    pub fn get(&self, slot: Slot<'_>) -> Result<Option<&'a [u8]>, Malformed> {
        if !self.is_all_live() {
            return Ok(self.cell(slot)?.map(|cell| cell.value));
        }
        let mut cells = self.row.cells();
        while let Some(cell) = cells.next_uniform()? {
            if cell.slot == slot {
                return Ok(Some(cell.value));
            }
        }
        Ok(None)
    }

    #[inline(never)]
    fn fold<T>(self, mut sum: T, add: impl Fn(T, Cell<'a>) -> T) -> Result<T, Malformed> {
        let mut cells = self.cells();
        while let Some(cell) = cells.next()? {
            sum = add(sum, cell);
        }
        Ok(sum)
    }
}

pub(crate) struct LiveCells<'a> {
    cells: Cells<'a>,
    is_all_live: bool,
    deleted_through: Stamp,
    now: Millis,
}

impl<'a> LiveCells<'a> {
    /// The value of a column's first cell. It moves past that, or to the next column's if there is none.
    #[inline(always)]
    pub fn seek(&mut self, column: ColumnId) -> Result<Option<&'a [u8]>, Malformed> {
        // Most cells have one byte each for their tag and their size, and nothing else before their value.
        let (wanted, mut rest) = (u64::from(column.0) << 3, self.cells.input.0);
        while self.is_all_live
            && let [tag, size @ 2..0x80, after @ ..] = rest
            && tag & 0x87 == 0
            && u64::from(*tag) <= wanted
        {
            let value;
            (value, rest) = after.split_at_checked(usize::from(size - 2)).ok_or(Malformed)?;
            if u64::from(*tag) == wanted {
                self.cells.input.0 = rest;
                return Ok(Some(value));
            }
        }
        self.cells.input.0 = rest;
        loop {
            let before = self.cells.input;
            match self.next()? {
                Some(cell) if cell.slot.column < column => {}
                Some(cell) if cell.slot.column == column => return Ok(Some(cell.value)),
                _ => {
                    self.cells.input = before;
                    return Ok(None);
                }
            }
        }
    }

    #[inline(always)]
    pub fn next(&mut self) -> Result<Option<Cell<'a>>, Malformed> {
        if self.is_all_live {
            return self.cells.next_uniform();
        }
        while let Some(cell) = self.cells.next()? {
            if cell.is_live(self.now) && cell.stamp > self.deleted_through {
                return Ok(Some(cell));
            }
        }
        Ok(None)
    }
}
