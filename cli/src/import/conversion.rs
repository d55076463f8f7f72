//! Values that a declared type accepts, but does not hold as the file spells them.

use std::ops::Range;

use widerow::{Type, Value};

use super::notation::{all_digits, is_number};
use super::spelling::{has_digits_below_a_millisecond, is_code, is_faithful, is_printed_as};

/// From 1973 to the year 5138. A smaller count is more likely of seconds or days, and a larger one of
/// microseconds.
const LIKELY_MILLISECONDS: Range<u64> = 100_000_000_000..100_000_000_000_000;

/// Whether `stored` is another value than the one that `plain` may mean.
pub fn is_changed(of: &Type, plain: &str, stored: &Value) -> bool {
    let unsigned = plain.strip_prefix(['-', '+']).unwrap_or(plain);
    match *stored {
        _ if is_number(of) && is_code(plain) => true,
        Value::Double(number) => !is_faithful(unsigned, number) && !is_printed_as(unsigned, number),
        Value::Float(number) => {
            // The length spares most values the printing.
            let is_short = number.is_normal() && unsigned.len() <= f32::DIGITS as usize;
            !is_short && !is_printed_as(unsigned, number)
        }
        Value::Timestamp(instant) if all_digits(unsigned) => {
            instant.0 != 0 && !LIKELY_MILLISECONDS.contains(&instant.0.unsigned_abs())
        }
        Value::Timestamp(_) => has_digits_below_a_millisecond(plain),
        // A bare number counts nanoseconds, though `1830` hardly means that.
        Value::Time(_) => all_digits(unsigned),
        _ => false,
    }
}
