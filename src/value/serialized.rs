//! Any value in Cassandra's serialized form. [`cell`](super::cell) has the types that need no copy.
//!
//! ```text
//! list, set:    count i32 | (length i32 | value)*
//! map:          count i32 | (length i32 | key | length i32 | value)*
//! tuple, user:  (length i32, or -1 for null | value)*
//! vector:       ([length vint, unless the type has a fixed width] | value)*
//! decimal:      scale i32 | unscaled, as a varint
//! duration:     months | days | nanoseconds, as zigzag vints
//! ```

use std::net::IpAddr;

use num_bigint::BigInt;

use super::compare::octets;
use super::decimal::is_within_limit;
use super::{Decimal, Period, Time, Type, Value, ValueRef};
use crate::error::{Error, Malformed, Result};

impl Value {
    /// The value as Cassandra serializes it, in its files and on the wire.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        self.put(&mut bytes);
        bytes
    }

    /// Reads what [`to_bytes`](Self::to_bytes) wrote.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) if the bytes are no value of that type.
    pub fn from_bytes(of: &Type, bytes: &[u8]) -> Result<Self> {
        Self::decode(of, bytes).ok().and_then(|value| value.conform(of)).ok_or_else(|| {
            Error::invalid(format_args!("these {} bytes are not a valid {of}", bytes.len()))
        })
    }

    fn put(&self, out: &mut Vec<u8>) {
        let count = |len: usize| (len as u32).to_be_bytes();
        match self {
            Self::BigVarint(number) => out.extend(number.to_signed_bytes_be()),
            Self::Decimal(number) => {
                out.extend(number.scale.to_be_bytes());
                out.extend(number.unscaled.to_signed_bytes_be());
            }
            Self::Time(Time(nanoseconds)) => out.extend(nanoseconds.to_be_bytes()),
            Self::Inet(address) => out.extend(octets(*address)),
            Self::Duration(period) => (period.parts().into_iter())
                .for_each(|part| put_vint((part << 1 ^ part >> 63).cast_unsigned(), out)),
            Self::List(items) | Self::Set(items) => {
                out.extend(count(items.len()));
                items.iter().for_each(|item| put_sized(Some(item), out));
            }
            Self::Map(entries) => {
                out.extend(count(entries.len()));
                let parts = entries.iter().flat_map(|(key, value)| [key, value]);
                parts.for_each(|part| put_sized(Some(part), out));
            }
            Self::Tuple(fields) => fields.iter().for_each(|field| put_sized(field.as_ref(), out)),
            Self::User(fields) => {
                fields.iter().for_each(|(_, field)| put_sized(field.as_ref(), out));
            }
            Self::Vector(items) => items.iter().for_each(|item| {
                if !item.has_fixed_width() {
                    put_vint(item.to_bytes().len() as u64, out);
                }
                item.put(out);
            }),
            plain => plain.as_ref().with_bytes(|bytes| out.extend_from_slice(bytes)),
        }
    }

    fn has_fixed_width(&self) -> bool {
        match self {
            Self::Vector(items) => items.first().is_some_and(Self::has_fixed_width),
            other => other.as_ref().value_type().is_some_and(|of| fixed_width(&of).is_some()),
        }
    }

    /// Trusts that sets and maps are in order, as stored ones are.
    #[inline]
    pub(crate) fn decode(of: &Type, bytes: &[u8]) -> Result<Self, Malformed> {
        match ValueRef::from_bytes(of, bytes) {
            Ok(plain) => Ok(plain.into()),
            Err(_) => Self::decode_other(of, bytes),
        }
    }

    fn decode_other(of: &Type, bytes: &[u8]) -> Result<Self, Malformed> {
        let mut input = Input(bytes);
        let value = match of {
            Type::Varint => input.rest_as_integer()?.into(),
            Type::Decimal => {
                Decimal { scale: input.int()?, unscaled: input.rest_as_integer()? }.into()
            }
            Type::Time => Self::Time(Time(i64::from_be_bytes(input.array()?))),
            Type::Inet if bytes.len() == 4 => Self::Inet(IpAddr::from(input.array::<4>()?)),
            Type::Inet => Self::Inet(IpAddr::from(input.array::<16>()?)),
            Type::Duration => Self::Duration(Period {
                months: input.zigzag()?,
                days: input.zigzag()?,
                nanoseconds: input.zigzag()?,
            }),
            Type::List(of) => Self::List(input.counted(|input| input.item(of))?),
            Type::Set(of) => Self::Set(input.counted(|input| input.item(of))?),
            Type::Map(key, value) => {
                Self::Map(input.counted(|input| Ok((input.item(key)?, input.item(value)?)))?)
            }
            Type::Tuple(_) | Type::User(_) => {
                // A value that is older than the last fields of its type ends before them.
                let mut fields = Vec::new();
                while !input.0.is_empty() {
                    fields.push(input.sized(of.field(fields.len()).ok_or(Malformed)?)?);
                }
                Self::from_fields(of, fields)
            }
            Type::Vector(of, len) => {
                let width = fixed_width(of);
                let items = (0..*len).map(|_| {
                    let len = width.map_or_else(|| input.vint(), |width| Ok(width as u64))?;
                    Self::decode(of, input.take(len)?)
                });
                Self::Vector(items.collect::<Result<_, _>>()?)
            }
            _ => return Err(Malformed),
        };
        if input.0.is_empty() { Ok(value) } else { Err(Malformed) }
    }
}

