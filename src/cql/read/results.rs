//! Turns matching rows into result rows: groups, aggregates, selectors and limits.

use super::matches::{Match, Matches};
use super::paging_state::PagingState;
use super::select::Grouping;
use crate::cql::expr::{Accumulator, Aggregate, Env, Typed};
use crate::cql::params::Param;
use crate::cql::rows::{Borrower, Source, Trace, Values, lend_values};
use crate::error::Result;
use crate::row::Direction;
use crate::schema::keys::EncodedKey;
use crate::schema::projection::ColumnBatch;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) in_all: usize,
    pub(super) per_partition: usize,
}

pub(super) struct Results {
    matches: Matches,
    params: Vec<Param>,
    limits: Limits,
    reached: PagingState,
    /// An aggregate of all rows has been given.
    is_done: bool,
    /// The first row of the next group.
    waiting: Option<Match>,
}

impl Results {
    pub(super) fn new(mut matches: Matches, params: Vec<Param>, limits: Limits) -> Self {
        match matches.query.grouping {
            Grouping::None if limits.in_all == usize::MAX => {}
            // The first row comes without a slice.
            Grouping::None => matches.expect(limits.in_all - 1),
            Grouping::All | Grouping::By(_) => matches.expect(usize::MAX),
        }
        let reached = PagingState { key: EncodedKey::default(), given: 0, given_in_partition: 0 };
        Self { matches, params, limits, reached, is_done: false, waiting: None }
    }

    pub(super) fn resume(&mut self, paging_state: PagingState) {
        self.matches.resume(paging_state.key.clone());
        self.reached = paging_state;
    }

    fn has_ended(&self) -> bool {
        self.is_done || self.reached.given >= self.limits.in_all
    }

    /// The next row that the limit of its partition has room for.
    fn next_match(&mut self) -> Result<Option<Match>> {
        loop {
            let row = match self.waiting.take() {
                Some(row) => Some(row),
                None => self.matches.next()?,
            };
            let row = match row {
                Some(row) if self.limits.per_partition < usize::MAX => row,
                row => return Ok(row),
            };
            let PagingState { key, given_in_partition, .. } = &mut self.reached;
            if key.as_row_key().partition() != row.partition() {
                *given_in_partition = 0;
            }
            if *given_in_partition < self.limits.per_partition {
                *given_in_partition += 1;
                return Ok(Some(row));
            }
            self.matches.skip(row.partition());
        }
    }

    /// `PER PARTITION LIMIT` counts whole groups, but `DISTINCT` leaves a partition one row even for
    /// an aggregate.
    fn next_in_group(&mut self) -> Result<Option<Match>> {
        if self.matches.query.is_distinct { self.next_match() } else { self.matches.next() }
    }

    fn env<'a>(&'a self, row: &'a Match) -> Env<'a> {
        Env { inputs: &row.inputs, ..Env::of(&self.params) }
    }

    fn are_grouped(&self, one: &Match, other: &Match) -> Result<bool> {
        let Grouping::By(terms) = &self.matches.query.grouping else {
            return Ok(true);
        };
        for Typed { expr, of } in terms {
            let (one, other) = (expr.eval(self.env(one))?, expr.eval(self.env(other))?);
            if of.compare_or_null(one.as_deref(), other.as_deref()).is_ne() {
                return Ok(false);
            }
        }
        Ok(one.partition() == other.partition())
    }

    /// Aggregates `first` and the rows of its group. A plain column shows its value in `first`.
    fn group(&mut self, first: Option<Match>) -> Result<Values> {
        let query = self.matches.query.clone();
        let mut totals: Vec<_> = query.aggregates.iter().map(|_| Accumulator::default()).collect();
        let add = |totals: &mut [Accumulator], env: Env<'_>| -> Result<()> {
            for (total, one) in totals.iter_mut().zip(&query.aggregates) {
                if let Some(value) = one.argument.expr.eval(env)? {
                    total.add(one.kind, &one.argument.of, &value)?;
                }
            }
            Ok(())
        };
        if let Some(first) = &first {
            add(&mut totals, self.env(first))?;
            self.reached.key = first.key.clone();
            let is_by_partition =
                matches!(&query.grouping, Grouping::By(terms) if terms.is_empty());
            let takes_batches = (is_by_partition || matches!(query.grouping, Grouping::All))
                && query.direction == Direction::Forward
                && query.aggregates.iter().all(Aggregate::takes_batches);
            loop {
                if takes_batches {
                    self.matches.aggregate_slices(
                        &mut totals,
                        is_by_partition.then_some(&mut self.reached.key),
                    )?;
                }
                let Some(row) = self.next_in_group()? else { break };
                if !self.are_grouped(first, &row)? {
                    self.waiting = Some(row);
                    break;
                }
                add(&mut totals, self.env(&row))?;
                self.reached.key = row.key;
            }
        }
        let totals = totals.into_iter().zip(&query.aggregates);
        let totals = totals.map(|(total, one)| total.finish(one.kind, &one.argument.of));
        let aggregates = totals.collect::<Result<Values>>()?;
        let inputs = first.map_or_else(|| query.decoder.blank(), |first| first.inputs);
        query.evaluate(Env { params: &self.params, inputs: &inputs, aggregates: &aggregates })
    }
}

impl Source for Results {
    fn next(&mut self) -> Result<Option<Values>> {
        if self.has_ended() {
            return Ok(None);
        }
        self.reached.given += 1;
        let row = self.next_match()?;
        let query = &self.matches.query;
        match (&query.grouping, row) {
            (Grouping::All, first) => {
                self.is_done = true;
                self.group(first).map(Some)
            }
            (_, None) => Ok(None),
            (Grouping::By(_), first) => self.group(first).map(Some),
            (Grouping::None, Some(row)) => {
                self.reached.key = row.key;
                query.result_of(row.inputs, Env::of(&self.params)).map(Some)
            }
        }
    }

    fn count(&self, trace: &mut Trace) {
        self.matches.count(trace);
    }

    fn lend(&mut self, most: usize, take: Borrower<'_>) -> Result<usize> {
        if !self.matches.is_verbatim() || self.has_ended() {
            return Ok(lend_values(self.next()?, take));
        }
        let most = most.min(self.limits.in_all - self.reached.given);
        let lent = self.matches.pass(
            most,
            #[inline(always)]
            |query, number, row| {
                query
                    .decoder
                    .lend_row(row, &query.columns, |place, value| take(number, place, value))
            },
        )?;
        self.reached.given += lent;
        Ok(lent)
    }

    fn lend_batch(&mut self, most: usize) -> Result<Option<&ColumnBatch>> {
        if !self.matches.is_verbatim() || self.has_ended() {
            return Ok(None);
        }
        let batch = self.matches.pass_batch(most.min(self.limits.in_all - self.reached.given))?;
        Ok(batch.inspect(|batch| self.reached.given += batch.len()))
    }

    #[cfg(feature = "server")]
    fn put_next(&mut self, out: &mut Vec<u8>) -> Result<bool> {
        if !self.matches.is_verbatim() || self.has_ended() {
            return Ok(crate::cql::rows::put_values(self.next()?, out));
        }
        self.reached.given += 1;
        let put = self.matches.pass(1, |query, _, row| {
            self.reached.key.set(row.0);
            query.decoder.put_row(row, out)
        });
        Ok(put? == 1)
    }

    #[cfg(feature = "server")]
    fn paging_state(&self) -> Option<Vec<u8>> {
        if self.has_ended() { None } else { self.reached.to_bytes(&self.matches.query.table) }
    }
}
