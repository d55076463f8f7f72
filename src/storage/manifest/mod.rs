//! The manifest: one file that names every other, and so makes each change of files atomic.
//!
//! ```text
//! magic | format version u32 | the state, in postcard | crc u32
//! ```
//!
//! Each change writes the whole of it anew and renames that into place. It is small beside the files
//! that a change concerns, and it has no tail that could be torn: any flaw in it is damage.
//!
//! It alone holds the schemas, so a mirror of it is written in the same step. A crash may leave the
//! mirror one change ahead or behind, with all its files still there. Only a repair goes by it.

mod check;
mod format_1;
mod state;

pub use state::{Compression, Run};
pub(crate) use state::{ManifestState, ObsoleteFile, Settings, StrategySpec, TableMeta};

use crate::clock::Time;
use crate::codec::Decoder;
use crate::error::{Error, ErrorKind, Malformed, Result};
use crate::vfs::{Directory, FileName};

const MAGIC: [u8; 8] = *b"widerow\n";
/// Covers every file of a database. The manifest's first and last fields stay as they are in all
/// versions, so that any release can tell a newer format from damage.
const FORMAT_VERSION: u32 = 2;
/// Room for millions of files. We write no longer manifest, so a longer one is damaged, and not read.
pub(crate) const MAX_BYTES: u64 = 1 << 30;
pub(crate) const TOO_LONG: &str = "it is longer than any manifest";

pub(crate) const OUTDATED: &str = "it is older than its mirror, as if put back from a copy";

const BOTH_LOST: &str = "Its mirror is lost too, so no repair is possible. Restore a backup, or \
                         print what is left of each file with `widerow inspect`";

/// A draft's name, and the one that it is published under.
type Rename = [FileName; 2];

const MANIFEST: Rename = [FileName::ManifestDraft, FileName::Manifest];
const MIRROR: Rename = [FileName::MirrorDraft, FileName::Mirror];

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
    let bytes = contents(directory, FileName::Manifest)?;
    let is_sound = |state: &ManifestState| state.is_consistent() && state.has_keys_in_order();
    let state = decode(directory, &bytes)?
        .and_then(|state| Some(state).filter(is_sound).ok_or("it contradicts itself"))
        .map_err(|what| Error::corruption(&directory.path_of(FileName::Manifest), 0, what))?;
    Ok((state, 2 * bytes.len() as u64))
}

/// The state, or how the bytes are damaged. A newer format is no damage, but an error.
pub(crate) fn decode(
    directory: &Directory,
    bytes: &[u8],
) -> Result<Result<ManifestState, &'static str>> {
    let Ok((version, body)) = unwrap(bytes) else { return Ok(Err("it fails its checksum")) };
    if version > FORMAT_VERSION {
        let path = directory.path().display();
        let message = format!(
            "{path} has format version {version}, and this widerow reads up to {FORMAT_VERSION}: upgrade widerow"
        );
        return Err(Error::new(ErrorKind::NewerFormat, message));
    }
    let state = match version {
        1 => postcard::from_bytes(body).map(format_1::ManifestState::upgrade),
        _ => postcard::from_bytes(body),
    };
    Ok(state.map_err(|_| "its catalog is malformed"))
}

fn unwrap(bytes: &[u8]) -> Result<(u32, &[u8]), Malformed> {
    let (covered, crc) = bytes.split_last_chunk().ok_or(Malformed)?;
    let mut input = Decoder(covered);
    if crc32fast::hash(covered) != u32::from_le_bytes(*crc) || input.array()? != MAGIC {
        return Err(Malformed);
    }
    Ok((input.u32()?, input.0))
}

fn encode(state: &ManifestState) -> Result<Vec<u8>> {
    let head = [&MAGIC[..], &FORMAT_VERSION.to_le_bytes()].concat();
    let mut bytes =
        postcard::to_extend(state, head).map_err(|cause| Error::new(ErrorKind::Internal, cause))?;
    bytes.extend_from_slice(&crc32fast::hash(&bytes).to_le_bytes());
    if bytes.len() as u64 > MAX_BYTES {
        return Err(Error::too_large("the manifest", bytes.len(), MAX_BYTES as usize));
    }
    Ok(bytes)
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
    let bytes = encode(&ManifestState { time, ..ManifestState::default() })?;
    PendingManifest::of(directory, &bytes, &[MANIFEST])?.publish()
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

/// Makes the mirror equal to the manifest, if a crash or rot has left it otherwise.
pub(crate) fn mend_mirror(directory: &Directory) -> Result<()> {
    let manifest = contents(directory, FileName::Manifest)?;
    let mirror = directory.open_sized(FileName::Mirror, manifest.len() as u64);
    if mirror.and_then(|file| file.read_at(0, manifest.len())).is_ok_and(|own| own == manifest) {
        return Ok(());
    }
    PendingManifest::of(directory, &manifest, &[MIRROR])
        .and_then(|draft| draft.publish())
        .inspect_err(|_| directory.discard(FileName::MirrorDraft))
}

/// A manifest that is durable under another name, and changes nothing until it is published.
pub(crate) struct PendingManifest<'a> {
    directory: &'a Directory,
    renames: &'static [Rename],
    /// With the mirror's.
    pub bytes: u64,
}

impl<'a> PendingManifest<'a> {
    /// Also makes the names of all new files durable, before the manifest can refer to them.
    pub fn write(directory: &'a Directory, state: &ManifestState) -> Result<Self> {
        Self::of(directory, &encode(state)?, &[MANIFEST, MIRROR])
    }

    fn of(directory: &'a Directory, bytes: &[u8], renames: &'static [Rename]) -> Result<Self> {
        for &[draft, _] in renames {
            let file = directory.create(draft)?;
            file.write_at(0, bytes)?;
            if !planted!(ManifestUnsynced) {
                file.sync()?;
            }
        }
        if !planted!(LogNameUnsynced in scope) {
            directory.sync()?;
        }
        Ok(Self { directory, renames, bytes: (bytes.len() * renames.len()) as u64 })
    }

    /// After an error, the next open may find either this manifest or the one before.
    pub fn publish(&self) -> Result<()> {
        for &[draft, name] in self.renames {
            self.directory.rename(draft, name)?;
            if planted!(ManifestUnsynced) {
                self.directory.open(name)?.sync()?;
            }
        }
        let skips = [planted!(LogRemovedEarly in scope), planted!(InputsRemovedEarly in scope)];
        if skips.contains(&true) { Ok(()) } else { self.directory.sync() }
    }
}
