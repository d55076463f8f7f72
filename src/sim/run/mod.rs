//! Runs a history against the engine and the oracle, side by side.

mod background;
mod backup;
mod clock;
mod discard;
mod handle;
mod held;
mod load;
mod losses;
mod other;
mod reads;
mod recovery;
mod repair;
mod rot;
mod schema;
mod transaction;
mod verify;
mod visit;
mod writes;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;

use background::Halfway;
use clock::Leap;
use handle::Handles;
use load::HeldLoad;
use reads::Frozen;
use visit::Visitor;

use super::coverage::{Coverage, Event};
use super::disk::{Crash, Era, Rot, Trace};
use super::history::{History, Key, Op, Setup, Strike, TableNumber};
use super::machine::Machine;
use super::oracle::{Loss, Oracle};
use crate::{Db, Error, ErrorKind};

/// Writes that fail and leave no visible trace can multiply the possible states. A history ends
/// early rather than track more.
const MAX_STATES: usize = 256;

/// What the engine did wrong.
pub(super) type Verdict<T = ()> = Result<T, String>;

/// How a history went.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct Report {
    pub coverage: Coverage,
    pub trace: Trace,
    /// The position of the operation that went wrong, and how. It is past the end for the last checks.
    pub violation: Option<(usize, String)>,
}

/// What dies with the process.
struct Session {
    db: Db,
    handles: Handles,
    snapshots: BTreeMap<u8, Frozen>,
    halfway: Option<Halfway>,
    load: Option<HeldLoad>,
    /// The disk's life and trace when the open began.
    life: u64,
    start: Trace,
    setup: Setup,
}

impl Session {
    fn new(db: Db, life: u64, start: Trace, setup: Setup) -> Self {
        let (handles, snapshots, halfway, load) = Default::default();
        Self { db, handles, snapshots, halfway, load, life, start, setup }
    }
}

struct Runner {
    machine: Machine,
    oracle: Oracle,
    session: Option<Session>,
    visitor: Visitor,
    coverage: Coverage,
    /// The database's time.
    now: i64,
    leap: Option<Leap>,
    commits: u64,
    /// Every key that was ever written, which is where a deleted row could come back.
    written: BTreeSet<(TableNumber, Key)>,
    /// The disk's trace before the call to the engine that is being judged.
    before: Trace,

    // For the next open.
    /// Whether no fault has kept the last process from writing its sync markers.
    has_marked_each_sync: bool,
    setup: Setup,
    strikes: VecDeque<Strike>,
    rots: Vec<(Rot, u16)>,
    /// When the contents were last known.
    known: Era,
    /// The least loss that rot in this disk allows. `None` without rot.
    rotten: Option<Loss>,
}

pub(super) fn run(history: &History) -> Report {
    let (mut runner, mut position) = (Runner::new(Machine::new(0), Oracle::default()), 0);
    let verdict = without_panic(|| {
        for op in &history.ops {
            if runner.oracle.present().len() > MAX_STATES {
                return Ok(());
            }
            runner.perform(op)?;
            position += 1;
        }
        runner.finish()
    });
    let (mut coverage, disk) = (runner.coverage.clone(), runner.machine.disk.clone());
    coverage += disk.take_coverage();
    coverage.count(Event::History);
    let trace = disk.trace();
    disk.crash(Crash::Kill);
    let ended = without_panic(move || runner.end_session());
    Report { coverage, trace, violation: verdict.and(ended).err().map(|what| (position, what)) }
}

pub(super) fn without_panic(act: impl FnOnce() -> Verdict) -> Verdict {
    catch_unwind(AssertUnwindSafe(act)).unwrap_or_else(|panic| Err(describe_panic(&*panic)))
}

