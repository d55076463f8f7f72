//! Plays a script to one engine, and measures it.

use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use hdrhistogram::Histogram;

use super::outcome::ratio;
use super::store::{Answers, Observation, Site, Store, Trouble};
use super::{Counters, Failure, Latency, Operation, Outcome, PhaseOutcome, Sample};
use crate::error::{Error, Result};

const SAMPLES: u64 = 60;
/// A sample reads a few hundred rows, so a short script takes fewer.
const LEAST_OPERATIONS_PER_SAMPLE: u64 = 1000;

/// All that an engine answered: after each of some operations, and as its last rows.
#[derive(PartialEq)]
pub(super) struct Record {
    reads: Vec<(u64, Answers)>,
    rows: Answers,
}

impl Record {
    /// The operations among which the two first answered a read differently, if they did.
    pub fn first_difference(&self, other: &Self) -> Option<RangeInclusive<u64>> {
        let mut agreed = 0;
        for (ours @ (done, _), theirs) in self.reads.iter().zip(&other.reads) {
            if ours != theirs {
                return Some(agreed + 1..=*done);
            }
            agreed = *done;
        }
        None
    }
}

struct Stopwatch {
    nanos: Histogram<u64>,
    total: Duration,
}

impl Stopwatch {
    fn new() -> Result<Self> {
        Ok(Self { nanos: Histogram::new(2).map_err(Error::invalid)?, total: Duration::ZERO })
    }

    fn add(&mut self, took: Duration) {
        // The histogram grows to take any value.
        _ = self.nanos.record(took.as_nanos() as u64);
        self.total += took;
    }

    fn per_second(&self) -> f64 {
        1e9 * ratio(self.nanos.len(), self.total.as_nanos() as u64)
    }

    fn latency(&self) -> Latency {
        let [p50_micros, p99_micros, p999_micros, max_micros] =
            [0.5, 0.99, 0.999, 1.0].map(|share| self.nanos.value_at_quantile(share) as f64 / 1e3);
        Latency { p50_micros, p99_micros, p999_micros, max_micros }
    }
}

pub(super) struct Trial<'a> {
    site: &'a Site<'a>,
    store: &'a mut dyn Store,
    pub done: u64,
    operations_per_sample: u64,
    answers: Answers,
    reads: Vec<(u64, Answers)>,
    whole: Stopwatch,
    phase: Stopwatch,
    at_phase_start: Counters,
    at_last_sample: Counters,
    outcome: Outcome,
}

impl<'a> Trial<'a> {
    pub fn new(site: &'a Site<'a>, store: &'a mut dyn Store) -> Result<Self> {
        let operations = site.outline.operations();
        Ok(Self {
            site,
            store,
            done: 0,
            operations_per_sample: operations.div_ceil(SAMPLES).max(LEAST_OPERATIONS_PER_SAMPLE),
            answers: Answers::default(),
            reads: Vec::new(),
            whole: Stopwatch::new()?,
            phase: Stopwatch::new()?,
            at_phase_start: Counters::default(),
            at_last_sample: Counters::default(),
            outcome: Outcome::default(),
        })
    }

    pub fn perform(&mut self, operation: &Operation) -> Result<(), Trouble> {
        let outline = self.site.outline;
        while let Some(&(_, length)) = outline.phases.get(self.outcome.phases.len())
            && length == self.phase.nanos.len()
        {
            self.end_phase()?;
        }
        if self.done > 0 && self.done.is_multiple_of(self.operations_per_sample) {
            self.sample()?;
        }
        self.done += 1;
        self.site.clock.set(outline.interval.mul_f64(self.done as f64));

        let start = Instant::now();
        self.apply(operation)?;
        self.store.maintain()?;
        let took = start.elapsed();
        self.whole.add(took);
        self.phase.add(took);
        Ok(())
    }

