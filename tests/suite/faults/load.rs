//! A fault in each call of a bulk load in turn, on the simulated disk.

use widerow::sim::{Crash, Fault, Lasting, Machine};
use widerow::{Db, ErrorKind, Options, Result};

use crate::fixture::Texts;

/// More than any simulated machine sorts in memory.
const ROWS: usize = 60;

fn table(db: &Db, name: &str) -> Result<Texts> {
    db.table(name).partition_key("p").clustering_key("c").open()
}

/// Commits a row to another table, without a sync, and then loads.
fn work(db: &Db) -> Result<()> {
    let (before, loaded) = (table(db, "before")?, table(db, "loaded")?);
    before.put("a", 0, &String::new())?;
    let mut load = loaded.load()?;
    (0..ROWS as i32).rev().try_for_each(|c| load.put("a", c, &format!("{c:300}")))?;
    load.commit().map(drop)
}

/// Whether the load is there. It must be whole then, and so must the commit before it.
fn has_landed(db: &Db) -> bool {
    let rows = |name| table(db, name).unwrap().scan().map(Result::unwrap).count();
    let found = (rows("before"), rows("loaded"));
    assert!(matches!(found, (_, 0) | (1, ROWS)), "{found:?}");
    found.1 == ROWS
}

#[test]
fn a_power_cut_in_any_call_of_a_load_leaves_it_absent_or_whole_with_the_commits_before_it() {
    for seed in 0..3 {
        let cuts = (0..).take_while(|&changes| {
            let machine = Machine::new(seed);
            machine.crash_after(changes, Crash::PowerCut);
            let db = machine.open(Options::new());
            let is_done = db.as_ref().is_ok_and(|db| work(db).is_ok());
            let was_cut = machine.crashes() > 0;
            if !was_cut {
                assert!(is_done);
                machine.crash(Crash::PowerCut);
                machine.heal();
            }
            let has_landed = has_landed(&machine.open(Options::new()).unwrap());
            assert!(has_landed || !is_done, "seed {seed}, call {changes}");
            was_cut
        });
        assert!(cuts.count() > 50);
    }
}

#[test]
fn a_disk_that_fills_at_any_call_of_a_load_takes_it_once_it_has_room() {
    let mut refusals = String::new();
    for calls in 0.. {
        let machine = Machine::new(0);
        let db = machine.open(Options::new()).unwrap();
        table(&db, "before").and(table(&db, "loaded")).unwrap();
        machine.fail_after(calls, Fault::DiskFull, Lasting::UntilHealed);
        let Err(error) = work(&db) else { break };
        assert_eq!(error.kind(), ErrorKind::StorageFull, "{error}");
        refusals += &error.to_string();
        assert!(!has_landed(&db));

        machine.heal();
        work(&db).unwrap();
        machine.crash(Crash::PowerCut);
        assert!(has_landed(&machine.open(Options::new()).unwrap()), "call {calls}");
    }
    assert!([".spill", ".sst", "manifest"].iter().all(|file| refusals.contains(file)));
}
