//! Writes values: bare, as CQL literals, and as JSON.

use std::fmt::{self, Display, Formatter};
use std::net::IpAddr;

use super::calendar::{write_date, write_time, write_timestamp};
use crate::value::{Date, Timestamp, Value, ValueRef, quote_name};

/// What JSON gets for NaN and the infinities, which it cannot spell.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum NonFinite {
    /// As in Cassandra.
    Null,
    Text,
}

/// As Cassandra's `SELECT JSON` spells the value, without quotes. One that is made of others is a CQL
/// literal.
impl Display for Value {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        self.as_ref().fmt(f)
    }
}

impl Display for Timestamp {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        ValueRef::Timestamp(*self).fmt(f)
    }
}

impl Display for Date {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        ValueRef::Date(*self).fmt(f)
    }
}

/// As for [`Value`].
impl Display for ValueRef<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Some(width) = f.width() else { return self.spell(f) };
        let text = fmt::from_fn(|f| self.spell(f)).to_string();
        // `pad` would take a precision for the most characters to show, and cut a number.
        match f.align() {
            _ if f.precision().is_none() => f.pad(&text),
            Some(fmt::Alignment::Right) => write!(f, "{text:>width$}"),
            Some(fmt::Alignment::Center) => write!(f, "{text:^width$}"),
            _ => write!(f, "{text:<width$}"),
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
            Self::Other(value) => value.spell_other(f),
        }
    }
}

impl Value {
    /// The value as a statement spells it.
    pub fn to_literal(&self) -> impl Display {
        fmt::from_fn(move |f| match self {
            Self::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
            // Cassandra reads no year of more than four digits.
            Self::Timestamp(Timestamp(millis)) if !FOUR_DIGIT_YEARS.contains(millis) => {
                millis.fmt(f)
            }
            Self::Timestamp(_) | Self::Date(_) | Self::Time(_) | Self::Inet(_) => {
                write!(f, "'{self}'")
            }
            _ => self.fmt(f),
        })
    }

    /// The value as Cassandra's `SELECT JSON` writes it, except that NaN and the infinities become
    /// strings and not null. So [`from_json`](Self::from_json) reads back the same value.
    pub fn to_json(&self) -> impl Display {
        Self::json(Some(self), NonFinite::Text)
    }

    pub(crate) fn json(value: Option<&Self>, non_finite: NonFinite) -> impl Display {
        fmt::from_fn(move |f| match value {
            Some(value) => value.write_json(f, non_finite),
            None => f.write_str("null"),
        })
    }

    fn write_json(&self, f: &mut Formatter<'_>, non_finite: NonFinite) -> fmt::Result {
        let json = |value| Self::json(value, non_finite);
        let is_finite = match self {
            Self::Float(number) => number.is_finite(),
            Self::Double(number) => number.is_finite(),
            _ => true,
        };
        match self {
            _ if !is_finite && non_finite == NonFinite::Null => f.write_str("null"),
            Self::Text(text) => f.write_str(&json_string(text)),
            Self::List(items) | Self::Set(items) | Self::Vector(items) => {
                write_each(f, "[]", items, |f, item| json(Some(item)).fmt(f))
            }
            Self::Tuple(fields) => {
                write_each(f, "[]", fields, |f, field| json(field.as_ref()).fmt(f))
            }
            Self::Map(entries) => write_each(f, "{}", entries, |f, (key, value)| {
                let key = json(Some(key)).to_string();
                let key = if key.starts_with('"') { key } else { json_string(&key) };
                write!(f, "{key}: {}", json(Some(value)))
            }),
            Self::User(fields) => write_each(f, "{}", fields, |f, (name, field)| {
                write!(f, "{}: {}", Self::json_name(name), json(field.as_ref()))
            }),
            _ if is_finite && (self.is_number() || matches!(self, Self::Boolean(_))) => self.fmt(f),
            _ => write!(f, "\"{self}\""),
        }
    }

    /// A name as a key in JSON. One that case folding or unquoting would change keeps its CQL quotes inside.
    pub(crate) fn json_name(name: &str) -> String {
        match name.chars().any(char::is_uppercase) || name.starts_with('"') && name.ends_with('"') {
            true => json_string(&format!("\"{name}\"")),
            false => json_string(name),
        }
    }

    pub(crate) fn is_number(&self) -> bool {
        self.as_ref().as_integer().is_some()
            || matches!(
                self,
                Self::Float(_) | Self::Double(_) | Self::Decimal(_) | Self::BigVarint(_)
            )
    }

    fn spell_other(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let literal = |f: &mut Formatter<'_>, item: &Self| item.to_literal().fmt(f);
        let or_null = |f: &mut Formatter<'_>, field: &Option<Self>| match field {
            Some(field) => literal(f, field),
            None => f.write_str("null"),
        };
        match self {
            Self::BigVarint(number) => number.fmt(f),
            Self::Decimal(number) => number.fmt(f),
            Self::Duration(period) => period.fmt(f),
            Self::Time(time) => write_time(f, *time),
            Self::Inet(IpAddr::V4(address)) => address.fmt(f),
            // Java shortens no run of zeros.
            Self::Inet(IpAddr::V6(address)) => {
                f.write_str(&address.segments().map(|segment| format!("{segment:x}")).join(":"))
            }
            Self::List(items) | Self::Vector(items) => write_each(f, "[]", items, literal),
            Self::Set(items) => write_each(f, "{}", items, literal),
            Self::Tuple(fields) => write_each(f, "()", fields, or_null),
            Self::Map(entries) => write_each(f, "{}", entries, |f, (key, value)| {
                write!(f, "{}: {}", key.to_literal(), value.to_literal())
            }),
            Self::User(fields) => write_each(f, "{}", fields, |f, (name, field)| {
                write!(f, "{}: ", quote_name(name))?;
                or_null(f, field)
            }),
            plain => plain.fmt(f),
        }
    }
}

/// From 0001-01-01 to 9999-12-31.
const FOUR_DIGIT_YEARS: std::ops::Range<i64> = -62_135_596_800_000..253_402_300_800_000;

fn json_string(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// The items with commas between, inside a pair of `brackets`.
fn write_each<'a, T>(
    f: &mut Formatter<'_>,
    brackets: &str,
    items: &'a [T],
    write: impl Fn(&mut Formatter<'_>, &'a T) -> fmt::Result,
) -> fmt::Result {
    let (open, close) = brackets.split_at(1);
    f.write_str(open)?;
    for (index, item) in items.iter().enumerate() {
        f.write_str(if index == 0 { "" } else { ", " })?;
        write(f, item)?;
    }
    f.write_str(close)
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
