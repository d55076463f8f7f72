//! The views of other data models, whose layouts are part of the format.

use std::time::Duration;

use widerow::models::{
    Along, Cache, Documents, Eviction, Expiry, Graph, Item, Json, KeyValue, Lists, Match, Places,
    Point, SortedSets, TimeSeries, json,
};
use widerow::{Db, Timestamp};

use super::{HOUR, Opened};

const MINUTE: Duration = Duration::from_mins(1);
/// The fixture's first instant, which begins a minute.
const START: i64 = 1_800_000_000_000;
const OSLO: Point = Point { latitude: 59.91, longitude: 10.75 };

struct Views {
    pairs: KeyValue<String>,
    lists: Lists<i32>,
    scores: SortedSets,
    caches: [Cache<i32>; 2],
    documents: Documents,
    graph: Graph<i32>,
    series: TimeSeries,
    places: Places<i32>,
}

impl Views {
    fn open(db: &Db) -> Self {
        let caches = [("lru", Eviction::LeastRecentlyUsed), ("lfu", Eviction::LeastFrequentlyUsed)];
        Self {
            pairs: KeyValue::open(db, "pairs").unwrap(),
            lists: Lists::open(db, "lists").unwrap(),
            scores: SortedSets::open(db, "scores").unwrap(),
            caches: caches.map(|(name, eviction)| Cache::open(db, name, 2, eviction).unwrap()),
            documents: Documents::open(db, "documents").unwrap(),
            graph: Graph::open(db, "graph").unwrap(),
            series: TimeSeries::open(db, "series", Some(24 * HOUR), &[MINUTE]).unwrap(),
            places: Places::open(db, "places").unwrap(),
        }
    }
}

fn document(p: i32) -> Json {
    json!({"n": p, "tags": [format!("t{p}"), 1.5, null, true], "inner": {"empty": {}, "none": []}})
}

/// Returns what writes one key of each view.
pub fn create(db: &Db) -> impl Fn(i32) {
    let views = Views::open(db);
    ["n", "tags"].iter().for_each(|path| views.documents.create_index(path).unwrap());
    move |p| {
        let key = &p.to_string();
        views.pairs.set(key, Item::new("v".to_owned(), 7), HOUR).unwrap();
        views.lists.push_front("list", p).unwrap();
        views.scores.add("set", key, f64::from(p) - 0.5).unwrap();
        views.caches.iter().for_each(|cache| cache.set(key, p, Expiry::Never).unwrap());
        views.documents.put(key, &document(p)).unwrap();
        views.graph.link("hub", "label", key, p).unwrap();
        views.series.append("cpu", Timestamp(START + i64::from(p)), f64::from(p + 1)).unwrap();
        views.places.put(key, Point { latitude: OSLO.latitude + f64::from(p), ..OSLO }, p).unwrap();
    }
}

pub fn assert_whole(db: &Db, opened: Opened) {
    let views = Views::open(db);
    assert_eq!(views.lists.range("list", ..).unwrap(), [1, 0]);
    assert_eq!(views.scores.top("set", 9).unwrap(), [("1".into(), 0.5), ("0".into(), -0.5)]);
    let nearest = views.places.nearest(OSLO, 9).unwrap();
    assert!(nearest.iter().map(|place| place.value).eq([0, 1]));
    let all = Timestamp(START)..Timestamp(START + 60_000);
    assert_eq!(views.series.points("cpu", all.clone()).unwrap().count(), 2);
    let [(_, minute)] = views.series.aggregate("cpu", all, MINUTE).unwrap()[..] else { panic!() };
    assert_eq!((minute.count, minute.sum, minute.min, minute.max), (2, 3.0, 1.0, 2.0));

    for p in [0, 1] {
        let key = &p.to_string();
        let item = (opened == Opened::AtOnce).then(|| Item::new("v".to_owned(), 7));
        assert_eq!(views.pairs.item(key).unwrap(), item);
        assert_eq!(views.scores.score("set", key).unwrap(), Some(f64::from(p) - 0.5));
        assert_eq!(views.places.get(key).unwrap().map(|(_, value)| value), Some(p));
        assert_eq!(views.graph.edge("hub", "label", key).unwrap(), Some(p));
        assert_eq!(views.graph.neighbours(key, Along::incoming("label")).unwrap(), ["hub"]);
        assert_eq!(views.documents.get(key).unwrap(), Some(document(p)));
        for by_index in [Match::equal("n", p), Match::equal("tags", format!("t{p}"))] {
            assert_eq!(views.documents.find(by_index).unwrap().map(Result::unwrap).count(), 1);
        }
    }

    // Dropped, so that the next check finds the same queue.
    let trial = db.transaction().unwrap();
    for cache in views.caches.iter().map(|cache| cache.within(&trial)) {
        cache.set("2", 2, Expiry::Never).unwrap();
        assert_eq!(["0", "1", "2"].map(|key| cache.get(key).unwrap()), [None, Some(1), Some(2)]);
    }
}
