//! The order of the locks, which debug builds check.
//!
//! A thread may take a lock only if each lock that it holds comes earlier in the list below. So no two
//! threads can wait for each other. A read takes none before `MemtableOrder`.

use std::cell::Cell;

pub(crate) trait Rank {
    const POSITION: u32;
}

macro_rules! ranks {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        #[derive(Debug)]
        enum Position { $($name,)* }
        const POSITIONS: &[Position] = &[$(Position::$name,)*];

        $(
            $(#[$doc])*
            #[derive(Debug, Default)]
            pub(crate) struct $name;

            impl Rank for $name {
                const POSITION: u32 = Position::$name as u32;
            }
        )*
    };
}

ranks! {
    /// Held by a transaction that keeps other commits out, while the user's code runs.
    Transaction,
    /// Held through a change of schema, and the build of an index.
    Schema,
    /// Held through a close.
    Workers,
    /// Held by a commit that reads a table, from its stamps to its end.
    TableWrite,
    /// Shared by the loads that are making files.
    Ingests,
    /// Shared by the compactions that are running.
    Compaction,
    /// Held while the next table to compact is chosen.
    CompactionQueue,
    /// Held from a look for garbage in the memtables to their freeze.
    GarbageFlush,
    /// Held by a table's load from its stamps to its installation.
    PendingIngest,
    /// Held through a flush.
    Flush,
    /// Held through a commit, but not through its reads or its sync.
    Commit,
    /// Held while the next log segment is made.
    NextSegment,
    /// Held through a change of the manifest.
    Versions,
    TxnOwner,
    FlushQueue,
    TableCompaction,
    LogSync,
    BackgroundErrors,
    StatusFile,
    Signals,
    Stamps,
    MemtableOrder,
    Memtable,
    DeadRanges,
    /// No other lock is taken under it.
    Leaf,
}

/// A commit locks several tables and memtables, in the order of their tables. A thread may have transactions open on
/// several databases.
const REPEATABLE: u32 =
    1 << Memtable::POSITION | 1 << TableWrite::POSITION | 1 << Transaction::POSITION;

/// Under shuttle all threads share one set of thread-local variables.
const IS_CHECKED: bool = cfg!(all(debug_assertions, not(shuttle)));

thread_local! {
    /// A bit for each rank that this thread holds.
    static HELD: Cell<u32> = const { Cell::new(0) };
}

/// This thread's hold on a rank, as a bit that is 0 if the thread had it already.
pub(super) struct Held(u32);

impl Held {
    #[inline(always)]
    pub fn new<R: Rank>() -> Self {
        if !IS_CHECKED {
            return Self(0);
        }
        let bit = 1 << R::POSITION;
        let held = HELD.get();
        let name = |bits: u32| &POSITIONS[bits.ilog2() as usize];
        assert!(
            held & !(bit & REPEATABLE) < bit,
            "{:?} is locked under {:?}",
            name(bit),
            name(held)
        );
        HELD.set(held | bit);
        Self(bit & !held)
    }
}

impl Drop for Held {
    #[inline(always)]
    fn drop(&mut self) {
        if IS_CHECKED {
            HELD.set(HELD.get() & !self.0);
        }
    }
}

/// Runs the user's code, which may take the locks of another database whatever this one holds.
pub(crate) fn outside<T>(work: impl FnOnce() -> T) -> T {
    let held = HELD.replace(0);
    let result = work();
    HELD.set(held);
    result
}

#[cfg(test)]
#[cfg(all(debug_assertions, not(shuttle)))]
mod tests {
    use super::super::Mutex;
    use super::*;

    #[test]
    #[should_panic(expected = "Commit is locked under Versions")]
    fn a_lock_that_is_taken_out_of_order_is_named() {
        let commit = Mutex::<Commit, ()>::default();
        let versions = Mutex::<Versions, ()>::default();
        drop((commit.lock(), versions.lock()));
        let _versions = versions.lock();
        drop(outside(|| commit.lock()));
        drop(commit.lock());
    }
}
