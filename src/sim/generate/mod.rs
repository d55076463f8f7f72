//! Draws random histories.
//!
//! Each history first draws its own mix, in which many kinds of operation are missing and a few are
//! common. That reaches corners which one even mix would not: a long life without a flush, say, or
//! nothing but deletes on two keys.

mod layers;
mod loads;
mod overlaps;
mod read_only;
mod rows;
mod scratch;
mod tables;

use rows::OpMix;

use super::disk::{Crash, Fault, Lasting, Rot};
use super::draw::Draw;
use super::history::{History, InjectedFault, Op, Pace, Setup};
use super::layout::{StrategyChoice, Tuning};
use crate::Durability;
use crate::storage::raw::Task;

const SNAPSHOT_SLOTS: u8 = 3;
const TASKS: [Task; 3] = [Task::Log, Task::Flush, Task::Compaction];

/// From mild to harsh.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FaultProfile {
    /// No crashes and no faults.
    Calm,
    /// Failing calls, but no crashes.
    Faults,
    Crashes,
}

impl FaultProfile {
    /// One history's weight for each move. The first move always has some.
    pub fn draw_mix<M>(self, draw: &mut Draw<'_>, moves: &[(u32, Self, M)]) -> Vec<u32> {
        let weights = moves.iter().enumerate().map(|(position, &(weight, mildest, _))| {
            let factor = draw.pick(&[1, 1, 0, 3]).max(u32::from(position == 0));
            if mildest <= self { weight * factor } else { 0 }
        });
        weights.collect()
    }
}

struct Generator<'a> {
    draw: Draw<'a>,
    mix: OpMix,
    ops: Vec<Op>,
    /// Where a fault that lasts is to end.
    heal_at: Option<usize>,
    /// Where the clock is to come back from a leap.
    come_back_at: Option<usize>,
}

