//! Keeps a table's indexes and views in step with it.
//!
//! The engine shows each changed row as it was and as it will be, inside the commit. What differs
//! between the entries of the two is written in that same commit, whatever API the write came from.
//! Time can only take cells from a row, so each entry expires with the cell that it stands on.

use std::sync::Arc;

use super::Entry;
use super::keys::Keys;
use crate::error::Result;
use crate::row::{
    Cell, ColumnId, LiveRow, MergedRow, RowKey, Selection, Slot, WriteKind, WriteTime,
};
use crate::schema::derivation::{
    Condition, Derivation, Index, Rule, Source, Terms, View, lets_through,
};
use crate::schema::elements::add_element;
use crate::schema::keys::{EncodedKey, KeyBuffer, put_sortable};
use crate::schema::{Schema, view_row};
use crate::storage::IndexMaintainer;
use crate::storage::{Destination, WriteBatch};
use crate::time::Millis;
use crate::value::{Type, Value};

/// An index keeps only so much of a term. Queries check each row that it leads to.
const TERM_BYTES: usize = 1024;

pub(super) struct Indexes {
    pub base: Arc<Entry>,
    pub derived: Vec<Arc<Entry>>,
}

/// A row of an index or a view.
struct Derived {
    key: EncodedKey,
    end: Millis,
    contents: Vec<u8>,
}

