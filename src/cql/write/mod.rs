//! `INSERT`, `UPDATE`, `DELETE` and batches of them. Each is one commit: whole or not at all.

mod change;
mod condition;
mod conditions;
mod edit;
mod pre_image;
mod stage;

use smallvec::SmallVec;

use self::change::{Change, timestamp_of};
use self::conditions::{Conditions, Extent};
use self::pre_image::PreImage;
use self::stage::{Bound, Stage};
use super::call::Call;
use super::expr::{Env, Expr, Scope};
use super::params::Param;
use super::position::Position;
use super::rows::Rows;
use super::syntax::ast::{Batch, BatchKind, Write};
#[cfg(feature = "server")]
use super::{catalog::Table, restrictions::Restrictions};
use crate::error::{Error, ErrorKind, Result};
use crate::row::{LiveRow, Selection};
use crate::storage::{ConditionalWrite, Stamping, TxnMode, WriteBatch, WriteOptions};

/// A write or a batch that has been checked against the schema.
pub(super) struct Writes {
    changes: Vec<Change>,
    /// The batch's own.
    timestamp: Option<Expr>,
    together: Together,
}

/// What the changes of one commit need as a whole.
struct Together {
    conditions: Option<Conditions>,
    reads_first: bool,
}

impl Writes {
    pub(super) fn of_one(scope: &mut Scope<'_>, write: &Write) -> Result<Self> {
        let change = Change::plan(scope, write)?;
        let together = Together::new(&[&change], Extent::Statement);
        Ok(Self { changes: vec![change], timestamp: None, together })
    }

    pub(super) fn of_batch(scope: &mut Scope<'_>, batch: &Batch, at: Position) -> Result<Self> {
        at.require(batch.using.ttl.is_none(), "a batch takes no TTL: give it to each statement")?;
        let timestamp = timestamp_of(scope, &batch.using)?;
        let changes = batch.writes.iter().map(|write| Change::plan(scope, write));
        let changes = changes.collect::<Result<Vec<_>>>()?;
        let together = Together::of_batch(&Vec::from_iter(&changes), batch.kind, &timestamp)?;
        Ok(Self { changes, timestamp, together })
    }

    pub(super) fn run(&self, call: Call<'_>, params: &[Param]) -> Result<Rows> {
        let mut all = SmallVec::<[Bound<'_>; 1]>::new();
        for change in &self.changes {
            let (of_batch, of_client) = (self.timestamp.as_ref(), self.together.timestamp_of(call));
            let bound = Bound::new(change, of_batch, of_client, Env::of(params));
            all.push(bound.map_err(change.at.with_position())?);
        }
        self.together.commit(call, &all)
    }

    /// Runs single statements, each with values of its own, as a batch.
    #[cfg(feature = "server")]
    pub(super) fn run_as_batch(
        call: Call<'_>,
        kind: BatchKind,
        parts: &[(&Self, &[Param])],
    ) -> Result<Rows> {
        let each = || {
            let parts = parts.iter();
            parts.flat_map(|(one, params)| one.changes.iter().map(|change| (change, *params)))
        };
        let together = Together::of_batch(&Vec::from_iter(each().map(|one| one.0)), kind, &None)?;
        let all = each().enumerate().map(|(place, (change, params))| {
            Bound::new(change, None, together.timestamp_of(call), Env::of(params)).map_err(
                |error| change.at.with_position()(error).within(format!("statement {}", place + 1)),
            )
        });
        together.commit(call, &all.collect::<Result<Vec<_>>>()?)
    }

    #[cfg(feature = "server")]
    pub(super) fn is_conditional(&self) -> bool {
        self.together.conditions.is_some()
    }

    /// The table of the first change, and how that finds its rows.
    #[cfg(feature = "server")]
    pub(super) fn target(&self) -> Option<(&Table, Option<&Restrictions>)> {
        let Change { table, body, .. } = self.changes.first()?;
        Some((table, if let change::Body::Known(edits) = body { Some(&edits.keys) } else { None }))
    }
}

impl Together {
    fn new(changes: &[&Change], extent: Extent) -> Self {
        let reads_first = changes.iter().any(|change| change.reads_first());
        Self { conditions: Conditions::plan(changes, extent), reads_first }
    }

