//! A write to some cells of one row, with the conditions and increments that depend on the row.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use arc_swap::Guard;
use serde::Serialize;
use smallvec::SmallVec;

use super::{Binding, Staging, Target};
use crate::error::{Error, ErrorKind, Malformed, Result};
use crate::row::{ColumnId, LiveRow, RowBuilder, Slot, WriteKind};
use crate::schema::keys::{AsKey, EncodedKey};
use crate::schema::rows::{Kind, Shape, null_slot, serialize_cell};
use crate::schema::{Codec, Place, Schema, Stored};
use crate::value::{AsValue, Type, Value, ValueRef};

/// A write to some cells of a row, from [`Table::update`](super::Table::update). Nothing happens until
/// [`commit`](Self::commit) or [`Batch::update`](super::Batch::update), which also report any error. A value that the
/// row type could not read, such as -1 for a `u32`, is one.
///
/// In a row that was put, the cells expire with the row, or sooner if the handle has a shorter time to live.
/// Only [`ttl`](Self::ttl) lets them outlive it. In any other row they get the handle's time, or the table's.
///
/// ```
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
/// use std::time::Duration;
///
/// let users: widerow::Table<String, ()> = db.table("users").partition_key("name").open()?;
/// users.update("ada", ()).set("city", "London").increment("logins", 1).commit()?;
/// users.update("ada", ()).set("token", "c0ffee").ttl(Duration::from_mins(5)).commit()?;
/// users.update("ada", ()).only_if("city", "London").remove("token").commit()?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[must_use = "an update does nothing until it is committed"]
pub struct Update<'a> {
    pub(super) target: Target<'a>,
    schema: Guard<Arc<Schema>>,
    key: EncodedKey,
    cells: Cells,
    /// What is set in the columns that are static or not frozen.
    values: Vec<(String, Option<Value>)>,
    increments: Vec<(String, i64)>,
    conditions: Vec<Condition>,
    /// In place of the handle's and the row's.
    ttl: Option<Duration>,
    /// The first.
    error: Option<Error>,
}

/// Encoded cells, whose paths and values lie in `bytes`.
#[derive(Default)]
struct Cells {
    bytes: SmallVec<[u8; 128]>,
    list: SmallVec<[(ColumnId, Extent, Extent); 8]>,
}

type Extent = Option<Range<usize>>;

impl Cells {
    fn push(&mut self, slot: Slot<'_>, value: Option<&[u8]>) {
        let [path, value] = [slot.path, value].map(|part| {
            let start = self.bytes.len();
            self.bytes.extend_from_slice(part?);
            Some(start..self.bytes.len())
        });
        self.list.push((slot.column, path, value));
    }

    #[inline]
    fn push_value(&mut self, shape: &Shape, place: Place<'_>, bytes: &[u8]) -> Result<()> {
        self.push(place.slot(), Some(bytes));
        shape.check_cell(place.name(), place.decode(bytes)?)
    }

    /// `null` is the cell that tells `None` from a field's default, or its deletion.
    fn push_absence(&mut self, shape: &Shape, place: Place<'_>, null: Option<&[u8]>) -> Result<()> {
        self.push(place.slot(), None);
        if shape.stores_null(place.name()) {
            self.push(null_slot(place.name()), null);
        }
        shape.check_absence(place.name())
    }

    /// What the last write of a slot has left there.
    fn last_in(&self, slot: Slot<'_>) -> Option<Option<&[u8]>> {
        self.iter().filter(|(other, _)| *other == slot).last().map(|(_, value)| value)
    }

    fn iter(&self) -> impl Iterator<Item = (Slot<'_>, Option<&[u8]>)> {
        let part = |extent: &Extent| extent.clone().map(|range| &self.bytes[range]);
        self.list.iter().map(move |(column, path, value)| {
            (Slot { column: *column, path: part(path) }, part(value))
        })
    }
}

enum Condition {
    RowExists(bool),
    Cell(String, Option<Value>),
}

