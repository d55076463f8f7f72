//! The `IF`s of a statement or a batch together, and the answer that they give.

use std::collections::btree_map::{BTreeMap, Entry};

use super::change::Change;
use super::condition::Requirement;
use super::pre_image::PreImage;
use super::stage::Bound;
use crate::cql::catalog::{Placed, Table};
use crate::cql::expr::{Input, Inputs};
use crate::cql::read::Decoder;
use crate::cql::restrictions::rows_of;
use crate::cql::rows::{Rows, Values};
use crate::error::{Error, Result};
use crate::row::{LiveRow, RowKey, Selection, Slot};
use crate::schema::keys::EncodedKey;
use crate::value::{Field, Type, Value};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Extent {
    Statement,
    Batch,
}

pub(super) struct Conditions {
    table: Table,
    /// What a refusal shows, which takes in every column that is tested.
    shown: Vec<Placed>,
    /// Starts with the columns shown.
    decoder: Decoder,
    /// The places of the inputs that are not looked at.
    unread: Vec<usize>,
    /// Whether it is a lone `IF EXISTS`, whose refusal has no row to show.
    is_presence: bool,
}

fn applied(is_applied: bool, columns: &[Placed], rows: Vec<Values>) -> Rows {
    let fields = columns.iter().map(|one| Field::new(&one.column.name, one.value_type().clone()));
    let fields = [Field::new("[applied]", Type::Boolean)].into_iter().chain(fields);
    let flagged = |row: Values| [vec![Some(Value::Boolean(is_applied))], row].concat();
    Rows::of(fields.collect(), rows.into_iter().map(flagged).collect())
}

impl Conditions {
    /// `None` if no change has an `IF`.
    pub(super) fn plan(changes: &[&Change], extent: Extent) -> Option<Self> {
        let all = || changes.iter().filter_map(|change| change.requirement.as_ref());
        all().next()?;
        let table = changes.first()?.table.clone();
        let mut wanted = match extent {
            _ if all().any(|one| one.existence().is_some()) => table.columns(),
            Extent::Batch => table.primary_key().collect(),
            Extent::Statement => Vec::new(),
        };
        for one in all() {
            let mut tested: Vec<_> =
                one.conditions().iter().map(|one| one.column.clone()).collect();
            tested.sort_by_key(Placed::is_shared);
            wanted.append(&mut tested);
        }
        let (mut inputs, mut shown) = (Inputs::default(), Vec::new());
        for column in wanted {
            if inputs.place_of(Input::Value(column.clone())) == shown.len() {
                shown.push(column);
            }
        }
        // Cassandra looks at the columns that are tested, and at those of the kind that is changed,
        // static or not. It shows the others as null, and they do not make a row exist.
        let is_read = |column: &Placed| {
            let is_changed = |change: &&Change| match column.is_shared() {
                true => change.touches_statics() && change.requirement.is_some(),
                false => change.touches_rows(),
            };
            changes.iter().any(is_changed)
                || all().flat_map(Requirement::conditions).any(|one| one.column == *column)
        };
        let mut unread = Vec::new();
        for column in table.columns().into_iter().filter(|column| !column.is_key()) {
            let place = inputs.place_of(Input::Value(column.clone()));
            unread.extend((!is_read(&column)).then_some(place));
        }
        if table.schema.is_dynamic() {
            inputs.place_of(Input::Undeclared);
        }
        let is_presence = extent == Extent::Statement
            && all().all(|one| one.existence() == Some(true))
            && !table.schema.has_statics();
        Some(Self {
            is_presence,
            decoder: Decoder::new(&table.schema, inputs),
            table,
            shown,
            unread,
        })
    }

    pub(super) fn select(&self, selection: &mut Selection) {
        let shown = self.shown.iter().filter(|column| !column.is_key() && !self.is_presence);
        shown.for_each(|column| selection.add(column.slot()));
    }

    pub(super) fn success() -> Rows {
        applied(true, &[], vec![Vec::new()])
    }

