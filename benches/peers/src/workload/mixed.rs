//! The workloads that both read and write.

use std::thread;

use anyhow::{Result, ensure};
use fastrand::Rng;
use rand::SeedableRng;
use rand::rngs::SmallRng;
use rand_distr::{Distribution, Zipf};

use super::{SEED, Timing, reads, writes};
use crate::contents::Contents;
use crate::dataset;
use crate::engine::{Client, Store};

const YCSB_THETA: f64 = 0.99;
const LONGEST_SCAN: usize = 100;

/// YCSB's core workloads, on the race's rows.
#[derive(Clone, Copy, PartialEq)]
pub enum Mix {
    A,
    B,
    C,
    D,
    E,
    F,
}

/// Warms up with half as many operations as are timed.
pub fn ycsb(
    store: &impl Store,
    contents: &mut Contents,
    mix: Mix,
    operations: u64,
) -> Result<Timing> {
    let (dataset, warm_up) = (contents.dataset, operations / 2);
    // Drawn beforehand, since a draw takes a good part of a get's time.
    let draws =
        Zipf::new(dataset.rows as f64, YCSB_THETA)?.sample_iter(SmallRng::seed_from_u64(SEED));
    let ranks: Vec<_> =
        draws.take((warm_up + operations) as usize).map(|rank| rank as u32 - 1).collect();
    let write_percent = match mix {
        Mix::A | Mix::F => 50,
        Mix::B | Mix::D | Mix::E => 5,
        Mix::C => 0,
    };
    let mut rng = Rng::with_seed(SEED);
    let mut play = |ranks: &[u32]| {
        let mut client = store.client();
        ranks.iter().try_for_each(|&rank| {
            let (client, rank) = (&mut client, u64::from(rank));
            let row = dataset::scramble(rank) % dataset.rows;
            match (mix, rng.u8(..100) < write_percent) {
                (Mix::D | Mix::E, true) => {
                    let row = contents.insert();
                    writes::put(client, dataset, row, row)
                }
                (_, true) => {
                    if mix == Mix::F {
                        reads::get(client, contents, row)?;
                    }
                    writes::put(client, dataset, row, contents.overwrite(row))
                }
                (Mix::D, false) => reads::get(client, contents, contents.rows.end - 1 - rank),
                (Mix::E, false) => reads::scan(client, dataset, row, rng.usize(1..=LONGEST_SCAN)),
                (_, false) => reads::get(client, contents, row),
            }
        })
    };
    let (first, timed) = ranks.split_at(warm_up as usize);
    play(first).and_then(|()| store.settle())?;
    match mix {
        Mix::C => Timing::of(operations, || play(timed)),
        _ => Timing::until_settled(store, operations, || play(timed)),
    }
}

/// Each does so many operations.
pub fn writer_and_reader(store: &impl Store, contents: &mut Contents, each: u64) -> Result<Timing> {
    let (dataset, loaded) = (contents.dataset, &Contents::of(contents.dataset));
    let read = || {
        let (mut client, mut rng) = (store.client(), Rng::with_seed(SEED));
        (0..each).try_for_each(|_| reads::get(&mut client, loaded, rng.u64(..dataset.rows)))
    };
    Timing::until_settled(store, 2 * each, || {
        thread::scope(|scope| {
            let (reader, mut client) = (scope.spawn(read), store.client());
            for _ in 0..each {
                let row = contents.insert();
                writes::put(&mut client, dataset, row, row)?;
            }
            reader.join().expect("a panic ends the trial")
        })
    })
}

/// The reader does not remember where the head was, so it meets all that it has deleted.
pub fn queue(store: &impl Store, contents: &mut Contents, turns: u64) -> Result<Timing> {
    let dataset = contents.dataset;
    writes::load(store, dataset, 1)?;
    Timing::until_settled(store, turns, || {
        let mut client = store.client();
        (0..turns).try_for_each(|_| {
            let (last, first) = (contents.insert(), contents.rows.start);
            writes::put(&mut client, dataset, last, last)?;
            let (head, mut right) = (dataset.event(first), false);
            client.newest(head.user, 1, |time, value| {
                right = time == head.time && dataset::is_value_of(first, value);
            })?;
            ensure!(right, "row {first} is not at the head of the queue");
            contents.rows.start += 1;
            client.remove(head)
        })
    })
}
