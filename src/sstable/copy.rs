//! Copies an SSTable, and checks the very bytes that it writes.

use super::FileInfo;
use super::survey::{Content, pieces};
use crate::error::Result;
use crate::vfs::{Directory, FileName};

/// Gives `to` a synced file of the same name, in place of any other.
pub(crate) fn copy_checked(info: &FileInfo, from: &Directory, to: &Directory) -> Result<()> {
    let name = FileName::SsTable(info.number);
    let original = from.open_sized(name, info.bytes)?;
    let bytes = original.read_at(0, info.bytes as usize)?;
    let gap = pieces(info.number, &bytes).find(|piece| matches!(piece.content, Content::Gap(_)));
    if let Some(gap) = gap {
        return Err(original.corruption(gap.bytes.start, "a block fails its checksum"));
    }
    let copy = to.create(name)?;
    copy.write_at(0, &bytes)?;
    copy.sync()
}
