//! The manifest: one file that names every other, and so makes each change of files atomic.
//!
//! A change is appended to it, and so costs what it changes. Now and then the whole state is written anew as a
//! checkpoint, and renamed into place.
//!
//! It alone holds the schemas, so it has a mirror. A crash may leave the mirror one change behind, or one
//! checkpoint ahead, with all its files still there. The mirror tells a rotten last change from a torn one, and
//! otherwise only a repair goes by it.

mod change;
mod check;
mod format_1;
mod records;
mod state;
#[cfg(test)]
mod tests;
mod writer;

pub(crate) use records::{decode, lost_changes};
pub use state::{Compression, Run};
pub(crate) use state::{ManifestState, ObsoleteFile, Settings, StrategySpec, TableMeta};
use writer::{MANIFEST, MIRROR, Rename};
pub(crate) use writer::{ManifestWriter, PendingManifest};

use crate::clock::Time;

use crate::error::{Error, ErrorKind, Result};
use crate::vfs::{Directory, FileName};

/// Room for millions of files. We write no longer manifest, so a longer one is damaged, and not read.
pub(crate) const MAX_BYTES: u64 = 1 << 30;
pub(crate) const TOO_LONG: &str = "it is longer than any manifest";

pub(crate) const OUTDATED: &str = "it is older than its mirror, as if put back from a copy";

pub(crate) const LOST_CHANGES: &str = "it has lost changes that its mirror has";

const BOTH_LOST: &str = "Its mirror is lost too, so no repair is possible. Restore a backup, or \
                         print what is left of each file with `widerow inspect`";

/// The state, and the size of the manifest and its mirror together.
pub(crate) fn read(directory: &Directory) -> Result<(ManifestState, u64)> {
    read_alone(directory).map_err(|error| with_remedy(directory, error))
}

/// Damage to the manifest can be repaired only from the mirror.
pub(crate) fn with_remedy(directory: &Directory, error: Error) -> Error {
    let is_mirror_lost = || match contents(directory, FileName::Mirror) {
        Ok(bytes) => matches!(decode(directory, &bytes), Ok(Err(_))),
        Err(error) => error.kind() == ErrorKind::Corruption,
    };
    match error.kind() == ErrorKind::Corruption && is_mirror_lost() {
        true => error.beyond_repair(BOTH_LOST),
        false => error,
    }
}

fn read_alone(directory: &Directory) -> Result<(ManifestState, u64)> {
    // In this order, a writer cannot make the mirror look the longer.
    let mirror = contents(directory, FileName::Mirror).unwrap_or_default();
    let bytes = contents(directory, FileName::Manifest)?;
    let path = directory.path_of(FileName::Manifest);
    if let Some(offset) = lost_changes(&bytes, &mirror) {
        return Err(Error::corruption(&path, offset as u64, LOST_CHANGES));
    }
    let is_sound = |state: &ManifestState| state.is_consistent() && state.has_keys_in_order();
    let mut state = decode(directory, &bytes)?
        .and_then(|state| Some(state).filter(is_sound).ok_or("it contradicts itself"))
        .map_err(|what| Error::corruption(&path, 0, what))?;
    state.totals.writes.manifest_bytes += 2 * records::last_written(&bytes) as u64;
    Ok((state, 2 * bytes.len() as u64))
}

fn contents(directory: &Directory, name: FileName) -> Result<Vec<u8>> {
    let file = directory.open(name)?;
    match file.len()? {
        len @ ..=MAX_BYTES => file.read_at(0, len as usize),
        _ => Err(file.corruption(0, TOO_LONG)),
    }
}

/// Makes an empty database. It has no mirror yet, so that a crash cannot leave the mirror alone,
/// which would look like the loss of the manifest.
pub(crate) fn create(directory: &Directory, time: Time) -> Result<()> {
    let bytes = records::checkpoint(&ManifestState { time, ..ManifestState::default() }, false)?;
    replace(directory, &bytes, &[MANIFEST])
}

/// Whether `mirror` is further ahead than a crash can leave it, and has all its files. Going by the
/// manifest would then remove the newer files as orphans.
pub(crate) fn is_outdated(
    directory: &Directory,
    manifest: &ManifestState,
    mirror: &ManifestState,
) -> Result<bool> {
    if mirror.changes <= manifest.changes.saturating_add(1) {
        return Ok(false);
    }
    let present = directory.files()?;
    Ok(mirror.files().all(|(name, _)| present.contains(&name)))
}

/// Fails if the manifest [is outdated](is_outdated). A mirror that cannot be read says nothing.
pub(crate) fn check_current(directory: &Directory, manifest: &ManifestState) -> Result<()> {
    let mirror = contents(directory, FileName::Mirror).and_then(|bytes| decode(directory, &bytes));
    match mirror {
        Ok(Ok(mirror)) if is_outdated(directory, manifest, &mirror)? => {
            Err(Error::corruption(&directory.path_of(FileName::Manifest), 0, OUTDATED))
        }
        _ => Ok(()),
    }
}

/// Makes sure that the disk has what a read of the manifest will show. A process that died may have left its last
/// change only in the page cache, where a sync that failed would keep it for good.
pub(crate) fn secure(directory: &Directory) -> Result<()> {
    let Ok(manifest) = contents(directory, FileName::Manifest) else { return Ok(()) };
    if !records::was_appended_to(&manifest) {
        return Ok(());
    }
    let file = directory.open(FileName::Manifest)?;
    file.sync()?;
    match file.evict().or_else(|_| replace(directory, &manifest, &[MANIFEST])) {
        // A full disk must still open, and the sync has done all that can be done on it.
        Err(error) if error.kind() == ErrorKind::StorageFull => Ok(()),
        other => other,
    }
}

/// Makes the mirror equal to the manifest, if a crash or rot may have left it otherwise.
pub(crate) fn mend_mirror(directory: &Directory) -> Result<()> {
    let manifest = contents(directory, FileName::Manifest)?;
    let mirror = directory.open_sized(FileName::Mirror, manifest.len() as u64);
    if !records::was_appended_to(&manifest)
        && mirror.and_then(|file| file.read_at(0, manifest.len())).is_ok_and(|own| own == manifest)
    {
        return Ok(());
    }
    replace(directory, records::without_tail(&manifest), &[MIRROR])
}

fn replace(directory: &Directory, bytes: &[u8], rename: &'static [Rename; 1]) -> Result<()> {
    let published =
        PendingManifest::of(directory, bytes, rename).and_then(PendingManifest::publish);
    published.map(drop).inspect_err(|_| directory.discard(rename[0][0]))
}