    fn apply(&mut self, operation: &Operation) -> Result<()> {
        let Self { store, answers, .. } = self;
        match operation {
            Operation::Put(id, row) => return store.put(id, row),
            Operation::Update(id, cells) => return store.update(id, cells),
            Operation::Delete(id) => return store.delete(id),
            Operation::ReadModifyWrite(id, cells) => {
                store.get(id, answers)?;
                store.update(id, cells)?;
            }
            Operation::Get(id) => store.get(id, answers)?,
            Operation::Scan(from, limit) => store.scan(from, *limit, answers)?,
        }
        answers.end_read();
        Ok(())
    }

    fn sample(&mut self) -> Result<Observation> {
        let seen = self.store.observe()?;
        let (now, before) = (seen.counters, self.at_last_sample.reads);
        let returned = now.reads.bytes_returned - before.bytes_returned;
        let touched = now.reads.bytes_touched - before.bytes_touched;
        self.outcome.samples.push(Sample {
            operations: self.done,
            write_amplification: ratio(now.file_bytes(), now.writes.user_bytes),
            read_amplification: (returned > 0).then(|| ratio(touched, returned)),
            disk_bytes: seen.disk_bytes,
            estimated_live_bytes: seen.estimated_live_bytes,
        });
        let levels = seen.shape.chunk_by(|a, b| a.level == b.level).count();
        self.outcome.levels = self.outcome.levels.max(levels);
        self.reads.push((self.done, self.answers));
        self.at_last_sample = now;
        Ok(seen)
    }

    fn end_phase(&mut self) -> Result<()> {
        let now = self.store.observe()?.counters;
        let before = std::mem::replace(&mut self.at_phase_start, now);
        let watch = std::mem::replace(&mut self.phase, Stopwatch::new()?);
        let (name, operations) = self.site.outline.phases[self.outcome.phases.len()].clone();
        let file_bytes = now.file_bytes() - before.file_bytes();
        let bytes_touched = now.reads.bytes_touched - before.reads.bytes_touched;
        self.outcome.phases.push(PhaseOutcome {
            name,
            operations,
            log_bytes: now.writes.log_bytes - before.writes.log_bytes,
            file_bytes,
            bytes_touched,
            total_cost: (operations > 0).then(|| ratio(file_bytes + bytes_touched, operations)),
            operations_per_second: watch.per_second(),
            latency: watch.latency(),
        });
        Ok(())
    }

    pub fn check_length(&self) -> Result<(), Failure> {
        let (done, announced) = (self.done, self.site.outline.operations());
        let message = || format!("the script played {done} operations, not {announced}").into();
        if done == announced { Ok(()) } else { Err(Failure::Script(message())) }
    }

    pub fn finish(mut self, name: &str) -> Result<(Outcome, Record), Trouble> {
        let start = Instant::now();
        self.store.settle()?;
        let took = start.elapsed();
        self.whole.total += took;
        self.phase.total += took;
        while self.outcome.phases.len() < self.site.outline.phases.len() {
            self.end_phase()?;
        }
        let Observation { counters, disk_bytes, peak_disk_bytes, shape, .. } = self.sample()?;
        let mut rows = Answers::default();
        let live_bytes = self.store.read_all(&mut rows)?;
        let outcome = Outcome {
            name: name.to_owned(),
            write_amplification: ratio(counters.file_bytes(), counters.writes.user_bytes),
            read_amplification: ratio(counters.reads.bytes_touched, counters.reads.bytes_returned),
            space_amplification: ratio(disk_bytes, live_bytes),
            peak_space_amplification: ratio(peak_disk_bytes, live_bytes),
            total_cost: ratio(counters.file_bytes() + counters.reads.bytes_touched, self.done),
            operations_per_second: self.whole.per_second(),
            latency: self.whole.latency(),
            counters,
            disk_bytes,
            peak_disk_bytes,
            live_bytes,
            shape,
            ..self.outcome
        };
        Ok((outcome, Record { reads: self.reads, rows }))
    }
}
