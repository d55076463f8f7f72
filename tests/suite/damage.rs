//! Damage to a closed database gives the right answer or a corruption error, and nothing else.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use widerow::{Compression, Db, ErrorKind, Filter, Options, Result};

use crate::fixture::{Fixture, Texts, files_ending, files_of, fill};

type Files = BTreeMap<OsString, Vec<u8>>;
type Row = (String, i32, String);

/// The last two have files of equal lengths, which only their contents tell apart.
const TABLES: [(&str, Compression, Filter, i32); 4] = [
    ("plain", Compression::Never, Filter::Blocked(10), 30),
    ("packed", Compression::Always, Filter::Classic(10), 60),
    ("twin_a", Compression::Never, Filter::None, 8),
    ("twin_b", Compression::Never, Filter::None, 8),
];
const PARTITIONS: [&str; 2] = ["a", "b"];
const RANGE_DELETED: Range<i32> = 2..5;
const DELETED: i32 = 5;
const OVERWRITTEN: i32 = 6;
const EXPIRED: i32 = 7;

fn value(table: &str, partition: &str, c: i32, version: &str) -> String {
    format!("{:60}", format!("{version} {table} {partition} {c}"))
}

/// A closed database in which a newer file hides rows of an older one in every way there is. So a
/// read that passes over any part of either gives a wrong answer.
struct Specimen {
    options: Options,
    files: Files,
}

impl Specimen {
    fn new() -> Self {
        Self::written(Duration::ZERO, "old")
    }

    fn written(later: Duration, old: &str) -> Self {
        let fixture = Fixture::with(Options::new());
        fixture.clock.advance(later);
        let tables = TABLES.map(|(name, compression, filter, rows)| {
            let builder = fixture.builder(name).compression(compression).filter(filter);
            let t: Texts = builder.open().unwrap();
            for (p, c) in PARTITIONS.into_iter().flat_map(|p| (0..rows).map(move |c| (p, c))) {
                t.put(p, c, &value(name, p, c, old)).unwrap();
            }
            t
        });
        fixture.db.flush().unwrap();
        for t in tables {
            t.delete_range("a", RANGE_DELETED).unwrap();
            t.delete("a", DELETED).unwrap();
            t.put("a", OVERWRITTEN, &value(t.name(), "a", OVERWRITTEN, "new")).unwrap();
            t.using_ttl(Duration::from_secs(1)).put("a", EXPIRED, &String::new()).unwrap();
        }
        fixture.db.close().unwrap();
        fixture.clock.advance(Duration::from_secs(1));
        let read = |file: &Path| (file.file_name().unwrap().to_owned(), fs::read(file).unwrap());
        let files = files_of(fixture.path()).iter().map(|file| read(file)).collect();
        let specimen = Self { options: fixture.options.clone(), files };
        assert_eq!(specimen.files.keys().filter(|name| is_sstable(name)).count(), 2 * TABLES.len());
        specimen
    }

    /// Checks every answer from a copy that `damage` has changed, with and without mappings, and
    /// returns whether both noticed it.
    fn is_noticed(&self, what: &str, damage: impl FnOnce(&mut Files)) -> bool {
        let mut files = self.files.clone();
        damage(&mut files);
        let noticed = [true, false].map(|memory_maps| {
            // Most of the time would go to syncs, so this prefers a file system in memory.
            let directory = tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir());
            let directory = directory.unwrap();
            for (name, bytes) in &files {
                fs::write(directory.path().join(name), bytes).unwrap();
            }
            let mut judge = Judge { case: format!("{what}, maps {memory_maps}"), noticed: false };
            let options = self.options.clone().memory_maps(memory_maps);
            if let Some(db) = judge.allow(options.open(directory.path())) {
                judge.read_all(&db);
                // A compaction must not give the damage a fresh checksum, or drop what lies behind it.
                judge.allow(db.compact());
                judge.read_all(&db);
            }
            judge.noticed
        });
        noticed == [true; 2]
    }
}

