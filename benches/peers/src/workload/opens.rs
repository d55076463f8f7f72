//! The workloads that time the opening of a store.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use fastrand::Rng;
use rustix::fs::{Advice, fadvise};
use walkdir::WalkDir;

use super::{Outcome, SEED, Timing, reads, writes};
use crate::contents::Contents;
use crate::dataset::Dataset;
use crate::engine::Store;

pub fn reopen<S: Store>(open: impl Fn() -> Result<S>, dataset: Dataset) -> Result<Outcome<S>> {
    writes::load(&open()?, dataset, 1)?;
    open_and_get(open, dataset, 1)
}

/// The opening counts, since some engines read their indexes then and others at first use.
pub fn cold_gets<S: Store>(
    open: impl Fn() -> Result<S>,
    dataset: Dataset,
    directory: &Path,
    gets: u64,
) -> Result<Outcome<S>> {
    evict(directory)?;
    open_and_get(open, dataset, gets)
}

/// Drops the files from the page cache. The store must be closed, since mapped pages would stay.
pub fn evict(directory: &Path) -> Result<()> {
    for entry in WalkDir::new(directory) {
        let file = File::open(entry?.path())?;
        file.sync_all()?;
        fadvise(file, 0, None, Advice::DontNeed)?;
    }
    Ok(())
}

fn open_and_get<S: Store>(
    open: impl Fn() -> Result<S>,
    dataset: Dataset,
    gets: u64,
) -> Result<Outcome<S>> {
    let (mut store, contents, mut rng) = (None, Contents::of(dataset), Rng::with_seed(SEED));
    let timing = Timing::of(gets, || {
        let mut client = store.insert(open()?).client();
        (0..gets).try_for_each(|_| reads::get(&mut client, &contents, rng.u64(..dataset.rows)))
    })?;
    Ok((store.context("the store was not opened")?, contents, timing))
}
