//! The states that the database may be in, now and after a crash.
//!
//! Mostly there is one. A write that fails doubles them, since it may be whole or absent, and a crash
//! adds those that it may fall back to. Each read then rules out the states that disagree with it.
//! When none is left, the engine is wrong.

use super::model::Model;

#[derive(Debug, Clone)]
pub(super) struct State {
    pub model: Model,
    /// When its last commit was made. The database's time may never be earlier.
    pub time: i64,
    /// Whether its last change was one that reported an error.
    pub ends_in_failure: bool,
    /// Whether it lacks a commit that was acknowledged.
    pub is_behind: bool,
}

/// How much an ending may take, from least to most.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    Nothing,
    Unsynced,
    /// Also the commits of the last sync, whose damage only the sync marker can tell from a torn tail.
    LastGroup,
    /// Any tail of the log, which is what is lost if the damage runs to its end.
    Unflushed,
}

#[derive(Debug, Clone)]
pub(super) struct Oracle {
    /// What reads may show now. Never empty.
    present: Vec<State>,
    /// Oldest first: earlier states, and those that reads have ruled out for now.
    past: Vec<State>,
    /// For each kind of loss, how many of those it cannot bring back.
    floors: [usize; 4],
    logged_since_sync: bool,
    /// Since it was begun, each state that a power cut could have left.
    trail: Option<Vec<State>>,
}

impl Default for Oracle {
    fn default() -> Self {
        let empty =
            State { model: Model::default(), time: 0, ends_in_failure: false, is_behind: false };
        Self {
            present: vec![empty],
            past: Vec::new(),
            floors: [0; 4],
            logged_since_sync: false,
            trail: None,
        }
    }
}

impl Oracle {
    pub fn of(present: Vec<State>) -> Self {
        Self { present, ..Self::default() }
    }

    pub fn present(&self) -> &[State] {
        &self.present
    }

    /// Rules out the states that do not agree. Returns false, and keeps them, if none does.
    pub fn observe(&mut self, agrees: impl Fn(&State) -> bool) -> bool {
        let Some(first) = self.present.iter().position(&agrees) else { return false };
        let doubted: Vec<_> = self.present.drain(..first).collect();
        self.past.extend(doubted);
        self.past.extend(self.present.extract_if(1.., |state| !agrees(state)));
        true
    }

    /// A change was acknowledged.
    pub fn acknowledge(&mut self, now: i64, change: impl Fn(&mut Model)) {
        let mut all_changed = true;
        for state in &mut self.present {
            let before = State { is_behind: true, ..state.clone() };
            change(&mut state.model);
            (state.ends_in_failure, state.is_behind) = (false, false);
            if state.model == before.model {
                all_changed = false;
            } else {
                state.time = now;
                self.past.push(before);
            }
        }
        self.floors[Loss::Nothing as usize] = self.past.len();
        self.logged_since_sync |= all_changed;
        self.merge_equals();
        self.extend_trail();
    }

    /// Changes every state that is or may come back.
    pub fn change_all(&mut self, change: impl Fn(&mut State)) {
        self.present.iter_mut().chain(&mut self.past).for_each(change);
    }

    /// A change reported an error.
    pub fn doubt(&mut self, change: impl Fn(&mut Model)) {
        self.doubt_each(&[()], |(), model| change(model));
    }

    /// Each of `changes` may have happened, or none.
    pub fn doubt_each<C>(&mut self, changes: &[C], apply: impl Fn(&C, &mut Model)) {
        let mut changed = self.changed_by_each(changes, apply);
        self.present.append(&mut changed);
        self.merge_equals();
        self.extend_trail();
    }

    /// The database may have passed through what each of `changes` makes of it.
    pub fn note_on_the_way<C>(&mut self, changes: &[C], apply: impl Fn(&C, &mut Model)) {
        let changed = self.changed_by_each(changes, apply);
        self.trail.iter_mut().for_each(|trail| trail.extend_from_slice(&changed));
        self.past.extend(changed);
    }

