//! Turns changes, with their values bound, into the mutations of one commit.

use std::collections::BTreeMap;
use std::time::Duration;

use super::change::{Body, Change, Edits, Kind};
use super::edit::{Context, Edit, Operation};
use super::pre_image::PreImage;
use crate::cql::catalog::{MAX_TTL_SECONDS, Table};
use crate::cql::expr::{Env, Expr};
use crate::cql::restrictions::Keys;
use crate::error::{Error, Result};
use crate::row::{ColumnId, LiveRow, RowBuilder, Selection, Slot, WriteKind, WriteTime};
use crate::schema::keys::EncodedKey;
use crate::storage::{TableId, WriteBatch};
use crate::table::{Entry, Registry, caller_stamp};
use crate::time::Millis;
use crate::value::{Type, Value};

/// A change whose table, keys and times are known.
pub(super) struct Bound<'a> {
    pub(super) change: &'a Change,
    pub(super) entry: &'a Entry,
    pub(super) env: Env<'a>,
    from_json: Option<Box<Edits>>,
    timing: WriteTime,
    pub(super) partitions: Keys,
    pub(super) rows: Keys,
}

fn timing(
    table: &Table,
    [ttl, timestamp]: [Option<&Expr>; 2],
    of_client: Option<i64>,
    env: Env<'_>,
) -> Result<WriteTime> {
    let given = |expr: Option<&Expr>| {
        expr.filter(|expr| !expr.is_unset(env)).map(|expr| expr.owned(env)).transpose()
    };
    let ttl = match given(ttl)? {
        None => table.schema.default_ttl,
        Some(None | Some(Value::Int(0))) => None,
        Some(Some(Value::Int(seconds @ 1..=MAX_TTL_SECONDS))) => {
            Some(Duration::from_secs(seconds.unsigned_abs().into()))
        }
        _ => {
            return Err(Error::invalid(format_args!(
                "a TTL is from 0 to {MAX_TTL_SECONDS} seconds"
            )));
        }
    };
    let stamp = match given(timestamp)? {
        // Drivers send their time with every write, also to tables that keep their own.
        None => (of_client.filter(|_| table.schema.takes_timestamps && !table.holds_counters()))
            .map(|micros| caller_stamp(&table.schema, micros))
            .transpose()?,
        Some(Some(Value::BigInt(micros))) => Some(caller_stamp(&table.schema, micros)?),
        Some(_) => return Err(Error::invalid("a TIMESTAMP cannot be null")),
    };
    Ok(WriteTime { stamp, ttl_millis: ttl.map(Millis::count) })
}

impl<'a> Bound<'a> {
    pub(super) fn new(
        change: &'a Change,
        of_batch: Option<&Expr>,
        of_client: Option<i64>,
        env: Env<'a>,
    ) -> Result<Self> {
        let table = &change.table;
        let times = [change.ttl.as_ref(), change.timestamp.as_ref().or(of_batch)];
        let mut bound = Self {
            change,
            entry: table.own_entry()?,
            env,
            from_json: None,
            timing: timing(table, times, of_client, env)?,
            partitions: Keys::new(),
            rows: Keys::new(),
        };
        if let Body::Json(json, omitted) = &change.body {
            let edits = Edits::of_json(table, json, *omitted, env, change.at)?;
            bound.from_json = Some(Box::new(edits));
        }
        if let Some(edits) = bound.edits() {
            let layout = &table.schema.keys;
            let partitions = edits.keys.partitions(table, env)?;
            let mut rows = Keys::new();
            if edits.names_rows {
                rows.extend(partitions.iter().cloned());
                edits.keys.extend_to_rows(layout, &mut rows, env)?;
            }
            (bound.partitions, bound.rows) = (partitions, rows);
        }
        Ok(bound)
    }

    /// Selects the cells that its edits read. In a batch over several tables those of one are harmless in another.
    pub(super) fn select(&self, selection: &mut Selection) {
        self.change.table.schema.exclude_dropped(selection);
        let edits =
            self.edits().into_iter().flat_map(|all| all.of_rows.iter().chain(&all.of_statics));
        edits.filter(|edit| edit.reads_first()).for_each(|edit| selection.add(edit.column.slot()));
    }

    pub(super) fn edits(&self) -> Option<&Edits> {
        match &self.change.body {
            Body::Known(edits) => Some(edits),
            Body::Json(..) => self.from_json.as_deref(),
        }
    }
}

/// The new value of each counter. A batch may add to one several times.
type Counts<'a> = BTreeMap<(TableId, Vec<u8>, ColumnId), (&'a Bound<'a>, EncodedKey, i64)>;

/// Appends mutations to a commit's batch.
pub(super) struct Stage<'a> {
    pub(super) registry: &'a Registry,
    /// There if any change reads first.
    pub(super) before: Option<&'a PreImage<'a>>,
    /// Under an `IF`, partitions and ranges are deleted just before the commit's other writes.
    pub(super) is_conditional: bool,
    pub(super) batch: &'a mut WriteBatch,
}

