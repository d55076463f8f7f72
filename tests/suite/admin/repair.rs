//! What a repair keeps, loses and refuses.

use std::fs;
use std::path::Path;

use widerow::admin::{self, Loss};
use widerow::{Db, ErrorKind};

use super::{
    change, closed_with, contents, crashed_after, losses, repair, rows, rows_in, spoil, value,
    verify,
};
use crate::fixture::{Fixture, Texts, assert_refused, files_ending, files_of, fill};

#[test]
fn damage_in_the_middle_of_the_log_costs_one_commit_and_only_when_a_repair_is_asked_for() {
    let remains = crashed_after(|_, t| (1..=1000).for_each(|c| t.put("a", c, &value(c)).unwrap()));
    let (log, offset) = spoil(remains.path(), &value(300));
    let before = contents(remains.path());
    assert_refused(Db::open(remains.path()), ErrorKind::Corruption, "widerow repair");
    assert_eq!(contents(remains.path()), before);

    let report = repair(remains.path());
    let [damage] = &report.damage[..] else { panic!("{report}") };
    assert!(log.ends_with(&damage.file) && offset - damage.offset < 100, "{damage}");
    assert!(matches!(damage.losses[..], [Loss::Commits { first: 300, last: Some(300), .. }]));
    assert_eq!(report.commits, 999);
    assert_eq!(rows_in(remains.path(), "t"), rows((1..=1000).filter(|&c| c != 300)));
}

#[test]
fn a_salvaged_log_keeps_batches_whole_and_what_was_truncated_or_dropped_gone() {
    let remains = crashed_after(|fixture, t| {
        let [emptied, dropped, other]: [Texts; 3] =
            ["emptied", "dropped", "other"].map(|name| fixture.builder(name).open().unwrap());
        let commit = |c, tables: &[&Texts]| {
            let mut batch = fixture.db.batch();
            tables.iter().for_each(|table| batch.put(table, "a", c, &value(c)).unwrap());
            batch.commit().unwrap();
        };
        (0..5).for_each(|c| commit(c, &[t, &emptied, &dropped, &other]));
        emptied.truncate().unwrap();
        fixture.db.drop_table("dropped").unwrap();
        let successor = fixture.builder("dropped").open().unwrap();
        commit(5, &[t, &emptied, &successor, &other]);
    });
    spoil(remains.path(), &value(1));
    repair(remains.path());
    for table in ["t", "other"] {
        assert_eq!(rows_in(remains.path(), table), rows([0, 2, 3, 4, 5]));
    }
    for table in ["emptied", "dropped"] {
        assert_eq!(rows_in(remains.path(), table), rows([5]));
    }
}

#[test]
fn a_missing_or_shortened_segment_costs_only_its_own_commits() {
    let write = |_: &Fixture, t: &Texts| (0..600).for_each(|c| t.put("a", c, &value(c)).unwrap());
    let remains = crashed_after(write);
    fs::remove_file(&files_ending(remains.path(), "log")[0]).unwrap();
    let [Loss::Commits { first: 1, last: Some(last), .. }] = losses(&repair(remains.path()))[..]
    else {
        panic!()
    };
    assert!(last < 600);
    assert_eq!(rows_in(remains.path(), "t"), rows(last as i32..600));

    let remains = crashed_after(write);
    let (log, offset) = spoil(remains.path(), &value(590));
    change(&log, |bytes| bytes.truncate(offset as usize));
    let lost = losses(&repair(remains.path()));
    assert!(matches!(lost[..], [Loss::Commits { first: 591, last: None, .. }]), "{lost:?}");
    assert_eq!(rows_in(remains.path(), "t"), rows(0..590));
}

#[test]
fn the_loss_of_the_index_the_filter_the_layout_and_the_trailer_costs_no_row() {
    let (fixture, sstable) = closed_with(1000);
    let (_, offset) = spoil(fixture.path(), &value(999));
    // The row's own checksum follows it, and then the block's.
    let checksum_end = offset as usize + value(999).len() + 4 + 4;
    change(&sstable, |bytes| {
        bytes[offset as usize] ^= 1;
        bytes[checksum_end..].fill(0);
    });
    let report = repair(fixture.path());
    assert_eq!((losses(&report), report.lost_rows), (vec![], 0));
    assert_eq!(rows_in(fixture.path(), "t"), rows(0..1000));
}

