//! NaN has many bit patterns, and all of them are one value.

use super::{Value, ValueRef};

/// The NaN that Java writes, and so Cassandra. Rust does not promise the bits of its own constant.
const FLOAT: f32 = f32::from_bits(0x7fc0 << 16);
const DOUBLE: f64 = f64::from_bits(0x7ff8 << 48);

/// The NaNs that literals and arithmetic give.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Nan {
    Canonical,
    /// With the sign bit set, as `0.0 / 0.0` is on x86-64.
    Negative,
}

impl ValueRef<'_> {
    /// Whether it is NaN, or has one inside.
    #[inline]
    pub(crate) fn holds_nan(self) -> bool {
        match self {
            Self::Float(number) => number.is_nan(),
            Self::Double(number) => number.is_nan(),
            Self::Other(value) => value.has_nan_inside(),
            _ => false,
        }
    }
}

impl Value {
    fn has_nan_inside(&self) -> bool {
        let holds = |part: &Self| part.as_ref().holds_nan();
        match self {
            Self::List(items) | Self::Set(items) | Self::Vector(items) => items.iter().any(holds),
            Self::Map(entries) => entries.iter().any(|(key, value)| holds(key) || holds(value)),
            Self::Tuple(fields) => fields.iter().flatten().any(holds),
            Self::User(fields) => fields.iter().flat_map(|(_, field)| field).any(holds),
            _ => false,
        }
    }

    /// Puts `nan` in the place of every NaN.
    pub(crate) fn replace_nans(&mut self, nan: Nan) {
        let is_negative = nan == Nan::Negative;
        let replace = |part: &mut Self| part.replace_nans(nan);
        match self {
            Self::Float(own) if own.is_nan() => *own = if is_negative { -FLOAT } else { FLOAT },
            Self::Double(own) if own.is_nan() => *own = if is_negative { -DOUBLE } else { DOUBLE },
            Self::List(items) | Self::Set(items) | Self::Vector(items) => {
                items.iter_mut().for_each(replace);
            }
            Self::Map(entries) => {
                entries.iter_mut().flat_map(|(key, value)| [key, value]).for_each(replace);
            }
            Self::Tuple(fields) => fields.iter_mut().flatten().for_each(replace),
            Self::User(fields) => fields.iter_mut().flat_map(|(_, field)| field).for_each(replace),
            _ => {}
        }
    }
}
