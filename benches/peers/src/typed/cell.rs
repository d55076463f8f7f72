//! The figures that a trial measures.

use std::collections::BTreeMap;
use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

pub type Figures = BTreeMap<Cell, f64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Cell {
    /// Bytes on disk for each row, after a clean close
    DiskBytes,
    /// Put each row, and wait until compaction has settled
    Puts,
    /// As puts, without the wait
    ForegroundPuts,
    /// Bytes written for each row, until compaction has settled
    WrittenBytes,
    /// Get rows at random
    Gets,
    /// Read the newest 50 rows of a partition
    #[value(name = "newest-50")]
    #[serde(rename = "newest-50")]
    Newest50,
    /// Read 100 rows of a partition, from a random time back
    #[value(name = "window-100")]
    #[serde(rename = "window-100")]
    Window100,
    /// Sum one column over all rows
    Sum,
    /// As sum, through CQL; only widerow has it
    CqlSum,
    /// The first 500 gets after an open with no file in the page cache
    ColdGets,
    /// KB read from disk for each of those
    ColdGetsKb,
    /// As cold-gets, for the newest 50
    #[value(name = "cold-newest-50")]
    #[serde(rename = "cold-newest-50")]
    ColdNewest50,
    /// KB read from disk for each of those
    #[value(name = "cold-newest-50-kb")]
    #[serde(rename = "cold-newest-50-kb")]
    ColdNewest50Kb,
}

impl Cell {
    /// Whether it counts a second, so that more is better. The others are costs.
    pub fn is_rate(self) -> bool {
        !matches!(
            self,
            Self::DiskBytes | Self::WrittenBytes | Self::ColdGetsKb | Self::ColdNewest50Kb
        )
    }

    /// Whether only a load can measure it.
    pub fn is_of_load(self) -> bool {
        matches!(self, Self::Puts | Self::ForegroundPuts | Self::WrittenBytes)
    }

    /// The peers' cell that widerow's figure is held against.
    pub fn of_peers(self) -> Self {
        if self == Self::CqlSum { Self::Sum } else { self }
    }
}

impl fmt::Display for Cell {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}
