//! A second process, which opens the database read-only.
//!
//! Its open can be held before any call to the disk, so that the writer overtakes it.

use std::path::Path;

use super::held::{Held, Priority, Until};
use super::{Runner, Verdict};
use crate::sim::coverage::Event;
use crate::sim::machine::DIRECTORY;
use crate::sim::oracle::{Loss, State};
use crate::{Db, ErrorKind, Result};

#[derive(Default)]
pub(super) struct ReadOnlyProcess {
    /// The disk's life in which it began. A crash ends it too.
    life: u64,
    opening: Option<Opening>,
    pub view: Option<Box<Runner>>,
}

struct Opening {
    open: Held<Result<Db>>,
    /// All that the database may have been in since the open began.
    states: Vec<State>,
    was_overtaken: bool,
}

impl Runner {
    /// Lets the open make `calls` more calls, or finish. If none is under way, it reads the last view
    /// once more, and begins another.
    pub(super) fn open_read_only(&mut self, calls: Option<u8>) -> Verdict {
        let changes = self.machine.disk.trace().changes;
        self.go_on_visiting(calls).map_err(|what| format!("in a read-only process, {what}"))?;
        match self.machine.disk.trace().changes == changes {
            true => Ok(()),
            false => Err("a read-only process has changed the disk".to_owned()),
        }
    }

    fn go_on_visiting(&mut self, calls: Option<u8>) -> Verdict {
        if let Some(mut view) = self.read_only.view.take() {
            view.check_other()?;
        }
        let opening = self.read_only.opening.take().unwrap_or_else(|| self.begin_visit());
        self.before = self.machine.disk.trace();
        opening.open.advance(calls.map_or(Until::End, Until::DiskCalls));
        if !opening.open.has_ended() {
            self.read_only.opening = Some(opening);
            return Ok(());
        }
        let states = opening.states;
        let may_be_missing = states.iter().any(|state| state.model.tables.is_empty());
        match opening.open.finish()? {
            Ok(db) => {
                let mut view = self.other(db, states)?;
                view.scan_other()?;
                self.read_only.view = Some(Box::new(view));
                let unrecovered = self.known.life < self.machine.disk.life();
                self.coverage.count(Event::View);
                self.coverage.count_if(Event::ViewAfterCrash, unrecovered);
                self.coverage.count_if(Event::ViewOvertaken, opening.was_overtaken);
                Ok(())
            }
            Err(error) if error.kind() == ErrorKind::NotFound && may_be_missing => Ok(()),
            Err(error) => self.excuse(&error),
        }
    }

    fn begin_visit(&mut self) -> Opening {
        let vfs = self.machine.disk.mount(self.setup.memory_maps);
        let options = self.other_options().read_only(true);
        let open = move || options.open_on(vfs, Path::new(DIRECTORY));
        self.read_only.life = self.machine.disk.life();
        let open = Held::begin(Priority::OtherProcess, Until::DiskCalls(0), open);
        Opening { open, states: self.states_on_disk(), was_overtaken: false }
    }

    /// Call whenever the database may have changed.
    pub(super) fn update_read_only(&mut self) {
        if self.read_only.life != self.machine.disk.life() {
            self.read_only = ReadOnlyProcess::default();
        }
        let Some(mut opening) = self.read_only.opening.take() else { return };
        for state in self.states_on_disk() {
            if opening.states.iter().all(|known| known.model != state.model) {
                opening.states.push(state);
                opening.was_overtaken = true;
            }
        }
        self.read_only.opening = Some(opening);
    }

    /// What the files may hold now, which includes a write that failed and that no read has shown.
    fn states_on_disk(&self) -> Vec<State> {
        let mut oracle = self.oracle.clone();
        oracle.fall_back(self.possible_loss().max(self.rotten.unwrap_or(Loss::Nothing)));
        oracle.present().to_vec()
    }
}
