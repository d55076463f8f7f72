//! An open database as all its handles share it: the engine, and its tables by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use arc_swap::ArcSwap;

use super::Tables;
use super::keys::Keys;
use crate::error::{Error, ErrorKind, Result};
use crate::row::{RowBuilder, WriteKind, WriteTime};
use crate::schema::Schema;
use crate::schema::derivation::Rule;
use crate::schema::keys::EncodedKey;
use crate::storage::{
    Alteration, Definition, Destination, LsmTree, ReadState, Store, TableId, Workers, WriteBatch,
    discards,
};
use crate::threading::{Mutex, MutexGuard, rank};

/// Dropping it closes the database.
pub(crate) struct Registry {
    pub store: Arc<Store>,
    /// Held through each change of a table's definition.
    tables: Mutex<rank::Schema, Tables>,
    /// Replaced after each such change, for those who must not wait for one.
    pub published: ArcSwap<Published>,
    /// The time in the last `timeuuid` that `now()` gave.
    #[cfg(feature = "cql")]
    pub last_uuid_time: std::sync::atomic::AtomicU64,
    /// Numbers new list items. It starts from the count of commits, so that they lie past those of an earlier
    /// process that had the same stamp.
    #[cfg(feature = "cql")]
    pub list_items: std::sync::atomic::AtomicU64,
    workers: Mutex<rank::Workers, Workers>,
}

#[derive(Default)]
pub(crate) struct Published {
    pub tables: Tables,
    #[cfg_attr(not(feature = "cql"), expect(dead_code))]
    pub keyspaces: Arc<[u8]>,
}

/// A table, whatever Rust types it is used with.
pub(crate) struct Entry {
    pub tree: Arc<LsmTree>,
    pub keys: Keys,
    /// A reader loads it after finding its rows, so that it knows every column in them.
    pub schema: ArcSwap<Schema>,
}

impl Entry {
    pub fn new(tree: Arc<LsmTree>, schema: Schema) -> Arc<Self> {
        let keys = Keys::new(tree.clone(), schema.keys.clone());
        Arc::new(Self { tree, keys, schema: ArcSwap::from_pointee(schema) })
    }

    #[inline]
    pub fn destination<'k>(&self, key: &'k EncodedKey) -> Destination<'k> {
        Destination { table: self.tree.id, key: key.as_row_key(), key_user_bytes: key.user_bytes }
    }

    /// Adds a write to one row, from Rust or from CQL.
    #[inline]
    pub fn write_row(
        &self,
        batch: &mut WriteBatch,
        key: &EncodedKey,
        (kind, time): (WriteKind, WriteTime),
        fill: impl FnOnce(&mut RowBuilder<'_>) -> Result<()>,
    ) -> Result<()> {
        batch.write_row(self.destination(key), kind, time, |out| {
            fill(out)?;
            time.stamp.map_or(Ok(()), |stamp| self.schema.load().leave_out_dropped(stamp, out))
        })
    }

    pub fn is_derived(&self) -> bool {
        self.schema.load().derivation.is_some()
    }

    pub fn is_view(&self) -> bool {
        let schema = self.schema.load();
        schema.derivation.as_ref().is_some_and(|derived| matches!(derived.rule, Rule::View(_)))
    }

    /// Names the table in an error that does not name a file.
    #[cold]
    pub fn with_table(&self, error: Error) -> Error {
        with_table(&self.tree.name, error)
    }
}

pub(super) fn with_table(table: &str, error: Error) -> Error {
    use ErrorKind::{ConditionFailed, InvalidInput, SchemaMismatch, TooLarge};
    match error.kind() {
        InvalidInput | TooLarge | SchemaMismatch | ConditionFailed => {
            error.within(format_args!("table {table}"))
        }
        _ => error,
    }
}

pub(super) fn no_such_table(name: &str) -> Error {
    Error::new(ErrorKind::NotFound, format_args!("there is no table {name}"))
}

impl Registry {
    pub fn start(store: Store) -> Result<Self> {
        let mut tables = Tables::default();
        for tree in store.trees() {
            let schema = Schema::from_bytes(&store.definition(&tree)?.schema)
                .map_err(|error| error.within(format_args!("table {}", tree.name)))?;
            tables.insert(Entry::new(tree, schema));
        }
        let registry = Self {
            #[cfg(feature = "cql")]
            list_items: (store.commits() << 14).into(),
            store: Arc::new(store),
            tables: Mutex::new(tables),
            published: ArcSwap::default(),
            #[cfg(feature = "cql")]
            last_uuid_time: 0.into(),
            workers: Mutex::default(),
        };
        registry.workers.lock().start(&registry.store)?;
        registry.publish(&registry.tables.lock());
        registry.resume_derived();
        registry.purge_columns_dropped_in_format_1();
        Ok(registry)
    }

    /// Format 1 told the engine nothing of dropped columns. If this fails, the next open tries again.
    fn purge_columns_dropped_in_format_1(&self) {
        let tables = self.tables.lock();
        for entry in tables.values().filter(|entry| !entry.schema.load().dropped.is_empty()) {
            let unchanged = self.store.definition(&entry.tree).map(|definition| {
                vec![(entry.clone(), Schema::clone(&entry.schema.load()), definition)]
            });
            _ = unchanged.and_then(|unchanged| self.alter(&tables, unchanged, None));
        }
    }

