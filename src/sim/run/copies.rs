//! Recovers copies of the disk in which the power failed in the middle of an operation.
//!
//! A missing sync often shows only between two particular calls. A real crash tries one such instant, and
//! ends the process. Copies try each instant of an operation, and the history goes on.

use super::{Runner, Verdict};
use crate::sim::disk::{Crash, Disk};
use crate::sim::history::Op;
use crate::sim::oracle::{Oracle, State};

impl Runner {
    pub(super) fn perform_with_copies(&mut self, op: &Op) -> Verdict {
        if !self.machine.disk.is_making_copies() {
            return self.perform(op);
        }
        // What a copy holds after a leap depends on a restamp, of which the model knows only the whole.
        let was_in_leap = self.leap.is_some();
        // A recovery that loses the last commits takes the time back, but a copy may have kept them.
        let time_before = self.now;
        self.oracle.begin_trail();
        self.perform(op)?;
        let states = self.oracle.end_trail();
        let copies = self.machine.disk.take_copies();
        if was_in_leap || self.leap.is_some() {
            return Ok(());
        }
        copies.into_iter().try_for_each(|disk| {
            let instant = disk.take_narration().concat();
            self.recover_copy(disk, &states, time_before.max(self.now))
                .map_err(|what| format!("in a copy whose power failed {instant}: {what}"))
        })
    }

    fn recover_copy(&mut self, disk: Disk, states: &[State], now: i64) -> Verdict {
        let mut copy = Self {
            now,
            commits: self.commits,
            setup: self.setup,
            // The verifications take more time than the recovery, and each real crash has them.
            verifies: false,
            ..Self::new(self.machine.with_disk(disk.clone()), Oracle::of(states.to_vec()))
        };
        let db = copy.open().map_err(|error| format!("the database does not open: {error}"))?;
        copy.check_recovered(&db)?;
        self.coverage += std::mem::take(&mut copy.coverage);
        self.coverage += disk.take_coverage();
        // A close would only take time.
        disk.crash(Crash::Kill);
        Ok(())
    }
}
