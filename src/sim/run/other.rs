//! Holds another database on the same machine against the model: a read-only view, or a backup.
//! It gets a runner of its own.

use super::{Runner, Session, Verdict};
use crate::sim::oracle::{Oracle, State};
use crate::{Db, Options};

impl Runner {
    pub(super) fn other_options(&self) -> Options {
        let mut options = Options::new().memory_budget(1 << 20).clock(self.machine.clock.clone());
        options.config.threads = false;
        options
    }

    /// A runner for `db`, which must be in one of `states`.
    pub(super) fn other(&self, db: Db, states: Vec<State>) -> Verdict<Self> {
        let disk = &self.machine.disk;
        let session = Session::new(db.clone(), disk.life(), disk.trace(), self.setup);
        let mut other = Self {
            session: Some(session),
            commits: self.commits,
            written: self.written.clone(),
            rotten: self.rotten,
            ..Self::new(self.machine.with_disk(disk.clone()), Oracle::of(states))
        };
        other.check_schemas(&db)?;
        Ok(other)
    }

    /// Reads each table once, through any faults.
    pub(super) fn scan_other(&mut self) -> Verdict {
        self.take_own_time()?;
        self.before = self.machine.disk.trace();
        self.check_each_table()
    }

    pub(super) fn check_other(&mut self) -> Verdict {
        let db = self.take_own_time()?;
        self.check_everything(&db)
    }

    /// Each database has its own latest time, if the clock has been set back.
    fn take_own_time(&mut self) -> Verdict<Db> {
        let db = self.session()?.db.clone();
        self.now = db.registry.store.clock().now().0;
        Ok(db)
    }
}
