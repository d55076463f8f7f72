//! Values as text and as JSON, spelled as Cassandra spells them.
//!
//! Whatever `Display` writes, [`Value::parse`] reads back as the same value.

use std::fmt::{self, Display, Formatter};
use std::num::{IntErrorKind, ParseIntError};
use std::ops::RangeInclusive;
use std::str::FromStr;

use jiff::{SignedDuration, civil};
use uuid::Uuid;

use super::{Date, Timestamp, Type, Value, ValueRef};
use crate::error::{Error, Result};

const MILLIS_PER_DAY: i64 = 86_400_000;
const EPOCH: civil::Date = civil::date(1970, 1, 1);

// The calendar repeats every 400 years. Counting whole cycles apart carries jiff, which stops at
// the year 9999, over the whole range of a column.
const YEARS_PER_CYCLE: i64 = 400;
const DAYS_PER_CYCLE: i64 = 146_097;

impl Value {
    /// Reads a value as a CQL literal or a CSV field spells it, without quotes.
    ///
    /// A timestamp is either milliseconds since 1970 or a date, with an optional time and offset.
    /// Without an offset it is in UTC. As in Cassandra, digits past the millisecond are dropped.
    ///
    /// ```
    /// use widerow::{Type, Value};
    ///
    /// let noon = Value::parse(Type::Timestamp, "2026-03-01T14:00+02:00")?;
    /// assert_eq!(noon.to_string(), "2026-03-01 12:00:00.000Z");
    /// assert!(Value::parse(Type::Date, "2026-02-30").is_err());
    /// # Ok::<(), widerow::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput), saying what was expected.
    pub fn parse(of: Type, text: &str) -> Result<Self> {
        let parsed = match of {
            Type::Boolean => parse_boolean(text).map(Self::Boolean).ok_or(Misread::Spelling),
            Type::TinyInt => parse_integer(text).map(Self::TinyInt),
            Type::SmallInt => parse_integer(text).map(Self::SmallInt),
            Type::Int => parse_integer(text).map(Self::Int),
            Type::BigInt | Type::Counter => parse_integer(text).map(Self::BigInt),
            Type::Varint => parse_integer(text).map(Self::Varint),
            Type::Float => parse_float(text).map(Self::Float),
            Type::Double => parse_float(text).map(Self::Double),
            Type::Text => Ok(Self::Text(text.to_owned())),
            Type::Blob => parse_blob(text).map(Self::Blob).ok_or(Misread::Spelling),
            Type::Timestamp => parse_timestamp(text).map(Self::Timestamp),
            Type::Date => parse_date(text).map(Self::Date),
            Type::Uuid | Type::TimeUuid => parse_uuid(text)
                .filter(|uuid| of == Type::Uuid || uuid.get_version_num() == 1)
                .map(Self::Uuid)
                .ok_or(Misread::Spelling),
        };
        parsed.map_err(|misread| misread.explain(of, text))
    }
}

/// Why some text is not a value.
#[derive(Clone, Copy)]
enum Misread {
    Spelling,
    OutOfRange,
    NoSuchDay,
    NoSuchTime,
}

