//! Checks the manifest and its mirror, and picks the one to go by.

use std::collections::BTreeSet;

use super::file_damage::outward_damage;
use super::report::{Damage, Report};
use super::tables::{Schemas, schemas_of};
use super::text::name;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::raw::manifest::{self, ManifestState, Run};
use crate::vfs::{Directory, FileName, SalvageReader};

/// A catalog that can be gone by.
pub(super) struct Known {
    pub catalog: ManifestState,
    pub schemas: Schemas,
    /// The manifest, or its mirror.
    pub source: FileName,
}

impl Known {
    /// The length of a file that it names.
    pub fn len_of(&self, file: FileName) -> Option<u64> {
        self.catalog.files().find_map(|(name, bytes)| (name == file).then_some(bytes))
    }
}

/// `None` if neither can be gone by.
pub(super) fn examine(directory: &Directory, report: &mut Report) -> Result<Option<Known>> {
    let present = directory.files()?;
    // In this order, a writer cannot make the mirror look the newer.
    let mirror = salvage(directory, FileName::Mirror)?;
    let manifest = salvage(directory, FileName::Manifest)?;
    if manifest.len.is_none() && present.contains(&FileName::UnfinishedBackup) {
        let (path, marker) = (directory.path().display(), FileName::UnfinishedBackup);
        let message = format!(
            "{path} is an unfinished backup, as {marker} shows, and no repair can finish it: if it \
             is not being made, remove it and back up again"
        );
        return Err(Error::new(ErrorKind::NotADatabase, message));
    }
    if manifest.len.or(mirror.len).is_none() && !has_data(&present) {
        return Err(directory.no_database());
    }
    let mut read = |source, remains: &SalvageReader| {
        report.count_file(remains);
        let known = decode(directory, source, remains)?;
        Ok::<_, Error>(known.map_err(|damage| report.damage.push(damage)).ok())
    };
    let mut known = read(FileName::Manifest, &manifest)?;
    // A new database gets its mirror last.
    if mirror.len.is_none() && known.as_ref().is_some_and(|known| known.catalog.is_new()) {
        return Ok(known);
    }
    let mirrored = read(FileName::Mirror, &mirror)?;
    if let Some(offset) = manifest::lost_changes(&manifest.bytes, &mirror.bytes)
        && known.take().is_some()
    {
        report.damage.push(Damage::new(FileName::Manifest, offset as u64, manifest::LOST_CHANGES));
    }

    if let (Some(manifest), Some(mirror)) = (&known, &mirrored)
        && manifest::is_outdated(directory, &manifest.catalog, &mirror.catalog)?
    {
        report.damage.push(Damage::new(FileName::Manifest, 0, manifest::OUTDATED));
        known = None;
    }
    if known.is_some() && mirrored.is_some() && manifest.bytes != mirror.bytes {
        let note = "The mirror differs from the manifest: a change is under way or was cut short. \
                    The next change, or the next open, mends it.";
        report.notes.push(note.to_owned());
    }
    let known = known.or(mirrored);
    report.damage.extend(known.iter().flat_map(disorder));
    Ok(known)
}

/// The catalog to go by now, without a word of any damage.
pub(super) fn current(directory: &Directory) -> Result<Option<Known>> {
    let mirror = salvage(directory, FileName::Mirror)?;
    let manifest = salvage(directory, FileName::Manifest)?;
    let is_whole = manifest::lost_changes(&manifest.bytes, &mirror.bytes).is_none();
    match decode(directory, FileName::Manifest, &manifest)? {
        Ok(known) if is_whole => Ok(Some(known)),
        _ => Ok(decode(directory, FileName::Mirror, &mirror)?.ok()),
    }
}

/// Of a file that is too long to be a manifest, only the length.
pub(super) fn salvage(directory: &Directory, source: FileName) -> Result<SalvageReader> {
    let Some(file) = directory.find(source)? else { return Ok(SalvageReader::default()) };
    file.remains(Some(if file.len()? > manifest::MAX_BYTES { 0 } else { manifest::MAX_BYTES }))
}

pub(super) fn decode(
    directory: &Directory,
    source: FileName,
    remains: &SalvageReader,
) -> Result<Result<Known, Damage>> {
    if remains.len > Some(manifest::MAX_BYTES) {
        return Ok(Err(Damage::new(source, 0, manifest::TOO_LONG)));
    }
    if let Some(outward) = outward_damage(remains, None).into_iter().next() {
        return Ok(Err(Damage::new(source, outward.bytes.start, outward.problem)));
    }
    let known = manifest::decode(directory, &remains.bytes)?.and_then(|catalog| {
        let schemas = schemas_of(&catalog).map_err(|_| "a schema in it is malformed")?;
        let is_consistent = catalog.is_consistent().then_some(Known { catalog, schemas, source });
        is_consistent.ok_or("it contradicts itself")
    });
    Ok(known.map_err(|problem| Damage::new(source, 0, problem)))
}

/// Other programs name their files as we do, but leave no lock of ours.
fn has_data(files: &BTreeSet<FileName>) -> bool {
    files.contains(&FileName::Lock) && files.iter().any(|name| name.number().is_some())
}

/// What is wrong with a catalog, and can be put right.
fn disorder(known: &Known) -> impl Iterator<Item = Damage> {
    let tables = known.catalog.tables.values();
    tables.filter(|table| !table.runs.iter().all(Run::is_sorted)).map(|table| {
        let problem = format!("a run of {} is empty, or its files overlap", name(&table.name));
        Damage { table: Some(table.name.clone()), ..Damage::new(known.source, 0, problem) }
    })
}
