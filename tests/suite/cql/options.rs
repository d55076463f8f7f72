//! A table's option is done or refused, and `DESCRIBE` shows what is done.

use widerow::Filter;
use widerow::compaction::{Adaptive, Leveled, TimeWindow};

use super::*;

/// The line of an option, without the packages of Cassandra's classes.
fn shown(session: &Session, option: &str) -> String {
    let described = session.rows("DESCRIBE t");
    let (_, rest) = described.split_once(&format!(" {option} = ")).unwrap();
    let packages = ["org.apache.cassandra.db.compaction.", "org.apache.cassandra.io.compress."];
    let line = rest.lines().next().unwrap().to_owned();
    packages.iter().fold(line, |line, package| line.replace(package, ""))
}

#[test]
fn what_would_not_be_done_is_refused() {
    let session = Session::after("CREATE TABLE t (k int PRIMARY KEY)");
    for (kind, option, reason) in [
        (Configuration, "cdc = true", "cdc is not supported"),
        (Syntax, "cdc = 'on'", "true or false"),
        (Configuration, "compaction = {'class': 'leveled', 'enabled': false}", "turned off"),
        (Configuration, "compaction = {'class': 'leveled', 'fanout_size': 0}", "from 1"),
        (Configuration, "compaction = {'class': 'size-tiered', 'min_threshold': 'x'}", "from 2"),
    ] {
        let create = format!("CREATE TABLE u (k int PRIMARY KEY) WITH {option}");
        session
            .refuses(kind, &[(&create, reason), (&format!("ALTER TABLE t WITH {option}"), reason)]);
    }
    session.run(
        "ALTER TABLE t WITH cdc = false AND compaction = {'class': 'leveled', 'enabled': true}",
    );
}

#[test]
fn describe_shows_what_is_done_and_that_makes_the_same_table_again() {
    let lz4 = "{'chunk_length_in_kb': '16', 'class': 'LZ4Compressor'}";
    for (option, given, done) in [
        (
            "compaction",
            "{'class': 'leveled', 'fanout_size': 20, 'min_threshold': 2, 'sstable_size_in_mb': 5}",
            "{'class': 'LeveledCompactionStrategy', 'fanout_size': '20', 'max_threshold': '32', \
             'min_threshold': '2'}",
        ),
        (
            "compaction",
            "{'class': 'size-tiered', 'min_threshold': 6, 'max_threshold': 8, 'bucket_low': 0.1}",
            "{'class': 'SizeTieredCompactionStrategy', 'max_threshold': '32', 'min_threshold': '6'}",
        ),
        (
            "compaction",
            "{'class': 'time-window', 'compaction_window_unit': 'MINUTES', 'compaction_window_size': 120}",
            "{'class': 'TimeWindowCompactionStrategy', 'compaction_window_size': '2', \
             'compaction_window_unit': 'HOURS', 'max_threshold': '32', 'min_threshold': '16'}",
        ),
        (
            "compaction",
            "{'class': 'unified', 'scaling_parameters': 'T8, 0, -3', 'base_shard_count': 8}",
            "{'class': 'UnifiedCompactionStrategy', 'scaling_parameters': 'T8, N, L5'}",
        ),
        ("compression", "{'class': 'ZstdCompressor', 'compression_level': 19}", lz4),
        ("compression", "{'class': 'DeflateCompressor', 'chunk_length_in_kb': 64}", lz4),
        ("compression", "{'class': 'NoopCompressor'}", "{'enabled': 'false'}"),
        (
            "caching",
            "{'rows_per_partition': 'ALL'}",
            "{'keys': 'ALL', 'rows_per_partition': 'NONE'}",
        ),
        ("crc_check_chance", "0.5", "1.0"),
        ("memtable_flush_period_in_ms", "1000", "0"),
        ("bloom_filter_fp_chance", "0.3", "0.3"),
        ("speculative_retry", "'NONE'", "'NONE'"),
    ] {
        for value in [given, done] {
            let create = format!("CREATE TABLE t (k int PRIMARY KEY) WITH {option} = {value}");
            let session = Session::after(&create).reopened();
            assert_eq!(shown(&session, option).trim_end_matches(';'), done);
        }
    }
}

#[test]
fn describe_shows_what_a_program_has_set() {
    let session =
        Session::after("CREATE TABLE t (k int PRIMARY KEY) WITH bloom_filter_fp_chance = 0.3");
    let set = |builder: widerow::TableBuilder<'_>| drop::<Table>(builder.open().unwrap());
    let table = || session.db.table("t");
    set(table().compaction(Leveled::default().size_ratio(5)).filter(Filter::None));
    assert!(shown(&session, "compaction").contains("'fanout_size': '5'"));
    assert_eq!(shown(&session, "bloom_filter_fp_chance"), "1.0");

    set(table().compaction(Adaptive::default()).filter(Filter::Blocked(16)));
    assert!(shown(&session, "compaction").ends_with("} -- the nearest to adaptive"));
    assert_eq!(shown(&session, "bloom_filter_fp_chance"), "4.6E-4");

    set(table().compaction(TimeWindow::default().window(Duration::from_secs(90))));
    assert!(shown(&session, "compaction").ends_with("} -- the nearest to time-window"));
    let dump: String = session.db.dump().unwrap().map(Result::unwrap).collect();
    assert!(shown(&Session::after(&dump), "compaction").contains("'compaction_window_size': '2'"));
}