    fn changed_by_each<C>(&self, changes: &[C], apply: impl Fn(&C, &mut Model)) -> Vec<State> {
        let candidates =
            self.present.iter().flat_map(|state| changes.iter().map(move |change| (state, change)));
        let changed = candidates.map(|(state, change)| {
            let mut state = State { ends_in_failure: true, ..state.clone() };
            apply(change, &mut state.model);
            state
        });
        changed.collect()
    }

    /// One of `changes` was acknowledged, and `apply` tells whether it agrees with what was reported. Returns
    /// false, and keeps the states, if none does.
    pub fn acknowledge_one<C>(
        &mut self,
        changes: &[C],
        apply: impl Fn(&C, &mut Model) -> bool,
    ) -> bool {
        let candidates =
            self.present.iter().flat_map(|state| changes.iter().map(move |change| (state, change)));
        let changed = candidates.filter_map(|(state, change)| {
            let mut state = State { ends_in_failure: false, is_behind: false, ..state.clone() };
            apply(change, &mut state.model).then_some(state)
        });
        let changed: Vec<_> = changed.collect();
        if changed.is_empty() {
            return false;
        }
        self.past.append(&mut std::mem::replace(&mut self.present, changed));
        self.floors[Loss::Nothing as usize] = self.past.len();
        self.merge_equals();
        self.extend_trail();
        true
    }

    /// Rules out for good the states that lack something durable. Returns false if no present one has it.
    pub fn require(&mut self, has_it: impl Fn(&State) -> bool) -> bool {
        if !self.observe(&has_it) {
            return false;
        }
        self.floors = self
            .floors
            .map(|floor| self.past[..floor].iter().filter(|state| has_it(state)).count());
        self.past.retain(has_it);
        true
    }

    pub fn begin_trail(&mut self) {
        let unsynced = &self.past[self.floors[Loss::Unsynced as usize]..];
        self.trail = Some([unsynced, &self.present].concat());
    }

    fn extend_trail(&mut self) {
        self.trail.iter_mut().for_each(|trail| trail.extend_from_slice(&self.present));
    }

    /// Newest first, as those are the likeliest.
    pub fn end_trail(&mut self) -> Vec<State> {
        self.trail.take().into_iter().flatten().rev().collect()
    }

    /// Every commit so far was acknowledged as synced.
    pub fn note_synced(&mut self) {
        if std::mem::take(&mut self.logged_since_sync) {
            self.floors[Loss::LastGroup as usize] = self.floors[Loss::Unsynced as usize];
        }
        self.floors[..=Loss::Unsynced as usize].fill(self.past.len());
    }

    /// An open has shown the present state, which makes it as good as acknowledged and synced.
    pub fn note_shown(&mut self) {
        for state in &mut self.present {
            (state.ends_in_failure, state.is_behind) = (false, false);
        }
        self.note_synced();
    }

    /// Every commit so far is in SSTables.
    pub fn note_flushed(&mut self) {
        *self = Self {
            present: std::mem::take(&mut self.present),
            trail: self.trail.take(),
            ..Self::default()
        };
    }

    /// The process has ended, and the next open may find any state that `loss` allows.
    pub fn fall_back(&mut self, loss: Loss) {
        let floor = self.floors[loss as usize];
        self.present.extend(self.past.drain(floor..).rev());
        self.floors.iter_mut().for_each(|other| *other = floor.min(*other));
        self.logged_since_sync = false;
    }

    /// Equal states differ only in what is known of them, so the weakest claim stands.
    pub fn merge_equals(&mut self) {
        for state in std::mem::take(&mut self.present) {
            match self.present.iter_mut().find(|kept| kept.model == state.model) {
                Some(kept) => kept.time = kept.time.min(state.time),
                None => self.present.push(state),
            }
        }
    }
}