impl IndexMaintainer for Indexes {
    fn maintain(
        &self,
        key: RowKey<'_>,
        states: [Option<LiveRow<'_>>; 2],
        now: Millis,
        out: &mut WriteBatch,
    ) -> Result<()> {
        let schema = self.base.schema.load();
        let rows = BaseRow::read_both(&schema, key, states)?;
        for entry in self.derived.iter().filter(|entry| entry.tree.check_exists().is_ok()) {
            let [old, new] = derive_both(entry, &rows)?;
            write_difference(entry, (&old, &new), now, out)?;
        }
        Ok(())
    }

    fn select(&self, selection: &mut Selection) {
        self.base.schema.load().exclude_dropped(selection);
        for own in self.derived.iter().map(|entry| entry.schema.load()) {
            let Some(Derivation { rule: Rule::View(view), .. }) = &own.derivation else { continue };
            for source in &view.key {
                if let &Source::Cell(column) = source {
                    selection.add(Slot { column, path: None });
                }
            }
        }
    }

    fn maintain_cells(
        &self,
        key: RowKey<'_>,
        states: [Option<LiveRow<'_>>; 2],
        now: Millis,
        out: &mut WriteBatch,
    ) -> Result<bool> {
        let schema = self.base.schema.load();
        let rows = BaseRow::read_both(&schema, key, states)?;
        for entry in self.derived.iter().filter(|entry| entry.tree.check_exists().is_ok()) {
            let own = entry.schema.load();
            let [old, new] = derive_both(entry, &rows)?;
            match own.derivation.as_ref().map(|derivation| &derivation.rule) {
                Some(Rule::Index(index)) if are_entries_certain(&schema, index, &old, &new) => {
                    write_difference(entry, (&old, &new), now, out)?
                }
                Some(Rule::View(_)) if amend_view_row(entry, &old, &new, out)? => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}

fn derive_both(entry: &Entry, rows: &[Option<BaseRow<'_>>; 2]) -> Result<[Vec<Derived>; 2]> {
    let own = entry.schema.load();
    let [old, new] = rows.each_ref().map(|row| match row {
        Some(row) => row.derive(&own, &entry.keys).map_err(|error| entry.with_table(error)),
        None => Ok(Vec::new()),
    });
    Ok([old?, new?])
}

/// Whether the entries of some of a row's cells tell how the index changes. Other cells may stand behind the same entry,
/// which cannot matter if that stays as it is, or never expires from now on.
fn are_entries_certain(schema: &Schema, index: &Index, old: &[Derived], new: &[Derived]) -> bool {
    let only_gains =
        old.iter().all(|entry| find(new, entry).is_some_and(|own| own.end == entry.end))
            && new.iter().all(|entry| entry.end == Millis::NEVER || find(old, entry).is_some());
    let is_cut_short = |entry: &Derived| entry.key.bytes().len() >= TERM_BYTES;
    only_gains
        || has_term_per_cell(schema, index) && !old.iter().chain(new).any(is_cut_short)
        || planted!(SharedEntryTakenForOwn)
}

/// Writes a view's row just the cells that are new, and returns whether that will do. It does not if the row may move
/// or expire, or if an amendment would outlive its cell: those would pile up.
fn amend_view_row(
    entry: &Entry,
    old: &[Derived],
    new: &[Derived],
    out: &mut WriteBatch,
) -> Result<bool> {
    let ([old], [new]) = (old, new) else { return Ok(old.is_empty() && new.is_empty()) };
    if old.key.bytes() != new.key.bytes() || [old.end, new.end] != [Millis::NEVER; 2] {
        return Ok(false);
    }
    let [had, has] =
        [MergedRow::of([&old.contents[..]])?.cells, MergedRow::of([&new.contents[..]])?.cells];
    let place = |cells: &[Cell<'_>], cell: &Cell<'_>| {
        cells.binary_search_by_key(&cell.slot, |own| own.slot).ok()
    };
    let changed: Vec<_> =
        has.iter().filter(|cell| place(&had, cell).is_none_or(|at| had[at] != **cell)).collect();
    if had.iter().any(|cell| place(&has, cell).is_none())
        || changed.iter().any(|cell| cell.end != Millis::NEVER)
    {
        return Ok(false);
    }
    if !changed.is_empty() {
        let to = Destination { key_user_bytes: 0, ..entry.destination(&new.key) };
        out.write_row(to, WriteKind::Update, WriteTime::default(), |out| {
            changed.into_iter().for_each(|cell| view_row::amend(cell, out));
            out.count_as_derived();
            Ok(())
        })?;
    }
    Ok(true)
}

/// Whether no two cells of a row can give the index the same term.
fn has_term_per_cell(schema: &Schema, index: &Index) -> bool {
    let column = schema.column_at(index.source).filter(|_| matches!(index.source, Source::Cell(_)));
    column.is_some_and(|column| match column.value_type() {
        Type::List(_) => !column.is_thawed(),
        Type::Map(..) => !column.is_thawed() || index.terms != Terms::Values,
        _ => true,
    })
}

fn find<'a>(rows: &'a [Derived], wanted: &Derived) -> Option<&'a Derived> {
    let at = rows.binary_search_by_key(&wanted.key.bytes(), |row| row.key.bytes());
    at.ok().map(|at| &rows[at])
}

/// Both lists are in the order of their keys.
fn write_difference<'r>(
    entry: &Entry,
    (old, new): (&'r [Derived], &'r [Derived]),
    now: Millis,
    out: &mut WriteBatch,
) -> Result<()> {
    // No user wrote these bytes, so they count as amplification.
    let destination = |key| Destination { key_user_bytes: 0, ..entry.destination(key) };
    for gone in old.iter().filter(|row| find(new, row).is_none()) {
        out.write_row(destination(&gone.key), WriteKind::Delete, WriteTime::default(), |_| Ok(()))?;
    }
    for row in new {
        let is_current = |old: &Derived| {
            old.contents == row.contents && (old.end == row.end || planted!(EntryKeepsOldExpiry))
        };
        if !find(old, row).is_some_and(is_current) {
            let ttl_millis = (row.end != Millis::NEVER).then(|| row.end.0 - now.0);
            out.write_row(
                destination(&row.key),
                WriteKind::Replace,
                WriteTime { stamp: None, ttl_millis },
                |out| {
                    out.set(Slot::MARKER, Some(&row.contents));
                    out.count_as_derived();
                    Ok(())
                },
            )?;
        }
    }
    Ok(())
}

struct BaseRow<'a> {
    schema: &'a Schema,
    key: RowKey<'a>,
    partition: Vec<Value>,
    clustering: Vec<Value>,
    cells: Vec<Cell<'a>>,
    /// When its last cell expires.
    end: Millis,
}

impl<'a> BaseRow<'a> {
    fn read_both(
        schema: &'a Schema,
        key: RowKey<'a>,
        states: [Option<LiveRow<'a>>; 2],
    ) -> Result<[Option<Self>; 2]> {
        let [before, after] =
            states.map(|row| row.map_or(Ok(None), |row| Self::read(schema, key, row)));
        Ok([before?, after?])
    }

    /// `None` if it has no live cells but of columns that were dropped.
    fn read(schema: &'a Schema, key: RowKey<'a>, row: LiveRow<'a>) -> Result<Option<Self>> {
        let (mut stored, mut cells) = (row.cells(), Vec::new());
        while let Some(cell) = stored.next()? {
            cells.extend(schema.knows(cell.slot.column).then_some(cell));
        }
        let Some(end) = cells.iter().map(|cell| cell.end).max() else { return Ok(None) };
        let partition = schema.keys.decode_partition(key)?;
        let clustering =
            if key.is_static() { Vec::new() } else { schema.keys.decode_clustering(key)? };
        Ok(Some(Self { schema, key, partition, clustering, cells, end }))
    }

    fn derive(&self, own: &Schema, keys: &Keys) -> Result<Vec<Derived>> {
        match own.derivation.as_ref().map(|derivation| &derivation.rule) {
            Some(Rule::Index(index)) => self.index_entries(index),
            Some(Rule::View(view)) => Ok(self.view_row(view, own, keys)?.into_iter().collect()),
            None => Ok(Vec::new()),
        }
    }

    /// A column's value and when that ends; for one that is not frozen, each element as a value.
    fn values(&self, source: Source) -> Result<Vec<(Value, Millis)>> {
        let of_key = |value: Option<&Value>| value.map(|value| (value.clone(), self.end));
        let id = match source {
            Source::Partition(at) => return Ok(Vec::from_iter(of_key(self.partition.get(at)))),
            Source::Clustering(at) => return Ok(Vec::from_iter(of_key(self.clustering.get(at)))),
            Source::Cell(id) => id,
        };
        let Some(column) = self.schema.column_at(source) else { return Ok(Vec::new()) };
        let mut values = Vec::new();
        for cell in self.cells.iter().filter(|cell| cell.slot.column == id) {
            let mut value = None;
            match column.is_thawed() {
                true => add_element(column.value_type(), &mut value, cell)?,
                false => value = Some(Value::decode(column.value_type(), cell.value)?),
            }
            values.extend(value.map(|value| (value, cell.end)));
        }
        Ok(values)
    }

    fn index_entries(&self, index: &Index) -> Result<Vec<Derived>> {
        let column = self.schema.column_at(index.source).filter(|_| index.terms != Terms::None);
        let Some(column) = column else { return Ok(Vec::new()) };
        let (of, mut entries) = (column.order(), Vec::new());
        for (value, end) in self.values(index.source)? {
            let term = match (index.terms, of, &value) {
                (
                    Terms::Values,
                    Type::List(of) | Type::Set(of),
                    Value::List(one) | Value::Set(one),
                ) => term_of(one.iter().map(|item| (&**of, item))),
                (terms, Type::Map(key, value), Value::Map(one)) if terms != Terms::Whole => {
                    let keys = one.iter().map(|(k, _)| (&**key, k));
                    let values = one.iter().map(|(_, v)| (&**value, v));
                    let keys = keys.filter(|_| terms != Terms::Values);
                    term_of(keys.chain(values.filter(|_| terms != Terms::Keys)))
                }
                _ => term_of([(of, &value)]),
            };
            let key = EncodedKey::of_index_entry(&term, self.key);
            entries.push(Derived { key, end, contents: Vec::new() });
        }
        // A term that a list has twice lasts as long as either.
        entries.sort_by(|a, b| a.key.bytes().cmp(b.key.bytes()).then(b.end.cmp(&a.end)));
        if planted!(RepeatedTermEndsEarly) {
            entries.sort_by(|a, b| (a.key.bytes(), a.end).cmp(&(b.key.bytes(), b.end)));
        }
        entries.dedup_by(|a, b| a.key.bytes() == b.key.bytes());
        Ok(entries)
    }

    fn view_row(&self, view: &View, own: &Schema, keys: &Keys) -> Result<Option<Derived>> {
        if self.key.is_static() || !view.conditions.iter().all(|each| self.meets(each)) {
            return Ok(None);
        }
        let (mut values, mut end) = (Vec::new(), self.end);
        for &source in &view.key {
            let Some((value, its_end)) = self.values(source)?.pop() else { return Ok(None) };
            values.push(value);
            if !planted!(ViewRowOutlivesKey) {
                end = end.min(its_end);
            }
        }
        let (partition, clustering) = values.split_at(own.partition_key().len());
        let (mut key, mut contents) = (EncodedKey::default(), Vec::new());
        keys.encode_row((&partition, &clustering), &mut key)?;
        let is_kept = |id| id == ColumnId::MARKER || own.knows(id) || view.has_all_columns;
        let cells = self.cells.iter().filter(|cell| is_kept(cell.slot.column)).copied().collect();
        MergedRow { deletion: None, cells }.encode(&mut contents);
        Ok(Some(Derived { key, end, contents }))
    }

    fn meets(&self, Condition { sources, allows, bounds }: &Condition) -> bool {
        let mut bytes = KeyBuffer::new();
        for &source in sources {
            let value = match source {
                Source::Partition(at) => self.partition.get(at),
                Source::Clustering(at) => self.clustering.get(at),
                Source::Cell(_) => None,
            };

            let Some((column, value)) = self.schema.column_at(source).zip(value) else {
                return false;
            };
            put_sortable(column.order(), value, &mut bytes);
        }
        bounds.iter().any(|bound| lets_through(*allows, bytes[..].cmp(bound)))
    }
}

/// What an index stores for these values.
pub(crate) fn term_of<'a>(parts: impl IntoIterator<Item = (&'a Type, &'a Value)>) -> KeyBuffer {
    let mut term = KeyBuffer::new();
    parts.into_iter().for_each(|(of, value)| put_sortable(of, value, &mut term));
    term.truncate(TERM_BYTES);
    term
}
