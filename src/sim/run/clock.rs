//! Moves the clock, and holds the database's time against its rules.

use std::sync::atomic::Ordering::Relaxed;

use super::read_only::ReadOnlyProcess;
use super::{Runner, Verdict};
use crate::sim::coverage::Event;
use crate::sim::history::{Op, SKEWS};
use crate::sim::model::BACKDATING_MILLIS;

const HOUR_MILLIS: i64 = 3_600_000;

/// A leap of the clock that has not come back yet.
#[derive(Clone, Copy)]
pub(super) struct Leap {
    to: i64,
    millis: i64,
    /// It has held for an hour, or a compaction was asked for.
    pub may_be_trusted: bool,
}

impl Runner {
    pub(super) fn callers_now(&self) -> i64 {
        self.now - self.leap.map_or(0, |leap| leap.millis)
    }

    /// Once a leap may be trusted, a true timestamp could lie beyond the grace.
    pub(super) fn takes_timestamps(&self) -> bool {
        self.leap.is_none_or(|leap| !leap.may_be_trusted)
    }

    pub(super) fn move_clock(&mut self, millis: i32) -> Verdict {
        if millis < 0 && self.leap.is_some() {
            return Ok(());
        }
        let clock = self.step_clock(millis.into());
        if millis > 0 && self.now - clock > HOUR_MILLIS {
            self.now += i64::from(millis);
        }
        self.now = self.now.max(clock);
        self.leap.iter_mut().for_each(|leap| leap.may_be_trusted |= clock - leap.to >= HOUR_MILLIS);
        self.check_time()
    }

    pub(super) fn leap(&mut self, days: u16) -> Verdict {
        // A new database trusts its first clock, and one that is behind has no true time to come back to.
        if self.commits == 0 || self.leap.is_some() || self.step_clock(0) != self.now {
            return Ok(());
        }
        // A failing disk may have kept the last leap's end from being stored, and that leap then seems to have held.
        let may_be_trusted =
            self.coverage.has(Event::ClockCameBack) && self.machine.disk.trace().failures > 0;
        let millis = i64::from(days) * 24 * HOUR_MILLIS;
        self.now = self.step_clock(millis);
        self.leap = Some(Leap { to: self.now, millis, may_be_trusted });
        self.check_time()
    }

    /// The time must come back too, with every row that has not truly expired.
    pub(super) fn come_back(&mut self) -> Verdict {
        let Some(leap) = self.leap else { return Ok(()) };
        // Only the files can tell whether a leap that may be trusted is.
        self.perform(if leap.may_be_trusted { &Op::Close } else { &Op::Resume })?;
        self.read_only = ReadOnlyProcess::default();
        // No caller's timestamp may lie ahead of the restamp, which would lower that too.
        self.move_clock(i32::from(*SKEWS.end()) + 1 + BACKDATING_MILLIS as i32)?;
        let clock = self.step_clock(-leap.millis);
        self.leap = None;
        self.oracle.change_all(|state| state.time = state.time.min(clock));

        let db = self.open_for(&Op::Resume)?;
        self.now = db.now().0;
        if self.now != clock {
            return match leap.may_be_trusted {
                true => Ok(()),
                false => Err(format!("the time is {}, and has not come back to {clock}", self.now)),
            };
        }
        self.coverage.count(Event::ClockCameBack);
        self.restamp()?;
        self.oracle.change_all(|state| state.model.restamp(clock));
        self.perform(&Op::Check)
    }

    /// Does at once, and through any crashes, what the next commit would. So the model knows when it was.
    fn restamp(&mut self) -> Verdict {
        loop {
            let db = self.open_for(&Op::Resume)?;
            self.before = self.machine.disk.trace();
            let restamped =
                self.judge(db.registry.store.restamp_if_needed(), Event::CrashInRestamp)?;
            self.count_events(&db);
            if restamped.is_some() {
                return Ok(());
            }
            self.machine.heal();
        }
    }

    fn step_clock(&self, millis: i64) -> i64 {
        self.machine.clock.millis.fetch_add(millis, Relaxed) + millis
    }

    /// Has the engine look at the clock too, so that both have seen the same steps.
    fn check_time(&self) -> Verdict {
        match self.session.as_ref().map(|session| session.db.now().0) {
            Some(time) if time != self.now => Err(format!("the time is {time}, not {}", self.now)),
            _ => Ok(()),
        }
    }
}
