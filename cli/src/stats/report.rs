//! The statistics for people: a section for each amplification, with a line for each table and a
//! column for each cause.

use indicatif::{HumanBytes, HumanCount};
use widerow::stats::{Stats, TableStats, Usage};

use crate::grid::{Cell, Grid};
use crate::names::quote_table;
use crate::terminal::counted;

/// A heading, and how to fill the cells below it.
type Column = (&'static str, fn(&Usage) -> Cell);

const WRITES: &[Column] = &[
    ("amplification", |of| Cell::figure(ratio(of.amplification().write, of.writes.user_bytes))),
    ("user", |of| bytes(of.writes.user_bytes)),
    ("log", |of| bytes(of.writes.log_bytes)),
    ("flush", |of| bytes(of.writes.flush_bytes)),
    ("compaction", |of| bytes(of.writes.compaction_bytes)),
    ("load", |of| bytes(of.writes.load_bytes)),
    ("manifest", |of| bytes(of.writes.manifest_bytes)),
];

const READS: &[Column] = &[
    ("amplification", |of| Cell::figure(ratio(of.amplification().read, of.reads.bytes_returned))),
    ("returned", |of| bytes(of.reads.bytes_returned)),
    ("touched", |of| bytes(of.reads.bytes_touched)),
    ("reads", |of| count(of.reads.reads)),
    ("runs", |of| count(of.reads.runs_consulted)),
    ("blocks", |of| count(of.reads.blocks)),
    ("dead rows", |of| count(of.reads.dead_rows_skipped)),
];

const SPACE: &[Column] = &[
    ("amplification", |of| Cell::figure(ratio(of.amplification().space, of.space.live_bytes))),
    ("live", |of| bytes(of.space.live_bytes)),
    ("shadowed", |of| bytes(of.space.shadowed_bytes)),
    ("expired", |of| bytes(of.space.expired_bytes)),
    ("SSTables", |of| bytes(of.space.sstable_bytes)),
    ("pinned", |of| bytes(of.space.pinned_bytes)),
    ("log", |of| bytes(of.space.log_bytes)),
    ("manifest", |of| bytes(of.space.manifest_bytes)),
    ("peak", |of| bytes(of.space.peak_disk_bytes)),
];

pub fn render(stats: &Stats) -> String {
    let sections = [writes(stats), reads(stats), space(stats), compaction(stats)];
    sections
        .into_iter()
        .chain(columns(stats))
        .chain(findings(stats))
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn columns(stats: &Stats) -> Option<String> {
    let all = stats
        .tables
        .iter()
        .flat_map(|table| table.columns.iter().map(move |column| (table, column)));
    let total: u64 = all.clone().map(|(_, column)| column.bytes).sum();
    let lines = all.map(|(table, column)| {
        vec![
            Cell::text(&quote_table(&table.name)),
            Cell::text(&column.name),
            bytes(column.bytes),
            Cell::text(column.encoding),
        ]
    });
    (total > 0).then(|| {
        format!(
            "Stored as columns: {}\n{}",
            HumanBytes(total),
            tabulate(["column", "size", "encoding"], lines)
        )
    })
}

fn findings(stats: &Stats) -> Option<String> {
    let findings = super::findings::of(stats);
    (!findings.is_empty()).then(|| format!("Worth a look\n- {}", findings.join("\n- ")))
}

fn writes(stats: &Stats) -> String {
    let writes = stats.total.writes;
    format!(
        "Write amplification {}: {} written to files for {} of user data\n{}\n\
         As RocksDB counts it, {}; as Pebble does, {}.",
        ratio(stats.amplification().write, writes.user_bytes),
        HumanBytes(writes.file_bytes()),
        HumanBytes(writes.user_bytes),
        by_table(stats, WRITES),
        ratio(writes.amplification_per_flushed_byte(), writes.flush_bytes.max(writes.load_bytes)),
        ratio(writes.amplification_per_logged_byte(), writes.log_bytes.max(writes.load_bytes)),
    )
}

fn reads(stats: &Stats) -> String {
    let reads = stats.total.reads;
    format!(
        "Read amplification {}: {} touched for {} returned\n{}\n\
         Blocks per read: {}. Filter probes: {}, of which false positives: {}.",
        ratio(stats.amplification().read, reads.bytes_returned),
        HumanBytes(reads.bytes_touched),
        HumanBytes(reads.bytes_returned),
        by_table(stats, READS),
        ratio(reads.blocks_per_read(), reads.reads),
        HumanCount(reads.filter_probes),
        HumanCount(reads.false_positives),
    )
}

fn space(stats: &Stats) -> String {
    let space = stats.total.space;
    format!(
        "Space amplification {}: {} on disk for {} of live data ({})\n{}",
        ratio(stats.amplification().space, space.live_bytes),
        HumanBytes(space.disk_bytes),
        HumanBytes(space.live_bytes),
        space.measure,
        by_table(stats, SPACE),
    )
}

fn compaction(stats: &Stats) -> String {
    let lines = stats.tables.iter().map(|table| {
        let (name, strategy) = (Cell::text(&quote_table(&table.name)), Cell::text(&table.strategy));
        vec![name, strategy, bytes(table.debt_bytes), Cell::text(&levels(table))]
    });
    let debt = HumanBytes(stats.tables.iter().map(|table| table.debt_bytes).sum());
    format!(
        "Compaction debt: {debt}\n{}\nWriters have waited {:.1} s for flushes and {:.1} s for compaction.",
        tabulate(["strategy", "debt", "levels"], lines),
        stats.stalls.flush.as_secs_f64(),
        stats.stalls.compaction.as_secs_f64(),
    )
}

fn levels(TableStats { runs, apart, .. }: &TableStats) -> String {
    let levels = runs.chunk_by(|a, b| a.level == b.level).map(|level| {
        let files = counted(level.iter().map(|run| run.files as u64).sum(), "file");
        let bytes = HumanBytes(level.iter().map(|run| run.bytes).sum());
        format!("L{}: {}, {files}, {bytes}", level[0].level, counted(level.len() as u64, "run"))
    });
    let levels = levels.chain((apart.files > 0).then(|| {
        let (files, bytes) = (counted(apart.files as u64, "file"), HumanBytes(apart.bytes));
        format!("apart: {files}, {bytes}, {} unclaimed", HumanBytes(apart.unclaimed_bytes))
    }));
    if runs.is_empty() { "no files".to_owned() } else { levels.collect::<Vec<_>>().join("; ") }
}

fn by_table(stats: &Stats, columns: &[Column]) -> String {
    let tables = stats.tables.iter().map(|table| (quote_table(&table.name), &table.usage));
    let lines = tables.chain([("(all)".to_owned(), &stats.total)]).map(|(name, usage)| {
        [Cell::text(&name)].into_iter().chain(columns.iter().map(|(_, cell)| cell(usage))).collect()
    });
    tabulate(columns.iter().map(|&(heading, _)| heading), lines)
}

/// The first cell of each line names a table, and the headings are for the others.
fn tabulate(
    headings: impl IntoIterator<Item = &'static str>,
    lines: impl Iterator<Item = Vec<Cell>>,
) -> String {
    let headings: Vec<_> = ["table"].into_iter().chain(headings).map(Cell::text).collect();
    let lines: Vec<_> = lines.collect();
    let grid = Grid::default().widened(lines.iter().chain([&headings]));
    let body: String = lines.iter().map(|line| format!("\n{}", grid.line(line))).collect();
    grid.header(&headings) + &body
}

/// With nothing to divide by, a 0 would read as a perfect score.
fn ratio(ratio: f64, divisor: u64) -> String {
    if divisor == 0 { "n/a".to_owned() } else { format!("{ratio:.2}") }
}

fn bytes(bytes: u64) -> Cell {
    Cell::figure(HumanBytes(bytes))
}

fn count(count: u64) -> Cell {
    Cell::figure(HumanCount(count))
}
