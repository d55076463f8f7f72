//! Sends the same statements to widerow and to a running Cassandra, and compares the answers.

use std::collections::BTreeMap;

use widerow::Db;

use crate::answer::Answer;
use crate::generate::{Draw, History};
use crate::node::Node;
use crate::{new_keyspace, setting};

const STATEMENTS_PER_SEED: usize = 500;

/// Whether it refuses a number that its type really cannot hold, where Cassandra gives another number.
/// `tests/suite/cql/numbers.rs` holds such statements against exact arithmetic.
fn is_true_overflow(ours: &Answer) -> bool {
    let Answer::Error("function", message) = ours else { return false };
    let Some((before, after)) = message.split_once(" does not fit the type ") else { return false };
    let number: f64 = before.rsplit(' ').next().unwrap().parse().unwrap();
    let limit = match after.split(':').next().unwrap() {
        "tinyint" => 2_f64.powi(7),
        "smallint" => 2_f64.powi(15),
        "int" => 2_f64.powi(31),
        // As a double, a number just below the least bigint is that bigint.
        "bigint" | "counter" => return number.is_nan() || number.abs() >= 2_f64.powi(63),
        "float" => f32::MAX.into(),
        _ => return !number.is_finite(),
    };
    !(-limit..limit).contains(&number.trunc())
}

/// Counts what the statements gave, and returns the differences. A history ends at the first write
/// that differs, since all that follows would.
fn compare(node: &mut Node, seed: u64, tally: &mut BTreeMap<&str, usize>) -> Vec<String> {
    let directory = tempfile::tempdir().unwrap();
    let (db, mut rng) = (Db::open(directory.path()).unwrap(), fastrand::Rng::with_seed(seed));
    let (mut session, keyspace) = (db.session(), format!("widerow_{seed}"));
    let (mut differences, drop_keyspace) =
        (Vec::new(), format!("DROP KEYSPACE IF EXISTS {keyspace}"));
    let start = [drop_keyspace.clone()].into_iter().chain(new_keyspace(&keyspace));
    for (number, statement) in start.chain(History::new(seed).take(STATEMENTS_PER_SEED)).enumerate()
    {
        let theirs = node.ask(&statement);
        if std::env::var_os("WIDEROW_SHOW").is_some() {
            println!("{statement}; -- {theirs:?}");
        }
        let outcome = match &theirs {
            Answer::Error(class, _) => class,
            Answer::Rows(_, rows) if rows.is_empty() => "no rows",
            Answer::Rows(..) => "rows",
            Answer::Done => "done",
        };
        *tally.entry(outcome).or_default() += 1;
        // Cassandra has failed, and so given no answer to compare with.
        if ["server", "unready"].contains(&outcome) {
            println!("left out: {statement}\n  Cassandra: {theirs:?}");
            continue;
        }
        let ours = Answer::of(session.execute(&statement));
        if !matches!(theirs, Answer::Error(..)) && is_true_overflow(&ours) {
            *tally.entry("overflow").or_default() += 1;
            if !statement.starts_with("SELECT") {
                break;
            }
        } else if ours != theirs {
            differences.push(format!(
                "seed {seed}, {number}: {statement}\n  Cassandra: {theirs:?}\n  widerow:   {ours:?}"
            ));
            let both_refuse = matches!((&ours, &theirs), (Answer::Error(..), Answer::Error(..)));
            if !statement.starts_with("SELECT") && !both_refuse {
                break;
            }
        }
        if theirs == Answer::Done && statement.starts_with("CREATE MATERIALIZED VIEW") {
            node.await_view(&keyspace, "v");
        }
        if rng.percent(2) {
            if rng.percent(70) { db.flush() } else { db.compact() }.unwrap();
        }
    }
    node.ask(&drop_keyspace);
    differences
}

#[test]
#[ignore = "needs a Cassandra, which .ci/cassandra starts"]
fn random_statements_get_the_same_answers() {
    let (first, seeds) = (setting("WIDEROW_FIRST_SEED", 0), setting("WIDEROW_SEEDS", 10));
    let (mut node, mut tally, mut differences) = (Node::connect(), BTreeMap::new(), 0);
    for seed in first..first + seeds {
        let found = compare(&mut node, seed, &mut tally);
        found.iter().for_each(|difference| println!("{difference}"));
        differences += found.len();
    }
    let overflows = tally.remove("overflow").unwrap_or(0);
    let statements: usize = tally.values().sum();
    println!("{statements} statements: {tally:?}; {overflows} of them overflow");
    assert_eq!(differences, 0);
    assert!(overflows * 100 < statements, "too many statements overflow to be compared");
    let left_out: usize = ["server", "unready"].iter().filter_map(|class| tally.get(class)).sum();
    assert!(left_out * 200 < statements, "Cassandra failed too often to be compared with");
}
