//! Creates, alters, truncates and drops tables. Each call is one change of the manifest.

use std::sync::Arc;

use super::Store;
use crate::error::{Error, Result};
use crate::storage::context::Task;
use crate::storage::lsm_tree::{LockedTables, LsmTree};
use crate::storage::manifest::TableMeta;
use crate::storage::strategy::{check_name, discards};
use crate::storage::version_set::{Definition, TableEdit, VersionEdit};
use crate::storage::write::IndexMaintainer;

/// What happens to any tables at once, or not at all.
#[derive(Default)]
pub(crate) struct Alteration<'a> {
    pub define: Vec<(&'a LsmTree, Definition)>,
    pub truncate: Vec<&'a LsmTree>,
    pub drop: Vec<&'a LsmTree>,
    /// The tables from which those that are dropped are derived.
    pub bases: Vec<&'a LsmTree>,
    pub keyspaces: Option<Arc<[u8]>>,
}

fn check(definition: &Definition) -> Result<()> {
    if discards(&definition.settings.strategy) && definition.settings.grace.is_some() {
        return Err(Error::invalid(
            "a table cannot have both Fifo and callers' timestamps, since discarding a write \
             could uncover one that came later and lost to it; use TimeWindow and a time to live",
        ));
    }
    definition.strategy.as_deref().map_or(Ok(()), check_name)
}

impl Store {
    pub fn definition(&self, tree: &LsmTree) -> Result<Definition> {
        let table = self.versions.manifest(|manifest| manifest.tables.get(&tree.id).cloned());
        let TableMeta { schema, settings, .. } = table.ok_or_else(|| tree.dropped_error())?;
        Ok(Definition { schema, settings, strategy: tree.strategy() })
    }

    pub fn keyspaces(&self) -> Arc<[u8]> {
        self.versions.manifest(|manifest| manifest.keyspaces.clone())
    }

    /// The caller sees to it that names are unique.
    pub fn create_table(&self, name: &str, definition: Definition) -> Result<Arc<LsmTree>> {
        check(&definition)?;
        let mut paused = self.pipeline.pause_synced()?;
        let new_table = Some((name, &definition));
        paused.apply(&VersionEdit { new_table, ..VersionEdit::default() })?;
        let tree = paused.trees().next_back().ok_or(crate::error::Malformed)?.clone();
        tree.set_strategy(definition.strategy);
        Ok(tree)
    }

    /// Call before the schema's lock is taken, which a transaction's thread may want, and keep the result until the end.
    pub fn admit_truncation(&self, tree: &LsmTree) -> Result<impl Sized + use<'_>> {
        self.check_open()?;
        self.pipeline.wait_for_holder(tree)
    }

    pub fn alter(&self, alteration: Alteration<'_>) -> Result<()> {
        let Alteration { define, truncate, drop, bases, keyspaces } = alteration;
        let mut edit = VersionEdit { keyspaces, ..VersionEdit::default() };
        for (tree, definition) in &define {
            check(definition)?;
            let current = self.definition(tree)?;
            if (&current.schema, &current.settings) != (&definition.schema, &definition.settings) {
                edit.tables.push((tree, TableEdit::Alter(definition)));
            }
        }
        edit.tables.extend(truncate.iter().map(|&tree| (tree, TableEdit::Truncate)));
        edit.tables.extend(drop.iter().map(|&tree| (tree, TableEdit::Drop)));
        if !edit.tables.is_empty() || edit.keyspaces.is_some() {
            // A commit that has reserved one of them must end first.
            let _locked =
                LockedTables::lock(edit.tables.iter().map(|&(tree, _)| tree).chain(bases));
            let mut paused = self.pipeline.pause_synced()?;
            if !truncate.is_empty() || !drop.is_empty() {
                paused.check_no_own_txn()?;
            }
            paused.apply(&edit)?;
            let truncated = truncate.iter().filter(|_| !planted!(TruncationSparesTransaction));
            truncated.for_each(|tree| paused.invalidate_txn(tree));
        }
        for (tree, definition) in &define {
            if tree.set_strategy(definition.strategy.clone()) {
                tree.set_job_error(&self.context, None);
            }
        }
        for tree in truncate.iter().chain(&drop) {
            tree.reset_compaction(&self.context);
            self.versions.delete_obsolete_files();
        }
        // A new strategy or a dropped column may have work for it.
        self.context.signals.wake(Task::Compaction);
        Ok(())
    }

    /// From its return on, `maintainer` sees every change to the table but a truncation.
    pub fn set_maintainer(&self, tree: &LsmTree, maintainer: Option<Arc<dyn IndexMaintainer>>) {
        let _locked = LockedTables::lock([tree]);
        // A commit or a load that has its stamps must show first, since no maintainer will see it.
        tree.ingest.exclusively(|| self.pipeline.pause().set_maintainer(tree, maintainer));
    }

    /// Returns once no memtable and no SSTable of the table has a cell of a dropped column.
    #[cfg(feature = "cql")]
    pub fn purge_dropped_columns(&self, tree: &LsmTree) -> Result<()> {
        use crate::storage::compaction::job_for_dropped_columns;
        if !planted!(DroppedCellsStayInMemory) {
            self.flush()?;
        }
        self.compactor.exclusively(|runner| {
            while runner.run_chosen(tree, |state| job_for_dropped_columns(&state.meta))? {}
            Ok(())
        })
    }
}
