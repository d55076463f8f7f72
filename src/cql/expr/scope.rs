//! Turns terms into expressions, and notes what they need: markers, inputs and aggregates.
//!
//! A literal or a marker takes its type from the place where it goes. All else has a type of its own.

use std::sync::Arc;

use super::overload::is_assignable;
use super::{Aggregate, Expr, Inputs, Typed, cast};
use crate::cql::catalog::{Catalog, Table};
use crate::cql::syntax::ast::{Form, Name, Term, TypeName};
use crate::cql::types;
use crate::error::{ErrorKind, Result};
use crate::table::Registry;
use crate::value::{Field, Type, Value};

pub(crate) struct Scope<'a> {
    pub catalog: &'a Catalog,
    /// `None` where only literals may stand.
    pub registry: Option<&'a Arc<Registry>>,
    /// The one that the statement is about.
    pub table: Option<Table>,
    pub inputs: Inputs,
    pub aggregates: Vec<Aggregate>,
    /// Whether the terms that come next belong to an `INSERT` or an `UPDATE`.
    pub writes_rows: bool,
    markers: Vec<Field>,
    written_keys: Vec<usize>,
}

impl<'a> Scope<'a> {
    pub fn new(catalog: &'a Catalog, registry: Option<&'a Arc<Registry>>, markers: usize) -> Self {
        let (table, inputs, aggregates, writes_rows, written_keys) = Default::default();
        let markers = vec![Field::new("", Type::Any); markers];
        Self { catalog, registry, table, inputs, aggregates, writes_rows, markers, written_keys }
    }

    /// All markers, and the places of those that stand for the key of a row or an element that is written.
    pub fn into_markers(self) -> (Vec<Field>, Vec<usize>) {
        (self.markers, self.written_keys)
    }

    fn is_key(&self, place: &str) -> bool {
        let column =
            place.strip_prefix("in(").and_then(|rest| rest.strip_suffix(')')).unwrap_or(place);
        place.starts_with("key(")
            || self.table.as_ref().is_some_and(|table| table.schema.keys.column(column).is_some())
    }

    /// A term that goes where a value of type `to` is wanted, in the place called `name`.
    pub fn assign(&mut self, term: &Term, to: &Type, name: &str) -> Result<Expr> {
        match (&term.form, to) {
            (Form::Null, _) => Ok(Expr::Constant(None)),
            (Form::Literal(literal), _) => {
                let value = literal.to_value(to, name).map_err(term.at.with_position())?;
                Ok(Expr::Constant(Some(value)))
            }
            (Form::Marker(at, own_name), _) if *at < self.markers.len() => {
                self.markers[*at] = Field::new(own_name.as_deref().unwrap_or(name), to.clone());
                if self.writes_rows && self.is_key(name) {
                    self.written_keys.push(*at);
                }
                Ok(Expr::Param(*at))
            }
            (Form::Tuple(items), to) if items.len() == 1 && !matches!(to, Type::Tuple(_)) => {
                self.assign(&items[0], to, name)
            }
            (Form::List(_) | Form::Set(_) | Form::Map(_) | Form::Tuple(_) | Form::Fields(_), _) => {
                self.compound(term, to, name)
            }
            _ => {
                let typed = self.infer(term, Some(to))?;
                coerce(typed, to).map_err(|of| {
                    let message = format_args!("{name} is of type {to}, and this is of type {of}");
                    term.at.error(ErrorKind::SchemaMismatch, message)
                })
            }
        }
    }

    /// If `term` is a `?` that has been assigned, gives it the name by which drivers bind it.
    pub fn name_marker(&mut self, term: &Term, name: &str) {
        if let Form::Marker(at, None) = term.form
            && let Some(marker) = self.markers.get_mut(at)
        {
            marker.name = name.into();
        }
    }

    fn compound(&mut self, term: &Term, to: &Type, name: &str) -> Result<Expr> {
        let misfit = |reason: &dyn std::fmt::Display| {
            term.at
                .error(ErrorKind::SchemaMismatch, format_args!("{name} is of type {to}, {reason}"))
        };
        let parts = parts_for(term, to).map_err(|reason| misfit(&reason))?;
        let parts = parts.into_iter().map(|(part, of)| match part {
            Some(part) => self.assign(part, of, name),
            None => Ok(Expr::Constant(None)),
        });
        let parts = parts.collect::<Result<Vec<_>>>()?;
        let is_constant = parts.iter().all(|part| matches!(part, Expr::Constant(_)));
        let of = to.clone();
        let whole = Expr::call(parts, move |parts| assemble(&of, parts).map(Some));
        match is_constant {
            true => whole
                .owned(super::Env::default())
                .map(Expr::Constant)
                .map_err(term.at.with_position()),
            false => Ok(whole),
        }
    }