fn describe_panic(panic: &(dyn std::any::Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    format!("panic: {}", text.or(panic.downcast_ref::<&str>().copied()).unwrap_or_default())
}

impl Runner {
    fn new(machine: Machine, oracle: Oracle) -> Self {
        Self {
            now: machine.clock.millis.load(Relaxed),
            machine,
            oracle,
            session: None,
            visitor: Visitor::default(),
            coverage: Coverage::default(),
            leap: None,
            has_marked_each_sync: false,
            commits: 0,
            written: BTreeSet::new(),
            before: Trace::default(),
            setup: Setup::default(),
            strikes: VecDeque::new(),
            rots: Vec::new(),
            known: Era::default(),
            rotten: None,
        }
    }

    fn perform(&mut self, op: &Op) -> Verdict {
        match *op {
            Op::Configure(setup) => self.setup = setup,
            Op::Strike(strike) => strike.aim_at(&self.machine.disk),
            Op::Heal => self.machine.heal(),
            Op::StrikeNextOpen(strike) => self.strikes.push_back(strike),
            Op::Rot(rot, seed) => self.rots.push((rot, seed)),
            Op::MoveClock(millis) => self.move_clock(millis)?,
            Op::Leap(days) => self.leap(days)?,
            Op::ComeBack => self.come_back()?,
            Op::Visit(calls) => self.visit(calls)?,
            _ => {
                let db = self.open_for(op)?;
                self.before = self.machine.disk.trace();
                self.perform_on(&db, op)?;
                self.count_deeds(&db);
                self.has_marked_each_sync = self.session.is_some() && self.is_unharmed()?;
            }
        }
        self.keep_visitor_posted();
        if self.has_crashed() { self.end_session() } else { Ok(()) }
    }

    /// The operations that need an open database.
    fn perform_on(&mut self, db: &Db, op: &Op) -> Verdict {
        match *op {
            Op::Create(table, ref layout, tuning) => self.create(db, table, layout, tuning),
            Op::AddColumn(table) => self.add_column(db, table),
            Op::SetDefaultTtl(table, ttl) => self.set_default_ttl(db, table, ttl),
            Op::Tune(table, tuning) => self.tune(db, table, tuning),
            Op::Truncate(table) => self.truncate(db, table),
            Op::Drop(table) => self.drop_table(db, table),
            Op::Write(ref write, durability) => self.write(write, durability),
            Op::Batch(ref writes, durability) => self.batch(db, writes, durability),
            Op::Transaction(ref writes, durability) => self.transaction(db, writes, durability),
            Op::Load(table, ref writes, pace) => self.load(db, table, writes, pace),
            Op::Read(read, slot) => self.read(read, slot),
            Op::Snapshot(slot) => self.take_snapshot(db, slot),
            Op::Release(slot) => self.session().map(|session| _ = session.snapshots.remove(&slot)),
            Op::Check => self.check_everything(db),
            Op::Sync => self.sync(db),
            Op::Flush => self.flush(db.flush(), Event::CrashInFlush),
            Op::Compact => {
                self.leap.iter_mut().for_each(|leap| leap.may_be_trusted = true);
                self.flush(db.compact(), Event::CrashInCompaction)
            }
            Op::Settle => self.judge(db.settle(), Event::CrashInCompaction).map(drop),
            Op::Step(task, pace) => self.step(db, task, pace),
            Op::Tick(task) => self.tick(db, task),
            Op::Merge(table, files, pace) => self.merge(db, table, files, pace),
            Op::Discard(table, kept_bytes) => self.discard(db, table, kept_bytes),
            Op::Resume => self.resume(),
            Op::Backup(backup) => self.back_up(db, backup),
            Op::Close => self.close(db),
            Op::Configure(_)
            | Op::Strike(_)
            | Op::Heal
            | Op::StrikeNextOpen(_)
            | Op::Rot(..)
            | Op::Visit(_)
            | Op::Leap(_)
            | Op::ComeBack
            | Op::MoveClock(_) => Ok(()),
        }
    }

    /// The database, open and with no background step in the way of `op`.
    fn open_for(&mut self, op: &Op) -> Verdict<Db> {
        self.make_load_way_for(op)?;
        self.make_way_for(op)?;
        if self.has_crashed() {
            self.end_session()?;
        }
        if self.session.is_none() {
            self.recover()?;
            self.keep_visitor_posted();
        }
        Ok(self.session()?.db.clone())
    }

    /// Whatever has happened, a healed disk must serve again, and keep what it then acknowledges.
    fn finish(&mut self) -> Verdict {
        let power_cut = Strike::Crash { crash: Crash::PowerCut, after: None, seed: 0 };
        [Op::Heal, Op::Check, Op::Sync, Op::Strike(power_cut), Op::Check]
            .iter()
            .try_for_each(|op| self.perform(op))
    }

    fn session(&mut self) -> Verdict<&mut Session> {
        self.session.as_mut().ok_or_else(|| "the fuzzer has no open database".to_owned())
    }

    fn has_crashed(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.life != self.machine.disk.life())
    }

    /// What the disk may have lost since the contents were last known, rot aside.
    fn possible_loss(&self) -> Loss {
        let has_lost = self.machine.disk.era().losses > self.known.losses;
        if has_lost { Loss::Unsynced } else { Loss::Nothing }
    }

    /// Passes an error only if the disk gave cause for it, and counts `event` if that was a crash.
    fn judge<T>(&mut self, result: Result<T, Error>, event: Event) -> Verdict<Option<T>> {
        self.coverage.count_if(event, self.has_crashed());
        result.map(Some).or_else(|error| self.excuse(&error).map(|()| None))
    }

    fn excuse(&self, error: &Error) -> Verdict {
        let (now, before) = (self.machine.disk.trace(), self.before);
        let excused = match error.kind() {
            ErrorKind::Io => now.hard_failures > before.hard_failures,
            ErrorKind::StorageFull => now.failures > before.failures,
            ErrorKind::Corruption => self.rotten.is_some(),
            _ => false,
        };
        if excused { Ok(()) } else { Err(format!("an error without cause: {error:?}")) }
    }

    /// Runs the fuzzer's own checks, which no fault may disturb.
    fn calmly<T>(&mut self, act: impl FnOnce(&mut Self) -> T) -> T {
        let was_calm = self.machine.disk.set_calm(true);
        self.before = self.machine.disk.trace();
        let result = act(self);
        self.machine.disk.set_calm(was_calm);
        result
    }
}
