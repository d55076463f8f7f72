//! A row's bytes in pieces that can be put together again just as they were.

use super::encoding::{
    DELETES, HAS_AGE, HAS_END, HAS_EXPIRY, HAS_PATH, HAS_WRITTEN, IS_BLOB_REF, MIXED,
};
use super::{ColumnId, Slot};
use crate::codec::Decoder;
use crate::error::Malformed;
use crate::time::{Millis, Stamp};

/// A row's flags and times.
pub(crate) struct RowHead<'a> {
    pub flags: u8,
    pub stamp: Stamp,
    pub expiry: Option<Millis>,
    pub written: Option<Millis>,
    pub rest: &'a [u8],
}

impl<'a> RowHead<'a> {
    #[inline(always)]
    pub fn parse(row: &'a [u8]) -> Result<Self, Malformed> {
        let mut input = Decoder(row);
        let (flags, stamp) = (input.u8()?, Stamp(input.i64()?));
        let [expiry, written] = Self::times_in(flags);
        let mut time = |is_there: bool| is_there.then(|| input.i64().map(Millis)).transpose();
        Ok(Self { flags, stamp, expiry: time(expiry)?, written: time(written)?, rest: input.0 })
    }

    /// Whether an expiry follows the stamp of a row with these flags, and whether a time of writing does.
    #[inline(always)]
    pub fn times_in(flags: u8) -> [bool; 2] {
        [flags & HAS_EXPIRY != 0, flags & HAS_WRITTEN != 0]
    }

    /// Whether the rest is cells and nothing else.
    #[inline(always)]
    pub fn has_only_cells(&self) -> bool {
        self.flags & (DELETES | IS_BLOB_REF) == 0
    }

    /// Whether the rest is values without times of their own.
    #[inline(always)]
    pub fn is_plain(&self) -> bool {
        self.flags & (DELETES | IS_BLOB_REF | MIXED) == 0
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct RawCell<'a> {
    /// All before its size. For a dead cell, which has no value, it includes the size.
    pub header: &'a [u8],
    pub value: Option<&'a [u8]>,
    tag: u64,
    path: Option<&'a [u8]>,
}

impl<'a> RawCell<'a> {
    #[inline(always)]
    pub fn parse(input: &mut Decoder<'a>) -> Result<Self, Malformed> {
        let start = input.0;
        let tag = input.varint()?;
        let path = if tag & HAS_PATH != 0 { Some(input.bytes()?) } else { None };
        if tag & HAS_AGE != 0 {
            input.varint()?;
        }
        if tag & HAS_END != 0 {
            input.i64()?;
        }
        let after_header = input.0;
        let value =
            input.number::<usize>()?.checked_sub(2).map(|len| input.take(len)).transpose()?;
        let rest = if value.is_some() { after_header } else { input.0 };
        Ok(Self { header: &start[..start.len() - rest.len()], value, tag, path })
    }

    #[inline(always)]
    pub fn slot(&self) -> Slot<'a> {
        Slot { column: ColumnId((self.tag >> 3) as u32), path: self.path }
    }

    #[inline(always)]
    pub fn has_own_times(&self) -> bool {
        self.tag & (HAS_AGE | HAS_END) != 0
    }

    /// The column whose values have this header, if they have no path and no times of their own.
    #[inline(always)]
    pub fn column_of(header: &[u8]) -> Option<ColumnId> {
        let tag = Decoder(header)
            .varint()
            .ok()
            .filter(|tag| tag & (HAS_PATH | HAS_AGE | HAS_END) == 0)?;
        (tag >> 3).try_into().ok().map(ColumnId)
    }
}
