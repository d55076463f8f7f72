//! What flushes and jobs do, in states that only the inside of the engine can set up or see.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use super::context::{Event, Task};
use crate::compaction::{Fifo, Job, Leveled, Plan, Shape, Strategy, Target};
use crate::{Compression, Db, ErrorKind, Options, Reader, Table};

/// With it, a file holds 256 KiB.
const SMALL_BUDGET: usize = 1 << 20;

fn open(path: &Path, budget: usize) -> Db {
    let mut options = Options::new().memory_budget(budget);
    options.config.threads = false;
    options.open(path).unwrap()
}

fn table(db: &Db, strategy: impl Strategy) -> Table<i32, i32, String> {
    let t = db.table("t").partition_key("p").clustering_key("c");
    t.compression(Compression::Never).compaction(strategy).open().unwrap()
}

fn flush(db: &Db, t: &Table<i32, i32, String>, rows: impl Iterator<Item = i32>) {
    rows.for_each(|c| t.put(0, c, &format!("row {c:<1000}")).unwrap());
    db.flush().unwrap();
}

fn flip_row_2999(directory: &Path) {
    for path in fs::read_dir(directory).unwrap().map(|file| file.unwrap().path()) {
        let bytes = fs::read(&path).unwrap();
        if let Some(at) = bytes.windows(8).position(|text| text == b"row 2999") {
            let file = fs::File::options().write(true).open(path).unwrap();
            file.write_all_at(&[bytes[at] ^ 1], at as u64).unwrap();
        }
    }
}

/// Flushes 3 MB, as files that end at `ends`, and lets a merge of them fail at the last row. Returns
/// how many bytes of the merge were kept, and by how many the table has grown.
fn after_a_failed_merge(ends: &[i32]) -> (u64, i64) {
    let directory = tempfile::tempdir().unwrap();
    let db = open(directory.path(), 64 * SMALL_BUDGET);
    let t = table(&db, Leveled::default());
    ends.array_windows().for_each(|&[start, end]| flush(&db, &t, start..end));
    db.close().unwrap();
    flip_row_2999(directory.path());

    let db = open(directory.path(), SMALL_BUDGET);
    let before = db.stats().total;
    assert_eq!(db.compact().unwrap_err().kind(), ErrorKind::Corruption);
    let after = db.stats().total;
    let kept = after.writes.compaction_bytes - before.writes.compaction_bytes;
    (kept, after.space.sstable_bytes as i64 - before.space.sstable_bytes as i64)
}

#[test]
fn a_subcompaction_of_a_merge_is_installed_only_if_it_frees_enough() {
    assert_eq!(after_a_failed_merge(&[0, 10, 3000]), (0, 0));
    let (kept, growth) = after_a_failed_merge(&[0, 900, 3000]);
    assert!(kept > 900_000 && growth < 300_000, "{kept}, {growth}");
}

#[test]
fn a_table_is_compacted_around_a_damaged_file_and_has_no_debt_for_it() {
    let directory = tempfile::tempdir().unwrap();
    let db = open(directory.path(), SMALL_BUDGET);
    let t = table(&db, Leveled::default());
    flush(&db, &t, 0..3000);
    db.compact().unwrap();
    flip_row_2999(directory.path());

    for _ in 0..30 {
        flush(&db, &t, (0..3000).step_by(20));
        while db.registry.store.step(Task::Compaction) {}
        db.registry.store.tick(Task::Compaction);
    }
    assert_eq!(db.compact().unwrap_err().kind(), ErrorKind::Corruption);
    let stats = db.stats();
    assert!(stats.tables[0].runs.len() < 10, "{:?}", stats.tables[0].runs);
    assert!(stats.background_error.unwrap().contains("checksum"));
    assert_eq!(t.get(0, 2999).unwrap_err().kind(), ErrorKind::Corruption);
    assert!(t.partition(0).range(..2900).map(|row| row.unwrap().0).eq(0..2900));

    t.truncate().unwrap();
    assert_eq!(db.stats().background_error, None);
}

#[test]
fn fifo_discards_a_damaged_file_before_those_that_hide_its_rows() {
    let directory = tempfile::tempdir().unwrap();
    let db = open(directory.path(), SMALL_BUDGET);
    let t = table(&db, Leveled::default());
    flush(&db, &t, 2900..3000);
    flip_row_2999(directory.path());
    (0..8).for_each(|_| flush(&db, &t, [0, 2950].into_iter()));
    assert_eq!(db.settle().unwrap_err().kind(), ErrorKind::Corruption);
    t.delete(0, 2900).and_then(|()| db.flush()).unwrap();
    flush(&db, &t, 0..1);

    let t = table(&db, Fifo::keeping(1));
    db.settle().unwrap();
    assert_eq!(t.get(0, 2900).unwrap(), None);
}

/// Plans as FIFO does, and then does something before the job is run.
struct FifoThen<F>(F);

impl<F: Fn() + Send + Sync + 'static> Strategy for FifoThen<F> {
    fn name(&self) -> &str {
        "fifo, then"
    }

    fn plan(&self, shape: &Shape<'_>) -> Plan {
        let plan = Fifo::keeping(1).plan(shape);
        self.0();
        plan
    }
}

