//! One key column as bytes that sort as Cassandra sorts its values.
//!
//! | Type | Bytes |
//! |---|---|
//! | Integers, timestamp, date | big-endian, with the sign bit flipped |
//! | Varint | `0x80 + length`, or `0x7f - length` if negative; then big-endian. From 127 bytes on, a u32 length comes between |
//! | Float, double | the bits, all flipped if negative and else the sign; one NaN, which is highest |
//! | Text, blob | 0x00 as 0x01 0x01, 0x01 as 0x01 0x02; then 0x00 |
//! | Uuid | the version; for version 1 the time, else the rest of the high half; the low half. In a table made in Rust, its 16 bytes |
//!
//! [`nested`] has the other types. In a partition key those are stored as blobs of their serialized form,
//! since the token depends on each byte of that. A descending column has every bit flipped.

use super::{KeyBuffer, nested};
use crate::codec::Decoder;
use crate::error::Malformed;
use crate::schema::{Column, Role};
use crate::value::{Date, Timestamp, Type, Value, ValueRef};

const END: u8 = 0x00;
const ESCAPE: u8 = 0x01;
/// A varint of this length or more has its length spelled out.
const LONG_VARINT: u8 = 0x7f;

#[inline]
fn flip_of(column: &Column) -> u8 {
    if column.is_descending() { 0xff } else { 0 }
}

/// Appends a value that has the column's type.
#[inline(always)]
pub(super) fn encode(column: &Column, value: ValueRef<'_>, out: &mut KeyBuffer) {
    let start = out.len();
    match value {
        ValueRef::Other(value) if is_serialized(column) => nested::put_serialized(value, out),
        _ => put(column.order(), value, out),
    }
    if column.is_descending() {
        flip(&mut out[start..]);
    }
}

fn is_serialized(column: &Column) -> bool {
    let of = column.value_type();
    column.role == Role::Partition && (of.is_compound() || matches!(of, Type::Decimal))
}

#[inline]
pub(super) fn flip(bytes: &mut [u8]) {
    bytes.iter_mut().for_each(|byte| *byte = !*byte);
}

#[inline(always)]
pub(super) fn put(of: &Type, value: ValueRef<'_>, out: &mut KeyBuffer) {
    match value {
        ValueRef::Boolean(value) => out.push(value.into()),
        ValueRef::TinyInt(value) => out.extend_from_slice(&(value ^ i8::MIN).to_be_bytes()),
        ValueRef::SmallInt(value) => out.extend_from_slice(&(value ^ i16::MIN).to_be_bytes()),
        ValueRef::Int(value) | ValueRef::Date(Date(value)) => {
            out.extend_from_slice(&(value ^ i32::MIN).to_be_bytes());
        }
        ValueRef::BigInt(value) | ValueRef::Timestamp(Timestamp(value)) => {
            out.extend_from_slice(&(value ^ i64::MIN).to_be_bytes());
        }
        ValueRef::Varint(_) => value.with_bytes(|bytes| put_varint(bytes, out)),
        ValueRef::Float(value) => {
            let bits = if value.is_nan() { 0x7fc0 << 16 } else { value.to_bits().cast_signed() };
            out.extend_from_slice(&(bits ^ (bits >> 31 | i32::MIN)).to_be_bytes());
        }
        ValueRef::Double(value) => {
            let bits = if value.is_nan() { 0x7ff8 << 48 } else { value.to_bits().cast_signed() };
            out.extend_from_slice(&(bits ^ (bits >> 63 | i64::MIN)).to_be_bytes());
        }
        ValueRef::Text(text) => escape(text.as_bytes(), out),
        ValueRef::Blob(bytes) => escape(bytes, out),
        ValueRef::Uuid(uuid) => out.extend_from_slice(&of.order_uuid(uuid).to_be_bytes()),
        ValueRef::Other(value) => nested::put_sortable(of, value, out),
    }
}

#[inline]
pub(super) fn put_varint(bytes: &[u8], out: &mut KeyBuffer) {
    let sign = if bytes.first() >= Some(&0x80) { 0xff } else { 0 };
    let len = bytes.len().min(LONG_VARINT.into()) as u8;
    out.push((0x80 + len) ^ sign);
    if len == LONG_VARINT {
        out.extend((bytes.len() as u32).to_be_bytes().map(|byte| byte ^ sign));
    }
    out.extend_from_slice(bytes);
}

