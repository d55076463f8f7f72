//! Who owns a file, and who may use it.

use std::fs::File;

use rustix::fs::{Gid, Mode, Stat, Uid, fchmod, fchown};

pub(super) const PRIVATE_FILE: Mode = Mode::RUSR.union(Mode::WUSR);
pub(super) const PRIVATE_DIRECTORY: Mode = Mode::RWXU;
const SHARED: Mode = Mode::RWXG.union(Mode::RWXO);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Access {
    owner: Uid,
    group: Gid,
    mode: Mode,
}

impl Access {
    pub fn of(stat: &Stat) -> Self {
        Self {
            owner: Uid::from_raw(stat.st_uid),
            group: Gid::from_raw(stat.st_gid),
            mode: Mode::from_raw_mode(stat.st_mode) & (Mode::RWXU | SHARED),
        }
    }

    pub fn with_mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    pub fn is_private(self) -> bool {
        !self.mode.intersects(SHARED)
    }

    /// Makes a new, private file like this, as far as the process and the file system allow. Only root
    /// may give a file away, and what fails leaves the file more private, never less.
    pub fn give_to(self, file: &File) {
        if rustix::fs::fstat(file).is_ok_and(|stat| Self::of(&stat) == self) {
            return;
        }
        let has_group = fchown(file, Some(self.owner), Some(self.group))
            .or_else(|_| fchown(file, None, Some(self.group)))
            .is_ok();
        _ = fchmod(file, if has_group { self.mode } else { self.mode & Mode::RWXU });
    }
}
