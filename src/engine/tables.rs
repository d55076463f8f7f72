//! Creates, alters, truncates and drops tables. Each call is one change of the manifest.
//!
//! The log is synced first, so that a crash cannot keep the change and lose a commit before it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::commit::Writer;
use super::compact::Setback;
use super::ledger::Ledger;
use super::load::Arrival;
use super::{Engine, Task};
use crate::clock::DatabaseClock;
use crate::compaction::{self, Strategy, Tolls, Triggers};
use crate::error::{Error, ErrorKind, Result};
use crate::manifest::{Settings, TableEntry};
use crate::memtable::{Memtable, Whereabouts};
use crate::row::ColumnId;
use crate::stats::{ReadCounters, WriteStats};
use crate::threading::{ArcSwap, AtomicBool, AtomicU64, Mutex, MutexGuard};
use crate::tree::{Moment, View};
use crate::wal::TableId;

/// The engine's side of a table.
pub(crate) struct Tree {
    pub id: TableId,
    pub name: String,
    pub view: ArcSwap<View>,
    pub reads: ReadCounters,
    pub whereabouts: Whereabouts,
    /// The last of the columns that the table has gained since the open. It rises before any write to it.
    last_new_column: AtomicU64,
    dropped: AtomicBool,
    pub(super) arrival: Arrival,
    pub(super) strategy: Mutex<Option<Arc<dyn Strategy>>>,
    pub(super) debt: AtomicU64,
    pub(super) tolls: Mutex<Tolls>,
    pub(super) triggers: Mutex<Triggers>,
    /// How many jobs the strategy has had.
    pub(super) turns: AtomicU64,
    pub(super) setback: Mutex<Option<Setback>>,
}

impl Tree {
    #[inline]
    pub fn check_exists(&self) -> Result<()> {
        if self.dropped.load(Acquire) { Err(self.dropped_error()) } else { Ok(()) }
    }

    pub fn note_last_column(&self, last: ColumnId) {
        self.last_new_column.fetch_max(last.0.into(), Release);
    }

    #[inline]
    pub(super) fn has_column_after(&self, known: ColumnId) -> bool {
        self.last_new_column.load(Acquire) > known.0.into()
    }

    /// The table as it is now.
    #[inline]
    pub fn moment(&self, clock: &DatabaseClock) -> Moment {
        Moment::new(self.view.load_full(), clock.now())
    }

    pub(super) fn dropped_error(&self) -> Error {
        Error::new(ErrorKind::NotFound, format_args!("table {} has been dropped", self.name))
    }

    /// The user and log bytes that are not yet in the manifest's totals.
    pub(super) fn unflushed(&self) -> WriteStats {
        let mut sum = WriteStats::default();
        self.view.load().memtables.iter().for_each(|memtable| sum += memtable.written());
        sum
    }
}

/// What the table layer says of a table.
#[derive(Clone)]
pub(crate) struct Definition {
    pub schema: Arc<[u8]>,
    pub settings: Settings,
    /// `None` if the settings name one that this program has not supplied.
    pub strategy: Option<Arc<dyn Strategy>>,
}

/// What happens to any tables at once, or not at all.
#[derive(Default)]
pub(crate) struct Change<'a> {
    pub alter: Vec<(&'a Tree, Definition)>,
    pub truncate: Vec<&'a Tree>,
    pub drop: Vec<&'a Tree>,
    pub keyspaces: Option<Arc<[u8]>>,
}

impl Definition {
    fn check(&self) -> Result<()> {
        if compaction::discards(&self.settings.strategy) && self.settings.grace.is_some() {
            return Err(Error::invalid(
                "a table cannot have both Fifo and callers' timestamps, since discarding a write \
                 could uncover one that came later and lost to it; use TimeWindow and a time to live",
            ));
        }
        self.strategy.as_deref().map_or(Ok(()), compaction::check_name)
    }
}

impl Engine {
    pub fn trees(&self) -> Vec<Arc<Tree>> {
        self.ledger.lock().trees.values().cloned().collect()
    }

    pub fn definition(&self, tree: &Tree) -> Result<Definition> {
        let ledger = self.ledger.lock();
        let table = ledger.catalog.tables.get(&tree.id).ok_or_else(|| tree.dropped_error())?;
        let strategy = tree.strategy.lock().clone();
        Ok(Definition { schema: table.schema.clone(), settings: table.settings.clone(), strategy })
    }

    /// The caller sees to it that names are unique.
    pub fn create_table(&self, name: &str, definition: Definition) -> Result<Arc<Tree>> {
        definition.check()?;
        let (mut writer, mut ledger) = self.lock_for_change()?;
        let mut next = ledger.catalog.clone();
        let id = next
            .last_table
            .0
            .checked_add(1)
            .ok_or_else(|| Error::invalid("too many tables have been created"))?;
        next.last_table = TableId(id);
        let Definition { schema, settings, strategy } = definition;
        let (name, (truncated, runs, value_files, totals)) = (name.to_owned(), Default::default());
        next.tables.insert(
            TableId(id),
            TableEntry { name, schema, settings, truncated, runs, value_files, totals },
        );
        self.publish(&mut ledger, next, |_, _| {})?;
        let tree = self.plant(&mut writer, &mut ledger, TableId(id));
        *tree.strategy.lock() = strategy;
        Ok(tree)
    }

