//! A digest of all that an engine has answered, in order.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::error::Result;
use crate::row::{LiveRow, RowKey};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(in crate::lab) struct Answers(u64);

impl Answers {
    pub fn add_row(&mut self, key: RowKey<'_>, row: LiveRow<'_>) -> Result<()> {
        self.add(key.bytes);
        let mut cells = row.cells();
        while let Some(cell) = cells.next()? {
            self.0 = self.0.wrapping_add(cell.slot.column.0.into());
            self.add(cell.value);
        }
        Ok(())
    }

    /// So that it counts which read a row belongs to.
    pub fn end_read(&mut self) {
        self.add(&[]);
    }

    fn add(&mut self, bytes: &[u8]) {
        self.0 = xxh3_64_with_seed(bytes, self.0);
    }
}
