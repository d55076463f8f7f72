//! Numbers and dates as a locale writes them, respelled as CQL reads them.
//!
//! A spelling with one meaning, such as `31 Jan 2024`, is always read. One with two, such as
//! `01/02/2024` or `1,200`, is read only when the [`Notation`] says which.

use std::borrow::Cow;

use clap::ValueEnum;
use widerow::Type;

const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
/// They group thousands in any notation. A plain space does not: it is as likely in a telephone number.
const GROUPING_MARKS: [char; 4] = ['\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy, PartialEq, clap::Args)]
pub struct Notation {
    /// The decimal mark of numbers, where the file does not show it
    #[arg(long, value_enum, value_name = "MARK")]
    pub decimal: Option<DecimalMark>,
    /// The order of dates such as 01/02/2024, where the file does not show it
    #[arg(long, value_enum, value_name = "ORDER")]
    pub dates: Option<DateOrder>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DecimalMark {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DateOrder {
    /// Day first
    Dmy,
    /// Month first
    Mdy,
}

impl Notation {
    /// The text, respelled if it is a number or a date. `None` if it would pass for a number that
    /// it is not: `12.5` where the decimal mark is the comma.
    pub fn plain(self, text: &str) -> Option<Cow<'_, str>> {
        if starts_with_a_word(text)
            || (self.decimal != Some(DecimalMark::Comma) && is_plain_number(text))
        {
            return Some(text.into());
        }
        if let Some(number) = self.decimal.and_then(|mark| mark.respell(text)) {
            return Some(number.into());
        }
        let signed: Cow<_> = text.strip_prefix('−').map_or(text.into(), |n| format!("-{n}").into());
        if self.decimal == Some(DecimalMark::Comma) && signed.parse::<f64>().is_ok() {
            return None;
        }
        Some(respell_date(text, self.dates).map_or(signed, Cow::Owned))
    }
}

impl DecimalMark {
    /// `None` unless the text is a number with this mark, and with whole groups of thousands if any.
    pub fn respell(self, text: &str) -> Option<String> {
        let (decimal, grouping) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let (sign, unsigned) = text.strip_prefix(['-', '−']).map_or(("", text), |rest| ("-", rest));
        let (whole, fraction) = unsigned.split_at(unsigned.find(decimal).unwrap_or(unsigned.len()));
        let mut groups = whole.split(|c| c == grouping || GROUPING_MARKS.contains(&c));
        let first = groups.next()?;
        let mut plain = format!("{sign}{first}");
        for group in groups {
            let can_lead = all_digits(first) && first.len() <= 3 && !first.starts_with('0');
            (can_lead && group.len() == 3 && all_digits(group)).then(|| plain.push_str(group))?;
        }
        plain += &fraction.replacen(decimal, ".", 1);
        plain.parse::<f64>().is_ok().then_some(plain)
    }
}

/// A date with a four-digit year as `YYYY-MM-DD`, and the time after it on a 24-hour clock. Whether
/// the calendar has that day is for the parser to say.
pub fn respell_date(text: &str, order: Option<DateOrder>) -> Option<String> {
    let is_iso = matches!(text.as_bytes(), [_, _, _, _, b'-', _, _, b'-', _, b'0'..=b'9', ..])
        && text.get(..4).is_some_and(all_digits);
    if is_iso && !text.ends_with(['M', 'm']) {
        return None;
    }
    let (first, rest) = next_part(text).filter(|(first, _)| text.starts_with(first))?;
    let has_points = rest.starts_with('.');
    let has_marks = rest.starts_with(['/', '-', '.']);
    let (second, rest) = next_part(rest)?;
    let (third, time) =
        next_part(rest).filter(|(_, time)| time.is_empty() || time.starts_with([' ', ',', 'T']))?;
    let (year, month, day) = match (month_named(first), month_named(second)) {
        (None, Some(month)) if first.len() == 4 => (first, month, third),
        (None, Some(month)) => (third, month, first),
        (Some(month), _) => (third, month, second),
        _ if !has_marks => return None,
        _ if first.len() == 4 => (first, small_number(second)?, third),
        // Locales that write points put the day first.
        _ if has_points || first == second => (third, small_number(second)?, first),
        _ => match order? {
            DateOrder::Dmy => (third, small_number(second)?, first),
            DateOrder::Mdy => (third, small_number(first)?, second),
        },
    };
    let (day, time) = (small_number(day)?, on_24_hour_clock(time.trim_start_matches(','))?);
    (year.len() == 4 && all_digits(year)).then(|| format!("{year}-{month:02}-{day:02}{time}"))
}

/// The next run of digits or of letters, and what follows it.
fn next_part(text: &str) -> Option<(&str, &str)> {
    let text = text.strip_prefix(['/', '-', '.', ',']).unwrap_or(text).trim_start_matches(' ');
    let is_number = text.starts_with(|c: char| c.is_ascii_digit());
    let belongs = if is_number { u8::is_ascii_digit } else { u8::is_ascii_alphabetic };
    let length = text.bytes().take_while(belongs).count();
    (length > 0).then(|| text.split_at(length))
}

pub fn is_number(of: &Type) -> bool {
    use Type::*;
    matches!(of, TinyInt | SmallInt | Int | BigInt | Varint | Counter | Float | Double | Decimal)
}

pub fn all_digits(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn small_number(digits: &str) -> Option<usize> {
    digits.parse().ok().filter(|_| digits.len() <= 2 && all_digits(digits))
}

/// The number of the month that an English name, or three or more of its letters, stands for.
pub fn month_named(name: &str) -> Option<usize> {
    let begins =
        |month: &&str| month.get(..name.len()).is_some_and(|m| m.eq_ignore_ascii_case(name));
    Some(MONTHS.iter().position(begins).filter(|_| name.len() >= 3)? + 1)
}

fn on_24_hour_clock(time: &str) -> Option<String> {
    let lower = time.to_ascii_lowercase();
    let (clock, noon) = match (lower.strip_suffix("am"), lower.strip_suffix("pm")) {
        (Some(clock), _) => (clock, 0),
        (_, Some(clock)) => (clock, 12),
        _ => return Some(time.to_owned()),
    };
    let (hour, rest) = clock.trim().split_once(':')?;
    let hour = small_number(hour).filter(|hour| (1..=12).contains(hour))?;
    Some(format!(" {}:{rest}", hour % 12 + noon))
}

/// At most `max_digits` digits, with no sign and no zero in front.
#[inline]
pub fn is_plain_count(text: &str, max_digits: u32) -> bool {
    matches!(text.as_bytes(), [b'0'] | [b'1'..=b'9', ..])
        && text.len() <= max_digits as usize
        && all_digits(text)
}

/// Digits with at most one point, maybe after a minus: most numbers, and no date.
fn is_plain_number(text: &str) -> bool {
    let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let digits = unsigned.iter().filter(|byte| byte.is_ascii_digit()).count();
    digits > 0
        && (digits == unsigned.len() || (digits + 1 == unsigned.len() && unsigned.contains(&b'.')))
}

/// Whether its first letters rule out every type but text, as those of most text do.
pub fn starts_with_a_word(text: &str) -> bool {
    let Some(start) =
        text.as_bytes().first_chunk::<3>().filter(|start| start[0].is_ascii_alphabetic())
    else {
        return false;
    };
    let start = start.map(|letter| letter.to_ascii_lowercase());
    let mut typed = MONTHS.iter().chain(&["true", "false", "nan", "infinity"]);
    !start.iter().all(u8::is_ascii_hexdigit)
        && !typed.any(|word| word.as_bytes().starts_with(&start))
}
