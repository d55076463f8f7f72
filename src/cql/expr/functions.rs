//! The native functions, by name. Each has a name with underscores, and an older one without.

use std::borrow::Cow;
use std::sync::Arc;

use uuid::Uuid;

use super::aggregate::{Accumulator, Kind};
use super::cast::NUMBERS;
use super::overload::Signature;
use super::selector::Several;
use super::{Expr, Measure, Scope, Times, Typed, clock, math};
use crate::cql::position::{Position, suggestion};
use crate::cql::syntax;
use crate::cql::syntax::ast::Term;
use crate::error::{Error, Result};
use crate::schema::keys::KeyLayout;
use crate::value::{NonFinite, Type, Value};

#[rustfmt::skip]
const NAMES: &[&str] = &[
    "abs", "avg", "collection_avg", "collection_count", "collection_max", "collection_min",
    "collection_sum", "count", "current_date", "current_time", "current_timestamp",
    "current_timeuuid", "exp", "floor", "from_json", "log", "log10", "map_keys", "map_values",
    "mask_default", "mask_inner", "mask_null", "mask_outer", "mask_replace", "max", "max_timeuuid",
    "maxwritetime", "min", "min_timeuuid", "now", "round", "similarity_cosine",
    "similarity_dot_product", "similarity_euclidean", "sum", "to_date", "to_json", "to_timestamp",
    "to_unix_timestamp", "token", "ttl", "uuid", "writetime",
];

type Body = Box<dyn Fn(&[&Value], &Type) -> Result<Value> + Send + Sync>;

impl Scope<'_> {
    pub(super) fn call(
        &mut self,
        name: &str,
        terms: &[Term],
        wanted: Option<&Type>,
        at: Position,
    ) -> Result<Typed> {
        let known = NAMES.iter().find(|known| name == **known || name == known.replace('_', ""));
        let canonical = known.map_or(name, |known| known);
        if let Some((signatures, body)) = self.overloads(canonical) {
            let arguments = self.arguments(terms, None)?;
            let ((_, of), arguments) = self.pick(name, at, signatures, arguments, wanted)?;
            let result = of.clone();
            let expr = Expr::strict(arguments, move |values| body(values, &result).map(Some));
            return Ok(Typed { expr, of });
        }
        if name == "mask_hash" {
            return Err(at.unsupported("the function mask_hash"));
        }
        if known.is_none() {
            let hint = suggestion(name, NAMES);
            return Err(at.invalid(format_args!("there is no function {name}{hint}")));
        }
        if let Some(measure) = canonical.strip_prefix("similarity_").and_then(Measure::named) {
            let [a, b] = terms else {
                return Err(at.invalid(format_args!("{name} takes two vectors")));
            };
            return self.similarity(measure, [a, b], at);
        }
        match (canonical.strip_prefix("mask_"), terms) {
            (Some(how), _) => self.mask(how, terms, at),
            (_, [term]) => self.call_on_any(canonical, term, wanted, at),
            _ => Err(at.invalid(format_args!("{name} takes one argument"))),
        }
    }

    /// The functions whose types are fixed.
    fn overloads(&self, name: &str) -> Option<(Vec<Signature>, Body)> {
        use Type::{BigInt, Blob, Date, Duration, Time, TimeUuid, Timestamp};
        let from = |types: &[Type], to: Type| -> Vec<Signature> {
            types.iter().map(|of| (vec![of.clone()], to.clone())).collect()
        };
        let present = |of: Type| {
            let registry = Arc::downgrade(self.registry?);
            let body: Body = Box::new(move |_, of| {
                let closed = || Error::new(crate::ErrorKind::Closed, "the database is closed");
                clock::present(&*registry.upgrade().ok_or_else(closed)?, of)
            });
            Some((vec![(Vec::new(), of)], body))
        };
        let instant: Body = Box::new(|values, to| clock::convert_instant(values[0], to));
        Some(match name {
            "now" | "current_timeuuid" => return present(TimeUuid),
            "current_timestamp" => return present(Timestamp),
            "current_date" => return present(Date),
            "current_time" => return present(Time),
            "uuid" => (vec![(Vec::new(), Type::Uuid)], Box::new(|_, _| Ok(Uuid::new_v4().into()))),
            "to_date" => (from(&[TimeUuid, Timestamp], Date), instant),
            "to_timestamp" => (from(&[TimeUuid, Date], Timestamp), instant),
            "to_unix_timestamp" => (from(&[TimeUuid, Timestamp, Date], BigInt), instant),
            "min_timeuuid" => {
                (from(&[Timestamp], TimeUuid), Box::new(|at, _| clock::first_uuid(at[0])))
            }
            "max_timeuuid" => {
                (from(&[Timestamp], TimeUuid), Box::new(|at, _| clock::last_uuid(at[0])))
            }
            "floor" => {
                let mut signatures = vec![(vec![Time, Duration], Time)];
                for (of, to) in [(Timestamp, Timestamp), (TimeUuid, Timestamp), (Date, Date)] {
                    signatures.push((vec![of.clone(), Duration], to.clone()));
                    signatures.push((vec![of, Duration, to.clone()], to));
                }
                let body = |values: &[&Value], _: &Type| match *values[1] {
                    Value::Duration(period) => {
                        clock::floor(values[0], period, values.get(2).copied())
                    }
                    _ => Err(Error::invalid("floor takes a duration")),
                };
                (signatures, Box::new(body))
            }
            "abs" | "exp" | "log" | "log10" | "round" => {
                let (name, same) = (name.to_owned(), |of: &Type| (vec![of.clone()], of.clone()));
                let body = move |values: &[&Value], of: &Type| math::apply(&name, values[0], of);
                (NUMBERS.iter().map(same).collect(), Box::new(body))
            }
            "token" => {
                let keys = self.table.as_ref()?.schema.keys.clone();
                let types =
                    keys.partition.iter().map(|column| column.value_type().clone()).collect();
                let body =
                    move |values: &[&Value], _: &Type| token_of(&keys, values).map(Value::BigInt);
                (vec![(types, BigInt)], Box::new(body))
            }
            _ => {
                let plain = |of: &str| syntax::native(of).filter(|of| *of != Blob);
                let to_blob = name.strip_suffix("_as_blob").or(name.strip_suffix("asblob"));
                let from_blob = name.strip_prefix("blob_as_").or(name.strip_prefix("blobas"));
                let signatures = match (to_blob.and_then(plain), from_blob.and_then(plain)) {
                    (Some(of), _) => from(&[of], Blob),
                    (_, to) => from(&[Blob], to?),
                };
                (signatures, Box::new(|values, to| Value::from_bytes(to, &values[0].to_bytes())))
            }
        })
    }

    /// The functions of one argument, whose type decides theirs.
    fn call_on_any(
        &mut self,
        name: &str,
        term: &Term,
        wanted: Option<&Type>,
        at: Position,
    ) -> Result<Typed> {
        if let Some(kind) = Kind::named(name) {
            return self.aggregate(kind, term, at);
        }
        match name {
            "writetime" => return self.times(Times::Written, Several::Listed, term),
            "maxwritetime" => return self.times(Times::Written, Several::Highest, term),
            "ttl" => return self.times(Times::Left, Several::Listed, term),
            "from_json" => {
                let of =
                    wanted.ok_or_else(|| at.invalid("from_json needs a column to go to"))?.clone();
                let (json, to) = (self.assign(term, &Type::Text, "the JSON")?, of.clone());
                self.name_marker(term, &format!("arg0(system.{name})"));
                let expr = Expr::strict(vec![json], move |json| {
                    Value::from_json(&to, &json[0].to_string()).map_err(super::failure)
                });
                return Ok(Typed { expr, of });
            }
            _ => {}
        }
        let Typed { expr, of } = self.infer_or_guess(term)?;
        if name == "to_json" {
            let json = |values: &[Option<&Value>]| {
                Ok(Some(Value::json(values[0], NonFinite::Null).to_string().into()))
            };
            return Ok(Typed { expr: Expr::call(vec![expr], json), of: Type::Text });
        }
        on_collection(name, Typed { expr, of }).map_err(at.with_position())
    }
}

