//! Intact commits past a gap that no record calls durable.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use tempfile::TempDir;
use widerow::Options;
use widerow::admin::{self, Loss, RepairOptions};

use super::{losses, rows, rows_in, spoil, value, verify};
use crate::fixture::Fixture;

/// What a kill leaves of 30 commits between two syncs, with rot in the third, and their log.
fn torn() -> (TempDir, PathBuf) {
    let fixture = Fixture::with(Options::new().sync_interval(Duration::from_hours(1)));
    let t = fixture.texts();
    (1..=30).for_each(|c| t.put("a", c, &value(c)).unwrap());
    let remains = fixture.remains();
    let (log, _) = spoil(remains.path(), &value(3));
    (remains, log)
}

#[test]
fn verify_counts_them_and_says_how_to_keep_them() {
    let report = verify(torn().0.path());
    assert_eq!((report.damage.len(), report.commits, report.stranded_commits), (0, 2, 27));
    for phrase in ["after commit 2", "27 intact commits", "--past-tear"] {
        assert!(report.notes[0].contains(phrase), "{report}");
    }
}

#[test]
fn a_plain_repair_keeps_the_prefix_and_sets_the_log_aside() {
    let (remains, log) = torn();
    let before = fs::read(&log).unwrap();
    let report = admin::repair(remains.path(), |_| {}).unwrap();
    assert!(report.to_string().contains("The database is unchanged"), "{report}");
    assert_eq!(rows_in(remains.path(), "t"), rows(1..=2));
    assert_eq!(fs::read(report.originals.unwrap().join(log.file_name().unwrap())).unwrap(), before);
}

#[test]
fn a_repair_past_the_tear_keeps_them_and_reports_the_gap() {
    let (remains, _) = torn();
    let report = RepairOptions::new().past_tear(true).repair(remains.path(), |_| {}).unwrap();
    let lost = losses(&report);
    assert!(matches!(lost[..], [Loss::Commits { first: 3, last: Some(3), .. }]), "{report}");
    assert_eq!((report.commits, report.stranded_commits), (29, 0));
    assert_eq!(rows_in(remains.path(), "t"), rows((1..=30).filter(|&c| c != 3)));
}
