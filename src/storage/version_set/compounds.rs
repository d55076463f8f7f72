//! How much of each compound file is still needed.

use std::collections::BTreeMap;

use crate::storage::sstable::FileInfo;
use crate::vfs::{FileName, FileNumber};

/// The compound files that the manifest names, or a reader holds a member of. Its functions ignore other files.
#[derive(Default)]
pub(super) struct Compounds(BTreeMap<FileNumber, Usage>);

#[derive(Default)]
struct Usage {
    bytes: u64,
    /// Of the members that the manifest names.
    live_bytes: u64,
    /// Those members, and the replaced ones that a reader may still hold.
    members: usize,
}

impl Compounds {
    pub fn add(&mut self, file: &FileInfo) {
        if let Some(place) = file.compound {
            let usage = self.0.entry(place.file).or_default();
            usage.bytes = place.file_bytes;
            usage.live_bytes += file.bytes;
            usage.members += 1;
        }
    }

    /// The manifest no longer names it.
    pub fn retire(&mut self, file: &FileInfo) {
        self.0.entry(file.file()).and_modify(|usage| usage.live_bytes -= file.bytes);
    }

    /// No reader holds it either. Returns whether its file can go, as one of its own always can.
    pub fn release(&mut self, file: &FileInfo) -> bool {
        let Some(usage) = self.0.get_mut(&file.file()) else { return true };
        usage.members -= 1;
        (usage.members == 0 || planted!(CompoundRemovedEarly) && usage.members == 1)
            && self.0.remove(&file.file()).is_some()
    }

    pub fn contains(&self, name: FileName) -> bool {
        name.number().is_some_and(|number| self.0.contains_key(&number))
    }

    pub fn dead_bytes(&self) -> u64 {
        self.0.values().map(|usage| usage.bytes - usage.live_bytes).sum()
    }

    /// Whether this member is to be moved, so that its file can go.
    pub fn is_due(&self, file: &FileInfo, erase_through: FileNumber) -> bool {
        self.0.get(&file.file()).is_some_and(|&Usage { bytes, live_bytes, .. }| {
            live_bytes <= bytes / 2 || live_bytes < bytes && file.file() <= erase_through
        })
    }
}
