//! User types. Each column keeps its own copy of one, so a change goes to all of them at once.

use std::sync::Arc;

use super::{Definer, stored};
use crate::cql::catalog::Table;
use crate::cql::syntax::ast::{Change, Declaration};
use crate::cql::types::{check_size, resolve};
use crate::error::{ErrorKind, Result};
use crate::schema::{Codec, Column, Role, Schema};
use crate::value::{Field, Type, UserType};

fn uses(of: &Type, user: &UserType) -> bool {
    of.holds(&|part| matches!(part, Type::User(other) if other.name == user.name))
}

/// Whether `CREATE TABLE` would take such a column, as it must for a dump to load.
fn is_declarable(codec: &Codec, role: Role) -> bool {
    match codec {
        Codec::Elements(Type::User(user)) => user.fields.iter().all(|field| !field.is_thawed),
        _ => matches!(role, Role::Regular | Role::Static) || codec.value_type().is_ordered(),
    }
}

/// `of`, with `new` wherever it has a type of that name.
fn renewed(of: &Type, new: &Arc<UserType>) -> Type {
    let part = |of: &Type| Arc::new(renewed(of, new));
    match of {
        Type::User(user) => Type::User(renewed_user(user, new)),
        Type::List(item) => Type::List(part(item)),
        Type::Set(item) => Type::Set(part(item)),
        Type::Map(key, value) => Type::Map(part(key), part(value)),
        Type::Vector(item, len) => Type::Vector(part(item), *len),
        Type::Tuple(parts) => Type::Tuple(parts.iter().map(|of| renewed(of, new)).collect()),
        other => other.clone(),
    }
}

fn renewed_user(user: &UserType, new: &Arc<UserType>) -> Arc<UserType> {
    if user.name == new.name {
        return new.clone();
    }
    let mut user = user.clone();
    user.fields.iter_mut().for_each(|field| field.of = renewed(&field.of, new));
    Arc::new(user)
}

impl Definer<'_> {
    fn add_field(
        &self,
        user: &mut UserType,
        Declaration { name, of, .. }: &Declaration,
    ) -> Result<()> {
        let is_new = user.fields.iter().all(|field| *field.name != name.text);
        name.at.require(is_new, format_args!("the type has a field {name} already"))?;
        let (of, is_thawed) = match resolve(self.catalog, self.keyspace, of)? {
            Codec::Elements(Type::User(_)) => {
                return Err(name.at.invalid("a user type inside another must be frozen"));
            }
            codec => (codec.value_type().clone(), matches!(codec, Codec::Elements(_))),
        };
        name.at.require(of != Type::Counter, "a counter cannot be inside another type")?;
        name.at.require(!uses(&of, user), "a type cannot hold itself")?;
        user.fields.push(Field { is_thawed, ..Field::new(&name.text, of) });
        Ok(())
    }

    pub(super) fn create_type(&mut self, fields: &[Declaration]) -> Result<()> {
        self.check_keyspace()?;
        if self.exists()? {
            return self.already_there(ErrorKind::InvalidInput, self.name());
        }
        let (keyspace, name) = (self.keyspace.into(), self.name().text.as_str().into());
        let mut user = UserType { keyspace, name, fields: Vec::new() };
        fields.iter().try_for_each(|field| self.add_field(&mut user, field))?;
        self.store(user)
    }

    pub(super) fn alter_type(&mut self, change: &Change) -> Result<()> {
        let mut user = UserType::clone(&*self.catalog.user_type(&self.statement.name)?);
        let place_of =
            |user: &UserType, name: &str| user.fields.iter().position(|field| &*field.name == name);
        match change {
            Change::Add { declarations, is_lenient } => {
                // Its bytes would change, and with them the partition's token.
                let is_keyed =
                    |table: &Table| table.partition_key().any(|key| uses(key.value_type(), &user));
                if let Some(table) = self.tables_of_keyspace().find(is_keyed) {
                    return Err(self
                        .at
                        .invalid(format!("the type is in the partition key of {}", table.name)));
                }
                for one in declarations {
                    if !is_lenient || place_of(&user, &one.name.text).is_none() {
                        self.add_field(&mut user, one)?;
                    }
                }
            }
            Change::Rename { pairs, is_lenient } => {
                for (from, to) in pairs {
                    match place_of(&user, &from.text) {
                        Some(place) => {
                            let is_free =
                                place_of(&user, &to.text).is_none_or(|other| other == place);
                            to.at.require(
                                is_free,
                                format_args!("the type has a field {to} already"),
                            )?;
                            user.fields[place].name = to.text.as_str().into();
                        }
                        None => from
                            .at
                            .require(*is_lenient, format_args!("the type has no field {from}"))?,
                    }
                }
            }
            _ => {}
        }
        self.store(user)
    }

    fn store(&mut self, new: UserType) -> Result<()> {
        let (new, mut all) = (Arc::new(new), self.catalog.keyspaces()?);
        let types = &mut all.entry(self.keyspace.to_owned()).or_default().types;
        types.insert(new.name.to_string(), new.clone());
        for user in types.values_mut() {
            *user = renewed_user(user, &new);
            check_size(&Type::User(user.clone()))?;
        }
        let mut altered = Vec::new();
        // A view follows its table.
        let has_it = |table: &Table| {
            let columns = table.columns().into_iter().map(|placed| placed.column);
            columns
                .chain(table.schema.dropped.iter().cloned())
                .any(|column| uses(column.value_type(), &new))
        };
        for table in self.tables_of_keyspace().filter(has_it).filter(|table| table.view().is_none())
        {
            let mut schema = Schema::clone(&table.schema);
            let keys = Arc::make_mut(&mut schema.keys);
            for Column { name, codec, role, .. } in
                keys.partition.iter_mut().chain(&mut keys.clustering).chain(&mut schema.columns)
            {
                if let Codec::Plain(of) | Codec::Elements(of) = codec {
                    *of = renewed(of, &new);
                    check_size(of)?;
                }
                self.at.require(
                    is_declarable(codec, *role),
                    format_args!(
                        "{}.{name} cannot have that field: freeze a collection, and keep durations \
                         out of keys",
                        table.name
                    ),
                )?;
            }
            // A dropped column may come back only with its type, which is now the new one.
            for Column { codec, .. } in &mut schema.dropped {
                if let Codec::Plain(of) | Codec::Elements(of) = codec {
                    *of = renewed(of, &new);
                }
            }
            self.check_derived(&table, &schema)?;
            let entry = table.own_entry()?;
            altered.push((entry.clone(), schema, self.registry.store.definition(&entry.tree)?));
        }
        self.registry.alter(self.tables, altered, stored(&all)?)
    }

    fn users_of<'a>(&'a self, user: &'a UserType) -> impl Iterator<Item = Table> {
        let has_it =
            |table: &Table| table.columns().iter().any(|column| uses(column.value_type(), user));
        self.tables_of_keyspace().filter(has_it)
    }

    pub(super) fn drop_type(&mut self) -> Result<()> {
        let (doomed, mut all) =
            (self.catalog.user_type(&self.statement.name)?, self.catalog.keyspaces()?);
        let types = &mut all.entry(self.keyspace.to_owned()).or_default().types;
        types.remove(&*doomed.name);
        let outer = types.iter().find(|(_, user)| uses(&Type::User(Arc::clone(user)), &doomed));
        let user = outer.map(|(name, _)| name.clone());
        match user.or_else(|| self.users_of(&doomed).next().map(|table| table.name)) {
            Some(user) => Err(self.at.invalid(format!("{user} still uses the type"))),
            None => self.registry.alter(self.tables, Vec::new(), stored(&all)?),
        }
    }
}
