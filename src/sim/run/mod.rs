//! Runs a history against the engine and the oracle, side by side.

mod background;
mod backup;
mod clock;
mod copies;
mod cql;
mod derived;
mod discard;
mod format_1;
mod handle;
mod held;
mod load;
mod losses;
mod optimistic;
mod other;
mod overlap;
mod prepared;
mod read_only;
mod reads;
mod recovery;
mod repair;
mod rot;
mod schema;
mod transaction;
mod verify;
mod writes;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use background::HeldStep;
use clock::Leap;
use handle::{Handle, Handles};
use load::HeldLoad;
use read_only::ReadOnlyProcess;
use reads::Frozen;
use schema::HeldBuild;

use super::coverage::{Coverage, Event};
use super::disk::{Crash, Era, Rot, Trace};
use super::history::{Dropped, History, InjectedFault, Op, Pace, Setup, Write};
use super::layout::{Key, TableNumber};
use super::machine::Machine;
use super::oracle::{Loss, Oracle};
use super::transcript::Transcript;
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
    steps: Vec<HeldStep>,
    build: Option<HeldBuild>,
    load: Option<HeldLoad>,
    /// The disk's life and trace when the open began.
    life: u64,
    start: Trace,
    setup: Setup,
}

impl Session {
    fn new(db: Db, life: u64, start: Trace, setup: Setup) -> Self {
        Self {
            db,
            handles: Handles::new(),
            snapshots: BTreeMap::new(),
            steps: Vec::new(),
            build: None,
            load: None,
            life,
            start,
            setup,
        }
    }
}

struct Runner {
    machine: Machine,
    oracle: Oracle,
    session: Option<Session>,
    read_only: ReadOnlyProcess,
    coverage: Coverage,
    transcript: Transcript,
    verifies: bool,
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
    injected_faults: VecDeque<InjectedFault>,
    rots: Vec<(Rot, u16)>,
    /// When the contents were last known.
    known: Era,
    /// The least loss that rot in this disk allows. `None` without rot.
    rotten: Option<Loss>,
}

pub(super) fn run(history: &History) -> Report {
    play(history, Runner::new(Machine::new(0), Oracle::default())).0
}

pub(super) fn transcript_of(history: &History) -> Transcript {
    let mut runner = Runner::new(Machine::new(0), Oracle::default());
    runner.transcript = Transcript::begin(&runner.machine.disk);
    play(history, runner).1
}

fn play(history: &History, mut runner: Runner) -> (Report, Transcript) {
    let mut position = 0;
    let verdict = without_panic(|| {
        for op in &history.ops {
            if runner.oracle.present().len() > MAX_STATES {
                return Ok(());
            }
            runner.perform_with_copies(op)?;
            position += 1;
        }
        runner.finish()
    });
    let disk = runner.machine.disk.clone();
    runner.transcript.faults_of(&disk);
    let transcript = std::mem::take(&mut runner.transcript);
    let mut coverage = runner.coverage.clone();
    coverage += disk.take_coverage();
    coverage.count(Event::History);
    let trace = disk.trace();
    disk.crash(Crash::Kill);
    let ended = without_panic(move || runner.end_session());
    let violation = verdict.and(ended).err().map(|what| (position, what));
    (Report { coverage, trace, violation }, transcript)
}

