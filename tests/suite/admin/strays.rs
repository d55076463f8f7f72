//! The manifest is lost or old, and there are files that the repair's manifest does not name.

use std::fs;
use std::path::Path;

use widerow::admin::Loss;

use super::{closed_with, losses, repair, rows, rows_in, value};
use crate::fixture::files_ending;

const MIRROR: &str = "widerow.manifest.copy";

fn leave_only(mirror: &[u8], directory: &Path) {
    fs::write(directory.join(MIRROR), mirror).unwrap();
    fs::remove_file(directory.join("widerow.manifest")).unwrap();
}

#[test]
fn an_sstable_or_a_log_that_is_newer_than_the_mirror_is_a_loss_and_is_kept() {
    let (mut fixture, _) = closed_with(10);
    let stale = fs::read(fixture.path().join(MIRROR)).unwrap();
    fixture.reopen();
    fixture.texts().put("a", 10, &value(10)).unwrap();
    let crashed = fixture.remains();
    fixture.db.close().unwrap();

    for (directory, kind) in [(fixture.path(), "sst"), (crashed.path(), "log")] {
        leave_only(&stale, directory);
        let report = repair(directory);
        let lost = losses(&report);
        assert!(matches!(lost[..], [Loss::Commits { first: 11, last: None, .. }]), "{report}");
        let kept = files_ending(report.originals.as_ref().unwrap(), kind);
        assert!(kept[0].ends_with(&report.damage[1].file), "{report}");
        assert_eq!(rows_in(directory, "t"), rows(0..10));
    }
}

#[test]
fn files_that_the_mirror_has_let_go_are_no_loss() {
    let (mut fixture, _) = closed_with(10);
    fixture.reopen();
    fixture.texts().put("a", 10, &value(10)).unwrap();
    let earlier = fixture.remains();
    fixture.db.flush().unwrap();
    fixture.db.compact().unwrap();
    fixture.db.close().unwrap();
    for kind in ["log", "sst"] {
        let old = files_ending(earlier.path(), kind).remove(0);
        fs::copy(&old, fixture.path().join(old.file_name().unwrap())).unwrap();
    }
    leave_only(&fs::read(fixture.path().join(MIRROR)).unwrap(), fixture.path());

    let report = repair(fixture.path());
    assert!(losses(&report).is_empty() && report.notes[0].contains("name 2 files"), "{report}");
    assert_eq!(rows_in(fixture.path(), "t"), rows(0..11));
}

#[test]
fn a_repair_by_manifests_that_were_both_put_back_keeps_the_newer_files() {
    let (mut fixture, _) = closed_with(10);
    let stale = fs::read(fixture.path().join(MIRROR)).unwrap();
    fixture.reopen();
    fixture.db.compact().unwrap();
    fixture.db.close().unwrap();
    let newer = fs::read(&files_ending(fixture.path(), "sst")[0]).unwrap();
    for name in ["widerow.manifest", MIRROR] {
        fs::write(fixture.path().join(name), &stale).unwrap();
    }

    let report = repair(fixture.path());
    assert!(report.notes[0].contains("the newer rows lie there"), "{report}");
    let kept = files_ending(report.originals.as_ref().unwrap(), "sst");
    assert_eq!(fs::read(&kept[0]).unwrap(), newer);
}
