//! Which of a history's keys a report of damage gives up.
//!
//! Ranges are taken as a user would take them, by their values. The keys of lost commits are looked up
//! in the log as it was before the rot.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::ops::{Bound, Range};

use super::handle::{Handle, table_name};
use crate::admin::{Keys, Loss, Prefix, Report};
use crate::row::just_after;
use crate::schema::keys::EncodedKey;
use crate::sim::layout::{Key, TableNumber};
use crate::storage::raw::{manifest, wal};
use crate::vfs::{Directory, FileName};
use crate::{Result, Value};

/// How a row may differ from the model's.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum AllowedLoss {
    Nothing,
    /// It may lack cells, or be absent.
    Cells,
    Anything,
}

/// Each with its table's name.
#[derive(Default)]
pub(super) struct Losses {
    ranges: Vec<(String, Keys, AllowedLoss)>,
    /// What the lost commits wrote to.
    written: Vec<(String, Range<Vec<u8>>)>,
    commits: Vec<(u64, Option<u64>)>,
}

impl Losses {
    /// `None` if a power cut had torn one of the lost commits already, so that nobody knows its keys.
    pub fn new(report: &Report, sound: &Directory) -> Result<Option<Self>> {
        let mut losses = Self::default();
        for damage in &report.damage {
            for loss in &damage.losses {
                let (keys, allowed_loss) = match loss {
                    Loss::Rows { keys, uncovers: true }
                    | Loss::RangeDeletes { keys, uncovers: true } => (keys, AllowedLoss::Anything),
                    Loss::Rows { keys, .. } => (keys, AllowedLoss::Cells),
                    Loss::RangeDeletes { keys, .. } => (keys, AllowedLoss::Nothing),
                    Loss::Commits { first, last, .. } => {
                        losses.commits.push((*first, *last));
                        continue;
                    }
                };
                losses.ranges.push((
                    damage.table.clone().unwrap_or_default(),
                    keys.clone(),
                    allowed_loss,
                ));
            }
        }
        Ok((!losses.has_commits() || losses.look_up_commits(sound)?).then_some(losses))
    }

    pub fn has_commits(&self) -> bool {
        !self.commits.is_empty()
    }

    /// Returns whether all were there.
    fn look_up_commits(&mut self, sound: &Directory) -> Result<bool> {
        let ((catalog, _), mut seen) = (manifest::read(sound)?, BTreeSet::new());
        for segment in &catalog.segments {
            let bytes = sound.salvage(FileName::Log(segment.number), None)?.bytes;
            let plausible = wal::plausible_after(catalog.flushed, &catalog.segments);
            for record in wal::intact_records(segment.number, &bytes, 0, plausible) {
                let (commit, mut mutations) = (record.sequence.0, record.mutations());
                let covers = |&(first, last): &(u64, Option<u64>)| {
                    (first..=last.unwrap_or(u64::MAX)).contains(&commit)
                };
                if !self.commits.iter().any(covers) {
                    continue;
                }
                seen.insert(commit);
                while let Some(mutation) = mutations.next()? {
                    let start = mutation.key.bytes;
                    let end = mutation.range_end.map_or_else(|| just_after(start), <[u8]>::to_vec);
                    let table = catalog.tables.get(&mutation.table);
                    self.written
                        .extend(table.map(|table| (table.name.clone(), start.to_vec()..end)));
                }
            }
        }
        let mut counted = self.commits.iter().filter_map(|&(first, last)| Some(first..=last?));
        Ok(counted.all(|mut commits| commits.all(|commit| seen.contains(&commit))))
    }

    pub fn allowed_loss(&self, table: TableNumber, handle: &Handle, key: Key) -> AllowedLoss {
        let (name, mut encoded) = (table_name(table), EncodedKey::default());
        let values = (&handle.partitions.values(key.0), &handle.clusterings.values(key.1));
        let is_encoded =
            handle.table.schema().keys.encode_row::<Vec<Value>, Vec<Value>>(values, &mut encoded);
        let bytes = encoded.as_row_key().bytes.to_vec();
        if is_encoded.is_ok()
            && self.written.iter().any(|(of, keys)| *of == name && keys.contains(&bytes))
        {
            return AllowedLoss::Anything;
        }
        let admits = |bound: &Bound<Prefix>, inside: Ordering| match bound {
            Bound::Included(prefix) => {
                compare(handle, key, prefix).is_some_and(|o| o != inside.reverse())
            }
            Bound::Excluded(prefix) => compare(handle, key, prefix) == Some(inside),
            Bound::Unbounded => true,
        };
        let ranges = self.ranges.iter().filter(|(of, keys, _)| {
            *of == name
                && admits(&keys.start, Ordering::Greater)
                && admits(&keys.end, Ordering::Less)
        });
        ranges.map(|&(_, _, allowed_loss)| allowed_loss).max().unwrap_or(AllowedLoss::Nothing)
    }
}

/// Where a scan has `key`, against the keys that begin with `prefix`. `None` if that makes no sense.
fn compare(handle: &Handle, key: Key, prefix: &Prefix) -> Option<Ordering> {
    let values: Vec<_> = prefix.iter().map(|(_, value)| value.clone()).collect();
    let (partition, clustering) = values.split_at_checked(handle.layout.partition.len())?;
    let [own, other] = [key.0, handle.partitions.number(partition)?].map(usize::from);
    let mut order = handle.order[own].cmp(&handle.order[other]);
    let columns = handle.clusterings.values(key.1).iter().zip(clustering);
    for (pair, &(_, descending)) in columns.zip(&handle.layout.clustering) {
        let ascending = match pair {
            (Value::BigInt(own), Value::BigInt(other)) => own.cmp(other),
            (Value::Text(own), Value::Text(other)) => own.cmp(other),
            (Value::Blob(own), Value::Blob(other)) => own.cmp(other),
            _ => return None,
        };
        order = order.then(if descending { ascending.reverse() } else { ascending });
    }
    Some(order)
}
