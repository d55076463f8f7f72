//! Damage to bytes that were safely stored.

use std::ffi::OsStr;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::Disk;
use super::inode::{Inode, SECTOR_BYTES};
use super::names::Names;
use crate::sim::coverage::Event;
use crate::vfs::FileName;

/// What time does to a file.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rot {
    /// One bit changes.
    FlippedBit,
    /// 512 bytes become zeros.
    ZeroedSector,
    /// 512 bytes become those of another place, in this file or another.
    MisplacedSector,
    /// The file loses its end.
    Truncated,
    /// The file is gone.
    Missing,
}

/// As a noun, such as "a flipped bit".
impl std::fmt::Display for Rot {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::FlippedBit => "a flipped bit",
            Self::ZeroedSector => "a zeroed sector",
            Self::MisplacedSector => "a misplaced sector",
            Self::Truncated => "a truncated file",
            Self::Missing => "a missing file",
        })
    }
}

impl Rot {
    /// What is left of a file that is not blank. `other` is where a misplaced sector comes from.
    fn apply(self, mut bytes: Vec<u8>, other: &[u8], rng: &mut Rng) -> Option<Vec<u8>> {
        // Most of a log is blank, and damage there proves little.
        let at = rng.usize(..=bytes.iter().rposition(|&byte| byte != 0)?);
        let start = at - at % SECTOR_BYTES;
        let sector = start..bytes.len().min(start + SECTOR_BYTES);
        match self {
            Self::FlippedBit => bytes[at] ^= 1 << rng.u8(..8),
            Self::ZeroedSector => bytes[sector].fill(0),
            Self::MisplacedSector => {
                let source = rng.choice(other.chunks(SECTOR_BYTES)).unwrap_or_default();
                bytes[sector].iter_mut().zip(source).for_each(|(byte, new)| *byte = *new);
            }
            Self::Truncated => bytes.truncate(at),
            Self::Missing => return None,
        }
        Some(bytes)
    }

    fn event(self) -> Event {
        match self {
            Self::FlippedBit => Event::FlippedBit,
            Self::ZeroedSector => Event::ZeroedSector,
            Self::MisplacedSector => Event::MisplacedSector,
            Self::Truncated => Event::TruncatedFile,
            Self::Missing => Event::MissingFile,
        }
    }
}

impl Disk {
    /// Damages one file that is not blank, and returns its name.
    pub fn rot(&self, rot: Rot, seed: u64) -> Option<FileName> {
        let (names, mut rng) = (&mut self.0.lock().names, Rng::with_seed(seed));
        // No open reads what has been set aside.
        let files =
            names.visible.iter().filter(|(path, _)| !path.to_string_lossy().contains("damaged-"));
        let written: Vec<_> =
            files.filter(|(_, inode)| inode.lock().cached.iter().any(|&byte| byte != 0)).collect();
        // A kind of file first, or the many SSTables would crowd out the log.
        let kind_of = |path: &Arc<OsStr>| Path::new(&**path).extension().map(ToOwned::to_owned);
        let mut kinds: Vec<_> = written.iter().map(|(path, _)| kind_of(path)).collect();
        kinds.sort_unstable();
        kinds.dedup();
        // The files that hold rows count twice.
        kinds.extend(
            kinds
                .clone()
                .into_iter()
                .filter(|kind| kind.as_ref().is_some_and(|end| end == "sst" || end == "log")),
        );
        let kind = rng.choice(kinds)?;
        let alike: Vec<_> = written.iter().filter(|(path, _)| kind_of(path) == kind).collect();
        // The newest files hide the most, so their loss can uncover the most.
        let first = if rng.bool() { alike.len().saturating_sub(2) } else { 0 };
        let &&(path, inode) = rng.choice(&alike[first..])?;
        let (path, other) =
            (Path::new(&**path).to_owned(), rng.choice(written)?.1.lock().cached.clone());

        let bytes = inode.lock().cached.to_vec();
        match rot.apply(bytes, &other, &mut rng) {
            Some(bytes) => *inode.lock() = Inode::durable(bytes.into()),
            None => {
                names.rename(&path, None).ok()?;
                names.sync(path.parent()?);
            }
        }
        FileName::parse(path.file_name()?)
    }

    /// A healthy disk that durably holds each file as it reads now.
    pub fn copy(&self, seed: u64) -> Self {
        let state = self.0.lock();
        let files = state.names.visible.iter().map(|(path, inode)| {
            (path.clone(), Arc::new(Mutex::new(Inode::durable(inode.lock().cached.clone()))))
        });
        Self::holding(Names::durable(files.collect()), Rng::with_seed(seed))
    }

    /// A copy in which one file has rotted, and that file's name.
    pub fn rotten_copy(&self, rot: Rot, seed: u64) -> Option<(Self, FileName)> {
        let copy = self.copy(!seed);
        let victim = copy.rot(rot, seed)?;
        self.0.lock().coverage.count(rot.event());
        Some((copy, victim))
    }

    /// Whether a copy still has each file's last write that was synced.
    pub fn last_synced_writes_survive_in(&self, copy: &Self) -> bool {
        let (state, copy) = (self.0.lock(), copy.0.lock());
        state.names.visible.iter().all(|(path, inode)| {
            let inode = inode.lock();
            let write = inode.last_synced_write.clone();
            let other = copy.names.visible.get(path);
            other.is_some_and(|other| {
                other.lock().cached.get(write.clone()) == inode.cached.get(write)
            })
        })
    }
}
