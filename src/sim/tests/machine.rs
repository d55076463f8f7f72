//! What a machine offers to other applications' tests.

use std::time::Duration;

use crate::sim::{Crash, Machine, Rot};
use crate::{Db, ErrorKind, Options, Result, Table};

const HOUR: Duration = Duration::from_hours(1);

fn notes(db: &Db) -> Result<Table<i64, (), String>> {
    db.table("notes").partition_key("id").open()
}

#[test]
fn rot_outlasts_a_power_cut_and_is_reported_by_the_name_of_its_file() {
    use Rot::{FlippedBit, Missing, Truncated, ZeroedSector};
    assert_eq!(Machine::new(0).rot(FlippedBit), None);
    for (seed, rot) in (0..40).zip([FlippedBit, ZeroedSector, Truncated, Missing].iter().cycle()) {
        let machine = Machine::new(seed);
        let db = machine.open(Options::new()).unwrap();
        notes(&db).unwrap().put(1, (), &"kept".to_owned()).unwrap();
        db.close().unwrap();
        let victim = machine.rot(*rot).unwrap();
        machine.crash(Crash::PowerCut);
        match machine.open(Options::new()).and_then(|db| notes(&db)?.get(1, ())) {
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::Corruption);
                assert!(error.to_string().contains(&victim), "{victim}: {error}");
            }
            // A read needs neither the mirror nor a file's padding.
            Ok(note) => {
                assert_eq!(note.unwrap(), "kept");
                assert!(victim.ends_with(".copy") || *rot == FlippedBit, "{victim} {rot:?}");
            }
        }
    }
}

#[test]
fn an_expired_row_stays_gone_with_the_clock_set_back_once_a_commit_has_followed() {
    let machine = Machine::new(0);
    let db = machine.open(Options::new()).unwrap();
    let table = notes(&db).unwrap();
    table.using_ttl(HOUR).put(1, (), &"brief".to_owned()).unwrap();
    db.flush().unwrap();
    for _ in 0..120 {
        machine.advance_clock(HOUR / 60);
        db.now();
    }
    machine.rewind_clock(2 * HOUR);
    table.delete(2, ()).unwrap();
    machine.crash(Crash::Kill);

    let db = machine.open(Options::new()).unwrap();
    assert_eq!(notes(&db).unwrap().get(1, ()).unwrap(), None);
}
