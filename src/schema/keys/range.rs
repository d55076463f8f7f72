//! Turns a range of values into a range of encoded keys.
//!
//! Bounds speak of values, whichever way a column is stored. A bound with only the first columns of
//! a key stands for all keys that begin with them.

use std::ops::{Bound, Range, RangeBounds};

use uuid::{Uuid, Variant};

use super::{AsKey, END_OF_PARTITION, EncodedKey, KeyLayout, Part, ROW, order};
use crate::codec::Decoder;
use crate::error::{Error, Result};
use crate::row::{Direction, KeyRange};
use crate::schema::Column;
use crate::value::{Type, ValueRef};

/// Encoded columns, and how many.
type Prefix = (EncodedKey, usize);

impl EncodedKey {
    /// All keys of this partition.
    #[inline]
    pub fn whole_partition(&self) -> KeyRange {
        let partition = &self.bytes[..self.partition_len];
        let end = [partition, &[END_OF_PARTITION]].concat();
        KeyRange {
            start: partition.to_vec(),
            end: Some(end),
            partition_len: Some(self.partition_len),
        }
    }
}

impl KeyLayout {
    /// Narrows a range inside one partition to the clustering keys within `bounds`.
    pub fn narrow_to_rows<C, Q: AsKey<C>>(
        &self,
        range: &mut KeyRange,
        bounds: &impl RangeBounds<Q>,
    ) -> Result<()> {
        let partition = range.partition().unwrap_or_default();
        let base = if self.clustering.is_empty() {
            return self.check_no_bounds(bounds);
        } else {
            [partition, &[ROW]].concat()
        };
        self.narrow(range, Part::Clustering, &base, bounds)
    }

    /// Narrows a range inside one partition to the clustering keys that begin with `prefix`. If that has all
    /// the columns, and the last is text or a blob, it may end within that column.
    pub fn narrow_to_prefix<C, Q: AsKey<C>>(&self, range: &mut KeyRange, prefix: &Q) -> Result<()> {
        let mut key = EncodedKey::default();
        let columns = self.push(Part::Clustering, prefix, &mut key)?;
        let Some(last) = self.clustering.last() else { return Ok(()) };
        let is_string = matches!(last.value_type(), Type::Text | Type::Ascii | Type::Blob);
        if is_string && columns == self.clustering.len() {
            key.bytes.pop();
        }
        let base = [range.partition().unwrap_or_default(), &[ROW]].concat();
        let bound = Bound::Included((key, columns));
        narrow_between(range, &base, bound.clone(), bound);
        Ok(())
    }

    /// Narrows a range inside one partition to the keys that a scan in `direction` meets after `key`.
    pub fn narrow_past<C>(
        &self,
        range: &mut KeyRange,
        key: &impl AsKey<C>,
        direction: Direction,
    ) -> Result<()> {
        let past = self.prefix(Part::Clustering, Bound::Excluded(key))?;
        let base = [range.partition().unwrap_or_default(), &[ROW]].concat();
        match direction {
            // The key is that of the partition's only row.
            _ if self.clustering.is_empty() => range.narrow(Vec::new(), Some(Vec::new())),
            Direction::Forward => narrow_between(range, &base, past, Bound::Unbounded),
            Direction::Backward => narrow_between(range, &base, Bound::Unbounded, past),
        }
        Ok(())
    }

    pub fn narrow_to_partitions<P, Q: AsKey<P>>(
        &self,
        range: &mut KeyRange,
        bounds: &impl RangeBounds<Q>,
    ) -> Result<()> {
        if self.token_order {
            return Err(Error::invalid(
                "its partitions lie in token order, so they have no ranges",
            ));
        }
        self.narrow(range, Part::Partition, &[], bounds)
    }

    fn check_no_bounds<C, Q: AsKey<C>>(&self, bounds: &impl RangeBounds<Q>) -> Result<()> {
        self.prefix(Part::Clustering, bounds.start_bound())?;
        self.prefix(Part::Clustering, bounds.end_bound()).map(drop)
    }

    fn prefix<K>(&self, part: Part, bound: Bound<&impl AsKey<K>>) -> Result<Bound<Prefix>> {
        let (Bound::Included(values) | Bound::Excluded(values)) = bound else {
            return Ok(Bound::Unbounded);
        };
        let mut key = EncodedKey::default();
        let columns = self.push(part, values, &mut key)?;
        Ok(bound.map(|_| (key, columns)))
    }

