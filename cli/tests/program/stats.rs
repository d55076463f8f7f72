//! `widerow stats`: the figures agree with what was done and with the disk, in a later process.

use std::fs;
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::Value;
use widerow::compaction::{Plan, Shape, Strategy};
use widerow::{Clock, Options, Table};

use crate::sandbox::{Sandbox, assert_says};

/// 1,000 rows of 16 user bytes each, of which one has been read.
fn with_rows() -> Sandbox {
    let sandbox = Sandbox::after("CREATE TABLE t (k bigint PRIMARY KEY, v bigint)");
    load(&sandbox);
    read_a_row(&sandbox);
    sandbox
}

/// Only a process that has the database open for writing stores its count of reads.
fn read_a_row(sandbox: &Sandbox) {
    let db = widerow::Db::open(sandbox.path("db")).unwrap();
    assert_eq!(db.execute("SELECT * FROM t WHERE k = 1").unwrap().count(), 1);
}

fn load(sandbox: &Sandbox) {
    let rows: String = (0..1000).map(|k| format!("{k},{k}\n")).collect();
    sandbox.import(format!("k,v\n{rows}"), &[]).succeeds();
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn the_amplifications_are_the_ratios_of_their_counters() {
    let stats = with_rows().stats(&[]);
    let Value::Object(stats) = &stats else { panic!("{stats}") };
    let (writes, reads, space) = (&stats["writes"], &stats["reads"], &stats["space"]);
    let causes = ["log_bytes", "flush_bytes", "compaction_bytes", "load_bytes", "manifest_bytes"];
    let written: f64 = causes.iter().map(|cause| number(&writes[cause])).sum();
    for (name, expected) in [
        ("write_amplification", written / 16_000.0),
        ("read_amplification", number(&reads["bytes_touched"]) / number(&reads["bytes_returned"])),
        ("space_amplification", number(&space["disk_bytes"]) / number(&space["live_bytes"])),
    ] {
        assert!(expected > 0.0, "{name}");
        assert_eq!(stats[name], expected, "{name}");
    }
}

#[test]
fn totals_outlive_the_process_and_a_dropped_table() {
    let sandbox = with_rows();
    load(&sandbox);
    let before = sandbox.stats(&[]);
    assert_eq!(before["writes"]["user_bytes"], 32_000);
    assert_eq!(before["tables"][0]["writes"]["user_bytes"], 32_000);

    read_a_row(&sandbox);
    widerow::Db::open(sandbox.path("db")).unwrap().drop_table("t").unwrap();
    let after = sandbox.stats(&[]);
    let gained = |counter| number(&after["reads"][counter]) - number(&before["reads"][counter]);
    assert_eq!((gained("reads"), gained("bytes_returned")), (1.0, 16.0));
    assert_eq!(after["writes"]["user_bytes"], 32_000);
}

#[test]
fn looking_changes_no_figure() {
    let sandbox = with_rows();
    let first = sandbox.stats(&[]);
    sandbox.stats(&["--exact"]);
    assert_eq!(sandbox.stats(&[]), first);
}

#[test]
fn space_is_what_the_directory_holds_over_what_is_live() {
    let sandbox = with_rows();
    load(&sandbox);
    assert_eq!(sandbox.stats(&[])["space"]["measure"], "estimated");
    let space = &sandbox.stats(&["--exact"])["space"];
    let files = fs::read_dir(sandbox.path("db")).unwrap();
    let on_disk: u64 = files.map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert_eq!(space["disk_bytes"], on_disk);
    assert_eq!(space["live_bytes"], 16_000);
    assert_eq!(space["measure"], "exact");
}

#[test]
fn the_report_has_a_line_for_each_table_and_a_column_for_each_cause() {
    let sandbox = with_rows();
    sandbox.cql("CREATE TABLE idle (k int PRIMARY KEY)").succeeds();
    let stats = sandbox.stats(&[]);
    let report = sandbox.run(&["stats", "db"]).succeeds().stdout;
    for name in ["Write", "Read", "Space"] {
        let ratio = number(&stats[format!("{}_amplification", name.to_lowercase())]);
        assert_says(&report, &[&format!("{name} amplification {ratio:.2}:")]);
    }
    let cells = |line| report.lines().nth(line).unwrap().split('|').map(str::trim).collect();
    let [headings, idle, t, all]: [Vec<_>; 4] = [1, 3, 4, 5].map(cells);
    assert_eq!(headings[2..], ["user", "log", "flush", "compaction", "load", "manifest"]);
    assert_eq!(idle[..3], ["idle", "n/a", "0 B"]);
    assert_eq!([t[0], t[2], all[0], all[2]], ["t", "15.62 KiB", "(all)", "15.62 KiB"]);
    assert_says(
        &report,
        &["(estimated)", "RocksDB counts it, 1.00", "Pebble does, 1.00", "L0: 1 run, 1 file"],
    );
}

#[test]
fn an_empty_database_has_numbers_for_programs_and_none_for_people() {
    let sandbox = Sandbox::new();
    widerow::Db::open(sandbox.path("db")).unwrap();
    let stats = sandbox.stats(&[]);
    for name in ["write_amplification", "read_amplification", "space_amplification"] {
        assert_eq!(stats[name], 0.0);
    }
    assert_says(&sandbox.run(&["stats", "db"]).succeeds().stdout, &["Write amplification n/a"]);
}

/// Keeps the background from finding the database idle, and flushing its deletes.
struct Stopped(SystemTime);

impl Clock for Stopped {
    fn now(&self) -> SystemTime {
        self.0
    }
}

#[test]
fn it_says_why_the_disk_of_a_running_application_is_full_and_its_reads_are_slow() {
    let sandbox = Sandbox::new();
    let options = Options::new().clock(Arc::new(Stopped(SystemTime::now())));
    let db = options.open(sandbox.path("db")).unwrap();
    let queue: Table<i32, i32, String> = db
        .table("queue")
        .partition_key("p")
        .clustering_key("c")
        .compression(widerow::Compression::Never)
        .open()
        .unwrap();
    let fill = || (0..2000).for_each(|c| queue.put(0, c, &"x".repeat(1000)).unwrap());
    fill();
    db.flush().unwrap();
    assert_eq!(sandbox.stats(&[])["findings"], Value::Array(Vec::new()));

    let _snapshot = db.snapshot().unwrap();
    (0..1999).for_each(|c| queue.delete(0, c).unwrap());
    assert_eq!(queue.partition(0).count(), 1);
    let report = || sandbox.run(&["stats", "db", "--exact"]).succeeds().stdout;
    assert_says(&report(), &["queue: 100% of its data (1.94 MiB) is overwritten or deleted"]);
    db.compact().unwrap();
    let history = "since the table was created, the average read has passed 1999 deleted";
    assert_says(&report(), &[history, "MiB of replaced files stay"]);
}

struct NeverMerges;

impl Strategy for NeverMerges {
    fn name(&self) -> &str {
        "never"
    }

    fn plan(&self, _: &Shape<'_>) -> Plan {
        Plan::default()
    }
}

#[test]
fn many_runs_are_a_finding_only_until_they_are_merged() {
    let sandbox = Sandbox::new();
    let db = widerow::Db::open(sandbox.path("db")).unwrap();
    let t = db.table("t").partition_key("p").clustering_key("c").compaction(NeverMerges);
    let t: Table<i32, i32, i32> = t.open().unwrap();
    for c in 0..12 {
        t.put(0, c, &c).unwrap();
        // The flush stores the counts of reads.
        assert!(c < 11 || t.partition(0).count() == 12);
        db.flush().unwrap();
    }
    let findings = || sandbox.stats(&[])["findings"].to_string();
    assert_says(&findings(), &["it has 12 runs", "since the table was created"]);
    db.compact().unwrap();
    assert_eq!(findings(), "[]");
}

#[test]
fn prometheus_gets_the_same_figures_and_a_name_stays_a_label() {
    let sandbox = with_rows();
    let db = widerow::Db::open(sandbox.path("db")).unwrap();
    let _: Table<i32, (), i32> = db.table("a\"} 1\\b").partition_key("k").open().unwrap();
    db.close().unwrap();
    let stats = sandbox.stats(&[]);
    let page = sandbox.run(&["stats", "db", "--prometheus"]).succeeds().stdout;
    let sum = |name: &str| -> f64 {
        let samples = page.lines().filter(|line| line.starts_with(&format!("widerow_{name}{{")));
        samples.map(|line| line.rsplit_once(' ').unwrap().1.parse::<f64>().unwrap()).sum()
    };
    assert_eq!(sum("disk_bytes"), number(&stats["space"]["disk_bytes"]));
    assert_eq!(
        sum("written_bytes_total") / sum("user_written_bytes_total"),
        number(&stats["write_amplification"])
    );
    assert_says(
        &page,
        &[
            "# TYPE widerow_reads_total counter\n",
            "widerow_data_bytes{state=\"live\",table=\"t\"} 16000\n",
            r#"widerow_reads_total{table="a\"} 1\\b"} 0"#,
        ],
    );
    assert!(page.ends_with('\n') && !page.contains("\n\n"));
}

#[test]
fn an_estimate_that_meets_damage_says_so() {
    let sandbox = with_rows();
    let mut files = fs::read_dir(sandbox.path("db")).unwrap().map(|file| file.unwrap().path());
    let sstable = files.find(|file| file.extension().is_some_and(|end| end == "sst")).unwrap();
    let mut bytes = fs::read(&sstable).unwrap();
    bytes[100] ^= 1;
    fs::write(sstable, bytes).unwrap();
    let outcome = sandbox.run(&["stats", "db"]).succeeds();
    assert_says(&outcome.stdout, &["(incomplete)"]);
    assert_says(&outcome.stderr, &["widerow verify"]);
}

#[test]
fn a_file_that_holds_only_a_range_delete_is_not_taken_for_damage() {
    let sandbox = Sandbox::new();
    for statements in [
        "CREATE TABLE t (p int, c int, PRIMARY KEY (p, c)); INSERT INTO t (p, c) VALUES (1, 1)",
        "DELETE FROM t WHERE p = 1 AND c > 5",
    ] {
        sandbox.run(&["cql", "db", "-e", statements]).succeeds();
    }
    let outcome = sandbox.run(&["stats", "db"]).succeeds();
    assert!(!outcome.stdout.contains("incomplete"), "{}", outcome.stdout);
    assert_eq!(outcome.stderr, "");
}

#[test]
fn a_table_of_another_keyspace_is_named_as_a_statement_would_name_it() {
    let sandbox = Sandbox::after(
        "CREATE KEYSPACE shop WITH replication = {'class': 'SimpleStrategy', 'replication_factor': 1};
         CREATE TABLE shop.\"Prices\" (k int PRIMARY KEY)",
    );
    assert_says(&sandbox.run(&["stats", "db"]).succeeds().stdout, &[r#" shop."Prices" |"#]);
    sandbox.run(&["export", "db", "prices"]).fails_saying(&[r#"only shop."Prices""#]);
}

/// The value of the metric whose line begins so.
fn metric(sandbox: &Sandbox, start: &str) -> f64 {
    let page = sandbox.run(&["stats", "db", "--prometheus"]).succeeds().stdout;
    let line = page.lines().find(|line| line.starts_with(start)).unwrap();
    line.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
fn prometheus_is_not_told_of_writes_that_a_power_cut_could_take_back() {
    let sandbox = with_rows();
    let db = widerow::Db::open(sandbox.path("db")).unwrap();
    db.execute("INSERT INTO t (k, v) VALUES (-1, 1)").unwrap();
    assert_eq!(metric(&sandbox, "widerow_user_written_bytes_total"), 16_000.0);
    db.flush().unwrap();
    assert_eq!(metric(&sandbox, "widerow_user_written_bytes_total"), 16_016.0);
}

#[test]
fn a_compaction_that_fails_is_logged_and_shown_with_a_metric() {
    let sandbox = with_rows();
    assert_eq!(metric(&sandbox, "widerow_background_failing"), 0.0);
    let files = fs::read_dir(sandbox.path("db")).unwrap().map(|file| file.unwrap().path());
    let sstable =
        files.filter(|path| path.extension().is_some_and(|end| end == "sst")).min().unwrap();
    let mut bytes = fs::read(&sstable).unwrap();
    bytes[100] ^= 1;
    fs::write(sstable, bytes).unwrap();

    let insert = |k| sandbox.cql(&format!("INSERT INTO t (k) VALUES ({k})")).succeeds().stderr;
    let logged = (0..20).map(insert).find(|log| !log.is_empty()).unwrap();
    assert_says(&logged, &["background work is failing", "checksum"]);
    assert_says(&sandbox.run(&["stats", "db"]).succeeds().stderr, &["background work is failing"]);
    assert_says(sandbox.stats(&[])["background_error"].as_str().unwrap(), &["checksum"]);
    assert_eq!(metric(&sandbox, "widerow_background_failing"), 1.0);
}

#[test]
fn it_says_when_the_time_is_ahead_of_the_clock_and_a_repair_resets_it() {
    let sandbox = Sandbox::new();
    let ahead = Stopped(SystemTime::now() + std::time::Duration::from_hours(50));
    Options::new().clock(Arc::new(ahead)).open(sandbox.path("db")).unwrap();
    let report = || sandbox.run(&["stats", "db"]).succeeds().stdout;
    assert_says(&report(), &["2 days ahead", "repair --reset-time"]);
    sandbox.run(&["repair", "db", "--reset-time"]).succeeds();
    assert!(!report().contains("ahead"));
}
