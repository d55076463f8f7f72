//! What the `IF` of one statement asks of a row.

use super::edit::Element;
use crate::cql::catalog::{Placed, Table};
use crate::cql::expr::{Env, Expr, Scope};
use crate::cql::position::Position;
use crate::cql::restrictions::{
    Choices, EQUAL, allowed_by, contained, contains, sole_operand, value_at,
};
use crate::cql::syntax::ast::{self, Operator, Relation, Subject};
use crate::error::Result;
use crate::schema::derivation::{Allows, lets_through};
use crate::value::{Type, Value};

pub(super) enum Requirement {
    Exists(bool),
    All(Vec<Condition>),
}

enum Test {
    Compare(Allows, Expr),
    In(Choices),
    Contains(Expr),
    ContainsKey(Expr),
}

pub(super) struct Condition {
    pub(super) column: Placed,
    element: Option<Element>,
    /// Of the column, or of its element.
    of: Type,
    test: Test,
    at: Position,
}

impl Requirement {
    pub(super) fn plan(
        scope: &mut Scope<'_>,
        table: &Table,
        written: &ast::Condition,
    ) -> Result<Self> {
        match written {
            ast::Condition::Exists(is_there) => Ok(Self::Exists(*is_there)),
            ast::Condition::All(all) => {
                let all = all.iter().map(|relation| Condition::plan(scope, table, relation));
                all.collect::<Result<_>>().map(Self::All)
            }
        }
    }

    pub(super) fn conditions(&self) -> &[Condition] {
        match self {
            Self::Exists(_) => &[],
            Self::All(all) => all,
        }
    }

    /// Whether the row must be there or must not, if that is what it asks.
    pub(super) fn existence(&self) -> Option<bool> {
        match self {
            Self::Exists(is_there) => Some(*is_there),
            Self::All(_) => None,
        }
    }

    /// Whether it tests a column that is not static.
    pub(super) fn tests_rows(&self) -> bool {
        self.conditions().iter().any(|one| !one.column.is_shared())
    }
}

impl Condition {
    fn plan(scope: &mut Scope<'_>, table: &Table, relation: &Relation) -> Result<Self> {
        let at = relation.at;
        let Subject::Part(part) = &relation.subject else {
            return Err(at.syntax("IF tests one column at a time"));
        };
        let column = table.column(&part.column)?;
        at.require(
            !column.is_key(),
            format_args!("{column} is in the primary key: test it in WHERE"),
        )?;
        let (element, of, name) = match &part.inside {
            None => (None, column.value_type().clone(), part.column.text.clone()),
            Some(inside) => {
                let is_set = matches!(column.value_type(), Type::Set(_));
                at.require(!is_set, format_args!("{column} is a set: test it with CONTAINS"))?;
                let (element, of, name) = Element::plan(scope, &column, at, inside)?;
                (Some(element), of, name)
            }
        };
        let mut operand = |of| scope.assign(sole_operand(relation)?, of, &name);
        let test = match (relation.operator, allowed_by(relation.operator)) {
            (_, Some(allows @ [less, _, greater])) => {
                at.require(less == greater || of.is_ordered(), "durations have no order")?;
                Test::Compare(allows, operand(&of)?)
            }
            (Operator::Contains, _) => Test::Contains(operand(contained(&of, relation)?)?),
            (Operator::ContainsKey, _) => Test::ContainsKey(operand(contained(&of, relation)?)?),
            (Operator::In, _) => Test::In(Choices::plan(scope, &relation.operand, &of, &name)?),
            _ => return Err(at.syntax("IF tests for a value with != null")),
        };
        Ok(Self { column, element, of, test, at })
    }

    /// Whether the condition holds of the column's value.
    pub(super) fn holds(&self, whole: Option<&Value>, env: Env<'_>) -> Result<bool> {
        let value = self.part_of(whole, env)?;
        let present = |expr: &Expr| {
            expr.owned(env)?.ok_or_else(|| self.at.invalid("a collection contains no null"))
        };
        Ok(match &self.test {
            Test::Compare(allows, operand) => {
                self.compares(value, *allows, operand.eval(env)?.as_deref())?
            }
            Test::In(choices) => {
                let mut is_among = false;
                for choice in choices.values(env)? {
                    is_among |= self.compares(value, EQUAL, choice.as_ref())?;
                }
                is_among
            }
            Test::Contains(item) => {
                let item = present(item)?;
                value.is_some_and(|value| contains(&self.of, value, &item))
            }
            Test::ContainsKey(key) => {
                let key = present(key)?;
                value.is_some_and(|value| value_at(&self.of, value, &key).is_some())
            }
        })
    }

    fn part_of<'a>(&self, whole: Option<&'a Value>, env: Env<'_>) -> Result<Option<&'a Value>> {
        let missing = || self.at.invalid(format!("{} has no element there", self.column));
        Ok(match (&self.element, whole) {
            (None, _) => whole,
            (Some(Element::Key(key, _)), _) => {
                let key = key.eval(env)?.ok_or_else(missing)?;
                whole.and_then(|map| value_at(self.column.value_type(), map, &key))
            }
            (Some(Element::Place(place)), _) => match (place.owned(env)?, whole) {
                (Some(Value::Int(place @ 0..)), Some(Value::List(items))) => {
                    items.get(place as usize)
                }
                (Some(Value::Int(0..)), _) => None,
                _ => return Err(missing()),
            },
            (Some(Element::Field(place)), _) => whole.and_then(|user| user.field(*place)),
        })
    }

    fn compares(&self, value: Option<&Value>, allows: Allows, to: Option<&Value>) -> Result<bool> {
        let [less, equal, greater] = allows;
        // A collection that is not frozen is null when it is empty.
        let is_thawed = self.element.is_none() && self.column.column.is_thawed();
        match (value, to.filter(|to| !(is_thawed && to.is_empty_collection()))) {
            (Some(value), Some(to)) => Ok(lets_through(allows, self.of.compare(value, to))),
            (_, None) if less != greater => Err(self.at.invalid("null is compared with = or !=")),
            (None, None) => Ok(equal),
            _ => Ok(less && greater),
        }
    }
}
