//! `Cache`: what it evicts, and how often it hits.

use std::time::Duration;

use widerow::models::{Cache, Eviction, Expiry, Scope};
use widerow::{Db, Error, ErrorKind, Options, Result, Table};

use super::trial::{self, Dice, Model, pick, step_by_call};
use crate::fixture::{Fixture, assert_refused};

const CAPACITY: usize = 4;
const LRU: Eviction = Eviction::LeastRecentlyUsed;
const LFU: Eviction = Eviction::LeastFrequentlyUsed;

#[derive(Clone)]
struct Entry {
    key: &'static str,
    value: u32,
    end: i64,
    uses: u32,
}

/// The one that was used last is last.
#[derive(Clone, Default)]
struct Entries<const COUNTS_USES: bool>(Vec<Entry>);

impl<const COUNTS_USES: bool> Entries<COUNTS_USES> {
    fn take(&mut self, key: &str) -> Option<Entry> {
        Some(self.0.remove(self.0.iter().position(|entry| entry.key == key)?))
    }

    fn in_order_of_eviction(&self) -> Vec<Entry> {
        let mut entries = self.0.clone();
        entries.sort_by_key(|entry| COUNTS_USES.then_some(entry.uses));
        entries
    }

    fn get(&mut self, key: &str, now: i64) -> Option<u32> {
        let entry = self.take(key).filter(|entry| entry.end > now)?;
        Some(self.0.push_mut(Entry { uses: entry.uses + 1, ..entry }).value)
    }

    fn set(&mut self, key: &'static str, value: u32, [now, end]: [i64; 2]) {
        let uses = self.take(key).map_or(0, |old| old.uses) + 1;
        if end > now {
            if self.0.len() == CAPACITY {
                self.take(self.in_order_of_eviction()[0].key);
            }
            self.0.push(Entry { key, value, end, uses });
        }
    }

    fn call(&mut self, view: &Cache<u32, impl Scope>, Dice { rng, now }: Dice<'_>) -> Result<()> {
        let (key, value) = (pick(rng, &["a", "b", "c", "d", "e", "f", "g"]), rng.u32(..));
        let left = pick(rng, &[0, 300, 1 << 40, 1 << 40]);
        let (times, expiry) = ([now, now + left], Duration::from_millis(left as u64));
        match rng.u8(..10) {
            0..4 => assert_eq!(self.get(key, now), view.get(key)?),
            4..9 => {
                self.set(key, value, times);
                view.set(key, value, expiry)?;
            }
            _ => assert_eq!(self.take(key).is_some_and(|old| old.end > now), view.delete(key)?),
        }
        assert_eq!(view.len()?, self.0.len() as u64);
        assert_eq!(view.is_empty()?, self.0.is_empty());
        Ok(())
    }
}

impl<const COUNTS_USES: bool> Model for Entries<COUNTS_USES> {
    type View = Cache<u32>;

    fn open(db: &Db) -> Result<Self::View> {
        Cache::open(db, "v", CAPACITY as u64, if COUNTS_USES { LFU } else { LRU })
    }

    step_by_call!();

    fn agrees(&self, view: &Self::View, db: &Db) -> bool {
        let queue: Table<i8, (i64, i64), String> = db.table("v_queue").open().unwrap();
        let queue = queue.scan().map(Result::unwrap).map(|(_, (uses, _), key)| (uses, key));
        let rank =
            |entry: Entry| (i64::from(entry.uses) * i64::from(COUNTS_USES), entry.key.to_owned());
        // It is dropped, so these gets are no uses.
        let transaction = db.transaction().unwrap();
        let holds = |entry: &Entry| {
            view.within(&transaction).get(entry.key).unwrap()
                == (entry.end > db.now().0).then_some(entry.value)
        };
        queue.eq(self.in_order_of_eviction().into_iter().map(rank)) && self.0.iter().all(holds)
    }
}

#[test]
fn it_equals_a_list_in_the_order_of_use_under_either_eviction() {
    trial::run::<Entries<false>>(10);
    trial::run::<Entries<true>>(10);
}

/// Of 200,000 requests over 1,000 keys, of which the nth is asked for in proportion to 1/n.
fn zipf_hit_percent(capacity: u64, eviction: Eviction) -> f64 {
    const REQUESTS: u32 = 200_000;
    let (fixture, mut rng, mut sum) =
        (Fixture::with(Options::new()), fastrand::Rng::with_seed(1), 0.0);
    let sums = Vec::from_iter((1..=1_000).map(|n| (sum += 1.0 / f64::from(n), sum).1));
    let (cache, mut misses) = (Cache::open(&fixture.db, "cache", capacity, eviction).unwrap(), 0);
    for _ in 0..REQUESTS {
        let drawn = rng.f64() * sum;
        let key = sums.partition_point(|&below| below < drawn) as u32;
        let load = || {
            misses += 1;
            Ok::<_, Error>(key)
        };
        assert_eq!(cache.get_or_load(&key.to_string(), Expiry::Never, load).unwrap(), key);
    }
    assert_eq!(cache.len().unwrap(), capacity);
    100.0 - 100.0 * f64::from(misses) / f64::from(REQUESTS)
}

#[test]
fn under_zipf_an_lru_hits_as_often_as_theory_says_and_an_lfu_more() {
    for (capacity, expected) in [(100, 58.0), (200, 70.0), (500, 87.0)] {
        let percent = zipf_hit_percent(capacity, LRU);
        println!("an LRU of {capacity} hits {percent:.1}%");
        assert!((percent - expected).abs() < 1.0);
    }
    assert!(zipf_hit_percent(100, LFU) > 63.0);
}

#[test]
fn a_failed_load_keeps_nothing_and_a_slow_one_does_not_overwrite_a_newer_value() {
    let fixture = Fixture::new();
    let cache = Cache::<i32>::open(&fixture.db, "cache", 2, LRU).unwrap();
    let failure =
        cache.get_or_load("k", Expiry::Never, || Err(Error::new(ErrorKind::Io, "no origin")));
    assert_refused(failure, ErrorKind::Io, "no origin");
    assert_eq!(cache.len().unwrap(), 0);
    let overtaken = || cache.set("k", 2, Expiry::Never).map(|()| 1);
    assert_eq!(cache.get_or_load("k", Expiry::Never, overtaken).unwrap(), 2);
}

#[test]
fn a_smaller_capacity_keeps_the_entries_that_were_used_last_and_another_eviction_is_refused() {
    let mut fixture = Fixture::new();
    let cache = Cache::<i32>::open(&fixture.db, "cache", 3_000, LRU).unwrap();
    (0..3_000).for_each(|n| cache.set(&n.to_string(), n, Expiry::Never).unwrap());
    cache.get("0").unwrap();
    fixture.reopen();
    let open = |capacity, eviction| Cache::<i32>::open(&fixture.db, "cache", capacity, eviction);
    assert_refused(open(2, LFU), ErrorKind::SchemaMismatch, "LeastRecentlyUsed");
    assert_refused(open(0, LRU), ErrorKind::InvalidInput, "at least one");
    let cache = open(2, LRU).unwrap();
    assert_eq!(
        ["0", "2998", "2999"].map(|key| cache.get(key).unwrap()),
        [Some(0), None, Some(2_999)]
    );
}
