//! Uses a database in every way, and goes on after errors.

use super::fixture::Nested;
use crate::{Db, Error, Result, Row, Table, Value};

type Found = (Vec<Value>, Vec<Value>, Row);

/// How many rows at each end of a table are also looked up and written.
const ROWS_USED: usize = 2;

pub(super) fn exercise(db: &Db, errors: &mut Vec<Error>) -> Result<()> {
    let mut tables: Vec<Table> = Vec::new();
    for name in db.table_names() {
        tables.extend(keep(db.table(&name).open(), errors));
    }
    for table in &tables {
        let mut rows = scan(table.scan(), errors);
        rows.extend(scan(table.scan().rev(), errors));
        keep(scan_columns(table), errors);
        rows.iter().for_each(|row| read(table, row, errors));
        errors.extend(rows.iter().filter_map(|row| write(table, row).err()));
    }
    if tables.iter().any(|table| table.name() == "nested")
        && let Some(nested) = keep(db.table("nested").open::<i64, (), Nested>(), errors)
    {
        errors.extend(nested.scan().filter_map(Result::err));
    }
    std::hint::black_box(keep(db.exact_stats(), errors).map(|stats| stats.amplification()));
    errors.extend([db.flush(), db.settle(), db.compact()].into_iter().filter_map(Result::err));
    tables.iter().for_each(|table| errors.extend(table.scan().filter_map(Result::err)));
    db.close()
}

fn keep<T>(result: Result<T>, errors: &mut Vec<Error>) -> Option<T> {
    result.map_err(|error| errors.push(error)).ok()
}

/// Reads all rows, and returns the first few.
fn scan(rows: impl Iterator<Item = Result<Found>>, errors: &mut Vec<Error>) -> Vec<Found> {
    let mut rows: Vec<_> = rows.filter_map(|row| keep(row, errors)).collect();
    rows.truncate(ROWS_USED);
    rows
}

fn scan_columns(table: &Table) -> Result<()> {
    let schema = table.schema();
    let all = [schema.partition_key(), schema.clustering_key(), schema.columns()].concat();
    let mut scan = table.scan().columns(all.iter().map(|column| column.name()))?;
    while let Some(batch) = scan.next_batch()? {
        batch
            .columns()
            .iter()
            .flat_map(|values| values.iter())
            .for_each(|value| _ = std::hint::black_box(value));
    }
    Ok(())
}

fn read(table: &Table, (partition, clustering, _): &Found, errors: &mut Vec<Error>) {
    keep(table.get(&partition[..], &clustering[..]), errors);
    let rows = || table.partition(&partition[..]);
    errors.extend(rows().chain(rows().rev()).filter_map(Result::err));
}

fn write(table: &Table, (partition, clustering, row): &Found) -> Result<()> {
    if !table.compare_and_set(&partition[..], &clustering[..], Some(row), None)? {
        table.put(&partition[..], &clustering[..], row)?;
    }
    Ok(())
}
