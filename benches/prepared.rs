//! What a prepared CQL statement costs beside the typed API, on the same kind of table.
//!
//!     cargo bench --features cql --bench prepared

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use serde::{Deserialize, Serialize};
use widerow::{Db, Table};

const ROWS: i64 = 500_000;
const USERS: i64 = 2_000;
const ROUNDS: usize = 7;

#[derive(Serialize, Deserialize)]
struct Event {
    kind: i32,
    score: f64,
    page: String,
}

#[derive(Clone, Copy)]
enum Api {
    Typed,
    Prepared,
}

/// The nanoseconds that one call takes, over keys in a scattered order.
fn nanos(mut call: impl FnMut(i64, i64) -> widerow::Result<()>) -> widerow::Result<f64> {
    let start = Instant::now();
    (0..ROWS)
        .map(|number| number * 7919 % ROWS)
        .try_for_each(|key| call(key % USERS, key / USERS))?;
    Ok(start.elapsed().as_nanos() as f64 / ROWS as f64)
}

/// An insert, then a point read of the flushed rows, in a database of its own.
fn measure(api: Api) -> Result<[f64; 2], Box<dyn Error>> {
    let directory = tempfile::tempdir()?;
    let db = Db::open(directory.path())?;
    db.execute("CREATE TABLE events (user bigint, at bigint, kind int, score double, page text, PRIMARY KEY (user, at))")?;
    let table: Table<i64, i64, Event> = db.table("events").open()?;
    let insert =
        db.prepare("INSERT INTO events (user, at, kind, score, page) VALUES (?, ?, ?, ?, ?)")?;
    let select = db.prepare("SELECT kind, score, page FROM events WHERE user = ? AND at = ?")?;
    let event = Event { kind: 3, score: 0.5, page: "/item/".repeat(14) };

    let write = nanos(|user, at| match api {
        Api::Typed => table.put(user, at, &event),
        Api::Prepared => {
            insert.execute((user, at, event.kind, event.score, event.page.as_str())).map(drop)
        }
    })?;
    db.compact()?;
    let read = nanos(|user, at| {
        let is_found = match api {
            Api::Typed => black_box(table.get(user, at)?).is_some(),
            Api::Prepared => black_box(select.execute((user, at))?.next().transpose()?).is_some(),
        };
        assert!(is_found);
        Ok(())
    })?;
    Ok([write, read])
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut rounds = Vec::new();
    for _ in 0..ROUNDS {
        rounds.push([measure(Api::Typed)?, measure(Api::Prepared)?]);
    }
    println!("Median of {ROUNDS} rounds of {ROWS} calls:");
    for (operation, name) in ["insert", "point read"].into_iter().enumerate() {
        let [typed, prepared] = [0, 1].map(|api| {
            let mut all: Vec<f64> = rounds.iter().map(|round| round[api][operation]).collect();
            all.sort_by(f64::total_cmp);
            all[ROUNDS / 2]
        });
        println!(
            "{name:<10}  typed {typed:5.0} ns  prepared {prepared:5.0} ns  {:.2}×",
            prepared / typed
        );
    }
    Ok(())
}
