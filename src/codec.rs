//! Integers and byte strings as every file format writes them: little-endian, or LEB128 varints.

use crate::error::Malformed;

#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Interleaves the signed numbers, so that those near zero are small.
#[inline(always)]
pub(crate) fn zigzag(number: u64) -> u64 {
    number << 1 ^ (number.cast_signed() >> 63).cast_unsigned()
}

#[inline(always)]
pub(crate) fn unzigzag(number: u64) -> u64 {
    number >> 1 ^ (number & 1).wrapping_neg()
}

/// Writes `bytes` behind their length.
#[inline]
pub(crate) fn put_bytes(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// A CRC-32 that also covers where the bytes belong, so that stale, misplaced or zeroed ones fail.
#[inline]
pub(crate) fn placed_checksum(file: u64, offset: u64, bytes: &[u8]) -> u32 {
    let place = place_of(file, offset);
    let mut hasher = crc32fast::Hasher::new_with_initial((place >> 32) as u32 | 1);
    hasher.update(bytes);
    hasher.finalize()
}

#[inline(always)]
pub(crate) fn place_of(file: u64, offset: u64) -> u64 {
    (file.rotate_left(40) ^ offset).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// The checksum of a row or a section, which a read may check in place of its whole block. On so few bytes xxh3
/// is quicker than a CRC. `seed` says where they belong.
#[inline(always)]
pub(crate) fn part_checksum(seed: u64, bytes: &[u8]) -> [u8; 4] {
    let hash = xxhash_rust::xxh3::xxh3_64(bytes) ^ seed;
    ((hash ^ hash >> 32) as u32).to_le_bytes()
}

/// Takes fields off the front of untrusted bytes.
#[derive(Clone, Copy)]
pub(crate) struct Decoder<'a>(pub &'a [u8]);

impl<'a> Decoder<'a> {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], Malformed> {
        let (taken, rest) = self.0.split_at_checked(len).ok_or(Malformed)?;
        self.0 = rest;
        Ok(taken)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (taken, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self) -> Result<u64, Malformed> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline]
    pub fn i64(&mut self) -> Result<i64, Malformed> {
        self.array().map(i64::from_le_bytes)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Malformed> {
        let first = self.u8()?;
        if first < 0x80 {
            return Ok(first.into());
        }
        let mut value = u64::from(first & 0x7f);
        for shift in (7..64).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(Malformed)
    }

    /// A varint that must fit `T`.
    #[inline(always)]
    pub fn number<T: TryFrom<u64>>(&mut self) -> Result<T, Malformed> {
        self.varint()?.try_into().map_err(|_| Malformed)
    }

    /// The counterpart of [`put_bytes`].
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], Malformed> {
        let len = self.number()?;
        self.take(len)
    }
}
