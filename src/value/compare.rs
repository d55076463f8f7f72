//! The order of values, which is Cassandra's. Encoded keys sort the same way.

use std::cmp::Ordering;
use std::net::IpAddr;

use num_bigint::{BigInt, Sign};
use uuid::Uuid;

use super::{Decimal, Type, Value};

/// Cassandra compares the low half of a `timeuuid` as signed bytes.
const SIGNED_BYTES: u64 = 0x8080_8080_8080_8080;

impl Type {
    /// The order of two values of this type.
    pub(crate) fn compare(&self, a: &Value, b: &Value) -> Ordering {
        use Value::*;
        let in_order = |of: &Self, a: &[Value], b: &[Value]| {
            first_difference(a.iter().zip(b).map(|(a, b)| of.compare(a, b)))
                .then(a.len().cmp(&b.len()))
        };
        match (self, a, b) {
            (_, Text(a), Text(b)) => a.cmp(b),
            (_, Blob(a), Blob(b)) => a.cmp(b),
            (_, Boolean(a), Boolean(b)) => a.cmp(b),
            (_, &Float(a), &Float(b)) => compare_floats(a.into(), b.into()),
            (_, &Double(a), &Double(b)) => compare_floats(a, b),
            (_, Timestamp(a), Timestamp(b)) => a.cmp(b),
            (_, Date(a), Date(b)) => a.cmp(b),
            (_, Time(a), Time(b)) => a.cmp(b),
            (_, &Uuid(a), &Uuid(b)) => self.order_uuid(a).cmp(&self.order_uuid(b)),
            (_, &Inet(a), &Inet(b)) => octets(a).cmp(&octets(b)),
            (_, Decimal(a), Decimal(b)) => a.compare(b),
            (Self::List(of), List(a), List(b))
            | (Self::Set(of), Set(a), Set(b))
            | (Self::Vector(of, _), Vector(a), Vector(b)) => in_order(of, a, b),
            (Self::Map(key, value), Map(a), Map(b)) => {
                let entries = a.iter().zip(b);
                first_difference(entries.map(|((k, v), (other_k, other_v))| {
                    key.compare(k, other_k).then_with(|| value.compare(v, other_v))
                }))
                .then(a.len().cmp(&b.len()))
            }
            (Self::Tuple(_) | Self::User(_), ..) => {
                let fields = self.parts().into_iter().enumerate();
                first_difference(
                    fields.map(|(at, of)| of.compare_or_null(a.field(at), b.field(at))),
                )
            }
            _ => match (a.as_ref().as_integer(), b.as_ref().as_integer()) {
                (Some(a), Some(b)) => a.cmp(&b),
                _ => compare_any(a, b),
            },
        }
    }

    /// Null comes first.
    pub(crate) fn compare_or_null(&self, a: Option<&Value>, b: Option<&Value>) -> Ordering {
        match (a, b) {
            (Some(a), Some(b)) => self.compare(a, b),
            _ => a.is_some().cmp(&b.is_some()),
        }
    }

    /// The version; for version 1 the time, else the rest of the high half; the low half.
    pub(crate) fn order_uuid(&self, uuid: Uuid) -> u128 {
        if matches!(self, Self::Blob) {
            return uuid.as_u128();
        }
        let (high, low) = uuid.as_u64_pair();
        let high = match high >> 12 & 0xf {
            1 => high << 48 | (high << 16 & 0xffff_0000_0000) | high >> 32,
            version => version << 60 | high >> 16 << 12 | (high & 0xfff),
        };
        u128::from(high) << 64 | u128::from(low ^ self.low_half_flip())
    }

    pub(crate) fn restore_uuid(&self, ordered: u128) -> Uuid {
        if matches!(self, Self::Blob) {
            return Uuid::from_u128(ordered);
        }
        let (high, low) = ((ordered >> 64) as u64, ordered as u64);
        let high = match high >> 60 {
            1 => high >> 48 | (high >> 16 & 0xffff_0000) | high << 32,
            version => high >> 12 << 16 | version << 12 | (high & 0xfff),
        };
        Uuid::from_u64_pair(high, low ^ self.low_half_flip())
    }

    fn low_half_flip(&self) -> u64 {
        if matches!(self, Self::TimeUuid) { SIGNED_BYTES } else { 0 }
    }
}

impl Value {
    /// The number, if this is an integer of any size.
    pub(crate) fn to_integer(&self) -> Option<BigInt> {
        match self {
            Self::BigVarint(number) => Some(BigInt::clone(number)),
            other => other.as_ref().as_integer().map(BigInt::from),
        }
    }
}

/// Also for values of different types, as a column of a dynamic table has. Numbers come first, by
/// their values, and then each other type.
fn compare_any(a: &Value, b: &Value) -> Ordering {
    let by_type =
        |value: &Value| (value.as_ref().value_type().map(|of| of.to_string()), value.to_bytes());
    match (rank_and_digits(a), rank_and_digits(b)) {
        (Some((rank, a)), Some((other, b))) => rank.cmp(&other).then_with(|| a.compare(&b)),
        (None, None) => by_type(a).cmp(&by_type(b)),
        (a, b) => a.is_none().cmp(&b.is_none()),
    }
}

/// `None` for what is no number. The rank sets the infinities and NaN apart from the finite numbers.
/// A float counts as the digits that it prints.
fn rank_and_digits(value: &Value) -> Option<(i8, Decimal)> {
    let printed = match value {
        Value::Decimal(number) => return Some((0, Decimal::clone(number))),
        Value::Float(number) => format!("{number:e}"),
        Value::Double(number) => format!("{number:e}"),
        _ => return Some((0, value.to_integer()?.into())),
    };
    let sign = if printed.starts_with('-') { Sign::Minus } else { Sign::Plus };
    let Some((mantissa, exponent)) = printed.split_once('e') else {
        let infinity = if sign == Sign::Minus { -1 } else { 1 };
        return Some((if printed == "NaN" { 2 } else { infinity }, Decimal::default()));
    };
    let digits = mantissa.replace(['-', '.'], "");
    let exponent = exponent.parse::<i64>().ok()? + 1;
    Some((0, Decimal::from_significant(sign, digits.as_bytes(), exponent)?))
}

fn first_difference(mut orders: impl Iterator<Item = Ordering>) -> Ordering {
    orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
}

/// −0 is below 0, and all NaNs are one value, the highest.
#[inline]
pub(crate) fn compare_floats(a: f64, b: f64) -> Ordering {
    if a.is_nan() || b.is_nan() { a.is_nan().cmp(&b.is_nan()) } else { a.total_cmp(&b) }
}

pub(super) fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    }
}