    /// A term that has a type of its own. Among overloads, one that suits `wanted` is preferred.
    pub fn infer(&mut self, term: &Term, wanted: Option<&Type>) -> Result<Typed> {
        let at = term.at;
        let is_data = matches!(term.form, Form::Literal(_) | Form::Null);
        at.require(self.registry.is_some() || is_data, "expected a literal")?;
        match &term.form {
            Form::Hinted(of, inner) => {
                let of = self.resolve(of)?;
                Ok(Typed { expr: self.assign(inner, &of, "the value")?, of })
            }
            Form::Cast(inner, to) => {
                let (value, to) = (self.infer_or_guess(inner)?, self.resolve(to)?);
                cast::cast(value, to).map_err(at.with_position())
            }
            Form::Call(name, arguments) => self.call(name, arguments, wanted, at),
            Form::Arithmetic(symbol, operands) => self.arithmetic(*symbol, operands, wanted, at),
            Form::Tuple(items) if items.len() == 1 => self.infer(&items[0], wanted),
            Form::List(_) | Form::Set(_) | Form::Map(_) | Form::Tuple(_) if term.has_own_type() => {
                let of = self.guess(term)?;
                Ok(Typed { expr: self.compound(term, &of, "the value")?, of })
            }
            Form::Column(_)
            | Form::CountRows
            | Form::Field(..)
            | Form::Element(..)
            | Form::Slice(..) => self.selector(term),
            _ => Err(at.invalid("the type of this value is unknown; say it, as in (int) 1")),
        }
    }

    /// As `infer`, but a literal gets the type that its spelling suggests.
    pub(super) fn infer_or_guess(&mut self, term: &Term) -> Result<Typed> {
        if term.has_own_type() {
            return self.infer(term, None);
        }
        let of = self.guess(term)?;
        Ok(Typed { expr: self.assign(term, &of, "the value")?, of })
    }

    /// The type of a literal, or of a collection by its first item that has one.
    fn guess(&mut self, term: &Term) -> Result<Type> {
        let mut among = |items: &mut dyn Iterator<Item = &Term>| {
            let items: Vec<_> = items.collect();
            let item = items.iter().find(|item| item.has_own_type()).or(items.first());
            let item =
                item.ok_or_else(|| term.at.invalid("the type of an empty collection is unknown"))?;
            self.guess(item).map(Arc::new)
        };
        Ok(match &term.form {
            Form::Literal(literal) => literal.preferred_type(),
            Form::List(items) => Type::List(among(&mut items.iter())?),
            Form::Set(items) => Type::Set(among(&mut items.iter())?),
            Form::Map(entries) => Type::Map(
                among(&mut entries.iter().map(|(key, _)| key))?,
                among(&mut entries.iter().map(|(_, value)| value))?,
            ),
            Form::Tuple(items) if items.len() == 1 => self.guess(&items[0])?,
            Form::Tuple(items) => {
                Type::Tuple(items.iter().map(|item| self.guess(item)).collect::<Result<_>>()?)
            }
            _ => {
                // The term is checked again for its value, and each such level doubles the work.
                term.at.require(term.compound_depth() < 8, "say the type of this collection")?;
                let aggregates = self.aggregates.len();
                let of = self.infer(term, None)?.of;
                self.aggregates.truncate(aggregates);
                of
            }
        })
    }

    fn resolve(&self, name: &TypeName) -> Result<Type> {
        let keyspace = self.table.as_ref().map_or(&*self.catalog.current, |table| &table.keyspace);
        Ok(types::resolve(self.catalog, keyspace, name)?.value_type().clone())
    }
}

/// The expression as one of type `to`, or else its own type.
pub(super) fn coerce(Typed { expr, of }: Typed, to: &Type) -> Result<Expr, Type> {
    if of == *to || *to == Type::Any {
        return Ok(expr);
    }
    if !is_assignable(&of, to) {
        return Err(of);
    }
    let to = to.clone();
    Ok(Expr::strict(vec![expr], move |value| {
        Value::from_bytes(&to, &value[0].to_bytes()).map(Some)
    }))
}

type Parts<'t, 'y> = Vec<(Option<&'t Term>, &'y Type)>;

