//! What holds for every view: how it opens, and how it joins a transaction.

use std::time::Duration;

use widerow::models::{
    Along, Cache, Documents, Eviction, Expiry, Graph, KeyValue, Lists, Match, Places, Point,
    SortedSets, TimeSeries, json,
};
use widerow::{Db, ErrorKind, Options, Result, Timestamp};

use crate::fixture::{Fixture, assert_refused};

const HOUR: Duration = Duration::from_hours(1);
const HERE: Point = Point { latitude: 1.0, longitude: 2.0 };

#[derive(Clone)]
struct Views {
    items: KeyValue<i32>,
    lists: Lists<i32>,
    sets: SortedSets,
    cache: Cache<i32>,
    documents: Documents,
    graph: Graph,
    series: TimeSeries,
    places: Places,
}

impl Views {
    fn open(db: &Db) -> Result<Self> {
        let documents = Documents::open(db, "documents")?;
        documents.create_index("n")?;
        Ok(Self {
            items: KeyValue::open(db, "items")?,
            lists: Lists::open(db, "lists")?,
            sets: SortedSets::open(db, "sets")?,
            cache: Cache::open(db, "cache", 9, Eviction::LeastRecentlyUsed)?,
            documents,
            graph: Graph::open(db, "graph")?,
            series: TimeSeries::open(db, "series", Some(HOUR), &[HOUR])?,
            places: Places::open(db, "places")?,
        })
    }

    fn counts(&self) -> Result<[usize; 8]> {
        Ok([
            self.items.get("k")?.iter().count(),
            self.lists.range("k", ..)?.len(),
            self.sets.top("k", 9)?.len(),
            self.cache.len()? as usize,
            self.documents.find(Match::equal("n", 1))?.count(),
            self.graph.neighbours("k", Along::either(None))?.len(),
            self.series.aggregate("k", .., HOUR)?.len(),
            self.places.nearest(HERE, 9)?.len(),
        ])
    }
}

#[test]
fn all_views_join_one_commit_which_a_read_only_open_sees_too() -> Result<()> {
    let mut fixture = Fixture::new();
    let views = Views::open(&fixture.db)?;
    let transaction = fixture.db.transaction()?;
    views.items.within(&transaction).set("k", 1, HOUR)?;
    views.lists.within(&transaction).push_back("k", 1)?;
    views.sets.within(&transaction).add("k", "m", 1.0)?;
    views.cache.within(&transaction).set("k", 1, Expiry::Never)?;
    views.documents.within(&transaction).put("k", &json!({"n": 1}))?;
    views.graph.within(&transaction).link("k", "to", "m", ())?;
    views.series.within(&transaction).append("k", Timestamp(0), 1.0)?;
    views.places.within(&transaction).put("k", HERE, ())?;
    let seen_by_another = views.clone();
    assert_eq!(std::thread::spawn(move || seen_by_another.counts()).join().unwrap()?, [0; 8]);
    transaction.commit()?;

    let reader = Views::open(&fixture.options.clone().read_only(true).open(fixture.path())?)?;
    assert_eq!(reader.counts()?, [1; 8]);
    assert_refused(reader.items.delete("k"), ErrorKind::ReadOnly, "read-only");
    fixture.everywhere(|db| assert_eq!(Views::open(db).unwrap().counts().unwrap(), [1; 8]));
    Ok(())
}

type Open = fn(&Db) -> Result<()>;

/// Views of each kind, all named `v`.
const OPENS: [Open; 9] = [
    |db| KeyValue::<i32>::open(db, "v").map(drop),
    |db| KeyValue::<String>::open(db, "v").map(drop),
    |db| Cache::<i32>::open(db, "v", 9, Eviction::LeastRecentlyUsed).map(drop),
    |db| Lists::<i32>::open(db, "v").map(drop),
    |db| SortedSets::open(db, "v").map(drop),
    |db| Documents::open(db, "v").map(drop),
    |db| Graph::<()>::open(db, "v").map(drop),
    |db| TimeSeries::open(db, "v", None, &[]).map(drop),
    |db| Places::<()>::open(db, "v").map(drop),
];

#[test]
fn a_name_that_another_kind_of_view_has_is_refused() {
    for (first, open) in OPENS.iter().enumerate() {
        let fixture = Fixture::with(Options::new());
        open(&fixture.db).unwrap();
        let names = fixture.db.table_names();
        for (_, other) in OPENS.iter().enumerate().filter(|(second, _)| *second != first) {
            assert_refused(other(&fixture.db), ErrorKind::SchemaMismatch, "table v");
        }
        assert_eq!(fixture.db.table_names(), names);
    }
}

#[test]
fn a_new_view_that_needs_the_name_of_a_table_is_refused_and_creates_nothing() {
    let mut refusals = 0;
    for open in OPENS {
        let whole = Fixture::with(Options::new());
        open(&whole.db).unwrap();
        for name in whole.db.table_names().into_iter().filter(|name| name != "v") {
            let fixture = Fixture::with(Options::new());
            KeyValue::<i32>::open(&fixture.db, &name).unwrap();
            assert_refused(open(&fixture.db), ErrorKind::SchemaMismatch, &name);
            assert_eq!(fixture.db.table_names(), [name]);
            refusals += 1;
        }
    }
    assert_eq!(refusals, 11);
}

#[test]
#[cfg(feature = "cql")]
fn a_series_opens_read_only_with_any_retention_and_a_refused_open_changes_nothing() {
    let fixture = Fixture::new();
    TimeSeries::open(&fixture.db, "v", Some(HOUR), &[HOUR]).unwrap();
    let describe = || fixture.db.execute("DESCRIBE TABLE v").unwrap().next().unwrap().unwrap();
    let before = describe();
    let other = TimeSeries::open(&fixture.db, "v", Some(1000 * HOUR), &[]);
    assert_refused(other, ErrorKind::SchemaMismatch, "rollups");
    assert_eq!(describe(), before);
    let reader = fixture.options.clone().read_only(true).open(fixture.path()).unwrap();
    TimeSeries::open(&reader, "v", Some(9 * HOUR), &[HOUR]).unwrap();
}
