//! Dates and times as text, and the calendar behind them.

use std::fmt::{self, Formatter};
use std::ops::RangeInclusive;
use std::str::FromStr;

use jiff::{SignedDuration, civil};

use super::{Misread, parse_integer};
use crate::value::{Date, MILLIS_PER_DAY, Time, Timestamp};

const EPOCH: civil::Date = civil::date(1970, 1, 1);

// The calendar repeats every 400 years. Counting whole cycles apart carries jiff, which stops at
// the year 9999, over the whole range of a column.
const YEARS_PER_CYCLE: i64 = 400;
const DAYS_PER_CYCLE: i64 = 146_097;

/// The year of a day, and a date in another cycle that has its month and day.
fn year_and_date(days: i64) -> (i64, civil::Date) {
    let date =
        EPOCH.saturating_add(SignedDuration::from_hours(days.rem_euclid(DAYS_PER_CYCLE) * 24));
    (i64::from(date.year()) + days.div_euclid(DAYS_PER_CYCLE) * YEARS_PER_CYCLE, date)
}

fn days_until(year: i64, in_first_cycle: civil::Date) -> i64 {
    let days = in_first_cycle.duration_since(EPOCH).as_hours() / 24;
    days + year.div_euclid(YEARS_PER_CYCLE) * DAYS_PER_CYCLE
}

/// The month of a day, counted from the year 0.
pub(crate) fn month_of(days: i64) -> i64 {
    let (year, date) = year_and_date(days);
    year * 12 + i64::from(date.month()) - 1
}

/// The same day of a later month, or that month's last.
pub(crate) fn add_months(days: i64, months: i64) -> i64 {
    let month = month_of(days) + months;
    let year = month.div_euclid(12);
    let first =
        civil::date(year.rem_euclid(YEARS_PER_CYCLE) as i16, month.rem_euclid(12) as i8 + 1, 1);
    days_until(year, first) + i64::from(year_and_date(days).1.day().min(first.days_in_month())) - 1
}

pub(super) fn parse_date(text: &str) -> Result<Date, Misread> {
    let mut unread = Unread(text);
    let days = unread.date()?;
    unread.end()?;
    days.try_into().map(Date).map_err(|_| Misread::OutOfRange)
}

pub(super) fn parse_timestamp(text: &str) -> Result<Timestamp, Misread> {
    match parse_integer(text) {
        Err(Misread::Spelling) => {}
        millis => return millis.map(Timestamp),
    }
    let mut unread = Unread(text);
    let days = unread.date()?;
    let has_time = unread.0.as_bytes().get(1).is_some_and(u8::is_ascii_digit)
        && (unread.skip(" ") || unread.skip("T"));
    let time = if has_time { unread.time_in_nanos()? / 1_000_000 } else { 0 };
    let offset = unread.offset_in_millis()?;
    unread.end()?;
    let millis = i128::from(days) * i128::from(MILLIS_PER_DAY) + i128::from(time - offset);
    millis.try_into().map(Timestamp).map_err(|_| Misread::OutOfRange)
}

pub(super) fn parse_time(text: &str) -> Result<Time, Misread> {
    let mut unread = Unread(text);
    let time = Time(text.parse().or_else(|_| {
        let nanos = unread.time_in_nanos()?;
        unread.end().map(|()| nanos)
    })?);
    if time.is_valid() { Ok(time) } else { Err(Misread::NoSuchTime) }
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
        Ok(days_until(year, in_first_cycle))
    }

    /// `HH:MM[:SS[.fff]]`.
    fn time_in_nanos(&mut self) -> Result<i64, Misread> {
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
        Ok(time.duration_since(civil::Time::midnight()).as_nanos() as i64)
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

pub(super) fn write_date(f: &mut Formatter<'_>, days: i64) -> fmt::Result {
    let (year, date) = year_and_date(days);
    let (month, day) = (date.month(), date.day());
    match year {
        0..=9999 => write!(f, "{year:04}-{month:02}-{day:02}"),
        _ => write!(f, "{year:+05}-{month:02}-{day:02}"),
    }
}

pub(super) fn write_timestamp(f: &mut Formatter<'_>, millis: i64) -> fmt::Result {
    write_date(f, millis.div_euclid(MILLIS_PER_DAY))?;
    let of_day = SignedDuration::from_millis(millis.rem_euclid(MILLIS_PER_DAY));
    write!(f, " {:.3}Z", civil::Time::midnight().wrapping_add(of_day))
}

pub(super) fn write_time(f: &mut Formatter<'_>, Time(nanos): Time) -> fmt::Result {
    write!(f, "{:.9}", civil::Time::midnight().wrapping_add(SignedDuration::from_nanos(nanos)))
}
