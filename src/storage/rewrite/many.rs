//! Writes the files of many tables at once. The small ones go into compound files, since a file of its own costs
//! more than thousands of rows do.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::error::Result;
use crate::storage::sstable::{CompoundWriter, FileInfo};
use crate::threading::{AtomicBool, LeafMutex, Taken};
use crate::vfs::{Directory, FileNumber};

type Files = Vec<Arc<FileInfo>>;

/// The compound file that is to take an item's SSTables, if any.
pub(crate) type Compound<'a> = Option<&'a LeafMutex<CompoundWriter>>;

#[derive(Debug, Clone, Copy)]
pub(crate) struct CompoundSizes {
    /// Fewer small SSTables than this are files of their own, whose space comes back without a rewrite.
    pub least_members: usize,
    /// Up to so many plain bytes an SSTable is small.
    pub member_bytes: u64,
    /// With so many plain bytes a compound file is full.
    pub file_bytes: u64,
}

pub(crate) struct Destination<'a> {
    pub directory: &'a Directory,
    pub next_number: Box<dyn Fn() -> FileNumber + Sync + 'a>,
    pub sizes: CompoundSizes,
    pub helpers: Taken<'a>,
}

/// The positions of the items that one thread writes, and whether they share a compound file.
type Group = (Vec<usize>, bool);

impl CompoundSizes {
    fn groups(self, bytes: &[u64]) -> Vec<Group> {
        let is_small = |bytes: &u64| *bytes <= self.member_bytes;
        let are_many = bytes.iter().filter(|own| is_small(own)).count() >= self.least_members;
        let (mut groups, mut members, mut filled) = (Vec::new(), Vec::new(), 0);
        for (position, bytes) in bytes.iter().enumerate() {
            if !are_many || !is_small(bytes) {
                groups.push((vec![position], false));
                continue;
            }
            members.push(position);
            filled += bytes;
            if filled >= self.file_bytes {
                groups.push((std::mem::take(&mut members), true));
                filled = 0;
            }
        }
        groups.extend((!members.is_empty()).then_some((members, true)));
        groups
    }
}

impl Destination<'_> {
    /// Returns the new files of each item, synced. `bytes` is about how many plain bytes an item has. After an
    /// error no file is left behind.
    pub fn write_each<I: Sync>(
        &self,
        items: &[I],
        bytes: impl Fn(&I) -> u64,
        write: impl Fn(&I, Compound<'_>) -> Result<Files> + Sync,
    ) -> Result<Vec<Files>> {
        let groups = self.sizes.groups(&Vec::from_iter(items.iter().map(bytes)));
        let has_failed = AtomicBool::new(false);
        let written = self.helpers.map("widerow-flush", &groups, |(positions, is_compound)| {
            let mut outputs = Vec::new();
            let own = positions.iter().map(|&position| &items[position]);
            let result = match has_failed.load(Relaxed) {
                true => Ok(()),
                false => self.write_group(own, *is_compound, &write, &mut outputs),
            };
            (outputs, result.inspect_err(|_| has_failed.store(true, Relaxed)))
        });
        let (mut all, mut result) = (vec![Files::new(); items.len()], Ok(()));
        for ((positions, _), (outputs, own)) in groups.iter().zip(written) {
            positions.iter().zip(outputs).for_each(|(&position, files)| all[position] = files);
            result = result.and(own);
        }
        if result.is_err() {
            let names: BTreeSet<_> = all.iter().flatten().map(|own| own.file_name()).collect();
            names.into_iter().for_each(|name| self.directory.discard(name));
        }
        result.map(|()| all)
    }

    fn write_group<I>(
        &self,
        items: impl Iterator<Item = I>,
        is_compound: bool,
        write: impl Fn(I, Compound<'_>) -> Result<Files>,
        outputs: &mut Vec<Files>,
    ) -> Result<()> {
        let compound =
            is_compound.then(|| LeafMutex::new(CompoundWriter::new((self.next_number)())));
        for item in items {
            outputs.push(write(item, compound.as_ref())?);
        }
        let Some(compound) = compound else { return Ok(()) };
        compound.lock().finish(self.directory, outputs.iter_mut().flatten())
    }
}
