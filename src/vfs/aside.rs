//! Keeps files that a repair or a recovery lets go in `damaged-N`, which no open reads.

use super::salvage::{CHUNK_BYTES, MAX_BYTES};
use super::{Directory, FileName};
use crate::error::{Error, Result};

const REPORT: &str = "report.txt";

impl Directory {
    /// The first `damaged-N` that is missing or empty.
    pub fn create_aside(&self) -> Result<Self> {
        let mut number = 1;
        loop {
            let name = format!("damaged-{number}");
            let path = self.path.join(&name);
            let raw = self.raw.create_inner(&name).map_err(|e| Error::io("create", &path, &e))?;
            let aside = Self::new(self.vfs.clone(), raw, &path);
            if aside.list()?.is_empty() {
                return Ok(aside);
            }
            number += 1;
        }
    }

    /// Has `aside` hold these files and the report, durably.
    pub fn keep_in(
        &self,
        aside: &Self,
        names: impl IntoIterator<Item = FileName>,
        report: &str,
    ) -> Result<()> {
        names.into_iter().try_for_each(|name| self.keep_whole(name, aside))?;
        let written = aside.raw.create(REPORT).and_then(|file| {
            file.write_all_at(format!("{report}\n").as_bytes(), 0)?;
            file.sync()
        });
        written.map_err(|cause| Error::io("write", &aside.path.join(REPORT), &cause))?;
        aside.sync()
    }

    /// Has `aside` hold every byte of a file too, or fails.
    fn keep_whole(&self, name: FileName, aside: &Self) -> Result<()> {
        // A link takes no room, and keeps the bad sectors for better tools and from reuse.
        self.link(name, aside).or_else(|_| self.copy(name, aside)).map_err(|error| {
            let message = format!(
                "{name} can be neither hard-linked nor copied whole, so nothing was changed: {error}. \
                 Copy the database to a sound disk with room, using a tool like ddrescue, and repair that"
            );
            Error::new(error.kind(), message)
        })
    }

    /// A page that cannot be read fails it: the drive may yet give that page, from the original.
    fn copy(&self, name: FileName, other: &Self) -> Result<()> {
        let file = self.open(name)?;
        let len = file.len()?;
        if len > MAX_BYTES {
            return Err(file.corruption(MAX_BYTES, "it is longer than any file of widerow's"));
        }
        let copy = other.create(name)?;
        for offset in (0..len).step_by(CHUNK_BYTES) {
            let chunk = file.read_at(offset, CHUNK_BYTES.min((len - offset) as usize))?;
            copy.write_at(offset, &chunk)?;
        }
        copy.sync()
    }

    /// Removes what it can of the files in a directory that holds nothing of value.
    pub fn discard_all(&self) {
        for name in self.list().unwrap_or_default() {
            _ = self.raw.remove(&name.to_string_lossy());
        }
    }
}
