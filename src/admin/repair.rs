//! Replaces each damaged file by one that holds what was intact in it.
//!
//! It is one change of files like any other: the new files are synced, then the manifest is
//! published, and only then do the originals go. Before that they get a second name in a directory
//! of their own, beside the report. So a crash leaves the database as it was, or repaired.
//!
//! The blob reference of a large row that is lost becomes tombstones, so that what the row hid stays hidden.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::examine::{self, Examined};
use super::log::{Log, TornTailPolicy};
use super::manifests::{self, Known};
use super::report::{Progress, Report};
use super::strays;
use super::text::counted;
use crate::error::{Error, ErrorKind, Malformed, Result};
use crate::options::Options;
use crate::row::{BlobRef, Cell, MergedRow, State};
use crate::storage::raw::manifest::{ManifestState, PendingManifest, Run, TableMeta};
use crate::storage::raw::sstable::{Entry, FileInfo, Format, SsTableWriter, VerifyEvent};
use crate::storage::raw::wal::{self, Intact, Record};
use crate::time::{Millis, Stamp};
use crate::vfs::{Directory, FileName, FileNumber};

pub(crate) fn repair_in(
    directory: &Directory,
    policy: TornTailPolicy,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    // Looks before locking, so that a refusal leaves no trace.
    known_or_refusal(directory, &mut Report::default())?;
    let _lock = directory.lock()?;
    let mut report = Report::default();
    let known = known_or_refusal(directory, &mut report)?;

    let present = directory.files()?;
    let mut next = known.catalog.clone();
    next.changes = next.changes.saturating_add(1);
    next.last_file = present.iter().filter_map(|name| name.number()).fold(next.last_file, Ord::max);
    let mut repair = Repair {
        directory,
        known: &known,
        next,
        salvaged: BTreeMap::new(),
        damaged: BTreeSet::new(),
        created: Vec::new(),
        aside: None,
    };
    let prepared = repair.prepare(&present, policy, &mut report, progress).inspect_err(|_| {
        repair.created.iter().for_each(|&name| directory.discard(name));
        repair.aside.iter().for_each(Directory::discard_all);
    });
    if let Some((draft, replaced)) = prepared? {
        if planted!(RepairRemovesEarly) {
            replaced.iter().for_each(|&name| directory.discard(name));
        }
        draft.publish()?;
        replaced.into_iter().for_each(|name| directory.discard(name));
    }
    Ok(report)
}

fn known_or_refusal(directory: &Directory, report: &mut Report) -> Result<Known> {
    manifests::examine(directory, report)?.ok_or_else(|| {
        let message = format!(
            "cannot repair {}: the manifest and its mirror are both lost, and only they hold the \
             schemas. Nothing was changed. Restore a backup; `widerow inspect` still prints each file",
            directory.path().display()
        );
        Error::new(ErrorKind::Corruption, message)
    })
}

struct Repair<'a> {
    directory: &'a Directory,
    known: &'a Known,
    next: ManifestState,
    /// For each damaged blob file, the new one in which each key's row has survived.
    salvaged: BTreeMap<FileNumber, BTreeMap<Vec<u8>, FileNumber>>,
    /// The files of the SSTables that have been rewritten. A compound one may stay for its other members.
    damaged: BTreeSet<FileName>,
    /// What to take back if preparing fails. Every original is still in its place then.
    created: Vec<FileName>,
    aside: Option<Directory>,
}