impl<'a> Update<'a> {
    pub(super) fn new<P, C>(target: Target<'a>, key: (&impl AsKey<P>, &impl AsKey<C>)) -> Self {
        let (entry, mut encoded) = (&target.binding.entry, EncodedKey::default());
        let schema = entry.schema.load();
        let mut error = entry.keys.encode_row(key, &mut encoded).err();
        let has_no_clustering_key = || key.1.try_for_each(|_| Err(Malformed.into())).is_ok();
        if error.is_some() && schema.has_statics() && has_no_clustering_key() {
            encoded = EncodedKey::default();
            error = entry.keys.encode_partition(key.0, &mut encoded).err();
            encoded = encoded.to_static();
        }
        let (cells, values, increments, conditions) = Default::default();
        Self {
            target,
            schema,
            key: encoded,
            cells,
            values,
            increments,
            conditions,
            ttl: None,
            error,
        }
    }

    /// Writes a cell. An update of static columns alone needs no clustering key.
    #[inline]
    pub fn set(mut self, column: &str, value: impl AsValue) -> Self {
        self.set_or_remove(column, Some(value.as_value()));
        self
    }

    /// Writes a cell as a field of a row would be written: for enums, options and nested values.
    pub fn set_serialized(mut self, column: &str, value: &(impl Serialize + ?Sized)) -> Self {
        let shape = &self.target.binding.shape;
        self.change(column, |place, cells, _| {
            check_regular(place)?;
            let (codec, mut checked) = (shape.codec_of(place.name()), Ok(()));
            if !serialize_cell(place, codec, value, |bytes| {
                checked = cells.push_value(shape, place, bytes)
            })? {
                cells.push_absence(shape, place, Some(&[]))?;
            }
            checked
        });
        self
    }

    /// Deletes a cell.
    pub fn remove(mut self, column: &str) -> Self {
        self.set_or_remove(column, None);
        self
    }

    fn set_or_remove(&mut self, name: &str, value: Option<ValueRef<'_>>) {
        let shape = &self.target.binding.shape;
        self.change(name, |place, cells, values| match (place, value) {
            (Place::Declared(column), _) if column.is_static() || column.is_thawed() => {
                let value = value.map(|value| column.conform(value)).transpose()?;
                values.retain(|(other, _)| other != name);
                values.push((name.to_owned(), value));
                Ok(())
            }
            (_, Some(value)) => {
                let mut checked = Ok(());
                place.encode(Stored::Plain(value), |bytes| {
                    checked = cells.push_value(shape, place, bytes)
                })?;
                checked
            }
            (_, None) => cells.push_absence(shape, place, None),
        })
    }

    /// Adds to an integer cell, as [`Table::increment`](super::Table::increment) does.
    pub fn increment(mut self, column: &str, by: i64) -> Self {
        self.increments.push((self.target.binding.shape.column_of(column).to_owned(), by));
        self
    }

    /// Keeps the row in existence even when it has no cells, as a put does.
    pub fn insert(mut self) -> Self {
        self.cells.push(Slot::MARKER, Some(&[]));
        self
    }

    /// Lets the cells of this update expire after `ttl`, or with [`FOREVER`](crate::FOREVER) never. Zero is refused.
    pub fn ttl(mut self, ttl: Duration) -> Self {
        self.ttl = Some(ttl);
        self
    }

    /// Fails the commit, with [`ErrorKind::ConditionFailed`], unless a cell has this value.
    pub fn only_if(self, column: &str, value: impl AsValue) -> Self {
        self.require(Condition::Cell(column.to_owned(), Some(value.as_value().into())))
    }

    /// Fails the commit, with [`ErrorKind::ConditionFailed`], if a cell has any value.
    pub fn only_if_unset(self, column: &str) -> Self {
        self.require(Condition::Cell(column.to_owned(), None))
    }

    /// Fails the commit, with [`ErrorKind::ConditionFailed`], if the row exists.
    pub fn if_absent(self) -> Self {
        self.require(Condition::RowExists(false))
    }

    /// Fails the commit, with [`ErrorKind::ConditionFailed`], unless the row exists.
    pub fn if_present(self) -> Self {
        self.require(Condition::RowExists(true))
    }

    /// Writes the update, whole or not at all.
    pub fn commit(self) -> Result<()> {
        self.target.commit(|staging, _| self.stage(staging, None))
    }

    pub(super) fn commit_increment(self, column: &str, by: i64) -> Result<i64> {
        let sum = Arc::new(AtomicI64::new(0));
        self.target
            .commit(|staging, _| self.increment(column, by).stage(staging, Some(sum.clone())))?;
        Ok(sum.load(Relaxed))
    }

    fn require(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }

