//! An open table, with what it takes to speak to it in a history's numbers.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::Verdict;
use crate::schema::keys::EncodedKey;
use crate::sim::history::{KEYS, Layout, TableNumber};
use crate::sim::model::PartitionOrder;
use crate::sim::values::KeySpace;
use crate::{Column, Db, Schema, Table, Value};

pub(super) type Handles = BTreeMap<TableNumber, Rc<Handle>>;

#[derive(Serialize, Deserialize)]
pub(super) struct Count {
    pub count: Option<i64>,
}

pub(super) type Counts = Table<Vec<Value>, Vec<Value>, Count>;

pub(super) struct Handle {
    pub table: Table,
    pub counts: Counts,
    /// As the engine reports it.
    pub layout: Layout,
    pub partitions: KeySpace,
    pub clusterings: KeySpace,
    pub order: PartitionOrder,
}

pub(super) fn table_name(table: TableNumber) -> String {
    format!("t{table}")
}

pub(super) fn open_all(db: &Db) -> Verdict<Handles> {
    let handles = db.table_names().into_iter().map(|name| {
        let number = name.strip_prefix('t').and_then(|number| number.parse().ok());
        let handle =
            db.table(&name).open().and_then(|table| Handle::new(table, db.table(&name).open()?));
        Ok((
            number.ok_or_else(|| format!("nobody created the table {name}"))?,
            Rc::new(handle.map_err(|error| format!("a listed table does not open: {error:?}"))?),
        ))
    });
    handles.collect()
}

impl Handle {
    fn new(table: Table, counts: Counts) -> crate::Result<Self> {
        let schema = table.schema();
        let [partitions, clusterings] = [schema.partition_key(), schema.clustering_key()]
            .map(|columns| KeySpace::new(columns.iter().map(Column::value_type)));
        let mut order = std::array::from_fn(|key| key as u8);
        if schema.keys.token_order {
            order = token_order(&schema, &partitions)?;
        }
        Ok(Self { table, counts, layout: layout_of(&schema), partitions, clusterings, order })
    }
}

fn layout_of(schema: &Schema) -> Layout {
    let clustering = schema.clustering_key().iter();
    Layout {
        partition: schema.partition_key().iter().map(Column::value_type).cloned().collect(),
        clustering: clustering
            .map(|column| (column.value_type().clone(), column.is_descending()))
            .collect(),
        token_order: schema.keys.token_order,
        columns: (!schema.is_dynamic()).then_some(schema.columns().len()),
        default_ttl: schema.default_ttl.map_or(0, |ttl| ttl.as_millis() as u16),
        timestamps: schema.takes_timestamps,
    }
}

/// The one thing that the model takes from the engine. Tokens have their own tests.
fn token_order(schema: &Schema, partitions: &KeySpace) -> crate::Result<PartitionOrder> {
    let mut keys = Vec::new();
    for partition in 0..KEYS {
        let mut key = EncodedKey::default();
        schema.keys.encode_partition::<Vec<Value>>(&partitions.values(partition), &mut key)?;
        keys.push(key.as_row_key().bytes.to_vec());
    }
    Ok(std::array::from_fn(|at| keys.iter().filter(|other| **other < keys[at]).count() as u8))
}