impl<'a> Repair<'a> {
    /// Does all that comes before the new manifest, and returns that and the files that it replaces.
    /// `None` if there is no damage.
    fn prepare(
        &mut self,
        present: &BTreeSet<FileName>,
        policy: TornTailPolicy,
        report: &mut Report,
        progress: &mut dyn FnMut(Progress),
    ) -> Result<Option<(PendingManifest<'a>, BTreeSet<FileName>)>> {
        let log = Log::read(self.directory, self.known)?;
        let mut found = log.examine(policy, report);
        // Before any file of ours can look like one.
        let strays = strays::examine(self.directory, self.known, &found.later)?;
        if !found.damage.is_empty() {
            self.rewrite_log(&log)?;
        }
        drop(log);
        found.damage.extend(strays);
        found.add_to(report);
        examine::each_sstable(self.directory, self.known, progress, |examined| {
            // Blob files come first, so it is known by now which blob references must change.
            let mut claimed = examined.file.info.blob_refs.keys();
            if !examined.damage.is_empty() || claimed.any(|file| self.salvaged.contains_key(file)) {
                self.rewrite_sstable(&examined)?;
            }
            examined.add_to(report);
            Ok(())
        })?;
        if report.damage.is_empty() && report.stranded_commits == 0 {
            return Ok(None);
        }
        self.next.tables.values_mut().for_each(|table| part_overlapping_files(&mut table.runs));
        self.next.tables.values_mut().for_each(TableMeta::forget_dead_blob_files);

        let replaced = self.replaced_among(present, report);
        let mut originals = &replaced | &self.damaged;
        originals.extend([FileName::Manifest, FileName::Mirror]);
        if report.stranded_commits > 0 {
            // The next open drops them, and removes the log.
            let segments = &self.known.catalog.segments;
            originals.extend(segments.iter().map(|segment| FileName::Log(segment.number)));
        }
        self.set_aside(&(&originals & present), report)?;
        if report.damage.is_empty() {
            return Ok(None);
        }
        if !planted!(RepairKeepsIndexes) {
            self.doubt_derived_tables()?;
        }
        self.created.extend([FileName::ManifestDraft, FileName::MirrorDraft]);
        Ok(Some((PendingManifest::write(self.directory, &self.next)?, replaced)))
    }

    /// An index or a view may have lost other rows than its base has, so the next open fills it anew.
    fn doubt_derived_tables(&mut self) -> Result<()> {
        for (table, schema) in self.next.tables.values_mut().zip(self.known.schemas.values()) {
            let mut schema = schema.clone();
            if let Some(derivation) = &mut schema.derivation {
                derivation.is_built = false;
                table.schema = schema.to_bytes()?;
            }
        }
        Ok(())
    }

    fn new_file(&mut self, name: fn(FileNumber) -> FileName) -> FileNumber {
        self.next.last_file = FileNumber(self.next.last_file.0.saturating_add(1));
        self.created.push(name(self.next.last_file));
        self.next.last_file
    }