    /// The one partition that all the changes are in.
    pub(super) fn partition<'a>(all: &'a [Bound<'_>]) -> Result<&'a EncodedKey> {
        let mut partitions = all.iter().flat_map(|bound| &bound.partitions);
        let is_one = all.iter().all(|bound| bound.partitions.len() == 1 && bound.rows.len() <= 1);
        match partitions.next() {
            Some(first) if is_one && partitions.all(|other| other.bytes() == first.bytes()) => {
                Ok(first)
            }
            _ => Err(Error::invalid("a batch with IF stays in one partition, and has no IN")),
        }
    }

    /// Gives the answer to a write that is refused, or `None` if every condition holds.
    pub(super) fn refusal(&self, all: &[Bound<'_>], before: &PreImage<'_>) -> Result<Option<Rows>> {
        let (entry, partition) = (self.table.own_entry()?, Self::partition(all)?);
        let read = |key: &EncodedKey, start: &Option<Values>| {
            before.read(entry, key, |row| match row {
                Some(row) => self.decode(key.as_row_key(), row, start),
                None => Ok(None),
            })
        };
        let static_key = partition.to_static();
        let statics =
            if self.table.schema.has_statics() { read(&static_key, &None)? } else { None };
        let mut rows = BTreeMap::new();
        let mut existence = BTreeMap::new();
        let mut holds = true;
        for bound in all {
            let Some(requirement) = &bound.change.requirement else {
                continue;
            };
            let asked = requirement.existence();
            let is_of_row = requirement.tests_rows() || asked.is_some();
            let key = bound.rows.first().filter(|_| is_of_row);
            let row = match key {
                Some(key) => match rows.entry(key.bytes()) {
                    Entry::Occupied(known) => &*known.into_mut(),
                    Entry::Vacant(unread) => &*unread.insert(read(key, &statics)?),
                },
                None => &statics,
            };
            let tests_statics = requirement.conditions().iter().any(|one| one.column.is_shared());
            for tested in
                [key.map(EncodedKey::bytes)].into_iter().chain(tests_statics.then_some(None))
            {
                bound.change.at.require(
                    *existence.entry(tested).or_insert(asked) == asked,
                    "a batch asks one of IF EXISTS, IF NOT EXISTS and IF conditions of a row",
                )?;
            }
            holds &= asked.is_none_or(|is_there| is_there == row.is_some());
            for condition in requirement.conditions() {
                let from = if condition.column.is_shared() { &statics } else { row };
                let place = self.shown.iter().position(|column| *column == condition.column);
                let value = from.as_ref().zip(place).and_then(|(row, place)| row[place].as_ref());
                holds &= condition.holds(value, bound.env)?;
            }
        }
        if holds {
            return Ok(None);
        }
        let mut found: Vec<Values> = match rows.is_empty() {
            // Static columns alone were tested, and the first row stands for the partition.
            true => {
                let range = rows_of(&entry.keys, partition);
                Vec::from_iter(
                    before.first(entry, &range, |key, row| self.decode(key, row, &statics))?,
                )
            }
            false => rows.into_values().flatten().collect(),
        };
        if found.is_empty() {
            found.extend(statics);
        }
        Ok(Some(match found.is_empty() {
            true => applied(false, &[], vec![Vec::new()]),
            false => applied(false, &self.shown, found),
        }))
    }

    fn decode(
        &self,
        key: RowKey<'_>,
        row: LiveRow<'_>,
        statics: &Option<Values>,
    ) -> Result<Option<Values>> {
        let mut values = self.decoder.blank();
        self.decoder.read_cells(row, &mut values)?;
        self.unread.iter().for_each(|&place| values[place] = None);
        if values.iter().all(Option::is_none) && row.get(Slot::MARKER)?.is_none() {
            return Ok(None);
        }
        self.decoder.read_key(key, &mut values)?;
        values.truncate(self.shown.len());
        for (value, shared) in values.iter_mut().zip(statics.iter().flatten()) {
            *value = value.take().or_else(|| shared.clone());
        }
        Ok(Some(values))
    }
}
