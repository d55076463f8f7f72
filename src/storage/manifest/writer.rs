//! Writes the manifest and its mirror: whole under other names, or one change at their ends.

use super::change::Change;
use super::{ManifestState, records};
use crate::error::Result;
use crate::vfs::{Directory, File, FileName};

/// A draft's name, and the one that it is published under.
pub(super) type Rename = [FileName; 2];

pub(super) const MANIFEST: Rename = [FileName::ManifestDraft, FileName::Manifest];
pub(super) const MIRROR: Rename = [FileName::MirrorDraft, FileName::Mirror];

/// Changes may take this many times the bytes of their checkpoint. So checkpoints add half to what they write.
const CHANGES_PER_CHECKPOINT: usize = 2;

/// A manifest that is durable under another name, and changes nothing until it is published.
pub(crate) struct PendingManifest<'a> {
    directory: &'a Directory,
    renames: &'static [Rename],
    files: Vec<File>,
    len: usize,
}

impl<'a> PendingManifest<'a> {
    /// Also makes the names of all new files durable, before the manifest can refer to them.
    pub fn write(directory: &'a Directory, state: &ManifestState) -> Result<Self> {
        Self::of(directory, &records::checkpoint(state, false)?, &[MANIFEST, MIRROR])
    }

    /// As [`write`](Self::write), for one that changes will be appended to.
    pub fn write_growing(directory: &'a Directory, state: &ManifestState) -> Result<Self> {
        Self::of(directory, &records::checkpoint(state, true)?, &[MANIFEST, MIRROR])
    }

    pub(super) fn of(
        directory: &'a Directory,
        bytes: &[u8],
        renames: &'static [Rename],
    ) -> Result<Self> {
        let mut files = Vec::new();
        for &[draft, _] in renames {
            let file = files.push_mut(directory.create(draft)?);
            file.write_at(0, bytes)?;
            if !planted!(ManifestUnsynced) {
                file.sync()?;
            }
        }
        sync_names(directory)?;
        Ok(Self { directory, renames, files, len: bytes.len() })
    }

    /// With the mirror's.
    pub fn bytes(&self) -> u64 {
        (self.len * self.files.len()) as u64
    }

    /// After an error, the next open may find either this manifest or the one before. Only a growing
    /// one may be appended to.
    pub fn publish(self) -> Result<ManifestWriter> {
        let Self { directory, renames, mut files, len } = self;
        for (&[draft, name], file) in renames.iter().zip(&mut files) {
            directory.rename_open(file, draft, name)?;
            if planted!(ManifestUnsynced) {
                file.sync()?;
            }
        }
        if !skips_last_sync() {
            directory.sync()?;
        }
        Ok(ManifestWriter { files, len, checkpoint_len: len })
    }
}

fn sync_names(directory: &Directory) -> Result<()> {
    if planted!(LogNameUnsynced in scope) { Ok(()) } else { directory.sync() }
}

fn skips_last_sync() -> bool {
    [planted!(LogRemovedEarly in scope), planted!(InputsRemovedEarly in scope)].contains(&true)
}

/// Appends to a manifest that this process has published. So nothing ever follows a torn change, or one that
/// only the page cache has.
pub(crate) struct ManifestWriter {
    /// The manifest comes before its mirror.
    files: Vec<File>,
    len: usize,
    checkpoint_len: usize,
}

/// A change for which both files have room, and which changes nothing until it is appended.
pub(crate) struct PendingChange(Vec<u8>);

impl ManifestWriter {
    /// With the mirror's.
    pub fn bytes(&self) -> u64 {
        (self.len * self.files.len()) as u64
    }

    /// `least` is how many bytes of changes even the smallest checkpoint may have.
    pub fn needs_checkpoint(&self, least: usize) -> bool {
        self.len - self.checkpoint_len >= least.max(CHANGES_PER_CHECKPOINT * self.checkpoint_len)
            || self.len as u64 > super::MAX_BYTES / 2
    }

    /// It is here that a full disk shows. It also makes the names of new files durable.
    pub fn prepare(
        &self,
        directory: &Directory,
        [before, after]: [&ManifestState; 2],
        has_new_files: bool,
    ) -> Result<PendingChange> {
        let record = records::change(&Change::between(before, after), self.len)?;
        self.files.iter().try_for_each(|file| file.allocate((self.len + record.len()) as u64))?;
        if has_new_files {
            sync_names(directory)?;
        }
        Ok(PendingChange(record))
    }

    /// Returns the bytes written. After an error, the next open may or may not find the change.
    pub fn append(&mut self, PendingChange(record): PendingChange) -> Result<u64> {
        for file in &self.files {
            file.write_at(self.len as u64, &record)?;
            if !skips_last_sync() {
                file.sync()?;
            }
        }
        self.len += record.len();
        Ok((record.len() * self.files.len()) as u64)
    }
}