    /// Numbers the intact commits anew, without gaps. They come after every truncation, so what one
    /// has removed is left out. The next open replays them.
    fn rewrite_log(&mut self, log: &Log<'_>) -> Result<()> {
        let catalog = &self.known.catalog;
        let copy = |intact: Intact<'_>| {
            let (mut record, mut mutations) = (Record::default(), intact.mutations());
            while let Some(mutation) = mutations.next()? {
                let table = catalog.tables.get(&mutation.table);
                if table.is_some_and(|table| {
                    intact.sequence > table.truncated || planted!(RepairRevivesTruncated)
                }) {
                    record.push_copy(&mutation);
                }
            }
            Ok((!record.is_empty()).then_some(record))
        };
        self.next.flushed = catalog.durable;
        self.next.segments.clear();
        for records in log.salvage() {
            let mut records = records.filter_map(|intact| copy(intact).transpose()).peekable();
            if records.peek().is_some() {
                let number = self.new_file(FileName::Log);
                let segment =
                    wal::write_segment(self.directory, number, &mut self.next.durable, records)?;
                self.next.segments.push(segment);
            }
        }
        Ok(())
    }

    fn rewrite_sstable(&mut self, examined: &Examined<'_>) -> Result<()> {
        let Examined { file, remains, is_foreign, .. } = examined;
        self.damaged.insert(file.name());
        let format = Options::new().config.sizes.format(&file.table.settings);
        let format = Format { compress: file.info.compressed, ..format };
        let is_blob_file = file.info.is_blob_file;
        let format = if is_blob_file { format.for_blobs() } else { format };
        let (mut writer, mut survivors, mut rewritten) = (None, BTreeMap::new(), Vec::new());
        file.verify(remains, &mut |event| {
            let (VerifyEvent::Entry(mut entry), false) = (event, *is_foreign) else {
                return Ok(());
            };
            if let Entry::Row(key, row) = entry
                && let Some(blob_ref) = BlobRef::of(row)
            {
                match self.redirect(file.info, key.bytes, blob_ref) {
                    Some(blob_ref) => {
                        row.clone_into(&mut rewritten);
                        blob_ref.fill_in(&mut rewritten);
                    }
                    None if planted!(RepairUncoversLargeRow) => return Ok(()),
                    None => tombstones_for(row, self.known.catalog.time.now, &mut rewritten)?,
                }
                entry = Entry::Row(key, &rewritten);
            }
            let writer = match &mut writer {
                Some(writer) => writer,
                none => none.insert(SsTableWriter::create(
                    self.directory,
                    self.new_file(FileName::SsTable),
                    format,
                )?),
            };
            match entry {
                Entry::Row(key, row) => {
                    survivors.extend(is_blob_file.then(|| (key.bytes.to_vec(), writer.number())));
                    writer.add_row(key, row)
                }
                Entry::RangeTombstone(tombstone) => writer.add_range_tombstone(&tombstone),
            }
        })?;
        self.salvaged.extend(is_blob_file.then_some((file.info.number, survivors)));
        let salvaged = writer.map(SsTableWriter::finish).transpose()?;
        let dropped_columns = file.info.dropped_columns;
        let salvaged = salvaged.map(|new| Arc::new(FileInfo { dropped_columns, ..new }));
        let Some(table) = self.next.tables.get_mut(&file.id) else { return Ok(()) };
        table.totals.writes.compaction_bytes += salvaged.as_ref().map_or(0, |new| new.bytes);
        table.replace(file.info.number, Vec::from_iter(salvaged));
        Ok(())
    }

    /// Where a blob reference of `file` must lead after the repair. `None` if its row is lost.
    fn redirect(&self, file: &FileInfo, key: &[u8], blob_ref: BlobRef) -> Option<BlobRef> {
        file.blob_refs.get(&blob_ref.file)?;
        match self.salvaged.get(&blob_ref.file) {
            Some(survivors) => Some(BlobRef { file: *survivors.get(key)?, ..blob_ref }),
            None => Some(blob_ref),
        }
    }

    /// The logs and SSTables that the new manifest lets go.
    fn replaced_among(
        &self,
        present: &BTreeSet<FileName>,
        report: &mut Report,
    ) -> BTreeSet<FileName> {
        let [before, after] = [&self.known.catalog, &self.next]
            .map(|catalog| catalog.files().map(|(name, _)| name).collect::<BTreeSet<_>>());
        // Mostly orphans. But with damage about, the manifest's word is not enough to destroy them.
        let strays = &strays::among(present, self.known) - &after;
        if !strays.is_empty() {
            report.notes.push(format!(
                "{} does not name {}, now kept with the originals and no part of the database. If it \
                 was put back from a copy, the newer rows lie there.",
                self.known.source,
                counted(strays.len() as u64, "file")
            ));
        }
        let dropped = before.difference(&after).filter(|name| present.contains(name));
        dropped.copied().chain(strays).collect()
    }

    /// Keeps `originals` and the report, durably, in a directory that was empty or missing.
    fn set_aside(&mut self, originals: &BTreeSet<FileName>, report: &mut Report) -> Result<()> {
        let aside = self.aside.insert(self.directory.create_aside()?);
        report.originals = Some(aside.path().to_owned());
        self.directory.keep_in(aside, originals.iter().copied(), &report.to_string())
    }
}

/// Replaces the contents of `out` with a row that has none of the values which `blob_ref` stood for, and
/// hides all that is older than they were.
///
/// Each tombstone lies one tick below its value. So it spares another copy of that value, and one that
/// a caller writes again with the same timestamp.
fn tombstones_for(blob_ref: &[u8], now: Millis, out: &mut Vec<u8>) -> Result<(), Malformed> {
    let (mut row, mut draft) = (MergedRow::of([blob_ref])?, Vec::new());
    for cell in row.cells.iter_mut().filter(|cell| cell.state == State::Written) {
        let stamp = Stamp(cell.stamp.0.saturating_sub(1));
        *cell = Cell { slot: cell.slot, stamp, state: State::Deleted, end: now, value: &[] };
    }
    // A stored row may have no cell that its own tombstones hide, and a merge drops those.
    row.encode(&mut draft);
    MergedRow::of([&draft[..]])?.encode(out);
    Ok(())
}

/// Any files may be merged in any order, so each file of a broken run can be a run of its own.
fn part_overlapping_files(runs: &mut Vec<Run>) {
    let broken: Vec<_> = runs.extract_if(.., |run| !run.is_sorted()).collect();
    let files = broken.into_iter().flat_map(|run| run.files);
    runs.extend(files.map(|file| Run { level: 0, files: vec![file] }));
}
