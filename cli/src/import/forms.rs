//! The forms in which a column of the key is spelled.
//!
//! Two spellings of one form are never the same value. Most files keep to one form in each column, and
//! so need no search for [`collisions`](super::collisions).

use widerow::Type;

use super::notation::{DecimalMark, Notation, all_digits, is_number, is_plain_count};
use super::profile::Sample;

/// A date and the space or the `T` after it. A later sign starts an offset.
const DATE_BYTES: usize = "2024-01-31T".len();

pub struct Forms {
    decimal_mark: char,
    /// Whether some value is an integer in its shortest form.
    has_integers: bool,
    /// The first value that is not.
    first: Option<String>,
    /// Whether some value is neither that nor a plain fraction.
    has_other_text: bool,
    /// Whether the fractions have so few digits that a double tells them apart.
    are_short: bool,
    have_one_scale: bool,
    /// Whether they differ only in their digits, and not in those of an offset.
    have_one_layout: bool,
    has_lower_case: bool,
    has_upper_case: bool,
    /// Whether some fraction ends in a zero, as that of `1.0` does.
    has_final_zero: bool,
    /// The first in which that zero follows another digit, as in `1.10`.
    padded: Option<Sample>,
}

impl Forms {
    pub fn new(notation: Notation) -> Self {
        Self {
            decimal_mark: if notation.decimal == Some(DecimalMark::Comma) { ',' } else { '.' },
            has_integers: false,
            first: None,
            has_other_text: false,
            are_short: true,
            have_one_scale: true,
            have_one_layout: true,
            has_lower_case: false,
            has_upper_case: false,
            has_final_zero: false,
            padded: None,
        }
    }

    pub fn observe(&mut self, text: &str, line: u64) {
        let unsigned = text.strip_prefix('-').filter(|rest| *rest != "0").unwrap_or(text);
        if is_plain_count(unsigned, u32::MAX) {
            self.has_integers = true;
            return;
        }
        let first = self.first.get_or_insert_with(|| text.to_owned());
        self.have_one_layout = self.have_one_layout && have_one_layout(first, text);
        // Such a value has the letters of the first, which has been looked at.
        if self.have_one_layout && self.has_other_text {
            return;
        }
        let mark = self.decimal_mark;
        let parts = unsigned.split_once(mark).filter(|(_, fraction)| all_digits(fraction));
        let Some((whole, fraction)) = parts.filter(|(whole, _)| is_plain_count(whole, u32::MAX))
        else {
            self.has_other_text = true;
            self.has_lower_case |= text.bytes().any(|byte| byte.is_ascii_lowercase());
            self.has_upper_case |= text.bytes().any(|byte| byte.is_ascii_uppercase());
            return;
        };
        self.are_short &= whole.len() + fraction.len() <= f64::DIGITS as usize;
        self.have_one_scale &=
            first.split_once(mark).is_some_and(|(_, other)| other.len() == fraction.len());
        if fraction.ends_with('0') {
            self.has_final_zero = true;
            if fraction.len() > 1 {
                self.padded.get_or_insert_with(|| Sample::new(text, line));
            }
        }
    }

    /// A number whose last zero no fixed scale explains, as in the versions `1.9` and `1.10`.
    pub fn significant_zero(&self) -> Option<&Sample> {
        self.padded.as_ref().filter(|_| self.has_integers || !self.have_one_scale)
    }

    /// Whether different spellings are sure to be different values of a type that changes none.
    pub fn are_distinct_in(&self, of: &Type) -> bool {
        match of {
            Type::Text | Type::Ascii => true,
            // A float has too few digits for this proof.
            Type::Float => false,
            _ if is_number(of) => {
                let has_fixed_scale = self.have_one_scale && !self.has_integers;
                !self.has_other_text && self.are_short && (!self.has_final_zero || has_fixed_scale)
            }
            Type::Date | Type::Time | Type::Timestamp => {
                self.first.is_none() || (self.have_one_layout && !self.has_integers)
            }
            Type::Boolean | Type::Blob | Type::Uuid | Type::TimeUuid => {
                !(self.has_lower_case && self.has_upper_case)
            }
            _ => false,
        }
    }
}

fn have_one_layout(one: &str, other: &str) -> bool {
    let mut is_offset = false;
    one.len() == other.len()
        && one.bytes().zip(other.bytes()).enumerate().all(|(at, (a, b))| {
            is_offset |= at >= DATE_BYTES && matches!(a, b'+' | b'-');
            a == b || (a.is_ascii_digit() && b.is_ascii_digit() && !is_offset)
        })
}
