use std::collections::HashSet;
use std::fmt::Debug;
use std::path::Path;

use clap::ValueEnum;

use super::cell::{Cell, Figures};
use super::engine::Engine;
use super::set::{Generator, Post, Reading, Record, Set};
use super::standings::{Entrant, rank};
use super::{Trial, chart, table};
use crate::dataset::Size;

fn trial(engine: Engine, setup: &str, set: Set, directory: &Path) -> Trial {
    let (directory, setup) = (directory.to_owned(), Some(setup.to_owned()));
    Trial { engine, set, directory, setup, size: Size { rows: 8_000 }, only: Vec::new(), millis: 0 }
}

fn first_partition<R: Record>(rows: u64) -> Vec<(i64, R)> {
    let rows = Generator::new(rows).filter(|row| row.partition == 0);
    rows.map(|row| (row.time, row.record)).collect()
}

#[test]
fn a_set_is_the_same_each_time_and_gives_every_partition_a_row_in_each_turn() {
    fn check<R: Record + PartialEq + Debug>(partitions: usize) {
        let (one, other) = (Generator::<R>::new(8_000), Generator::<R>::new(8_000));
        assert_eq!(one.names, other.names);
        assert_eq!(one.names.iter().collect::<HashSet<_>>().len(), partitions);
        assert_eq!(Generator::<R>::new(8_000).count(), 8_000);
        for (number, (one, other)) in one.zip(other).enumerate() {
            assert_eq!(one.partition, number % partitions);
            assert_eq!((one.time, one.record), (other.time, other.record));
        }
    }
    check::<Reading>(4_000);
    check::<Post>(80);
}

#[test]
fn telemetry_wanders_a_little_every_ten_seconds() {
    let names = Generator::<Reading>::new(4_000).names;
    assert!((16..=18).contains(&(names.concat().len() / names.len())));
    let rows = first_partition::<Reading>(400_000);
    for ((then, old), (now, new)) in rows.iter().zip(&rows[1..]) {
        assert!((now - then - 10_000).abs() <= 40);
        assert!((new.cpu - old.cpu).abs() < 1.001);
        assert_eq!(format!("{:.2}", new.cpu).parse(), Ok(new.cpu));
        assert!((0..=50_000).contains(&(new.bytes_sent - old.bytes_sent)));
    }
    assert!(rows[99].1.errors < 10);
    assert!(rows.chunk_by(|a, b| a.1.status == b.1.status).count() < 5);
}

#[test]
fn a_feed_has_short_texts_from_a_dozen_authors_about_once_an_hour() {
    let generator = Generator::<Post>::new(10_000);
    let is_hex = |name: &String| name.len() == 24 && u128::from_str_radix(name, 16).is_ok();
    assert!(generator.names.iter().all(is_hex));
    let posts: Vec<_> = generator.map(|row| row.record).collect();
    assert!(posts.iter().all(|post| (3..=50).contains(&post.body.split(' ').count())));
    assert!((1_800..2_200).contains(&posts.iter().filter_map(|post| post.reply_to).count()));
    assert!(posts.iter().filter(|post| post.likes < 10).count() > 8_500);
    assert_eq!(posts.iter().map(|post| &post.kind).collect::<HashSet<_>>().len(), 3);
    let rows = first_partition::<Post>(10_000);
    assert!(rows.is_sorted_by(|a, b| a.0 < b.0));
    assert!((98..=99).contains(&((rows[99].0 - rows[0].0) / 3_600_000)));
    assert_eq!(rows.iter().map(|row| &row.1.author).collect::<HashSet<_>>().len(), 12);
}

/// A trial holds every read, the sum and the contents against what the generator wrote.
#[test]
fn every_engine_gives_the_same_answers() {
    for &set in Set::value_variants() {
        for &engine in Engine::value_variants() {
            for setup in engine.setups() {
                let directory = tempfile::tempdir().unwrap();
                let figures = trial(engine, setup, set, directory.path()).measure();
                let figures = figures.unwrap_or_else(|it| panic!("{set} on {engine}: {it:#}"));
                let without_cql = usize::from(engine != Engine::Widerow);
                assert_eq!(figures.len(), Cell::value_variants().len() - without_cql);
            }
        }
    }
}

#[test]
fn reads_alone_reuse_a_database_that_holds_their_set() {
    let directory = tempfile::tempdir().unwrap();
    let mut trial = trial(Engine::Widerow, "default", Set::Feed, directory.path());
    trial.only = vec![Cell::Gets];
    assert!(trial.measure().unwrap().contains_key(&Cell::Puts));
    assert!(!trial.measure().unwrap().contains_key(&Cell::Puts));
    trial.size.rows += 100;
    assert!(trial.measure().unwrap_err().to_string().contains("the contents are"));
    trial.only.push(Cell::Puts);
    assert!(trial.measure().unwrap_err().to_string().contains("not empty"));
}

#[test]
fn rocksdbs_compression_is_in_effect() {
    let [zstd, lz4, plain] = ["zstd", "lz4", "plain-mapped"].map(|setup| {
        let directory = tempfile::tempdir().unwrap();
        trial(Engine::Rocksdb, setup, Set::Feed, directory.path()).measure().unwrap()
            [&Cell::DiskBytes]
    });
    assert!(zstd < 0.85 * lz4 && lz4 < plain, "{zstd}, {lz4} and {plain} bytes a row");
}

#[test]
fn widerow_is_held_against_the_best_peer_of_each_cell() {
    let entrant = |engine, setup, figures: &[(Cell, f64)]| Entrant {
        engine,
        setup,
        rounds: vec![Figures::from_iter(figures.iter().copied())],
    };
    let (bytes, sum) = (Cell::DiskBytes, Cell::Sum);
    let entrants = [
        entrant(Engine::Widerow, "default", &[(bytes, 20.0), (sum, 900.0), (Cell::CqlSum, 150.0)]),
        entrant(Engine::Rocksdb, "zstd", &[(bytes, 40.0), (sum, 100.0)]),
        entrant(Engine::Rocksdb, "lz4", &[(bytes, 50.0), (sum, 300.0)]),
    ];
    let standings = rank(Set::Feed, &entrants);
    let ratios: Vec<_> = standings.iter().filter_map(|it| it.ratio_to_best_peer).collect();
    assert_eq!(ratios, [0.5, 3.0, 0.5]);
    assert!(table::render(&standings).contains("3.00×"));
    let json = serde_json::to_string(&standings).unwrap();
    assert!(chart::is_typed(&json) && !chart::is_typed("[]"));
    let svg = chart::draw(&json).unwrap();
    assert!(svg.contains("3.0×") && svg.contains("20 bytes a row, against 40 in rocksdb (zstd)"));
}
