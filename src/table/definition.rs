//! Reconciles three accounts of a table: the builder's, the Rust types', and the stored schema.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::schema::keys::KeyLayout;
use crate::schema::rows::{Field, Kind, Shape};
use crate::schema::{Codec, Column, Role, Schema, check_name};
use crate::value::Type;

/// What a builder says of the columns.
#[derive(Default)]
pub(super) struct Columns {
    /// Each with whether it is descending.
    pub partition: Vec<(String, bool)>,
    pub clustering: Vec<(String, bool)>,
    pub declared: Vec<(String, Type)>,
    pub fixed: bool,
    pub token_order: bool,
}

/// What the types of a `Table` say. An untyped key says nothing.
pub(super) struct RustTypes {
    pub partition: Option<&'static [Type]>,
    pub clustering: Option<&'static [Type]>,
    pub row: Shape,
}

impl Columns {
    /// A new table's schema, as yet without the columns outside its key.
    pub fn new_schema(&self, types: &RustTypes) -> Result<Schema> {
        if self.partition.is_empty() {
            return Err(Error::invalid("a new table needs a partition_key"));
        }
        let mut key_names = BTreeSet::new();
        if let Some((name, _)) =
            self.partition.iter().chain(&self.clustering).find(|(name, _)| !key_names.insert(name))
        {
            return Err(Error::invalid(format_args!("{name} is in the key twice")));
        }
        let schema = Schema::new(KeyLayout {
            partition: self.key_columns("partition", &self.partition, types.partition)?,
            clustering: self.key_columns("clustering", &self.clustering, types.clustering)?,
            token_order: self.token_order,
        });
        self.check_keys(&schema, types)?;
        let declares_cells = self.declared.iter().any(|(name, _)| !key_names.contains(name));
        Ok(
            if matches!(types.row.kind, Kind::Map { .. } | Kind::Flattened)
                && !declares_cells
                && !self.fixed
            {
                schema.into_dynamic()
            } else {
                schema
            },
        )
    }

    fn key_columns(
        &self,
        part: &str,
        names: &[(String, bool)],
        rust: Option<&[Type]>,
    ) -> Result<Vec<Column>> {
        if let Some(types) = rust.filter(|types| types.len() != names.len()) {
            let (has, named) = (types.len(), names.len());
            return Err(Error::mismatch(format_args!(
                "the Rust type of the {part} key has {has} columns, and {part}_key named {named}"
            )));
        }
        let columns = names.iter().enumerate().map(|(position, (name, descending))| {
            check_name("column", name)?;
            let declared = self.declared.iter().find(|(other, _)| other == name).map(|(_, of)| of);
            let role = match (part, descending) {
                ("partition", _) => Role::Partition,
                (_, true) => Role::Descending,
                (_, false) => Role::Ascending,
            };
            match declared.or(rust.map(|types| &types[position])) {
                Some(Type::Counter) => Err(Error::invalid(format_args!(
                    "{name} is a counter, and cannot be in the key"
                ))),
                Some(of) => {
                    check_declarable(name, of)?;
                    if !of.is_ordered() || (role == Role::Partition && *of == Type::Decimal) {
                        return Err(Error::invalid(format_args!(
                            "{name}, a {of}, cannot be in this key"
                        )));
                    }
                    let column = Column::of_key(name, of.clone(), role);
                    Ok(match of {
                        Type::Uuid if !self.token_order => {
                            Column { codec: Codec::UuidAsBytes, ..column }
                        }
                        _ => column,
                    })
                }
                None => Err(Error::invalid(format_args!(
                    "the key column {name} needs a type: give it with `column`"
                ))),
            }
        });
        columns.collect()
    }

    pub fn check_keys(&self, schema: &Schema, types: &RustTypes) -> Result<()> {
        let names_keys = !self.partition.is_empty() || !self.clustering.is_empty();
        for (part, stored, named, rust) in [
            ("partition", schema.partition_key(), &self.partition, types.partition),
            ("clustering", schema.clustering_key(), &self.clustering, types.clustering),
        ] {
            let has = || stored.iter().map(|column| (column.name(), column.is_descending()));
            let wanted = || named.iter().map(|(name, descending)| (name.as_str(), *descending));
            if names_keys && !has().eq(wanted()) {
                let spell =
                    |(name, descending)| format!("{name}{}", if descending { " desc" } else { "" });
                let (has, wanted) = (list(has().map(spell)), list(wanted().map(spell)));
                return Err(Error::mismatch(format_args!("its {part} key is {has}, not {wanted}")));
            }
            let suits =
                |(column, of): (&Column, &Type)| column.codec.suits(&Codec::Plain(of.clone()));
            if let Some(rust) = rust
                .filter(|rust| rust.len() != stored.len() || !stored.iter().zip(*rust).all(suits))
            {
                let has = list(
                    stored
                        .iter()
                        .map(|column| format!("{} {}", column.name(), column.value_type())),
                );
                let rust = list(rust.iter().map(Type::to_string));
                return Err(Error::mismatch(format_args!(
                    "its {part} key is {has}, and the Rust type is {rust}"
                )));
            }
        }
        if self.token_order && !schema.keys.token_order {
            return Err(Error::mismatch("its partitions are in key order, not in token order"));
        }
        if self.fixed && schema.is_dynamic() {
            return Err(Error::mismatch("its columns are dynamic, not fixed"));
        }
        Ok(())
    }

