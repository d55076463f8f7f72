//! What one change does to the state, in as many bytes as that takes. The order of fields here is the file format.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::state::{ManifestState, Run, Settings, TableMeta, Totals};
use crate::error::Malformed;
use crate::storage::sstable::FileInfo;
use crate::storage::wal::{Sequence, TableId};

#[derive(Serialize, Deserialize)]
pub(super) struct Change {
    /// The new state without its tables and keyspaces. Its retired files add to the earlier ones.
    rest: ManifestState,
    keyspaces: Option<Arc<[u8]>>,
    /// A table that has `None` is dropped.
    tables: Vec<(TableId, Option<TableChange>)>,
}

#[derive(Serialize, Deserialize)]
struct TableChange {
    definition: Option<(String, Arc<[u8]>, Settings)>,
    truncated: Sequence,
    totals: Totals,
    blob_files: Vec<Files>,
    /// How many of its first runs stay as they are.
    kept_runs: usize,
    /// The others, each with its level.
    runs: Vec<(u8, Vec<Files>)>,
}

#[derive(Serialize, Deserialize)]
enum Files {
    /// By their positions before the change, among the blob files and then the runs that do not stay.
    Kept(Range<usize>),
    New(Arc<FileInfo>),
}

impl Change {
    /// Both may be the same [part](ManifestState::part) of a state.
    pub fn between(before: &ManifestState, after: &ManifestState) -> Self {
        let dropped = before.tables.keys().filter(|id| !after.tables.contains_key(id));
        let others = after
            .tables
            .iter()
            .map(|(&id, table)| (id, Some(TableChange::between(before.tables.get(&id), table))));
        Self {
            rest: ManifestState {
                keyspaces: Arc::default(),
                retired: after.retired.clone(),
                ..after.part([])
            },
            keyspaces: Some(after.keyspaces.clone()).filter(|own| *own != before.keyspaces),
            tables: dropped.map(|&id| (id, None)).chain(others).collect(),
        }
    }

    pub fn apply(self, state: ManifestState) -> Result<ManifestState, Malformed> {
        let ManifestState { changes, mut tables, keyspaces, mut retired, .. } = state;
        if changes.saturating_add(1) != self.rest.changes {
            return Err(Malformed);
        }
        for (id, change) in self.tables {
            let before = tables.remove(&id).unwrap_or_default();
            if let Some(change) = change {
                tables.insert(id, change.apply(before)?);
            }
        }
        retired.extend(&self.rest.retired);
        let keyspaces = self.keyspaces.unwrap_or(keyspaces);
        Ok(ManifestState { tables, keyspaces, retired, ..self.rest })
    }
}

impl TableChange {
    fn between(before: Option<&TableMeta>, after: &TableMeta) -> Self {
        let (blob_files, runs) =
            before.map_or((&[][..], &[][..]), |own| (&own.blob_files, &own.runs));
        let kept_runs = runs.iter().zip(&after.runs).take_while(|(old, new)| old == new).count();
        let known =
            blob_files.iter().chain(runs[kept_runs..].iter().flat_map(Run::files)).map(Arc::as_ptr);
        let positions: BTreeMap<_, _> = known.zip(0..).collect();
        let listed = |files: &[Arc<FileInfo>]| {
            let mut list = Vec::new();
            for file in files {
                match (positions.get(&Arc::as_ptr(file)), list.last_mut()) {
                    (Some(&at), Some(Files::Kept(kept))) if kept.end == at => kept.end += 1,
                    (Some(&at), _) => list.push(Files::Kept(at..at + 1)),
                    (None, _) => list.push(Files::New(file.clone())),
                }
            }
            list
        };
        let TableMeta { name, schema, settings, truncated, runs, blob_files, totals } = after;
        let is_redefined = before
            .is_none_or(|own| (&own.name, &own.schema, &own.settings) != (name, schema, settings));

        Self {
            definition: is_redefined.then(|| (name.clone(), schema.clone(), settings.clone())),
            truncated: *truncated,
            totals: *totals,
            blob_files: listed(blob_files),
            kept_runs,
            runs: runs[kept_runs..].iter().map(|run| (run.level, listed(&run.files))).collect(),
        }
    }

    fn apply(self, before: TableMeta) -> Result<TableMeta, Malformed> {
        let TableMeta { name, schema, settings, mut runs, blob_files, .. } = before;
        let others = runs.split_off(self.kept_runs.min(runs.len()));
        // Each is taken once, so that a few bad bytes cannot stand for ever more files.
        let in_runs = others.into_iter().flat_map(|run| run.files);
        let mut known: Vec<_> = blob_files.into_iter().chain(in_runs).map(Some).collect();
        let mut take = |list: Vec<Files>| {
            let mut files = Vec::new();
            for entry in list {
                match entry {
                    Files::New(file) => files.push(file),
                    Files::Kept(positions) => {
                        for kept in known.get_mut(positions).ok_or(Malformed)? {
                            files.push(kept.take().ok_or(Malformed)?);
                        }
                    }
                }
            }
            Ok::<_, Malformed>(files)
        };
        let blob_files = take(self.blob_files)?;
        for (level, list) in self.runs {
            runs.push(Run { level, files: take(list)? });
        }
        let (name, schema, settings) = self.definition.unwrap_or((name, schema, settings));
        let Self { truncated, totals, .. } = self;
        Ok(TableMeta { name, schema, settings, truncated, runs, blob_files, totals })
    }
}
