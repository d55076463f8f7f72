//! Counts what a run went through. A fuzzer that never reaches a state proves nothing about it.

use std::fmt;
use std::ops::AddAssign;

macro_rules! events {
    ($($heading:literal { $($event:ident $label:literal,)* })*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Event { $($($event,)*)* }

        const SECTIONS: &[(&str, &[(Event, &str)])] =
            &[$(($heading, &[$((Event::$event, $label),)*]),)*];
        const EVENTS: usize = [$($($label,)*)*].len();
    };
}

events! {
    "Work" {
        History "histories",
        Commit "commits",
        CqlCommit "commits in CQL",
        CollectionEdit "commits that edit a collection",
        StaticEdit "commits that edit a static row",
        Transaction "transactions",
        Load "bulk loads",
        SchemaChange "schema changes",
        ColumnDropped "columns dropped",
        Read "reads compared with the model",
        SnapshotRead "reads of a snapshot",
        IndexRead "queries of an index",
        ViewRead "queries of a view",
        Format1 "databases that begin in format 1",
        Verification "verifications",
        Repair "repairs",
        Recovery "recoveries",
        View "read-only opens",
        Backup "backups",
    }
    "Compaction" {
        Leveled "leveled job",
        SizeTiered "size-tiered job",
        LazyLeveling "lazy leveling job",
        Unified "unified job",
        TimeWindow "time window job",
        Adaptive "adaptive job",
        Discard "FIFO job that discarded live cells",
        TombstoneCompaction "file rewritten for its dead data",
        BlobGc "job that moved large rows out of sparse blob files",
        CompoundGc "job that moved an SSTable out of a sparse compound file",
        JobsTogether "small jobs of several tables at once",
        IncrementalInstall "merge that freed inputs before its end",
        ParallelSubcompactions "merge in two parallel subcompactions",
        GarbageFlush "memtables flushed for their dead data",
    }
    "Crashes" {
        Kill "kills",
        PowerCut "power cuts",
    }
    "Failed calls" {
        DiskFull "disk full",
        DiskFullCopyOnWrite "disk full, even for overwrites and syncs",
        ReadOnly "read-only file system",
        NoDescriptors "no descriptors",
        Interrupted "interrupted",
        IoError "any call",
        FailedRead "read",
        FailedWrite "write, or a short one",
        FailedSync "sync",
    }
    "Rot" {
        FlippedBit "flipped bit",
        ZeroedSector "zeroed sector",
        MisplacedSector "misplaced sector",
        TruncatedFile "truncated file",
        MissingFile "missing file",
    }
    "Rare states" {
        CrashInCommit "crash in a commit",
        CrashInSchemaChange "crash in a schema change",
        CrashInFlush "crash in a flush",
        CrashInCompaction "crash in a compaction",
        CrashInBuild "crash in the build of an index or a view",
        CrashInLoad "crash in a load",
        CrashInClose "crash in a close",
        CrashInOpen "crash in an open",
        CrashInBackup "crash in a backup",
        ThreeFailedOpens "three opens in a row struck",
        OpenOnFullDisk "recovery on a full disk",
        GarbledSector "sector left as garbage",
        LostRename "rename undone by a power cut",
        EvictedAfterFailedSync "pages lost after a failed sync",
        LostCommits "unsynced commits lost",
        FailedWriteWhole "failed write took effect",
        FailedWriteAbsent "failed write left no trace",
        FailedWriteSurfaced "failed write appeared after a crash",
        RotRefusedOpen "rot reported by an open",
        RotInLog "rot reported in the log",
        RotFailedRead "rot reported by a read",
        RepairLostRows "repair that saved some rows and lost others",
        RepairLostCommits "repair that lost commits",
        RepairPastTear "repair past a tear",
        RepairByMirror "repair that went by the mirror",
        CrashInRepair "crash in a repair",
        OpenWithClockBehind "open with the clock set back",
        ClockCameBack "leap of the clock that came back",
        Restamp "restamp of what was written during a leap",
        CrashInRestamp "crash in a restamp",
        ConditionFailed "condition that did not hold",
        ScanEndsMet "scan whose two ends met",
        SnapshotOfDroppedTable "snapshot read of a dropped table",
        WriteDuringFlush "write in the middle of a flush",
        WriteDuringCompaction "write in the middle of a compaction",
        WriteDuringBuild "write in the middle of a build",
        InsideTransaction "other work in the middle of a transaction",
        InsideCondition "other work in the middle of a condition",
        TransactionFailed "transaction failed by a load or a truncation",
        Optimistic "optimistic transaction that committed after other commits",
        Conflict "optimistic transaction that had a conflict",
        LargeCommit "commit that was written as SSTables, for its indexes and views",
        LoadAwaited "call that waited for a load",
        EmptiedDuringJob "truncate or drop in the middle of a flush or a compaction",
        LoadOvertaken "write in the middle of a load's commit",
        LoadMergedTwice "load that merged its spilled runs in several passes",
        ViewAfterCrash "read-only open before any recovery",
        ViewOvertaken "change in the middle of a read-only open",
        BackupOfView "backup of a read-only view",
        ThreeLevels "table with three levels",
    }
    "The lab's B-tree" {
        BTreeHistory "histories",
        BTreeCommit "commits",
        BTreeRead "reads compared with the model",
        BTreeRecovery "recoveries",
        BTreeKill "kills",
        BTreePowerCut "power cuts",
        BTreeFailedCall "failed calls",
        BTreeRot "rotten files",
        BTreeRotReported "rot reported",
        BTreeCrashInOpen "crash in an open",
        BTreeLostRename "rename undone by a power cut",
        BTreeEvictedAfterFailedSync "pages lost after a failed sync",
        BTreeLostCommits "unsynced commits lost",
        BTreeFailedWriteWhole "failed write took effect",
        BTreeEvictionInReplay "replay that outgrew the cache",
        BTreeFourLevels "tree of four levels",
    }
}

