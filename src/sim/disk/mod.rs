//! A disk in memory that keeps only the promises which a real one makes.
//!
//! A crash is a fault that never heals: from its moment on, each call of that process fails and
//! changes nothing. So the engine's error paths run, and its handles can be dropped as usual.

mod faults;
mod inode;
mod names;
mod process;
mod rot;

use std::collections::BTreeSet;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use fastrand::Rng;
use faults::Call;
pub use faults::{Crash, Fault, Lasting};
use inode::Inode;
use names::Names;
use parking_lot::Mutex;
use process::Process;
pub use rot::Rot;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::coverage::{Coverage, Event};
use crate::vfs::Vfs;

/// No link leads into or out of this directory.
pub(crate) const OTHER_FILE_SYSTEM: &str = "/mounted";

#[derive(Clone)]
pub(crate) struct Disk(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    rng: Rng,
    names: Names,
    locks: BTreeSet<PathBuf>,
    /// Counts the crashes. A process belongs to one life, and is dead in all later ones.
    life: u64,
    /// Each with the calls that are still to pass before it strikes.
    crash: Option<(Crash, u32)>,
    fault: Option<(Fault, Lasting, u32)>,
    /// Calls neither count nor fail.
    calm: bool,
    /// The seeds of the copies that are still to be made, each before one change.
    copy_seeds: Range<u64>,
    copies: Vec<Disk>,
    /// The crashes and failed calls in words, if anyone has asked for them.
    narration: Option<Vec<String>>,
    trace: Trace,
    coverage: Coverage,
}

/// What has happened to a disk so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Trace {
    /// Calls that change something, which are where a crash can strike.
    pub changes: u32,
    /// Calls that were made to fail, by a fault or a crash.
    pub failures: u64,
    /// Those of them that a full disk does not explain.
    pub hard_failures: u64,
    /// Whether any of them reported a full disk, of either kind.
    pub was_full: bool,
    /// How often bytes were lost that had been written and not synced.
    pub losses: u64,
    /// A hash of every call and every byte written.
    pub fingerprint: u64,
}

/// A disk's life and [losses](Trace::losses) at some moment, to tell later whether it has had more.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Era {
    pub life: u64,
    pub losses: u64,
}

/// How much of a call takes effect.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum WriteKind {
    Whole,
    /// It fails, having done anything from nothing to all.
    Botched,
    /// The process dies in it, having done anything from nothing to all.
    CutShort,
}

impl Disk {
    pub fn new(seed: u64) -> Self {
        Self::holding(Names::default(), Rng::with_seed(seed))
    }

    fn holding(names: Names, rng: Rng) -> Self {
        Self(Arc::new(Mutex::new(State { rng, names, ..State::default() })))
    }

    /// The file system as a process sees it that starts now.
    pub fn mount(&self, memory_maps: bool) -> Arc<dyn Vfs> {
        Arc::new(Process { disk: self.clone(), life: self.life(), memory_maps })
    }

    pub fn life(&self) -> u64 {
        self.0.lock().life
    }

    pub fn era(&self) -> Era {
        Era { life: self.life(), losses: self.trace().losses }
    }

    pub fn trace(&self) -> Trace {
        self.0.lock().trace
    }

    pub fn take_coverage(&self) -> Coverage {
        std::mem::take(&mut self.0.lock().coverage)
    }

    pub fn reseed(&self, seed: u64) {
        self.0.lock().rng.seed(seed);
    }

    pub fn crash(&self, crash: Crash) {
        let mut state = self.0.lock();
        state.narrate(|| crash.to_string());
        state.crash(crash);
    }

    /// Lets `changes` calls that change something pass, and crashes in the next.
    pub fn crash_after(&self, changes: u32, crash: Crash) {
        self.0.lock().crash = Some((crash, changes));
    }

    /// Lets `calls` of those that the fault can strike pass, and fails the next.
    pub fn fail_after(&self, calls: u32, fault: Fault, lasting: Lasting) {
        self.0.lock().fault = Some((fault, lasting, calls));
    }

    pub fn heal(&self) {
        self.0.lock().fault = None;
    }

    /// While calm, calls neither fail nor bring a crash or a fault nearer. Returns what it was.
    pub fn set_calm(&self, calm: bool) -> bool {
        std::mem::replace(&mut self.0.lock().calm, calm)
    }

