//! `INSERT`, `UPDATE`, `DELETE` and batches of them. Each is one commit: whole or not at all.

mod before;
mod change;
mod condition;
mod edit;
mod guard;
mod stage;

use smallvec::SmallVec;

pub(super) use stage::MAX_TTL_SECONDS;

use self::before::Before;
use self::change::{Change, timestamp_of};
use self::guard::{Extent, Guard};
use self::stage::{Bound, Stage};
use super::expr::{Env, Expr, Scope};
use super::params::Param;
use super::position::Position;
use super::rows::Rows;
use super::syntax::ast::{Batch, BatchKind, Write};
use crate::engine::{Commit, Stamping, Step};
use crate::error::{Error, ErrorKind, Result};
use crate::row::LiveRow;
use crate::table::Registry;
use crate::wal::Record;

pub(super) struct Writes {
    changes: Vec<Change>,
    /// The batch's own.
    timestamp: Option<Expr>,
    guard: Option<Guard>,
    reads_first: bool,
}

impl Writes {
    fn new(changes: Vec<Change>, timestamp: Option<Expr>, extent: Extent) -> Self {
        let (guard, reads_first) =
            (Guard::plan(&changes, extent), changes.iter().any(Change::reads_first));
        Self { changes, timestamp, guard, reads_first }
    }

    pub(super) fn of_one(scope: &mut Scope<'_>, write: &Write) -> Result<Self> {
        Ok(Self::new(vec![Change::plan(scope, write)?], None, Extent::Statement))
    }

    pub(super) fn of_batch(scope: &mut Scope<'_>, batch: &Batch, at: Position) -> Result<Self> {
        at.require(batch.using.ttl.is_none(), "a batch takes no TTL: give it to each statement")?;
        let timestamp = timestamp_of(scope, &batch.using)?;
        let changes = batch.writes.iter().map(|write| Change::plan(scope, write));
        let all = Self::new(changes.collect::<Result<_>>()?, timestamp, Extent::Batch);
        let Some(first) = all.changes.first() else {
            return Ok(all);
        };
        let counts = match batch.kind {
            BatchKind::Counter => true,
            BatchKind::Logged => false,
            BatchKind::Unlogged => first.table.holds_counters(),
        };
        for change @ Change { table, timestamp, at, .. } in &all.changes {
            at.require(
                table.holds_counters() == counts,
                "counters change in a COUNTER BATCH, and nothing else does",
            )?;
            at.require(
                all.timestamp.is_none() || timestamp.is_none(),
                "a TIMESTAMP is for the batch or for its statements, not for both",
            )?;
            at.require(
                all.timestamp.is_none() || !counts,
                "a batch of counters takes no TIMESTAMP",
            )?;
            if all.guard.is_some() {
                at.require(all.timestamp.is_none(), "a batch with IF takes its own TIMESTAMP")?;
                at.require(!change.lists_rows(), "a batch with IF takes no IN")?;
                let is_same = table.full_name() == first.table.full_name();
                at.require(is_same, "a batch with IF stays in one table")?;
            }
        }
        Ok(all)
    }

    pub(super) fn run(&self, registry: &Registry, params: Vec<Param>) -> Result<Rows> {
        let env = Env::of(&params);
        let mut all = SmallVec::<[Bound<'_>; 1]>::new();
        for change in &self.changes {
            all.push(Bound::new(change, self.timestamp.as_ref(), env).map_err(change.at.blame())?);
        }
        if self.guard.is_some() {
            Guard::partition(&all)?;
        }
        let commit = |record: Record, steps: &mut [Step<'_>]| {
            let (stamping, durability) = (Stamping::Shared, registry.engine.config.durability);
            registry.engine.commit(Commit { record, steps, stamping, durability })
        };
        let mut record = Record::default();
        let first = all.iter().filter(|_| self.reads_first).find_map(|bound| {
            let statics = || bound.partitions.first().map(|partition| partition.to_static());
            Some((&*bound.entry.tree, bound.rows.first().cloned().or_else(statics)?))
        });
        let Some((tree, key)) = first else {
            Stage { registry, env, before: None, is_guarded: false, record: &mut record }
                .add_all(&all)?;
            return commit(record, &mut []).map(|()| Rows::none());
        };

        let mut refusal = None;
        let mut decide = |row: Option<LiveRow<'_>>, now, record: &mut Record| {
            let before = Before { at_hand: (tree.id, &key, row), now };
            refusal = self
                .guard
                .as_ref()
                .map(|guard| guard.refusal(&all, &before, env))
                .transpose()?
                .flatten();
            match refusal {
                Some(_) => Err(Error::new(ErrorKind::ConditionFailed, "the IF does not hold")),
                None => Stage {
                    registry,
                    env,
                    before: Some(&before),
                    is_guarded: self.guard.is_some(),
                    record,
                }
                .add_all(&all),
            }
        };
        let step =
            Step { position: record.len(), tree, key: key.as_row_key(), decide: &mut decide };
        match (commit(record, &mut [step]), refusal) {
            (Err(error), Some(refusal)) if error.kind() == ErrorKind::ConditionFailed => {
                Ok(refusal)
            }
            (outcome, _) => {
                outcome.map(|()| self.guard.as_ref().map_or_else(Rows::none, |_| Guard::success()))
            }
        }
    }
}
