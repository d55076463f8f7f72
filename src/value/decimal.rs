//! Exact decimal fractions, and the limit on the size of a number.

use std::cmp::Ordering;
use std::fmt::{self, Display, Formatter};

use num_bigint::{BigInt, Sign};

/// The most digits that a `varint` or a `decimal` may have. Cassandra rounds its arithmetic to as many.
pub(crate) const MAX_DIGITS: usize = 10_000;

pub(crate) fn is_within_limit(number: &BigInt) -> bool {
    number.bits() as f64 <= (MAX_DIGITS as f64 * std::f64::consts::LOG2_10).ceil()
}

/// The number `unscaled` × 10<sup>−`scale`</sup>. So 1.5 and 1.50 differ, though they sort together.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Decimal {
    /// Its digits and its sign.
    pub unscaled: BigInt,
    /// How many of the digits lie after the point.
    pub scale: i32,
}

impl Decimal {
    /// Its digits without the zeros at the end, and the power of ten for a point before them. Zero has none.
    pub(crate) fn significant(&self) -> (String, i64) {
        let digits = self.unscaled.magnitude().to_string();
        let exponent = digits.len() as i64 - i64::from(self.scale);
        (digits.trim_end_matches('0').to_owned(), exponent)
    }

    /// The opposite of [`Self::significant`]. A whole number of ordinary size gets the scale 0.
    pub(crate) fn from_significant(sign: Sign, digits: &[u8], exponent: i64) -> Option<Self> {
        let scale = (digits.len() as i64).checked_sub(exponent)?;
        let zeros = if (-32..0).contains(&scale) { -scale } else { 0 };
        let magnitude = BigInt::parse_bytes(digits, 10)? * BigInt::from(10).pow(zeros as u32);
        let unscaled = if sign == Sign::Minus { -magnitude } else { magnitude };
        Some(Self { unscaled, scale: (scale + zeros).try_into().ok()? })
    }

    pub(crate) fn compare(&self, other: &Self) -> Ordering {
        let sign = self.unscaled.sign();
        if self.scale == other.scale || sign != other.unscaled.sign() || sign == Sign::NoSign {
            return self.unscaled.cmp(&other.unscaled);
        }
        let ((a, a_exponent), (b, b_exponent)) = (self.significant(), other.significant());
        let order = (a_exponent, a).cmp(&(b_exponent, b));
        if sign == Sign::Minus { order.reverse() } else { order }
    }
}

impl From<BigInt> for Decimal {
    fn from(unscaled: BigInt) -> Self {
        Self { unscaled, scale: 0 }
    }
}

/// As Java's `BigDecimal` lays it out, which keeps the scale.
impl Display for Decimal {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let digits = self.unscaled.magnitude().to_string();
        let exponent = digits.len() as i64 - 1 - i64::from(self.scale);
        f.write_str(if self.unscaled.sign() == Sign::Minus { "-" } else { "" })?;
        match usize::try_from(self.scale) {
            Ok(0) => f.write_str(&digits),
            Ok(scale) if exponent >= -6 => {
                let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
                let zeros = "0".repeat(scale - fraction.len());
                write!(f, "{whole:0>1}.{zeros}{fraction}")
            }
            _ => {
                let (first, rest) = digits.split_at(1);
                write!(f, "{first}{}{rest}E{exponent:+}", if rest.is_empty() { "" } else { "." })
            }
        }
    }
}
