//! Adds to a commit what its writes mean for other tables: the upkeep of indexes and views.
//!
//! It happens under the commit lock, after stamping, so it sees which of two writes has won.

use std::collections::BTreeSet;

use super::conditional::Overlay;
use crate::error::{Error, ErrorKind, Result};
use crate::row::{LiveRow, RowKey};
use crate::storage::batch::WriteBatch;
use crate::storage::lsm_tree::LsmTree;
use crate::storage::wal::Record;
use crate::time::Millis;

/// Is shown each row of a table that a commit may change.
pub(crate) trait IndexMaintainer: Send + Sync {
    /// Adds the writes that follow from a row's state before the commit and after it. Their times to live
    /// count from `now`, the commit's time.
    fn maintain(
        &self,
        key: RowKey<'_>,
        states: [Option<LiveRow<'_>>; 2],
        now: Millis,
        out: &mut WriteBatch,
    ) -> Result<()>;
}

/// Adds to `out` what the record's writes to one table mean for its indexes and views.
///
/// Rows are shown as of `purge_time`, and not of `now`. A cell that has expired only by a leap of the clock
/// may come back, and its entries must be right then.
pub(super) fn maintain(
    tree: &LsmTree,
    maintainer: &dyn IndexMaintainer,
    record: &Record,
    [purge_time, now]: [Millis; 2],
    out: &mut WriteBatch,
) -> Result<()> {
    let before = tree.read_state_at(purge_time);
    let after = Overlay::default().version_of(tree, record)?;
    let mut show = |key: RowKey<'_>| {
        before.version.read_for_write(key, purge_time, |old| {
            after.read_for_write(key, purge_time, |new| {
                maintainer.maintain(key, [old, new], now, out)
            })
        })?;
        out.check_size().map_err(|_| too_large(tree))
    };
    let mut seen = BTreeSet::new();
    let mut mutations = record.mutations();
    while let Some(mutation) = mutations.next()? {
        let key = mutation.key;
        match mutation.range() {
            _ if mutation.table != tree.id => {}
            Some(_) if planted!(RangeDeleteNotIndexed) => {}
            Some(range) => _ = before.find_map(&range, |key, _| show(key).map(|()| None::<()>))?,
            None if planted!(StaticRowNotIndexed) && key.is_static() => {}
            None if seen.insert(key.bytes) => show(key)?,
            None => {}
        }
    }
    Ok(())
}

fn too_large(tree: &LsmTree) -> Error {
    let message = format!(
        "table {}: this write would log over {} bytes for its indexes and views; change fewer rows at once",
        tree.name,
        WriteBatch::MAX_BYTES
    );
    Error::new(ErrorKind::TooLarge, message)
}
