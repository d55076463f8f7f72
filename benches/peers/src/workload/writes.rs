//! The workloads that only write.

use std::num::NonZeroU64;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;

use super::{SEED, Tail, Timing};
use crate::contents::Contents;
use crate::dataset::{self, Dataset};
use crate::engine::{Client, Store};

const BATCH_ROWS: u64 = 1000;

/// Writes a row with the value of one of its editions.
pub fn put(client: &mut impl Client, dataset: Dataset, row: u64, edition: u64) -> Result<()> {
    dataset.with_value(edition, |value| match dataset.shape.has_events() {
        true => client.append(dataset.event(row), value),
        false => client.put(&dataset.key(row), value),
    })
}

/// Writes every row, one call each.
pub fn load(store: &impl Store, dataset: Dataset, threads: usize) -> Result<Timing> {
    let write_from = |first| {
        let mut client = store.client();
        (first as u64..dataset.rows)
            .step_by(threads)
            .try_for_each(|row| put(&mut client, dataset, row, row))
    };
    // What values are cut from is made at first use.
    dataset.with_value(0, |_| ());
    Timing::until_settled(store, dataset.rows, || {
        thread::scope(|scope| {
            let others: Vec<_> = (1..threads).map(|n| scope.spawn(move || write_from(n))).collect();
            write_from(0)?;
            others.into_iter().try_for_each(|other| other.join().expect("a panic ends the trial"))
        })
    })
}

pub fn batches(store: &impl Store, dataset: Dataset) -> Result<Timing> {
    Timing::until_settled(store, dataset.rows, || {
        let (mut client, mut batch) = (store.client(), Vec::new());
        (0..dataset.rows).step_by(BATCH_ROWS as usize).try_for_each(|first| {
            let rows = first..dataset.rows.min(first + BATCH_ROWS);
            batch.clear();
            batch.extend(rows.map(|row| (dataset.key(row), dataset::value(row))));
            client.put_all(&batch)
        })
    })
}

/// As many times as there are rows.
pub fn overwrite(store: &impl Store, contents: &mut Contents) -> Result<Timing> {
    let (dataset, mut rng) = (contents.dataset, Rng::with_seed(SEED));
    // Drawn beforehand, since counting a row's editions takes a good part of a put's time.
    let rows = std::iter::repeat_with(|| rng.u64(..dataset.rows)).take(dataset.rows as usize);
    let puts: Vec<_> = rows.map(|row| (row, contents.overwrite(row))).collect();
    Timing::until_settled(store, dataset.rows, || {
        let mut client = store.client();
        puts.iter().try_for_each(|&(row, edition)| put(&mut client, dataset, row, edition))
    })
}

/// No put starts before its turn. An engine that falls behind goes flat out, and only the time inside
/// each call counts against it.
pub fn paced(store: &impl Store, dataset: Dataset, pace: Option<NonZeroU64>) -> Result<Timing> {
    let gap = pace.map_or(0.0, |pace| 1.0 / pace.get() as f64);
    let mut micros = vec![f32::NAN; dataset.rows as usize];
    let timing = Timing::until_settled(store, dataset.rows, || {
        let (mut client, start) = (store.client(), Instant::now());
        for (row, micros) in (0..).zip(&mut micros) {
            let (turn, mut now) =
                (start + Duration::from_secs_f64(gap * row as f64), Instant::now());
            while now < turn {
                now = Instant::now();
            }
            put(&mut client, dataset, row, row)?;
            *micros = now.elapsed().as_secs_f32() * 1e6;
        }
        Ok(())
    })?;
    micros.sort_by(f32::total_cmp);
    let [p999_micros, slowest_micros] =
        [micros.len() * 999 / 1000, micros.len() - 1].map(|at| micros[at].into());
    Ok(Timing { tail: Some(Tail { p999_micros, slowest_micros }), ..timing })
}
