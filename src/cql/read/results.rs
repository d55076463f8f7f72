//! Turns matching rows into result rows: groups, aggregates, selectors and limits.

use super::matches::{Match, Matches};
use super::select::Grouping;
use crate::cql::expr::{Accumulator, Env, Expr, Typed};
use crate::cql::params::Param;
use crate::cql::rows::{Source, Trace, Values};
use crate::error::Result;
use crate::schema::keys::KeyBuffer;

#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub(super) in_all: usize,
    pub(super) per_partition: usize,
}

pub(super) struct Results {
    matches: Matches,
    params: Vec<Param>,
    limits: Limits,
    /// The partition of the last result, and how many it has given.
    partition: (KeyBuffer, usize),
    /// The first row of the next group.
    waiting: Option<Match>,
}

fn evaluate(all: &[Expr], env: Env<'_>) -> Result<Values> {
    all.iter().map(|expr| expr.owned(env)).collect()
}

impl Results {
    pub(super) fn new(matches: Matches, params: Vec<Param>, limits: Limits) -> Self {
        Self { matches, params, limits, partition: Default::default(), waiting: None }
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
            if self.partition.0 != row.partition {
                self.partition = (row.partition.clone(), 0);
            }
            self.partition.1 += 1;
            if self.partition.1 <= self.limits.per_partition {
                return Ok(Some(row));
            }
            self.matches.skip(&row.partition);
        }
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
        Ok(one.partition == other.partition)
    }

    /// Aggregates `first` and the rows of its group. A plain column shows its value in `first`.
    fn group(&mut self, first: Option<Match>) -> Result<Values> {
        let query = self.matches.query.clone();
        let mut totals: Vec<_> = query.aggregates.iter().map(|_| Accumulator::default()).collect();
        let mut add = |env: Env<'_>| -> Result<()> {
            for (total, one) in totals.iter_mut().zip(&query.aggregates) {
                if let Some(value) = one.argument.expr.eval(env)? {
                    total.add((one.kind, &one.argument.of), &value)?;
                }
            }
            Ok(())
        };
        if let Some(first) = &first {
            add(self.env(first))?;
            while let Some(row) = self.matches.next()? {
                if !self.are_grouped(first, &row)? {
                    self.waiting = Some(row);
                    break;
                }
                add(self.env(&row))?;
            }
        }
        let totals = totals.into_iter().zip(&query.aggregates);
        let totals = totals.map(|(total, one)| total.finish((one.kind, &one.argument.of)));
        let aggregates = totals.collect::<Result<Values>>()?;
        let inputs = first.map_or_else(|| query.decoder.blank(), |first| first.inputs);
        evaluate(
            &query.outputs,
            Env { params: &self.params, inputs: &inputs, aggregates: &aggregates },
        )
    }
}

impl Source for Results {
    fn next(&mut self) -> Result<Option<Values>> {
        if self.limits.in_all == 0 {
            return Ok(None);
        }
        self.limits.in_all -= 1;
        let row = self.next_match()?;
        let query = &self.matches.query;
        match (&query.grouping, row) {
            (Grouping::All, first) => {
                self.limits.in_all = 0;
                self.group(first).map(Some)
            }
            (_, None) => Ok(None),
            (Grouping::By(_), first) => self.group(first).map(Some),
            (Grouping::None, Some(row)) => {
                query.result_of(row.inputs, Env::of(&self.params)).map(Some)
            }
        }
    }

    fn count(&self, trace: &mut Trace) {
        self.matches.count(trace);
    }
}
