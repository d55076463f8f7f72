//! `INSERT`, `UPDATE`, `DELETE` and `BATCH`.
//!
//! Each becomes one batch of the engine, so a statement that names many keys is atomic too.

use super::columns;
use super::mutation::{Change, Changes, Effect, Mutation};
use super::{literal, open};
use crate::cql::position::Position;
use crate::cql::syntax::ast::{self, BatchKind, Literal, Using, Write};
use crate::time::Stamp;
use crate::{Batch, Db, Result, Table, Update};

pub(super) fn run(db: &Db, write: &Write) -> Result<()> {
    let mut batch = db.batch();
    if stage(db, &mut batch, write, None)? == Data::Plain {
        batch.share_timestamp();
    }
    batch.commit().map_err(write.table.at.blame())
}

pub(super) fn run_batch(db: &Db, statement: &ast::Batch, at: Position) -> Result<()> {
    let ast::Batch { kind, using, writes } = statement;
    if let Some(ttl) = &using.ttl {
        return Err(ttl.at.invalid("a batch takes no TTL; give one to each statement in it"));
    }
    let mut required = match kind {
        BatchKind::Logged => Some(Data::Plain),
        BatchKind::Counter => Some(Data::Counters),
        BatchKind::Unlogged => None,
    };
    let mut batch = db.batch();
    for write in writes {
        let data = stage(db, &mut batch, write, using.timestamp.as_ref())?;
        if data != *required.get_or_insert(data) {
            let rule = "counters go in a COUNTER BATCH, and nothing else does";
            return Err(write.table.at.invalid(rule));
        }
    }
    if required == Some(Data::Plain) {
        batch.share_timestamp();
    }
    batch.commit().map_err(at.blame())
}

/// Plain writes in a batch share one timestamp, and conflicts among them are settled by value.
/// Increments must instead see one another, so the two kinds never meet in a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Data {
    Plain,
    Counters,
}

/// Checks a write and adds it to `batch`.
fn stage(
    db: &Db,
    batch: &mut Batch,
    write: &Write,
    batch_timestamp: Option<&Literal>,
) -> Result<Data> {
    let table = open(db, &write.table)?;
    let schema = table.schema();
    let mutation = Mutation::new(&schema, write)?;
    let is_counters = mutation.increments() || columns::holds_counters(&schema);
    let data = if is_counters { Data::Counters } else { Data::Plain };
    let table = with_options(table, &write.using, batch_timestamp, data)?;
    add(batch, &table, &mutation).map_err(write.table.at.blame())?;
    Ok(data)
}

fn with_options(
    mut table: Table,
    using: &Using,
    batch_timestamp: Option<&Literal>,
    data: Data,
) -> Result<Table> {
    if let (Some(own), Some(_)) = (&using.timestamp, batch_timestamp) {
        return Err(own.at.invalid("give a timestamp to the batch or to its statements, not both"));
    }
    let timestamp = using.timestamp.as_ref().or(batch_timestamp);
    if let (Data::Counters, Some(option)) = (data, timestamp.or(using.ttl.as_ref())) {
        return Err(option.at.invalid("a write to counters takes no TTL and no timestamp"));
    }
    if let Some(ttl) = &using.ttl {
        table = table.using_ttl(literal::ttl("TTL", ttl)?);
    }
    if let Some(timestamp) = timestamp {
        let range = -Stamp::MAX_MICROS..=Stamp::MAX_MICROS;
        table = table.using_timestamp(literal::integer("TIMESTAMP", timestamp, range)?);
    }
    Ok(table)
}

fn add(batch: &mut Batch, table: &Table, mutation: &Mutation) -> Result<()> {
    let Mutation { partitions, slices, effect } = mutation;
    for partition in partitions.iter() {
        for index in 0..slices.count() {
            let row = || slices.prefixes.get(index);
            match effect {
                Effect::Insert(changes) => {
                    batch.update(changed(table.update(&partition, row()).insert(), changes))?;
                }
                Effect::Update(changes) => {
                    batch.update(changed(table.update(&partition, row()), changes))?;
                }
                Effect::DeleteRows => batch.delete(table, &partition, row())?,
                Effect::DeleteRanges => batch.delete_range(table, &partition, slices.get(index))?,
                Effect::DeletePartitions => batch.delete_partition(table, &partition)?,
            }
        }
    }
    Ok(())
}

fn changed<'a>(update: Update<'a>, changes: &'a Changes) -> Update<'a> {
    changes.iter().fold(update, |update, (name, change)| match change {
        Change::Set(value) => update.set(name, value.clone()),
        Change::Remove => update.remove(name),
        Change::Add(amount) => update.increment(name, *amount),
    })
}
