//! Replays the log after a crash, and flushes it. So nothing is ever appended after a torn tail, and nothing
//! is shown that exists only in the page cache.

use super::Store;
use crate::error::{Error, ErrorKind, Malformed, Result};
use crate::row::{BlobRef, StoredRow};
use crate::storage::context::report;
use crate::storage::manifest::ManifestState;
use crate::storage::wal::{self, HEADER_BYTES, Mutations, Replayed, SegmentInfo, Sequence, Status};
use crate::vfs::{Directory, FileName};

impl Store {
    pub(super) fn recover(&self) -> Result<()> {
        let context = &*self.context;
        let manifest = self.versions.manifest(ManifestState::clone);
        let durable = manifest.durable_with(Status::read(&context.directory)?.marker);
        // Damage must be found before anything is changed.
        let known = (manifest.flushed, durable);
        let replayed =
            wal::replay(&context.directory, &manifest.segments, known, None, |_, _| Ok(()))?;
        let logs = || manifest.segments.iter().map(|segment| segment.number);
        self.flusher.begin_recovery(replayed, logs().collect());
        self.replay_within_budget(&manifest, replayed.last)?;
        if !manifest.segments.is_empty() {
            let commits = replayed.last.0 - manifest.flushed.0;
            report!(context, info, commits, "recovering from the write-ahead log");
        }
        if planted!(PageCacheTrusted) {
            logs().try_for_each(|log| self.directory().open(FileName::Log(log))?.sync())?;
            context.log.note_flushed(replayed.last, &[]);
            return Ok(());
        }
        match self.flusher.flush_frozen() {
            // Reads can still be served. The first write tries the flush again.
            Err(full) if full.kind() == ErrorKind::StorageFull && self.secure_log()? => {
                context.log.set_failure(Some(full));
                Ok(())
            }
            other => other,
        }
    }

    /// The log may be that of a larger budget, so full memtables are flushed after each segment. The last ones are
    /// left frozen.
    fn replay_within_budget(&self, manifest: &ManifestState, last: Sequence) -> Result<()> {
        let (mut unflushed, mut has_room) = (Vec::new(), !planted!(PageCacheTrusted));
        for segment in &manifest.segments {
            let reached = self.context.log.appended();
            if reached < last {
                if has_room && self.pipeline.pause().are_memtables_full() {
                    self.pipeline.pause().freeze_replayed(std::mem::take(&mut unflushed));
                    has_room = match self.flusher.flush_part_of_log() {
                        Err(full) if full.kind() == ErrorKind::StorageFull => false,
                        other => other.map(|()| true)?,
                    };
                }
                let (own, known) = (std::slice::from_ref(segment), (reached, reached));
                self.replay_log(manifest, (self.directory(), own), known, last)?;
            }
            unflushed.push(segment.number);
        }
        self.pipeline.pause().freeze_replayed(unflushed);
        // The second reading must give all that the first has.
        if self.context.log.appended() == last {
            Ok(())
        } else {
            Err(Error::damage(format_args!(
                "the log of {} changed while it was read",
                self.directory().path().display()
            )))
        }
    }

    /// Syncs the log, and returns whether the disk then holds every commit that was replayed. The
    /// sync alone does not prove it: one that failed earlier may have left pages only in the cache.
    fn secure_log(&self) -> Result<bool> {
        let manifest = self.versions.manifest(|manifest| manifest.part([]));
        for segment in &manifest.segments {
            let file = self.directory().open(FileName::Log(segment.number))?;
            file.sync()?;
            if file.evict().is_err() {
                return Ok(false);
            }
        }
        let known = (manifest.flushed, manifest.durable);
        let replayed =
            wal::replay(self.directory(), &manifest.segments, known, None, |_, _| Ok(()))?;
        Ok(replayed.last == self.context.log.appended())
    }

    /// Applies the commits in these segments to the memtables. `known` is as for [`wal::replay`].
    pub(super) fn replay_log(
        &self,
        manifest: &ManifestState,
        (logs, segments): (&Directory, &[SegmentInfo]),
        known: (Sequence, Sequence),
        until: Sequence,
    ) -> Result<Replayed> {
        let mut paused = self.pipeline.pause();
        let apply = |sequence, mut mutations: Mutations<'_>| {
            let mut header_bytes = HEADER_BYTES;
            while let Some(mutation) = mutations.next()? {
                let header_bytes = std::mem::take(&mut header_bytes);
                let Some(table) = manifest.tables.get(&mutation.table) else { continue };
                if sequence > table.truncated || planted!(ReplayIgnoresTruncation) {
                    self.restore_time_from(mutation.row)?;
                    paused.replay(&mutation, header_bytes)?;
                }
            }
            Ok(())
        };
        let replayed = wal::replay(logs, segments, known, Some(until), apply)?;
        self.context.log.note_appended(replayed.last);
        Ok(replayed)
    }

    /// It also checks the row, since a memtable trusts those that it holds.
    fn restore_time_from(&self, row: &[u8]) -> Result<(), Malformed> {
        if BlobRef::is(row) {
            return Err(Malformed);
        }
        let row = StoredRow::parse(row)?;
        let mut cells = row.cells();
        while cells.next()?.is_some() {}
        let stamps = &self.context.stamps;
        stamps.clock.replay(row.written().unwrap_or_else(|| row.stamp().millis()));
        if row.written().is_none() {
            stamps.raise_last(stamps.last().max(row.stamp()));
        }
        Ok(())
    }
}
