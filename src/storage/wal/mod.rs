//! The write-ahead log: one for all tables, in segments of fixed size that the manifest lists.
//!
//! A commit is one record, so it is replayed whole or not at all. Records are numbered without
//! gaps across segments, and each names the last commit that was durable when it was written.
//! That and the [sync marker](status) tell damage from a torn tail, so a new segment can begin
//! without a sync of the old one.

mod group_commit;
mod record;
mod replay;
mod salvage;
mod segment;
mod status;

pub(crate) use group_commit::GroupCommit;
pub(crate) use record::{Destination, HEADER_BYTES, Mutation, Mutations, Record, TableId};
pub(crate) use replay::{Replayed, find_end, replay};
pub(crate) use salvage::{Intact, intact_records, plausible_after, write_segment, written_len};
pub(crate) use segment::{Segment, SegmentInfo};
use serde::{Deserialize, Serialize};
pub(crate) use status::{Status, StatusWriter, SyncMarker};

/// Numbers the commits, from 1.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Sequence(pub u64);

impl Sequence {
    /// No log gets this far, and few stretches of other bytes look like a lower number.
    pub const HIGHEST: Self = Self(1 << 48);

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// What a commit has survived by the time it returns.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Durability {
    /// It survives the death of the process. A power cut can take the commits since the last
    /// background sync, but never leaves a gap or half a batch.
    #[default]
    Process,
    /// It survives a power cut, and so do all earlier commits. Threads share their syncs.
    Sync,
}
