//! Writes of whole Rust values, which may not be the whole row.

use super::{Binding, Staging, Target};
use crate::error::{Error, ErrorKind, Result};
use crate::row::{LiveRow, RowBuilder, StoredRow, WriteKind, WriteTime};
use crate::schema::keys::{AsKey, EncodedKey};
use crate::schema::rows::{Kind, RowType};
use crate::storage::{ConditionalWrite, Destination, Savepoint, TxnMode, WriteBatch};
use crate::time::Stamp;

impl Target<'_> {
    /// Whether a put erases every column, be it one that the table gains only later.
    #[inline]
    pub fn replaces(self) -> bool {
        self.using.replaces || matches!(self.binding.shape.kind, Kind::Map { .. })
    }

    /// Commits `new` if the row is `expected`, and otherwise reports a failed condition.
    pub fn swap<P, C, R: RowType + PartialEq>(
        self,
        key: (&impl AsKey<P>, &impl AsKey<C>),
        expected: Option<&R>,
        new: Option<&R>,
    ) -> Result<()> {
        let Binding { registry, entry, .. } = &**self.binding;
        let (mut staging, mut encoded) = (Staging::default(), EncodedKey::default());
        staging.add(self, |staging, target| {
            target.check_no_timestamp()?;
            entry.keys.encode_row(key, &mut encoded)?;
            match new {
                Some(row) => staging.put(target, key, row),
                None => staging.delete(target, key),
            }
        })?;
        let decide = &mut |row: Option<LiveRow<'_>>, _, _: &mut WriteBatch| {
            let row = entry.schema.load().existing(row)?;
            let holds = match (row, expected) {
                (Some(row), Some(expected)) => self.holds(&row, expected, new.is_none()),
                _ => Ok(row.is_none() && expected.is_none()),
            };
            match holds.map_err(|error| entry.with_table(error))? {
                true => Ok(()),
                false => Err(Error::new(ErrorKind::ConditionFailed, "the row has changed")),
            }
        };
        let check = ConditionalWrite {
            at: Savepoint::START,
            select: None,
            also_reads: &[],
            tree: &entry.tree,
            key: encoded.as_row_key(),
            decide,
        };
        staging.commit_after(Some(check), &registry.store, TxnMode::Wait, self.durability())
    }

    fn holds<R: RowType + PartialEq>(
        self,
        row: &LiveRow<'_>,
        expected: &R,
        deletes: bool,
    ) -> Result<bool> {
        let (schema, shape) = (self.binding.entry.schema.load(), &self.binding.shape);
        let found = R::read(&schema, shape, row)?;
        #[expect(clippy::eq_op, reason = "a value that holds a NaN differs from itself")]
        let holds = found == *expected || expected != expected && found.is_same(expected);
        if !holds && !found.eq(&found) && !found.is_same(&R::read(&schema, shape, row)?) {
            return Err(Error::invalid(
                "a row with both a NaN and a set of no fixed order cannot be compared: use a transaction",
            ));
        }
        if holds
            && deletes
            && !self.replaces()
            && let Some(name) = shape.unseen_in(&schema, row)?
        {
            return Err(Error::mismatch(format_args!(
                "the row has a value for {name}, which the row type lacks and would erase unseen: use `replacing`"
            )));
        }
        Ok(holds)
    }
}

impl Staging {
    #[inline]
    pub fn put<P, C, R: RowType>(
        &mut self,
        target: Target<'_>,
        key: (&impl AsKey<P>, &impl AsKey<C>),
        row: &R,
    ) -> Result<()> {
        let Binding { entry, shape, .. } = &**target.binding;
        let (schema, mut encoded) = (entry.schema.load(), EncodedKey::default());
        entry.keys.encode_row(key, &mut encoded)?;
        let effect = if target.replaces() {
            WriteKind::Replace
        } else if shape.covers_up_to == Some(schema.last_column) {
            self.batch.note_known_columns(entry.tree.id, schema.last_column);
            WriteKind::Replace
        } else {
            WriteKind::PartialPut
        };
        let timing = target.timing(&schema)?;
        if effect == WriteKind::PartialPut && matches!(shape.kind, Kind::Flattened) {
            self.delete_replaced_cells(target, &encoded, timing, row)?;
        }
        self.write_row(target, &encoded, (effect, timing), |out| {
            row.write(&schema, shape, effect, out)
        })
    }

    /// Only the stored row tells which cells a flattened type has there, such as the fields of an enum's
    /// former variant. So those are deleted by a step just before its put.
    fn delete_replaced_cells(
        &mut self,
        target: Target<'_>,
        key: &EncodedKey,
        timing: WriteTime,
        row: &impl RowType,
    ) -> Result<()> {
        let Binding { entry, shape, .. } = &**target.binding;
        let mut new = Vec::new();
        let mut out = RowBuilder::begin(&mut new, WriteKind::Replace, WriteTime::default());
        row.write(&entry.schema.load(), shape, WriteKind::Replace, &mut out)?;
        out.finish()?;
        let how = (WriteKind::Update, WriteTime { ttl_millis: None, ..timing });
        self.defer(target, key, None, move |Binding { entry, shape, .. }, key, old, batch| {
            let Some(old) = old else { return Ok(()) };
            let schema = entry.schema.load();
            let new =
                LiveRow { row: StoredRow::parse(&new)?, deleted_through: Stamp::MIN, now: old.now };
            let replaced = shape.cells_replaced(&schema, &old, &new)?;
            if replaced.is_empty() {
                return Ok(());
            }
            batch.write_row(
                Destination { key_user_bytes: 0, ..entry.destination(key) },
                how.0,
                how.1,
                |out| {
                    replaced.into_iter().for_each(|slot| out.set(slot, None));
                    Ok(())
                },
            )
        });
        Ok(())
    }
}
