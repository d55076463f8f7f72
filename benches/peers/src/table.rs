//! The standings as a Markdown table, which reads as well in a terminal as in the docs.

use comfy_table::presets::ASCII_MARKDOWN;
use comfy_table::{CellAlignment, Row, Table};

use crate::standings::Standing;
use crate::workload::Tail;

const TEXT_COLUMNS: [&str; 3] = ["Workload", "Engine", "Best set-up"];
const NUMBER_COLUMNS: [&str; 10] = [
    "k/s",
    "Ratio",
    "Lead",
    "Spread",
    "Foreground k/s",
    "Tail µs",
    "Disk MB",
    "Written MB",
    "Peak MB",
    "Anon. MB",
];
const LEGEND: &str = "\
k/s: thousands of operations a second in the median round; for writes, until compaction has settled.
Ratio: widerow to the better of RocksDB and fjall, and its B-tree to redb. Lead: widerow to this engine.
Tail: the 99.9th percentile, and the slowest put.
Spread: fastest round less slowest, over the median.
Peak: resident memory, with mapped files. Anon.: without them, at the end.";

pub fn render(standings: &[Standing]) -> String {
    let table = markdown(&TEXT_COLUMNS, &NUMBER_COLUMNS, standings.iter().map(row));
    format!("{table}\n\n{LEGEND}")
}

pub fn markdown(
    text_columns: &[&str],
    number_columns: &[&str],
    rows: impl Iterator<Item = impl Into<Row>>,
) -> Table {
    let mut table = Table::new();
    table.load_style(ASCII_MARKDOWN);
    table.set_header(text_columns.iter().chain(number_columns));
    table.add_rows(rows);
    for column in table.column_iter_mut().skip(text_columns.len()) {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table
}

fn row(standing: &Standing) -> [String; TEXT_COLUMNS.len() + NUMBER_COLUMNS.len()] {
    let thousands = |rate: f64| format!("{:.*}", if rate < 1e4 { 3 } else { 0 }, rate / 1e3);
    let times = |ratio: Option<f64>| ratio.map(|ratio| format!("{ratio:.2}×")).unwrap_or_default();
    let tail = |tail: Tail| format!("{:.0}, {:.0}", tail.p999_micros, tail.slowest_micros);
    let megabytes = |bytes: u64| format!("{:.0}", bytes as f64 / 1e6);
    let score = &standing.best;
    [
        standing.workload.to_string(),
        standing.engine.to_string(),
        score.setup.to_owned(),
        thousands(score.per_second),
        times(standing.ratio_to_fastest_peer),
        times(standing.widerows_lead),
        format!("{:.0}%", score.spread * 100.0),
        score.foreground_per_second.map(thousands).unwrap_or_default(),
        score.tail.map(tail).unwrap_or_default(),
        megabytes(score.footprint.disk_bytes),
        megabytes(score.footprint.bytes_written),
        megabytes(score.footprint.peak_memory_bytes),
        megabytes(score.footprint.anonymous_memory_bytes),
    ]
}
