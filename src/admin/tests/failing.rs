//! The tools on a file system that fails them.

use std::ffi::OsString;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use super::{ROWS, database, rows_in, table};
use crate::admin::{Loss, Report, TornTailPolicy, directory_at, repair_in, verify_in};
use crate::vfs::{Directory, Lock, OsVfs, RawDirectory, RawFile, Vfs, same_kind};
use crate::{ErrorKind, Options};

/// The real file system, but for some bytes of the files whose names end alike.
#[derive(Clone, Default)]
struct Failing {
    ending: &'static str,
    bytes: Range<u64>,
    errno: i32,
    /// If given, the bytes read as zeros until it is set, as if a writer had overtaken one reading.
    is_written: Option<Arc<AtomicBool>>,
    has_no_links: bool,
    /// The name of a file that there is no room for.
    is_full_at: Option<&'static str>,
}

struct FailingFile(Box<dyn RawFile>, Failing);

const OS: OsVfs = OsVfs { memory_maps: false };

struct FailingDirectory(Arc<dyn RawDirectory>, Failing);

impl Vfs for Failing {
    fn open_directory(&self, path: &Path) -> io::Result<Arc<dyn RawDirectory>> {
        Ok(Arc::new(FailingDirectory(OS.open_directory(path)?, self.clone())))
    }

    fn create_directory(
        &self,
        path: &Path,
        _: Option<&dyn RawDirectory>,
    ) -> io::Result<Arc<dyn RawDirectory>> {
        self.open_directory(path)
    }
}

impl RawDirectory for FailingDirectory {
    fn open(&self, name: &str) -> io::Result<Box<dyn RawFile>> {
        let file = self.0.open(name)?;
        let fails = name.ends_with(self.1.ending);
        Ok(if fails { Box::new(FailingFile(file, self.1.clone())) } else { file })
    }

    #[cfg(feature = "lab")]
    fn open_for_writing(&self, name: &str) -> io::Result<Box<dyn RawFile>> {
        self.0.open_for_writing(name)
    }

    fn list(&self) -> io::Result<Vec<OsString>> {
        self.0.list()
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }

