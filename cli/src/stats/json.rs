//! The statistics for programs. The database and each table have the same figures, in one shape.

use serde::Serialize;
use widerow::stats::{ApartStats, ColumnStats, RunStats, Stats, TableStats, Usage};

#[derive(Serialize)]
struct Database<'a> {
    #[serde(flatten)]
    figures: Figures,
    flush_stall_seconds: f64,
    compaction_stall_seconds: f64,
    clock_lag_seconds: f64,
    background_error: Option<&'a str>,
    findings: Vec<String>,
    tables: Vec<Table<'a>>,
}

#[derive(Serialize)]
struct Table<'a> {
    name: &'a str,
    #[serde(flatten)]
    figures: Figures,
    strategy: &'a str,
    debt_bytes: u64,
    runs: &'a [RunStats],
    apart: ApartStats,
    columns: &'a [ColumnStats],
}

#[derive(Serialize)]
struct Figures {
    write_amplification: f64,
    read_amplification: f64,
    space_amplification: f64,
    write_amplification_per_flushed_byte: f64,
    write_amplification_per_logged_byte: f64,
    blocks_per_read: f64,
    #[serde(flatten)]
    usage: Usage,
}

pub fn render(stats: &Stats) -> serde_json::Result<String> {
    serde_json::to_string(&Database {
        figures: figures(stats.total),
        flush_stall_seconds: stats.stalls.flush.as_secs_f64(),
        compaction_stall_seconds: stats.stalls.compaction.as_secs_f64(),
        clock_lag_seconds: stats.clock_lag.as_secs_f64(),
        background_error: stats.background_error.as_deref(),
        findings: super::findings::of(stats),
        tables: stats.tables.iter().map(table).collect(),
    })
}

fn table(stats: &TableStats) -> Table<'_> {
    let TableStats { name, strategy, runs, apart, columns, debt_bytes, usage, .. } = stats;
    Table {
        name,
        figures: figures(*usage),
        strategy,
        debt_bytes: *debt_bytes,
        runs,
        apart: *apart,
        columns,
    }
}

fn figures(usage: Usage) -> Figures {
    let amplification = usage.amplification();
    Figures {
        write_amplification: amplification.write,
        read_amplification: amplification.read,
        space_amplification: amplification.space,
        write_amplification_per_flushed_byte: usage.writes.amplification_per_flushed_byte(),
        write_amplification_per_logged_byte: usage.writes.amplification_per_logged_byte(),
        blocks_per_read: usage.reads.blocks_per_read(),
        usage,
    }
}
