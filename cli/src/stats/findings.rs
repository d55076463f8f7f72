//! Says in words why a disk is full or reads are slow, where the counters show a cause.
//!
//! Space is as it is now. Reads and stalls are totals over a whole life, and are worded as history.

use std::time::Duration;

use indicatif::{HumanBytes, HumanDuration};
use widerow::stats::{Stats, TableStats, Usage};

use crate::names::quote_table;

/// Less is no reason for a full disk.
const NOTABLE_BYTES: u64 = 1 << 20;
/// Of what a table stores. Leveled compaction leaves about a tenth.
const NOTABLE_DEAD_SHARE: f64 = 0.3;
const NOTABLE_DEAD_ROWS_PER_READ: f64 = 100.0;
const NOTABLE_RUNS_PER_READ: f64 = 10.0;
const NOTABLE_FALSE_POSITIVE_SHARE: f64 = 0.05;
const ENOUGH_PROBES: u64 = 1000;
const NOTABLE_STALL: Duration = Duration::from_secs(1);
const NOTABLE_CLOCK_LAG: Duration = Duration::from_secs(1);

pub fn of(stats: &Stats) -> Vec<String> {
    let of_table = |table: &TableStats| {
        let name = quote_table(&table.name);
        let usage = &table.usage;
        let causes = [
            shadowed(usage),
            expired(usage),
            dead_rows(usage),
            runs(table),
            false_positives(usage),
        ];
        causes.map(|cause| Some(format!("{name}: {}", cause?)))
    };
    let tables = stats.tables.iter().flat_map(of_table);
    tables.chain([pinned(&stats.total), clock(stats)]).chain(stalls(stats)).flatten().collect()
}

fn clock(stats: &Stats) -> Option<String> {
    (stats.clock_lag >= NOTABLE_CLOCK_LAG).then(|| {
        format!(
            "The database's time is {} ahead of the system clock. If the clock is right, run \
             `widerow repair --reset-time`.",
            HumanDuration(stats.clock_lag)
        )
    })
}

fn dead_part(usage: &Usage, bytes: u64) -> Option<String> {
    let space = usage.space;
    let stored = space.live_bytes as f64 + space.shadowed_bytes as f64 + space.expired_bytes as f64;
    let share = bytes as f64 / stored;
    (bytes >= NOTABLE_BYTES && share >= NOTABLE_DEAD_SHARE)
        .then(|| format!("{:.0}% of its data ({})", share * 100.0, HumanBytes(bytes)))
}

fn shadowed(usage: &Usage) -> Option<String> {
    let part = dead_part(usage, usage.space.shadowed_bytes)?;
    Some(format!(
        "{part} is overwritten or deleted. A compaction frees it, tombstones after their grace."
    ))
}

fn expired(usage: &Usage) -> Option<String> {
    let part = dead_part(usage, usage.space.expired_bytes)?;
    Some(format!("{part} has expired. A compaction frees it, the keys after their grace."))
}

fn pinned(usage: &Usage) -> Option<String> {
    let bytes = usage.space.pinned_bytes;
    (bytes >= NOTABLE_BYTES).then(|| {
        format!(
            "{} of replaced files stay on disk until the writer drops an old snapshot or scan, or \
             opens the database again.",
            HumanBytes(bytes)
        )
    })
}

fn per_read(usage: &Usage, count: u64, notable: f64) -> Option<f64> {
    Some(count as f64 / usage.reads.reads.max(1) as f64).filter(|&mean| mean >= notable)
}

fn dead_rows(usage: &Usage) -> Option<String> {
    let rows = per_read(usage, usage.reads.dead_rows_skipped, NOTABLE_DEAD_ROWS_PER_READ)?;
    Some(format!(
        "since the table was created, the average read has passed {rows:.0} deleted or expired \
         rows. If reads are still slow, delete by range, or start scans past them."
    ))
}

fn runs(TableStats { usage, runs, .. }: &TableStats) -> Option<String> {
    let consulted = per_read(usage, usage.reads.runs_consulted, NOTABLE_RUNS_PER_READ)?;
    (runs.len() as f64 >= NOTABLE_RUNS_PER_READ).then(|| {
        format!(
            "it has {} runs, and since the table was created the average read has consulted \
             {consulted:.0}. Leveled compaction keeps the fewest.",
            runs.len()
        )
    })
}

fn false_positives(usage: &Usage) -> Option<String> {
    let share = usage.reads.false_positives as f64 / usage.reads.filter_probes as f64;
    (usage.reads.filter_probes >= ENOUGH_PROBES && share >= NOTABLE_FALSE_POSITIVE_SHARE).then(
        || {
            format!(
                "since the table was created, {:.0}% of filter probes have led to a block in vain. \
                 If its filter is still the same, give it more bits.",
                share * 100.0
            )
        },
    )
}

fn stalls(stats: &Stats) -> [Option<String>; 2] {
    [
        (stats.stalls.flush, "flushes: the disk is slower than they are"),
        (stats.stalls.compaction, "compaction. A tiered strategy rewrites less"),
    ]
    .map(|(time, cause)| {
        (time >= NOTABLE_STALL).then(|| {
            format!("Over the database's life, writers have waited {time:.1?} for {cause}.")
        })
    })
}
