//! Runs a history against the B-tree and the oracle, side by side.

use std::collections::VecDeque;
use std::path::Path;

use super::oracle::{Contents, Found, Oracle, key};
use super::{Op, Setup, Write};
use crate::btree::{BTree, BTreeOptions, BTreeScan};
use crate::sim::coverage::{Coverage, Event};
use crate::sim::disk::{Crash, Disk, Era, Rot, Trace};
use crate::sim::history::InjectedFault;
use crate::sim::machine::DIRECTORY;
use crate::sim::run::{Report, Verdict, without_panic};
use crate::vfs::Directory;
use crate::vfs::FileName;
use crate::{Durability, ErrorKind, Result};

/// A tree that has failed is used until it has done so this often, to see that it does no harm.
const ERRORS_BEFORE_REOPEN: u8 = 3;

struct Session {
    tree: BTree,
    durability: Durability,
    /// The disk's life and trace when the open began.
    life: u64,
    start: Trace,
    errors: u8,
}

struct Runner {
    disk: Disk,
    oracle: Oracle,
    session: Option<Session>,
    coverage: Coverage,
    setup: Setup,
    injected_faults: VecDeque<InjectedFault>,
    /// When the contents were last known.
    known: Era,
}

pub(super) fn run(ops: &[Op]) -> Report {
    let (oracle, session, coverage, setup, injected_faults, known) = Default::default();
    let mut runner =
        Runner { disk: Disk::new(0), oracle, session, coverage, setup, injected_faults, known };
    let mut position = 0;
    let verdict = without_panic(|| {
        for &op in ops {
            runner.perform(op)?;
            position += 1;
        }
        runner.finish()
    });
    let Runner { disk, mut coverage, .. } = runner;
    coverage.count(Event::BTreeHistory);
    coverage.add_for_btree(&disk.take_coverage());
    let trace = disk.trace();
    disk.crash(Crash::Kill);
    Report { coverage, trace, violation: verdict.err().map(|what| (position, what)) }
}

fn open(disk: &Disk, setup: Setup) -> Result<BTree> {
    let options = BTreeOptions::new()
        .page_bytes(256)
        .durability(setup.durability)
        .memory_budget(setup.cache_bytes)
        .log_bytes(setup.log_bytes)
        .merger(|old, operand| Ok([old.unwrap_or_default(), operand].concat()));
    let first_segment_bytes = setup.first_segment_bytes;
    BTreeOptions { sync_interval: None, first_segment_bytes, ..options }
        .open_on(disk.mount(false), Path::new(DIRECTORY))
}

fn drain<T: FromIterator<(Vec<u8>, Vec<u8>)>>(mut scan: BTreeScan<'_>) -> Result<T> {
    let mut next = || Ok(scan.next_entry()?.map(|(key, value)| (key.to_vec(), value.to_vec())));
    std::iter::from_fn(|| next().transpose()).collect()
}

/// Each key's number, and the length and first byte of its value.
fn outline(contents: &Contents) -> String {
    let entry = |(key, value): (&Vec<u8>, &Vec<u8>)| {
        format!("{}: {}×{}", key.last().unwrap_or(&0), value.len(), value.first().unwrap_or(&0))
    };
    format!("{{{}}}", contents.iter().map(entry).collect::<Vec<_>>().join(", "))
}

impl Runner {
    fn perform(&mut self, op: Op) -> Verdict {
        match op {
            Op::Write(write) => self.write(write)?,
            Op::Get(number) => {
                let key = key(number);
                let found = self.call(|tree| Ok(tree.get(&key)?.map(<[u8]>::to_vec)))?;
                self.compare(found, self.oracle.present.get(&key).cloned())?;
            }
            Op::Scan(low, high) => self.scan(&key(low), &key(high))?,
            Op::Sync => self.secure(BTree::sync)?,
            Op::Checkpoint => self.secure(BTree::checkpoint)?,
            Op::Tick => self.session.iter().for_each(|session| session.tree.tick()),
            Op::Configure(setup) => self.setup = setup,
            Op::Close => {
                self.secure(BTree::checkpoint)?;
                self.session = None;
            }
            Op::Inject(injected) => injected.inject_into(&self.disk),
            Op::Heal => self.disk.heal(),
            Op::InjectAtNextOpen(injected) => self.injected_faults.push_back(injected),
            Op::Rot(rot, seed) => self.read_rotten_copy(rot, seed.into())?,
        }
        Ok(())
    }