    /// Brings a table of the catalog to life.
    pub(super) fn plant(&self, writer: &mut Writer, ledger: &mut Ledger, id: TableId) -> Arc<Tree> {
        let (table, memtable) = (&ledger.catalog.tables[&id], Arc::<Memtable>::default());
        let tree = Arc::new(Tree {
            id,
            name: table.name.clone(),
            view: ArcSwap::default(),
            reads: ReadCounters::default(),
            whereabouts: Whereabouts::default(),
            last_new_column: AtomicU64::new(0),
            dropped: AtomicBool::new(false),
            arrival: Arrival::default(),
            strategy: Mutex::new(compaction::built_in(&table.settings.strategy)),
            debt: AtomicU64::new(0),
            tolls: Mutex::new(Tolls::since(table.totals.reads)),
            triggers: Mutex::default(),
            turns: AtomicU64::new(0),
            setback: Mutex::new(None),
        });
        tree.reads.add(table.totals.reads);
        self.show(&tree, Some(table), |memtables| memtables.push(memtable.clone()));
        writer.tables.insert(id, (tree.clone(), memtable));
        ledger.trees.insert(id, tree.clone());
        tree
    }

    pub fn keyspaces(&self) -> Arc<[u8]> {
        self.ledger.lock().catalog.keyspaces.clone()
    }

    pub fn change(&self, change: Change<'_>) -> Result<()> {
        let mut is_stored_already =
            change.truncate.is_empty() && change.drop.is_empty() && change.keyspaces.is_none();
        for (tree, definition) in &change.alter {
            definition.check()?;
            let current = self.definition(tree)?;
            is_stored_already &=
                (&current.schema, &current.settings) == (&definition.schema, &definition.settings);
        }
        if !is_stored_already {
            self.store(&change)?;
            // A dropped column gives it work.
            self.signals.wake(Task::Compaction);
        }
        for (tree, Definition { strategy, .. }) in change.alter {
            let previous = std::mem::replace(&mut *tree.strategy.lock(), strategy.clone());
            if strategy.as_ref().map(Arc::as_ptr) != previous.as_ref().map(Arc::as_ptr) {
                *tree.setback.lock() = None;
                self.report_background_error();
                self.signals.wake(Task::Compaction);
            }
        }
        change.truncate.iter().chain(&change.drop).for_each(|tree| self.forget_files(tree));
        Ok(())
    }

    fn store(&self, change: &Change<'_>) -> Result<()> {
        let (mut writer, mut ledger) = self.lock_for_change()?;
        let mut next = ledger.catalog.clone();
        next.keyspaces = change.keyspaces.clone().unwrap_or(next.keyspaces);
        for (tree, Definition { schema, settings, .. }) in &change.alter {
            let table = next.tables.get_mut(&tree.id).ok_or_else(|| tree.dropped_error())?;
            (table.schema, table.settings) = (schema.clone(), settings.clone());
        }
        let mut emptied = BTreeMap::new();
        for tree in &change.truncate {
            let table = next.tables.get_mut(&tree.id).ok_or_else(|| tree.dropped_error())?;
            table.runs.clear();
            table.truncated = self.log.appended();
            table.totals.writes += tree.unflushed();
            emptied.insert(tree.id, Arc::<Memtable>::default());
        }
        for tree in &change.drop {
            let table = next.tables.remove(&tree.id).ok_or_else(|| tree.dropped_error())?;
            next.totals.writes += table.totals.writes;
            next.totals.writes += tree.unflushed();
            next.totals.reads += tree.reads.total();
        }
        self.publish(&mut ledger, next, |id, memtables| {
            if let Some(empty) = emptied.get(&id) {
                *memtables = vec![empty.clone()];
            } else if let Some(tree) = change.drop.iter().find(|tree| tree.id == id) {
                tree.dropped.store(true, Release);
                memtables.clear();
            }
        })?;
        for (id, empty) in emptied {
            if !planted!(TruncationSparesTransaction) {
                writer.upset(id);
            }
            writer.tables.entry(id).and_modify(|(_, memtable)| *memtable = empty);
        }
        for tree in &change.drop {
            writer.tables.remove(&tree.id);
            writer.followers.remove(&tree.id);
            ledger.trees.remove(&tree.id);
        }
        Ok(())
    }

    fn forget_files(&self, tree: &Tree) {
        self.throttle.set_debt(&tree.debt, 0);
        *tree.setback.lock() = None;
        self.report_background_error();
        self.sweep();
    }

    pub(super) fn lock_for_change(
        &self,
    ) -> Result<(MutexGuard<'_, Writer>, MutexGuard<'_, Ledger>)> {
        if planted!(SchemaChangeBeforeSync) {
            return Ok((self.lock_sound_writer()?, self.ledger.lock()));
        }
        // The first sync does nearly all the work, while others can still commit.
        self.sync()?;
        let writer = self.lock_sound_writer()?;
        self.log.sync(self.log.appended())?;
        Ok((writer, self.ledger.lock()))
    }
}
