//! The workloads play what they say, and YCSB's are YCSB's.

use std::collections::{BTreeMap, BTreeSet};

use super::generate::Generator;
use super::*;
use crate::value::Value;

fn operations_of(workload: &Workload) -> Vec<Operation> {
    let mut operations = Vec::new();
    let mut keep = |operation: &Operation| {
        operations.push(operation.clone());
        Ok(())
    };
    workload.play(&mut keep).unwrap();
    operations
}

#[test]
fn every_workload_plays_what_it_announces_and_follows_its_seed() {
    for name in Workload::names() {
        let workload = Workload::named(name, Some(100)).unwrap();
        let operations = operations_of(&workload);
        assert_eq!(operations.len() as u64, workload.outline().unwrap().operations(), "{name}");
        assert!(operations == operations_of(&workload), "{name}");
        assert!(operations != operations_of(&Workload { seed: 2, ..workload }), "{name}");
    }
}

#[test]
fn ycsb_has_its_keys_and_its_rows() {
    let operations = operations_of(&Workload::named("ycsb-a", Some(2)).unwrap());
    for (operation, key) in
        operations.iter().zip(["user6284781860667377211", "user8517097267634966620"])
    {
        let Operation::Put(id, row) = operation else { panic!("{operation:?}") };
        assert_eq!(id.partition, [Value::from(key)]);
        assert_eq!(row.len(), 10);
        assert!(
            row.iter().all(|(_, value)| matches!(value, Value::Blob(bytes) if bytes.len() == 100))
        );
    }
}

#[test]
fn ycsb_has_its_mixes() {
    let expected: [(_, &[_]); 6] = [
        ("ycsb-a", &[("get", 0.5), ("update", 0.5)]),
        ("ycsb-b", &[("get", 0.95), ("update", 0.05)]),
        ("ycsb-c", &[("get", 1.0)]),
        ("ycsb-d", &[("get", 0.95), ("put", 0.05)]),
        ("ycsb-e", &[("put", 0.05), ("scan", 0.95)]),
        ("ycsb-f", &[("get", 0.5), ("modify", 0.5)]),
    ];
    for (name, shares) in expected {
        let workload = Workload::named(name, Some(1000)).unwrap();
        let skew = if name == "ycsb-d" { Skew::Latest } else { Skew::Zipfian };
        assert_eq!(workload.phases[0].skew, skew);
        let mut generator = Generator::new(&workload).skip_load();
        let (mut found, mut lengths) = (BTreeMap::new(), BTreeSet::new());
        for _ in 0..10_000 {
            let kind = match generator.next(&workload.phases[0]) {
                Operation::Get(_) => "get",
                Operation::Put(_, row) if row.len() == 10 => "put",
                Operation::Update(_, row) if row.len() == 1 => "update",
                Operation::ReadModifyWrite(_, row) if row.len() == 1 => "modify",
                Operation::Scan(_, rows) => {
                    lengths.insert(rows);
                    "scan"
                }
                other => panic!("{other:?}"),
            };
            *found.entry(kind).or_insert(0.0) += 1e-4;
        }
        assert!(found.keys().eq(shares.iter().map(|(kind, _)| kind)), "{name}: {found:?}");
        assert!(shares.iter().all(|(kind, share)| f64::abs(found[kind] - share) < 0.015), "{name}");
        assert!(lengths.is_empty() || lengths.into_iter().eq(1..=100));
    }
}

/// The share of picks, among ten million records, that `is_hot` accepts.
fn share_of(skew: Skew, is_hot: impl Fn(u64) -> bool) -> f64 {
    let workload = Workload::named("ycsb-c", Some(10_000_000)).unwrap();
    let mut generator = Generator::new(&workload).skip_load();
    (0..100_000).filter(|_| is_hot(generator.pick(skew))).count() as f64 / 1e5
}

#[test]
fn the_hottest_hundredth_of_ten_million_keys_gets_49_percent_where_plain_zipf_gives_71() {
    let hottest: BTreeSet<_> = (0..100_000).map(|rank| zipf::fnv(rank) % 10_000_000).collect();
    let scrambled = share_of(Skew::Zipfian, |record| hottest.contains(&record));
    assert!((0.48..0.505).contains(&scrambled), "{scrambled}");
    let latest = share_of(Skew::Latest, |record| record >= 9_900_000);
    assert!((0.70..0.725).contains(&latest), "{latest}");
}

#[test]
fn late_rows_are_as_many_and_as_late_as_stated_and_overwrite_nothing() {
    let workload = Workload::named("time-series", Some(10_000)).unwrap();
    let (mut keys, mut late) = (BTreeSet::new(), 0);
    for operation in operations_of(&workload) {
        let Operation::Put(id, _) = operation else { continue };
        let Value::BigInt(at) = id.clustering[0] else { panic!("{id:?}") };
        let lag = keys.len() as i64 - (at >> generate::LAG_BITS);
        assert!((0..=10_000 / 24).contains(&lag), "an hour is a 24th of the rows: {lag}");
        late += u32::from(lag > 0);
        assert!(keys.insert(at));
    }
    assert!((240..360).contains(&late), "{late} of {}", keys.len());
}

#[test]
fn growth_ends_a_phase_at_each_size() {
    let outline = Workload::growth(20_000).unwrap().outline().unwrap();
    let phases: Vec<_> = outline.phases.iter().map(|&(_, operations)| operations).collect();
    assert_eq!(phases, [1000, 2000, 7000, 10_000]);
}