    fn narrow<K, Q: AsKey<K>>(
        &self,
        range: &mut KeyRange,
        part: Part,
        base: &[u8],
        bounds: &impl RangeBounds<Q>,
    ) -> Result<()> {
        let lower = self.prefix(part, bounds.start_bound())?;
        let upper = self.prefix(part, bounds.end_bound())?;
        let differing = self.differing_columns(part, &lower, &upper);
        self.check_uuids(part, differing.start, bounds)?;
        let runs_backward = runs_backward(&self.columns(part)[differing])?;
        let (first, last) = if runs_backward { (upper, lower) } else { (lower, upper) };
        narrow_between(range, base, first, last);
        Ok(())
    }

    /// Cassandra sorts UUIDs by their version first. A bound that is made of a time alone has some other
    /// version than the keys, and would take in all of them or none.
    fn check_uuids<K, Q: AsKey<K>>(
        &self,
        part: Part,
        from: usize,
        bounds: &impl RangeBounds<Q>,
    ) -> Result<()> {
        for bound in [bounds.start_bound(), bounds.end_bound()] {
            let (Bound::Included(values) | Bound::Excluded(values)) = bound else { continue };
            let mut columns = self.columns(part).iter().enumerate();
            values.try_for_each(|value| match (columns.next(), value) {
                (Some((at, column)), ValueRef::Uuid(uuid))
                    if at >= from && *column.order() == Type::Uuid && !is_valid(uuid) =>
                {
                    Err(Error::invalid(format_args!(
                        "{} sorts as in Cassandra, by version first, and the bound {uuid} is no valid \
                         UUID: give it the version and the variant of the keys",
                        column.name()
                    )))
                }
                _ => Ok(()),
            })?;
        }
        Ok(())
    }

    /// From the first column in which the bounds differ to the last that either has.
    fn differing_columns(
        &self,
        part: Part,
        lower: &Bound<Prefix>,
        upper: &Bound<Prefix>,
    ) -> Range<usize> {
        let [(lower, lower_len), (upper, upper_len)] = [lower, upper].map(|bound| match bound {
            Bound::Included((key, len)) | Bound::Excluded((key, len)) => (&key.bytes[..], *len),
            Bound::Unbounded => (&[][..], 0),
        });
        let (columns, mut rest) = (self.columns(part), Decoder(lower));
        let shared = columns[..lower_len.min(upper_len)].iter().take_while(|column| {
            order::skip(column, &mut rest).is_ok()
                && upper.starts_with(&lower[..lower.len() - rest.0.len()])
        });
        shared.count()..lower_len.max(upper_len)
    }
}

/// The nil and the max UUID are the ends of either order.
fn is_valid(uuid: Uuid) -> bool {
    uuid.is_nil()
        || uuid.is_max()
        || (1..=8).contains(&uuid.get_version_num()) && uuid.get_variant() == Variant::RFC4122
}

/// Whether these columns are descending. If only some are, the keys between two bounds that differ in them
/// do not lie side by side.
fn runs_backward(differing: &[Column]) -> Result<bool> {
    let Some((first, others)) = differing.split_first() else { return Ok(false) };
    match others.iter().find(|other| other.is_descending() != first.is_descending()) {
        None => Ok(first.is_descending()),
        Some(other) => Err(Error::invalid(format_args!(
            "one range cannot span both {} and {}, which are stored in opposite orders",
            first.name(),
            other.name()
        ))),
    }
}

/// `first` and `last` are in the order of the stored keys, and follow `base` in them.
fn narrow_between(range: &mut KeyRange, base: &[u8], first: Bound<Prefix>, last: Bound<Prefix>) {
    let before = |(prefix, _): &Prefix| [base, &prefix.bytes].concat();
    let start = match &first {
        Bound::Unbounded => Some(base.to_vec()),
        Bound::Included(prefix) => Some(before(prefix)),
        Bound::Excluded(prefix) => after_all_with(before(prefix)),
    };
    let end = match &last {
        Bound::Unbounded => None,
        Bound::Included(prefix) => after_all_with(before(prefix)),
        Bound::Excluded(prefix) => Some(before(prefix)),
    };
    match start {
        Some(start) => range.narrow(start, end),
        None => range.narrow(Vec::new(), Some(Vec::new())),
    }
}

/// The lowest key above all that begin with `prefix`, if there is one.
fn after_all_with(mut prefix: Vec<u8>) -> Option<Vec<u8>> {
    while prefix.pop_if(|byte| *byte == 0xff).is_some() {}
    *prefix.last_mut()? += 1;
    Some(prefix)
}
