//! All tables as of one instant.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Binding, Registry};
use crate::error::{Error, ErrorKind, Result};
use crate::storage::ReadState;
use crate::storage::TableId;

/// A whole database as of one instant, for [`Reader::at`](super::Reader::at). Time stands still in
/// it, so nothing expires.
///
/// It keeps that instant's memtables and files alive, so drop it when you are done.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// let prices: widerow::Table<String, (), i32> = db.table("prices").partition_key("item").open()?;
/// prices.put("tea", (), &3)?;
/// let before = db.snapshot()?;
/// prices.put("tea", (), &4)?;
/// assert_eq!(prices.at(&before)?.get("tea", ())?, Some(3));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct Snapshot {
    read_states: BTreeMap<TableId, Arc<ReadState>>,
    /// Last, so that the files are released before the database closes.
    registry: Arc<Registry>,
}

impl Snapshot {
    pub(crate) fn take(registry: Arc<Registry>) -> Result<Self> {
        let read_states =
            registry.snapshot()?.into_iter().map(|(id, read_state)| (id, Arc::new(read_state)));
        Ok(Self { read_states: read_states.collect(), registry })
    }

    pub(super) fn read_state_of(&self, binding: &Binding) -> Result<Arc<ReadState>> {
        binding.check_belongs_to(&self.registry, "snapshot")?;
        let entry = &binding.entry;
        self.read_states.get(&entry.tree.id).cloned().ok_or_else(|| {
            let name = &entry.tree.name;
            Error::new(
                ErrorKind::NotFound,
                format_args!("table {name} did not exist when the snapshot was taken"),
            )
        })
    }
}

impl std::fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Snapshot").finish_non_exhaustive()
    }
}
