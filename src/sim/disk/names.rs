//! Directory entries, twice: as a process sees them, and as the drive holds them.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use parking_lot::Mutex;

use super::inode::Inode;

pub(super) type SharedInode = Arc<Mutex<Inode>>;
/// By path. Comparing a `Path` would parse it each time.
type Entries = BTreeMap<OsString, SharedInode>;

/// A create or a link, a removal or, with both names, a rename.
struct Change {
    from: Option<OsString>,
    to: Option<OsString>,
    inode: SharedInode,
}

impl Change {
    fn apply(&self, entries: &mut Entries) {
        if let Some(from) = &self.from
            && entries.get(from).is_some_and(|inode| Arc::ptr_eq(inode, &self.inode))
        {
            entries.remove(from);
        }
        if let Some(to) = &self.to {
            entries.insert(to.clone(), self.inode.clone());
        }
    }

    fn is_in(&self, directory: &Path) -> bool {
        self.from.iter().chain(&self.to).all(|path| Path::new(path).parent() == Some(directory))
    }
}

#[derive(Default)]
pub(super) struct Names {
    pub visible: Entries,
    durable: Entries,
    unsynced: Vec<Change>,
}

impl Names {
    pub fn durable(entries: Entries) -> Self {
        Self { durable: entries.clone(), visible: entries, unsynced: Vec::new() }
    }

    pub fn find(&self, path: &Path) -> io::Result<SharedInode> {
        self.visible.get(path.as_os_str()).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub fn list(&self, directory: &Path) -> Vec<OsString> {
        let paths = self.visible.keys().map(Path::new);
        let inside = paths.filter(|path| path.parent() == Some(directory));
        inside.filter_map(|path| Some(path.file_name()?.to_owned())).collect()
    }

    pub fn create(&mut self, path: &Path) -> SharedInode {
        let inode = SharedInode::default();
        self.change(Change { from: None, to: Some(path.into()), inode: inode.clone() });
        inode
    }

    pub fn link(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        if self.find(to).is_ok() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        self.change(Change { from: None, to: Some(to.into()), inode: self.find(from)? });
        Ok(())
    }

    /// Without `to`, removes the file.
    pub fn rename(&mut self, from: &Path, to: Option<&Path>) -> io::Result<()> {
        let inode = self.find(from)?;
        self.change(Change { from: Some(from.into()), to: to.map(Into::into), inode });
        Ok(())
    }

    fn change(&mut self, change: Change) {
        change.apply(&mut self.visible);
        self.unsynced.push(change);
    }

    pub fn sync(&mut self, directory: &Path) {
        for change in self.unsynced.extract_if(.., |change| change.is_in(directory)) {
            change.apply(&mut self.durable);
        }
    }

    /// Keeps any subset of the unsynced changes. Returns whether a rename was lost.
    pub fn cut_power(&mut self, rng: &mut Rng) -> bool {
        let (kept_of_four, mut lost_rename) = ([0, 2, 2, 3, 4][rng.usize(..5)], false);
        for change in self.unsynced.drain(..) {
            if rng.u8(..4) < kept_of_four {
                change.apply(&mut self.durable);
            } else {
                lost_rename |= change.from.is_some() && change.to.is_some();
            }
        }
        self.visible = self.durable.clone();
        lost_rename
    }
}