    fn change(
        &mut self,
        column: &str,
        write: impl FnOnce(Place<'_>, &mut Cells, &mut Vec<(String, Option<Value>)>) -> Result<()>,
    ) {
        let aliases = self.target.binding.shape.aliases_of(column);
        let column = aliases.map_or(column, |field| field.column);
        // An older value under another of the field's names must not show instead.
        for name in aliases.iter().flat_map(|field| &field.names).filter(|&&name| name != column) {
            self.schema
                .place(name)
                .into_iter()
                .for_each(|place| self.cells.push(place.slot(), None));
        }
        // Increments are applied last, so one that came before must give way here.
        self.increments.retain(|(name, _)| name != column);
        if self.error.is_none() {
            self.error = self
                .schema
                .place(column)
                .and_then(|place| write(place, &mut self.cells, &mut self.values))
                .err();
        }
    }

    /// With `last_sum`, the last increment's result is left there.
    pub(super) fn stage(
        self,
        staging: &mut Staging,
        last_sum: Option<Arc<AtomicI64>>,
    ) -> Result<()> {
        let Self { mut target, schema, key, mut cells, values, increments, conditions, ttl, error } =
            self;
        target.using.ttl = ttl.or(target.using.ttl);
        error.map_or(Ok(()), Err)?;
        let (mut statics, mut thawed) = (Vec::new(), Vec::new());
        for (name, value) in &values {
            let place = schema.place(name)?;
            if place.is_static() { &mut statics } else { &mut thawed }
                .push((place, value.as_ref()));
        }
        let writes_row = !cells.list.is_empty() || !thawed.is_empty();
        if key.as_row_key().is_static()
            && (writes_row || !increments.is_empty() || !conditions.is_empty())
        {
            return Err(Error::mismatch(
                "without a clustering key, only static columns can be set",
            ));
        }
        if !conditions.is_empty() || !increments.is_empty() {
            target.check_no_timestamp()?;
        }
        let (shape, timing) = (&target.binding.shape, target.timing(&schema)?);
        let sole_value = match &shape.kind {
            Kind::Single { column, is_option: false, .. } => Some(schema.place(column)?.slot()),
            _ => None,
        };
        let names_ttl = target.using.ttl.is_some();
        let effect = match sole_value {
            _ if ttl.is_some() => WriteKind::Update,
            Some(_) if names_ttl => WriteKind::Update,
            Some(_) if timing.ttl_millis.is_none() => WriteKind::EditOfSoleValue,
            None if names_ttl && timing.ttl_millis.is_some() => WriteKind::BriefEdit,
            Some(_) | None => WriteKind::Edit,
        };
        // A marker that outlived a sole value would leave a row that cannot be read.
        match sole_value.and_then(|slot| cells.last_in(slot)).map(|value| value.is_some()) {
            Some(false) if cells.last_in(Slot::MARKER).is_none() => cells.push(Slot::MARKER, None),
            Some(true) if names_ttl => cells.push(Slot::MARKER, Some(&[])),
            _ => {}
        }
        let moves_marker = sole_value.is_some() && names_ttl;

        if !conditions.is_empty() {
            let schema = Arc::clone(&schema);
            let tested = conditions.iter().filter_map(|each| match each {
                Condition::Cell(column, _) => Some(column.clone()),
                Condition::RowExists(_) => None,
            });
            staging.defer(
                target,
                &key,
                Some(tested.collect()),
                move |Binding { shape, .. }, _, row, _| {
                    conditions.iter().try_for_each(|each| each.check(&schema, shape, row))
                },
            );
        }
        if writes_row {
            staging.write_row(target, &key, (effect, timing), |out| {
                cells.iter().for_each(|(slot, value)| out.set(slot, value));
                write_values(&thawed, out)
            })?;
        }
        if !statics.is_empty() {
            let how = (WriteKind::Update, timing);
            staging.write_row(target, &key.to_static(), how, |out| write_values(&statics, out))?;
        }
        let changes_row = writes_row || !increments.is_empty();
        for (column, by) in increments {
            check_integer(schema.place(&column)?)?;
            let (schema, last_sum) = (Arc::clone(&schema), last_sum.clone());
            staging.defer(
                target,
                &key,
                Some([column.clone()].into()),
                move |Binding { entry, shape, .. }, key, row, batch| {
                    let place = schema.place(&column)?;
                    let sum = add(shape.place_in(&schema, &column, row.as_ref())?, row, by)?;
                    shape.check_cell(&column, Stored::Plain(ValueRef::BigInt(sum)))?;
                    last_sum.iter().for_each(|last_sum| last_sum.store(sum, Relaxed));
                    entry.write_row(batch, key, (effect, timing), |out| {
                        if moves_marker && shape.reads(&column) {
                            out.set(Slot::MARKER, Some(&[]));
                        }
                        place.encode(Stored::Plain(ValueRef::BigInt(sum)), |bytes| {
                            out.set(place.slot(), Some(bytes))
                        })
                    })
                },
            );
        }
        if changes_row && matches!(shape.kind, Kind::Flattened) {
            // Such a type checks its values only once it has them all.
            staging.defer(target, &key, None, |Binding { entry, shape, .. }, _, row, _| {
                row.map_or(Ok(()), |row| shape.names_shown(&entry.schema.load(), &row).map(drop))
            });
        }
        Ok(())
    }
}

fn write_values(values: &[(Place<'_>, Option<&Value>)], out: &mut RowBuilder<'_>) -> Result<()> {
    values
        .iter()
        .try_for_each(|(place, value)| place.write_or_delete(value.map(Value::as_ref), out))
}

fn check_regular(place: Place<'_>) -> Result<()> {
    match place.is_static() {
        true => {
            Err(Error::mismatch(format_args!("{} is static, and takes only `set`", place.name())))
        }
        false => Ok(()),
    }
}

fn cell_of<'r>(place: Place<'_>, row: Option<LiveRow<'r>>) -> Result<Option<ValueRef<'r>>> {
    check_regular(place)?;
    row.map_or(Ok(None), |row| place.lend(&row))
}

fn check_integer(place: Place<'_>) -> Result<()> {
    use Type::{BigInt, Counter, Int, SmallInt, TinyInt, Varint};
    match place.codec() {
        None | Some(Codec::Plain(TinyInt | SmallInt | Int | BigInt | Varint | Counter)) => Ok(()),
        Some(of) => Err(not_an_integer(place, of)),
    }
}

fn not_an_integer(place: Place<'_>, of: impl std::fmt::Display) -> Error {
    Error::mismatch(format_args!("cannot add to {}, which is of type {of}", place.name()))
}

fn add(place: Place<'_>, row: Option<LiveRow<'_>>, by: i64) -> Result<i64> {
    let value = cell_of(place, row)?.unwrap_or(ValueRef::Int(0));
    let current = value
        .as_integer()
        .ok_or_else(|| not_an_integer(place, value.value_type().unwrap_or(Type::Any)))?;
    let sum = current.saturating_add(by.into());
    let fitting =
        i64::try_from(sum).ok().filter(|&sum| place.conform(ValueRef::BigInt(sum)).is_ok());
    fitting.ok_or_else(|| {
        Error::invalid(format_args!("adding {by} to {current} overflows {}", place.name()))
    })
}

impl Condition {
    fn check(&self, schema: &Schema, shape: &Shape, row: Option<LiveRow<'_>>) -> Result<()> {
        let failure = match self {
            Self::RowExists(wanted) if row.is_some() == *wanted => return Ok(()),
            Self::RowExists(true) => "the row does not exist".to_owned(),
            Self::RowExists(false) => "the row exists".to_owned(),
            Self::Cell(column, expected) => {
                let place = shape.place_in(schema, column, row.as_ref())?;
                let expected =
                    expected.as_ref().map(|value| place.conform(value.as_ref())).transpose()?;
                let expected = expected.as_ref().map(Value::as_ref);
                let found = cell_of(place, row)?;
                // In a dynamic table the two may be integers of different widths.
                let found = found.map(|found| {
                    expected.and_then(|e| found.convert(&e.value_type()?)).unwrap_or(found)
                });
                let is_nan = |value| match value {
                    Some(ValueRef::Float(number)) => f32::is_nan(number),
                    Some(ValueRef::Double(number)) => f64::is_nan(number),
                    _ => false,
                };
                if found == expected || (is_nan(found) && is_nan(expected)) {
                    return Ok(());
                }
                format!("{column} does not have the expected value")
            }
        };
        Err(Error::new(ErrorKind::ConditionFailed, failure))
    }
}

impl std::fmt::Debug for Update<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let table = &self.target.binding.entry.tree.name;
        f.debug_tuple("Update").field(table).finish_non_exhaustive()
    }
}