fn is_sstable(name: &OsString) -> bool {
    Path::new(name).extension().is_some_and(|extension| extension == "sst")
}

/// The mirror is mended on opening, and the lock is empty.
fn is_needed(name: &OsString) -> bool {
    is_sstable(name) || name == "widerow.manifest"
}

struct Judge {
    case: String,
    noticed: bool,
}

impl Judge {
    fn allow<T>(&mut self, outcome: Result<T>) -> Option<T> {
        let error = outcome.as_ref().err();
        assert!(
            error.is_none_or(|e| e.kind() == ErrorKind::Corruption),
            "{}: {error:?}",
            self.case
        );
        self.noticed |= error.is_some();
        outcome.ok()
    }

    fn read_all(&mut self, db: &Db) {
        for (name, .., rows) in TABLES {
            let t: Texts = db.table(name).open().unwrap();
            let mut expected = Vec::new();
            for (p, c) in PARTITIONS.into_iter().flat_map(|p| (0..=rows).map(move |c| (p, c))) {
                let right = match (p, c) {
                    _ if c == rows => None,
                    ("a", DELETED | EXPIRED) => None,
                    ("a", c) if RANGE_DELETED.contains(&c) => None,
                    ("a", OVERWRITTEN) => Some(value(name, p, c, "new")),
                    _ => Some(value(name, p, c, "old")),
                };
                if let Some(found) = self.allow(t.get(p, c)) {
                    assert_eq!(found, right, "{}: {name} {p} {c}", self.case);
                }
                expected.extend(right.map(|value| (p.to_owned(), c, value)));
            }
            self.scan(t.scan(), expected.iter());
            self.scan(t.scan().rev(), expected.iter().rev());
            let in_a = t.partition("a").map(|row| row.map(|(c, value)| ("a".to_owned(), c, value)));
            self.scan(in_a, expected.iter().filter(|row| row.0 == "a"));
        }
    }

    /// A scan gives right rows up to its end, or up to an error that ends it.
    fn scan<'a>(
        &mut self,
        mut found: impl Iterator<Item = Result<Row>>,
        expected: impl Iterator<Item = &'a Row>,
    ) {
        for right in expected.map(Some).chain([None]) {
            let Some(row) = self.allow(found.next().transpose()) else { break };
            assert_eq!(row.as_ref(), right, "{}", self.case);
        }
        assert!(found.next().is_none(), "{}: a scan goes on after an error", self.case);
    }
}

fn flip_bytes(stride: usize) {
    let specimen = Specimen::new();
    assert!(!specimen.is_noticed("no damage", |_| {}));
    let (mut tried, mut noticed) = (0, 0);
    for (name, bytes) in &specimen.files {
        // From the end, where each file keeps what leads to the rest.
        for offset in (0..bytes.len()).rev().step_by(stride) {
            let mask = if offset % 9 == 8 { 0xff } else { 1 << (offset % 9) };
            let flip = |files: &mut Files| files.get_mut(name).unwrap()[offset] ^= mask;
            noticed += usize::from(specimen.is_noticed(&format!("{name:?} at {offset}"), flip));
            tried += usize::from(is_needed(name));
        }
    }
    // The rest is padding, and filters that no get consults.
    assert!(noticed * 10 > tried * 9, "only {noticed} of {tried} were noticed");
    println!("{noticed} of {tried} were noticed");
}

#[test]
fn a_flipped_byte_never_gives_a_wrong_answer() {
    flip_bytes(97);
}

#[test]
#[ignore = "slow"]
fn no_byte_of_any_file_can_be_flipped_into_a_wrong_answer() {
    flip_bytes(1);
}

