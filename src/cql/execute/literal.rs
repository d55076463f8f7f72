//! Gives literals their types.

use std::ops::RangeInclusive;
use std::time::Duration;

use super::columns::KeyColumn;
use crate::cql::syntax::ast::{Form, Literal, Name, Term};
use crate::{Date, ErrorKind, Result, Schema, Type, Value};

/// Cassandra's limit, of twenty years.
const MAX_TTL_SECONDS: i64 = 630_720_000;

/// The value of `term` in a cell, or `None` for null. Without a type, its form decides.
pub(super) fn cell(column: &Name, of: Option<Type>, term: &Term) -> Result<Option<Value>> {
    let Term::Literal(literal) = term else { return Ok(None) };
    value(column, of.unwrap_or_else(|| natural_type(literal)), literal).map(Some)
}

/// The value of `term` where null has no meaning.
pub(super) fn required(column: &Name, of: Type, term: &Term) -> Result<Value> {
    match term {
        Term::Literal(literal) => value(column, of, literal),
        Term::Null(at) => Err(at.invalid(format_args!("{column} needs a value here, not null"))),
    }
}

/// The value of `term` in a column of the primary key.
pub(super) fn key(
    schema: &Schema,
    key: KeyColumn,
    column: &Name,
    of: Type,
    term: &Term,
) -> Result<Value> {
    let value = required(column, of, term)?;
    let is_whole_partition_key =
        key == KeyColumn::Partition(0) && schema.partition_key().len() == 1;
    if is_whole_partition_key && value.as_ref().with_bytes(<[u8]>::is_empty) {
        return Err(column.at.invalid(format_args!("the partition key {column} may not be empty")));
    }
    Ok(value)
}

/// The value of a setting, such as a limit.
pub(super) fn integer(setting: &str, literal: &Literal, range: RangeInclusive<i64>) -> Result<i64> {
    literal.text.parse().ok().filter(|number| range.contains(number)).ok_or_else(|| {
        let (least, most) = range.into_inner();
        literal.at.invalid(format_args!("{setting} must be a whole number from {least} to {most}"))
    })
}

/// A time to live, where zero means for ever.
pub(super) fn ttl(setting: &str, literal: &Literal) -> Result<Duration> {
    Ok(Duration::from_secs(integer(setting, literal, 0..=MAX_TTL_SECONDS)?.unsigned_abs()))
}

fn value(column: &Name, of: Type, literal: &Literal) -> Result<Value> {
    let Literal { form, text, at } = literal;
    if !can_spell(*form, of) {
        let message = format_args!("{column} is of type {of}, but this is {}", describe(*form));
        return Err(at.error(ErrorKind::SchemaMismatch, message));
    }
    if (of, *form) == (Type::Date, Form::Integer) {
        // CQL numbers days so that 1970-01-01 is 2^31.
        let day = integer("a date's number", literal, 0..=u32::MAX.into())?;
        return Ok(Value::Date(Date((day + i64::from(i32::MIN)) as i32)));
    }
    // A NaN has no sign in CQL, and must be one key however it is written.
    let text = if *form == Form::Float && text.eq_ignore_ascii_case("-nan") { "NaN" } else { text };
    Value::parse(of, text).map_err(|error| error.within(column).within(at))
}

fn can_spell(form: Form, of: Type) -> bool {
    match of {
        Type::Boolean => form == Form::Boolean,
        Type::TinyInt | Type::SmallInt | Type::Int | Type::BigInt => form == Form::Integer,
        Type::Varint | Type::Counter => form == Form::Integer,
        Type::Float | Type::Double => matches!(form, Form::Integer | Form::Float),
        Type::Text => form == Form::String,
        Type::Blob => form == Form::Blob,
        Type::Timestamp | Type::Date => matches!(form, Form::String | Form::Integer),
        Type::Uuid | Type::TimeUuid => form == Form::Uuid,
    }
}

fn natural_type(literal: &Literal) -> Type {
    match literal.form {
        Form::Boolean => Type::Boolean,
        Form::Integer if literal.text.parse::<i64>().is_ok() => Type::BigInt,
        Form::Integer => Type::Varint,
        Form::Float => Type::Double,
        Form::String => Type::Text,
        Form::Blob => Type::Blob,
        Form::Uuid => Type::Uuid,
    }
}

fn describe(form: Form) -> &'static str {
    match form {
        Form::Boolean => "a boolean",
        Form::Integer => "an integer",
        Form::Float => "a floating-point number",
        Form::String => "a string in quotes",
        Form::Blob => "a blob",
        Form::Uuid => "a UUID",
    }
}
