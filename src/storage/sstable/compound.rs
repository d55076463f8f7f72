//! A compound file is small SSTables end to end, its members. They so share a name, a sync and a mapping.
//!
//! A member's offsets count from the start of the file, and its checksums cover the file's number. So it is read
//! as any other SSTable is.

use std::sync::Arc;

use super::info::CompoundPlace;
use super::{FileInfo, Format, SsTableWriter};
use crate::error::{Error, ErrorKind, Result};
use crate::vfs::{Directory, FileName, FileNumber};

/// Gathers the members in memory, one at a time.
pub(crate) struct CompoundWriter {
    number: FileNumber,
    bytes: Vec<u8>,
}

impl CompoundWriter {
    pub fn new(number: FileNumber) -> Self {
        Self { number, bytes: Vec::new() }
    }

    /// No other member may be added before this one.
    pub fn begin_member(&self, number: FileNumber, format: Format) -> SsTableWriter {
        let offset = self.bytes.len() as u64;
        let place = CompoundPlace { file: self.number, file_bytes: 0, offset };
        SsTableWriter::for_member(number, place, format)
    }

    pub fn add_member(&mut self, writer: SsTableWriter) -> Result<FileInfo> {
        let (info, bytes) = writer.end()?;
        if info.extent().start != self.bytes.len() as u64 {
            return Err(Error::new(ErrorKind::Internal, "two members of a compound file overlap"));
        }
        self.bytes.extend_from_slice(&bytes);
        Ok(info)
    }

    /// Makes the file's contents durable, if it has any, and tells its members among `files` its length.
    pub fn finish<'a>(
        &self,
        directory: &Directory,
        files: impl Iterator<Item = &'a mut Arc<FileInfo>>,
    ) -> Result<()> {
        if self.bytes.is_empty() {
            return Ok(());
        }
        for member in files.filter(|file| file.file() == self.number) {
            if let Some(place) = &mut Arc::make_mut(member).compound {
                place.file_bytes = self.bytes.len() as u64;
            }
        }
        let file = directory.create(FileName::SsTable(self.number))?;
        file.write_at(0, &self.bytes)?;
        if planted!(CompoundUnsynced) { Ok(()) } else { file.sync() }
    }
}
