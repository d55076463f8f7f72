//! `SELECT`. Rows flow from a `walk` through `matches` to `results`, one at a time.

mod inputs;
mod lookup;
mod matches;
mod order;
mod results;
mod select;
mod walk;

use std::sync::Arc;

pub(super) use inputs::{Decoder, Input, Inputs, Times};
pub(super) use walk::{Leg, Legs, Walk};

use self::lookup::Lookup;
use self::matches::{Matches, Sieve};
use self::order::Merged;
use self::results::{Limits, Results};
use self::select::{Grouping, Order};
use super::catalog::{Catalog, Table};
use super::expr::{Aggregate, Env, Expr};
use super::params::Param;
use super::position::Position;
use super::restrictions::{Check, Keys, Reach, Restriction, Restrictions};
use super::rows::{ResultRow, Rows, Source, Trace, Values};
use super::session::Interrupter;
use crate::db::Db;
use crate::error::{Error, ErrorKind, Result};
use crate::row::Direction;
use crate::tree::Moment;
use crate::value::{Field, Value};

/// Each of the partitions that `ORDER BY` merges holds blocks in memory.
const MAX_MERGED_PARTITIONS: usize = 1024;
/// Cassandra's limit.
const MAX_NEAREST: usize = 1000;

pub(super) struct Query {
    pub(super) columns: Arc<[Field]>,
    /// Of `SELECT JSON`: the members of its objects.
    as_json: Option<Arc<[Field]>>,
    /// Whether each row has columns of its own, as `*` of a dynamic table does.
    has_own_columns: bool,
    table: Table,
    restrictions: Restrictions,
    reach: Reach,
    access: Arc<str>,
    /// Whether `=` and `IN` give whole primary keys.
    names_rows: bool,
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
    /// For each partition, and in all.
    limits: [Option<Expr>; 2],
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
        (db, interrupter): (&Db, &Interrupter),
        catalog: &Catalog,
        params: Vec<Param>,
        at: Position,
    ) -> Result<Rows> {
        let env = Env::of(&params);
        let limits = Limits {
            per_partition: if self.is_distinct { 1 } else { limit_of(&self.limits[0], env)? },
            in_all: limit_of(&self.limits[1], env)?,
        };
        let sieve = self.sieve(env)?;
        let results = |(moment, legs), params, limits| {
            let walk = Walk::new((self.table.entry.clone(), moment), legs, self.direction);
            let matches = Matches::new(self.clone(), (walk, sieve.clone()), interrupter.clone());
            Results::new(matches, params, limits)
        };
        let mut trace = Trace { access: Some(self.access.clone()), ..Trace::default() };
        let (mut ready, mut unread) = (None, None::<Box<dyn Source>>);
        match &self.order {
            Order::Stored => {
                let route = self.route((db, catalog), (env, interrupter))?;
                let is_one_row = matches!(&route.1, Legs::Listed(legs) if matches!(legs.as_slice(), [Leg::Row(_)]));
                let mut results = results(route, params, limits);
                if is_one_row && self.as_json.is_none() {
                    ready = results.next()?;
                    results.count(&mut trace);
                } else {
                    unread = Some(Box::new(results));
                }
            }
            Order::Merged(columns) => {
                let partitions = self.restrictions.partitions(&self.table.schema.keys, env)?;
                if partitions.len() > MAX_MERGED_PARTITIONS {
                    let message =
                        format_args!("ORDER BY merges up to {MAX_MERGED_PARTITIONS} partitions");
                    return Err(at.error(ErrorKind::TooLarge, message));
                }
                let moment = self.moment(db, catalog)?;
                let each = partitions.into_iter().map(|partition| {
                    let legs = self.legs(Keys::from_buf([partition]), env)?;
                    Ok(results((moment.clone(), legs), params.clone(), limits))
                });
                let (each, by) = (each.collect::<Result<_>>()?, (columns.clone(), self.direction));
                unread = Some(Box::new(Merged::new(each, by, limits.in_all)));
            }
            Order::Nearest(target, measure) => {
                let enough = format!("ANN OF needs a LIMIT of at most {MAX_NEAREST}");
                at.require(limits.in_all <= MAX_NEAREST, enough)?;
                let target = target.owned(env)?.ok_or_else(|| at.invalid("ANN OF null"))?;
                let route = self.route((db, catalog), (env, interrupter))?;
                let mut all = results(route, params, Limits { in_all: usize::MAX, ..limits });
                let best = order::nearest(&mut all, (measure, &target), limits.in_all)?;
                all.count(&mut trace);
                unread = Some(Box::new(best.into_iter()));
            }
        }
        if let Some(columns) = &self.as_json {
            let (columns, are_spread) = (columns.clone(), self.has_own_columns);
            unread = unread.map(|rows| Box::new(AsJson { rows, columns, are_spread }) as _);
        }
        let has_own_columns = self.has_own_columns && self.as_json.is_none();
        Ok(Rows { columns: Some(self.columns.clone()), has_own_columns, ready, unread, trace, at })
    }

    fn sieve(&self, env: Env<'_>) -> Result<Option<Arc<Sieve>>> {
        if self.filters.is_empty() && self.restrictions.tokens.is_empty() {
            return Ok(None);
        }
        let checks = self.filters.iter().map(|(filter, places)| Check::new(filter, places, env));
        let has_tokens = !self.restrictions.tokens.is_empty();
        if has_tokens && !self.table.schema.keys.token_order {
            return Err(Error::invalid("the table is in the order of its keys, not of token()"));
        }
        let tokens = has_tokens.then(|| self.restrictions.token_range(env)).transpose()?;
        Ok(Some(Arc::new(Sieve { checks: checks.collect::<Result<_>>()?, tokens })))
    }

    fn moment(&self, db: &Db, catalog: &Catalog) -> Result<Moment> {
        match &self.table.entry {
            Some(entry) => {
                entry.tree.check_exists()?;
                Ok(entry.tree.moment(&db.registry.engine.clock))
            }
            None => super::describe::system_rows(&db.registry, catalog, &self.table),
        }
    }

    /// When the table is read, and where.
    fn route(
        &self,
        (db, catalog): (&Db, &Catalog),
        (env, interrupter): (Env<'_>, &Interrupter),
    ) -> Result<(Moment, Legs)> {
        if self.reach.names_partitions {
            let partitions = self.restrictions.partitions(&self.table.schema.keys, env)?;
            let legs = self.legs(partitions, env)?;
            return Ok((self.moment(db, catalog)?, legs));
        }
        if let Some(asked) = &self.reach.index {
            let trees = [&*self.table.own_entry()?.tree, &*asked.0.own_entry()?.tree];
            trees.iter().try_for_each(|tree| tree.check_exists())?;
            let [of_table, of_index] = db.registry.engine.snapshot_of(trees);
            let whole = (&self.table, &self.restrictions);
            if let Some(lookup) = Lookup::start(whole, (asked, of_index), (env, interrupter))? {
                return Ok((of_table, Legs::Indexed(Box::new(lookup))));
            }
        }
        let scan = Leg::Range(self.restrictions.token_range(env)?);
        Ok((self.moment(db, catalog)?, Legs::from_iter([scan])))
    }

    /// The static row of each partition, then its rows in the order asked for.
    fn legs(&self, partitions: Keys, env: Env<'_>) -> Result<Legs> {
        let layout = &*self.table.schema.keys;
        let is_simple =
            !self.reads_statics && !self.restrictions.clustering.iter().any(Restriction::is_list);
        if self.names_rows && is_simple {
            return Ok(self
                .restrictions
                .rows(layout, partitions, env)?
                .into_iter()
                .map(Leg::Row)
                .collect());
        }
        let mut legs = Vec::new();
        let mut add = |partition: &crate::schema::keys::EncodedKey, mut rows: Vec<Leg>| {
            if self.direction == Direction::Backward {
                rows.reverse();
            }
            legs.extend(self.reads_statics.then(|| Leg::Row(partition.to_static())));
            legs.append(&mut rows);
        };
        if self.names_rows {
            let mut all = self.restrictions.rows(layout, partitions, env)?;
            for rows in
                all.chunk_by_mut(|a, b| a.as_row_key().partition() == b.as_row_key().partition())
            {
                rows.sort_by(|one, other| one.bytes().cmp(other.bytes()));
                add(&rows[0], rows.iter().cloned().map(Leg::Row).collect());
            }
        } else {
            let slices = self.restrictions.slices(layout, &partitions, env)?;
            for (partition, slices) in partitions.iter().zip(slices) {
                add(partition, slices.into_iter().map(Leg::Range).collect());
            }
        }
        Ok(Legs::from_iter(legs))
    }
}

/// `SELECT JSON`: each row as one text.
struct AsJson {
    rows: Box<dyn Source>,
    columns: Arc<[Field]>,
    are_spread: bool,
}

impl Source for AsJson {
    fn next(&mut self) -> Result<Option<Values>> {
        Ok(self.rows.next()?.map(|values| {
            let row = ResultRow { columns: self.columns.clone(), values };
            let row = if self.are_spread { row.spread() } else { row };
            vec![Some(Value::Text(row.to_json()))]
        }))
    }

    fn count(&self, trace: &mut Trace) {
        self.rows.count(trace);
    }
}