    /// Keeps every other change of schema out, until the guard is dropped.
    pub fn lock_schema(&self) -> MutexGuard<'_, Tables> {
        self.tables.lock()
    }

    pub fn entries(&self) -> Vec<Arc<Entry>> {
        self.published.load().tables.values().cloned().collect()
    }

    /// Every table as of one instant between two commits.
    pub fn snapshot(&self) -> Result<BTreeMap<TableId, ReadState>> {
        self.store.check_open()?;
        let published = self.published.load();
        let trees = Vec::from_iter(published.tables.values().map(|entry| &*entry.tree));
        let states = trees.iter().zip(self.store.snapshot(&trees));
        Ok(states
            .filter(|(tree, _)| tree.check_exists().is_ok())
            .map(|(tree, state)| (tree.id, state))
            .collect())
    }

    fn publish(&self, tables: &Tables) {
        let published = Published { tables: tables.clone(), keyspaces: self.store.keyspaces() };
        self.published.store(published.into());
    }

    /// The caller sees to it that the name is free.
    pub fn create(
        &self,
        tables: &mut Tables,
        name: &str,
        schema: Schema,
        definition: Definition,
    ) -> Result<Arc<Entry>> {
        let definition = Definition { schema: schema.to_bytes()?, ..definition };
        let entry = Entry::new(self.store.create_table(name, definition)?, schema);
        tables.insert(entry.clone());
        self.publish(tables);
        Ok(entry)
    }

    /// Gives tables new schemas and settings, all at once. Their views follow.
    pub fn alter(
        &self,
        tables: &Tables,
        mut altered: Vec<(Arc<Entry>, Schema, Definition)>,
        keyspaces: Option<Arc<[u8]>>,
    ) -> Result<()> {
        let mut views = Vec::new();
        for (base, schema, definition) in &altered {
            let derived = tables.derived_from(&base.tree.name);
            if !derived.is_empty() && discards(&definition.settings.strategy) {
                return Err(Error::invalid(
                    "Fifo would discard rows that its indexes and views keep",
                ));
            }
            for view in derived.into_iter().filter(|entry| entry.is_view()) {
                let own = view.schema.load().in_step_with(schema);
                views.push((view.clone(), own, self.store.definition(&view.tree)?));
            }
        }
        // Views first, so that one knows a new column before its base can be given a value there.
        altered.splice(..0, views);
        let mut change = Alteration { keyspaces, ..Alteration::default() };
        for (entry, schema, definition) in &altered {
            let mut definition = Definition { schema: schema.to_bytes()?, ..definition.clone() };
            definition.settings.note_dropped(schema.cells_to_purge());
            entry.tree.note_last_column(schema.last_column);
            change.define.push((&entry.tree, definition));
        }
        self.store.alter(change)?;
        for (entry, schema, _) in altered {
            entry.keys.renew(&schema.keys);
            entry.schema.store(schema.into());
        }
        self.publish(tables);
        Ok(())
    }

    /// Stores a schema that no statement would now make.
    #[cfg(test)]
    #[cfg(feature = "cql")]
    pub fn alter_unchecked(&self, name: &str, edit: impl FnOnce(&mut Schema)) {
        let tables = self.tables.lock();
        let entry = tables.get(name).unwrap();
        let mut schema = Schema::clone(&entry.schema.load());
        edit(&mut schema);
        let definition = self.store.definition(&entry.tree).unwrap();
        self.alter(&tables, vec![(entry.clone(), schema, definition)], None).unwrap();
    }

    /// Empties a table, and its indexes and views.
    pub fn truncate(&self, entry: &Entry) -> Result<()> {
        let _admitted = self.store.admit_truncation(&entry.tree)?;
        let tables = self.tables.lock();
        let derived = tables.derived_from(&entry.tree.name);
        let trees = derived
            .iter()
            .filter(|_| !planted!(TruncateSparesIndexes))
            .map(|entry| &*entry.tree)
            .chain([&*entry.tree]);
        self.store.alter(Alteration { truncate: trees.collect(), ..Alteration::default() })
    }

    /// Drops a table and its indexes, unless it has views.
    pub fn drop_table(&self, tables: &mut Tables, name: &str) -> Result<()> {
        self.store.check_open()?;
        let mut doomed = tables.derived_from(name);
        if let Some(view) = doomed.iter().find(|entry| entry.is_view()) {
            let view = &view.tree.name;
            return Err(with_table(
                name,
                Error::invalid(format_args!("drop its view {view} first")),
            ));
        }
        doomed.push(tables.get(name).ok_or_else(|| no_such_table(name))?.clone());
        self.drop_tables(tables, &doomed, None)
    }

    pub fn drop_tables(
        &self,
        tables: &mut Tables,
        doomed: &[Arc<Entry>],
        keyspaces: Option<Arc<[u8]>>,
    ) -> Result<()> {
        let drop = doomed.iter().map(|entry| &*entry.tree).collect();
        let base_of = |entry: &Arc<Entry>| {
            tables.get(&entry.schema.load().derivation.as_ref()?.base).cloned()
        };
        let all_bases = Vec::from_iter(doomed.iter().filter_map(base_of));
        let bases = all_bases.iter().map(|base| &*base.tree).collect();
        self.store.alter(Alteration { drop, bases, keyspaces, ..Alteration::default() })?;
        doomed.iter().for_each(|entry| tables.remove(entry));
        all_bases.iter().for_each(|base| self.attach_indexes(tables, base));
        self.publish(tables);
        Ok(())
    }

    pub fn close(&self) -> Result<()> {
        if self.store.is_in_forked_child() {
            return Ok(());
        }
        self.store.close(&mut self.workers.lock())
    }
}

impl Drop for Registry {
    fn drop(&mut self) {
        if self.store.is_in_forked_child() {
            // The child may have given these threads' places to threads of its own.
            std::mem::forget(std::mem::take(self.workers.get_mut()));
        }
        // Nothing is lost by a failure: the next open replays the log.
        _ = self.close();
    }
}
