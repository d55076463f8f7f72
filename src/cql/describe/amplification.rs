//! `system.amplification`: the counters of [`Db::stats`], in a row for each table, view and index.

use super::options::text;
use crate::cql::call::SystemRow;
use crate::cql::catalog::{Catalog, Table};
use crate::db::Db;
use crate::stats::{TableStats, Usage};
use crate::value::Value;

pub(super) fn rows(db: &Db, catalog: &Catalog) -> Vec<SystemRow> {
    let all = db.stats().tables;
    let row_of = |table: Table| {
        let name = &table.entry.as_ref()?.tree.name;
        Some(row(&table, &all[all.binary_search_by_key(&name, |one| &one.name).ok()?]))
    };
    catalog.all().into_iter().filter_map(row_of).collect()
}

fn row(table: &Table, stats: &TableStats) -> SystemRow {
    let (Usage { writes, reads, space }, ratios) = (stats.usage, stats.usage.amplification());
    // An index may have the name of a table.
    let suffix = if table.index().is_some() { " (index)" } else { "" };
    let counts = [
        ("debt_bytes", stats.debt_bytes),
        ("user_bytes", writes.user_bytes),
        ("log_bytes", writes.log_bytes),
        ("flush_bytes", writes.flush_bytes),
        ("compaction_bytes", writes.compaction_bytes),
        ("load_bytes", writes.load_bytes),
        ("reads", reads.reads),
        ("runs_consulted", reads.runs_consulted),
        ("filter_probes", reads.filter_probes),
        ("false_positives", reads.false_positives),
        ("blocks", reads.blocks),
        ("bytes_touched", reads.bytes_touched),
        ("bytes_returned", reads.bytes_returned),
        ("dead_rows_skipped", reads.dead_rows_skipped),
        ("disk_bytes", space.disk_bytes),
        ("live_bytes", space.live_bytes),
        ("shadowed_bytes", space.shadowed_bytes),
        ("expired_bytes", space.expired_bytes),
    ];
    let mut row = vec![
        ("keyspace_name", text(&table.keyspace)),
        ("table_name", Value::Text(format!("{}{suffix}", table.name))),
        ("strategy", text(&stats.strategy)),
        ("runs", Value::Int(stats.runs.len() as i32)),
        ("write_amplification", Value::Double(ratios.write)),
        ("read_amplification", Value::Double(ratios.read)),
        ("space_amplification", Value::Double(ratios.space)),
    ];
    row.extend(counts.map(|(name, n)| (name, Value::BigInt(n.try_into().unwrap_or(i64::MAX)))));
    row
}
