//! A database that crashes at random answers as one that never does: each statement is there whole
//! or not at all, and indexes and views agree with their table.

use std::time::Duration;

use widerow::sim::{Crash, Machine};
use widerow::{Db, Durability, Options};

use crate::answer::Answer;
use crate::generate::{Draw, History};
use crate::setting;

const STATEMENTS: usize = 200;

fn contents(db: &Db) -> Vec<Answer> {
    History::overview().map(|query| Answer::of(db.execute(query))).into()
}

/// Returns the number of crashes.
fn live_through(seed: u64) -> u64 {
    let open = |machine: &Machine| machine.open(Options::new().durability(Durability::Sync));
    let (calm, troubled) = (Machine::new(seed), Machine::new(seed));
    let (reference, mut db) = (open(&calm).unwrap(), open(&troubled).unwrap());
    let mut rng = fastrand::Rng::with_seed(seed);
    let arm = |rng: &mut fastrand::Rng| {
        troubled.crash_after(rng.u32(..60), rng.pick(&[Crash::PowerCut, Crash::Kill]))
    };
    arm(&mut rng);
    for statement in History::new(seed).take(STATEMENTS) {
        let (crashes, before) = (troubled.crashes(), contents(&reference));
        let (expected, answer) =
            (Answer::of(reference.execute(&statement)), Answer::of(db.execute(&statement)));
        let is_acknowledged = troubled.crashes() == crashes;
        if is_acknowledged {
            assert_eq!(answer, expected, "seed {seed}: {statement}");
            // A crash is the only failure here, and is seen below.
            _ = match rng.u8(..25) {
                0 | 1 => db.flush(),
                2 => db.compact(),
                _ => Ok(()),
            };
        }
        if troubled.crashes() != crashes {
            drop(db);
            db = open(&troubled).unwrap();
            if !is_acknowledged && contents(&db) == before {
                _ = db.execute(&statement);
            }
            assert_eq!(
                contents(&db),
                contents(&reference),
                "seed {seed}: after a crash at {statement}"
            );
            arm(&mut rng);
        }
        if rng.percent(2) {
            [&calm, &troubled]
                .iter()
                .for_each(|machine| machine.advance_clock(Duration::from_secs(20_000_000)));
        }
    }
    troubled.crashes()
}

#[test]
fn statements_indexes_and_views_come_through_crashes() {
    let seeds = setting("WIDEROW_SEEDS", 40);
    assert!((0..seeds).map(live_through).sum::<u64>() > 2 * seeds);
}
