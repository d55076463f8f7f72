//! The statistics for Prometheus. They are counters and sizes, so that a query can take a ratio over
//! any period.

use prometheus::{CounterVec, GaugeVec, Opts, Registry, Result, TextEncoder};
use widerow::stats::{Stats, TableStats, Usage};

/// A name, what it means, and where to find it.
type Metric = (&'static str, &'static str, fn(&Usage) -> u64);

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

pub fn render(stats: &Stats) -> Result<String> {
    let page = Page(Registry::new_custom(Some("widerow".to_owned()), None)?);
    page.counters(stats)?;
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

    fn counters(&self, stats: &Stats) -> Result<()> {
        for (name, help, count) in TABLE_COUNTERS {
            let family = self.counter(name, help, &["table"])?;
            for table in &stats.tables {
                family.with_label_values(&[&table.name]).inc_by(count(&table.usage) as f64);
            }
        }
        let written =
            self.counter("written_bytes_total", "Bytes written to files", &["table", "cause"])?;
        let write = |table: &str, cause: &str, bytes| {
            written.with_label_values(&[table, cause]).inc_by(bytes as f64)
        };
        for TableStats { name, usage, .. } in &stats.tables {
            write(name, "log", usage.writes.log_bytes);
            write(name, "flush", usage.writes.flush_bytes);
            write(name, "compaction", usage.writes.compaction_bytes);
            write(name, "load", usage.writes.load_bytes);
        }
        write("", "manifest", stats.total.writes.manifest_bytes);

        let stalls = self.counter("stall_seconds_total", "Time that writers waited", &["cause"])?;
        stalls.with_label_values(&["flush"]).inc_by(stats.stalls.flush.as_secs_f64());
        stalls.with_label_values(&["compaction"]).inc_by(stats.stalls.compaction.as_secs_f64());
        Ok(())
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
        let apart = self.gauge("apart_bytes", "The size of the value files", &["table"])?;
        let unclaimed =
            self.gauge("apart_unclaimed_bytes", "Dead rows in value files", &["table"])?;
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
