//! What is left of a stretch of a workload's writes once each key's versions are merged.
//!
//! Of `p` picks, a key with the chance `q` gets none with the chance `e^(-pq)`. Summed over the keys,
//! that counts the distinct ones, as Lim, Andersen and Kaminsky do (FAST 2016).

use smallvec::SmallVec;

use super::popularity::{Classes, any, share_beyond_the_latest};
use super::sizes::{RowSizes, Write};
use crate::lab::{Keys, Mix, Phase, Skew, Workload};

/// Some operations, which are numbered from 0 and need not be whole.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Stretch {
    pub from: f64,
    pub operations: f64,
    /// Scrubs have removed the rows, and the tombstones, of the records below these.
    pub rows_from: f64,
    pub tombstones_from: f64,
}

impl Stretch {
    pub fn new(from: f64, to: f64) -> Self {
        Self { from, operations: to - from, ..Self::default() }
    }
}

/// How many records have been inserted, and how many deleted. The oldest go first.
#[derive(Clone, Copy, Default)]
pub(super) struct Records {
    pub inserted: f64,
    pub deleted: f64,
}

impl Records {
    fn after(self, operations: f64, mix: Mix) -> Self {
        let inserted = self.inserted + operations * mix.insert;
        Self { inserted, deleted: inserted.min(self.deleted + operations * mix.delete) }
    }

    fn remaining(self) -> f64 {
        self.inserted - self.deleted
    }
}

/// A phase, or the load.
pub(super) struct Period {
    pub start: f64,
    pub end: f64,
    pub mix: Mix,
    pub skew: Skew,
    /// The mean of what a scan asks for.
    pub scan_rows: f64,
    before: Records,
    /// How often a key of each class is picked, against the mean.
    weights: Vec<f64>,
}

impl Period {
    pub fn puts(&self) -> f64 {
        self.mix.insert + self.mix.overwrite
    }

    pub fn updates(&self) -> f64 {
        self.mix.update + self.mix.read_modify_write
    }

    pub fn gets(&self) -> f64 {
        self.mix.get + self.mix.read_modify_write
    }

    /// The mean for an operation, of a measure of writes.
    pub fn mean(&self, sizes: &RowSizes, measure: impl Fn(Write) -> f64) -> f64 {
        self.puts() * measure(sizes.put)
            + self.updates() * measure(sizes.update)
            + self.mix.delete * measure(sizes.delete)
    }
}

/// Over the whole range of keys.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Content {
    /// Tombstones too.
    pub rows: f64,
    pub tombstones: f64,
    pub plain_bytes: f64,
    /// The chance that a get finds something of its row here, and that it finds a whole one.
    pub hit: f64,
    pub whole_hit: f64,
}

/// A workload as rates, from which follows what any stretch of it leaves.
pub(super) struct Writes {
    pub periods: Vec<Period>,
    pub sizes: RowSizes,
    /// For how many operations a row lives.
    pub lifetime: f64,
    pub partitions: Option<f64>,
    pub fields: f64,
    pub keys: Keys,
    /// Each class's share of the keys.
    shares: Vec<f64>,
}

impl Writes {
    pub fn new(workload: &Workload, memtable_bytes: f64) -> Self {
        let keys = workload.most_rows().max(1.0);
        let classes = Classes::new(keys, workload.phases.iter().map(|phase| phase.skew));
        let inserts = Mix { insert: 1.0, ..Mix::default() };
        let load = Phase { scan_rows: 0..=0, ..Phase::new("load", workload.rows, inserts) };
        let (mut periods, mut start, mut before) = (Vec::new(), 0.0, Records::default());
        for phase in [&load].into_iter().chain(&workload.phases) {
            let operations = phase.operations as f64;
            periods.push(Period {
                start,
                end: start + operations,
                mix: phase.mix,
                skew: phase.skew,
                scan_rows: f64::from(phase.scan_rows.start().midpoint(*phase.scan_rows.end())),
                before,
                weights: classes.weights(phase.skew, keys),
            });
            start += operations;
            before = before.after(operations, phase.mix);
        }
        Self {
            periods,
            sizes: RowSizes::of(workload, memtable_bytes),
            lifetime: workload
                .ttl
                .map_or(f64::INFINITY, |ttl| ttl.div_duration_f64(workload.interval)),
            partitions: workload.keys.partitions().map(f64::from),
            fields: workload.fields.into(),
            keys: workload.keys,
            shares: classes.shares(),
        }
    }

    pub fn end(&self) -> f64 {
        self.periods.last().map_or(0.0, |period| period.end)
    }

    /// The sum over all operations, of a measure of writes.
    pub fn total(&self, measure: impl Fn(Write) -> f64) -> f64 {
        let sum =
            |period: &Period| (period.end - period.start) * period.mean(&self.sizes, &measure);
        self.periods.iter().map(sum).sum()
    }

