//! The cost of single operations, to see what a change to a hot path does. `benches/peers` has the
//! race against other engines.

use std::hint::black_box;

use criterion::BatchSize::PerIteration;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use widerow::{Db, Durability, Result, Table};

const USERS: i64 = 2_000;
const ROWS_PER_USER: i64 = 200;

#[derive(Serialize, Deserialize)]
struct Event {
    kind: i32,
    score: f64,
    page: String,
}

/// The same kind of row in two tables: as a serde struct, and as one blob.
struct Bench {
    db: Db,
    events: Table<i64, i64, Event>,
    blobs: Table<i64, i64, Vec<u8>>,
    _directory: TempDir,
}

impl Bench {
    fn new() -> Result<Self, Box<dyn std::error::Error>> {
        let directory = tempfile::tempdir()?;
        let db = Db::open(directory.path())?;
        let table = |name| db.table(name).partition_key("user").clustering_key_desc("at");
        let (events, blobs) = (table("events").open()?, table("blobs").open()?);
        Ok(Self { db, events, blobs, _directory: directory })
    }

    fn load(&self) -> Result<()> {
        (0..USERS * ROWS_PER_USER)
            .try_for_each(|number| self.events.put(number % USERS, number / USERS, &event(number)))
    }
}

fn event(number: i64) -> Event {
    Event { kind: number as i32 % 7, score: number as f64, page: format!("/item/{number:080}") }
}

/// Measures `operation`, which is given a rising number.
fn measure<T>(
    c: &mut Criterion,
    name: &str,
    rows: u64,
    mut operation: impl FnMut(i64) -> Result<T>,
) {
    let (group, name) = name.split_once('/').unwrap_or(("", name));
    let mut numbers = 0..;
    c.benchmark_group(group).throughput(Throughput::Elements(rows)).bench_function(name, |b| {
        b.iter(|| or_stop(operation(numbers.next().unwrap_or(0))));
    });
}

fn or_stop<T>(result: Result<T, impl std::fmt::Display>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
}

fn writes(c: &mut Criterion) {
    let (row, blob) = (event(0), vec![7; 100]);
    let bench = or_stop(Bench::new());
    measure(c, "put/struct", 1, |n| bench.events.put(n % USERS, n, &row));
    let bench = or_stop(Bench::new());
    measure(c, "put/blob", 1, |n| bench.blobs.put(n % USERS, n, &blob));
    let bench = or_stop(Bench::new());
    measure(c, "put/batch of 100", 100, |n| {
        let mut batch = bench.db.batch();
        (n * 100..(n + 1) * 100).try_for_each(|n| batch.put(&bench.blobs, n % USERS, n, &blob))?;
        batch.commit()
    });
    let bench = or_stop(Bench::new());
    let synced = bench.blobs.using_durability(Durability::Sync);
    measure(c, "put/synced", 1, |n| synced.put(n % USERS, n, &blob));
    let bench = or_stop(Bench::new());
    measure(c, "update/one cell", 1, |n| {
        bench.events.update(n % USERS, 0).set("score", 0.5).commit()
    });
    measure(c, "update/increment", 1, |n| bench.events.increment(n % USERS, 1, "kind", 1));
}

fn reads(c: &mut Criterion) {
    let bench = or_stop(Bench::new());
    or_stop(bench.load());
    read(c, "memtable", &bench);
    or_stop(bench.db.flush());
    read(c, "flushed", &bench);
    or_stop(bench.db.compact());
    read(c, "compacted", &bench);
}

fn read(c: &mut Criterion, place: &str, Bench { events, .. }: &Bench) {
    let mut random = fastrand::Rng::with_seed(1);
    measure(c, &format!("get hit/{place}"), 1, |_| {
        events.get(random.i64(0..USERS), random.i64(0..ROWS_PER_USER))
    });
    measure(c, &format!("get 100 hits/{place}"), 100, |_| {
        events.get_many((0..100).map(|_| (random.i64(0..USERS), random.i64(0..ROWS_PER_USER))))
    });
    measure(c, &format!("get miss/{place}"), 1, |_| events.get(random.i64(USERS..), 0));
    measure(c, &format!("newest 50/{place}"), 50, |_| {
        events
            .partition(random.i64(0..USERS))
            .take(50)
            .try_for_each(|row| row.map(|row| _ = black_box(row)))
    });
    measure(c, &format!("scan 1000 lent rows/{place}"), 1000, |_| {
        let mut scan = events.partitions(random.i64(0..USERS / 2)..);
        (0..1000).try_for_each(|_| scan.next_ref().map(|row| _ = black_box(row)))
    });
}

fn queue(c: &mut Criterion) {
    let (Bench { blobs, .. }, blob) = (&or_stop(Bench::new()), vec![7; 100]);
    measure(c, "queue/put, read the head, delete", 1, |n| {
        blobs.put(0, -n, &blob)?;
        black_box(blobs.partition(0).next().transpose()?);
        blobs.delete(0, -n)
    });
}

fn background(c: &mut Criterion) {
    let loaded = |flushes| {
        let bench = or_stop(Bench::new());
        let blob = vec![7; 100];
        for number in 0..USERS * 20 {
            or_stop(bench.blobs.put(number % USERS, number, &blob));
            if flushes > 0 && (number + 1) % (USERS * 20 / flushes) == 0 {
                or_stop(bench.db.flush());
            }
        }
        bench
    };
    let mut group = c.benchmark_group("background");
    group.throughput(Throughput::Elements(USERS as u64 * 20)).sample_size(10);
    group.bench_function("flush", |b| {
        b.iter_batched_ref(|| loaded(0), |bench| or_stop(bench.db.flush()), PerIteration);
    });
    group.bench_function("merge four runs", |b| {
        b.iter_batched_ref(|| loaded(4), |bench| or_stop(bench.db.compact()), PerIteration);
    });
}

criterion_group!(benches, writes, reads, queue, background);
criterion_main!(benches);
