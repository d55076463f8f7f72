//! Several tables as of one instant, which the commit lock fixes.

use std::collections::BTreeMap;

use super::Engine;
use crate::error::Result;
use crate::tree::Moment;
use crate::wal::TableId;

impl Engine {
    /// Every table as of one instant between two commits.
    pub fn snapshot(&self) -> Result<BTreeMap<TableId, Moment>> {
        self.check_open()?;
        let writer = self.writer.lock();
        let now = self.clock.now();
        Ok(writer
            .tables
            .iter()
            .map(|(&id, (tree, _))| (id, Moment::new(tree.view.load_full(), now)))
            .collect())
    }

    /// Two tables as of one instant between two commits.
    #[cfg(feature = "cql")]
    pub fn snapshot_of(&self, trees: [&super::Tree; 2]) -> [Moment; 2] {
        let (_writer, now) = (self.writer.lock(), self.clock.now());
        trees.map(|tree| Moment::new(tree.view.load_full(), now))
    }

    /// How many commits the database has had.
    #[cfg(feature = "cql")]
    pub fn commits(&self) -> u64 {
        self.log.appended().0
    }

    /// A stamp that no commit so far lies above, and no later one below.
    #[cfg(feature = "cql")]
    pub fn present_stamp(&self) -> crate::time::Stamp {
        self.next_stamps().last
    }
}