impl Stage<'_> {
    pub(super) fn add_all<'b>(&mut self, all: &'b [Bound<'b>]) -> Result<()> {
        let mut counts = Counts::new();
        for bound in all {
            self.add(bound, &mut counts).map_err(bound.change.at.with_position())?;
        }
        for ((.., column), (bound, key, count)) in counts {
            self.push(bound, &key, |out| {
                out.set(Slot { column, path: None }, Some(&Value::BigInt(count).to_bytes()));
                Ok(())
            })?;
        }
        Ok(())
    }

    fn add<'b>(&mut self, bound: &'b Bound<'b>, counts: &mut Counts<'b>) -> Result<()> {
        let Some(edits) = bound.edits() else {
            return Ok(());
        };
        if edits.kind == Kind::DeleteRows {
            return self.delete(bound, edits);
        }
        if !edits.of_statics.is_empty() {
            // As in Cassandra, they are changed once for each row that is named.
            for key in if edits.names_rows { &bound.rows } else { &bound.partitions } {
                self.edit(bound, &key.to_static(), Kind::Update, &edits.of_statics, counts)?;
            }
        }
        if edits.kind == Kind::Insert || !edits.of_rows.is_empty() {
            for key in &bound.rows {
                self.edit(bound, key, edits.kind, &edits.of_rows, counts)?;
            }
        }
        Ok(())
    }

    fn edit<'b>(
        &mut self,
        bound: &'b Bound<'b>,
        key: &EncodedKey,
        kind: Kind,
        edits: &[Edit],
        counts: &mut Counts<'b>,
    ) -> Result<()> {
        let before = self.before.filter(|_| edits.iter().any(Edit::reads_first));
        let mut write = |before: Option<LiveRow<'_>>| {
            let context = Context { registry: self.registry, env: bound.env, before };
            let mut only_counts = !edits.is_empty();
            for edit in edits {
                match &edit.operation {
                    Operation::Count(by, sign) => {
                        count(bound, key, edit, by, *sign, context, counts)?
                    }
                    _ => only_counts = false,
                }
            }
            if only_counts {
                return Ok(());
            }
            if bound.edits().is_some_and(|all| all.overlap) {
                return edits
                    .iter()
                    .try_for_each(|edit| self.push(bound, key, |out| edit.write(context, out)));
            }
            self.push(bound, key, |out| {
                if kind == Kind::Insert {
                    out.set(Slot::MARKER, Some(&[]));
                }
                edits.iter().try_for_each(|edit| edit.write(context, out))
            })
        };
        match before {
            Some(before) => before.read(bound.entry, key, write),
            None => write(None),
        }
    }

    fn push(
        &mut self,
        bound: &Bound<'_>,
        key: &EncodedKey,
        fill: impl FnOnce(&mut RowBuilder<'_>) -> Result<()>,
    ) -> Result<()> {
        bound.entry.write_row(self.batch, key, (WriteKind::Update, bound.timing), fill)?;
        // A commit that is too large is refused before it has filled the memory.
        self.batch.check_size()
    }

    fn delete(&mut self, bound: &Bound<'_>, edits: &Edits) -> Result<()> {
        let is_one_row = edits.names_rows && !edits.keys.clustering.is_empty();
        let effect =
            if self.is_conditional && !is_one_row { WriteKind::Replace } else { WriteKind::Delete };
        for key in &bound.rows {
            bound.entry.write_row(self.batch, key, (effect, bound.timing), |_| Ok(()))?;
        }
        if !edits.names_rows {
            let layout = &bound.change.table.schema.keys;
            let all = match edits.keys.clustering.is_empty() {
                true => bound.partitions.iter().map(|key| vec![key.whole_partition()]).collect(),
                false => edits.keys.slices(layout, &bound.partitions, bound.env)?,
            };
            for (key, ranges) in bound.partitions.iter().zip(all) {
                for range in &ranges {
                    self.batch.delete_range(
                        bound.entry.destination(key),
                        range,
                        effect,
                        bound.timing,
                    )?;
                }
            }
        }
        self.batch.check_size()
    }
}

fn count<'b>(
    bound: &'b Bound<'b>,
    key: &EncodedKey,
    edit: &Edit,
    by: &Expr,
    sign: i64,
    Context { env, before, .. }: Context<'_>,
    counts: &mut Counts<'b>,
) -> Result<()> {
    if by.is_unset(env) {
        return Ok(());
    }
    let Some(Value::BigInt(by)) = by.owned(env)? else {
        return Err(edit.at.invalid("a counter cannot change by null"));
    };
    let cell = before.map(|row| row.get(edit.column.slot())).transpose()?.flatten();
    let stored = match cell.map(|bytes| Value::decode(&Type::Counter, bytes)).transpose()? {
        Some(Value::BigInt(count)) => count,
        _ => 0,
    };
    let place = (bound.entry.tree.id, key.bytes().to_vec(), edit.column.column.id);
    let (.., count) = counts.entry(place).or_insert_with(|| (bound, key.clone(), stored));
    let sum = i64::try_from(i128::from(*count) + i128::from(by) * i128::from(sign));
    *count = sum.map_err(|_| edit.at.invalid(format!("{} would not fit 64 bits", edit.column)))?;
    Ok(())
}