#[test]
fn older_values_show_again_only_in_the_range_that_is_reported() {
    let fixture = Fixture::new();
    let t = fixture.plain_texts();
    (0..500).for_each(|c| t.put("a", c, &"old".to_owned()).unwrap());
    fixture.db.flush().unwrap();
    (0..500).for_each(|c| t.put("a", c, &value(c)).unwrap());
    fixture.db.close().unwrap();
    spoil(fixture.path(), &value(250));

    let report = repair(fixture.path());
    let [Loss::Rows { keys, uncovers: true, .. }] = &losses(&report)[..] else {
        panic!("{report}")
    };
    let found = rows_in(fixture.path(), "t");
    let old: Vec<_> = found.iter().filter(|(_, text)| text == "old").map(|&(c, _)| c).collect();
    let (after, before) = (old[0] - 1, old[old.len() - 1] + 1);
    assert_eq!(
        keys.to_string().replace("Int(", "").replace("))", ")"),
        format!(r#"after (p = "a", c = {after}) and before (p = "a", c = {before})"#)
    );
    assert_eq!((found.len(), old.len() as u64), (500, report.lost_rows));
}

#[test]
fn a_missing_sstable_is_reported_with_the_deletes_that_it_held() {
    let fixture = Fixture::new();
    let t = fixture.texts();
    (0..10).for_each(|c| t.put("a", c, &value(c)).unwrap());
    fixture.db.flush().unwrap();
    t.delete_partition("a").unwrap();
    fixture.db.close().unwrap();
    fs::remove_file(files_ending(fixture.path(), "sst").pop().unwrap()).unwrap();

    let report = repair(fixture.path());
    let [Loss::RangeDeletes { keys, uncovers: true, .. }] = &losses(&report)[..] else {
        panic!("{report}")
    };
    assert_eq!(keys.to_string(), r#"at (p = "a")"#);
    assert_eq!(rows_in(fixture.path(), "t"), rows(0..10));
}

#[test]
fn a_shortened_sstable_keeps_the_rows_before_the_cut() {
    let (fixture, sstable) = closed_with(1000);
    change(&sstable, |bytes| bytes.truncate(bytes.len() / 2));
    let kept = 1000 - repair(fixture.path()).lost_rows as i32;
    assert!((450..=540).contains(&kept), "{kept}");
    assert_eq!(rows_in(fixture.path(), "t"), rows(0..kept));
}

#[test]
fn no_row_is_salvaged_from_the_sstable_of_another_database() {
    for (rows, seconds_later) in [(100, 1), (150, 1), (50, 0)] {
        let (fixture, sstable) = closed_with(100);
        let other = Fixture::new();
        other.clock.advance(std::time::Duration::from_secs(seconds_later));
        fill(&other.texts(), "a", 0..rows);
        other.db.close().unwrap();
        fs::copy(other.path().join(sstable.file_name().unwrap()), &sstable).unwrap();
        assert_eq!(repair(fixture.path()).lost_rows, 100);
        assert_eq!(rows_in(fixture.path(), "t"), []);
    }
}

#[test]
fn either_manifest_is_restored_from_the_other_and_each_repair_has_its_own_directory() {
    let (fixture, _) = closed_with(10);
    let harms: [fn(&Path); 2] =
        [|path| fs::remove_file(path).unwrap(), |path| change(path, |bytes| bytes[30] ^= 1)];
    let mut repairs = 0;
    for name in ["widerow.manifest", "widerow.manifest.copy"] {
        for harm in harms {
            harm(&fixture.path().join(name));
            let report = repair(fixture.path());
            repairs += 1;
            assert_eq!(losses(&report), []);
            assert_eq!(report.originals, Some(fixture.path().join(format!("damaged-{repairs}"))));
            assert_eq!(rows_in(fixture.path(), "t"), rows(0..10));
        }
    }
}

#[test]
fn with_both_manifests_lost_nothing_is_touched() {
    let (fixture, _) = closed_with(10);
    fs::remove_file(fixture.path().join("widerow.lock")).unwrap();
    fs::remove_file(fixture.path().join("widerow.manifest")).unwrap();
    change(&fixture.path().join("widerow.manifest.copy"), |bytes| bytes[30] ^= 1);
    let before = contents(fixture.path());
    assert_refused(admin::repair(fixture.path(), |_| {}), ErrorKind::Corruption, "both lost");
    assert_eq!(contents(fixture.path()), before);
}

#[test]
fn a_healthy_database_is_left_as_it_is_even_after_a_crash() {
    let remains = crashed_after(|fixture, t| {
        t.put("a", 0, &value(0)).unwrap();
        fixture.db.flush().unwrap();
        (1..4).for_each(|c| t.put("a", c, &value(c)).unwrap());
        t.using_durability(widerow::Durability::Process).put("a", 4, &value(4)).unwrap();
    });
    spoil(remains.path(), &value(4));
    let before = contents(remains.path());
    let report = admin::repair(remains.path(), |_| {}).unwrap();
    assert_eq!((report.damage, report.originals), (vec![], None));
    assert_eq!(contents(remains.path()), before);
}

#[test]
fn moving_the_originals_back_undoes_a_repair() {
    let (fixture, _) = closed_with(100);
    spoil(fixture.path(), &value(50));
    let report = repair(fixture.path());
    for original in files_of(report.originals.as_ref().unwrap()) {
        fs::rename(&original, fixture.path().join(original.file_name().unwrap())).unwrap();
    }
    assert_eq!(verify(fixture.path()).damage, report.damage);
}

#[test]
fn an_open_database_is_refused() {
    let fixture = Fixture::new();
    assert_refused(admin::repair(fixture.path(), |_| {}), ErrorKind::InUse, "in use");
}

#[test]
fn a_repair_is_advised_only_while_the_mirror_is_left() {
    let losses: [fn(&Path); 2] =
        [|file| fs::remove_file(file).unwrap(), |file| fs::write(file, "rot").unwrap()];
    for (lose_manifest, lose_mirror) in losses.into_iter().flat_map(|a| losses.map(|b| (a, b))) {
        let remains = crashed_after(|_, t| t.put("a", 1, &value(1)).unwrap());
        let refusal = || Db::open(remains.path()).err().unwrap().to_string();
        lose_manifest(&remains.path().join("widerow.manifest"));
        assert!(refusal().contains("`widerow repair`"), "{}", refusal());
        lose_mirror(&remains.path().join("widerow.manifest.copy"));
        let refusal = refusal();
        assert!(refusal.contains("`widerow inspect`"), "{refusal}");
        assert!(!refusal.contains("`widerow repair`"), "{refusal}");
    }
}
