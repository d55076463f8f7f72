//! An open database. It owns no state but its parts, and does what takes several of them.

mod alter;
mod backup;
mod close;
mod garbage_flush;
mod open;
mod read_only;
mod recovery;
mod restamp;
mod workers;

use std::sync::Arc;

pub(crate) use alter::Alteration;
pub use backup::BackupStats;
use garbage_flush::GarbageFlush;
pub(crate) use workers::Workers;

use super::batch::{Savepoint, WriteBatch};
use super::compaction::{Caller, Compactor};
use super::context::{Config, Context};
use super::flush::Flusher;
use super::ingest::{Ingest, Ingester, Loaded};
use super::lsm_tree::LsmTree;
use super::manifest::ManifestState;
use super::read::ReadState;
use super::version_set::{Access, VersionSet};
use super::wal::Status;
use super::write::{
    Commit, ConditionalWrite, Engine, Isolation, LargeCommit, TxnMode, WriteOptions, WritePipeline,
    WriteTxn,
};
use crate::clock::DatabaseClock;
use crate::error::Result;
use crate::row::ColumnId;
use crate::stats::Stats;
use crate::time::Millis;
use crate::vfs::Directory;

const TRIES_WITHOUT_LOCK: usize = 3;

pub(crate) struct Store {
    pub(super) context: Arc<Context>,
    versions: Arc<VersionSet>,
    pub(super) flusher: Arc<Flusher>,
    pub(super) compactor: Compactor,
    pipeline: Arc<WritePipeline>,
    ingester: Ingester,
    garbage_flush: GarbageFlush,
    /// What the last writer has said, if this is a read-only open.
    writers_status: Status,
}

impl Store {
    fn new(
        directory: Directory,
        config: Config,
        manifest: ManifestState,
        manifest_bytes: u64,
        access: Access,
    ) -> Self {
        let context = Arc::new(Context::new(directory, config, &manifest));
        let versions = Arc::new(VersionSet::new(context.clone(), manifest, manifest_bytes, access));
        let flusher = Arc::new(Flusher::new(context.clone(), versions.clone()));
        let pipeline =
            Arc::new(WritePipeline::new(context.clone(), versions.clone(), flusher.clone()));
        Self {
            compactor: Compactor::new(context.clone(), versions.clone()),
            ingester: Ingester::new(
                context.clone(),
                versions.clone(),
                flusher.clone(),
                pipeline.clone(),
            ),
            garbage_flush: GarbageFlush::default(),
            writers_status: Status::default(),
            context,
            versions,
            flusher,
            pipeline,
        }
    }

    #[inline]
    pub fn config(&self) -> &Config {
        &self.context.config
    }

    #[inline]
    pub fn clock(&self) -> &DatabaseClock {
        &self.context.stamps.clock
    }

    pub fn directory(&self) -> &Directory {
        &self.context.directory
    }

    #[inline]
    pub fn check_open(&self) -> Result<()> {
        self.context.check_open()
    }

    pub fn is_in_forked_child(&self) -> bool {
        self.context.is_in_forked_child()
    }

    /// The time up to which expired cells may be purged.
    pub fn purge_time(&self) -> Millis {
        self.context.stamps.purge_time()
    }

    pub fn trees(&self) -> Vec<Arc<LsmTree>> {
        self.versions.trees()
    }