    /// Adds the columns that are missing. The schema is copied only if there are any.
    pub fn extend(
        &self,
        mut schema: Arc<Schema>,
        types: &RustTypes,
    ) -> Result<(Arc<Schema>, Shape)> {
        for (name, of) in &self.declared {
            if schema.is_dynamic() && schema.column(name).is_none() {
                return Err(Error::mismatch(format_args!(
                    "its columns are dynamic, so {name} cannot be declared"
                )));
            }
            check_declarable(name, of)?;
            let wanted = Codec::Plain(of.clone());
            require(&mut schema, name, &wanted, |has| {
                *has == wanted || *has == Codec::UuidAsBytes && *of == Type::Uuid
            })?;
        }
        let mut shape = types.row.clone();
        match &mut shape.kind {
            Kind::Struct(of) => {
                // A field that was renamed goes on in the column of its alias.
                for field in &mut of.fields {
                    let mut names = field.names.iter().filter(|name| schema.column(name).is_some());
                    field.column = names.next().unwrap_or(&field.column);
                }
                check_related(&schema, &of.fields)?;
                for Field { names, column, codec, .. } in &of.fields {
                    for name in names {
                        if name == column || schema.column(name).is_some() {
                            require_cell(&mut schema, name, codec)?;
                        }
                    }
                }
            }
            Kind::Single { column, codec, .. } => {
                *column = single_column(&schema, column)?;
                require_cell(&mut schema, column, codec)?;
            }
            Kind::Unit | Kind::Flattened | Kind::Map { .. } => {}
        }
        shape.bind(&schema);
        Ok((schema, shape))
    }
}

/// Fails unless every value of the row type can be put, and reads back as it was.
pub(super) fn check_can_put(schema: &Schema, shape: &Shape) -> Result<()> {
    if let Some(flaw) = &shape.flaw {
        return Err(Error::mismatch(format_args!(
            "the row type does not suit a table, as a made-up value shows: {flaw}"
        )));
    }
    match shape.unread.iter().find(|name| schema.place(name).is_err()) {
        Some(name) => Err(Error::mismatch(format_args!(
            "the row type writes {name} and does not read it, as with serde's `tag` or `skip_deserializing`: \
             declare it with `column`, or skip it"
        ))),
        None => Ok(()),
    }
}

fn check_declarable(name: &str, of: &Type) -> Result<()> {
    match of.is_compound() || *of == Type::Any {
        true => Err(Error::invalid(format_args!("{name} cannot be declared as {of} outside CQL"))),
        false => Ok(()),
    }
}

fn list(items: impl Iterator<Item = String>) -> String {
    format!("({})", items.collect::<Vec<_>>().join(", "))
}

fn column_names(schema: &Schema) -> String {
    list(schema.columns().iter().map(|column| column.name().to_owned()))
}

/// A struct that has nothing in common with the table is far likelier a mistake than a migration.
fn check_related(schema: &Schema, fields: &[Field]) -> Result<()> {
    if schema.columns().is_empty()
        || fields.is_empty()
        || fields.iter().any(|field| schema.column(field.column).is_some())
    {
        return Ok(());
    }
    let (has, fields) =
        (column_names(schema), list(fields.iter().map(|field| field.column.to_owned())));
    Err(Error::mismatch(format_args!(
        "its columns are {has}, and the row type has only {fields}; if those are new, declare one with `column`"
    )))
}

fn single_column(schema: &Schema, usual: &str) -> Result<String> {
    match schema.columns() {
        [only] => Ok(only.name().to_owned()),
        columns if columns.is_empty() || columns.iter().any(|column| column.name() == usual) => {
            Ok(usual.to_owned())
        }
        _ => Err(Error::mismatch(format_args!(
            "its columns are {}, and the row type is a single value",
            column_names(schema)
        ))),
    }
}

fn require_cell(schema: &mut Arc<Schema>, name: &str, codec: &Codec) -> Result<()> {
    if schema.column(name).is_some_and(Column::is_static) {
        return Err(Error::mismatch(format_args!(
            "{name} is static, so the row type cannot have it"
        )));
    }
    if schema.keys.column(name).is_some() {
        return Err(Error::mismatch(format_args!(
            "{name} is part of the key, so the row type cannot have it too"
        )));
    }
    if schema.is_dynamic() { Ok(()) } else { require(schema, name, codec, |has| has.suits(codec)) }
}

fn require(
    schema: &mut Arc<Schema>,
    name: &str,
    wanted: &Codec,
    agrees: impl Fn(&Codec) -> bool,
) -> Result<()> {
    match schema.column(name).map(|column| &column.codec) {
        None => Arc::make_mut(schema).add_column(name, wanted.clone(), Role::Regular),
        Some(has) if agrees(has) => Ok(()),
        Some(has) => {
            Err(Error::mismatch(format_args!("its column {name} is of type {has}, not {wanted}")))
        }
    }
}
