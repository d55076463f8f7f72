//! Every way in which the set of files and tables can change.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::stats::WriteStats;
use crate::storage::context::Context;
use crate::storage::lsm_tree::LsmTree;
use crate::storage::manifest::{ManifestState, Run, Settings, TableMeta};
use crate::storage::memtable::Memtable;
use crate::storage::sstable::{FileInfo, bytes_of};
use crate::storage::strategy::{Action, Job, LAST_LEVEL, Strategy, discards};
use crate::storage::wal::{SegmentInfo, Sequence, TableId};
use crate::time::Millis;
use crate::vfs::FileNumber;

/// What the table layer says of a table.
#[derive(Clone)]
pub(crate) struct Definition {
    pub schema: Arc<[u8]>,
    pub settings: Settings,
    /// `None` if the settings name one that this program has not supplied.
    pub strategy: Option<Arc<dyn Strategy>>,
}

impl Definition {
    fn store_in(&self, table: &mut TableMeta) {
        table.schema = self.schema.clone();
        table.settings = self.settings.clone();
    }
}

/// One change of the manifest, which is whole or absent. An empty one writes a checkpoint that no change is appended to.
#[derive(Default)]
pub(crate) struct VersionEdit<'a> {
    pub new_segment: Option<SegmentInfo>,
    /// The commits up to this one are in SSTables now, and these log segments are no longer needed.
    pub flushed: Option<(Sequence, &'a [FileNumber])>,
    pub keyspaces: Option<Arc<[u8]>>,
    pub new_table: Option<(&'a str, &'a Definition)>,
    pub tables: Vec<(&'a LsmTree, TableEdit<'a>)>,
    /// No compound file so far may keep a dead member.
    pub erases: bool,
}

pub(crate) enum TableEdit<'a> {
    Flush {
        memtable: &'a Arc<Memtable>,
        files: Vec<Arc<FileInfo>>,
    },
    /// Those of the outputs that are inputs too have only moved.
    Compact {
        job: &'a Job,
        outputs: &'a [Arc<FileInfo>],
    },
    Ingest {
        files: Vec<Arc<FileInfo>>,
        written: WriteStats,
    },
    Alter(&'a Definition),
    Truncate,
    Drop,
}

impl<'a> VersionEdit<'a> {
    pub fn of(tree: &'a LsmTree, edit: TableEdit<'a>) -> Self {
        Self { tables: vec![(tree, edit)], ..Self::default() }
    }

    pub(super) fn is_empty(&self) -> bool {
        let Self { new_segment, flushed, keyspaces, new_table, tables, erases } = self;
        new_segment.is_none()
            && flushed.is_none()
            && keyspaces.is_none()
            && new_table.is_none()
            && tables.is_empty()
            && !erases
    }

    /// Returns whether there is anything to write, as there is not for a compaction that came too late.
    /// `manifest` need only be the part with the edit's tables.
    pub(super) fn apply(&self, manifest: &mut ManifestState, context: &Context) -> Result<bool> {
        manifest.segments.extend(self.new_segment);
        if let Some((last, segments)) = self.flushed {
            debug_assert!(last >= manifest.flushed, "memtable sets are flushed out of order");
            manifest.flushed = last;
            manifest.segments.retain(|segment| !segments.contains(&segment.number));
        }
        self.keyspaces.iter().for_each(|keyspaces| manifest.keyspaces = keyspaces.clone());
        if let Some((name, definition)) = self.new_table {
            let id = manifest.last_table.0.checked_add(1);
            manifest.last_table =
                TableId(id.ok_or_else(|| Error::invalid("too many tables have been created"))?);
            let table = manifest.tables.entry(manifest.last_table).or_default();
            table.name = name.to_owned();
            definition.store_in(table);
        }
        let (mut erases, mut stale, mut current) = (self.erases, Vec::new(), Vec::new());
        for (tree, edit) in &self.tables {
            let Some(table) =
                manifest.tables.get_mut(&tree.id).filter(|table| edit.is_current(tree, table))
            else {
                if !matches!(edit, TableEdit::Flush { .. } | TableEdit::Compact { .. }) {
                    context.discard(edit.new_files());
                    return Err(tree.dropped_error());
                }
                stale.push(edit);
                continue;
            };
            current.push(edit);
            erases |= edit.erases(table);
            edit.apply(tree, table, context);
            if let TableEdit::Drop = edit {
                manifest.totals.writes += table.totals.writes;
                manifest.totals.reads += tree.reads();
                manifest.tables.remove(&tree.id);
            }
        }
        if !stale.is_empty() {
            let kept = current.iter().flat_map(|edit| edit.new_files());
            let kept: BTreeSet<_> = kept.map(|file| file.file()).collect();
            let files = stale.iter().flat_map(|edit| edit.new_files());
            context.discard(files.filter(|file| !kept.contains(&file.file())));
        }
        if erases || !stale.is_empty() {
            manifest.erase_through = context.last_file_number();
        }
        Ok(stale.is_empty() || !current.is_empty() || self.flushed.is_some())
    }
}

