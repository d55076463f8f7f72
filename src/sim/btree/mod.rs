//! The fuzzer's histories for the lab's B-tree, which must survive the same disk as the engine.

mod generate;
mod oracle;
mod run;
#[cfg(test)]
mod tests;

use std::fmt;

use super::coverage::Coverage;
use super::disk::Rot;
use super::draw::Draw;
use super::fuzz::{Failure, Subject, crash_in_each_call};
use super::generate::FaultProfile;
use super::history::InjectedFault;
use super::shrink::{Shrink, shrink};
use crate::Durability;

/// Writes, reads, checkpoints, crashes and faults for a [`BTree`](crate::lab::BTree). As with a
/// [`History`](super::History), any list is valid. It prints one to a line. Needs the feature `lab`.
#[derive(Debug, Clone, PartialEq)]
pub struct BTreeHistory {
    ops: Vec<Op>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Op {
    Write(Write),
    Get(u8),
    /// Both ways, between two keys.
    Scan(u8, u8),
    Sync,
    /// The sync that the background makes, whose failure nobody is told.
    Tick,
    Checkpoint,
    /// Takes effect at the next open.
    Configure(Setup),
    Close,
    Inject(InjectedFault),
    Heal,
    /// Waits for an attempt to open. Each attempt takes one.
    InjectAtNextOpen(InjectedFault),
    /// Lets a copy of the disk rot, and reads that.
    Rot(Rot, u16),
}

/// Keys are numbered in their order.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Write {
    Put(u8, Value),
    /// A merge, which appends. Replaying it twice would show.
    Append(u8, Value),
    Delete(u8),
    DeleteRange(u8, u8),
}

#[derive(Debug, Clone, Copy, PartialEq)]
struct Value {
    tag: u8,
    len: u16,
}

#[derive(Debug, Clone, Copy, Default, PartialEq)]
struct Setup {
    durability: Durability,
    cache_bytes: usize,
    log_bytes: usize,
    first_segment_bytes: usize,
}

impl BTreeHistory {
    /// The history of a seed in this release. Most have crashes and faults.
    pub fn from_seed(seed: u64) -> Self {
        let mut draw = Draw::seeded(seed);
        let profile = if draw.percent(8) { FaultProfile::Calm } else { FaultProfile::Crashes };
        let ops = draw.pick(&[30, 60, 120, 240]);
        Self::generate(draw, profile, ops)
    }

    /// Runs it on a simulated disk, and compares every answer and every recovery with a model.
    pub fn check(&self) -> Result<Coverage, Failure> {
        self.report().map(|report| report.coverage)
    }

    /// As [`History::crash_everywhere`](super::History::crash_everywhere) does for the engine.
    pub fn crash_everywhere(seed: u64) -> Result<Coverage, Failure> {
        crash_in_each_call(seed, Self::generate, |history, injected| {
            let ops = injected.map(Op::Inject).into_iter().chain(history.ops.iter().copied());
            Self { ops: ops.collect() }.report()
        })
    }

    fn report(&self) -> Result<super::run::Report, Failure> {
        run::run(&self.ops).passed(|| Subject::BTree(self.clone()))
    }

    /// The failure of the smallest history that can be made of its operations up to `position`.
    pub(super) fn shrunk(&self, position: usize) -> Option<Failure> {
        let ops = self.ops.iter().take(position + 1).copied().collect();
        Self { ops: shrink(ops, |ops| run::run(ops).violation.is_some()) }.check().err()
    }
}

impl Shrink for Op {
    fn simpler(&self) -> Vec<Self> {
        match *self {
            Self::Write(Write::Put(key, value) | Write::Append(key, value)) => {
                vec![Self::Write(Write::Put(key, Value { len: value.len.min(1), ..value }))]
            }
            Self::Inject(InjectedFault::Crash { crash, seed, .. }) => {
                vec![Self::Inject(InjectedFault::Crash { crash, after: None, seed })]
            }
            _ => Vec::new(),
        }
    }

    fn injected(&mut self) -> Option<&mut InjectedFault> {
        match self {
            Self::Inject(injected) | Self::InjectAtNextOpen(injected) => Some(injected),
            _ => None,
        }
    }
}

impl fmt::Display for BTreeHistory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "On the B-tree:")?;
        self.ops.iter().zip(1..).try_for_each(|(op, line)| writeln!(f, "{line:>4}  {op}"))
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Write(Write::Put(key, Value { tag, len })) => {
                write!(f, "put key {key}: {len} times the byte {tag}")
            }
            Self::Write(Write::Append(key, Value { tag, len })) => {
                write!(f, "append to key {key}: {len} times the byte {tag}")
            }
            Self::Write(Write::Delete(key)) => write!(f, "delete key {key}"),
            Self::Write(Write::DeleteRange(low, high)) => {
                write!(f, "delete the keys between {low} and {high}")
            }
            Self::Get(key) => write!(f, "get key {key}"),
            Self::Scan(low, high) => write!(f, "scan between the keys {low} and {high}, both ways"),
            Self::Sync => write!(f, "sync"),
            Self::Tick => write!(f, "the background syncs the log"),
            Self::Checkpoint => write!(f, "checkpoint"),
            Self::Configure(Setup { durability, cache_bytes, log_bytes, .. }) => {
                write!(
                    f,
                    "options: durability {durability:?}, a cache of {cache_bytes} bytes, a log of {log_bytes}"
                )
            }
            Self::Close => write!(f, "close"),
            Self::Inject(injected) => injected.fmt(f),
            Self::Heal => write!(f, "the disk works again"),
            Self::InjectAtNextOpen(injected) => write!(f, "at a coming open: {injected}"),
            Self::Rot(rot, _) => write!(f, "read a copy with {rot}"),
        }
    }
}
