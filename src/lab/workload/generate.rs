//! Makes a workload's operations from its seed.

use std::ops::Range;

use fastrand::Rng;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::zipf::{YCSB_THETA, Zipf, fnv};
use super::{Keys, Mix, Phase, Skew, Workload};
use crate::lab::{Operation, RowId};
use crate::schema::rows::Row;
use crate::value::Value;

/// The low bits of a series' clustering key hold the row's lag, so that no two rows share a key.
pub(super) const LAG_BITS: u32 = 18;

pub(super) struct Generator<'a> {
    workload: &'a Workload,
    random: Rng,
    field_names: Vec<String>,
    /// The records that were inserted and not deleted.
    live: Range<u64>,
    /// As in YCSB, the hot records stay the same while others are inserted: draws are hashed onto
    /// room for twice the expected inserts, and repeated if they miss.
    room: u64,
    zipf: Zipf,
}

impl<'a> Generator<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        let inserts =
            workload.phases.iter().map(|phase| phase.operations as f64 * phase.mix.insert);
        Self {
            workload,
            random: Rng::with_seed(workload.seed),
            field_names: workload.field_names().collect(),
            live: 0..0,
            room: workload.rows + (2.0 * inserts.sum::<f64>()) as u64,
            zipf: Zipf::empty(YCSB_THETA),
        }
    }

    pub fn insert(&mut self) -> Operation {
        self.live.end += 1;
        Operation::Put(self.id(self.live.end - 1), self.row())
    }

    pub fn next(&mut self, phase: &Phase) -> Operation {
        let Mix { get, scan, insert, overwrite, update, read_modify_write, delete } = phase.mix;
        let mut left = self.random.f64();
        let mut falls_on = |share: f64| {
            left -= share;
            left < 0.0
        };
        if falls_on(insert) {
            return self.insert();
        }
        if falls_on(delete) {
            let oldest = self.live.start;
            self.live.start = (oldest + 1).min(self.live.end - 1);
            return Operation::Delete(self.id(oldest));
        }
        let record = self.pick(phase.skew);
        let id = self.id(record);
        if falls_on(get) {
            Operation::Get(id)
        } else if falls_on(scan) {
            let rows = self.random.u32(phase.scan_rows.clone());
            Operation::Scan(RowId { clustering: Vec::new(), ..id }, rows as usize)
        } else if falls_on(overwrite) {
            Operation::Put(id, self.row())
        } else if falls_on(update) {
            Operation::Update(id, self.one_field())
        } else if falls_on(read_modify_write) {
            Operation::ReadModifyWrite(id, self.one_field())
        } else {
            // The shares may add up to a hair less than 1.
            Operation::Get(id)
        }
    }

    pub(super) fn pick(&mut self, skew: Skew) -> u64 {
        let count = self.live.end - self.live.start;
        let offset = match skew {
            Skew::Uniform => self.random.u64(..count),
            Skew::Oldest(theta) => self.rank(theta, count),
            Skew::Latest => count - 1 - self.rank(YCSB_THETA, count),
            Skew::Zipfian => {
                let mut draw = || fnv(Zipf::SCRAMBLED.rank(self.random.f64())) % self.room;
                // Where most of the room is empty, waiting for a hit would take too long.
                (0..16).map(|_| draw()).find(|&hit| hit < count).unwrap_or_else(|| draw() % count)
            }
        };
        self.live.start + offset
    }

    #[cfg(test)]
    pub(super) fn skip_load(mut self) -> Self {
        self.live.end = self.workload.rows;
        self
    }

    fn rank(&mut self, theta: f64, count: u64) -> u64 {
        if self.zipf.theta != theta {
            self.zipf = Zipf::empty(theta);
        }
        self.zipf.resize(count);
        self.zipf.rank(self.random.f64())
    }

    fn id(&self, record: u64) -> RowId {
        let (partition, at) = match self.workload.keys {
            Keys::Hashed => {
                let partition = vec![Value::Text(format!("user{}", fnv(record)))];
                return RowId { partition, clustering: Vec::new() };
            }
            Keys::Timeline { partitions } => {
                (self.hash(record) % u64::from(partitions), record as i64)
            }
            Keys::Queue { partitions } => (record % u64::from(partitions), record as i64),
            Keys::Series { partitions, .. } => {
                let lag = self.lag(record) as i64;
                (record % u64::from(partitions), (record as i64 - lag) << LAG_BITS | lag)
            }
        };
        RowId { partition: vec![Value::BigInt(partition as i64)], clustering: vec![at.into()] }
    }

    /// By how many operations a record is late.
    fn lag(&self, record: u64) -> u64 {
        let Keys::Series { late_share, lateness, .. } = self.workload.keys else { return 0 };
        let mut random = Rng::with_seed(self.hash(record));
        let most = lateness.div_duration_f64(self.workload.interval) as u64;
        if random.f64() < late_share { random.u64(..=most.min((1 << LAG_BITS) - 1)) } else { 0 }
    }

    fn hash(&self, record: u64) -> u64 {
        xxh3_64_with_seed(&record.to_le_bytes(), self.workload.seed)
    }

    fn row(&mut self) -> Row {
        (0..self.field_names.len()).map(|field| self.cell(field)).collect()
    }

    fn one_field(&mut self) -> Row {
        let field = self.random.u32(..self.workload.fields);
        Row::from_iter([self.cell(field as usize)])
    }

    fn cell(&mut self, field: usize) -> (String, Value) {
        let mut value = vec![0; self.workload.field_bytes as usize];
        let (fresh, repeated) = value.split_at_mut(self.workload.field_bytes.div_ceil(2) as usize);
        self.random.fill(fresh);
        repeated.copy_from_slice(&fresh[..repeated.len()]);
        (self.field_names[field].clone(), Value::Blob(value))
    }
}
