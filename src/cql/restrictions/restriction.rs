//! One relation of a `WHERE` clause, checked against the table.

use std::sync::Arc;

use crate::cql::catalog::{Placed, Table};
use crate::cql::expr::{Env, Expr, Scope};
use crate::cql::position::Position;
use crate::cql::syntax::ast::{
    Form, Inside, Name, Operand, Operator, Part, Relation, Subject, Term,
};
use crate::error::Result;
use crate::schema::derivation::{Allows, Source};
use crate::value::{Type, Value};

/// What a relation is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::cql) enum Shape {
    Column,
    /// Clustering columns that follow each other, compared as a whole.
    Tuple,
    Token,
}

pub(in crate::cql) const EQUAL: Allows = [false, true, false];

#[derive(Clone)]
pub(in crate::cql) enum Test {
    Equal(Expr),
    In(Choices),
    Bound(Allows, Expr),
    Contains(Expr),
    ContainsKey(Expr),
    Entry(Expr, Expr),
    NotNull,
}

/// What follows `IN`.
#[derive(Clone)]
pub(in crate::cql) enum Choices {
    Each(Vec<Expr>),
    /// One marker for the whole list.
    List(Expr),
}

impl Choices {
    pub(in crate::cql) fn plan(
        scope: &mut Scope<'_>,
        operand: &Operand,
        of: &Type,
        name: &str,
    ) -> Result<Self> {
        match operand {
            Operand::Each(terms) => {
                let each = terms.iter().map(|term| scope.assign(term, of, name));
                each.collect::<Result<_>>().map(Self::Each)
            }
            Operand::One(marker) => {
                let list = Type::List(Arc::new(of.clone()));
                (scope.assign(marker, &list, &format!("in({name})"))).map(Self::List)
            }
        }
    }

    /// The choices in the order written. A null list counts as one null.
    pub(in crate::cql) fn values(&self, env: Env<'_>) -> Result<Vec<Option<Value>>> {
        match self {
            Self::Each(each) => each.iter().map(|choice| choice.owned(env)).collect(),
            Self::List(list) => Ok(match list.owned(env)? {
                Some(Value::List(items)) => items.into_iter().map(Some).collect(),
                _ => vec![None],
            }),
        }
    }
}

#[derive(Clone)]
pub(in crate::cql) struct Restriction {
    /// At least one.
    pub(in crate::cql) columns: Vec<Placed>,
    pub(in crate::cql) shape: Shape,
    pub(in crate::cql) test: Test,
    /// The type of what the relation is about.
    pub(in crate::cql) of: Type,
    pub(in crate::cql) at: Position,
}

/// What an operator lets through, if it compares.
pub(in crate::cql) fn allowed_by(operator: Operator) -> Option<Allows> {
    Some(match operator {
        Operator::Equal => EQUAL,
        Operator::NotEqual => [true, false, true],
        Operator::Less => [true, false, false],
        Operator::AtMost => [true, true, false],
        Operator::Greater => [false, false, true],
        Operator::AtLeast => [false, true, true],
        Operator::In | Operator::Contains | Operator::ContainsKey | Operator::IsNotNull => {
            return None;
        }
    })
}

/// The type of what `CONTAINS` or `CONTAINS KEY` looks for in a value of type `of`.
pub(in crate::cql) fn contained<'a>(of: &'a Type, relation: &Relation) -> Result<&'a Type> {
    match (relation.operator, of) {
        (Operator::ContainsKey, Type::Map(key, _)) => Ok(key),
        (Operator::ContainsKey, _) => {
            Err((relation.at).invalid(format!("CONTAINS KEY looks into a map, not into {of}")))
        }
        (_, Type::List(item) | Type::Set(item) | Type::Map(_, item)) => Ok(item),
        _ => Err((relation.at).invalid(format!("CONTAINS looks into a collection, not into {of}"))),
    }
}

pub(in crate::cql) fn sole_operand(relation: &Relation) -> Result<&Term> {
    match &relation.operand {
        Operand::One(term) => Ok(term),
        Operand::Each(_) => Err(relation.at.syntax("only IN takes a list of values")),
    }
}

