//! What columns and lz4 make of a workload's rows. That depends on their bytes, so a sample is really stored.

use crate::compaction::Leveled;
use crate::lab::{Contender, Failure, Lab, Operation, Outline, Pace, Script, Workload};
use crate::storage::raw::BUFFERS_KEPT_PLAIN;
use crate::storage::{Compression, Sizes};

const SAMPLE_BYTES: f64 = (2 << 20) as f64;
/// Files that shrink below this share without lz4 are mostly columns.
const MOST_SHARE_OF_COLUMNS: f64 = 0.85;

#[derive(Clone, Copy)]
pub(super) struct Packing {
    /// A file's size over what it would be if it were plain: without lz4, and with it.
    fresh: f64,
    cold: f64,
    /// How many plain bytes a flush may write, and how many the table keeps.
    pub flush_room: f64,
    pub table_room: f64,
}

/// The first rows of a workload. It hides that it is one, or its run would be predicted in turn.
struct Sample(Workload);

impl Script for Sample {
    fn outline(&self) -> Result<Outline, Failure> {
        self.0.outline()
    }

    fn play(
        &self,
        perform: &mut dyn FnMut(&Operation) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        self.0.play(perform)
    }
}

impl Packing {
    const PLAIN: Self =
        Self { fresh: 1.0, cold: 1.0, flush_room: f64::INFINITY, table_room: f64::INFINITY };

    pub fn of(
        lab: &Lab,
        workload: &Workload,
        row_bytes: f64,
        compression: Compression,
    ) -> Result<Self, Failure> {
        if compression == Compression::Never {
            return Ok(Self::PLAIN);
        }
        let rows = (SAMPLE_BYTES / row_bytes).ceil() as u64;
        let sample = Sample(Workload { rows, phases: Vec::new(), ttl: None, ..workload.clone() });
        let among = [Compression::Never, Compression::Cold, Compression::Always].map(|own| {
            Contender::new(Leveled::default()).compression(own).named(format!("{own:?}"))
        });
        let engines = lab.clone().pace(Pace::default()).run(&sample, &among)?.engines;
        let flushed = |engine: usize| engines[engine].counters.writes.flush_bytes as f64;
        let (fresh, cold) = (flushed(1) / flushed(0), flushed(2) / flushed(0));
        let write_buffer = Sizes::for_budget(lab.memory_budget).write_buffer_bytes as u64;
        Ok(match compression {
            Compression::Always => Self { fresh, cold, flush_room: 0.0, table_room: 0.0 },
            _ if fresh < MOST_SHARE_OF_COLUMNS => Self { fresh, cold: fresh, ..Self::PLAIN },
            _ => {
                let table_room = (write_buffer * BUFFERS_KEPT_PLAIN) as f64;
                Self { fresh, cold, table_room, ..Self::PLAIN }
            }
        })
    }

    pub fn share(&self, is_under_lz4: bool) -> f64 {
        if is_under_lz4 { self.cold } else { self.fresh }
    }
}
