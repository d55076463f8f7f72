//! `SELECT`. Rows flow from a `scanner` through `matches` to `results`, one at a time.

mod decoder;
mod entries;
mod lookup;
mod matches;
mod order;
mod paging_state;
mod point;
mod raw;
mod results;
mod route;
mod scanner;
mod select;
mod split;

use std::sync::Arc;

pub(super) use decoder::Decoder;
pub(super) use scanner::{KeySpan, KeySpans, Scanner};

use self::matches::{Matches, RowFilter};
use self::order::Merged;
use self::paging_state::PagingState;
use self::results::{Limits, Results};
use self::select::{Grouping, Order};
use super::call::Call;
use super::catalog::{Catalog, Table};
use super::expr::{Aggregate, Env, Expr};
use super::params::Param;
use super::position::Position;
use super::restrictions::{AccessPath, Check, Keys, Restriction, Restrictions};
use super::rows::{ResultRow, Rows, Source, Trace, Values};
use crate::error::{Error, ErrorKind, Result};
use crate::row::Direction;
use crate::storage::ReadState;
use crate::value::{Field, Value};

/// Each of the partitions that `ORDER BY` merges holds blocks in memory.
const MAX_MERGED_PARTITIONS: usize = 1024;
/// Cassandra's limit.
const MAX_NEAREST: usize = 1000;

/// A `SELECT` that has been checked against the schema.
pub(super) struct Query {
    pub(super) columns: Arc<[Field]>,
    /// Of `SELECT JSON`: the members of its objects.
    as_json: Option<Arc<[Field]>>,
    /// Whether each row has columns of its own, as `*` of a dynamic table does.
    has_own_columns: bool,
    pub(super) table: Table,
    pub(super) restrictions: Restrictions,
    access_path: AccessPath,
    /// For [`Trace::access`].
    access: Arc<str>,
    /// Whether `=` and `IN` give whole primary keys.
    names_rows: bool,
    /// Whether [`Self::read_one`] serves.
    is_one_row: bool,
    /// Whether its rows can be handed on as they are stored.
    is_verbatim: bool,
    /// Whether nothing restricts the rows within a partition.
    takes_whole_partitions: bool,
    reads_statics: bool,
    /// What the keys that are read do not see to, with the places of its columns.
    filters: Vec<(Restriction, Vec<usize>)>,
    decoder: Decoder,
    outputs: Vec<Expr>,
    /// Whether the outputs are the first inputs as they stand.
    shows_inputs: bool,
    aggregates: Vec<Aggregate>,
    grouping: Grouping,
    is_distinct: bool,
    direction: Direction,
    order: Order,
    per_partition_limit: Option<Expr>,
    limit: Option<Expr>,
}

fn limit_of(limit: &Option<Expr>, env: Env<'_>) -> Result<usize> {
    let Some(limit) = limit.as_ref().filter(|limit| !limit.is_unset(env)) else {
        return Ok(usize::MAX);
    };
    match limit.owned(env)? {
        Some(Value::Int(limit @ 1..)) => Ok(limit as usize),
        _ => Err(Error::invalid("a LIMIT is a number from 1 up")),
    }
}

impl Query {
    pub(super) fn run(
        self: &Arc<Self>,
        call: Call<'_>,
        catalog: &Catalog,
        params: Vec<Param>,
        at: Position,
    ) -> Result<Rows> {
        let env = Env::of(&params);
        let limits = Limits {
            per_partition: if self.is_distinct {
                1
            } else {
                limit_of(&self.per_partition_limit, env)?
            },
            in_all: limit_of(&self.limit, env)?,
        };
        let mut rows = Rows::none();
        (rows.columns, rows.at) = (Some(self.columns.clone()), at);
        rows.has_own_columns = self.spreads();
        rows.trace.access = Some(self.access.clone());
        match &self.table.entry {
            Some(entry)
                if self.is_one_row && call.paging_state.is_none() && call.split.is_none() =>
            {
                let clock = call.db.registry.store.clock();
                rows.ready = self.read_one(entry, clock, env, &mut rows.trace)?;
            }
            _ => {
                let source = self.start(call, catalog, params, limits, &mut rows.trace)?;
                rows.unread = Some(match self.as_json.clone() {
                    Some(columns) => Box::new(AsJson {
                        rows: source,
                        columns,
                        has_own_columns: self.has_own_columns,
                    }),
                    None => source,
                });
            }
        }
        Ok(rows)
    }

    /// Whether its rows end in a value beyond its columns, which holds columns of their own.
    #[inline]
    pub(super) fn spreads(&self) -> bool {
        self.has_own_columns && self.as_json.is_none()
    }