fn on_collection(name: &str, Typed { expr, of }: Typed) -> Result<Typed> {
    let kind = name.strip_prefix("collection_").and_then(Kind::named);
    let result = match (name, kind, &of) {
        ("map_keys", _, Type::Map(key, _)) => Type::Set(key.clone()),
        ("map_values", _, Type::Map(_, value)) => Type::List(value.clone()),
        (_, Some(Kind::Count), of) if of.is_collection() => Type::Int,
        (_, Some(kind), Type::List(item) | Type::Set(item)) => kind.result_type(item)?,
        _ => return Err(Error::mismatch(format_args!("{name} does not take {of}"))),
    };
    let of = result.clone();
    let expr = Expr::strict(vec![expr], move |whole| {
        Ok(Some(match (whole[0], kind, &result) {
            (Value::Map(entries), Some(_), _) => Value::Int(entries.len() as i32),
            (Value::Map(entries), _, Type::Set(_)) => {
                Value::Set(entries.iter().map(|(key, _)| key.clone()).collect())
            }
            (Value::Map(entries), ..) => {
                Value::List(entries.iter().map(|(_, v)| v.clone()).collect())
            }
            (Value::List(items) | Value::Set(items), Some(Kind::Count), _) => {
                Value::Int(items.len() as i32)
            }
            (Value::List(items) | Value::Set(items), Some(kind), of) => {
                let mut accumulator = Accumulator::default();
                items.iter().try_for_each(|item| accumulator.add(kind, of, item))?;
                return accumulator.finish(kind, of);
            }
            _ => return Ok(None),
        }))
    });
    Ok(Typed { expr, of })
}

/// The token of a partition, whether or not its table lies in their order.
fn token_of(keys: &KeyLayout, values: &[&Value]) -> Result<i64> {
    let values: Vec<_> = values.iter().map(|&value| Cow::Borrowed(value)).collect();
    keys.token(&&values[..])
}