type Move = fn(&mut Generator<'_>);

/// Each kind of move: its usual weight, the mildest fault profile in which it comes up, and how it goes.
const MOVES: &[(u32, FaultProfile, Move)] = &[
    (40, FaultProfile::Calm, |g| g.write()),
    (8, FaultProfile::Calm, |g| g.batch()),
    (4, FaultProfile::Calm, |g| g.transaction()),
    (1, FaultProfile::Calm, |g| g.interrupt_transaction()),
    (1, FaultProfile::Calm, |g| g.interrupt_condition()),
    (3, FaultProfile::Calm, |g| g.optimistic()),
    (1, FaultProfile::Calm, |g| g.follow_load()),
    (1, FaultProfile::Calm, |g| g.build(false)),
    (2, FaultProfile::Calm, |g| {
        let table = g.table();
        g.fill(table);
    }),
    (1, FaultProfile::Calm, |g| g.bury()),
    (1, FaultProfile::Calm, |g| g.bury_from_memory()),
    (3, FaultProfile::Calm, |g| g.write_twice()),
    (2, FaultProfile::Calm, |g| g.load()),
    (1, FaultProfile::Calm, |g| g.overtake_load()),
    (12, FaultProfile::Calm, |g| g.read()),
    (1, FaultProfile::Calm, |g| g.ops.push(Op::Check)),
    (2, FaultProfile::Calm, |g| g.ops.push(Op::Snapshot(g.draw.byte_below(SNAPSHOT_SLOTS)))),
    (1, FaultProfile::Calm, |g| g.ops.push(Op::Release(g.draw.byte_below(SNAPSHOT_SLOTS)))),
    (2, FaultProfile::Calm, |g| g.change_schema()),
    (3, FaultProfile::Calm, |g| g.ops.push(Op::Sync)),
    (4, FaultProfile::Calm, |g| g.ops.push(Op::Flush)),
    (1, FaultProfile::Calm, |g| g.ops.push(g.draw.pick(&[&Op::Compact, &Op::Settle]).clone())),
    (4, FaultProfile::Calm, |g| g.step(Task::Log)),
    (5, FaultProfile::Calm, |g| g.step(Task::Flush)),
    (6, FaultProfile::Calm, |g| g.step(Task::Compaction)),
    (2, FaultProfile::Calm, |g| g.ops.push(Op::Tick(g.draw.pick(&TASKS)))),
    (3, FaultProfile::Calm, |g| g.merge()),
    (1, FaultProfile::Calm, |g| g.discard()),
    (1, FaultProfile::Calm, |g| g.skip_dead_rows()),
    (1, FaultProfile::Calm, |g| g.revive()),
    (1, FaultProfile::Calm, |g| g.count_in_twins()),
    (1, FaultProfile::Calm, |g| g.outgrow_put()),
    (1, FaultProfile::Calm, |g| g.idle()),
    (1, FaultProfile::Calm, |g| g.ops.push(Op::Resume)),
    (2, FaultProfile::Calm, |g| g.ops.push(Op::Advance(g.draw.byte_below(30)))),
    (8, FaultProfile::Calm, |g| {
        g.ops.push(Op::MoveClock(g.draw.pick(&[1, 1, 2, 5, 17, 40, 1000])))
    }),
    (1, FaultProfile::Calm, |g| g.ops.push(Op::MoveClock(-g.draw.pick(&[1, 10, 100, 3_600_000])))),
    (1, FaultProfile::Calm, |g| g.leap()),
    (1, FaultProfile::Calm, |g| g.close()),
    (1, FaultProfile::Calm, |g| g.open_read_only()),
    (1, FaultProfile::Calm, |g| g.overtake_visit()),
    (1, FaultProfile::Calm, |g| g.back_up()),
    (4, FaultProfile::Faults, |g| g.fault()),
    (3, FaultProfile::Faults, |g| g.drop_and_add_column(true)),
    (6, FaultProfile::Crashes, |g| g.crash()),
    (4, FaultProfile::Crashes, |g| g.cut_power_in_copies()),
    (1, FaultProfile::Crashes, |g| g.build(true)),
    (1, FaultProfile::Crashes, |g| g.crash_after_fault()),
    (2, FaultProfile::Crashes, |g| g.rot()),
    (1, FaultProfile::Crashes, |g| g.visit_after_crash()),
    (1, FaultProfile::Crashes, |g| g.crash_in_backup()),
];

impl History {
    /// The history of a seed in this release. Most have crashes and faults.
    pub fn from_seed(seed: u64) -> Self {
        let mut draw = Draw::seeded(seed);
        let profile = if draw.percent(12) { FaultProfile::Calm } else { FaultProfile::Crashes };
        let ops = draw.pick(&[40, 80, 160, 300]);
        Self::generate(draw, profile, ops)
    }

    /// The history that any bytes spell, for a coverage-guided fuzzer. More bytes make it longer.
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self::generate(Draw::Bytes(bytes), FaultProfile::Crashes, 500)
    }

    pub(super) fn generate(mut draw: Draw<'_>, profile: FaultProfile, ops: usize) -> Self {
        let weights = profile.draw_mix(&mut draw, MOVES);
        let begins_in_format_1 = draw.percent(10);
        let mix = OpMix::draw(&mut draw);
        let mix = if begins_in_format_1 { mix.for_format_1() } else { mix };
        let mut generator =
            Generator { draw, mix, ops: Vec::new(), heal_at: None, come_back_at: None };
        generator.configure();
        if begins_in_format_1 {
            generator.ops.push(Op::BeginInFormat1 { is_closed: generator.draw.percent(50) });
        }
        if profile == FaultProfile::Crashes
            && generator.draw.percent(if begins_in_format_1 { 70 } else { 5 })
        {
            match generator.draw.below(3) {
                0 => generator.fail_next_opens(),
                1 => generator.cut_power_in_copies(),
                _ => generator.rot_now(),
            }
        }
        if begins_in_format_1 && generator.draw.percent(50) {
            generator.edit_old_rows();
        }
        (0..generator.mix.tables)
            .filter(|_| !begins_in_format_1)
            .for_each(|table| generator.create(table));
        while generator.ops.len() < ops && !generator.draw.is_spent() {
            let (_, _, make_move) = MOVES[generator.draw.weighted(&weights)];
            make_move(&mut generator);
            if generator.heal_at.take_if(|at| *at <= generator.ops.len()).is_some() {
                generator.ops.push(Op::Heal);
            }
            if generator.come_back_at.take_if(|at| *at <= generator.ops.len()).is_some() {
                generator.ops.push(Op::ComeBack);
            }
        }
        Self { ops: generator.ops }
    }
}

impl Setup {
    pub fn from_seed(seed: u64) -> Self {
        Self::draw(&mut Draw::seeded(seed))
    }

    fn draw(draw: &mut Draw<'_>) -> Self {
        let setup = Self {
            durability: if draw.percent(25) { Durability::Sync } else { Durability::Process },
            write_buffer_bytes: draw.pick(&[4096, 300, 1024, 2048, 16384]),
            cache_bytes: draw.pick(&[4096, 0, 65536]),
            file_bytes: draw.pick(&[1024, 100, 300, 8192]),
            block_bytes: draw.pick(&[256, 64, 128, 4096]),
            memory_maps: draw.percent(8),
            compound_files: false,
        };
        // The cache has no bearing on how files are written, so its size may choose that too.
        Self { compound_files: setup.cache_bytes < 65536, ..setup }
    }
}

