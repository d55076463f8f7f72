//! Searches [values](super::values) that are in order, where they lie.

use std::ops::Range;

use super::integers::{Integers, partition_point};
use super::values::{Encoding, Values, parse_width};
use crate::codec::Decoder;
use crate::error::Malformed;
use crate::row::{abbreviate, compare};

/// Values that are one prefix and a number, as the keys of a time series are.
pub(super) struct Numbers<'a> {
    pub prefix: &'a [u8],
    pub width: u8,
    pub integers: Integers<'a>,
}

impl<'a> Numbers<'a> {
    /// `None` unless they are so encoded.
    #[inline(always)]
    pub fn of(values: Values<'a>) -> Result<Option<Self>, Malformed> {
        let input = &mut Decoder(values.bytes);
        let (mut encoding, mut prefix) = (Encoding::parse(input)?, &[][..]);
        if encoding == Encoding::Split {
            let left = &mut Decoder(input.bytes()?);
            if Encoding::parse(left)? != Encoding::Constant {
                return Ok(None);
            }
            (prefix, encoding) = (left.bytes()?, Encoding::parse(input)?);
        }
        if encoding != Encoding::Fixed {
            return Ok(None);
        }
        let width = parse_width(input)?;
        Ok(Some(Self { prefix, width, integers: Integers::parse(input, values.count)? }))
    }

    #[inline(always)]
    fn search(&self, range: Range<usize>, target: &[u8]) -> (usize, bool) {
        let rest = match after_prefix(self.prefix, target, &range) {
            Ok(rest) => rest,
            Err(position) => return (position, false),
        };
        let unused = 64 - 8 * u32::from(self.width);
        let number = abbreviate(rest) >> unused << unused;
        let is_longer = rest.len() > self.width.into();
        let is_below =
            |value: u64| (value << unused < number) | is_longer & (value << unused == number);
        let position = self.integers.search(range.clone(), is_below);
        let is_equal = position < range.end
            && rest.len() == usize::from(self.width)
            && self.integers.get(position) << unused == number;
        (position, is_equal)
    }
}

/// What `target` has after the prefix of all values, or else the end of `range` that it lies beyond.
#[inline(always)]
fn after_prefix<'t>(
    prefix: &[u8],
    target: &'t [u8],
    range: &Range<usize>,
) -> Result<&'t [u8], usize> {
    let (start, rest) = target.split_at(prefix.len().min(target.len()));
    match compare(start, prefix) {
        std::cmp::Ordering::Less => Err(range.start),
        std::cmp::Ordering::Equal => Ok(rest),
        std::cmp::Ordering::Greater => Err(range.end),
    }
}

/// The first position in `range` whose value is not below `target`, and whether that is `target`. `scratch` takes
/// the values that cannot be compared where they lie.
#[inline(always)]
pub(super) fn search(
    values: Values<'_>,
    range: Range<usize>,
    target: &[u8],
    scratch: &mut Vec<u8>,
) -> Result<(usize, bool), Malformed> {
    if let Some(numbers) = Numbers::of(values)? {
        return Ok(numbers.search(range, target));
    }
    let Some(plain) = Plain::of(values)? else {
        return search_by(range, |index| Ok(compare(values.bytes_at(index, scratch)?, target)));
    };
    match after_prefix(plain.prefix, target, &range) {
        Ok(rest) => search_by(
            range,
            #[inline(always)]
            |index| Ok(compare(plain.suffix(index)?, rest)),
        ),
        Err(position) => Ok((position, false)),
    }
}

#[inline(always)]
fn search_by(
    range: Range<usize>,
    mut order_of: impl FnMut(usize) -> Result<std::cmp::Ordering, Malformed>,
) -> Result<(usize, bool), Malformed> {
    // A search always compares with the value that it ends on, if there is one.
    let mut is_equal = Ok(false);
    let position = partition_point(
        range,
        #[inline(always)]
        |index| {
            let order = order_of(index);
            is_equal = is_equal.and_then(|was| Ok(was | order?.is_eq()));
            order.is_ok_and(|order| order.is_lt())
        },
    );
    Ok((position, is_equal?))
}

/// What follows the value at `index` in `key`, if that begins with it.
#[inline(always)]
pub(super) fn strip<'k>(
    values: Values<'_>,
    index: usize,
    key: &'k [u8],
    scratch: &mut Vec<u8>,
) -> Result<Option<&'k [u8]>, Malformed> {
    let parts = match Plain::of(values)? {
        Some(plain) => [plain.prefix, plain.suffix(index)?],
        None => [values.bytes_at(index, scratch)?, &[]],
    };
    Ok(parts.into_iter().try_fold(key, |rest, part| after_prefix(part, rest, &(0..0)).ok()))
}

/// Values in the plain encoding.
struct Plain<'a> {
    prefix: &'a [u8],
    ends: Integers<'a>,
    heap: &'a [u8],
}

impl<'a> Plain<'a> {
    #[inline(always)]
    fn of(values: Values<'a>) -> Result<Option<Self>, Malformed> {
        let input = &mut Decoder(values.bytes);
        if Encoding::parse(input)? != Encoding::Plain {
            return Ok(None);
        }
        let (prefix, ends) = (input.bytes()?, Integers::parse(input, values.count)?);
        Ok(Some(Self { prefix, ends, heap: input.bytes()? }))
    }

    #[inline(always)]
    fn suffix(&self, index: usize) -> Result<&'a [u8], Malformed> {
        self.heap.get(self.ends.between(index)).ok_or(Malformed)
    }
}
