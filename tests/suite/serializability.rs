//! Checks histories of real threads for serializability, by Adya's graph of dependencies.
//!
//! Each row holds the number of its version, and 0 while it is absent. So a history tells which commit has written what
//! each has read, and which has overwritten that. It is serializable if those edges and each thread's own order make no cycle.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::atomic::AtomicI32;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;

use fastrand::Rng;
use widerow::{Batch, Db, ErrorKind, Reader, Result, Table, Transaction};

use crate::fixture::Fixture;

type Versions = Table<i32, i32, i64>;
/// A table, a partition and a row.
type Key = (usize, i32, i32);

/// Each partition is new at some time, so scans meet phantoms.
const COMMITS_PER_PARTITION: i32 = 40;
/// The rows that any thread may change. The next has only blind puts, and the one after that only loads.
const SHARED_ROWS: i32 = 3;
const PUT_ROW: i32 = SHARED_ROWS;
const LOADED_ROW: i32 = SHARED_ROWS + 1;

#[derive(Debug, Default)]
struct Commit {
    reads: Vec<(Key, i64)>,
    writes: Vec<(Key, i64)>,
}

struct World {
    db: Db,
    tables: [Versions; 2],
    commits: AtomicI32,
}

/// Gives `None` if it has done nothing. The map has the versions that its thread has written blindly.
type Role = fn(&World, i32, &mut Rng, &mut BTreeMap<Key, i64>) -> Result<Option<Commit>>;

impl World {
    fn shared_key(partition: i32, random: &mut Rng) -> Key {
        (random.usize(..2), partition, random.i32(0..SHARED_ROWS))
    }

    /// Gets or scans each table, and plans the next version of one row.
    fn read(
        &self,
        partition: i32,
        random: &mut Rng,
        reader_of: impl Fn(&Versions) -> Result<Reader<i32, i32, i64>>,
    ) -> Result<Commit> {
        let mut commit = Commit::default();
        let get = |key: Key| -> Result<_> {
            Ok((key, reader_of(&self.tables[key.0])?.get(key.1, key.2)?.unwrap_or(0)))
        };
        for (number, table) in self.tables.iter().enumerate() {
            if random.bool() {
                commit.reads.push(get((number, partition, random.i32(0..=LOADED_ROW)))?);
            } else {
                let rows: BTreeMap<_, _> =
                    reader_of(table)?.partition(partition).collect::<Result<_>>()?;
                let version =
                    |row| ((number, partition, row), rows.get(&row).copied().unwrap_or(0));
                commit.reads.extend((0..=LOADED_ROW).map(version));
            }
            thread::yield_now();
        }
        if random.u8(..4) > 0 {
            let (key, version) = get(Self::shared_key(partition, random))?;
            commit.reads.push((key, version));
            commit.writes.push((key, version + 1));
        }
        Ok(commit)
    }

    fn put(&self, batch: &mut Batch, commit: &Commit) -> Result<()> {
        let mut writes = commit.writes.iter();
        writes
            .try_for_each(|((table, p, c), version)| batch.put(&self.tables[*table], p, c, version))
    }

    fn within(
        &self,
        transaction: &Transaction<'_>,
        partition: i32,
        random: &mut Rng,
    ) -> Result<Commit> {
        let commit = self.read(partition, random, |table| transaction.read(table))?;
        transaction.write(|batch| self.put(batch, &commit)).map(|()| commit)
    }
}

fn next_version(written: &mut BTreeMap<Key, i64>, key: Key) -> (Key, i64) {
    (key, *written.entry(key).and_modify(|version| *version += 1).or_insert(1))
}

fn unless_refused(result: Result<()>, commit: Commit) -> Result<Option<Commit>> {
    match result {
        Err(error) if error.kind() == ErrorKind::ConditionFailed => Ok(None),
        other => other.map(|()| Some(commit)),
    }
}

const OPTIMISTIC: Role = |world, partition, random, _| {
    world.db.transact(|transaction| world.within(transaction, partition, random)).map(Some)
};

const EXCLUSIVE: Role = |world, partition, random, _| {
    let transaction = world.db.transaction()?;
    let commit = world.within(&transaction, partition, random)?;
    unless_refused(transaction.commit(), commit)
};

const INCREMENT: Role = |world, partition, random, _| {
    let key = World::shared_key(partition, random);
    let version = world.tables[key.0].increment(key.1, key.2, "value", 1)?;
    Ok(Some(Commit { reads: vec![(key, version - 1)], writes: vec![(key, version)] }))
};

