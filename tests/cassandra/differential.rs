//! Sends the same statements to widerow and to a running Cassandra, and compares the answers.

use std::collections::BTreeMap;

use widerow::Db;

use crate::answer::Answer;
use crate::generate::{Draw, History};
use crate::node::Node;
use crate::{new_keyspace, setting};

const STATEMENTS_PER_SEED: usize = 500;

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
        if ours != theirs {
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
    println!("{} statements: {tally:?}", tally.values().sum::<usize>());
    assert_eq!(differences, 0);
    let left_out: usize = ["server", "unready"].iter().filter_map(|class| tally.get(class)).sum();
    assert!(
        left_out * 200 < tally.values().sum(),
        "Cassandra failed too often to be compared with"
    );
}
