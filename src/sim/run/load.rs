//! Bulk loads. To the model one is a batch that is durable.
//!
//! A commit can be held after it has taken its stamps, so that writes, flushes and compactions
//! overtake it.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::handle::Handle;
use super::held::Held;
use super::writes::time_to_live;
use super::{Runner, Verdict};
use crate::engine::Task;
use crate::sim::coverage::Event;
use crate::sim::disk::Trace;
use crate::sim::history::{Change, Op, Pace, TableNumber, Write};
use crate::sim::model::{Model, When};
use crate::vfs::FileName;
use crate::{Db, ErrorKind, Loaded, Result};

/// A commit that has begun.
struct Arriving {
    table: TableNumber,
    handle: Rc<Handle>,
    writes: Vec<Write>,
    when: When,
    before: Trace,
}

/// One that is halfway.
pub(super) struct HeldLoad {
    arriving: Arriving,
    commit: Held<Result<Loaded>>,
}

impl Runner {
    /// Without a pace, the load is dropped.
    pub(super) fn load(
        &mut self,
        db: &Db,
        table: TableNumber,
        writes: &[Write],
        pace: Option<Pace>,
    ) -> Verdict {
        // Or a commit that is to stop in its own first file would stop in that of a flush.
        if pace == Some(Pace::Halfway) {
            let flushed = db.flush();
            let has_failed = flushed.is_err();
            self.flush(flushed, Event::CrashInFlush)?;
            if has_failed || self.has_crashed() {
                return Ok(());
            }
        }
        let Some(handle) = self.session()?.handles.get(&table).cloned() else { return Ok(()) };
        let mut load = handle.table.load().map_err(|error| format!("no load: {error:?}"))?;
        let mut added = Vec::new();
        for write in writes {
            let (mut write, default_ttl) = (blind(table, write), handle.layout.default_ttl);
            // The model learns of such a load only after the writes that overtake it, and so could not tell
            // which row an update has found.
            if pace == Some(Pace::Halfway) {
                write.ttl.get_or_insert(default_ttl);
            }
            let Some(prepared) = self.prepare(&write)? else { continue };
            load.set_ttl(write.ttl.map(time_to_live));
            load.set_timestamp(prepared.write.skew.map(|skew| self.timestamp(skew)));
            // One that fails is left out, and the load goes on.
            if self.judge(prepared.add_to_load(&mut load), Event::CrashInLoad)?.is_some() {
                let ttl = write.ttl.or(prepared.is_insert().then_some(default_ttl));
                added.push(Write { ttl, ..prepared.write });
            }
        }
        let Some(pace) = pace else {
            drop(load);
            return self.check_no_spill();
        };

        self.commits += 1;
        let when = When {
            now: self.now,
            callers_now: self.callers_now(),
            commit: self.commits,
            is_out_of_order: true,
            is_transaction: false,
        };
        let arriving = Arriving { table, handle, writes: added, when, before: self.before };
        if pace == Pace::AtOnce {
            return self.settle_load(&arriving, load.commit());
        }
        let commit = Held::begin(&self.machine.disk, move || load.commit());
        let is_waiting = commit.is_waiting;
        self.session()?.load = Some(HeldLoad { arriving, commit });
        if is_waiting { Ok(()) } else { self.finish_load() }
    }

    /// Lets the commit that is halfway go on.
    pub(super) fn finish_load(&mut self) -> Verdict {
        let Some(session) = self.session.as_mut() else { return Ok(()) };
        let Some(HeldLoad { arriving, commit }) = session.load.take() else { return Ok(()) };
        // After a failure of the log, the commit would wait for it.
        if session.halfway.as_ref().is_some_and(|halfway| halfway.task == Task::Flush) {
            self.resume()?;
        }
        self.settle_load(&arriving, commit.finish()?)?;
        self.keep_visitor_posted();
        Ok(())
    }

    /// Finishes the commit that is halfway, if `op` would wait for it.
    pub(super) fn make_load_way_for(&mut self, op: &Op) -> Verdict {
        let load = self.session.as_ref().and_then(|session| session.load.as_ref());
        let Some(table) = load.map(|load| load.arriving.table) else { return Ok(()) };
        let must_see_it = |write: &Write| {
            write.table == table && (write.change.reads_first() || write.takes_expiry_from_row())
        };
        let waits = match op {
            Op::Write(write, _) => must_see_it(write),
            Op::Batch(writes, _) => writes.iter().any(must_see_it),
            Op::Transaction(writes, _) => writes.iter().any(|write| write.table == table),
            Op::Load(..) | Op::Discard(..) | Op::Resume | Op::Close => true,
            _ => false,
        };
        if waits { self.finish_load() } else { Ok(()) }
    }

    fn settle_load(&mut self, arriving: &Arriving, result: Result<Loaded>) -> Verdict {
        let Arriving { table, handle, writes, when, before } = arriving;
        let is_dropped = || handle.table.load().is_err_and(|e| e.kind() == ErrorKind::NotFound);
        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) && is_dropped() {
            return Ok(());
        }
        self.before = *before;
        let commit = |model: &mut Model| _ = model.commit(writes, *when);
        let Some(loaded) = self.judge(result, Event::CrashInLoad)? else {
            self.oracle.doubt(commit);
            return self.find_failed_write(writes);
        };
        let rows = writes.iter().map(|write| write.key).collect::<BTreeSet<_>>().len() as u64;
        if (loaded.rows, loaded.overwrites) != (rows, writes.len() as u64 - rows) {
            return Err(format!("{} writes to {rows} keys gave {loaded:?}", writes.len()));
        }
        self.oracle.acknowledge(self.now, commit);
        self.oracle.note_synced();
        self.coverage.count(Event::Load);
        self.coverage.count_if(Event::LoadOvertaken, self.commits > when.commit);
        if self.has_crashed() {
            return Ok(());
        }
        self.check_no_spill()?;
        self.calmly(|runner| runner.check_table(*table))
    }

    fn check_no_spill(&mut self) -> Verdict {
        if self.has_crashed() || !self.is_unharmed()? {
            return Ok(());
        }
        let spill = self.files()?.into_iter().find(|name| matches!(name, FileName::Spill(_)));
        spill.map_or(Ok(()), |name| Err(format!("{name} was left behind")))
    }
}

/// The nearest write that a load takes.
fn blind(table: TableNumber, write: &Write) -> Write {
    let change = match write.change.clone() {
        Change::Update(mut update) => {
            (update.condition, update.increment) = (None, None);
            // Without any cell that every table has, it might write nothing.
            update.insert |= update.cells.iter().all(|&(column, _)| column > 0);
            Change::Update(update)
        }
        Change::Put(cells) | Change::CompareAndSet(_, Some(cells)) => Change::Put(cells),
        _ => Change::Put(Default::default()),
    };
    Write { table, change, ..write.clone() }
}
