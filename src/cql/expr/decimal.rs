//! Arithmetic on decimals, with the scales and the rounding that Cassandra gives its results.

use num_bigint::{BigInt, Sign};

use super::failure;
use crate::error::Result;
use crate::value::{Decimal, MAX_DIGITS, Type, Value, is_within_limit};

/// A quotient is worked out to at least this many digits, and at least this scale.
const QUOTIENT_DIGITS: i64 = 32;
const MAX_QUOTIENT_SCALE: i64 = 1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tie {
    AwayFromZero,
    ToEven,
}

fn power_of_ten(exponent: i64) -> Result<BigInt> {
    match u32::try_from(exponent) {
        Ok(exponent) if exponent as usize <= 3 * MAX_DIGITS => Ok(BigInt::from(10).pow(exponent)),
        _ => Err(too_long()),
    }
}

pub(super) fn too_long() -> crate::Error {
    failure(format_args!("the result would have over {MAX_DIGITS} digits"))
}

fn checked(unscaled: BigInt, scale: i64) -> Result<Decimal> {
    let scale = scale.try_into().ok().filter(|_| is_within_limit(&unscaled));
    Ok(Decimal { unscaled, scale: scale.ok_or_else(too_long)? })
}

impl Decimal {
    /// Any number. A float counts as the digits that it prints.
    pub(super) fn of(number: &Value) -> Result<Self> {
        match number.to_integer().map(Self::from) {
            Some(whole) => Ok(whole),
            None => match Value::parse_native(&Type::Decimal, &number.to_string()) {
                Ok(Value::Decimal(number)) => Ok(*number),
                _ => Err(failure(format_args!("{number} is not a decimal"))),
            },
        }
    }

    /// Both unscaled values at the larger scale, and that scale.
    fn aligned(&self, other: &Self) -> Result<(BigInt, BigInt, i64)> {
        let scale = i64::from(self.scale.max(other.scale));
        let lift = |number: &Self| {
            power_of_ten(scale - i64::from(number.scale)).map(|p| p * &number.unscaled)
        };
        Ok((lift(self)?, lift(other)?, scale))
    }

    pub(super) fn apply(&self, symbol: char, other: &Self) -> Result<Self> {
        if symbol == '*' {
            let scale = i64::from(self.scale) + i64::from(other.scale);
            return checked(&self.unscaled * &other.unscaled, scale);
        }
        if symbol == '/' {
            let first_digit = self.significant().1 - other.significant().1;
            let least = [QUOTIENT_DIGITS, self.scale.into(), other.scale.into()];
            let scale = least.into_iter().fold(QUOTIENT_DIGITS - first_digit, i64::max);
            return Ok(self
                .divide(other, scale.min(MAX_QUOTIENT_SCALE), Tie::AwayFromZero)?
                .trimmed());
        }
        let (a, b, scale) = self.aligned(other)?;
        match symbol {
            '+' => checked(a + b, scale),
            '-' => checked(a - b, scale),
            _ if b.sign() == Sign::NoSign => Err(super::arithmetic::division_by_zero()),
            _ => {
                // Java takes away the product of the divisor and a whole quotient, which has no more
                // zeros at its end than the difference of the two scales calls for.
                let quotient = Self::from(&a / &b);
                let preferred = i64::from(self.scale) - i64::from(other.scale);
                let least = if quotient.unscaled.sign() == Sign::NoSign {
                    preferred
                } else {
                    quotient.trimmed().scale.into()
                };
                let kept = (preferred.max(least) + i64::from(other.scale)).max(self.scale.into());
                checked(a % b / power_of_ten(scale - kept)?, kept)
            }
        }
    }

    pub(super) fn divide(&self, by: &Self, scale: i64, tie: Tie) -> Result<Self> {
        if by.unscaled.sign() == Sign::NoSign {
            return Err(super::arithmetic::division_by_zero());
        }
        let shift = scale + i64::from(by.scale) - i64::from(self.scale);
        let dividend = &self.unscaled * power_of_ten(shift.max(0))?;
        let divisor = &by.unscaled * power_of_ten((-shift).max(0))?;
        let (quotient, remainder) = (&dividend / &divisor, &dividend % &divisor);
        let rounds_away = match (remainder.magnitude() * 2_u8).cmp(divisor.magnitude()) {
            std::cmp::Ordering::Equal => tie == Tie::AwayFromZero || quotient.bit(0),
            order => order.is_gt(),
        };
        let away = if dividend.sign() == divisor.sign() { 1 } else { -1 };
        checked(quotient + away * i32::from(rounds_away), scale)
    }

    /// Without the zeros at its end.
    pub(super) fn trimmed(&self) -> Self {
        let (digits, exponent) = self.significant();
        let Ok(magnitude) = digits.parse() else { return Self::default() };
        match (digits.len() as i64 - exponent).try_into() {
            Ok(scale) => {
                Self { unscaled: BigInt::from_biguint(self.unscaled.sign(), magnitude), scale }
            }
            Err(_) => self.clone(),
        }
    }

    /// Without its fraction.
    pub(super) fn truncated(&self) -> Result<BigInt> {
        match i64::from(self.scale) {
            scale if scale > MAX_DIGITS as i64 + 1 => Ok(BigInt::ZERO),
            scale @ 0.. => Ok(&self.unscaled / power_of_ten(scale)?),
            scale => Ok(checked(&self.unscaled * power_of_ten(-scale)?, 0)?.unscaled),
        }
    }
}