    fn lock(&self) -> io::Result<Option<Lock>> {
        self.0.lock()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn RawFile>> {
        if self.1.is_full_at == Some(name) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.0.create(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.0.rename(from, to)
    }

    fn link(&self, name: &str, other: &dyn RawDirectory) -> io::Result<()> {
        if self.1.has_no_links {
            return Err(io::ErrorKind::Unsupported.into());
        }
        self.0.link(name, &*same_kind::<Self>(other)?.0)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.0.remove(name)
    }

    fn create_inner(&self, name: &str) -> io::Result<Arc<dyn RawDirectory>> {
        Ok(Arc::new(Self(self.0.create_inner(name)?, self.1.clone())))
    }
}

impl RawFile for FailingFile {
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let Failing { bytes, errno, is_written, .. } = &self.1;
        self.0.read_exact_at(buffer, offset)?;
        if offset < bytes.end && bytes.start < offset + buffer.len() as u64 {
            let is_written = is_written.as_ref().ok_or(io::Error::from_raw_os_error(*errno))?;
            if !is_written.swap(true, Relaxed) {
                buffer[(bytes.start - offset) as usize..(bytes.end - offset) as usize].fill(0);
            }
        }
        Ok(())
    }

    fn len(&self) -> io::Result<u64> {
        self.0.len()
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn allocate(&self, len: u64) -> io::Result<()> {
        self.0.allocate(len)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync()
    }
}

const EIO: i32 = 5;
const EINVAL: i32 = 22;

fn failing(path: &Path, ending: &'static str, offset: u64, errno: i32) -> Directory {
    Failing { ending, bytes: offset..offset + 1, errno, ..Failing::default() }.at(path)
}

impl Failing {
    fn at(self, path: &Path) -> Directory {
        Directory::existing(Arc::new(self), path).unwrap()
    }
}

fn repair(directory: &Directory) -> crate::Result<Report> {
    repair_in(directory, TornTailPolicy::TheEnd, &mut |_| {})
}

/// The name of the first log or SSTable in a database.
fn first_file(path: &Path) -> crate::vfs::FileName {
    crate::storage::raw::manifest::read(&directory_at(path).unwrap())
        .unwrap()
        .0
        .files()
        .next()
        .unwrap()
        .0
}

/// Each would add a record, and so change the commits' numbers.
fn without_background_syncs() -> Options {
    Options::new().sync_interval(std::time::Duration::from_hours(1))
}

#[test]
fn a_sector_that_cannot_be_read_costs_only_the_blocks_over_it() {
    let directory = database(1);
    let report = repair(&failing(directory.path(), ".sst", 9000, EIO)).unwrap();
    let [damage] = &report.damage[..] else { panic!("{report}") };
    assert_eq!((damage.offset, &*damage.problem), (8192, "the drive cannot read 4096 bytes"));
    assert!((1..100).contains(&report.lost_rows), "{report}");
    assert_eq!(rows_in(directory.path()) + report.lost_rows, ROWS as u64);
}

#[test]
fn a_manifest_that_cannot_be_read_is_restored() {
    let directory = database(1);
    let report = repair(&failing(directory.path(), ".manifest", 0, EIO)).unwrap();
    assert_eq!((report.damage.len(), rows_in(directory.path())), (1, ROWS as u64));
}

#[test]
fn a_sector_of_the_log_that_cannot_be_read_is_never_taken_for_blank() {
    let directory = tempfile::tempdir().unwrap();
    let db = without_background_syncs().open(directory.path()).unwrap();
    table(&db).put(1, (), &"one".to_owned()).unwrap();
    let report = verify_in(&failing(directory.path(), ".log", 5000, EIO), &mut |_| {}).unwrap();
    let losses = &report.damage[0].losses;
    assert!(matches!(losses[..], [Loss::Commits { first: 2, last: None, .. }]), "{report}");
}

#[test]
fn an_error_that_does_not_blame_the_medium_discards_nothing() {
    let directory = database(1);
    let error = repair(&failing(directory.path(), ".sst", 9000, EINVAL)).unwrap_err();
    assert_eq!((error.kind(), rows_in(directory.path())), (ErrorKind::Io, ROWS as u64));
}

#[test]
fn the_original_outlives_an_error_that_passes() {
    let directory = database(1);
    let name = first_file(directory.path()).to_string();
    let whole = fs::read(directory.path().join(&name)).unwrap();
    let report = repair(&failing(directory.path(), ".sst", 9000, EIO)).unwrap();
    assert!(report.lost_rows > 0);
    assert_eq!(fs::read(report.originals.unwrap().join(name)).unwrap(), whole);
}

#[test]
fn without_links_an_original_that_cannot_be_copied_whole_stays_in_place() {
    let (directory, has_no_links) = (database(1), true);
    let vfs = Failing {
        ending: ".sst",
        bytes: 9000..9001,
        errno: EIO,
        has_no_links,
        ..Failing::default()
    };
    let error = repair(&vfs.at(directory.path())).unwrap_err();
    assert!(error.to_string().contains("neither hard-linked nor copied whole"), "{error}");
    assert_eq!((error.kind(), rows_in(directory.path())), (ErrorKind::Io, ROWS as u64));
}

#[test]
fn a_repair_that_runs_out_of_room_leaves_no_file_and_the_next_one_works() {
    for has_no_links in [false, true] {
        let directory = database(1);
        let (path, name) = (directory.path(), first_file(directory.path()).to_string());
        let mut spoiled = fs::read(path.join(&name)).unwrap();
        spoiled[9000] ^= 1;
        fs::write(path.join(&name), &spoiled).unwrap();
        let files = || directory_at(path).unwrap().files().unwrap();
        let repair_if = |is_full_at| {
            let vfs = Failing { has_no_links, is_full_at, ..Failing::default() };
            repair(&vfs.at(path))
        };
        let (before, aside) = (files(), path.join("damaged-1"));
        for end in ["report.txt", "widerow.manifest.copy.new"] {
            assert_eq!(repair_if(Some(end)).unwrap_err().kind(), ErrorKind::StorageFull);
            assert_eq!((&files(), fs::read_dir(&aside).unwrap().count()), (&before, 0));
        }
        assert_eq!(repair_if(None).unwrap().originals.as_ref(), Some(&aside));
        assert_eq!(fs::read(aside.join(name)).unwrap(), spoiled);
    }
}

#[test]
fn a_writer_that_overtakes_a_reading_leaves_no_gap() {
    for durability in [crate::Durability::Process, crate::Durability::Sync] {
        let directory = tempfile::tempdir().unwrap();
        let db = without_background_syncs().durability(durability).open(directory.path()).unwrap();
        (0..20).for_each(|k| table(&db).put(k, (), &format!("row {k:<100}")).unwrap());
        let overtaken = || {
            let is_written = Some(Arc::default());
            Failing { ending: ".log", bytes: 500..1000, is_written, ..Failing::default() }
                .at(directory.path())
        };
        let report = verify_in(&overtaken(), &mut |_| {}).unwrap();
        assert!(report.damage.is_empty() && !report.to_string().contains("torn"), "{report}");

        #[cfg(feature = "cql")]
        {
            let mut commits = 0;
            let mut print = |line: &str| {
                assert!(!line.contains("no intact record"), "{line}");
                commits += u32::from(line.contains(": commit "));
                Ok::<_, crate::Error>(())
            };
            let log = first_file(directory.path());
            crate::admin::inspect::inspect_in(&overtaken(), log, &mut print).unwrap();
            assert_eq!(commits, 20);
        }
    }
}