/// The position of the first byte that is [`END`] or [`ESCAPE`], once flipped.
#[inline(always)]
fn first_special(bytes: &[u8], flip: u8) -> Option<usize> {
    const EACH_BYTE: u64 = u64::MAX / 0xff;
    let (words, rest) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word) ^ (EACH_BYTE * u64::from(flip));
        // Only a byte below 2 borrows, and has its top bit clear before and set after.
        let special = word.wrapping_sub(2 * EACH_BYTE) & !word & (0x80 * EACH_BYTE);
        if special != 0 {
            return Some(8 * index + special.trailing_zeros() as usize / 8);
        }
    }
    rest.iter().position(|byte| byte ^ flip <= ESCAPE).map(|at| 8 * words.len() + at)
}

#[inline(always)]
fn escape(bytes: &[u8], out: &mut KeyBuffer) {
    if first_special(bytes, 0).is_some() {
        return escape_each(bytes, out);
    }
    out.extend_from_slice(bytes);
    out.push(END);
}

fn escape_each(bytes: &[u8], out: &mut KeyBuffer) {
    let escapes = bytes.iter().filter(|&&byte| byte <= ESCAPE).count();
    let start = out.len();
    out.resize(start + bytes.len() + escapes + 1, END);
    let (out, mut at) = (&mut out[start..], 0);
    for &byte in bytes {
        let escaped = byte <= ESCAPE;
        out[at] = ESCAPE;
        at += usize::from(escaped);
        out[at] = byte + u8::from(escaped);
        at += 1;
    }
}

