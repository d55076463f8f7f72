//! `CAST`, and the conversions between numbers, which are Java's.

use num_bigint::BigInt;

use super::{Expr, Typed, clock};
use crate::error::{Error, Result};
use crate::value::{Decimal, Type, Value};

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

/// The low 64 bits of an integer, or of a fraction's whole part. A float stops at either end.
fn to_i64(number: &Value) -> Result<i64> {
    let low_bits =
        |whole: &BigInt| u64::try_from(whole & BigInt::from(u64::MAX)).unwrap_or(0) as i64;
    Ok(match number {
        Value::Float(_) | Value::Double(_) => to_f64(number) as i64,
        Value::Decimal(number) => low_bits(&number.truncated()?),
        Value::BigVarint(number) => low_bits(number),
        _ => number.as_ref().as_integer().unwrap_or(0) as i64,
    })
}

/// An integer type keeps the low bits.
pub(super) fn wrap(number: i128, to: &Type) -> Value {
    match to {
        Type::TinyInt => Value::TinyInt(number as i8),
        Type::SmallInt => Value::SmallInt(number as i16),
        Type::Int => Value::Int(number as i32),
        Type::Varint => Value::Varint(number),
        _ => Value::BigInt(number as i64),
    }
}

pub(super) fn convert_number(number: &Value, to: &Type) -> Result<Value> {
    let is_float = matches!(number, Value::Float(_) | Value::Double(_));
    Ok(match to {
        Type::Double => Value::Double(to_f64(number)),
        Type::Float if is_float => Value::Float(to_f64(number) as f32),
        Type::Float => Value::Float(number.to_string().parse().unwrap_or(f32::NAN)),
        Type::Decimal => Decimal::of(number)?.into(),
        Type::Varint => match (number, number.to_integer()) {
            (_, Some(whole)) => whole.into(),
            (Value::Decimal(number), _) => number.truncated()?.into(),
            _ => Value::Varint(to_i64(number)?.into()),
        },
        Type::TinyInt | Type::SmallInt | Type::Int if is_float => {
            wrap((to_f64(number) as i32).into(), to)
        }
        _ => wrap(to_i64(number)?.into(), to),
    })
}
