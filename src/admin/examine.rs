//! Checks the SSTables, one at a time, and says what their damage has cost.

use super::file_damage::outward_damage;
use super::manifests::Known;
use super::report::{Damage, Loss, Progress, Report};
use super::tables::{entry_fits, keys_between};
use crate::error::{Error, Result};
use crate::schema::Schema;
use crate::storage::raw::manifest::{ManifestState, TableMeta};
use crate::storage::raw::sstable::{
    self, Contents, Corruption, FileInfo, Verification, VerifyEvent, members, verify,
};
use crate::storage::raw::wal::TableId;
use crate::vfs::{Directory, FileName, FileNumber, SalvageReader};

/// An SSTable as the manifest knows it.
#[derive(Clone, Copy)]
pub(super) struct Listed<'a> {
    pub id: TableId,
    pub table: &'a TableMeta,
    pub schema: &'a Schema,
    pub info: &'a FileInfo,
    catalog: &'a ManifestState,
}

/// One SSTable, and what is wrong with it.
pub(super) struct Examined<'a> {
    pub file: Listed<'a>,
    pub remains: SalvageReader,
    pub damage: Vec<Damage>,
    pub is_foreign: bool,
    intact_rows: u64,
}

impl Examined<'_> {
    pub fn add_to(self, report: &mut Report) {
        report.count_file(&self.remains);
        // A row that is kept apart counts where its blob reference is.
        report.rows += if self.file.info.is_blob_file { 0 } else { self.intact_rows };
        report.lost_rows += self.file.info.rows.saturating_sub(self.intact_rows);
        report.damage.extend(self.damage);
    }
}

impl Known {
    pub fn sstables(&self) -> impl Iterator<Item = Listed<'_>> {
        let catalog = &self.catalog;
        catalog.tables.iter().zip(self.schemas.values()).flat_map(move |((&id, table), schema)| {
            table.files().map(move |info| Listed { id, table, schema, info, catalog })
        })
    }
}

/// Hands `judge` each SSTable that the catalog names.
pub(super) fn each_sstable<'a>(
    directory: &Directory,
    known: &'a Known,
    progress: &mut dyn FnMut(Progress),
    mut judge: impl FnMut(Examined<'a>) -> Result<()>,
) -> Result<()> {
    let total_bytes =
        known.sstables().fold(0, |sum: u64, file| sum.saturating_add(file.info.bytes));
    let mut done_bytes = 0;
    progress(Progress { done_bytes, total_bytes });
    for file in known.sstables() {
        let remains = file.read(directory)?;
        let Verification { flaws, rows, is_foreign } =
            file.verify(&remains, &mut |_| Ok::<_, Error>(()))?;
        let damage = describe(file.info.file(), &remains, flaws, Some(file));
        judge(Examined { file, remains, damage, is_foreign, intact_rows: rows })?;
        done_bytes = file.info.bytes.saturating_add(done_bytes);
        progress(Progress { done_bytes, total_bytes });
    }
    Ok(())
}

/// Checks an SSTable of which nothing is known.
pub(super) fn unlisted(
    directory: &Directory,
    number: FileNumber,
    report: &mut Report,
) -> Result<()> {
    let remains = directory.salvage(FileName::SsTable(number), None)?;
    let fits = |entry: &sstable::Entry<'_>| entry_fits(None, entry);
    let mut flaws = Vec::new();
    for contents in members(number, &remains.bytes) {
        let found = verify(contents, None, &fits, &mut |_| Ok::<_, Error>(()))?;
        report.rows += found.rows;
        flaws.extend(found.flaws);
    }
    report.count_file(&remains);
    report.damage.extend(describe(number, &remains, flaws, None));
    Ok(())
}

/// Puts outward damage in the place of the flaws that it has caused.
fn describe(
    number: FileNumber,
    remains: &SalvageReader,
    flaws: Vec<Corruption>,
    file: Option<Listed<'_>>,
) -> Vec<Damage> {
    let new = |offset, problem| Damage {
        table: file.map(|file| file.table.name.clone()),
        ..Damage::new(FileName::SsTable(number), offset, problem)
    };
    let (mut outward, mut damage) =
        (outward_damage(remains, file.map(|file| file.info.file_bytes())), vec![]);
    for flaw in flaws {
        let losses = file.map(|file| file.losses(&flaw)).unwrap_or_default();
        let cause = outward
            .iter()
            .position(|cause| {
                cause.bytes.start <= flaw.bytes.end && flaw.bytes.start < cause.bytes.end
            })
            .map(|position| outward.remove(position));
        let (offset, problem) = match cause {
            Some(cause) => (cause.bytes.start, cause.problem),
            None => (flaw.bytes.start, flaw.problem),
        };
        damage.push(Damage { losses, ..new(offset, problem) });
    }
    damage.extend(outward.into_iter().map(|cause| new(cause.bytes.start, cause.problem)));
    damage
}

impl Listed<'_> {
    pub fn name(&self) -> FileName {
        self.info.file_name()
    }

    /// Of a compound file it reads this member alone, and a wrong length counts only if it cuts into that.
    fn read(&self, directory: &Directory) -> Result<SalvageReader> {
        let Some(file) = directory.find(self.name())? else { return Ok(SalvageReader::default()) };
        let mut remains = file.remains_within(self.info.extent())?;
        if self.info.compound.is_some() && remains.len >= Some(self.info.extent().end) {
            remains.len = Some(self.info.file_bytes());
        }
        Ok(remains)
    }

    /// `bytes` are its own.
    pub fn contents<'a>(&self, bytes: &'a [u8]) -> Contents<'a> {
        Contents { file: self.info.file(), offset: self.info.extent().start, bytes }
    }

    pub fn verify<E>(
        &self,
        remains: &SalvageReader,
        visit: &mut dyn FnMut(VerifyEvent<'_>) -> Result<(), E>,
    ) -> Result<Verification, E> {
        let fits = |entry: &sstable::Entry<'_>| entry_fits(Some(self.schema), entry);
        verify(self.contents(&remains.bytes), Some(self.info), &fits, visit)
    }

    fn losses(&self, flaw: &Corruption) -> Vec<Loss> {
        let [rows, range_tombstones] = [&flaw.rows, &flaw.range_tombstones].map(|keys| {
            let keys = keys.as_ref()?;
            Some((keys_between(self.schema, &keys.start, &keys.end), self.hides_others(keys)))
        });
        let rows = rows.map(|(keys, uncovers)| Loss::Rows { keys, uncovers });
        let range_tombstones =
            range_tombstones.map(|(keys, uncovers)| Loss::RangeDeletes { keys, uncovers });
        rows.into_iter().chain(range_tombstones).collect()
    }

    /// Whether other versions of these keys may show once this file's are lost.
    fn hides_others(&self, keys: &sstable::Keys) -> bool {
        let takes_timestamps = self.table.settings.grace.is_some();
        if self.info.is_blob_file {
            // The blob references become tombstones, which hide all but a write of the same timestamp.
            return takes_timestamps;
        }
        let has_older = |other: &FileInfo| {
            other.number != self.info.number
                && !other.is_blob_file
                && other.row_stamps.oldest <= self.info.newest
                && other.start < keys.end
                && keys.start < other.end
        };
        // The log's commits are newer than all files, unless callers may give them timestamps.
        let is_log_older = takes_timestamps && !self.catalog.segments.is_empty();
        is_log_older || self.table.files().any(|other| has_older(other))
    }
}
