//! What all parts of an open database share. Nothing here calls back into them.

mod config;

mod events;
mod signals;
mod stamps;
mod throttle;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

pub(crate) use config::{Config, Sizes};

use crossbeam_utils::CachePadded;
pub(crate) use events::{Event, Source, report};
use signals::Signals;
pub(crate) use signals::Task;
pub(crate) use stamps::{CommitStamps, StampOracle};
pub(crate) use throttle::Reason;
use throttle::Throttle;

use super::manifest::ManifestState;
use super::rewrite::Destination;
use super::sstable::{BlockCache, FileInfo};
use super::wal::{GroupCommit, StatusWriter};
use crate::error::{Error, ErrorKind, Result};
use crate::threading::{AtomicBool, AtomicU64, Cores, Mutex, rank};
use crate::vfs::{Directory, FileNumber, ProcessId};

pub(crate) struct Context {
    pub config: Config,
    pub directory: Directory,
    pub cache: Arc<BlockCache>,
    /// Each commit writes here, and so would take from readers the cache line of whatever lay beside it.
    pub log: CachePadded<GroupCommit>,
    pub status: Arc<StatusWriter>,
    pub stamps: StampOracle,
    pub throttle: Throttle,
    pub signals: Signals,
    pub cores: Cores,
    /// It is set under the commit lock, and also cancels the background's jobs.
    pub is_closed: AtomicBool,
    /// A worker has panicked, so nothing in memory can be trusted to reach the disk.
    has_panicked: AtomicBool,
    errors: Mutex<rank::BackgroundErrors, BTreeMap<Source, Error>>,
    #[cfg(feature = "sim")]
    seen: crate::threading::LeafMutex<BTreeSet<Event>>,
    last_file: AtomicU64,
    process: ProcessId,
}

impl Context {
    pub fn new(directory: Directory, config: Config, manifest: &ManifestState) -> Self {
        let cache_bytes = config.sizes.cache_bytes as u64;
        let status = Arc::<StatusWriter>::default();
        Self {
            cache: Arc::new(BlockCache::new(
                directory.clone(),
                cache_bytes,
                config.memory_budget as u64,
                config.mapped_reads,
            )),
            log: GroupCommit::new(manifest.flushed, status.clone()).into(),
            status,
            stamps: StampOracle::new(config.clock.clone(), manifest),
            throttle: Throttle::new(config.sizes.write_buffer_bytes, manifest.stalls),
            signals: Signals::default(),
            cores: Cores::new(if config.threads { config.most_threads } else { 0 }),
            is_closed: false.into(),
            has_panicked: false.into(),
            errors: Mutex::default(),
            #[cfg(feature = "sim")]
            seen: Default::default(),
            last_file: manifest.last_file.0.into(),
            process: ProcessId::current(),
            directory,
            config,
        }
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        match self.is_closed.load(Acquire) || self.is_in_forked_child() {
            true => Err(self.closed_error()),
            false => Ok(()),
        }
    }

    /// Whether this is a child's copy of a writer, which must touch nothing. Its parent goes on with the
    /// files, and any lock may be held by a thread that the child does not have.
    #[inline(always)]
    pub fn is_in_forked_child(&self) -> bool {
        !self.process.is_current() && !self.config.read_only
    }

    #[inline]
    pub fn check_no_panic(&self) -> Result<()> {
        if self.has_panicked.load(Acquire) {
            let message = "a background thread of widerow panicked: reopen the database, and please report this";
            return Err(Error::new(ErrorKind::Internal, message));
        }
        Ok(())
    }

    #[inline]
    pub fn check_writable(&self) -> Result<()> {
        self.check_no_panic()?;
        self.check_open()?;
        if self.config.read_only {
            let message =
                format!("the database {} was opened read-only", self.directory.path().display());
            return Err(Error::new(ErrorKind::ReadOnly, message));
        }
        Ok(())
    }

    #[cold]
    pub fn closed_error(&self) -> Error {
        let path = self.directory.path().display();
        let message = match self.is_in_forked_child() {
            true => format!(
                "the database {path} was opened before this process was forked: open it again, \
                 read-only while the parent has it"
            ),
            false => format!("the database {path} is closed"),
        };
        Error::new(ErrorKind::Closed, message)
    }

    pub fn last_file_number(&self) -> FileNumber {
        FileNumber(self.last_file.load(Relaxed))
    }

    pub fn next_file_number(&self) -> FileNumber {
        FileNumber(self.last_file.fetch_add(1, Relaxed) + 1)
    }

    /// Removes files that no manifest has named.
    pub fn discard<'a>(&self, files: impl IntoIterator<Item = &'a Arc<FileInfo>>) {
        let numbers: BTreeSet<_> = files.into_iter().map(|file| file.file()).collect();
        numbers.into_iter().for_each(|number| self.cache.discard(number));
    }

    /// Where the files of many tables go. It takes up to so many helpers.
    pub fn destination(&self, helpers: usize) -> Destination<'_> {
        Destination {
            directory: &self.directory,
            next_number: Box::new(|| self.next_file_number()),
            sizes: self.config.sizes.compound,
            helpers: self.cores.take_free(helpers),
        }
    }
}
