//! Where a page of results ended, so that another call can go on from there.
//!
//! A paging state names a key, and holds nothing open: it outlives its connection and a restart. A client
//! keeps it, so it may come back as any bytes. Those can only leave rows out of the query's result.

use serde::{Deserialize, Serialize};

use super::scanner::KeySpan;
use crate::cql::catalog::Table;
use crate::error::{Error, Result};
use crate::row::{Direction, RowKey, just_after};
use crate::schema::keys::EncodedKey;

pub(super) struct PagingState {
    /// The last row that went into a result. A static row stands for its whole partition.
    pub(super) key: EncodedKey,
    /// The results so far, for `LIMIT`.
    pub(super) given: usize,
    /// Those of the key's partition, for `PER PARTITION LIMIT`.
    pub(super) given_in_partition: usize,
}

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    table: [u8; 4],
    key: &'a [u8],
    partition_len: usize,
    given: [u32; 2],
}

/// As much of its fingerprint as a paging state keeps.
fn snapshot_of(table: &Table) -> [u8; 4] {
    (table.fingerprint() as u32).to_le_bytes()
}

pub(super) fn foreign() -> Error {
    Error::invalid("the paging state is not one that this query gave")
}

impl PagingState {
    #[cfg(feature = "server")]
    pub(super) fn to_bytes(&self, table: &Table) -> Option<Vec<u8>> {
        let RowKey { bytes: key, partition_len } = self.key.as_row_key();
        // No limit reaches so far.
        let given = [self.given, self.given_in_partition].map(|n| n.try_into().unwrap_or(u32::MAX));
        postcard::to_stdvec(&Stored { table: snapshot_of(table), key, partition_len, given }).ok()
    }

    pub(super) fn from_bytes(bytes: &[u8], of: &Table) -> Result<Self> {
        match postcard::take_from_bytes(bytes) {
            Ok((Stored { table, key, partition_len, given }, []))
                if table == snapshot_of(of)
                    && of.schema.keys.is_split_rightly(RowKey { bytes: key, partition_len }) =>
            {
                let [given, given_in_partition] = given.map(|count| count as usize);
                let key = EncodedKey::of(RowKey { bytes: key, partition_len });
                Ok(Self { key, given, given_in_partition })
            }
            _ => Err(foreign()),
        }
    }
}

/// What `span` has after the row `last`. That is all of it, if it is in another partition.
pub(super) fn rest_of(span: KeySpan, last: &EncodedKey, direction: Direction) -> Option<KeySpan> {
    let key = last.as_row_key();
    if span.partition().is_some_and(|other| other != key.partition()) {
        return Some(span);
    }
    match (span, direction) {
        (KeySpan::Row(row), _) if key.is_static() || row.as_row_key().is_static() => None,
        (KeySpan::Row(row), Direction::Forward) => {
            (row.bytes() > key.bytes).then_some(KeySpan::Row(row))
        }
        (KeySpan::Row(row), Direction::Backward) => {
            (row.bytes() < key.bytes).then_some(KeySpan::Row(row))
        }
        (KeySpan::Range(mut range), Direction::Forward) => {
            let start =
                if key.is_static() { last.whole_partition().end? } else { just_after(key.bytes) };
            range.narrow(start, None);
            Some(KeySpan::Range(range))
        }
        (KeySpan::Range(mut range), Direction::Backward) => {
            range.narrow(Vec::new(), Some(key.bytes.to_vec()));
            Some(KeySpan::Range(range))
        }
    }
}
