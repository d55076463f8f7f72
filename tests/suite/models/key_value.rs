//! `KeyValue`: its values, flags, expiries and counters.

use std::collections::BTreeMap;
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use widerow::models::{Expiry, Item, Json, KeyValue, Scope, Storable, json};
use widerow::{Db, ErrorKind, Result, Timestamp};

use super::trial::{self, Dice, Model, pick, step_by_call};
use crate::fixture::{Fixture, assert_refused};

const KEYS: [&str; 4] = ["", "a", "ab", "ключ"];

/// Each key's item, and the millisecond at which it expires.
#[derive(Clone, Default)]
struct Items(BTreeMap<&'static str, (Item<i64>, Option<i64>)>);

impl Items {
    fn live(&self, key: &str, now: i64) -> Option<(Item<i64>, Option<i64>)> {
        self.0.get(key).filter(|(_, end)| end.is_none_or(|end| end > now)).cloned()
    }

    fn time_left(&self, key: &str, now: i64) -> Option<Expiry> {
        let left = |end: i64| Expiry::After(Duration::from_millis((end - now) as u64));
        Some(self.live(key, now)?.1.map_or(Expiry::Never, left))
    }

    fn call(
        &mut self,
        view: &KeyValue<i64, impl Scope>,
        Dice { rng, now }: Dice<'_>,
    ) -> Result<()> {
        let (key, item) = (pick(rng, &KEYS), Item::new(rng.i64(..).rem_euclid(3), rng.u32(..)));
        let span = pick(rng, &[0, 1, 100, 900]);
        let (expiry, end) = match rng.u8(..3) {
            0 => (Expiry::Never, None),
            1 => (Duration::from_millis(span as u64).into(), Some(now + span)),
            _ => (Timestamp(now + span - 50).into(), Some(now + span - 50)),
        };
        let live = self.live(key, now);
        let old = live.clone().map(|(item, _)| item);
        let mut store = |new: Option<(Item<i64>, _)>| self.0.extend(new.map(|new| (key, new)));
        match rng.u8(..8) {
            0 => {
                store(Some((item.clone(), end)));
                view.set(key, item, expiry)?;
            }
            1 => {
                store(old.is_none().then(|| (item.clone(), end)));
                assert_eq!(view.add(key, item, expiry)?, old.is_none());
            }
            2 => {
                let is_expected = old.is_some_and(|old| old.value == 1);
                store(is_expected.then(|| (item.clone(), end)));
                assert_eq!(view.compare_and_set(key, &1, item, expiry)?, is_expected);
            }
            3 => {
                let (mut sum, kept) = live.unwrap_or((Item::from(0), end));
                sum.value -= item.value;
                store(Some((sum.clone(), kept)));
                assert_eq!(view.increment(key, -item.value, expiry)?, sum.value);
            }
            4 => {
                store(old.clone().map(|old| (old, end)));
                assert_eq!(view.get_and_touch(key, expiry)?, old);
            }
            5 => {
                store(old.clone().map(|old| (old, end)));
                assert_eq!(view.touch(key, expiry)?, old.is_some());
            }
            6 => {
                self.0.remove(key);
                assert_eq!(view.delete(key)?, old.is_some());
            }
            _ => assert_eq!(view.get(key)?, old.map(|item| item.value)),
        }
        assert_eq!(view.time_left(key)?, self.time_left(key, now));
        Ok(())
    }
}

impl Model for Items {
    type View = KeyValue<i64>;

    fn open(db: &Db) -> Result<Self::View> {
        KeyValue::open(db, "v")
    }

    step_by_call!();

    fn agrees(&self, view: &Self::View, db: &Db) -> bool {
        KEYS.iter().all(|key| {
            view.item(key).unwrap() == self.live(key, db.now().0).map(|(item, _)| item)
                && view.time_left(key).unwrap() == self.time_left(key, db.now().0)
        })
    }
}

#[test]
fn it_equals_a_map_with_expiries() {
    trial::run::<Items>(20);
}

#[test]
fn a_rate_limiter_lets_exactly_its_limit_through_in_each_window_under_sixteen_threads() {
    const LIMIT: i64 = 1_000;
    let (fixture, window) = (Fixture::new(), Duration::from_mins(1));
    let requests = KeyValue::<i64>::open(&fixture.db, "requests").unwrap();
    let allowed = || {
        let ask =
            || (0..100).filter(|_| requests.increment("ada", 1, window).unwrap() <= LIMIT).count();
        thread::scope(|scope| {
            [(); 16].map(|()| scope.spawn(ask)).map(|thread| thread.join().unwrap())
        })
    };
    // Requests in the second half of a window do not prolong it.
    for expected in [LIMIT, 0, LIMIT, 0] {
        assert_eq!(allowed().iter().sum::<usize>() as i64, expected);
        fixture.clock.advance(window / 2);
    }
}

#[test]
fn memcacheds_number_is_relative_up_to_thirty_days_and_a_unix_time_above() {
    let days = |days: u64| Duration::from_hours(24 * days);
    assert_eq!(Expiry::memcached(0), Expiry::Never);
    assert_eq!(Expiry::memcached(2_592_000), Expiry::After(days(30)));
    assert_eq!(Expiry::memcached(2_592_001), Expiry::At(Timestamp(2_592_001_000)));

    let fixture = Fixture::new();
    let bytes: KeyValue = KeyValue::open(&fixture.db, "bytes").unwrap();
    let in_forty_days = fixture.db.now().0 / 1000 + 40 * 86_400;
    for (number, left) in [
        (-1, None),
        (2_592_001, None),
        (in_forty_days, Some(days(40).into())),
        (i64::MAX, Some(Expiry::Never)),
    ] {
        bytes.set("key", vec![0, 255], Expiry::Never).unwrap();
        bytes.set("key", vec![1], Expiry::memcached(number)).unwrap();
        assert_eq!(bytes.time_left("key").unwrap(), left, "{number}");
    }
}

#[test]
fn bytes_and_serde_values_of_any_shape_come_back_with_all_their_flags() {
    #[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
    struct Clashing {
        key: String,
        flags: Vec<f32>,
    }
    fn check<V: Storable + Clone + PartialEq + std::fmt::Debug>(value: V) {
        let (mut fixture, item) = (Fixture::new(), Item::new(value, u32::MAX));
        KeyValue::<V>::open(&fixture.db, "v")
            .unwrap()
            .set("k", item.clone(), Duration::MAX)
            .unwrap();
        fixture.reopen();
        assert_eq!(KeyValue::open(&fixture.db, "v").unwrap().item("k").unwrap(), Some(item));
    }
    check(Vec::from_iter(0..=u8::MAX));
    check(Vec::<u8>::new());
    check(None::<String>);
    check(());
    check(Some(None::<i32>));
    check(Some(Json::Null));
    check(Clashing { key: "k".into(), flags: vec![0.5] });
    check::<Json>(json!({"a": [1, null, 2.5]}));
}

#[test]
fn an_increment_that_overflows_changes_nothing() {
    let fixture = Fixture::new();
    let numbers = KeyValue::<i64>::open(&fixture.db, "numbers").unwrap();
    numbers.set("n", i64::MAX, Expiry::Never).unwrap();
    assert_refused(numbers.increment("n", 1, Expiry::Never), ErrorKind::InvalidInput, "overflows");
    assert_eq!(numbers.get("n").unwrap(), Some(i64::MAX));
}
