//! Directory entries, twice: as a process sees them, and as the drive holds them.

use std::collections::{BTreeMap, HashMap};
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::Path;
use std::sync::Arc;

use fastrand::Rng;
use foldhash::fast::FixedState;
use parking_lot::Mutex;

use super::inode::Inode;

pub(super) type SharedInode = Arc<Mutex<Inode>>;
/// By path. Comparing a `Path` would parse it each time.
type Entries = BTreeMap<Arc<OsStr>, SharedInode>;

/// A create or a link, a removal or, with both names, a rename.
#[derive(Clone)]
struct Change {
    from: Option<Arc<OsStr>>,
    to: Option<Arc<OsStr>>,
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
        self.from.iter().chain(&self.to).all(|path| name_in(directory, path).is_some())
    }
}

/// The file's name, if it lies directly in `directory`. `Path::parent` would take much of the fuzzer's time.
fn name_in<'a>(directory: &Path, path: &'a OsStr) -> Option<&'a str> {
    let (parent, name) = path.to_str()?.rsplit_once('/')?;
    (parent == directory.as_os_str()).then_some(name)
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

    /// The same names, durable or not, for files of their own.
    pub fn copy(&self) -> Self {
        let mut copies = HashMap::<_, SharedInode, FixedState>::default();
        let mut copy_of = |inode: &SharedInode| {
            let copy = || Arc::new(Mutex::new(inode.lock().clone()));
            copies.entry(Arc::as_ptr(inode)).or_insert_with(copy).clone()
        };
        let [visible, durable] = [&self.visible, &self.durable].map(|entries| {
            entries.iter().map(|(path, inode)| (path.clone(), copy_of(inode))).collect()
        });
        let unsynced = self
            .unsynced
            .iter()
            .map(|change| Change { inode: copy_of(&change.inode), ..change.clone() });
        Self { visible, durable, unsynced: unsynced.collect() }
    }

    pub fn find(&self, path: &Path) -> io::Result<SharedInode> {
        self.visible.get(path.as_os_str()).cloned().ok_or_else(|| io::ErrorKind::NotFound.into())
    }

    pub fn list(&self, directory: &Path) -> Vec<OsString> {
        self.visible.keys().filter_map(|path| name_in(directory, path).map(Into::into)).collect()
    }

    pub fn create(&mut self, path: &Path) -> SharedInode {
        let inode = SharedInode::default();
        self.change(Change { from: None, to: Some(path.as_os_str().into()), inode: inode.clone() });
        inode
    }

    pub fn link(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        if self.find(to).is_ok() {
            return Err(io::ErrorKind::AlreadyExists.into());
        }
        self.change(Change {
            from: None,
            to: Some(to.as_os_str().into()),
            inode: self.find(from)?,
        });
        Ok(())
    }

    /// Without `to`, removes the file.
    pub fn rename(&mut self, from: &Path, to: Option<&Path>) -> io::Result<()> {
        let inode = self.find(from)?;
        self.change(Change {
            from: Some(from.as_os_str().into()),
            to: to.map(|to| to.as_os_str().into()),
            inode,
        });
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
