//! The statistics for Prometheus. They are counters and sizes, so that a query can take a ratio over
//! any period.

use std::time::Duration;

use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};
use widerow::stats::{Stats, TableStats, Usage};

/// A name, what it means, and where to find it.
type Metric = (&'static str, &'static str, Count);
type Count = fn(&Usage) -> u64;

const TABLE_COUNTERS: &[Metric] = &[
    ("user_written_bytes_total", "Keys and values that users wrote", |of| of.writes.user_bytes),
    ("reads_total", "Gets and scans", |of| of.reads.reads),
    ("runs_consulted_total", "Sorted runs that reads looked at", |of| of.reads.runs_consulted),
    ("filter_probes_total", "Questions to a bloom filter", |of| of.reads.filter_probes),
    ("false_positives_total", "Probes that led to no row", |of| of.reads.false_positives),
    ("blocks_touched_total", "Blocks that reads searched or walked", |of| of.reads.blocks),
    ("touched_bytes_total", "Uncompressed bytes that reads touched", |of| of.reads.bytes_touched),
    ("returned_bytes_total", "Keys and values that reads returned", |of| of.reads.bytes_returned),
    ("dead_rows_skipped_total", "Dead rows that reads passed", |of| of.reads.dead_rows_skipped),
];

const WRITTEN_BYTES: &[(&str, Count)] = &[
    ("log", |of| of.writes.log_bytes),
    ("flush", |of| of.writes.flush_bytes),
    ("compaction", |of| of.writes.compaction_bytes),
    ("load", |of| of.writes.load_bytes),
];

/// What the counters count. Prometheus takes any fall for a restart at zero, and a crash takes back what
/// was not stored. So they must either begin at zero with the process, or leave that part out.
#[derive(Clone, Copy)]
pub enum Counting<'a> {
    Since(&'a Stats),
    Stored,
}

impl Counting<'_> {
    /// The part of a table's counters that is left out.
    fn base_of(self, table: &TableStats) -> Usage {
        let mut base = Usage::default();
        match self {
            Self::Stored => base.writes = table.unflushed,
            Self::Since(start) => {
                if let Ok(at) = start.tables.binary_search_by_key(&&table.name, |own| &own.name) {
                    base = start.tables[at].usage;
                }
            }
        }
        base
    }
}

pub fn render(stats: &Stats, counting: Counting<'_>) -> Result<String> {
    let page = Page(Registry::new_custom(Some("widerow".to_owned()), None)?);
    page.counters(stats, counting)?;
    page.health(stats)?;
    page.space(stats)?;
    page.shape(&stats.tables)?;
    TextEncoder::new().encode_to_string(&page.0.gather())
}

struct Page(Registry);

impl Page {
    fn counter(&self, name: &str, help: &str, labels: &[&str]) -> Result<CounterVec> {
        let family = CounterVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(family.clone())).map(|()| family)
    }

    fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        let family = GaugeVec::new(Opts::new(name, help), labels)?;
        self.0.register(Box::new(family.clone())).map(|()| family)
    }

    fn counters(&self, stats: &Stats, counting: Counting<'_>) -> Result<()> {
        let counted = |table: &TableStats, count: Count| {
            count(&table.usage).saturating_sub(count(&counting.base_of(table))) as f64
        };
        for &(name, help, count) in TABLE_COUNTERS {
            let family = self.counter(name, help, &["table"])?;
            for table in &stats.tables {
                family.with_label_values(&[&table.name]).inc_by(counted(table, count));
            }
        }
        let written =
            self.counter("written_bytes_total", "Bytes written to files", &["table", "cause"])?;
        for table in &stats.tables {
            for &(cause, count) in WRITTEN_BYTES {
                written.with_label_values(&[&*table.name, cause]).inc_by(counted(table, count));
            }
        }

        let start = match counting {
            Counting::Since(start) => start,
            Counting::Stored => &Stats::default(),
        };
        let manifest_bytes = stats.total.writes.manifest_bytes - start.total.writes.manifest_bytes;
        written.with_label_values(&["", "manifest"]).inc_by(manifest_bytes as f64);
        let stalls = self.counter("stall_seconds_total", "Time that writers waited", &["cause"])?;
        let stall =
            |cause, time: Duration| stalls.with_label_values(&[cause]).inc_by(time.as_secs_f64());
        stall("flush", stats.stalls.flush - start.stalls.flush);
        stall("compaction", stats.stalls.compaction - start.stalls.compaction);
        Ok(())
    }

    fn health(&self, stats: &Stats) -> Result<()> {
        let set = |name, help, value| {
            self.gauge(name, help, &[]).map(|gauge| gauge.with_label_values::<&str>(&[]).set(value))
        };
        let is_failing = f64::from(stats.background_error.is_some());
        set("background_failing", "1 while a flush or a compaction keeps failing", is_failing)?;
        let lag = stats.clock_lag.as_secs_f64();
        set("clock_lag_seconds", "How far the system clock is behind the database's time", lag)
    }

    /// What belongs to no table has an empty name, so that a sum over all gives the directory's size.
    fn space(&self, stats: &Stats) -> Result<()> {
        let disk = self.gauge("disk_bytes", "Bytes on disk", &["table", "kind"])?;
        let data =
            self.gauge("data_bytes", "Stored keys and values, uncompressed", &["table", "state"])?;
        let set = |family: &GaugeVec, table: &str, part: &str, bytes| {
            family.with_label_values(&[table, part]).set(bytes as f64);
        };
        let mut pinned_of_dropped = stats.total.space.pinned_bytes;
        for TableStats { name, usage: Usage { space, .. }, .. } in &stats.tables {
            set(&disk, name, "sstable", space.sstable_bytes);
            set(&disk, name, "pinned", space.pinned_bytes);
            set(&data, name, "live", space.live_bytes);
            set(&data, name, "shadowed", space.shadowed_bytes);
            set(&data, name, "expired", space.expired_bytes);
            pinned_of_dropped = pinned_of_dropped.saturating_sub(space.pinned_bytes);
        }
        set(&disk, "", "pinned", pinned_of_dropped);
        set(&disk, "", "log", stats.total.space.log_bytes);
        set(&disk, "", "manifest", stats.total.space.manifest_bytes);
        Ok(())
    }

    fn shape(&self, tables: &[TableStats]) -> Result<()> {
        let debt = self.gauge(
            "compaction_debt_bytes",
            "How far compaction is behind",
            &["table", "strategy"],
        )?;
        let by_level = |name, help| self.gauge(name, help, &["table", "level"]);
        let runs = by_level("level_runs", "Sorted runs")?;
        let files = by_level("level_files", "SSTables")?;
        let bytes = by_level("level_bytes", "The size of the SSTables")?;
        let apart = self.gauge("apart_bytes", "The size of the blob files", &["table"])?;
        let unclaimed =
            self.gauge("apart_unclaimed_bytes", "Dead rows in blob files", &["table"])?;
        for table in tables {
            apart.with_label_values(&[&table.name]).set(table.apart.bytes as f64);
            unclaimed.with_label_values(&[&table.name]).set(table.apart.unclaimed_bytes as f64);
            debt.with_label_values(&[&table.name, &table.strategy]).set(table.debt_bytes as f64);
            for run in &table.runs {
                let labels = [&table.name, &run.level.to_string()];
                runs.with_label_values(&labels).inc();
                files.with_label_values(&labels).add(run.files as f64);
                bytes.with_label_values(&labels).add(run.bytes as f64);
            }
        }
        Ok(())
    }
}
