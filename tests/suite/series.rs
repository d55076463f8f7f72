//! Time series as they really arrive: interleaved, late, corrected and withdrawn.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::fixture::{ALL_STRATEGIES, Fixture, Texts};

const SERIES: i32 = 50;
const SECONDS: i32 = 300;
const TTL_SECONDS: i32 = 120;

#[test]
fn late_rows_overwrites_and_deletes_among_interleaved_series_equal_a_model() {
    for strategy in ALL_STRATEGIES {
        let (mut fixture, mut random) = (Fixture::new(), fastrand::Rng::with_seed(1));
        let ttl = Duration::from_secs(TTL_SECONDS as u64);
        let t: Texts = strategy(fixture.builder("t").default_ttl(ttl)).open().unwrap();
        // Each row's value, and the second at which it was written.
        let mut model = BTreeMap::new();
        for now in 0..SECONDS {
            for series in (0..SERIES).map(|series| format!("series {series}")) {
                let (earlier, value) = (random.i32(0..=now), format!("{now:100}"));
                let (at, value) = match random.u8(..100) {
                    0..5 => (-earlier, Some(value)),
                    5..8 => (earlier, Some(value)),
                    8..11 => (earlier, None),
                    _ => (now, Some(value)),
                };
                match &value {
                    Some(value) => t.put(&series, at, value).unwrap(),
                    None => t.delete(&series, at).unwrap(),
                }
                model.insert((series, at), (value, now));
            }
            fixture.clock.advance(Duration::from_secs(1));
        }
        let live = |(value, written): &(Option<String>, i32)| {
            value.clone().filter(|_| written + TTL_SECONDS > SECONDS)
        };
        let expected = model.iter().filter_map(|((p, c), row)| Some((p.clone(), *c, live(row)?)));
        fixture.everywhere(|db| {
            let t: Texts = db.table("t").open().unwrap();
            assert!(t.scan().map(Result::unwrap).eq(expected.clone()));
            assert!(t.scan().rev().map(Result::unwrap).eq(expected.clone().rev()));
            assert!(model.iter().all(|((p, c), row)| t.get(p, *c).unwrap() == live(row)));
        });
    }
}