    /// Commits a batch, with the conditional writes in their places.
    #[inline]
    pub fn write(
        &self,
        batch: WriteBatch,
        conditionals: &mut [ConditionalWrite<'_>],
        options: WriteOptions,
        txn: TxnMode<'_>,
    ) -> Result<()> {
        Commit { pipeline: &self.pipeline, engine: self, batch, conditionals, options, txn }.run()
    }

    pub fn begin_txn(&self, isolation: Isolation<'_>) -> Result<WriteTxn<'_>> {
        WriteTxn::begin(&self.pipeline, isolation)
    }

    /// Some tables as of one instant between two commits.
    pub fn snapshot(&self, trees: &[&LsmTree]) -> Vec<ReadState> {
        let states = |now| Vec::from_iter(trees.iter().map(|tree| tree.read_state_at(now)));
        // States that are all still current afterwards were so together. So it need not wait for a large batch.
        for _ in 0..TRIES_WITHOUT_LOCK {
            let states = states(self.clock().now());
            if trees.iter().zip(&states).all(|(tree, state)| tree.is_still(state)) {
                return states;
            }
        }
        let _paused = self.pipeline.pause();
        states(self.clock().now())
    }

    pub fn begin_ingest(&self, tree: &LsmTree, known: Option<ColumnId>) -> Result<Ingest> {
        self.ingester.begin(tree, known)
    }

    /// Takes the writes of `batch`, or after an error none. The batch is empty afterwards.
    #[inline]
    pub fn add_to_ingest(&self, ingest: &mut Ingest, batch: &mut WriteBatch) -> Result<()> {
        let added = self.ingester.add(ingest, batch);
        batch.roll_back(Savepoint::START);
        added
    }

    pub fn commit_ingest(&self, tree: &Arc<LsmTree>, ingest: Ingest) -> Result<Loaded> {
        self.restamp_if_needed()?;
        self.ingester.commit(tree, ingest)
    }

    /// Makes every commit so far durable.
    pub fn sync(&self) -> Result<()> {
        self.pipeline.sync()
    }

    /// Writes every commit so far to SSTables, and gives the log's space back.
    pub fn flush(&self) -> Result<()> {
        self.pipeline.pause_when_healthy()?.freeze_whole_log();
        self.flusher.flush_frozen()
    }

    /// Flushes, and merges each of these tables' files into one run.
    pub fn compact(&self, trees: &[Arc<LsmTree>]) -> Result<()> {
        self.flush()?;
        trees.iter().try_for_each(|tree| {
            self.check_open()?;
            self.compactor.exclusively(|runner| runner.compact_fully(tree))
        })?;
        self.versions.erase_dead_members()
    }

    /// Returns once no flush or compaction is due.
    pub fn settle(&self) -> Result<()> {
        self.context.check_writable()?;
        let catch_up = || {
            self.flusher.flush_frozen()?;
            while self.compactor.compact_once(Caller::Settle, &|| ())? {}
            Ok(())
        };
        catch_up()?;
        self.garbage_flush.look(&self.context, &self.pipeline, &self.flusher);
        catch_up()
    }

    /// All but the live and dead bytes, which take a table's types to measure.
    pub fn stats(&self) -> Stats {
        self.versions.stats(&self.writers_status)
    }
}

impl Engine for Store {
    fn restamp(&self) -> Result<()> {
        self.restamp_if_needed()
    }

    fn begin_large_commit(&self) -> Box<dyn LargeCommit + '_> {
        self.ingester.begin_large_commit()
    }
}

#[cfg(feature = "cql")]
impl Store {
    /// The writes of a batch as a table of their own, which is stored nowhere.
    pub fn read_state_of(&self, mut batch: WriteBatch) -> Result<ReadState> {
        let (now, stamp) = self.clock().now_with_stamp();
        batch.record.stamp(super::wal::HEADER_BYTES, now, || stamp)?;
        let version =
            super::read::Version { memtables: vec![Arc::default()], ..Default::default() };
        let mut mutations = batch.record.mutations();
        while let Some(mutation) = mutations.next()? {
            version.memtables[0].write().apply(&mutation, 0)?;
        }
        Ok(ReadState::new(version.into(), now))
    }

    /// How many commits the database has had.
    pub fn commits(&self) -> u64 {
        self.context.log.appended().0
    }

    /// A stamp that no commit so far lies above, and no later one below.
    pub fn present_stamp(&self) -> crate::time::Stamp {
        self.context.stamps.begin_commit().last
    }

    /// As [`present_stamp`](Self::present_stamp), but no restamp lowers it. It orders the items of lists, whose
    /// places a restamp cannot rewrite.
    pub fn monotonic_stamp(&self) -> crate::time::Stamp {
        self.context.stamps.monotonic()
    }
}
