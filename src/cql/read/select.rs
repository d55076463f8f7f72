//! Checks a `SELECT` against its table, clause by clause.

use std::mem;
use std::sync::Arc;

use super::Query;
use super::decoder::Decoder;
use crate::cql::catalog::{Placed, Table};
use crate::cql::expr::{Expr, Input, Measure, Scope, Typed, name_of};
use crate::cql::position::Position;
use crate::cql::restrictions::{AccessPath, Filtering, Restriction, Restrictions, names_of};
use crate::cql::syntax::ast::{Form, Ordering, Select, Term};
use crate::error::Result;
use crate::row::Direction;
use crate::schema::Column;
use crate::schema::derivation::Source;
use crate::value::{Field, Type};

pub(super) enum Grouping {
    None,
    /// Aggregates without `GROUP BY`: one result, even of no rows.
    All,
    /// A group ends with its partition, or where one of these changes.
    By(Vec<Typed>),
}

pub(super) enum Order {
    /// As the partitions are read.
    Stored,
    /// By clustering columns, across several partitions.
    Merged(Vec<Column>),
    /// By the likeness of a vector to this one, in the index's measure.
    Nearest(Expr, Measure),
}

/// A `SELECT` on its way to a [`Query`].
struct Clauses<'a> {
    select: &'a Select,
    table: &'a Table,
    restrictions: &'a Restrictions,
    access_path: &'a AccessPath,
    at: Position,
}

fn selectors(
    scope: &mut Scope<'_>,
    table: &Table,
    all: &Select,
) -> Result<(Vec<Field>, Vec<Expr>)> {
    let (mut columns, mut outputs) = (Vec::new(), Vec::new());
    if all.selectors.is_empty() {
        for placed in table.columns() {
            columns.push(Field::new(&placed.column.name, placed.value_type().clone()));
            outputs.push(scope.column(&placed).expr);
        }
        if table.schema.is_dynamic() {
            outputs.push(Expr::Input(scope.inputs.place_of(Input::Undeclared)));
        }
    }
    for (term, alias) in &all.selectors {
        let selected = scope.infer(term, None)?;
        let name = match (alias, &term.form) {
            (Some(alias), _) => alias.text.clone(),
            // A cast that changes nothing leaves no trace.
            (None, Form::Cast(inner, _)) if matches!(selected.expr, Expr::Input(_)) => {
                name_of(inner)
            }
            (None, _) => name_of(term),
        };
        columns.push(Field::new(&name, selected.of));
        outputs.push(selected.expr);
    }
    Ok((columns, outputs))
}

impl Query {
    pub(in crate::cql) fn plan(scope: &mut Scope<'_>, select: &Select) -> Result<Self> {
        let (table, at) = (scope.catalog.table(&select.table)?, select.table.name.at);
        at.require(table.is_built(), format_args!("the view {} is still being built", table.name))?;
        scope.table = Some(table.clone());
        let (columns, mut outputs) = selectors(scope, &table, select)?;
        let aggregates = mem::take(&mut scope.aggregates);
        let selected: Vec<Placed> = scope.inputs.columns().cloned().collect();

        let restrictions = Restrictions::plan(scope, &table, &select.relations)?;
        let derived = scope.catalog.derived_from(&table);
        let filtering =
            if select.allows_filtering { Filtering::Allowed } else { Filtering::Refused };
        let access_path = restrictions.access_path(&table, &derived, filtering, at)?;
        let clauses = Clauses {
            select,
            table: &table,
            restrictions: &restrictions,
            access_path: &access_path,
            at,
        };
        clauses.check_selection(&selected)?;
        let grouping = match clauses.groups(scope)? {
            Some(terms) => Grouping::By(terms),
            None if aggregates.is_empty() => Grouping::None,
            None => Grouping::All,
        };
        at.require(
            select.per_partition_limit.is_none() || !matches!(grouping, Grouping::All),
            "an aggregate takes a PER PARTITION LIMIT only with GROUP BY",
        )?;
        let (direction, order) = clauses.order(scope, &derived, &grouping, &mut outputs)?;
        let mut limit_of = |term: &Option<Term>, name| {
            term.as_ref().map(|term| scope.assign(term, &Type::Int, name)).transpose()
        };
        let per_partition_limit = limit_of(&select.per_partition_limit, "[per_partition_limit]")?;
        let limit = limit_of(&select.limit, "[limit]")?;
        let filters = clauses.filters(scope);

        let names_rows = restrictions.first_open(table.primary_key()).is_none();
        let takes_whole_partitions = restrictions.clustering.is_empty()
            && restrictions.others.iter().all(|one| one.column().is_shared());
        let reads_statics = table.schema.has_statics()
            && (takes_whole_partitions || scope.inputs.columns().any(|one| one.column.is_static()));
        let is_one_row = names_rows
            && restrictions.of_columns().all(|one| one.is_equality() && one.column().is_key())
            && matches!((&grouping, &order), (Grouping::None, Order::Stored))
            && restrictions.tokens.is_empty()
            && !(reads_statics || select.as_json);
        let is_input =
            |(place, output): (usize, &Expr)| matches!(output, Expr::Input(at) if *at == place);
        let own_columns: Arc<[Field]> = columns.into();
        let query = Self {
            is_verbatim: false,
            access: clauses.access(names_rows).into(),
            columns: match select.as_json {
                true => [Field::new("[json]", Type::Text)].into(),
                false => own_columns.clone(),
            },
            as_json: select.as_json.then_some(own_columns),
            has_own_columns: select.selectors.is_empty() && table.schema.is_dynamic(),
            is_distinct: select.is_distinct,
            shows_inputs: outputs.iter().enumerate().all(is_input),
            decoder: Decoder::new(&table.schema, mem::take(&mut scope.inputs)),
            names_rows,
            is_one_row,
            takes_whole_partitions,
            reads_statics,
            table,
            restrictions,
            access_path,
            filters,
            outputs,
            aggregates,
            grouping,
            direction,
            order,
            per_partition_limit,
            limit,
        };
        Ok(Self { is_verbatim: query.can_be_verbatim(), ..query })
    }
}

