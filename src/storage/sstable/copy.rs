//! Gives a backup an SSTable, and checks the very bytes that it gets.

use std::sync::Arc;

use super::salvage::{Content, pieces};
use super::{BlockCache, FileInfo, SsTable};
use crate::error::{Error, Result};
use crate::vfs::{Directory, FileName};

/// Gives `to` a hard link or else a synced file of the same name, and returns whether it was a link.
pub(crate) fn link_or_copy(info: &Arc<FileInfo>, from: &Directory, to: &Directory) -> Result<bool> {
    let name = FileName::SsTable(info.number);
    // The link comes first, so that a writer cannot remove the file during the check.
    let link = from.link(name, to).and_then(|()| to.open_sized(name, info.bytes)).ok();
    let original = match &link {
        Some(link) => link,
        None => &from.open_sized(name, info.bytes)?,
    };
    let bytes = original.read_at(0, info.bytes as usize)?;
    let gap = pieces(info.number, &bytes).find(|piece| matches!(piece.content, Content::Gap(_)));
    if let Some(gap) = gap {
        let path = from.path_of(name);
        return Err(Error::corruption(&path, gap.bytes.start, "a block fails its checksum"));
    }
    // Opening it finds another database's file, whose checksums may all hold.
    let holder = if link.is_some() { to } else { from };
    let cache = Arc::new(BlockCache::new(holder.clone(), 0, 0, false));
    SsTable::new(info.clone(), Box::default(), cache).opened()?;
    if link.is_some() {
        return Ok(true);
    }
    let copy = to.create(name)?;
    copy.write_at(0, &bytes)?;
    copy.sync().map(|()| false)
}
