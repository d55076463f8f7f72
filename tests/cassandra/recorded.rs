//! Scripts with the answers that Cassandra 5.0 gave to them.
//!
//! Under a statement, `--> {…}` is a row as `SELECT JSON` has it, and `--! invalid` a class of
//! error. `--sleep 3` lets seconds pass.

use std::path::Path;
use std::time::Duration;

use widerow::Options;
use widerow::sim::Machine;

use crate::answer::class_of;
use crate::{new_keyspace, public_data};

#[derive(Clone, Copy, PartialEq, Debug)]
enum Upkeep {
    None,
    FlushAndCompactAfterEach,
}

/// Returns how many statements it ran.
fn replay(path: &Path, upkeep: Upkeep) -> usize {
    let (text, machine) = (std::fs::read_to_string(path).unwrap(), Machine::new(0));
    let db = machine.open(Options::new()).unwrap();
    let mut session = db.session();
    new_keyspace("script").iter().for_each(|statement| drop(session.execute(statement).unwrap()));
    let (mut lines, mut count, mut differences) = (text.lines().peekable(), 0, Vec::new());
    while let Some(line) = lines.next() {
        if let Some(seconds) = line.strip_prefix("--sleep ") {
            machine.advance_clock(Duration::from_secs(seconds.parse().unwrap()));
        }
        if line.is_empty() || line.starts_with("--") {
            continue;
        }
        let is_answer = |line: &&str| line.starts_with("-->") || line.starts_with("--!");
        let recorded: Vec<_> = std::iter::from_fn(|| lines.next_if(is_answer)).collect();
        let rows = session
            .execute(line)
            .and_then(|rows| rows.map(|row| Ok(format!("--> {}", row?.to_json()))).collect());
        let given: Vec<_> =
            rows.clone().unwrap_or_else(|error| vec![format!("--! {}", class_of(&error))]);
        if given != recorded {
            differences.push(format!("{line}\n  recorded: {recorded:?}\n  given:    {rows:?}"));
        }
        if upkeep == Upkeep::FlushAndCompactAfterEach {
            db.flush().and_then(|()| db.compact()).unwrap();
        }
        count += 1;
    }
    assert!(differences.is_empty(), "{}, {upkeep:?}:\n{}", path.display(), differences.join("\n"));
    count
}

fn replay_all(folder: &Path) {
    for upkeep in [Upkeep::None, Upkeep::FlushAndCompactAfterEach] {
        let scripts = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
        assert!(scripts.map(|path| replay(&path, upkeep)).sum::<usize>() > 100);
    }
}

#[test]
fn our_scripts_get_the_recorded_answers() {
    replay_all(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/cassandra/scripts"));
}

#[test]
fn the_reference_scripts_get_the_recorded_answers() {
    public_data::find("cassandra/scripts").iter().for_each(|folder| replay_all(folder));
}
