//! Constants, and text that spells a value.

use super::{Env, Scope};
use crate::cql::catalog::Catalog;
use crate::cql::syntax::Parser;
use crate::cql::syntax::ast::{Literal, Spelling};
use crate::error::{Error, Result};
use crate::value::{Date, Type, Value};

impl Literal {
    /// Whether its spelling is one that the type has.
    pub(super) fn suits(&self, of: &Type) -> bool {
        use Type::*;
        let is_fraction = matches!(of, Decimal | Double | Float);
        *of == Any
            || match self.spelling {
                Spelling::String => matches!(of, Ascii | Text | Inet | Date | Time | Timestamp),
                Spelling::Integer => {
                    is_fraction
                        || matches!(of, TinyInt | SmallInt | Int | BigInt | Varint | Counter)
                        || matches!(of, Date | Time | Timestamp | Duration)
                }
                Spelling::Float => is_fraction,
                Spelling::Boolean => *of == Boolean,
                Spelling::Blob => *of == Blob,
                Spelling::Uuid => matches!(of, Uuid | TimeUuid),
                Spelling::Duration => *of == Duration,
            }
    }

    /// The type that it takes where several would do.
    pub(super) fn preferred_type(&self) -> Type {
        let parse = |of| Value::parse_native(of, &self.text);
        match self.spelling {
            Spelling::String if self.text.is_ascii() => Type::Ascii,
            Spelling::String => Type::Text,
            Spelling::Integer => {
                let mut narrow = [&Type::Int, &Type::BigInt].into_iter();
                narrow.find(|of| parse(of).is_ok()).map_or(Type::Varint, Type::clone)
            }
            Spelling::Float => match (parse(&Type::Decimal), parse(&Type::Double)) {
                (Ok(exact), Ok(rounded)) => {
                    let printed = Value::parse_native(&Type::Decimal, &rounded.to_string());
                    let is_same =
                        printed.is_ok_and(|it| Type::Decimal.compare(&it, &exact).is_eq());
                    if is_same { Type::Double } else { Type::Decimal }
                }
                (Ok(_), Err(_)) => Type::Decimal,
                (Err(_), _) => Type::Double,
            },
            Spelling::Boolean => Type::Boolean,
            Spelling::Blob => Type::Blob,
            Spelling::Uuid => Type::Uuid,
            Spelling::Duration => Type::Duration,
        }
    }

    pub(super) fn to_value(&self, of: &Type, name: &str) -> Result<Value> {
        if !self.suits(of) {
            let spelling = format!("{:?}", self.spelling).to_lowercase();
            let hint = match (self.spelling, of) {
                (Spelling::String, _) => "; write it without quotes",
                (_, Type::Text | Type::Ascii) => "; text goes in single quotes",
                _ => "",
            };
            let message =
                format_args!("{name} is of type {of}, and cannot take this {spelling}{hint}");
            return Err(Error::mismatch(message));
        }
        match (of, self.text.parse::<u32>()) {
            // Cassandra counts days from 2³¹ before 1970.
            (Type::Date, Ok(days)) => Ok(Value::Date(Date(days.cast_signed() ^ i32::MIN))),
            (Type::Any, _) => {
                let of = match self.preferred_type() {
                    Type::Int => Type::BigInt,
                    Type::Decimal => Type::Double,
                    other => other,
                };
                Value::parse_native(&of, &self.text)
            }
            _ => Value::parse_native(of, &self.text),
        }
    }
}

impl Value {
    /// Reads a value as a CQL literal or a CSV field spells it, without quotes around the whole. So it
    /// reads back whatever `Display` writes. A value that is made of others may also be JSON.
    ///
    /// A timestamp is either milliseconds since 1970 or a date, with an optional time and offset.
    /// Without an offset it is in UTC. As in Cassandra, digits past the millisecond are dropped.
    ///
    /// ```
    /// use widerow::{Type, Value};
    ///
    /// let noon = Value::parse(&Type::Timestamp, "2026-03-01T14:00+02:00")?;
    /// assert_eq!(noon.to_string(), "2026-03-01 12:00:00.000Z");
    /// assert!(Value::parse(&Type::Date, "2026-02-30").is_err());
    ///
    /// let tags = Value::parse(&Type::Set(Type::Text.into()), "{'b', 'a'}")?;
    /// assert_eq!(tags, Value::Set(vec!["a".into(), "b".into()]));
    /// # Ok::<(), widerow::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), saying what was expected.
    #[inline]
    pub fn parse(of: &Type, text: &str) -> Result<Self> {
        if of.is_compound() { parse_compound(of, text) } else { Self::parse_native(of, text) }
    }
}

fn parse_compound(of: &Type, text: &str) -> Result<Value> {
    let catalog = Catalog::empty();
    let literal = Parser::new(text).sole_term().and_then(|term| {
        Scope::new(&catalog, None, 0).assign(&term, of, "the value")?.owned(Env::default())
    });
    let refusal =
        |cause: &dyn std::fmt::Display| Error::invalid(format_args!("not a valid {of}: {cause}"));
    let value = literal.or_else(|error| Value::from_json(of, text).map_err(|_| refusal(&error)))?;
    value.ok_or_else(|| refusal(&"it is null"))
}
