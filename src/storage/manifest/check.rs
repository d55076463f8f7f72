//! What must hold of a manifest. A checksum shows that the bytes are those written, not that they
//! make sense, and the engine computes with them freely.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{ManifestState, Run, TableMeta};
use crate::vfs::FileNumber;

/// No count of commits, files or bytes written gets this far, so each has room to grow.
const MAX_COUNT: u64 = 1 << 62;
/// Nor do the sizes of all files together, so each can be multiplied.
const MAX_SIZE: u64 = 1 << 54;

impl ManifestState {
    /// Whether its numbers agree with each other.
    pub fn is_consistent(&self) -> bool {
        let (mut numbers, mut names) = (BTreeSet::new(), BTreeSet::new());
        let sstables = self.tables.values().flat_map(TableMeta::files).map(|file| file.number);
        let Some(compounds) = self.compound_files() else { return false };
        let mut files =
            self.segments.iter().map(|segment| segment.number).chain(sstables).chain(compounds);
        files.all(|number| number <= self.last_file && numbers.insert(number))
            && self.tables.iter().all(|(&id, table)| {
                id <= self.last_table
                    && table.truncated <= self.durable
                    && names.insert(&table.name)
                    && table.has_its_blob_files()
            })
            && self.flushed <= self.durable
            && self.time.is_consistent()
            && self.has_room_to_count()
    }

    /// `None` unless the members of each lie apart inside it, and agree on its length.
    fn compound_files(&self) -> Option<BTreeSet<FileNumber>> {
        let mut members = BTreeMap::<_, Vec<_>>::new();
        for file in self.tables.values().flat_map(TableMeta::files) {
            if let Some(place) = file.compound {
                members.entry(place.file).or_default().push((file.extent(), place.file_bytes));
            }
        }
        for own in members.values_mut() {
            own.sort_by_key(|(extent, _)| extent.start);
            let fits =
                |(extent, bytes): &(Range<u64>, u64)| extent.end <= *bytes && *bytes == own[0].1;
            (own.iter().all(fits) && own.is_sorted_by(|a, b| a.0.end <= b.0.start)).then_some(())?;
        }
        Some(members.into_keys().collect())
    }

    fn has_room_to_count(&self) -> bool {
        let totals = self.tables.values().map(|table| table.totals).chain([self.totals]);
        let written = totals.map(|totals| totals.writes).flat_map(|writes| {
            [writes.flush_bytes, writes.compaction_bytes, writes.load_bytes, writes.manifest_bytes]
        });
        let sstables = self.tables.values().flat_map(TableMeta::files);
        let sizes = sstables
            .flat_map(|file| file.blob_refs.values().copied().chain([file.plain_bytes, file.rows]));
        let sizes = sizes.chain(self.files().map(|(_, bytes)| bytes));
        written.chain([self.last_file.0, self.durable.0]).all(|count| count < MAX_COUNT)
            && sizes.fold(0, u64::saturating_add) < MAX_SIZE
    }

    /// A repair can put this right, since the files know their own keys.
    pub(super) fn has_keys_in_order(&self) -> bool {
        let mut runs = self.tables.values().flat_map(|table| &table.runs);
        runs.all(|run| run.is_sorted() && run.files.iter().all(|file| file.start < file.end))
    }
}

impl TableMeta {
    fn has_its_blob_files(&self) -> bool {
        let listed: BTreeSet<_> = self.blob_files.iter().map(|file| file.number).collect();
        listed == self.live_blob_files()
            && self.blob_files.iter().all(|file| file.is_blob_file && file.blob_refs.is_empty())
            && self.runs.iter().flat_map(Run::files).all(|file| !file.is_blob_file)
    }
}

impl Run {
    /// Whether it has files, and they are in order and apart.
    pub(crate) fn is_sorted(&self) -> bool {
        !self.files.is_empty() && self.files.is_sorted_by(|a, b| a.end <= b.start)
    }
}