#[test]
fn a_discard_is_dropped_if_the_table_has_left_fifo_meanwhile() {
    for (leaves, rows) in [(false, 10), (true, 20)] {
        let directory = tempfile::tempdir().unwrap();
        let db = open(directory.path(), SMALL_BUDGET);
        let t = table(&db, Fifo::keeping(1));
        flush(&db, &t, 0..10);
        flush(&db, &t, 10..20);

        let (store, other) = (&db.registry.store, db.clone());
        let meanwhile = move || _ = leaves.then(|| table(&other, Leveled::default()));
        store.run_next_job(&store.trees()[0], &FifoThen(meanwhile)).unwrap();
        assert_eq!(t.partition(0).count(), rows);
    }
}

/// 3 MB of rows in files that may be compressed, under a deletion of 1000..2500 and some newer rows.
fn to_merge_in_parallel(path: &Path) -> (Db, Table<i32, i32, String>) {
    let db = Options::new().memory_budget(SMALL_BUDGET).open(path).unwrap();
    let t = db.table("t").partition_key("p").clustering_key("c");
    let idle = Leveled::default().level_zero_runs(1000).follows_reads(false);
    let t = t.compression(Compression::Always).compaction(idle).open().unwrap();
    flush(&db, &t, 0..3000);
    db.compact().unwrap();
    t.delete_range(0, 1000..2500).unwrap();
    flush(&db, &t, (0..3000).step_by(100));
    db.registry.store.take_events();
    (db, t)
}

#[test]
fn a_merge_on_two_threads_keeps_every_row_and_no_deleted_one() {
    let directory = tempfile::tempdir().unwrap();
    let (db, t) = to_merge_in_parallel(directory.path());
    db.compact().unwrap();
    assert!(db.registry.store.take_events().contains(&Event::ParallelSubcompactions));
    let expected = (0..3000).filter(|c| !(1000..2500).contains(c) || c % 100 == 0);
    assert!(t.partition(0).map(|row| row.unwrap().0).eq(expected));
}

#[test]
fn a_half_that_fails_takes_the_files_of_the_other_with_it() {
    let directory = tempfile::tempdir().unwrap();
    let (db, t) = to_merge_in_parallel(directory.path());
    let files = || {
        let paths = fs::read_dir(directory.path()).unwrap().map(|file| file.unwrap().path());
        BTreeSet::from_iter(paths.filter(|path| path.extension().is_some_and(|e| e == "sst")))
    };
    drop(t);
    db.close().unwrap();
    let before = files();
    let first = before.first().unwrap();
    let mut bytes = fs::read(first).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(first, bytes).unwrap();

    let db = open(directory.path(), SMALL_BUDGET);
    assert_eq!(db.compact().unwrap_err().kind(), ErrorKind::Corruption);
    assert!(db.registry.store.take_events().contains(&Event::ParallelSubcompactions));
    assert_eq!(files(), before);
}

#[test]
fn a_dead_range_does_not_hide_a_late_write_that_a_purge_has_uncovered() {
    let directory = tempfile::tempdir().unwrap();
    let db = open(directory.path(), SMALL_BUDGET);
    let with_grace = |grace| -> Table<i32, i32, String> {
        db.table("t")
            .partition_key("p")
            .clustering_key("c")
            .caller_timestamps(grace)
            .open()
            .unwrap()
    };
    with_grace(Duration::from_secs(3600)).delete(0, 50).and_then(|()| db.flush()).unwrap();
    let t = with_grace(Duration::ZERO);
    (0..100).filter(|&c| c != 50).for_each(|c| t.delete(0, c).unwrap());
    t.using_timestamp(1).put(0, 50, &"late".to_owned()).unwrap();
    assert_eq!(t.partition(0).count(), 0);

    // As a job ends that began after the grace, and before the late write.
    let (store, tree) = (&db.registry.store, &db.registry.store.trees()[0]);
    let version = tree.version.load_full();
    let purge_all =
        Job::merge(version.runs[0].files.iter().map(|file| &file.info), Target::new_run(0));
    store.compactor.exclusively(|runner| runner.install(tree, &purge_all, &[])).unwrap();
    assert_eq!((t.get(0, 50).unwrap().is_some(), t.partition(0).count()), (true, 1));
}

#[test]
fn a_flushed_memtable_is_used_again_unless_a_snapshot_reads_it() {
    let directory = tempfile::tempdir().unwrap();
    let db = open(directory.path(), SMALL_BUDGET);
    let t = table(&db, Leveled::default());
    let flusher = &db.registry.store.flusher;
    let keys = |t: &Reader<i32, i32, String>| Vec::from_iter(t.scan().map(|row| row.unwrap().1));
    flush(&db, &t, 0..10);
    assert!(!flusher.has_recycled(), "a small one is not worth keeping");
    flush(&db, &t, 10..230);
    assert!(flusher.has_recycled());
    t.delete_partition(0).unwrap();

    for first in [1000, 2000, 3000] {
        (first..first + 220).for_each(|c| t.put(0, c, &" ".repeat(1000)).unwrap());
        let snapshot = (first == 3000).then(|| db.snapshot().unwrap());
        db.flush().unwrap();
        assert_eq!(flusher.has_recycled(), snapshot.is_none());
        assert!(keys(&t).into_iter().eq(first..first + 220));
        t.delete_partition(0).unwrap();
        if let Some(snapshot) = snapshot {
            assert!(keys(&t.at(&snapshot).unwrap()).into_iter().eq(first..first + 220));
        }
    }
}
