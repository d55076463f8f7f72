//! Values as text and as JSON, spelled as Cassandra spells them.

mod calendar;
mod display;
mod json;
mod period;

use std::net::IpAddr;
use std::num::{IntErrorKind, ParseIntError};
use std::str::FromStr;

pub(crate) use calendar::{add_months, month_of};
use calendar::{parse_date, parse_time, parse_timestamp};
pub(crate) use display::NonFinite;
use num_bigint::BigInt;
use period::parse_period;
use uuid::Uuid;

use super::{Date, Decimal, MAX_DIGITS, Nan, Timestamp, Type, Value, is_within_limit};
use crate::error::{Error, Result};

impl Value {
    /// As [`Value::parse`], for a type that is not made of others.
    #[inline]
    pub(crate) fn parse_native(of: &Type, text: &str) -> Result<Self> {
        let parsed = match of {
            Type::Boolean => parse_boolean(text).map(Self::Boolean).ok_or(Misread::Spelling),
            Type::TinyInt => parse_integer(text).map(Self::TinyInt),
            Type::SmallInt => parse_integer(text).map(Self::SmallInt),
            Type::Int => parse_integer(text).map(Self::Int),
            Type::BigInt | Type::Counter => parse_integer(text).map(Self::BigInt),
            Type::Varint => parse_integer(text)
                .map(Self::Varint)
                .or_else(|_| parse_long_integer(text).map(Self::from)),
            Type::Decimal => parse_decimal(text).map(Self::from),
            Type::Float => parse_float::<f32>(text),
            Type::Double => parse_float::<f64>(text),
            Type::Text | Type::Any => Ok(Self::Text(text.to_owned())),
            Type::Ascii if text.is_ascii() => Ok(Self::Text(text.to_owned())),
            Type::Blob => parse_blob(text).map(Self::Blob).ok_or(Misread::Spelling),
            Type::Timestamp => parse_timestamp(text).map(Self::Timestamp),
            Type::Date => parse_date(text).map(Self::Date),
            Type::Time => parse_time(text).map(Self::Time),
            Type::Duration => parse_period(text).map(Self::Duration),
            Type::Inet => text
                .parse()
                .map(|address: IpAddr| Self::Inet(address.to_canonical()))
                .or(Err(Misread::Spelling)),
            Type::Uuid | Type::TimeUuid => parse_uuid(text)
                .filter(|uuid| *of == Type::Uuid || uuid.get_version_num() == 1)
                .map(Self::Uuid)
                .ok_or(Misread::Spelling),
            _ => Err(Misread::Spelling),
        };
        parsed.map_err(|misread| misread.explain(of, text))
    }
}

impl FromStr for Timestamp {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_timestamp(text).map_err(|misread| misread.explain(&Type::Timestamp, text))
    }
}

impl FromStr for Date {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse_date(text).map_err(|misread| misread.explain(&Type::Date, text))
    }
}

/// Why some text is not a value.
#[derive(Clone, Copy)]
enum Misread {
    Spelling,
    OutOfRange,
    TooLong,
    NoSuchDay,
    NoSuchTime,
}

impl Misread {
    #[cold]
    fn explain(self, of: &Type, text: &str) -> Error {
        let reason = match (self, of) {
            (Self::NoSuchDay, _) => "the calendar has no such day",
            (Self::NoSuchTime, _) => "there is no such time of day",
            (Self::OutOfRange, Type::TinyInt) => "expected -128 to 127",
            (Self::OutOfRange, Type::SmallInt) => "expected -32768 to 32767",
            (Self::OutOfRange, Type::Int) => "expected -2147483648 to 2147483647",
            (Self::OutOfRange, Type::BigInt | Type::Counter) => "it does not fit in 64 bits",
            (Self::TooLong, _) => &format!("the limit is {MAX_DIGITS} digits"),
            (Self::OutOfRange, _) => "it is out of range",
            (_, Type::Boolean) => "expected true or false",
            (_, Type::Float | Type::Double | Type::Decimal) => {
                "expected a number such as -1.5 or 2e10"
            }
            (_, Type::Blob) => "expected 0x and pairs of hexadecimal digits",
            (_, Type::Timestamp) => {
                "expected YYYY-MM-DD[ HH:MM[:SS[.fff]]][Z|+HH:MM], or milliseconds since 1970"
            }
            (_, Type::Ascii) => "it has characters beyond ASCII",
            (_, Type::Inet) => "expected an IPv4 or IPv6 address",
            (_, Type::Time) => "expected HH:MM:SS[.fffffffff]",
            (_, Type::Duration) => "expected units from large to small, as in 1h30m, or PT1H30M",
            (_, Type::Date) => "expected YYYY-MM-DD",
            (_, Type::Uuid) => "expected hexadecimal digits in groups of 8-4-4-4-12",
            (_, Type::TimeUuid) => "expected a UUID of version 1",
            _ => "expected a whole number",
        };
        let shown = &text[..text.floor_char_boundary(60)];
        let more = if shown.len() < text.len() { "..." } else { "" };
        Error::invalid(format_args!("{shown:?}{more} is not a valid {of}: {reason}"))
    }
}

fn parse_boolean(text: &str) -> Option<bool> {
    let is = |word| text.eq_ignore_ascii_case(word);
    (is("true") || is("false")).then(|| is("true"))
}

fn parse_integer<T: FromStr<Err = ParseIntError>>(text: &str) -> Result<T, Misread> {
    text.parse().map_err(|error: ParseIntError| match error.kind() {
        IntErrorKind::PosOverflow | IntErrorKind::NegOverflow => Misread::OutOfRange,
        _ => Misread::Spelling,
    })
}

fn parse_long_integer(text: &str) -> Result<BigInt, Misread> {
    let digits = text.strip_prefix(['-', '+']).unwrap_or(text);
    // The limit is on bits, so arithmetic can give a few numbers with one digit more.
    match digits.trim_start_matches('0').len().saturating_sub(1) {
        _ if !digits.bytes().all(|byte| byte.is_ascii_digit()) => Err(Misread::Spelling),
        ..=MAX_DIGITS => {
            let number = text.parse().or(Err(Misread::Spelling))?;
            Some(number).filter(is_within_limit).ok_or(Misread::TooLong)
        }
        _ => Err(Misread::TooLong),
    }
}

fn parse_decimal(text: &str) -> Result<Decimal, Misread> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    if fraction.starts_with(['-', '+']) {
        return Err(Misread::Spelling);
    }
    let unscaled = parse_long_integer(&[whole, fraction].concat())?;
    let scale = fraction.len() as i128 - i128::from(parse_integer::<i64>(exponent)?);
    Ok(Decimal { unscaled, scale: scale.try_into().or(Err(Misread::OutOfRange))? })
}

fn parse_float<T>(text: &str) -> Result<Value, Misread>
where
    T: FromStr + Copy + Into<f64> + Into<Value>,
{
    let number: T = text.parse().map_err(|_| Misread::Spelling)?;
    let wide: f64 = number.into();
    if wide.is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit()) {
        return Err(Misread::OutOfRange);
    }
    let mut value: Value = number.into();
    if wide.is_nan() {
        value.replace_nans(Nan::Canonical);
    }
    Ok(value)
}

fn parse_blob(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))?).ok()
}

fn parse_uuid(text: &str) -> Option<Uuid> {
    text.parse().ok().map(uuid::fmt::Hyphenated::into_uuid)
}
