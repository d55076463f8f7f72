//! A torn tail is told from damage, on the real file system.

use std::path::PathBuf;
use std::time::Duration;
use std::{fs, thread};

use tempfile::TempDir;
use widerow::{Db, ErrorKind, Options, admin};

use crate::fixture::{Fixture, Texts, assert_refused, files_ending, fill};

const COMMITS: i32 = 1_000;

/// What a crash leaves of some commits, and the file and offset of one of their values. One sync may
/// follow them all.
fn crash_with_place_of(commit: i32, is_synced: bool) -> (TempDir, PathBuf, usize) {
    let hour = Duration::from_hours(1);
    let fixture = Fixture::with(Options::new().sync_interval(hour));
    let (t, value) = (fixture.texts(), |c: i32| format!("value {c:04}"));
    (0..COMMITS).for_each(|c| t.put("a", c, &value(c)).unwrap());
    if is_synced {
        fixture.db.sync().unwrap();
    }
    let remains = fixture.remains();
    let place_in = |log: PathBuf| {
        let (bytes, value) = (fs::read(&log).unwrap(), value(commit));
        Some((log, bytes.windows(10).position(|bytes| bytes == value.as_bytes())?))
    };
    let (log, offset) = files_ending(remains.path(), "log").into_iter().find_map(place_in).unwrap();
    (remains, log, offset)
}

fn change(file: &PathBuf, edit: impl FnOnce(&mut [u8])) {
    let mut bytes = fs::read(file).unwrap();
    edit(&mut bytes);
    fs::write(file, bytes).unwrap();
}

#[test]
fn a_torn_last_record_costs_only_itself() {
    let (remains, log, offset) = crash_with_place_of(COMMITS - 1, false);
    change(&log, |bytes| bytes[offset..].fill(0));
    let t: Texts = Db::open(remains.path()).unwrap().table("t").open().unwrap();
    assert!(t.partition("a").map(|row| row.unwrap().0).eq(0..COMMITS - 1));
}

#[test]
fn the_loss_of_a_synced_end_of_the_log_is_reported_by_every_reader() {
    let (remains, log, offset) = crash_with_place_of(COMMITS - 1, true);
    change(&log, |bytes| bytes[offset / 4096 * 4096..].fill(0));
    for options in [Options::new().read_only(true), Options::new()] {
        assert_refused(options.open(remains.path()), ErrorKind::Corruption, "was durable");
    }
    assert!(admin::verify(remains.path(), |_| {}).unwrap().has_losses());
    assert!(admin::repair(remains.path(), |_| {}).unwrap().has_losses());
    let t: Texts = Db::open(remains.path()).unwrap().table("t").open().unwrap();
    assert!((900..COMMITS as usize).contains(&t.scan().count()));
}

#[test]
fn a_log_with_intact_commits_past_a_tear_is_set_aside_and_never_removed() {
    let (remains, log, offset) = crash_with_place_of(COMMITS - 100, false);
    change(&log, |bytes| bytes[offset] ^= 1);
    let torn = fs::read(&log).unwrap();
    let t: Texts = Db::open(remains.path()).unwrap().table("t").open().unwrap();
    assert_eq!(t.scan().count(), COMMITS as usize - 100);
    let aside = remains.path().join("damaged-1");
    assert_eq!(fs::read(aside.join(log.file_name().unwrap())).unwrap(), torn);
    assert!(fs::read_to_string(aside.join("report.txt")).unwrap().contains("99 in all"));
}

#[test]
fn damage_in_the_middle_of_the_log_is_reported_and_nothing_is_discarded() {
    let (remains, log, offset) = crash_with_place_of(300, true);
    change(&log, |bytes| bytes[offset] ^= 1);
    let place = format!("{} is damaged at offset", log.display());
    assert_refused(Db::open(remains.path()), ErrorKind::Corruption, &place);
    let message = Db::open(remains.path()).unwrap_err().to_string();
    let named = message.split_once(&place).unwrap().1.split(':').next().unwrap();
    let record = named.trim().parse::<usize>().unwrap();
    assert!((record..record + 60).contains(&offset), "{message}, for a flip at {offset}");
    change(&log, |bytes| bytes[offset] ^= 1);
    let t: Texts = Db::open(remains.path()).unwrap().table("t").open().unwrap();
    assert_eq!(t.scan().count(), COMMITS as usize);
}

#[test]
fn rot_in_the_last_commits_is_reported_once_the_background_has_synced_them() {
    let fixture = Fixture::with(Options::new().sync_interval(Duration::from_millis(50)));
    let t = fixture.texts();
    (0..300).for_each(|c| t.put("a", c, &format!("value {c:04}")).unwrap());
    let is_reported = || {
        let remains = fixture.remains();
        for log in files_ending(remains.path(), "log") {
            change(&log, |bytes| {
                let last = bytes.windows(10).position(|bytes| bytes == b"value 0299");
                last.into_iter().for_each(|offset| bytes[offset] ^= 1);
            });
        }
        Db::open(remains.path()).is_err_and(|error| error.kind() == ErrorKind::Corruption)
    };
    let mut looks = (0..1_000).inspect(|_| thread::sleep(Duration::from_millis(20)));
    assert!(looks.any(|_| is_reported()));
    assert_eq!(admin::verify(fixture.remains().path(), |_| {}).unwrap().commits, 300);
}

#[test]
fn a_manifest_put_back_from_earlier_is_refused_and_the_mirror_repairs_it() {
    for compact in [false, true] {
        let mut fixture = Fixture::new();
        fill(&fixture.texts(), "a", [1]);
        fixture.reopen();
        let manifest = fixture.path().join("widerow.manifest");
        let earlier = fs::read(&manifest).unwrap();
        fill(&fixture.texts(), "a", [2]);
        if compact {
            fixture.db.compact().unwrap();
        }
        fixture.db.close().unwrap();
        fs::write(&manifest, earlier).unwrap();

        assert_refused(Db::open(fixture.path()), ErrorKind::Corruption, "older than its mirror");
        assert_eq!(admin::repair(fixture.path(), |_| {}).unwrap().lost_rows, 0);
        fixture.reopen();
        fixture.expect_everywhere("a", &[1, 2]);
    }
}

#[test]
fn opening_mends_the_mirror_and_never_goes_by_it() {
    let mut fixture = Fixture::new();
    fixture.texts();
    fixture.db.close().unwrap();
    let [manifest, mirror] =
        ["widerow.manifest", "widerow.manifest.copy"].map(|name| fixture.path().join(name));
    change(&mirror, |bytes| bytes[20] ^= 1);
    fixture.reopen();
    fixture.db.close().unwrap();
    assert_eq!(fs::read(&mirror).unwrap(), fs::read(&manifest).unwrap());

    fs::remove_file(&manifest).unwrap();
    for naming in ["widerow.manifest is missing", "widerow repair"] {
        assert_refused(Db::open(fixture.path()), ErrorKind::Corruption, naming);
    }
}
