//! Numbers of one width, bit against bit, lowest bits first.
//!
//! ```text
//! packed:  width u8 | base zigzag varint | each number's distance from the base
//! ```

use crate::codec::{Decoder, put_varint, unzigzag, zigzag};
use crate::error::Malformed;

/// A load of eight bytes holds so many bits, wherever in its first byte they begin.
const BITS_PER_LOAD: usize = 56;

#[derive(Clone, Copy, Default)]
pub(super) struct Packed<'a> {
    /// It runs on past the numbers, so that the last of them can be loaded like the others.
    bits: &'a [u8],
    width: usize,
    pub base: u64,
}

/// The width at which distances up to `most` are packed.
pub(super) fn width_for(most: u64) -> usize {
    let width = (u64::BITS - most.leading_zeros()) as usize;
    if width > BITS_PER_LOAD { 64 } else { width }
}

/// Each of `distances` must fit `width`.
#[inline(always)]
pub(super) fn put(out: &mut Vec<u8>, width: usize, base: u64, distances: &[u64]) {
    out.push(width as u8);
    put_varint(out, zigzag(base));
    if width == 0 {
        return;
    }
    let mut at = out.len();
    let end = at + (distances.len() * width).div_ceil(8);
    out.resize(end + 8, 0);
    let (mut word, mut filled) = (0_u64, 0);
    for &distance in distances {
        word |= distance << filled;
        filled += width;
        out[at..at + 8].copy_from_slice(&word.to_le_bytes());
        at += filled / 8;
        word = word.unbounded_shr(filled as u32 & !7);
        filled %= 8;
    }
    out.truncate(end);
}

/// Packs numbers from the lowest of them, taken as signed. It leaves the distances in their place.
pub(super) fn put_all(out: &mut Vec<u8>, numbers: &mut [u64]) {
    let base = numbers.iter().map(|number| number.cast_signed()).min().unwrap_or(0).cast_unsigned();
    numbers.iter_mut().for_each(|number| *number = number.wrapping_sub(base));
    put(out, width_for(numbers.iter().fold(0, |all, distance| all | distance)), base, numbers);
}

impl<'a> Packed<'a> {
    #[inline(always)]
    pub fn parse(input: &mut Decoder<'a>, count: usize) -> Result<Self, Malformed> {
        let width = usize::from(input.u8()?);
        let base = unzigzag(input.varint()?);
        let bits = input.0;
        input.take((count * width).div_ceil(8))?;
        if width <= BITS_PER_LOAD || width == 64 {
            Ok(Self { bits, width, base })
        } else {
            Err(Malformed)
        }
    }

    #[inline(always)]
    pub fn is_zero(&self) -> bool {
        self.width == 0 && self.base == 0
    }

    #[inline(always)]
    fn mask(&self) -> u64 {
        !u64::MAX.unbounded_shl(self.width as u32)
    }

    /// The bits from the number at `index` on.
    #[inline(always)]
    fn load(&self, index: usize) -> u64 {
        let bit = index * self.width;
        let word = match self.bits.get(bit / 8..bit / 8 + 8).and_then(<[u8]>::first_chunk) {
            Some(word) => *word,
            None => last_word(self.bits, bit / 8),
        };
        u64::from_le_bytes(word) >> (bit % 8)
    }

    #[inline(always)]
    pub fn distance(&self, index: usize) -> u64 {
        self.load(index) & self.mask()
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> u64 {
        self.base.wrapping_add(self.distance(index))
    }

    /// Fills `out` with the distances from `start` on.
    #[inline(always)]
    pub fn unpack(&self, start: usize, out: &mut [u64]) {
        match self.width {
            0 => out.fill(0),
            width if 4 * width <= BITS_PER_LOAD => self.unpack_by::<4>(start, out),
            width if 2 * width <= BITS_PER_LOAD => self.unpack_by::<2>(start, out),
            _ => self.unpack_by::<1>(start, out),
        }
    }

    /// One load serves `LANES` numbers, each by a shift of its own, which is one vector instruction.
    #[inline(always)]
    fn unpack_by<const LANES: usize>(&self, start: usize, out: &mut [u64]) {
        let mask = self.mask();

        let (chunks, rest) = out.as_chunks_mut::<LANES>();
        let mut index = start;
        for chunk in chunks {
            let word = self.load(index);
            for (lane, distance) in chunk.iter_mut().enumerate() {
                *distance = word >> (lane * self.width) & mask;
            }
            index += LANES;
        }
        for (distance, index) in rest.iter_mut().zip(index..) {
            *distance = self.distance(index);
        }
    }

    /// The sum of `count` distances from `start` on.
    #[inline(always)]
    pub fn sum(&self, mut start: usize, count: usize) -> u64 {
        let (end, width, mask) = (start + count, self.width, self.mask());
        if width == 0 {
            return 0;
        }
        let mut sum = 0_u64;
        while 4 * width <= BITS_PER_LOAD && start + 4 <= end {
            let word = self.load(start);
            sum += (0..4).map(|lane| word >> (lane * width) & mask).sum::<u64>();
            start += 4;
        }
        (start..end).fold(sum, |sum, index| sum.wrapping_add(self.distance(index)))
    }
}

#[cold]
fn last_word(bits: &[u8], at: usize) -> [u8; 8] {
    std::array::from_fn(|index| bits.get(at + index).copied().unwrap_or(0))
}
