//! Opens a database without changing it, whether or not another process is writing it.
//!
//! The log's end is found first, the manifest is read second, and the log is then replayed up to
//! that end, or up to the manifest's last durable commit if that is later. In this order:
//!
//! - The manifest knows every change of schema before that commit, since a change is published
//!   before the next commit is made. It knows none after it, since a change syncs the log first.
//! - Every record that is replayed was whole before the replay began, so a flaw in one is damage.
//!
//! So nothing that a writer does has to be waited out. Only if it removes a file in the instant
//! between the reading of the manifest and the pinning is that step done again.

use std::collections::BTreeSet;

use super::Store;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::context::{Config, report};
use crate::storage::manifest::{self, ManifestState, ObsoleteFile};
use crate::storage::version_set::Access;
use crate::storage::wal::{self, Status};
use crate::vfs::{Directory, FileName, Pins};

/// Each try but the first has only the writer's newest files left to pin.
const MAX_TRIES: usize = 1000;

impl Store {
    pub(super) fn open_read_only(directory: &Directory, config: Config) -> Result<Self> {
        let status = Status::read(directory)?;
        let (earlier, _) = manifest::read(directory)?;
        let end = wal::find_end(directory, &earlier.segments, earlier.flushed)?;

        let mut pins = Pins::new(directory);
        let (state, manifest_bytes) = pin_files(directory, &mut pins)?;
        // A segment that has gone was flushed, and the manifest accounts for all its commits.
        let end = end.filter(|(segment, _)| state.segments.contains(segment));
        let durable = state.durable_with(status.marker);
        let last = end.map_or(durable, |(_, last)| last.max(durable));

        let is_log = |name| matches!(name, FileName::Log(_));
        let sstables = pins.directory(|name| !is_log(name));
        let pinned = pinned_by_writer(directory, &state)?;
        let mut store =
            Self::new(sstables, config, state.clone(), manifest_bytes, Access::ReadOnly(pinned));
        store.writers_status = status;
        let log = (&pins.directory(is_log), &state.segments[..]);
        let replayed = store.replay_log(&state, log, (state.flushed, durable), last)?;
        if replayed.stranded > 0 {
            report!(
                store.context,
                warn,
                "the log is torn after commit {}, and the {} intact commits past the tear are left out, \
                 which is right after a power cut. Otherwise see `widerow repair --past-tear`",
                replayed.last.0,
                replayed.stranded
            );
        }
        store.trees().iter().for_each(|tree| store.versions.update_debt(tree));
        Ok(store)
    }
}

/// The replaced files that are still on disk.
fn pinned_by_writer(directory: &Directory, state: &ManifestState) -> Result<Vec<ObsoleteFile>> {
    let present = directory.files()?;
    let retired = state.retired.iter().copied();
    Ok(retired.filter(|file| present.contains(&FileName::SsTable(file.number))).collect())
}

/// Reads a manifest, as [`manifest::read`] does, and has `pins` hold every file that it names.
fn pin_files(directory: &Directory, pins: &mut Pins) -> Result<(ManifestState, u64)> {
    let mut absent = None;
    for _ in 0..MAX_TRIES {
        let (state, bytes) = manifest::read(directory)?;
        let names: BTreeSet<_> = state.files().map(|(name, _)| name).collect();
        // A writer removes a file only after the manifest has let it go.
        if let Some(lost) = absent.filter(|name| names.contains(name)) {
            return Err(directory.missing(lost));
        }
        absent = pins.hold(&names)?;
        if absent.is_none() {
            return Ok((state, bytes));
        }
    }
    let path = directory.path().display();
    let message = format!("the files of {path} change faster than they can be opened: try again");
    Err(Error::new(ErrorKind::Outdated, message))
}