    fn of_batch(changes: &[&Change], kind: BatchKind, of_batch: &Option<Expr>) -> Result<Self> {
        let all = Self::new(changes, Extent::Batch);
        let Some(first) = changes.first() else {
            return Ok(all);
        };
        let counts = match kind {
            BatchKind::Counter => true,
            BatchKind::Logged => false,
            BatchKind::Unlogged => first.table.holds_counters(),
        };
        for change @ Change { table, timestamp, at, .. } in changes {
            at.require(
                table.holds_counters() == counts,
                "counters change in a COUNTER BATCH, and nothing else does",
            )?;
            at.require(
                of_batch.is_none() || timestamp.is_none(),
                "a TIMESTAMP is for the batch or for its statements, not for both",
            )?;
            at.require(of_batch.is_none() || !counts, "a batch of counters takes no TIMESTAMP")?;
            if all.conditions.is_some() {
                at.require(of_batch.is_none(), "a batch with IF takes its own TIMESTAMP")?;
                at.require(!change.lists_rows(), "a batch with IF takes no IN")?;
                let is_same = table.full_name() == first.table.full_name();
                at.require(is_same, "a batch with IF stays in one table")?;
            }
        }
        Ok(all)
    }

    /// Under an `IF`, the client's clock has no say.
    fn timestamp_of(&self, call: Call<'_>) -> Option<i64> {
        call.timestamp.filter(|_| self.conditions.is_none())
    }

    #[inline]
    fn commit(&self, call: Call<'_>, all: &[Bound<'_>]) -> Result<Rows> {
        let registry = &*call.db.registry;
        if self.conditions.is_some() {
            Conditions::partition(all)?;
        }
        let options = WriteOptions {
            durability: registry.store.config().durability,
            stamping: Stamping::Shared,
            syncer: call.syncer,
        };
        let mut batch = WriteBatch::default();
        // The engine calls back with one row. `PreImage` reads any others.
        let first = all.iter().filter(|_| self.reads_first).find_map(|bound| {
            let statics = || bound.partitions.first().map(|partition| partition.to_static());
            Some((&*bound.entry.tree, bound.rows.first().cloned().or_else(statics)?))
        });
        let Some((tree, key)) = first else {
            Stage { registry, before: None, is_conditional: false, batch: &mut batch }
                .add_all(all)?;
            return registry
                .store
                .write(batch, &mut [], options, TxnMode::Wait)
                .map(|()| Rows::none());
        };

        let select = &|selection: &mut Selection| {
            self.conditions.iter().for_each(|conditions| conditions.select(selection));
            all.iter().for_each(|bound| bound.select(selection));
        };
        let mut refusal = None;
        let mut decide = |row: Option<LiveRow<'_>>, now, batch: &mut WriteBatch| {
            let before = PreImage { at_hand: (tree.id, &key, row), select, now };
            refusal = self
                .conditions
                .as_ref()
                .map(|conditions| conditions.refusal(all, &before))
                .transpose()?
                .flatten();
            match refusal {
                Some(_) => Err(Error::new(ErrorKind::ConditionFailed, "the IF does not hold")),
                None => Stage {
                    registry,
                    before: Some(&before),
                    is_conditional: self.conditions.is_some(),
                    batch,
                }
                .add_all(all),
            }
        };
        let others = all.iter().map(|bound| &*bound.entry.tree).filter(|other| other.id != tree.id);
        let also_reads = &Vec::from_iter(others);
        let write = ConditionalWrite {
            at: batch.savepoint(),
            tree,
            key: key.as_row_key(),
            select: Some(select),
            also_reads,
            decide: &mut decide,
        };
        let committed = registry.store.write(batch, &mut [write], options, TxnMode::Wait);
        match (committed, refusal) {
            (Err(error), Some(refusal)) if error.kind() == ErrorKind::ConditionFailed => {
                Ok(refusal)
            }
            (outcome, _) => outcome.map(|()| {
                self.conditions.as_ref().map_or_else(Rows::none, |_| Conditions::success())
            }),
        }
    }
}
