//! A history: what to do to a database, as plain data.
//!
//! Any list of operations is valid. One that makes no sense where it stands, such as a write to a
//! table that does not exist, is skipped or fitted to the table. So a history can be cut anywhere.

use std::fmt;
use std::ops::Bound;

use super::disk::{Crash, Disk, Fault, Lasting, Rot};
use crate::engine::Task;
use crate::{Compression, Durability, Filter, Type};

/// How many partition keys a table has, and how many clustering keys. They are numbered in the
/// order of their values. In a key of two columns, `key / 4` picks the first value.
pub(super) const KEYS: u8 = 16;
/// Column 0 is a counter, and the others hold text.
pub(super) const COLUMNS: usize = 5;
/// Of every table that takes callers' timestamps.
pub(super) const GRACE_MILLIS: i64 = 16;
/// How far a caller's timestamp lies from the clock. The whole span is shorter than the grace, so no
/// write arrives below a tombstone that may be gone, and each read has one right answer.
pub(super) const SKEWS: std::ops::RangeInclusive<i8> = -10..=3;

/// A sequence of writes, reads, background steps, crashes and faults. It prints one to a line.
#[derive(Debug, Clone, PartialEq)]
pub struct History {
    pub(super) ops: Vec<Op>,
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.ops.iter().zip(1..).try_for_each(|(op, line)| writeln!(f, "{line:>4}  {op:?}"))
    }
}

