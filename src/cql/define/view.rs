//! `CREATE MATERIALIZED VIEW`: a table's rows under another key, written in the same commits.

use super::table::{MAX_NAME_LEN, check_expiry, key_of};
use super::{Definer, check_plain, options};
use crate::cql::catalog::{Catalog, Placed, Table, stored_name};
use crate::cql::expr::{Env, Scope};
use crate::cql::restrictions::{EQUAL, Restriction, Restrictions, Test};
use crate::cql::syntax::ast::{Form, Layout, Object, Select};
use crate::error::{ErrorKind, Result};
use crate::schema::derivation::{Condition, Derivation, Rule, View};
use crate::schema::keys::{KeyBuffer, put_sortable};
use crate::schema::{Column, Role, Schema};
use crate::table::default_definition;

fn selected(base: &Table, select: &Select) -> Result<Vec<Placed>> {
    let named = select.selectors.iter().map(|(term, alias)| match (&term.form, alias) {
        (Form::Column(name), None) => base.column(name),
        _ => Err(term.at.invalid("a view selects columns as they are")),
    });
    let all =
        if select.selectors.is_empty() { base.columns() } else { named.collect::<Result<_>>()? };
    match all.iter().find(|column| column.column.is_static()) {
        Some(column) => Err(select
            .table
            .name
            .at
            .invalid(format!("{column} is static, and cannot be in a view"))),
        None => Ok(all),
    }
}

/// In a view that names no order, a column that descends in the table descends too.
fn keep_order(clustering: &mut [Column], base: &Schema) {
    for column in clustering {
        if base.column(&column.name).is_some_and(Column::is_descending) {
            column.role = Role::Descending;
        }
    }
}

fn condition_of(one: &Restriction) -> Result<Condition> {
    let (allows, bounds) = match &one.test {
        Test::Bound(allows, bound) => (*allows, vec![one.operand(bound, Env::default())?]),
        _ if one.names_values() => (EQUAL, one.choices(Env::default())?),
        _ => return Err(one.at.unsupported("CONTAINS in a view")),
    };
    let sortable = |bound| {
        let mut bytes = KeyBuffer::new();
        for (column, value) in one.columns.iter().zip(one.spread(bound)) {
            put_sortable(column.column.order(), &value, &mut bytes);
        }
        bytes.to_vec()
    };
    let sources = one.columns.iter().map(|column| column.source).collect();
    Ok(Condition { sources, allows, bounds: bounds.into_iter().map(sortable).collect() })
}

impl Definer<'_> {
    pub(super) fn create_view(&mut self, select: &Select, layout: &Layout) -> Result<()> {
        let at = self.at;
        self.check_keyspace()?;
        let is_near = select.table.keyspace.as_ref().is_none_or(|name| name.text == self.keyspace);
        at.require(is_near, "a view is in the keyspace of its table")?;
        let own = Catalog { current: self.keyspace.into(), ..self.catalog.clone() };
        let base = own.table(&select.table)?;
        if let Some(taken) = own.find(Object::Table, self.keyspace, &self.name().text) {
            at.require(taken.view().is_some(), format_args!("{} is a table", self.name()))?;
            return self.already_there(ErrorKind::AlreadyExists, self.name());
        }
        at.require(
            base.view().is_none() && !base.holds_counters() && !base.schema.is_dynamic(),
            "views, counters and dynamic tables have no views",
        )?;
        let selected = selected(&base, select)?;
        let mut keys = key_of(layout, at, |name| {
            let column = base.column(name)?;
            name.at.require(
                selected.contains(&column),
                format_args!("the view does not select {name}"),
            )?;
            Ok(column.column.codec)
        })?;
        at.require(
            [0, keys.clustering.len()].contains(&layout.clustering_order.len()),
            "the CLUSTERING ORDER of a view lists all its clustering columns",
        )?;
        if layout.clustering_order.is_empty() {
            keep_order(&mut keys.clustering, &base.schema);
        }
        let names = layout.primary_keys.iter().flatten().flatten();
        let key = names.map(|name| base.column(name)).collect::<Result<Vec<_>>>()?;
        if let Some(missing) = base.primary_key().find(|column| !key.contains(column)) {
            return Err(at.invalid(format!("the view's key needs {missing}, of the table's key")));
        }
        let added = key.iter().filter(|column| !column.is_key()).count();
        at.require(added <= 1, "a view's key may add one column to the table's")?;

        let filter =
            Restrictions::of_view(&mut Scope::new(&own, None, 0), &base, &select.relations)?;
        if let Some(one) = filter.tokens.first().or(filter.others.first()) {
            return Err(one.at.invalid("a view compares only columns of the table's key"));
        }
        let is_free = |column: &&Placed| {
            !filter.of_columns().chain(&filter.not_null).any(|one| one.is_about(column.source))
        };
        if let Some(free) = key.iter().find(is_free) {
            return Err(at.invalid(format!("the view needs WHERE {free} IS NOT NULL")));
        }
        let view = View {
            key: key.iter().map(|column| column.source).collect(),
            has_all_columns: select.selectors.is_empty(),
            conditions: filter.of_columns().map(condition_of).collect::<Result<_>>()?,
        };

        let (mut schema, mut definition) = (self.placed(Schema::new(keys)), default_definition());
        let is_shown =
            |id| selected.iter().any(|column| column.column.id == id && !key.contains(column));
        schema.columns =
            base.schema.columns().iter().filter(|column| is_shown(column.id)).cloned().collect();
        schema.index_columns();
        let base = base.own_entry()?;
        schema.derivation = Some(Derivation {
            base: base.tree.name.clone(),
            rule: Rule::View(view),
            is_built: false,
        });
        options::apply(&layout.properties, &mut schema, &mut definition)?;
        check_expiry(&schema, at)?;
        check_plain(self.name(), MAX_NAME_LEN, ErrorKind::Configuration)?;
        let name = stored_name(Object::View, self.keyspace, &self.name().text);
        self.registry.create_derived(self.tables, (&name, base), (schema, definition))
    }
}
