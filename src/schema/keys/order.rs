//! One key column as bytes that sort as Cassandra sorts its values.
//!
//! | Type | Bytes |
//! |---|---|
//! | Integers, timestamp, date | big-endian, with the sign bit flipped |
//! | Varint | `0x80 + length`, or `0x7f - length` if negative; then big-endian |
//! | Float, double | the bits, all flipped if negative and else the sign; one NaN, which is highest |
//! | Text, blob | 0x00 as 0x01 0x01, 0x01 as 0x01 0x02; then 0x00 |
//! | Uuid | the version; for version 1 the time, else the rest of the high half; the low half |
//!
//! A descending column has every bit flipped.

use uuid::Uuid;

use super::KeyBuffer;
use crate::codec::Decoder;
use crate::error::Malformed;
use crate::schema::Column;
use crate::value::{Date, Timestamp, Type, ValueRef};

const END: u8 = 0x00;
const ESCAPE: u8 = 0x01;
/// Cassandra compares the low half of a `timeuuid` as signed bytes.
const SIGNED_BYTES: u64 = 0x8080_8080_8080_8080;

#[inline]
fn flip_of(column: &Column) -> u8 {
    if column.is_descending() { 0xff } else { 0 }
}

/// Appends a value that has the column's type.
#[inline(always)]
pub(super) fn encode(column: &Column, value: ValueRef<'_>, out: &mut KeyBuffer) {
    let start = out.len();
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
        ValueRef::Varint(number) => value.with_bytes(|bytes| {
            let len = bytes.len() as u8;
            out.push(if number < 0 { 0x7f - len } else { 0x80 + len });
            out.extend_from_slice(bytes);
        }),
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
        ValueRef::Uuid(uuid) => out.extend_from_slice(&order_uuid(column, uuid).to_be_bytes()),
    }
    if column.is_descending() {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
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

fn low_half_flip(column: &Column) -> u64 {
    if column.value_type() == Type::TimeUuid { SIGNED_BYTES } else { 0 }
}

fn order_uuid(column: &Column, uuid: Uuid) -> u128 {
    let (high, low) = uuid.as_u64_pair();
    let high = match high >> 12 & 0xf {
        1 => high << 48 | (high << 16 & 0xffff_0000_0000) | high >> 32,
        version => version << 60 | high >> 16 << 12 | (high & 0xfff),
    };
    u128::from(high) << 64 | u128::from(low ^ low_half_flip(column))
}

fn restore_uuid(column: &Column, ordered: u128) -> Uuid {
    let (high, low) = ((ordered >> 64) as u64, ordered as u64);
    let high = match high >> 60 {
        1 => high >> 48 | (high >> 16 & 0xffff_0000) | high << 32,
        version => high >> 12 << 16 | version << 12 | (high & 0xfff),
    };
    Uuid::from_u64_pair(high, low ^ low_half_flip(column))
}

/// Takes one value off `input`, and lends it to `use_value`.
#[inline(always)]
pub(super) fn decode<T>(
    column: &Column,
    input: &mut Decoder<'_>,
    use_value: impl FnOnce(ValueRef<'_>) -> T,
) -> Result<T, Malformed> {
    #[inline]
    fn fixed<const N: usize>(input: &mut Decoder<'_>, flip: u8) -> Result<[u8; N], Malformed> {
        Ok(input.array()?.map(|byte| byte ^ flip))
    }
    let (of, flip) = (column.value_type(), flip_of(column));
    // Whole words flip at once, where `fixed` would take them apart.
    let flips = i64::from(flip.cast_signed());
    let int =
        |input: &mut Decoder<'_>| Ok(i32::from_be_bytes(input.array()?) ^ flips as i32 ^ i32::MIN);
    let long = |input: &mut Decoder<'_>| Ok(i64::from_be_bytes(input.array()?) ^ flips ^ i64::MIN);
    let copy: KeyBuffer;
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
            ValueRef::Uuid(restore_uuid(column, u128::from_be_bytes(fixed(input, flip)?)))
        }
        Type::Varint => {
            copy = take_varint(input, flip)?.iter().map(|byte| byte ^ flip).collect();
            ValueRef::from_bytes(of, &copy)?
        }
        Type::Text | Type::Blob => match take_escaped(input, flip)? {
            (bytes, len) if flip == 0 && len == bytes.len() => ValueRef::from_bytes(of, bytes)?,
            (bytes, len) => {
                copy = unescape(bytes, len, flip);
                ValueRef::from_bytes(of, &copy)?
            }
        },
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
        Type::BigInt | Type::Counter | Type::Timestamp | Type::Double => Some(8),
        Type::Uuid | Type::TimeUuid => Some(16),
        Type::Varint | Type::Text | Type::Blob => None,
    }
}

/// Takes one value off `input`, and returns the size that it had before it was encoded.
#[inline(always)]
pub(super) fn skip(column: &Column, input: &mut Decoder<'_>) -> Result<usize, Malformed> {
    let flip = flip_of(column);
    match (width(column), column.value_type()) {
        (Some(width), _) => input.take(width).map(<[u8]>::len),
        (None, Type::Varint) => Ok(take_varint(input, flip)?.len()),
        (None, _) => Ok(take_escaped(input, flip)?.1),
    }
}

fn take_varint<'a>(input: &mut Decoder<'a>, flip: u8) -> Result<&'a [u8], Malformed> {
    let head = input.u8()? ^ flip;
    input.take(if head < 0x80 { 0x7f - head } else { head - 0x80 }.into())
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
