//! Fail points: bugs that are planted in the engine, to show that the crash fuzzer catches them.
//!
//! Only a build with `--cfg planted` has this module, and `fuzz/planted/run` makes one. In every other build
//! `planted!` is the constant `false`.

use std::cell::Cell;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

macro_rules! bugs {
    ($($name:ident $title:literal,)*) => {
        /// A bug that a storage engine can have.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Bug { $(#[doc = $title] $name,)* }

        /// Each bug, and what it does.
        pub const BUGS: &[(Bug, &str)] = &[$((Bug::$name, $title),)*];
    };
}

bugs! {
    // The log and the manifest.
    AckBeforeSync "A commit is acknowledged before the log is synced",
    LogNameUnsynced "The manifest names a new log before its directory entry is synced",
    SsTableUnsynced "The manifest names an unsynced SSTable",
    CompoundUnsynced "The manifest names an unsynced compound file",
    ManifestUnsynced "The manifest is renamed into place, and synced only then",
    LogRemovedEarly "A log is removed before its flush is durable",
    InputsRemovedEarly "A compaction's inputs are removed before the new manifest is durable",
    OldLogForgotten "A sync covers only the newest log segment",
    AppendAfterTear "Records are appended after one whose write has failed",
    DamageTakenForTear "Damage in the middle of a log is taken for a torn tail",
    SyncRetried "A failed sync is retried and acknowledged",
    PageCacheTrusted "Recovery trusts bytes that exist only in the page cache",
    HalfABatch "The first write of a batch over several tables is logged as a record of its own",
    TableFlushedAlone "One table's flush is installed before the rest of its batches is durable",
    StampsFromLog "The last stamp is restored from the log alone",
    FlushCountsAsSync "The commits that were made during a flush count as synced once it ends",

    // Compaction and reads.
    ReadErrorEndsInput "A read error in a compaction is taken for the end of the input",
    PurgeIgnoresFiles "A tombstone is purged while an older cell lives in a file outside the job",
    PurgeIgnoresMemtables "A tombstone is purged while an older cell lives in a memtable",
    ExpiredCellDropped "An expired cell is dropped while it still hides an older one",
    ExpiredFileDropped "A file of dead rows is dropped while they hide older ones",
    RangeTombstoneNotInFilter "A range tombstone is left out of its file's bloom filter",
    WidePartitionNotInFilter "A wide partition of a column block is left out of its file's bloom filter",
    SlicePassesExpiry "A slice of a column block takes in rows that have expired",
    SlicePassesRangeTombstone "A slice of a column block runs on into a range tombstone",
    DeadRangeOutlivesWrite "Scans still jump a range of dead rows after a write into it",
    BlobFileRemovedEarly "A blob file is removed while the oldest run still refers to it",
    CompoundRemovedEarly "A compound file is removed while it has one member left",
    OlderCellsNotInStamps "A file's oldest stamp goes by each row's newest cell, so a tombstone is purged too soon",
    SkipPassesNewerRows "A scan that skips a deleted range also skips a memtable's later writes into it",
    WideRowTakenForAbsent "A wide row counts as absent if the cells that a read has selected are",

    // Collections and static rows.
    ElementTombstonePurged "A flush or a compaction drops the tombstone of a collection's element",
    ClearedElementsSurvive "A merge keeps a collection's elements that have the timestamp of its deletion",
    ListOrderAfterLeap "Items that were appended during a leap of the clock stay at the list's end",
    StaticRowOutlivesPartition "The deletion of a partition spares its static row",
    StaticRowShown "A backward scan in Rust shows the static row",
    StaticRowOutOfBounds "A static row does not lower its file's first clustering key",

    // Indexes and views.
    StaticRowNotIndexed "An index is not told of a write to a static row",
    RangeDeleteNotIndexed "An index or a view is not told of a range delete",
    EntryKeepsOldExpiry "An index entry keeps its expiry when the same value is written again",
    ViewRowOutlivesKey "A view's row outlives the cell that is in its key",
    BuildSkipsRow "A build skips the row at which it has paused",
    BuildMissesWrites "An index or a view follows its table only once it is filled",
    BuiltTooSoon "An index or a view is marked as built before it is filled",
    TruncateSparesIndexes "A truncation leaves the table's indexes and views full",
    RepeatedTermEndsEarly "The index entry of a value that a collection has twice expires with the earlier one",
    SharedEntryTakenForOwn "An entry goes with one cell of a wide row, though others have its term",
    LoadNotIndexed "An index or a view is not told of a load",

    // Changes of schema.
    SchemaChangeBeforeSync "A change of schema, or a load, is durable before the commits that came before it",
    ReplayIgnoresTruncation "Recovery replays the writes that a truncation has removed",
    FlushAfterTruncation "A flush installs rows that were truncated while it ran",
    DroppedCellsKeepRow "The cells of a dropped column keep their row in existence",
    WriteFromBeforeDrop "A column that was added again takes a write with a timestamp from before its drop",
    DroppedCellsStayInMemory "A column that was added again shows its dropped cells that were still in a memtable",

    // Format 1.
    UpgradeLosesExpiry "The migration forgets that a file has cells that expire",
    UpgradeLosesRangeTombstones "The migration forgets that a file has range tombstones",
    UpgradeLosesLog "The migration takes the log for flushed",

    // Transactions, conditions and loads.
    ConditionMissesLoad "A condition does not wait for a load that its write wins over",
    TransactionMissesLoad "A transaction's read does not wait for a load that came before it",
    LoadSparesTransaction "A transaction commits, though a table that it has read was loaded",
    TruncationSparesTransaction "A transaction commits, though a table that it has read was truncated",
    ConditionIsNoRead "A transaction's conditions do not count as reads",
    PurgeIgnoresTransaction "A compaction purges cells that an open transaction still sees as live",
    TransactionCommitsLater "A transaction's conditions and times to live go by the time of its commit",
    ConditionLosesToTimestamp "A conditional write loses to a timestamp in the future, and reports success",
    PurgeIgnoresLoad "A tombstone is purged while an older load is still to appear",
    PurgeTrustsLeap "Cells are purged by a leap of the clock that then comes back",
    BatchReadsOtherTable "A CQL batch takes its first table's row for the row with the same key in another",
    RefusedBatchStillRead "A transaction reads the writes of a batch whose condition has failed",
    LoadErasesNewColumn "A load's puts erase a column that the table has gained since they were staged",
    WriteIgnoresReservation "A write gets between another commit's read of its table and that commit's end",
    WriteSkew "An optimistic transaction checks its reads only in the tables that it writes to",
    PhantomsUnseen "An optimistic transaction checks its gets, and not its scans",
    ExpiryIsNoConflict "An optimistic transaction commits, though a cell that it has read has expired",
    SnapshotSeesLaterWrites "An optimistic transaction sees what was written before its first read of a table",
    SnapshotMissesLoad "An optimistic transaction reads a table without a load that came before it",

    // Repair and backup.
    RepairKeepsIndexes "A repair does not have the indexes and views filled anew",
    RepairRevivesTruncated "A repair of the log keeps the writes that a truncation has removed",
    RepairUncoversLargeRow "A repair drops a lost large row without a tombstone, and so uncovers an older one",
    RepairRemovesEarly "A repair removes the damaged files before the new manifest is in place",
    BackupSkipsFrozen "A backup leaves out the memtables that wait for their flush",
}

static PLANTED: AtomicUsize = AtomicUsize::new(usize::MAX);

thread_local! {
    static SCOPE: Cell<Option<Bug>> = const { Cell::new(None) };
}

/// Switches one bug on for all threads, or none.
pub fn plant(bug: Option<Bug>) {
    PLANTED.store(bug.map_or(usize::MAX, |bug| bug as usize), Relaxed);
}

/// While it lives, shared code has its bug on this thread. So only one caller of that code has the bug.
pub(crate) struct Scope(Option<Bug>);

impl Bug {
    pub(crate) fn is_planted(self) -> bool {
        PLANTED.load(Relaxed) == self as usize
    }

    pub(crate) fn scope(self) -> Scope {
        Scope(SCOPE.replace(Some(self)))
    }

    pub(crate) fn is_in_scope(self) -> bool {
        self.is_planted() && SCOPE.get() == Some(self)
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        SCOPE.set(self.0);
    }
}
