//! Holds files open, so that they stay readable when a writer in another process removes them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use super::{Directory, FileName, Mapping, RawFile};
use crate::error::Result;

/// Of the descriptors that the process may have, SSTables are pinned by at most one in this many.
const DESCRIPTOR_SHARE: usize = 4;

#[derive(Clone)]
pub(super) enum Pin {
    Mapping(Arc<dyn RawFile>),
    Descriptor(Arc<dyn RawFile>),
    /// The file was there, but no descriptor could be spared for it.
    Loose,
}

pub(crate) struct Pins {
    directory: Directory,
    pins: BTreeMap<FileName, Pin>,
    max_descriptors: usize,
}

impl Pins {
    pub fn new(directory: &Directory) -> Self {
        let max_descriptors = directory.vfs.descriptor_limit() / DESCRIPTOR_SHARE;
        Self { directory: directory.clone(), pins: BTreeMap::new(), max_descriptors }
    }

    /// Holds `names` and no others. Stops at a file that is not there, and returns its name. What
    /// is held already costs nothing, so a second try has little left to do.
    pub fn hold(&mut self, names: &BTreeSet<FileName>) -> Result<Option<FileName>> {
        self.pins.retain(|name, _| names.contains(name));
        let mut descriptors =
            self.pins.values().filter(|pin| matches!(pin, Pin::Descriptor(_))).count();
        // In the order in which a writer is likely to remove them.
        let is_log = |name: &FileName| matches!(name, FileName::Log(_));
        let logs = names.iter().filter(|name| is_log(name));
        for &name in logs.chain(names.iter().rev()) {
            if self.pins.contains_key(&name) {
                continue;
            }
            let Some(file) = self.directory.find(name)? else { return Ok(Some(name)) };
            // A log is still being written, so it must not be mapped.
            let pin = match (!is_log(&name)).then(|| file.map()).flatten() {
                Some(map) => Pin::Mapping(Arc::new(Mapped(map))),
                None if is_log(&name) || descriptors < self.max_descriptors => {
                    descriptors += 1;
                    Pin::Descriptor(file.raw)
                }
                None => Pin::Loose,
            };
            self.pins.insert(name, pin);
        }
        Ok(None)
    }

    /// The directory, in which the held files that `keep` picks are open for as long as it lives.
    pub fn directory(&self, keep: impl Fn(FileName) -> bool) -> Directory {
        let mut pins = self.pins.clone();
        pins.retain(|&name, _| keep(name));
        Directory { pins: Arc::new(pins), ..self.directory.clone() }
    }
}

/// A finished file, held without a descriptor.
struct Mapped(Arc<Mapping>);

impl RawFile for Mapped {
    fn len(&self) -> io::Result<u64> {
        Ok(self.0.len() as u64)
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let start = usize::try_from(offset).unwrap_or(usize::MAX);
        let bytes = start..start.saturating_add(buffer.len());
        let stored = self.0.get(bytes.clone()).ok_or(io::ErrorKind::UnexpectedEof)?;
        self.0.fetch(bytes).map(|()| buffer.copy_from_slice(stored))
    }

    fn write_all_at(&self, _: &[u8], _: u64) -> io::Result<()> {
        Err(io::ErrorKind::PermissionDenied.into())
    }

    fn allocate(&self, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::PermissionDenied.into())
    }

    fn sync(&self) -> io::Result<()> {
        Err(io::ErrorKind::PermissionDenied.into())
    }

    fn map(&self) -> Option<Arc<Mapping>> {
        Some(self.0.clone())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::ErrorKind;
    use crate::vfs::{FileNumber, OsVfs};

    /// What comes of reading four SSTables that were pinned with two descriptors, and then removed.
    fn reads_after_removal(memory_maps: bool) -> Vec<Result<u8, ErrorKind>> {
        let path = tempfile::tempdir().unwrap();
        let directory = Directory::existing(Arc::new(OsVfs { memory_maps }), path.path()).unwrap();
        let names: BTreeSet<_> = (0..4).map(|at| FileName::SsTable(FileNumber(at))).collect();
        for (&name, byte) in names.iter().zip(0..) {
            directory.create(name).unwrap().write_at(0, &[9, byte]).unwrap();
        }
        let mut pins = Pins { max_descriptors: 2, ..Pins::new(&directory) };
        assert_eq!(pins.hold(&names).unwrap(), None);
        names.iter().for_each(|&name| directory.discard(name));

        let pinned = pins.directory(|_| true);
        let read = |&name| pinned.open(name).and_then(|file| file.read_at(1, 1));
        names
            .iter()
            .map(read)
            .map(|read| read.map(|bytes| bytes[0]).map_err(|e| e.kind()))
            .collect()
    }

    #[test]
    fn mappings_hold_files_without_descriptors() {
        assert_eq!(reads_after_removal(true), [Ok(0), Ok(1), Ok(2), Ok(3)]);
    }

    #[test]
    fn descriptors_go_to_the_newest_files_and_the_loss_of_another_is_not_damage() {
        let outdated = Err(ErrorKind::Outdated);
        assert_eq!(reads_after_removal(false), [outdated, outdated, Ok(2), Ok(3)]);
    }
}
