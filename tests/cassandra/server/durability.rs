//! What has been acknowledged is there after a crash, although writes share their syncs.

use std::collections::BTreeSet;

use widerow::sim::{Crash, Fault, Lasting, Machine};
use widerow::{Db, Durability, Options};

use super::unplugged;
use crate::client::{Reply, Request, With};
use crate::setting;

/// Writes the number to both partitions of `t` in one commit, in one of three ways.
fn write(number: i32) -> Request {
    let [one, other] = [0, 1].map(|p| format!("INSERT INTO t (p, c) VALUES ({p}, {number})"));
    match number % 3 {
        0 => Request::batch(&[&one, &other]),
        1 => Request::query(&format!("BEGIN BATCH {one}; {other} APPLY BATCH"), &With::default()),
        _ => {
            let both = format!("UPDATE t SET l = l + [1] WHERE p IN (0, 1) AND c = {number}");
            Request::query(&both, &With { timestamp: Some(number.into()), ..With::default() })
        }
    }
}

fn stored(db: &Db, partition: i32) -> BTreeSet<i32> {
    let rows = db.execute(&format!("SELECT c FROM t WHERE p = {partition}")).unwrap();
    rows.map(|row| row.unwrap().get_as("c").unwrap().unwrap()).collect()
}

/// Returns how many writes were acknowledged, and how many refused.
fn live_through(seed: u64, (durability, crash): (Durability, Crash)) -> [usize; 2] {
    let (machine, mut rng) = (Machine::new(seed), fastrand::Rng::with_seed(seed));
    let open = || machine.open(Options::new().durability(durability)).unwrap();
    open().execute("CREATE TABLE t (p int, c int, l list<int>, PRIMARY KEY (p, c))").unwrap();
    let (mut acknowledged, mut refused, mut numbers) = (BTreeSet::new(), 0, 0..);
    for _ in 0..6 {
        let db = open();
        assert!(stored(&db, 0).is_superset(&acknowledged), "seed {seed}");
        assert_eq!(stored(&db, 0), stored(&db, 1), "seed {seed}");
        let (mut client, crashes) = (unplugged(&db), machine.crashes());
        match rng.u8(..3) {
            0 => machine.crash_after(rng.u32(..30), crash),
            1 => machine.fail_after(rng.u32(..30), Fault::Io, Lasting::Once),
            _ => {}
        }
        for _ in 0..rng.u8(1..8) {
            let burst = Vec::from_iter(numbers.by_ref().take(rng.usize(1..20)));
            client.send(&Vec::from_iter(burst.iter().copied().map(write))).unwrap();
            for _ in &burst {
                match client.receive().unwrap() {
                    // A process that has died sends nothing.
                    _ if machine.crashes() > crashes => {}
                    (stream, Reply::Done) => assert!(acknowledged.insert(burst[stream as usize])),
                    _ => refused += 1,
                }
            }
            assert_eq!(client.receive(), None);
        }
        machine.heal();
        machine.crash(crash);
    }
    assert!(stored(&open(), 0).is_superset(&acknowledged), "seed {seed}");
    [acknowledged.len(), refused]
}

#[test]
fn acknowledged_writes_come_through_crashes_and_failing_disks() {
    for promise in [(Durability::Sync, Crash::PowerCut), (Durability::Process, Crash::Kill)] {
        let all = Vec::from_iter(
            (0..setting("WIDEROW_SEEDS", 100)).map(|seed| live_through(seed, promise)),
        );
        assert!(all.iter().any(|[acknowledged, refused]| *acknowledged > 0 && *refused > 0));
    }
}

#[test]
fn writes_that_arrive_together_take_an_append_each_and_one_sync() {
    let calls_needed = |writes: i32| {
        let fails_after = |calls: &u32| {
            let machine = Machine::new(1);
            let db = machine.open(Options::new().durability(Durability::Sync)).unwrap();
            db.execute("CREATE TABLE t (p int, c int, l list<int>, PRIMARY KEY (p, c))").unwrap();
            let mut client = unplugged(&db);
            client.ask(&write(0));
            machine.fail_after(*calls, Fault::Io, Lasting::Once);
            client.send(&Vec::from_iter((1..=writes).map(write))).unwrap();
            (0..writes).any(|_| client.receive().unwrap().1 != Reply::Done)
        };
        (0..100).take_while(fails_after).count()
    };
    assert_eq!([calls_needed(1), calls_needed(50)], [1 + 1, 50 + 1]);
}
