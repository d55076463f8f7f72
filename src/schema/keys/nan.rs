//! A partition key with a NaN, in a table that is in the order of its tokens.
//!
//! A token is a hash of a key's bits, so the key is stored with the canonical NaN. Release 0.1 stored
//! it with the bits that it was given. While such a partition has rows, the key leads there.

use super::{AsKey, EncodedKey, KeyLayout};
use crate::error::Result;
use crate::value::{Nan, Value};

#[inline]
pub(super) fn is_in<P>(partition: &impl AsKey<P>) -> Result<bool> {
    let mut found = false;
    partition.try_for_each(|value| {
        found |= value.holds_nan();
        Ok(())
    })?;
    Ok(found)
}

#[cold]
pub(super) fn replaced<P>(partition: &impl AsKey<P>, nan: Nan) -> Result<Vec<Value>> {
    let mut values = Vec::new();
    partition.try_for_each(|value| {
        values.push_mut(Value::from(value)).replace_nans(nan);
        Ok(())
    })?;
    Ok(values)
}

impl KeyLayout {
    /// The first with rows among the keys with the given bits, the canonical and the negative NaN.
    /// If none has any, it is the canonical one.
    #[cold]
    pub(super) fn partition_of_nan<P>(
        &self,
        partition: &impl AsKey<P>,
        as_given: &EncodedKey,
        has_rows: &dyn Fn(&EncodedKey) -> Result<bool>,
    ) -> Result<EncodedKey> {
        let with = |nan| {
            let mut key = EncodedKey::default();
            self.encode_bits(&replaced(partition, nan)?, &mut key).map(|()| key)
        };
        let canonical = with(Nan::Canonical)?;
        for key in [as_given, &canonical, &with(Nan::Negative)?] {
            if has_rows(key)? {
                return Ok(key.clone());
            }
        }
        Ok(canonical)
    }
}