    /// Before each of the next changes, makes a copy of the disk in which the power has failed.
    pub fn cut_power_in_copies(&self, changes: u8, seed: u16) {
        self.0.lock().copy_seeds = seed.into()..u64::from(seed) + u64::from(changes);
    }

    pub fn is_making_copies(&self) -> bool {
        !self.0.lock().copy_seeds.is_empty()
    }

    pub fn take_copies(&self) -> Vec<Self> {
        std::mem::take(&mut self.0.lock().copies)
    }

    pub fn begin_narration(&self) {
        self.0.lock().narration = Some(Vec::new());
    }

    /// What has gone wrong since the last call.
    pub fn take_narration(&self) -> Vec<String> {
        self.0.lock().narration.as_mut().map(std::mem::take).unwrap_or_default()
    }
}

impl State {
    /// Makes a call for the process of `life`, unless a crash or a fault gets in the way.
    fn call<T>(
        &mut self,
        life: u64,
        call: Call,
        file: &str,
        act: impl FnOnce(&mut Self, WriteKind) -> io::Result<T>,
    ) -> io::Result<T> {
        if life != self.life {
            return Err(self.crashed());
        }
        self.note(&[call as u8]);
        if self.calm {
            return act(self, WriteKind::Whole);
        }
        self.trace.changes += u32::from(call.is_change());
        if call.is_change()
            && let Some(seed) = self.copy_seeds.next()
        {
            let mut copy =
                State { rng: Rng::with_seed(seed), names: self.names.copy(), ..State::default() };
            copy.trace.was_full = self.trace.was_full;
            copy.narration = Some(vec![format!("before {} {file}", call.in_words())]);
            copy.crash(Crash::PowerCut);
            self.copies.push(Disk(Arc::new(Mutex::new(copy))));
        }
        if let Some((crash, left)) = &mut self.crash
            && call.is_change()
            && is_due(left)
        {
            let crash = *crash;
            _ = act(self, WriteKind::CutShort);
            self.narrate(|| format!("{crash} while {} {file}", call.in_words()));
            self.crash(crash);
            return Err(self.crashed());
        }
        if let Some((fault, lasting, left)) = &mut self.fault
            && fault.injected_faults(call)
            && is_due(left)
        {
            let fault = *fault;
            if *lasting == Lasting::Once {
                self.fault = None;
            }
            _ = act(self, WriteKind::Botched);
            self.narrate(|| format!("{fault} while {} {file}", call.in_words()));
            self.coverage.count(fault.event());
            self.trace.failures += 1;
            self.trace.hard_failures += u64::from(fault != Fault::DiskFull);
            self.trace.was_full |= fault.error().kind() == io::ErrorKind::StorageFull;
            return Err(fault.error());
        }
        act(self, WriteKind::Whole)
    }

    fn narrate(&mut self, line: impl FnOnce() -> String) {
        if let Some(narration) = &mut self.narration {
            narration.push(line());
        }
    }

    fn crashed(&mut self) -> io::Error {
        self.trace.failures += 1;
        self.trace.hard_failures += 1;
        io::Error::other("the simulated process has crashed")
    }

    fn note(&mut self, bytes: &[u8]) {
        self.trace.fingerprint = xxh3_64_with_seed(bytes, self.trace.fingerprint);
    }

    fn crash(&mut self, crash: Crash) {
        self.life += 1;
        self.crash = None;
        self.locks.clear();
        if crash == Crash::PowerCut {
            return self.cut_power();
        }
        self.coverage.count(Event::Kill);
        if crash == Crash::KillAndEvict {
            let inodes: Vec<_> = self.names.visible.values().cloned().collect();
            inodes.iter().for_each(|inode| self.evict(&mut inode.lock()));
        }
    }

    fn cut_power(&mut self) {
        self.coverage.count(Event::PowerCut);
        self.trace.losses += 1;
        self.coverage.count_if(Event::LostRename, self.names.cut_power(&mut self.rng));
        for inode in self.names.visible.values() {
            self.coverage.count_if(Event::GarbledSector, inode.lock().cut_power(&mut self.rng));
        }
    }

    fn evict(&mut self, inode: &mut Inode) {
        if inode.evict() {
            self.trace.losses += 1;
            self.coverage.count(Event::EvictedAfterFailedSync);
        }
    }
}

/// Counts down to zero, and stays there.
fn is_due(left: &mut u32) -> bool {
    std::mem::replace(left, left.saturating_sub(1)) == 0
}
