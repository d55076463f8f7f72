//! Stores two million events of ten thousand users, reads one user's newest fifty, and shows what
//! that cost.
//!
//!     cargo run --release -p widerow --example timeline

use std::time::Instant;

use serde::{Deserialize, Serialize};
use widerow::{Db, Table, Timestamp};

const USERS: i32 = 10_000;
const EVENTS: i64 = 2_000_000;
/// 2026-01-01 00:00 UTC.
const START: i64 = 1_767_225_600_000;

#[derive(Serialize, Deserialize)]
struct Event {
    action: Action,
    page: String,
    /// Only purchases have one, and the other rows store nothing for it.
    cents: Option<i32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
enum Action {
    View,
    Search,
    Like,
    Purchase,
}

fn random_event(random: &mut fastrand::Rng) -> Event {
    let action = match random.u8(..20) {
        0 => Action::Purchase,
        1..4 => Action::Like,
        4..8 => Action::Search,
        _ => Action::View,
    };
    Event {
        action,
        page: format!("/catalog/shelf-{}/item-{}", random.u8(..40), random.u32(..100_000)),
        cents: (action == Action::Purchase).then(|| random.i32(100..20_000)),
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let directory = tempfile::tempdir()?;
    let db = Db::open(directory.path())?;
    let events: Table<i32, Timestamp, Event> =
        db.table("events").partition_key("user").clustering_key_desc("at").open()?;

    let (mut random, start) = (fastrand::Rng::with_seed(7), Instant::now());
    for number in 0..EVENTS {
        let at = Timestamp(START + number * 40);
        events.put(random.i32(0..USERS), at, &random_event(&mut random))?;
    }
    db.flush()?;
    db.settle()?;
    println!("Stored {EVENTS} events in {:.2?}, with flushes and compactions.", start.elapsed());

    let start = Instant::now();
    let newest: Vec<_> = events.partition(7).take(50).collect::<Result<_, _>>()?;
    println!("\nThe newest {} of user 7, read in {:.0?}:", newest.len(), start.elapsed());
    for (Timestamp(at), Event { action, page, cents }) in newest {
        let seconds = (at - START) / 1000;
        let time = format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        let price = cents.map(|cents| format!("  {}.{:02}", cents / 100, cents % 100));
        println!("  {time}  {:<8}  {page}{}", format!("{action:?}"), price.unwrap_or_default());
    }

    let amplification = db.exact_stats()?.amplification();
    println!("\nWrite amplification  {:5.2}  bytes to files, per byte stored", amplification.write);
    println!("Read amplification   {:5.2}  bytes touched, per byte returned", amplification.read);
    println!("Space amplification  {:5.2}  bytes on disk, per live byte", amplification.space);
    Ok(db.close()?)
}