#[test]
fn a_zeroed_or_misplaced_sector_never_gives_a_wrong_answer() {
    const SECTOR: usize = 512;
    let specimen = Specimen::new();
    for (name, bytes) in &specimen.files {
        for start in (0..bytes.len()).step_by(SECTOR) {
            let sector = start..bytes.len().min(start + SECTOR);
            let zeros = vec![0; sector.len()];
            let neighbour = &bytes[start.saturating_sub(SECTOR)..][..sector.len()];
            for new in [&zeros[..], neighbour] {
                specimen.is_noticed(&format!("{name:?} at {sector:?}"), |files| {
                    files.get_mut(name).unwrap()[sector.clone()].copy_from_slice(new);
                });
            }
        }
    }
}

#[test]
fn a_file_that_is_truncated_lengthened_or_missing_is_reported() {
    let specimen = Specimen::new();
    for (name, bytes) in specimen.files.iter().filter(|(_, bytes)| !bytes.is_empty()) {
        for length in [0, 1, bytes.len() / 2, bytes.len() - 1, bytes.len() + 1] {
            let resize = |files: &mut Files| files.get_mut(name).unwrap().resize(length, 0);
            let case = format!("{name:?} of {length} bytes");
            assert_eq!(specimen.is_noticed(&case, resize), is_needed(name), "{case}");
        }
    }
    for name in specimen.files.keys() {
        let case = format!("without {name:?}");
        let noticed = specimen.is_noticed(&case, |files| _ = files.remove(name));
        assert_eq!(noticed, is_needed(name), "{case}");
    }
}

#[test]
fn files_that_have_swapped_names_are_reported() {
    let specimen = Specimen::new();
    let needed: Vec<_> = specimen.files.iter().filter(|(name, _)| is_needed(name)).collect();
    let mut pairs_of_one_length = 0;
    for (position, &(first, first_bytes)) in needed.iter().enumerate() {
        for &(second, second_bytes) in &needed[..position] {
            let swapped =
                [(first.clone(), second_bytes.clone()), (second.clone(), first_bytes.clone())];
            let case = format!("{first:?} and {second:?} swapped");
            assert!(specimen.is_noticed(&case, |files| files.extend(swapped)), "{case}");
            pairs_of_one_length += usize::from(first_bytes.len() == second_bytes.len());
        }
    }
    assert!(pairs_of_one_length > 0);
}

/// As after restoring one file from the wrong backup.
#[test]
fn a_file_of_the_same_name_and_length_from_another_database_is_reported() {
    let (specimen, other) = (Specimen::new(), Specimen::written(Duration::from_millis(1), "odd"));
    let mut of_one_length = 0;
    for (name, foreign) in other.files.into_iter().filter(|(name, _)| is_sstable(name)) {
        of_one_length += usize::from(specimen.files[&name].len() == foreign.len());
        let case = format!("a foreign {name:?}");
        assert!(specimen.is_noticed(&case, |files| _ = files.insert(name, foreign)), "{case}");
    }
    assert!(of_one_length > 0);
}

#[test]
fn a_damaged_file_stops_neither_a_flush_of_deletes_nor_the_next_open() {
    let mut fixture = Fixture::new();
    let t = fixture.texts();
    fill(&t, "a", 0..10);
    fixture.db.flush().unwrap();
    let remains = fixture.remains();
    let file = &files_ending(remains.path(), "sst")[0];
    fs::write(file, vec![0; fs::read(file).unwrap().len()]).unwrap();
    fixture.move_to(remains);

    for crash in [false, true] {
        let t = fixture.texts();
        t.delete("a", 1).unwrap();
        t.delete_range("a", 3..5).unwrap();
        fill(&t, "b", [i32::from(crash)]);
        if crash { fixture.crash() } else { fixture.db.flush().unwrap() }
    }
    let t = fixture.texts();
    assert_eq!(t.partition("b").map(Result::unwrap).count(), 2);
    assert_eq!(t.get("a", 1).unwrap(), None);
    assert_eq!(t.get("a", 2).unwrap_err().kind(), ErrorKind::Corruption);
}