/// The types that Cassandra takes to be of a fixed width, which some others are too.
fn fixed_width(of: &Type) -> Option<usize> {
    match of {
        Type::Boolean => Some(1),
        Type::Int | Type::Float => Some(4),
        Type::BigInt | Type::Double | Type::Timestamp => Some(8),
        Type::Uuid | Type::TimeUuid => Some(16),
        Type::Vector(of, len) => Some(fixed_width(of)?.saturating_mul(*len)),
        _ => None,
    }
}

/// A length and a value, or -1 for null: as in a tuple, and in a row on the wire.
#[inline]
pub(crate) fn put_sized(value: Option<&Value>, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend((-1_i32).to_be_bytes());
    if let Some(value) = value {
        value.put(out);
        let len = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&len.to_be_bytes());
    }
}

/// Big-endian, after as many one bits as more bytes follow the first.
fn put_vint(number: u64, out: &mut Vec<u8>) {
    let more = ((number | 1).ilog2() as usize / 7).min(8);
    let mut bytes = u128::from(number).to_be_bytes();
    bytes[15 - more] |= (0xff00_u16 >> more) as u8;
    out.extend_from_slice(&bytes[15 - more..]);
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, len: impl TryInto<usize>) -> Result<&'a [u8], Malformed> {
        len.try_into().ok().and_then(|len| self.0.split_off(..len)).ok_or(Malformed)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        self.take(N)?.try_into().map_err(|_| Malformed)
    }

    fn int(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    fn vint(&mut self) -> Result<u64, Malformed> {
        let [first] = self.array()?;
        let high = u64::from(first) & (0xff >> first.leading_ones());
        Ok(self.take(first.leading_ones())?.iter().fold(high, |n, &byte| n << 8 | u64::from(byte)))
    }

    fn zigzag<T: TryFrom<i64>>(&mut self) -> Result<T, Malformed> {
        let number = self.vint()?;
        T::try_from((number >> 1).cast_signed() ^ -(number & 1).cast_signed()).or(Err(Malformed))
    }

    fn rest_as_integer(&mut self) -> Result<BigInt, Malformed> {
        let bytes = self.take(self.0.len().max(1))?;
        Some(BigInt::from_signed_bytes_be(bytes)).filter(is_within_limit).ok_or(Malformed)
    }

    fn sized(&mut self, of: &Type) -> Result<Option<Value>, Malformed> {
        match self.int()? {
            ..0 => Ok(None),
            // Drivers send no bytes for a zero time and the like.
            0 => Ok(Value::decode(of, &[]).ok()),
            len => Value::decode(of, self.take(len)?).map(Some),
        }
    }

    fn item(&mut self, of: &Type) -> Result<Value, Malformed> {
        self.sized(of)?.ok_or(Malformed)
    }

    fn counted<T>(
        &mut self,
        item: impl Fn(&mut Self) -> Result<T, Malformed>,
    ) -> Result<Vec<T>, Malformed> {
        (0..self.int()?.cast_unsigned()).map(|_| item(self)).collect()
    }
}
