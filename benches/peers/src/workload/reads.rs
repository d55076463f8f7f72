//! The workloads that only read, and how each read is checked.

use anyhow::{Result, ensure};
use fastrand::Rng;

use super::{SEED, Timing};
use crate::contents::Contents;
use crate::dataset::{self, Dataset, Key};
use crate::engine::{Client, Store};

const ROWS_PER_SCAN: usize = 50;
/// One is too brief to time.
const FULL_SCANS: u64 = 3;

/// Warms up with as many reads as are timed, and lets the engine act on them. The timed reads go on with
/// the random sequence; they do not repeat it.
fn time<'a, S: Store>(
    store: &'a S,
    operations: u64,
    read: impl Fn(&mut S::Client<'a>, &mut Rng) -> Result<()>,
) -> Result<Timing> {
    let mut rng = Rng::with_seed(SEED);
    let mut pass = || {
        // It may be a lock, which settling needs too.
        let mut client = store.client();
        (0..operations).try_for_each(|_| read(&mut client, &mut rng))
    };
    pass().and_then(|()| store.settle())?;
    Timing::of(operations, pass)
}

pub fn get(client: &mut impl Client, contents: &Contents, row: u64) -> Result<()> {
    let (key, edition) = (contents.dataset.key(row), contents.edition(row));
    let right = client.get(&key, |value| dataset::is_value_of(edition, value))?;
    ensure!(right == Some(true), "row {row} is missing or has a wrong value");
    Ok(())
}

pub fn gets_that_hit(store: &impl Store, contents: &Contents, operations: u64) -> Result<Timing> {
    time(store, operations, |client, rng| get(client, contents, rng.u64(contents.rows.clone())))
}

pub fn gets_that_miss(store: &impl Store, dataset: Dataset, operations: u64) -> Result<Timing> {
    time(store, operations, |client, rng| {
        let row = dataset.rows + rng.u64(..dataset.rows);
        let found = client.get(&dataset.key(row), |_| ())?;
        ensure!(found.is_none(), "row {row} was found, but never written");
        Ok(())
    })
}

/// Checks that it begins at the row, that keys rise, that each value is its key's, and that it ends
/// early only at the highest keys.
pub fn scan(client: &mut impl Client, dataset: Dataset, row: u64, limit: usize) -> Result<()> {
    let start = dataset.key(row);
    let (mut last, mut seen, mut right) = (start, 0, true);
    client.scan_from(&start, limit, |key, value| {
        let key = Key::try_from(key).unwrap_or_default();
        right &= if seen == 0 { key == start } else { key > last };
        right &= dataset::is_value_of(dataset::row_of_random(&key), value);
        (last, seen) = (key, seen + 1);
    })?;
    ensure!(right && seen > 0, "the scan from row {row} gave wrong rows, or in a wrong order");
    // Random keys leave no gap of 32 times their mean distance.
    let is_at_end =
        u128::MAX - u128::from_be_bytes(last) < u128::MAX / u128::from(dataset.rows) * 32;
    ensure!(seen == limit || is_at_end, "the scan from row {row} gave {seen} rows, not {limit}");
    Ok(())
}

pub fn scans(store: &impl Store, dataset: Dataset, operations: u64) -> Result<Timing> {
    time(store, operations, |client, rng| {
        scan(client, dataset, rng.u64(..dataset.rows), ROWS_PER_SCAN)
    })
}

pub fn full_scan(store: &impl Store, dataset: Dataset) -> Result<Timing> {
    Timing::of(FULL_SCANS * dataset.rows, || {
        (0..FULL_SCANS).try_for_each(|_| {
            let mut right = 0;
            store.scan(|key, value| {
                let row = dataset::row_of_random(&Key::try_from(key).unwrap_or_default());
                right += u64::from(dataset::is_value_of(row, value));
            })?;
            ensure!(right == dataset.rows, "a full scan gave {right} right rows");
            Ok(())
        })
    })
}

pub fn newest(store: &impl Store, dataset: Dataset, operations: u64) -> Result<Timing> {
    let users = dataset.users();
    time(store, operations, |client, rng| {
        let newest_row = dataset.rows - 1 - rng.u64(..users);
        let user = dataset.event(newest_row).user;
        let (mut row, mut seen, mut right) = (newest_row, 0, true);
        client.newest(user, ROWS_PER_SCAN, |time, value| {
            right &= time == dataset::event_time(row) && dataset::is_value_of(row, value);
            row = row.saturating_sub(users);
            seen += 1;
        })?;
        ensure!(seen == ROWS_PER_SCAN, "user {user} gave {seen} events, not {ROWS_PER_SCAN}");
        ensure!(right, "user {user} gave wrong events, or in a wrong order");
        Ok(())
    })
}
