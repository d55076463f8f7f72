//! Values as the bytes of a cell.
//!
//! These are Cassandra's serialized forms, since it breaks a tie between two writes by comparing
//! them, and hashes them into tokens.

use uuid::Uuid;

use super::{Date, Timestamp, Type, ValueRef};
use crate::error::Malformed;

impl<'a> ValueRef<'a> {
    /// Lends the serialized form to `use_bytes`.
    #[inline(always)]
    pub(crate) fn with_bytes<T>(self, use_bytes: impl FnOnce(&[u8]) -> T) -> T {
        let (number, width) = match self {
            Self::Text(text) => return use_bytes(text.as_bytes()),
            Self::Blob(bytes) => return use_bytes(bytes),
            Self::Boolean(value) => (value.into(), 1),
            Self::TinyInt(value) => (value.into(), 1),
            Self::SmallInt(value) => (value.into(), 2),
            Self::Int(value) => (value.into(), 4),
            Self::BigInt(value) | Self::Timestamp(Timestamp(value)) => (value.into(), 8),
            Self::Varint(value) => (value, signed_width(value)),
            Self::Float(value) => (value.to_bits().into(), 4),
            Self::Double(value) => (value.to_bits().into(), 8),
            Self::Date(Date(days)) => ((days ^ i32::MIN).into(), 4),
            Self::Uuid(uuid) => (uuid.as_u128().cast_signed(), 16),
            Self::Other(value) => return use_bytes(&value.to_bytes()),
        };
        use_bytes(&i128::to_be_bytes(number)[16 - width..])
    }

    /// Also fails for a value that would be [`Other`](Self::Other).
    #[inline(always)]
    pub(crate) fn from_bytes(of: &Type, bytes: &'a [u8]) -> Result<Self, Malformed> {
        fn fixed<const N: usize>(bytes: &[u8]) -> Result<[u8; N], Malformed> {
            bytes.try_into().map_err(|_| Malformed)
        }
        Ok(match of {
            Type::Boolean => Self::Boolean(fixed(bytes)? != [0]),
            Type::TinyInt => Self::TinyInt(i8::from_be_bytes(fixed(bytes)?)),
            Type::SmallInt => Self::SmallInt(i16::from_be_bytes(fixed(bytes)?)),
            Type::Int => Self::Int(i32::from_be_bytes(fixed(bytes)?)),
            Type::BigInt | Type::Counter => Self::BigInt(i64::from_be_bytes(fixed(bytes)?)),
            Type::Varint => Self::Varint(sign_extend(bytes)?),
            Type::Float => Self::Float(f32::from_be_bytes(fixed(bytes)?)),
            Type::Double => Self::Double(f64::from_be_bytes(fixed(bytes)?)),
            Type::Text | Type::Ascii => Self::Text(str::from_utf8(bytes).map_err(|_| Malformed)?),
            Type::Blob => Self::Blob(bytes),
            Type::Timestamp => Self::Timestamp(Timestamp(i64::from_be_bytes(fixed(bytes)?))),
            Type::Date => Self::Date(Date(i32::from_be_bytes(fixed(bytes)?) ^ i32::MIN)),
            Type::Uuid | Type::TimeUuid => Self::Uuid(Uuid::from_bytes(fixed(bytes)?)),
            _ => return Err(Malformed),
        })
    }
}

/// The fewest bytes that hold `value` in two's complement.
fn signed_width(value: i128) -> usize {
    let magnitude = if value < 0 { !value } else { value };
    (128 - magnitude.leading_zeros() as usize) / 8 + 1
}

fn sign_extend(bytes: &[u8]) -> Result<i128, Malformed> {
    let (first, rest) = bytes.split_first().filter(|_| bytes.len() <= 16).ok_or(Malformed)?;
    Ok(rest
        .iter()
        .fold(first.cast_signed().into(), |value: i128, &byte| value << 8 | i128::from(byte)))
}