impl Misread {
    #[cold]
    fn explain(self, of: Type, text: &str) -> Error {
        let reason = match (self, of) {
            (Self::NoSuchDay, _) => "the calendar has no such day",
            (Self::NoSuchTime, _) => "there is no such time of day",
            (Self::OutOfRange, Type::TinyInt) => "expected -128 to 127",
            (Self::OutOfRange, Type::SmallInt) => "expected -32768 to 32767",
            (Self::OutOfRange, Type::Int) => "expected -2147483648 to 2147483647",
            (Self::OutOfRange, Type::BigInt | Type::Counter) => "it does not fit in 64 bits",
            (Self::OutOfRange, Type::Varint) => "integers over 128 bits are not supported",
            (Self::OutOfRange, _) => "it is out of range",
            (_, Type::Boolean) => "expected true or false",
            (_, Type::Float | Type::Double) => "expected a number such as -1.5 or 2e10",
            (_, Type::Blob) => "expected 0x and pairs of hexadecimal digits",
            (_, Type::Timestamp) => {
                "expected YYYY-MM-DD[ HH:MM[:SS[.fff]]][Z|+HH:MM], or milliseconds since 1970"
            }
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

fn parse_float<T: FromStr + Copy + Into<f64>>(text: &str) -> Result<T, Misread> {
    let number: T = text.parse().map_err(|_| Misread::Spelling)?;
    let overflowed = number.into().is_infinite() && text.bytes().any(|byte| byte.is_ascii_digit());
    if overflowed { Err(Misread::OutOfRange) } else { Ok(number) }
}

fn parse_blob(text: &str) -> Option<Vec<u8>> {
    hex::decode(text.strip_prefix("0x").or_else(|| text.strip_prefix("0X"))?).ok()
}

fn parse_uuid(text: &str) -> Option<Uuid> {
    text.parse().ok().map(uuid::fmt::Hyphenated::into_uuid)
}

fn parse_date(text: &str) -> Result<Date, Misread> {
    let mut unread = Unread(text);
    let days = unread.date()?;
    unread.end()?;
    days.try_into().map(Date).map_err(|_| Misread::OutOfRange)
}

fn parse_timestamp(text: &str) -> Result<Timestamp, Misread> {
    match parse_integer(text) {
        Err(Misread::Spelling) => {}
        millis => return millis.map(Timestamp),
    }
    let mut unread = Unread(text);
    let days = unread.date()?;
    let has_time = unread.0.as_bytes().get(1).is_some_and(u8::is_ascii_digit)
        && (unread.skip(" ") || unread.skip("T"));
    let time = if has_time { unread.time_in_millis()? } else { 0 };
    let offset = unread.offset_in_millis()?;
    unread.end()?;
    let millis = i128::from(days) * i128::from(MILLIS_PER_DAY) + i128::from(time - offset);
    millis.try_into().map(Timestamp).map_err(|_| Misread::OutOfRange)
}

/// What is left of a date and time that is being read.
struct Unread<'a>(&'a str);

impl Unread<'_> {
    fn skip(&mut self, prefix: &str) -> bool {
        self.0.strip_prefix(prefix).inspect(|rest| self.0 = rest).is_some()
    }

    fn require(&mut self, prefix: &str) -> Result<(), Misread> {
        if self.skip(prefix) { Ok(()) } else { Err(Misread::Spelling) }
    }

    fn end(&self) -> Result<(), Misread> {
        if self.0.is_empty() { Ok(()) } else { Err(Misread::Spelling) }
    }

    fn sign(&mut self) -> Option<i64> {
        if self.skip("-") { Some(-1) } else { self.skip("+").then_some(1) }
    }

    fn number<T: FromStr>(&mut self, digits: RangeInclusive<usize>) -> Result<T, Misread> {
        let found = self.0.bytes().take(*digits.end()).take_while(u8::is_ascii_digit).count();
        let (number, rest) = self.0.split_at(found);
        self.0 = rest;
        number.parse().ok().filter(|_| digits.contains(&found)).ok_or(Misread::Spelling)
    }

    /// `YYYY-MM-DD`, as days since 1970. A year with a sign may be longer.
    fn date(&mut self) -> Result<i64, Misread> {
        let year: i64 = match self.sign() {
            Some(sign) => sign * self.number::<i64>(4..=9)?,
            None => self.number(4..=4)?,
        };
        self.require("-")?;
        let month = self.number(2..=2)?;
        self.require("-")?;
        let day = self.number(2..=2)?;
        let in_first_cycle = civil::Date::new(year.rem_euclid(YEARS_PER_CYCLE) as i16, month, day)
            .map_err(|_| Misread::NoSuchDay)?;
        let days = in_first_cycle.duration_since(EPOCH).as_hours() / 24;
        Ok(days + year.div_euclid(YEARS_PER_CYCLE) * DAYS_PER_CYCLE)
    }

    /// `HH:MM[:SS[.fff]]`.
    fn time_in_millis(&mut self) -> Result<i64, Misread> {
        let hour = self.number(1..=2)?;
        self.require(":")?;
        let minute = self.number(1..=2)?;
        let (mut second, mut nanos) = (0, 0);
        if self.skip(":") {
            second = self.number(1..=2)?;
            if self.skip(".") {
                let before = self.0.len();
                nanos = self.number::<i32>(1..=9)?;
                nanos *= 10_i32.pow(9 - (before - self.0.len()) as u32);
            }
        }
        let time =
            civil::Time::new(hour, minute, second, nanos).map_err(|_| Misread::NoSuchTime)?;
        Ok(time.duration_since(civil::Time::midnight()).as_millis() as i64)
    }

    /// Nothing, a name for UTC, or `+HH[[:]MM]`.
    fn offset_in_millis(&mut self) -> Result<i64, Misread> {
        if self.0.is_empty() {
            return Ok(0);
        }
        self.skip(" ");
        if ["Z", "UTC", "GMT"].into_iter().any(|name| self.skip(name)) {
            return Ok(0);
        }
        let sign = self.sign().ok_or(Misread::Spelling)?;
        let hours: i64 = self.number(2..=2)?;
        let minutes = if self.skip(":") || !self.0.is_empty() { self.number(2..=2)? } else { 0 };
        if minutes > 59 || hours * 60 + minutes > 18 * 60 {
            return Err(Misread::Spelling);
        }
        Ok(sign * (hours * 60 + minutes) * 60_000)
    }
}

/// As Cassandra's `SELECT JSON` spells the value, without quotes.
impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.as_ref().fmt(f)
    }
}