impl Clauses<'_> {
    /// The rules for a query that selects only what a whole partition shares.
    fn check_selection(&self, selected: &[Placed]) -> Result<()> {
        let Self { select, restrictions, at, .. } = self;
        let of_rows = selected.iter().find(|column| !column.is_shared());
        let has_static = selected.iter().any(|column| column.column.is_static());
        at.require(
            of_rows.is_some() || !has_static || restrictions.clustering.is_empty(),
            "a query of static columns alone cannot restrict clustering columns",
        )?;
        if !select.is_distinct {
            return Ok(());
        }
        let restricted =
            restrictions.of_columns().map(Restriction::column).find(|one| !one.is_shared());
        if let Some(column) = of_rows.or(restricted) {
            return Err(at.invalid(format!(
                "DISTINCT is about the partition key and static columns, and {column} is neither"
            )));
        }
        at.require(select.per_partition_limit.is_none(), "DISTINCT takes no PER PARTITION LIMIT")?;
        match self.table.partition_key().find(|column| !selected.contains(column)) {
            Some(column) if !self.access_path.names_partitions => {
                Err(at.invalid(format!("DISTINCT selects the whole partition key: add {column}")))
            }
            _ => Ok(()),
        }
    }

    /// The restrictions that the keys do not see to, each with the places of its columns.
    fn filters(&self, scope: &mut Scope<'_>) -> Vec<(Restriction, Vec<usize>)> {
        let all = self.restrictions;
        let with_places = |one: &Restriction| {
            let inputs = one.columns.iter().cloned().map(Input::Value);
            (one.clone(), inputs.map(|input| scope.inputs.place_of(input)).collect())
        };
        match self.access_path.names_partitions {
            true => {
                all.clustering[all.sliced()..].iter().chain(&all.others).map(with_places).collect()
            }
            false => all.of_columns().map(with_places).collect(),
        }
    }

    /// Finds `column` further on in `key`. The columns that it passes must be held by `=`.
    fn follow(&self, key: &mut impl Iterator<Item = Placed>, column: &Placed) -> bool {
        let next = key.find(|next| next == column || !self.restrictions.fixes(next));
        next.as_ref() == Some(column)
    }

    fn groups(&self, scope: &mut Scope<'_>) -> Result<Option<Vec<Typed>>> {
        let (all, mut key) = (&self.select.group_by, self.table.primary_key().peekable());
        if all.is_empty() {
            return Ok(None);
        }
        let mut terms = Vec::new();
        for (place, term) in all.iter().enumerate() {
            let (inner, is_floor) = match &term.form {
                Form::Call(name, arguments) if name == "floor" && place + 1 == all.len() => {
                    (arguments.first().unwrap_or(term), true)
                }
                _ => (term, false),
            };
            let Form::Column(name) = &inner.form else {
                return Err(term
                    .at
                    .invalid("GROUP BY takes key columns, the last maybe in floor()"));
            };
            let column = self.table.column(name)?;
            let is_clustering = matches!(column.source, Source::Clustering(_));
            term.at.require(
                self.follow(&mut key, &column) && (is_clustering || !is_floor),
                format_args!("GROUP BY follows the primary key in order, and {column} is not next"),
            )?;
            term.at.require(
                !(is_clustering && self.select.is_distinct),
                "DISTINCT cannot group by a clustering column",
            )?;
            if is_clustering {
                terms.push(scope.infer(term, None)?);
            }
        }
        self.at.require(scope.aggregates.is_empty(), "GROUP BY takes no aggregates")?;
        match key.peek().filter(|next| next.is_shared()) {
            Some(next) => {
                Err(self.at.invalid(format!("GROUP BY needs all the partition key: add {next}")))
            }
            None => Ok(Some(terms)),
        }
    }

    /// Adds to `outputs` what the results are sorted by, if reading alone does not sort them.
    fn order(
        &self,
        scope: &mut Scope<'_>,
        derived: &[Table],
        grouping: &Grouping,
        outputs: &mut Vec<Expr>,
    ) -> Result<(Direction, Order)> {
        let (all, mut key) = (&self.select.order_by, self.table.clustering_key());
        let Some(first) = all.first() else {
            return Ok((Direction::Forward, Order::Stored));
        };
        let at = first.column.at;
        if let Some((ordering, target)) =
            all.iter().find_map(|one| Some((one, one.nearest_to.as_ref()?)))
        {
            at.require(
                all.len() == 1 && !ordering.is_descending && matches!(grouping, Grouping::None),
                "ANN OF goes with no other order, no DESC and no aggregate",
            )?;
            let order = self.nearest(scope, ordering, target, derived, outputs)?;
            return Ok((Direction::Forward, order));
        }
        at.require(!self.access_path.is_indexed, "ORDER BY does not go with an index")?;
        if let Some(open) = self.restrictions.first_open(self.table.partition_key()) {
            return Err(at.invalid(format!("ORDER BY needs = or IN on {open}")));
        }
        let (mut columns, mut turned) = (Vec::new(), Vec::new());
        for Ordering { column: name, is_descending, .. } in all {
            let column = self.table.column(name)?;
            if !self.follow(&mut key, &column) {
                let key = names_of(&self.table.clustering_key().collect::<Vec<_>>(), ", ");
                return Err(name.at.invalid(format!(
                    "ORDER BY follows the clustering columns ({key}), and {column} is not next"
                )));
            }
            turned.push(*is_descending != column.column.is_descending());
            columns.push(column);
        }
        at.require(
            turned.windows(2).all(|pair| pair[0] == pair[1]),
            "ORDER BY keeps the table's order or reverses all of it",
        )?;
        let direction =
            if turned.contains(&true) { Direction::Backward } else { Direction::Forward };
        let is_one = !self.restrictions.partition.iter().any(Restriction::is_list);
        at.require(
            is_one || !self.select.is_distinct,
            "DISTINCT has no rows for ORDER BY to merge",
        )?;
        if is_one || matches!(grouping, Grouping::All) {
            return Ok((direction, Order::Stored));
        }
        outputs.extend(columns.iter().map(|column| scope.column(column).expr));
        Ok((direction, Order::Merged(columns.into_iter().map(|one| one.column).collect())))
    }

    fn nearest(
        &self,
        scope: &mut Scope<'_>,
        ordering: &Ordering,
        target: &Term,
        derived: &[Table],
        outputs: &mut Vec<Expr>,
    ) -> Result<Order> {
        let (column, at) = (self.table.column(&ordering.column)?, ordering.column.at);
        let is_vector = matches!(column.value_type(), Type::Vector(of, _) if **of == Type::Float);
        at.require(
            is_vector,
            format_args!("ANN OF needs a vector of floats, which {column} is not"),
        )?;
        let mut indexes = derived.iter().filter_map(Table::index);
        let Some(index) =
            indexes.find(|index| index.source == column.source && index.class.is_some())
        else {
            let table = self.table.full_name();
            return Err(at.invalid(format!("ANN OF needs CREATE INDEX ON {table} ({column})")));
        };
        at.require(
            self.select.per_partition_limit.is_none(),
            "ANN OF takes no PER PARTITION LIMIT",
        )?;
        outputs.push(scope.column(&column).expr);
        let measure =
            index.options.get("similarity_function").and_then(|name| Measure::named(name));
        let target = scope.assign(target, column.value_type(), &column.column.name)?;
        Ok(Order::Nearest(target, measure.unwrap_or_default()))
    }

    /// How the rows are found, in words.
    fn access(&self, names_rows: bool) -> String {
        let table = self.table.full_name();
        let indexes = self.access_path.indexes.iter().map(|(index, _)| &*index.name);
        let mut names = Vec::from_iter(indexes);
        names.dedup();
        match &names[..] {
            [] if names_rows => format!("rows of {table} by key"),
            [] if self.access_path.names_partitions => format!("partitions of {table} by key"),
            [] => format!("a scan of {table}"),
            names => format!("the index {} of {table}", names.join(" or ")),
        }
    }
}
