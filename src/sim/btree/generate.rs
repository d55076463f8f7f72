//! Draws random histories. Like the engine's, each first draws its own mix of moves.

use super::{BTreeHistory, Op, Setup, Value, Write};
use crate::Durability;
use crate::sim::disk::{Crash, Fault, Lasting, Rot};
use crate::sim::draw::Draw;
use crate::sim::generate::FaultProfile;
use crate::sim::history::InjectedFault;

struct Generator<'a> {
    draw: Draw<'a>,
    /// How many keys the history uses.
    keys: u32,
    ops: Vec<Op>,
}

type Move = fn(&mut Generator<'_>);

/// Each kind of move: its usual weight, the mildest fault profile in which it comes up, and how it goes.
const MOVES: &[(u32, FaultProfile, Move)] = &[
    (40, FaultProfile::Calm, |g| g.write(Write::Put)),
    (10, FaultProfile::Calm, |g| g.write(Write::Append)),
    (15, FaultProfile::Calm, |g| g.write(|key, _| Write::Delete(key))),
    (3, FaultProfile::Calm, |g| g.between(|low, high| Op::Write(Write::DeleteRange(low, high)))),
    (2, FaultProfile::Calm, |g| g.fill()),
    (6, FaultProfile::Calm, |g| g.between(|key, _| Op::Get(key))),
    (3, FaultProfile::Calm, |g| g.between(Op::Scan)),
    (6, FaultProfile::Calm, |g| g.ops.push(g.draw.pick(&[Op::Sync, Op::Tick]))),
    (3, FaultProfile::Calm, |g| g.ops.push(Op::Checkpoint)),
    (1, FaultProfile::Calm, |g| g.configure()),
    (1, FaultProfile::Calm, |g| g.ops.push(Op::Close)),
    (4, FaultProfile::Faults, |g| g.fault(Fault::ALL, Op::Inject)),
    (2, FaultProfile::Faults, |g| g.fail_a_sync()),
    (6, FaultProfile::Crashes, |g| g.crash(Op::Inject)),
    (3, FaultProfile::Crashes, |g| g.crash(Op::InjectAtNextOpen)),
    (1, FaultProfile::Crashes, |g| g.fault(Fault::ALL, Op::InjectAtNextOpen)),
    (2, FaultProfile::Crashes, |g| g.rot()),
];

impl BTreeHistory {
    pub(super) fn generate(mut draw: Draw<'_>, profile: FaultProfile, ops: usize) -> Self {
        let weights = profile.draw_mix(&mut draw, MOVES);
        let mut generator = Generator { keys: draw.pick(&[8, 64, 256]), draw, ops: Vec::new() };
        generator.configure();
        while generator.ops.len() < ops {
            let (_, _, make_move) = MOVES[generator.draw.weighted(&weights)];
            make_move(&mut generator);
        }
        Self { ops: generator.ops }
    }
}

impl Generator<'_> {
    fn configure(&mut self) {
        self.ops.push(Op::Configure(Setup {
            durability: if self.draw.percent(25) { Durability::Sync } else { Durability::Process },
            cache_bytes: self.draw.pick(&[0, 1500, 5000, 65536]),
            log_bytes: self.draw.pick(&[600, 3000, 12000]),
            first_segment_bytes: self.draw.pick(&[100, 1000]),
        }));
    }

    fn key(&mut self) -> u8 {
        self.draw.below(self.keys) as u8
    }

    fn value(&mut self) -> Value {
        let longest = self.draw.pick(&[8, 60, 60, 130, 700]);
        Value { tag: self.draw.word() as u8, len: self.draw.below(longest) as u16 }
    }

    fn write(&mut self, write: fn(u8, Value) -> Write) {
        let op = Op::Write(write(self.key(), self.value()));
        self.ops.push(op);
    }

    fn between(&mut self, op: fn(u8, u8) -> Op) {
        let (low, most) = (self.key(), self.draw.pick(&[4, 30, 255]));
        self.ops.push(op(low, low.saturating_add(self.draw.byte_below(most))));
    }

    /// Keys in order, up or down, which split pages in their own way.
    fn fill(&mut self) {
        let (first, step) = (self.key(), self.draw.pick(&[1, 255]));
        for count in 0..self.draw.byte_below(30) {
            let put = Write::Put(first.wrapping_add(count.wrapping_mul(step)), self.value());
            self.ops.push(Op::Write(put));
        }
    }

    fn crash(&mut self, when: fn(InjectedFault) -> Op) {
        let crashes = [Crash::PowerCut, Crash::PowerCut, Crash::Kill, Crash::KillAndEvict];
        let (crash, horizon) = (self.draw.pick(&crashes), self.draw.pick(&[4, 16, 40]));
        let after = self.draw.maybe(75, |draw| draw.below(horizon));
        self.ops.push(when(InjectedFault::Crash { crash, after, seed: self.draw.word() }));
    }

    fn fault(&mut self, faults: &[Fault], when: fn(InjectedFault) -> Op) {
        let lasting = if self.draw.percent(30) { Lasting::UntilHealed } else { Lasting::Once };
        let (fault, horizon) = (self.draw.pick(faults), self.draw.pick(&[1, 4, 12, 30]));
        let (after, seed) = (self.draw.below(horizon), self.draw.word());
        self.ops.push(when(InjectedFault::Fail { fault, lasting, after, seed }));
    }

    /// And then gives the tree the chance to try it again.
    fn fail_a_sync(&mut self) {
        self.fault(&[Fault::SyncFails], Op::Inject);
        let syncs = [Op::Sync, Op::Tick, Op::Checkpoint];
        self.ops.extend([self.draw.pick(&syncs), Op::Heal, self.draw.pick(&syncs)]);
    }

    fn rot(&mut self) {
        use Rot::{FlippedBit, MisplacedSector, Missing, Truncated, ZeroedSector};
        let rots = [FlippedBit, FlippedBit, ZeroedSector, MisplacedSector, Truncated, Missing];
        self.ops.push(Op::Rot(self.draw.pick(&rots), self.draw.word()));
    }
}