pub(super) type TableNumber = u8;
/// A cell's value: a counter's own, or the number of a text.
pub(super) type Cells = [Option<i64>; COLUMNS];

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Op {
    Create(TableNumber, Layout, Tuning),
    AddColumn(TableNumber),
    SetDefaultTtl(TableNumber, u16),
    Tune(TableNumber, Tuning),
    Truncate(TableNumber),
    Drop(TableNumber),

    /// With the database's durability, unless it has its own.
    Write(Write, Option<Durability>),
    Batch(Vec<Write>, Durability),
    /// It reads after each write. Without a durability for its commit, it is dropped.
    Transaction(Vec<Write>, Option<Durability>),
    /// Without a pace for its commit, it is dropped.
    Load(TableNumber, Vec<Write>, Option<Pace>),

    /// From the snapshot in a slot, or from the present.
    Read(Read, Option<u8>),
    Snapshot(u8),
    Release(u8),
    /// Reads everything in every way, snapshots too.
    Check,

    Sync,
    Flush,
    Compact,
    Settle,
    Step(Task, Pace),
    Tick(Task),
    /// Compacts the files whose bits are set, as a strategy might.
    Merge(TableNumber, u16, Pace),
    /// Flushes, and runs one job of a FIFO that keeps so many bytes.
    Discard(TableNumber, u16),
    /// Lets the load and the step that are halfway go on.
    Resume,
    MoveClock(i32),
    /// The clock leaps so many days ahead. Callers' timestamps stay true.
    Leap(u16),
    /// The clock comes back from its leap.
    ComeBack,

    /// A second process begins to open the database read-only, or goes on with that. It stops after
    /// so many calls to the disk, or else reads what it has opened.
    Visit(Option<u8>),
    Backup(Backup),

    /// Takes effect at the next open.
    Configure(Setup),
    Close,
    Strike(Strike),
    Heal,
    /// Waits for an attempt to open. Each attempt takes one.
    StrikeNextOpen(Strike),
    /// Before the next open, lets a copy of the disk rot, and reads that.
    Rot(Rot, u16),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Backup {
    /// Of the last visit's view, if there is one.
    pub of_view: bool,
    /// To another file system, where no link leads.
    pub far: bool,
    pub then_power_cut: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Pace {
    AtOnce,
    /// It stops before its first output, and the operations that follow overtake it.
    Halfway,
}

/// Its `seed` decides what is torn, so that removing other operations changes little.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Strike {
    /// In a later change to the disk, or without `after` at once.
    Crash {
        crash: Crash,
        after: Option<u32>,
        seed: u16,
    },
    Fail {
        fault: Fault,
        lasting: Lasting,
        after: u32,
        seed: u16,
    },
}

impl Strike {
    pub fn aim_at(self, disk: &Disk) {
        let (Self::Crash { seed, .. } | Self::Fail { seed, .. }) = self;
        disk.reseed(seed.into());
        match self {
            Self::Crash { crash, after: None, .. } => disk.crash(crash),
            Self::Crash { crash, after: Some(after), .. } => disk.crash_after(after, crash),
            Self::Fail { fault, lasting, after, .. } => disk.fail_after(after, fault, lasting),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Setup {
    pub durability: Durability,
    pub generation_bytes: usize,
    pub cache_bytes: usize,
    pub file_bytes: u64,
    pub block_bytes: u16,
    pub memory_maps: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            durability: Durability::Process,
            generation_bytes: 4096,
            cache_bytes: 4096,
            file_bytes: 1024,
            block_bytes: 256,
            memory_maps: false,
        }
    }
}

/// What a table's schema says.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Layout {
    pub partition: Vec<Type>,
    /// Each with whether it is descending.
    pub clustering: Vec<(Type, bool)>,
    pub token_order: bool,
    /// `None` in a dynamic table.
    pub columns: Option<usize>,
    /// In milliseconds, like all spans here. Zero is never.
    pub default_ttl: u16,
    pub timestamps: bool,
}

/// Settings that must never change an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Tuning {
    pub strategy: StrategyChoice,
    pub compression: Compression,
    pub filter: Filter,
    pub apart_bytes: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum StrategyChoice {
    Leveled {
        ratio: u32,
        runs: u32,
        follows_reads: bool,
    },
    SizeTiered {
        runs: u32,
    },
    LazyLeveling {
        ratio: u32,
        runs: u32,
    },
    Unified {
        scaling: [i32; 2],
    },
    TimeWindow {
        millis: u64,
        runs: u32,
    },
    Adaptive {
        runs: u32,
    },
    /// One that never fills. Only an [`Op::Discard`] discards.
    Fifo,
    /// Files pile up until an [`Op::Merge`].
    Idle,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Key(pub u8, pub u8);

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Write {
    pub table: TableNumber,
    pub key: Key,
    pub change: Change,
    /// Zero is for ever.
    pub ttl: Option<u16>,
    /// Gives it a caller's timestamp, this far from the clock.
    pub skew: Option<i8>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Change {
    Put(Cells),
    /// A put through a struct that has only the first column.
    PutCount(Option<i64>),
    Update(Update),
    Increment(i64),
    CompareAndSet(Expected, Option<Cells>),
    Delete,
    DeleteRange(Range),
    DeletePartition,
}

impl Write {
    /// Whether the time at which some cells expire depends on the row that it finds.
    pub fn takes_expiry_from_row(&self) -> bool {
        match self.change {
            Change::Update(_) | Change::Increment(_) => self.ttl.is_none(),
            _ => matches!(self.change, Change::PutCount(_)),
        }
    }
}

impl Change {
    pub fn reads_first(&self) -> bool {
        match self {
            Self::Update(update) => update.condition.is_some() || update.increment.is_some(),
            other => matches!(other, Self::Increment(_) | Self::CompareAndSet(..)),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Update {
    pub condition: Option<Condition>,
    /// Columns to set, or with `None` to remove.
    pub cells: Vec<(usize, Option<i64>)>,
    pub insert: bool,
    pub increment: Option<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Condition {
    RowExists(bool),
    Cell(usize, Option<i64>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Expected {
    /// Whatever the model holds then.
    Current,
    Row(Option<Cells>),
}

pub(super) type Range = (Bound<Edge>, Bound<Edge>);
pub(super) const EVERYTHING: Range = (Bound::Unbounded, Bound::Unbounded);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Edge {
    Whole(u8),
    /// Only the first of this key's two columns.
    Prefix(u8),
}

impl Edge {
    pub fn key(self) -> u8 {
        let (Self::Whole(key) | Self::Prefix(key)) = self;
        key
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Read {
    Get(TableNumber, Key),
    GetMany(TableNumber, [Key; 5]),
    Scan(TableNumber, Scope, Walk),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Partition(u8, Range),
    Partitions(Range),
}

/// How a scan is consumed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Walk {
    /// Bit `n % 8` says whether row `n` is taken from the back.
    pub from_back: u8,
    pub limit: Option<u8>,
    /// After so many rows of one partition, the rest is narrowed to a range.
    pub narrow: Option<(u8, Range)>,
}

impl Walk {
    pub const FORWARD: Self = Self { from_back: 0, limit: None, narrow: None };
    pub const BACKWARD: Self = Self { from_back: u8::MAX, ..Self::FORWARD };

    pub fn takes_from_back(self, row: usize) -> bool {
        self.from_back >> (row % 8) & 1 == 1
    }

    pub fn rows(self) -> std::ops::Range<usize> {
        0..self.limit.map_or(usize::MAX, usize::from)
    }

    pub fn narrowing_before(self, row: usize) -> Option<Range> {
        self.narrow.filter(|&(after, _)| usize::from(after) == row).map(|(_, range)| range)
    }
}

impl Read {
    pub fn all_of(table: TableNumber, walk: Walk) -> Self {
        Self::Scan(table, Scope::Partitions(EVERYTHING), walk)
    }

    pub fn table(self) -> TableNumber {
        let (Self::Get(table, _) | Self::GetMany(table, _) | Self::Scan(table, ..)) = self;
        table
    }
}
