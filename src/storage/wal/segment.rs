//! One file of the log, open for appending. Its space is allocated first and never changes.

use std::sync::Arc;

use memmap2::MmapMut;
use serde::{Deserialize, Serialize};

use super::record::Header;
use super::{Durability, Record, Sequence};
use crate::error::Result;
use crate::prefetch::prefetch_past;
use crate::vfs::{Directory, File, FileName, FileNumber, pages};

const PREFETCH_DISTANCE: usize = 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SegmentInfo {
    pub number: FileNumber,
    pub bytes: u64,
}

pub(crate) struct Segment {
    pub info: SegmentInfo,
    pub(super) file: Arc<File>,
    map: Option<MmapMut>,
    used: usize,
}

impl Segment {
    /// Makes the file and its length durable. Its name is not, until the directory is synced.
    pub fn create(directory: &Directory, info: SegmentInfo) -> Result<Self> {
        let name = FileName::Log(info.number);
        let created = directory.create(name).and_then(|file| {
            file.allocate(info.bytes)?;
            file.sync()?;
            Ok(file)
        });
        let file = created.inspect_err(|_| directory.discard(name))?;
        Ok(Self { info, map: file.map_for_writing(), file: Arc::new(file), used: 0 })
    }

    /// Has the system clear its pages now, and not during the commits. None becomes dirty. But they are
    /// huge, and each sync writes one whole, so this is only for a log that fills quickly.
    pub fn prefault(&self) {
        self.map.iter().for_each(pages::prefault);
    }

    #[inline]
    pub fn room(&self) -> usize {
        self.info.bytes as usize - self.used
    }

    /// Appends a record that fits.
    #[inline]
    pub fn append(
        &mut self,
        record: &mut Record,
        sequence: Sequence,
        durable: Sequence,
        durability: Durability,
    ) -> Result<()> {
        let bytes = record.seal(Header { sequence, durable }, self.info.number, self.used);
        match &mut self.map {
            // A store costs no system call. But a sync makes the page fault again, and may write
            // back far more than the record, so a commit that will sync does better without.
            Some(map) if durability == Durability::Process => {
                map[self.used..][..bytes.len()].copy_from_slice(bytes);
                // Without this, the next commit's unlock would wait for its record's cache lines.
                prefetch_past(&map[self.used..][..bytes.len()], PREFETCH_DISTANCE);
            }
            _ => self.file.write_at(self.used as u64, bytes).inspect_err(|_| {
                self.used += if planted!(AppendAfterTear) { bytes.len() } else { 0 };
            })?,
        }
        self.used += bytes.len();
        Ok(())
    }
}
