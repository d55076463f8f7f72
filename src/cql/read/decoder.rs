//! Turns a stored row into the inputs of a statement.

use std::sync::Arc;

use crate::cql::expr::{Env, Input, Inputs, Times, Use};
use crate::error::Result;
use crate::row::{Cell, ColumnId, LiveRow, RowKey, Selection, Slot};
use crate::schema::derivation::{Derivation, Rule, Source};
use crate::schema::elements::{add_element, field_position, key_path};
use crate::schema::projection::Wanted;
use crate::schema::{DYNAMIC, Schema, view_row};
use crate::time::Millis;
use crate::value::{Value, ValueRef};

/// Decodes the inputs from rows, and nothing else.
pub(in crate::cql) struct Decoder {
    pub(super) schema: Arc<Schema>,
    pub(super) len: usize,
    /// The places of the partition key's columns and of the clustering key's.
    keys: Option<[Vec<Option<usize>>; 2]>,
    /// The user bytes of any key, where all are alike.
    key_bytes: Option<usize>,
    /// Each with its place among the inputs. Sorted by column.
    pub(super) cells: Vec<(ColumnId, usize, Input)>,
    /// Where each input comes from, if all are columns with one cell each.
    sources: Option<Vec<Source>>,
    uses: Vec<Use>,
}

impl Decoder {
    pub(in crate::cql) fn new(schema: &Arc<Schema>, inputs: Inputs) -> Self {
        let (inputs, uses) = inputs.into_parts();
        let len = inputs.len();
        let mut keys =
            [schema.partition_key(), schema.clustering_key()].map(|key| vec![None; key.len()]);
        let mut cells = Vec::new();
        let plain = |input: &Input| match input {
            Input::Value(one) if !one.is_dynamic() && !one.column.is_thawed() => Some(one.source),
            _ => None,
        };
        let sources = inputs.iter().map(plain).collect();
        for (place, input) in inputs.into_iter().enumerate() {
            let source = match &input {
                Input::Value(column) | Input::Times(column, _) => column.source,
                Input::Undeclared => Source::Cell(DYNAMIC),
            };
            match source {
                Source::Partition(at) => keys[0][at] = Some(place),
                Source::Clustering(at) => keys[1][at] = Some(place),
                Source::Cell(id) => cells.push((id, place, input)),
            }
        }
        cells.sort_by_key(|&(id, ..)| id);
        let keys = (cells.len() < len).then_some(keys);
        let key_bytes = schema.keys.one_size().filter(|_| !schema.may_have_static_rows());
        Self { schema: schema.clone(), len, keys, key_bytes, cells, sources, uses }
    }

    /// Lists the inputs as the columns of a batch, and says whether they can be that.
    pub(super) fn list_columns(&self, wanted: &mut Vec<Wanted>) -> bool {
        wanted.extend(self.sources.iter().flatten().copied().map(Wanted::Plain));
        self.sources.is_some()
    }

    /// Whether it reads so few of the columns that a block's others had better stay unread.
    pub(super) fn is_projection(&self) -> bool {
        2 * self.cells.len() < self.schema.columns().len()
    }

    fn is_of_view(&self) -> bool {
        matches!(self.schema.derivation, Some(Derivation { rule: Rule::View(_), .. }))
    }

    /// Selects the cells that its inputs need.
    pub(super) fn select(&self, env: Env<'_>, selection: &mut Selection) {
        if self.is_of_view() {
            return selection.add(view_row::AMENDMENTS);
        }
        self.schema.exclude_dropped(selection);
        for (column, place, input) in &self.cells {
            let whole = match input {
                Input::Value(own) | Input::Times(own, _) => own.slot(),
                Input::Undeclared => Slot { column: *column, path: None },
            };
            for Use { element, .. } in self.uses.iter().filter(|own| own.place == *place) {
                let path = element
                    .as_ref()
                    .and_then(|(key, of)| Some(key_path(of, &*key.eval(env).ok()??)));
                selection.add(Slot { path: path.as_deref().or(whole.path), ..whole });
            }
        }
    }

