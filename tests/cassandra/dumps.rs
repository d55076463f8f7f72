//! A dump makes the same database again, here and in Cassandra.

use std::time::Duration;

use widerow::sim::Machine;
use widerow::{Db, Options};

use crate::answer::Answer;
use crate::generate::History;
use crate::node::Node;
use crate::{new_keyspace, setting};

fn dump(db: &Db) -> Vec<String> {
    db.dump().unwrap().collect::<Result<_, _>>().unwrap()
}

/// The copy's indexes and views see only the rows as they are at the end. So they also show that
/// those of the original kept in step, through overwrites, deletes and expiry.
#[test]
fn a_dump_gives_a_database_with_the_same_answers() {
    for seed in 0..setting("WIDEROW_SEEDS", 40) {
        let (machines, mut history) =
            ([Machine::new(seed), Machine::new(seed)], History::new(seed));
        let [original, copy] =
            machines.each_ref().map(|machine| machine.open(Options::new()).unwrap());
        let wait = || {
            machines
                .iter()
                .for_each(|machine| machine.advance_clock(Duration::from_secs(15_000_000)))
        };
        for _ in 0..3 {
            history.by_ref().take(100).for_each(|statement| _ = original.execute(&statement));
            original.flush().unwrap();
            wait();
        }
        for statement in dump(&original) {
            copy.execute(&statement)
                .unwrap_or_else(|error| panic!("seed {seed}: {statement}: {error}"));
        }
        for _ in 0..3 {
            let queries = History::overview()
                .map(String::from)
                .into_iter()
                .chain((0..40).map(|_| history.query()));
            for query in queries {
                let [one, other] = [&original, &copy].map(|db| Answer::of(db.execute(&query)));
                assert_eq!(one, other, "seed {seed}: {query}");
            }
            wait();
        }
    }
}

/// Loads the dump of `db` into Cassandra, and compares each of `tables` there and here.
fn move_to(node: &mut Node, db: &Db, tables: &[String]) {
    for statement in dump(db) {
        assert_eq!(node.ask(&statement), Answer::Done, "{statement}");
    }
    for table in tables {
        let query = format!("SELECT * FROM {table}");
        assert!(node.ask(&query) == Answer::of(db.execute(&query)), "{table} differs");
    }
}

#[test]
#[ignore = "needs a Cassandra, which .ci/cassandra starts"]
fn a_dump_of_random_tables_loads_into_cassandra() {
    let mut node = Node::connect();
    for seed in 0..setting("WIDEROW_SEEDS", 10) {
        let (directory, keyspace) = (tempfile::tempdir().unwrap(), format!("widerow_dump_{seed}"));
        let db = Db::open(directory.path()).unwrap();
        let mut session = db.session();
        for statement in new_keyspace(&keyspace).into_iter().chain(History::new(seed).take(300)) {
            _ = session.execute(&statement);
        }
        node.ask(&format!("DROP KEYSPACE IF EXISTS {keyspace}"));
        move_to(&mut node, &db, &[format!("{keyspace}.t")]);
        node.ask(&format!("DROP KEYSPACE {keyspace}"));
    }
}

#[test]
#[ignore = "needs a Cassandra and a database, which .ci/cassandra makes of the real data sets"]
fn a_dump_of_a_given_database_loads_into_cassandra() {
    let directory = std::env::var("WIDEROW_DATABASE").expect("WIDEROW_DATABASE");
    let db = Options::new().read_only(true).open(directory).unwrap();
    let tables: Vec<_> = db.table_names().iter().map(|name| format!("main.{name}")).collect();
    assert!(!tables.is_empty());
    move_to(&mut Node::connect(), &db, &tables);
}
