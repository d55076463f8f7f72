//! Sorted runs of a load that has outgrown its memory, one after another in a file, and their merge.
//!
//! ```text
//! run:    chunk*
//! chunk:  length u32 | crc u32 | entry*
//! ```
//!
//! The file loses its name as soon as it is made. So the system frees it however the load or the process
//! ends, and nothing else that looks at the directory meets it. It is never synced.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::ops::Range;

use super::buffer::Entry;
use crate::codec::{Decoder, placed_checksum};
use crate::error::{Error, ErrorKind, Result};
use crate::row::{RowKey, compare};
use crate::vfs::{Directory, File, FileName, FileNumber};

const HEAD_BYTES: usize = 8;

pub(super) type Visit<'a> = &'a mut dyn FnMut(Entry<'_>) -> Result<()>;

pub(super) struct Spill {
    file: File,
    number: FileNumber,
    /// Oldest first.
    pub runs: Vec<Range<u64>>,
    /// A chunk ends with the entry that takes it this far.
    chunk_bytes: usize,
    pub largest_chunk: usize,
}

impl Spill {
    pub fn create(directory: &Directory, number: FileNumber, chunk_bytes: usize) -> Result<Self> {
        let file = directory.create(FileName::Spill(number));
        directory.discard(FileName::Spill(number));
        Ok(Self { file: file?, number, runs: Vec::new(), chunk_bytes, largest_chunk: chunk_bytes })
    }

    pub fn len(&self) -> u64 {
        self.runs.last().map_or(0, |run| run.end)
    }

    /// Appends the entries that `feed` gives, in order, as a run. After an error there is no such run.
    pub fn add_run(&mut self, feed: impl FnOnce(Visit<'_>) -> Result<()>) -> Result<()> {
        let (mut run, mut chunk) = (self.len()..self.len(), vec![0; HEAD_BYTES]);
        feed(&mut |entry| {
            entry.encode(&mut chunk);
            if chunk.len() >= self.chunk_bytes {
                run.end = self.write_chunk(run.end, &mut chunk)?;
            }
            Ok(())
        })?;
        if chunk.len() > HEAD_BYTES {
            run.end = self.write_chunk(run.end, &mut chunk)?;
        }
        self.runs.push(run);
        Ok(())
    }

    /// Empties the chunk, and returns where it ends in the file.
    fn write_chunk(&mut self, offset: u64, chunk: &mut Vec<u8>) -> Result<u64> {
        let (head, entries) = chunk.split_at_mut(HEAD_BYTES);
        head[..4].copy_from_slice(&(entries.len() as u32).to_le_bytes());
        head[4..].copy_from_slice(&placed_checksum(self.number.0, offset, entries).to_le_bytes());
        self.file.write_at(offset, chunk)?;
        self.largest_chunk = self.largest_chunk.max(chunk.len());
        let end = offset + chunk.len() as u64;
        chunk.truncate(HEAD_BYTES);
        Ok(end)
    }

    /// Returns where the chunk ends.
    fn read_chunk(&self, offset: u64, entries: &mut Vec<u8>) -> Result<u64> {
        // The kernel may drop pages that it fails to write, and tells only those who sync.
        let lost = || Error::new(ErrorKind::Io, "the disk has lost a part of a load's sorted rows");
        let read = |offset, bytes: &mut [u8]| {
            let read = self.file.read_into(offset, bytes);
            read.map_err(|error| if error.kind() == ErrorKind::Corruption { lost() } else { error })
        };
        let mut head = [0; HEAD_BYTES];
        read(offset, &mut head)?;
        let mut head = Decoder(&head);
        let (len, crc) = (head.u32()? as usize, head.u32()?);
        if len > self.largest_chunk {
            return Err(lost());
        }
        entries.reserve_exact(len.saturating_sub(entries.len()));
        entries.resize(len, 0);
        read(offset + HEAD_BYTES as u64, entries)?;
        let is_whole = placed_checksum(self.number.0, offset, entries) == crc;
        is_whole.then_some(offset + (HEAD_BYTES + len) as u64).ok_or_else(lost)
    }

    /// Visits the entries of some runs by key, and those of one key from the oldest on. It holds one
    /// chunk of each run.
    pub fn merge(&self, runs: &[Range<u64>], visit: Visit<'_>) -> Result<()> {
        let mut cursors = BinaryHeap::with_capacity(runs.len());
        for run in runs {
            let mut cursor = Box::new(Cursor { unread: run.clone(), ..Cursor::default() });
            if cursor.advance(self)? {
                cursors.push(cursor);
            }
        }
        while let Some(mut first) = cursors.peek_mut() {
            visit(first.entry())?;
            let advanced = first.advance(self);
            // After an error it stands on no entry either, and the heap must not compare it.
            if !matches!(advanced, Ok(true)) {
                PeekMut::pop(first);
            }
            advanced?;
        }
        Ok(())
    }
}

/// Stands on an entry of a run. The one that comes first is the greatest.
#[derive(Default)]
struct Cursor {
    unread: Range<u64>,
    chunk: Vec<u8>,
    partition_len: usize,
    key: Range<usize>,
    row: Range<usize>,
}

impl Cursor {
    #[inline]
    fn entry(&self) -> Entry<'_> {
        let key =
            RowKey { bytes: &self.chunk[self.key.clone()], partition_len: self.partition_len };
        Entry { key, row: &self.chunk[self.row.clone()] }
    }

    /// Returns whether there was another entry.
    #[inline]
    fn advance(&mut self, spill: &Spill) -> Result<bool> {
        let mut start = self.row.end;
        if start == self.chunk.len() {
            if self.unread.is_empty() {
                return Ok(false);
            }
            (self.unread.start, start) = (spill.read_chunk(self.unread.start, &mut self.chunk)?, 0);
        }
        let Entry { key, row } = Entry::decode(&mut Decoder(&self.chunk[start..]))?;
        let [key_place, row_place] = [key.bytes, row].map(|part| {
            let start = part.as_ptr().addr() - self.chunk.as_ptr().addr();
            start..start + part.len()
        });
        (self.partition_len, self.key, self.row) = (key.partition_len, key_place, row_place);
        Ok(true)
    }
}

impl Ord for Cursor {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        compare(&other.chunk[other.key.clone()], &self.chunk[self.key.clone()])
            .then_with(|| other.unread.end.cmp(&self.unread.end))
    }
}

impl PartialOrd for Cursor {
    #[inline]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}
