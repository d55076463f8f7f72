//! Tools for the day a disk fails: [`verify`] finds damage, [`repair`] salvages what is left, and
//! `inspect` prints a file. They take a path, since a damaged database may not open.
//!
//! ```
//! # let directory = tempfile::tempdir()?;
//! # let path = directory.path();
//! # widerow::Db::open(path)?.close()?;
//! use widerow::admin;
//!
//! let report = admin::verify(path, |_| {})?;
//! if !report.damage.is_empty() {
//!     println!("{}", admin::repair(path, |_| {})?);
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! They map no file, so a sector that cannot be read is damage like any other. They hold one SSTable
//! in memory at a time, or the log.

mod examine;
#[cfg(feature = "cql")]
mod inspect;
mod log;
mod manifests;
mod repair;
mod report;
mod strays;
mod tables;
#[cfg(test)]
mod tests;
mod text;
mod verify;

use std::path::Path;
use std::sync::Arc;

pub(crate) use log::TearIs;
pub(crate) use repair::repair_in;
pub use report::{Damage, Keys, Loss, Prefix, Progress, Report};
pub(crate) use verify::verify_in;

use crate::error::Result;
use crate::vfs::{Directory, OsVfs};

/// Checks every checksum and invariant of the database in a directory, and reports all damage.
///
/// It takes no lock and changes nothing, so another process may be writing the database. What a crash
/// leaves, such as a torn last record, is no damage.
///
/// # Errors
///
/// Damage is no error: see [`Report::damage`]. [`NotFound`](crate::ErrorKind::NotFound) if there is
/// no database, [`NotADatabase`](crate::ErrorKind::NotADatabase) for an unfinished backup,
/// [`NewerFormat`](crate::ErrorKind::NewerFormat), and [`Io`](crate::ErrorKind::Io).
pub fn verify(path: impl AsRef<Path>, mut progress: impl FnMut(Progress)) -> Result<Report> {
    verify_in(&directory_at(path.as_ref())?, &mut progress)
}

/// Salvages all that can be read of a damaged database, so that it opens again, and reports what is
/// lost. It does nothing to a healthy one.
///
/// The files that it replaces, and the report, are kept in a new directory inside the database's:
/// [`Report::originals`]. If it is interrupted, it can be run again.
///
/// # Errors
///
/// Those of [`verify`], [`InUse`](crate::ErrorKind::InUse) if the database is open, and
/// [`Corruption`](crate::ErrorKind::Corruption) if the manifest and its mirror are both lost.
pub fn repair(path: impl AsRef<Path>, mut progress: impl FnMut(Progress)) -> Result<Report> {
    repair_in(&directory_at(path.as_ref())?, TearIs::TheEnd, &mut progress)
}

/// Repairs as [`repair`] does, but takes a tear in the log for damage if intact commits lie past it,
/// and so keeps them: see [`Report::stranded_commits`].
///
/// It is for a database that has had no power cut. After one, it keeps commits that were never
/// synced while earlier ones are missing.
///
/// # Errors
///
/// Those of [`repair`].
pub fn repair_past_tear(
    path: impl AsRef<Path>,
    mut progress: impl FnMut(Progress),
) -> Result<Report> {
    repair_in(&directory_at(path.as_ref())?, TearIs::Damage, &mut progress)
}

/// Describes a log segment, an SSTable or a manifest for people, handing `print` one line at a time.
/// For a directory, it describes the manifest. Returns how many damaged places it has shown.
///
/// Names and values are shown as such if a manifest lies beside the file, and otherwise as bytes. No
/// line holds a control character. It stops at the first error from `print`.
///
/// # Errors
///
/// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the file has no name that widerow gives,
/// [`NotFound`](crate::ErrorKind::NotFound), and [`Io`](crate::ErrorKind::Io).
#[cfg(feature = "cql")]
pub fn inspect<E: From<crate::error::Error>>(
    path: impl AsRef<Path>,
    mut print: impl FnMut(&str) -> Result<(), E>,
) -> Result<u64, E> {
    inspect::inspect(path.as_ref(), &mut print)
}

fn directory_at(path: &Path) -> Result<Directory> {
    Directory::new(Arc::new(OsVfs { memory_maps: false }), path)
}