/// The terms inside a compound literal, each with its type, or why it is none of type `to`.
pub(super) fn parts_for<'t, 'y>(term: &'t Term, to: &'y Type) -> Result<Parts<'t, 'y>, String> {
    let all = |items: &'t [Term], of: &'y Type| items.iter().map(|item| (Some(item), of)).collect();
    match (&term.form, to) {
        (Form::List(items), Type::List(of)) | (Form::Set(items), Type::Set(of)) => {
            Ok(all(items, of))
        }
        (Form::List(items), Type::Vector(of, len)) if items.len() == *len => Ok(all(items, of)),
        (Form::Set(items), Type::Map(..)) if items.is_empty() => Ok(Vec::new()),
        (Form::Map(entries), Type::Map(key, value)) => {
            Ok(entries.iter().flat_map(|(k, v)| [(Some(k), &**key), (Some(v), &**value)]).collect())
        }
        (Form::Tuple(items), Type::Tuple(types)) if items.len() <= types.len() => {
            Ok(items.iter().map(Some).zip(types.iter()).collect())
        }
        (Form::List(items), Type::Vector(..)) | (Form::Tuple(items), Type::Tuple(_)) => {
            Err(format!("and cannot hold {} values", items.len()))
        }
        (Form::Fields(given), Type::User(user)) => {
            let mut parts: Parts<'_, '_> =
                user.fields.iter().map(|field| (None, &field.of)).collect();
            for (name, value) in given {
                let at = user.fields.iter().position(|field| *field.name == name.text);
                parts[at.ok_or_else(|| no_field(to, name))?].0 = Some(value);
            }
            Ok(parts)
        }
        _ => Err("which is written in another way".to_owned()),
    }
}

fn no_field(of: &Type, name: &Name) -> String {
    format!("which has no field {name}{}", super::selector::near_field(of, name))
}

/// The value of type `of` that has these parts. A map's are its keys and values in turn.
fn assemble(of: &Type, parts: &[Option<&Value>]) -> Result<Value> {
    let owned = parts.iter().map(|part| part.cloned());
    if matches!(of, Type::Tuple(_) | Type::User(_)) {
        return Ok(Value::from_fields(of, owned.collect()));
    }
    let items = owned.collect::<Option<Vec<_>>>();
    let items = items
        .ok_or_else(|| crate::Error::invalid(format_args!("the type {of} cannot hold null")))?;
    Ok(match of {
        Type::Set(of) => Value::set(items, of),
        Type::Vector(..) => Value::Vector(items),
        Type::Map(key, _) => {
            let mut items = items.into_iter();
            Value::map(std::iter::from_fn(|| items.next().zip(items.next())).collect(), key)
        }
        _ => Value::List(items),
    })
}

impl Term {
    pub(super) fn has_own_type(&self) -> bool {
        match &self.form {
            Form::Literal(_) | Form::Null | Form::Marker(..) | Form::Fields(_) => false,
            Form::List(items) | Form::Set(items) => items.iter().any(Self::has_own_type),
            Form::Tuple(items) => items.iter().all(Self::has_own_type),
            Form::Map(entries) => {
                entries.iter().any(|(key, _)| key.has_own_type())
                    && entries.iter().any(|(_, value)| value.has_own_type())
            }
            Form::Call(name, _) => name.replace('_', "") != "fromjson",
            _ => true,
        }
    }

    /// How many collections and tuples lie inside each other here, at most.
    fn compound_depth(&self) -> usize {
        let deepest = |terms: &[Self]| terms.iter().map(Self::compound_depth).max().unwrap_or(0);
        match &self.form {
            Form::Tuple(items) if items.len() == 1 => deepest(items),
            Form::List(items) | Form::Set(items) | Form::Tuple(items) => 1 + deepest(items),
            Form::Map(entries) => {
                let depths =
                    entries.iter().map(|(k, v)| k.compound_depth().max(v.compound_depth()));
                1 + depths.max().unwrap_or(0)
            }
            Form::Fields(fields) => {
                fields.iter().map(|(_, v)| v.compound_depth()).max().unwrap_or(0)
            }
            Form::Call(_, terms) | Form::Arithmetic(_, terms) => deepest(terms),
            Form::Hinted(_, inner) | Form::Cast(inner, _) | Form::Field(inner, _) => {
                inner.compound_depth()
            }
            Form::Element(whole, key) => whole.compound_depth().max(key.compound_depth()),
            Form::Slice(whole, bounds) => bounds
                .iter()
                .flatten()
                .chain([whole])
                .map(|term| term.compound_depth())
                .max()
                .unwrap_or(0),
            _ => 0,
        }
    }
}
