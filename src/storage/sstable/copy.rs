//! Gives a backup the file of an SSTable, and checks the very bytes that it gets.

use std::sync::Arc;

use super::salvage::{Content, Contents, members, pieces};
use super::{BlockCache, FileInfo, SsTable};
use crate::error::{Error, Result};
use crate::vfs::Directory;

/// Gives `to` a hard link or else a synced file of the same name, and returns whether it was a link.
pub(crate) fn link_or_copy(info: &Arc<FileInfo>, from: &Directory, to: &Directory) -> Result<bool> {
    let (name, len) = (info.file_name(), info.file_bytes());
    // Nothing reads what may follow the last member of a compound file.
    let open = |directory: &Directory| match info.compound {
        Some(_) => directory.open(name),
        None => directory.open_sized(name, len),
    };
    // The link comes first, so that a writer cannot remove the file during the check.
    let link = from.link(name, to).and_then(|()| open(to)).ok();
    let original = match &link {
        Some(link) => link,
        None => &open(from)?,
    };
    let bytes = original.read_at(0, len as usize)?;
    let sstables = match info.compound {
        Some(place) => members(place.file, &bytes).collect(),
        None => vec![Contents { file: info.number, offset: 0, bytes: &bytes }],
    };
    let gap = sstables
        .into_iter()
        .flat_map(pieces)
        .find(|piece| matches!(piece.content, Content::Gap(_)));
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
