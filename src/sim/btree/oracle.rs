//! What the tree must hold: a plain map, and the commits since it was last known.

use std::collections::BTreeMap;

use super::{Value, Write};

pub(super) type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

/// Groups of keys share prefixes of up to 60 bytes, so that separators are long and trees tall.
pub(super) fn key(number: u8) -> Vec<u8> {
    let group = number / 16;
    [&[group], &[b'k'; 60][usize::from(group % 4) * 20..], &[number]].concat()
}

impl Value {
    pub fn bytes(self) -> Vec<u8> {
        (0..self.len).map(|at| self.tag.wrapping_add((at % 251) as u8)).collect()
    }
}

impl Write {
    fn apply(self, contents: &mut Contents) {
        match self {
            Self::Put(number, value) => _ = contents.insert(key(number), value.bytes()),
            Self::Append(number, value) => {
                contents.entry(key(number)).or_default().extend(value.bytes());
            }
            Self::Delete(number) => _ = contents.remove(&key(number)),
            Self::DeleteRange(low, high) => {
                let range = key(low)..=key(high);
                contents.retain(|key, _| !range.contains(key));
            }
        }
    }
}

/// Which state of the past was found.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Found {
    Present,
    Earlier,
    WithFailedWrite,
}

#[derive(Default)]
pub(super) struct Oracle {
    /// What the last open showed, which may never be lost.
    opened: Contents,
    /// The commits since, each with how many were durable before it.
    commits: Vec<(Write, usize)>,
    /// The writes that have failed since the last call that succeeded in changing something.
    failed: Vec<Write>,
    pub durable: usize,
    pub present: Contents,
}

impl Oracle {
    pub fn holding(contents: Contents) -> Self {
        Self { opened: contents.clone(), present: contents, ..Self::default() }
    }

    pub fn acknowledged(&self) -> usize {
        self.commits.len()
    }

    /// The commits that the last synced record calls durable, so that rot cannot take them unseen.
    pub fn vouched_for(&self) -> usize {
        self.commits[..self.durable].last().map_or(0, |&(_, durable)| durable)
    }

    pub fn commit(&mut self, write: Write) {
        write.apply(&mut self.present);
        self.commits.push((write, self.durable));
        self.failed.clear();
    }

    pub fn fail(&mut self, write: Write) {
        self.failed.push(write);
    }

    pub fn sync(&mut self) {
        self.durable = self.commits.len();
        self.failed.clear();
    }

    /// Whether `contents` are a prefix of the commits, of `at_least` so many.
    pub fn find(&self, contents: &Contents, at_least: usize) -> Option<Found> {
        if *contents == self.present {
            return Some(Found::Present);
        }
        let mut state = self.opened.clone();
        for (applied, (write, _)) in self.commits.iter().enumerate() {
            if applied >= at_least && state == *contents {
                return Some(Found::Earlier);
            }
            write.apply(&mut state);
        }
        let leads_there = |write: &Write| {
            let mut state = state.clone();
            write.apply(&mut state);
            state == *contents
        };
        self.failed.iter().any(leads_there).then_some(Found::WithFailedWrite)
    }
}