    fn finish(&mut self) -> Verdict {
        self.injected_faults.clear();
        self.perform(Op::Scan(0, u8::MAX))?;
        self.perform(Op::Sync)?;
        self.disk.crash(Crash::PowerCut);
        self.disk.heal();
        self.perform(Op::Close)?;
        let names = Directory::existing(self.disk.mount(false), Path::new(DIRECTORY))
            .and_then(|directory| directory.list())
            .map_err(|error| error.to_string())?;
        if names != ["btree.head", "btree.pages", "widerow.lock"] {
            return Err(format!("a close leaves the files {names:?}"));
        }
        Ok(())
    }

    /// Makes a call to an open tree. `None` if it failed, as it may once the disk has.
    fn call<T>(&mut self, act: impl FnOnce(&mut BTree) -> Result<T>) -> Verdict<Option<T>> {
        let is_usable = |s: &Session| s.life == self.disk.life() && s.errors < ERRORS_BEFORE_REOPEN;
        let session = match self.session.take().filter(is_usable) {
            Some(session) => session,
            None => self.reopen()?,
        };
        let session = self.session.insert(session);
        match act(&mut session.tree) {
            Ok(answer) => Ok(Some(answer)),
            Err(error) => {
                session.errors += 1;
                excuse(&error, session.start, &self.disk).map(|()| None)
            }
        }
    }

    fn write(&mut self, write: Write) -> Verdict {
        let committed = self.call(|tree| match write {
            Write::Put(number, value) => tree.put(&key(number), &value.bytes()),
            Write::Append(number, value) => tree.merge(&key(number), &value.bytes()),
            Write::Delete(number) => tree.delete(&key(number)),
            Write::DeleteRange(low, high) => tree.delete_range(&key(low)[..]..=&key(high)[..]),
        })?;
        if committed.is_none() {
            self.oracle.fail(write);
            return Ok(());
        }
        self.oracle.commit(write);
        self.coverage.count(Event::BTreeCommit);
        if self.session.as_ref().is_some_and(|session| session.durability == Durability::Sync) {
            self.oracle.sync();
        }
        Ok(())
    }

    /// Makes a call after which all commits are durable.
    fn secure(&mut self, act: fn(&mut BTree) -> Result<()>) -> Verdict {
        self.call(act).map(|done| done.into_iter().for_each(|()| self.oracle.sync()))
    }

    fn scan(&mut self, low: &[u8], high: &[u8]) -> Verdict {
        let found = self.call(|tree| {
            let up: Vec<_> = drain(tree.scan(low..=high)?)?;
            Ok([up, drain(tree.scan_back(low..=high)?)?])
        })?;
        let within = self.oracle.present.range(low.to_vec()..=high.to_vec());
        let within = within.map(|(key, value)| (key.clone(), value.clone()));
        self.compare(found, [within.clone().collect(), within.rev().collect()])
    }

    fn compare<T: PartialEq + std::fmt::Debug>(&mut self, found: Option<T>, model: T) -> Verdict {
        self.coverage.count_if(Event::BTreeRead, found.is_some());
        match found {
            Some(found) if found != model => Err(format!("it read {found:?}, not {model:?}")),
            _ => Ok(()),
        }
    }