impl Restriction {
    pub(super) fn plan(scope: &mut Scope<'_>, table: &Table, relation: &Relation) -> Result<Self> {
        let at = relation.at;
        let find = |names: &[Name]| -> Result<Vec<Placed>> {
            names.iter().map(|name| table.column(name)).collect()
        };
        let (columns, shape, of) = match &relation.subject {
            Subject::Part(part) => return Self::of_column(scope, table, part, relation),
            Subject::Columns(names) => {
                let columns = find(names)?;
                let follows = |pair: &[Placed]| match (pair[0].source, pair[1].source) {
                    (Source::Clustering(one), Source::Clustering(next)) => next == one + 1,
                    _ => false,
                };
                let is_clustering = |one: &Placed| matches!(one.source, Source::Clustering(_));
                at.require(
                    columns.iter().all(is_clustering) && columns.windows(2).all(follows),
                    "a tuple takes clustering columns that follow each other, in the key's order",
                )?;
                let types = columns.iter().map(|column| column.value_type().clone());
                let of = Type::Tuple(types.collect());
                (columns, Shape::Tuple, of)
            }
            Subject::Token(names) => {
                let columns = find(names)?;
                at.require(
                    columns.iter().cloned().eq(table.partition_key()),
                    "token() takes all the columns of the partition key, in the key's order",
                )?;
                at.require(
                    relation.operator != Operator::In,
                    "token() is compared with =, <, <=, > or >=",
                )?;
                (columns, Shape::Token, Type::BigInt)
            }
        };
        let name = match shape {
            Shape::Token => "partition key token".to_owned(),
            _ => format!("({})", names_of(&columns, ",")),
        };
        let test = comparison(scope, relation, &of, &name)?;
        if shape == Shape::Tuple {
            name_markers(scope, relation, &columns);
        }
        Ok(Self { columns, shape, test, of, at })
    }

    fn of_column(
        scope: &mut Scope<'_>,
        table: &Table,
        part: &Part,
        relation: &Relation,
    ) -> Result<Self> {
        let (at, column) = (relation.at, table.column(&part.column)?);
        let (of, name) = (column.value_type().clone(), &part.column.text);
        let is_thawed = column.column.is_thawed();
        let test = match (&part.inside, relation.operator) {
            (Some(Inside::Field(_)), _) => {
                return Err(at.syntax("WHERE cannot look at a field of a column"));
            }
            (Some(Inside::Element(key)), operator) => match (&of, is_thawed, operator) {
                (Type::Map(keys, values), true, Operator::Equal) => Test::Entry(
                    scope.assign(key, keys, &format!("key({name})"))?,
                    scope.assign(sole_operand(relation)?, values, &format!("value({name})"))?,
                ),
                _ => {
                    return Err(at.invalid(format!(
                        "{column}[…] is compared with = alone, and needs a map that is not frozen"
                    )));
                }
            },
            (None, Operator::IsNotNull) => Test::NotNull,
            (None, Operator::Contains) => {
                let (item, name) = (contained(&of, relation)?, format!("value({name})"));
                Test::Contains(scope.assign(sole_operand(relation)?, item, &name)?)
            }
            (None, Operator::ContainsKey) => {
                let (key, name) = (contained(&of, relation)?, format!("key({name})"));
                Test::ContainsKey(scope.assign(sole_operand(relation)?, key, &name)?)
            }
            (None, _) if is_thawed => {
                return Err(at.invalid(format!(
                    "{column} is not frozen, so it cannot be compared as a whole"
                )));
            }
            (None, _) => comparison(scope, relation, &of, name)?,
        };
        let (columns, shape) = (vec![column], Shape::Column);
        Ok(Self { columns, shape, test, of, at })
    }

    /// The first column.
    pub(in crate::cql) fn column(&self) -> &Placed {
        &self.columns[0]
    }

    pub(in crate::cql) fn is_about(&self, source: Source) -> bool {
        self.shape != Shape::Token && self.columns.iter().any(|column| column.source == source)
    }

    /// Whether it lists the values that it lets through.
    pub(in crate::cql) fn names_values(&self) -> bool {
        matches!(self.test, Test::Equal(_) | Test::In(_))
    }

    /// Whether it lets one value through. `IN` with one choice is `=`.
    pub(in crate::cql) fn is_equality(&self) -> bool {
        match &self.test {
            Test::In(Choices::Each(each)) => each.len() == 1,
            test => matches!(test, Test::Equal(_)),
        }
    }

    pub(in crate::cql) fn is_list(&self) -> bool {
        self.names_values() && !self.is_equality()
    }

    pub(in crate::cql) fn is_bound(&self) -> bool {
        matches!(self.test, Test::Bound(..))
    }

    pub(in crate::cql) fn looks_inside(&self) -> bool {
        matches!(self.test, Test::Contains(_) | Test::ContainsKey(_) | Test::Entry(..))
    }

