//! What the spelling of one field says about its type.
//!
//! A field gets a type only if that type loses nothing of it. Anything else is text, with a reason.

use std::fmt::LowerExp;

use widerow::{Type, Value};

use super::notation::{all_digits, is_plain_count, month_named, starts_with_a_word};

/// Doubles hold every integer up to this one.
const EXACT_IN_A_DOUBLE: u128 = 1 << f64::MANTISSA_DIGITS;
/// No double takes more digits than this to print.
const DIGITS_OF_A_DOUBLE: usize = 17;

/// The narrowest type of a field. Among numbers and among times, a later kind is wider.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Boolean,
    /// Exact in a double.
    SmallInteger,
    BigInteger,
    /// Beyond 64 bits.
    HugeInteger,
    Double,
    Date,
    Timestamp,
    Uuid,
}

/// Why a field has no type but text.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Untyped {
    Word,
    /// Digits behind a zero or a plus, such as a postal code or a telephone number.
    Code,
    /// Such as `1,234.5`, `12,5` or `(3)`.
    LocalNumber,
    /// Such as `01/02/2024`, or a day that the calendar lacks.
    LocalDate,
    TooManyDigits,
    BelowAMillisecond,
}

impl Kind {
    pub fn of(text: &str) -> Result<Self, Untyped> {
        let is = |of| Value::parse(&of, text).is_ok();
        if is_plain_count(text, f64::DIGITS) {
            Ok(Self::SmallInteger)
        } else if is_short_fraction(text) {
            Ok(Self::Double)
        } else if starts_with_a_word(text) {
            Err(Untyped::Word)
        } else if let Ok(number) = text.parse() {
            Self::of_number(text, number)
        } else if ["true", "false"].iter().any(|word| text.eq_ignore_ascii_case(word)) {
            Ok(Self::Boolean)
        } else if text.len() == 36 && is(Type::Uuid) {
            Ok(Self::Uuid)
        } else if !looks_like_a_date(text) {
            Err(if looks_like_a_number(text) { Untyped::LocalNumber } else { Untyped::Word })
        } else if text.len() == "2024-01-31".len() && is(Type::Date) {
            Ok(Self::Date)
        } else if !is(Type::Timestamp) {
            Err(Untyped::LocalDate)
        } else if has_digits_below_a_millisecond(text) {
            Err(Untyped::BelowAMillisecond)
        } else {
            Ok(Self::Timestamp)
        }
    }

    fn of_number(text: &str, number: f64) -> Result<Self, Untyped> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        if is_code(text) {
            return Err(Untyped::Code);
        }
        if !all_digits(unsigned) {
            return is_faithful(unsigned, number)
                .then_some(Self::Double)
                .ok_or(Untyped::TooManyDigits);
        }
        match text.parse::<i128>() {
            Ok(integer) if integer.unsigned_abs() <= EXACT_IN_A_DOUBLE => Ok(Self::SmallInteger),
            Ok(integer) if i64::try_from(integer).is_ok() => Ok(Self::BigInteger),
            Ok(_) => Ok(Self::HugeInteger),
            Err(_) => Err(Untyped::TooManyDigits),
        }
    }

    /// The narrowest kind that holds both without loss.
    pub fn join(self, other: Self) -> Option<Self> {
        let (narrow, wide) = (self.min(other), self.max(other));
        let holds = narrow == wide
            || matches!(
                (narrow, wide),
                (Self::SmallInteger, Self::BigInteger | Self::HugeInteger | Self::Double)
                    | (Self::BigInteger, Self::HugeInteger)
                    | (Self::Date, Self::Timestamp)
            );
        holds.then_some(wide)
    }

    /// Integers get 64 bits however small they are, which leaves room for the next file's.
    pub fn value_type(self) -> Type {
        match self {
            Self::Boolean => Type::Boolean,
            Self::SmallInteger | Self::BigInteger => Type::BigInt,
            Self::HugeInteger => Type::Varint,
            Self::Double => Type::Double,
            Self::Date => Type::Date,
            Self::Timestamp => Type::Timestamp,
            Self::Uuid => Type::Uuid,
        }
    }
}

/// Whether it is a number such as `-12.5`, with so few digits that any double holds them.
fn is_short_fraction(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text);
    let (whole, rest) = unsigned.split_at(unsigned.bytes().take_while(u8::is_ascii_digit).count());
    unsigned.len() <= f64::DIGITS as usize
        && rest.strip_prefix('.').is_some_and(all_digits)
        && matches!(whole.as_bytes(), [b'0'] | [b'1'..=b'9', ..])
}

