use std::collections::BTreeSet;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::arena::Address;
use super::handle::{Handle, Probe};
use super::pool::Pool;
use super::sorted::{HEAD_WORDS, Sorted};
use crate::row::Direction;

/// Keys in the orders that fill a set differently. Their heads are alike in long stretches, so ties are common.
fn orders(count: u32) -> [Vec<[u8; 14]>; 3] {
    let key = |n: u32| {
        std::array::from_fn(|at| if at < 10 { 7 } else { (n << 12).to_be_bytes()[at - 10] })
    };
    let rising: Vec<_> = (0..count).map(key).collect();
    let (mut falling, mut shuffled) = (rising.clone(), rising.clone());
    falling.reverse();
    fastrand::Rng::with_seed(1).shuffle(&mut shuffled);
    [rising, falling, shuffled]
}

#[test]
fn readers_find_all_that_was_added_in_order_while_the_writer_goes_on() {
    for keys in orders(60_000) {
        let (pool, used, added) = (Pool::<AtomicU64>::default(), &mut 0, AtomicUsize::new(1));
        let key_at = |address: Address| &keys[address.0 as usize][..];
        let handle = |number: usize| Handle::new(&keys[number], Address(number as u32));
        let head = pool.allocate(used, HEAD_WORDS);
        let sorted = Sorted::create(&pool, used, head, handle(0));
        let read = || {
            let (mut random, mut known) = (fastrand::Rng::with_seed(2), BTreeSet::new());
            while known.len() < keys.len() {
                let count = added.load(Acquire).min(known.len() + 20);
                known.extend((known.len()..count).map(|number| &keys[number][..]));
                let number = random.usize(..count);
                let probe = Probe::new(&keys[number], key_at);
                assert_eq!(sorted.find(&probe), Some(Address(number as u32)));
                for direction in [Direction::Forward, Direction::Backward] {
                    let mut found = Vec::new();
                    sorted.collect(Some(&probe), direction, &mut found, 150);
                    let is_whole = found.len() < 150;
                    let found =
                        found.into_iter().filter(|own| (own.0 as usize) < count).map(key_at);
                    let (found, key) = (Vec::from_iter(found), &keys[number][..]);
                    let most = found.len() + usize::from(is_whole);
                    let expected: Vec<_> = match direction {
                        Direction::Forward => known.range(key..).take(most).copied().collect(),
                        Direction::Backward => {
                            known.range(..key).rev().take(most).copied().collect()
                        }
                    };
                    assert_eq!(found, expected);
                }
            }
        };
        std::thread::scope(|scope| {
            scope.spawn(read);
            for (number, key) in keys.iter().enumerate().skip(1) {
                let (position, found) = sorted.search(&Probe::new(key, key_at));
                assert_eq!(found, None);
                sorted.insert(used, position, handle(number));
                added.store(number + 1, Release);
            }
        });
    }
}
