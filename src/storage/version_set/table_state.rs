//! A table at the start of a flush, a compaction or a load: what may be purged, and how new files are written.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::storage::context::Context;
use crate::storage::garbage::BlobUsage;
use crate::storage::manifest::{Compression, Run, Settings, TableMeta};
use crate::storage::memtable::Memtable;
use crate::storage::read::Version;
use crate::storage::rewrite::{OutputOptions, Purge};
use crate::storage::sstable::FileInfo;
use crate::storage::strategy::{Action, Job, discards};
use crate::threading::AtomicBool;
use crate::time::{Millis, Stamp};
use crate::vfs::FileNumber;

/// Up to so many write buffers a table is likely to stay in the page cache, where plain blocks are read in place.
pub(crate) const BUFFERS_KEPT_PLAIN: u64 = 16;

pub(crate) struct TableState {
    pub meta: TableMeta,
    pub version: Version,
    /// The time up to which expired cells may be purged.
    pub purge_time: Millis,
    /// The time that stamps and deletions are made by. It is the later one after a leap of the clock.
    pub(super) now: Millis,
    pub(super) next_stamp: Stamp,
    pub(super) awaits_ingest: bool,
    /// Its members of the compound files that are to go.
    pub due_members: BTreeSet<FileNumber>,
}

impl TableState {
    /// A file that FIFO discards might be one that hides rows of a pending load.
    pub fn allows(&self, job: &Job) -> bool {
        !(self.awaits_ingest && job.action == Action::Discard)
    }

    pub fn files(&self) -> impl Iterator<Item = &Arc<FileInfo>> {
        self.meta.runs.iter().flat_map(Run::files)
    }

    pub fn blob_usage(&self) -> BlobUsage {
        BlobUsage::of(&self.meta.runs, &self.meta.blob_files)
    }

    /// The rule for a job that reads the files `inputs`, or a memtable that is not in the version. It consumes
    /// the state, or that would keep the inputs on disk after the job has passed them.
    pub fn into_purge(self, inputs: &BTreeSet<FileNumber>) -> Purge {
        self.purge(inputs)
    }

    /// As [`into_purge`](Self::into_purge), for a caller that still needs the state.
    pub fn purge(&self, inputs: &BTreeSet<FileNumber>) -> Purge {
        let input_runs = self.version.runs_with(|file| inputs.contains(&file));
        let newest_input = input_runs.iter().map(|run| run.newest).max().unwrap_or(Stamp::MAX);
        // A long job should not keep alive the memtables that have no bearing on it.
        let with_oldest = |own: &Arc<Memtable>| (own.clone(), own.snapshot().row_stamps.oldest);
        let memtables = self.version.memtables.iter().map(with_oldest);
        let grace = self.meta.settings.grace;
        Purge {
            now: self.purge_time,
            // Without a grace, no wrong clock can make a tombstone go too soon.
            died_by: grace.map_or(self.now, |grace| self.purge_time.before(grace)),
            dropped_columns: self.meta.settings.dropped_columns.clone(),

            next_stamp: self.next_stamp,
            memtables: memtables.filter(|&(_, oldest)| oldest <= newest_input).collect(),
            runs: self.version.runs_with(|file| !inputs.contains(&file)),
            ..Purge::default()
        }
    }

    /// How many bytes of rows a job over `inputs` may write without lz4. So a growing table keeps as much plain as
    /// is likely to stay in the page cache, and only the rest is compressed.
    pub fn plain_room(&self, context: &Context, inputs: &[Arc<FileInfo>]) -> u64 {
        match self.meta.settings.compression {
            Compression::Never => return u64::MAX,
            Compression::Always => return 0,
            Compression::Cold => {}
        }
        let own = uncompressed_bytes(inputs);
        let others =
            uncompressed_bytes(self.files().chain(&self.meta.blob_files)).saturating_sub(own);
        let limit = context.config.sizes.write_buffer_bytes as u64 * BUFFERS_KEPT_PLAIN;
        let room = limit.saturating_sub(others);
        // A process with a larger budget, such as the program, must not undo the compression.
        if inputs.iter().any(|file| file.compressed) { room.min(own) } else { room }
    }

    pub fn has_blobs(&self) -> bool {
        min_blob_bytes(&self.meta.settings).is_some()
    }

    /// Blob files live long from the start, so even a flush compresses them once the table has no plain room.
    pub fn output_options<'a>(
        &self,
        context: &'a Context,
        plain_room: u64,
        cancelled: &'a AtomicBool,
    ) -> OutputOptions<'a> {
        let mut options = output_options(context, &self.meta.settings, cancelled);
        options.plain_room = plain_room.into();
        let has_compressed = self.meta.blob_files.iter().any(|file| file.compressed);
        options.blob_format.compress |= self.meta.settings.compression == Compression::Cold
            && (has_compressed || self.plain_room(context, &[]) == 0);
        options
    }
}

pub(crate) fn uncompressed_bytes<'a>(files: impl IntoIterator<Item = &'a Arc<FileInfo>>) -> u64 {
    files.into_iter().filter(|file| !file.is_packed()).map(|file| file.plain_bytes).sum()
}

/// They use lz4 only if the table compresses all.
pub(crate) fn output_options<'a>(
    context: &'a Context,
    settings: &Settings,
    cancelled: &'a AtomicBool,
) -> OutputOptions<'a> {
    let sizes = context.config.sizes;
    let format = sizes.format(settings);
    OutputOptions {
        directory: &context.directory,
        next_number: Box::new(|| context.next_file_number()),
        compound: None,
        format,
        file_bytes: sizes.file_bytes,
        apart_bytes: min_blob_bytes(settings).map_or(usize::MAX, |bytes| bytes as usize),
        blob_format: format.for_blobs(),
        plain_room: u64::MAX.into(),
        dropped_columns: settings.dropped_columns.len(),
        boundaries: Vec::new(),
        cancelled,
    }
}

/// FIFO writes each row once anyway, and must know its files' true sizes.
fn min_blob_bytes(settings: &Settings) -> Option<u32> {
    settings.apart_bytes.filter(|_| !discards(&settings.strategy))
}