const BLIND_BATCH: Role = |world, partition, _, written| {
    let writes = (0..2).map(|table| next_version(written, (table, partition, PUT_ROW))).collect();
    let (commit, mut batch) = (Commit { writes, reads: Vec::new() }, world.db.batch());
    world.put(&mut batch, &commit)?;
    batch.commit().map(|()| Some(commit))
};

const LOAD: Role = |world, partition, random, written| {
    let (key, version) = next_version(written, (random.usize(..2), partition, LOADED_ROW));
    let mut load = world.tables[key.0].load()?;
    load.put(key.1, key.2, &version)?;
    load.commit().map(|_| Some(Commit { writes: vec![(key, version)], reads: Vec::new() }))
};

/// The planted fault: it reads a snapshot, and makes sure only of the row that it writes.
const SNAPSHOT_ISOLATION: Role = |world, partition, random, _| {
    let snapshot = world.db.snapshot()?;
    let commit = world.read(partition, random, |table| table.at(&snapshot))?;
    let Some(&((table, p, c), version)) = commit.writes.first() else { return Ok(Some(commit)) };
    let old = Some(version - 1).filter(|&old| old > 0);
    Ok(world.tables[table].compare_and_set(p, c, old.as_ref(), Some(&version))?.then_some(commit))
};

/// Each thread's commits in their order.
fn run(roles: &[Role], commits: i32) -> Vec<Vec<Commit>> {
    let fixture = Fixture::new();
    let tables = ["a", "b"].map(|name| fixture.builder(name).open().unwrap());
    let world = &World { db: fixture.db.clone(), tables, commits: 0.into() };
    let play = |(role, seed): (&Role, u64)| {
        let (mut random, mut written) = (Rng::with_seed(seed), BTreeMap::new());
        let turns = std::iter::repeat_with(|| world.commits.fetch_add(1, Relaxed));
        let turns = turns.take_while(|&turn| turn < commits).inspect(|_| thread::yield_now());
        let commit =
            |turn| role(world, turn / COMMITS_PER_PARTITION, &mut random, &mut written).unwrap();
        turns.filter_map(commit).collect()
    };
    thread::scope(|scope| {
        let threads = roles.iter().zip(1..).map(|role| scope.spawn(move || play(role)));
        Vec::from_iter(threads).into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

/// How many commits lie on a cycle, or after one.
fn unordered(threads: &[Vec<Commit>]) -> usize {
    let commits: Vec<_> = threads.iter().flatten().collect();
    let mut writers = BTreeMap::new();
    for (number, commit) in commits.iter().enumerate() {
        for &write in &commit.writes {
            assert_eq!(writers.insert(write, number), None, "an update of {write:?} is lost");
        }
    }
    let (mut edges, mut first) = (BTreeSet::new(), 0);
    for thread in threads {
        edges.extend((first + 1..first + thread.len()).map(|number| (number - 1, number)));
        first += thread.len();
    }
    for (number, commit) in commits.iter().enumerate() {
        for &(key, version) in commit.reads.iter().chain(&commit.writes) {
            edges.extend((version > 0).then(|| (writers[&(key, version)], number)));
            edges.extend(writers.get(&(key, version + 1)).map(|&next| (number, next)));
        }
    }
    edges.retain(|(from, to)| from != to);

    let mut waits_for = vec![0; commits.len()];
    edges.iter().for_each(|&(_, to)| waits_for[to] += 1);
    let mut ready: Vec<_> = (0..commits.len()).filter(|&number| waits_for[number] == 0).collect();
    while let Some(number) = ready.pop() {
        for &(_, to) in edges.range((number, 0)..(number + 1, 0)) {
            waits_for[to] -= 1;
            ready.extend((waits_for[to] == 0).then_some(to));
        }
    }
    waits_for.into_iter().filter(|&count| count > 0).count()
}

#[test]
fn transactions_of_both_kinds_are_serializable_with_plain_writes_and_loads() {
    let roles =
        [OPTIMISTIC, OPTIMISTIC, OPTIMISTIC, OPTIMISTIC, INCREMENT, BLIND_BATCH, EXCLUSIVE, LOAD];
    for roles in [&roles[..], &roles[..6], &roles[..4]] {
        let history = run(roles, 6_000);
        assert!(history.iter().all(|thread| !thread.is_empty()));
        assert_eq!(unordered(&history), 0);
    }
}

#[test]
fn the_check_catches_write_skew() {
    assert!((0..20).any(|_| unordered(&run(&[SNAPSHOT_ISOLATION; 4], 2_000)) > 0));
}
