//! How each view's query grows with its data, beside the scan that it replaces, and what its writes cost
//! beside a plain put.
//!
//!     cargo bench --features models --bench models

use std::collections::BTreeSet;
use std::hint::black_box;
use std::time::{Duration, Instant};

use fastrand::Rng;
use widerow::models::{
    Along, Cache, Documents, Eviction, Expiry, Graph, KeyValue, Lists, Match, Places, Point,
    SortedSets, TimeSeries, json,
};
use widerow::{Db, Table, Timestamp, ValueRef};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

const ROUNDS: usize = 7;
const ROUND: Duration = Duration::from_millis(200);
const HOUR: Duration = Duration::from_hours(1);

/// Answers a random question, and says how much it found.
type Ask = Box<dyn Fn(&mut Rng) -> Result<usize>>;
/// Fills a database to a scale. Returns the query, and the scan that gives the same answer.
type Fill = fn(&Db, u32) -> Result<[Ask; 2]>;

fn get(db: &Db, scale: u32) -> Result<[Ask; 2]> {
    let (view, keys): (KeyValue, _) = (KeyValue::open(db, "v")?, 100_000 * scale);
    (0..keys)
        .try_for_each(|key| view.set(&key.to_string(), vec![key as u8; 100], Expiry::Never))?;
    let table: Table<String, ()> = db.table("v").open()?;
    let scan = move |rng: &mut Rng| {
        let (key, mut rows, mut found) = (rng.u32(..keys).to_string(), table.scan(), 0);
        while let Some(row) = rows.next_ref()? {
            found += usize::from(row.partition_key()? == key);
        }
        Ok(found)
    };
    Ok([
        Box::new(move |rng| Ok(view.get(&rng.u32(..keys).to_string())?.iter().count())),
        Box::new(scan),
    ])
}

fn two_hops(db: &Db, scale: u32) -> Result<[Ask; 2]> {
    let (view, nodes, mut rng): (Graph, _, _) =
        (Graph::open(db, "v")?, 10_000 * scale, Rng::with_seed(1));
    let table: Table<u32, u32, ()> =
        db.table("edges").partition_key("from").clustering_key("to").open()?;
    for (from, to) in (0..10 * nodes).map(|edge| (edge / 10, rng.u32(..nodes))) {
        view.link(&from.to_string(), "to", &to.to_string(), ())?;
        table.put(from, to, &())?;
    }
    // One pass over a list of the edges for each hop.
    let scan = move |rng: &mut Rng| {
        let mut frontier = BTreeSet::from([rng.u32(..nodes)]);
        let mut seen = BTreeSet::new();
        for _ in 0..2 {
            let (last, mut edges) = (std::mem::take(&mut frontier), table.scan());
            seen.extend(last.iter().copied());
            while let Some(edge) = edges.next_ref()? {
                if last.contains(&edge.partition_key()?) {
                    frontier.insert(edge.clustering_key()?);
                }
            }
        }
        Ok(frontier.difference(&seen).count())
    };
    let walk = move |rng: &mut Rng| {
        Ok(view.hops_away(&rng.u32(..nodes).to_string(), Along::outgoing("to"), 2)?.len())
    };
    Ok([Box::new(walk), Box::new(scan)])
}

fn find(db: &Db, scale: u32) -> Result<[Ask; 2]> {
    let (view, customers) = (Documents::open(db, "v")?, 1_000 * scale);
    view.create_index("customer.id")?;
    for order in 0..10 * customers {
        let id = order % customers;
        let lines = json!([{"item": "tea", "units": 2}, {"item": "jam", "units": 1}]);
        view.put(
            &order.to_string(),
            &json!({"customer": {"id": id, "unindexed": id}, "paid": true, "lines": lines}),
        )?;
    }
    Ok(["customer.id", "customer.unindexed"].map(|path| -> Ask {
        let view = view.clone();
        Box::new(move |rng| {
            Ok(view.find(Match::equal(path, rng.u32(..customers)))?.flatten().count())
        })
    }))
}

fn rollup(db: &Db, scale: u32) -> Result<[Ask; 2]> {
    let step = 36_000 / i64::from(scale);
    let fill = |name, rollups: &[Duration]| -> Result<Ask> {
        let view = TimeSeries::open(db, name, None, rollups)?;
        for hour in (0..720).map(|hour| hour * 3_600_000) {
            let times = (hour..hour + 3_600_000).step_by(step as usize);
            view.append_many("cpu", times.map(|at| (Timestamp(at), (at % 97) as f64)))?;
        }
        Ok(Box::new(move |_| Ok(view.aggregate("cpu", .., HOUR)?.len())))
    };
    Ok([fill("rolled_up", &[HOUR])?, fill("plain", &[])?])
}

fn radius(db: &Db, scale: u32) -> Result<[Ask; 2]> {
    const METRES: f64 = 5_000.0;
    // The area grows and the density stays, so that a circle holds as many.
    let any_point = move |rng: &mut Rng| Point {
        latitude: 40.0 + 5.0 * rng.f64(),
        longitude: 10.0 * f64::from(scale) * rng.f64(),
    };
    let (view, mut rng): (Places, _) = (Places::open(db, "v")?, Rng::with_seed(2));
    (0..100_000 * scale).try_for_each(|id| view.put(&id.to_string(), any_point(&mut rng), ()))?;
    let table: Table = db.table("v").open()?;
    let scan = move |rng: &mut Rng| {
        let (centre, mut rows, mut found) = (any_point(rng), table.scan(), 0);
        while let Some(row) = rows.next_ref()? {
            if let (Some(ValueRef::Double(latitude)), Some(ValueRef::Double(longitude))) =
                (row.get("latitude")?, row.get("longitude")?)
            {
                found += usize::from(centre.metres_to(Point { latitude, longitude }) <= METRES);
            }
        }
        Ok(found)
    };
    Ok([Box::new(move |rng| Ok(view.around(any_point(rng), METRES)?.len())), Box::new(scan)])
}

