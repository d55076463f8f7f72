//! Tools for the day a disk fails: [`verify`] finds damage, [`repair`] salvages what is left, and
//! `inspect`, under the feature `cql`, prints a file. They take a path, since a damaged database may
//! not open.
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
mod file_damage;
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

pub(crate) use log::TornTailPolicy;
pub(crate) use repair::repair_in;
pub use report::{Damage, Keys, Loss, Prefix, Progress, Report};
pub(crate) use verify::verify_in;

use crate::error::Result;
use crate::options::Options;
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
/// [`Report::originals`]. If it is interrupted, it can be run again. [`RepairOptions`] has its
/// choices.
///
/// # Errors
///
/// Those of [`verify`], [`InUse`](crate::ErrorKind::InUse) if the database is open for writing,
/// [`StorageFull`](crate::ErrorKind::StorageFull) without room for the new files, and
/// [`Corruption`](crate::ErrorKind::Corruption) if the manifest and its mirror are both lost.
pub fn repair(path: impl AsRef<Path>, progress: impl FnMut(Progress)) -> Result<Report> {
    RepairOptions::new().repair(path, progress)
}

/// The choices of a repair. [`repair`] takes the defaults.
#[derive(Debug, Clone, Default)]
pub struct RepairOptions {
    policy: TornTailPolicy,
    reset_time: bool,
}

impl RepairOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether to keep the intact commits past a tear in the log, and report the gap as lost: see
    /// [`Report::stranded_commits`]. By default they are left for the next open to set aside.
    ///
    /// It is for a database that has had no power cut. After one, it keeps commits that were never
    /// synced while earlier ones are missing.
    #[must_use]
    pub fn past_tear(mut self, keep: bool) -> Self {
        self.policy = if keep { TornTailPolicy::Damage } else { TornTailPolicy::TheEnd };
        self
    }

    /// Whether to set the database's time back to the system clock's, as is needed after a clock that
    /// was ahead for over an hour: see [`Stats::clock_lag`](crate::stats::Stats::clock_lag).
    ///
    /// Writes of that future count as made now, and their times to live begin anew. What has been purged
    /// by it stays gone.
    #[must_use]
    pub fn reset_time(mut self, reset: bool) -> Self {
        self.reset_time = reset;
        self
    }

    /// Repairs the database in a directory.
    ///
    /// # Errors
    ///
    /// Those of [`repair`].
    pub fn repair(
        &self,
        path: impl AsRef<Path>,
        mut progress: impl FnMut(Progress),
    ) -> Result<Report> {
        let mut report = repair_in(&directory_at(path.as_ref())?, self.policy, &mut progress)?;
        if self.reset_time {
            let db = Options::new().create_if_missing(false).open(path)?;
            let before = db.now();
            db.registry.reset_time()?;
            let seconds = before.0.saturating_sub(db.now().0).max(0) / 1000;
            report.notes.push(format!(
                "The database's time was {seconds} seconds ahead, and is now the clock's."
            ));
            db.close()?;
        }
        Ok(report)
    }
}

/// Describes a log segment, an SSTable or a manifest for people, handing `print` one line at a time.
/// For a directory, it describes the manifest. Returns how many damaged places it has shown.
///
/// Names and values are shown as such if a manifest lies beside the file, and otherwise as bytes. No
/// line holds a control character, and the wording may change between releases. It stops at the
/// first error from `print`.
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
    Directory::existing(Arc::new(OsVfs { memory_maps: false }), path)
}