    /// Refuses two restrictions of one column that do not go together.
    pub(super) fn check_beside(&self, earlier: &Self) -> Result<()> {
        let overlap = (self.shape == Shape::Token) == (earlier.shape == Shape::Token)
            && (self.columns.iter()).any(|column| earlier.columns.contains(column));
        let is_fine = match (&self.test, &earlier.test) {
            _ if !overlap => true,
            (Test::NotNull, _) | (_, Test::NotNull) => true,
            (Test::Bound([one, ..], _), Test::Bound([other, ..], _)) => {
                one != other && self.column() == earlier.column()
            }
            _ => self.looks_inside() && earlier.looks_inside(),
        };
        self.at.require(
            is_fine,
            format_args!(
                "{} is restricted twice: give it = or IN, or one lower and one upper bound",
                self.column()
            ),
        )
    }

    /// The value of an operand, which may neither be null nor hold a null for a column.
    pub(in crate::cql) fn present(&self, value: Option<Value>) -> Result<Value> {
        match value {
            Some(Value::Tuple(parts)) if self.shape == Shape::Tuple && parts.contains(&None) => {
                None
            }
            value => value,
        }
        .ok_or_else(|| self.null())
    }

    #[cold]
    pub(super) fn null(&self) -> crate::error::Error {
        let columns = names_of(&self.columns, ", ");
        self.at.invalid(format!("{columns} needs a value here, not null"))
    }

    pub(in crate::cql) fn operand(&self, expr: &Expr, env: Env<'_>) -> Result<Value> {
        self.present(expr.owned(env).map_err(self.at.with_position())?)
    }

    /// The values of `=` or `IN`, ascending and each once.
    pub(in crate::cql) fn choices(&self, env: Env<'_>) -> Result<Vec<Value>> {
        let mut choices = match &self.test {
            Test::Equal(value) => vec![self.operand(value, env)?],
            Test::In(choices) => {
                let values = choices.values(env).map_err(self.at.with_position())?.into_iter();
                values.map(|value| self.present(value)).collect::<Result<_>>()?
            }
            _ => Vec::new(),
        };
        let order = self.order();
        choices.sort_by(|one, other| order.compare(one, other));
        choices.dedup_by(|one, other| order.compare(one, other).is_eq());
        Ok(choices)
    }

    /// An operand as one value for each column.
    pub(in crate::cql) fn spread(&self, operand: Value) -> Vec<Value> {
        match operand {
            Value::Tuple(parts) if self.shape == Shape::Tuple => {
                parts.into_iter().flatten().collect()
            }
            value => vec![value],
        }
    }
}

/// A marker inside a tuple is named after its own column.
fn name_markers(scope: &mut Scope<'_>, relation: &Relation, columns: &[Placed]) {
    let tuples = match &relation.operand {
        Operand::One(list) if relation.operator == Operator::In => {
            return scope.name_marker(list, &format!("in({})", names_of(columns, ",")));
        }
        Operand::One(tuple) => std::slice::from_ref(tuple),
        Operand::Each(tuples) => tuples,
    };
    for tuple in tuples {
        if let Form::Tuple(items) = &tuple.form {
            items
                .iter()
                .zip(columns)
                .for_each(|(item, of)| scope.name_marker(item, &of.column.name));
        }
    }
}

fn comparison(scope: &mut Scope<'_>, relation: &Relation, of: &Type, name: &str) -> Result<Test> {
    let at = relation.at;
    match (relation.operator, allowed_by(relation.operator)) {
        (Operator::In, _) => Choices::plan(scope, &relation.operand, of, name).map(Test::In),
        (Operator::Equal, _) => scope.assign(sole_operand(relation)?, of, name).map(Test::Equal),
        (Operator::NotEqual, _) => Err(at.invalid("WHERE has no !=: use < and >, or IN")),
        (_, Some(allows)) => {
            at.require(of.is_ordered(), "durations have no order: compare them with =")?;
            Ok(Test::Bound(allows, scope.assign(sole_operand(relation)?, of, name)?))
        }
        (_, None) => Err(at.invalid(format!("{name} is compared with =, <, <=, >, >= or IN"))),
    }
}

pub(in crate::cql) fn names_of(columns: &[Placed], separator: &str) -> String {
    let names: Vec<String> = columns.iter().map(ToString::to_string).collect();
    names.join(separator)
}

impl Restriction {
    /// The type in whose order its values lie.
    pub(in crate::cql) fn order(&self) -> Type {
        let mut orders = self.columns.iter().map(|placed| placed.column.order().clone());
        match (&self.of, self.shape) {
            (_, Shape::Tuple) => Type::Tuple(orders.collect()),
            (Type::Uuid, _) => {
                orders.next().filter(|order| *order == Type::Blob).unwrap_or(Type::Uuid)
            }
            (of, _) => of.clone(),
        }
    }
}