    /// How many operations back the rows of a scan were written.
    pub fn scan_reach(&self, period: &Period) -> f64 {
        let scans_newest = matches!(self.keys, Keys::Timeline { .. } | Keys::Series { .. });
        let partitions = self.partitions.filter(|_| scans_newest && period.mix.insert > 0.0);
        partitions.map_or(f64::INFINITY, |count| period.scan_rows * count / period.mix.insert)
    }

    /// At most what share of the gets at `now` ask for a record that was inserted before `time`.
    pub fn share_asked_before(&self, period: &Period, time: f64, now: f64) -> f64 {
        if period.skew != Skew::Latest {
            return 1.0;
        }
        let (then, now) = (self.records_at(time), self.records_at(now));
        share_beyond_the_latest(now.inserted - then.inserted, now.remaining())
    }

    /// Whether it holds only rows of a queue whose turn has not come, so that no scan opens it.
    pub fn is_behind_the_heads(&self, stretch: Stretch, now: f64) -> bool {
        matches!(self.keys, Keys::Queue { .. })
            && self
                .lowest_record(stretch)
                .is_some_and(|lowest| lowest > self.records_at(now).deleted)
    }

    pub fn records_at(&self, time: f64) -> Records {
        let Some(period) = self.periods.iter().rfind(|period| period.start < time) else {
            return Records::default();
        };
        period.before.after(time.min(period.end) - period.start, period.mix)
    }

    /// The rows that a read would find.
    pub fn live_at(&self, now: f64) -> f64 {
        self.content(self.unexpired(Stretch::new(0.0, now), now)).rows
    }

    pub fn unexpired(&self, stretch: Stretch, now: f64) -> Stretch {
        let expired = (now - self.lifetime - stretch.from).clamp(0.0, stretch.operations);
        Stretch {
            from: stretch.from + expired,
            operations: stretch.operations - expired,
            ..stretch
        }
    }

    /// The lowest record whose row it may hold, if it holds any.
    pub fn lowest_record(&self, stretch: Stretch) -> Option<f64> {
        let Records { inserted, deleted } = self.records_at(stretch.from + stretch.operations);
        let picks = self.periods.iter().any(|period| period.mix.overwrite + period.updates() > 0.0);
        let first = if picks { 0.0 } else { self.records_at(stretch.from).inserted };
        Some(first.max(deleted).max(stretch.rows_from)).filter(|&lowest| lowest < inserted)
    }

    /// What a merge leaves of a stretch. It keeps the tombstones of the records that came before it.
    pub fn content(&self, stretch: Stretch) -> Content {
        let (from, to) = (stretch.from, stretch.from + stretch.operations);
        let (before, after) = (self.records_at(from), self.records_at(to));
        let (old, lowest) = (before.inserted, after.deleted.max(stretch.rows_from));
        let new = (after.inserted - old.max(lowest)).max(0.0);
        let survivors = (old - lowest).max(0.0);
        let first_tombstone = before.deleted.max(stretch.tombstones_from);
        let tombstones = (old.min(after.deleted) - first_tombstone).max(0.0);

        // How many overwrites and updates a key of each class can expect.
        let mut expected = SmallVec::<[_; 32]>::from_elem((0.0, 0.0), self.shares.len());
        let mut asked = None;
        for period in self.periods.iter().filter(|period| period.start < to && from < period.end) {
            let (start, end) = (period.start.max(from), period.end.min(to));
            let picks = (end - start) / self.records_at(start.midpoint(end)).remaining().max(1.0);
            for ((overwrites, updates), weight) in expected.iter_mut().zip(&period.weights) {
                *overwrites += weight * picks * period.mix.overwrite;
                *updates += weight * picks * period.updates();
            }
            asked = Some(&period.weights);
        }

        let RowSizes { put, update, delete, cell, .. } = self.sizes;
        let live = (new + survivors).max(1.0);
        let mut content = Content {
            rows: new + tombstones,
            tombstones,
            plain_bytes: new * put.plain + tombstones * delete.plain,
            hit: new / live,
            whole_hit: new / live,
        };
        let classes = self.shares.iter().zip(asked.into_iter().flatten()).zip(expected);
        for ((share, weight), (overwrites, updates)) in classes {
            let (keys, whole) = (survivors * share, any(overwrites));
            let (updated, cells) = (any(updates), self.fields * any(updates / self.fields));
            let touched = whole + (1.0 - whole) * updated;
            let partial = updated * (update.plain - cell) + cells * cell;
            content.rows += keys * touched;
            content.plain_bytes += keys * (whole * put.plain + (1.0 - whole) * partial);
            content.hit += keys * weight * touched / live;
            content.whole_hit += keys * weight * whole / live;
        }
        content
    }
}