    /// Tries until it succeeds, and checks what it finds.
    fn reopen(&mut self) -> Verdict<Session> {
        loop {
            let injected = self
                .injected_faults
                .pop_front()
                .inspect(|injected| injected.inject_into(&self.disk));
            let (life, start) = (self.disk.life(), self.disk.trace());
            match open(&self.disk, self.setup) {
                Ok(mut tree) if self.disk.life() == life => {
                    self.check_recovery(&mut tree)?;
                    let durability = self.setup.durability;
                    return Ok(Session { tree, durability, life, start, errors: 0 });
                }
                Ok(_) => {}
                Err(error) => excuse(&error, start, &self.disk)?,
            }
            self.coverage.count_if(Event::BTreeCrashInOpen, self.disk.life() != life);
            if injected.is_none() {
                self.disk.heal();
            }
        }
    }

    fn check_recovery(&mut self, tree: &mut BTree) -> Verdict {
        self.disk.set_calm(true);
        let contents = tree.scan(..).and_then(drain);
        self.disk.set_calm(false);
        let contents = contents.map_err(|error| format!("a scan after an open fails: {error}"))?;

        let now = self.disk.era();
        let known = std::mem::replace(&mut self.known, now);
        let has_lost = now.losses > known.losses;
        let least = if has_lost { self.oracle.durable } else { self.oracle.acknowledged() };
        let found = self.judge(&contents, least)?;
        self.oracle = Oracle::holding(contents);

        let stats = tree.stats();
        self.coverage.count_if(Event::BTreeRecovery, now.life > known.life);
        self.coverage.count_if(Event::BTreeLostCommits, found == Found::Earlier);
        self.coverage.count_if(Event::BTreeFailedWriteWhole, found == Found::WithFailedWrite);
        self.coverage.count_if(Event::BTreeEvictionInReplay, stats.eviction_bytes > 0);
        self.coverage.count_if(Event::BTreeFourLevels, stats.level_pages.len() >= 4);
        Ok(())
    }

    fn judge(&self, contents: &Contents, least: usize) -> Verdict<Found> {
        self.oracle.find(contents, least).ok_or_else(|| {
            format!(
                "an open shows {}, which is no prefix with {least} or more of the {} commits \
                 since the last open. After all of them it was {}",
                outline(contents),
                self.oracle.acknowledged(),
                outline(&self.oracle.present),
            )
        })
    }

    /// Only the end of the log may be lost unreported, since that looks like a torn tail.
    fn read_rotten_copy(&mut self, rot: Rot, seed: u64) -> Verdict {
        let is_healthy = |session: &Session| {
            session.life == self.disk.life() && session.start.failures == self.disk.trace().failures
        };
        if !self.session.as_ref().is_some_and(is_healthy) {
            return Ok(());
        }
        let copy = self.disk.copy(seed);
        let least = match copy.rot(rot, seed) {
            Some(FileName::Log(_)) if !self.disk.last_synced_writes_survive_in(&copy) => 0,
            Some(FileName::Log(_)) => self.oracle.vouched_for(),
            _ => self.oracle.acknowledged(),
        };
        self.coverage.count(Event::BTreeRot);
        match open(&copy, self.setup).and_then(|mut tree| drain(tree.scan(..)?)) {
            Ok(contents) => _ = self.judge(&contents, least)?,
            Err(error) if error.kind() == ErrorKind::Corruption => {
                self.coverage.count(Event::BTreeRotReported);
            }
            Err(error) => return Err(format!("rot is reported as {error:?}")),
        }
        Ok(())
    }
}

/// An error needs a failure of the disk since `start`, and must not blame the files.
fn excuse(error: &crate::Error, start: Trace, disk: &Disk) -> Verdict {
    let is_the_disks = matches!(error.kind(), ErrorKind::Io | ErrorKind::StorageFull);
    if is_the_disks && disk.trace().failures > start.failures {
        return Ok(());
    }
    Err(format!("the disk does not explain {error:?}"))
}
