//! Numbers of any size as Arrow's decimals, which have one scale for a whole column.

use widerow::{BigInt, Type, Value, ValueRef};

/// DuckDB, Polars and Spark take no wider decimals.
pub const PRECISION: u8 = 38;
/// For a column whose values are not known beforehand. It is Spark's own default.
pub const DEFAULT_SCALE: i8 = 18;

pub fn holds_decimals(of: &Type) -> bool {
    match of {
        Type::Decimal => true,
        Type::List(of) | Type::Set(of) | Type::Vector(of, _) => holds_decimals(of),
        Type::Map(key, value) => holds_decimals(key) || holds_decimals(value),
        Type::Tuple(parts) => parts.iter().any(holds_decimals),
        Type::User(user) => user.fields.iter().any(|field| holds_decimals(field.value_type())),
        _ => false,
    }
}

/// The most digits that a column's decimals have on each side of the point.
#[derive(Clone, Copy, Default)]
pub struct Digits {
    before: i64,
    after: i64,
}

impl Digits {
    pub fn observe(&mut self, value: &Value) {
        match value {
            Value::Decimal(number) => {
                let scale = i64::from(number.scale);
                self.after = self.after.max(scale);
                let magnitude = u128::try_from(number.unscaled.magnitude());
                let log = magnitude.map_or_else(
                    |_| Some(number.unscaled.magnitude().to_string().len() as u32 - 1),
                    u128::checked_ilog10,
                );
                self.before = self.before.max(log.map_or(0, |log| i64::from(log) + 1 - scale));
            }
            Value::List(items) | Value::Set(items) | Value::Vector(items) => {
                items.iter().for_each(|item| self.observe(item))
            }
            Value::Map(pairs) => {
                pairs.iter().flat_map(|(key, value)| [key, value]).for_each(|one| self.observe(one))
            }
            Value::Tuple(parts) => parts.iter().flatten().for_each(|part| self.observe(part)),
            Value::User(fields) => {
                fields.iter().flat_map(|(_, part)| part).for_each(|part| self.observe(part))
            }
            _ => {}
        }
    }

    /// The finest of the values' scales, or less where only that leaves room for the largest value.
    pub fn scale(self) -> i8 {
        self.after.min(i64::from(PRECISION) - self.before).max(0) as i8
    }
}

/// The number times ten to the `scale`, unless that has a fraction or too many digits.
pub fn unscaled(number: ValueRef<'_>, scale: i8) -> Option<i128> {
    let exact = match number {
        ValueRef::Other(Value::Decimal(number)) => {
            shifted(&number.unscaled, i64::from(scale) - i64::from(number.scale))?
        }
        integer => integer.as_integer()?,
    };
    (exact.unsigned_abs() < 10_u128.pow(PRECISION.into())).then_some(exact)
}

fn shifted(digits: &BigInt, places: i64) -> Option<i128> {
    if *digits == BigInt::ZERO {
        return Some(0);
    }
    let count = u32::try_from(places.unsigned_abs()).ok()?;
    if places >= 0 {
        return i128::try_from(digits).ok()?.checked_mul(10_i128.checked_pow(count)?);
    }
    // A number has fewer zeros at its end than bits, and a far larger power would fill the memory.
    let power = (u64::from(count) < digits.bits()).then(|| BigInt::from(10).pow(count))?;
    (digits % &power == BigInt::ZERO).then(|| (digits / power).try_into().ok())?
}