/// The median microseconds of a call to each. They take turns, so that noise falls on all alike.
fn race(asks: &[Ask]) -> Result<Vec<f64>> {
    let (mut rng, mut rounds) = (Rng::with_seed(3), vec![Vec::new(); asks.len()]);
    for _ in 0..ROUNDS {
        for (ask, micros) in asks.iter().zip(&mut rounds) {
            let (start, mut calls) = (Instant::now(), 0);
            while start.elapsed() < ROUND {
                // In growing bursts, so that the clock is no part of a quick call.
                let burst = 1 + calls / 8;
                (0..burst).try_for_each(|_| ask(&mut rng).map(|found| _ = black_box(found)))?;
                calls += burst;
            }
            micros.push(start.elapsed().as_secs_f64() * 1e6 / f64::from(calls));
        }
    }
    Ok(rounds
        .iter_mut()
        .map(|micros| *micros.select_nth_unstable_by(ROUNDS / 2, f64::total_cmp).1)
        .collect())
}

fn growth(name: &str, fill: Fill) -> Result<()> {
    let (directory, mut asks) = (tempfile::tempdir()?, Vec::new());
    for scale in [1, 10] {
        let db = Db::open(directory.path().join(scale.to_string()))?;
        let [query, scan] = fill(&db, scale)?;
        db.compact()?;
        let found = query(&mut Rng::with_seed(4))?;
        if found == 0 || found != scan(&mut Rng::with_seed(4))? {
            return Err(format!("{name} and its scan disagree, or find nothing").into());
        }
        asks.extend([query, scan]);
    }
    let micros = race(&asks)?;
    let grown = |which: usize| {
        let (small, large) = (micros[which], micros[which + 2]);
        format!("{small:>9.2} {large:>10.2} {:>5.1}x", large / small)
    };
    println!("{name:<14}{}  {}", grown(0), grown(1));
    Ok(())
}

/// Makes the same kind of write over and over, to 10,000 keys.
fn writes() -> Result<()> {
    let directory = tempfile::tempdir()?;
    let db = Db::open(directory.path())?;
    let key = |rng: &mut Rng| rng.u32(..10_000).to_string();
    let table: Table<String, (), i64> = db.table("plain").partition_key("key").open()?;
    let (items, lists) = (KeyValue::<i64>::open(&db, "items")?, Lists::<i64>::open(&db, "lists")?);
    let (counts, sets) = (items.clone(), SortedSets::open(&db, "sets")?);
    let cache = Cache::<i64>::open(&db, "cache", 5_000, Eviction::LeastRecentlyUsed)?;
    let (documents, graph) = (Documents::open(&db, "documents")?, Graph::open(&db, "graph")?);
    (0..10_000).try_for_each(|id| {
        documents.put(&id.to_string(), &json!({"a": {"b": 1, "c": 2}, "d": 3}))
    })?;
    let (series, places) =
        (TimeSeries::open(&db, "series", None, &[HOUR, 24 * HOUR])?, Places::open(&db, "places")?);
    let clock = std::cell::Cell::new(0);
    let mut cases = Vec::<(&str, Ask)>::new();
    macro_rules! case {
        ($name:literal, |$rng:ident| $call:expr) => {
            cases.push(($name, Box::new(move |$rng| Ok($call.map(|_| 1)?))))
        };
    }
    case!("Table::put", |rng| table.put(key(rng), (), &1));
    case!("KeyValue::set", |rng| items.set(&key(rng), 1, HOUR));
    case!("KeyValue::increment", |rng| counts.increment(&key(rng), 1, HOUR));
    case!("Lists::push_back", |rng| lists.push_back(&key(rng), 1));
    case!("SortedSets::increment", |rng| sets.increment("ranking", &key(rng), 1.0));
    case!("Cache::get_or_load", |rng| cache.get_or_load(
        &key(rng),
        HOUR,
        || Ok::<_, widerow::Error>(1)
    ));
    case!("Documents::set", |rng| documents.set(&key(rng), "a.b", rng.u32(..)));
    case!("Graph::link", |rng| graph.link(&key(rng), "to", &key(rng), ()));
    case!("TimeSeries::append", |rng| series.append(
        "cpu",
        Timestamp(clock.replace(clock.get() + 1_000)),
        rng.f64()
    ));
    case!("Places::put", |rng| places.put(
        &key(rng),
        Point { latitude: rng.f64(), longitude: rng.f64() },
        ()
    ));
    let (names, asks): (Vec<_>, Vec<_>) = cases.into_iter().unzip();
    let micros = race(&asks)?;
    for (name, own) in names.iter().zip(&micros) {
        println!("{name:<24}{own:>7.2} µs {:>5.1}x a put", own / micros[0]);
    }
    Ok(())
}

fn main() -> Result<()> {
    println!("µs at 1x and 10x the data:  the query                    its scan");
    growth("get", get)?;
    growth("two hops", two_hops)?;
    growth("indexed find", find)?;
    growth("rollup read", rollup)?;
    growth("radius", radius)?;
    println!();
    writes()
}