impl TableEdit<'_> {
    /// False for a flush or a compaction whose table was truncated while it ran, or has left FIFO.
    fn is_current(&self, tree: &LsmTree, table: &TableMeta) -> bool {
        match self {
            Self::Flush { memtable, .. } => {
                tree.version.load().memtables.iter().any(|own| Arc::ptr_eq(own, memtable))
                    || planted!(FlushAfterTruncation)
            }
            Self::Compact { job, .. } => {
                let inputs = job.numbers();
                (job.action != Action::Discard || discards(&table.settings.strategy))
                    && table.files().any(|file| inputs.contains(&file.number))
            }
            _ => true,
        }
    }

    /// Whether it drops values that must then leave the disk, whatever compound files hold them.
    fn erases(&self, table: &TableMeta) -> bool {
        let dropped = table.settings.dropped_columns.len();
        match self {
            Self::Truncate | Self::Drop => true,
            Self::Alter(definition) => definition.settings.dropped_columns.len() > dropped,
            Self::Compact { job, .. } => {
                job.files.iter().any(|file| file.dropped_columns < dropped)
            }
            Self::Flush { .. } | Self::Ingest { .. } => false,
        }
    }

    fn new_files(&self) -> Vec<&Arc<FileInfo>> {
        match self {
            Self::Flush { files, .. } | Self::Ingest { files, .. } => files.iter().collect(),
            Self::Compact { job, outputs } => {
                let inputs = job.numbers();
                outputs.iter().filter(|file| !inputs.contains(&file.number)).collect()
            }
            _ => Vec::new(),
        }
    }

    fn apply(&self, tree: &LsmTree, table: &mut TableMeta, context: &Context) {
        let new_bytes = bytes_of(self.new_files());
        match self {
            Self::Flush { memtable, files } => {
                table.totals.writes += memtable.written();
                table.add_flushed(files.clone());
            }
            Self::Compact { job, outputs } => {
                table.totals.writes.compaction_bytes += new_bytes;
                let blob_files = self.new_files().into_iter().filter(|file| file.is_blob_file);
                table.blob_files.extend(blob_files.cloned());
                let others = outputs.iter().filter(|file| !file.is_blob_file);
                job.apply(&mut table.runs, &Vec::from_iter(others.cloned()));
            }
            Self::Ingest { files, written } => {
                table.totals.writes += *written;
                table.totals.writes.load_bytes += new_bytes;
                if let Some(run) = table.adopt(files.clone()) {
                    let level = level_for(&run, &table.runs, context.config.sizes.file_bytes);
                    table.runs.push(Run { level, ..run });
                }
            }
            Self::Alter(definition) => definition.store_in(table),
            Self::Truncate | Self::Drop => {
                table.runs.clear();
                table.truncated = context.log.appended();
                table.totals.writes += tree.unflushed();
            }
        }
    }

    /// Whether a row that was dead may show afterwards. A merge can do that only in a table that takes callers'
    /// timestamps: it may purge a tombstone that died by the time `purged_by`, while a write under that arrives.
    pub(super) fn may_revive(&self, purged_by: Option<Millis>) -> bool {
        let may_be_purged = |death| purged_by.is_some_and(|by| death <= by);
        match self {
            Self::Flush { memtable, .. } => may_be_purged(memtable.first_write()),
            Self::Compact { job, .. } => {
                job.action == Action::Discard
                    || job.files.iter().any(|file| may_be_purged(file.first_death))
            }
            Self::Ingest { .. } | Self::Alter(_) | Self::Truncate | Self::Drop => true,
        }
    }

    /// Changes the memtables that readers see, in the same step as the files.
    pub(super) fn edit_memtables(&self, memtables: &mut Vec<Arc<Memtable>>) {
        match self {
            Self::Flush { memtable, .. } => memtables.retain(|own| !Arc::ptr_eq(own, memtable)),
            // A reader whose version lacks the load must see no later write either. So the memtable of that
            // version takes no more. The load has seen to it that it is empty.
            Self::Ingest { .. } => memtables[0] = Arc::default(),
            Self::Truncate => *memtables = vec![Arc::default()],
            Self::Drop => memtables.clear(),
            Self::Compact { .. } | Self::Alter(_) => {}
        }
    }
}

/// Level 0 is merged whole. So a large load goes to the deepest free level if it can stay there unread:
/// if it overlaps nothing, or makes a better last level than any other run.
fn level_for(loaded: &Run, runs: &[Run], file_bytes: u64) -> u8 {
    let is_free = |level: &u8| runs.iter().all(|run| run.level != *level);
    let is_apart = |run: &Run| loaded.files.iter().all(|f| run.overlapping(f.keys()).is_empty());
    let bytes = loaded.plain_bytes();
    let is_largest = is_free(&LAST_LEVEL) && runs.iter().all(|run| run.plain_bytes() <= bytes);
    let stays = bytes >= file_bytes && (is_largest || runs.iter().all(is_apart));
    (1..=LAST_LEVEL).rfind(is_free).filter(|_| stays).unwrap_or(0)
}
