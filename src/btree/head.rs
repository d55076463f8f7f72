//! The head: the one file that says which pages and which log make up the tree.
//!
//! ```text
//! "wrbtree1" | postcard of Head | crc u32
//! ```
//!
//! It is replaced by a rename. With two copies written in turn, rot in the newer could not be told
//! from a torn write, and would silently bring back the older.

use serde::{Deserialize, Serialize};

use super::page::PageSize;
use super::tree::Shape;
use crate::error::{Error, ErrorKind, Result};
use crate::storage::raw::wal::{SegmentInfo, Sequence};
use crate::vfs::{Directory, File, FileName, FileNumber};

pub(super) const HEAD: FileName = FileName::BTree("head");
pub(super) const DRAFT: FileName = FileName::BTree("head.new");
pub(super) const PAGES: FileName = FileName::BTree("pages");

const MAGIC: &[u8] = b"wrbtree1";
const MAX_HEIGHT: usize = 64;

#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Head {
    pub page_bytes: usize,
    pub shape: Shape,
    /// A bit for each page of the checkpoint.
    pub used: Vec<u8>,
    /// The last commit that those pages hold.
    pub checkpointed: Sequence,
    /// The log has this commit at least, unless it is damaged.
    pub durable: Sequence,
    pub segments: Vec<SegmentInfo>,
    pub last_segment: FileNumber,
}

impl Head {
    pub fn read(file: &File) -> Result<Self> {
        let bytes = file.read_at(0, file.len()? as usize)?;
        let sealed = bytes.split_last_chunk().filter(|(all, crc)| checksum(all) == **crc);
        let body = sealed.and_then(|(all, _)| all.strip_prefix(MAGIC));
        let head = body.and_then(|body| postcard::from_bytes(body).ok());
        head.filter(Self::is_sound).ok_or_else(|| file.corruption(0, "it fails its checks"))
    }

    fn is_sound(&self) -> bool {
        let is_number = |number| number < Sequence::HIGHEST.0;
        PageSize(self.page_bytes).is_valid()
            && self.shape.level_pages.len() <= MAX_HEIGHT
            && [self.checkpointed.0, self.last_segment.0].into_iter().all(is_number)
            && self.segments.iter().all(|segment| segment.bytes <= u32::MAX.into())
    }

    /// Makes it durable, after the names of the files that it lists. Returns its size.
    pub fn write(&self, directory: &Directory) -> Result<u64> {
        let mut bytes = postcard::to_extend(self, MAGIC.to_vec())
            .map_err(|cause| Error::new(ErrorKind::Internal, cause))?;
        bytes.extend(checksum(&bytes));
        let draft = directory.create(DRAFT)?;
        draft.write_at(0, &bytes)?;
        draft.sync()?;
        directory.sync()?;
        directory.rename(DRAFT, HEAD)?;
        directory.sync()?;
        Ok(bytes.len() as u64)
    }
}

fn checksum(bytes: &[u8]) -> [u8; 4] {
    crc32fast::hash(bytes).to_le_bytes()
}
