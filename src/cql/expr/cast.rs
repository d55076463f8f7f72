//! `CAST`, and the conversions between numbers. A number that its new type cannot hold is an error.

use std::fmt::Display;

use num_bigint::BigInt;

use super::{Expr, Typed, clock, failure};
use crate::error::{Error, Result};
use crate::value::{Decimal, Type, Value, ValueRef};

#[rustfmt::skip]
pub(super) static NUMBERS: [Type; 9] = [
    Type::TinyInt, Type::SmallInt, Type::Int, Type::BigInt, Type::Counter, Type::Varint, Type::Float,
    Type::Double, Type::Decimal,
];

pub(super) fn is_number(of: &Type) -> bool {
    NUMBERS.contains(of)
}

type Convert = fn(&Value, &Type) -> Result<Value>;

pub(super) fn cast(Typed { expr, of }: Typed, to: Type) -> Result<Typed> {
    if of == to {
        return Ok(Typed { expr, of });
    }
    let (convert, of) = (conversion(&of, &to)?, to.clone());
    Ok(Typed { expr: Expr::strict(vec![expr], move |value| convert(value[0], &to).map(Some)), of })
}

fn conversion(of: &Type, to: &Type) -> Result<Convert> {
    use Type::*;
    Ok(match (of, to) {
        _ if of == to => |value, _| Ok(value.clone()),
        (_, Counter) => return Err(Error::invalid("nothing can be cast to a counter")),
        (Any, _) => |value, to| match value.as_ref().value_type() {
            Some(of) => conversion(&of, to)?(value, to),
            None => Err(Error::mismatch(format_args!("{value} cannot be cast to {to}"))),
        },
        _ if is_number(of) && is_number(to) => convert_number,
        (Ascii, Text) => |value, _| Ok(value.clone()),
        (Timestamp, Text | Ascii) => |value, _| Ok(value.to_string().replace(' ', "T").into()),
        (Boolean | Inet | Date | Time | Uuid | TimeUuid, Text | Ascii) => {
            |value, _| Ok(value.to_string().into())
        }
        (_, Text | Ascii) if is_number(of) => |value, _| Ok(value.to_string().into()),
        (TimeUuid | Timestamp, Date) | (TimeUuid | Date, Timestamp) => clock::convert_instant,
        _ => return Err(Error::mismatch(format_args!("{of} cannot be cast to {to}"))),
    })
}

pub(super) fn to_f64(number: &Value) -> f64 {
    match *number {
        Value::Float(number) => number.into(),
        Value::Double(number) => number,
        _ => match number.as_ref().as_integer() {
            Some(number) => number as f64,
            None => number.to_string().parse().unwrap_or(f64::NAN),
        },
    }
}

pub(super) fn misfit(number: impl Display, to: &Type) -> Error {
    failure(format_args!("{number} does not fit the type {to}"))
}

/// An integer as a value of the integer type `to`.
#[inline]
pub(super) fn fit(number: i128, to: &Type) -> Result<Value> {
    ValueRef::Varint(number).convert(to).map(Value::from).ok_or_else(|| misfit(number, to))
}

/// The result of arithmetic on floats, which past the range of `to` is an infinity.
pub(super) fn to_float(number: f64, to: &Type) -> Value {
    if *to == Type::Float { Value::Float(number as f32) } else { Value::Double(number) }
}

/// A number without its fraction.
fn whole_part(number: &Value, to: &Type) -> Result<BigInt> {
    match (number, number.to_integer()) {
        (_, Some(whole)) => Ok(whole),
        (Value::Decimal(number), _) => number.truncated(),
        _ => format!("{:.0}", to_f64(number).trunc()).parse().map_err(|_| misfit(number, to)),
    }
}

pub(super) fn convert_number(number: &Value, to: &Type) -> Result<Value> {
    let is_float = matches!(number, Value::Float(_) | Value::Double(_));
    match (to, number.as_ref().as_integer()) {
        (Type::Float | Type::Double, _) => {
            let rounded = match to {
                // By way of a double, it would be rounded twice.
                Type::Float if !is_float => {
                    Value::Float(number.to_string().parse().unwrap_or(f32::NAN))
                }
                _ => to_float(to_f64(number), to),
            };
            let was_finite = !is_float || to_f64(number).is_finite();
            match was_finite && !to_f64(&rounded).is_finite() {
                true => Err(misfit(number, to)),
                false => Ok(rounded),
            }
        }
        (Type::Decimal, _) => Decimal::of(number).map(Value::from),
        (_, Some(whole)) => fit(whole, to),
        _ => Value::from(whole_part(number, to)?).conform(to).ok_or_else(|| misfit(number, to)),
    }
}