/// As Cassandra's `SELECT JSON` spells the value, without quotes.
impl Display for ValueRef<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match f.width() {
            Some(_) => f.pad(&fmt::from_fn(|f| self.spell(f)).to_string()),
            None => self.spell(f),
        }
    }
}

impl ValueRef<'_> {
    fn spell(self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Boolean(value) => value.fmt(f),
            Self::TinyInt(value) => value.fmt(f),
            Self::SmallInt(value) => value.fmt(f),
            Self::Int(value) => value.fmt(f),
            Self::BigInt(value) => value.fmt(f),
            Self::Varint(value) => value.fmt(f),
            Self::Float(value) => write_float(f, value),
            Self::Double(value) => write_float(f, value),
            Self::Text(text) => f.write_str(text),
            Self::Blob(bytes) => write!(f, "0x{}", hex::encode(bytes)),
            Self::Timestamp(Timestamp(millis)) => write_timestamp(f, millis),
            Self::Date(Date(days)) => write_date(f, days.into()),
            Self::Uuid(uuid) => uuid.hyphenated().fmt(f),
        }
    }

    /// The value as Cassandra's `SELECT JSON` writes it.
    pub(crate) fn json(self) -> impl Display {
        fmt::from_fn(move |f| match self {
            // JSON has no spelling for NaN or an infinity.
            Self::Float(value) if !value.is_finite() => f.write_str("null"),
            Self::Double(value) if !value.is_finite() => f.write_str("null"),
            Self::Text(text) => f.write_str(&serde_json::to_string(text).map_err(|_| fmt::Error)?),
            Self::Blob(_) | Self::Timestamp(_) | Self::Date(_) | Self::Uuid(_) => {
                write!(f, "\"{self}\"")
            }
            _ => self.fmt(f),
        })
    }
}

/// The fewest digits that tell the number apart, laid out as Java does it.
fn write_float<T>(f: &mut Formatter<'_>, number: T) -> fmt::Result
where
    T: Copy + Into<f64> + fmt::Debug + fmt::UpperExp,
{
    let wide: f64 = number.into();
    if wide.is_infinite() {
        return f.write_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    }
    if wide.is_nan() || wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        return write!(f, "{number:?}");
    }
    let scientific = format!("{number:E}");
    if scientific.contains('.') {
        f.write_str(&scientific)
    } else {
        f.write_str(&scientific.replace('E', ".0E"))
    }
}

fn write_date(f: &mut Formatter<'_>, days: i64) -> fmt::Result {
    let date =
        EPOCH.saturating_add(SignedDuration::from_hours(days.rem_euclid(DAYS_PER_CYCLE) * 24));
    let year = i64::from(date.year()) + days.div_euclid(DAYS_PER_CYCLE) * YEARS_PER_CYCLE;
    let (month, day) = (date.month(), date.day());
    match year {
        0..=9999 => write!(f, "{year:04}-{month:02}-{day:02}"),
        _ => write!(f, "{year:+05}-{month:02}-{day:02}"),
    }
}

fn write_timestamp(f: &mut Formatter<'_>, millis: i64) -> fmt::Result {
    write_date(f, millis.div_euclid(MILLIS_PER_DAY))?;
    let of_day = SignedDuration::from_millis(millis.rem_euclid(MILLIS_PER_DAY));
    write!(f, " {:.3}Z", civil::Time::midnight().wrapping_add(of_day))
}
