//! The handle to an open database.

use std::path::Path;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::stats::{Measure, Stats};
use crate::storage::{BackupStats, Isolation, Store};
use crate::storage::{KeyBytes, ReadState, SpaceEstimate};
use crate::table::{Batch, Registry, Snapshot, TableBuilder, Transaction};
use crate::value::Timestamp;

/// An open database. Clones are cheap, and any thread may use one.
///
/// It closes when its last handle is dropped: tables, batches, scans and snapshots count too.
#[derive(Clone)]
pub struct Db {
    pub(crate) registry: Arc<Registry>,
}

impl std::fmt::Debug for Db {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Db").field(&self.registry.store.directory().path()).finish()
    }
}

impl Db {
    pub(crate) fn start(store: Store) -> Result<Self> {
        Ok(Self { registry: Arc::new(Registry::start(store)?) })
    }

    /// Begins to open or create a table.
    pub fn table(&self, name: &str) -> TableBuilder<'_> {
        TableBuilder::new(&self.registry, name)
    }

    /// The names of all tables, in order, without indexes and views. A table that CQL has made in a
    /// keyspace other than `main` is named `keyspace.table`.
    pub fn table_names(&self) -> Vec<String> {
        let tables = self.registry.entries().into_iter().filter(|entry| !entry.is_derived());
        tables.map(|entry| entry.tree.name.clone()).collect()
    }

    /// Removes a table and its indexes, durably. Its handles report [`NotFound`](crate::ErrorKind::NotFound) from
    /// then on, even if another table takes the name.
    pub fn drop_table(&self, name: &str) -> Result<()> {
        self.registry.drop_table(&mut self.registry.lock_schema(), name)
    }

    /// An empty batch.
    pub fn batch(&self) -> Batch {
        Batch::new(self.registry.clone())
    }

    /// Runs `work` as a serializable transaction, and commits it unless it returns an error. Other threads write
    /// meanwhile.
    ///
    /// It reads a snapshot. If another commit has changed what it has read by the time of its own, even by a new row
    /// in a range, `work` **runs again**. So it must have no other effect. After three such conflicts it keeps other
    /// writers out of the tables that it has read, and after five out of all, so it does not starve.
    ///
    /// Only what is read through [`Transaction::read`] counts. A read of the table itself, or a CQL statement, is outside
    /// the transaction. Pass on the errors of its calls with `?`, since one may only mean that it runs again.
    ///
    /// ```
    /// # let directory = tempfile::tempdir()?;
    /// # let db = widerow::Db::open(directory.path())?;
    /// let on_call: widerow::Table<String, String, ()> =
    ///     db.table("on_call").partition_key("ward").clustering_key("doctor").open()?;
    /// on_call.put("A", "ada", &())?;
    ///
    /// let may_leave = db.transact(|transaction| {
    ///     let has_cover = transaction.read(&on_call)?.partition("A").take(2).count() == 2;
    ///     if has_cover {
    ///         transaction.write(|batch| batch.delete(&on_call, "A", "ada"))?;
    ///     }
    ///     Ok::<_, widerow::Error>(has_cover)
    /// })?;
    /// assert!(!may_leave);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// Those of `work` and of a batch. Within `work`, a write, a load, a truncation or a drop that does not go through the
    /// transaction is [`InvalidInput`](crate::ErrorKind::InvalidInput), since another run would repeat it.
    /// [`TimedOut`](crate::ErrorKind::TimedOut) if it has waited past the [`lock_timeout`](crate::Options::lock_timeout):
    /// for an exclusive transaction, or after three conflicts for another closure that has had as many.
    pub fn transact<T, E: From<Error>>(
        &self,
        work: impl FnMut(&Transaction<'_>) -> Result<T, E>,
    ) -> Result<T, E> {
        Transaction::run(&self.registry, work)
    }

    /// Begins an exclusive transaction, once any other has ended. All other writes wait for it.
    ///
    /// # Errors
    ///
    /// [`TimedOut`](crate::ErrorKind::TimedOut) after the [`lock_timeout`](crate::Options::lock_timeout).
    pub fn transaction(&self) -> Result<Transaction<'_>> {
        Transaction::begin(&self.registry, Isolation::Exclusive)
    }

    /// The time by which cells expire: that of the [`Clock`](crate::Clock), unless that has fallen back.
    pub fn now(&self) -> Timestamp {
        Timestamp(self.registry.store.clock().now().0)
    }

    /// All tables as they are now. It copies no data.
    pub fn snapshot(&self) -> Result<Snapshot> {
        Snapshot::take(self.registry.clone())
    }

    /// Makes every commit so far survive a power cut.
    pub fn sync(&self) -> Result<()> {
        self.registry.store.sync()
    }

    /// Writes every commit so far to SSTables, and frees the log.
    pub fn flush(&self) -> Result<()> {
        self.registry.store.flush()
    }

    /// Flushes, then merges each table's files into one run without its dead data. It trusts the clock,
    /// so what has expired by it is gone for good.
    pub fn compact(&self) -> Result<()> {
        let store = &self.registry.store;
        store.compact(&store.trees())
    }

    /// Returns once no background flush or compaction is due.
    pub fn settle(&self) -> Result<()> {
        self.registry.store.settle()
    }

    /// Makes a durable copy of the database in a new or empty directory, while writes go on. The
    /// copy holds what a [`snapshot`](Self::snapshot) taken during the call would, and opens like
    /// any database. A crash meanwhile leaves nothing that opens as a part of it.
    ///
    /// Every SSTable is checked, and then hard-linked where that is possible, or else copied. Only a
    /// copy on another disk guards against the failure of this one. The copy is private to its owner.
    ///
    /// ```
    /// # let (directory, backups) = (tempfile::tempdir()?, tempfile::tempdir()?);
    /// # let db = widerow::Db::open(directory.path())?;
    /// # let monday = backups.path().join("monday");
    /// let prices: widerow::Table<String, (), i32> = db.table("prices").partition_key("item").open()?;
    /// prices.put("tea", (), &3)?;
    /// db.backup(&monday)?;
    /// assert_eq!(widerow::Db::open(&monday)?.table_names(), ["prices"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`AlreadyExists`](crate::ErrorKind::AlreadyExists) if the directory holds other files, and
    /// [`Corruption`](crate::ErrorKind::Corruption) if the database is damaged. After any error but the first, what was written there is removed.
    pub fn backup(&self, destination: impl AsRef<Path>) -> Result<BackupStats> {
        let dropped = |schema: &[u8]| {
            Ok(crate::schema::Schema::from_bytes(schema)?.cells_to_purge().collect())
        };
        self.registry.store.backup(destination.as_ref(), &dropped)
    }

    /// The counters. Live bytes, and so space amplification, are estimated from a sample.
    pub fn stats(&self) -> Stats {
        let estimate = |read_state: &ReadState, key_bytes: KeyBytes<'_>| {
            Ok(read_state.estimated_space(key_bytes))
        };
        let Ok::<_, std::convert::Infallible>(stats) =
            self.stats_with(Measure::Estimated, estimate);
        stats
    }

    /// The counters, with live and dead bytes found by reading every row.
    pub fn exact_stats(&self) -> Result<Stats> {
        self.registry.store.check_open()?;
        self.stats_with(Measure::Exact, ReadState::exact_space)
    }

    fn stats_with<E>(
        &self,
        measure: Measure,
        measure_space: impl Fn(&ReadState, KeyBytes<'_>) -> Result<SpaceEstimate, E>,
    ) -> Result<Stats, E> {
        let store = &self.registry.store;
        let mut stats = store.stats();
        stats.total.space.measure = measure;
        for entry in self.registry.entries() {
            let Ok(position) =
                stats.tables.binary_search_by_key(&&entry.tree.name, |table| &table.name)
            else {
                continue;
            };
            let Ok(state) = entry.tree.read_state(store.clock()) else { continue };
            let live = measure_space(&state, &|key| entry.keys.user_bytes(key))?;
            stats.tables[position].columns = entry.schema.load().column_stats(state.column_usage());
            let space = &mut stats.tables[position].usage.space;
            space.measure = measure;
            live.add_to(space);
            live.add_to(&mut stats.total.space);
        }
        Ok(stats)
    }

    /// Flushes, stops the background threads and releases the directory, without waiting for other
    /// handles to be dropped. They report [`Closed`](crate::ErrorKind::Closed) from then on.
    ///
    /// Dropping the last handle does the same, but cannot report an error.
    pub fn close(&self) -> Result<()> {
        self.registry.close()
    }
}