/// Takes one value off `input`, and lends it to `use_value`.
#[inline(always)]
pub(super) fn decode<T>(
    column: &Column,
    input: &mut Decoder<'_>,
    use_value: impl FnOnce(ValueRef<'_>) -> T,
) -> Result<T, Malformed> {
    take_or([column.value_type(), column.order()], flip_of(column), input, use_value, |input| {
        decode_other(column, input)
    })
}

#[inline(never)]
fn decode_other(column: &Column, input: &mut Decoder<'_>) -> Result<Value, Malformed> {
    match (column.value_type(), is_serialized(column)) {
        (Type::Any, _) => Err(Malformed),
        (of, true) => nested::take_serialized(of, input),
        (of, false) => nested::take_sortable(of, flip_of(column), input),
    }
}

/// Takes a value of one of the types in the table above.
pub(super) fn take<T>(
    of: &Type,
    flip: u8,
    input: &mut Decoder<'_>,
    use_value: impl FnOnce(ValueRef<'_>) -> T,
) -> Result<T, Malformed> {
    take_or([of, of], flip, input, use_value, |_| Err(Malformed))
}

#[inline(always)]
fn take_or<T>(
    [of, order]: [&Type; 2],
    flip: u8,
    input: &mut Decoder<'_>,
    use_value: impl FnOnce(ValueRef<'_>) -> T,
    take_other: impl FnOnce(&mut Decoder<'_>) -> Result<Value, Malformed>,
) -> Result<T, Malformed> {
    #[inline]
    fn fixed<const N: usize>(input: &mut Decoder<'_>, flip: u8) -> Result<[u8; N], Malformed> {
        Ok(input.array()?.map(|byte| byte ^ flip))
    }
    // Whole words flip at once, where `fixed` would take them apart.
    let flips = i64::from(flip.cast_signed());
    let int =
        |input: &mut Decoder<'_>| Ok(i32::from_be_bytes(input.array()?) ^ flips as i32 ^ i32::MIN);
    let long = |input: &mut Decoder<'_>| Ok(i64::from_be_bytes(input.array()?) ^ flips ^ i64::MIN);
    let (copy, other): (KeyBuffer, Value);
    let value = match of {
        Type::Boolean => ValueRef::Boolean(input.u8()? != flip),
        Type::TinyInt => ValueRef::TinyInt(i8::from_be_bytes(fixed(input, flip)?) ^ i8::MIN),
        Type::SmallInt => ValueRef::SmallInt(i16::from_be_bytes(fixed(input, flip)?) ^ i16::MIN),
        Type::Int => ValueRef::Int(int(input)?),
        Type::Date => ValueRef::Date(Date(int(input)?)),
        Type::BigInt | Type::Counter => ValueRef::BigInt(long(input)?),
        Type::Timestamp => ValueRef::Timestamp(Timestamp(long(input)?)),
        Type::Float => {
            let bits = int(input)?;
            ValueRef::Float(f32::from_bits((bits ^ (bits >> 31 & i32::MAX)).cast_unsigned()))
        }
        Type::Double => {
            let bits = long(input)?;
            ValueRef::Double(f64::from_bits((bits ^ (bits >> 63 & i64::MAX)).cast_unsigned()))
        }
        Type::Uuid | Type::TimeUuid => {
            ValueRef::Uuid(order.restore_uuid(u128::from_be_bytes(fixed(input, flip)?)))
        }
        Type::Varint if input.0.first().is_some_and(|head| (head ^ flip).abs_diff(0x80) <= 16) => {
            copy = take_varint(input, flip)?;
            ValueRef::from_bytes(of, &copy)?
        }
        Type::Text | Type::Ascii | Type::Blob => match take_escaped(input, flip)? {
            (bytes, len) if flip == 0 && len == bytes.len() => ValueRef::from_bytes(of, bytes)?,
            (bytes, len) => {
                copy = unescape(bytes, len, flip);
                ValueRef::from_bytes(of, &copy)?
            }
        },
        _ => {
            other = take_other(input)?;
            other.as_ref()
        }
    };
    Ok(use_value(value))
}

/// The size of each of a column's values, unless it varies.
#[inline]
pub(super) fn width(column: &Column) -> Option<usize> {
    match column.value_type() {
        Type::Boolean | Type::TinyInt => Some(1),
        Type::SmallInt => Some(2),
        Type::Int | Type::Date | Type::Float => Some(4),
        Type::BigInt | Type::Counter | Type::Timestamp | Type::Double | Type::Time => Some(8),
        Type::Uuid | Type::TimeUuid => Some(16),
        _ => None,
    }
}

/// Takes one value off `input`, and returns the size that it had before it was encoded.
#[inline(always)]
pub(super) fn skip(column: &Column, input: &mut Decoder<'_>) -> Result<usize, Malformed> {
    let flip = flip_of(column);
    match (width(column), column.value_type()) {
        (Some(width), _) => input.take(width).map(<[u8]>::len),
        (None, Type::Varint) => Ok(take_varint(input, flip)?.len()),
        (None, Type::Text | Type::Ascii | Type::Blob) => Ok(take_escaped(input, flip)?.1),
        (None, _) => Ok(decode_other(column, input)?.to_bytes().len()),
    }
}

pub(super) fn take_varint(input: &mut Decoder<'_>, flip: u8) -> Result<KeyBuffer, Malformed> {
    let head = input.u8()? ^ flip;
    let sign = if head < 0x80 { 0xff } else { 0 };
    let len = match (head ^ sign) - 0x80 {
        LONG_VARINT => u32::from_be_bytes(input.array()?.map(|byte| byte ^ flip ^ sign)) as usize,
        len => len.into(),
    };
    Ok(input.take(len)?.iter().map(|byte| byte ^ flip).collect())
}

/// The bytes before the end, and how many they stand for.
#[inline(always)]
fn take_escaped<'a>(input: &mut Decoder<'a>, flip: u8) -> Result<(&'a [u8], usize), Malformed> {
    let (mut end, mut escapes) = (0, 0);
    loop {
        end += input.0.get(end..).and_then(|rest| first_special(rest, flip)).ok_or(Malformed)?;
        if input.0[end] ^ flip == END {
            return Ok((&input.take(end + 1)?[..end], end - escapes));
        }
        (end, escapes) = (end + 2, escapes + 1);
    }
}

fn unescape(bytes: &[u8], len: usize, flip: u8) -> KeyBuffer {
    let (mut plain, mut bytes) =
        (KeyBuffer::from_elem(0, len), bytes.iter().map(|byte| byte ^ flip));
    plain.fill_with(|| match bytes.next() {
        Some(ESCAPE) => bytes.next().unwrap_or(0).wrapping_sub(1),
        byte => byte.unwrap_or(0),
    });
    plain
}