    pub(in crate::cql) fn blank(&self) -> Vec<Option<Value>> {
        vec![None; self.len]
    }

    /// Gives the bytes of all of the key's values.
    #[inline]
    pub(in crate::cql) fn read_key(
        &self,
        key: RowKey<'_>,
        to: &mut [Option<Value>],
    ) -> Result<usize> {
        self.lend_key(key, |place, value| to[place] = Some(value.into()))
    }

    #[inline(always)]
    pub(super) fn lend_key(
        &self,
        key: RowKey<'_>,
        take: impl FnMut(usize, ValueRef<'_>),
    ) -> Result<usize> {
        let Some([partition, clustering]) = &self.keys else {
            return Ok(self.key_bytes.unwrap_or_else(|| self.schema.keys.user_bytes(key)));
        };
        let clustering = if key.is_static() { &[] } else { clustering.as_slice() };
        self.schema.keys.lend_values(key, [partition, clustering], take)
    }

    /// Gives the bytes of the values read, if the row is there: the cells of a dropped column
    /// do not keep it.
    pub(in crate::cql) fn read_cells(
        &self,
        row: LiveRow<'_>,
        to: &mut [Option<Value>],
    ) -> Result<Option<usize>> {
        let (mut is_there, mut bytes, amended) = (self.is_of_view(), 0, &mut Vec::new());
        let row = if is_there { view_row::cells_of(row, amended)? } else { Some(row) };
        let Some(row) = row else { return Ok(None) };
        let mut cells = row.cells();
        while let Some(cell) = cells.next()? {
            let id = cell.slot.column;
            is_there = is_there || id == ColumnId::MARKER || self.schema.knows(id);
            let wanted = &self.cells[self.cells.partition_point(|&(other, ..)| other < id)..];
            for (_, place, input) in wanted.iter().take_while(|&&(other, ..)| other == id) {
                self.read_cell(input, &cell, row.now, &mut to[*place])?;
                bytes += cell.value.len();
            }
        }
        Ok(is_there.then_some(bytes))
    }

    fn read_cell(
        &self,
        input: &Input,
        cell: &Cell<'_>,
        now: Millis,
        to: &mut Option<Value>,
    ) -> Result<()> {
        match input {
            Input::Value(column) | Input::Times(column, _)
                if column.is_dynamic() && column.slot() != cell.slot => {}
            Input::Value(_) => {
                if let Some((_, stored)) = self.schema.read_cell(cell)? {
                    stored.add_to(to, cell)?;
                }
            }
            Input::Times(column, times) if column.column.is_thawed() => {
                let mut element = None;
                add_element(column.value_type(), &mut element, cell)?;
                if let Value::Map(entries) = to.get_or_insert(Value::Map(Vec::new())) {
                    let position = cell.slot.path.and_then(|path| field_position(path).ok());
                    let key = match element {
                        Some(Value::Set(mut items)) => items.pop(),
                        Some(Value::Map(mut entries)) => entries.pop().map(|(key, _)| key),
                        Some(Value::User(_)) => position.map(|at| Value::Int(at as i32)),
                        _ => Some(Value::Int(entries.len() as i32)),
                    };
                    entries.extend(key.zip(time_of(cell, *times, now).or(Some(Value::Int(0)))));
                }
            }
            Input::Times(_, times) => *to = time_of(cell, *times, now),
            Input::Undeclared => {
                if let Some((name, stored)) = self.schema.read_cell(cell)?
                    && let Value::User(cells) = to.get_or_insert(Value::User(Vec::new()))
                {
                    let mut value = None;
                    stored.add_to(&mut value, cell)?;
                    cells.push((name.into(), value));
                }
            }
        }
        Ok(())
    }
}

fn time_of(cell: &Cell<'_>, times: Times, now: Millis) -> Option<Value> {
    match times {
        Times::Written => Some(Value::BigInt(cell.stamp.parts().0)),
        Times::Left => {
            let seconds = cell.end.seconds_after(now)?;
            Some(Value::Int(i32::try_from(seconds).unwrap_or(i32::MAX)))
        }
    }
}