    /// `trace` takes what is read before the first row is asked for.
    fn start(
        self: &Arc<Self>,
        call: Call<'_>,
        catalog: &Catalog,
        params: Vec<Param>,
        limits: Limits,
        trace: &mut Trace,
    ) -> Result<Box<dyn Source>> {
        let env = Env::of(&params);
        let filter = self.filter(call, env)?;
        let paging_state = match (call.paging_state, &self.order) {
            (None, _) => None,
            (Some(bytes), Order::Stored) => Some(PagingState::from_bytes(bytes, &self.table)?),
            _ => return Err(paging_state::foreign()),
        };
        let results = |(read_state, spans): (ReadState, _), params, limits| {
            let read_state =
                if self.decoder.is_projection() { read_state.for_projection() } else { read_state };
            let scanner = Scanner::new(self.table.entry.clone(), read_state, spans, self.direction);
            let interrupter = call.interrupter.clone();
            let matches = Matches::new(self.clone(), scanner, filter.clone(), interrupter);
            Results::new(matches, params, limits)
        };
        Ok(match &self.order {
            Order::Stored => {
                let route =
                    self.route(call, catalog, env, paging_state.as_ref().map(|at| &at.key))?;
                let mut results = Box::new(results(route, params, limits));
                paging_state.into_iter().for_each(|paging_state| results.resume(paging_state));
                results
            }
            Order::Merged(columns) => {
                let partitions = self.restrictions.partitions(&self.table, env)?;
                if partitions.len() > MAX_MERGED_PARTITIONS {
                    let message =
                        format_args!("ORDER BY merges up to {MAX_MERGED_PARTITIONS} partitions");
                    return Err(Error::new(ErrorKind::TooLarge, message));
                }
                let read_state = self.read_state(call, catalog)?;
                let each = partitions.into_iter().map(|partition| {
                    let spans = self.spans(Keys::from_buf([partition]), env)?;
                    Ok(results(
                        (read_state.clone(), KeySpans::from_iter(spans)),
                        params.clone(),
                        limits,
                    ))
                });
                let each = each.collect::<Result<_>>()?;
                Box::new(Merged::new(each, columns.clone(), self.direction, limits.in_all))
            }
            Order::Nearest(target, measure) => {
                if limits.in_all > MAX_NEAREST {
                    return Err(Error::invalid(format_args!(
                        "ANN OF needs a LIMIT of at most {MAX_NEAREST}"
                    )));
                }
                let target = target
                    .owned(env)?
                    .ok_or_else(|| Error::invalid("ANN OF needs a vector, not null"))?;
                let route = self.route(call, catalog, env, None)?;
                let mut all = results(route, params, Limits { in_all: usize::MAX, ..limits });
                let best = order::nearest(&mut all, *measure, &target, limits.in_all)?;
                all.count(trace);
                Box::new(best.into_iter())
            }
        })
    }

    /// Whether its work is in proportion to the rows that it gives.
    #[cfg(feature = "server")]
    pub(super) fn is_brief(&self) -> bool {
        self.access_path.names_partitions
            && self.filters.is_empty()
            && matches!((&self.grouping, &self.order), (Grouping::None, Order::Stored))
    }

    fn filter(&self, call: Call<'_>, env: Env<'_>) -> Result<Option<Arc<RowFilter>>> {
        let has_tokens = !self.restrictions.tokens.is_empty();
        if has_tokens && !self.table.schema.keys.token_order {
            return Err(Error::invalid("the table is in the order of its keys, not of token()"));
        }
        let may_stray = (has_tokens || call.split.is_some()) && self.access_path.names_partitions;
        if self.filters.is_empty() && !may_stray {
            return Ok(None);
        }
        let checks = self.filters.iter().map(|(filter, places)| Check::new(filter, places, env));
        let stretch = may_stray.then(|| self.stretch(call, env)).transpose()?;
        Ok(Some(Arc::new(RowFilter { checks: checks.collect::<Result<_>>()?, stretch })))
    }

    /// The result of a row that is in no group.
    #[inline]
    fn result_of(&self, mut inputs: Values, env: Env<'_>) -> Result<Values> {
        if self.shows_inputs {
            inputs.truncate(self.outputs.len());
            return Ok(inputs);
        }
        self.evaluate(Env { inputs: &inputs, ..env })
    }

    #[inline]
    fn evaluate(&self, env: Env<'_>) -> Result<Values> {
        self.outputs.iter().map(|output| output.owned(env)).collect()
    }
}

/// `SELECT JSON`: each row as one text.
struct AsJson {
    rows: Box<dyn Source>,
    columns: Arc<[Field]>,
    has_own_columns: bool,
}

impl Source for AsJson {
    fn next(&mut self) -> Result<Option<Values>> {
        Ok(self.rows.next()?.map(|values| {
            let row = ResultRow { columns: self.columns.clone(), values };
            let row = if self.has_own_columns { row.spread() } else { row };
            vec![Some(Value::Text(row.to_json()))]
        }))
    }

    fn count(&self, trace: &mut Trace) {
        self.rows.count(trace);
    }

    #[cfg(feature = "server")]
    fn paging_state(&self) -> Option<Vec<u8>> {
        self.rows.paging_state()
    }
}
