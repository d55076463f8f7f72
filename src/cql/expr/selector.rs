//! What only a `SELECT` can ask for: columns, their parts and their times.

use super::aggregate::Kind;
use super::{Aggregate, Expr, Input, Scope, Times, Typed};
use crate::cql::catalog::Placed;
use crate::cql::position::{Position, suggestion};
use crate::cql::syntax::ast::{Form, Name, Term};
use crate::error::{ErrorKind, Result};
use crate::value::{Type, Value, quote_name};

/// What becomes of the times of several elements.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Several {
    Listed,
    Highest,
}

fn not_null(key: Expr) -> Expr {
    Expr::call(vec![key], |key| match key[0] {
        Some(key) => Ok(Some(key.clone())),
        None => Err(crate::Error::invalid("a key cannot be null")),
    })
}

impl Scope<'_> {
    pub(super) fn selector(&mut self, term: &Term) -> Result<Typed> {
        match &term.form {
            Form::Column(name) => {
                let column = self.placed(name)?;
                Ok(self.column(&column))
            }
            Form::Field(whole, _) | Form::Element(whole, _) | Form::Slice(whole, _) => {
                let whole = self.infer(whole, None)?;
                self.part_of(whole, term)
            }
            _ => Ok(self.add_aggregate(Aggregate::of_rows(), Type::BigInt)),
        }
    }

    fn placed(&self, name: &Name) -> Result<Placed> {
        self.table.as_ref().ok_or_else(|| name.at.invalid("expected a value"))?.column(name)
    }

    pub fn column(&mut self, column: &Placed) -> Typed {
        let expr = Expr::Input(self.inputs.place_of(Input::Value(column.clone())));
        Typed { expr, of: column.value_type().clone() }
    }

    /// The field, the element or the slice that `term` takes of `whole`.
    fn part_of(&mut self, whole: Typed, term: &Term) -> Result<Typed> {
        match &term.form {
            Form::Field(_, name) => field(whole, name),
            Form::Element(_, key) => {
                term.at.require(
                    !matches!(whole.of, Type::List(_)),
                    "a list has no keys to select by",
                )?;
                self.element(whole, key)
            }
            Form::Slice(inner, bounds) => {
                let is_thawed = match &inner.form {
                    Form::Column(name) => self.placed(name)?.column.is_thawed(),
                    _ => false,
                };
                let (Type::Set(key) | Type::Map(key, _)) = whole.of.clone() else {
                    return Err(term
                        .at
                        .invalid(format_args!("the type {} has no slices", whole.of)));
                };
                let (mut arguments, has) =
                    (vec![whole.expr], bounds.each_ref().map(Option::is_some));
                for bound in bounds.iter().flatten() {
                    arguments.push(self.key(bound, &key)?);
                }
                let expr = Expr::strict(arguments, move |values| {
                    let [from, to] = [(has[0], 1), (has[1], values.len() - 1)]
                        .map(|(has, at)| has.then(|| values[at]));
                    let slice = slice(values[0], |item| {
                        from.is_none_or(|from| key.compare(from, item).is_le())
                            && to.is_none_or(|to| key.compare(item, to).is_le())
                    });
                    Ok(slice.filter(|slice| !(is_thawed && slice.is_empty_collection())))
                });
                Ok(Typed { expr, of: whole.of })
            }
            _ => Ok(whole),
        }
    }

    fn key(&mut self, term: &Term, of: &Type) -> Result<Expr> {
        self.assign(term, of, "the key").map(not_null)
    }

    /// `whole[key]`, of a map or a set.
    fn element(&mut self, whole: Typed, key: &Term) -> Result<Typed> {
        let (key_type, of) = match &whole.of {
            Type::Map(key, value) => (Type::clone(key), Type::clone(value)),
            Type::Set(of) => (Type::clone(of), Type::clone(of)),
            other => return Err(key.at.invalid(format_args!("the type {other} has no elements"))),
        };
        let key = self.assign(key, &key_type, "the key")?;
        self.inputs.note_element(&whole.expr, &key, &key_type);
        let expr = Expr::strict(vec![whole.expr, not_null(key)], move |values| {
            let order = |item: &Value| key_type.compare(item, values[1]);
            let found = match values[0] {
                Value::Map(entries) => {
                    entries.binary_search_by(|(key, _)| order(key)).ok().map(|at| &entries[at].1)
                }
                Value::Set(items) => items.binary_search_by(order).ok().map(|at| &items[at]),
                _ => None,
            };
            Ok(found.cloned())
        });
        Ok(Typed { expr, of })
    }

    pub(super) fn aggregate(&mut self, kind: Kind, argument: &Term, at: Position) -> Result<Typed> {
        let before = self.aggregates.len();
        let column = if let Form::Column(name) = &argument.form {
            self.table.as_ref().and_then(|table| table.schema.column(&name.text))
        } else {
            None
        };
        let order =
            column.map(|column| column.order().clone()).filter(|order| *order == Type::Blob);
        let mut argument = self.infer_or_guess(argument)?;
        at.require(self.aggregates.len() == before, "an aggregate cannot be inside another")?;
        let of = kind.result_type(&argument.of).map_err(at.with_position())?;
        // The UUIDs in a key of a table made in Rust sort as blobs do.
        argument.of = order.unwrap_or(argument.of);
        Ok(self.add_aggregate(Aggregate { kind, argument }, of))
    }

    fn add_aggregate(&mut self, aggregate: Aggregate, of: Type) -> Typed {
        self.aggregates.push(aggregate);
        Typed { expr: Expr::Aggregate(self.aggregates.len() - 1), of }
    }

    /// `writetime`, `maxwritetime` or `ttl`: of a column, or of a part of one.
    pub(super) fn times(&mut self, times: Times, several: Several, term: &Term) -> Result<Typed> {
        let whole = match &term.form {
            Form::Field(whole, _) | Form::Element(whole, _) | Form::Slice(whole, _) => whole,
            _ => term,
        };
        let Form::Column(name) = &whole.form else {
            return Err(term.at.syntax("expected a column, or a part of one"));
        };
        let column = self.placed(name)?;
        name.at.require(
            !column.is_key(),
            format_args!("{name} is in the key, and has no such time"),
        )?;
        let of = if times == Times::Written { Type::BigInt } else { Type::Int };
        let expr = Expr::Input(self.inputs.place_of(Input::Times(column.clone(), times)));
        if !column.column.is_thawed() {
            let value = self.selector(term)?.expr;
            return Ok(Typed {
                expr: Expr::strict(vec![expr, value], |v| Ok(Some(v[0].clone()))),
                of,
            });
        }
        // The input is a map from each element's key or place to its time.
        let by_key = match (column.value_type(), &term.form) {
            (Type::Set(key) | Type::Map(key, _), _) => {
                self.part_of(Typed { expr, of: Type::Map(key.clone(), of.clone().into()) }, term)?
            }
            (user, Form::Field(_, name)) => {
                let at = Expr::Constant(Some(Value::Int(field_position(user, name)? as i32)));
                let expr = Expr::strict(vec![expr, at], |values| {
                    let Value::Map(times) = values[0] else { return Ok(None) };
                    Ok(times.iter().find(|(at, _)| at == values[1]).map(|(_, time)| time.clone()))
                });
                Typed { expr, of: of.clone() }
            }
            (_, Form::Column(_)) => {
                Typed { expr, of: Type::Map(Type::Int.into(), of.clone().into()) }
            }
            (other, _) => {
                return Err(term.at.invalid(format_args!("the type {other} has no such part")));
            }
        };
        let is_list = by_key.of.is_collection() && several == Several::Listed;
        let expr = Expr::strict(vec![by_key.expr], move |values| {
            let Value::Map(entries) = values[0] else {
                return Ok(Some(values[0].clone()).filter(|time| *time != Value::Int(0)));
            };
            let times = entries.iter().map(|(_, time)| time.clone());
            Ok(match several {
                Several::Highest => times.max_by(|a, b| Type::BigInt.compare(a, b)),
                Several::Listed => Some(Value::List(times.collect())),
            })
        });
        Ok(Typed { expr, of: if is_list { Type::List(of.into()) } else { of } })
    }
}