/// Whether the point could separate thousands, as in `1.200`.
pub fn could_group_thousands(number: &str) -> bool {
    number.trim_start_matches('-').split_once('.').is_some_and(|(whole, fraction)| {
        (1..=3).contains(&whole.len())
            && whole != "0"
            && fraction.len() == 3
            && all_digits(fraction)
    })
}

/// Whether a number has a zero in front, or is an integer behind a plus.
pub fn is_code(number: &str) -> bool {
    let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
    matches!(unsigned.as_bytes(), [b'0', b'0'..=b'9', ..])
        || (number.starts_with('+') && all_digits(unsigned))
}

fn mantissa(number: &str) -> &str {
    number.split(['e', 'E']).next().unwrap_or(number)
}

/// The digits of a number without a sign, but for the zeros at either end.
fn significant(unsigned: &str) -> impl Iterator<Item = u8> {
    mantissa(unsigned).trim_matches(['0', '.']).bytes().filter(u8::is_ascii_digit)
}

/// Whether `number` keeps every digit that `unsigned` spells.
pub fn is_faithful(unsigned: &str, number: f64) -> bool {
    if unsigned.len() <= f64::DIGITS as usize && number.is_normal() {
        return true;
    }
    let count = significant(unsigned).count();
    if count == 0 {
        return true; // Zero, NaN or an infinity.
    }
    let is_large_integer =
        number.abs() >= EXACT_IN_A_DOUBLE as f64 && mantissa(unsigned) == unsigned;
    // Some programs print more digits than a double needs. Then they are the double's own.
    number.is_normal()
        && ((count <= DIGITS_OF_A_DOUBLE && !is_large_integer) || is_printed_as(unsigned, number))
}

/// Whether `number` has the digits of `unsigned`, printed with as many or with as few as it needs.
pub fn is_printed_as(unsigned: &str, number: impl LowerExp) -> bool {
    let is_same =
        |printed: String| significant(printed.trim_start_matches('-')).eq(significant(unsigned));
    let precision = significant(unsigned).count().saturating_sub(1).min(u16::MAX.into());
    is_same(format!("{number:.precision$e}")) || is_same(format!("{number:e}"))
}

pub fn has_digits_below_a_millisecond(timestamp: &str) -> bool {
    let fraction = timestamp.split_once('.').map_or("", |(_, fraction)| fraction);
    fraction.bytes().take_while(u8::is_ascii_digit).skip(3).any(|digit| digit != b'0')
}

/// Begins with a day, a month and a year, in any order.
fn looks_like_a_date(text: &str) -> bool {
    // Most dates are ISO's, which need no splitting.
    if let [a, b, c, d, b'-', e, f, b'-', g, h, rest @ ..] = text.as_bytes()
        && [a, b, c, d, e, f, g, h].iter().all(|byte| byte.is_ascii_digit())
        && matches!(rest, [] | [b' ' | b'T', ..])
    {
        return true;
    }
    let is_small = |part: &str| part.len() <= 2 && all_digits(part);
    let is_year = |part: &str| part.len() == 4 && all_digits(part);
    let is_month = |part: &str| is_small(part) || month_named(part).is_some();
    let mut parts = text.split(['-', '/', '.', ' ', ',', 'T']).filter(|part| !part.is_empty());
    let (Some(first), Some(second), Some(third)) = (parts.next(), parts.next(), parts.next())
    else {
        return false;
    };
    let ends_in_year = is_year(third) || (is_small(third) && text.contains(['/', '-']));
    (is_year(first) && is_month(second) && is_small(third))
        || (ends_in_year && is_small(first) && is_month(second))
        || (ends_in_year && is_month(first) && is_small(second))
}

/// Digits among the marks that spreadsheets and accountants put in numbers.
fn looks_like_a_number(text: &str) -> bool {
    let mantissa = match text.split_once(['e', 'E']) {
        Some((mantissa, exponent)) if exponent.parse::<i16>().is_ok() => mantissa,
        _ => text,
    };
    let bare =
        mantissa.trim_matches(['-', '−', '+', '(', ')', '%', '$', '€', '£', '¥', ' ', '\u{a0}']);
    let is_mark = |c: char| c.is_whitespace() || ".,'’．".contains(c);
    bare.starts_with(char::is_numeric)
        && bare.chars().all(|c| c.is_numeric() || is_mark(c))
        && bare.split('.').count() < 4 // As an IP address has.
}
