//! Bulk loads. To the model one is a batch that is durable.
//!
//! A commit can be held after it has taken its stamps, so that writes, flushes and compactions
//! overtake it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::handle::Handle;
use super::held::{Held, Priority};
use super::{Runner, Verdict};
use crate::sim::coverage::Event;
use crate::sim::disk::Trace;
use crate::sim::history::{Change, Pace, Write};
use crate::sim::layout::TableNumber;
use crate::sim::model::{CommitKind, Model, When};
use crate::vfs::FileName;
use crate::{Db, ErrorKind, Load, Loaded, Result};

/// A load whose commit has begun.
struct Committing {
    table: TableNumber,
    handle: Arc<Handle>,
    writes: Vec<Write>,
    when: When,
    before: Trace,
}

pub(super) struct HeldLoad {
    load: Committing,
    commit: Held<Result<Loaded>>,
}

impl Committing {
    fn is_into_dropped_table(&self) -> bool {
        self.handle.table.load().is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }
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
        // Without this flush, a commit that is to stop in its own first SSTable could stop in that of a flush.
        if pace == Some(Pace::Halfway) {
            let flushed = db.flush();
            let has_failed = flushed.is_err();
            self.flush(flushed, Event::CrashInFlush)?;
            if has_failed || self.has_crashed() {
                return Ok(());
            }
        }
        let (load, writes) = self.fill_load(table, writes, pace.unwrap_or(Pace::AtOnce))?;
        let Some(pace) = pace else {
            drop(load);
            return self.check_no_spill();
        };
        let when = When { is_out_of_order: true, ..self.next_commit(CommitKind::Batch) };
        let committing =
            Committing { table, handle: self.handle(table)?, writes, when, before: self.before };
        if pace == Pace::AtOnce {
            self.settle_load(&committing, load.commit())?;
            return self.check_load(&committing);
        }
        let commit = Held::begin(Priority::Load, pace.into(), move || load.commit());
        let has_ended = commit.has_ended();
        self.session()?.load = Some(HeldLoad { load: committing, commit });
        if has_ended { self.finish_load() } else { Ok(()) }
    }

    /// Returns the load, and the writes that it has taken.
    pub(super) fn fill_load(
        &mut self,
        table: TableNumber,
        writes: &[Write],
        pace: Pace,
    ) -> Verdict<(Load, Vec<Write>)> {
        let handle = self.handle(table)?;
        let default_ttl = handle.layout.default_ttl;
        let mut load = handle.table.load().map_err(|error| format!("no load begins: {error}"))?;
        let mut taken = Vec::new();
        for write in writes {
            // The model learns of a held load only after the writes that overtake it, and so could not tell
            // which row an update has found.
            let ttl = write.ttl.or((pace != Pace::AtOnce).then_some(default_ttl));
            let prepared = self.prepare(&Write { ttl, ..write.clone() })?;
            // A write that fails is left out, and the load goes on.
            if self.judge(prepared.add_to_load(&mut load), Event::CrashInLoad)?.is_some() {
                taken.push(Write {
                    ttl: ttl.or(prepared.is_insert().then_some(default_ttl)),
                    ..prepared.write
                });
            }
        }
        Ok((load, taken))
    }

    /// Lets the load that is held go on.
    pub(super) fn finish_load(&mut self) -> Verdict {
        let Some(HeldLoad { load, commit }) =
            self.session.as_mut().and_then(|session| session.load.take())
        else {
            return Ok(());
        };
        self.settle_load(&load, commit.finish()?)?;
        self.check_load(&load)
    }

    /// A call that had to wait for the held load has let it end. The oracle must learn of that load first.
    pub(super) fn notice_load(&mut self) -> Verdict {
        let ended = self
            .session
            .as_mut()
            .and_then(|session| session.load.take_if(|held| held.commit.has_moved()));
        let Some(HeldLoad { load, commit }) = ended else { return Ok(()) };
        self.coverage.count(Event::LoadAwaited);
        self.settle_load(&load, commit.finish()?)
    }

    pub(super) fn is_loading(&self, table: TableNumber) -> bool {
        let mut loads = self.session.iter().flat_map(|session| &session.load);
        loads.any(|held| held.load.table == table && !held.load.is_into_dropped_table())
    }

    /// A write wins over a load that has its stamps. So it must not have read its row without that load.
    pub(super) fn check_load_was_awaited(&self, writes: &[Write]) -> Verdict {
        let Some(HeldLoad { load, .. }) =
            self.session.as_ref().and_then(|session| session.load.as_ref())
        else {
            return Ok(());
        };
        // A new table may have the name of the one that was being loaded.
        if load.is_into_dropped_table() {
            return Ok(());
        }
        let loads_expiry = |write: &Write| {
            load.writes.iter().any(|own| own.key == write.key && own.ttl != Some(0))
        };
        let edits_row = |write: &Write| match &write.change {
            Change::Update(update) => update.writes_row(),
            Change::PutCount(_) => !load.handle.layout.has_only_count(),
            _ => true,
        };
        let depends = |write: &&Write| {
            write.change.reads_first()
                || write.takes_expiry_from_row() && edits_row(write) && loads_expiry(write)
        };
        match writes.iter().filter(|write| write.table == load.table).find(depends) {
            Some(write) => {
                Err(format!("this has read its row without the load that it wins over: {write}"))
            }
            None => Ok(()),
        }
    }

    fn settle_load(&mut self, load: &Committing, result: Result<Loaded>) -> Verdict {
        let Committing { writes, when, before, .. } = load;

        if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound)
            && load.is_into_dropped_table()
        {
            return Ok(());
        }
        let later = std::mem::replace(&mut self.before, *before);
        let judged = self.judge(result, Event::CrashInLoad);
        self.before = later;
        let commit = |model: &mut Model| _ = model.commit(writes, *when);
        match judged? {
            None => self.oracle.doubt(commit),
            Some(Loaded { rows, overwrites, .. }) => {
                let keys =
                    writes.iter().map(|write| write.key).collect::<BTreeSet<_>>().len() as u64;
                if (rows, overwrites) != (keys, writes.len() as u64 - keys) {
                    return Err(format!(
                        "a load of {} writes to {keys} keys counts {rows} rows and {overwrites} overwrites",
                        writes.len()
                    ));
                }
                self.oracle.acknowledge(when.now, commit);
                self.oracle.note_synced();
                self.coverage.count(Event::Load);
                self.coverage.count_if(Event::LoadOvertaken, self.commits > when.commit);
            }
        }
        self.update_read_only();
        Ok(())
    }

    fn check_load(&mut self, load: &Committing) -> Verdict {
        if self.has_crashed() {
            return Ok(());
        }
        self.check_no_spill()?;
        self.calmly(|runner| runner.check_table(load.table))
    }

    fn check_no_spill(&mut self) -> Verdict {
        if self.has_crashed() || !self.is_unharmed()? {
            return Ok(());
        }
        let spill = self.files()?.into_iter().find(|name| matches!(name, FileName::Spill(_)));
        spill.map_or(Ok(()), |name| Err(format!("{name} was left behind")))
    }
}