impl Generator<'_> {
    fn configure(&mut self) {
        self.ops.push(Op::Configure(Setup::draw(&mut self.draw)));
    }

    fn pace(&mut self) -> Pace {
        match self.draw.below(10) {
            0..7 => Pace::AtOnce,
            7 => Pace::Halfway,
            _ => Pace::HeldAfter(self.draw.byte_below(60)),
        }
    }

    fn step(&mut self, task: Task) {
        let pace = self.pace();
        self.ops.push(Op::Step(task, pace));
    }

    fn merge(&mut self) {
        let files = if self.draw.percent(25) { u16::MAX } else { self.draw.word() };
        let op = Op::Merge(self.table(), files, self.pace());
        self.ops.push(op);
    }

    fn discard(&mut self) {
        let table = self.table();
        let tuning = Tuning { strategy: StrategyChoice::Fifo, ..self.tuning() };
        self.ops.extend(self.draw.percent(50).then_some(Op::Tune(table, tuning)));
        self.ops.push(Op::Discard(table, self.draw.pick(&[300, 1, 1000, 4000])));
    }

    /// Leaves the database alone for as long as it takes to look at its memtables.
    fn idle(&mut self) {
        self.ops.extend([Op::MoveClock(10_000), Op::Tick(Task::Flush)]);
    }

    fn leap(&mut self) {
        if self.come_back_at.is_none() {
            self.ops.push(Op::Leap(self.draw.pick(&[365, 1, 3650])));
            self.come_back_at = Some(self.ops.len() + 1 + self.draw.below(30) as usize);
        }
    }

    fn close(&mut self) {
        if self.draw.percent(50) {
            self.configure();
        }
        self.ops.push(Op::Close);
    }

    fn draw_crash(&mut self, after: Option<u32>) -> InjectedFault {
        let crashes = [Crash::PowerCut, Crash::PowerCut, Crash::Kill, Crash::KillAndEvict];
        InjectedFault::Crash { crash: self.draw.pick(&crashes), after, seed: self.draw.word() }
    }

    fn draw_fault(&mut self, fault: Fault) -> InjectedFault {
        let lasting = if self.draw.percent(30) { Lasting::UntilHealed } else { Lasting::Once };
        if lasting == Lasting::UntilHealed {
            self.heal_at = Some(self.ops.len() + 3 + self.draw.below(16) as usize);
        }
        let horizon = self.draw.pick(&[1, 4, 12, 30]);
        InjectedFault::Fail {
            fault,
            lasting,
            after: self.draw.below(horizon),
            seed: self.draw.word(),
        }
    }

    fn fault(&mut self) {
        let fault = self.draw.pick(Fault::ALL);
        let injected = self.draw_fault(fault);
        self.ops.push(Op::Inject(injected));
    }

    fn crash(&mut self) {
        if self.draw.percent(15) {
            self.configure();
        }
        if self.draw.percent(30) {
            self.fail_next_opens();
        }
        let horizon = self.draw.pick(&[4, 12, 30]);
        let after = self.draw.maybe(65, |draw| draw.below(horizon));
        let injected = self.draw_crash(after);
        self.ops.push(Op::Inject(injected));
    }

    fn cut_power_in_copies(&mut self) {
        self.ops.push(Op::CutPowerInCopies(self.draw.pick(&[16, 8, 32]), self.draw.word()));
    }

    fn fail_next_opens(&mut self) {
        for _ in 0..=self.draw.below(3) {
            let (fault, after) = (self.draw.pick(Fault::ALL), self.draw.below(16));
            let injected = match self.draw.below(5) {
                0..3 => self.draw_crash(Some(after)),
                3 => self.draw_fault(fault),
                _ => self.draw_fault(Fault::DiskFull),
            };
            self.ops.push(Op::InjectAtNextOpen(injected));
        }
    }

    /// A failure, a write or two, and crashes before the engine has had time to make up for it.
    fn crash_after_fault(&mut self) {
        let fault = self.draw.pick(&[Fault::SyncFails, Fault::SyncFails, Fault::WriteFails]);
        let (after, seed) = (self.draw.below(3), self.draw.word());
        self.ops.push(Op::Inject(InjectedFault::Fail {
            fault,
            lasting: Lasting::Once,
            after,
            seed,
        }));
        for _ in 0..=self.draw.below(3) {
            let write = self.any_write();
            self.ops.push(Op::Write(write, self.draw.maybe(70, |_| Durability::Sync)));
        }
        for _ in 0..=self.draw.below(2) {
            if self.draw.percent(50) {
                self.fail_next_opens();
            }
            let injected = self.draw_crash(None);
            self.ops.extend([Op::Inject(injected), Op::Check]);
        }
    }

    fn rot(&mut self) {
        match self.draw.below(4) {
            0 => {
                self.layer_large_rows();
                self.rot_now();
                self.rot_now();
            }
            1 => {
                let table = self.table();
                self.fill(table);
                self.ops.push(Op::Truncate(table));
            }
            _ => {}
        }
        // Damage to the log can be told only where later syncs vouch for it.
        for _ in 0..self.draw.below(5) {
            let write = self.any_write();
            self.ops.push(Op::Write(write, Some(Durability::Sync)));
        }
        self.rot_now();
        let ending =
            if self.draw.percent(25) { Op::Close } else { Op::Inject(self.draw_crash(None)) };
        self.ops.push(ending);
    }

    fn rot_now(&mut self) {
        use Rot::{FlippedBit, MisplacedSector, Missing, Truncated, ZeroedSector};
        let rots =
            [FlippedBit, FlippedBit, FlippedBit, ZeroedSector, MisplacedSector, Truncated, Missing];
        for _ in 0..=self.draw.below(3) {
            self.ops.push(Op::Rot(self.draw.pick(&rots), self.draw.word()));
        }
    }
}
