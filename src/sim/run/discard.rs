//! Lets FIFO discard, and holds what is left against its promise: each row has forgotten its writes up
//! to some instant, and no others.
//!
//! Which instants those are depends on the files. So the job is first rehearsed on a copy of the disk.
//! Then it is a change like any other, which a crash or a fault leaves whole or absent.

use std::collections::BTreeMap;

use super::handle::{self, Handle, table_name};
use super::{Runner, Verdict};
use crate::compaction::Fifo;
use crate::sim::coverage::Event;
use crate::sim::layout::{Key, TableNumber};
use crate::sim::model::Remains;
use crate::sim::words;
use crate::time::Millis;
use crate::{Db, Options, Result};

impl Runner {
    pub(super) fn discard(&mut self, db: &Db, table: TableNumber, kept_bytes: u16) -> Verdict {
        // A rehearsal cannot show what becomes of the rows that a leap hides.
        if self.leap.is_some() {
            return Ok(());
        }
        self.flush(db.flush(), Event::CrashInFlush)?;
        if self.has_crashed() || !self.is_unharmed()? || self.oracle.present().len() > 1 {
            return Ok(());
        }
        let run = |db: &Db| {
            let (store, name) = (&db.registry.store, table_name(table));
            let mut trees = store.trees().into_iter().filter(|tree| tree.name == name);
            trees.try_for_each(|tree| store.run_next_job(&tree, &Fifo::keeping(kept_bytes.into())))
        };
        let remains = self.rehearse(table, run)?;
        let (before, now) = (&self.oracle.present()[0].model, self.now);
        let after = before.forgetting(table, &remains, now).map_err(|key| {
            let left = remains.get(&key).map(|own| (key, own.cells.clone()));
            format!(
                "of {key}, FIFO has left {}, which is not its newest writes",
                words::row(left.as_ref())
            )
        })?;
        self.coverage.count_if(Event::Discard, after != *before);

        if self.judge(run(db), Event::CrashInCompaction)?.is_some() {
            self.oracle.acknowledge(now, |model| model.clone_from(&after));
            self.oracle.note_flushed();
        } else {
            self.oracle.doubt(|model| model.clone_from(&after));
        }
        if self.has_crashed() { Ok(()) } else { self.calmly(|runner| runner.check_table(table)) }
    }

    fn rehearse(
        &mut self,
        table: TableNumber,
        run: impl Fn(&Db) -> Result<()>,
    ) -> Verdict<BTreeMap<Key, Remains>> {
        let describe = |error| format!("in a rehearsal of FIFO: {error:?}");
        let machine = self.machine.with_disk(self.machine.disk.copy(0));
        let copy = machine.open_with(Options::new(), &self.session()?.setup).map_err(describe)?;
        copy.registry.store.clock().replay(Millis(self.now));
        run(&copy).map_err(describe)?;

        let handles = handle::open_all(&copy)?;
        let handle = handles.get(&table).ok_or("a table is missing in a copy of the disk")?;
        let mut remains = BTreeMap::new();
        for row in handle.table.scan().collect::<Result<Vec<_>>>().map_err(describe)? {
            let (key, cells) = handle.numbered(&row)?;
            let has_marker = outlives_its_cells(handle, key).map_err(describe)?;
            remains.insert(key, Remains { cells, has_marker });
        }
        Ok(remains)
    }
}

fn outlives_its_cells(handle: &Handle, key: Key) -> Result<bool> {
    let (partition, clustering) =
        (handle.partitions.values(key.0), handle.clusterings.values(key.1));
    let update = handle.table.update(partition, clustering);
    handle
        .layout
        .columns
        .iter()
        .fold(update, |update, column| update.remove(column.name()))
        .commit()?;
    Ok(handle.table.get(partition, clustering)?.is_some())
}