fn slice(whole: &Value, keeps: impl Fn(&Value) -> bool) -> Option<Value> {
    match whole {
        Value::Set(items) => {
            Some(Value::Set(items.iter().filter(|item| keeps(item)).cloned().collect()))
        }
        Value::Map(entries) => {
            Some(Value::Map(entries.iter().filter(|(key, _)| keeps(key)).cloned().collect()))
        }
        _ => None,
    }
}

fn field(whole: Typed, name: &Name) -> Result<Typed> {
    let at = field_position(&whole.of, name)?;
    let of = whole.of.field(at).cloned().unwrap_or(Type::Any);
    Ok(Typed {
        expr: Expr::strict(vec![whole.expr], move |whole| Ok(whole[0].field(at).cloned())),
        of,
    })
}

pub(crate) fn field_position(of: &Type, name: &Name) -> Result<usize> {
    let Type::User(user) = of else {
        return Err(name.at.invalid(format_args!("the type {of} has no fields")));
    };
    user.fields.iter().position(|field| *field.name == name.text).ok_or_else(|| {
        let message = format!("{of} has no field {name}{}", near_field(of, name));
        name.at.error(ErrorKind::SchemaMismatch, message)
    })
}

pub(super) fn near_field(of: &Type, name: &Name) -> String {
    let Type::User(user) = of else { return String::new() };
    suggestion(&name.text, user.fields.iter().map(|field| quote_name(&field.name)))
}