pub(super) fn without_panic<T>(act: impl FnOnce() -> Verdict<T>) -> Verdict<T> {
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
            read_only: ReadOnlyProcess::default(),
            coverage: Coverage::default(),
            transcript: Transcript::default(),
            verifies: true,
            leap: None,
            has_marked_each_sync: false,
            commits: 0,
            written: BTreeSet::new(),
            before: Trace::default(),
            setup: Setup::default(),
            injected_faults: VecDeque::new(),
            rots: Vec::new(),
            known: Era::default(),
            rotten: None,
        }
    }

    fn perform(&mut self, op: &Op) -> Verdict {
        match op {
            Op::BeginInFormat1 { .. }
            | Op::Configure(_)
            | Op::Heal
            | Op::CutPowerInCopies(..)
            | Op::Rot(..) => {
                self.prepare_machine(op)?;
            }
            Op::Inject(_)
            | Op::InjectAtNextOpen(_)
            | Op::MoveClock(_)
            | Op::Leap(_)
            | Op::ComeBack
            | Op::OpenReadOnly(_) => {
                self.prepare_machine(op)?;
            }
            _ => {
                let db = self.open_for(op)?;
                if let Some(op) = self.fit(op) {
                    self.transcript.operation(&op);
                    self.before = self.machine.disk.trace();
                    self.perform_on(&db, &op)?;
                }
                self.count_events(&db);
                self.has_marked_each_sync = self.session.is_some() && self.is_unharmed()?;
            }
        }
        self.notice_load()?;
        self.transcript.faults_of(&self.machine.disk);
        self.update_read_only();
        if self.has_crashed() { self.end_session() } else { Ok(()) }
    }

    /// The operations that need no open database.
    fn prepare_machine(&mut self, op: &Op) -> Verdict {
        self.transcript.operation(op);
        match *op {
            Op::BeginInFormat1 { is_closed } => self.begin_in_format_1(is_closed)?,
            Op::Configure(setup) => self.setup = setup,
            Op::Inject(injected) => {
                injected.inject_into(&self.machine.disk);
                // The line above says it already.
                self.machine.disk.take_narration();
            }
            Op::Heal => self.machine.heal(),
            Op::CutPowerInCopies(changes, seed) => {
                self.machine.disk.cut_power_in_copies(changes, seed)
            }
            Op::InjectAtNextOpen(injected) => self.injected_faults.push_back(injected),
            Op::Rot(rot, seed) => self.rots.push((rot, seed)),
            Op::MoveClock(millis) => self.move_clock(millis)?,
            Op::Leap(days) => self.leap(days)?,
            Op::ComeBack => self.come_back()?,
            Op::OpenReadOnly(calls) => self.open_read_only(calls)?,
            _ => {}
        }
        Ok(())
    }

    /// The operation must have been fitted.
    fn perform_on(&mut self, db: &Db, op: &Op) -> Verdict {
        match *op {
            Op::Derive(table, derived, pace) if pace != Pace::AtOnce => {
                self.begin_build(db, table, derived, pace)
            }
            Op::Create(..)
            | Op::AddColumn(..)
            | Op::DropColumn(..)
            | Op::Derive(..)
            | Op::DropDerived(..) => self.change_schema(db, op),
            Op::SetDefaultTtl(..) | Op::Truncate(_) | Op::Drop(_) => self.change_schema(db, op),
            Op::Tune(table, tuning) => self.tune(db, table, tuning),
            Op::Write(ref write, durability) => self.write(write, durability),
            Op::Batch(ref writes, durability) => self.batch(db, writes, durability),
            Op::CqlBatch(ref writes) => self.cql_batch(db, writes),
            Op::Transaction(ref ops, durability) => self.transaction(db, ops, durability),
            Op::Optimistic(ref ops, durability) => self.optimistic(db, ops, durability),
            Op::Staged(ref write, stage, ref between) => self.staged(write, stage, between),
            Op::Overlap(ref write, points, ref other) => self.overlap(db, write, points, other),
            Op::Load(table, ref writes, pace) => {
                self.finish_load().and_then(|()| self.load(db, table, writes, pace))
            }
            Op::Read(read, slot) => self.read(read, slot),
            Op::Snapshot(slot) => self.take_snapshot(db, slot),
            Op::Release(slot) => self.session().map(|session| _ = session.snapshots.remove(&slot)),
            Op::CheckTable(table) => self.calmly(|runner| runner.check_table(table)),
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
            Op::Advance(points) => self.advance(points),
            Op::MoveClock(millis) => self.move_clock(millis),
            Op::Backup(backup) => self.back_up(db, backup),
            Op::Close => self.close(db),
            _ => Err(format!("this needs no database: {op}")),
        }
    }

    /// The open database. Held work has ended if the model could not tell its place among the effects of `op`.
    fn open_for(&mut self, op: &Op) -> Verdict<Db> {
        match op {
            Op::Close | Op::Discard(..) => self.resume()?,
            Op::Derive(..)
            | Op::DropColumn(..)
            | Op::Load(..)
            | Op::Overlap(..)
            | Op::Staged(..) => {
                self.finish_load()?;
                self.finish_build()?;
            }
            Op::Create(..) | Op::AddColumn(..) | Op::DropDerived(..) | Op::SetDefaultTtl(..) => {
                self.finish_build()?
            }
            Op::Tune(..) | Op::Truncate(_) | Op::Drop(_) => self.finish_build()?,
            _ => {}
        }
        self.transcript.faults_of(&self.machine.disk);
        if self.has_crashed() {
            self.end_session()?;
        }
        if self.session.is_none() {
            self.recover()?;
            self.update_read_only();
        }
        Ok(self.session()?.db.clone())
    }

    /// The nearest operation that the tables allow, and of whose result the model can be sure.
    fn fit(&self, op: &Op) -> Option<Op> {
        let handles = &self.session.as_ref()?.handles;
        let mut op = op.fitted(&|table| Some(&handles.get(&table)?.layout))?;
        let writes: &mut [Write] = match &mut op {
            Op::Write(write, _) => std::slice::from_mut(write),
            Op::Batch(writes, _) | Op::CqlBatch(writes) | Op::Load(_, writes, _) => writes,
            Op::Overlap(_, _, other) => match &mut **other {
                Op::Load(_, writes, _) => writes,
                _ => &mut [],
            },
            // How far a condition is lifted depends on such cells for as long as they are not purged.
            Op::DropColumn(table, _, dropped) => {
                let tables =
                    self.oracle.present().iter().filter_map(|state| state.model.tables.get(table));
                // The model cannot tell which cells would come back with the column.
                if tables.clone().any(|table| table.has_stamps_from(self.now)) {
                    *dropped = Dropped::Now;
                }
                let is_ahead = tables.clone().any(|table| table.has_stamps_after(self.now));
                return (self.leap.is_none() && !is_ahead).then_some(op);
            }
            _ => &mut [],
        };
        writes.iter_mut().for_each(|write| _ = write.skew.take_if(|_| !self.takes_timestamps()));
        Some(op)
    }

    fn handle(&mut self, table: TableNumber) -> Verdict<Arc<Handle>> {
        self.session()?
            .handles
            .get(&table)
            .cloned()
            .ok_or_else(|| format!("the fuzzer has no table t{table}"))
    }

    /// Whatever has happened, a healed disk must serve again, and keep what it then acknowledges.
    fn finish(&mut self) -> Verdict {
        let power_cut = InjectedFault::Crash { crash: Crash::PowerCut, after: None, seed: 0 };
        [Op::Heal, Op::Check, Op::Sync, Op::Inject(power_cut), Op::Check]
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
        self.notice_load()?;
        self.coverage.count_if(event, self.has_crashed());
        self.transcript.faults_of(&self.machine.disk);
        result.map(Some).or_else(|error| {
            self.excuse(&error)?;
            if !self.has_crashed() {
                self.transcript.outcome("the call reports that");
            }
            Ok(None)
        })
    }

    fn excuse(&self, error: &Error) -> Verdict {
        let (now, before) = (self.machine.disk.trace(), self.before);
        let excused = match error.kind() {
            ErrorKind::Io => now.hard_failures > before.hard_failures,
            ErrorKind::StorageFull => now.failures > before.failures,
            ErrorKind::Corruption => self.rotten.is_some(),
            _ => false,
        };
        if excused { Ok(()) } else { Err(format!("an error without cause: {error}")) }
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
