//! The list of workloads, and the size of each.
//!
//! To add one, give it a variant here and a function beside its kind, and enter each engine's set-ups
//! for it.

mod mixed;
mod opens;
mod reads;
mod timing;
mod writes;

use std::fmt;
use std::num::NonZeroU64;
use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use serde::Serialize;

use self::mixed::Mix;
pub use self::opens::evict;
pub use self::timing::{Tail, Timing};
use crate::contents::Contents;
use crate::dataset::{Dataset, Shape};
use crate::engine::Store;

const SEED: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// Put each row, under a key above all before it
    AscendingPuts,
    /// Put each row, under a random key
    RandomPuts,
    /// As random-puts, in batches of 1,000
    Batches,
    /// As random-puts, from two threads
    TwoWriters,
    /// As random-puts, at RocksDB's top rate, and time each
    PacedPuts,
    /// Put a 200th of the rows, each with a sync
    SyncedPuts,
    /// Put a 50th of the rows, each with a sync, from 16 threads
    #[value(name = "synced-puts-16")]
    #[serde(rename = "synced-puts-16")]
    SyncedPuts16,
    /// Open after random-puts and a clean close, and get a row
    Reopen,
    /// Overwrite rows picked at random
    Overwrites,
    /// Get rows at random
    GetsHit,
    /// Get absent keys that fall among the stored ones
    GetsMiss,
    /// Get rows of which a few are popular: YCSB C
    ZipfGets,
    /// Open with no file in the page cache, and get a 100th of the rows
    ColdGets,
    /// Read 50 rows from a random key up
    #[value(name = "scans-50")]
    #[serde(rename = "scans-50")]
    Scans50,
    /// Read every row
    FullScan,
    /// Half gets, half overwrites
    YcsbA,
    /// 95% gets, 5% overwrites
    YcsbB,
    /// 95% gets of the latest rows, 5% inserts
    YcsbD,
    /// 95% scans of up to 100 rows, 5% inserts
    YcsbE,
    /// Half gets, half gets followed by an overwrite
    YcsbF,
    /// One thread inserts rows while another gets as many
    WriterAndReader,
    /// Append 200 events to each of many users' timelines, interleaved
    TimelineAppends,
    /// Read the newest 50 events of users picked at random
    #[value(name = "newest-50")]
    #[serde(rename = "newest-50")]
    Newest50,
    /// Put half the rows into one partition, in a random order
    OnePartition,
    /// Append a row, read the first and delete that, for a 100th of the rows
    Queue,
    /// Put a 20th of the rows, with values of 10 KB
    LargePuts,
    /// Overwrite as many of those, picked at random
    LargeOverwrites,
}

/// The database that a workload needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    Empty,
    /// It writes nothing.
    Loaded,
    LoadedAndWritten,
}

#[derive(Clone, Copy)]
pub struct Terms<'a> {
    /// The size of the race, from which each workload's follows.
    pub rows: u64,
    /// In place of the number of reads that follows from it.
    pub reads: Option<NonZeroU64>,
    /// Puts a second.
    pub pace: Option<NonZeroU64>,
    pub directory: &'a Path,
}

/// The store, still open; what it should now hold; and the time that it took.
pub type Outcome<S> = (S, Contents, Timing);

use Workload::*;

impl Workload {
    #[rustfmt::skip]
    pub const ALL: &[Self] = &[
        AscendingPuts, RandomPuts, Batches, TwoWriters, PacedPuts, SyncedPuts, SyncedPuts16, Reopen,
        Overwrites, GetsHit, GetsMiss, ZipfGets, ColdGets, Scans50, FullScan, YcsbA, YcsbB, YcsbD,
        YcsbE, YcsbF, WriterAndReader, TimelineAppends, Newest50, OnePartition, Queue, LargePuts,
        LargeOverwrites,
    ];

    pub fn shape(self) -> Shape {
        match self {
            AscendingPuts => Shape::Ascending,
            TimelineAppends | Newest50 => Shape::Timeline,
            OnePartition => Shape::Wide,
            Queue => Shape::Queue,
            LargePuts | LargeOverwrites => Shape::Large,
            _ => Shape::Random,
        }
    }

