//! A history: what to do to a database, as plain data.
//!
//! Any list of operations is valid. One that makes no sense where it stands, such as a write to a
//! table that does not exist, is skipped or fitted to the table. So a history can be cut anywhere.

use std::ops::Bound;

use super::disk::{Crash, Disk, Fault, Lasting, Rot};
use super::layout::{Cells, Column, Derived, Key, Layout, TableNumber, Tuning};
use crate::Durability;
use crate::storage::raw::Task;

/// Of every table that takes callers' timestamps.
pub(super) const GRACE_MILLIS: i64 = 16;
/// How far a caller's timestamp lies from the clock. The whole span is shorter than the grace, so no
/// write arrives below a tombstone that may be gone, and each read has one right answer.
pub(super) const SKEWS: std::ops::RangeInclusive<i8> = -10..=3;

/// A sequence of writes, reads, background steps, crashes and faults. Printing it runs it, to tell
/// what came of each.
#[derive(Debug, Clone, PartialEq)]
pub struct History {
    pub(super) ops: Vec<Op>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Op {
    /// Fills the disk with a database that release 0.1 has written, and then closed or not.
    BeginInFormat1 {
        is_closed: bool,
    },
    Create(TableNumber, Layout, Tuning),
    AddColumn(TableNumber, Column),
    DropColumn(TableNumber, Column, Dropped),
    Derive(TableNumber, Derived, Pace),
    DropDerived(TableNumber, Derived),
    SetDefaultTtl(TableNumber, u16),
    Tune(TableNumber, Tuning),
    Truncate(TableNumber),
    Drop(TableNumber),

    /// With the database's durability, unless it has its own.
    Write(Write, Option<Durability>),
    Batch(Vec<Write>, Durability),
    CqlBatch(Vec<Write>),
    /// Its writes and reads go through the transaction, and all else happens while that is open. Without a
    /// durability for its commit, it is dropped.
    Transaction(Vec<Op>, Option<Durability>),
    /// As a transaction, and others commit while it is open.
    Optimistic(Vec<Op>, Durability),
    /// Within that, what another thread does.
    Beside(Box<Op>),
    /// The write is held at one of its locks or changes to the disk, and the other operation happens then.
    Overlap(Write, u8, Box<Op>),
    /// A put of only `count` is added to a batch or a load, which commits after the other operations.
    Staged(Write, Stage, Vec<Op>),
    /// Without a pace for its commit, it is dropped.
    Load(TableNumber, Vec<Write>, Option<Pace>),

    /// From the snapshot in a slot, or from the present.
    Read(Read, Option<u8>),
    Snapshot(u8),
    Release(u8),
    /// Scans a table, and queries its indexes and views.
    CheckTable(TableNumber),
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
    /// Lets all that is held go on.
    Resume,
    /// Lets the background steps and the build that are held pass so many more locks and changes to the disk.
    Advance(u8),
    MoveClock(i32),
    /// The clock leaps so many days ahead. Callers' timestamps stay true.
    Leap(u16),
    /// The clock comes back from its leap.
    ComeBack,

    /// A second process begins to open the database read-only, or goes on with that. It stops after
    /// so many calls to the disk, or else reads what it has opened.
    OpenReadOnly(Option<u8>),
    Backup(Backup),

    /// Takes effect at the next open.
    Configure(Setup),
    Close,
    Inject(InjectedFault),
    Heal,
    /// Cuts the power in a copy of the disk before each of the next so many changes, and recovers each copy.
    CutPowerInCopies(u8, u16),
    /// Waits for an attempt to open. Each attempt takes one.
    InjectAtNextOpen(InjectedFault),
    /// Before the next open, lets a copy of the disk rot, and reads that.
    Rot(Rot, u16),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Dropped {
    Now,
    /// By `USING TIMESTAMP`, with the end of the last millisecond. The column then comes back with its old id.
    AsOfTimestamp,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    Batch,
    Load,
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
    /// It is held before its first SSTable, and the operations that follow overtake it.
    Halfway,
    /// The same, once it has passed so many locks and changes to the disk.
    HeldAfter(u8),
}

/// Its `seed` decides what is torn, so that removing other operations changes little.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum InjectedFault {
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

impl InjectedFault {
    pub fn inject_into(self, disk: &Disk) {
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
    pub write_buffer_bytes: usize,
    pub cache_bytes: usize,
    pub file_bytes: u64,
    pub block_bytes: u16,
    pub memory_maps: bool,
    /// Whether two small SSTables are enough for a compound file.
    pub compound_files: bool,
}

impl Default for Setup {
    fn default() -> Self {
        Self {
            durability: Durability::Process,
            write_buffer_bytes: 4096,
            cache_bytes: 4096,
            file_bytes: 1024,
            block_bytes: 256,
            memory_maps: false,
            compound_files: false,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Api {
    Rust,
    Cql,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) struct Write {
    pub table: TableNumber,
    pub key: Key,
    pub change: Change,
    /// Zero is for ever.
    pub ttl: Option<u16>,
    /// Gives it a caller's timestamp, this far from the clock.
    pub skew: Option<i8>,
    pub api: Api,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Change {
    Put(Cells),
    /// A put through a struct that has only `count`.
    PutCount(Option<i64>),
    Update(Update),
    Increment(i64),
    CompareAndSet(Expected, Option<Cells>),
    Delete,
    DeleteRange(Range),
    DeletePartition,
}

impl Write {
    /// Through the Rust API, with the table's time to live and the engine's stamp.
    pub fn new(table: TableNumber, key: Key, change: Change) -> Self {
        Self { table, key, change, ttl: None, skew: None, api: Api::Rust }
    }

    /// Whether the time at which some cells expire depends on the row that it finds.
    pub fn takes_expiry_from_row(&self) -> bool {
        match self.change {
            Change::Update(_) | Change::Increment(_) => self.ttl.is_none() && self.api == Api::Rust,
            _ => matches!(self.change, Change::PutCount(_)),
        }
    }
}

impl Change {
    pub fn reads_first(&self) -> bool {
        match self {
            Self::Update(update) => {
                let reads_list =
                    update.edits.iter().any(|(column, edit)| edit.reads_first(*column));
                update.condition.is_some() || update.increment.is_some() || reads_list
            }
            other => matches!(other, Self::Increment(_) | Self::CompareAndSet(..)),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(super) struct Update {
    pub condition: Option<Condition>,
    pub edits: Vec<(Column, Edit)>,
    pub insert: bool,
    pub increment: Option<i64>,
}

impl Update {
    /// Whether it writes more than the static row.
    pub fn writes_row(&self) -> bool {
        self.insert
            || self.increment.is_some()
            || self.edits.iter().any(|(column, _)| !column.is_static())
    }
}

/// The keys and values of [elements](super::layout::Element).
pub(super) type Entries = Vec<(i64, i64)>;

/// Only CQL has those after the first.
#[derive(Debug, Clone, PartialEq)]
pub(super) enum Edit {
    /// Without entries, it removes the column.
    Set(Entries),
    /// Adds to a set or a map, or appends to a list.
    Add(Entries),
    Prepend(Entries),
    /// Takes keys out of a set or a map, or values out of a list.
    Subtract(Entries),
    /// Sets a list's item by its position, or removes it.
    SetItem(u8, Option<i64>),
}

impl Edit {
    pub fn reads_first(&self, column: Column) -> bool {
        column == Column::Items && matches!(self, Self::Subtract(_) | Self::SetItem(..))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Condition {
    RowExists(bool),
    /// Of a column that is no collection.
    Cell(Column, Option<i64>),
}

#[derive(Debug, Clone, PartialEq, Eq)]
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
    /// A partition or the whole table in CQL, which alone shows static columns.
    Select(TableNumber, Option<u8>),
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

    /// The nearest that a snapshot or a transaction can make, since CQL reads neither.
    pub fn in_rust(self) -> Self {
        if let Self::Select(table, _) = self { Self::all_of(table, Walk::FORWARD) } else { self }
    }

    pub fn table(self) -> TableNumber {
        let (Self::Get(table, _)
        | Self::GetMany(table, _)
        | Self::Scan(table, ..)
        | Self::Select(table, _)) = self;
        table
    }
}
