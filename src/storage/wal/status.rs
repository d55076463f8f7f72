//! What a writer tells other processes, and its own recovery, between two changes of the manifest.
//!
//! ```text
//! offset 0:    crc u32 | length u32 | segment u64 | sequence u64
//! offset 512:  crc u32 | length u32 | why background work is failing, in UTF-8
//! ```
//!
//! The **sync marker** says how far the log has been synced. The log cannot say that of its own last
//! commits: damage to its end would take the record that says so too, and pass for a torn write.
//!
//! Both parts are written in place, so a full disk does not stop them. Each is only evidence. One that
//! is missing, stale or torn says nothing, and no commit waits for the file to be synced.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{AcqRel, Release};

use crate::codec::Decoder;
use crate::error::Result;
use crate::threading::{Mutex, rank};
use crate::vfs::{Directory, File, FileName, FileNumber};

const HEAD_BYTES: usize = 8;
const FAILURE_OFFSET: usize = 512;
const FILE_BYTES: usize = 2048;

/// The log was durable up to a commit while this segment was its newest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct SyncMarker {
    pub segment: FileNumber,
    pub sequence: u64,
}

/// What the file says.
#[derive(Default)]
pub(crate) struct Status {
    pub marker: Option<SyncMarker>,
    pub failure: Option<String>,
    /// The size of the file.
    pub bytes: u64,
}

impl Status {
    pub fn read(directory: &Directory) -> Result<Self> {
        let bytes = directory.salvage(FileName::Status, Some(FILE_BYTES as u64))?.bytes;
        let marker = unframe(&bytes).map(Decoder).and_then(|mut fields| {
            let segment = FileNumber(fields.u64().ok()?);
            Some(SyncMarker { segment, sequence: fields.u64().ok()? })
        });
        let failure = bytes.get(FAILURE_OFFSET..).and_then(unframe);
        let failure = failure.map(|text| String::from_utf8_lossy(text).into_owned());
        Ok(Self { marker, failure, bytes: bytes.len() as u64 })
    }
}

fn unframe(bytes: &[u8]) -> Option<&[u8]> {
    let mut input = Decoder(bytes);
    let crc = input.u32().ok()?;
    let len = input.u32().ok()?;
    let payload = input.take(len as usize).ok()?;
    (!payload.is_empty() && crc32fast::hash(payload) == crc).then_some(payload)
}

/// The writer's side of the file.
#[derive(Default)]
pub(crate) struct StatusWriter {
    file: OnceLock<File>,
    is_marker_unsynced: AtomicBool,
    /// The failure that was last reported. Its lock is also held while the file is made.
    failure: Mutex<rank::StatusFile, Option<String>>,
}

impl StatusWriter {
    /// Makes the file, unless this writer has made it already. It replaces the last writer's.
    pub fn prepare(&self, directory: &Directory) -> Result<()> {
        let failure = self.failure.lock();
        if self.file.get().is_none() {
            let file = directory.create(FileName::Status)?;
            file.write_at(0, &[0; FILE_BYTES])?;
            _ = self.file.set(file);
            failure.iter().for_each(|failure| self.write_failure(failure));
        }
        Ok(())
    }

    pub fn bytes(&self) -> u64 {
        self.file.get().map_or(0, |_| FILE_BYTES as u64)
    }

    pub fn write_marker(&self, marker: SyncMarker) {
        let fields = [marker.segment.0, marker.sequence].map(u64::to_le_bytes);
        self.write(0, fields.as_flattened());
        self.is_marker_unsynced.store(true, Release);
    }

    /// Lets the marker survive a power cut.
    pub fn sync_marker(&self) {
        if self.is_marker_unsynced.swap(false, AcqRel) {
            _ = self.file.get().map(File::sync);
        }
    }

    pub fn has_failure(&self) -> bool {
        self.failure.lock().is_some()
    }

    /// Returns whether that is news.
    pub fn set_failure(&self, failure: Option<&str>) -> bool {
        let mut reported = self.failure.lock();
        let is_news = reported.as_deref() != failure;
        if is_news {
            self.write_failure(failure.unwrap_or_default());
            *reported = failure.map(str::to_owned);
        }
        is_news
    }

    fn write_failure(&self, text: &str) {
        let end = text.floor_char_boundary(FILE_BYTES - FAILURE_OFFSET - HEAD_BYTES);
        self.write(FAILURE_OFFSET, &text.as_bytes()[..end]);
    }

    fn write(&self, offset: usize, payload: &[u8]) {
        let head = [crc32fast::hash(payload), payload.len() as u32].map(u32::to_le_bytes);
        let frame = [head.as_flattened(), payload].concat();
        _ = self.file.get().map(|file| file.write_at(offset as u64, &frame));
    }
}
