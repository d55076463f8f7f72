//! What a workload's rows take in each place, worked out from the formats.

use super::popularity::any;
use crate::lab::{Keys, Workload};
use crate::storage::raw::memtable;
use crate::storage::raw::sstable::MIN_ROW_BYTES;
use crate::storage::raw::wal::HEADER_BYTES;

/// A row's flags and stamp. An expiry, or a tombstone's age, comes on top.
const ROW_HEADER_BYTES: f64 = 9.0;
/// A memtable's entry header, and what its index keeps for a partition, for one that has
/// a second row, and for each further row.
const MEMTABLE_ENTRY_BYTES: f64 = memtable::ENTRY_BYTES as f64;
const MEMTABLE_PARTITION_BYTES: f64 = memtable::PARTITION_BYTES as f64;
const MEMTABLE_WIDE_PARTITION_BYTES: f64 = memtable::WIDE_PARTITION_BYTES as f64;
const MEMTABLE_ROW_BYTES: f64 = memtable::ROW_BYTES as f64;

/// One kind of write.
#[derive(Debug, Clone, Copy)]
pub(super) struct Write {
    pub user: f64,
    /// The encoded key and row.
    pub plain: f64,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct RowSizes {
    pub put: Write,
    pub update: Write,
    pub delete: Write,
    pub key: f64,
    /// One field, encoded.
    pub cell: f64,
    is_clustered: bool,
    /// The mean that a row adds to a memtable's index.
    indexed: f64,
}

fn varint_bytes(value: f64) -> f64 {
    (value.max(1.0).log2() / 7.0).floor() + 1.0
}

/// What a row costs in the index of a memtable that holds so many.
fn indexed(keys: Keys, rows: f64) -> f64 {
    let Some(partitions) = keys.partitions() else { return MEMTABLE_PARTITION_BYTES };
    // The shares of the partitions that have a row, and that have two.
    let each = rows / f64::from(partitions);
    let (present, wide) = match keys {
        Keys::Timeline { .. } => (any(each), any(each) - each * (-each).exp()),
        _ => (each.min(1.0), (each - 1.0).clamp(0.0, 1.0)),
    };
    let first = MEMTABLE_PARTITION_BYTES - MEMTABLE_ROW_BYTES;
    MEMTABLE_ROW_BYTES + (present * first + wide * MEMTABLE_WIDE_PARTITION_BYTES) / each
}

impl RowSizes {
    pub fn of(workload: &Workload, memtable_bytes: f64) -> Self {
        let (fields, value) = (f64::from(workload.fields), f64::from(workload.field_bytes));
        let user_key = workload.key_bytes() as f64;
        // A text ends in a zero, and a clustering key begins with a one.
        let key = user_key + 1.0;
        let cell = varint_bytes(fields * 8.0) + varint_bytes(value + 2.0) + value;
        let header = ROW_HEADER_BYTES + if workload.ttl.is_some() { 8.0 } else { 0.0 };
        let marker = 2.0;
        let mut sizes = Self {
            put: Write {
                user: user_key + fields * value,
                plain: key + header + marker + fields * cell,
            },
            update: Write { user: user_key + value, plain: key + header + cell },
            delete: Write { user: user_key, plain: key + ROW_HEADER_BYTES },
            key,
            cell,
            is_clustered: workload.keys != Keys::Hashed,
            indexed: MEMTABLE_ROW_BYTES,
        };
        // How many rows fit, and what each costs, depend on each other.
        for _ in 0..8 {
            sizes.indexed = indexed(workload.keys, memtable_bytes / sizes.in_memtable(sizes.put));
        }
        sizes
    }

    /// The engine's log record.
    pub fn logged(&self, write: Write) -> f64 {
        HEADER_BYTES as f64 + 7.0 + varint_bytes(write.user) + write.plain
    }

    pub fn in_memtable(&self, write: Write) -> f64 {
        MEMTABLE_ENTRY_BYTES + self.indexed + write.plain
    }

    /// An SSTable. Each row has a slot, two lengths and filter bits, and saves the prefix that its block shares.
    /// Unless rows are small, it also has a checksum and a place in the hash index. Each block has a frame and an entry
    /// in the index.
    pub fn in_file(&self, rows: f64, plain: f64) -> f64 {
        let checked = if plain >= rows * MIN_ROW_BYTES as f64 { 4.0 + 5.0 } else { 0.0 };
        let (per_row, blocks) = (5.25 + checked - 7.0, rows.min(plain / 3900.0));
        plain + rows * per_row + blocks * 45.0 + 300.0
    }

    /// What the manifest says of an SSTable: two keys, two clustering keys, five times and counts.
    pub fn in_manifest(&self) -> f64 {
        2.0 * self.key + if self.is_clustered { 82.0 } else { 66.0 }
    }
}
