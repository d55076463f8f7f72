//! An open table, with what it takes to speak to it in a history's numbers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Verdict;
use crate::schema::keys::EncodedKey;
use crate::sim::layout::{Column, Derived, KEYS, Layout, TableKind, TableNumber};
use crate::sim::model::PartitionOrder;
use crate::sim::values::KeySpace;
use crate::{Db, Schema, Table, Type, Value};

pub(super) type Handles = BTreeMap<TableNumber, Arc<Handle>>;

#[derive(Serialize, Deserialize)]
pub(super) struct Count {
    pub count: Option<i64>,
}

pub(super) type Counts = Table<Vec<Value>, Vec<Value>, Count>;

pub(super) struct Handle {
    pub table: Table,
    /// As the engine reports it.
    pub layout: Layout,
    /// The indexes and views that a crash, a fault or the runner has kept from being filled.
    pub unbuilt: BTreeSet<Derived>,
    pub partitions: KeySpace,
    pub clusterings: KeySpace,
    pub order: PartitionOrder,
}

pub(super) fn table_name(table: TableNumber) -> String {
    format!("t{table}")
}

pub(super) fn open_all(db: &Db) -> Verdict<Handles> {
    let entries = db.registry.entries();
    let mut handles = Handles::new();
    for name in entries.iter().filter(|entry| !entry.is_derived()).map(|entry| &entry.tree.name) {
        let number = name.strip_prefix('t').and_then(|number| number.parse().ok());
        let number = number.ok_or_else(|| format!("nobody created the table {name}"))?;
        let handle = db.table(name).open().and_then(Handle::new);
        let mut handle = handle
            .map_err(|error| format!("the table {name} is listed, and does not open: {error}"))?;
        for entry in &entries {
            let schema = entry.schema.load();
            let Some(derivation) = schema.derivation.as_ref().filter(|own| own.base == *name)
            else {
                continue;
            };
            let derived = Derived::ALL
                .into_iter()
                .find(|derived| entry.tree.name.split('#').next() == Some(&derived.name(number)));
            let derived = derived.ok_or_else(|| format!("nobody created {}", entry.tree.name))?;
            handle.layout.derived.insert(derived);
            handle.unbuilt.extend((!derivation.is_built).then_some(derived));
        }
        handles.insert(number, Arc::new(handle));
    }
    Ok(handles)
}

impl Handle {
    pub fn new(table: Table) -> crate::Result<Self> {
        let schema = table.schema();
        let [partitions, clusterings] = [schema.partition_key(), schema.clustering_key()]
            .map(|columns| KeySpace::new(columns.iter().map(crate::Column::value_type)));
        let mut order = std::array::from_fn(|key| key as u8);
        if schema.keys.token_order {
            order = token_order(&schema, &partitions)?;
        }
        Ok(Self {
            table,
            layout: layout_of(&schema),
            unbuilt: BTreeSet::new(),
            partitions,
            clusterings,
            order,
        })
    }
}

fn layout_of(schema: &Schema) -> Layout {
    let clustering = schema
        .clustering_key()
        .iter()
        .map(|column| (column.value_type().clone(), column.is_descending()));
    let (kind, columns) = match schema.columns() {
        _ if schema.is_dynamic() => (TableKind::Dynamic, Column::PLAIN.into()),
        [only] if *only.value_type() == Type::Counter => {
            (TableKind::Counters, [Column::Count].into())
        }
        all => (
            TableKind::Declared,
            all.iter().filter_map(|column| Column::named(column.name())).collect(),
        ),
    };
    Layout {
        partition: schema
            .partition_key()
            .iter()
            .map(|column| column.value_type().clone())
            .collect(),
        clustering: clustering.collect(),
        token_order: schema.keys.token_order,
        kind,
        columns,
        derived: BTreeSet::new(),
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
