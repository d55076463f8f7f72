//! Brings a value from Python or Arrow to its column's type, wherever a CQL literal of it would do.
//!
//! Both give any sequence as a tuple, and anything with names as a user type. What no rule here fits is
//! left as it is, for the engine to convert or refuse.

use widerow::{Date, Period, Result, Time, Timestamp, Type, Uuid, Value};

use crate::errors::{invalid, mismatch};

pub const MILLIS_PER_DAY: i64 = 86_400_000;
const EXACT_IN_DOUBLE: f64 = (1_u64 << f64::MANTISSA_DIGITS) as f64;
pub const DURATION_FIELDS: [&str; 3] = ["months", "days", "nanoseconds"];

pub fn fit(value: Value, of: &Type) -> Result<Value> {
    let integer = value.as_ref().as_integer();
    let small = integer.and_then(|integer| i64::try_from(integer).ok());
    Ok(match (value, of) {
        (value @ Value::Text(_), Type::Text) | (value, Type::Any) => value,
        (Value::Text(text), of) => Value::parse(of, &text)?,
        (value @ (Value::Tuple(_) | Value::User(_)), _) => fit_parts(value, of)?,
        (Value::Blob(bytes), Type::Uuid | Type::TimeUuid) => {
            Uuid::from_slice(&bytes).map_or(Value::Blob(bytes), Value::Uuid)
        }
        (Value::Date(Date(days)), Type::Timestamp) => {
            Timestamp(i64::from(days) * MILLIS_PER_DAY).into()
        }
        (Value::Timestamp(Timestamp(millis)), Type::Date) if millis % MILLIS_PER_DAY == 0 => {
            fit(Value::BigInt(millis / MILLIS_PER_DAY), of)?
        }
        (_, Type::Timestamp) if let Some(millis) = small => Timestamp(millis).into(),
        (_, Type::Time) if let Some(nanoseconds) = small => Value::Time(Time(nanoseconds)),
        (_, Type::Date) if let Some(Ok(days)) = small.map(i32::try_from) => Date(days).into(),
        (_, Type::Double)
            if let Some(whole) = small
                && whole as f64 as i128 == i128::from(whole) =>
        {
            Value::Double(whole as f64)
        }
        (_, Type::Float)
            if let Some(whole) = small
                && whole as f32 as i128 == i128::from(whole) =>
        {
            Value::Float(whole as f32)
        }
        (Value::Double(wide), Type::Float) if (wide as f32).is_finite() == wide.is_finite() => {
            Value::Float(wide as f32)
        }
        // pandas makes floats of the integers in a column that has a gap.
        (Value::Double(whole), _) if is_integer(of) && whole.fract() == 0.0 => {
            if whole.abs() >= EXACT_IN_DOUBLE {
                let remedy = "pass an integer, or in pandas use the dtype Int64";
                return Err(mismatch(format_args!(
                    "the float {whole} may have lost its last digits: {remedy}"
                )));
            }
            Value::BigInt(whole as i64)
        }
        (number @ (Value::Float(_) | Value::Double(_)), Type::Decimal)
        | (number @ (Value::Decimal(_) | Value::BigVarint(_)), Type::Float | Type::Double) => {
            Value::parse(of, &number.to_string())?
        }
        (Value::Decimal(whole), _) if is_integer(of) && whole.scale == 0 => whole.unscaled.into(),
        (value, _) => value,
    })
}

/// Whether [`fit`] would round the value, so that others could become the same.
pub fn is_rounded(value: &Value, of: &Type) -> bool {
    match (value, of) {
        (Value::Text(text), Type::Timestamp) => {
            let fraction = text.split_once('.').map_or("", |(_, fraction)| fraction);
            fraction.bytes().take_while(u8::is_ascii_digit).skip(3).any(|digit| digit != b'0')
        }
        (&Value::Double(wide), Type::Float) if f64::from(wide as f32) == wide => false,
        (Value::Double(_), Type::Float)
        | (Value::Text(_) | Value::Decimal(_) | Value::BigVarint(_), Type::Float | Type::Double) => {
            fit(value.clone(), of).is_ok_and(|fitted| significant(&fitted) != significant(value))
        }
        _ => false,
    }
}

/// A number's digits, but for the zeros at either end.
fn significant(number: &Value) -> String {
    let text = number.to_string();
    let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
    mantissa.replace(|c: char| !c.is_ascii_digit(), "").trim_matches('0').to_owned()
}

