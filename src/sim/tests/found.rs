//! Each fault that the fuzzer has found in the engine, by itself.

use crate::sim::Machine;
use crate::sim::history::Setup;
use crate::{Db, Options, Table};

type Numbers = Table<i64, i64, String>;

fn numbers(db: &Db) -> Numbers {
    db.table("numbers").partition_key("p").clustering_key("c").open().unwrap()
}

/// A span carries the first file into partition 2, where its clustering keys promise a late start.
#[test]
fn a_scan_keeps_its_order_where_a_file_reaches_into_the_partition_with_a_span_alone() {
    let setup = Setup { file_bytes: 200, ..Setup::default() };
    let db = Machine::new(0).open_with(Options::new(), &setup).unwrap();
    let table = numbers(&db);
    table.put(2, 0, &String::new()).unwrap();
    db.flush().unwrap();
    table.put(1, 9, &"x".repeat(130)).unwrap();
    table.delete_range(2, ..3).unwrap();
    table.put(2, 5, &String::new()).unwrap();
    db.flush().unwrap();
    assert_eq!(db.stats().tables[0].runs[1].files, 2);
    table.put(2, 7, &String::new()).unwrap();

    let keys: Vec<_> = table.partition(2).map(|row| row.unwrap().0).collect();
    assert_eq!(keys, [5, 7]);
}
