//! Ends a process, opens the database again, and checks what it finds.

use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;

use super::{Runner, Session, Verdict};
use crate::sim::coverage::Event;
use crate::sim::machine::directory_on;
use crate::sim::oracle::Loss;
use crate::storage::raw::manifest;
use crate::vfs::{Directory, FileName};
use crate::{Db, Error, ErrorKind, Options};

impl Runner {
    pub(super) fn close(&mut self, db: &Db) -> Verdict {
        self.session()?.snapshots.clear();
        if self.judge(db.close(), Event::CrashInClose)?.is_some() {
            self.oracle.note_flushed();
            if self.is_unharmed()? {
                self.check_no_orphans()?;
            }
        }
        self.end_session()
    }

    pub(super) fn end_session(&mut self) -> Verdict {
        let resumed = self.resume();
        self.session = None;
        resumed
    }

    /// Whether the disk has done all that this process asked of it.
    pub(super) fn is_unharmed(&mut self) -> Verdict<bool> {
        let at_start = self.session()?.start.failures;
        Ok(self.machine.disk.trace().failures == at_start && self.rotten.is_none())
    }

    /// Opens the database, through whatever strikes the attempts.
    pub(super) fn recover(&mut self) -> Verdict {
        for (rot, seed) in std::mem::take(&mut self.rots) {
            self.try_rotten_copy(rot, seed).map_err(|what| format!("with {rot} {what}"))?;
        }
        self.check_verifies()?;
        for attempt in 0.. {
            if let Some(injected) = self.injected_faults.pop_front() {
                injected.inject_into(&self.machine.disk);
            }
            self.transcript.operation("open");
            let life = self.machine.disk.life();
            let (had_database, opened) = (self.files()?.contains(&FileName::Manifest), self.open());
            let crashed = self.machine.disk.life() != life;
            self.transcript.faults_of(&self.machine.disk);
            self.coverage.count_if(Event::CrashInOpen, crashed);
            match opened {
                Ok(db) if !crashed => {
                    self.coverage.count_if(Event::ThreeFailedOpens, attempt >= 3);
                    return self.calmly(|runner| runner.check_recovered(&db));
                }
                Ok(_) => self.end_session()?,
                Err(error) => {
                    self.excuse_failed_open(&error, had_database)?;
                    self.machine.heal();
                }
            }
        }
        Ok(())
    }

    pub(super) fn open(&mut self) -> Result<Db, Error> {
        let (life, start, setup) =
            (self.machine.disk.life(), self.machine.disk.trace(), self.setup);
        self.before = start;
        let db = self.machine.open_with(Options::new().durability(setup.durability), &setup)?;
        self.session = Some(Session::new(db.clone(), life, start, setup));
        Ok(db)
    }

    fn excuse_failed_open(&self, error: &Error, had_database: bool) -> Verdict {
        let (now, before) = (self.machine.disk.trace(), self.before);
        let only_full = (now.hard_failures, now.losses) == (before.hard_failures, before.losses);
        if error.kind() == ErrorKind::StorageFull && had_database && only_full {
            return Err(format!("a full disk keeps the database from being read: {error}"));
        }
        self.excuse(error).map_err(|what| format!("the database does not open: {what}"))
    }

    pub(super) fn check_recovered(&mut self, db: &Db) -> Verdict {
        let loss = self.possible_loss();
        let known = std::mem::replace(&mut self.known, self.machine.disk.era());
        let was_hidden = !self.oracle.present().iter().any(|state| state.ends_in_failure);
        self.oracle.fall_back(loss.max(self.rotten.unwrap_or(Loss::Nothing)));

        // The latest time is not stored if it was only read, so the model takes it from here.
        let now = db.registry.store.clock().now().0;
        if now > self.now {
            return Err(format!("the time is {now}, and the clock never passed {}", self.now));
        }
        self.now = now;
        self.check_schemas(db).and_then(|()| self.check_each_table()).map_err(|what| {
            let may_lose = if loss == Loss::Nothing { "nothing" } else { "only unsynced commits" };
            format!("after a recovery that may lose {may_lose}, {what}")
        })?;
        if !self.oracle.observe(|state| state.time <= now) {
            return Err("the database's time has run back".to_owned());
        }
        self.oracle.merge_equals();
        self.check_verifies()?;

        let found = self.oracle.present();
        let surfaced = was_hidden && found.iter().all(|state| state.ends_in_failure);
        self.coverage.count_if(Event::FailedWriteSurfaced, surfaced);
        self.coverage.count_if(Event::LostCommits, found.iter().all(|state| state.is_behind));
        self.coverage.count_if(Event::Recovery, self.known.life > known.life);
        self.coverage
            .count_if(Event::OpenWithClockBehind, self.machine.clock.millis.load(Relaxed) < now);

        // What an open has shown may never be lost.
        self.oracle.note_shown();
        if self.is_unharmed()? {
            if self.inspect(manifest::read)?.0.segments.is_empty() {
                self.oracle.note_flushed();
            }
            return self.check_no_orphans();
        }
        self.coverage
            .count_if(Event::OpenOnFullDisk, db.registry.store.stats().background_error.is_some());
        Ok(())
    }

    fn check_no_orphans(&mut self) -> Verdict {
        let mut orphans = self.files()?;
        orphans.remove(&FileName::Status);
        let (catalog, _) = self.inspect(manifest::read)?;
        for name in catalog.files().map(|(name, _)| name).chain([
            FileName::Lock,
            FileName::Manifest,
            FileName::Mirror,
        ]) {
            if !orphans.remove(&name) {
                return Err(format!("{name} is missing"));
            }
        }
        orphans.first().map_or(Ok(()), |orphan| Err(format!("{orphan} was left behind")))
    }

    pub(super) fn files(&mut self) -> Verdict<BTreeSet<FileName>> {
        self.inspect(Directory::files)
    }

    /// Looks at the files, undisturbed by any fault.
    pub(super) fn inspect<T>(
        &mut self,
        look: impl FnOnce(&Directory) -> Result<T, Error>,
    ) -> Verdict<T> {
        let directory = directory_on(&self.machine.disk);
        self.calmly(|_| look(&directory?)).map_err(|error| format!("{error}"))
    }
}