/// Whether it is a set or a map in which two instants of one millisecond would be one element.
pub fn has_timestamps_as_keys(of: &Type) -> bool {
    matches!(of, Type::Set(key) | Type::Map(key, _) if **key == Type::Timestamp)
}

pub fn too_precise(key: &str) -> widerow::Error {
    invalid(format_args!(
        "the key {key} is too precise for its type, so different keys could become one: round it \
         (a timestamp holds milliseconds), or use a type that holds it, such as timeuuid or bigint"
    ))
}

pub fn is_integer(of: &Type) -> bool {
    use Type::*;
    matches!(of, TinyInt | SmallInt | Int | BigInt | Varint | Counter)
}

fn fit_parts(value: Value, of: &Type) -> Result<Value> {
    let present = |part: Option<Value>, to| {
        fit(part.ok_or_else(|| invalid(format_args!("a {of} cannot hold null")))?, to)
    };
    let or_null = |part: Option<Value>, to| part.map(|part| fit(part, to)).transpose();
    Ok(match (value, of) {
        (Value::Tuple(items), Type::List(item) | Type::Set(item) | Type::Vector(item, _)) => {
            Value::List(items.into_iter().map(|one| present(one, item)).collect::<Result<_>>()?)
        }
        (Value::User(entries), Type::Map(key, item)) => {
            let entries = entries.into_iter();
            let fitted =
                entries.map(|(name, one)| Ok((fit((*name).into(), key)?, present(one, item)?)));
            Value::Map(fitted.collect::<Result<_>>()?)
        }
        (Value::Tuple(entries), Type::Map(key, item)) => {
            let fitted = entries.into_iter().map(|entry| {
                let pair = <[_; 2]>::try_from(entry.map(parts_of).unwrap_or_default());
                let [name, one] = pair.map_err(|_| mismatch(format_args!("a {of} takes pairs")))?;
                Ok((present(name, key)?, present(one, item)?))
            });
            Value::Map(fitted.collect::<Result<_>>()?)
        }
        (Value::User(given), Type::User(user)) => {
            let fitted = given.into_iter().map(|(name, part)| {
                let field = user.fields.iter().find(|field| field.name() == &*name);
                let field =
                    field.ok_or_else(|| mismatch(format_args!("{of} has no field {name}")))?;
                Ok((name, or_null(part, field.value_type())?))
            });
            Value::User(fitted.collect::<Result<_>>()?)
        }
        (Value::Tuple(parts), Type::User(user)) if parts.len() <= user.fields.len() => {
            let fitted = user.fields.iter().zip(parts);
            let fitted = fitted
                .map(|(field, part)| Ok((field.name().into(), or_null(part, field.value_type())?)));
            Value::User(fitted.collect::<Result<_>>()?)
        }
        (value, Type::Tuple(types)) => match parts_of(value) {
            parts if parts.len() > types.len() => Value::Tuple(parts),
            parts => {
                let fitted = parts.into_iter().zip(&**types).map(|(part, to)| or_null(part, to));
                Value::Tuple(fitted.collect::<Result<_>>()?)
            }
        },
        (value, Type::Duration) => period_of(&value).map_or(value, Value::Duration),
        (value, _) => value,
    })
}

fn parts_of(value: Value) -> Vec<Option<Value>> {
    match value {
        Value::Tuple(parts) => parts,
        Value::User(fields) => fields.into_iter().map(|(_, part)| part).collect(),
        _ => Vec::new(),
    }
}

fn period_of(value: &Value) -> Option<Period> {
    let Value::User(fields) = value else { return None };
    let [months, days, nanoseconds] = DURATION_FIELDS.map(|wanted| {
        let (_, part) = fields.iter().find(|(name, _)| &**name == wanted && fields.len() == 3)?;
        fit(part.clone()?, &Type::BigInt).ok()?.as_ref().as_integer()
    });
    Some(Period {
        months: months?.try_into().ok()?,
        days: days?.try_into().ok()?,
        nanoseconds: nanoseconds?.try_into().ok()?,
    })
}

/// Whole days are days, as in Python's `timedelta`.
pub fn period_of_nanoseconds(all: i128) -> Result<Value> {
    let per_day = i128::from(MILLIS_PER_DAY) * 1_000_000;
    let days = i32::try_from(all / per_day).map_err(|_| invalid("a duration has too many days"))?;
    Ok(Value::Duration(Period { months: 0, days, nanoseconds: (all % per_day) as i64 }))
}