    pub fn start(self) -> Start {
        match self {
            GetsHit | GetsMiss | ZipfGets | ColdGets | Scans50 | FullScan | Newest50 => {
                Start::Loaded
            }
            Overwrites | YcsbA | YcsbB | YcsbD | YcsbE | YcsbF | WriterAndReader
            | LargeOverwrites => Start::LoadedAndWritten,
            _ => Start::Empty,
        }
    }

    /// Whether each put must survive a power cut.
    pub fn is_synced(self) -> bool {
        matches!(self, SyncedPuts | SyncedPuts16)
    }

    fn dataset(self, rows: u64) -> Dataset {
        let share = match self {
            OnePartition => 2,
            LargePuts | LargeOverwrites => 20,
            SyncedPuts16 => 50,
            SyncedPuts => 200,
            Queue => 2000,
            _ => 1,
        };
        Dataset { shape: self.shape(), rows: rows.div_ceil(share) }
    }

    /// Writes what a workload that does not start empty needs.
    pub fn load<S: Store>(
        self,
        open: impl Fn() -> Result<S>,
        terms: Terms<'_>,
    ) -> Result<Outcome<S>> {
        let (store, dataset) = (open()?, self.dataset(terms.rows));
        let timing = writes::load(&store, dataset, 1)?;
        Ok((store, Contents::of(dataset), timing))
    }

    pub fn run<S: Store>(
        self,
        open: impl Fn() -> Result<S>,
        terms: Terms<'_>,
    ) -> Result<Outcome<S>> {
        let (rows, dataset) = (terms.rows, self.dataset(terms.rows));
        let reads_or = |usual| terms.reads.map_or(usual, NonZeroU64::get);
        match self {
            Reopen => return opens::reopen(open, dataset),
            ColdGets => {
                return opens::cold_gets(open, dataset, terms.directory, reads_or(rows / 100));
            }
            _ => {}
        }
        let (opened, mut expected) = (open()?, Contents::of(dataset));
        let (store, contents) = (&opened, &mut expected);
        if self.start() != Start::Empty {
            // It also fills caches and mappings.
            contents.verify(store).and_then(|()| store.settle())?;
        }
        let timing = match self {
            AscendingPuts | RandomPuts | TimelineAppends | OnePartition | SyncedPuts
            | LargePuts => writes::load(store, dataset, 1),
            TwoWriters => writes::load(store, dataset, 2),
            SyncedPuts16 => writes::load(store, dataset, 16),
            Batches => writes::batches(store, dataset),
            PacedPuts => writes::paced(store, dataset, terms.pace),
            Overwrites | LargeOverwrites => writes::overwrite(store, contents),
            GetsHit => reads::gets_that_hit(store, contents, reads_or(rows / 4)),
            GetsMiss => reads::gets_that_miss(store, dataset, reads_or(rows)),
            Scans50 => reads::scans(store, dataset, reads_or(rows / 20)),
            Newest50 => reads::newest(store, dataset, reads_or(rows / 20)),
            FullScan => reads::full_scan(store, dataset),
            ZipfGets => mixed::ycsb(store, contents, Mix::C, reads_or(rows / 2)),
            YcsbA => mixed::ycsb(store, contents, Mix::A, rows / 2),
            YcsbB => mixed::ycsb(store, contents, Mix::B, rows / 2),
            YcsbD => mixed::ycsb(store, contents, Mix::D, rows / 2),
            YcsbE => mixed::ycsb(store, contents, Mix::E, rows / 20),
            YcsbF => mixed::ycsb(store, contents, Mix::F, rows / 2),
            WriterAndReader => mixed::writer_and_reader(store, contents, rows / 2),
            Queue => mixed::queue(store, contents, rows / 100),
            Reopen | ColdGets => unreachable!("they open the store themselves"),
        }?;
        Ok((opened, expected, timing))
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

#[cfg(test)]
mod tests;
