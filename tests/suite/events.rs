//! The library tells a `tracing` subscriber what its background does.

use std::fs::{self, File};

use tracing::Level;
use widerow::compaction::{Job, Plan, Shape, Strategy, Target};

use crate::fixture::{Fixture, Texts, fill};

struct Faulty;

impl Strategy for Faulty {
    fn name(&self) -> &str {
        "faulty"
    }

    fn plan(&self, _: &Shape<'_>) -> Plan {
        Plan::new(Some(Job::merge([], Target::new_run(1))), 0)
    }
}

#[test]
fn flushes_compactions_recoveries_and_failures_are_reported() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let file = File::options().append(true).open(&log).unwrap();
    // The background's threads see only a global subscriber, so the other tests' events arrive here too.
    tracing_subscriber::fmt().with_max_level(Level::DEBUG).with_writer(file).init();
    let assert_reported = |fixture: &Fixture, level: &str, words: &str| {
        let events = String::from_utf8_lossy(&fs::read(&log).unwrap()).into_owned();
        let database = format!("database={}", fixture.path().display());
        let own: Vec<_> = events.lines().filter(|event| event.contains(&database)).collect();
        let is_there = own.iter().any(|event| event.contains(level) && event.contains(words));
        assert!(is_there, "no {level} with {words} among {own:#?}");
    };

    let mut fixture = Fixture::new();
    fill(&fixture.texts(), "a", 0..10);
    fixture.db.compact().unwrap();
    assert_reported(&fixture, "DEBUG", "flushed");
    assert_reported(&fixture, "DEBUG", "compacted");

    fill(&fixture.texts(), "a", 0..3);
    fixture.crash();
    assert_reported(&fixture, "INFO", "commits=3");

    let _: Texts = fixture.builder("u").compaction(Faulty).open().unwrap();
    fixture.db.settle().unwrap_err();
    assert_reported(&fixture, "ERROR", "its job has no files");
}
