//! A large row is lost from its blob file, and its ticket is intact.

use std::time::Duration;

use widerow::admin::Loss;
use widerow::{Db, Row, Table, Type};

use super::{losses, repair, spoil};
use crate::fixture::{Fixture, NEVER, Texts};

fn large(c: i32) -> String {
    format!("large {c}{:10000}", "")
}

/// Closes the database, lets `large(1)` rot, repairs and reopens. Returns whether the report warns
/// that older values may show.
#[track_caller]
fn lose_a_row(fixture: &mut Fixture) -> bool {
    fixture.db.close().unwrap();
    spoil(fixture.path(), "large 1");
    let report = repair(fixture.path());
    let [Loss::Rows { uncovers, .. }] = losses(&report)[..] else { panic!("{report}") };
    assert_eq!(report.lost_rows, 1);
    fixture.db = fixture.options.open(fixture.path()).unwrap();
    uncovers
}

#[test]
fn a_lost_put_goes_on_hiding_the_row_that_it_replaced() {
    let open = |db: &Db| -> Texts {
        NEVER(db.table("t").partition_key("p").clustering_key("c")).open().unwrap()
    };
    let mut fixture = Fixture::new();
    let t = open(&fixture.db);
    (0..3).for_each(|c| t.put("a", c, &"old".to_owned()).unwrap());
    fixture.db.flush().unwrap();
    (0..3).for_each(|c| t.put("a", c, &large(c)).unwrap());

    assert!(!lose_a_row(&mut fixture));
    fixture.everywhere(|db| {
        let found: Vec<_> = open(db).partition("a").map(Result::unwrap).collect();
        assert_eq!(found, [(0, large(0)), (2, large(2))]);
    });
}

#[test]
fn a_lost_update_costs_only_the_cells_that_it_set() {
    let open = |db: &Db| -> Table {
        NEVER(db.table("t").partition_key("p").column("p", Type::Text))
            .clustering_key("c")
            .column("c", Type::Int)
            .open()
            .unwrap()
    };
    let mut fixture = Fixture::new();
    let (t, kept) = (open(&fixture.db), Row::new().with("kept", "old"));
    t.put("a", 1, &kept.clone().with("set", "old")).unwrap();
    fixture.db.flush().unwrap();
    t.update("a", 1).set("set", large(1)).commit().unwrap();

    assert!(!lose_a_row(&mut fixture));
    fixture.everywhere(|db| assert_eq!(open(db).get("a", 1).unwrap().as_ref(), Some(&kept)));
}

#[test]
fn a_lost_row_can_be_written_again_with_its_timestamp() {
    let open = |db: &Db| -> Texts {
        let builder = db.table("t").partition_key("p").clustering_key("c");
        NEVER(builder.caller_timestamps(Duration::from_hours(1))).open().unwrap()
    };
    let mut fixture = Fixture::new();
    let t = open(&fixture.db);
    t.using_timestamp(1).put("a", 1, &"old".to_owned()).unwrap();
    fixture.db.flush().unwrap();
    t.using_timestamp(2).put("a", 1, &large(1)).unwrap();

    assert!(lose_a_row(&mut fixture));
    let t = open(&fixture.db);
    assert_eq!(t.get("a", 1).unwrap(), None);
    t.using_timestamp(2).put("a", 1, &large(1)).unwrap();
    assert_eq!(t.get("a", 1).unwrap(), Some(large(1)));
}