/// How often each crash, fault and rare state came up. It prints as the promises that were checked, in words
/// that may change between releases. `+=` adds up those of many histories.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Coverage([u64; EVENTS]);

impl Default for Coverage {
    fn default() -> Self {
        Self([0; EVENTS])
    }
}

impl Coverage {
    /// The histories that were run.
    pub fn histories(&self) -> u64 {
        self.sum(&[Event::History, Event::BTreeHistory])
    }

    /// The kills and power cuts.
    pub fn crashes(&self) -> u64 {
        self.sum(&[Event::Kill, Event::PowerCut, Event::BTreeKill, Event::BTreePowerCut])
    }

    /// The opens after a crash whose contents were compared with the model.
    pub fn recoveries(&self) -> u64 {
        self.sum(&[Event::Recovery, Event::BTreeRecovery])
    }

    /// Each counter's group, name and count. They may change between releases.
    pub fn counters(&self) -> impl Iterator<Item = (&'static str, &'static str, u64)> {
        let events = SECTIONS
            .iter()
            .flat_map(|&(group, events)| events.iter().map(move |event| (group, event)));
        events.map(|(group, &(event, name))| (group, name, self.0[event as usize]))
    }

    /// The names of the counters that never came up in the engine's histories, if any ran, and likewise
    /// in the B-tree's.
    pub fn unreached(&self) -> Vec<&'static str> {
        let events = SECTIONS.iter().flat_map(|(_, events)| *events);
        let has_run = |event| {
            let is_engines = (event as usize) < Event::BTreeHistory as usize;
            self.has(if is_engines { Event::History } else { Event::BTreeHistory })
        };
        events
            .filter(|&&(event, _)| has_run(event) && !self.has(event))
            .map(|(_, label)| *label)
            .collect()
    }

    /// Adds what a disk has counted under the B-tree, apart from the engine's counts.
    #[cfg(feature = "lab")]
    pub(crate) fn add_for_btree(&mut self, disk: &Self) {
        let faults = super::Fault::ALL.iter().map(|fault| (fault.event(), Event::BTreeFailedCall));
        for (from, to) in faults.chain([
            (Event::Kill, Event::BTreeKill),
            (Event::PowerCut, Event::BTreePowerCut),
            (Event::LostRename, Event::BTreeLostRename),
            (Event::EvictedAfterFailedSync, Event::BTreeEvictedAfterFailedSync),
        ]) {
            self.0[to as usize] += disk.0[from as usize];
        }
    }

    fn sum(&self, events: &[Event]) -> u64 {
        events.iter().map(|&event| self.0[event as usize]).sum()
    }

    pub(crate) fn has(&self, event: Event) -> bool {
        self.0[event as usize] > 0
    }

    pub(crate) fn count(&mut self, event: Event) {
        self.count_if(event, true);
    }

    pub(crate) fn count_if(&mut self, event: Event, happened: bool) {
        self.0[event as usize] += u64::from(happened);
    }
}

impl AddAssign for Coverage {
    fn add_assign(&mut self, other: Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, count)| *sum += count);
    }
}

const FAILED_CALLS: &[Event] = &[
    Event::DiskFull,
    Event::DiskFullCopyOnWrite,
    Event::ReadOnly,
    Event::NoDescriptors,
    Event::Interrupted,
    Event::IoError,
    Event::FailedRead,
    Event::FailedWrite,
    Event::FailedSync,
];
const ROTS: &[Event] = &[
    Event::FlippedBit,
    Event::ZeroedSector,
    Event::MisplacedSector,
    Event::TruncatedFile,
    Event::MissingFile,
];

/// Each promise, the events that put it to the test, and what those are called.
const PROMISES: &[(&str, &[Event], &str)] = &[
    (
        "A crash keeps a prefix of the commits, and each that was durable",
        &[Event::Recovery],
        "recoveries",
    ),
    (
        "A batch is whole or absent, and each condition and increment is right",
        &[Event::Commit],
        "commits",
    ),
    ("Gets, scans, queries and snapshots are right", &[Event::Read], "reads"),
    ("Indexes and views agree with their tables", &[Event::IndexRead, Event::ViewRead], "queries"),
    (
        "A transaction acts as if nothing had come between",
        &[Event::Transaction, Event::Optimistic],
        "transactions",
    ),
    ("A bulk load is whole or absent, and durable", &[Event::Load], "loads"),
    ("A change of schema is whole or absent, and durable", &[Event::SchemaChange], "changes"),
    ("A call fails only while the disk does", FAILED_CALLS, "failed calls"),
    ("Damage is reported, and never read as data", ROTS, "damaged files"),
    ("A repair loses only what it reports", &[Event::Repair], "repairs"),
    (
        "No crash leaves anything that verify takes for damage",
        &[Event::Verification],
        "verifications",
    ),
    ("A read-only open shows a state that the database was in", &[Event::View], "opens"),
    ("A backup is whole, or no database at all", &[Event::Backup], "backups"),
    ("A clock that leaps and comes back does no harm", &[Event::ClockCameBack], "leaps"),
    ("A database of release 0.1 opens whole", &[Event::Format1], "databases"),
    ("The lab's B-tree survives the same crashes", &[Event::BTreeRecovery], "recoveries"),
];

impl fmt::Display for Coverage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "Promises checked:")?;
        for &(promise, events, unit) in
            PROMISES.iter().filter(|(_, events, _)| self.sum(events) > 0)
        {
            writeln!(f, "  {promise:<70}{:>10} {unit}", self.sum(events))?;
        }
        Ok(())
    }
}
