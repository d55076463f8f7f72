//! Durations as text: `1h30m`, and ISO 8601's `PT1H30M`, `P2W` and `P0000-00-00T01:30:00`.

use std::fmt::{self, Display, Formatter};

use super::{Misread, parse_integer};
use crate::value::Period;

const SECOND: i64 = 1_000_000_000;
/// From large to small: each unit, the part of a duration that it adds to, and how much.
const UNITS: [(&str, usize, i64); 10] = [
    ("y", 0, 12),
    ("mo", 0, 1),
    ("w", 1, 7),
    ("d", 1, 1),
    ("h", 2, 3600 * SECOND),
    ("m", 2, 60 * SECOND),
    ("s", 2, SECOND),
    ("ms", 2, 1_000_000),
    ("us", 2, 1000),
    ("ns", 2, 1),
];

pub(super) fn parse_period(text: &str) -> Result<Period, Misread> {
    let (sign, unsigned) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let plain = match unsigned.strip_prefix('P') {
        Some(iso) => respell_iso(iso).ok_or(Misread::Spelling)?,
        None => unsigned.to_lowercase().replace('µ', "u"),
    };
    let (mut rest, mut units, mut parts) = (plain.as_str(), UNITS.iter(), [0_i128; 3]);
    loop {
        let (count, after) = rest.split_at(rest.bytes().take_while(u8::is_ascii_digit).count());
        let (name, after) = after.split_at(after.find(char::is_numeric).unwrap_or(after.len()));
        let &(_, part, size) = units.find(|unit| unit.0 == name).ok_or(Misread::Spelling)?;
        parts[part] += sign * i128::from(parse_integer::<u64>(count)?) * i128::from(size);
        rest = after;
        if rest.is_empty() {
            break;
        }
    }
    match (parts[0].try_into(), parts[1].try_into(), parts[2].try_into()) {
        (Ok(months), Ok(days), Ok(nanoseconds)) => Ok(Period { months, days, nanoseconds }),
        _ => Err(Misread::OutOfRange),
    }
}

/// What follows the `P`, in CQL's units.
fn respell_iso(iso: &str) -> Option<String> {
    if iso.contains(':') {
        let numbers: [&str; 6] = iso.split(['-', 'T', ':']).collect::<Vec<_>>().try_into().ok()?;
        let units = numbers.into_iter().zip(["y", "mo", "d", "h", "m", "s"]);
        return Some(units.flat_map(<[&str; 2]>::from).collect());
    }
    let (date, time) = iso.split_once('T').unwrap_or((iso, ""));
    let has_only =
        |text: &str, units: &str| text.chars().all(|c| c.is_numeric() || units.contains(c));
    (has_only(date, "YMWD") && has_only(time, "HMS"))
        .then(|| (date.replace('M', "mo") + time).to_lowercase())
}

impl Display for Period {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        if *self == Self::default() {
            return f.write_str("0s");
        }
        f.write_str(if self.is_negative() { "-" } else { "" })?;
        let mut parts = self.parts().map(i64::unsigned_abs);
        for (name, part, size) in UNITS.into_iter().filter(|unit| unit.0 != "w") {
            let count = parts[part] / size.unsigned_abs();
            parts[part] %= size.unsigned_abs();
            if count > 0 {
                write!(f, "{count}{name}")?;
            }
        }
        Ok(())
    }
}
