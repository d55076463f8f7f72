//! The sortable bytes of the values that [`order`](super::order) leaves: those that are made of
//! others, and the types that only CQL has.
//!
//! | Type | Bytes |
//! |---|---|
//! | Time | as a bigint |
//! | Inet, duration | their serialized form, as a blob |
//! | Decimal | 0x80 for zero; else 0xc0, the exponent as a bigint, the digits and 0x00, all flipped if negative |
//! | List, set, vector | 0x02 and each item; then 0x00 |
//! | Map | 0x02, the key and the value, for each entry; then 0x00 |
//! | Tuple, user type | 0x01 for null or 0x02 and the value, for each field up to the last value; then 0x00 |
//!
//! So a value keeps its bytes when its type gains a field, and 1.50 has those of 1.5.

use num_bigint::Sign;

use super::{KeyBuffer, order};
use crate::codec::Decoder;
use crate::error::Malformed;
use crate::value::{Decimal, Time, Type, Value, ValueRef};

const END: u8 = 0x00;
const NULL: u8 = 0x01;
const ITEM: u8 = 0x02;
const ZERO: u8 = 0x80;
const POSITIVE: u8 = 0xc0;

/// Appends bytes that sort as the value does among others of the type `of`, and are a prefix of none.
pub(crate) fn put_sortable(of: &Type, value: &Value, out: &mut KeyBuffer) {
    let mut put_item = |of: &Type, item: Option<&Value>, then: Option<(&Type, &Value)>| {
        out.push(if item.is_some() { ITEM } else { NULL });
        let parts = item.map(|item| (of, item)).into_iter().chain(then);
        parts.for_each(|(of, part)| put_sortable(of, part, out));
    };
    match (of, value) {
        (Type::List(of), Value::List(items))
        | (Type::Set(of), Value::Set(items))
        | (Type::Vector(of, _), Value::Vector(items)) => {
            items.iter().for_each(|item| put_item(of, Some(item), None));
        }
        (Type::Map(key, value), Value::Map(entries)) => {
            entries.iter().for_each(|(k, v)| put_item(key, Some(k), Some((value, v))));
        }
        (Type::Tuple(_) | Type::User(_), _) => {
            let types = of.parts();
            let last = (0..types.len()).rfind(|&at| value.field(at).is_some());
            let fields = types.into_iter().enumerate().take(last.map_or(0, |last| last + 1));
            fields.for_each(|(at, of)| put_item(of, value.field(at), None));
        }
        _ => return put_native(of, value, out),
    }
    out.push(END);
}

fn put_native(of: &Type, value: &Value, out: &mut KeyBuffer) {
    match value {
        &Value::Time(Time(nanos)) => order::put(of, ValueRef::BigInt(nanos), out),
        Value::Inet(_) | Value::Duration(_) => put_serialized(value, out),
        Value::BigVarint(number) => order::put_varint(&number.to_signed_bytes_be(), out),
        Value::Decimal(number) if number.unscaled.sign() == Sign::NoSign => out.push(ZERO),
        Value::Decimal(number) => {
            let (start, (digits, exponent)) = (out.len(), number.significant());
            out.push(POSITIVE);
            order::put(of, ValueRef::BigInt(exponent), out);
            order::put(of, ValueRef::Text(&digits), out);
            if number.unscaled.sign() == Sign::Minus {
                order::flip(&mut out[start..]);
            }
        }
        _ => match value.as_ref() {
            ValueRef::Other(_) => put_serialized(value, out),
            plain => order::put(of, plain, out),
        },
    }
}

pub(super) fn put_serialized(value: &Value, out: &mut KeyBuffer) {
    order::put(&Type::Blob, ValueRef::Blob(&value.to_bytes()), out);
}

pub(super) fn take_serialized(of: &Type, input: &mut Decoder<'_>) -> Result<Value, Malformed> {
    order::take(&Type::Blob, 0, input, |blob| blob.with_bytes(|bytes| Value::decode(of, bytes)))?
}

/// Takes what [`put_sortable`] wrote, with each byte flipped by `flip`.
pub(crate) fn take_sortable(
    of: &Type,
    flip: u8,
    input: &mut Decoder<'_>,
) -> Result<Value, Malformed> {
    let take = |of: &Type, input: &mut Decoder<'_>| take_sortable(of, flip, input);
    Ok(match of {
        Type::List(of) => Value::List(items(flip, input, |input| take(of, input))?),
        Type::Set(of) => Value::Set(items(flip, input, |input| take(of, input))?),
        Type::Vector(of, _) => Value::Vector(items(flip, input, |input| take(of, input))?),
        Type::Map(key, value) => {
            Value::Map(items(flip, input, |input| Ok((take(key, input)?, take(value, input)?)))?)
        }
        Type::Tuple(_) | Type::User(_) => {
            let mut fields = Vec::new();
            loop {
                fields.push(match (input.u8()? ^ flip, of.field(fields.len())) {
                    (END, _) => break Value::from_fields(of, fields),
                    (NULL, Some(_)) => None,
                    (ITEM, Some(of)) => Some(take(of, input)?),
                    _ => return Err(Malformed),
                });
            }
        }
        Type::Time => Value::Time(Time(take_long(flip, input)?)),
        Type::Inet | Type::Duration => Value::decode(of, &take_blob(flip, input)?)?,
        Type::Varint => Value::decode(of, &order::take_varint(input, flip)?)?,
        Type::Decimal => match input.u8()? ^ flip {
            ZERO => Decimal::default().into(),
            head => {
                let (sign, flip) =
                    if head == POSITIVE { (Sign::Plus, flip) } else { (Sign::Minus, !flip) };
                let (exponent, digits) = (take_long(flip, input)?, take_blob(flip, input)?);
                Decimal::from_significant(sign, &digits, exponent).ok_or(Malformed)?.into()
            }
        },
        _ => order::take(of, flip, input, |value| value.into())?,
    })
}

fn items<T>(
    flip: u8,
    input: &mut Decoder<'_>,
    take: impl Fn(&mut Decoder<'_>) -> Result<T, Malformed>,
) -> Result<Vec<T>, Malformed> {
    let mut items = Vec::new();
    while input.u8()? ^ flip != END {
        items.push(take(input)?);
    }
    Ok(items)
}

fn take_long(flip: u8, input: &mut Decoder<'_>) -> Result<i64, Malformed> {
    Ok(i64::from_be_bytes(input.array()?.map(|byte| byte ^ flip)) ^ i64::MIN)
}

fn take_blob(flip: u8, input: &mut Decoder<'_>) -> Result<KeyBuffer, Malformed> {
    order::take(&Type::Blob, flip, input, |blob| blob.with_bytes(KeyBuffer::from_slice))
}
